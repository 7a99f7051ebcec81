"""spaCy's layouts: `Doc.to_json`, (text, annotations) pairs, the NER Annotator's file, and version 2's JSON."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trainers.data.cells import cell, is_list
from trainers.data.entities import schemes, tokens
from trainers.data.examples import Position
from trainers.data.formats import literals
from trainers.data.formats.sources import Records
from trainers.data.report import Report, shown
from trainers.data.tools.agreement import Annotated, is_given, kind_of

NAME = "spaCy's layout"
_ANNOTATIONS = ("cats", "ents", "entities", "spans", "label", "labels")  # the last two may stand beside spaCy's own
_PARTLY_TAGGED = "Texts in which some tokens have no tag, read as having no labels for entities"


def recognises(records: Sequence[Any]) -> bool:
    return any(map(_is_own, records))


def read(records: Records, report: Report) -> Iterator[Annotated]:
    for line, record in records:
        if _is_annotator_file(record):
            report.unit = "record"
            pairs = ((number, pair) for number, pair in enumerate(record["annotations"], 1) if pair is not None)
            yield from (_document(pair, number, report) for number, pair in pairs)
        elif paragraphs := _paragraphs(record):
            yield from (_paragraph(each, line, report) for each in paragraphs)
        else:
            yield _document(record, line, report)


def _is_own(record: Any) -> bool:
    if _is_pair(record):
        return any(key in record[1] for key in ("cats", "entities", "spans"))
    if isinstance(record, Mapping) and isinstance(record.get("text"), str):
        cats, ents, spans = (literals.parsed(record.get(key)) for key in ("cats", "ents", "spans"))
        return isinstance(cats, Mapping) or _are_spans(ents) or _are_groups(spans)
    return _is_annotator_file(record) or bool(_paragraphs(record))


def _is_pair(record: Any) -> bool:
    return is_list(record) and len(record) == 2 and isinstance(record[0], str) and isinstance(record[1], Mapping)


def _is_annotator_file(record: Any) -> bool:
    return (
        isinstance(record, Mapping) and record.keys() == {"classes", "annotations"} and is_list(record["annotations"])
    )


def _are_groups(spans: Any) -> bool:
    return isinstance(spans, Mapping) and "start" not in spans and any(map(_are_spans, spans.values()))


def _are_spans(value: Any) -> bool:
    return is_list(value) and kind_of(value) != "labels"


def _objects(value: Any) -> list[Mapping[str, Any]]:
    return list(value) if is_list(value) and all(isinstance(each, Mapping) for each in value) else []


def _paragraphs(record: Any) -> list[Mapping[str, Any]]:
    """Return a record's paragraphs in spaCy 2's layout. A file of one document arrives as its paragraphs."""
    found = _objects(record.get("paragraphs", [record])) if isinstance(record, Mapping) else []
    return found if any("orth" in token for each in found for token in _tokens(each)[:1]) else []


def _tokens(paragraph: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [token for sentence in _objects(paragraph.get("sentences")) for token in _objects(sentence.get("tokens"))]


def _document(record: Any, line: Position, report: Report) -> Annotated:
    if not _is_pair(record) and not isinstance(record, Mapping):
        raise report.error(f"spaCy has a text and its annotations here, not {shown(record)}. Fix or remove it.", line)
    data = {"text": record[0], **record[1]} if _is_pair(record) else dict(record)
    found = {key: literals.parsed(data.pop(key)) for key in _ANNOTATIONS if key in data}
    if _are_groups(found.get("spans")):
        found |= found.pop("spans")
    notes = []
    tags = found.get("entities", ())
    if is_list(tags) and len(tags) and all(isinstance(tag, str | None) for tag in tags):
        text = cell(data.get("text"))
        words = data.pop("words") if is_list(data.get("words")) else text.split()
        data["text"], found["entities"] = _tagged(text, list(map(cell, words)), list(map(cell, tags)), line, report)
        notes = [_PARTLY_TAGGED] * (found["entities"] is None)
    return Annotated(line, data, {name: [value] for name, value in found.items() if is_given(value)}, notes=notes)


def _paragraph(paragraph: Mapping[str, Any], line: Position, report: Report) -> Annotated:
    found = _tokens(paragraph)
    words, tags = ([cell(token.get(key)) for token in found] for key in ("orth", "ner"))
    text = cell(paragraph.get("raw"))
    if not text and any(token.get("space") for token in found):
        text = "".join(word + " " * bool(token.get("space")) for word, token in zip(words, found, strict=True)).rstrip()
    text, spans = _tagged(text, words, tags, line, report)
    cats = {cell(each.get("label")): each.get("value") for each in _objects(paragraph.get("cats"))}
    answers = {name: [value] for name, value in (("cats", cats), ("ner", spans)) if is_given(value)}
    others = {key: True for token in found for key in token if key not in ("id", "orth", "space", "ner")}
    others |= {key: True for key in paragraph if key not in ("raw", "sentences", "cats", "entities") and paragraph[key]}
    notes = [_PARTLY_TAGGED] * (spans is None and any(tags))
    notes += [f"Texts whose {shown(key)} is not read" for key in others]
    return Annotated(line, {"text": text}, answers, notes=notes)


def _tagged(
    text: str, words: Sequence[str], tags: Sequence[str], line: Position, report: Report
) -> tuple[str, list[dict[str, Any]] | None]:
    """Return the text, and its spans unless a tag is unknown, which spaCy writes as "-"."""
    if len(words) != len(tags) == len(text):
        words = list(text)
    if len(words) != len(tags):
        raise report.error(f'there are {len(words)} words but {len(tags)} tags. List the tokens under "words".', line)
    if len(places := tokens.places_in(text, words)) < len(words):
        text, places = tokens.join(words, tokens.kind_of([words]))
    if {"", "-"}.intersection(tags):
        return text, None
    meaning = tokens.parse_tags([tokens.Sentence(words, tags, [line] * len(tags))], report)
    entities = schemes.to_spans([meaning[tag] for tag in tags])
    spans = ((places[first][0], places[after - 1][1], label) for first, after, label in entities)
    return text, [{"start": start, "end": end, "label": label, "text": text[start:end]} for start, end, label in spans]
