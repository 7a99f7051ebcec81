"""The shapes that NER records come in: token lists, and text with spans as each annotation tool writes it."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trainers.data.cells import Nested, cell, count_words, fold_name, is_list
from trainers.data.entities import schemes
from trainers.data.entities.conll_layout import TAG_NAMES
from trainers.data.entities.offsets import UNFINDABLE, Document, Mark
from trainers.data.entities.tokens import Sentence
from trainers.data.examples import Position, Unplaced
from trainers.data.formats import literals
from trainers.data.report import Report, listed, shown
from trainers.data.tables import numerals
from trainers.data.values import is_placeholder
from trainers.utils.errors import InputError

_TEXT_KEYS = ("text", "sentence", "content", "data")
_TOKEN_KEYS = ("tokens", "tokenizedtext", "words", "token", "chars", "sentence", "text")
_SPAN_KEYS = ("spans", "entities", "label", "labels", "annotations", "completions", "ner", "entitylist")
RELATION_KEYS = ("relations", "spolist", "triples", "triplelist", "relationlist")
_LABEL_KEYS = ("label", "labels", "type", "tag", "entity")
_OFFSET_KEYS = (("start", "end"), ("startoffset", "endoffset"), ("startidx", "endidx"))
# Lists of three are written by many programs; these keys tell some of them apart.
_LIST_TOOLS = {"bert4torch": "bert4torch", "comments": "doccano", "tokenizedtext": "GLiNER"}
INPUT_KEYS = frozenset((*_TEXT_KEYS, *_TOKEN_KEYS))
ANNOTATION_KEYS = tuple(dict.fromkeys((*TAG_NAMES, *_SPAN_KEYS)))
KEYS = frozenset((*INPUT_KEYS, *ANNOTATION_KEYS))
_KEYS_IN_SPANS = frozenset((*sum(_OFFSET_KEYS, ()), *_LABEL_KEYS, "text", "id", "tokenstart", "tokenend", "answer"))
_LIST_KEYS = KEYS.difference(_TEXT_KEYS)
NO_ENTITY = "Entities whose value is such as none or N/A, read as no entity"
_FOR_CLASSES = " For the classes of whole texts, use the text recipe."
_OPENS_LIST = re.compile(r"^\[|\[['\"]")
_fold_key = functools.lru_cache(fold_name)  # every record repeats the same few keys


def fields_of(record: Any, line: Position, report: Report) -> dict[str, Any]:
    """Return a record as a mapping with folded keys, where a text that a tool keeps elsewhere is under "text"."""
    if isinstance(record, str):
        return {"text": record}
    if isinstance(record, list | tuple) and record and isinstance(record[0], str):
        if len(record) == 2 and isinstance(record[1], Mapping):  # spaCy: (text, {"entities": ...})
            return {"text": record[0], **folded(record[1])}
        if len(record) == 2 and is_list(record[1]) and all(map(is_list, record[1])):
            return {"text": record[0], "spans": record[1]}
        return {"text": record[0], "spans": record[1:], "bert4torch": True}
    if not isinstance(record, Mapping):
        raise report.error(f"a record must be an object with a text or tokens, not {shown(record)}.", line)
    fields = folded(record)
    if isinstance(fields.get("data"), Mapping) and "text" not in fields:
        texts = [value for value in fields["data"].values() if isinstance(value, str)]
        fields["text"] = texts[0] if len(texts) == 1 else text_of(folded(fields["data"]))
    return fields | {key: literals.parsed(fields[key]) for key in _LIST_KEYS & fields.keys()}


def text_of(fields: Mapping[str, Any]) -> str | None:
    return next((str(fields[key]) for key in _TEXT_KEYS if isinstance(fields.get(key), str)), None)


def tokens_of(fields: Mapping[str, Any]) -> list[str] | None:
    tokens = next((fields[key] for key in _TOKEN_KEYS if is_list(fields.get(key))), None)
    if tokens is not None:
        return _flat(tokens)
    spaced = next((fields[key] for key in ("tokens", "words") if isinstance(fields.get(key), str)), "[")
    return None if _OPENS_LIST.search(spaced) or text_of(fields) is not None else spaced.split()


def input_keys(fields: Mapping[str, Any]) -> list[str | None]:
    """Return the key of the text and the key of the tokens."""
    text = next((key for key in _TEXT_KEYS if isinstance(fields.get(key), str)), None)
    return [text, next((key for key in _TOKEN_KEYS if key in fields and key != text), None)]


def check_inputs(records: Sequence[tuple[Position, Mapping[str, Any]]], report: Report) -> None:
    """Refuse records that have no text or tokens under a usual key, and name the flag for each likely key."""
    if not records or any(text_of(fields) is not None or tokens_of(fields) is not None for _, fields in records):
        return
    line, first = records[0]
    others = {key: [literals.parsed(fields.get(key)) for _, fields in records] for key in first if key not in KEYS}
    others = {key: values for key, values in others.items() if not any(map(are_tags_or_spans, values))}
    texts = [key for key, values in others.items() if all(type(value) is str for value in values)]
    texts = [key for key in texts if any(count_words(value) > 1 for value in others[key])]
    lists = [key for key, values in others.items() if all(is_list(value) and _flat(value) for value in values)]
    ways = [
        f"{flag} for {listed(keys)}" for flag, keys in (("--text-column", texts), ("--token-column", lists)) if keys
    ]
    raise lacks_text(first, line, report, f"Give {', or '.join(ways)}." if ways else "Add one.")


def lacks_text(fields: Mapping[str, Any], line: Position, report: Report, advice: str = "Add one.") -> InputError:
    for key in _TOKEN_KEYS:
        if isinstance(fields.get(key), str):
            return report.error(f"tokens must be a list such as ['in', 'Oslo'], not {shown(fields[key])}.", line)
    return report.error(f'a record needs a "text" or a list of "tokens"; its keys are {listed(fields)}. {advice}', line)


def is_filled(value: Any) -> bool:
    return len(value) > 0 if is_list(value) or isinstance(value, Mapping) else bool(cell(value).strip())


def is_annotated(fields: Mapping[str, Any], keys: Sequence[str]) -> bool:
    """Return whether someone has annotated the record.

    An empty list says that a text has no entity. Prodigy says so with its answer alone.
    """
    if text_of(fields) is None and tokens_of(fields) is None and any(map(is_filled, fields.values())):
        return True  # a faulty record, which is refused
    return fields.get("answer") in ("accept", "reject", "ignore") or any(_is_known(fields.get(key)) for key in keys)


def are_tags_or_spans(value: Any) -> bool:
    value = schemes.spaced_tags(value) or literals.parsed(value)
    if is_list(value) and (flat := _flat(value)) is not None:
        return schemes.has_tags(flat)
    try:
        return bool(_document("", None, value, {}, 0, Report("")).marks)
    except InputError:
        return False


def key_to_read(fields: Mapping[str, Any], keys: Sequence[str]) -> str | None:
    """Return the key that most likely holds the annotation.

    Spans come before tags beside a text, and after them beside tokens alone. Then any list, and then any value.
    """
    spans_first = text_of(fields) is not None

    def rank(key: str) -> int:
        value = schemes.spaced_tags(fields[key]) or literals.parsed(fields[key])
        if not is_filled(value):
            return 3 if key in _SPAN_KEYS else 4
        if not is_list(value) and not isinstance(value, Mapping):
            return 2
        return int((is_list(value) and _flat(value) is not None) == spans_first)

    return min(keys, key=rank, default=None)


def unread_span_keys(spans: Any) -> list[str]:
    objects = (span for span in (spans if is_list(spans) else ()) if isinstance(span, Mapping))
    pairs = (pair for span in objects if "from_name" not in span for pair in span.items())
    return [str(key) for key, value in pairs if _fold_key(key) not in _KEYS_IN_SPANS and is_filled(value)]


def parse(fields: Mapping[str, Any], key: str | None, line: Position, report: Report) -> Sentence | Document | None:
    """Parse a record whose tags or spans are under `key`. Return None if its annotator set it aside."""
    text, tokens = text_of(fields), tokens_of(fields)
    if text is None and tokens is None:
        raise lacks_text(fields, line, report)
    if fields.get("answer") in ("reject", "ignore"):
        return None
    value: Any = None if key is None else schemes.spaced_tags(fields[key]) or literals.parsed(fields[key])
    value = value if is_filled(value) else None
    tags = _flat(value) if is_list(value) else None
    if not is_list(value) and not isinstance(value, Mapping | None):
        raise report.error(f"spans or tags must be a list, not {shown(value)}.{_FOR_CLASSES * (tokens is None)}", line)
    if tags is None and (text is not None or (tokens and (value is not None or key in _SPAN_KEYS))):
        return _document(text or "", tokens, value, fields, line, report)
    if tokens is None:  # tags beside a text: one for each word, or else one for each character
        words = _flat(written) if is_list(written := literals.parsed(text)) else None
        words = words or (text or "").split()
        tokens = list(text or "") if len(words) != len(tags or ()) == len(text or "") else words
    if len(tags or ()) != len(tokens):
        advice = " Give each token one tag." if not tags or schemes.has_tags(tags) else _FOR_CLASSES
        raise report.error(f"there are {len(tokens)} tokens but {len(tags or ())} tags.{advice}", line)
    return Sentence(tokens, [tag.strip() for tag in tags or ()], [line] * len(tokens)) if tokens else None


def _is_known(value: Any) -> bool:
    value = literals.parsed(value)
    if is_list(value):
        return not (flat := _flat(value)) or not schemes.is_unknown(flat)
    return isinstance(value, Mapping) or not numerals.is_missing(cell(value))


def _document(
    text: str, tokens: list[str] | None, spans: Any, fields: Mapping[str, Any], line: Position, report: Report
) -> Document:
    spans = _unwrapped(spans)
    marks = marks_of(spans, fields, line, report)
    unplaced = []
    for words, label in filter(None, map(_bare_value, spans if is_list(spans) else ())):
        if is_placeholder(words):
            report.note(NO_ENTITY, line)
        else:
            report.note(f"Entities with a value but no offsets, {UNFINDABLE}", line)
            unplaced.append(Unplaced((words,), label))
    return Document(text, marks, line, tokens, unplaced=unplaced)


def _bare_value(span: Any) -> tuple[str, str] | None:
    """Return the value and the label of an entity that has no offsets, such as a slot that the text only implies."""
    if not isinstance(span, Mapping) or "value" not in span or _is_other_annotation(span):
        return None
    keys = folded(span)
    label = next((keys[key] for key in _LABEL_KEYS if is_filled(keys.get(key))), None)
    if label is None or any(is_filled(keys.get(start)) for start, _ in _OFFSET_KEYS):
        return None
    return cell(span["value"]).strip(), cell(label).strip()


def _is_other_annotation(span: Mapping[str, Any]) -> bool:
    """Return whether it is a tool's result with no offsets of its own, such as a choice or a relation."""
    return "start" not in span and ("from_name" in span or "from_id" in span or isinstance(span.get("value"), Mapping))


