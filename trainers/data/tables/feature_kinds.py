"""Sorts a training table's columns into numbers, dates, categories, free text and those to leave out."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from trainers.config.reading import TableOptions
from trainers.data import names
from trainers.data.cells import SAMPLE_ROWS, Nested
from trainers.data.column import Column, Lines
from trainers.data.examples import Columns, Position
from trainers.data.report import listed, shown
from trainers.data.tables import categories, columns, dates, label_checks, numerals, units
from trainers.data.tables.dates import choose_form, could_be_dates, forms_of_column, share_an_order
from trainers.data.tables.rows import Rows, by_shape, texts_of
from trainers.data.tables.table import Table
from trainers.data.values import are_booleans, spelling_of
from trainers.utils.arrays import Array
from trainers.utils.sequences import evenly

_WITH_UNIT = re.compile(r"[$€£¥(]?\s*-?\d[\d.,]*\s*(?:[^\d\s]{1,5})?")
_OR_BY_FLAG = "or name the column in --categorical-columns or --drop-columns."
_FEWEST_WORDS = 2.5  # in free text, on average; a person's name has fewer
_NEW_VALUES = 0.05  # the share of rows from which free text has a value of their own
KINDS = ("numeric", "categorical", "date", "text")  # each has a flag


class _Kind(NamedTuple):
    name: str
    form: str = ""  # the unit of numbers, or how dates are written


def choose(table: Table, rows: Rows, roles: Columns, dropped: Collection[int], options: TableOptions) -> Columns:
    """Return `roles`, which has the labels, with the features added."""
    targets, forced = set(roles.targets), forced_kinds(table, options)
    found = {
        name: _Feature(table, rows, index, options).kind(forced.get(index))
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
    """Return the kind of each column that a flag names."""
    forced: dict[int, str] = {}
    for kind in KINDS:
        for index in columns.all_chosen(table, f"{kind}_columns", getattr(options, f"{kind}_columns")):
            if forced.setdefault(index, kind) != kind:
                raise table.report.error(
                    f"--{forced[index]}-columns and --{kind}-columns both name {shown(table.names[index])}. Choose one."
                )
    return forced


class _Feature:
    """One column, and what its values show."""

    def __init__(self, table: Table, rows: Rows, index: int, options: TableOptions) -> None:
        self.table, self.report, self.options, self.spelling = table, table.report, options, spelling_of(options)
        self.index, self.name, self.column, self.lines = index, table.names[index], rows.columns[index], rows.lines

    def kind(self, forced: str | None) -> _Kind | None:
        """Return the column's kind, or None if it is to be left out."""
        detects_kinds = self.options.follows("feature kinds")
        is_named_id = bool(names.ID.search(self.name))
        guesses, is_plain = not forced and detects_kinds, self._plain_numbers is not None
        has_nested = texts_of(self.column).marks is not None and any(isinstance(each, Nested) for each in self._values)
        if has_nested or not self._values:
            self._note("holds lists or objects, and is left out" if has_nested else "is empty, and left out")
            return None
        may_be_dates = forced == "date" or (guesses and could_be_dates(self.name, self._values))
        if may_be_dates and (form := self._date_form(bool(forced))):
            return _Kind("date", form)
        with_units = not is_plain and detects_kinds and (forced == "numeric" or (guesses and not is_named_id))
        found = self._units(bool(forced)) if with_units else {}
        if forced == "text" or (guesses and not (is_plain or is_named_id or found) and self._is_free_text()):
            return _Kind("text")
        drops_ids = self.options.drop_columns is None or bool(self.options.drop_columns and detects_kinds)
        if not forced and drops_ids and not found and self._is_id():
            self._note(
                "looks like an id, and is left out; --categorical-columns, --numeric-columns or --text-columns keeps it"
            )
            return None
        if found:
            is_numeric = self._has_one_unit(found, bool(forced))
        elif forced:
            is_numeric = forced == "numeric"
        else:
            is_numeric = is_plain or ((not detects_kinds or not self._are_codes()) and self._is_numeric())
        if is_numeric:
            return _Kind("numeric", next(iter(found), ""))
        categories.note_if_poor(self.name, self._counted(self.column), self.report, guessed=not forced)
        return _Kind("categorical")

    @cached_property
    def _plain_numbers(self) -> Sequence[str] | None:
        """The distinct values, if they are all numbers as programs write them. Such a column needs no closer look."""
        values = texts_of(self.column)
        for pattern in numerals.PLAIN.values():
            plain = values.matches(pattern)
            others = () if plain.all() else values.take(np.flatnonzero(~plain))
            if plain.any() and all(map(self._is_no_number, others)):
                numbers = values if plain.all() else values.take(np.flatnonzero(plain))
                return None if numbers.matches("0[0-9]+").any() else numbers
        return None

    @cached_property
    def _is_filled(self) -> Array:
        """A mask of the column's distinct values that are not placeholders."""
        return ~np.fromiter(map(self.spelling.is_no_value, self.column.values), bool)

    @cached_property
    def _values(self) -> Sequence[str]:
        return self._plain_numbers or texts_of(self.column).take(np.flatnonzero(self._is_filled))

    @cached_property
    def _counts(self) -> Counter[str]:
        """The counts of enough values to recognise numbers, their unit and any stray value among them."""
        return self._counted(by_shape(self.column))

    def _counted(self, column: Column[str]) -> Counter[str]:
        counts = column.map(str.strip).counts()
        return Counter({value: count for value, count in counts.items() if not self.spelling.is_no_value(value)})

    @cached_property
    def _present(self) -> dict[str, int]:
        """The `_counts` without the placeholders for a missing number."""
        return {value: count for value, count in self._counts.items() if not self._is_no_number(value)}

    def _is_no_number(self, value: str) -> bool:
        is_infinite = self.options.follows("normalised values") and numerals.infinity(value)
        return self.spelling.is_no_number(value) or bool(is_infinite)

    def _is_no_date(self, value: str) -> bool:
        return dates.is_missing(value) or self.spelling.is_no_number(value)

    def _note(self, what: str, *lines: Position) -> None:
        self.report.note(f"The column {shown(self.name)} {what}", *lines)

    def _lines_of(self, *values: str) -> Lines:
        return self.lines.of_value(self.column, lambda value: value.strip() in values)

    def _date_form(self, forced: bool) -> str | None:
        """Return the form to pass to `dates.read`, or None if the column holds no dates."""
        values = partial(filterfalse, self._is_no_date, self._values)
        fits = forms_of_column(self.column, self._is_no_date)
        in_digits = all(map(numerals.is_number, values()))
        form = choose_form(fits, self.options.date_order)
        if self.lines.files and self.options.follows("normalised values") and all(fits) and not share_an_order(fits):
            form, fits = dates.AUTO, set()  # each file has to settle its own order
        do_all_fit = all(form in each or (dates.AUTO in each and form != dates.CLOCK) for each in fits)
        for value in () if do_all_fit else map(str.strip, values()):
            try:
                dates.read(value, form)
            except ValueError as error:
                line = self._lines_of(value)[0]
                if forced or (not in_digits and self.options.follows("normalised values")):
                    advice = "" if forced else " If the column holds no dates, name it in --categorical-columns."
                    raise self.report.error(
                        f"{shown(value)} in the column {shown(self.name)} {error}.{advice}", line
                    ) from None
                if not in_digits:
                    self._note(f"is not read as dates: {shown(value)} {error}", line)
                return None
        kind = (
            "times of day" if form == dates.CLOCK else "dates" if form == dates.AUTO else f"dates in the order {form}"
        )
        if not forced:
            self._note(f"is read as {kind}; {'--numeric-columns' if in_digits else '--categorical-columns'} overrides")
        return form

    def _units(self, surely_numbers: bool) -> dict[str, str]:
        may_have_one = surely_numbers or any(map(units.split, evenly(self._values, SAMPLE_ROWS)))
        return units.of_column(self._present, surely_numbers) if may_have_one else {}

    def _is_free_text(self) -> bool:
        """Return whether the values are phrases that seldom repeat, so that new rows will bring new ones."""
        counts = self.column.sizes()[self._is_filled]
        if len(counts) < categories.FEWEST_TO_TELL or np.count_nonzero(counts == 1) < _NEW_VALUES * counts.sum():
            return False
        sample = [value for value in evenly(self._values, SAMPLE_ROWS) if not numerals.is_number(value)]
        if len(sample) < min(len(counts), SAMPLE_ROWS) / 4 or label_checks.mean_words(sample) < _FEWEST_WORDS:
            return False
        self._note("is read as free text; --categorical-columns overrides")
        return True

    def _is_id(self) -> bool:
        """Return whether each row has its own value, and the column is named like an id, counts rows or has words."""
        name, values, rows = self.name, self._values, len(self.column)
        if name.lower() == "id" and len(values) > rows / 2:
            return True
        is_named = names.ID.search(name) or (self.table.named and name == names.by_position(0))
        if len(values) < 0.95 * rows or (self._plain_numbers and not is_named and self.index):
            return False
        sample = [value.strip() for value in evenly(values, SAMPLE_ROWS)]
        words = (
            sum(not numerals.is_number(each) and not _WITH_UNIT.fullmatch(each) for each in sample) > len(sample) / 2
        )
        if is_named and (words or all(map(str.isdigit, sample))):
            return True
        width = len(sample[0]) if self.options.follows("feature kinds") else 0  # 001, 002, ...
        steps = evenly(range(len(values)), SAMPLE_ROWS)
        counting = any(sample == [str(start + step).zfill(width) for step in steps] for start in (0, 1))
        return rows >= categories.FEWEST_TO_TELL and (
            words or (counting and not self.index and len(self.table.names) > 2)
        )

    def _are_codes(self) -> bool:
        if not categories.are_codes(self._counts):
            return False
        if names.QUANTITY.search(self.name):
            self.report.note(
                f"The leading zeros in {shown(self.name)} are read as padding; --categorical-columns overrides"
            )
            return False
        self._note("has leading zeros, so it holds categories; --numeric-columns overrides")
        return True

    def _has_one_unit(self, found: Mapping[str, str], forced: bool) -> bool:
        """Return whether all the values are numbers in the first unit that was `found`.

        If not, a few pass for categories.
        """
        unit, first = next(iter(found.items()))
        numbers = {value: units.bare(value, unit) for value in self._present}
        strays = [value for value, number in numbers.items() if not (numerals.is_number(number) or number == "-")]
        if units.is_multiple(unit):  # 800 beside 1.2k
            strays += [value for value, number in numbers.items() if value == number and value != "0"]
        if not strays:
            self._note(f"is read as numbers in {shown(unit)}; --categorical-columns overrides")
            return True
        stray, line = shown(strays[0]), self._lines_of(strays[0])[0]
        if forced or len(numbers) > categories.FEWEST_TO_TELL:
            raise self.report.error(
                f"the column {shown(self.name)} holds numbers in {shown(unit)} such as {shown(first)}, but {stray} is "
                f"not one. Write them all in one unit, {_OR_BY_FLAG}",
                line,
            )
        self._note(f"is read as categories, since {stray} is no number in {shown(unit)}", line)
        return False

    def _is_numeric(self) -> bool:
        present = self._present
        words = {value: count for value, count in present.items() if not numerals.is_number(value)}
        if not words:
            return bool(present)
        share = sum(words.values()) / sum(present.values())
        if share > 0.5 or (self.options.follows("normalised values") and are_booleans(present)):
            return False
        stray = next(iter(words))
        scale = len(present) <= 10 and min(words.values()) > 1 and share > 0.05  # such as 1, 2, 3 and "more"
        codes = len(words) > 3 and share > 0.1 and not all(_WITH_UNIT.fullmatch(value) for value in words)
        if not scale and not codes:
            raise self.report.error(
                f"the column {shown(self.name)} holds numbers, but {shown(stray)} is not one. "
                f"Fix or empty the cell, {_OR_BY_FLAG}",
                self._lines_of(stray)[0],
            )
        lines = self.lines.of_value(self.column, lambda value: value.strip() in words)
        self._note(f"is read as categories, for its words such as {shown(stray)}", *lines)
        return False
