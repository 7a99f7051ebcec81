"""The shapes that relations come in, and how their ends find the spans of a record."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from trainers.data.cells import SAMPLE_ROWS, Nested, cell, is_list, without_keys
from trainers.data.entities import annotations, schemes
from trainers.data.entities.offsets import UNFINDABLE, Document, Link, Mark
from trainers.data.entities.tokens import Sentence
from trainers.data.examples import Position, Unplaced
from trainers.data.report import Report, counted, listed, shown

KEY = "relations"
UNLABELLED = "RELATED"  # the name of a relation that has none
NONE_GIVEN = "Records that say nothing of relations, read as having none"
# Prodigy has "head" too, but for a token's number, so its spans come first.
_END_KEYS = (
    ("headspan", "childspan"),
    ("fromid", "toid"),
    ("head", "tail"),
    ("subject", "object"),
    ("source", "target"),
    ("from", "to"),
    ("arg1", "arg2"),
)
_LABEL_KEYS = ("label", "labels", "type", "predicate", "relation")
_MAIN_OBJECT = "@value"  # in DuIE 2, where an object has parts


class Written(NamedTuple):
    """A relation as it was written. An end is an entity's index, its id, its span or its words."""

    head: Any
    tail: Any
    label: str


def are_sperts(records: Sequence[Any]) -> bool:
    """Return whether the records are in SpERT's layout, where a span ends after its last token."""
    sample = [record if isinstance(record, Mapping) else {} for record in records[:SAMPLE_ROWS]]
    if not all("text" not in each and is_list(each.get("entities")) and KEY in each for each in sample):
        return False
    entities = [entity for each in sample for entity in each["entities"]]
    return all(
        isinstance(each, Mapping) and "type" in each and each.get("start") != each.get("end") for each in entities
    )


def as_written(value: Any, line: Position, report: Report) -> list[Written]:
    """Parse a list of relations. One with several labels, or with an object in parts, gives several."""
    if not is_list(value):
        raise report.error(f"relations must be a list, not {shown(value)}.", line)
    found = [each for item in value for each in _written(item, line, report)]
    if not all(each.label for each in found):
        report.note(f"Relations without a label, read as {UNLABELLED!r}", line)
    return [each._replace(label=each.label or UNLABELLED) for each in found]


def _written(item: Any, line: Position, report: Report) -> Iterator[Written]:
    if is_list(item) and len(item) == 3:
        roles = ("head", "tail", "label") if isinstance(item[1], int) else ("subject", "predicate", "object")
        item = dict(zip(roles, item, strict=True))
    keys = annotations.folded(item) if isinstance(item, Mapping) else {}
    ends = next((pair for pair in _END_KEYS if all(keys.get(key) is not None for key in pair)), None)
    label = next((keys[key] for key in _LABEL_KEYS if keys.get(key) is not None), "")
    labels = [cell(each) for each in (label if is_list(label) and len(label) else [label])]
    if ends is None or any(isinstance(each, Nested) for each in labels):
        raise report.error(f'a relation needs a "head", a "tail" and a "label", unlike {shown(item)}.', line)
    (head, head_type), (tail, tail_type) = ((keys[key], keys.get(f"{key}type")) for key in ends)
    if ends == ("subject", "object") and _is_number(head) != _is_number(tail):  # a value such as a year, and no index
        head, tail = (
            {"text": cell(end), "label": kind} if _is_number(end) else end
            for end, kind in ((head, head_type), (tail, tail_type))
        )
    parts = tail if isinstance(tail, Mapping) and _MAIN_OBJECT in tail else {_MAIN_OBJECT: tail}
    for name, (part, value) in product(map(str.strip, labels), parts.items()):
        if value is not None:  # Parquet fills in the other records' parts with None
            own_type = tail_type.get(part) if isinstance(tail_type, Mapping) else tail_type
            own_name = name if part == _MAIN_OBJECT else f"{name}_{part}"
            yield Written(_typed(head, head_type), _typed(value, own_type), own_name)


def _is_number(end: Any) -> bool:
    return isinstance(end, int | float) or (isinstance(end, str) and end.strip().isdecimal())


def _typed(end: Any, entity_type: Any) -> Any:
    """Join the words of an end to the type that stands beside them."""
    return {"text": end, "label": entity_type} if not isinstance(end, Mapping) and cell(entity_type).strip() else end


def has_offsets(end: Any) -> bool:
    return isinstance(end, Mapping) and any(key.startswith("start") for key in annotations.folded(end))


def words_and_type(end: Any) -> tuple[str, str]:
    """Return the words of an end that has no offsets, and its type, which may be empty."""
    keys = annotations.folded(end) if isinstance(end, Mapping) else {"text": end}
    words = next((keys[key] for key in ("text", "name", "value", "entity") if key in keys), None)
    return cell(words).strip(), cell(keys.get("label") or keys.get("type")).strip()


