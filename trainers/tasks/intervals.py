"""Confidence intervals of any scores, by the bootstrap."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import islice

import numpy as np

from trainers.utils import seeds
from trainers.utils.arrays import Array

_RESAMPLES = 2000
_MOST_DRAWN_SINGLY = 2000  # examples; of more, it is quicker to draw how many there are of each kind
_QUANTILES = (np.arange(100) + 0.5) / 100


def bootstrap_intervals(
    score: Callable[[Array], Mapping[str, float]],
    count: int,
    sample_sizes: Mapping[str, float] | None = None,
    resamples: int | None = None,
    kind_of: Array | None = None,
) -> dict[str, list[float]]:
    """Return 95% intervals. `score` takes the indices of the drawn examples, and leaves out what is undefined.

    `sample_sizes` is for the scores that rest on fewer than all `count` examples.
    If `kind_of` gives each example a kind, `score` takes how many of each kind are drawn.
    """
    values = defaultdict(list)
    for drawn in islice(_resamples(count, kind_of), resamples or _RESAMPLES):
        for name, value in score(drawn).items():
            values[name].append(value)
    whole, sizes = score(np.arange(count) if kind_of is None else np.bincount(kind_of)), sample_sizes or {}
    return {
        name: _interval(whole[name], np.array(each), sizes.get(name, count))
        for name, each in values.items()
        if name in whole
    }


def _resamples(count: int, kind_of: Array | None) -> Iterator[Array]:
    random = seeds.generator(0, "bootstrap")
    shares = np.zeros(0) if kind_of is None else np.bincount(kind_of) / count
    while True:
        if kind_of is not None and count > _MOST_DRAWN_SINGLY:
            yield random.multinomial(count, shares)
        else:
            drawn = random.integers(count, size=count)
            yield drawn if kind_of is None else np.bincount(kind_of[drawn], minlength=len(shares))


def _interval(estimate: float, resampled: Array, sample_size: float) -> list[float]:
    if resampled.min() < 0 or resampled.max() > 1:  # such a score has no known worst case
        return np.percentile(resampled, [2.5, 97.5]).tolist()
    # Macro F1 is too low on a small set, and as much lower again on its resamples. That side is moved out.
    shift = 2 * (estimate - resampled.mean())
    low, high = (resampled + min(shift, 0)).clip(min=0), (resampled + max(shift, 0)).clip(max=1)
    # Resamples hold no error that the set lacks, so each end counts one more example, all wrong or all right.
    # Its share is Beta(1, n), which for a proportion comes close to the exact interval of Clopper and Pearson.
    share = 1 - _QUANTILES[:, None] ** (1 / sample_size) if sample_size else 1
    return [float(np.percentile(low * (1 - share), 2.5)), float(np.percentile(high + (1 - high) * share, 97.5))]
