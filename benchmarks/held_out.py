"""Whether a run's printed score holds on new data: dev's interval against the test score without its overlap."""

import argparse
import json
import math
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

import recipes
from benchmarks.common import TINY_BERT, data, processor, quietly, scratch
from trainers.config.reading import NerOptions, TableOptions, TextOptions
from trainers.data import ner, tabular, text

Settings = dict[str, Any]
_SMALL_ENCODER = {"model": TINY_BERT, "precision": "fp32"}
_NETWORK = {"learner": "network"}  # benchmarks.tables shows the dev score of trees
_Z = 1.96


def _table(name: str) -> Callable[[int], Settings]:
    return lambda seed: {"train": data(f"{name}/train.csv"), "test": data(f"{name}/test.csv")} | _NETWORK


def _with_test(records: list[dict[str, Any]], seed: int) -> Settings:
    """A random fifth is the test set, with any copies of training examples that fall into it."""
    shuffled = [records[at] for at in np.random.default_rng(seed).permutation(len(records))]
    return {"train": shuffled[len(records) // 5 :], "test": shuffled[: len(records) // 5]}


def _wines(seed: int) -> Settings:
    examples = tabular.read(data("wine_quality/winequality-red.csv"), TableOptions(label_column="quality")).examples
    return _with_test([{**each.cells, "label": each.label} for each in examples], seed) | _NETWORK


def _texts(file: str) -> Callable[[int], Settings]:
    def settings(seed: int) -> Settings:
        examples = text.read(data(file), TextOptions()).examples
        return _with_test([{"text": each.text, "label": each.label} for each in examples], seed) | _SMALL_ENCODER

    return settings


def _tweets(seed: int) -> Settings:
    examples = ner.read(data("broad_twitter/btc.train"), NerOptions()).examples
    records = [{"text": each.text, "spans": [span._asdict() for span in each.spans]} for each in examples]
    return _with_test(records, seed) | _SMALL_ENCODER | {"epochs": 3}


# Each set's recipe, its settings for a seed, and the score that is compared.
SETS: dict[str, tuple[str, Callable[[int], Settings], str]] = {
    "magic": ("tabular", _table("magic"), "accuracy"),
    "spambase": ("tabular", _table("spambase"), "accuracy"),
    "telco_churn": ("tabular", _table("telco_churn"), "accuracy"),
    "wine_quality": ("tabular", _wines, "accuracy"),
    "banking77": ("text", _texts("banking77/train.csv"), "accuracy"),
    "nlupp": ("text", _texts("nlupp/train.jsonl"), "macro_f1"),
    "broad_twitter": ("ner", _tweets, "f1"),
}


def measure(name: str, seed: int, folder: Path) -> dict[str, Any]:
    recipe, settings, metric = SETS[name]
    run = getattr(recipes, recipe).run
    metrics = quietly(run, **settings(seed), seed=seed, export="none", output_dir=folder).metrics
    dev, test = metrics["dev"], metrics["test"].get("without_overlap", metrics["test"])
    (low, high), (test_low, test_high) = dev["intervals"][metric], test["intervals"][metric]
    # Both scores vary by chance, so the gap is measured in the error of their difference.
    error = math.hypot(high - low, test_high - test_low) / (2 * _Z)
    return {
        "dev": dev[metric],
        "low": low,
        "high": high,
        "new": test[metric],
        "test": metrics["test"][metric],
        "z": (dev[metric] - test[metric]) / error,
        "optimism": dev.get("optimism", {}).get(metric, 0.0),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--seeds", type=int, default=3)
    flags, runs = parser.parse_args(), []
    print(processor())
    for set_name in flags.sets:
        for number in range(flags.seeds):
            with scratch() as scratch_folder:
                runs.append(measure(set_name, number, scratch_folder))
            print(set_name, number, json.dumps({key: round(value, 4) for key, value in runs[-1].items()}), flush=True)
    inside = sum(each["low"] <= each["new"] <= each["high"] for each in runs)
    by_chance = sum(abs(each["z"]) <= _Z for each in runs)
    print(
        f"Of {len(runs)} test scores, {inside} lie in dev's interval, and {by_chance} differ from dev by chance alone."
    )
    print(f"Dev is {mean(each['z'] for each in runs):+.2f} standard errors above test, on average.")
