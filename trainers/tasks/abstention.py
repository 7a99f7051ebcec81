"""Declining the answers that are too unsure for a target precision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainers.models.familiarity import UNFAMILIAR
from trainers.tasks.ranking import hits_by_threshold
from trainers.tasks.scoring import Outcome
from trainers.tasks.targets.target import Answer, Target
from trainers.tasks.task import Task
from trainers.utils.arrays import Array
from trainers.utils.errors import RunError

_Z = 1.2816  # the precision on new data is above the bound 9 times in 10
_PARTS = 5
_COVERAGES = (1, 0.95, 0.9, 0.8, 0.7, 0.5, 0.25)


class OutOfReachError(RunError):
    """No threshold gives the target precision. `highest` is a target that one does give, or 0."""

    def __init__(self, message: str, highest: float) -> None:
        super().__init__(message)
        self.highest = highest


@dataclass(frozen=True)
class Abstention:
    """The rule by which a model declines answers, and the figures that it reached when it was chosen."""

    target_precision: float
    threshold: float | None  # None declines every answer
    min_familiarity: float | None  # None for entities, which have no familiarity
    data: str  # the name of the data that it was chosen on, which the three figures below describe
    coverage: float
    precision: float | None
    reachable: float  # the highest target that this data could vouch for

    @classmethod
    def fit(cls, target: float, confidences: Array, right: Array, familiarity: Array | None, data: str) -> "Abstention":
        """Find the lowest threshold at which the kept answers' precision, less a margin, reaches the target."""
        floor = None if familiarity is None else UNFAMILIAR
        familiar = np.ones(len(right), bool) if familiarity is None else familiarity >= UNFAMILIAR
        _, kept, correct = hits_by_threshold(confidences[familiar], right[familiar])
        reachable = float(lower_bound(correct, kept).max(initial=0))
        if reachable < target:
            highest = math.floor(1000 * reachable) / 1000
            message = f"A precision of {target:g} is out of reach. The highest that {data} can show is {highest:g}."
            raise OutOfReachError(message, highest)
        threshold = _threshold(target, confidences[familiar], right[familiar])
        # The figures are cross-fitted: each part of the answers gets the threshold that the other parts give.
        part_of, is_kept = np.arange(len(right)) % _PARTS, np.zeros(len(right), bool)
        for part in range(_PARTS):
            own, others = familiar & (part_of == part), familiar & (part_of != part)
            fitted = (
                _threshold(target, confidences[others], right[others], familiar.sum()) if others.any() else threshold
            )
            is_kept[own] = confidences[own] >= fitted
        precision = float(right[is_kept].sum() / max(1, is_kept.sum()))
        return cls(target, threshold, floor, data, float(is_kept.mean()), precision, reachable)

    def keeps(self, confidence: float) -> bool:
        return self.threshold is not None and confidence >= self.threshold

    def applied(self, task: Task, answer: Answer) -> Answer:
        """Return the answer with `abstain` set, or without its unsure entities."""
        if (confidence := task.confidence(answer)) is None:
            return task.without_unsure_items(answer, self.keeps)
        return {**answer, "abstain": not self.keeps(confidence) or answer["familiarity"] < self.min_familiarity}

    def kept(self, task: Task, example: Any, plain: Answer) -> list[bool]:
        """Return whether an answer is kept, or else whether each of its entities or relations is."""
        if task.confidence(plain) is None:
            return list(map(self.keeps, task.targets[-1].found_in(example, plain).values()))
        return [not self.applied(task, plain)["abstain"]]

    def scores(self, task: Task, outcomes: Sequence[Outcome], kept: Array) -> dict[str, float]:
        """Return the coverage and the precision. Items that were declined are no longer among the `outcomes`."""
        _, right = confidences_and_hits(outcomes, task.targets)
        right = right if self.min_familiarity is None else right[kept]
        coverage, precision = (float(each.sum() / max(1, len(each))) for each in (kept, right))
        return {"coverage": coverage, "precision": precision}

    def __str__(self) -> str:
        if self.threshold is None:
            return (
                f"A precision of {self.target_precision:g} is out of reach: {self.data} can vouch for at most "
                f"{np.floor(1000 * self.reachable) / 1000:g}. So the export declines every answer. Give "
                "`python -m recipes export RUN` a lower --target-precision, or more examples with --data."
            )
        unfamiliar = "" if self.min_familiarity is None else ", and unfamiliar inputs are declined too"
        return (
            f"For a precision of {self.target_precision:g}, the threshold is {self.threshold:.3f}{unfamiliar}. "
            f"On {self.data} that keeps {self.coverage:.1%}, of which {self.precision:.1%} are right."
        )


def confidences_and_hits(outcomes: Sequence[Outcome], targets: Sequence[Target]) -> tuple[Array, Array]:
    """Return the confidence of each answer, or else of each item of the last target, and whether it is right."""
    pairs = []
    for each in outcomes:
        if each.confidence is None:
            found = each.of_target(targets[-1]).found if targets[1:] else each.found
            pairs += [(score, item in each.gold) for item, score in found.items()]
        else:
            pairs.append((each.confidence, each.is_right))
    confidences, right = np.array(pairs, np.float64).reshape(-1, 2).T
    return confidences, right.astype(bool)


def coverage_table(outcomes: Sequence[Outcome], targets: Sequence[Target] = ()) -> list[dict[str, float]]:
    """Return the precision at several coverages, from all answers down to the surest quarter."""
    thresholds, kept, correct = hits_by_threshold(*confidences_and_hits(outcomes, targets))
    places = dict.fromkeys(int(np.searchsorted(kept, each * kept[-1])) for each in _COVERAGES if len(kept))
    columns = {"threshold": thresholds, "coverage": kept / kept.max(initial=1), "precision": correct / kept}
    return [{name: float(values[at]) for name, values in columns.items()} for at in places]


def examples_needed(target: float, confidences: Array, right: Array) -> int | None:
    """Return about how many held-out answers like these would show the target precision, or None if no number would."""
    _, kept, correct = hits_by_threshold(confidences, right)
    is_above = correct > target * kept
    if not is_above.any():
        return None
    # Wilson's lower bound reaches the target where the precision is _Z standard errors above it.
    kept_needed = _Z**2 * target * (1 - target) / (correct[is_above] / kept[is_above] - target) ** 2
    coverages = (1 - UNFAMILIAR) * kept[is_above] / len(right)
    return math.ceil((kept_needed / coverages).min())


def _threshold(target: float, confidences: Array, right: Array, answers: int | None = None) -> float:
    """Return the lowest threshold that reaches the target, or else the one that comes nearest.

    The safety margin is that of a set with so many `answers`.
    """
    thresholds, kept, correct = hits_by_threshold(confidences, right)
    scale = (answers or len(right)) / len(right)
    bounds = lower_bound(scale * correct, scale * kept)
    at = np.flatnonzero(bounds >= min(target, bounds.max()))[-1]
    # Halfway to the next answer, so that a runtime's rounding decides nothing. With none left, all are kept.
    return float(thresholds[at : at + 2].mean()) if at + 1 < len(thresholds) else float(thresholds[at]) - 1e-4


def lower_bound(correct: Array, count: Array) -> Array:
    """Return the lower end of Wilson's one-sided interval for a proportion."""
    spread = _Z * np.sqrt(correct * (count - correct) / count + _Z**2 / 4)
    return (correct + _Z**2 / 2 - spread) / (count + _Z**2)
