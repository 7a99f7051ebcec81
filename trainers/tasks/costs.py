"""The costs of missing classes: giving them to a task, and adding them up over its mistakes."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from typing import Any

from trainers.config.run import cost_words
from trainers.data.report import listed, shown
from trainers.data.values import normalise
from trainers.tasks.targets.target import Item, Target
from trainers.tasks.task import Task
from trainers.utils.errors import InputError


def costs_of(task: Task) -> Mapping[str, float]:
    return task.targets[0].given_costs()


def with_costs(task: Task, costs: Mapping[str, float]) -> Task:
    """Return the task with these costs in place of any others. Names are matched as the labels of two files are."""
    first, *others = task.targets
    first.with_costs(costs)  # a target without classes refuses them, whatever their names
    by_label = {_label_named(name, first.labels): cost for name, cost in costs.items()}
    if len(by_label) < len(costs):
        raise InputError("--cost names a class twice, in two spellings.")
    return task.with_targets([first.with_costs(dict(sorted(by_label.items()))), *others])


def _label_named(name: str, labels: Sequence[str]) -> str:
    alike = [name] if name in labels else [label for label in labels if normalise(label) == normalise(name)]
    if len(alike) != 1:
        raise InputError(f"--cost names {shown(name)}, which is not a class. The classes are {listed(labels)}.")
    return alike[0]


def cost_scores(target: Target, answers: Sequence[tuple[Set[Item], Set[Item], Any]]) -> dict[str, Any]:
    """Return `cost` for metrics.json. Each answer is its gold items, those found, and those found without costs.

    The baseline is the cost of always answering the one label for which that is cheapest.
    """
    total = float(sum(target.cost(found, gold) for gold, found, _ in answers))
    plain = float(sum(target.cost(found, gold) for gold, _, found in answers))
    golds = Counter(frozenset(gold) for gold, _, _ in answers)
    baseline, label = min(
        (float(sum(count * target.cost({(label,)}, gold) for gold, count in golds.items())), label)
        for label in target.labels
    )
    return {
        "given": list(cost_words(target.given_costs())),
        "total": total,
        "mean": total / len(answers),
        "plain_total": plain,
        "plain_mean": plain / len(answers),
        "baseline_total": baseline,
        "baseline_label": label,
    }
