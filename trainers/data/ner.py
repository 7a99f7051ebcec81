"""Examples for named entity recognition."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from trainers.config.reading import FileOptions, NerOptions
from trainers.config.settings import flag
from trainers.data import limits, text
from trainers.data.cells import by_name, key_of, peek, value_of, without_names
from trainers.data.entities import conll, conll_layout, list_cells, tokens
from trainers.data.entities import records as entity_records
from trainers.data.entities.neighbours import Documents
from trainers.data.examples import Columns, Dataset, NerExample, Origin
from trainers.data.formats import brat, rasa_files, sources
from trainers.data.formats.documents import to_predict
from trainers.data.formats.files import TextFile
from trainers.data.formats.folders import File
from trainers.data.formats.sources import Content, Records, open_source, stream_inputs
from trainers.data.groups import DOCUMENT
from trainers.data.kept_columns import NOTHING, Keep
from trainers.data.report import Report, listed, shown
from trainers.data.spelling import in_one_spelling
from trainers.data.tables.table import first_rows
from trainers.data.tools import exports, prodigy
from trainers.utils.errors import InputError

# The last step of reading: records, with the keys that their inputs came from, to examples.
ToExamples = Callable[[Records, NerOptions, Collection[str | None], Report], list[NerExample]]


def read(
    source: Any, options: NerOptions, like: Columns | None = None, split: str = "train", keep: Keep = NOTHING
) -> Dataset[NerExample]:
    """Read a labelled source. Without `like`, the training file's columns, it is the training set."""
    return read_with(entity_records.to_examples, source, options, like, split, keep)


def read_with(
    to_examples: ToExamples, source: Any, options: NerOptions, like: Columns | None, split: str, keep: Keep
) -> Dataset[NerExample]:
    """Read a labelled source, with `to_examples` as the last step."""
    columns = like or Columns(
        label=options.tag_column, tokens=options.token_column, skipped_rules=options.skipped_rules
    )
    if not options.follows("entity conventions"):
        options = replace(options, offset_newline="as-written", allow_cut_words=True)
    examples: list[NerExample] = []
    with open_source(source, options, split, _in_folders) as (parts, report):
        for content, part in parts if options.partial else prodigy.joined(parts, report):
            training = like is None and not examples
            found, columns = _read_part(to_examples, content, options, columns, keep, part, training)
            found = _with_marked_types(found) if options.partial else found
            examples += found if part is report else (replace(each, origin=part.located(each.origin)) for each in found)
    if not examples:
        reasons = [note.message for note in report.notes() if note.lines and "left out" in note.message]
        raise report.error(
            f"there are no labels. {reasons[0]}." if reasons else "it is empty: there is no sentence to read."
        )
    if like is None:
        _check_types(examples, report)
    return in_one_spelling(Dataset(report.name, report.describe(), examples, columns, report.notes()), columns.labels)


def stream(path: Any, options: NerOptions, like: Columns, keep: Keep = NOTHING) -> Iterator[NerExample]:
    """Yield the texts to predict on, in order. Any tags or spans are ignored."""
    with open_source(path, options, layout=to_predict) as (parts, report):
        yield from stream_inputs(parts, report, partial(inputs, options, like, keep))


def example(value: Any, like: Columns, options: NerOptions | None = None) -> NerExample:
    """Return the example for one input, which is a string or a mapping with "text"."""
    options, value = options or NerOptions(), by_name(value)
    found = value_of(value, options.text_column, like.text, "text") if isinstance(value, Mapping) else value
    if not isinstance(found, str):
        raise InputError(f'An input must be a string or a mapping with "text", not {shown(value)}.')
    return NerExample(str(found))


def _in_folders(files: Sequence[File], options: FileOptions, report: Report) -> Iterator[File | sources.Documents]:
    return brat.pairs(rasa_files.in_project(files, options, report), options, report)


def _read_part(
    to_examples: ToExamples,
    content: Content,
    options: NerOptions,
    columns: Columns,
    keep: Keep,
    report: Report,
    training: bool,
) -> tuple[list[NerExample], Columns]:
    """Return one file's examples, and the columns. The first training file decides the columns."""
    content, options = exports.for_entities(content, options, columns, report)
    rows, content = first_rows(content, options, report)
    if list_cells.holds_lists(rows):
        content = list_cells.read(content, options, _names(options, columns), report, streaming=False)
    elif isinstance(content, TextFile):
        keep.refuse(report)
        return _from_columns(content, options.with_defaults(token_column=columns.tokens), keep), columns
    elif rows:
        raise report.error("a workbook needs a sentence a row, with its tags or spans as a list in one cell.")
    records, of_project = exports.with_spans(keep.on_records(content, report), options, columns, report)
    if of_project:
        examples = to_examples(records, replace(options, tag_column=None), (), report)
        return examples, of_project if training else columns
    first, records = peek(records, 1)
    record = first[0][1] if first else None
    text_key, token_key = (_key(record, each) for each in (options.text_column, options.token_column))
    if training and first:  # by name, since a number would mean another key in another file
        columns = replace(columns, text=text_key, tokens=token_key)
    keys = (text_key or columns.text, token_key or columns.tokens)
    records = _with_usual_keys(records, options, columns, report)
    return to_examples(records, options, keys, report), columns


