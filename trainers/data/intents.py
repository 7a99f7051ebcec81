"""Examples for intents and slots: a request, its class, and the spans of its slots.

Each layout becomes records. This module takes the intent out of each, and the NER reader reads the rest.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from trainers.config.reading import FileOptions, IntentOptions, TextOptions
from trainers.config.settings import flag
from trainers.data import intent_layouts, limits, names, ner
from trainers.data.cells import SAMPLE_ROWS, Nested, cell, fold_name, is_list, key_of, peek, without_keys, without_names
from trainers.data.entities import annotations, tokens
from trainers.data.entities import records as entity_records
from trainers.data.examples import Columns, Dataset, NerExample, Origin, Position, Project, Unplaced
from trainers.data.formats import documents, literals, rasa_files
from trainers.data.formats.files import TextFile
from trainers.data.formats.folders import File
from trainers.data.formats.sources import Content, Documents, Records, open_source, stream_inputs
from trainers.data.kept_columns import NOTHING, Keep
from trainers.data.report import Report, listed, shown
from trainers.data.spelling import in_one_spelling
from trainers.data.tables.table import first_rows, open_table, records_of
from trainers.data.tools import (
    answer_files,
    answer_layouts,
    entity_answers,
    label_studio,
    label_studio_labels,
    label_studio_project,
    rasa,
)
from trainers.data.values import may_be_no_label

_INTENT_KEYS = ("intent", "intents", "intentname", "intentlabel", "意图", *names.LABEL, "category")
_SLOT_KEYS = ("slots", "slot", "slottags", "slotlabels", "槽位", "spans", "entities", "annotutt")
_TEXT_KEYS = (*names.TEXT, "utt", "request")
# The flags that name a key, each unset.
_NO_FLAGS: dict[str, Any] = dict.fromkeys(("label_column", "tag_column", "text_column", "token_column"))

Numbered = list[tuple[Position, Mapping[Any, Any]]]

example = ner.example


def read(
    source: Any, options: IntentOptions, like: Columns | None = None, split: str = "train", keep: Keep = NOTHING
) -> Dataset[NerExample]:
    """Read a labelled source. Without `like` it is the training set, which must have slots and several intents."""
    columns = like or Columns()
    examples: list[NerExample] = []
    with open_source(source, options, split, _labelled_files) as (parts, report):
        for content, part in parts:
            found, own_columns = _read_part(content, options, like, keep, part)
            if like is None and not examples:
                columns = own_columns
            examples += (replace(each, origin=part.located(each.origin)) for each in found)
    if not examples:
        reasons = [note.message for note in report.notes() if "left out" in note.message]
        raise report.error(f"there are no labels. {reasons[0]}." if reasons else "it is empty.")
    dataset = Dataset(report.name, report.describe(), examples, columns, report.notes())
    dataset = in_one_spelling(dataset, columns.labels)
    if like is None:
        _check_training(dataset.examples, report)
    return dataset


def stream(path: Any, options: IntentOptions, like: Columns, keep: Keep = NOTHING) -> Iterator[NerExample]:
    """Yield the texts to predict on, in order. Any intents and slots are ignored."""
    with open_source(path, options, layout=_input_files) as (parts, report):
        yield from stream_inputs(parts, report, partial(_inputs, options, like, keep))


def _labelled_files(files: Sequence[File], options: FileOptions, report: Report) -> Iterator[File | Documents]:
    return intent_layouts.seq_files(rasa_files.in_project(files, options, report), options, report, labelled=True)


def _input_files(files: Sequence[File], options: FileOptions, report: Report) -> Iterator[File | Documents]:
    found = intent_layouts.seq_files(files, options, report, labelled=False)
    for are_files, group in groupby(found, lambda each: isinstance(each, File)):
        members: list[Any] = list(group)
        yield from documents.to_predict(members, options, report) if are_files else members


def _inputs(
    options: IntentOptions, like: Columns, keep: Keep, content: Content, report: Report
) -> Iterator[NerExample]:
    if not isinstance(content, TextFile):
        content = intent_layouts.unpack_snips(content, report)
    if intent_layouts.SEQ_LAYOUT in report.format:
        options = replace(options, **_NO_FLAGS)
    return ner.inputs(options, like, keep, content, report)


def _read_part(
    content: Content, options: IntentOptions, like: Columns | None, keep: Keep, report: Report
) -> tuple[list[NerExample], Columns]:
    """Return the examples of one file, and the keys that they were read from."""
    found = _numbered(_records(content, options, report), report)
    if not found:
        return [], Columns()
    found = list(keep.on_records(iter(found), report))
    if intent_layouts.SEQ_LAYOUT in report.format or rasa.NAME in report.format:
        # These layouts have fixed keys, so a flag that names another key is meant for another file.
        unset: dict[str, Any] = {name: None for name in _NO_FLAGS if getattr(options, name) not in found[0][1]}
        options = replace(options, **unset)
    project = None
    if label_studio.is_export(found[:SAMPLE_ROWS]):
        found, project, text = _from_label_studio(found, options, like or Columns(), report)
        options = replace(options, **_NO_FLAGS)
    else:
        found, options = _from_answers(found, options, report)
    columns = _choose_keys(found, options, like, report)

    intents, unplaced, records = {}, {}, []
    for line, record in found:
        if (intent := _intent(record.get(columns.label), line, report)) is not None:
            intents[Origin.of(line)] = intent
            fields, unplaced[Origin.of(line)] = _for_ner(record, columns, line, report)
            records.append((line, fields))
    examples = entity_records.to_examples(iter(records), replace(options, tag_column="spans"), (), report)
    if project:
        columns = Columns(text=text, label_studio=project)
    examples = [
        replace(each, label=intents[each.origin], unplaced=(*each.unplaced, *unplaced[each.origin]))
        for each in examples
    ]
    return [replace(each, before=(), after=()) for each in examples], columns


def _records(content: Content, options: IntentOptions, report: Report) -> Records:
    """Return the records of a table, or of Rasa's or Snips' files. Other records stay as they are."""
    if isinstance(content, TextFile) and options.format == "auto" and rasa_files.is_nlu(content.head):
        return _from_rasa(rasa_files.read(content), report)
    rows, content = first_rows(content, options, report)
    if rows or isinstance(content, TextFile):
        flags = [name for name in (getattr(options, setting) for setting in _NO_FLAGS) if name and not name.isdigit()]
        expected = [*_INTENT_KEYS, *_SLOT_KEYS, *_TEXT_KEYS, *annotations.KEYS, *flags]
        return records_of(open_table(options, content, expected, report), streaming=False)
    first, content = peek(intent_layouts.unpack_snips(content, report))
    return _from_rasa(content, report) if rasa.recognises([record for _, record in first]) else content


def _from_rasa(records: Records, report: Report) -> Records:
    report.format.insert(0, rasa.NAME)
    for each in rasa.read(records, report):
        if "entities" in each.answers:
            yield each.line, each.data | {name: values[0] for name, values in each.answers.items()}
        else:
            report.note("Rasa's 'intent_examples', whose slots are not marked, left out", each.line)


def _numbered(records: Records, report: Report) -> Numbered:
    """Return the records, each with a number of its own, by which its slots find their intent again."""
    found = list(records)
    for line, record in found:
        if not isinstance(record, Mapping):
            raise report.error(f"a record must be an object with a text and an intent, not {shown(record)}.", line)
    if len({line for line, _ in found}) == len(found):
        return found
    report.unit = "record"
    return [(number, record) for number, (_, record) in enumerate(found, 1)]


def _from_label_studio(
    found: Numbered, options: IntentOptions, like: Columns, report: Report
) -> tuple[Numbered, Project, str | None]:
    """Return each task's text, intent and spans, and also the project and its name for the text."""
    report.format.append(label_studio.NAME)
    wanted = [name for name in (options.label_column, options.text_column, like.text) if name]
    tasks = label_studio.tasks(iter(found), wanted, options, report)
    of_spans = label_studio_labels.controls_of_spans(tasks, options.tag_column, label_studio.is_ours(found), report)
    text = label_studio_labels.text_of_spans(tasks, options.text_column, like.text, report)
    with_spans, with_choices = [], []
    for task in tasks:
        spans = [{name: each[name] for name in each if name in (of_spans or ())} for each in task.annotations]
        others = [{name: each[name] for name in each if name not in (of_spans or ())} for each in task.annotations]
        with_spans.append(task._replace(annotations=spans))
        if others:
            with_choices.append(task._replace(annotations=others))
    marked = list(label_studio_labels.with_spans(with_spans, text, of_spans, report))
    control = label_studio_labels.control_of_labels(tasks, options.label_column, report)
    chosen = dict(label_studio_labels.with_labels(with_choices, control, options.label_column, False, report))
    key = control or _choose_keys(list(chosen.items()), replace(options, tag_column=None), None, report).label
    records: Numbered = [
        (line, record | {"intent": chosen[line].get(key)}) for line, record in marked if line in chosen
    ]
    return records, label_studio_project.project_of(tasks, [name for name in (key, *(of_spans or ())) if name]), text


