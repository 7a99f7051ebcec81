"""Examples by column. A table's are stored so, and those of any other sequence are gathered."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from trainers.data.column import Column, Lines
from trainers.data.examples import Label, Origin, TableExample
from trainers.data.tables.rows import rows_in_block, texts_of
from trainers.utils.arrays import Array

Features = Mapping[str, Column[str | None]]


@dataclass(frozen=True, eq=False)
class TableExamples(Sequence[TableExample]):
    """Some rows of a table, stored by column. An example is built each time that it is read."""

    features: Features  # of the whole table, as the labels and the lines are
    labels: Column[Label | None]
    lines: Lines
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, rows=self.rows[index])
        row = int(self.rows[index])
        return TableExample(_Cells(self.features, row), self.labels[row], Origin.of(self.lines[row]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def take(self, places: Array) -> "TableExamples":
        return replace(self, rows=self.rows[places])

    def with_dicts(self) -> Iterator[TableExample]:
        """Yield the examples with their cells in dicts. That is much faster to read, but too large to keep."""
        height = rows_in_block(len(self.features))
        values = [texts_of(column) for column in self.features.values()]
        for rows in np.split(self.rows, range(height, len(self), height)):
            columns = (own.take(column.codes[rows]) for own, column in zip(values, self.features.values(), strict=True))
            cells = (dict(zip(self.features, row, strict=True)) for row in zip(*columns, strict=True))
            yield from map(TableExample, cells, self.labels.take(rows), self.lines.take(rows).origins())


class _Cells(Mapping[str, str | None]):
    __slots__ = ("_features", "_row")

    def __init__(self, features: Features, row: int) -> None:
        self._features, self._row = features, row

    def __len__(self) -> int:
        return len(self._features)

    def __getitem__(self, name: str) -> str | None:
        return self._features[name][self._row]

    def __iter__(self) -> Iterator[str]:
        return iter(self._features)

    def __repr__(self) -> str:
        return repr(dict(self))


def in_order(examples: Sequence[Any]) -> Iterator[Any]:
    """Iterate over the examples in the fastest way for one pass that reads every cell."""
    return examples.with_dicts() if isinstance(examples, TableExamples) else iter(examples)


def concatenated(parts: Sequence[Sequence[Any]]) -> Sequence[Any]:
    """Return the parts as one sequence. They must come from the same file."""
    tables = [part for part in parts if isinstance(part, TableExamples)]
    if len(tables) < len(parts):
        return list(chain.from_iterable(parts))
    return replace(tables[0], rows=np.concatenate([part.rows for part in tables]))


def with_labels(examples: Sequence[Any], labels: Sequence[Label]) -> Sequence[Any]:
    """Return the examples with new labels. They must be all the examples of a file, as for `with_kept`."""
    if isinstance(examples, TableExamples):
        return replace(
            examples, labels=Column.of(each if isinstance(each, str) else tuple(sorted(each)) for each in labels)
        )
    return [replace(each, label=label) for each, label in zip(examples, labels, strict=True)]


def with_kept(examples: Sequence[Any], kept: Mapping[str, Column[str]]) -> Sequence[Any]:
    lines = replace(lines_of(examples), kept=kept)
    if isinstance(examples, TableExamples):
        return replace(examples, lines=lines)
    return [replace(each, origin=origin) for each, origin in zip(examples, lines.origins(), strict=True)]


def with_kept_column(examples: Sequence[Any], name: str, cells: Column[Any]) -> Sequence[Any]:
    return with_kept(examples, {**lines_of(examples).kept, name: cells})


def lines_of(examples: Sequence[Any]) -> Lines:
    if isinstance(examples, TableExamples):
        return examples.lines.take(examples.rows)
    return Lines.of([example.origin for example in examples])


def targets_of(examples: Sequence[Any]) -> Column[Any]:
    if isinstance(examples, TableExamples):
        return examples.labels.take(examples.rows)
    return Column.of(example.target for example in examples)


def classes_of(examples: Sequence[Any]) -> Column[Label | None]:
    """Return the field `label` of each example."""
    if isinstance(examples, TableExamples):
        return examples.labels.take(examples.rows)
    return Column.of(example.label for example in examples)


def labels_of(examples: Sequence[Any]) -> Column[tuple[str, ...]]:
    if isinstance(examples, TableExamples):
        return targets_of(examples).map(lambda label: (label,) if isinstance(label, str) else label or ())
    return Column.of(tuple(example.labels) for example in examples)


def cells_of(examples: Sequence[TableExample], name: str) -> Column[str | None]:
    if isinstance(examples, TableExamples):
        return examples.features[name].take(examples.rows)
    return Column.of(example.cells[name] for example in examples)


def numbers_of(examples: Sequence[TableExample], name: str) -> Array:
    """Return a column's numbers, with NaN for a missing one."""
    if isinstance(examples, TableExamples):
        values, codes = texts_of(examples.features[name]), examples.features[name].codes[examples.rows]
        return values.take(codes).numbers() if 2 * len(codes) < len(values) else values.numbers()[codes]
    return np.array([float(example.cells[name] or "nan") for example in examples], np.float64)
