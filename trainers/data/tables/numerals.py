"""Numbers as people write them, to text that `float` reads."""

import re
import unicodedata

from trainers.data.cells import Number
from trainers.data.values import MISSING_NUMBER

FLOAT32_MAX = 3.4028234e38
# In the syntax of RE2: numbers that are read as they stand, and fit a float32. Most cells are such.
WHOLE = r"-?[0-9]{1,30}"
_FRACTION = r"-?[0-9]{1,9}(MARK[0-9]+)?[eE](-[0-9]{1,3}|\+?0?[012]?[0-9])|-?[0-9]{1,30}MARK[0-9]+"
PLAIN = {"point": f"{WHOLE}|{_FRACTION.replace('MARK', '[.]')}", "comma": f"{WHOLE}|{_FRACTION.replace('MARK', ',')}"}
_INFINITY = re.compile(r"([-+−]?)(?:inf|infinity|∞|1\.#inf)", re.IGNORECASE)


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?", re.ASCII)


_WITH_POINT, _WITH_COMMA = _pattern(".", ","), _pattern(",", ".")
_PLAIN_FRACTION = re.compile(r"-?\d+\.(?!\d{3}\Z)\d+", re.ASCII)  # most cells, and much faster to tell
_ACCOUNTING = re.compile(r"\(([\d., ]+)\)|([\d., ]+)-")  # two ways to write a negative number
_FROM_POINT, _FROM_COMMA = str.maketrans("", "", ", '’"), str.maketrans(",", ".", ". '’")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING_NUMBER


def infinity(cell: str) -> str | None:
    """Return "inf" or "-inf" for a cell that spells an infinity, or else None."""
    found = _INFINITY.fullmatch(cell.strip())
    return found and ("inf" if found[1] in "+" else "-inf")


def is_number(cell: str) -> bool:
    return readings(cell) != (None, None)


def readings(cell: str) -> tuple[str | None, str | None]:
    """Return the number if the decimal mark is a point, and if it is a comma. None where it is no number."""
    if isinstance(cell, Number):  # perhaps as a sheet shows it, such as (1,234.50)
        return (number := readings(str(cell))[0]), number
    if cell.isascii() and cell.isdigit():
        return cell, cell
    if _PLAIN_FRACTION.fullmatch(cell):
        return cell, None
    text = (cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")).strip()
    if text.endswith((")", "-")) and (negative := _ACCOUNTING.fullmatch(text)):
        text = "-" + (negative[1] or negative[2])
    return (
        text.translate(_FROM_POINT) if _WITH_POINT.fullmatch(text) else None,
        text.translate(_FROM_COMMA) if _WITH_COMMA.fullmatch(text) else None,
    )


def mark_of(cell: str) -> str | None:
    """Return the decimal mark of a number that can be read in one way only."""
    with_point, with_comma = readings(cell)
    return None if bool(with_point) == bool(with_comma) else "point" if with_point else "comma"


def read(cell: str, mark: str | None, semicolons: bool = False) -> str | None:
    """Return the number, or None for a missing one. The ValueError for anything else says what is wrong with it."""
    with_point, with_comma = readings(cell)
    if with_point is None and with_comma is None:
        if is_missing(cell) or infinity(cell):
            return infinity(cell)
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
