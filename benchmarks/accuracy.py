"""Scores beside the Hugging Face Trainer's, and each technique's effect on dev. It writes the tables of the docs.

The runs take hours, so each one that ends is kept in accuracy.jsonl and is not made again. Delete its line to redo it.
Several of these processes may share the work.
"""

import argparse
import hashlib
import json
import re
import shlex
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from statistics import mean
from typing import Any

from filelock import FileLock, Timeout

import recipes
from benchmarks.common import MINILM, TINY_BERT, data, in_new_process, processor, quietly, scratch
from recipes.commands.flags import Parser
from trainers import Predictor
from trainers.config.run import with_output_dir
from trainers.config.training import ComputeOptions
from trainers.data.dev_set import with_dev
from trainers.workflows.export import export_run

RECORD, DOCS = Path(__file__).with_suffix(".jsonl"), Path(__file__).parent.parent / "docs" / "results.md"
SEEDS, PEER_RATES = (0, 1, 2), ("1e-4", "2e-4", "4e-4")
# Each is a recipe with the files of train and dev, and the test file.
DATA = {
    "resume_zh": ("ner --train train.char.bmes --dev dev.char.bmes", "test.char.bmes"),
    "broad_twitter": ("ner --train btc.train --dev btc.dev", "btc.test"),
    "wnut17": ("ner --train wnut17train.conll --dev emerging.dev.conll", "emerging.test.annotated"),
    "banking77": ("text --train train.csv", "test.csv"),
}
SEVERAL_LABELS = {
    "nlupp": "text --train train.jsonl --test test.jsonl",
    "goemotions": "text --train train.csv --dev dev.csv --test test.csv --multi-label",
}
EPOCHS = {"broad_twitter": 3, "wnut17": 5, "banking77": 5}
TECHNIQUES = ("--layer-decay 0.8", "--freeze-layers 1", "--fgm", "--ema")
ON_LABELS = ("--label-smoothing 0.1", "--class-weights balanced")
NER_ONLY = ("--spelling no", "--head span", "--head global-pointer", "--head softmax")


def command(name: str, flags: str = "", test: bool = True) -> str:
    files, test_file = DATA[name]
    return f"{files}{f' --test {test_file}' * test} --data_url {name} {flags}".strip()


def compared(name: str, flags: str = "") -> str:
    return command(name, f"--model {MINILM} --epochs {EPOCHS[name]} {flags}")


def _configured(line: str) -> tuple[Any, dict[str, Any]]:
    word, *arguments = shlex.split(line)
    recipe, parser = getattr(recipes, word), Parser(word, None)
    parser.add_settings(recipe.Config)
    flags = parser.parse(arguments)
    return recipe, {**flags, "data_url": data(flags["data_url"])}


def ours(line: str) -> dict[str, Any]:
    recipe, settings = _configured(line)
    with scratch() as folder:
        result = quietly(recipe.run, **settings, output_dir=folder, save_steps=10**6)
        config, metric = result.config, "f1" if recipe is recipes.ner else "accuracy"
        scores = {split: result.metrics[split][metric] for split in ("dev", "test") if split in result.metrics}
        if line in (f"{compared(name)} --seed 0" for name in EPOCHS):
            export = export_run(folder, ["fp16", "int8"], config, None, {})
            for variant in ("fp16", "int8"):
                scores[variant] = Predictor.load(folder, variant).evaluate(config.test)[metric]
                size = (export / f"model.{variant}.onnx").stat().st_size / (export / "model.onnx").stat().st_size
                scores[f"{variant}_size"] = size
    return {**scores, **{name: config[name] for name in ("model", "lr", "epochs", "precision")}}


def multi_label(line: str) -> dict[str, Any]:
    recipe, settings = _configured(line)
    with scratch() as folder:
        result = quietly(recipe.run, **settings, output_dir=folder, save_steps=10**6)
    scores = {
        f"{split}_{name}": result.metrics[split][name] for split in ("dev", "test") for name in ("micro_f1", "macro_f1")
    }
    return {**scores, **{name: result.config[name] for name in ("model", "lr", "epochs", "precision")}}


def peer(line: str) -> dict[str, Any]:
    from benchmarks.trainer_peer import fine_tune
    from trainers.backends.torch.devices import choose_device, resolve_options, tune_host

    tune_host()
    recipe, settings = _configured(line)
    config = with_output_dir(recipe.Config.of(settings), "peer")
    splits = with_dev(recipe.read(config), config)
    bf16 = resolve_options(ComputeOptions("auto"), choose_device("auto", ())).precision == "bf16"
    scores = fine_tune(splits, config.model, config.lr, config.epochs, config.seed, bf16)
    return {**scores, "precision": "bf16" if bf16 else "fp32"}


