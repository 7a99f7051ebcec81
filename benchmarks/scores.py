"""Test scores of Iris and a two-layer BERT. Name some of them to run only those."""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np

import recipes
from benchmarks.common import TINY_BERT, broad_twitter, processor, quietly, scratch

BACKENDS = ("torch", "mindspore")


def iris(folder: Path) -> None:
    for optimizer in ("none", "sgd", "momentum", "adam"):
        losses = {}
        for backend in BACKENDS:
            settings = {"optimizer": optimizer, "backend": backend, "export": "none"}
            runs = [
                quietly(recipes.iris.run, **settings, seed=seed, output_dir=folder / f"{optimizer}-{backend}-{seed}")
                for seed in range(10)
            ]
            histories = [(run.output_dir / "history.jsonl").read_text().splitlines() for run in runs]
            losses[backend] = np.array([[json.loads(line)["loss"] for line in lines] for lines in histories])
            print(f"iris, {optimizer}, {backend}: {mean(run.metrics.test.accuracy for run in runs):.3f}")
        print(f"iris, {optimizer}: the losses differ by at most {np.abs(np.subtract(*losses.values())).max():.1e}")


def tiny_ner(folder: Path, precision: str) -> None:
    settings = {"model": TINY_BERT, "lr": 5e-4, "epochs": 3, "precision": precision, "output_dir": folder}
    result = quietly(recipes.ner.run, **broad_twitter(), **settings)
    print(f"broad_twitter, {TINY_BERT}, trained in {result.config.precision}: f1 {result.metrics.test.f1:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["iris", "tiny_ner"])
    parser.add_argument("--precision", default="auto", help="of tiny_ner's training")
    flags = parser.parse_args()
    benchmarks: dict[str, Callable[[Path], None]] = {"iris": iris}
    benchmarks["tiny_ner"] = partial(tiny_ner, precision=flags.precision)
    print(processor())
    for name in flags.names:
        with scratch() as scratch_folder:
            benchmarks[name](scratch_folder)
