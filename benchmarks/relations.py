"""Entities and relations, with default settings."""

import time
from typing import Any

import numpy as np

import recipes
from benchmarks.common import BERT_BASE, MINILM, data, quietly, run_parts, scratch


def _measure(name: str, seeds: list[int], split: str, **settings: Any) -> None:
    rows = []
    for seed in seeds:
        with scratch() as folder:
            started = time.perf_counter()
            scores = quietly(recipes.relations.run, **settings, seed=seed, output_dir=folder).metrics[split]
            rows.append([scores.f1, scores.entity_f1, scores.calibration_error, time.perf_counter() - started])
    line = "relations {:.4f}, entities {:.4f}, calibration error {:.3f}, {:.0f} s"
    print(f"{name}:", line.format(*np.mean(rows, axis=0)), np.round(rows, 4)[:, :2].tolist(), flush=True)


def _conll04() -> dict[str, Any]:
    return {split: data(f"conll04/{split}.json") for split in ("train", "dev", "test")}


def conll04(seeds: list[int]) -> None:
    _measure("conll04, MiniLM", seeds, "test", **_conll04(), model=MINILM)


def base_size(seeds: list[int]) -> None:
    _measure(f"conll04, {BERT_BASE}", seeds[:1], "test", **_conll04(), model=BERT_BASE)


def duie(seeds: list[int]) -> None:
    _measure(
        "duie_sample", seeds[:1], "test", train=data("duie_sample/train.jsonl"), test=data("duie_sample/dev.jsonl")
    )


if __name__ == "__main__":
    run_parts(__doc__, conll04, base_size, duie)
