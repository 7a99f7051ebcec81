"""The rows of an xlsx sheet, with their cells as they are shown.

openpyxl finds the parts of the file. Its own cells do not tell an unsaved formula from an empty one, and it spoils
escaped text, so the cells are read here.
"""

import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from functools import cache, partial
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, fromstring, iterparse

from trainers.config.reading import FileOptions
from trainers.data.cells import HEADER_ROWS, SAMPLE_ROWS, pick
from trainers.data.formats.files import check_unpacked, size
from trainers.data.formats.merged_cells import Cells, Rows, merged_ranges, unmerged
from trainers.data.formats.number_formats import NumberFormat
from trainers.data.report import Report, listed, shown
from trainers.utils.errors import InputError

_MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_ROW, _CELL, _VALUE, _FORMULA, _INLINE, _TEXT, _RUN = (_MAIN + tag for tag in ("row", "c", "v", "f", "is", "t", "r"))
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
# Where openpyxl's list has a mistake or nothing. What Excel shows for these dates depends on the computer's language.
_BUILT_IN = {
    44: '"$"#,##0.00;"$"(#,##0.00)',
    47: "mm:ss.0",
    **dict.fromkeys((*range(27, 32), 36, *range(50, 55), 57, 58), "yyyy-mm-dd"),
    **dict.fromkeys(range(32, 36), "h:mm:ss"),
    **dict.fromkeys((55, 56), "[<1]h:mm:ss;yyyy-mm-dd"),
}

_LAST_ROW = 1 << 20  # of any sheet that a spreadsheet can write
_WIDEST_GAP = 1000  # empty columns within a table


class Sheet(NamedTuple):
    title: str
    visible: bool
    rows: Callable[[], Rows]
    # The columns whose formulas have no saved values, as far as `rows` has read, each with its first such row.
    unsaved: dict[int, int]


class Workbook:
    def __init__(self, file: IO[bytes]) -> None:
        from openpyxl.reader.excel import ExcelReader
        from openpyxl.utils import column_index_from_string
        from openpyxl.xml.constants import SHARED_STRINGS

        self._reader = reader = ExcelReader(file, read_only=True, keep_links=False)
        reader.read_manifest()
        reader.read_workbook()
        self._column = cache(column_index_from_string)
        part = reader.package.find(SHARED_STRINGS)
        self._strings = [_text(item) for item in self._elements(part.PartName[1:], _MAIN + "si")] if part else []
        self._formats = self._number_formats()
        settings = fromstring(reader.archive.read(reader.parser.workbook_part_name)).find(_MAIN + "calcPr")
        self._asks_to_compute = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")

    def close(self) -> None:
        self._reader.archive.close()

    def sheets(self) -> list[Sheet]:
        found = []
        for sheet, link in self._reader.parser.find_sheets():
            if link.target in self._reader.valid_files and "chartsheet" not in link.Type:
                unsaved: dict[int, int] = {}
                rows = partial(self._shown_rows, link.target, unsaved)
                found.append(Sheet(sheet.name, sheet.state == "visible", rows, unsaved))
        return found

    def _elements(self, path: str, tag: str) -> Iterator[Element]:
        with self._reader.archive.open(path) as part:
            for _, element in iterparse(part):
                if element.tag == tag:
                    yield element
                    element.clear()

    def _number_formats(self) -> dict[str, NumberFormat]:
        """Return the number format of each cell style, by the style's number."""
        from openpyxl.styles.numbers import BUILTIN_FORMATS
        from openpyxl.xml.constants import ARC_STYLE

        if ARC_STYLE not in self._reader.valid_files:
            return {}
        styles = fromstring(self._reader.archive.read(ARC_STYLE))
        codes = BUILTIN_FORMATS | _BUILT_IN
        for each in styles.iterfind(f"{_MAIN}numFmts/*"):
            codes[int(each.attrib["numFmtId"])] = each.get("formatCode", "")
        parsed = cache(partial(NumberFormat, from_1904=self._reader.wb.epoch.year == 1904))
        used = (int(each.get("numFmtId", 0)) for each in styles.iterfind(f"{_MAIN}cellXfs/{_MAIN}xf"))
        return {str(index): parsed(codes.get(number, "")) for index, number in enumerate(used)}

    def _shown_rows(self, path: str, unsaved: dict[int, int]) -> Rows:
        with self._reader.archive.open(path) as part:
            ranges = merged_ranges(part)
        unsaved.clear()
        return unmerged(self._rows(path, unsaved), ranges)

    def _rows(self, path: str, unsaved: dict[int, int]) -> Rows:
        number, general = 0, NumberFormat("General")
        zeros: dict[int, int] = {}  # the first row of each column whose formulas all give 0, and 0 for the others
        for row in self._elements(path, _ROW):
            number, column, cells = int(float(row.get("r", number + 1))), 0, {}
            for cell in row.iter(_CELL):
                place = cell.get("r")
                column = self._column(place.rstrip("0123456789")) if place else column + 1
                if not len(cell):
                    continue
                kind, stored = cell.get("t", "n"), cell.findtext(_VALUE)
                if cell.find(_FORMULA) is not None:
                    if not stored and (stored is None or kind != "str") and cell.find(_INLINE) is None:
                        unsaved.setdefault(column, number)
                    zeros[column] = zeros.get(column, number) if stored == "0" else 0
                if shown := self._shown(cell, kind, stored, self._formats.get(cell.get("s", "0"), general)):
                    cells[column] = shown
            yield number, cells
        if self._asks_to_compute:  # XlsxWriter, which pandas writes with, stores 0 for each formula
            unsaved.update({column: first for column, first in zeros.items() if first})

    def _shown(self, cell: Element, kind: str, stored: str | None, format: NumberFormat) -> str:
        if kind == "inlineStr" and (inline := cell.find(_INLINE)) is not None:
            return format.text(_text(inline))
        if not stored:
            return ""
        if kind == "n":
            return format.number(stored)
        if kind == "s":
            return format.text(self._strings[int(stored)])
        if kind == "b":
            return "FALSE" if stored in ("0", "false") else "TRUE"
        if kind == "d":
            from openpyxl.utils.datetime import from_ISO8601, to_excel

            days = to_excel(from_ISO8601(stored), self._reader.wb.epoch)
            return format.number(str(days)) if format.is_date else stored
        return stored if kind == "e" else format.text(_unescaped(stored))


