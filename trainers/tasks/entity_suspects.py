"""Where the entities that a model found differ from those that a text was given."""

from collections.abc import Mapping

from trainers.data.examples import NerExample, Span
from trainers.tasks.task import Item, Suspect
from trainers.utils.arrays import Array

_CONTEXT = 100  # characters on each side


def entity_suspects(example: NerExample, found: Mapping[Item, float], units: Array, chances: Array) -> list[Suspect]:
    """`chances` are those of each unit's given label. A missed entity is paired with a found one that it overlaps."""
    text, (starts, ends), suspects = example.text, units.reshape(-1, 2).T, []
    unexpected = [Span(*item) for item in found if item not in example.spans]
    for span in (span for span in example.spans if span not in found):
        touched = (starts < span.end) & (ends > span.start)
        rival = next((each for each in unexpected if each.start < span.end and span.start < each.end), None)
        quoted = _quoted(text, span)
        if rival is not None:
            unexpected.remove(rival)
            quoted += "" if rival[:2] == span[:2] else f" (suggested edges: [{text[rival.start : rival.end]}])"
        score = 1 - float(chances[touched].min(initial=1))
        suspects.append(Suspect(span.label, rival.label if rival else "", score, quoted))
    return suspects + [Suspect("", span.label, found[span], _quoted(text, span)) for span in unexpected]


def _quoted(text: str, span: Span) -> str:
    first, last = max(0, span.start - _CONTEXT), span.end + _CONTEXT
    marked = f"{text[first : span.start]}[{text[span.start : span.end]}]{text[span.end : last]}"
    return "…" * (first > 0) + marked + "…" * (last < len(text))
