"""A table whose cells hold more than text, back to records."""

from collections.abc import Mapping, Sequence

from trainers.config.reading import FileOptions
from trainers.data.cells import SAMPLE_ROWS, cell, peek
from trainers.data.formats import delimited
from trainers.data.formats.files import TextFile
from trainers.data.formats.sources import Content, Records
from trainers.data.report import Report
from trainers.data.tables.table import Table

HEADER_ROWS = 30  # a header is among the first so many, below any titles


def first_rows(content: Content, options: FileOptions, report: Report) -> tuple[list[Sequence[str]], Content]:
    """Return the first rows of a CSV, TSV or sheet, to recognise its layout, and the content still unread."""
    if not isinstance(content, TextFile):
        first, content = peek(content, SAMPLE_ROWS if report.format[0] == "xlsx" else 0)
        return [[cell(value) for value in row] for _, row in first if not isinstance(row, Mapping)], content
    if options.format not in ("auto", "csv", "tsv"):
        return [], content
    return [*delimited.sample(content.head_lines()[:SAMPLE_ROWS], delimited.delimiter_of(content, options))], content


def of_table(table: Table, streaming: bool) -> Records:
    rows = table.rows if streaming else table.load()
    return ((line, dict(zip(table.names, cells, strict=True))) for line, cells in rows)
