"""The files of annotation tools, and our own answers, as tables to classify or as texts with spans.

Any other source passes through as it is.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from trainers.config.reading import FileOptions, LabelOptions, NerOptions, TextOptions
from trainers.data.cells import HEADER_ROWS, find, key_of, peek, without_keys
from trainers.data.examples import Columns, Position, Project
from trainers.data.formats import delimited
from trainers.data.formats.files import TextFile
from trainers.data.formats.sources import Content, Part, Records
from trainers.data.report import Report, listed
from trainers.data.tables import columns, label_checks, multi_file, text_columns
from trainers.data.tables.rows import Rows
from trainers.data.tables.table import Table, first_rows, open_table, records_of
from trainers.data.tools import (
    answer_columns,
    answer_files,
    answer_layouts,
    entity_answers,
    label_studio,
    label_studio_labels,
    label_studio_project,
    prodigy,
    tool_records,
)

L = TypeVar("L", bound=LabelOptions)


class _Labelled(NamedTuple):
    content: Content
    key: str | None = None  # of the labels, where the tool tells
    project: Project | None = None
    layout: answer_layouts.Layout | None = None  # of a file that `predict` or `select` wrote


def load(
    parts: Iterable[Part],
    whole: Report,
    opener: multi_file.Opener,
    expected: Collection[str],
    options: L,
    like: Columns | None,
) -> tuple[Table, Rows, L, Project | None]:
    """Load the files as one table. The options that are returned name the label column, if a tool told it."""
    if not options.follows("annotation exports"):
        return *multi_file.load(parts, whole, opener, expected), options, None
    files = _Files(opener, options, like)
    table, rows = multi_file.load(files.in_order(prodigy.joined(parts, whole)), whole, files.open, expected)
    if like or options.label_columns:
        return table, rows, options, files.project
    options = options.with_defaults(label_column=files.label)
    if any(layout and layout.multi_label for layout in files.layouts):
        options = replace(options, multi_label=True)
    if all(layout and layout.all_classes for layout in files.layouts):
        options = options.with_defaults(missing_labels=())
    if options.label_column is None and label_studio.is_flat(table.names):
        only = _only_label(table, rows)
        options = replace(options, label_column=only) if options.follows("certain label column") else options
    return table, rows, options, files.project


class _Files:
    """Opens the files of one set, and gives their labels one name."""

    def __init__(self, opener: multi_file.Opener, options: LabelOptions, like: Columns | None) -> None:
        self._opener, self._options, self._like = opener, options, like
        self._is_chosen = answer_files.is_chosen(options, like)
        self._first: Table | None = None
        self._with_semicolons: set[Report] = set()  # records no longer tell that, and their numbers depend on it
        self.label = like.label if like else None
        self.project: Project | None = None
        self.layouts: list[answer_layouts.Layout | None] = []  # one for each file

    def in_order(self, parts: Iterable[Part]) -> Iterator[Part]:
        """Yield the parts with the files of `predict` and `select` last, so that they take the others' column names."""
        answers = []
        for given, report in parts:
            content = _as_records(given, self._options, report)
            if isinstance(content, TextFile):
                yield content, report
                continue
            if isinstance(given, TextFile) and delimited.delimiter_of(given, self._options) == ";":
                self._with_semicolons.add(report)
            first, content = peek(content)
            is_ours = answer_layouts.layout_of([record for _, record in first]) or label_studio.is_ours(first)
            if is_ours and report.is_part and answer_layouts.are_read(self._options):
                answers.append((iter(list(content)), report))  # before its file is closed
            else:
                yield content, report
        yield from answers

    def open(self, content: Content, expected: Collection[str], report: Report) -> Table:
        found = self._answers(self._labelled(content, report), report)
        content = found.content
        if found.key is not None and not isinstance(content, TextFile):
            if self._is_chosen or not self.label:  # or else the name in the model or in the first file stays
                self.label = found.key
            content = _renamed(content, found.key, self.label)
        table = self._opener(content, expected, report)
        for name, path in self.project["data"].items() if self.project and not self._like else ():
            if name not in table.names:  # an earlier export's text has taken another name
                table.names = [name if own == ".".join(path) else own for own in table.names]
        table.semicolons |= report in self._with_semicolons
        self._first, self.project = self._first or table, self.project or found.project
        self.layouts.append(found.layout)
        return table

    def _labelled(self, content: Content, report: Report) -> _Labelled:
        options = self._options
        content, key = tool_records.with_labels(content, options, self.label, self._is_chosen, report)
        if key or isinstance(content, TextFile):
            return _Labelled(content, key or None)
        first, content = peek(content if options.label_columns else prodigy.answered(content, options, report))
        if prodigy.is_export(first) and not options.label_columns:
            report.format.append(prodigy.NAME)
            choice = options.label_column or self.label
            has_it = any(key_of(choice, each) for _, each in first if isinstance(each, Mapping))
            if not has_it and not self._is_chosen and options.follows("agreed annotations"):
                choice = None  # the name in another file
            return _Labelled(*prodigy.with_labels(content, choice, options, report))
        if label_studio.is_export(first):
            report.format.append(label_studio.NAME)
            return self._of_label_studio(list(content), report)
        layout = answer_layouts.layout_of([record for _, record in first]) if answer_layouts.are_read(options) else None
        return _Labelled(content, layout=layout)

    def _of_label_studio(self, found: Sequence[tuple[Position, Any]], report: Report) -> _Labelled:
        options, like, choice = self._options, self._like, self._options.label_column or self.label
        flags = (options.text_column, options.pair_column) if isinstance(options, TextOptions) else ()
        wanted = [name for name in (choice, *flags, *(columns.inputs(like) if like else ())) if name]
        tasks = label_studio.tasks(iter(found), wanted, options, report)
        indicators: Sequence[str] = options.label_columns or (like.label_columns if like else ())
        choice, layout = choice or next(iter(indicators), None), None
        if label_studio.is_ours(found) and answer_layouts.are_read(options):
            layout = answer_layouts.layout_of_tasks([record for _, record in found], tasks[0].data)
        key = layout.label if layout else label_studio_labels.control_of_labels(tasks, choice, report)
        multi_label = options.multi_label or (like is not None and like.multi_label)
        content = label_studio_labels.with_labels(tasks, key, choice, multi_label, report)
        if like is None and report.is_part and flags and not layout:
            like = Columns(label=key, text="text")  # one name for the texts of several projects
        renamed = {}
        text = _stand_in([task.data for task in tasks], options, like) if like else None
        earlier = self._first.names if self._first and not self._like else ()
        if like and like.text and text and (like.text in earlier or text not in earlier):
            content, renamed = _renamed(content, text, like.text), {text: like.text}
        project = label_studio_project.project_of(tasks, [key] if key else [], renamed)
        if not layout and key and self._is_chosen and find(choice or "", [key]) is None:
            key = None  # a number, or a name for the table to refuse
        return _Labelled(content, key, project, layout)

    def _answers(self, found: _Labelled, report: Report) -> _Labelled:
        """Drop the columns that `predict` or `select` added, if they wrote the file."""
        if found.layout is None or isinstance(found.content, TextFile):
            return found
        others = self._like
        if others is None and self._first is not None:
            others = answer_files.roles_in(self._first, found.layout, self._options, self.label)
        first, content = peek(found.content)
        read = None if others is None else columns.inputs(others)
        if (layout := answer_files.settled(found.layout, list(first[0][1]), self._options, read, report)) is None:
            return _Labelled(content)
        if layout.added and layout.is_certain:  # pre-annotations are named as Label Studio's
            report.format.append(answer_layouts.NAME)
        content, key = answer_files.labelled(content, layout, self._options, others, report)
        # The label of the other files is chosen as if they were alone.
        return _Labelled(content, key if self._first is None else None, found.project, layout)


