"""Any source as named columns and rows of text."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trainers.data import delimited, header, limits, names
from trainers.data.cells import SAMPLE_ROWS, Row, cell, fold, peek
from trainers.data.files import TextFile
from trainers.data.options import FileOptions
from trainers.data.report import Report, shown
from trainers.data.sources import Content, Records


@dataclass
class Table:
    names: Sequence[str]  # empty if the source is
    named: bool  # by the source itself, and not by position
    rows: Iterator[Row]  # each as long as `names`
    report: Report
    semicolons: bool = False  # such files come from places where 1.234 may be a whole number

    def load(self) -> list[Row]:
        """All the rows of a labelled source."""
        rows = []
        for row in self.rows:
            rows.append(row)
            if len(rows) * len(self.names) > limits.CELLS:
                raise self.report.error(f"the table passes the limit of {limits.CELLS:,} cells. Split it.", row.line)
        if not rows:
            raise self.report.error("there is a header, but no row below it." if self.names else "it is empty.")
        if _is_total(rows[-1], rows[:-1]):
            self.report.note("Rows of totals, left out", rows.pop().line)
        return rows


def open_table(
    content: Content, options: FileOptions, expected: Collection[str], report: Report, whole: bool = True
) -> Table:
    """`expected` holds names that would mark a header. Unless `whole`, the keys of the first records are the columns."""
    if isinstance(content, TextFile):
        if options.format in ("conll", "lines"):
            raise report.error(f"--format {options.format} has no columns, and a table is needed here. Leave it out.")
        delimiter = delimited.delimiter_of(content, options)
        table = _from_grid(delimited.rows(content, delimiter), options, expected, report, pad=False)
        table.semicolons = delimiter == ";"
        return table
    first, records = peek(content, None if whole else SAMPLE_ROWS)
    if first and isinstance(first[0][1], Mapping):
        return _from_mappings(first, records, report)
    if first and isinstance(first[0][1], str):
        return Table(["text"], True, (Row(line, [cell(value)]) for line, value in records), report)
    rows = (Row(line, _cells(record, line, report)) for line, record in records)
    return _from_grid(rows, options, expected, report, pad=report.format[0] == "xlsx")


def _cells(record: Any, line: int, report: Report) -> list[str]:
    if not isinstance(record, list | tuple) and getattr(record, "ndim", 0) != 1:
        raise report.error(f"records must all be objects or all be lists, unlike {shown(record)}.", line)
    return [cell(value) for value in record]


def _from_mappings(first: Sequence[tuple[int, Any]], records: Records, report: Report) -> Table:
    keys = list(dict.fromkeys(key for _, record in first if isinstance(record, Mapping) for key in record))
    _check_width(len(keys), first[0][0], report)

    def rows() -> Iterator[Row]:
        for line, record in records:
            if not isinstance(record, Mapping):
                raise report.error(f"records must all be objects or all be lists, unlike {shown(record)}.", line)
            yield Row(line, [cell(record.get(key)) for key in keys])

    return Table(_distinct_names([str(key) for key in keys], report), True, rows(), report)


def _from_grid(
    grid: Iterable[Row], options: FileOptions, expected: Collection[str], report: Report, pad: bool
) -> Table:
    first, rows = peek(_not_empty(grid, report))
    if not first:
        return Table([], False, rows, report)
    top, named = header.locate(first, options.header, expected, report)
    if top:
        report.note("Rows above the table, skipped", *(row.line for row in first[:top]))
    report.format.append("with a header" if named else "no header")
    for _ in range(top + named):
        next(rows)

    # Spreadsheets leave empty columns to the left and right of a table. A short row there just ends in empty cells.
    table = first[top:]
    width = max(len(row.cells) for row in table) if pad else len(first[top].cells)
    used = [
        index for index in range(width) if any(index < len(row.cells) and row.cells[index].strip() for row in table)
    ]
    start, end = (used[0], used[-1] + 1) if named or pad else (0, width)
    heading = [*first[top].cells, *[""] * width][start:end] if named else [""] * (end - start)

    def body() -> Iterator[Row]:
        for line, cells in rows:
            if (len(cells) < end and not pad) or any(value.strip() for value in (*cells[:start], *cells[end:])):
                raise report.error(
                    f"the row has {len(cells)} cell(s) where {report.unit} {first[top].line} has {end}. "
                    "Fill in what is missing, put quotes round a text that holds the delimiter, or check --delimiter.",
                    line,
                )
            if named and cells == first[top].cells and end - start > 1:
                report.note("Repeats of the header, skipped", line)
            else:
                yield Row(line, [*cells[start:end], *[""] * (end - max(start, len(cells)))])

    return Table(_distinct_names(heading, report), named, body(), report)


def _not_empty(rows: Iterable[Row], report: Report) -> Iterator[Row]:
    for row in rows:
        _check_width(len(row.cells), row.line, report)
        if any(value.strip() for value in row.cells):
            yield row


def _check_width(width: int, line: int, report: Report) -> None:
    if width > limits.COLUMNS:
        raise report.error(f"there are {width:,} columns, over the limit of {limits.COLUMNS:,}. Keep fewer.", line)


def _distinct_names(heading: Sequence[str], report: Report) -> list[str]:
    distinct: dict[str, None] = {}
    for index, written in enumerate(heading):
        name = written.strip() or names.by_position(index)
        while name in distinct:
            name = f"{name} ({names.by_position(index)})"
            report.note(f"The name {shown(written)} stands twice; the later column is called {shown(name)}")
        distinct[name] = None
    return list(distinct)


def _is_total(last: Row, others: Sequence[Row]) -> bool:
    word, *rest = last.cells or [""]
    only_sums = not any(character.isalpha() for value in rest for character in value)
    unique = bool(others) and all(row.cells[:1] != [word] for row in others)
    return fold(word).rstrip(":") in names.TOTAL and only_sums and unique
