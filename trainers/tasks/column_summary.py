"""How the values of each column are distributed, in a form that shows no single value."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from trainers.data.by_column import numbers_of
from trainers.models.encoders.bins import without_rare_values
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.featurizers.table_privacy import rounded_range
from trainers.tasks.task import Task
from trainers.utils.arrays import Array

_LEVELS = (np.arange(10) + 0.5) / 10
_FEWEST_NONZERO = 10
_COUNTED_TERMS = 256


@dataclass(frozen=True)
class ColumnSummary:
    """A text is summarised by its length. Of dates and of hashed categories, only the missing cells are counted."""

    missing: int
    # For numbers: how many lie below the first of the `bin_edges`, and from each on.
    # For categories: how many there are of each of the featurizer's `category_hashes`, and last of all others.
    counts: Sequence[int] = ()
    quantiles: Sequence[float] = ()  # at 5%, 15% ... 95% of the numbers, rounded down to two digits
    nonzero: "ColumnSummary | None" = None  # where most numbers are 0, the others, whose change would not show
    # For the background of an explanation:
    part_quantiles: Sequence[Sequence[float]] = ()  # of each of a date's `DATE_PARTS`
    term_counts: Sequence[int] = ()  # the rows that have each of the first `term_hashes`, which are the commonest

    @classmethod
    def of_numbers(cls, numbers: Array, like: "ColumnSummary | None" = None) -> "ColumnSummary":
        """Count the numbers in the bins of their own quantiles, or in those of `like`."""
        present = numbers[np.isfinite(numbers)]
        quantiles = _rounded_quantiles(present)
        edges = bin_edges(like.quantiles if like else quantiles)
        counts = np.bincount(edges.searchsorted(present, "right"), minlength=len(edges) + 1)
        others, nonzero = present[present != 0], None
        if like.nonzero if like else _FEWEST_NONZERO <= len(others) < len(present) / 2:
            nonzero = cls.of_numbers(others, like and like.nonzero)
        return cls(len(numbers) - len(present), counts.tolist(), quantiles, nonzero)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "ColumnSummary":
        return cls(**{**saved, "nonzero": saved["nonzero"] and cls.from_json(saved["nonzero"])})


def bin_edges(quantiles: Sequence[float]) -> Array:
    """Return where each bin starts. A value that is several quantiles, as 0 often is, gets a bin of its own."""
    values, repeats = np.unique(quantiles, return_counts=True)
    return np.union1d(values, np.nextafter(values[repeats > 1], np.inf))


def summarize_columns(
    task: Task, examples: Sequence[Any], like: Mapping[str, ColumnSummary] | None = None
) -> dict[str, ColumnSummary]:
    """Return the summary of each column, or of a text and its pair. With `like`, numbers are counted in its bins."""
    columns, like = task.columns, like or {}
    inputs, summaries = [each.named_inputs() for each in examples], {}
    categories = dict(_category_counts(cast(TableFeaturizer, task.featurizer), examples)) if columns.categorical else {}
    for name in inputs[0]:
        lengths = np.array([len(each[name]) or np.nan for each in inputs])
        if name in columns.numeric:
            summaries[name] = ColumnSummary.of_numbers(numbers_of(examples, name), like.get(name))
        elif name in columns.texts or not columns.is_table:
            summaries[name] = ColumnSummary.of_numbers(lengths, like.get(name))
        else:
            summaries[name] = ColumnSummary(int(np.isnan(lengths).sum()), categories.get(name, ()))
    if columns.dates or columns.texts:
        summaries |= dict(_with_parts_and_terms(cast(TableFeaturizer, task.featurizer), examples, summaries))
    return summaries


def _with_parts_and_terms(
    featurizer: TableFeaturizer, examples: Sequence[Any], summaries: Mapping[str, ColumnSummary]
) -> Iterator[tuple[str, ColumnSummary]]:
    numbers, by_feature = featurizer.numbers(examples).astype(np.float64), _feature_counts(featurizer, examples)
    for name in featurizer.columns.dates:
        quantiles = [_rounded_quantiles(part[~np.isnan(part)]) for part in numbers[:, featurizer.places[name]].T]
        yield name, replace(summaries[name], part_quantiles=quantiles)
    for name in featurizer.columns.texts:
        yield name, replace(summaries[name], term_counts=by_feature[featurizer.places[name]][:_COUNTED_TERMS].tolist())


def _feature_counts(featurizer: TableFeaturizer, examples: Sequence[Any]) -> Array:
    slots = np.concatenate([each.rows[0]["slots"] for each in featurizer.encode(examples)])
    return np.bincount(slots[slots >= 0], minlength=featurizer.width)


def _category_counts(featurizer: TableFeaturizer, examples: Sequence[Any]) -> Iterator[tuple[str, list[int]]]:
    by_feature = _feature_counts(featurizer, examples)
    for name in featurizer.category_hashes:
        known = by_feature[featurizer.places[name]].tolist()
        yield name, [*known, len(examples) - sum(known)]


def _rounded_quantiles(numbers: Array) -> list[float]:
    if not len(numbers):
        return []
    quantiles = np.quantile(numbers, _LEVELS, method="lower")
    quantiles = np.sort(without_rare_values(quantiles, numbers, sources=np.arange(len(numbers)))).tolist()
    return [rounded_range(each, each + (quantiles[-1] - quantiles[0]))[0] for each in quantiles]
