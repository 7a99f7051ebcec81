"""Splits by time: what is held out is later than all that its model learns from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trainers.data.examples import E
from trainers.data.overlap import Hashes
from trainers.data.report import shown
from trainers.data.splits import Splits, count_labels
from trainers.data.times_and_weights import times_of
from trainers.utils.arrays import Array
from trainers.utils.console import say
from trainers.utils.errors import InputError
from trainers.utils.sequences import take

_FEWEST_OF_NEW_GROUPS = 0.25  # of the later examples; with fewer, groups that return are what the model will get


def with_forward_folds(splits: Splits[E], starts: Sequence[float]) -> Splits[E]:
    """Return folds that each hold out a period, and learn from the time before it.

    `starts` says for each period which fraction of the examples that may be held out comes before it.
    """
    train, hashes, folds = splits.train, splits.hashes["train"], len(starts)
    times = np.where(splits.may_hold_out, times_of(train.examples), -np.inf)
    if (period_of := periods(times, starts)) is None:
        raise InputError(
            f"A split by time needs {folds + 1} different times, and {train.name} has fewer in "
            f"{shown(splits.time_column)} that may be held out. Choose another --time-column, or none."
        )
    earliest = replace(train, examples=take(train.examples, np.flatnonzero(period_of < 0)))
    if len(count_labels(earliest)) < min(2, len(count_labels(train))):
        raise InputError(
            f"The earliest examples of {train.name} by {shown(splits.time_column)} have fewer than two classes, so "
            "nothing can be learnt from them. Choose another --time-column, or none."
        )
    is_later, is_new = period_of >= 0, _are_new(hashes, period_of, folds)
    if not splits.learnt.named_groups and is_new.sum() < _FEWEST_OF_NEW_GROUPS * is_later.sum():
        is_new = _are_new(replace(hashes, groups={}), period_of, folds)
    if len(np.unique(period_of[is_new])) < folds:
        raise InputError(
            f"All the examples of a later period of {train.name} repeat an input or a group of earlier ones, so none "
            "can be scored. Drop --group-column, or give --time-column none."
        )
    if repeated := np.count_nonzero(is_later & ~is_new):
        say(f"{repeated:,} later examples are not scored, since earlier ones have the same input or group.")
    return replace(splits, folds=folds, fold_of=np.where(is_new, period_of, -1), period_of=period_of)


def periods(times: Array, starts: Sequence[float]) -> Array | None:
    """Return each time's period, or -1 before the first. Return None if there are too few different times.

    A period starts at the change of time that is nearest to its fraction, so that equal times stay together.
    """
    ordered = np.sort(times[times > -np.inf])
    changes = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
    if len(changes) < len(starts):
        return None
    first_times = []
    for later, start in zip(range(len(starts) - 1, -1, -1), starts, strict=True):
        nearest = np.abs(changes[: len(changes) - later] - start * len(ordered)).argmin()
        first_times.append(ordered[changes[nearest]])
        changes = changes[nearest + 1 :]
    return np.asarray(np.searchsorted(first_times, times, "right") - 1)


def _are_new(hashes: Hashes, period_of: Array, count: int) -> Array:
    """Return a mask of the examples in a period whose input and groups no earlier period has."""
    is_new = np.zeros(len(period_of), bool)
    for period in range(count):
        own = period_of == period
        is_new[own] = ~hashes[own].among(hashes[period_of < period].distinct())
    return is_new
