"""Chooses the mistakes that the report quotes: the most confident, and some of each confusion."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from trainers.data.examples import NerExample
from trainers.engine.evaluation import Evaluation
from trainers.report.excerpts import excerpt, offsets_of, overlaps
from trainers.tasks.scoring import Outcome
from trainers.tasks.targets.target import Item

_MOST_MISTAKES, _MOST_CONFUSIONS, _EXAMPLES_OF_EACH = 30, 1000, 4


class Match(NamedTuple):
    """The gold and the found label of an example, a span or a pair of spans. None stands for no such label there."""

    gold: str | None
    found: str | None
    span: Item  # empty for a class


def matches(outcome: Outcome, multi_label: bool = False) -> Iterator[Match]:
    """Pair the gold with the found labels. With `multi_label`, a missed label is never paired with a wrong one."""
    for span in sorted({item[:-1] for item in (*outcome.found, *outcome.gold)}):
        gold, found = ({item[-1] for item in items if item[:-1] == span} for items in (outcome.gold, outcome.found))
        edges = offsets_of((*span, None))
        yield from (Match(label, label, edges) for label in gold & found)
        missed, wrong = sorted(gold - found), sorted(found - gold)
        unpaired = [None] * len(missed) if multi_label else []
        yield from (Match(*pair, edges) for pair in zip_longest(missed, [*unpaired, *wrong]))


def wrong_examples(outcomes: Sequence[Outcome]) -> list[int]:
    """Return the indices of the examples with a mistake, the most confident first."""
    wrong = [index for index, outcome in enumerate(outcomes) if outcome.found.keys() != outcome.gold]
    return sorted(wrong, key=lambda index: -(_surest_error(outcomes[index]) or 0))


def most_confident(evaluation: Evaluation, wrong: Iterable[int]) -> list[dict[str, Any]]:
    """Return the first mistakes. One about a class has its `example`, so that the export can explain it."""
    mistakes = {index: _mistake(evaluation, index) for index in islice(wrong, _MOST_MISTAKES)}
    if evaluation.outcomes[0].scores is not None:
        return [each | {"example": evaluation.examples[index].to_json()} for index, each in mistakes.items()]
    return [excerpt(each, offsets_of(_first_error(each))) for each in mistakes.values()]


def _first_error(mistake: Mapping[str, Any]) -> Item:
    """Return the surest of the wrong items, or else one that was missed."""
    items: list[Item] = mistake["found"] + mistake["gold"]
    return next(item for item in items if (item in mistake["gold"]) != (item in mistake["found"]))


def by_confusion(evaluation: Evaluation, wrong: Sequence[int], quotable: Container[int]) -> list[dict[str, Any]]:
    """Return the confusions with examples, the commonest first. Entities with only wrong edges are quoted last."""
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
            if index in quotable:
                first_of_each.setdefault(index, match)
        examples = [_case(evaluation, *case) for case in islice(first_of_each.items(), _EXAMPLES_OF_EACH)]
        confusions.append({"gold": gold, "found": found, "count": len(own), "examples": examples})
    return confusions


def _has_other_edges(outcome: Outcome, match: Match) -> bool:
    others = outcome.found if match.found is None else outcome.gold
    return len(match.span) == 2 and any(overlaps(item, *match.span) for item in others)


def _surest_error(outcome: Outcome) -> float | None:
    """Return the highest score of a wrong item, or None if items were only missed."""
    return max((score for item, score in outcome.found.items() if item not in outcome.gold), default=None)


def _mistake(evaluation: Evaluation, index: int) -> dict[str, Any]:
    (origin, text), outcome = evaluation.describe(index), evaluation.outcomes[index]
    found = sorted(outcome.found, key=outcome.found.__getitem__, reverse=True)
    place = {"line": origin.line, **({"place": str(origin)} if origin.file else {})}
    mistake = {**place, "text": text, "score": _surest_error(outcome), "gold": sorted(outcome.gold), "found": found}
    if evaluation.examples and isinstance(example := evaluation.examples[index], NerExample) and example.unplaced:
        mistake["unplaced"] = list(map(str, example.unplaced))
    return mistake


def _case(evaluation: Evaluation, index: int, match: Match) -> dict[str, Any]:
    """Return one case of a confusion, with the score of its own wrong label."""
    score = evaluation.outcomes[index].found.get((*match.span, match.found))
    return excerpt(_mistake(evaluation, index) | {"score": score}, match.span)
