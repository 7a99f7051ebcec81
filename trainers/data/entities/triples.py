"""Triples, whose subject and object are words without offsets, to spans and the relations between them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from trainers.data.cells import is_list
from trainers.data.entities import annotations, links, schemes, tokens
from trainers.data.entities.links import Written
from trainers.data.entities.offsets import UNFINDABLE
from trainers.data.entities.spans import places_of, with_quote
from trainers.data.examples import Position, Span, Unplaced
from trainers.data.report import Report, counted, shown
from trainers.data.values import is_placeholder

Named = tuple[str, str]  # an entity's words and its type


def named_entities(entities: Any) -> list[Named] | None:
    """Return the words and type of each entity in a list that has no offsets, or None for any other value."""
    if not is_list(entities) or not all(isinstance(each, Mapping) and not links.has_offsets(each) for each in entities):
        return None
    named = [links.words_and_type(each) for each in entities]
    return named if all(words for words, _ in named) else None


def text_to_search(fields: Mapping[str, Any], entities: Any, written: Sequence[Written]) -> str | None:
    """Return the record's text if its entities must be found in it, or None if they have offsets."""
    if named_entities(entities) is None or any(links.has_offsets(end) for each in written for end in each[:2]):
        return None
    is_blank = any(not annotations.is_filled(fields[key]) for key in annotations.ANNOTATION_KEYS if key in fields)
    if is_blank and not written and not len(entities):
        return None  # whether such a text is unlabelled or has no entity is for the NER reader to say
    text, words = annotations.text_of(fields), annotations.tokens_of(fields)
    if text is None and words:
        return tokens.join(words, tokens.kind_of([words]))[0]
    return text


def place(
    text: str, entities: Any, written: Sequence[Written], line: Position, report: Report
) -> tuple[list[dict[str, Any]], list[Written | Unplaced]]:
    """Return the spans, and the relations with ends that index them, followed by what has no place.

    Each mention of a value is an entity, and a triple joins the two mentions that are closest.
    """
    listed = named_entities(entities) or []
    triples = [
        (_named(head, listed, line, report), _named(tail, listed, line, report), label) for head, tail, label in written
    ]
    values = dict.fromkeys([*map(_typed, listed), *(end for each in triples for end in each[:2])])
    if any(entity_type == schemes.UNTYPED for _, entity_type in values):
        report.note(f"Texts with values that have no entity type, read as {schemes.UNTYPED!r}", line)
    places = _mentions(text, list(values), line, report)
    absent = [value for value, own in places.items() if not own]
    for words, _ in (value for value in map(_typed, listed) if value in absent):
        if is_placeholder(words):
            report.note(annotations.NO_ENTITY, line)
        else:
            report.note(f"Entities that are not in their text as whole words, {UNFINDABLE}", line)
    relations = []
    unplaced = [Unplaced((words,), entity_type) for words, entity_type in absent if not is_placeholder(words)]
    for head, tail, label in triples:
        if places[head] and places[tail]:
            relations.append((*links.closest(places[head], places[tail]), label))
        elif any(end in absent and is_placeholder(end[0]) for end in (head, tail)):
            report.note("Triples with a value that is empty or such as none, left out", line)
        else:
            is_in_word = all(words.casefold() in text.casefold() for words, _ in (head, tail))
            fault = "only part of a word of the text" if is_in_word else "not in the text"
            report.note(f"Triples with a value that is {fault}, {UNFINDABLE}", line)
            unplaced.append(Unplaced((head[0], tail[0]), label))
    # Words that have two types, as a song and its album may, have each only where a triple puts it.
    types = Counter(words for words, _ in values)
    joined = {span for each in relations for span in each[:2]}
    spans = set(joined)
    for (words, _), own in places.items():
        spans.update(own if types[words] == 1 or joined.isdisjoint(own) else ())
    index = {span: at for at, span in enumerate(sorted(spans))}
    linked = [Written(index[head], index[tail], label) for head, tail, label in relations]
    return [with_quote(text, span) for span in index], [*linked, *unplaced]


def _named(end: Any, listed: Sequence[Named], line: Position, report: Report) -> Named:
    """Return an end's words and type. A record's list of entities gives those that the end lacks."""
    if type(end) is int and listed:
        if not 0 <= end < len(listed):
            count = counted(len(listed), "entity", "entities")
            raise report.error(
                f"a relation points at entity {end}, but the record has {count}. Count them from 0.", line
            )
        return _typed(listed[end])
    if not isinstance(end, str | Mapping):
        raise report.error(f"a relation points at entity {shown(end)}, but the record lists no entities.", line)
    words, entity_type = links.words_and_type(end)
    return _typed((words, entity_type or dict(listed).get(words, "")))


def _typed(value: Named) -> Named:
    return value[0], value[1] or schemes.UNTYPED


def _mentions(text: str, values: Sequence[Named], line: Position, report: Report) -> dict[Named, list[Span]]:
    """Return where each value stands. Another spelling, or a place inside a longer value, is the last resort."""
    found = {}
    for words, entity_type in values:
        places = places_of(text, entity_type, words) if words else []
        exact = [each for each in places if text[each.start : each.end] == words]
        if places and not exact:
            report.note("Values that the text has in another case or spelling", line)
        found[words, entity_type] = exact or places
    every = {each[:2] for places in found.values() for each in places}
    mentions = {}
    for value, places in found.items():
        free: list[Span] = []
        for each in places:
            is_inside = any(other != each[:2] and other[0] <= each.start and each.end <= other[1] for other in every)
            if not is_inside and (not free or free[-1].end <= each.start):
                free.append(each)
        if len(free) > 1:
            report.note("Values that their text has more than once, marked everywhere and related where closest", line)
        elif places and not free:
            report.note("Values that stand only inside another value, read as nested", line)
        mentions[value] = free or places[:1]
    return mentions
