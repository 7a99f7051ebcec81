"""Gradient boosting, by LightGBM."""

import time
from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from trainers.engine.trees.folds import Fitted, FoldedTable, other_folds
from trainers.models.forest import Forest
from trainers.utils.arrays import Array
from trainers.utils.durations import share_of_time
from trainers.utils.machine import cores_allowed

# The settings were chosen on many tables. docs/results.md has the method.
BEST_SPLITS = {"feature_fraction_bynode": 0.3, "min_data_in_leaf": 5, "lambda_l2": 3}
RANDOM_SPLITS = {"extra_trees": True, "feature_fraction": 0.8, "min_data_in_leaf": 3, "lambda_l2": 1}
_COMMON = {
    "learning_rate": 0.1,
    "use_missing": False,  # the features have flags for that
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
MOST_LEAVES = 170_000  # of one kind of member, in all folds together; each takes 25 bytes of the graph
_LEAVES_IN_TREE, _FEWEST_LEAVES_IN_TREE = 31, 4
_FEWEST_ROUNDS_ALLOWED, _MOST_ROUNDS = 80, 1000
_ROUNDS_AT_ONCE, _PATIENCE, _LEAST_GAIN = 10, 15, 2e-5
_ROWS_FOR_OPENMP = 100_000


@dataclass(frozen=True)
class Boosting:
    splitting: Mapping[str, Any]  # LightGBM's settings for how splits are found

    def __call__(self, table: FoldedTable, deadline: float) -> list[Fitted]:
        """The folds run side by side. That is faster than OpenMP on a small table, and cannot clash with torch's."""
        by_problem = []
        with ThreadPoolExecutor(cores_allowed(), initializer=_silence_thread) as threads:
            for done, problem in enumerate(table.problems):
                boosters, most_rounds = self._boosters(table, problem)
                own_deadline = share_of_time(deadline, len(table.problems) - done)
                rounds = _train_together(boosters, most_rounds, threads, own_deadline)
                held_out = (table.features[fold.held_out] for fold in table.folds)
                by_problem.append(list(threads.map(partial(_trees_and_logits, problem), boosters, rounds, held_out)))
        return [
            Fitted(Forest.join([trees for trees, _ in own])._asdict(), np.hstack([logits for _, logits in own]))
            for own in zip(*by_problem, strict=True)
        ]

    def settings(self, table: FoldedTable) -> tuple[dict[str, Any], int]:
        """Return LightGBM's settings, and the rounds that stay within the limit on leaves."""
        encoder, folds = table.encoder, len(table.folds)
        leaves_a_label = MOST_LEAVES // (folds * encoder.output_size)
        leaves = min(max(leaves_a_label // _FEWEST_ROUNDS_ALLOWED, _FEWEST_LEAVES_IN_TREE), _LEAVES_IN_TREE)
        settings = {
            **_COMMON,
            **self.splitting,
            "objective": "multiclass" if encoder.has_softmax else "binary",
            "num_class": encoder.labels if encoder.has_softmax else 1,
            "num_leaves": leaves,
            "num_threads": max(cores_allowed() // folds, 1) if len(table.targets) >= _ROWS_FOR_OPENMP else 1,
        }
        return settings, min(leaves_a_label // leaves + 1, _MOST_ROUNDS)

    def _boosters(self, table: FoldedTable, problem: slice) -> tuple[list[Any], int]:
        import lightgbm

        (settings, most_rounds), weights = self.settings(table), table.weights[:, problem.start]
        whole = lightgbm.Dataset(table.features, table.classes(problem), weight=weights, params=settings)
        boosters = []
        for at, (train, held_out) in enumerate(table.folds):
            booster = lightgbm.Booster(
                {**settings, "seed": table.seed_of(at)}, whole.construct().subset(train.tolist())
            )
            boosters.append(booster.add_valid(whole.subset(held_out.tolist()), "held out"))
        return boosters, most_rounds


def _silence_thread() -> None:
    """LightGBM keeps a level of logging for each thread, and sets it only where it reads its settings."""
    import lightgbm

    lightgbm.Dataset(np.zeros((1, 1)), params={"verbose": -1, "num_threads": 1}).construct()


def _train_together(boosters: list[Any], most_rounds: int, threads: Executor, deadline: float) -> list[int]:
    """Train each fold's booster until they stop gaining. Return for each the rounds that are best for the others."""

    def add_rounds(booster: Any) -> list[float]:
        losses: list[float] = []
        while len(losses) < _ROUNDS_AT_ONCE and not (losses and time.monotonic() > deadline):
            booster.update()
            losses.append(booster.eval_valid()[0][2])
        return losses

    losses = np.zeros((len(boosters), 0))
    while losses.shape[1] < most_rounds:
        added = list(zip(*threads.map(add_rounds, boosters), strict=False))  # at the deadline, some have fewer
        losses = np.hstack([losses, np.nan_to_num(added).T])[:, :most_rounds]  # rows without weight have no loss
        if losses.shape[1] - _best_rounds(losses) >= _PATIENCE or time.monotonic() > deadline:
            break
    return [_best_rounds(losses[other_folds(fold, len(boosters))]) for fold in range(len(boosters))]


def _best_rounds(losses: Array) -> int:
    """`losses` is `[folds, rounds]`. Each further round must be worth its size."""
    return 1 + int((losses.mean(axis=0) + _LEAST_GAIN * np.arange(losses.shape[1])).argmin())


def _trees_and_logits(problem: slice, booster: Any, rounds: int, held_out: Any) -> tuple[Forest, Array]:
    logits = booster.predict(held_out, num_iteration=rounds, raw_score=True, num_threads=1)
    return forest_of(booster, rounds, range(problem.start, problem.stop)), logits.reshape(held_out.shape[0], -1)


def forest_of(booster: Any, rounds: int, outputs: range) -> Forest:
    """Read the trees from LightGBM's text format. Each round has one for each of the `outputs`."""
    blocks = booster.model_to_string(num_iteration=rounds).partition("end of trees")[0].split("\nTree=")[1:]
    return Forest.join([_tree(block, outputs[at % len(outputs)]) for at, block in enumerate(blocks)])


def _tree(block: str, output: int) -> Forest:
    lines = dict(line.partition("=")[::2] for line in block.splitlines())
    features, thresholds, left, right, values = (
        np.array(lines[name].split(), np.float64)
        for name in ("split_feature", "threshold", "left_child", "right_child", "leaf_value")
    )
    return Forest.of_tree(features, thresholds, np.column_stack([left, right]), np.full(len(values), output), values)