def inputs(options: NerOptions, like: Columns, keep: Keep, content: Content, report: Report) -> Iterator[NerExample]:
    """Yield the texts of a source that is already open."""
    content = exports.inputs(content, options, Columns(text=like.text or "text"), report)
    rows, content = first_rows(content, options, report)
    has_lists, documents = list_cells.holds_lists(rows), Documents()
    if has_lists and list_cells.names_its_input(rows, _names(options, like)):
        content, rows = list_cells.read(content, options, _names(options, like), report, streaming=True), []
    if not isinstance(content, TextFile) and not rows:
        records = _with_usual_keys(keep.on_records(content, report), options, like, report)
        yield from documents.with_neighbours(entity_records.to_inputs(documents.watching(records), report))
    elif isinstance(content, TextFile) and not has_lists and _is_column_file(content, options):
        keep.refuse(report)
        options = options.with_defaults(token_column=like.tokens)
        sample, sentences = peek(conll.sentences(content, options, documents, labelled=False))
        kind = tokens.kind_of([sentence.tokens for sentence in sample])
        examples = (
            NerExample(tokens.join(each.tokens, kind)[0], origin=Origin.of(each.lines[0])) for each in sentences
        )
        yield from documents.with_neighbours(examples)
    else:
        for found in text.inputs(options, Columns(text=like.text or "text"), keep, content, report):
            yield NerExample(found.text, origin=found.origin)


def _names(options: NerOptions, like: Columns) -> list[str | None]:
    return [options.text_column, options.token_column, options.tag_column, like.text, like.tokens]


def _is_column_file(file: TextFile, options: NerOptions) -> bool:
    if options.format == "conll" or (options.token_column is not None and options.format != "lines"):
        return True
    return options.format == "auto" and options.text_column is None and conll_layout.looks_like_columns(file, options)


def _with_usual_keys(records: Records, options: NerOptions, like: Columns, report: Report) -> Records:
    """Move the values that --text-column and --token-column name, now or in training, to "text" and "tokens"."""
    roles = (("text_column", "text", like.text), ("token_column", "tokens", like.tokens))
    for line, record in records:
        for setting, usual, trained in roles if isinstance(record, Mapping) else ():
            choice = getattr(options, setting)
            key = _key(record, choice or (None if (trained or "").isdigit() else trained))
            if key is not None:
                record = without_names(record, usual) | {usual: value_of(record, key)}
            elif choice is not None:
                raise report.error(
                    f"{flag(setting)} must be one of {listed(map(str, record))}, not {shown(choice)}.", line
                )
        yield line, record


def _key(record: Any, choice: str | None) -> str | None:
    return key_of(choice, map(str, record)) if isinstance(record, Mapping) else None


def _from_columns(file: TextFile, options: NerOptions, keep: Keep) -> list[NerExample]:
    if options.format == "lines":
        raise file.report.error("--format lines has no tags, so it is for prediction only.")
    if options.text_column is not None:
        raise file.report.error("a column file has no whole texts for --text-column. Leave it out.")
    documents = Documents()
    sentences = list(conll.sentences(file, options, documents))
    examples = list(documents.with_neighbours(tokens.to_examples(sentences, options, file.report)))
    return documents.as_groups(examples) if keep.finds_ids or DOCUMENT in keep.names else examples


def _with_marked_types(examples: list[NerExample]) -> list[NerExample]:
    """Give each example the entity types that its file uses. For brat, a folder counts as one file."""
    folders = [Path(each.origin.file).parent for each in examples]
    marked: dict[Path, set[str]] = defaultdict(set)
    for folder, each in zip(folders, examples, strict=True):
        marked[folder].update(each.labels)
    types = {folder: tuple(sorted(labels)) for folder, labels in marked.items()}
    return [replace(each, types=types[folder]) for folder, each in zip(folders, examples, strict=True)]


def _check_types(examples: list[NerExample], report: Report) -> None:
    types: set[str] = set()
    for found in examples:
        for span in found.spans:
            types.add(span.label)
        if len(types) > limits.CLASSES:
            raise report.error(f"there are over {limits.CLASSES:,} entity types, the limit. Merge some.", found.origin)
    if not types:
        others = (f"{note.message}." for note in report.notes() if "--tag-column" in note.message)
        raise report.error(f"there is no entity to learn from. {next(others, 'Tag some.')}")
