"""Any source as named columns and rows of text, and such a table as records."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import numpy as np

from trainers.config.reading import FileOptions
from trainers.data import limits, names
from trainers.data.cells import ABSENT, SAMPLE_ROWS, Row, cell, fold_name, is_list, peek
from trainers.data.examples import Position
from trainers.data.formats import delimited
from trainers.data.formats.files import TextFile
from trainers.data.formats.sources import Content, Records
from trainers.data.report import Report, shown
from trainers.data.tables import grid
from trainers.data.tables.rows import Rows
from trainers.storage.spreadsheets import unescaped
from trainers.utils.sequences import Mapped, batched

Keyed = Iterator[tuple[Position, Sequence[Any], list[str]]]  # each record's line, keys and cells


@dataclass
class Table:
    names: Sequence[str]  # empty if the source is
    named: bool  # by the source itself, and not by position
    rows: Iterator[Row]  # each as long as `names`
    report: Report
    semicolons: bool = False  # such files come from places where 1.234 may be a whole number
    semicolons_by_file: dict[str, bool] = field(default_factory=dict)  # of several files
    lacking: dict[int, "Table"] = field(default_factory=dict)  # of several files, one that lacks the column
    read_at_once: Callable[[], Rows | None] = lambda: None  # all the rows, where there is a faster way

    @cached_property
    def first_rows(self) -> Sequence[Row]:
        """A sample of the first rows, which `rows` still yields."""
        first, self.rows = peek(self.rows)
        return first

    def load(self) -> Rows:
        """Return all the rows of a labelled source."""
        width = len(self.names)
        if (rows := self.read_at_once()) is None:
            with _whole_characters(self.report):
                rows = Rows.of(islice(self.rows, limits.CELLS // max(width, 1)), width)
            for more in self.rows:
                check_cells((len(rows) + 1) * width, more.line, self.report)
        if not rows:
            raise self.report.error("there is a header, but no row below it." if self.names else "it is empty.")
        if _ends_in_total(rows):
            self.report.note("Rows of totals, left out", rows.lines[-1])
            rows = rows.take(np.arange(len(rows) - 1))
        return self.sampled(rows)

    def sampled(self, rows: Rows) -> Rows:
        """Use the first of these rows as `first_rows`, and return them all."""
        self.first_rows = Mapped(rows.__getitem__, range(min(SAMPLE_ROWS, len(rows))))
        return rows


def open_table(
    options: FileOptions, content: Content, expected: Collection[str], report: Report, streaming: bool = False
) -> Table:
    """Open content as a table.

    `expected` has names that mark a header. A stream takes its columns from its first records.
    """
    delimiter = None
    if isinstance(content, TextFile):
        if options.format in ("conll", "lines"):
            raise report.error(f"--format {options.format} has no columns, and a table is needed here. Leave it out.")
        if options.format == "fasttext":
            raise report.error("--format fasttext holds texts, and a table is needed here. Use the text recipe.")
        delimiter = delimited.delimiter_of(content, options)
        is_padded = delimited.is_padded(content.head_lines()[:SAMPLE_ROWS], delimiter)
        rows = delimited.rows(content, delimiter, options)
    else:
        first, records = peek(content, 1)
        if first and isinstance(first[0][1], Mapping):
            return _from_mappings(records, expected, report, streaming)
        if first and isinstance(first[0][1], str):
            return Table(["text"], True, (Row(line, [cell(value)]) for line, value in records), report)
        rows = (Row(line, _cells(record, line, report)) for line, record in records)
    if options.follows("escaped formulas") and (delimiter or report.format[0] == "xlsx"):
        rows = (Row(row.line, [*map(unescaped, row.cells)]) if "'" in "".join(row.cells) else row for row in rows)
    frame, rows = grid.find_frame(rows, options.header, expected, report, padded=report.format[0] == "xlsx")
    if frame is None:
        return Table([], False, rows, report)
    body = grid.body(rows, frame, report, keep_gaps=streaming)
    table = Table(_distinct_names(frame.heading(), report), frame.named, body, report, semicolons=delimiter == ";")
    if isinstance(content, TextFile) and delimiter and not is_padded:
        table.read_at_once = partial(_read_regular, content, delimiter, frame)
    return table


def _read_regular(file: TextFile, delimiter: str, frame: grid.Frame) -> Rows | None:
    from trainers.data.tables import arrow_csv  # a server reads no file, and has no pyarrow

    return arrow_csv.read(file, delimiter, frame)


def _cells(record: Any, line: Position, report: Report) -> list[str]:
    if not is_list(record):
        raise report.error(f"records must all be objects or all be lists, unlike {shown(record)}.", line)
    return [cell(value) for value in record]


def _from_mappings(records: Records, expected: Collection[str], report: Report, streaming: bool) -> Table:
    """Open mappings as a table. The columns come from all the records, or in a stream from the first ones."""
    keyed = _with_keys(records, report)
    if streaming:
        first, keyed = peek(keyed)
        keys_by_line = [(line, own) for line, own, _ in first]
    else:
        keys_by_line, keyed = _kept_in_arrow(keyed, report)
    keys = _keys(keys_by_line, expected, report)
    if not keys:
        raise report.error("the records are empty. Give each a key for every column.", keys_by_line[0][0])
    grid.check_width(len(keys), keys_by_line[0][0], report)
    check_cells(len(keys) * len(keys_by_line), keys_by_line[-1][0], report)

    def rows() -> Iterator[Row]:
        for line, own, cells in keyed:
            by_key = dict(zip(own, cells, strict=True))
            yield Row(line, [by_key.get(key, ABSENT) for key in keys])

    return Table(_distinct_names([str(key) for key in keys], report), True, rows(), report)


def _with_keys(records: Records, report: Report) -> Keyed:
    keys: Sequence[Any] = ()
    for line, record in records:
        if not isinstance(record, Mapping):
            raise report.error(f"records must all be objects or all be lists, unlike {shown(record)}.", line)
        keys = keys if keys == tuple(record) else tuple(record)  # shared with the record before, if it can be
        yield line, keys, [cell(value) for value in record.values()]


def _kept_in_arrow(keyed: Keyed, report: Report) -> tuple[list[tuple[Position, Any]], Keyed]:
    """Read all the records into little memory. Return each one's line and keys, and the records again."""
    from trainers.data.tables.arrow_strings import Texts  # a server reads no file, and has no pyarrow

    keys_by_line, blocks = [], []
    for block in batched(keyed, SAMPLE_ROWS):
        keys_by_line += [(line, keys) for line, keys, _ in block]
        with _whole_characters(report):
            blocks.append(Texts.of([value for _, _, cells in block for value in cells]))
    cells = chain.from_iterable(blocks)
    return keys_by_line, ((line, keys, list(islice(cells, len(keys)))) for line, keys in keys_by_line)


