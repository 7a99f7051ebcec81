"""The rows of a table, stored by column."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from trainers.data.cells import Row
from trainers.data.column import Column, Lines
from trainers.utils.arrays import Array
from trainers.utils.sequences import batched

if TYPE_CHECKING:
    from trainers.data.tables.arrow_strings import Texts

_BLOCK_CELLS = 1 << 17  # so many are Python strings at once
_MOST_BLOCK_ROWS = 1 << 10
_MANY_VALUES = 5000


@dataclass(frozen=True, eq=False)
class Rows(Sequence[Row]):
    columns: Sequence[Column[str]]
    lines: Lines

    @classmethod
    def of(cls, rows: Iterable[Row], width: int) -> "Rows":
        from trainers.data.tables.arrow_strings import Texts  # a server reads no file, and has no pyarrow

        blocks, lines = [Texts.of([])], [Lines.of([])]
        for block in batched(rows, rows_in_block(width)):
            numbers, cells = zip(*block, strict=True)
            blocks.append(Texts.of(list(chain.from_iterable(zip(*cells, strict=True)))).compact())
            lines.append(Lines.of(numbers))
        return cls.of_blocks(blocks, lines, width)

    @classmethod
    def of_blocks(cls, blocks: Sequence["Texts"], lines: Sequence[Lines], width: int) -> "Rows":
        """Build rows from blocks, each of which has the cells of some rows, one column after the other."""
        heights = [len(each) for each in lines]

        def column(index: int) -> Column[str]:
            parts = [block[index * size : (index + 1) * size] for block, size in zip(blocks, heights, strict=True)]
            return parts[0].concatenated(parts).as_column()

        return cls([column(index) for index in range(width)], Lines.concatenated(lines))

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, row: Any) -> Row:  # type: ignore[override]
        return Row(self.lines[row], [column[row] for column in self.columns])

    def __iter__(self) -> Iterator[Row]:
        height = rows_in_block(len(self.columns))
        for start in range(0, len(self), height):
            rows = np.arange(start, min(start + height, len(self)))
            cells = (texts_of(column).take(column.codes[rows]) for column in self.columns)
            yield from map(Row, self.lines.take(rows), zip(*cells, strict=True))

    def take(self, rows: Array) -> "Rows":
        """Return the given rows, whose indices must be sorted and distinct."""
        if len(rows) == len(self):
            return self
        return Rows([column.take(rows) for column in self.columns], self.lines.take(rows))


def rows_in_block(width: int) -> int:
    return min(_MOST_BLOCK_ROWS, _BLOCK_CELLS // max(width, 1))


def texts_of(column: Column[Any]) -> "Texts":
    """Return the column's different values in Arrow."""
    from trainers.data.tables.arrow_strings import Texts

    return column.values if isinstance(column.values, Texts) else Texts.of(column.values)


def with_values(column: Column[Any], values: "Texts") -> Column[Any]:
    """Return the column with each distinct value replaced. Some of the new values may be equal."""
    distinct = values.as_column()
    return Column(distinct.values, distinct.codes[column.codes])


def by_shape(column: Column[str]) -> Column[str]:
    """Reduce a column of many values: the first stands for all that differ from it only in their digits 1 to 9."""
    if len(column.values) <= _MANY_VALUES:
        return column
    shapes = texts_of(column).sub("[2-9]", "1").as_column()
    return Column(texts_of(column).take(shapes.first_rows()), shapes.codes[column.codes])


def concatenated(columns: Sequence[Column[Any]]) -> Column[Any]:
    if len(columns) == 1:
        return columns[0]
    parts = [texts_of(column) for column in columns]
    starts = np.cumsum([0, *map(len, parts[:-1])])
    codes = np.concatenate(
        [column.codes.astype(np.int64) + start for column, start in zip(columns, starts, strict=True)]
    )
    values = parts[0].concatenated(parts)
    return with_values(Column(values, codes), values)
