"""A merged cell's value in each of the rows and columns that it spans, and a header of several rows as one row."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import IO, Any, NamedTuple

from trainers.data.cells import HEADER_ROWS, Number

Cells = dict[int, Any]  # those that hold something, by their column from 1
Rows = Iterator[tuple[int, Cells]]

_MERGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3}\d+:[A-Z]{1,3}\d+)["']\s*/?>""")


class Range(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int


def merged_ranges(sheet: IO[bytes]) -> list[Range]:
    """Return a sheet's merged ranges. Searching the XML for them is many times faster than parsing it twice."""
    from openpyxl.utils import range_boundaries

    found: set[bytes] = set()
    text = b""
    while block := sheet.read(1 << 16):
        text = text[-100:] + block
        found.update(_MERGE.findall(text))
    return [Range(*range_boundaries(each.decode())) for each in found]


def unmerged(rows: Rows, ranges: Collection[Range]) -> Rows:
    if not ranges:
        yield from rows
        return
    spanned = _with_ranges(rows, ranges)
    first = list(itertools.islice(spanned, HEADER_ROWS))
    top = _join_header(first)
    named = first[top][1] if first else {}
    for index, (number, cells, values) in enumerate(itertools.chain(first, spanned)):
        if not cells:
            continue
        # A lone cell across the table is a heading, and a column without a name only makes its neighbour wider.
        is_heading = index <= top or (len(cells) == 1 and all(each.top == number for each in values))
        for each, value in values.items():
            cells.setdefault(each.left, value)
            if each.right > each.left and not is_heading:
                cells.update((column, value) for column in named if each.left < column <= each.right)
        yield number, cells


class _Row(NamedTuple):
    number: int
    cells: Cells  # its own
    values: dict[Range, Any]  # of the merged cells that span it

    @property
    def width(self) -> int:
        return len(self.cells) + sum(each.right - each.left + (each.top < self.number) for each in self.values)


def _with_ranges(rows: Rows, ranges: Collection[Range]) -> Iterator[_Row]:
    """Yield the rows that have a value of their own, each with the merged cells that span it."""
    waiting = sorted(ranges, key=lambda each: -each.top)
    values: dict[Range, Any] = {}
    for number, cells in rows:
        while waiting and waiting[-1].top <= number:
            each = waiting.pop()
            values[each] = cells.get(each.left) if each.top == number else None
        values = {each: value for each, value in values.items() if each.bottom >= number}
        last = max(cells, default=0)
        for each in values:  # a covered cell may still store what it held before
            for column in range(each.left + (each.top == number), min(each.right, last) + 1):
                cells.pop(column, None)
        if cells:
            yield _Row(number, cells, {each: value for each, value in values.items() if value is not None})


def _join_header(rows: Sequence[_Row]) -> int:
    """Move names down into the last row of the header, and return the index of the table's first row."""
    usual = statistics.median_high([row.width for row in rows] or [0])
    for index, row in enumerate(rows):
        if index + 1 < len(rows) and _names_groups(row, rows[index + 1], rows[index + 2 :]):
            below = rows[index + 1].cells
            counts = Counter(below.values())
            for each, group in row.values.items():
                repeated = (
                    column for column in below if each.left <= column <= each.right and counts[below[column]] > 1
                )
                below.update({column: f"{group} {below[column]}" for column in repeated})
            below.update({column: name for column, name in row.cells.items() if column not in below})
            row.cells.clear()
        elif len(row.cells) >= min(2, usual) and row.width >= usual - 1:  # the cell above an index is empty
            return index
    return 0


def _names_groups(row: _Row, below: _Row, body: Sequence[_Row]) -> bool:
    """Return whether the row's merged cells stand over several names, as 2024 over Q1 and Q2."""
    groups = [each for each in row.values if sum(each.left <= column <= each.right for column in below.cells) > 1]
    if not groups or below.number != row.number + 1:
        return False
    if any(each.bottom > row.number for each in row.values):
        return True
    if len(row.cells) == 1 and len(set(below.cells.values())) == len(below.cells):
        return False  # a title, or a name that is not needed
    if any(isinstance(value, Number) for value in below.cells.values()):
        return False
    others = row.cells.keys() - {each.left for each in groups}
    return others.isdisjoint(below.cells) or any(
        isinstance(value, Number) for each in body[:1] for value in each.cells.values()
    )
