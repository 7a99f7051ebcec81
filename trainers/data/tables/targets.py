"""Reads a table's labels, be they one class a row or several labels, in one column or in many."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from trainers.config.reading import LabelOptions
from trainers.data.cells import Listed, Nested, find, pick
from trainers.data.column import Column, Lines
from trainers.data.examples import Columns
from trainers.data.report import listed, shown
from trainers.data.tables import columns, joined_labels, label_checks, label_column, label_values, multi_label
from trainers.data.tables.label_values import LabelSets
from trainers.data.tables.multi_label import chosen_indicators, read_indicators
from trainers.data.tables.rows import Rows
from trainers.data.tables.table import Table
from trainers.data.values import spelling_of

Places = Mapping[str, int]  # the label column, or two or more indicator columns, by name


class Labelled(NamedTuple):
    rows: Rows
    labels: Column[Any]  # each a class, or a tuple of labels


def chosen(table: Table, options: LabelOptions) -> Places:
    """Return the columns that flags name, if any."""
    if options.label_columns:
        return chosen_indicators(table, options.label_columns)
    if options.label_column is None:
        return {}
    return place(table, columns.chosen(table, "label_column", options.label_column))


def place(table: Table, index: int | None) -> Places:
    return {} if index is None else {table.names[index]: index}


def match(
    table: Table, like: Columns, options: LabelOptions, inputs: Sequence[str], settled: Mapping[str, int]
) -> tuple[list[int], Places]:
    """Return where the training file's `inputs` are in a dev or test file, and where the labels are."""
    wanted, placed = _expected(table, like, options)
    places = columns.match(table, like, [*inputs, *wanted], {**settled, **placed})
    return places[: len(inputs)], dict(zip(wanted, places[len(inputs) :], strict=True))


def read_training(table: Table, rows: Rows, places: Places, options: LabelOptions) -> tuple[Labelled, Columns]:
    """Return the labelled rows, and how other files are to be read alike."""
    roles = Columns(tuple(table.names), missing_labels=options.missing_labels, skipped_rules=options.skipped_rules)
    if len(places) > 1:
        found, roles = read_indicators(table, rows, places), replace(roles, label_columns=tuple(places))
    else:
        [(name, index)] = places.items()
        found, separator = _read_column(table, rows.columns[index], rows.lines, name, options)
        found = label_values.of_training(table, found, rows.lines, name, options)
        roles = replace(roles, label=name, label_separator=separator)
    labelled = _labelled(table, rows, found, places)
    label_checks.check(labelled.labels, labelled.rows.lines, places, options, table.report)
    classes = sorted({label for each in labelled.labels.values for label in each})
    if len(places) > 1 and (unused := sorted(set(places).difference(classes))):
        table.report.note(f"Label columns without a 1, which cannot be learnt: {listed(unused)}")
    if not options.multi_label and all(len(each) == 1 for each in labelled.labels.values):
        return _one_each(table, labelled), replace(roles, labels=classes)
    if len(places) == 1 and all(len(each) < 2 for each in labelled.labels.values):
        table.report.note(f"No row has several labels in {listed(places)}; check --label-separator or --label-column")
    return labelled, replace(
        roles, labels=classes, multi_label=True, label_punctuation=multi_label.separators_in(classes)
    )


def read_like(table: Table, rows: Rows, places: Places, options: LabelOptions, like: Columns) -> Labelled:
    """Return the labelled rows of a dev or test file, with the training file's kind of label."""
    if options.multi_label and not like.multi_label:
        raise table.report.error(
            "the training data has one label an example, so --multi-label and --label-separator do not apply."
        )
    name, index = next(iter(places.items()))
    column, lines = rows.columns[index], rows.lines
    if len(places) > 1:
        found = read_indicators(table, rows, places)
    elif like.multi_label:
        multi_label.check_not_multi_hot(table, column, lines, name, options)
        if options.follows("joined labels") and set(like.labels).isdisjoint(column.values):
            column = multi_label.with_bare_lists(column, are_expected=True)
        separator = options.label_separator or multi_label.find_separator(
            table, column, lines, options, like.label_separator, like.label_punctuation
        )
        found = multi_label.read(table, column, lines, separator, options)
    elif multi_label.has_stored_lists(column):
        found = multi_label.read(table, column, lines, None, options)
    else:
        found = _one_a_row(table, column, lines)
    labelled = _labelled(table, rows, label_values.like_training(table, found, lines, options, like), places)
    return labelled if like.multi_label else _one_each(table, labelled)


