"""CSV and TSV to rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

from trainers.config.reading import FileOptions
from trainers.data import limits
from trainers.data import names as column_names
from trainers.data.cells import SAMPLE_ROWS, Row, fold_name
from trainers.data.formats.files import TOO_LONG, TextFile
from trainers.data.report import Report

# On a tie the earlier wins: a comma in every row is often inside a text or a number, a tab seldom is.
_FORMATS = {"\t": "TSV", ";": "CSV with semicolons", ",": "CSV", "|": "CSV with bars"}
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[ \t]*(\r|\n)', re.IGNORECASE)
_R_HEADER = re.compile(r'"[^"\n]*"( "[^"\n]*")+\r?\n')  # write.table parts the cells by spaces
QUOTED = re.compile(r' *"[^"]*(?:""[^"]*)*"\s*')


def delimiter_of(file: TextFile, options: FileOptions) -> str:
    if options.delimiter or options.format == "tsv":
        return options.delimiter or "\t"
    if (hint := _EXCEL_HINT.match(file.head)) and hint[1] in _FORMATS:
        return hint[1]
    if _R_HEADER.match(file.head):
        return " "
    # Not csv.Sniffer: it gives up on title rows, and takes a comma in every text or number for the delimiter.
    lines = file.head_lines()[:SAMPLE_ROWS]
    fits = {delimiter: regularity(sample(lines, delimiter)) for delimiter in _FORMATS}
    fits["\t"] = max(fits["\t"], regularity([line.split("\t") for line in lines if line.strip()]))
    if max(fits.values()) < 0.5 and not fits[","]:  # a single column, with a semicolon here and there
        return ","
    return max(fits, key=fits.__getitem__)


def sample(lines: Sequence[str], delimiter: str, skip_spaces: bool = True) -> list[list[str]]:
    """Return the rows of some lines that are not empty, read leniently, to recognise a layout from."""
    rows = _leniently(lines, delimiter, skip_spaces)
    return [rows[0], *(row[1:] for row in rows[1:])] if _have_row_names(rows, lines, delimiter) else rows


def regularity(rows: Sequence[Sequence[str]]) -> float:
    """Return the share of rows that have the usual number of cells, where that is more than one."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values()) / len(rows) if widths else 0


def rows(file: TextFile, delimiter: str, options: FileOptions) -> Iterator[Row]:
    file.report.format.insert(0, _FORMATS.get(delimiter, f"CSV with {delimiter!r}"))
    head = file.head_lines()[:SAMPLE_ROWS]
    skips_spaces = is_padded(head, delimiter)
    lines = partial(_lines, file, delimiter, options.follows("tool layouts"))
    if delimiter == "\t" and _quotes_are_text(lines()):
        found: Iterator[Row] = (Row(number, line.rstrip("\r\n").split("\t")) for number, line in lines())
    else:
        found = _quoted_rows(lines(), delimiter, skips_spaces, file.report)
    if not _have_row_names(_leniently(head, delimiter, skips_spaces), head, delimiter):
        return found
    file.report.format.append("row names skipped")
    return chain(islice(found, 1), (Row(line, cells[1:]) for line, cells in found))


def _leniently(lines: Sequence[str], delimiter: str, skip_spaces: bool = True) -> list[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_CHARACTERS + 1))
    plain = (_with_doubled_quotes(line, delimiter).replace("\0", "") for line in lines)
    return [
        row for row in csv.reader(plain, delimiter=delimiter, skipinitialspace=skip_spaces) if any(map(str.strip, row))
    ]


def _have_row_names(rows: Sequence[Sequence[str]], lines: Sequence[str], delimiter: str) -> bool:
    """Return whether each row starts with a name that has no cell in the header, as R writes them."""
    body = rows[1:-1] or rows[1:]  # the last may be cut short
    if not body or len(rows[0]) < 2 or any(len(row) != len(rows[0]) + 1 for row in body):
        return False
    names = [row[0] for row in body]
    if len(set(names)) < max(len(names), 2) or not any(row[-1].strip() for row in body):
        return False
    if lines[0].startswith('"') and lines[1].startswith(f'"{names[0]}"'):
        return True
    # Without quotes, it may be a text with a comma, a decimal comma, or a last column without a name.
    if column_names.ID.search(rows[0][0]):
        return False
    if delimiter in "\t ":
        return all(map(str.isdigit, names)) or fold_name(rows[0][0]) not in column_names.KNOWN
    return names == [str(number + 1) for number in range(len(names))]


