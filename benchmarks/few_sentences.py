"""NER from a hundred sentences, the choice of the next ones, and --context: with MiniLM and default settings."""

import json
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

import recipes
from benchmarks.common import MINILM, broad_twitter, data, quietly, run_parts, scratch
from benchmarks.entities import records
from recipes.commands.select import select_command
from trainers.config.reading import NerOptions
from trainers.data import ner

Records = Sequence[dict[str, Any]]


def _read(path: Path) -> list[dict[str, Any]]:
    return records(ner.read(path, NerOptions()).examples)


def _train(folder: Path, seed: int, **settings: Any) -> Any:
    return quietly(recipes.ner.run, model=MINILM, **settings, seed=seed, output_dir=folder, overwrite=True).metrics


def scores(seeds: list[int]) -> None:
    for domain in ("ai", "music"):
        files = {split: data(f"crossner/{domain}/{split}.txt") for split in ("train", "test")}
        with scratch() as folder:
            runs = [_train(folder, seed, **files, export="none") for seed in seeds]
        each = ", ".join(f"{run.test.f1:.4f}" for run in runs)
        print(
            f"{domain}: test F1 {mean(run.test.f1 for run in runs):.4f} ({each}), calibration error "
            f"{mean(run.test.calibration_error for run in runs):.4f}, folds' F1 {mean(run.dev.f1 for run in runs):.4f}",
            flush=True,
        )


def _selected(run: Path, pool: Records, count: int, folder: Path) -> list[dict[str, Any]]:
    (folder / "pool.jsonl").write_text("\n".join(json.dumps({"text": each["text"]}) for each in pool))
    flags = ["--input", folder / "pool.jsonl", "--count", count, "--output", folder / "next.jsonl"]
    select_command(list(map(str, [run, *flags])))
    by_text = {each["text"]: each for each in pool}
    return [by_text[json.loads(line)["text"]] for line in (folder / "next.jsonl").read_text("utf-8").splitlines()]


def selecting(seeds: list[int]) -> None:
    """Nothing is held out, so no entity is left out for its score."""
    tweets, music = broad_twitter(), {name: data(f"crossner/music/{name}.txt") for name in ("train", "dev", "test")}
    for name, sentences, test, count in (
        ("music", _read(music["train"]) + _read(music["dev"]), music["test"], 50),
        ("broad_twitter", _read(tweets["train"]), tweets["dev"], 100),
    ):
        f1s = []
        for seed in seeds:
            shuffled = random.Random(seed).sample(sentences, min(len(sentences), 3000))
            first, pool = shuffled[:count], shuffled[count:]
            with scratch() as folder:
                _train(folder / "first", seed, train=first, dev_fraction=0)
                choices = _selected(folder / "first", pool, count, folder), pool[:count]
                settings = {"test": test, "dev_fraction": 0, "export": "none"}
                f1s.append(
                    [_train(folder / "second", seed, train=first + more, **settings).test.f1 for more in choices]
                )
        by_select, at_random = np.mean(f1s, axis=0)
        print(
            f"{name}, {count} and {count} more: {by_select:.4f} by select, {at_random:.4f} at random",
            np.round(f1s, 3).tolist(),
            flush=True,
        )


def _resumes(split: str, most: int) -> list[dict[str, Any]]:
    """The sentences stand in their order, and each résumé begins with its person's name."""
    sentences, document = _read(data(f"resume_zh/{split}.char.bmes"))[:most], 0
    for each in sentences:
        document += any(span["start"] == 0 and span["label"] == "NAME" for span in each["spans"])
        each["doc_id"] = document
    return sentences


def context(seeds: list[int]) -> None:
    """With the default encoder for Chinese, since MiniLM lacks most of the characters."""
    files = {"train": _resumes("train", 400), "test": _resumes("dev", 1000), "dev_fraction": 0, "export": "none"}
    for tokens in (0, 32):
        with scratch() as folder:
            settings = {
                **files,
                "context": tokens,
                "epochs": 3,
                "batch_size": 8,
                "output_dir": folder,
                "overwrite": True,
            }
            f1s = [quietly(recipes.ner.run, **settings, seed=seed).metrics.test.f1 for seed in seeds]
        print(f"--context {tokens}: F1 {mean(f1s):.4f}", np.round(f1s, 4).tolist(), flush=True)


if __name__ == "__main__":
    run_parts(__doc__, scores, selecting, context)