def inputs(content: Content, options: FileOptions, like: Columns, report: Report) -> Content:
    """Return the content to predict on, which is each task's data if the source has tasks."""
    content = tool_records.inputs(_as_records(content, options, report, to_predict=like), options, report)
    if isinstance(content, TextFile):
        return content
    first, content = peek(content)
    sample = [record for _, record in first]
    if label_studio.is_export(first):
        report.format.append(label_studio.NAME)
        data, content = peek(label_studio.inputs(content))
        content = _renamed(content, _stand_in([record for _, record in data], options, like), like.text)
        if label_studio.is_ours(first) and answer_layouts.are_read(options):
            layout = answer_layouts.layout_of_tasks(sample, ())
            return answer_files.inputs(content, list(data[0][1]), layout, like)
    elif answer_layouts.are_read(options) and (found := answer_layouts.layout_of(sample)):
        key = entity_answers.whole_text(sample) if entity_answers.has_entity_rows(sample) else None
        if key is not None and isinstance(options, NerOptions) and options.text_column is None:
            return entity_answers.by_text(content, key)
        return answer_files.inputs(content, list(sample[0]), found, like)
    return content


def for_entities(content: Content, options: NerOptions, like: Columns, report: Report) -> tuple[Content, NerOptions]:
    """Convert a tool's table or our own answers to records. Also return the options, with any keys that they tell."""
    content, text = tool_records.with_spans(_as_records(content, options, report), options, like, report)
    if text:
        return content, replace(options, text_column=text, tag_column="spans")
    options = options.with_defaults(tag_column=like.label)
    if isinstance(content, TextFile) or not answer_layouts.are_read(options):
        return content, options
    return entity_answers.labelled(content, options, report), options