def _lines(file: TextFile, delimiter: str, repairs: bool) -> Iterator[tuple[int, str]]:
    for number, line in file.lines():
        if number == 1 and _EXCEL_HINT.match(line):
            yield number, "\n"
        elif repairs:  # files that were joined have a byte-order mark each
            yield number, _with_doubled_quotes(line.removeprefix("\ufeff"), delimiter)
        else:
            yield number, line


def _with_doubled_quotes(line: str, delimiter: str) -> str:
    """Turn R's backslash before a quote into a doubled quote, if the line can be read in no other way."""
    if '\\"' not in line or _is_row(line, delimiter, '""') or not _is_row(line, delimiter, r'\\"'):
        return line
    return line.replace('\\"', '""')


def _is_row(line: str, delimiter: str, inner_quote: str) -> bool:
    cell = rf'(?:"(?:{inner_quote}|(?!{inner_quote})[^"])*"|[^"{re.escape(delimiter)}]*)'
    return bool(re.fullmatch(rf"{cell}(?:{re.escape(delimiter)}{cell})*", line.rstrip("\r\n")))


def _quotes_are_text(lines: Iterable[tuple[int, str]]) -> bool:
    """Return whether quotes are ordinary characters.

    Many TSV files are written without quoting. They have a whole row on each line, and quotes that fit no rule.
    """
    widths: Counter[int] = Counter()
    stray = False
    for _, line in lines:
        if line.strip() and (widths or "\t" in line):  # titles come before the first tab
            widths[line.count("\t")] += 1
            if '"' in line and not stray:
                stray = any('"' in cell and not QUOTED.fullmatch(cell) for cell in line.split("\t"))
    return stray and len(widths) == 1


def is_padded(head: Sequence[str], delimiter: str) -> bool:
    """Return whether a space follows every delimiter, and so belongs to no text."""
    rows = _leniently(head, delimiter, skip_spaces=False)
    if delimiter == " ":
        return not (head and _R_HEADER.match(head[0]))  # R parts an empty cell by two spaces
    return all(cell[0] == " " for row in rows for cell in row[1:] if cell)


def _quoted_rows(lines: Iterable[tuple[int, str]], delimiter: str, skips_spaces: bool, report: Report) -> Iterator[Row]:
    start, length, quotes = 1, 0, 0  # of the record that is being read

    def checked_lines() -> Iterator[str]:
        nonlocal length, quotes
        for _, line in lines:
            length += len(line)
            if length > limits.RECORD_CHARACTERS:
                raise report.error(f"{TOO_LONG} A quote that is never closed has this effect too.", start)
            if '"' not in line:
                yield line
                continue
            quotes += line.count('"')
            bare = line.rstrip(" \r\n")
            yield bare if quotes % 2 == 0 and _ends_quoted_cell(bare, delimiter, length > len(line)) else line

    reader = csv.reader(checked_lines(), delimiter=delimiter, strict=True, skipinitialspace=skips_spaces)
    try:
        for cells in reader:
            yield Row(start, cells)
            start, length, quotes = reader.line_num + 1, 0, 0
    except csv.Error as error:
        raise report.error(
            f"the row is not valid CSV ({error}). A cell that opens with a quote must end with one, "
            "and double any quote inside.",
            start,
        ) from None


def _ends_quoted_cell(line: str, delimiter: str, continued: bool) -> bool:
    """Return whether the line ends in a closing quote.

    Spaces after a row's closing quote belong to no cell, but the strict parser would refuse them.
    """
    return line.endswith('"') and (continued or line.startswith('"') or f'{delimiter}"' in line.replace(' "', '"'))
