"""What the training rows say of a column of numbers: its scale, and its bins."""

from typing import NamedTuple

import numpy as np

from trainers.utils.arrays import Array

_NARROWEST = 1e-30  # so that its inverse is a float32
_AROUND_FILL = 2**-21  # a few float32 steps
_FEWEST_ROWS = 5


class Binned(NamedTuple):
    center: float
    scale: float  # 0 for a constant, which then counts for nothing
    edges: list[float]
    means: list[float]  # of how far a number has come through each bin


def fit_bins(numbers: Array, fill: float, bins: int, exact_edges: bool = False) -> Binned:
    """`fill` stands in for each NaN. Two narrow bins around it let a model tell that it is missing."""
    values, counts = np.unique(np.where(np.isnan(numbers), fill, numbers).astype(np.float64), return_counts=True)
    edges = _quantiles(values, counts, bins)
    if not exact_edges:
        edges = _without_rare_values(edges, values, counts)
    if np.isnan(numbers).any():
        edges = np.union1d(edges, np.float32(fill * np.array([1 - _AROUND_FILL, 1, 1 + _AROUND_FILL])))
    means = [np.average(through(values, edges[at : at + 2]), weights=counts) for at in range(len(edges) - 1)]
    present = numbers[~np.isnan(numbers)].astype(np.float64)
    low, median, high = np.quantile(present if len(present) else values, [0.25, 0.5, 0.75])
    # Where most numbers are equal, the others give the scale.
    distances = np.abs(present - median)
    scale = high - low or (np.median(distances[distances > 0]) if distances.any() else 0)
    return Binned(float(median), float(scale), edges.tolist(), np.round(means, 6).tolist())


def inverse(widths: Array) -> Array:
    """0 for 0."""
    return np.where(widths > 0, 1 / widths.clip(min=_NARROWEST), 0)


def through(values: Array, edges: Array) -> Array:
    """0 below a bin, 1 above it, and linear within."""
    return ((values - edges[0]) * inverse(np.diff(edges))).clip(0, 1)


def _without_rare_values(edges: Array, values: Array, counts: Array) -> Array:
    """Edges go into the export. So one that few rows have becomes the mean of the five rows around it."""
    ordered = values.repeat(counts)
    starts = (ordered.searchsorted(edges) // _FEWEST_ROWS * _FEWEST_ROWS).clip(max=max(0, len(ordered) - _FEWEST_ROWS))
    means = np.array([ordered[start : start + _FEWEST_ROWS].mean() for start in starts], np.float32)
    return np.unique(np.where(counts[values.searchsorted(edges)] < _FEWEST_ROWS, means, edges))


def _quantiles(values: Array, counts: Array, bins: int) -> Array:
    """A value weighs as the root of its count. Otherwise a column that is mostly 0 would have few bins for the rest."""
    if len(values) <= bins + 1:
        return values
    shares = np.sqrt(counts).cumsum()
    return np.unique(values[np.searchsorted(shares, np.linspace(shares[0], shares[-1], bins + 1))])