def spans_under(fields: Mapping[str, Any], key: str | None) -> Sequence[Any]:
    """Return a record's spans as they were written, or none if they are not in a list."""
    spans = _unwrapped(literals.parsed(fields.get(key or "")))
    return spans if is_list(spans) else ()


def _unwrapped(spans: Any) -> Any:
    """Return the list that spaCy's annotations hold. Any other value stays as it is."""
    return spans["entities"] if isinstance(spans, Mapping) and is_list(spans.get("entities")) else spans


def marks_of(spans: Any, fields: Mapping[str, Any], line: Position, report: Report) -> list[Mark]:
    try:
        return list(_cluener(spans) if isinstance(spans, Mapping) else _marks(spans, fields, line, report))
    except _MalformedError as error:
        raise report.error(
            f"a span needs a start, an end and one label, unlike {shown(error.args[0])}.", line
        ) from None


class _MalformedError(Exception):
    """Carries the value that is no span."""


def _cluener(by_label: Mapping[str, Any]) -> Iterator[Mark]:
    for label, by_quote in by_label.items():
        if not isinstance(by_quote, Mapping | None):
            raise _MalformedError(by_label)
        for quote, places in (by_quote or {}).items():  # Parquet fills in the other records' keys with None
            for place in _items(places):
                if len(_items(place)) != 2:
                    raise _MalformedError(place)
                yield from _labelled(place, "CLUENER", place[0], place[1], label, quote)


