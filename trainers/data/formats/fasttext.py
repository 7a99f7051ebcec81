"""fastText's format: an example a line, in which each word that starts with `__label__` is a label."""

import re
from collections.abc import Iterator, Sequence

from trainers.config.reading import TextOptions
from trainers.data.cells import SAMPLE_ROWS, Row, cell
from trainers.data.column import Column
from trainers.data.examples import Columns
from trainers.data.formats import delimited
from trainers.data.formats.files import TextFile

NAME = "fastText"
PREFIX = "__label__"
_LABEL = re.compile(rf"(?<!\S){PREFIX}(\S+?),?(?!\S)\s*")
_CSV_MARKS = re.compile('[,;|"]')


def is_fasttext(file: TextFile, options: TextOptions, like: Columns | None) -> bool:
    if options.format != "auto" or options.delimiter or options.header == "yes":
        return options.format == "fasttext"
    if options.names_columns if like is None else like.pair is not None:
        return False
    lines = [line for line in file.head_lines()[:SAMPLE_ROWS] if line.strip()]
    labelled = [line for line in lines if _is_labelled(line)]
    if len(labelled) <= len(lines) / 2:
        return False
    rows = _as_table(labelled, delimited.delimiter_of(file, options))
    if not rows:
        return True
    # The file is a table too, and stays one if it has more columns or the model's classes have the prefix.
    return len(rows[0]) == 2 and (like is None or like.fasttext or like.multi_label)


def rows(file: TextFile) -> Iterator[Row]:
    """Yield each line's labels and text."""
    file.report.format.insert(0, NAME)
    for number, line in file.lines():
        labels, text = _LABEL.findall(line), without_labels(line)
        if any(PREFIX in part for part in (*labels, text)):
            raise file.report.error(f"write each label as {PREFIX}NAME, with a space on either side.", number)
        if labels or text:
            yield Row(number, [cell(labels or None), text])


def label_column(columns: Sequence[Column[str]]) -> int | None:
    """Return the index of a column that holds only fastText labels, as when a spreadsheet has saved the file."""
    for index, column in enumerate(columns):
        if not any(map(without_labels, column.values)) and any(PREFIX in value for value in column.values):
            return index
    return None


def as_lists(column: Column[str]) -> Column[str]:
    return Column([cell(_LABEL.findall(value) or None) for value in column.values], column.codes)


def without_labels(line: str) -> str:
    return _LABEL.sub("", line).strip()


def _is_labelled(line: str) -> bool:
    labels = _LABEL.findall(line)
    return 0 < len(labels) == line.count(PREFIX) and not any(map(_CSV_MARKS.search, labels))


def _as_table(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    """Return the rows, if they are of one width and the labels have a column to themselves."""
    for rows in (delimited.sample(lines, delimiter), [line.split("\t") for line in lines]):
        if len({len(row) for row in rows}) == 1 and len(rows[0]) > 1:
            for column in zip(*rows, strict=True):
                if all(PREFIX in value and not without_labels(value) for value in column):
                    return rows
    return []
