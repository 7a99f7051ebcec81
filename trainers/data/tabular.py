"""Examples for tabular classification: numbers, dates, categories and free text, and a label."""

import csv
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from trainers.config.reading import FileOptions, TableOptions
from trainers.data.by_column import Features, TableExamples
from trainers.data.cells import Row, by_name, cell, is_list
from trainers.data.column import Column, Lines
from trainers.data.examples import Columns, Dataset, Note, Origin, TableExample
from trainers.data.formats import folders
from trainers.data.formats.folders import File
from trainers.data.formats.sources import Content, open_source, stream_inputs
from trainers.data.groups import is_source_id
from trainers.data.kept_columns import NOTHING, Keep
from trainers.data.provenance import TIME
from trainers.data.report import Report, listed, shown
from trainers.data.tables import columns, feature_kinds, label_column, label_values, multi_file, targets
from trainers.data.tables.categories import FEWEST_TO_TELL
from trainers.data.tables.feature_cells import DECIMAL_COMMAS, FeatureReader
from trainers.data.tables.rows import Rows, concatenated, rows_in_block, texts_of, with_values
from trainers.data.tables.table import Table, open_table
from trainers.data.tools import exports
from trainers.data.values import spelling_of
from trainers.utils.sequences import batched, spooled

_TIMES_FURTHER = 100  # from the median than all but a hundredth of the others; heavy tails stay well below that


def read(
    source: Any, options: TableOptions, like: Columns | None = None, split: str = "train", keep: Keep = NOTHING
) -> Dataset[TableExample]:
    """Read a labelled source. Without `like`, the training file's columns, it is the training set."""
    expected = columns.expected_names(like, options.label_column, *options.label_columns)
    with open_source(source, options, split, _in_subfolders) as (parts, report):
        opener = partial(open_table, options)
        table, rows, options, project = exports.load(parts, report, opener, expected, options, like)
    is_training, rows = like is None, keep.on_rows(rows, table)
    if like is None:
        (rows, labels), like = _read_training(table, rows, options, keep)
        places = columns.match(table, like, columns.inputs(like), {})
    else:
        places, label = targets.match(table, like, options, columns.inputs(like), {})
        multi_file.check_shared(table, label.values())
        rows, labels = targets.read_like(table, rows, label, options, like)
    multi_file.check_shared(table, places)

    cells = _features(table, rows, dict(zip(columns.inputs(like), places, strict=True)), like, options)
    if is_training:
        cells |= {name: _in_one_spelling(name, cells[name], rows, like, report) for name in like.categorical}
        in_percent = [name for name, unit in like.units.items() if unit == "%" and options.follows("shown cells")]
        like = replace(
            like,
            label_studio=project,
            booleans=tuple(name for name in like.numeric if _are_zeros_and_ones(cells[name])),
            percentages=tuple(name for name in in_percent if _are_seldom_small(cells[name])),
            decimal_commas=DECIMAL_COMMAS in report.format and options.follows("feature kinds"),
        )
    for name in like.numeric:
        _note_outliers(name, cells[name], rows.lines, report)
    lines = {name: rows.lines.where(texts_of(column).are_null()[column.codes]) for name, column in cells.items()}
    missing = [Note(f"Missing cells in {shown(name)}", each) for name, each in lines.items() if each]
    examples = TableExamples(cells, labels, rows.lines, np.arange(len(rows), dtype=np.int32))
    return Dataset(report.name, report.describe(), examples, like, (*report.notes(), *missing))


def stream(path: Any, options: TableOptions, like: Columns, keep: Keep = NOTHING) -> Iterator[TableExample]:
    """Yield the rows to predict on, in order. Any labels are ignored."""
    with open_source(path, options) as (parts, report):
        yield from stream_inputs(parts, report, partial(_inputs, options, like, keep))


def examples(inputs: Iterable[Any], like: Columns, options: TableOptions | None = None) -> Iterator[TableExample]:
    """Yield an example for each input: a mapping by column, the features in training order, or either as text."""
    options, report = options or TableOptions(), Report("The input")
    rows = (Row(0, cells) for cells in _in_training_order(inputs, like, options, report))
    for together in [list(rows)] if options.follows("normalised values") else ([row] for row in rows):
        reader = FeatureReader(like, options, report, semicolons=options.delimiter == ";")
        reader.look_at_rows(together)
        yield from reader.read_rows(together)


def _in_training_order(
    inputs: Iterable[Any], like: Columns, options: TableOptions, report: Report
) -> Iterator[list[str]]:
    wanted, places_by_heading = columns.inputs(like), {}
    for given in inputs:
        value = _parse(given, options.delimiter or ",", report) if isinstance(given, str) else by_name(given)
        if isinstance(value, Mapping):
            heading, cells = tuple(map(str, value)), [cell(item) for item in value.values()]
            if heading not in places_by_heading:
                table = Table(heading, True, iter([Row(0, cells)]), report)
                places_by_heading[heading] = columns.match(table, like, wanted, {}, names_only=True)
            yield [cells[index] for index in places_by_heading[heading]]
        elif is_list(value) and len(value) == len(wanted):
            yield [cell(item) for item in value]
        else:
            raise report.error(
                f"{shown(value)} is not the {len(wanted)} values of {listed(wanted)}, in order or by name."
            )


def _in_subfolders(files: Sequence[File], options: FileOptions, report: Report) -> Sequence[File]:
    folders.note_unread_subfolders(files, report)
    return files