def _from_answers(found: Numbered, options: IntentOptions, report: Report) -> tuple[Numbered, IntentOptions]:
    """If `predict`, `select` or doccano wrote the records, name the keys of the intents and slots in the options."""
    sample = [record for _, record in found[:SAMPLE_ROWS]]
    label_key, slots_key = (key_of(name, sample[0]) for name in (options.label_column, options.tag_column))
    if {"cats", "entities", "Comments"} <= sample[0].keys():  # doccano's, whose other keys are metadata
        records = [(line, entity_answers.with_quotes(record, "entities")) for line, record in found]
        return records, replace(options, label_column=label_key or "cats", tag_column=slots_key or "entities")
    has_our_slots = entity_answers.have_scores(sample, "entities")
    layout = answer_layouts.layout_of([without_keys(each, "entities") for each in sample])
    if layout is None or not (layout.is_certain or has_our_slots):
        return found, options
    report.format.append(answer_layouts.NAME)
    if "entities" in sample[0] and slots_key is None:
        _refuse_rival_slots(sample, report)
        slots_key = "entities"
    text_options = TextOptions(label_column=label_key)
    labelled, key = answer_files.labelled(iter(found), layout._replace(is_certain=True), text_options, None, report)
    return list(labelled), replace(options, label_column=key, tag_column=slots_key)


