"""Numbers as people write them, to text that `float` reads."""

import re
import unicodedata
from collections.abc import Iterable

from trainers.data.cells import Number

FLOAT32_MAX = 3.4028234e38
# "None" or "-" can be a category, but never a number.
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"})
_MISSING_NUMBER = MISSING | {"none", "nil", "missing", "n.a.", "-", "--", "–", "—", ".", "\\n", "-nan", "缺失"}
_SPREADSHEET_ERRORS = {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?", re.ASCII)


_WITH_POINT, _WITH_COMMA = _pattern(".", ","), _pattern(",", ".")
_PLAIN_FRACTION = re.compile(r"-?\d+\.(?!\d{3}\Z)\d+", re.ASCII)  # most cells, and much faster to tell
_ACCOUNTING = re.compile(r"\(([\d., ]+)\)|([\d., ]+)-")  # two ways to write a negative number
_FROM_POINT, _FROM_COMMA = str.maketrans("", "", ", '’"), str.maketrans(",", ".", ". '’")


def is_missing(cell: str) -> bool:
    word = cell.strip().lower()
    return word in _MISSING_NUMBER or word in _SPREADSHEET_ERRORS


def is_number(cell: str) -> bool:
    return readings(cell) != (None, None)


def readings(cell: str) -> tuple[str | None, str | None]:
    """The number if the decimal mark is a point, and if it is a comma. None where it is no number."""
    if isinstance(cell, Number) or (cell.isascii() and cell.isdigit()):
        return str(cell), str(cell)
    if _PLAIN_FRACTION.fullmatch(cell):
        return cell, None
    text = (cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")).strip()
    if text.endswith((")", "-")) and (negative := _ACCOUNTING.fullmatch(text)):
        text = "-" + (negative[1] or negative[2])
    return (
        text.translate(_FROM_POINT) if _WITH_POINT.fullmatch(text) else None,
        text.translate(_FROM_COMMA) if _WITH_COMMA.fullmatch(text) else None,
    )


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of most of the numbers that can be read in one way only. None if there is no such number."""
    points = commas = 0
    for cell in cells:
        with_point, with_comma = readings(cell)
        points += with_point is not None and with_comma is None
        commas += with_comma is not None and with_point is None
    return None if not points + commas else "point" if points >= commas else "comma"


def read(cell: str, mark: str | None, semicolons: bool = False) -> str | None:
    """The number, or None for a missing one. The ValueError for anything else says what is wrong with it."""
    with_point, with_comma = readings(cell)
    if with_point is None and with_comma is None:
        if is_missing(cell):
            return None
        raise ValueError("is not a number. Fix it, or leave the cell empty")
    if mark is not None:
        number = with_point if mark == "point" else with_comma
    elif with_point and with_comma and with_point != with_comma and (semicolons or "," in cell):
        raise ValueError(f"could be {with_point} or {with_comma}. Give --decimal point or --decimal comma")
    else:
        number = with_point or with_comma
    if number is None:
        raise ValueError(f"does not fit the file's decimal {mark}. Fix it, or check --decimal")
    if not abs(float(number)) <= FLOAT32_MAX:
        raise ValueError(f"is beyond the largest number that a model takes, {FLOAT32_MAX:.1e}. Fix or rescale it")
    return number