def parse(fields: Mapping[str, Any], key: str | None, line: Position, report: Report) -> Sentence | Document | None:
    """Parse a record's spans as the NER reader does, and link those that its relations join."""
    parsed = annotations.parse(fields, key, line, report)
    if parsed is not None and KEY not in fields:
        report.note(NONE_GIVEN, line)
    if parsed is None or not fields.get(KEY):
        return parsed
    if isinstance(parsed, Sentence):
        raise report.error("relations need a list of entities to point at, and this record has tags. Add it.", line)
    ends = _Ends(parsed, annotations.spans_under(fields, key), fields, report)
    links = []
    unplaced = [*parsed.unplaced, *(each for each in fields[KEY] if isinstance(each, Unplaced))]
    for head, tail, label in (each for each in fields[KEY] if isinstance(each, Written)):
        heads, tails = ends.marks_of(head), ends.marks_of(tail)
        if not heads or not tails:
            report.note(f"Relations with an end that is not among the entities, {UNFINDABLE}", line)
            unplaced.append(Unplaced((_quoted(head, heads, parsed), _quoted(tail, tails, parsed)), label))
            continue
        first, second = closest(heads, tails)
        # A span with several labels is several entities.
        pairs = product(_at_place(first, heads), _at_place(second, tails))
        links += [Link(ends.index[one], ends.index[other], label) for one, other in pairs]
    return parsed._replace(marks=ends.marks, links=links, unplaced=unplaced)


def _quoted(end: Any, marks: Sequence[Mark], document: Document) -> str:
    """Return an end's words if the record has them, and else the end as it was written."""
    of_mark = marks and (marks[0].quote or document.text[marks[0].start : marks[0].end])
    return of_mark or words_and_type(end)[0] or cell(end)


def closest(heads: Sequence[Any], tails: Sequence[Any]) -> tuple[Any, Any]:
    """Return the head and the tail with the least text between them. Two that overlap come last."""

    def distance(pair: tuple[Any, Any]) -> tuple[bool, int]:
        gap = max(each.start for each in pair) - min(each.end for each in pair)
        return gap < 0, gap

    return min(product(heads, tails), key=distance)


def _at_place(mark: Mark, marks: Sequence[Mark]) -> list[Mark]:
    return [each for each in dict.fromkeys(marks) if each[:2] == mark[:2]]


class _Ends:
    """Finds the marks that the end of a relation points at."""

    def __init__(self, document: Document, spans: Sequence[Any], fields: Mapping[str, Any], report: Report) -> None:
        self._document, self._fields, self._report = document, fields, report
        self.marks = list(document.marks)
        self.index = {mark: at for at, mark in enumerate(self.marks)}
        self._by_position = [self._parsed(span) for span in spans]
        self._by_place: dict[tuple[int, int], list[Mark]] = defaultdict(list)
        for mark in self.marks:
            self._by_place[_place(mark)].append(mark)
        self._by_id: dict[str, list[Mark]] = {}
        for span, marks in zip(spans, self._by_position, strict=True):
            if own_id := _id_of(span):
                self._by_id.setdefault(own_id, []).extend(marks)  # the parts of a discontinuous entity share one

    def marks_of(self, end: Any) -> Sequence[Mark]:
        if has_offsets(end):
            return self._of_span(end)
        name, line = cell(end).strip().removesuffix(".0"), self._document.line
        if name in self._by_id:
            return self._by_id[name]
        if isinstance(end, Mapping) or (type(end) is str and not name.isdecimal()):
            return self._of_words(*words_and_type(end))
        if self._by_id:
            ids = listed(self._by_id)
            raise self._report.error(f"a relation points at the id {shown(end)}, but the entities have {ids}.", line)
        if not re.fullmatch("[0-9]{1,9}", name) or int(name) >= len(self._by_position):
            count = counted(len(self._by_position), "entity", "entities")
            raise self._report.error(
                f"a relation points at entity {name[:20]}, but the record has {count}. Count them from 0.", line
            )
        return self._by_position[int(name)]

    def _parsed(self, span: Any) -> Sequence[Mark]:
        """Return the marks of one span. Its faults and notes were reported with the whole record's."""
        return annotations.marks_of([span], self._fields, self._document.line, Report(self._report.name))

    def _of_span(self, span: Mapping[str, Any]) -> Sequence[Mark]:
        """Return the marks at a span's offsets. Where the record lists no entities, the span is added."""
        label = next((span[key] for key in _LABEL_KEYS if annotations.is_filled(span.get(key))), None)
        bare = without_keys(span, *_LABEL_KEYS)
        own = annotations.marks_of(
            [bare | {"label": label or schemes.UNTYPED}], self._fields, self._document.line, self._report
        )
        labels = {each.label for each in own}
        found = [mark for mark in self._by_place[_place(own[0])] if not label or mark.label in labels]
        if found or (label and self._document.marks):
            return found
        if not label:
            message = f"Relations' ends that have no entity type, read as {schemes.UNTYPED!r}"
            self._report.note(message, self._document.line)
        self.index |= {mark: at for at, mark in enumerate(own, len(self.marks))}
        self.marks += own
        self._by_place[_place(own[0])] += own
        return own

    def _of_words(self, words: str, entity_type: str) -> Sequence[Mark]:
        text, tokens = self._document.text, self._document.tokens or ()

        def spellings(mark: Mark) -> list[str]:
            quotes = [mark.quote or text[mark.start : mark.end], "".join(tokens[mark.start : mark.end])]
            return ["".join(each.split()) for each in quotes if each]

        found = [mark for mark in self.marks if "".join(words.split()) in spellings(mark)]
        return [mark for mark in found if mark.label == entity_type] or found


def _place(mark: Mark) -> tuple[int, int]:
    """Return a mark's offsets without the white space that it quotes, on which two annotators may differ."""
    quote = mark.quote or ""
    return mark.start + len(quote) - len(quote.lstrip()), mark.end - len(quote) + len(quote.rstrip())


def _id_of(span: Any) -> str:
    if isinstance(span, Mapping):
        return cell(span.get("id")).strip()
    return cell(span[0]).strip() if len(span) == 5 else ""
