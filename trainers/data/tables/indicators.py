"""Labels as indicator columns: a column of 0 and 1 for each."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from trainers.data.column import Column
from trainers.data.placeholders import may_be_no_label
from trainers.data.report import shown
from trainers.data.tables import columns
from trainers.data.tables.label_values import LabelSets
from trainers.data.tables.rows import Rows
from trainers.data.tables.table import Table
from trainers.data.values import truth

_MOST_SPELLINGS = 8


def chosen(table: Table, choices: Sequence[str]) -> dict[str, int]:
    places = {table.names[index]: index for index in sorted(columns.all_chosen(table, "label_columns", choices))}
    if len(places) < 2:
        raise table.report.error("--label-columns needs at least two different columns. For one, give --label-column.")
    return places


def read(table: Table, rows: Rows, places: Mapping[str, int]) -> LabelSets:
    """Return, for each row, the names of the indicator columns that hold 1."""
    cells = [rows.columns[index] for index in places.values()]
    is_labelled = ~np.all([column.mask(may_be_no_label) for column in cells], axis=0)
    if not is_labelled.all():
        table.report.note("Rows without a label, left out", *rows.lines.where(~is_labelled))
    faults = np.array([column.mask(lambda value: _value(value) is None) & is_labelled for column in cells])
    if faults.any():
        row, index = np.argwhere(faults.T)[0]
        name, written = table.names[list(places.values())[index]], cells[index][row]
        raise table.report.error(
            f"the label column {shown(name)} must hold 0 or 1, not "
            f"{shown(written) if written.strip() else 'an empty cell'}. Fix it, or check --label-columns.",
            rows.lines[row],
        )
    marks = np.column_stack([is_labelled, *(column.mask(_value) for column in cells)])
    by_marks = Column.of(map(bytes, marks))
    return by_marks.map(lambda row: tuple(sorted(compress(places, row[1:]))) if row[0] else None)


def is_indicator(column: Column[str]) -> bool:
    if len(column.values) > _MOST_SPELLINGS:
        return False
    return {_value(value) for value in column.values if not may_be_no_label(value)} == {False, True}


def _value(written: str) -> bool | None:
    return truth(re.sub(r"(?<=\d),00?$|(?<=\d)\.0+e\+00$", "", written.strip()))