def _refuse_rival_slots(sample: Sequence[Mapping[Any, Any]], report: Report) -> None:
    """Refuse answers beside which --keep-columns has put other slots."""
    usual = (*_SLOT_KEYS, *annotations.ANNOTATION_KEYS)
    keys = [key for key in sample[0] if key != "entities" and fold_name(str(key).removeprefix("input_")) in usual]
    if rivals := [key for key in keys if any(_are_slots(record.get(key)) for record in sample)]:
        raise report.error(
            f"'entities' holds a model's slots, and {listed(rivals)} may hold the true ones. "
            "Name the one to read with --tag-column."
        )


def _choose_keys(found: Numbered, options: IntentOptions, like: Columns | None, report: Report) -> Columns:
    """Return the keys that the flags name, or else the training file's, or else the usual ones."""
    keys = list(dict.fromkeys(key for _, record in found for key in record))
    trained = like or Columns()

    def choose(setting: str, *usual: str | None) -> Any:
        choice = getattr(options, setting)
        if choice is not None and like is None and key_of(choice, keys) is None:
            raise report.error(f"{flag(setting)} must be one of {listed(keys)}, not {shown(choice)}.")
        candidates = (key_of(name, keys) for name in (choice, *usual))
        return next((key for key in candidates if key is not None), None)

    def holds_slots(name: str | None) -> bool:
        key = key_of(name, keys)
        values = [record[key] for _, record in found[:SAMPLE_ROWS] if annotations.is_filled(record.get(key))]
        return 2 * sum(map(_are_slots, values)) > len(values)

    # A key such as "label" may hold the slots.
    usual = [name for name in (trained.label, *_INTENT_KEYS) if name == "intent" or not holds_slots(name)]
    label = choose("label_column", *usual)
    if label is None and found:
        raise report.error(
            f"none of {listed(keys)} is known to hold the intent. Name it with --label-column, "
            "or for slots alone use recipes.ner."
        )
    return Columns(
        label=label,
        text=choose("text_column", trained.text, *_TEXT_KEYS),
        tokens=choose("token_column", trained.tokens),
        tags=choose("tag_column", trained.tags),
    )