def _read_column(
    table: Table, column: Column[str], lines: Lines, name: str, options: LabelOptions
) -> tuple[LabelSets, str | None]:
    """Return the labels as they are written, and what joins them."""
    multi_label.check_not_multi_hot(table, column, lines, name, options)
    if options.follows("joined labels") and not options.single_label:
        column = multi_label.with_bare_lists(column, are_expected=options.multi_label)
    if options.multi_label or multi_label.are_lists(column, options):
        separator = options.label_separator or multi_label.find_separator(table, column, lines, options)
    elif not (separator := _certain_separator(table, column, lines, name, options)):
        return _one_a_row(table, column, lines), None
    return multi_label.read(table, column, lines, separator, options), separator


def _certain_separator(table: Table, column: Column[str], lines: Lines, name: str, options: LabelOptions) -> str | None:
    if options.single_label or not options.follows("joined labels"):
        return None
    # The items of a list are never split.
    cells = (value.strip() for value in column.values if not isinstance(value, Listed))
    is_blank = spelling_of(options).may_be_no_label
    if not (joins := joined_labels.find(list(dict.fromkeys(value for value in cells if not is_blank(value))))):
        return None
    separator, [example, *_], is_certain = joins[0]
    where = lines.of_value(column, lambda value: separator in value)
    if is_certain and len(joins) == 1:
        message = f"Labels that {shown(separator)} joins, such as {shown(example)}, split; --single-label overrides"
        table.report.note(message, *where)
        return separator
    split = f"Give --label-separator {shlex.quote(separator)} to split such labels, or"
    if len(joins) > 1:
        split = f"Such labels have {listed(join.separator for join in joins)}. Join them all alike, or give"
    raise table.report.error(
        f"{shown(example)} in the column {shown(name)} could be several labels or one class. "
        f"{split} --single-label to keep them whole.",
        lines.of_value(column, lambda value: value.strip() == example)[0],
    )


def _one_a_row(table: Table, column: Column[str], lines: Lines) -> LabelSets:
    for value in column.values:
        if isinstance(value, Nested):
            where = lines.of_value(column, value.__eq__)[0]
            raise table.report.error(f"an example takes one label, not {value}. {label_checks.ADVICE}", where)
    if empty := lines.of_value(column, lambda value: not value.strip()):
        are_lists = any(isinstance(value, Listed) and not value.strip() for value in column.values)
        advice = "; --multi-label keeps those with an empty list" * are_lists
        table.report.note(f"Rows without a label, left out{advice}", *empty)
    if padded := lines.of_value(column, lambda value: value.strip() not in ("", value)):
        table.report.note("Labels with white space at an edge, trimmed", *padded)
    return column.map(lambda value: (value.strip(),) if value.strip() else None)


def _labelled(table: Table, rows: Rows, found: LabelSets, places: Places) -> Labelled:
    kept = np.flatnonzero(found.mask(lambda each: each is not None))
    if not len(kept):
        raise table.report.error(f"the label column {listed(places)} is empty. {label_checks.ADVICE}")
    return Labelled(rows.take(kept), found.take(kept))


def _one_each(table: Table, labelled: Labelled) -> Labelled:
    rows, found = labelled
    if several := next((each for each in found.values if len(each) > 1), None):
        raise table.report.error(
            f"the training data has one label an example, but this has {listed(several)}. "
            "Keep one, or train with --multi-label.",
            rows.lines.of_value(found, several.__eq__)[0],
        )
    if empty := rows.lines.of_value(found, lambda each: not each):
        table.report.note("Rows without a label, left out", *empty)
    if len(empty) == len(rows):
        raise table.report.error("no row has a label.")
    kept = np.flatnonzero(found.mask(bool))
    return Labelled(rows.take(kept), found.take(kept).map(lambda each: each[0]))


def _expected(table: Table, like: Columns, options: LabelOptions) -> tuple[list[str], Places]:
    """Return the label columns to look for, and those of them that a flag or a usual name places."""
    repeated = {pick(choice, like.names) for choice in columns.split_choices(options.label_columns, like.names)}
    if repeated and repeated != {find(name, like.names) for name in like.label_columns}:
        places = chosen_indicators(table, options.label_columns)
        return list(places), places
    by_name = table.named and columns.had_header(like)
    has_indicators = not by_name or any(find(name, table.names) is not None for name in like.label_columns)
    if like.label_columns and options.label_column is None and has_indicators:
        return list(like.label_columns), {}
    name = like.label or "label"
    if settled := columns.by_flag(table, name, "label_column", options.label_column):
        return [name], settled
    if by_name and (like.multi_label or like.label is None or like.fasttext):  # the usual names stand in for each other
        inputs = {find(other, table.names) for other in columns.inputs(like)}
        usual = label_column.with_usual_name(table, [at for at in range(len(table.names)) if at not in inputs])
        for index in (find(name, table.names), *usual):
            if index is not None:
                return [name], {name: index}
    return list(like.label_columns) or [name], {}
