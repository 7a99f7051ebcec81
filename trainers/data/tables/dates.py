"""Recognises dates and times as people write them, and converts them to ISO 8601 with their zone's offset."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import filterfalse

from trainers.data import names
from trainers.data.column import Column
from trainers.data.tables import categories, numerals
from trainers.data.tables.rows import texts_of
from trainers.utils.sequences import evenly

# How a column is written: the order of a date such as 03/04/05, AUTO if it has none such, or CLOCK for times alone.
DMY, MDY, YMD, AUTO, CLOCK = "dmy", "mdy", "ymd", "auto", "time"
EPOCH = datetime(1970, 1, 1)
PLAIN = r"[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}( ([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9])?"  # as `read` writes them

_LONGEST = 80  # characters
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {short: number for number, name in enumerate(_MONTHS.split(), 1) for short in (name, name[:3])} | {"sept": 9}
_TIME = re.compile(
    r"(?:(?<=\d)t|(?<=\d{4}):|\bat |(上午|下午|早上|晚上|凌晨|中午) ?|(?<!\d))"
    r"(\d\d?)(?:[:时時点](\d\d?)分?(?::?(\d\d?)(?:[.,]\d+)?秒?)?(?!\d)|[时時点]|(?= ?[ap]\.?m\b))"
    r" ?(?:([ap])\.?m\b\.?)? ?(z\b|utc|gmt|[a-z]{1,3}[sd]t\b|cet\b)? ?(?:([+-]\d\d?)(?::?(\d\d))?)?(?: \(.*\))?",
    re.ASCII,
)
# Hours from UTC. A name that several zones share, such as CST or IST, tells none.
_ZONES = {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "bst": 1, "cet": 1, "cest": 2, "eest": 3}
_ZONES |= {"jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13}
_ISO = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d:\d\d)(?:\.\d+)?(?:Z|([+-]\d\d):(\d\d))?)?", re.ASCII
)  # most cells
_OFFSET = re.compile(r"(?<=:\d\d)[+-]\d\d:\d\d$")
_WEEKDAY = re.compile(
    r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b|\(?(?:星期|周)[一二三四五六日天]\)?",
    re.ASCII,
)
_ORDINAL = re.compile(r"(?<=[0-9])(?:st|nd|rd|th)\b|\bof\b", re.ASCII)
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:[t _]?(\d\d)(\d\d)(\d\d)z?)?", re.ASCII)
_UNIX = re.compile(r"(\d{9,10})(?:(?:\d{3}){0,3}|\.\d+)", re.ASCII)  # seconds, or any thousandth of them
_YEAR_FIRST = re.compile(
    r"(\d{4}|\d\d(?= ?年))(?: ?[-/年] ?|\.(?=\d+\.))(\d\d?)(?: ?[-/.月] ?(\d\d?) ?[日号]?| ?月)?", re.ASCII
)
_ANY_ORDER = re.compile(
    r"(\d\d?)[-/](\d\d?)[-/](\d{4}|\d\d)|(\d\d?)\. ?(\d\d?)\. ?(\d{4})|(\d\d)\.(\d\d)\.(\d\d)", re.ASCII
)
_WORDS_AND_NUMBERS = re.compile(r"[a-z0-9 ,./-]+")
_NO_DATE = "is not a date. Write it as 2024-03-31, or leave the cell empty"

Forms = frozenset[str]  # those that a date fits
_SAMPLE = 100


def is_missing(cell: str) -> bool:
    return numerals.is_missing(cell) or cell.strip().lower() in ("nat", "0000-00-00", "0000-00-00 00:00:00")


def read(cell: str, form: str) -> str | None:
    """Return the date in ISO 8601, or None if it is missing. Raise a ValueError that explains any other cell."""
    if is_missing(cell):
        return None
    found = readings(cell)
    if form == CLOCK:
        if CLOCK not in found:
            raise ValueError("is not a time of day. Write it as 14:30, or leave the cell empty")
        return found[CLOCK]
    if AUTO in found or form in found:
        return found.get(AUTO) or found[form]
    if not (orders := orders_of([found])):
        raise ValueError(_NO_DATE)
    if form != AUTO:
        raise ValueError(f"does not fit the order {form}. Fix it, or check --date-order")
    if len({found[order] for order in orders}) > 1:
        raise ValueError(f"could be {found[DMY]} or {found[MDY]}. Give --date-order dmy or --date-order mdy")
    return found[orders[0]]


def without_zone(moment: str) -> str:
    return _OFFSET.sub("", moment)


def orders_of(all_readings: Collection[Collection[str]]) -> list[str]:
    """Return the orders that fit every date. A short year is taken to come first only if nothing else fits."""
    fitting = [order for order in (DMY, MDY, YMD) if all(order in each for each in all_readings)]
    return [order for order in fitting if order != YMD] or fitting


def readings(cell: str) -> dict[str, str]:
    """Return what the cell stands for, in each form that it fits.

    A date that has one reading in all of them is under AUTO.
    """
    if iso := _ISO.fullmatch(cell):
        with suppress(ValueError):
            datetime.fromisoformat(written := " ".join(filter(None, iso.group(1, 2))))
            return {AUTO: written + (_offset(None, iso[3], iso[4]) if iso[3] else "")}
    text = " ".join(unicodedata.normalize("NFKC", cell).lower().split()) if len(cell) <= _LONGEST else ""
    if compact := _COMPACT.fullmatch(text):
        text = "{}-{}-{}".format(*compact.groups()) + (" {3}:{4}:{5}".format(*compact.groups()) if compact[4] else "")
    elif unix := _UNIX.fullmatch(text):
        return {AUTO: (EPOCH + timedelta(seconds=int(unix[1]))).isoformat(" ")}
    clock = offset = ""
    if found := _TIME.search(text):
        if not (clock := _clock(*found.groups()[:5])):
            return {}
        offset = _offset(*found.groups()[5:])
        text = f"{text[: found.start()]} {text[found.end() :]}"
    days = _valid_days(text)
    if days is None:
        return {CLOCK: clock} if clock else {}
    return {form: f"{day} {clock}{offset}".strip() for form, day in days}


@lru_cache(1 << 12)  # a day comes again with each of its times
def _valid_days(text: str) -> list[tuple[str, date]] | None:
    """Return each valid reading with its form, or None if the text has at most a weekday."""
    if not (text := _ORDINAL.sub("", _WEEKDAY.sub("", text)).strip(" ,.")):
        return None
    valid = []
    for form, (year, month, day) in _days(text).items():
        century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # as POSIX has it
        with suppress(ValueError):
            valid.append((form, date(century + int(year), int(month), int(day))))
    return valid


def _clock(period: str | None, hours: str, minutes: str | None, seconds: str | None, half: str | None) -> str:
    hour = int(hours)
    if half == "p" or period in ("下午", "晚上") or (period == "中午" and hour < 3):
        hour += 12 * (hour < 12)
    elif hour == 12 and (half == "a" or period in ("上午", "凌晨")):
        hour = 0
    try:
        return time(hour, int(minutes or 0), int(seconds or 0)).isoformat()
    except ValueError:
        return ""


def _offset(zone: str | None, hours: str | None, minutes: str | None) -> str:
    """Return the offset as in +08:00, or an empty string for UTC. A time without a zone is taken as UTC."""
    hours, minutes = hours or f"{_ZONES.get(zone or '', 0):+}", minutes or "00"
    if abs(int(hours)) > 14 or int(minutes) > 59 or not (int(hours) or int(minutes)):
        return ""
    return f"{hours[0]}{hours[1:]:0>2}:{minutes}"


def _days(text: str) -> dict[str, tuple[str, str, str]]:
    """Return the year, the month and the day, by form."""
    if found := _YEAR_FIRST.fullmatch(text):
        return {AUTO: (found[1], found[2], found[3] or "1")}
    if found := _ANY_ORDER.fullmatch(text):
        first, second, third = filter(None, found.groups())
        short_year_first = {YMD: (first, second, third)} if len(first) == len(third) == 2 else {}
        return {DMY: (third, second, first), MDY: (third, first, second), **short_year_first}
    words, numbers = re.findall("[a-z]+", text), re.findall("[0-9]+", text)
    if not _WORDS_AND_NUMBERS.fullmatch(text) or len(words) != 1 or words[0] not in _MONTH:
        return {}
    month, lengths = str(_MONTH[words[0]]), [len(number) for number in numbers]
    if lengths in ([4], [4, 1], [4, 2]):
        return {AUTO: (numbers[0], month, (*numbers, "1")[1])}
    return {AUTO: (numbers[1], month, numbers[0])} if lengths in ([1, 2], [2, 2], [1, 4], [2, 4]) else {}


def could_be_dates(name: str, values: Sequence[str]) -> bool:
    """Return whether a sample of the column's distinct values looks like dates."""
    sample = [value for value in map(str.strip, evenly(values, _SAMPLE)) if not is_missing(value)]
    # Any ten digits are a Unix time, so only the name tells. But many numbers are not like 20240331 by chance.
    is_compact = bool(sample) and len(sample[0]) in (8, 14) and len(values) >= categories.FEWEST_TO_TELL
    may_be_digits = names.DATE.search(name) or (is_compact and not names.ID.search(name))
    if not may_be_digits and all(map(numerals.is_number, sample)):
        return False
    return sum(bool(readings(value)) for value in sample) > len(sample) / 2


