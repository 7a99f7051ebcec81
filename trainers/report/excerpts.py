"""Cuts a mistake down to what the report shows of it."""

from typing import Any

from trainers.tasks.targets.entities import Entities
from trainers.tasks.targets.relations import Relations
from trainers.tasks.targets.target import Item

CONTEXT = 200  # characters shown on each side of an entity in a long text
_LONGEST_INPUT = 600


def excerpt(mistake: dict[str, Any], span: Item) -> dict[str, Any]:
    """Return the mistake with only the text around an entity or a pair of them, or with the start of its input.

    One character more than is shown tells the page that the text was cut.
    """
    if not span:
        return mistake | {"text": mistake["text"][: _LONGEST_INPUT + 1]}
    return _AROUND[len(span) + 1](mistake, span)


def offsets_of(item: Item) -> Item:
    """Return an entity or a relation without its label. It is empty for any other item."""
    return item[:-1] if len(item) in _AROUND else ()


def overlaps(item: Item, start: int, end: int) -> bool:
    return bool(item[0] < end and start < item[1])


def _around_entity(mistake: dict[str, Any], span: Item) -> dict[str, Any]:
    """Keep the text around one entity, and the entities in it, with offsets that count from the cut."""
    first, last = max(0, span[0] - CONTEXT - 1), span[1] + CONTEXT + 1
    sides = {
        side: [(item[0] - first, item[1] - first, item[2]) for item in mistake[side] if overlaps(item, first, last)]
        for side in ("gold", "found")
    }
    return mistake | sides | {"text": mistake["text"][first:last], "centre": [edge - first for edge in span]}


def _around_relation(mistake: dict[str, Any], pair: Item) -> dict[str, Any]:
    """Keep the text around the ends of one relation, and the relations that touch them, in words."""
    text, ends = mistake["text"], sorted([pair[:2], pair[3:5]])
    first, last = max(0, ends[0][0] - CONTEXT), max(end for _, end in ends) + CONTEXT
    gap = (ends[0][1] + CONTEXT, ends[1][0] - CONTEXT)
    cut = f"{text[first : gap[0]]} … {text[gap[1] : last]}" if gap[0] < gap[1] else text[first:last]

    def in_words(side: str, other: str) -> list[dict[str, Any]]:
        near = (item for item in mistake[side] if any(overlaps(own, *end) for own in (item, item[3:]) for end in ends))
        return [
            {
                "head": (text[item[0] : item[1]], item[2]),
                "tail": (text[item[3] : item[4]], item[5]),
                "label": item[6],
                "right": item in mistake[other],
            }
            for item in near
        ]

    sides = {"gold": in_words("gold", "found"), "found": in_words("found", "gold")}
    return mistake | sides | {"text": "…" * (first > 0) + cut + "…" * (last < len(text))}


_AROUND = {Entities.item_size: _around_entity, Relations.item_size: _around_relation}
