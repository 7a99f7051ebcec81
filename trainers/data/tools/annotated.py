"""The exports of annotation tools, and our own answers, as tables to classify or as texts with spans."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from trainers.config.reading import FileOptions, LabelOptions, NerOptions, TextOptions
from trainers.data.cells import find, peek
from trainers.data.examples import Columns, Project
from trainers.data.formats.files import TextFile
from trainers.data.formats.sources import Content, Part, Records
from trainers.data.report import Report, listed
from trainers.data.tables import columns, joining, labels, records, text_columns
from trainers.data.tables.rows import Rows
from trainers.data.tables.table import Table, open_table
from trainers.data.tools import answer_files, entity_answers, label_studio, label_studio_labels, plain, prodigy
from trainers.data.tools.label_studio_project import project_of

L = TypeVar("L", bound=LabelOptions)


class _Labelled(NamedTuple):
    records: Records
    key: str | None = None  # of the labels, where the tool tells
    project: Project | None = None
    layout: answer_files.Layout | None = None  # of a file that `predict` or `select` wrote


def load(
    parts: Iterable[Part],
    whole: Report,
    opener: joining.Opener,
    expected: Collection[str],
    options: L,
    like: Columns | None,
) -> tuple[Table, Rows, L, Project | None]:
    """As `joining.load`. A tool says where its labels are, so the options come back with that as --label-column."""
    if options.legacy_reading:
        return *joining.load(parts, whole, opener, expected), options, None
    label, project = like.label if like else None, None
    tables: list[Table] = []
    layouts: list[answer_files.Layout | None] = []
    semicolons: dict[Report, bool] = {}

    def open_part(content: Content, expected: Collection[str], report: Report) -> Table:
        nonlocal label, project
        content, tool_key = plain.with_labels(content, options, label, report)
        if isinstance(content, TextFile):
            layouts.append(None)
            tables.append(opener(content, expected, report))
            return tables[-1]
        choice = options.label_column or label
        found = _Labelled(content, tool_key) if tool_key else _labelled(content, options, like, choice, report)
        content, key, own_project, layout = found
        project = project or own_project
        if layout:
            others = like or (answer_files.roles_in(tables[0], layout, options, label) if tables else None)
            content, key = answer_files.labelled(content, layout, options, others, report)
            key = None if tables else key  # the other files' label is chosen as if they were alone
        if key is not None:
            label = key if options.label_column else label or key  # other projects may call it otherwise
            content = _renamed(content, key, label)
        layouts.append(layout)
        tables.append(replace(opener(content, expected, report), semicolons=semicolons[report]))
        return tables[-1]

    def answers_last() -> Iterator[Part]:
        """They take the names that the other files give their columns."""
        later = []
        for content, report in prodigy.joined(parts, whole):
            content, semicolons[report] = _as_records(content, options, report)
            if report.is_part and answer_files.are_read(options) and not isinstance(content, TextFile):
                first, content = peek(content)
                if answer_files.layout_of([record for _, record in first]) or label_studio.is_ours(first):
                    later.append((iter(list(content)), report))
                    continue
            yield content, report
        yield from later

    table, rows = joining.load(answers_last(), whole, open_part, expected)
    if like or options.label_columns:
        return table, rows, options, project
    options = options.with_defaults(label_column=label)
    if any(layout and layout.multi_label for layout in layouts):
        options = replace(options, multi_label=True)
    if all(layout and layout.all_classes for layout in layouts):
        options = options.with_defaults(missing_labels=())
    if options.label_column is None and label_studio.is_flat(table.names):
        only = _only_label(table, rows)
        options = replace(options, label_column=only) if options.follows("certain label column") else options
    return table, rows, options, project


def inputs(content: Content, options: FileOptions, like: Columns, report: Report) -> Content:
    """What to predict on: each task's data, if the source has tasks."""
    content = plain.inputs(content, options, report)
    if like.text:  # a table needs no help, since its columns must have the training file's names
        content, _ = flat_export_as_records(content, options, report, streaming=True)
    content, _ = answer_files.as_records(
        content, options, report, streaming=True, if_named=() if like.text else like.names
    )
    if isinstance(content, TextFile):
        return content
    first, content = peek(content)
    sample = [record for _, record in first]
    if label_studio.is_export(first):
        report.format.append(label_studio.NAME)
        data, content = peek(label_studio.inputs(content))
        content = _renamed(content, _stand_in([record for _, record in data], options, like), like.text)
        if label_studio.is_ours(first) and answer_files.are_read(options):
            layout = answer_files.Layout(label_studio.control_of_ours(sample), (), (), False, False)
            return answer_files.inputs(content, list(data[0][1]), layout, like)
    elif answer_files.are_read(options) and (found := answer_files.layout_of(sample)):
        key = entity_answers.whole_text(sample) if entity_answers.has_entity_rows(sample) else None
        if key is not None and isinstance(options, NerOptions) and options.text_column is None:
            return entity_answers.by_text(content, key)
        return answer_files.inputs(content, list(sample[0]), found, like)
    return content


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


