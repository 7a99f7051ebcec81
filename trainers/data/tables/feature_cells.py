"""Features as text that needs no further guess, each by its column's kind."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import filterfalse

import numpy as np

from trainers.config.reading import TableOptions
from trainers.data.cells import SAMPLE_ROWS, Nested, Row
from trainers.data.column import Column, Lines
from trainers.data.examples import Columns, Origin, Position, TableExample
from trainers.data.report import Report, shown
from trainers.data.tables import categories, columns, dates, numerals, units
from trainers.data.tables.rows import by_shape, texts_of, with_values
from trainers.data.values import spelling_of, truth

DECIMAL_COMMAS = "decimal commas"
_ENOUGH_NUMBERS = 100


class FeatureReader:
    """For one file. It looks at all the values first, since they settle the decimal mark and the order of dates."""

    def __init__(
        self, like: Columns, options: TableOptions, report: Report, semicolons: bool = False, advice: str = ""
    ) -> None:
        """`advice` takes the place of each error's own."""
        self._advice = advice
        self._like, self._options, self._report, self._semicolons = like, options, report, semicolons
        self._spelling, self._names, self._numeric = spelling_of(options), columns.inputs(like), set(like.numeric)
        self._marks: Counter[str | None] = Counter()
        self._forms: dict[str, set[dates.Forms]] = {name: set() for name in like.dates}
        self._bare: dict[str, list[float]] = {name: [] for name in like.units}  # a sample of the numbers without it

    def look_at_rows(self, rows: Sequence[Row]) -> None:
        """Gather evidence from rows whose cells are the model's inputs, in order. This needs no pyarrow."""
        for name, cells in zip(self._names, zip(*(row.cells for row in rows), strict=True), strict=False):
            values: Iterable[str] = dict.fromkeys(cells)
            if name in self._numeric and self._is_settled(name):
                values = filterfalse(re.compile(numerals.PLAIN["point"]).fullmatch, values)
            self._look_at(name, values)

    def look_at_column(self, name: str, column: Column[str]) -> None:
        if name in self._forms:
            self._forms[name] |= dates.forms_of_column(column, self._spelling.is_no_number)
        elif name in self._numeric:
            if self._is_settled(name):
                is_other = ~texts_of(column).matches(numerals.PLAIN["point"])
                column = column.take(np.flatnonzero(is_other[column.codes]))
            self._look_at(name, by_shape(column).values)

    def read_rows(self, rows: Sequence[Row]) -> Iterator[TableExample]:
        self._check_bare_numbers()
        is_plain = re.compile(numerals.WHOLE if self._mark == "comma" else self._plain_number).fullmatch
        known: dict[tuple[str, str, type], str | None] = {}

        def read(name: str, value: str, line: Position) -> str | None:
            if name in self._numeric and is_plain(value):
                return str(value)
            if (key := (name, value, type(value))) not in known:
                known[key] = self._read(name, value, lambda: line)
            return known[key]

        for line, cells in rows:
            yield TableExample(
                {name: read(name, value, line) for name, value in zip(self._names, cells, strict=True)},
                origin=Origin.of(line),
            )

    def read_column(self, name: str, column: Column[str], lines: Lines) -> Column[str | None]:
        self._check_bare_numbers()
        values = texts_of(column)
        others = ~values.matches(plain) if (plain := self._plain(name)) else np.ones(len(values), bool)
        if not others.any() and values.marks is None and self._mark != "comma":
            return Column(values, column.codes)
        places = np.flatnonzero(others)
        read = (
            self._read(name, value, partial(lambda code: lines.where(column.codes == code)[0], code))
            for code, value in zip(places.tolist(), values.take(places), strict=True)
        )
        with_points = values.sub(",", ".") if name in self._numeric and self._mark == "comma" else values
        return with_values(column, with_points.replaced(others, read))

    def _is_settled(self, name: str) -> bool:
        """Return whether more plain numbers would tell nothing new."""
        return name not in self._bare and self._marks["point"] >= _ENOUGH_NUMBERS

    def _look_at(self, name: str, values: Iterable[str]) -> None:
        if name in self._forms:
            self._forms[name] |= dates.forms_of(values)
        for value in values if name in self._numeric else ():
            number = units.bare(value, self._like.units.get(name))
            self._marks[numerals.mark_of(number)] += 1
            if name in self._bare and number is value and len(self._bare[name]) < SAMPLE_ROWS:
                self._bare[name] += [float(each) for each in numerals.readings(value) if each][:1]

    def _read(self, name: str, value: str, line: Callable[[], Position]) -> str | None:
        """Return the parsed value, or None if it is missing. `line` finds its position for an error message."""
        try:
            return self._readers[name](value)
        except ValueError as error:
            problem = f"{str(error).partition('. ')[0]}. {self._advice}" if self._advice else error
            raise self._report.error(f"{shown(value)} in the column {shown(name)} {problem}.", line()) from None

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark of most of the numbers that can be read in only one way."""
        points, commas = self._marks["point"], self._marks["comma"]
        mark = None if not points + commas else "point" if points >= commas else "comma"
        mark = mark if self._options.decimal == "auto" else self._options.decimal
        if mark == "comma" and DECIMAL_COMMAS not in self._report.format:
            self._report.format.append(DECIMAL_COMMAS)
        return mark

    @property
    def _point_may_group(self) -> bool:
        return self._semicolons or self._like.decimal_commas

    @property
    def _plain_number(self) -> str:
        is_open = self._mark is None and self._point_may_group
        return numerals.WHOLE if is_open else numerals.PLAIN[self._mark or "point"]

    def _plain(self, name: str) -> str | None:
        """Return a pattern for the cells of a column that need not be read one by one."""
        if name in self._forms and self._like.dates[name] != dates.CLOCK and all(self._forms[name]):  # no day is wrong
            return dates.PLAIN
        return self._plain_number if name in self._numeric else None

    @cached_property
    def _readers(self) -> dict[str, Callable[[str], str | None]]:
        return {
            **{name: partial(self._number, name) for name in self._like.numeric},
            **{name: partial(self._date, self._form(name)) for name in self._like.dates},
            **dict.fromkeys(self._like.categorical, self._category),
            **dict.fromkeys(self._like.texts, self._text),
        }

    def _check_bare_numbers(self) -> None:
        while self._bare:
            name, numbers = self._bare.popitem()
            unit, fractions = self._like.units[name], [each for each in numbers if 0 < abs(each) < 1]
            are_fractions = len(fractions) >= max(2, sum(each not in (0, 1) for each in numbers) / 2)
            if name in self._like.percentages and are_fractions:
                raise self._report.error(
                    f"the training data has {shown(name)} in %, and here {fractions[0]:g} could be {fractions[0]:g}% "
                    f"or {100 * fractions[0]:g}%. Write the values with their % sign."
                )
            if numbers:
                self._report.note(f"Bare numbers in {shown(name)} are taken to be in {shown(unit)}")

    def _form(self, name: str) -> str:
        """Return the order that these dates show, or else the flag's, or else the training file's."""
        trained, asked = self._like.dates[name], self._options.date_order
        usual = trained if trained == dates.CLOCK or asked == dates.AUTO else asked
        fits = dates.needing_an_order(self._forms[name])
        if (
            usual == dates.CLOCK
            or all(usual in each for each in fits)
            or not self._options.follows("normalised values")
        ):
            return usual
        if len(orders := dates.orders_of(fits)) != 1:  # where none fits all, either refuses a date of the other
            return dates.DMY if usual == dates.AUTO and not orders else usual
        self._report.note(f"The dates in {shown(name)} are read in the order {orders[0]}, the only one that fits all")
        return orders[0]

    def _number(self, name: str, written: str) -> str | None:
        if self._spelling.is_no_number(written):
            return None
        if name in self._like.booleans and not numerals.is_number(written) and (side := truth(written)) is not None:
            return str(int(side))
        return units.read(written, self._like.units.get(name), self._mark, self._point_may_group)

    def _date(self, form: str, written: str) -> str | None:
        moment = None if self._spelling.is_no_number(written) else dates.read(written, form)
        return dates.without_zone(moment) if moment and not self._options.follows("normalised values") else moment

    def _category(self, written: str) -> str | None:
        category = categories.read(written, self._semicolons)
        return None if self._spelling.is_no_value(written) else category

    def _text(self, written: str) -> str | None:
        if isinstance(written, Nested):
            raise ValueError("is not a single value. Give one")
        return None if self._spelling.is_no_value(written) else written.strip()