def _marks(spans: Any, fields: Mapping[str, Any], line: Position, report: Report) -> Iterator[Mark]:
    list_tool = next((tool for key, tool in _LIST_TOOLS.items() if key in fields), "plain")
    for span in _items(spans):
        if is_list(span) and len(span) == 5:  # id, label, start, end, quote
            yield from _labelled(span, "plain", span[2], span[3], span[1], span[4])
        elif is_list(span) and len(span) == 3:
            yield from _labelled(span, list_tool, span[0], span[1], span[2])
        elif not isinstance(span, Mapping):
            raise _MalformedError(span)
        elif isinstance(span.get("value"), Mapping) and "labels" in span["value"]:
            yield from _keyed(span["value"], span)
        elif _is_other_annotation(span):
            report.note("Annotations that are not labelled spans, left out", line)
        elif _bare_value(span) is None:
            yield from _keyed(span, span)


def _keyed(span: Mapping[str, Any], whole: Any) -> list[Mark]:
    keys = folded(span)
    for (start, end), tool in zip(_OFFSET_KEYS, ("objects", "doccano", "CMeEE"), strict=True):
        if start in keys and end in keys:
            label_key = next((key for key in _LABEL_KEYS if key in keys), "")
            quote = next((keys[key] for key in ("text", "entity") if key in keys and key != label_key), None)
            tool = "Label Studio" if label_key == "labels" else tool
            return _labelled(whole, tool, keys[start], keys[end], keys.get(label_key), quote)
    raise _MalformedError(whole)


