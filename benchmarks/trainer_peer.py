"""The Hugging Face Trainer with a softmax head, at its defaults but for the rate. As ours, it keeps its best epoch."""

import contextlib
import copy
import io
import re
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from seqeval.metrics import f1_score

from benchmarks.common import scratch
from trainers.data.examples import NerExample
from trainers.data.splits import Splits, count_labels

BATCH = 32
_IGNORED = -100


class Trainer(transformers.Trainer):
    """The same loss of the same batches in little over half the time: rows of like length run together."""

    def compute_loss(self, model: Any, inputs: dict[str, torch.Tensor], **options: Any) -> torch.Tensor:
        lengths, total = inputs["attention_mask"].sum(dim=1), 0
        for rows in lengths.argsort().chunk(3):
            part = {name: each[rows] for name, each in inputs.items()}
            part = {
                name: each[:, : lengths[rows].max()].contiguous() if each.ndim > 1 else each
                for name, each in part.items()
            }
            total += model(**part).loss * (part["labels"] != _IGNORED).sum()
        return total / (inputs["labels"] != _IGNORED).sum()


class Words:
    """A tag for each of the file's tokens, on its first piece, as the Trainer's own example has it. seqeval scores."""

    network = transformers.AutoModelForTokenClassification
    collator = transformers.DataCollatorForTokenClassification

    def __init__(self, tokenizer: Any, labels: Sequence[str]) -> None:
        self.tokenizer, self.names = tokenizer, ["O", *(f"{prefix}-{label}" for label in labels for prefix in "BI")]

    def row(self, example: NerExample) -> dict[str, Any]:
        tags, (row, firsts) = self._tags(example), self._tokenized(example)
        labels = {place: self.names.index(tags[word]) for word, place in firsts.items()}
        return {**row, "labels": [labels.get(place, _IGNORED) for place in range(len(row["input_ids"]))]}

    def score(self, examples: Sequence[NerExample], choices: Sequence[Any]) -> float:
        gold, found = list(map(self._tags, examples)), []
        for example, tags, chosen in zip(examples, gold, choices, strict=True):
            firsts = self._tokenized(example)[1]
            found.append([self.names[chosen[firsts[word]]] if word in firsts else "O" for word in range(len(tags))])
        return float(f1_score(gold, found))

    def _tokenized(self, example: NerExample) -> tuple[dict[str, Any], dict[int, int]]:
        row = self.tokenizer(re.findall("[^ ]+", example.text), is_split_into_words=True)
        return dict(row), {word: place for place, word in reversed(list(enumerate(row.word_ids()))) if word is not None}

    def _tags(self, example: NerExample) -> list[str]:
        def tag(start: int) -> str:
            span = next((span for span in example.spans if span.start <= start < span.end), None)
            return f"{'BI'[start > span.start]}-{span.label}" if span else "O"

        return [tag(word.start()) for word in re.finditer("[^ ]+", example.text)]


class Texts:
    network = transformers.AutoModelForSequenceClassification
    collator = transformers.DataCollatorWithPadding

    def __init__(self, tokenizer: Any, labels: Sequence[str]) -> None:
        self.tokenizer, self.names = tokenizer, labels

    def row(self, example: Any) -> dict[str, Any]:
        return {**self.tokenizer(example.text), "labels": self.names.index(example.label)}

    def score(self, examples: Sequence[Any], choices: Sequence[Any]) -> float:
        return sum(self.names[chosen] == each.label for each, chosen in zip(examples, choices, strict=True)) / len(
            examples
        )


def fine_tune(splits: Splits[Any], model: str, rate: float, epochs: int, seed: int, bf16: bool) -> dict[str, float]:
    """The dev and test scores of the epoch that is best on dev."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    transformers.set_seed(seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    kind = Words if isinstance(splits.train.examples[0], NerExample) else Texts
    task = kind(tokenizer, sorted(count_labels(splits.train)))
    network, collate = task.network.from_pretrained(model, num_labels=len(task.names)), task.collator(tokenizer)
    rows = {name: list(map(task.row, split.examples)) for name, split in splits.by_name.items()}
    best: dict[str, Any] = {"dev": -1}

    @torch.no_grad()
    def score(split: str) -> float:
        network.eval()
        order, choices = torch.tensor([len(row["input_ids"]) for row in rows[split]]).argsort(), {}
        for indices in (each.tolist() for each in order.split(BATCH)):
            batch = collate([rows[split][index] for index in indices]).to(network.device)
            choices |= dict(zip(indices, network(**batch).logits.argmax(dim=-1).tolist(), strict=True))
        return task.score(splits.by_name[split].examples, [choices[index] for index in sorted(choices)])

    class KeepBest(transformers.TrainerCallback):
        def on_epoch_end(self, *arguments: Any, **options: Any) -> None:
            if (dev := score("dev")) >= best["dev"]:
                best.update(dev=dev, weights=copy.deepcopy(network.state_dict()))

    with scratch() as folder, contextlib.redirect_stdout(io.StringIO()):
        quiet = {"disable_tqdm": True, "dataloader_pin_memory": False, "save_strategy": "no"}
        settings = {"learning_rate": rate, "num_train_epochs": epochs, "seed": seed, "bf16": bf16}
        arguments = transformers.TrainingArguments(
            folder, per_device_train_batch_size=BATCH, use_cpu=not torch.cuda.is_available(), **settings, **quiet
        )
        Trainer(network, arguments, collate, rows["train"], callbacks=[KeepBest()]).train()
    network.load_state_dict(best["weights"])
    return {"dev": best["dev"], "test": score("test")}
