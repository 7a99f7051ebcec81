"""Fits the scale and the bins of a numeric column to the training rows."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from trainers.utils.arrays import Array

_NARROWEST = 1e-30  # so that its inverse is a float32
_AROUND_FILL = 2**-21  # a few float32 steps
_FEWEST_SOURCES = 5


class Binned(NamedTuple):
    center: float
    scale: float  # 0 for a constant, which then counts for nothing
    edges: list[float]
    means: list[float]  # of how far a number has come through each bin


def fit_bins(numbers: Array, fill: float, bins: int, sources: Array | None = None) -> Binned:
    """Return a column's centre, scale and bins.

    `fill` replaces each NaN, and two narrow bins around it let a model tell that the value is missing. If `sources` is
    given, the result holds no rare value: see `without_rare_values`.
    """
    values, counts = np.unique(np.where(np.isnan(numbers), fill, numbers).astype(np.float64), return_counts=True)
    edges = _quantiles(values, counts, bins)
    if sources is not None:
        edges = np.unique(without_rare_values(edges, numbers, sources))
    if np.isnan(numbers).any():
        edges = np.union1d(edges, np.float32(fill * np.array([1 - _AROUND_FILL, 1, 1 + _AROUND_FILL])))
    means = _mean_through(values, counts, edges)
    present = numbers[~np.isnan(numbers)].astype(np.float64)
    low, median, high = np.quantile(present if len(present) else values, [0.25, 0.5, 0.75])
    # Where most numbers are equal, the others give the scale.
    distances = np.abs(present - median)
    scale = high - low or (np.median(distances[distances > 0]) if distances.any() else 0)
    if sources is not None:  # from a quartile or a median of 0, the scale is a cell too
        median = without_rare_values(np.array([median]), numbers, sources)[0]
        scale = float(f"{scale:.3g}")
    return Binned(float(median), float(scale), edges.tolist(), np.round(means, 6).tolist())


def inverse(widths: Array) -> Array:
    """Return `1 / widths`, with 0 where a width is 0."""
    return np.where(widths > 0, 1 / widths.clip(min=_NARROWEST), 0)


def fraction_of_bin(values: Array, edges: Array) -> Array:
    """Return how far each value lies through a bin: 0 below it, 1 above it, and linear within."""
    return ((values - edges[0]) * inverse(np.diff(edges))).clip(0, 1)


def without_rare_values(chosen: Array, numbers: Array, sources: Array) -> Array:
    """Return `chosen` with its rare values blurred, so that an export reveals no single person's data.

    `sources` tells which row or group each of the `numbers` came from. A value that fewer than five sources have is
    replaced by the mean of five neighbouring values. These sets of five overlap only at the end, so two means reveal no
    single value.
    """
    ordered, result = _once_for_each_source(numbers, sources), chosen.astype(np.float64)
    for at, value in enumerate(chosen):
        first, end = ordered.searchsorted(value), ordered.searchsorted(value, "right")
        if 0 < end - first < _FEWEST_SOURCES:
            start = min(first // _FEWEST_SOURCES * _FEWEST_SOURCES, max(0, len(ordered) - _FEWEST_SOURCES))
            result[at] = np.float32(ordered[start : start + _FEWEST_SOURCES].mean())
    return result


def _once_for_each_source(numbers: Array, sources: Array) -> Array:
    """Return the numbers sorted, without NaN, and with each source's repeats removed."""
    present = ~np.isnan(numbers)
    numbers = numbers[present].astype(np.float64)
    sources = sources[present].astype(np.int64)
    is_shared = np.bincount(sources)[sources] > 1  # most sources have one number, and need no slow sort by both
    pairs = np.unique(numbers[is_shared] + 1j * sources[is_shared])
    return np.sort(np.concatenate([numbers[~is_shared], pairs.real]))


def _mean_through(values: Array, counts: Array, edges: Array) -> list[float]:
    """Return the mean of `fraction_of_bin` for each bin. `values` must be sorted."""
    starts, total = values.searchsorted(edges), counts.sum()
    above = total - np.concatenate([[0], counts.cumsum()])[starts[1:]]
    within = (slice(start, end) for start, end in pairwise(starts))
    return [
        (fraction_of_bin(values[own], edges[at : at + 2]) @ counts[own] + above[at]) / total
        for at, own in enumerate(within)
    ]


def _quantiles(values: Array, counts: Array, bins: int) -> Array:
    """Return the bins' edges.

    A value is weighted by the root of its count, or a column that is mostly 0 would have few bins for the rest.
    """
    if len(values) <= bins + 1:
        return values
    shares = np.sqrt(counts).cumsum()
    return np.unique(values[np.searchsorted(shares, np.linspace(shares[0], shares[-1], bins + 1))])
