"""Tables against CatBoost with its defaults, and a million rows against LightGBM. Name some parts to run only those.

Ours is timed as a whole command, with its export and its report. A peer is timed in a new process, from its imports
to its answers for the test file.
"""

import io
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common import data, in_new_process, peak_megabytes, quietly, run_parts, scratch

LARGE = ("adult", "letter", "magic", "spambase", "telco_churn")
SMALL = {"penguins": ("penguins.csv", ",", "species"), "wine_quality": ("winequality-red.csv", ";", "quality")}
_SPLITS_OF_SMALL = 5  # a fifth of such a table has only a few errors


class Scores(NamedTuple):
    error: float
    log_loss: float
    seconds: float


def ours(learner: str, train: Path, test: Path, seed: int) -> Scores:
    from trainers import Predictor

    with scratch() as folder:
        flags = ["--train", train, "--test", test, "--seed", seed, "--learner", learner, "--output-dir", folder]
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "recipes.tabular", *map(str, flags)], check=True, capture_output=True)
        seconds, predictor = time.perf_counter() - started, Predictor.load(folder)
        with redirect_stderr(io.StringIO()):
            probabilities = np.array([list(each["scores"].values()) for each in predictor.predict_file(test)])
        megabytes = (folder / "export" / "model.onnx").stat().st_size / 1e6
        metrics = json.loads((folder / "metrics.json").read_text())
    scores = f"dev {metrics['dev']['accuracy']:.4f}, test {metrics['test']['accuracy']:.4f}"
    print(f"  {seconds:.1f} s, {megabytes:.1f} MB, {scores}", file=sys.stderr)
    return _scores(probabilities, predictor.labels, test, seconds)


def catboost(train: Path, test: Path, seed: int) -> Scores:
    started = time.perf_counter()
    import pandas as pd
    from catboost import CatBoostClassifier

    # As its users would prepare the table: without the id, and with gaps and categories marked.
    known, new = (
        pd.read_csv(path, na_values=[" ", "?"]).drop(columns="customerID", errors="ignore") for path in (train, test)
    )
    labels = known.pop("label").astype(str)
    categories = list(known.select_dtypes(exclude="number"))
    known, new = (each[known.columns].fillna(dict.fromkeys(categories, "missing")) for each in (known, new))
    model = CatBoostClassifier(random_seed=seed, cat_features=categories, verbose=0, allow_writing_files=False)
    probabilities = model.fit(known, labels).predict_proba(new)
    return _scores(probabilities, list(model.classes_), test, time.perf_counter() - started)


def _scores(probabilities: Any, labels: Sequence[str], test: Path, seconds: float) -> Scores:
    import pandas as pd

    truth = np.array([labels.index(each) for each in pd.read_csv(test, dtype=str)["label"]])
    log_loss = -np.log(probabilities[np.arange(len(truth)), truth].clip(min=1e-15)).mean()
    return Scores(float(np.mean(probabilities.argmax(axis=1) != truth)), float(log_loss), seconds)


def _tables(seeds: Sequence[int], folder: Path) -> Iterator[tuple[str, list[tuple[Path, Path, int]]]]:
    """Yield each table with its runs. One without a test file holds out a stratified fifth for each run."""
    import pandas as pd
    from sklearn.model_selection import train_test_split

    for name in LARGE:
        yield name, [(data(f"{name}/train.csv"), data(f"{name}/test.csv"), seed) for seed in seeds]
    for name, (file, delimiter, label) in SMALL.items():
        frame = pd.read_csv(data(f"{name}/{file}"), sep=delimiter).rename(columns={label: "label"})
        runs = [(folder / f"train{seed}.csv", folder / f"test{seed}.csv", seed) for seed in range(_SPLITS_OF_SMALL)]
        for *paths, seed in runs:
            parts = train_test_split(frame, test_size=0.2, random_state=seed, stratify=frame["label"])
            for part, path in zip(parts, paths, strict=True):
                part.to_csv(path, index=False)
        yield name, runs


def _against_catboost(learner: str, seeds: Sequence[int]) -> None:
    contenders: list[Callable[..., Scores]] = [partial(ours, learner), partial(in_new_process, catboost)]
    print(f"| | `--learner {learner}` | CatBoost | Errors | Log loss | Time |\n|---|---|---|---|---|---|")
    ratios = []
    with scratch() as folder:
        for name, runs in _tables(seeds, folder):
            by_run = [[contender(*run) for contender in contenders] for run in runs]  # they take turns
            own, theirs = (Scores(*map(mean, zip(*each, strict=True))) for each in zip(*by_run, strict=True))
            ratios.append(np.divide(own, theirs))
            cells = [f"{1 - each.error:.4f}, {each.log_loss:.4f} ({each.seconds:.1f} s)" for each in (own, theirs)]
            print(f"| `{name}` | {' | '.join([*cells, *(f'{each:.2f}' for each in ratios[-1])])} |", flush=True)
    print(f"| geometric mean | | | {' | '.join(f'{geometric_mean(each):.3f}' for each in zip(*ratios, strict=True))} |")


def trees(seeds: list[int]) -> None:
    _against_catboost("trees", seeds)


def both(seeds: list[int]) -> None:
    _against_catboost("both", seeds)


def million(seeds: list[int]) -> None:
    """A million made-up rows of sixteen numbers and four categories."""
    import pandas as pd

    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(1_000_000, 16)).round(5)).add_prefix("number ")
    for count in (3, 10, 30, 300):
        frame[f"one of {count}"] = np.char.add("kind ", random.integers(count, size=len(frame)).astype(str))
    frame["label"] = frame["number 0"] * frame["number 1"] + (frame["one of 3"] == "kind 0") > 0
    with scratch() as folder:
        frame.to_csv(folder / "million.csv", index=False)
        megabytes, seconds = in_new_process(_our_million, folder)
        metrics = json.loads((folder / "run" / "metrics.json").read_text())
        theirs = in_new_process(_lightgbm_million, folder / "million.csv", metrics["train"]["members"])
    print(f"A million rows: a peak of {megabytes:,.0f} MB, dev accuracy {metrics['dev']['accuracy']:.4f}")
    print(f"{seconds:.0f} s, which is {seconds / theirs:.2f} times LightGBM's for the same trees ({theirs:.0f} s)")


def _our_million(folder: Path) -> tuple[float, float]:
    started = time.perf_counter()
    import recipes

    quietly(recipes.tabular.run, train=folder / "million.csv", output_dir=folder / "run")
    return peak_megabytes(), time.perf_counter() - started


def _lightgbm_million(train: Path, members: dict[str, Any]) -> float:
    """Return the seconds to read the file, and to grow as many boosted trees as ours has kept, on all cores."""
    from trainers.engine.trees import boosting

    started = time.perf_counter()
    import lightgbm
    import pandas as pd

    frame = pd.read_csv(train, engine="pyarrow")
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), "category"))
    labels = frame.pop("label")
    for kind, splitting in (("boosting", boosting.BEST_SPLITS), ("randomised_boosting", boosting.RANDOM_SPLITS)):
        if count := members[kind].get("trees"):
            lightgbm.train({**splitting, "objective": "binary", "verbose": -1}, lightgbm.Dataset(frame, labels), count)
    return time.perf_counter() - started


if __name__ == "__main__":
    run_parts(__doc__, trees, both, million)
