"""The rows that the members of an ensemble learn from, and the loss that they share."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from trainers.models.encoders.trees import Trees
from trainers.tasks.task import Sample
from trainers.utils import seeds
from trainers.utils.arrays import Array, Arrays, sigmoid, softmax
from trainers.utils.durations import share_of_time
from trainers.utils.machine import cores_allowed


class Fold(NamedTuple):
    """The indices of some rows."""

    train: Array
    held_out: Array


class Fitted(NamedTuple):
    """A member that has learnt from one fold."""

    weights: Arrays
    logits: Array  # for the fold's held-out rows, from the library that trained it


@dataclass(frozen=True)
class FoldedTable:
    encoder: Trees
    sample: Sample
    features: Any  # a sparse matrix, with the flags for missing numbers
    targets: Array  # [rows, logits]: whether the row has each logit's label
    weights: Array  # [rows, logits]: how much it counts in the loss
    folds: Sequence[Fold]
    seed: int

    @property
    def problems(self) -> list[slice]:
        """The logits that one model gives: all of them if they compete, and otherwise each alone."""
        count = self.encoder.output_size
        return [slice(0, count)] if self.encoder.has_softmax else [slice(at, at + 1) for at in range(count)]

    def classes(self, problem: slice) -> Array:
        """Return each row's class in one of the `problems`."""
        targets = self.targets[:, problem]
        return targets.argmax(axis=1) if self.encoder.has_softmax else targets[:, 0].astype(np.int64)

    def some_training_rows(self, fold: int, most: int) -> Array:
        rows, random = self.folds[fold].train, seeds.generator(self.seed, "rows", fold)
        return rows if len(rows) <= most else np.sort(random.choice(rows, most, replace=False))

    def could_be_learnt(self, fold: int) -> Array:
        """Return a mask of the held-out rows whose labels the fold has seen. The others' loss has no bound."""
        train, held_out = self.folds[fold]
        return np.asarray(~self.targets[held_out][:, ~self.targets[train].any(axis=0)].any(axis=1))

    def fit_each_fold(self, fit: Callable[["FoldedTable", int, float], Fitted], deadline: float) -> list[Fitted]:
        """Call `fit` for the folds side by side. Each gets its share of the time that is left when it starts."""

        def fit_in_time(fold: int) -> Fitted:
            return fit(self, fold, share_of_time(deadline, len(self.folds) - fold))

        with ThreadPoolExecutor(cores_allowed()) as threads:
            return list(threads.map(fit_in_time, range(len(self.folds))))

    def seed_of(self, fold: int) -> int:
        """Return a seed that the libraries take, whatever the size of the run's own."""
        return int(seeds.generator(self.seed, "trees", fold).integers(2**31 - 1))

    def cross_entropy(self, rows: Array) -> Callable[[Array], tuple[float, Array]]:
        """Return a function from the logits of these rows to their summed loss, and its gradient."""
        targets, weights = self.targets[rows], self.weights[rows]

        def binary(logits: Array) -> tuple[float, Array]:
            losses = np.logaddexp(0, logits) - logits * targets
            return float((weights * losses).sum()), weights * (sigmoid(logits) - targets)

        def categorical(logits: Array) -> tuple[float, Array]:
            probabilities = softmax(logits)
            losses = -np.log(probabilities[targets].clip(min=1e-300))
            return float((weights[:, 0] * losses).sum()), weights * (probabilities - targets)

        return categorical if self.encoder.has_softmax else binary


def other_folds(fold: int, count: int) -> list[int]:
    """Return the folds whose held-out rows may choose for this one. Its own would flatter the score."""
    return [other for other in range(count) if other != fold] or [fold]


# Trains one kind of member on every fold, and ends by a time on the monotonic clock.
FitMembers = Callable[[FoldedTable, float], list[Fitted]]
