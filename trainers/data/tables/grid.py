"""Cuts the table out of a grid of cells: below its titles, between its empty margins."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from trainers.data import limits
from trainers.data.cells import SAMPLE_ROWS, Row
from trainers.data.examples import Position
from trainers.data.report import Report
from trainers.data.tables import header

_SAMPLE_CELLS, _FEWEST_SAMPLE_ROWS = 100_000, 50


@dataclass(frozen=True)
class Frame:
    """Where the table lies."""

    top: Row
    named: bool  # whether `top` is a header
    start: int
    end: int
    padded: bool  # whether a short row just ends in empty cells, as in a spreadsheet

    def heading(self) -> list[str]:
        return self.cut(self.top.cells if self.named else [])

    def cut(self, cells: Sequence[str]) -> list[str]:
        return [*cells[self.start : self.end], *[""] * (self.end - max(self.start, len(cells)))]


def find_frame(
    grid: Iterable[Row], choice: str, expected: Collection[str], report: Report, padded: bool
) -> tuple[Frame | None, Iterator[Row]]:
    """Return the frame, or None if the grid is empty, and the rows from the table's first example on."""
    rest = itertools.dropwhile(_is_empty, grid)
    first = _first_rows(rest, report)
    sample, rows = list(itertools.filterfalse(_is_empty, first)), itertools.chain(first, rest)
    if not sample:
        return None, rows
    titles, named = header.locate(sample, choice, expected, report)
    if titles:
        report.note("Rows above the table, skipped", *(row.line for row in sample[:titles]))
    report.format.append("with a header" if named else "no header")
    top, table = sample[titles], sample[titles:]
    start, end = 0, len(top.cells)
    if named or padded:
        columns = itertools.zip_longest(*(row.cells for row in table), fillvalue="")
        used = [index for index, column in enumerate(columns) if any(map(str.strip, column))]
        start, end = min(used), 1 + max(index for index in used if padded or index < end)
    from_top = itertools.dropwhile(lambda row: row is not top, rows)
    return Frame(top, named, start, end, padded), itertools.islice(from_top, int(named), None)


def body(rows: Iterable[Row], frame: Frame, report: Report, keep_gaps: bool) -> Iterator[Row]:
    """Yield the table's rows. With `keep_gaps`, an empty row between others is kept, so that answers line up."""
    gap, heading = range(0), frame.top.cells
    for row in rows:
        line, cells = row
        if len(cells) == frame.end and not frame.start and not gap and cells[0].strip() and cells != heading:
            yield row  # as nearly all are, and much faster to tell
            continue
        if _is_empty(row):
            if keep_gaps and (frame.padded or len(cells) >= frame.end or frame.end == 1):
                gap = range(row.number - len(gap), row.number + 1)
            continue
        outside = (*cells[: frame.start], *cells[frame.end :])
        if (len(cells) < frame.end and not frame.padded) or any(value.strip() for value in outside):
            raise report.error(
                f"the row has {len(cells)} cell(s) where {report.unit} {frame.top.number} has {frame.end}. "
                "Fill in what is missing, put quotes round a text that holds the delimiter, or check --delimiter.",
                line,
            )
        yield from (Row(number, frame.cut([])) for number in gap)
        gap = range(0)
        if frame.named and cells == heading and frame.end - frame.start > 1:
            report.note("Repeats of the header, skipped", line)
        else:
            yield Row(line, frame.cut(cells))


def check_width(width: int, line: Position, report: Report) -> None:
    if width > limits.COLUMNS:
        raise report.error(f"there are {width:,} columns, over the limit of {limits.COLUMNS:,}. Keep fewer.", line)


def _first_rows(rows: Iterator[Row], report: Report) -> list[Row]:
    """Return a sample of the first rows. A wide table gives fewer, or the sample would take longer than the rest."""
    first, cells = [], 0
    for row in itertools.islice(rows, SAMPLE_ROWS):
        check_width(len(row.cells), row.line, report)
        first.append(row)
        cells += len(row.cells)
        if cells > _SAMPLE_CELLS and len(first) >= _FEWEST_SAMPLE_ROWS:
            break
    return first


def _is_empty(row: Row) -> bool:
    return not any(value.strip() for value in row.cells)
