"""Finds the column of labels, where no flag names it. Among several that could be it, none is guessed."""

from collections.abc import Collection, Sequence

from trainers.config.reading import LabelOptions, TableOptions
from trainers.data import names
from trainers.data.cells import SAMPLE_ROWS, fold_name
from trainers.data.column import Column
from trainers.data.report import listed, shown
from trainers.data.tables import label_checks, multi_label, numerals
from trainers.data.tables.dates import could_be_dates
from trainers.data.tables.rows import Rows
from trainers.data.tables.table import Table
from trainers.utils.sequences import evenly

_MOST_CODES = 20  # more different numbers are quantities, unless they count the classes


def named(table: Table, rows: Rows, options: LabelOptions, taken: Collection[int]) -> int | None:
    """Return the column that has a label's name, if there is one."""
    must_be_sure, free = options.follows("certain label column"), _free(table, taken)
    free = [index for index in free if not (must_be_sure and _is_prediction(table, index))]
    if options.multi_label and (found := with_usual_name(table, free)):
        rivals = found = _preferring_lists(rows, found, options)
    else:
        found = _with_label_name(table, rows, free, options)
        rivals = _rivals_by_name(table, rows, found, free, options) if found and must_be_sure else []
    if must_be_sure:
        _check_alone(table, rows, rivals, options)
    return found[0] if found else None


def guessed(table: Table, rows: Rows, options: LabelOptions, taken: Collection[int]) -> int:
    """Return the only column that could hold the labels."""
    free = _free(table, taken)
    if not free or len(table.names) < 2:
        has_spaces = isinstance(options, TableOptions) and " " in "".join(table.names)
        hint = " If spaces part the columns, give --delimiter ' '." * has_spaces
        raise table.report.error(f"there are no labels, but only {listed(table.names)}. Add a column of labels.{hint}")
    likeliest = _likeliest(table, rows, free, options)
    if not options.follows("certain label column"):
        return likeliest
    candidates = _candidates(table, rows, free, likeliest)
    if options.multi_label:
        candidates = _preferring_lists(rows, candidates, options)
    _check_alone(table, rows, candidates, options)
    index = candidates[0] if candidates else likeliest
    name, column = table.names[index], rows.columns[index]
    if _is_prediction(table, index):
        raise table.report.error(
            f"there are no labels, but only a model's answers in {shown(name)}. "
            "To learn from those, give --label-column."
        )
    is_other = _are_quantities(column) or could_be_dates(name, column.values)
    if not label_checks.fault(column) and (is_other or (not candidates and _numbers_the_rows(name, column))):
        raise table.report.error(
            f"there are no labels among the columns {listed(table.names)}. Add them, "
            f"or give --label-column if {shown(name)} does hold classes."
        )
    return index


def with_usual_name(table: Table, free: Collection[int]) -> list[int]:
    """Return the columns that are named as one of several labels is, the likeliest first."""
    return _by_name(table, free, (*names.LABEL, *names.LABEL_LIST))


def copies(table: Table, rows: Rows, label: int) -> list[int]:
    """Return the other columns that hold the labels, such as label_name, or a model's answers for them."""

    def is_copy(index: int) -> bool:
        name, column = table.names[index], rows.columns[index]
        if _is_prediction(table, index):
            return _has_values_of(rows, index, label)
        is_named = fold_name(name) in names.LABEL or names.COMPOUND_LABEL.search(name)
        return bool(is_named) and column.groups_rows_like(rows.columns[label])

    return [index for index in _free(table, [label]) if is_copy(index)]


def _preferring_lists(rows: Rows, found: list[int], options: LabelOptions) -> list[int]:
    """Return the columns that hold lists or joined labels, or all of them if none does."""
    return [index for index in found if multi_label.has_lists_or_joins(rows.columns[index], options)] or found


def _free(table: Table, taken: Collection[int]) -> list[int]:
    """Return the columns that are not taken, from the right, where labels usually stand."""
    return sorted(set(range(len(table.names))).difference(taken), reverse=True)


def _by_name(table: Table, free: Collection[int], wanted: Sequence[str]) -> list[int]:
    folded = {fold_name(table.names[index]): index for index in sorted(free)}
    return [folded[name] for name in wanted if name in folded]


def _is_prediction(table: Table, index: int) -> bool:
    return bool(names.PREDICTION.search(table.names[index]))


