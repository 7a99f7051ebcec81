"""Records with tags or spans, to examples. Those that nobody has annotated are left out."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from trainers.config.reading import NerOptions
from trainers.data.cells import SAMPLE_ROWS, fold_name, key_of, peek
from trainers.data.entities import annotations, spans, tokens
from trainers.data.entities.neighbours import ID_KEYS, Documents
from trainers.data.entities.offsets import Document
from trainers.data.examples import NerExample, Origin, Position
from trainers.data.formats.sources import Records
from trainers.data.report import Report, listed, shown

SET_ASIDE = "Records that were rejected, skipped or never annotated, left out"
_UNLABELLED = "Records without tags or spans, left out; write [] where a text has no entity"
_BOOKKEEPING = ("id", "column1", "answer", "bert4torch")

Fields = Sequence[tuple[Position, Mapping[str, Any]]]
Parse = Callable[[Mapping[str, Any], str | None, Position, Report], tokens.Sentence | Document | None]


def to_examples(
    records: Records,
    options: NerOptions,
    inputs: Collection[str | None],
    report: Report,
    parse: Parse = annotations.parse,
) -> list[NerExample]:
    """Convert records to examples. `inputs` are the keys whose values were put under "text" and "tokens"."""
    marked, found = Documents(), []
    spelling: dict[Any, None] = {}
    for line, record in marked.watching(records):
        spelling |= dict.fromkeys(record) if isinstance(record, Mapping) else {}
        found.append((line, annotations.fields_of(record, line, report)))
    written = {fold_name(key): str(key) for key in spelling}
    annotations.check_inputs(found, report)
    usual = _usual_keys(found, options, written, report)
    sentences, documents = [], []
    unread: dict[str, None] = {}
    unread_in_spans: dict[str, None] = {}
    for line, fields in found:
        keys = [key for key in usual if key in fields] if options.tag_column is None else _named(fields, options)
        if not annotations.is_annotated(fields, keys):
            if options.follows("unannotated records"):
                report.note(_UNLABELLED, line)
                continue
            report.note("Records without tags or spans, read as having no entity", line)
        key = annotations.key_to_read(fields, keys)
        parsed = parse(fields, key, line, report)
        if isinstance(parsed, tokens.Sentence):
            sentences.append(parsed)
        elif parsed is not None:
            documents.append(parsed)
        else:
            report.note(SET_ASIDE, line)
        read = {key, *annotations.input_keys(fields), *map(fold_name, Origin.of(line).kept)}
        unread |= {name: None for name, value in fields.items() if name not in read and annotations.is_filled(value)}
        unread_in_spans |= dict.fromkeys(annotations.unread_span_keys(fields.get(key or "")))
    skipped = {fold_name(name) for name in (*_BOOKKEEPING, *ID_KEYS, *inputs) if name}
    names = [key for key in unread if key not in skipped and not written.get(key, key).startswith("_")]
    _note_unread(found, names, written, report)
    if unread_in_spans:
        report.note(f"Keys of spans that are not read: {listed(unread_in_spans)}")

    examples = tokens.to_examples(sentences, options, report) if sentences else []
    untagged = [each.line for each in documents if each.tokens and not each.text]
    if sentences and untagged and not any(each.marks for each in documents):
        raise report.error("the tokens have no tags, unlike other records' tokens. Give each one.", untagged[0])
    examples += spans.to_examples(documents, options, report) if documents else []
    return list(marked.with_neighbours(sorted(examples, key=lambda each: each.origin.line)))


def to_inputs(records: Records, report: Report) -> Iterator[NerExample]:
    first, numbered = peek((line, annotations.fields_of(record, line, report)) for line, record in records)
    annotations.check_inputs(first, report)
    kind = tokens.kind_of([annotations.tokens_of(fields) or () for _, fields in first])
    if first:
        report.format.append("reading the " + ("tokens" if annotations.text_of(first[0][1]) is None else "text"))
    for line, fields in numbered:
        if (whole := annotations.text_of(fields)) is not None:
            yield NerExample(whole, origin=Origin.of(line))
        elif (words := annotations.tokens_of(fields)) is not None:
            yield NerExample(tokens.join(words, kind)[0], origin=Origin.of(line))
        else:
            raise annotations.lacks_text(fields, line, report)


def _named(fields: Mapping[str, Any], options: NerOptions) -> list[str]:
    key = key_of(options.tag_column, fields)
    return [] if key is None else [key]


def _usual_keys(found: Fields, options: NerOptions, written: Mapping[str, str], report: Report) -> list[str]:
    """Return the usual keys that may hold tags or spans. Refuse a file that has no such key and no --tag-column."""
    every = list(dict.fromkeys(key for _, fields in found for key in fields))
    usual = [key for key in annotations.ANNOTATION_KEYS if key in every]
    if not found:
        return usual
    if options.tag_column is not None:
        if not any(_named(fields, options) for _, fields in found):
            keys = listed(written.get(key, key) for key in every)
            raise report.error(f"--tag-column {shown(options.tag_column)} is not among the keys {keys}.", found[0][0])
        return usual
    if options.follows("unannotated records"):
        # A key such as "label" may hold the text's class, beside the key of its entities.
        fitting = [key for key in usual if _holds_annotations(found, key) or not _values(found, key)]
        if any(annotations.is_annotated(fields, fitting) for _, fields in found):
            return fitting
    elif usual or any("answer" in fields for _, fields in found):
        return usual
    candidates = (key for key in every if key not in annotations.RELATION_KEYS)
    if others := [written.get(key, key) for key in candidates if _holds_annotations(found, key)]:
        advice = f"To read them, give --tag-column {others[0]}" if len(others) == 1 else "Name one with --tag-column"
        raise report.error(f"tags or spans are only under {listed(others)}. {advice}.", found[0][0])
    if not any(_values(found, key) for key in usual):
        has_triples = any(_values(found, key) for key in annotations.RELATION_KEYS)
        advice = "For its triples, use recipes.relations" if has_triples else "Annotate some texts"
        raise report.error(f"there are no labels: no record has tags or spans. {advice}.", found[0][0])
    return usual  # for the first faulty record to be named


def _values(found: Fields, key: str) -> list[Any]:
    filled = (fields[key] for _, fields in found if annotations.is_filled(fields.get(key)))
    return list(itertools.islice(filled, SAMPLE_ROWS))


def _holds_annotations(found: Fields, key: str) -> bool:
    return any(map(annotations.are_tags_or_spans, _values(found, key)))


def _note_unread(found: Fields, unread: Sequence[str], written: Mapping[str, str], report: Report) -> None:
    of_relations = [key for key in unread if key in annotations.RELATION_KEYS]
    if lines := [line for line, fields in found if any(annotations.is_filled(fields.get(key)) for key in of_relations)]:
        report.note("Texts with relations, which only recipes.relations reads", *lines)
    if keys := [key for key in unread if key not in of_relations]:
        others = [written.get(key, key) for key in keys if key in written and _holds_annotations(found, key)]
        way = f"; --tag-column chooses {listed(others)}" if others else ""
        report.note(f"Keys that are not read: {listed(written.get(key, key) for key in keys)}{way}")
