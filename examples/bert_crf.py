"""Fine-tune a BERT+CRF module of your own on a file with a word and a BIO tag on each line.

pip install pytorch-crf seqeval
python examples/bert_crf.py --train train.conll --dev dev.conll --model google-bert/bert-base-chinese
"""

from dataclasses import dataclass
from pathlib import Path

import torch
from seqeval.metrics import f1_score
from torch import Tensor, nn
from torchcrf import CRF
from transformers import AutoModel, AutoTokenizer

import recipes
import trainers


class BertCrf(nn.Module):
    def __init__(self, model: str, tags: int) -> None:
        super().__init__()
        self.bert_module = AutoModel.from_pretrained(model).float()
        self.classifier = nn.Linear(self.bert_module.config.hidden_size, tags)
        self.crf = CRF(tags, batch_first=True)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor | None = None) -> Tensor:
        emissions = self.classifier(self.bert_module(input_ids, attention_mask)[0])
        if labels is None:
            return emissions
        return -self.crf(emissions, labels, attention_mask.bool(), reduction="mean")


@dataclass(frozen=True, kw_only=True)
class Config(trainers.Config):
    """Fine-tune BERT with a CRF, and export it to ONNX with the CRF's decoding inside."""

    train: str = trainers.setting("train.conll", "the training file")
    dev: str = trainers.setting("dev.conll", "the file that picks the best weights")
    model: str = trainers.setting("google-bert/bert-base-cased", "a Hugging Face name, or a folder")
    bert_lr: float = trainers.setting(3e-5, "learning rate of the encoder", at_least=0)


def read(path: str) -> list[list[list[str]]]:
    sentences = Path(path).read_text(encoding="utf-8").strip().split("\n\n")
    return [[line.split() for line in sentence.splitlines()] for sentence in sentences]


def run(config: Config) -> None:
    train, dev, tokenizer = read(config.train), read(config.dev), AutoTokenizer.from_pretrained(config.model)
    tags = ["O", *sorted({word[-1] for sentence in train + dev for word in sentence} - {"O"})]

    def encode(sentence: list[list[str]]) -> dict[str, list[int]]:
        ids, labels = [tokenizer.cls_token_id], [0]
        for word, *_, tag in sentence:
            pieces = tokenizer.encode(word, add_special_tokens=False) or [tokenizer.unk_token_id]
            ids += pieces
            labels += [tags.index(tag)] + [tags.index(tag.replace("B-", "I-"))] * (len(pieces) - 1)
        if len(ids) >= tokenizer.model_max_length:
            raise trainers.InputError(f"The sentence that begins with {sentence[0][0]} is too long. Split it.")
        return {
            "input_ids": [*ids, tokenizer.sep_token_id],
            "attention_mask": [1] * (len(ids) + 1),
            "labels": [*labels, 0],
        }

    def score(gold: list[list[int]], found: list[list[int]]) -> dict[str, float]:
        return {"f1": f1_score(*([[tags[tag] for tag in path] for path in paths] for paths in (gold, found)))}

    tags += sorted({tag.replace("B-", "I-") for tag in tags} - set(tags))
    print("tags:", *tags)
    rates = {"bert_module": config.bert_lr, "crf": 1e-2}
    torch.manual_seed(config.seed)
    model = BertCrf(config.model, len(tags))
    trainer = trainers.Trainer(model, config, rates=rates, score=score, crf_mask="attention_mask")
    trainer.fit(list(map(encode, train)), list(map(encode, dev)))


if __name__ == "__main__":
    recipes.command_line(Config, run)
