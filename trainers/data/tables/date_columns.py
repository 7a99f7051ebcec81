"""Recognises a column of dates or times, and how it is written."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import filterfalse

from trainers.data import names
from trainers.data.column import Column
from trainers.data.tables import categories, dates, numerals
from trainers.data.tables.rows import texts_of
from trainers.utils.sampling import evenly

Forms = frozenset[str]  # those that a date fits
_SAMPLE = 100


def could_be(name: str, values: Sequence[str]) -> bool:
    """Return whether a sample of the column's distinct values looks like dates."""
    sample = [value for value in map(str.strip, evenly(values, _SAMPLE)) if not dates.is_missing(value)]
    # Any ten digits are a Unix time, so only the name tells. But many numbers are not like 20240331 by chance.
    is_compact = bool(sample) and len(sample[0]) in (8, 14) and len(values) >= categories.FEWEST_TO_TELL
    may_be_digits = names.DATE.search(name) or (is_compact and not names.ID.search(name))
    if not may_be_digits and all(map(numerals.is_number, sample)):
        return False
    return sum(bool(dates.readings(value)) for value in sample) > len(sample) / 2


def forms_of(values: Iterable[str]) -> set[Forms]:
    return {frozenset(dates.readings(value)) for value in values}


def forms_of_column(column: Column[str], is_missing: Callable[[str], bool]) -> set[Forms]:
    """Return the forms that the column's dates fit. Each day is read once, whatever times follow it."""
    days = texts_of(column).sub(r"([0-9])[ T][0-9]{1,2}:[0-9:]+(\.[0-9]+)?($|[ Z+-])", r"\1 1:00\3").as_column()
    return forms_of(filterfalse(is_missing, days.values))


def agree(fits: Collection[Forms]) -> bool:
    """Return whether one order fits them all."""
    return bool(dates.orders_of([each for each in fits if each.isdisjoint((dates.AUTO, dates.CLOCK))]))


def form(fits: Collection[Forms], order: str = dates.AUTO) -> str:
    """Return the form to pass to `read`. It is AUTO if no date shows whether the day or the month comes first."""
    if set(fits) <= {frozenset({dates.CLOCK}), frozenset()}:
        return dates.CLOCK if any(fits) else dates.AUTO
    open_to_doubt = [each for each in fits if each and each.isdisjoint((dates.AUTO, dates.CLOCK))]
    orders = dates.orders_of(open_to_doubt)
    if not open_to_doubt or (
        order != dates.AUTO and (len(orders) != 1 or all(order in each for each in open_to_doubt))
    ):
        return order
    # Where none fits all, the column mixes them. Either order then shows a value that is in the other.
    return orders[0] if len(orders) == 1 else dates.AUTO if orders else dates.DMY
