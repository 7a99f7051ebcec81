"""Several labels for a row: a list, labels joined by a separator, or indicator columns of 0 and 1."""

import ast
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress, pairwise

import numpy as np

from trainers.config.reading import LabelOptions
from trainers.data.cells import SAMPLE_ROWS, Listed, Nested, cell
from trainers.data.column import Column, Lines
from trainers.data.formats import fasttext
from trainers.data.report import listed, shown
from trainers.data.tables import columns, joined_labels, numerals
from trainers.data.tables.label_values import LabelSets
from trainers.data.tables.rows import Rows
from trainers.data.tables.table import Table
from trainers.data.values import may_be_no_label, truth
from trainers.utils.sequences import evenly

SEPARATORS = "|,;｜，；"  # for --multi-label, where the labels' structure shows none

_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_ITEM = rf"{_QUOTED}|-?\d+(?:\.\d+)?(?![\d.])"
# NumPy prints an array without commas, and a list of its scalars as [np.str_('a')].
_ELEMENT = re.compile(rf"np\.\w+\(({_ITEM})\)|({_ITEM})")
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|\((.*,.*|)\)|set\(()\)|c\((.*)\)|character\(0()\)", re.DOTALL)
_BARE_LIST = re.compile(r"\[([^\[\]]*)\]|\{([^{}]*)\}|【([^【】]*)】|<((?:[^<>]|><)*)>")
_LIST_OPENING = re.compile(r"""\[\s*['"\[{]|\{\s*['"]""")
_IN_BRACKETS = re.compile(r"[\[{(（]([^\[\]{}()（）]*)[\]})）]")

_MOST_SPELLINGS = 8


def items(value: str) -> list[str] | None:
    """Return the items of a list, be it stored as one or written out as pandas or R saves it.

    None for any other cell.
    """
    if isinstance(value, Listed):
        return [cell(item) for item in value.items]
    if isinstance(value, Nested) or not (brackets := _BRACKETED.fullmatch(value.strip())):
        return None
    inside = "".join(brackets.groups(""))
    if _ELEMENT.sub("", inside).replace(",", "").strip():
        return None
    try:
        return [_unquoted(wrapped or bare) for wrapped, bare in _ELEMENT.findall(inside)]
    except (ValueError, SyntaxError):
        return None


def has_stored_lists(column: Column[str]) -> bool:
    """Return whether a cell is a list that cannot pass for one label."""
    nested = (value for value in column.values if isinstance(value, Listed) and isinstance(value, Nested))
    return any(not any(map(_is_nested, value.items)) for value in nested)


def has_lists(column: Column[str]) -> bool:
    """Return whether the column has stored lists, or lists of several names that are written as text."""
    values = list(evenly(column.values, SAMPLE_ROWS))
    is_stored = any(isinstance(value, Listed) for value in values) and len(values) > 1 and has_stored_lists(column)
    return is_stored or any(map(_is_written_list, values))


def has_lists_or_joins(column: Column[str], options: LabelOptions) -> bool:
    values = [value for value in column.values if isinstance(value, Listed) or not isinstance(value, Nested)]
    if any(map(items, values)) or separators_in(values):
        return True
    return options.follows("joined labels") and bool(joined_labels.find(list(dict.fromkeys(values))))


def are_lists(column: Column[str], options: LabelOptions) -> bool:
    """Return whether the labels are lists, though no flag says so."""
    if any(isinstance(value, Nested) for value in column.values):
        return True
    if not options.follows("cleaned labels") or options.single_label or not any(map(_is_written_list, column.values)):
        return False
    return options.follows("joined labels") or all(items(value) is not None for value in column.values if value.strip())


def with_bare_lists(column: Column[str], are_expected: bool) -> Column[str]:
    """Parse the cells as lists, if they are all lists without quotes, as Java, doccano and PostgreSQL write them."""
    found = {value: _BARE_LIST.fullmatch(value.strip()) for value in column.values if not may_be_no_label(value)}
    if not all(found.values()) or any(
        isinstance(value, Listed | Nested) or _LIST_OPENING.match(value) for value in found
    ):
        return column
    insides = {value: "".join(match.groups("")).replace("><", ",") for value, match in found.items() if match}
    joins = [] if separators_in(insides.values()) else joined_labels.find(list(insides.values()))
    separator = joins[0].separator if joins else separators_in(insides.values())[:1] or ","
    lists = {
        value: items(value) or [part.strip(' "') for part in inside.split(separator) if part.strip()]
        for value, inside in insides.items()
    }
    if not are_expected and (all(len(each) == 1 for each in lists.values()) or _are_ranges(lists.values())):
        return column
    return Column([cell(lists[value]) if value in lists else value for value in column.values], column.codes)


def separators_in(values: Iterable[str]) -> str:
    characters = set("".join(set(values)))
    return "".join(separator for separator in SEPARATORS if separator in characters)


