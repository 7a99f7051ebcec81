"""From class names and a pool: the test accuracy with no label, and after two rounds of `select`.

Each seed draws another pool from the training file, whose labels only stand in for the person who labels.
"""

import time
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import recipes
from benchmarks.common import MINILM, MULTILINGUAL_MINILM, data, quietly, run_parts, scratch
from recipes.commands.select import select_command

POOL = 5000
SETS = ("banking77", "clinc150", "tnews")


def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(data(name)).set_axis(["text", "label"], axis=1)


def _lines(name: str) -> pd.DataFrame:
    return pd.DataFrame({"text": data(name).read_text(encoding="utf-8").splitlines()})


def _pool(name: str, kind: str, seed: int) -> pd.DataFrame:
    if name == "tnews":
        return _lines("tnews/unlabelled.txt").sample(POOL, random_state=seed)
    train = _read(f"{name}/train.csv").sample(frac=1, random_state=seed)
    if kind == "Zipf":  # the class of rank r keeps 1/r of the largest class's texts
        rank = {label: at + 1 for at, label in enumerate(train.label.unique())}
        most = train.label.value_counts().max()
        return train[train.groupby("label").cumcount() < most / train.label.map(rank)]
    if kind == "a fifth out of scope":
        others = _read("goemotions/train.csv") if name == "clinc150" else _lines("snips/train/seq.in")
        return pd.concat([train[: POOL * 4 // 5], others[["text"]].sample(POOL // 5, random_state=seed)])
    return train[:POOL]


def _accuracy(name: str, folder: Path, **settings: Any) -> float:
    test = _read(f"{name}/test.csv")
    (folder / "names.txt").write_text("\n".join(sorted(set(test.label))), encoding="utf-8")
    settings |= {"model": MULTILINGUAL_MINILM if name == "tnews" else MINILM, "labels_file": folder / "names.txt"}
    run = quietly(recipes.text.run, test=test, output_dir=folder / "run", overwrite=True, **settings)
    return run.metrics.test.accuracy


def _shown(accuracies: list[float]) -> str:
    return f"{np.mean(accuracies):.4f} {np.round(accuracies, 3).tolist()}"


def pools(seeds: list[int], folder: Path) -> None:
    for name in SETS:
        print(f"{name}, names alone: {_accuracy(name, folder, export='none'):.4f}", flush=True)
        for kind in ("plain",) if name == "tnews" else ("plain", "Zipf", "a fifth out of scope"):
            drawn = [_pool(name, kind, seed)[["text"]] for seed in seeds]
            accuracies = [_accuracy(name, folder, unlabelled=pool, export="none") for pool in drawn]
            print(f"{name}, {kind} pool of {len(drawn[0]):,}: {_shown(accuracies)}", flush=True)


def rounds(seeds: list[int], folder: Path) -> None:
    """The folds change no answer, so they are left out."""
    selected, random, chosen_file = [], [], folder / "next.csv"
    for seed in seeds:
        pool, labelled = _pool("banking77", "plain", seed), []
        pool[["text"]].to_csv(folder / "pool.csv", index_label="row")
        settings = {"unlabelled": folder / "pool.csv", "seed": seed, "dev_fraction": 0}
        _accuracy("banking77", folder, **settings)
        for _ in range(2):
            flags = ["--input", folder / "pool.csv", "--count", 77, "--keep-columns", "row", "--seed", seed]
            select_command(list(map(str, [folder / "run", *flags, "--output", chosen_file])))
            labelled.append(pool.loc[pd.read_csv(chosen_file)["row"]])
            accuracy = _accuracy("banking77", folder, train=pd.concat(labelled), **settings)
        selected.append(accuracy)
        random.append(_accuracy("banking77", folder, train=pool[:154], export="none", **settings))
        print(f"banking77, 154 labels: {_shown(selected)} by select, {_shown(random)} at random", flush=True)


def duration(seeds: list[int], folder: Path) -> None:
    """The whole run, against transformers' forward pass over the pool in sorted batches."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    texts = sorted(_pool("banking77", "plain", 0).text, key=len)
    (folder / "names.txt").write_text("\n".join(sorted(set(_read("banking77/train.csv").label))))
    started = time.perf_counter()
    model, tokenizer = AutoModel.from_pretrained(MINILM), AutoTokenizer.from_pretrained(MINILM)
    with torch.inference_mode():
        for at in range(0, len(texts), 32):
            model(**tokenizer(texts[at : at + 32], padding=True, return_tensors="pt"))
    embedded = time.perf_counter()
    settings = {"labels_file": folder / "names.txt", "unlabelled": [{"text": each} for each in texts]}
    quietly(recipes.text.run, **settings, output_dir=folder / "run")
    print(f"embedding takes {embedded - started:.1f} s, and the run {time.perf_counter() - embedded:.1f} s")


def _in_scratch(part: Callable[[list[int], Path], None]) -> Callable[[list[int]], None]:
    @wraps(part)
    def run(seeds: list[int]) -> None:
        with scratch() as folder:
            part(seeds, folder)

    return run


if __name__ == "__main__":
    run_parts(__doc__, *map(_in_scratch, (pools, rounds, duration)))
