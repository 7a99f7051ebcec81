"""Training speed and memory against the Hugging Face Trainer: NER on broad_twitter, in batches of 32.

Each contender trains one epoch on the whole file, in a process of its own. Its first step is not timed.
"""

import argparse
import contextlib
import io
import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import recipes
from benchmarks.common import (
    MINILM,
    broad_twitter,
    in_new_process,
    peak_megabytes,
    processor,
    quietly,
    scratch,
)
from trainers.config.reading import NerOptions
from trainers.config.training import ComputeOptions
from trainers.data import ner
from trainers.data.examples import NerExample

BATCH = 32


def ours(model: str, examples: list[NerExample], precision: str) -> tuple[float, float]:
    train = [{"text": each.text, "spans": [span._asdict() for span in each.spans]} for each in examples]
    with scratch() as folder:
        settings = {"model": model, "epochs": 1, "dev_fraction": 0, "precision": precision, "export": "none"}
        result = quietly(recipes.ner.run, train=train, output_dir=folder, **settings)
    return result.metrics.train.samples_per_second, peak_megabytes()


def in_checkout(folder: Path, model: str) -> float:
    """Sentences a second, by the command line of the code in `folder`."""
    with scratch() as run:
        command = [sys.executable, "-m", "recipes.ner", "--train", broad_twitter()["train"], "--model", model]
        command += ["--epochs", "1", "--dev-fraction", "0", "--export", "none", "--output-dir", run]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return json.loads((run / "metrics.json").read_text())["train"]["samples_per_second"]


def against_checkout(folder: Path, model: str, rounds: int) -> None:
    speeds = [[in_checkout(each, model) for each in (Path(__file__).parent.parent, folder)] for _ in range(rounds)]
    ratios = [round(own / other, 2) for own, other in speeds]
    own = median(own for own, _ in speeds)
    print(f"{model}: {own:.1f} sentences a second, {median(ratios):.2f} times {folder} {ratios}", flush=True)


def hugging_face(model: str, examples: list[NerExample], settings: dict[str, Any]) -> tuple[float, float]:
    import transformers

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *arguments: Any, **options: Any) -> None:
            step_ends.append(time.perf_counter())

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    step_ends: list[float] = []
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    network = transformers.AutoModelForTokenClassification.from_pretrained(model, num_labels=7)
    rows = [_tagged_tokens(tokenizer, example) for example in examples]
    with scratch() as folder, contextlib.redirect_stdout(io.StringIO()):
        quiet = {"disable_tqdm": True, "dataloader_pin_memory": False}
        arguments = transformers.TrainingArguments(
            folder, per_device_train_batch_size=BATCH, num_train_epochs=1, **quiet, **settings
        )
        collator = transformers.DataCollatorForTokenClassification(tokenizer)
        transformers.Trainer(network, arguments, collator, rows, callbacks=[Clock()]).train()
    return (len(rows) - BATCH) / (step_ends[-1] - step_ends[0]), peak_megabytes()


def _tagged_tokens(tokenizer: Any, example: NerExample) -> dict[str, list[int]]:
    row = dict(tokenizer(example.text, return_offsets_mapping=True))
    row["labels"] = []
    for start, end in row.pop("offset_mapping"):
        span = next((span for span in example.spans if span.start <= start < span.end), None)
        tag = 2 * ["LOC", "ORG", "PER"].index(span.label) + 1 + (start > span.start) if span else 0
        row["labels"].append(tag if end else -100)
    return row


def limit(model: str, examples: list[NerExample], precision: str) -> float:
    """Sentences a second if all the time went into the layers' matrix products, at their best measured speed."""
    import torch
    from transformers import AutoConfig, AutoTokenizer

    config, tokenizer = AutoConfig.from_pretrained(model), AutoTokenizer.from_pretrained(model)
    parameters = config.num_hidden_layers * config.hidden_size * (4 * config.hidden_size + 2 * config.intermediate_size)
    tokens = sum(len(tokenizer(example.text).input_ids) for example in examples) / len(examples)
    matrix, seconds = torch.randn(2048, 2048, dtype=torch.bfloat16 if precision == "bf16" else torch.float32), []
    for operand in [matrix] * 8 + [matrix.to_mkldnn()] * 8:
        started = time.perf_counter()
        torch.nn.functional.linear(operand, matrix)
        seconds.append(time.perf_counter() - started)
    return 2 * 2048**3 / min(seconds) / (6 * parameters * tokens)


def main() -> None:
    from trainers.backends.torch.devices import choose_device, resolve_options

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=[MINILM])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--precision", default="auto", choices=["auto", "fp32", "bf16"])
    parser.add_argument("--checkout", type=Path, help="time another version of this project, in place of the Trainer")
    flags = parser.parse_args()
    device = choose_device("auto", ())
    precision = resolve_options(ComputeOptions(flags.precision), device).precision
    print(f"{processor()}; on {device.type} in {precision}")
    if flags.checkout:
        for model in flags.models:
            against_checkout(flags.checkout, model, flags.rounds)
        return
    grouped = {
        "train_sampling_strategy": "group_by_length",
        "bf16": precision == "bf16",
        "use_cpu": device.type == "cpu",
    }
    contenders = {"ours": (ours, precision), "Trainer": (hugging_face, {}), "Trainer, grouped": (hugging_face, grouped)}

    examples = list(ner.read(broad_twitter()["train"], NerOptions()).examples)
    for model in flags.models:
        rounds = []
        for number in range(1, flags.rounds + 1):
            rounds.append(
                {name: in_new_process(work, model, examples, own) for name, (work, own) in contenders.items()}
            )
            print(f"round {number}:", {name: round(speed, 1) for name, (speed, _) in rounds[-1].items()}, flush=True)
        for name in contenders:
            speed, memory = (median(each[name][column] for each in rounds) for column in range(2))
            faster, larger = (
                median(each["ours"][column] / each[name][column] for each in rounds) for column in range(2)
            )
            ratios = "" if name == "ours" else f"; ours has {faster:.2f} times the speed and {larger:.2f} the memory"
            print(f"{model}, {name}: {speed:.1f} sentences a second, {memory:,.0f} MB{ratios}", flush=True)
        if device.type == "cpu":
            most = in_new_process(limit, model, examples, precision)
            print(
                f"{model}: ours is at {median(each['ours'][0] for each in rounds) / most:.0%} of the limit, {most:.1f}"
            )


if __name__ == "__main__":
    main()