class Runs:
    def __init__(self, wanted: str) -> None:
        self._wanted = re.compile(wanted)

    def __call__(self, who: Callable[[str], dict[str, Any]], line: str, seed: int = 0) -> dict[str, Any] | None:
        """The run's record, or None if it is neither made nor wanted, or if another process is making it."""
        line += f" --seed {seed}"
        key = f"{who.__name__}: {line}"
        claim = Path(tempfile.gettempdir(), f"recipes-accuracy-{hashlib.sha256(key.encode()).hexdigest()[:16]}")
        with suppress(Timeout), FileLock(claim, timeout=0):
            if key not in self._made() and self._wanted.search(key):
                record = json.dumps({"run": key, **in_new_process(who, line), "processor": processor()})
                print(record, flush=True)
                with RECORD.open("a") as file:
                    file.write(record + "\n")
        return self._made().get(key)

    @staticmethod
    def _made() -> dict[str, Any]:
        records = map(json.loads, RECORD.read_text().splitlines() if RECORD.exists() else [])
        return {record["run"]: record for record in records}


def _scores(records: list[dict[str, Any] | None], split: str) -> str:
    scores = [record[split] for record in records if record]
    if len(scores) < len(records):
        return f"{len(scores)} of {len(records)} runs made"
    return f"{mean(scores):.4f}" + (f" ({', '.join(f'{score:.3f}' for score in scores)})" if len(scores) > 1 else "")


def _best_on_dev(records: dict[str, dict[str, Any] | None]) -> str:
    """Empty until all have been made."""
    made = {setting: record["dev"] for setting, record in records.items() if record}
    return max(made, key=made.__getitem__) if len(made) == len(records) else ""


def results(run: Runs) -> Iterator[str]:
    yield "| `python -m recipes ...` | Ours | Trainer | Its rate |\n|---|---|---|---|"
    chinese = command("resume_zh", "--model google-bert/bert-base-chinese")
    yield f"| `{chinese}` | {_scores([run(ours, chinese)], 'test')} | | |"
    for name in EPOCHS:
        own = _scores([run(ours, compared(name), seed) for seed in SEEDS], "test")
        rate = _best_on_dev({rate: run(peer, compared(name, f"--lr {rate}")) for rate in PEER_RATES})
        theirs = _scores([run(peer, compared(name, f"--lr {rate}"), seed) if rate else None for seed in SEEDS], "test")
        yield f"| `{compared(name)}` | {own} | {theirs} | {rate} |"


def several_labels(run: Runs) -> Iterator[str]:
    yield "| `python -m recipes ...` | Micro F1 | Macro F1 |\n|---|---|---|"
    for name, files in SEVERAL_LABELS.items():
        records = [run(multi_label, line := f"{files} --data_url {name} --model {MINILM}")]
        yield f"| `{line}` | {_scores(records, 'test_micro_f1')} | {_scores(records, 'test_macro_f1')} |"


def variants(run: Runs) -> Iterator[str]:
    yield "| Data | fp32 | fp16 | Its size | int8 | Its size |\n|---|---|---|---|---|---|"
    for name in EPOCHS:
        if record := run(ours, compared(name)):
            cells = (f"{record[each]:.4f} | {record[f'{each}_size']:.0%}" for each in ("fp16", "int8"))
            yield f"| `{name}` | {record['test']:.4f} | {' | '.join(cells)} |"


def techniques(run: Runs) -> Iterator[str]:
    def cell(name: str, flags: str, seeds: tuple[int, ...] = (0,)) -> str:
        if name == "banking77" and flags in NER_ONLY:
            return ""
        head = "--head softmax " * (name == "wnut17" and flags in ON_LABELS)
        line = command(name, f"--model {TINY_BERT} --epochs 5 {head}{flags}", test=False)
        return _scores([run(ours, line, seed) for seed in seeds], "dev")

    yield "| Flags | `wnut17`, F1 | `banking77`, accuracy |\n|---|---|---|"
    yield f"| none | {cell('wnut17', '', SEEDS)} | {cell('banking77', '', SEEDS)} |"
    for flags in (*TECHNIQUES, *NER_ONLY, *ON_LABELS):
        yield f"| `{flags}` | {cell('wnut17', flags)} | {cell('banking77', flags)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", default="", help="make only the runs whose line in accuracy.jsonl matches this pattern"
    )
    runs = Runs(parser.parse_args().only)
    for table in (techniques, results, several_labels, variants):
        rows, marker = "\n".join(table(runs)), f"<!-- {table.__name__} -->"
        before, found, rest = DOCS.read_text().partition(f"{marker}\n")
        if found:
            DOCS.write_text(f"{before}{marker}\n{rows}\n\n{rest.partition(chr(10) * 2)[2]}")
        print(rows, end="\n\n")