@contextmanager
def _whole_characters(report: Report) -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError as error:
        half = error.object[error.start]
        raise report.error(f"{half!a} is half of a character that was cut in two. Remove it.") from None


def _keys(records: Sequence[tuple[Position, Any]], expected: Collection[str], report: Report) -> list[Any]:
    """Return all the keys, except rare ones where those would make the table grow as the square of the file."""
    counts = Counter(key for _, record in records for key in record)
    if len(counts) * len(records) <= limits.SPARSITY * counts.total():
        return list(counts)
    wanted = set(map(fold_name, expected))
    rare = {
        key for key, count in counts.items() if count * limits.SPARSITY < len(records) and fold_name(key) not in wanted
    }
    if len(rare) == len(counts):
        raise report.error("the records have hardly a key in common. Give each a key for every column.", records[0][0])
    lines = [line for line, record in records for key in record if key in rare]
    if lines:
        report.note(f"Values under {len(rare):,} keys that under 1 in {limits.SPARSITY} records has, left out", *lines)
    return [key for key in counts if key not in rare]


def check_cells(count: int, line: Position, report: Report) -> None:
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


def _ends_in_total(rows: Rows) -> bool:
    word, *rest = rows[-1].cells or [""]
    if fold_name(word).rstrip(":") not in names.TOTAL or any(map(str.isalpha, "".join(rest))):
        return False
    return len(rows) > 1 and rows.columns[0].counts()[word] == 1


def first_rows(content: Content, options: FileOptions, report: Report) -> tuple[list[Sequence[str]], Content]:
    """Return the first rows of a CSV, TSV or sheet, to recognise its layout, and the content still unread."""
    if not isinstance(content, TextFile):
        first, content = peek(content, SAMPLE_ROWS if report.format[0] == "xlsx" else 0)
        return [[cell(value) for value in row] for _, row in first if not isinstance(row, Mapping)], content
    if options.format not in ("auto", "csv", "tsv"):
        return [], content
    return [*delimited.sample(content.head_lines()[:SAMPLE_ROWS], delimited.delimiter_of(content, options))], content


def records_of(table: Table, streaming: bool) -> Records:
    rows = table.rows if streaming else table.load()
    return ((line, dict(zip(table.names, cells, strict=True))) for line, cells in rows)