def for_entities(content: Content, options: NerOptions, report: Report) -> Content:
    """A flat export or our own answers as records. Any other source stays as it is."""
    content, _ = _as_records(content, options, report)
    if isinstance(content, TextFile) or not answer_files.are_read(options):
        return content
    return entity_answers.labelled(content, options, report)


def with_spans(content: Records, options: NerOptions, like: Columns, report: Report) -> tuple[Records, Columns | None]:
    """A tool's export with one record a text. With columns, it is Label Studio's, and each has "text" and "spans"."""
    first, content = peek(prodigy.answered(content, options, report))
    if label_studio.is_export(first, flat=not options.legacy_reading):
        wanted = (options.text_column, options.token_column, options.tag_column, like.text, like.tokens)
        tasks = label_studio.tasks(content, [name for name in wanted if name], options, report)
        controls = label_studio_labels.controls_of_spans(tasks, options.tag_column, label_studio.is_ours(first), report)
        text = label_studio_labels.text_of_spans(tasks, options.text_column, like.text, report)
        content = label_studio_labels.with_spans(tasks, text, controls, report)
        return content, None if controls is None else replace(like, text=text, label_studio=project_of(tasks, controls))
    if prodigy.is_export(first) and not options.legacy_reading:
        report.format.append(prodigy.NAME)
        return prodigy.with_spans(content, options, report), None
    return content, None


def _as_records(content: Content, options: FileOptions, report: Report) -> tuple[Content, bool]:
    content, semicolons = flat_export_as_records(content, options, report)
    content, in_answers = answer_files.as_records(content, options, report)
    return content, semicolons or in_answers


def _only_label(table: Table, rows: Rows) -> str | None:
    """Nothing tells the annotation from a column that was imported with the texts, be it one named "label"."""
    rivals = [name for index, name in enumerate(table.names) if labels.holds_classes(rows, index)]
    if len(rivals) > 1:
        raise table.report.error(f"any of {listed(rivals)} could be the annotation. Name it with --label-column.")
    return next(iter(rivals), None)


def _labelled(
    content: Records, options: LabelOptions, like: Columns | None, choice: str | None, report: Report
) -> _Labelled:
    first, content = peek(content if options.label_columns else prodigy.answered(content, options, report))
    if prodigy.is_export(first) and not options.label_columns:
        report.format.append(prodigy.NAME)
        return _Labelled(*prodigy.with_labels(content, choice, options, report))
    if label_studio.is_export(first):
        report.format.append(label_studio.NAME)
        return _of_label_studio(list(content), options, like, choice, report)
    if layout := answer_files.layout_of([record for _, record in first]) if answer_files.are_read(options) else None:
        report.format.append(answer_files.NAME)
    return _Labelled(content, layout=layout)


def _of_label_studio(
    found: Sequence[tuple[int, Any]], options: LabelOptions, like: Columns | None, choice: str | None, report: Report
) -> _Labelled:
    flags = (options.text_column, options.pair_column) if isinstance(options, TextOptions) else ()
    wanted = [name for name in (choice, *flags, *(columns.inputs(like) if like else ())) if name]
    tasks = label_studio.tasks(iter(found), wanted, options, report)
    indicators: Sequence[str] = options.label_columns or (like.label_columns if like else ())
    choice, layout = choice or next(iter(indicators), None), None
    if label_studio.is_ours(found) and answer_files.are_read(options):
        ours = [record for _, record in found]
        layout = answer_files.layout_of_tasks(ours, label_studio.control_of_ours(ours), tasks[0].data)
    key = layout.label if layout else label_studio_labels.control_of_labels(tasks, choice, report)
    multi_label = options.multi_label or (like is not None and like.multi_label)
    content = label_studio_labels.with_labels(tasks, key, choice, multi_label, report)
    if like is None and report.is_part and isinstance(options, TextOptions) and not layout:
        like = Columns(label=key, text="text")  # one name for the texts of several projects
    renamed = {}
    if like and like.text and (text := _stand_in([task.data for task in tasks], options, like)):
        content, renamed = _renamed(content, text, like.text), {text: like.text}
    project = project_of(tasks, [key] if key else [], renamed)
    if not layout and key is not None and options.label_column and find(options.label_column, [key]) is None:
        key = None  # a number, or a name for the table to refuse
    return _Labelled(content, key, project, layout)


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
