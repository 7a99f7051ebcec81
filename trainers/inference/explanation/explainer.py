"""Chooses the method of explanation that suits a task."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

from trainers.inference.explanation.log_odds import Explanation, LogOdds
from trainers.inference.explanation.rows import draw_samples, explain_row
from trainers.inference.explanation.texts import explain_text
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.targets.entities import Entities
from trainers.tasks.task import Task
from trainers.utils.errors import InputError

Explainer = Callable[[Any, LogOdds], Explanation]  # from an example, and the log-odds of its answer


def explainer_for(task: Task) -> Explainer:
    """Return the task's explainer, or refuse a task that has none."""
    if isinstance(task.targets[0], Entities):
        raise InputError(
            "An explanation weighs the words behind the label of a whole text. This model finds entities, "
            "and its answer already has the words of each. Ask without explaining."
        )
    if task.columns.is_table:
        featurizer = cast("TableFeaturizer", task.featurizer)
        return partial(explain_row, featurizer, draw_samples(featurizer))
    return partial(explain_text, task.featurizer)
