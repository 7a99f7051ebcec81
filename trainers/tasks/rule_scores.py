"""The scores of a model and of its rules, apart and together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np

from trainers.data.examples import NerExample
from trainers.tasks.scoring import Outcome
from trainers.tasks.targets.target import Item, Target, per_label
from trainers.tasks.task import Task


def for_scoring(task: Task, examples: Sequence[Any]) -> Sequence[Any]:
    """Return the examples so that they judge no type that only the rules have, unless some of them mark it."""
    if not (unmarked := set(task.rules.unmarked_in(examples) if task.rules else ())):
        return examples
    judged = [label for label in task.all_labels if label not in unmarked]
    return [replace(each, types=judged if each.types is None else each.types) for each in examples]


def outcomes_with_rules(task: Task, examples: Sequence[NerExample], outcomes: Sequence[Outcome]) -> Sequence[Outcome]:
    """Return the outcomes of a model without rules, as the task's rules change their entities."""
    if (rules := task.rules) is None:
        return outcomes
    target, changed = _target_with_rules(task), []
    for example, outcome in zip(examples, outcomes, strict=True):
        own = outcome.of_target(target).found
        entities = [{"start": a, "end": b, "label": label, "score": score} for (a, b, label), score in own.items()]
        others = {item: score for item, score in outcome.found.items() if item not in own}
        found = target.found_in(example, {"entities": rules.applied(example.text, entities)})
        changed.append(outcome._replace(found={**task.targets[-1].moved_to(others, found), **found}))
    return changed


def rule_scores(task: Task, examples: Sequence[NerExample], of_model: Sequence[Outcome]) -> dict[str, Any]:
    """Return `rules` for a split in metrics.json, from the outcomes of the model alone. It is empty without rules."""
    if task.rules is None:
        return {}
    target, nothing = _target_with_rules(task), [Outcome({}, each.gold) for each in of_model]
    by_source = {
        "model": of_model,
        "rules": outcomes_with_rules(task, examples, nothing),
        "together": outcomes_with_rules(task, examples, of_model),
    }
    scores = {name: _scores(target, own) for name, own in by_source.items()}
    return {"rules": {"digest": task.rules.digest, **scores, "unmarked": task.rules.unmarked_in(examples)}}


def _target_with_rules(task: Task) -> Target:
    return next(target for target in task.targets if target.given_rules())


def _scores(target: Target, outcomes: Iterable[Outcome]) -> dict[str, Any]:
    by_label: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for each in (outcome.of_target(target) for outcome in outcomes):
        columns: tuple[Set[Item], ...] = (each.found.keys() & each.gold, each.found.keys(), each.gold)
        for column, items in enumerate(columns):
            for item in items:
                by_label[item[-1]][column] += 1
    labels = sorted(by_label)
    counts = np.array([by_label[label] for label in labels], np.int64).reshape(-1, 3)
    return {**target.scores(counts), "per_type": per_label(labels, counts, "entities")}
