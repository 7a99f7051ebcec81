"""How well a score ranks the examples of one class above the others, whatever the threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainers.utils.arrays import Array

_RARER = 0.8  # so that with balanced classes, chance does not give two splits different positive classes
_COSTS = (0.1, 0.2, 0.5, 1, 2, 3, 5, 10, 20, 50)


@dataclass(frozen=True)
class Ranking:
    positive_class: str
    positive_scores: Array  # of each example
    is_positive: Array

    @classmethod
    def of(cls, labels: Sequence[str], scores: Array, has_label: Array) -> "Ranking":
        """The positive class is the second one, unless the first is clearly rarer. The arrays are `[2, examples]`."""
        first, second = has_label.sum(axis=1)
        positive = 0 if first < _RARER * second else 1
        return cls(labels[positive], scores[positive], has_label[positive])

    def scores(self) -> dict[str, Any]:
        _, kept, hits = hits_by_threshold(self.positive_scores, self.is_positive)
        recall, false_rate = (np.append(0, each / each[-1]) for each in (hits, kept - hits))
        return {
            "roc_auc": float(np.diff(false_rate) @ (recall[1:] + recall[:-1]) / 2),
            "average_precision": float(np.diff(recall) @ (hits / kept)),
            "positive_class": self.positive_class,
        }

    def by_threshold(self) -> list[dict[str, float]]:
        """Return the counts at several thresholds, each with the cost of a miss that gives that threshold."""
        rows = []
        for cost in _COSTS:
            found = self.positive_scores > 1 / (1 + cost)
            hits = int((found & self.is_positive).sum())
            errors = {"false_alarms": int(found.sum()) - hits, "misses": int(self.is_positive.sum()) - hits}
            rows.append({"threshold": 1 / (1 + cost), "cost": cost, "hits": hits, **errors})
        return rows


def hits_by_threshold(scores: Array, is_hit: Array) -> tuple[Array, Array, Array]:
    """Return each score from the highest down, how many examples reach it, and how many of those are hits."""
    negated, places, counts = np.unique(-scores, return_inverse=True, return_counts=True)
    return -negated, counts.cumsum(), np.bincount(places, is_hit, len(counts)).cumsum()
