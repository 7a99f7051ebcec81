"""The rows that a table's row is compared with. An export holds no real ones, so they are drawn column by column."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from trainers.tasks.column_summary import ColumnSummary
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.featurizers.table_features import buckets
from trainers.tasks.summary import Summary
from trainers.utils import seeds
from trainers.utils.arrays import Array, Arrays

_NO_SLOT = -1


def background_rows(featurizer: TableFeaturizer, summary: Summary | None, count: int) -> list[Arrays]:
    """Return encoded rows in which each value, and a missing cell, is about as common as the summary says.

    Without a summary, each number is its median, each category is equally common, and a text is empty.
    """
    draws, columns = _Draws(count, summary.examples if summary else 1), summary.columns if summary else {}
    numbers = np.column_stack([np.empty((count, 0)), *_numbers(featurizer, columns, draws)]).astype(np.float32)
    slots = np.column_stack([np.empty((count, 0)), *_slots(featurizer, columns, draws)]).astype(np.int32)
    return [
        {"numbers": own, "slots": all_slots[all_slots != _NO_SLOT]}
        for own, all_slots in zip(numbers, slots, strict=True)
    ]


class _Draws:
    """Draws a column of `count` values. The draws are stratified, so that few rows stand for a column well."""

    def __init__(self, count: int, examples: int) -> None:
        self.count, self.examples, self._random = count, examples, seeds.generator(0, "background")

    def __call__(self, values: Sequence[float], counts: Sequence[float]) -> Array:
        levels = (self._random.permutation(self.count) + 0.5) / self.count
        return np.array(values)[np.cumsum(counts).searchsorted(levels * sum(counts))]


def _numbers(featurizer: TableFeaturizer, summaries: Mapping[str, ColumnSummary], draw: _Draws) -> Iterator[Array]:
    """Yield a column for each of the `number_names`."""
    for name in (*featurizer.columns.numeric, *featurizer.columns.dates):
        fills, summary = featurizer.fills[featurizer.places[name]], summaries.get(name, ColumnSummary(missing=0))
        is_missing = draw([True, False], [summary.missing, draw.examples - summary.missing])
        for fill, quantiles in zip(fills, summary.part_quantiles or [summary.quantiles] * len(fills), strict=True):
            # The fill lies just off the median, and tells a model that the cell is missing.
            values = quantiles or [fill + max(abs(fill), 1e-3) * 2**-19]
            yield np.where(is_missing, fill, draw(values, [1] * len(values)))


def _slots(featurizer: TableFeaturizer, summaries: Mapping[str, ColumnSummary], draw: _Draws) -> Iterator[Array]:
    """Yield columns of the features that are set: categories, hash buckets and terms."""
    for name in featurizer.columns.categorical:
        place = featurizer.places[name]
        if name in featurizer.category_hashes:
            slots = range(place.start, place.stop)
            yield draw([*slots, _NO_SLOT], summaries[name].counts) if summaries else draw(slots, [1] * len(slots))
        else:  # categories that the model has not seen
            yield place.start + np.array([buckets(f"background {row}") for row in range(draw.count)])
    for name in featurizer.columns.texts if summaries else ():
        summary = summaries[name]
        present = draw.examples - summary.missing
        is_missing = draw([True, False], [summary.missing, present])
        for slot, rows in enumerate(summary.term_counts if present else (), featurizer.places[name].start):
            yield np.where(is_missing, _NO_SLOT, draw([slot, _NO_SLOT], [rows, present - rows]))
