"""Compares new inputs, and a model's answers to them, with the summary in its export."""

import heapq
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from trainers.data.report import shown
from trainers.inference.exported import ExportedModel
from trainers.models.familiarity import UNFAMILIAR
from trainers.tasks.abstention import confidences_and_hits
from trainers.tasks.scoring import Outcome
from trainers.tasks.summary import AnswerSummary, Summary, count_labels_found, label_keys
from trainers.tasks.targets.entities import Entities
from trainers.tasks.targets.relations import Relations
from trainers.tasks.task import Task
from trainers.utils.arrays import Array
from trainers.utils.console import say, warn, with_progress
from trainers.utils.errors import InputError
from trainers.workflows.drift_checks import Check, column_checks, findings, largest_changes, rise
from trainers.workflows.topics import likely_topics

_MOST_INPUTS = 10_000  # more would only find changes that are too small to report
_FEWEST_INPUTS = 100
# A column that has changed so much may mean something else. The model can then be both surer and more often wrong.
_BROKEN_COLUMN = 0.5
_ESTIMATED = {"f1": "precision", "micro_f1": "subset_accuracy"}  # confidences say nothing of what was missed
_WITH_DATA = "`python -m recipes export RUN --data FILE`"


class Observation(NamedTuple):
    """An input, and what the checks need of its answer."""

    example: Any
    outcome: Outcome  # without gold, and before abstaining
    familiarity: float | None  # if the graph has that output
    vector: Array | None  # if the summary has centres


def drift(model: ExportedModel, inputs: Iterable[Any]) -> dict[str, Any]:
    """Return what has changed, the likely new topics and the estimated accuracy."""
    summary = summary_of(model)
    count, examples = _random_sample(inputs)
    if not count:
        raise InputError("--input holds no input.")
    if count > len(examples):
        say(f"A random {len(examples):,} of the {count:,} inputs are compared.")
    if count < _FEWEST_INPUTS:
        warn(f"With fewer than {_FEWEST_INPUTS} inputs, only a very large change can be found.")
    if summary.answers is None:
        warn(f"The export knows too few held-out answers, so only the inputs are compared. {_WITH_DATA} adds some.")
    elif (held_out := summary.answers.count(model.task)) < _FEWEST_INPUTS:
        warn(f"The export knows only {held_out} held-out answers, so it can miss a change. {_WITH_DATA} gives it more.")
    observations = list(with_progress(observe(model, summary, examples), "inputs"))
    return drift_in(model, summary, observations) | {"inputs": count}


def summary_of(model: ExportedModel) -> Summary:
    if summary := Summary.in_manifest(model.manifest):
        return summary
    raise InputError(
        f"{model.folder} has no summary of held-out inputs to compare with. `python -m recipes export RUN` adds it. "
        "If the run has kept no examples, give it labelled ones with --data FILE."
    )


def observe(model: ExportedModel, summary: Summary, examples: Iterable[Any]) -> Iterator[Observation]:
    plain, task = replace(model, abstention=None), model.task
    answered: Iterable[tuple[Any, Any, Array | None]] = (
        ((example, answer, vector) for example, answer, _, vector in plain.with_vectors(examples))
        if summary.centres
        else ((example, answer, None) for example, answer in plain.answered(examples))
    )
    for example, answer, vector in answered:
        outcome = Outcome(task.found(answer), set(), task.confidence(answer))
        yield Observation(example, outcome, answer.get("familiarity"), vector)


def drift_in(model: ExportedModel, summary: Summary, observations: Sequence[Observation]) -> dict[str, Any]:
    task, held_out, centres = model.task, summary.answers, summary.centres
    examples, outcomes, _, vectors = zip(*observations, strict=True)
    confidences, _ = confidences_and_hits(outcomes, task.targets)
    is_familiar = centres.are_familiar(np.stack(vectors)) if centres else True
    checks = list(column_checks(task, summary, examples))
    if held_out:
        checks += _label_checks(task, held_out, outcomes)
        checks += _rises(model, held_out, observations, confidences, is_familiar if centres else None)
    found, score = findings(checks), None
    is_broken = task.columns.is_table and any("column" in each and each["size"] >= _BROKEN_COLUMN for each in found)
    if held_out and not is_broken and (estimate := held_out.estimated_accuracy(confidences, is_familiar)) is not None:
        metric = _ESTIMATED.get(task.metric, task.metric)
        score = {"metric": metric, "held_out": held_out.accuracy, "estimate": estimate}
    # Without drift, the unfamiliar texts are only the hard cases of known classes.
    topics = (
        likely_topics(examples, outcomes, np.stack(vectors), np.logical_not(is_familiar)) if found and centres else []
    )
    verdict = {"drifted": bool(found), "inputs": len(examples), "answers_compared": held_out is not None}
    return {**verdict, "findings": found, "topics": topics, "score": score}


def _label_checks(task: Task, held_out: AnswerSummary, outcomes: Sequence[Outcome]) -> Iterator[Check]:
    keys = label_keys(task)
    counts = np.array([held_out.labels, count_labels_found(task, (each.found for each in outcomes))])
    for target in task.targets:
        own = [at for at, (item_size, _) in enumerate(keys) if item_size == target.item_size]
        changes = largest_changes([*map(shown, target.labels), "none"], counts[:, own])
        subject = {Entities.item_size: "entities", Relations.item_size: "relations"}.get(target.item_size, "labels")
        yield Check("labels", f"The mix of {subject} has changed: {changes}.", counts[:, own])


def _rises(
    model: ExportedModel,
    held_out: AnswerSummary,
    observations: Sequence[Observation],
    confidences: Array,
    is_familiar: Array | bool | None,
) -> Iterator[Check]:
    """Only a rise counts, since a final model is surer than the models of its folds were."""
    sizes = (held_out.count(model.task), len(observations))
    unsure = f"More scores are below {held_out.unsure_below:g}"
    yield rise("confidence", unsure, held_out.unsure, confidences < held_out.unsure_below, sizes)
    familiarity = np.array([1 if each.familiarity is None else each.familiarity for each in observations])
    if is_familiar is not None or "familiarity" in model.session.outputs:
        unfamiliar = familiarity < UNFAMILIAR if is_familiar is None else np.logical_not(is_familiar)
        yield rise("familiarity", "More inputs are unlike the training data", UNFAMILIAR, unfamiliar, sizes)
    if rule := model.abstention:
        declined = np.array([not rule.keeps(each) for each in confidences.tolist()], bool)
        if rule.min_familiarity is not None:
            declined |= familiarity < rule.min_familiarity
        yield rise("abstentions", "The model declines more", 1 - rule.coverage, declined, sizes)


def _random_sample(inputs: Iterable[Any]) -> tuple[int, list[Any]]:
    """Return how many inputs there are, and a sample in their order. No more than the sample is held in memory."""
    draw, count = random.Random(0).random, 0

    def keyed() -> Iterator[tuple[float, int, Any]]:
        nonlocal count
        for count, example in enumerate(inputs, 1):
            yield draw(), count, example

    kept = heapq.nsmallest(_MOST_INPUTS, keyed())
    return count, [example for *_, example in sorted(kept, key=lambda each: each[1])]
