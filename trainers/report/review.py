"""Where a model fails. It is saved, so that the report can be rewritten without the data."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np

from trainers.config.run import RunConfig
from trainers.config.settings import flag
from trainers.data.examples import NerExample
from trainers.engine.evaluation import Evaluation
from trainers.runs.migrations import FORMAT_VERSION
from trainers.tasks.abstention import coverage_table
from trainers.tasks.scoring import Outcome, ranking_of, reliability
from trainers.tasks.targets.entities import Entities
from trainers.tasks.targets.relations import Relations
from trainers.tasks.targets.target import Item
from trainers.utils.console import join_command

_NOT_REPEATED = ("output_dir", "train_url", "resume", "overwrite")
CONTEXT = 200  # characters shown on each side of an entity in a long text
_LONGEST_INPUT = 600
_MOST_MISTAKES, _MOST_CONFUSIONS, _EXAMPLES_OF_EACH = 30, 1000, 4


def review(evaluations: Mapping[str, Evaluation], command: str | None, has_dev: bool) -> dict[str, Any]:
    """Return the content of review.json."""
    splits = {name: review_of_split(each) for name, each in evaluations.items() if each.outcomes}
    folds_as_dev = "dev" in evaluations and not has_dev
    content: dict[str, Any] = {"command": command, "splits": splits, "folds_as_dev": folds_as_dev}
    if held_out := evaluations.get("cv") or evaluations.get("dev"):  # the suspects are judged by it
        right = [score for each in held_out.outcomes for item, score in each.found.items() if item in each.gold]
        content["median_right_score"] = float(np.median(right or 1))
    return {"format_version": FORMAT_VERSION, **content}


def command_to_repeat(recipe: str, config: RunConfig) -> str:
    """Return a command with every setting that is not the recipe's default, also those that the run chose."""
    words = ["python", "-m", f"recipes.{recipe}"]
    for name, value in config.to_json().items():
        is_default = (tuple(value) if isinstance(value, list) else value) == getattr(type(config), name)
        if is_default or name in _NOT_REPEATED or not config.rule(name).has_flag:
            continue
        values = [] if value is True else list(map(str, value if isinstance(value, list) else [value]))
        joined = len(values) == 1 and values[0].startswith("-")  # or it would be read as a flag
        words += [f"{flag(name)}={values[0]}"] if joined else [flag(name), *values]
    return join_command(words)


def review_of_split(evaluation: Evaluation, quotable: Container[int] | None = None) -> dict[str, Any]:
    """Return the first target's review, with those of the others under "other_targets".

    `quotable` has the indices of the examples that can be quoted, if not all can.
    """
    outcomes = evaluation.outcomes
    quotable = range(len(outcomes)) if quotable is None else quotable
    first, *others = (_of_target(each, quotable) for each in evaluation.by_target())
    if evaluation.targets and (ranking := ranking_of(evaluation.targets[0], outcomes)):
        first["by_threshold"] = ranking.by_threshold()
    return {**first, "coverage": coverage_table(outcomes, evaluation.targets), "other_targets": others}


def _of_target(evaluation: Evaluation, quotable: Container[int]) -> dict[str, Any]:
    outcomes, wrong = evaluation.outcomes, wrong_examples(evaluation.outcomes)
    confusion = Counter((gold, found) for index in wrong for gold, found, _ in matches(outcomes[index]))
    confusion.update((item[-1], item[-1]) for each in outcomes if each.is_right for item in each.gold)
    return {
        "confusion": [[*pair, count] for pair, count in sorted(confusion.items(), key=repr)],
        "reliability": reliability(outcomes),
        "wrong_examples": len(wrong),
        "mistakes": most_confident(evaluation, (index for index in wrong if index in quotable)),
        "by_confusion": by_confusion(evaluation, wrong, quotable),
    }


# Which mistakes the report quotes: the most confident, and some of each confusion


class Match(NamedTuple):
    """The gold and the found label of an example, a span or a pair of spans. None stands for no such label there."""

    gold: str | None
    found: str | None
    span: Item  # empty for a class


def matches(outcome: Outcome, multi_label: bool = False) -> Iterator[Match]:
    """Pair the gold with the found labels. With `multi_label`, a missed label is never paired with a wrong one."""
    for span in sorted({item[:-1] for item in (*outcome.found, *outcome.gold)}):
        gold, found = ({item[-1] for item in items if item[:-1] == span} for items in (outcome.gold, outcome.found))
        has_offsets = len(span) + 1 in (Entities.item_size, Relations.item_size)
        edges = span if has_offsets else ()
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
    if _are_relations(evaluation):
        return [_around_relation(each, first_error(each)) for each in mistakes.values()]
    return list(mistakes.values())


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
        examples = [_excerpt(evaluation, *case) for case in islice(first_of_each.items(), _EXAMPLES_OF_EACH)]
        confusions.append({"gold": gold, "found": found, "count": len(own), "examples": examples})
    return confusions


def _has_other_edges(outcome: Outcome, match: Match) -> bool:
    others = outcome.found if match.found is None else outcome.gold
    return len(match.span) == 2 and any(_overlaps(item, *match.span) for item in others)


def _overlaps(item: Item, start: int, end: int) -> bool:
    return bool(item[0] < end and start < item[1])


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


def _excerpt(evaluation: Evaluation, index: int, match: Match) -> dict[str, Any]:
    """Return a mistake with its text cut. One character more than is shown tells the page that it was cut."""
    mistake = _mistake(evaluation, index)
    mistake["score"] = evaluation.outcomes[index].found.get((*match.span, match.found))
    if not match.span:
        return mistake | {"text": mistake["text"][: _LONGEST_INPUT + 1]}
    if _are_relations(evaluation):
        return _around_relation(mistake, match.span)
    first, last = max(0, match.span[0] - CONTEXT - 1), match.span[1] + CONTEXT + 1
    sides = {
        side: [(item[0] - first, item[1] - first, item[2]) for item in mistake[side] if _overlaps(item, first, last)]
        for side in ("gold", "found")
    }
    return mistake | sides | {"text": mistake["text"][first:last], "centre": [edge - first for edge in match.span]}


def _are_relations(evaluation: Evaluation) -> bool:
    return any(target.kind == Relations.kind for target in evaluation.targets)


def first_error(mistake: Mapping[str, Any]) -> Item:
    """Return the surest of the wrong items, or else one that was missed."""
    items: list[Item] = mistake["found"] + mistake["gold"]
    return next(item for item in items if (item in mistake["gold"]) != (item in mistake["found"]))


def _around_relation(mistake: dict[str, Any], pair: Item) -> dict[str, Any]:
    """Return a mistake with the text around the ends of one relation, and the relations that touch them, in words."""
    text, ends = mistake["text"], sorted([pair[:2], pair[3:5]])
    first, last = max(0, ends[0][0] - CONTEXT), max(end for _, end in ends) + CONTEXT
    gap = (ends[0][1] + CONTEXT, ends[1][0] - CONTEXT)
    cut = f"{text[first : gap[0]]} … {text[gap[1] : last]}" if gap[0] < gap[1] else text[first:last]

    def in_words(side: str, other: str) -> list[dict[str, Any]]:
        near = (item for item in mistake[side] if any(_overlaps(own, *end) for own in (item, item[3:]) for end in ends))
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
