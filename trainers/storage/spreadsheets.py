"""Writes CSV whose cells a spreadsheet does not run as formulas, and reads such cells back."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

ENCODING = "utf-8-sig"  # without the mark, Excel takes the system's code page
# Spelt out, since \s is only ASCII in RE2.
_SPACE = "[\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"
# A formula that already starts with apostrophes gets one more. Otherwise '=a could stand for two texts.
_FORMULA = f"'*(?:[\t\r]|{_SPACE}*[-=+@\uff1d\uff0b\uff0d\uff20])"
_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
ESCAPED = f"^'({_FORMULA})"  # for Python and for Arrow's RE2: replace it with its group


def write_rows(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write the rows with their formulas escaped. `file` must be opened with `newline=""`."""
    csv.writer(file).writerows([escaped(each) if isinstance(each, str) else each for each in row] for row in rows)


def escaped(cell: str) -> str:
    """Return the cell, with an apostrophe in front if a spreadsheet would run it as a formula."""
    return f"'{cell}" if re.match(_FORMULA, cell) and not _NUMBER.fullmatch(cell) else cell


def unescaped(cell: str) -> str:
    """Return the cell without the apostrophe that `escaped` added. Any other apostrophe stays."""
    return cell[1:] if cell.startswith("'") and re.match(ESCAPED, cell) else cell
