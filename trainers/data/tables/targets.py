"""Finds and reads a table's labels, be they one class a row or several labels, in one column or in many."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from trainers.config.reading import LabelOptions
from trainers.data import names
from trainers.data.cells import Nested, Row, find, fold, pick
from trainers.data.examples import Columns, Label
from trainers.data.report import listed, shown
from trainers.data.tables import columns, indicators, label_values, labels, multi_label
from trainers.data.tables.table import Table

Places = Mapping[str, int]  # the label column, or two or more indicator columns, by name
Labelled = Sequence[tuple[Row, Label]]
LabelSets = Sequence[tuple[Row, tuple[str, ...]]]


def chosen(table: Table, options: LabelOptions) -> Places:
    """The columns that flags name, if any."""
    if options.label_columns:
        return indicators.chosen(table, options.label_columns)
    if options.label_column is None:
        return {}
    return _place(table, columns.chosen(table, "label_column", options.label_column))


def named(table: Table, rows: Sequence[Row], options: LabelOptions, taken: Collection[int]) -> Places:
    """The column that has a label's name, if there is one."""
    usual = _by_usual_name(table, taken) if options.multi_label else []
    if usual:
        return _place(table, next((index for index in usual if _has_lists_or_joins(rows, index)), usual[0]))
    return _place(table, labels.named(table, rows, taken, options.legacy_reading))


def guessed(table: Table, rows: Sequence[Row], options: LabelOptions, taken: Collection[int]) -> Places:
    """The last column that could hold classes, or else the column of lists. --multi-label turns that order round."""
    free = [index for index in range(len(table.names)) if index not in taken]
    lists = [index for index in free if any(multi_label.is_several(row.cells[index]) for row in rows)]
    usual = [index for index in _by_usual_name(table, taken) if index in lists]
    if options.multi_label and not lists:
        lists = [index for index in free if _has_lists_or_joins(rows, index)][-1:]
    if lists and (options.multi_label or not any(labels.holds_classes(rows, index) for index in free)):
        if len(lists) > 1 and not usual:
            rivals = listed(table.names[index] for index in lists)
            raise table.report.error(f"the columns {rivals} each hold lists. Name the labels with --label-column.")
        return _place(table, (usual or lists)[0])
    label = labels.last_possible(table, rows, taken, options.legacy_reading)
    if lists:
        other = shown(table.names[(usual or lists)[0]])
        table.report.note(f"The column {other} holds lists; --multi-label or --label-column makes them the labels")
    return _place(table, label)


def match(
    table: Table, like: Columns, options: LabelOptions, inputs: Sequence[str], settled: Mapping[str, int]
) -> tuple[list[int], Places]:
    """Where the training file's `inputs` are in a dev or test file, and where the labels are."""
    wanted, placed = _expected(table, like, options)
    places = columns.match(table, like, [*inputs, *wanted], {**settled, **placed})
    return places[: len(inputs)], dict(zip(wanted, places[len(inputs) :], strict=True))


def read_training(table: Table, rows: Sequence[Row], places: Places, options: LabelOptions) -> tuple[Labelled, Columns]:
    """The labelled rows, and how other files are to be read alike."""
    labelled, roles = _read_training(table, rows, places, options)
    classes = {label for _, each in labelled for label in ([each] if isinstance(each, str) else each)}
    roles = replace(roles, labels=sorted(classes), missing_labels=options.missing_labels)
    return labelled, replace(roles, legacy_reading=options.legacy_reading, skipped_rules=options.skipped_rules)


def read_like(table: Table, rows: Sequence[Row], places: Places, options: LabelOptions, like: Columns) -> Labelled:
    """The labelled rows of a dev or test file, with the training file's kind of label."""
    if options.multi_label and not like.multi_label:
        raise table.report.error(
            "the training data has one label an example, so --multi-label and --label-separator do not apply."
        )
    index = next(iter(places.values()))
    if len(places) > 1:
        found = indicators.read(table, rows, places)
    elif like.multi_label:
        separator = options.label_separator or multi_label.find_separator(
            table, rows, index, like.label_separator, like.label_punctuation
        )
        found = multi_label.read(table, rows, index, separator)
    elif any(multi_label.is_several(row.cells[index]) for row in rows):
        found = multi_label.read(table, rows, index, None)
    else:
        found = [(row, (label,)) for row, label in labels.labelled(table, rows, index)]
    matched = label_values.like_training(table, found, options, like)
    labelled = matched if like.multi_label else _one_each(table, matched)
    _check_filled(table, labelled, places)
    return labelled


