"""CSV that a spreadsheet opens as it is meant."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

ENCODING = "utf-8-sig"  # without the mark, Excel takes the system's code page
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def write_rows(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """`file` is open with `newline=""`."""
    csv.writer(file).writerows([as_text(each) if isinstance(each, str) else each for each in row] for row in rows)


def as_text(cell: str) -> str:
    """An apostrophe goes before what would be run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
