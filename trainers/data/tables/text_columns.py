"""Chooses the text, the pair and the label among a training table's columns."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from trainers.config.reading import TextOptions
from trainers.data import names
from trainers.data.cells import SAMPLE_ROWS, Nested, fold_name
from trainers.data.report import listed, shown
from trainers.data.tables import columns, label_checks, label_column, numerals, targets, units
from trainers.data.tables.rows import Rows
from trainers.data.tables.table import Table
from trainers.utils.sequences import evenly

_FEWEST_WORDS = 2  # on average, in a column of sentences
_TIME_WORDS = re.compile(
    r"(?<![a-z])(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|(?:nov|dec)(?:ember)?|(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?"
    r"|[ap]\.?m|utc|gmt|[a-z]{1,2}[sd]t(?= \d{4}$|$)|cet|at|st|nd|rd|th|t|z)(?![a-z])"
    r"|[年月日时分秒点]|[上下]午|(?:星期|周).",
    re.IGNORECASE,
)
_TIME = re.compile(r"\d:\d\d|\d[-/.]\d\d?[-/.]\d|\d{4}|\d月")
_FILE = re.compile(r"\S*/\S+\.(?:txt|pdf|docx?|jpe?g|png|webp|wav|mp[34])(?:\?\S*)?", re.IGNORECASE)
_ID = re.compile(r"(?=.*\d)[\w#.:-]+", re.ASCII)


def choose(table: Table, rows: Rows, options: TextOptions, kept: Sequence[int]) -> tuple[list[int], targets.Places]:
    """Return where the text is, with the pair if there is one, and where the labels are. No guess falls on `kept`."""
    label = targets.chosen(table, options)
    text, pair = (
        None if (choice := getattr(options, setting)) is None else columns.chosen(table, setting, choice)
        for setting in ("text_column", "pair_column")
    )
    given = [index for index in (*label.values(), text, pair) if index is not None]
    if len(set(given)) < len(given):
        first = "--label-columns" if options.label_columns else "--label-column"
        raise table.report.error(f"{first}, --text-column and --pair-column must name different columns.")
    label = label or targets.place(table, label_column.named(table, rows, options, [*given, *kept]))
    guessed = text is None
    if text is None and pair is None:
        text, pair = usual_pair(table.names, label.values()) or (None, None)
    if text is None:
        text = usual_text(table.names, {*label.values(), pair})
    if text is None:
        text = _wordiest(table, rows, {*label.values(), pair, *kept})
    if guessed and options.follows("checked columns") and (fault := _not_text(table, rows, text)):
        line, cells = next(row for row in rows if row.cells[text].strip())
        raise table.report.error(
            f"the likeliest text column, {shown(table.names[text])}, holds {fault} such as {shown(cells[text])}. "
            "Name the text with --text-column, even if it is this column, or use the tabular recipe.",
            line,
        )
    if not label:
        texts = [text] if pair is None else [text, pair]
        label = targets.place(table, label_column.guessed(table, rows, options, [*texts, *kept]))

    unused = [index for index in range(len(table.names)) if index not in (*label.values(), text, pair, *kept)]
    if guessed and pair is None and not table.named:  # two sentences and a label, as pair corpora are shared
        sentences = [index for index in unused if _wordiness(rows, index) >= _FEWEST_WORDS]
        if options.follows("checked columns"):
            sentences = [index for index in sentences if not _not_text(table, rows, index)]
        if len(sentences) == 1:
            unused.remove(sentences[0])
            text, pair = sorted([text, sentences[0]])
    if unused:
        table.report.note(f"Columns that are not read: {listed(table.names[index] for index in unused)}")
    return [text] if pair is None else [text, pair], label


def usual_pair(heading: Sequence[str], taken: Collection[int | None] = ()) -> tuple[int, int] | None:
    free = _free(heading, taken)
    return next(((free[first], free[second]) for first, second in names.PAIRS if {first, second} <= free.keys()), None)


def usual_text(heading: Sequence[str], taken: Collection[int | None] = ()) -> int | None:
    free = _free(heading, taken)
    return next((free[name] for name in names.TEXT if name in free), None)


def _free(heading: Sequence[str], taken: Collection[int | None]) -> dict[str, int]:
    return {fold_name(name): index for index, name in enumerate(heading) if index not in taken}


def _sample(rows: Rows, index: int) -> list[str]:
    return list(rows.columns[index].take(np.array(evenly(range(len(rows)), SAMPLE_ROWS))))


def _values(rows: Rows, index: int) -> list[str]:
    values = _sample(rows, index)
    return [value if not isinstance(value, Nested) and any(map(str.isalpha, value)) else "" for value in values]


def _wordiness(rows: Rows, index: int) -> float:
    return label_checks.mean_words(_values(rows, index))


def _not_text(table: Table, rows: Rows, index: int) -> str | None:
    """Return what nearly all of a column's values are, if that is no text."""
    cells = _sample(rows, index)
    values = [cell.strip() for cell in cells if not isinstance(cell, Nested) and not numerals.is_missing(cell)]
    unit = next(iter(units.of_column(Counter(values))), None)
    most = 0.9 * len(values)
    if sum(numerals.is_number(units.bare(value, unit)) for value in values) > most:
        return "numbers"
    if sum(map(_is_timestamp, values)) > most:
        return "timestamps"
    if sum(bool(_FILE.fullmatch(value[:2000])) for value in values) > most:
        return "the addresses of files"
    # Product codes or log keys can be texts, so here the column's name is believed.
    if fold_name(table.names[index]) != "text" and len(set(filter(_ID.fullmatch, values))) > most:
        return "ids"
    return None


def _is_timestamp(value: str) -> bool:
    return bool(_TIME.search(value)) and not any(map(str.isalpha, _TIME_WORDS.sub("", value)))


def _wordiest(table: Table, rows: Rows, taken: Collection[int | None]) -> int:
    """Return the column with the most words that vary from row to row."""

    def score(index: int) -> float:
        values = {value for value in _values(rows, index) if not numerals.is_number(value)}
        is_id = names.ID.search(table.names[index])
        return 0 if is_id else label_checks.mean_words(list(values)) * len(values)

    scores = {index: score(index) for index in range(len(table.names)) if index not in taken}
    if not any(scores.values()):
        raise table.report.error(
            f"none of the columns {listed(table.names)} holds text beside the label. Name one with --text-column, "
            "or use the tabular recipe.",
            rows.lines[0],
        )
    return max(scores, key=scores.__getitem__)
