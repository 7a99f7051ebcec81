"""The tables of several files as one."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from trainers.data.cells import ABSENT, find
from trainers.data.column import Column, Lines
from trainers.data.formats.sources import Content, Part
from trainers.data.report import Report, listed, shown
from trainers.data.tables.rows import Rows, concatenated
from trainers.data.tables.table import Table, check_cells

Opener = Callable[[Content, Collection[str], Report], Table]  # takes the names that would mark a header


def load(parts: Iterable[Part], whole: Report, opener: Opener, expected: Collection[str]) -> tuple[Table, Rows]:
    """Load the files as one table, matching columns by name. A file without a header has the first file's columns."""
    loaded: list[tuple[Table, Rows]] = []
    for content, report in parts:
        earlier = loaded[0][0].names if loaded and loaded[0][0].named else ()
        table = opener(content, [*expected, *earlier], report)
        loaded.append((table, table.load()))
    if not loaded:
        raise whole.error("it is empty.")
    first = loaded[0][0]
    if first.report is whole:
        return loaded[0]

    names = list(first.names)
    places = [_places(table, first, names) for table, _ in loaded]
    check_cells(len(names) * sum(len(rows) for _, rows in loaded), 0, whole)
    joined = Table(names, first.named, iter(()), whole, semicolons=any(table.semicolons for table, _ in loaded))
    for (table, _), own_places in zip(loaded, places, strict=True):
        joined.semicolons_by_file[table.report.located(0).file] = table.semicolons
        joined.lacking = {at: table for at in range(len(names)) if at not in own_places} | joined.lacking
    columns = [
        concatenated([_column(rows, own.get(index)) for (_, rows), own in zip(loaded, places, strict=True)])
        for index in range(len(names))
    ]
    lines = Lines.concatenated([_located(rows.lines, table.report) for table, rows in loaded])
    return joined, joined.sampled(Rows(columns, lines))


def check_shared(table: Table, used: Iterable[int]) -> None:
    """Refuse files that lack a `used` column. They may differ in columns that the model does not read."""
    for index in used:
        if other := table.lacking.get(index):
            raise other.report.error(
                f"there is no column {shown(table.names[index])}, which is read from the other files, but only "
                f"{listed(other.names)}. Give each file the same columns, or leave that one out."
            )


def _column(rows: Rows, index: int | None) -> Column[str]:
    return Column.repeating(ABSENT, len(rows)) if index is None else rows.columns[index]


def _located(lines: Lines, report: Report) -> Lines:
    files = lines.files or Column.repeating("", len(lines))
    return replace(lines, files=files.map(lambda file: file or report.located(0).file))


def _places(table: Table, first: Table, names: list[str]) -> dict[int, int]:
    """Return where each of `names` is in the table. Its other columns are added to them."""
    if not (table.named and first.named):
        _check_same_layout(table, first)
        return {index: index for index in range(len(table.names))}
    places = {}
    for own, name in enumerate(table.names):
        if (index := find(name, names)) is None or index in places:
            index = len(names)
            names.append(name)
        places[index] = own
    return places


def _check_same_layout(table: Table, first: Table) -> None:
    if table.named:
        raise table.report.error(
            f"the first row, {listed(table.names)}, looks like a header, but {first.report.name} has none. "
            "Put a file with a header first, or give --header."
        )
    if len(table.names) != len(first.names):
        raise table.report.error(
            f"there are {len(table.names)} column(s) and no header, where {first.report.name} has "
            f"{len(first.names)}. Give each file the same columns."
        )