def with_spans(content: Records, options: NerOptions, like: Columns, report: Report) -> tuple[Records, Columns | None]:
    """Merge a tool's export into one record a text.

    Columns are returned only for Label Studio, whose records then have "text" and "spans".
    """
    first, content = peek(prodigy.answered(content, options, report))
    if label_studio.is_export(first, flat=options.follows("annotation exports")):
        wanted = (options.text_column, options.token_column, options.tag_column, like.text, like.tokens)
        tasks = label_studio.tasks(content, [name for name in wanted if name], options, report)
        controls = label_studio_labels.controls_of_spans(tasks, options.tag_column, label_studio.is_ours(first), report)
        text = label_studio_labels.text_of_spans(tasks, options.text_column, like.text, report)
        content = label_studio_labels.with_spans(tasks, text, controls, report)
        if controls is None:
            return content, None
        return content, replace(like, text=text, label_studio=label_studio_project.project_of(tasks, controls))
    if prodigy.is_export(first) and options.follows("annotation exports"):
        report.format.append(prodigy.NAME)
        return prodigy.with_spans(content, options, report), None
    return content, None


def _as_records(content: Content, options: FileOptions, report: Report, to_predict: Columns | None = None) -> Content:
    """Convert a CSV file or a sheet in a tool's layout, or in ours, to the records that its JSON would have."""
    rows, content = first_rows(content, options, report)
    if not rows or options.header == "no":
        return content
    # A table to predict on has the training file's names, unless one had to make way for an answer.
    is_table = to_predict is not None and not to_predict.text
    top, streaming = rows[:HEADER_ROWS], to_predict is not None
    if not is_table and any(map(label_studio.is_flat, top)):
        return records_of(open_table(options, content, label_studio.MARKS, report, streaming), streaming)
    for header in _likely_headers(top):
        names = [name.strip() for name in header]
        sample = [dict(zip(names, row, strict=False)) for row in rows[rows.index(header) + 1 :] if row != header]
        is_ours = answer_layouts.are_read(options) and (
            answer_layouts.layout_of(sample) or entity_answers.has_relations(sample)
        )
        if is_table and to_predict and not answer_columns.has_renamed(names, to_predict.names):
            is_ours = False
        if is_ours or tool_records.tool_of(sample, options):
            return records_of(open_table(options, content, header, report, streaming), streaming)
    return content


def _likely_headers(rows: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """Return the first row that is too wide for a title, and the widest, since a header may leave columns unnamed."""
    widths = [len(set(row) - {""}) for row in rows]
    wide = [at for at, width in enumerate(widths) if width > max(1, max(widths) / 2)]
    return [rows[at] for at in sorted({wide[0], widths.index(max(widths))})] if wide else []


def _only_label(table: Table, rows: Rows) -> str | None:
    """Return the only column that holds classes, and refuse several.

    Nothing tells an annotation from a column that was imported with the texts, even one named "label".
    """
    rivals = [name for index, name in enumerate(table.names) if label_checks.holds_classes(rows, index)]
    if len(rivals) > 1:
        raise table.report.error(f"any of {listed(rivals)} could be the annotation. Name it with --label-column.")
    return next(iter(rivals), None)


def _stand_in(data: Sequence[Any], options: FileOptions, like: Columns) -> str | None:
    """Return the key that a project has in place of the model's text column: its only text, or a usual name."""
    keys = list({str(key) for record in data if isinstance(record, Mapping) for key in record})
    if like.pair or getattr(options, "text_column", None) or find(like.text or "", keys) is not None:
        return None
    texts = [key for key in label_studio.texts(data) if key != like.label]
    index = 0 if len(texts) == 1 else text_columns.usual_text(texts)
    return None if index is None else texts[index]


def _renamed(content: Records, old: str | None, new: str | None) -> Records:
    for line, record in content:
        if old and new and old != new and isinstance(record, Mapping) and old in record:
            record = without_keys(record, old) | {new: record[old]}
        yield line, record
