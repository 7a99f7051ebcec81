"""A row's features as text that needs no further guess, each by its column's kind."""

from collections.abc import Callable, Sequence
from functools import partial

from trainers.config.reading import TableOptions
from trainers.data.cells import Nested, Row
from trainers.data.examples import Columns
from trainers.data.report import shown
from trainers.data.tables import categories, columns, dates, numerals, units
from trainers.data.tables.table import Table

Cells = dict[str, str | None]
DECIMAL_COMMAS = "decimal commas"


def cell_reader(
    table: Table, sample: Sequence[Row], like: Columns, places: Sequence[int], options: TableOptions
) -> Callable[[Row], Cells]:
    """Settles the decimal mark on `sample`. `places` are those of the inputs, in training order."""
    place_of = dict(zip(columns.inputs(like), places, strict=True))
    mark = _decimal_mark(sample, like, place_of) if options.decimal == "auto" else options.decimal
    if mark == "comma" and DECIMAL_COMMAS not in table.report.format:
        table.report.format.append(DECIMAL_COMMAS)
    for name, index in place_of.items():
        if name in like.units and any(numerals.is_number(row.cells[index]) for row in sample):
            table.report.note(f"Bare numbers in {shown(name)} are taken to be in {shown(like.units[name])}")

    number = partial(units.read, mark=mark, semicolons=table.semicolons or like.decimal_commas)
    readers: dict[str, Callable[[str], str | None]] = {
        **{name: partial(number, unit=like.units.get(name)) for name in like.numeric},
        **{name: partial(dates.read, form=_form(form, options)) for name, form in like.dates.items()},
        **dict.fromkeys(like.categorical, partial(categories.read, decimal_commas=table.semicolons)),
        **dict.fromkeys(like.texts, _text),
    }

    def cells_of(row: Row) -> Cells:
        cells: Cells = {}
        for name, index in place_of.items():
            written = row.cells[index]
            try:
                cells[name] = readers[name](written)
            except ValueError as error:
                raise table.report.error(f"{shown(written)} in the column {shown(name)} {error}.", row.line) from None
        return cells

    return cells_of


def _decimal_mark(sample: Sequence[Row], like: Columns, place_of: dict[str, int]) -> str | None:
    """Each different number counts once in its column."""
    return numerals.decimal_mark(
        units.bare(written, like.units.get(name))
        for name in like.numeric
        for written in {row.cells[place_of[name]] for row in sample}
    )


def _form(trained: str, options: TableOptions) -> str:
    return trained if trained == dates.CLOCK or options.date_order == dates.AUTO else options.date_order


def _text(written: str) -> str | None:
    if isinstance(written, Nested):
        raise ValueError("is not a single value. Give one")
    return None if written.strip().lower() in numerals.MISSING else written.strip()