def _with_label_name(table: Table, rows: Rows, free: Sequence[int], options: LabelOptions) -> list[int]:
    """Return the columns named like a label, the likeliest first. A nearly empty one counts, so that it is refused."""

    def fits(index: int) -> bool:
        column = rows.columns[index]
        return not label_checks.fault(column) or (
            options.follows("checked columns") and label_checks.is_nearly_empty(column)
        )

    is_coordinate = bool(_by_name(table, free, ["x"]))
    likely = _by_name(table, free, [name for name in names.LIKELY_LABEL if name != "y" or not is_coordinate])
    compound = [index for index in free if names.COMPOUND_LABEL.search(table.names[index])]
    others = filter(fits, (*sorted(likely, reverse=True), *compound))
    return list(dict.fromkeys([*_by_name(table, free, names.LABEL), *others]))


def _rivals_by_name(
    table: Table, rows: Rows, found: Sequence[int], free: Sequence[int], options: LabelOptions
) -> list[int]:
    """Return the columns that the name of the first one `found` does not rule out."""
    first, name = found[0], fold_name(table.names[found[0]])
    if name in names.LABEL and name != "class":
        return [index for index in found if fold_name(table.names[index]) in names.LABEL]
    if label_checks.is_nearly_empty(rows.columns[first]):
        return [first]
    if isinstance(options, TableOptions):
        is_telling = name in names.OUTCOME or (name == "class" and first in (free[0], free[-1]))
    else:
        is_telling = name in (*names.LIKELY_LABEL, "class")
    lists = [index for index in with_usual_name(table, free) if multi_label.has_lists(rows.columns[index])]
    return list(dict.fromkeys([*found, *(lists if is_telling else _candidates(table, rows, free, first))]))


def _likeliest(table: Table, rows: Rows, free: Sequence[int], options: LabelOptions) -> int:
    """Return the last column that could hold classes, or else the column of lists.

    --multi-label turns that order round.
    """
    lists = [index for index in free if multi_label.has_stored_lists(rows.columns[index])]
    if options.multi_label and not lists:
        lists = [index for index in free if multi_label.has_lists_or_joins(rows.columns[index], options)]
    if lists and (options.multi_label or not any(label_checks.holds_classes(rows, index) for index in free)):
        return (with_usual_name(table, lists) or lists)[0]
    filled = [index for index in free if label_checks.count_filled(rows.columns[index]) > len(rows) / 2]
    for index in filled:
        if label_checks.fault(rows.columns[index]):
            continue
        if not options.follows("checked columns") or not label_checks.are_amounts(rows.columns[index]):
            return index
    return (filled or free)[0]


def _candidates(table: Table, rows: Rows, free: Sequence[int], likeliest: int) -> list[int]:
    """Return the columns of lists or of values that repeat. Quantities and many ids count only as the likeliest."""

    def is_candidate(index: int) -> bool:
        name, column = table.names[index], rows.columns[index]
        varies = len(set(evenly(column.values, SAMPLE_ROWS))) > 1
        if not varies or not (multi_label.has_lists(column) or label_checks.values_repeat(column)):
            return False
        is_other = (names.ID.search(name) and len(column.values) > _MOST_CODES) or _are_quantities(column)
        return (index == likeliest or not is_other) and not could_be_dates(name, column.values)

    found = list(filter(is_candidate, free))
    own = [index for index in found if not _is_prediction(table, index)]
    return [index for index in found if index in own or not any(_has_values_of(rows, index, each) for each in own)]


def _has_values_of(rows: Rows, index: int, other: int) -> bool:
    return set(rows.columns[index].values) - {""} <= set(rows.columns[other].values)


def _are_quantities(column: Column[str]) -> bool:
    values = [value.strip() for value in column.values if not numerals.is_missing(value)]
    if len(values) <= _MOST_CODES or not all(map(numerals.is_number, values)):
        return label_checks.are_amounts(column)
    return not any(set(values) == set(map(str, range(start, start + len(values)))) for start in (0, 1))


def _numbers_the_rows(name: str, column: Column[str]) -> bool:
    are_own_numbers = len(column.values) == len(column) > 2 and all(map(numerals.is_number, column.values))
    return are_own_numbers or bool(names.ID.search(name))


def _check_alone(table: Table, rows: Rows, rivals: Sequence[int], options: LabelOptions) -> None:
    """Refuse several candidates for the label, unless they group the rows alike, as class names and ids do."""
    columns = (rows.columns[index].map(str.strip) for index in rivals)
    if len(rivals) < 2 or all(map(next(columns).groups_rows_like, columns)):
        return
    marks = [table.names[index] for index in sorted(rivals) if multi_label.is_indicator(rows.columns[index])]
    several = " Or name columns of 0 and 1, one for each label, with --label-columns." * (len(marks) > 1)
    raise table.report.error(
        f"any of the columns {listed(table.names[index] for index in rivals)} could be the label. "
        f"Name it with --label-column.{several}"
    )
