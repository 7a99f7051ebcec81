"""The rows of an xlsx sheet."""

import itertools
import warnings
import zipfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import IO, Any

from trainers.config.reading import FileOptions
from trainers.data.cells import SAMPLE_ROWS, pick
from trainers.data.formats.files import check_unpacked, size
from trainers.data.formats.merged_cells import HEADER_ROWS, Cells, Rows
from trainers.data.formats.sheets import Sheet, Workbook
from trainers.data.report import Report, listed, shown
from trainers.utils.errors import InputError

_LAST_ROW = 1 << 20  # of any sheet that a spreadsheet can write
_WIDEST_GAP = 1000  # empty columns within a table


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