def _read_training(
    table: Table, rows: Sequence[Row], places: Places, options: LabelOptions
) -> tuple[Labelled, Columns]:
    name, index = next(iter(places.items()))
    if len(places) > 1:
        found: LabelSets = indicators.read(table, rows, places)
        roles = Columns(tuple(table.names), label_columns=tuple(places))
        if unused := sorted(set(places).difference(*(each for _, each in found))):
            table.report.note(f"Label columns without a 1, which cannot be learnt: {listed(unused)}")
    elif options.multi_label or _holds_lists(rows, index, options.legacy_reading):
        separator = options.label_separator or multi_label.find_separator(table, rows, index, None, "")
        found = label_values.of_training(table, multi_label.read(table, rows, index, separator), name, options)
        roles = Columns(tuple(table.names), name, label_separator=separator)
        if options.multi_label and all(len(each) < 2 for _, each in found):
            table.report.note(f"No row has several labels in {shown(name)}; check --label-separator or --label-column")
    else:
        classes = label_values.of_training(table, labels.labelled(table, rows, index), name, options)
        labels.check(table, classes, name)
        return classes, Columns(tuple(table.names), name)

    _check_filled(table, found, places)
    labels.check_several(table, found, places)
    if not options.multi_label and all(len(each) == 1 for _, each in found):
        return _one_each(table, found), roles
    in_labels = multi_label.separators_in(label for _, each in found for label in each)
    return found, replace(roles, multi_label=True, label_punctuation=in_labels)


def _expected(table: Table, like: Columns, options: LabelOptions) -> tuple[list[str], Places]:
    """The label columns to look for, and those of them that a flag or a usual name places."""
    repeated = {pick(choice, like.names) for choice in columns.parted(options.label_columns, like.names)}
    if repeated and repeated != {find(name, like.names) for name in like.label_columns}:
        places = indicators.chosen(table, options.label_columns)
        return list(places), places
    by_name = table.named and columns.had_header(like)
    has_indicators = not by_name or any(find(name, table.names) is not None for name in like.label_columns)
    if like.label_columns and options.label_column is None and has_indicators:
        return list(like.label_columns), {}
    name = like.label or "label"
    if settled := columns.by_flag(table, name, "label_column", options.label_column):
        return [name], settled
    if by_name and (like.multi_label or like.label_columns or like.fasttext):  # the usual names stand in for each other
        inputs = [index for other in columns.inputs(like) if (index := find(other, table.names)) is not None]
        for index in (find(name, table.names), *_by_usual_name(table, inputs)):
            if index is not None:
                return [name], {name: index}
    return list(like.label_columns) or [name], {}


def _one_each(table: Table, found: LabelSets) -> Labelled:
    for row, each in found:
        if len(each) > 1:
            raise table.report.error(
                f"the training data has one label an example, but this has {listed(each)}. "
                "Keep one, or train with --multi-label.",
                row.line,
            )
        if not each:
            table.report.note("Rows without a label, left out", row.line)
    return [(row, each[0]) for row, each in found if each]


def _check_filled(table: Table, found: Labelled, places: Places) -> None:
    if not found:
        raise table.report.error(f"no row has a label in {listed(places)}. Check --label-column or --label-columns.")


def _place(table: Table, index: int | None) -> Places:
    return {} if index is None else {table.names[index]: index}


def _by_usual_name(table: Table, taken: Collection[int]) -> list[int]:
    folded = {fold(name): index for index, name in enumerate(table.names) if index not in taken}
    return [folded[name] for name in (*names.LABEL, *names.LABEL_LIST) if name in folded]


def _holds_lists(rows: Sequence[Row], index: int, legacy: bool) -> bool:
    stored = any(isinstance(row.cells[index], Nested) for row in rows)
    return stored or (not legacy and multi_label.are_written_lists(rows, index))


def _has_lists_or_joins(rows: Sequence[Row], index: int) -> bool:
    values = {row.cells[index] for row in rows}
    return bool(multi_label.separators_in(values)) or any(multi_label.items(value) for value in values)
