"""Makes the export's summary of the held-out inputs and answers."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from trainers.data.examples import Dataset
from trainers.data.overlap import Learnt
from trainers.engine.model import Model
from trainers.export.check import replacing_export
from trainers.export.exporter import Entry, Source
from trainers.models.familiarity import MOST_REFERENCES, UNFAMILIAR
from trainers.runs.examples import Examples
from trainers.runs.learnt import load_learnt
from trainers.runs.manifest import read_manifest, write_checksums
from trainers.tasks.abstention import confidences_and_hits
from trainers.tasks.column_summary import summarize_columns
from trainers.tasks.prediction import predict
from trainers.tasks.scoring import outcomes_of
from trainers.tasks.summary import SUMMARY, AnswerSummary, Centres, Summary, as_centres, count_labels_found
from trainers.tasks.task import Task
from trainers.utils.arrays import Array
from trainers.utils.console import say
from trainers.utils.sequences import sampled

_FEWEST_INPUTS, _MOST_EXAMPLES = 100, 1000
_FEWEST_ANSWERS = 20  # in fewer, none is among the furthest 5%


def summary_entry(model: Model, examples: Examples) -> Entry:
    """Return the manifest's entry. Generated inputs get none."""
    if not examples.examples or not (examples.scored or examples.references):
        return {}
    sample = sampled(examples.examples, _MOST_EXAMPLES)
    # A tiny dev set would show little. If the references are all of train, they are as typical as it is.
    is_tiny = examples.scored and len(sample) < _FEWEST_INPUTS and len(examples.references) < MOST_REFERENCES
    inputs = [*sample, *sampled(examples.references, _MOST_EXAMPLES)] if is_tiny else sample
    summary = Summary(len(inputs), summarize_columns(model.task, inputs))
    figures = _answered(model, sample) if examples.scored else examples.out_of_fold or {}
    if "labels" in figures and len(figures["right"]) >= _FEWEST_ANSWERS:
        centres, is_familiar = _centres(model, examples, sample)
        confidences, right = np.array(figures["confidence"]), np.array(figures["right"])
        answers = AnswerSummary.of(figures["labels"], confidences, right, is_familiar, not examples.model_labelled)
        summary = replace(summary, answers=answers, centres=centres)
    return {SUMMARY: summary.to_json()}


def update_summary(export: Path, source: Source, replaces: bool) -> None:
    """Add the summary to an export that has none. With `replaces`, the source's examples take the place of its own."""
    manifest, examples = read_manifest(export), source.examples
    if SUMMARY in manifest and not replaces:
        return
    if examples.scored:
        examples = replace(examples, examples=_not_learnt(examples.examples, source.model.task, load_learnt(export)))
    if (replaces and len(examples.examples) < _FEWEST_ANSWERS) or not (examples.scored or examples.references):
        return
    if entry := summary_entry(source.open_model(), examples):
        described = {key: value for key, value in manifest.items() if key not in ("files", "checksum")}
        with replacing_export(export, "fp32") as folder:
            write_checksums(folder, described | entry, known=manifest["files"])
        say(f"drift now compares new inputs with {examples.name}.")


def _not_learnt(examples: Sequence[Any], task: Task, learnt: Learnt) -> list[Any]:
    return list(compress(examples, ~learnt.includes(Dataset("", "", examples, task.columns))))


def _answered(model: Model, examples: Sequence[Any]) -> dict[str, Any]:
    """Return the figures that `Examples.out_of_fold` has, for held-out examples."""
    task = model.task
    answers = predict(task, task.encode(examples), model.outputs)
    confidences, right = confidences_and_hits(outcomes_of(task, examples, answers), task.targets)
    return {"confidence": confidences, "right": right, "labels": count_labels_found(task, map(task.found, answers))}


def _centres(model: Model, examples: Examples, sample: Sequence[Any]) -> tuple[Centres | None, Array | bool]:
    """Return the centres of a model that classifies texts, and whether each held-out example is near one."""
    task, head, saved = model.task, model.architecture.head, (examples.out_of_fold or {}).get("centre_distance")
    if not (task.featurizer.compares_by_angle and head.pools and examples.references and (examples.scored or saved)):
        return None, True
    references = examples.references if saved else sampled(examples.references, _MOST_EXAMPLES)  # as in the folds
    centres = as_centres(model.neighbours(references), head, model.head_weights)
    distances = np.array(saved) if saved else centres.distances(model.mean_vectors(task.encode(sample)))
    far = float(np.quantile(distances, 1 - UNFAMILIAR))
    return Centres.of(centres.references, far), distances <= far
