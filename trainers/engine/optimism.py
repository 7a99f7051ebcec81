"""How much a dev score gains from picking the best epoch on dev itself. Cross-fitting measures that gain."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trainers.runs.progress import Pick
from trainers.tasks.task import Task
from trainers.utils.arrays import Array


def updated_picks(picks: Sequence[Pick], task: Task, counts: Array) -> list[Pick]:
    """The best epoch so far for all of dev, and then for each part of it the epoch that the other parts would pick.

    `counts` is `[parts, labels, 3]`, for the epoch that has just ended.
    """
    total = counts.sum(axis=0)
    # Each pair has the counts that choose the epoch, and those that are then scored at it.
    pairs = [(total, total), *((total - part, part) for part in counts)]
    new = [(task.scores(choosing)[task.metric], scored.tolist()) for choosing, scored in pairs]
    return [now if now[0] >= before[0] else before for before, now in zip(picks or new, new, strict=True)]


def without_optimism(scores: Mapping[str, Any], picks: Sequence[Pick], task: Task) -> dict[str, Any]:
    """A split's entry in metrics.json, with each score and its interval lowered by the gain, which `optimism` gives."""
    if not picks:
        return dict(scores)
    best, *parts = (np.array(counts) for _, counts in picks)
    picked, cross_fitted = task.scores(best), task.scores(np.sum(parts, axis=0))
    gains = {name: min(max(picked[name] - cross_fitted[name], 0.0), scores[name]) for name in picked}
    intervals = {name: [max(end - gains[name], 0.0) for end in ends] for name, ends in scores["intervals"].items()}
    return {**scores, **{name: scores[name] - gains[name] for name in gains}, "intervals": intervals, "optimism": gains}