def _text(item: Element) -> str:
    """Return plain text or runs of rich text, without the phonetic guides that Japanese text has."""
    return "".join(
        _unescaped((part.text if part.tag == _TEXT else part.findtext(_TEXT)) or "")
        for part in item
        if part.tag in (_TEXT, _RUN)
    )


def _unescaped(text: str) -> str:
    """Decode UTF-16 escapes such as _x000D_, a carriage return, and _x005F_, an underscore."""
    if "_x" not in text:
        return text
    halves = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def read(file: IO[bytes], options: FileOptions, report: Report) -> Generator[tuple[int, Any], None, None]:
    try:
        with zipfile.ZipFile(file) as archive:
            check_unpacked(size(file), sum(member.file_size for member in archive.infolist()), report)
        with ExitStack() as stack:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about styles and extensions, which are not read
                if options.follows("shown cells"):
                    sheets = stack.enter_context(closing(Workbook(file))).sheets()
                else:
                    sheets = _stored_sheets(file, stack)
            sheet = _choose_sheet(sheets, options.sheet, report)
            report.format.append(f"sheet {shown(sheet.title)}")
            yield from _table_rows(_computed_rows(sheet, report), report)
    except InputError:
        raise
    except Exception as error:  # a damaged workbook fails in zipfile, the XML parser or openpyxl, in any way
        raise report.error(f"this is not a sound xlsx workbook ({error}). Save it again, as xlsx or CSV.") from None


def _computed_rows(sheet: Sheet, report: Report) -> Rows:
    """Yield the rows, and refuse formulas without saved values, which would pass for empty cells."""
    first: list[tuple[int, Cells]] = []
    for number, cells in sheet.rows():
        if len(first) < HEADER_ROWS:
            first.append((number, cells))
        if sheet.unsaved and number >= min(sheet.unsaved.values()):
            break
        yield number, cells
    if sheet.unsaved:
        from openpyxl.utils import get_column_letter

        column, number = min(sheet.unsaved.items(), key=lambda each: each[1])
        header = max((cells for above, cells in first if above < number and column in cells), key=len, default=None)
        name = f"{shown(header[column])} ({get_column_letter(column)})" if header else get_column_letter(column)
        raise report.error(
            f"the column {name} has formulas with no saved values. Open the workbook in Excel or LibreOffice, "
            "recalculate it (Ctrl+Alt+F9 or Ctrl+Shift+F9) and save it.",
            number,
        )


def _table_rows(rows: Rows, report: Report) -> Iterator[tuple[int, list[Any]]]:
    """Yield the rows as lists, up to the last row and column that hold something."""
    width = last_number = 0
    for number, values in rows:
        if number > _LAST_ROW:
            raise report.error(f"a sheet cannot have more than {_LAST_ROW:,} rows. Save the workbook again.")
        row: list[Any] = []
        for column in sorted(values):
            if not width or column <= width + _WIDEST_GAP:
                row += [*[None] * (column - 1 - len(row)), values[column]]
                width = max(width, column)
            elif str(values[column]).strip():
                report.note(f"Cells over {_WIDEST_GAP:,} columns to the right of the table, left out", number)
        if row:
            yield from ((empty, []) for empty in range(last_number + 1, number))
            yield number, row
            last_number = number


def _stored_sheets(file: IO[bytes], stack: ExitStack) -> list[Sheet]:
    """Return the sheets with their stored values, ignoring number formats."""
    import openpyxl

    book = stack.enter_context(closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)))
    return [Sheet(each.title, each.sheet_state == "visible", partial(_stored, each), {}) for each in book.worksheets]


def _stored(sheet: Any) -> Rows:
    """Return the filled cells of each row. openpyxl's rows reach to the last styled cell, perhaps the 16,384th."""
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut rows off
    sheet._get_row = lambda cells, *_: {cell["column"]: cell["value"] for cell in cells if cell["value"] is not None}
    return enumerate(map(dict, sheet.iter_rows(values_only=True)), 1)


def _choose_sheet(sheets: list[Sheet], name: str | None, report: Report) -> Sheet:
    if name is not None:
        titles = [sheet.title for sheet in sheets]
        if (index := pick(name, titles)) is None:
            raise report.error(f"--sheet {shown(name)} is not among the sheets {listed(titles)}.")
        return sheets[index]
    visible = [sheet for sheet in sheets if sheet.visible] or sheets
    if len(visible) == 1:
        return visible[0]
    for fewest_columns in (2, 1):
        tables = [sheet for sheet in visible if _holds_table(sheet, fewest_columns)]
        if len(tables) > 1:
            titles = [sheet.title for sheet in tables]
            raise report.error(f"the sheets {listed(titles)} all hold tables. Choose one with --sheet.")
        if tables:
            return tables[0]
    return visible[0]


def _holds_table(sheet: Sheet, fewest_columns: int) -> bool:
    first = itertools.takewhile(lambda row: row[0] <= SAMPLE_ROWS, sheet.rows())
    return sum(len(cells.keys() | sheet.unsaved) >= fewest_columns for _, cells in first) >= 2
