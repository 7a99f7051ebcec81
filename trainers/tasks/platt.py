"""Platt scaling, which makes the scores of found items, such as entities, come true."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trainers.utils.arrays import Array, sigmoid

_SUREST = 1 - 1e-12
_LOWEST_SLOPE = 0.05  # so that the scores keep their order
_PULL = 0.5  # towards no change, which decides where the items are few


class Platt(NamedTuple):
    """A line on the log-odds of a score."""

    slope: float = 1.0
    intercept: float = 0.0

    def applied(self, score: float) -> float:
        return 1 / (1 + math.exp(-self.slope * _log_odds(score) - self.intercept))

    @classmethod
    def fit(cls, items: Sequence[tuple[float, bool]]) -> "Platt":
        """Fit the line to each item's score, and whether it is right."""
        from scipy.optimize import minimize  # slow to import, and prediction does without it

        logits, right = np.array([_log_odds(score) for score, _ in items]), [is_right for _, is_right in items]
        hits = sum(right)
        # Platt's targets. With 0 and 1, a perfect dev set would ask for certainty.
        targets = np.where(right, (hits + 1) / (hits + 2), 1 / (len(right) - hits + 2))

        def loss_and_gradient(line: Array) -> tuple[float, Array]:
            scaled, change = line[0] * logits + line[1], line - (1, 0)
            errors = sigmoid(scaled) - targets
            loss = (np.logaddexp(0, scaled) - targets * scaled).sum() + _PULL * change @ change / 2
            return float(loss), np.array([errors @ logits, errors.sum()]) + _PULL * change

        line = minimize(loss_and_gradient, [1.0, 0.0], jac=True, bounds=[(_LOWEST_SLOPE, None), (None, None)]).x
        return cls(*line.round(4).tolist())


def _log_odds(score: float) -> float:
    score = min(max(score, 1 - _SUREST), _SUREST)
    return math.log(score / (1 - score))
