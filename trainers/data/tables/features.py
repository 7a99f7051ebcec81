"""Sorts a training table's columns into numbers, dates, categories, free text and those to leave out."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from trainers.config.reading import TableOptions
from trainers.data import names
from trainers.data.cells import SAMPLE_ROWS, Nested, Row
from trainers.data.examples import Columns
from trainers.data.report import listed, shown
from trainers.data.tables import categories, columns, date_columns, labels, numerals, units
from trainers.data.tables.table import Table
from trainers.utils.sampling import evenly

_WITH_UNIT = re.compile(r"[$€£¥(]?\s*-?\d[\d.,]*\s*(?:[^\d\s]{1,5})?")
_OR_BY_FLAG = "or name the column in --categorical-columns or --drop-columns."
_FEWEST_WORDS = 2.5  # in free text, on average; a person's name has fewer
_NEW_VALUES = 0.05  # the share of rows from which free text has a value of their own
KINDS = ("numeric", "categorical", "date", "text")  # each has a flag


class _Kind(NamedTuple):
    name: str
    form: str = ""  # the unit of numbers, or how dates are written


def choose(
    table: Table, rows: Sequence[Row], roles: Columns, dropped: Sequence[int], ids: Sequence[int], options: TableOptions
) -> Columns:
    """Adds the features to `roles`, which has the labels. `ids` are the columns of ids that repeat."""
    targets, forced = set(roles.targets), forced_kinds(table, options)
    for index in ids:
        if index not in (*dropped, *forced) and options.drop_columns != ():
            dropped = [*dropped, index]
            table.report.note(
                f"The column {shown(table.names[index])} holds ids that repeat, and is no feature; "
                "--group-column none reads it as one"
            )
    found = {
        name: _kind_of(table, rows, index, forced.get(index), options)
        for index, name in enumerate(table.names)
        if name not in targets and index not in dropped
    }
    by_kind = {kind: {name: each.form for name, each in found.items() if each and each.name == kind} for kind in KINDS}
    if not any(by_kind.values()):
        raise table.report.error(
            f"no column is left to learn {listed(roles.targets)} from. Check --drop-columns, "
            "or name an id in --categorical-columns, --numeric-columns or --text-columns."
        )
    return replace(
        roles,
        numeric=tuple(by_kind["numeric"]),
        categorical=tuple(by_kind["categorical"]),
        dates=by_kind["date"],
        texts=tuple(by_kind["text"]),
        units={name: unit for name, unit in by_kind["numeric"].items() if unit},
    )


def forced_kinds(table: Table, options: TableOptions) -> dict[int, str]:
    """The kind of each column that a flag names."""
    forced: dict[int, str] = {}
    for kind in KINDS:
        for index in columns.all_chosen(table, f"{kind}_columns", getattr(options, f"{kind}_columns")):
            if forced.setdefault(index, kind) != kind:
                raise table.report.error(
                    f"--{forced[index]}-columns and --{kind}-columns both name {shown(table.names[index])}. Choose one."
                )
    return forced


def _kind_of(table: Table, rows: Sequence[Row], index: int, forced: str | None, options: TableOptions) -> _Kind | None:
    """None for a column to leave out."""
    name, legacy, cells = table.names[index], options.legacy_reading, [row.cells[index] for row in rows]
    counts = Counter(value for cell in cells if (value := cell.strip()).lower() not in numerals.MISSING)
    if not counts or any(isinstance(cell, Nested) for cell in cells):
        fault = "holds lists or objects, and is" if counts else "is empty, and"
        table.report.note(f"The column {shown(name)} {fault} left out")
        return None
    is_named_id, guesses = bool(names.ID.search(name)), not forced and not legacy
    if forced == "date" or (guesses and date_columns.could_be(name, counts)):
        lines = labels.first_lines(rows, index)
        if form := date_columns.form_of(name, lines, options.date_order, bool(forced), table.report):
            return _Kind("date", form)
    with_units = not legacy and (forced == "numeric" or (guesses and not is_named_id))
    found = units.of_column(_present(counts), surely_numbers=bool(forced)) if with_units else {}
    if forced == "text" or (guesses and not is_named_id and not found and _is_free_text(table, name, counts)):
        return _Kind("text")
    drops_ids = options.drop_columns is None or bool(options.drop_columns and not legacy)
    if not forced and drops_ids and not found and _is_id(table, index, counts, len(rows), legacy):
        table.report.note(
            f"The column {shown(name)} looks like an id, and is left out; "
            "--categorical-columns, --numeric-columns or --text-columns keeps it"
        )
        return None
    if found:
        is_numeric = _has_one_unit(table, rows, index, counts, found, bool(forced))
    elif forced:
        is_numeric = forced == "numeric"
    else:
        is_numeric = (legacy or not _are_codes(table, index, counts)) and _is_numeric(table, rows, index, counts)
    if is_numeric:
        return _Kind("numeric", next(iter(found), ""))
    labels.note_lookalikes(f"Categories of {shown(name)}", _first_lines(table, rows, index), table.report)
    categories.note_if_poor(name, counts, table.report, guessed=not forced)
    return _Kind("categorical")


def _is_free_text(table: Table, name: str, counts: Counter[str]) -> bool:
    """Phrases, of which so many appear only once that new rows will often have new ones."""
    once = [value for value, count in counts.items() if count == 1]
    if len(counts) < categories.FEWEST_TO_TELL or len(once) < _NEW_VALUES * counts.total():
        return False
    sample = [value for value in evenly(list(counts), SAMPLE_ROWS) if not numerals.is_number(value)]
    if len(sample) < min(len(counts), SAMPLE_ROWS) / 4 or labels.words(sample) < _FEWEST_WORDS:
        return False
    table.report.note(f"The column {shown(name)} is read as free text; --categorical-columns overrides")
    return True


def _present(counts: Counter[str]) -> dict[str, int]:
    return {value: count for value, count in counts.items() if not numerals.is_missing(value)}


def _first_lines(table: Table, rows: Sequence[Row], index: int) -> dict[str, int]:
    lines: dict[str, int] = {}
    for written, line in labels.first_lines(rows, index).items():
        if (category := categories.read(written, table.semicolons)) is not None:
            lines.setdefault(category, line)
    return lines


def _line_of(value: str, rows: Sequence[Row], index: int) -> int:
    return next(row.line for row in rows if row.cells[index].strip() == value)


def _is_id(table: Table, index: int, counts: Counter[str], rows: int, legacy: bool) -> bool:
    """A value of its own in each row, and then an id's name, a count of the rows, or no numbers."""
    name, values = table.names[index], list(counts)
    if name.lower() == "id" and len(counts) > rows / 2:
        return True
    if len(counts) < 0.95 * rows:
        return False
    whole = all(value.isdigit() for value in values)
    words = sum(not numerals.is_number(value) and not _WITH_UNIT.fullmatch(value) for value in values) > len(values) / 2
    if (whole or words) and (names.ID.search(name) or (table.named and name == names.by_position(0))):
        return True
    width = 0 if legacy else len(values[0])  # 001, 002, ...
    counting = any(values == [str(start + step).zfill(width) for step in range(len(values))] for start in (0, 1))
    return rows >= categories.FEWEST_TO_TELL and (words or (counting and index == 0 and len(table.names) > 2))