def _are_slots(value: Any) -> bool:
    return annotations.are_tags_or_spans(value) or bool(intent_layouts.values_of(literals.parsed(value)))


def _intent(value: Any, line: Position, report: Report) -> str | None:
    """Return a record's intent, or None with a note if it has none."""
    value = literals.parsed(value)
    if is_list(value) and len(value) > 1:
        raise report.error(
            f"the text has several intents, {listed(value)}, and this recipe learns one. "
            "Keep one, or use recipes.text, which learns several labels but no slots.",
            line,
        )
    if isinstance(cell(value), Nested):
        raise report.error(f"an intent must be a name, not {shown(value)}. Check --label-column.", line)
    intent = cell(value).strip()
    if not intent:
        report.note("Records without an intent, left out", line)
        return None
    if may_be_no_label(intent) and fold_name(intent) != "none":  # the usual intent of a request that is out of scope
        report.note(f"Intents {shown(intent)}, read as no intent and left out", line)
        return None
    return intent


def _for_ner(
    record: Mapping[Any, Any], columns: Columns, line: Position, report: Report
) -> tuple[dict[Any, Any], Sequence[Unplaced]]:
    """Return the record as the NER reader knows it, without its intent, and the slots that have no place."""
    unplaced: Sequence[Unplaced] = ()
    fields = without_keys(record, columns.label)
    key = _key_of_slots(fields) if columns.tags is None else columns.tags
    written = literals.parsed(fields.pop(key, None))
    for usual, own in (("text", columns.text), ("tokens", columns.tokens)):
        if own in fields:
            value = fields.pop(own)
            fields = without_names(fields, usual) | {usual: value}
    if fold_name(key) == "annotutt" and cell(written).strip():
        fields["text"], written = intent_layouts.from_massive(cell(written))
    if (text := _text(fields, line, report)) is None:
        raise report.error(f"the record has no text among {listed(record)}. Add it, or give --text-column.", line)
    if not text.strip():
        report.note("Empty texts", line)
    if not is_list(written) and not isinstance(written, Mapping) and not cell(written).strip():
        report.note("Records that say nothing of slots, read as having none", line)
        written = []
    elif (values := intent_layouts.values_of(written)) is not None:
        fields["text"] = text
        written, unplaced = intent_layouts.find_values(text, values, line, report)
    return without_names(fields, "spans") | {"spans": intent_layouts.with_labels(written)}, unplaced


def _key_of_slots(record: Mapping[Any, Any]) -> Any:
    """Return the first usual key that has slots, or else the first that could have them, or None."""
    keys = {fold_name(key): key for key in record}
    usual = [name for name in (*_SLOT_KEYS, *annotations.ANNOTATION_KEYS) if name in keys]
    values = {name: literals.parsed(record[keys[name]]) for name in usual}
    for name, value in values.items():
        if annotations.is_filled(value) and (name in _SLOT_KEYS or _are_slots(value)):
            return keys[name]
    return next((keys[name] for name, value in values.items() if name in _SLOT_KEYS or is_list(value)), None)


def _text(record: Mapping[Any, Any], line: Position, report: Report) -> str | None:
    """Return the record's text, or else its tokens joined, or None if it has neither."""
    fields = annotations.fields_of(record, line, report)
    text, words = annotations.text_of(fields), annotations.tokens_of(fields)
    if text is None and words is not None:
        return tokens.join(words, tokens.kind_of([words]))[0]
    return text


def _check_training(examples: Sequence[NerExample], report: Report) -> None:
    intents = {each.label for each in examples}
    types = {span.label for each in examples for span in each.spans}
    if not types:
        reasons = [f" {note}." for note in report.notes() if note.message.startswith(("Slot values", "Keys that"))]
        raise report.error(
            f"there is no slot to learn from.{''.join(reasons)} "
            'Give them in one column, such as {"city": "Oslo"} under slots. For intents alone, use recipes.text.'
        )
    if len(intents) == 1:
        raise report.error(f"every text has the intent {listed(intents)}. Add others, or use recipes.ner for slots.")
    if max(len(intents), len(types)) > limits.CLASSES:
        raise report.error(f"there are over {limits.CLASSES:,} intents or slot types, the limit. Merge some.")
