"""One model for intents and slots, against a text model and a NER model: test scores, and the time to answer.

The runs take about half an hour for each seed. With --keep they stay in a folder, and are not made again.
"""

import argparse
import contextlib
import json
import time
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np

import recipes
from benchmarks.common import MINILM, MULTILINGUAL_MINILM, data, processor, quietly, scratch
from trainers import Predictor
from trainers.config.reading import IntentOptions
from trainers.data import intents

Records = list[dict[str, Any]]


def read(source: Any) -> Records:
    examples = intents.read(source, IntentOptions()).examples
    return [{"text": each.text, "label": each.label, "entities": list(map(list, each.spans))} for each in examples]


def snips() -> dict[str, Records]:
    return {split: read(data(f"snips/{split}")) for split in ("train", "dev", "test")}


def smp2019() -> dict[str, Records]:
    """It has no public test set, so a fifth of it is drawn for one."""
    records = read(data("smp2019/train.json"))
    is_test = np.random.default_rng(0).permutation(len(records)) < len(records) // 5
    return {
        "train": [each for each, held_out in zip(records, is_test, strict=True) if not held_out],
        "test": [each for each, held_out in zip(records, is_test, strict=True) if held_out],
    }


WORK = {"snips": (snips, MINILM), "smp2019": (smp2019, MULTILINGUAL_MINILM)}
KEYS = {"intents": ("text", "label", "entities"), "text": ("text", "label"), "ner": ("text", "entities")}


def train(recipe: str, splits: dict[str, Records], model: str, seed: int, run: Path) -> dict[str, Any]:
    own = {name: [{key: each[key] for key in KEYS[recipe]} for each in records] for name, records in splits.items()}
    quietly(getattr(recipes, recipe).run, **own, model=model, seed=seed, output_dir=run, resume=True)
    return json.loads((run / "metrics.json").read_bytes())["test"]


def seconds(runs: list[Path], texts: list[str]) -> float:
    """Return the time that the models take to answer the texts, one model after the other."""
    predictors = [Predictor.load(run) for run in runs]
    started = time.perf_counter()
    for predictor in predictors:
        predictor.predict(texts)
    return time.perf_counter() - started


def sentence_accuracy(text_run: Path, ner_run: Path, test: Records) -> float:
    texts = [each["text"] for each in test]
    answers = zip(test, Predictor.load(text_run).predict(texts), Predictor.load(ner_run).predict(texts), strict=True)
    return mean(
        gold["label"] == intent["label"]
        and sorted(gold["entities"]) == [[each["start"], each["end"], each["label"]] for each in slots["entities"]]
        for gold, intent, slots in answers
    )


def measure(name: str, seeds: int, folder: Path) -> None:
    load, model = WORK[name]
    splits, rows = load(), []
    for seed in range(seeds):
        runs = {recipe: folder / f"{name}-{recipe}-{seed}" for recipe in KEYS}
        one, text, ner = (train(recipe, splits, model, seed, run) for recipe, run in runs.items())
        of_two = sentence_accuracy(runs["text"], runs["ner"], splits["test"])
        rows.append([one["accuracy"], one["f1"], one["sentence_accuracy"], text["accuracy"], ner["f1"], of_two])
        print(f"{name}, seed {seed}: {np.round(rows[-1], 4).tolist()}", flush=True)
    for title, scores in zip(("one model", "two models"), np.mean(rows, axis=0).reshape(2, 3), strict=True):
        print("{}, {}: accuracy {:.4f}, f1 {:.4f}, sentence_accuracy {:.4f}".format(name, title, *scores))
    texts = [each["text"] for each in splits["train"][:4000]]
    ratios = [seconds([runs["text"], runs["ner"]], texts) / seconds([runs["intents"]], texts) for _ in range(5)]
    print(f"{name}: one model answers {median(ratios):.2f} times as fast ({min(ratios):.2f} to {max(ratios):.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORK))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    print(processor())
    with contextlib.nullcontext(arguments.keep) if arguments.keep else scratch() as folder:
        for name in arguments.names:
            measure(name, arguments.seeds, folder)


if __name__ == "__main__":
    main()
