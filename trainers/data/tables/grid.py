"""Finds the table in a grid of cells: below any titles, between empty margins, with or without a header."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from trainers.data import limits, names
from trainers.data.cells import HEADER_ROWS, SAMPLE_ROWS, Row, count_words, fold_name
from trainers.data.examples import Position
from trainers.data.formats import fasttext
from trainers.data.report import Report, listed
from trainers.data.tables import numerals, units

_SAMPLE_CELLS, _FEWEST_SAMPLE_ROWS = 100_000, 50
_BODY_ROWS = 200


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
    titles, named = _locate_header(sample, choice, expected, report)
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


def _locate_header(rows: Sequence[Row], choice: str, expected: Collection[str], report: Report) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether that is a header.

    `expected` holds the names from the training file and from flags. Rows are not empty.
    """
    known = names.KNOWN | {fold_name(name) for name in expected}
    top = _first_row(rows, known)
    if choice == "auto":
        is_header = _is_header(rows[top], _below(rows, top), known)
        if is_header is False and any(map(_is_sentence, rows[top].cells)):
            is_header = _is_wordy_header(rows[top], _below(rows, top, len(rows)), known)
        if is_header is None and not expected:
            raise report.error(
                f"the row {listed(rows[top].cells)} could be a header or an example. Give --header yes or --header no.",
                rows[top].line,
            )
    else:
        is_header = choice == "yes"
    if is_header:
        return top, True
    # Without a header to set them apart, only rows of a single cell pass for titles.
    width = len(rows[top].cells)
    for index, row in enumerate(rows[:top]):
        if _filled(row) > 1 or (len(row.cells) == width and rows[index + 1].number == row.number + 1):
            return index, False
    return top, False


def _filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row.cells)))


def _first_row(rows: Sequence[Row], known: Collection[str]) -> int:
    usual = statistics.median_high(map(_filled, rows[-_BODY_ROWS:]))
    candidates = [
        index
        for index, row in enumerate(rows[:HEADER_ROWS])
        if _filled(row) >= max(min(usual, 2), usual - 1) and _is_set_apart(rows, index)
    ]
    hits = {index: _known_names(rows[index], _below(rows, index), known) for index in candidates}
    if any(hits.values()):
        return max(hits, key=hits.__getitem__)
    # A header leaves its first cell empty above an index.
    full = (index for index in candidates if _filled(rows[index]) + (not rows[index].cells[0].strip()) >= usual)
    return next(full, 0)


def _is_set_apart(rows: Sequence[Row], index: int) -> bool:
    """Return whether the rows above could be titles: they have fewer cells, or an empty row lies between."""
    fewer = all(_filled(row) < _filled(rows[index]) for row in rows[:index])
    return fewer or rows[index].number > rows[index - 1].number + 1


def _column(body: Sequence[Row], index: int) -> list[str]:
    return [row.cells[index].strip() for row in body if index < len(row.cells)]


def _known_names(row: Row, body: Sequence[Row], known: Collection[str]) -> int:
    """Count the known column names in a row.

    A label such as "question" does not count: it recurs in its column, or stands beside a sentence.
    """
    if any(_is_sentence(cell) and fold_name(cell) not in known for cell in row.cells):
        known = {"label", "labels", *(name for name in known if name not in names.KNOWN)}
    cells = [(index, cell.strip()) for index, cell in enumerate(row.cells) if fold_name(cell) in known]
    return sum(not numerals.is_number(cell) and cell not in _column(body, index) for index, cell in cells)


def _below(rows: Sequence[Row], index: int, most: int = _BODY_ROWS) -> list[Row]:
    """Return the rows below one.

    Files that were joined repeat their header now and then, which is no sign that it is an example.
    """
    body = list(rows[index + 1 : index + 1 + most])
    others = [row for row in body if row.cells != rows[index].cells]
    return others if len(body) - len(others) <= max(1, len(body) / 10) else body


def _is_sentence(cell: str) -> bool:
    return count_words(cell) > 5 or bool(re.search("[!。！，]", cell)) or (count_words(cell) > 2 and cell.endswith("."))


def _is_wordy_header(row: Row, body: Sequence[Row], known: Collection[str]) -> bool | None:
    """Return whether a row of sentences is a header, or None if that is unclear.

    Surveys name columns by whole questions. Unlike an example, such a row fits no column of classes.
    """
    misfits = []
    for index, cell in enumerate(map(str.strip, row.cells)):
        counts = Counter(value for value in _column(body, index) if not numerals.is_missing(value))
        if cell in counts:
            return False
        settled = bool(counts) and list(counts.values()).count(1) <= counts.total() / 20
        if settled and not numerals.is_missing(cell) and not numerals.is_number(cell):
            misfits.append(cell)
    if len(row.cells) == 1 or not misfits:
        return False
    return True if len(misfits) > 2 or any(fold_name(cell) in known for cell in misfits) else None


def _is_header(row: Row, body: Sequence[Row], known: Collection[str]) -> bool | None:
    """Return whether the row is a header, or None if that is unclear."""
    if _known_names(row, body, known):
        return True
    if all(any(fasttext.PREFIX in cell for cell in each.cells) for each in (row, *body[:1])):
        return False
    cells = [cell.strip() for cell in row.cells]
    counting = [cell for cell in cells if cell][:3] == ["0", "1", "2"]  # as pandas names columns
    if counting and all(cell == str(index) for index, cell in enumerate([cell for cell in cells if cell][:-1])):
        return None if all(value.isdigit() for other in body for value in other.cells[:-1]) else True
    words_over_numbers = numbers = recurring = new_among_classes = 0
    for index, cell in enumerate(cells):
        column = [value for value in _column(body, index) if not numerals.is_missing(value)]
        if numerals.is_number(cell):
            numbers += 1
        elif column and not numerals.is_missing(cell):
            counts = Counter(column)
            recurring += counts[cell] > 0
            words_over_numbers += sum(map(numerals.is_number, column)) > 0.8 * len(column)
            # Where few values stand only once, an example would hardly bring a new one.
            new_among_classes += cell not in counts and list(counts.values()).count(1) <= len(column) / 5
    if words_over_numbers > numbers + recurring:
        return True
    if words_over_numbers:
        return None
    if recurring or len(cells) == 1 or any(map(_is_sentence, cells)):
        return False
    over_amounts = [cell for index, cell in enumerate(cells) if units.of_column(Counter(_column(body, index)))]
    if numbers or any(map(units.split, over_amounts)):
        return None if new_among_classes else False  # years can name columns
    if over_amounts and not any(map(numerals.is_missing, over_amounts)):
        return True
    return True if new_among_classes and max(map(count_words, cells)) <= 2 else None
