"""Chooses the method of explanation that suits a task."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

from trainers.inference.explanation.log_odds import Explanation, LogOdds
from trainers.inference.explanation.rows import draw_samples, explain_row
from trainers.inference.explanation.texts import explain_text
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.featurizers.tokens import TokenFeaturizer
from trainers.tasks.summary import Summary
from trainers.tasks.targets.entities import Entities
from trainers.tasks.task import Task
from trainers.utils.console import say
from trainers.utils.errors import InputError

Explainer = Callable[[Any, LogOdds], Explanation]  # from an example, and the log-odds of its answer


def explainer_for(task: Task, manifest: Mapping[str, Any]) -> Explainer:
    """Return the explainer of an export's task, or refuse a task that has none."""
    if refusal := why_unexplained(task):
        raise InputError(refusal)
    if not task.columns.is_table:
        return partial(explain_text, cast(TokenFeaturizer, task.featurizer))
    featurizer, summary = cast(TableFeaturizer, task.featurizer), Summary.in_manifest(manifest)
    if summary is None:
        say(
            "note: This export has no summary of its columns, so a row is compared with the medians and with all "
            "categories alike. `python -m recipes export RUN` adds the summary."
        )
    return partial(explain_row, featurizer, draw_samples(featurizer, summary))


def why_unexplained(task: Task) -> str | None:
    """Return why the task's answers cannot be explained, or None if they can."""
    if isinstance(task.targets[0], Entities):
        return (
            "An explanation weighs the words behind the label of a whole text. This model finds entities, "
            "and its answer already has the words of each. Ask without explaining."
        )
    if task.columns.numeric and not cast(TableFeaturizer, task.featurizer).medians:
        return "A converted model knows no usual values to compare a row with. Ask without explaining."
    return None


def explanation_in_browser(task: Task, manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Return what lib/explanation.js reads. It is given a table's samples, so it need not draw the same ones."""
    if (refusal := why_unexplained(task)) or not task.columns.is_table:
        return {"refusal": refusal}
    featurizer = cast(TableFeaturizer, task.featurizer)
    samples = [
        {name: values.tolist() for name, values in {**background, "turns": turns}.items()}
        for background, turns in draw_samples(featurizer, Summary.in_manifest(manifest))
    ]
    places = [{"column": name, "start": place.start, "stop": place.stop} for name, place in featurizer.places.items()]
    return {"refusal": None, "places": places, "samples": samples}
