"""Which of a split's mistakes the report quotes: the most confident, and some of each confusion."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from trainers.engine.evaluation import Evaluation
from trainers.tasks.scoring import Outcome
from trainers.tasks.targets.target import Item

CONTEXT = 200  # characters shown on each side of an entity in a long text
_LONGEST_INPUT = 600
_MOST_MISTAKES, _MOST_CONFUSIONS, _EXAMPLES_OF_EACH = 30, 1000, 4


class Match(NamedTuple):
    """The gold and the found label of an example, or of a span. None stands for no entity there, or no such label."""

    gold: str | None
    found: str | None
    span: Item  # empty for a class


def matches(outcome: Outcome, multi_label: bool = False) -> Iterator[Match]:
    """Among several labels, no missed one belongs with a wrong one."""
    for span in sorted({item[:-1] for item in (*outcome.found, *outcome.gold)}):
        gold, found = ({item[-1] for item in items if item[:-1] == span} for items in (outcome.gold, outcome.found))
        yield from (Match(label, label, span) for label in gold & found)
        missed, wrong = sorted(gold - found), sorted(found - gold)
        pairs = zip_longest(missed, [None] * len(missed) * multi_label + wrong)
        yield from (Match(*pair, span) for pair in pairs)


def wrong_examples(outcomes: Sequence[Outcome]) -> list[int]:
    """Their indices, the most confident first."""
    wrong = [index for index, outcome in enumerate(outcomes) if outcome.found.keys() != outcome.gold]
    return sorted(wrong, key=lambda index: -(_surest_error(outcomes[index]) or 0))


def most_confident(evaluation: Evaluation, wrong: Sequence[int]) -> list[dict[str, Any]]:
    return [_mistake(evaluation, index) for index in wrong[:_MOST_MISTAKES]]


def by_confusion(evaluation: Evaluation, wrong: Sequence[int]) -> list[dict[str, Any]]:
    """The commonest first. Entities that were plainly missed or made up come before those with other edges."""
    cases: dict[tuple[str | None, str | None], list[tuple[int, Match]]] = defaultdict(list)
    for index in wrong:
        for match in matches(evaluation.outcomes[index], "micro_f1" in evaluation.scores):
            if match.gold != match.found:
                cases[match.gold, match.found].append((index, match))
    confusions = []
    for (gold, found), own in sorted(cases.items(), key=lambda each: (-len(each[1]), repr(each[0])))[:_MOST_CONFUSIONS]:
        own.sort(key=lambda case: _has_other_edges(evaluation.outcomes[case[0]], case[1]))
        first_of_each: dict[int, Match] = {}
        for index, match in own:
            first_of_each.setdefault(index, match)
        examples = [_excerpt(evaluation, *case) for case in islice(first_of_each.items(), _EXAMPLES_OF_EACH)]
        confusions.append({"gold": gold, "found": found, "count": len(own), "examples": examples})
    return confusions


def _has_other_edges(outcome: Outcome, match: Match) -> bool:
    others = outcome.found if match.found is None else outcome.gold
    return bool(match.span) and any(_overlaps(item, *match.span) for item in others)


def _overlaps(item: Item, start: int, end: int) -> bool:
    return bool(item[0] < end and start < item[1])


def _surest_error(outcome: Outcome) -> float | None:
    """None where entities were only missed."""
    return max((score for item, score in outcome.found.items() if item not in outcome.gold), default=None)


def _mistake(evaluation: Evaluation, index: int) -> dict[str, Any]:
    (origin, text), outcome = evaluation.describe(index), evaluation.outcomes[index]
    found = sorted(outcome.found, key=outcome.found.__getitem__, reverse=True)
    place = {"line": origin.line, **({"place": str(origin)} if origin.file else {})}
    return {**place, "text": text, "score": _surest_error(outcome), "gold": sorted(outcome.gold), "found": found}


def _excerpt(evaluation: Evaluation, index: int, match: Match) -> dict[str, Any]:
    """One character longer than what is shown, so that the page can tell that it is cut."""
    mistake = _mistake(evaluation, index)
    mistake["score"] = evaluation.outcomes[index].found.get((*match.span, match.found))
    if not match.span:
        return mistake | {"text": mistake["text"][: _LONGEST_INPUT + 1]}
    first, last = max(0, match.span[0] - CONTEXT - 1), match.span[1] + CONTEXT + 1
    sides = {
        side: [(item[0] - first, item[1] - first, item[2]) for item in mistake[side] if _overlaps(item, first, last)]
        for side in ("gold", "found")
    }
    return mistake | sides | {"text": mistake["text"][first:last], "centre": [edge - first for edge in match.span]}
