"""Tables with a sentence a row, whose tokens, tags or spans are lists inside cells."""

import itertools
import re
from collections.abc import Collection, Sequence
from typing import Any

from trainers.config.reading import NerOptions
from trainers.data.cells import HEADER_ROWS, fold_name
from trainers.data.entities import annotations, schemes
from trainers.data.formats import literals
from trainers.data.formats.sources import Content, Records
from trainers.data.report import Report
from trainers.data.tables.table import open_table, records_of

_LIST = re.compile(r"""\s*(\[\s*([]['"({\d]|(np\.\w+|array|list)\()|[{(]\s*['"(]\S|array\()""")
_TEXT_NAMES = ("text", "sentence", "content")

Rows = Sequence[Sequence[str]]


def holds_lists(rows: Rows) -> bool:
    """Return whether the rows have lists in their cells.

    A column file may have lists too, such as each word's box on a page, but it has a column of single tags.
    """
    rows = [row for row in rows if len(row) > 1] or rows
    columns = _filled(rows)
    if any(sum(map(_is_one_tag, column)) > len(column) / 2 for column in columns):
        return False
    return any(map(_are_lists, columns)) or (any(map(_are_tags, columns)) and any(map(_has_tag_for_each_word, rows)))


def names_its_input(rows: Rows, names: Collection[str | None]) -> bool:
    """Return whether a header names a column of texts or of tokens."""
    known = {*annotations.INPUT_KEYS, *(fold_name(name) for name in names if name)}
    return any(known.intersection(map(fold_name, row)) for row in rows[:HEADER_ROWS])


def read(
    content: Content, options: NerOptions, names: Collection[str | None], report: Report, streaming: bool
) -> Records:
    expected = [*annotations.KEYS, *(name for name in names if name and not name.isdigit())]
    table = open_table(options, content, expected, report, streaming)
    report.format.append("lists in cells")
    sample = zip(table.names, zip(*(row.cells for row in table.first_rows), strict=True), strict=False)
    lists = [name for name, column in sample if _are_lists([value for value in column if value.strip()])]
    empty: Any = None if options.follows("unannotated records") else []
    texts = [name for name in lists if fold_name(name) in _TEXT_NAMES or name == options.text_column]
    for line, record in records_of(table, streaming):
        values = {name: literals.parsed(record[name]) if record[name].strip() else empty for name in lists}
        # A text that happens to be JSON stays a text, unless it lists tokens.
        yield line, record | values | {name: record[name] for name in texts if not _are_tokens(values[name])}


def _are_tokens(value: Any) -> bool:
    return annotations.tokens_of({"text": value}) is not None


def _filled(rows: Rows) -> list[list[str]]:
    columns = ([value for value in column if value.strip()] for column in itertools.zip_longest(*rows, fillvalue=""))
    return [column for column in columns if column]


def _are_lists(column: Sequence[str]) -> bool:
    return 2 * sum(bool(_LIST.match(value)) for value in column) >= len(column) > 0


def _are_tags(column: Sequence[str]) -> bool:
    return 2 * sum(bool(schemes.spaced_tags(value)) for value in column) >= len(column)


def _is_one_tag(value: str) -> bool:
    return schemes.parse(value.strip()) is not None and len(schemes.spaced_tags(value)) < 2


def _has_tag_for_each_word(row: Sequence[str]) -> bool:
    counts = {len(tags) for value in row if (tags := schemes.spaced_tags(value))} - {1}
    others = (value for value in row if not schemes.spaced_tags(value))
    return any(counts & {len(value.split()), len(value)} for value in others)