def _are_codes(table: Table, index: int, counts: Counter[str]) -> bool:
    name = table.names[index]
    if not categories.are_codes(counts):
        return False
    if names.QUANTITY.search(name):
        table.report.note(f"The leading zeros in {shown(name)} are read as padding; --categorical-columns overrides")
        return False
    table.report.note(
        f"The column {shown(name)} has leading zeros, so it holds categories; --numeric-columns overrides"
    )
    return True


def _has_one_unit(
    table: Table, rows: Sequence[Row], index: int, counts: Counter[str], found: Mapping[str, str], forced: bool
) -> bool:
    """Whether all the values are numbers in the first unit that was `found`. If not, only a few pass for categories."""
    name, (unit, first) = shown(table.names[index]), next(iter(found.items()))
    numbers = {value: units.bare(value, unit) for value in _present(counts)}
    strays = [value for value, number in numbers.items() if not (numerals.is_number(number) or number == "-")]
    if units.is_multiple(unit):  # 800 beside 1.2k
        strays += [value for value, number in numbers.items() if value == number and value != "0"]
    if not strays:
        table.report.note(f"The column {name} is read as numbers in {shown(unit)}; --categorical-columns overrides")
        return True
    stray = strays[0]
    if forced or len(numbers) > categories.FEWEST_TO_TELL:
        raise table.report.error(
            f"the column {name} holds numbers in {shown(unit)} such as {shown(first)}, but {shown(stray)} is not one. "
            f"Write them all in one unit, {_OR_BY_FLAG}",
            _line_of(stray, rows, index),
        )
    message = f"The column {name} is read as categories, since {shown(stray)} is no number in {shown(unit)}"
    table.report.note(message, _line_of(stray, rows, index))
    return False


def _is_numeric(table: Table, rows: Sequence[Row], index: int, counts: Counter[str]) -> bool:
    name = shown(table.names[index])
    present = _present(counts)
    words = {value: count for value, count in present.items() if not numerals.is_number(value)}
    if not words:
        return bool(present)
    share = sum(words.values()) / sum(present.values())
    if share > 0.5:
        return False
    stray = next(iter(words))
    scale = len(present) <= 10 and min(words.values()) > 1 and share > 0.05  # such as 1, 2, 3 and "more"
    codes = len(words) > 3 and share > 0.1 and not all(_WITH_UNIT.fullmatch(value) for value in words)
    if not scale and not codes:
        raise table.report.error(
            f"the column {name} holds numbers, but {shown(stray)} is not one. Fix or empty the cell, {_OR_BY_FLAG}",
            _line_of(stray, rows, index),
        )
    lines = [row.line for row in rows if row.cells[index].strip() in words]
    table.report.note(f"The column {name} is read as categories, for its words such as {shown(stray)}", *lines)
    return False
