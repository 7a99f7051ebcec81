"""Any source as named columns and rows of text."""

from collections import Counter, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from trainers.config.reading import FileOptions
from trainers.data import limits, names
from trainers.data.cells import ABSENT, SAMPLE_ROWS, Row, cell, fold, is_list, peek
from trainers.data.formats import delimited
from trainers.data.formats.files import TextFile
from trainers.data.formats.sources import Content, Records
from trainers.data.report import Report, shown
from trainers.data.tables import grid
from trainers.data.tables.packing import packed


@dataclass
class Table:
    names: Sequence[str]  # empty if the source is
    named: bool  # by the source itself, and not by position
    rows: Iterator[Row]  # each as long as `names`
    report: Report
    semicolons: bool = False  # such files come from places where 1.234 may be a whole number
    semicolons_by_file: dict[str, bool] = field(default_factory=dict)  # of several files
    lacking: dict[int, "Table"] = field(default_factory=dict)  # of several files, one that lacks the column

    @cached_property
    def first_rows(self) -> list[Row]:
        """A sample, which `rows` still yields."""
        first, self.rows = peek(self.rows)
        return first

    def load(self) -> list[Row]:
        """All the rows of a labelled source."""
        rows = []
        for row in packed(self.rows):
            rows.append(row)
            check_cells(len(rows) * len(self.names), row.line, self.report)
        if not rows:
            raise self.report.error("there is a header, but no row below it." if self.names else "it is empty.")
        if _is_total(rows[-1], rows[:-1]):
            self.report.note("Rows of totals, left out", rows.pop().line)
        self.first_rows = rows[:SAMPLE_ROWS]
        return rows


def open_table(
    options: FileOptions, content: Content, expected: Collection[str], report: Report, streaming: bool = False
) -> Table:
    """`expected` holds names that would mark a header. A stream takes its columns from its first records."""
    delimiter = None
    if isinstance(content, TextFile):
        if options.format in ("conll", "lines"):
            raise report.error(f"--format {options.format} has no columns, and a table is needed here. Leave it out.")
        if options.format == "fasttext":
            raise report.error("--format fasttext holds texts, and a table is needed here. Use the text recipe.")
        delimiter = delimited.delimiter_of(content, options)
        rows = delimited.rows(content, delimiter)
    else:
        first, records = peek(content, 1)
        if first and isinstance(first[0][1], Mapping):
            return _from_mappings(records, expected, report, streaming)
        if first and isinstance(first[0][1], str):
            return Table(["text"], True, (Row(line, [cell(value)]) for line, value in records), report)
        rows = (Row(line, _cells(record, line, report)) for line, record in records)
    frame, rows = grid.find_frame(rows, options.header, expected, report, padded=report.format[0] == "xlsx")
    if frame is None:
        return Table([], False, rows, report)
    body = grid.body(rows, frame, report, keep_gaps=streaming)
    return Table(_distinct_names(frame.heading(), report), frame.named, body, report, semicolons=delimiter == ";")


def _cells(record: Any, line: int, report: Report) -> list[str]:
    if not is_list(record):
        raise report.error(f"records must all be objects or all be lists, unlike {shown(record)}.", line)
    return [cell(value) for value in record]


def _from_mappings(records: Records, expected: Collection[str], report: Report, streaming: bool) -> Table:
    first, keyed = peek(_with_keys(records, report, streaming), SAMPLE_ROWS if streaming else None)
    keys = _keys([(row.line, own) for own, row in first], expected, report)
    if not keys:
        raise report.error("the records are empty. Give each a key for every column.", first[0][1].line)
    grid.check_width(len(keys), first[0][1].line, report)
    check_cells(len(keys) * len(first), first[-1][1].line, report)

    def rows() -> Iterator[Row]:
        for own, (line, cells) in keyed:
            by_key = dict(zip(own, cells, strict=True))
            yield Row(line, [by_key.get(key, ABSENT) for key in keys])

    return Table(_distinct_names([str(key) for key in keys], report), True, rows(), report)


def _with_keys(records: Records, report: Report, streaming: bool) -> Iterator[tuple[Sequence[Any], Row]]:
    """Each record's keys and its cells, in little memory: all must be read before the columns are known."""
    waiting: deque[Sequence[Any]] = deque()

    def rows() -> Iterator[Row]:
        keys: Sequence[Any] = ()
        for line, record in records:
            if not isinstance(record, Mapping):
                raise report.error(f"records must all be objects or all be lists, unlike {shown(record)}.", line)
            keys = keys if keys == tuple(record) else tuple(record)  # shared with the record before, if it can be
            waiting.append(keys)
            yield Row(line, [cell(value) for value in record.values()])

    return ((waiting.popleft(), row) for row in (rows() if streaming else packed(rows())))


def _keys(records: Sequence[tuple[int, Any]], expected: Collection[str], report: Report) -> list[Any]:
    """All of them, unless ever new keys would make a table that grows as the square of the file."""
    counts = Counter(key for _, record in records for key in record)
    if len(counts) * len(records) <= limits.SPARSITY * counts.total():
        return list(counts)
    wanted = set(map(fold, expected))
    rare = {key for key, count in counts.items() if count * limits.SPARSITY < len(records) and fold(key) not in wanted}
    if len(rare) == len(counts):
        raise report.error("the records have hardly a key in common. Give each a key for every column.", records[0][0])
    lines = [line for line, record in records for key in record if key in rare]
    if lines:
        report.note(f"Values under {len(rare):,} keys that under 1 in {limits.SPARSITY} records has, left out", *lines)
    return [key for key in counts if key not in rare]


def check_cells(count: int, line: int, report: Report) -> None:
    if count > limits.CELLS:
        raise report.error(f"the table passes the limit of {limits.CELLS:,} cells. Split it.", line)


def _distinct_names(heading: Sequence[str], report: Report) -> list[str]:
    distinct: dict[str, None] = {}
    for index, written in enumerate(heading):
        name = written.strip() or names.by_position(index)
        while name in distinct:
            name = f"{name} ({names.by_position(index)})"
            report.note(f"The name {shown(written)} appears twice; the later column is called {shown(name)}")
        distinct[name] = None
    return list(distinct)


def _is_total(last: Row, others: Sequence[Row]) -> bool:
    word, *rest = last.cells or [""]
    if fold(word).rstrip(":") not in names.TOTAL or any(character.isalpha() for value in rest for character in value):
        return False
    return bool(others) and all(row.cells[0] != word for row in others)
