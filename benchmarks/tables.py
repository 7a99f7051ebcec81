"""Tables against CatBoost and LightGBM, each with its defaults and all cores. Name some parts to run only those.

Every run is a new process, timed from reading the file to the test score. Ours also exports, checks and reports.
"""

import argparse
import time
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

import numpy as np

from benchmarks.common import data, in_new_process, peak_megabytes, processor, quietly, scratch

LARGE = ("adult", "letter", "magic", "spambase", "telco_churn")
SMALL = {"penguins": ("penguins.csv", ",", "species"), "wine_quality": ("winequality-red.csv", ";", "quality")}
Scores = dict[str, tuple[float, float]]  # each contender's mean test error and seconds


def ours(train: Path, test: Path, seed: int) -> float:
    import recipes

    with scratch() as folder:
        result = quietly(recipes.tabular.run, train=train, test=test, seed=seed, output_dir=folder)
    return float(result.metrics.test.accuracy)


def catboost(train: Path, test: Path, seed: int) -> float:
    from catboost import CatBoostClassifier

    known, labels, new, truth = _frames(train, test)
    categories = list(known.select_dtypes("category"))
    model = CatBoostClassifier(random_seed=seed, cat_features=categories, verbose=0, allow_writing_files=False)
    return float(np.mean(model.fit(known, labels).predict(new).ravel() == truth))


def lightgbm(train: Path, test: Path, seed: int) -> float:
    from lightgbm import LGBMClassifier

    known, labels, new, truth = _frames(train, test)
    return float(np.mean(LGBMClassifier(random_state=seed, verbose=-1).fit(known, labels).predict(new) == truth))


def _frames(train: Path, test: Path) -> tuple[Any, Any, Any, Any]:
    """As their users would prepare them: without the id, and with gaps and categories marked."""
    import pandas as pd

    frames = {name: pd.read_csv(path, na_values=[" ", "?"]) for name, path in {"train": train, "test": test}.items()}
    both = pd.concat(frames).drop(columns="customerID", errors="ignore")
    labels = both.pop("label")
    both = both.set_axis([f"column_{at}" for at in range(both.shape[1])], axis=1)  # LightGBM refuses some names
    for name in both.select_dtypes(exclude="number"):
        both[name] = both[name].fillna("missing").astype("category")
    return both.loc["train"], labels.loc["train"], both.loc["test"], labels.loc["test"]


CONTENDERS = {"ours": ours, "CatBoost": catboost, "LightGBM": lightgbm}


def _timed(name: str, train: Path, test: Path, seed: int) -> tuple[float, float]:
    started = time.perf_counter()
    return 1 - CONTENDERS[name](train, test, seed), time.perf_counter() - started


def _compare(table: str, files: list[tuple[Path, Path]]) -> Scores:
    """The contenders take turns on each pair of files, whose place is the seed."""
    runs = [{name: in_new_process(_timed, name, *pair, seed) for name in CONTENDERS} for seed, pair in enumerate(files)]
    scores = {name: (mean(run[name][0] for run in runs), mean(run[name][1] for run in runs)) for name in CONTENDERS}
    cells = [f"{1 - error:.4f} ({seconds:.0f} s)" for error, seconds in scores.values()]
    print(f"| `{table}` | {' | '.join(cells)} | {scores['ours'][0] / scores['CatBoost'][0]:.2f} |", flush=True)
    return scores


def large(folder: Path) -> None:
    tables = [_compare(name, [(data(f"{name}/train.csv"), data(f"{name}/test.csv"))] * 3) for name in LARGE]
    for peer in ("CatBoost", "LightGBM"):
        errors = geometric_mean(each["ours"][0] / each[peer][0] for each in tables)
        seconds = sum(each["ours"][1] for each in tables) / sum(each[peer][1] for each in tables)
        print(f"Ours has {errors:.3f} times the errors of {peer}, in {seconds:.2f} times its time.")


def small(folder: Path) -> None:
    """These have no test file, so each of five seeds holds out a stratified fifth."""
    import pandas as pd
    from sklearn.model_selection import train_test_split

    for name, (file, delimiter, label) in SMALL.items():
        frame = pd.read_csv(data(f"{name}/{file}"), sep=delimiter).rename(columns={label: "label"})
        files = [(folder / f"train{seed}.csv", folder / f"test{seed}.csv") for seed in range(5)]
        for seed, paths in enumerate(files):
            parts = train_test_split(frame, test_size=0.2, random_state=seed, stratify=frame["label"])
            for part, path in zip(parts, paths, strict=True):
                part.to_csv(path, index=False)
        _compare(name, files)


def memory(folder: Path) -> None:
    """A million made-up rows of sixteen numbers and four categories."""
    import pandas as pd

    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(1_000_000, 16)).round(5)).add_prefix("number ")
    for count in (3, 10, 30, 300):
        frame[f"one of {count}"] = np.char.add("kind ", random.integers(count, size=len(frame)).astype(str))
    frame["label"] = frame["number 0"] * frame["number 1"] + (frame["one of 3"] == "kind 0") > 0
    frame.to_csv(folder / "million.csv", index=False)
    megabytes, seconds, accuracy = in_new_process(_peak, folder)
    print(f"A million rows: a peak of {megabytes:,.0f} MB, {seconds:.0f} s, dev accuracy {accuracy:.4f}")


def _peak(folder: Path) -> tuple[float, float, float]:
    import recipes

    started = time.perf_counter()
    result = quietly(recipes.tabular.run, train=folder / "million.csv", output_dir=folder / "run")
    return peak_megabytes(), time.perf_counter() - started, result.metrics.dev.accuracy


if __name__ == "__main__":
    parts = {"large": large, "small": small, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(parts))
    chosen = parser.parse_args().names
    print(f"{processor()}\n| | Ours | CatBoost | LightGBM | Our errors over CatBoost's |\n|---|---|---|---|---|")
    for part in chosen:
        with scratch() as scratch_folder:
            parts[part](scratch_folder)
