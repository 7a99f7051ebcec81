"""The exports of annotation tools as tables to classify."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from trainers.config.reading import FileOptions, LabelOptions, TextOptions
from trainers.data.cells import find, peek
from trainers.data.examples import Columns
from trainers.data.formats import label_studio, prodigy
from trainers.data.formats.files import TextFile
from trainers.data.formats.sources import Content, Part, Records
from trainers.data.report import Report, listed
from trainers.data.tables import columns, joining, labels, records, text_columns
from trainers.data.tables.rows import Rows
from trainers.data.tables.table import Table, open_table

L = TypeVar("L", bound=LabelOptions)


def load(
    parts: Iterable[Part],
    whole: Report,
    opener: joining.Opener,
    expected: Collection[str],
    options: L,
    like: Columns | None,
) -> tuple[Table, Rows, L]:
    """As `joining.load`. A tool says where its labels are, so the options come back with that as --label-column."""
    if options.legacy_reading:
        return *joining.load(parts, whole, opener, expected), options
    label = like.label if like else None

    def open_part(content: Content, expected: Collection[str], report: Report) -> Table:
        nonlocal label
        content, semicolons = flat_export_as_records(content, options, report)
        if isinstance(content, TextFile):
            return opener(content, expected, report)
        content, key = _labelled(content, options, like, options.label_column or label, report)
        if key is not None:
            label = key if options.label_column else label or key  # other projects may call it otherwise
            content = _renamed(content, key, label)
        return replace(opener(content, expected, report), semicolons=semicolons)

    table, rows = joining.load(prodigy.joined(parts, whole), whole, open_part, expected)
    if like or options.label_columns:
        return table, rows, options
    options = options.with_defaults(label_column=label)
    if options.label_column is None and label_studio.is_flat(table.names):
        _check_one_label(table, rows)
    return table, rows, options


def inputs(content: Content, options: FileOptions, like: Columns, report: Report) -> Content:
    """What to predict on: each task's data, if the source has tasks."""
    if like.text:  # a table needs no help, since its columns must have the training file's names
        content, _ = flat_export_as_records(content, options, report, streaming=True)
    if isinstance(content, TextFile):
        return content
    first, content = peek(content)
    if not label_studio.is_export(first):
        return content
    report.format.append(label_studio.NAME)
    first, data = peek(label_studio.inputs(content))
    return _renamed(data, _stand_in([record for _, record in first], options, like), like.text)


def flat_export_as_records(
    content: Content, options: FileOptions, report: Report, streaming: bool = False
) -> tuple[Content, bool]:
    """Also says whether semicolons parted the cells. Any other source stays as it is."""
    if isinstance(content, TextFile) and "annotator" not in content.head.lower():
        return content, False
    first, content = records.first_rows(content, options, report)
    if options.header == "no" or not any(map(label_studio.is_flat, first[: records.HEADER_ROWS])):
        return content, False
    table = open_table(options, content, label_studio.MARKS, report, streaming)
    return records.of_table(table, streaming), table.semicolons


def _check_one_label(table: Table, rows: Rows) -> None:
    """Nothing tells the annotation from a column that was imported with the texts, be it one named "label"."""
    rivals = [name for index, name in enumerate(table.names) if labels.holds_classes(rows, index)]
    if len(rivals) > 1:
        raise table.report.error(f"any of {listed(rivals)} could be the annotation. Name it with --label-column.")


def _labelled(
    content: Records, options: LabelOptions, like: Columns | None, choice: str | None, report: Report
) -> tuple[Records, str | None]:
    first, content = peek(content)
    if prodigy.is_export(first) and not options.label_columns:
        report.format.append(prodigy.NAME)
        return prodigy.with_labels(content, choice, report)
    if not label_studio.is_export(first):
        return content, None
    report.format.append(label_studio.NAME)
    flags = (getattr(options, setting, None) for setting in ("text_column", "pair_column"))
    wanted = [name for name in (choice, *flags, *(columns.inputs(like) if like else ())) if name]
    tasks = label_studio.tasks(content, wanted, report)
    indicators: Sequence[str] = options.label_columns or (like.label_columns if like else ())
    content, key = label_studio.with_labels(tasks, choice or next(iter(indicators), None), report)
    if like is None and report.is_part and isinstance(options, TextOptions):
        like = Columns(label=key, text="text")  # one name for the texts of several projects
    if like:
        content = _renamed(content, _stand_in([task.data for task in tasks], options, like), like.text)
    if key is not None and options.label_column and find(options.label_column, [key]) is None:
        return content, None  # a number, or a name for the table to refuse
    return content, key


def _stand_in(data: Sequence[Any], options: FileOptions, like: Columns) -> str | None:
    """Each project names its text as it likes, so the only one or a usual one stands for the model's."""
    keys = list({str(key) for record in data if isinstance(record, Mapping) for key in record})
    if like.pair or getattr(options, "text_column", None) or find(like.text or "", keys) is not None:
        return None
    texts = [key for key in label_studio.texts(data) if key != like.label]
    index = 0 if len(texts) == 1 else text_columns.usual_text(texts)
    return None if index is None else texts[index]


def _renamed(content: Records, old: str | None, new: str | None) -> Records:
    for line, record in content:
        if old and new and old != new and isinstance(record, Mapping) and old in record:
            record = {key: value for key, value in record.items() if key != old} | {new: record[old]}
        yield line, record
