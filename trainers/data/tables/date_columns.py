"""Recognises a column of dates or times, and how it is written."""

from collections.abc import Collection, Mapping

from trainers.data import names
from trainers.data.report import Report, shown
from trainers.data.tables import categories, dates, numerals
from trainers.utils.sampling import evenly

_SAMPLE = 100


def could_be(name: str, values: Collection[str]) -> bool:
    """By a sample of the column's different values."""
    sample = [value for value in evenly(list(values), _SAMPLE) if not dates.is_missing(value)]
    if sum(bool(dates.readings(value)) for value in sample) <= len(sample) / 2:
        return False
    if not all(map(numerals.is_number, sample)) or names.DATE.search(name):
        return True
    # Any ten digits are a Unix time, so only the name tells. But many numbers are not like 20240331 by chance.
    return len(sample[0]) in (8, 14) and len(values) >= categories.FEWEST_TO_TELL and not names.ID.search(name)


def form_of(name: str, lines: Mapping[str, int], order: str, forced: bool, report: Report) -> str | None:
    """The form for `dates.read`, or None for another kind of column. `lines` holds the first line of each value."""
    values = [value for value in lines if not dates.is_missing(value)]
    form, in_digits = _form(values, order), all(map(numerals.is_number, values))
    for value in values:
        try:
            dates.read(value, form)
        except ValueError as error:
            if forced:
                raise report.error(f"{shown(value)} in the column {shown(name)} {error}.", lines[value]) from None
            if not in_digits:
                report.note(f"The column {shown(name)} is not read as dates: {shown(value)} {error}", lines[value])
            return None
    kind = "times of day" if form == dates.CLOCK else "dates" if form == dates.AUTO else f"dates in the order {form}"
    override = "--numeric-columns" if in_digits else "--categorical-columns"
    if not forced:
        report.note(f"The column {shown(name)} is read as {kind}; {override} overrides")
    return form


def _form(values: list[str], order: str) -> str:
    """AUTO where the day and the month could swap."""
    fits = {frozenset(dates.readings(value)) for value in values}
    if fits <= {frozenset({dates.CLOCK}), frozenset()}:
        return dates.CLOCK if any(fits) else dates.AUTO
    open_to_doubt = [each for each in fits if each and each.isdisjoint((dates.AUTO, dates.CLOCK))]
    if order != dates.AUTO or not open_to_doubt:
        return order
    orders = dates.orders_of(open_to_doubt)
    # Where none fits all, the column mixes them. Either order then shows a value that is in the other.
    return orders[0] if len(orders) == 1 else dates.AUTO if orders else dates.DMY
