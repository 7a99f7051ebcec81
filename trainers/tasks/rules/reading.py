"""The file of `--rules`: a table with the column `label`, and `text` for a name or `pattern` for an expression."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from trainers.config.reading import FileOptions
from trainers.data import limits
from trainers.data.cells import Nested, find
from trainers.data.examples import Position
from trainers.data.formats import delimited
from trainers.data.formats.files import TextFile
from trainers.data.formats.sources import Content, Records, open_source
from trainers.data.report import Report, counted, listed, shown
from trainers.data.tables.table import open_table
from trainers.data.values import INVISIBLE, normalise
from trainers.storage.spreadsheets import unescaped
from trainers.tasks.rules.names import Names, plain
from trainers.tasks.rules.patterns import Pattern
from trainers.tasks.rules.rules import Rules
from trainers.utils.errors import InputError

_COLUMNS = ("label", "text", "pattern")
_FORMAT = "Give a table with the column label, and text for a name or pattern for a regular expression."


class _Row(NamedTuple):
    line: Position
    label: str
    name: str
    pattern: str


def read_rules(source: Any, encoding: str | None = None) -> tuple[Rules, str]:
    """Return the rules, and a summary of how they were read."""
    options = FileOptions(encoding=encoding, header="yes")
    try:
        with open_source(source, options, "rules") as (parts, report):
            rows = [row for content, part in parts for row in _rows(content, options, part)]
    except InputError as error:
        if "--sheet" in str(error) or "--encoding" in str(error):  # they are meant for the data's files
            raise InputError(f"{error} For the rules, it is best to save them in Excel's format CSV UTF-8.") from None
        raise
    if not rows:
        raise report.error(f"there is no rule. {_FORMAT}")
    labels, kind_of = _labels(rows, report)
    names: dict[str, int] = {}
    patterns = []
    for row in rows:
        if row.pattern:
            patterns.append((_pattern(row, report), kind_of[row.label]))
        elif names.setdefault(row.name, kind_of[row.label]) != kind_of[row.label]:
            report.note("Names that an earlier row gives another label, which they keep", row.line)
    content = [labels, sorted(names.items()), [(pattern.source, kind) for pattern, kind in patterns]]
    rules = Rules(hashlib.sha256(json.dumps(content).encode()).hexdigest(), labels, Names.of(names), patterns)
    sizes = f"{counted(len(names), 'name', 'names')} and {counted(len(patterns), 'pattern', 'patterns')}"
    title = f"rules: {report.name} ({report.describe()}): {sizes}, for {listed(labels)}"
    samples = [f"names: {listed(names, 3)}"] if names else []  # a wrong encoding shows here
    return rules, "\n  ".join([title, *samples, *map(str, report.notes())])


def _rows(content: Content, options: FileOptions, report: Report) -> Iterator[_Row]:
    table = open_table(
        options, _filled(content, options) if isinstance(content, TextFile) else content, _COLUMNS, report
    )
    label, text, pattern = places = [find(name, table.names) for name in _COLUMNS]
    if table.names and (label is None or text is pattern is None):
        raise report.error(f"the columns are {listed(table.names)}. {_FORMAT}")
    for line, cells in table.rows:
        own = ["" if at is None else cells[at] for at in places]
        if any(isinstance(cell, Nested) for cell in own):
            raise report.error("a cell holds a list or an object. Give each name or pattern a row, as text.", line)
        row = _Row(report.located(line), _trimmed(own[0]), _trimmed(plain(own[1])), _trimmed(own[2]))
        if not row.label:
            raise report.error("the rule has no label. Fill it in.", line)
        if not row.name and not row.pattern:
            raise report.error("the rule has neither a text nor a pattern. Fill one in.", line)
        if row.name and row.pattern:
            raise report.error(
                f"the rule has the text {shown(row.name)} and the pattern {shown(row.pattern)}. "
                "Give each a row, and put quotes round a cell that holds the delimiter.",
                line,
            )
        if not (row.name + row.pattern).isascii():
            _check_whole_characters(row, report)
        yield row


def _filled(file: TextFile, options: FileOptions) -> Records:
    """Yield the rows of a CSV, as long as its header. Who types a name leaves out the empty pattern after it."""
    width = 0
    for line, cells in delimited.rows(file, delimited.delimiter_of(file, options), options):
        yield line, [*map(unescaped, cells), *[""] * (width - len(cells))]
        if not width and find("label", cells) is not None:
            width = len(cells)


def _trimmed(cell: str) -> str:
    return cell.strip().strip(INVISIBLE + "\0").strip()


def _check_whole_characters(row: _Row, report: Report) -> None:
    try:
        (row.name + row.pattern).encode()
    except UnicodeEncodeError:
        raise report.error("the rule has half of a character that was cut in two. Remove it.", row.line) from None


def _labels(rows: Sequence[_Row], report: Report) -> tuple[list[str], dict[str, int]]:
    """Return the labels, and the index of each spelling. The first spelling of a label stands for the others."""
    spellings = dict.fromkeys(row.label for row in rows)
    first: dict[str, str] = {}
    for label in spellings:
        first.setdefault(normalise(label), label)
    if len(first) > limits.CLASSES:
        raise report.error(f"there are over {limits.CLASSES:,} labels, the limit. Check the column label.")
    kinds = {key: kind for kind, key in enumerate(first)}
    return list(first.values()), {label: kinds[normalise(label)] for label in spellings}


def _pattern(row: _Row, report: Report) -> Pattern:
    try:
        return Pattern.checked(row.pattern)
    except InputError as error:
        raise report.error(f"the pattern {row.pattern[:60]} is refused: {error}", row.line) from None