def find_separator(
    table: Table,
    column: Column[str],
    lines: Lines,
    options: LabelOptions,
    trained: str | None = None,
    in_labels: str = "",
) -> str | None:
    """Return the training file's separator, or the one that the structure shows, or else the only usual one."""
    joined = []
    for value in column.values:
        if (found := items(value)) is not None:
            in_labels += separators_in(found)
        elif not isinstance(value, Nested) and not _LIST_OPENING.match(value.strip()):
            joined.append(value)
    if trained is not None and any(trained in value for value in joined):
        return trained
    candidates = [separator for separator in separators_in(joined) if separator not in in_labels]
    if options.follows("joined labels"):
        joins = joined_labels.find(list(dict.fromkeys(map(str.strip, joined))))
        by_structure = [join.separator for join in joins if not (join.is_in_names and candidates)]
        if len(candidates) != 1 or candidates[0] not in by_structure:
            candidates = [each for each in by_structure if each not in in_labels] or candidates
    for value in joined:
        if len(candidates) > 1 and candidates[1] in value:
            fault = f"any of {listed(candidates)} could separate the labels, as in {shown(value)}. Name one"
        elif len(candidates) == 1 and any(candidates[0] in inside for inside in _IN_BRACKETS.findall(value)):
            fault = (
                f'{shown(candidates[0])} would split {shown(value)} inside its brackets. Write ["a", "b"], or name it'
            )
        else:
            continue
        raise table.report.error(f"{fault} with --label-separator.", lines.of_value(column, value.__eq__)[0])
    return candidates[0] if candidates else None


def read(table: Table, column: Column[str], lines: Lines, separator: str | None, options: LabelOptions) -> LabelSets:
    """Return each row's labels. An empty list says that no label applies."""

    def labels_of(value: str) -> tuple[str, ...] | None:
        parts = items(value)
        is_other = isinstance(value, Nested) or _LIST_OPENING.match(value.strip())
        if any(isinstance(part, Nested | Listed) for part in parts) if parts is not None else is_other:
            raise table.report.error(
                f'labels must be a list of strings or numbers, such as ["a", "b"], not '
                f"{value if isinstance(value, Nested) else shown(value)}. Fix it, or check --label-column.",
                lines.of_value(column, value.__eq__)[0],
            )
        if parts is None:
            parts = value.split(separator) if separator else [value]
        labels = tuple(sorted({part.strip() for part in parts} - {""}))
        return labels if labels or not parts else None

    found = column.map(labels_of)
    if unlabelled := lines.of_value(found, lambda each: each is None):
        hint = "" if fasttext.NAME in table.report.format else "; write [] where no label applies"
        table.report.note(f"Rows without a label, left out{hint}", *unlabelled)
    return found


def check_not_multi_hot(table: Table, column: Column[str], lines: Lines, name: str, options: LabelOptions) -> None:
    cells = {", ".join(items(value) or ()) or value.strip() for value in column.values if not may_be_no_label(value)}
    are_written = options.follows("joined labels") and not options.single_label
    are_stored = any(isinstance(value, Listed) for value in column.values)
    if (are_written or are_stored) and joined_labels.are_multi_hot(cells):
        raise table.report.error(
            f"the column {shown(name)} holds lists of 0 and 1 or of probabilities, which name no labels. "
            "List the labels that apply, or give each label a column of its own.",
            lines[0],
        )


def _is_written_list(value: str) -> bool:
    return len(items(value) or ()) > 1 and len(re.findall(_QUOTED, value)) > 1


def _are_ranges(lists: Collection[list[str]]) -> bool:
    """Return whether the lists are ranges such as [0, 5] and [5, 10], which are classes."""
    if not all(len(each) == 2 and all(numerals.readings(end)[0] for end in each) for each in lists):
        return False
    ranges = sorted([float(numerals.readings(end)[0] or 0) for end in each] for each in lists)
    return all(low <= high for low, high in pairwise(end for each in ranges for end in each))


def _unquoted(item: str) -> str:
    if item[0] not in "'\"":
        return item
    if "\\" not in item:
        return item[1:-1]
    try:
        text: str = json.loads(item)
    except ValueError:
        text = ast.literal_eval(item)
    return text.encode().decode()  # refuses half of a surrogate pair


def _is_nested(item: object) -> bool:
    return isinstance(cell(item), Nested | Listed)


def chosen_indicators(table: Table, choices: Sequence[str]) -> dict[str, int]:
    places = {table.names[index]: index for index in sorted(columns.all_chosen(table, "label_columns", choices))}
    if len(places) < 2:
        raise table.report.error("--label-columns needs at least two different columns. For one, give --label-column.")
    return places


def read_indicators(table: Table, rows: Rows, places: Mapping[str, int]) -> LabelSets:
    """Return, for each row, the names of the indicator columns that hold 1."""
    cells = [rows.columns[index] for index in places.values()]
    is_labelled = ~np.all([column.mask(may_be_no_label) for column in cells], axis=0)
    if not is_labelled.all():
        table.report.note("Rows without a label, left out", *rows.lines.where(~is_labelled))
    faults = np.array([column.mask(lambda value: _indicator_value(value) is None) & is_labelled for column in cells])
    if faults.any():
        row, index = np.argwhere(faults.T)[0]
        name, written = table.names[list(places.values())[index]], cells[index][row]
        raise table.report.error(
            f"the label column {shown(name)} must hold 0 or 1, not "
            f"{shown(written) if written.strip() else 'an empty cell'}. Fix it, or check --label-columns.",
            rows.lines[row],
        )
    marks = np.column_stack([is_labelled, *(column.mask(_indicator_value) for column in cells)])
    by_marks = Column.of(map(bytes, marks))
    return by_marks.map(lambda row: tuple(sorted(compress(places, row[1:]))) if row[0] else None)


def is_indicator(column: Column[str]) -> bool:
    if len(column.values) > _MOST_SPELLINGS:
        return False
    return {_indicator_value(value) for value in column.values if not may_be_no_label(value)} == {False, True}


def _indicator_value(written: str) -> bool | None:
    return truth(re.sub(r"(?<=\d),00?$|(?<=\d)\.0+e\+00$", "", written.strip()))
