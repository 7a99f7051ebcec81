"""The NumPy types that pass between tasks, the loop, backends and exports, and stable activations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# Arrays by name: one row, a batch of rows, a model's outputs, or weights.
Arrays = Mapping[str, Array]
Shapes = Mapping[str, tuple[int, ...]]

SHORTEST = 1e-6  # a shorter vector has no direction


def unit_length(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=SHORTEST)


def ranks_within(groups: Array, scores: Array) -> Array:
    """Return each score's rank within its group, as a fraction: near 0 for the highest, and near 1 for the lowest."""
    ranks = np.zeros(len(scores))
    for group in np.unique(groups):
        own = np.flatnonzero(groups == group)
        ranks[own] = (np.argsort(-scores[own], kind="stable").argsort() + 0.5) / len(own)
    return ranks


def softmax(scores: Array) -> Array:
    exponentials = np.exp(np.subtract(scores, scores.max(axis=-1, keepdims=True), dtype=np.float64))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))


def sigmoid(scores: Array) -> Array:
    return np.exp(-np.logaddexp(0, -scores))


def log_odds(probabilities: Array) -> Array:
    """The inverse of the sigmoid. Nearer to 0 and 1 than 1e-7, runtimes no longer agree on a probability."""
    clipped = probabilities.astype(np.float64).clip(1e-7, 1 - 1e-7)
    return np.log(clipped / (1 - clipped))


def log_sum_exp(scores: Array, axis: int) -> Array:
    largest = scores.max(axis=axis, keepdims=True)
    return np.log(np.exp(scores - largest).sum(axis=axis)) + largest.squeeze(axis)
