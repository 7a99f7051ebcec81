"""Cells as categories, and the columns that make poor ones."""

import re
from collections import Counter

from trainers.data import limits, names
from trainers.data.cells import Nested
from trainers.data.report import Report, shown
from trainers.data.tables import numerals
from trainers.data.values import MISSING

FEWEST_TO_TELL = 20  # rows; in fewer, values differ by chance


def read(written: str, decimal_commas: bool = False) -> str | None:
    """Return the category, or None for a missing one. The ValueError for anything else says what is wrong with it."""
    if isinstance(written, Nested):
        raise ValueError("is not a single value. Give one")
    value = written.strip()
    if value.lower() in ("true", "false"):  # Python, JSON and spreadsheets each spell these in their own way
        return value.lower()
    # pandas writes 1 as 1.0 once its column has a gap. Three zeros could be thousands.
    if (whole := re.fullmatch(r"(-?\d+)([.,])00?", value)) and (whole[2] == "." or decimal_commas):
        return whole[1]
    return None if value.lower() in MISSING else value


def are_codes(counts: Counter[str]) -> bool:
    """Return whether leading zeros belong to the values, as in postcodes.

    Fractions and signs show padded quantities.
    """
    padded = {value: count for value, count in counts.items() if re.fullmatch("0[0-9]+", value)}
    numbers = [value for value in counts if numerals.is_number(value)] if padded else []
    if not padded or not all(map(str.isdigit, numbers)):
        return False
    # One 05 among 4, 12 and 7 was merely typed that way.
    return min(map(len, numbers)) == min(map(len, padded)) or sum(padded.values()) > counts.total() / 20


def note_if_poor(name: str, counts: Counter[str], report: Report, guessed: bool) -> None:
    """Warn about a column of ids or other values that seldom repeat, since a model can memorise its rows."""
    if len(counts) > limits.CATEGORIES:
        report.note(f"The column {shown(name)} has {len(counts):,} categories, which are hashed")
    if guessed and counts.total() >= FEWEST_TO_TELL and len(counts) > counts.total() / 2:
        fault = "holds mostly distinct values"
    elif guessed and len(counts) > FEWEST_TO_TELL and names.ID.search(name):
        fault = "looks like ids"
    else:
        return
    report.note(
        f"The column {shown(name)} {fault}, and each of its {len(counts):,} values becomes a feature; "
        "--drop-columns leaves it out"
    )
