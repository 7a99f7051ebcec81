"""Examples for relation extraction: a text, its entities, and the relations between them.

The NER reader opens the files and reads the entities. This module gives it the step that also reads relations.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from trainers.config.reading import NerOptions
from trainers.data import limits, ner
from trainers.data.cells import is_list, key_of, without_names
from trainers.data.entities import annotations, links, triples
from trainers.data.entities import records as entity_records
from trainers.data.examples import Columns, Dataset, NerExample, Note, Position
from trainers.data.formats import literals
from trainers.data.formats.sources import Records
from trainers.data.kept_columns import NOTHING, Keep
from trainers.data.report import Report, listed
from trainers.data.tools import agreement
from trainers.utils.errors import InputError

stream = ner.stream
example = ner.example


def read(
    source: Any, options: NerOptions, like: Columns | None = None, split: str = "train", keep: Keep = NOTHING
) -> Dataset[NerExample]:
    """Read a labelled source. Without `like` it is the training set, which must have relations."""
    dataset = ner.read_with(_to_examples, source, options, like, split, keep)
    return _checked_for_training(dataset) if like is None else dataset


def _to_examples(
    records: Records, options: NerOptions, inputs: Collection[str | None], report: Report
) -> list[NerExample]:
    found = list(records)
    if options.offset_end == "auto" and links.are_sperts([record for _, record in found]):
        options = replace(options, offset_end="exclusive")
    prepared = ((line, _with_links(record, options, line, report)) for line, record in found)
    kept = ((line, record) for line, record in prepared if record is not None)
    return entity_records.to_examples(kept, options, (*inputs, links.KEY), report, links.parse)


def _with_links(record: Any, options: NerOptions, line: Position, report: Report) -> dict[Any, Any] | None:
    """Return the record with its relations parsed, and with spans for those that only name their ends.

    Return None if its annotators disagree with no majority.
    """
    fields = annotations.fields_of(record, line, report)
    if annotations.text_of(fields) is None and annotations.tokens_of(fields) is None:
        return fields  # for the NER reader to refuse
    usual = [key for key in annotations.RELATION_KEYS if agreement.is_given(fields.get(key))]
    if len(usual) > 1:
        raise report.error(f"any of {listed(usual)} could hold the relations. Keep one of them.", line)
    key = next(iter(usual), None)
    written = record if isinstance(record, Mapping) else fields
    rest = without_names(written, key, links.KEY)
    spans_key = _key_of_entities(fields, options)
    entities = literals.parsed(fields.get(spans_key or ""))
    entities = entities if annotations.is_filled(entities) else []
    if key is None:
        if not triples.named_entities(entities):
            return rest
        report.note(links.NONE_GIVEN, line)
    value = [] if key is None else literals.parsed(fields[key])
    given = value if isinstance(value, agreement.ByAnnotator) else [value]
    if (found := agreement.relations([links.as_written(own, line, report) for own in given], line, report)) is None:
        return None
    if (text := triples.text_to_search(fields, entities, found)) is not None:
        entities, linked = triples.place(text, entities, found, line, report)
        rest = without_names(rest, "text") | {"text": text, links.KEY: linked}
    elif annotations.is_filled(entities) or not found:
        return rest | {links.KEY: found}
    else:
        rest |= {links.KEY: found}
    return without_names(rest, spans_key) | {spans_key or options.tag_column or "spans": entities}


def _key_of_entities(fields: Mapping[str, Any], options: NerOptions) -> str | None:
    """Return the key of a record's entities, if it has any. A key such as "label" may hold the text's class instead."""
    if options.tag_column is not None:
        return key_of(options.tag_column, fields)
    values = {key: literals.parsed(fields[key]) for key in annotations.ANNOTATION_KEYS if key in fields}
    keys = [key for key, value in values.items() if is_list(value) or annotations.are_tags_or_spans(value)]
    return annotations.key_to_read(fields, keys)


def _checked_for_training(dataset: Dataset[NerExample]) -> Dataset[NerExample]:
    names = {relation.label for each in dataset.examples for relation in each.relations}
    if not names:
        reasons = (note for note in dataset.notes if note.message.startswith(("Relations", "Triples", "Keys that")))
        advice = 'List them under "relations", such as {"head": 0, "tail": 1, "label": "works_for"}'
        advice = "Of Label Studio's exports, only the full JSON has them" if dataset.columns.label_studio else advice
        raise InputError(
            f"{dataset.name}: there is no relation to learn from.{''.join(f' {note}.' for note in reasons)} "
            f"{advice}. For entities alone, use recipes.ner."
        )
    if len(names) > limits.CLASSES:
        raise InputError(f"{dataset.name}: there are over {limits.CLASSES:,} relation types, the limit. Merge some.")
    if shared := sorted(names & {span.label for each in dataset.examples for span in each.spans}):
        note = Note(f"Names of both an entity type and a relation, which are learnt apart: {listed(shared)}")
        return replace(dataset, notes=(*dataset.notes, note))
    return dataset
