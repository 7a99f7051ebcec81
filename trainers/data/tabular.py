"""Examples for tabular classification: numbers, dates, categories and free text, and a label."""

import csv
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from trainers.config.reading import FileOptions, TableOptions
from trainers.data import annotated
from trainers.data.announcing import announced
from trainers.data.cells import Row, by_name, cell, is_list
from trainers.data.examples import Columns, Dataset, TableExample, file_of
from trainers.data.formats import folders
from trainers.data.formats.folders import File
from trainers.data.formats.sources import Content, open_source
from trainers.data.groups import is_source_id
from trainers.data.keeping import NOTHING, Keep
from trainers.data.report import Report, listed, shown
from trainers.data.tables import columns, features, indicators, joining, outliers, targets
from trainers.data.tables.feature_cells import DECIMAL_COMMAS, cell_reader
from trainers.data.tables.packing import packed_by_name
from trainers.data.tables.table import Table, open_table


def read(
    source: Any, options: TableOptions, like: Columns | None = None, split: str = "train", keep: Keep = NOTHING
) -> Dataset[TableExample]:
    """A labelled source. Without `like` it is the training set, which decides the columns."""
    expected = columns.expected_names(like, options.label_column, *options.label_columns)
    with open_source(source, options, split, _in_subfolders) as (parts, report):
        table, rows, options = annotated.load(parts, report, partial(open_table, options), expected, options, like)
    training, rows = like is None, list(keep.on_rows(rows, table))
    if like is None:
        labelled, like = _read_training(table, rows, options, keep)
        places = columns.match(table, like, columns.inputs(like), {})
    else:
        places, label = targets.match(table, like, options, columns.inputs(like), {})
        joining.check_shared(table, label.values())
        labelled = targets.read_like(table, rows, label, options, like)
    joining.check_shared(table, places)

    cells_of = {}
    for file, own_rows in itertools.groupby(rows, key=lambda row: file_of(row.line)):  # each has its own decimal mark
        own = replace(table, semicolons=table.semicolons_by_file.get(file, table.semicolons))
        cells_of[file] = cell_reader(own, list(own_rows), like, places, options)
    cells = packed_by_name((cells_of[file_of(row.line)](row).values() for row, _ in labelled), columns.inputs(like))
    examples = [TableExample(own, label, row.line) for own, (row, label) in zip(cells, labelled, strict=True)]
    if training:
        like = replace(like, decimal_commas=DECIMAL_COMMAS in report.format and not options.legacy_reading)
    for name in columns.inputs(like):
        if lines := [found.line for found in examples if found.cells[name] is None]:
            report.note(f"Missing cells in {shown(name)}", *lines)
    for name in like.numeric:
        outliers.note(name, examples, report)
    return Dataset(report.name, report.describe(), examples, like, report.notes())


def stream(path: Any, options: TableOptions, like: Columns, keep: Keep = NOTHING) -> Iterator[TableExample]:
    """The rows to predict on, in order. Any labels are ignored."""
    with open_source(path, options) as (parts, report):
        yield from announced(parts, report, partial(_inputs, options, like, keep))


def example(value: Any, like: Columns, options: TableOptions | None = None) -> TableExample:
    """One input: a mapping by column name, the features in training order, or either as text (JSON or CSV)."""
    options = options or TableOptions()
    report = Report("The input")
    wanted = columns.inputs(like)
    value = _parse(value, options.delimiter or ",", report) if isinstance(value, str) else by_name(value)
    if isinstance(value, Mapping):
        heading, values = [str(key) for key in value], list(value.values())
    elif is_list(value) and len(value) == len(wanted):
        heading, values = wanted, list(value)
    else:
        raise report.error(f"{shown(value)} is not the {len(wanted)} values of {listed(wanted)}, in order or by name.")
    row = Row(0, [cell(item) for item in values])
    table = Table(heading, True, iter([row]), report, semicolons=options.delimiter == ";")
    places = columns.match(table, like, wanted, {}, names_only=True)
    return TableExample(cell_reader(table, [row], like, places, options)(row))


def _in_subfolders(files: Sequence[File], options: FileOptions, report: Report) -> Sequence[File]:
    folders.note_unread_subfolders(files, report)
    return files


def _inputs(
    options: TableOptions, like: Columns, keep: Keep, content: Content, report: Report
) -> Iterator[TableExample]:
    content = annotated.inputs(content, options, like, report)
    table = open_table(options, content, columns.expected_names(like), report, streaming=True)
    if table.first_rows:
        wanted = columns.inputs(like)
        places = columns.match(table, like, wanted, {})
        cells_of = cell_reader(table, table.first_rows, like, places, options)
        table.report.format.append(columns.described(table, wanted, places))
        for row in keep.on_rows(table.rows, table):
            yield TableExample(cells_of(row), line=row.line)


def _read_training(
    table: Table, rows: Sequence[Row], options: TableOptions, keep: Keep
) -> tuple[targets.Labelled, Columns]:
    dropped = [*columns.all_chosen(table, "drop_columns", options.drop_columns or ()), *keep.places(table)]
    label = targets.chosen(table, options) or targets.named(table, rows, options, dropped)
    if options.label_columns:
        others = {*dropped, *columns.all_chosen(table, "categorical_columns", options.categorical_columns)}
        if both := [name for name, index in label.items() if index in others]:
            raise table.report.error(
                f"--label-columns names {listed(both)}, and so does --drop-columns or --categorical-columns. "
                "Name each column once."
            )
    if not label:
        label = targets.guessed(table, rows, options, dropped)
        if not options.legacy_reading:
            indicators.check_guess(table, rows, min(label.values()), dropped)
    joining.check_shared(table, label.values())
    labelled, roles = targets.read_training(table, rows, label, options)
    # An id that is named as a feature is a category, but a person's or a document's still marks groups.
    named = [index for index in features.forced_kinds(table, options) if not is_source_id(table.names[index])]
    labelled, ids = keep.with_ids(labelled, table, [*label.values(), *named])
    return labelled, features.choose(table, [row for row, _ in labelled], roles, dropped, ids, options)


def _parse(text: str, delimiter: str, report: Report) -> Any:
    try:
        if text.lstrip().startswith(("{", "[")):
            return json.loads(text)
        return next(csv.reader([text.strip(" \r\n")], delimiter=delimiter, skipinitialspace=True))
    except (ValueError, RecursionError, csv.Error) as error:
        raise report.error(f"{shown(text)} is neither a JSON object nor comma-separated values ({error}).") from None