def forms_of(values: Iterable[str]) -> set[Forms]:
    return {frozenset(readings(value)) for value in values}


def forms_of_column(column: Column[str], is_missing: Callable[[str], bool]) -> set[Forms]:
    """Return the forms that the column's dates fit. Each day is read once, whatever times follow it."""
    days = texts_of(column).sub(r"([0-9])[ T][0-9]{1,2}:[0-9:]+(\.[0-9]+)?($|[ Z+-])", r"\1 1:00\3").as_column()
    return forms_of(filterfalse(is_missing, days.values))


def needing_an_order(fits: Collection[Forms]) -> list[Forms]:
    """Return the forms of those dates that, like 03/04/05, are read by an order of day, month and year."""
    return [each for each in fits if each and each.isdisjoint((AUTO, CLOCK))]


def share_an_order(fits: Collection[Forms]) -> bool:
    """Return whether one order fits them all."""
    return bool(orders_of(needing_an_order(fits)))


def choose_form(fits: Collection[Forms], order: str = AUTO) -> str:
    """Return the form to pass to `read`. It is AUTO if no date shows whether the day or the month comes first."""
    if set(fits) <= {frozenset({CLOCK}), frozenset()}:
        return CLOCK if any(fits) else AUTO
    open_to_doubt = needing_an_order(fits)
    orders = orders_of(open_to_doubt)
    if not open_to_doubt or (order != AUTO and (len(orders) != 1 or all(order in each for each in open_to_doubt))):
        return order
    # Where none fits all, the column mixes them. Either order then shows a value that is in the other.
    return orders[0] if len(orders) == 1 else AUTO if orders else DMY
