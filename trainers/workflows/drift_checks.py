"""Checks for drift. Each counts the held-out inputs and the new ones in the same bins, and all take the same tests."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np

from trainers.data.by_column import cells_of
from trainers.data.report import shown
from trainers.data.values import spelling_of
from trainers.tasks.column_summary import ColumnSummary, bin_edges, summarize_columns
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.featurizers.table_privacy import category_hashes
from trainers.tasks.summary import Summary
from trainers.tasks.task import Task
from trainers.utils import seeds
from trainers.utils.arrays import Array

_FALSE_ALARMS = 0.02  # for each of the two tests, shared by all the checks
_SMALLEST_SIZE = 0.05  # as from 5% to 11%, or from 50% to 61%
_SHUFFLES = 1000
_RARE = 0.01  # rarer categories are counted with the unknown ones, which new rows have and learnt rows lack
_CHANGES_SHOWN = 3


class Check(NamedTuple):
    kind: str
    message: str  # for the case that it finds a change
    counts: Array  # [2, bins]: of the held-out inputs, and of the new ones
    column: str | None = None


def findings(checks: Sequence[Check]) -> list[dict[str, Any]]:
    """Return the changes that are both large and beyond chance, the largest first."""
    found = []
    for check in checks:
        before, now = check.counts.round().astype(int)
        if not before.sum() or not now.sum():
            continue
        tests = [*_each_bin(before, now), *([size_and_p_value(before, now)] if len(before) > 2 else [])]
        if passed := [(size, p) for size, p in tests if size >= _SMALLEST_SIZE and p < _FALSE_ALARMS / len(checks)]:
            size, p_value = max(passed)
            column = {} if check.column is None else {"column": check.column}
            found.append({"kind": check.kind, **column, "message": check.message, "size": size, "p_value": p_value})
    return sorted(found, key=lambda each: -each["size"])


def _each_bin(before: Array, now: Array) -> Iterator[tuple[float, float]]:
    """Yield the size and p-value of each bin against the rest, by Fisher's exact test with Bonferroni's correction.

    Among many bins, the test of the whole histogram would miss a change in one.
    """
    from scipy.stats import hypergeom  # slow to import

    by_chance = hypergeom(before.sum() + now.sum(), before + now, now.sum())
    p_values = len(now) * np.minimum(by_chance.cdf(now), by_chance.sf(now - 1)) * (2 if len(now) > 2 else 1)
    sizes = _distance(*(np.column_stack([each, each.sum() - each]) for each in (before, now)))
    return zip(sizes.tolist(), p_values.tolist(), strict=True)


def size_and_p_value(before: Array, now: Array) -> tuple[float, float]:
    """Return how much further apart two histograms are than by chance, and how likely chance is to go so far.

    The distance is the symmetric chi-square. It is near the population stability index, but allows empty bins. Its
    distribution comes from shuffling the two samples, with a gamma curve for the tail.
    """
    from scipy.special import gammaincc  # slow to import

    both = before + now
    shuffled = seeds.generator(0, "drift").multivariate_hypergeometric(both, before.sum(), _SHUFFLES)
    distance, by_chance = _distance(before, now), _distance(shuffled, both - shuffled)
    mean, variance = by_chance.mean(), by_chance.var()
    if variance < 1e-20:  # every shuffle is as far apart
        return 0.0, 1.0
    tail = gammaincc(mean**2 / variance, distance * mean / variance)
    return float(distance - mean), float(max(tail, np.mean(by_chance >= distance)))


def _distance(first: Array, second: Array) -> Array:
    first, second = (each / each.sum(axis=-1, keepdims=True) for each in (first, second))
    return np.asarray(2 * (np.square(first - second) / (first + second).clip(min=1e-12)).sum(axis=-1))


def rise(kind: str, words: str, before: float, flags: Array, sizes: tuple[int, int]) -> Check:
    """Check that no more of the `flags` are set than the fraction `before`. `sizes` count the examples of each side."""
    now = max(before, flags.sum() / max(1, len(flags)))
    counts = np.array([[before, 1 - before], [now, 1 - now]]) * np.reshape(sizes, (2, 1))
    return Check(kind, f"{words}: {_percent(now, before)}.", counts)


def largest_changes(names: Sequence[str], counts: Array) -> str:
    before, now = counts / counts.sum(axis=1, keepdims=True)
    changes = np.abs(now - before)
    largest = [at for at in np.argsort(-changes, kind="stable")[:_CHANGES_SHOWN] if changes[at] >= changes.max() / 5]
    return ", ".join(f"{names[at]} {_percent(now[at], before[at])}" for at in largest)


def column_checks(task: Task, summary: Summary, examples: Sequence[Any]) -> Iterator[Check]:
    for name, now in summarize_columns(task, examples, like=summary.columns).items():
        before, sizes = summary.columns[name], np.array([summary.examples, len(examples)])
        subject = f"The column {shown(name)}" if task.columns.is_table else f"The {name}"
        missing = np.array([before.missing, now.missing])
        if missing.any():
            message = f"{subject} has changed: {_percent(*(missing / sizes)[::-1])} are empty."
            yield Check("missing", message, np.column_stack([missing, sizes - missing]), name)
        if before.quantiles and now.quantiles:
            is_number = name in task.columns.numeric
            changes = _changed_numbers(before, now, "" if is_number else " characters")
            message = f"{subject} has changed{'' if is_number else ' in length'}: {changes}."
            yield Check("column" if is_number else "length", message, np.array([before.counts, now.counts]), name)
            if before.nonzero and now.nonzero and now.nonzero.quantiles:
                message = f"{subject} has changed where it is not 0: {_changed_numbers(before.nonzero, now.nonzero)}."
                yield Check("column", message, np.array([before.nonzero.counts, now.nonzero.counts]), name)
        elif name in task.columns.categorical and before.counts:
            names, counts = _common_categories(cast(TableFeaturizer, task.featurizer), name, before, now, examples)
            yield Check("column", f"{subject} has changed: {largest_changes(names, counts)}.", counts, name)


def _changed_numbers(before: ColumnSummary, now: ColumnSummary, unit: str = "") -> str:
    """Name the edge at which the two distributions differ most, and the range of each."""
    above_before, above_now = (1 - np.cumsum(each.counts)[:-1] / sum(each.counts) for each in (before, now))
    at = int(np.abs(above_now - above_before).round(3).argmax())
    start = bin_edges(before.quantiles)[at]
    value = max(each for each in before.quantiles if each <= start)
    edge = f"{'at least' if value == start else 'above'} {_number(value)}{unit}"
    ranges = [f"{_number(each.quantiles[0])} to {_number(each.quantiles[-1])}" for each in (now, before)]
    usual = f". Most are from {ranges[0]} (was {ranges[1]})" if ranges[0] != ranges[1] else ""
    return f"{_percent(above_now[at], above_before[at])} are {edge}{usual}"


def _common_categories(
    featurizer: TableFeaturizer, column: str, before: ColumnSummary, now: ColumnSummary, examples: Sequence[Any]
) -> tuple[list[str], Array]:
    """Return the names of the common categories and of all others, and `[2, names]` counts."""
    counts = np.array([before.counts, now.counts])
    is_common = np.append((counts / counts.sum(axis=1, keepdims=True)).mean(axis=0)[:-1] >= _RARE, False)
    # The export has only the hashes of most categories. The new rows may show what they stand for.
    cells, known = [cell for cell, _ in cells_of(examples, column).counts().most_common()], featurizer.category_hashes
    by_hash = dict(zip(category_hashes(column, cells, spelling_of(featurizer.columns).key), cells, strict=True))
    unknown = [cell for each, cell in by_hash.items() if each and each not in known[column]]
    by_hash |= featurizer.readable_by_hash(column)
    names = [
        "no value" if each is None else shown(by_hash[each]) if each in by_hash else "one that is gone"
        for each in compress(known[column], is_common)
    ]
    others = f"unknown ones such as {shown(unknown[0])}" if unknown and now.counts[-1] else "rare ones"
    return [*names, others], np.column_stack([counts[:, is_common], counts[:, ~is_common].sum(axis=1)])


def _percent(now: float, before: float) -> str:
    return f"{abs(now):.1%} (was {abs(before):.1%})"  # rounding may leave -0


def _number(value: float) -> str:
    return f"{value:,.12g}"
