"""The two linear models of the ensemble: a member, and the weighted sum of all members."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from trainers.engine.trees.folds import Fitted, FoldedTable
from trainers.utils.arrays import Array
from trainers.utils.sequences import sampled

_ITERATIONS, _FEWEST_ROWS = 50, 5000
_MOST_LOGITS = 100_000  # that either model is fitted on
_PULL_TO_EQUAL = 2.0  # in rows' losses; on a small table, chance must not choose the members
_LEAST_FACTOR = 0.03  # a member with less is not worth its size


def fit_linear(table: FoldedTable, deadline: float) -> list[Fitted]:
    """Logistic regression. It is smooth where trees have steps, and it weighs many rare words or categories well."""
    return table.fit_each_fold(_fit_fold, deadline)


def _fit_fold(table: FoldedTable, fold: int, deadline: float) -> Fitted:
    from scipy import sparse

    def scaled(rows: Array) -> sparse.csr_array:
        features, count = table.features[rows], len(table.encoder.center)
        numbers = sparse.csr_array(table.encoder.scaled(features[:, :count].toarray()))
        ones = sparse.csr_array(np.ones((len(rows), 1)))  # for the bias
        return sparse.hstack([numbers, features[:, count:].arcsinh(), ones], format="csr", dtype=np.float64)

    rows = table.some_training_rows(fold, max(_MOST_LOGITS // table.encoder.output_size, _FEWEST_ROWS))
    train, cross_entropy = scaled(rows), table.cross_entropy(rows)
    shape = (train.shape[1], table.encoder.output_size)

    def loss(flat: Array) -> tuple[float, Array]:
        weights = flat.reshape(shape)
        value, gradient = cross_entropy(train @ weights)
        decayed = np.vstack([weights[:-1], 0 * weights[-1]])
        return value + np.square(decayed).sum() / 2, (train.T @ gradient + decayed).ravel()

    weights = _minimize(loss, np.zeros(shape).ravel(), deadline=deadline).reshape(shape).astype(np.float32)
    layer = {"layer.weight": np.ascontiguousarray(weights[:-1].T), "layer.bias": weights[-1]}
    return Fitted(layer, scaled(table.folds[fold].held_out) @ weights)


def fit_factors(table: FoldedTable, by_kind: Sequence[Sequence[Fitted]], folds: Sequence[int]) -> Array:
    """Return the factor on each kind's logits that gives the least loss on these folds' held-out rows."""
    rows = np.concatenate([table.folds[fold].held_out for fold in folds])
    logits = np.stack([np.concatenate([members[fold].logits for fold in folds]) for members in by_kind], axis=-1)
    usable = np.flatnonzero(np.concatenate([table.could_be_learnt(fold) for fold in folds]))
    used = np.array(sampled(usable.tolist(), _MOST_LOGITS // table.encoder.output_size), np.int64)
    logits, cross_entropy = logits[used], table.cross_entropy(rows[used])
    equal = np.full(len(by_kind), 1 / len(by_kind))

    def loss(factors: Array) -> tuple[float, Array]:
        value, gradient = cross_entropy(logits @ factors)
        pull = _PULL_TO_EQUAL * (factors - equal)
        return value + pull @ (factors - equal), np.tensordot(gradient, logits, 2) + 2 * pull

    factors = _minimize(loss, equal, lowest=0)
    if factors.max() < _LEAST_FACTOR:  # no member beats chance, but a model must have one
        return _LEAST_FACTOR * equal
    return np.where(factors < _LEAST_FACTOR, 0, factors)


def _minimize(
    loss: Callable[[Array], tuple[float, Array]], start: Array, lowest: float | None = None, deadline: float = math.inf
) -> Array:
    from scipy.optimize import minimize

    def stop_in_time(point: Array) -> None:
        if time.monotonic() > deadline:
            raise StopIteration

    bounds = None if lowest is None else [(lowest, None)] * len(start)
    options = {"maxiter": _ITERATIONS, "ftol": 1e-5}
    return np.asarray(
        minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options, callback=stop_in_time).x
    )