def _labelled(whole: Any, tool: str, start: Any, end: Any, label: Any, quote: Any = None) -> list[Mark]:
    """Return one mark for each label of a span."""
    return [
        _mark(whole, tool, start, end, each, quote) for each in (label if is_list(label) and len(label) else [label])
    ]


def _mark(whole: Any, tool: str, start: Any, end: Any, label: Any, quote: Any) -> Mark:
    offsets = [re.fullmatch(r"(-?\d{1,18})(\.0*)?", cell(offset).strip()) for offset in (start, end)]
    label = cell(label)
    if offsets[0] is None or offsets[1] is None or not label.strip() or isinstance(label, Nested):
        raise _MalformedError(whole)
    return Mark(int(offsets[0][1]), int(offsets[1][1]), label.strip(), cell(quote) or None, tool)


def folded(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    return {_fold_key(key): value for key, value in mapping.items()}


def _items(value: Any) -> Sequence[Any]:
    if value is not None and not is_list(value):
        raise _MalformedError(value)
    return () if value is None else value


def _flat(values: Sequence[Any]) -> list[str] | None:
    """Return the values as text, or None if any is itself a list or an object."""
    if any(type(value) is not str and (is_list(value) or isinstance(value, Mapping)) for value in values):
        return None
    return [str(cell(value)) for value in values]