def _inputs(
    options: TableOptions, like: Columns, keep: Keep, content: Content, report: Report
) -> Iterator[TableExample]:
    content = exports.inputs(content, options, like, report)
    table = open_table(options, content, columns.expected_names(like), report, streaming=True)
    if not table.first_rows:
        return
    names = columns.inputs(like)
    places, reader = columns.match(table, like, names, {}), FeatureReader(like, options, report, table.semicolons)
    report.format.append(columns.described(table, names, places))

    rows = (Row(line, [cells[index] for index in places]) for line, cells in keep.on_stream(table.rows, table))

    def blocks() -> Iterator[list[Row]]:
        for block in batched(rows, rows_in_block(len(names))):
            reader.look_at_rows(block)
            yield block

    for block in spooled(blocks()):
        yield from reader.read_rows(block)


def _read_training(table: Table, rows: Rows, options: TableOptions, keep: Keep) -> tuple[targets.Labelled, Columns]:
    dropped = columns.all_chosen(table, "drop_columns", options.drop_columns or ())
    no_labels = [*dropped, *keep.places(table)]
    dropped += keep.places(table, but=TIME)  # the time may be a feature too
    forced = feature_kinds.forced_kinds(table, options)
    label = targets.chosen(table, options)
    if options.label_columns and (both := [name for name, index in label.items() if index in (*dropped, *forced)]):
        raise table.report.error(
            f"--label-columns names {listed(both)}, and so does --drop-columns or --categorical-columns. "
            "Name each column once."
        )
    label = label or targets.place(table, label_column.named(table, rows, options, no_labels))
    label = label or targets.place(table, label_column.guessed(table, rows, options, no_labels))
    multi_file.check_shared(table, label.values())
    labelled, roles = targets.read_training(table, rows, label, options)
    # An id that is named as a feature is a category, but a person's or a document's still marks groups.
    named = [index for index in forced if not is_source_id(table.names[index])]
    labelled, ids = keep.with_ids(labelled, table, [*label.values(), *named])
    leaks = dict.fromkeys(ids, "holds ids that repeat, and is no feature; --group-column none reads it as one")
    if len(label) == 1 and options.follows("certain label column"):
        copies = label_column.copies(table, labelled.rows, *label.values())
        reason = "gives the label away, and is no feature; --categorical-columns with --allow-leaks keeps it"
        leaks |= dict.fromkeys(copies, reason)
    for index, reason in leaks.items():
        if index not in (*dropped, *forced) and options.drop_columns != ():
            dropped.append(index)
            table.report.note(f"The column {shown(table.names[index])} {reason}")
    return labelled, feature_kinds.choose(table, labelled.rows, roles, dropped, options)


def _features(
    table: Table, rows: Rows, places: Mapping[str, int], like: Columns, options: TableOptions
) -> dict[str, Column[str | None]]:
    """Parse the feature columns file by file, since each has its own decimal mark and order of dates."""
    by_file: list[Features] = []
    for own in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows.lines.file_codes())) + 1):
        part = rows.take(own)
        semicolons = table.semicolons_by_file.get(Origin.of(part.lines[0]).file, table.semicolons)
        reader = FeatureReader(like, options, table.report, semicolons)
        for name, index in places.items():
            reader.look_at_column(name, part.columns[index])
        by_file.append({name: reader.read_column(name, part.columns[at], part.lines) for name, at in places.items()})
    return {name: concatenated([cells[name] for cells in by_file]) for name in places}


def _in_one_spelling(
    name: str, column: Column[str | None], rows: Rows, like: Columns, report: Report
) -> Column[str | None]:
    spellings = spelling_of(like).commonest(
        Counter({value: count for value, count in column.counts().items() if value})
    )
    if not (changed := {value: spelt for value, spelt in spellings.items() if value != spelt}):
        return column
    message = label_values.in_other_spelling(f"Categories of {shown(name)}", changed)
    report.note(message, *rows.lines.of_value(column, changed.__contains__))
    return with_values(column, texts_of(column).of([value and spellings[value] for value in column.values]))


def _are_zeros_and_ones(column: Column[str | None]) -> bool:
    return len(column.values) <= 5 and {float(value) for value in column.values if value} == {0, 1}


def _are_seldom_small(column: Column[str | None]) -> bool:
    sizes = np.abs(texts_of(column).numbers())[column.codes]
    return bool(np.sum((sizes > 0) & (sizes < 1)) < np.sum(sizes > 0) / 10)


def _parse(text: str, delimiter: str, report: Report) -> Any:
    try:
        if text.lstrip().startswith(("{", "[")):
            return json.loads(text)
        return next(csv.reader([text.strip(" \r\n")], delimiter=delimiter, skipinitialspace=True))
    except (ValueError, RecursionError, csv.Error) as error:
        raise report.error(f"{shown(text)} is neither a JSON object nor comma-separated values ({error}).") from None


def _note_outliers(name: str, column: Column[str | None], lines: Lines, report: Report) -> None:
    """Note numbers so far from the rest of their column that they are likely slips, or codes for "unknown"."""
    values = texts_of(column).numbers()
    steps = np.diff(np.sort(values[np.isfinite(values)])) if len(values) <= _TIMES_FURTHER else np.zeros(0)
    if len(steps) and steps.sum() <= _TIMES_FURTHER * steps.min() / 2:  # a short scale, as in a wide table
        return
    numbers = values[column.codes]
    is_finite = np.isfinite(numbers)
    if np.count_nonzero(is_finite) < FEWEST_TO_TELL:
        return
    distances = np.where(is_finite, np.abs(numbers - np.median(numbers[is_finite])), 0)
    others = distances[distances > 0]  # most cells of a column may be 0
    if len(others) < FEWEST_TO_TELL:
        return
    if (is_far := distances > _TIMES_FURTHER * np.quantile(others, 0.99, method="lower")).any():
        message = f"Outliers in {shown(name)}, such as {shown(column[is_far.argmax()])}, which are kept"
        report.note(f"{message}; check that they are real", *lines.where(is_far))
