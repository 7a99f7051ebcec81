"""The fp32 graph of a built-in model, and what it needs to abstain."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx

from trainers.data.provenance import NEEDS_PEOPLES_LABELS
from trainers.engine.model import Model
from trainers.export.check import Reference, check_graph, compare
from trainers.export.exporter import Entry, Export, has_same_costs_and_rules
from trainers.export.summary import summary_entry
from trainers.inference.exports import VARIANTS
from trainers.models.familiarity import Familiarity
from trainers.onnx.architecture import write_onnx
from trainers.runs.examples import Examples
from trainers.tasks.abstention import Abstention, confidences_and_hits
from trainers.tasks.featurizers.featurizer import rows_of
from trainers.tasks.prediction import mean_outputs
from trainers.tasks.registry import save_task
from trainers.tasks.scoring import predict_outcomes
from trainers.tasks.summary import SUMMARY
from trainers.utils.arrays import Array
from trainers.utils.console import say
from trainers.utils.errors import InputError

_FEWEST_EXAMPLES = 4


def write_fp32(export: Export, folder: Path) -> Entry:
    """Write the graph and the featurizer's files, check the graph, and return the body of the manifest."""
    source, target, file = export.source, export.target_precision, folder / VARIANTS["fp32"]
    saved, model = source.model, source.open_model()
    with model.backend.on_cpu():
        rule, familiarity = _fit_abstention(model, source.examples, target) if target else (None, None)
        write_onnx(saved.architecture, saved.weights, file, familiarity)
        onnx.checker.check_model(file, full_check=True)

        rows = rows_of(saved.task.encode(source.examples.examples)) if source.rows is None else source.rows
        familiar = (lambda batch: familiarity.of_vectors(model.backend.vectors(batch))) if familiarity else None
        reference = Reference(model.backend.logits, rows, familiar)
        checked = check_graph(file, lambda session: compare(session, saved, reference), export.path)
    if rule:
        say(str(rule))
    abstention = {"abstention": asdict(rule)} if rule else {}
    return save_task(saved.task, folder) | abstention | checked | _summary(export, model)


def _summary(export: Export, model: Model) -> Entry:
    """Return the export's summary, which may be of the user's own data, or a new one if the answers have changed."""
    if SUMMARY not in export.manifest:
        return summary_entry(model, export.source.examples)
    if has_same_costs_and_rules(export.manifest, model.task):
        return {SUMMARY: export.manifest[SUMMARY]}
    say(f"The costs or rules change the answers, so drift now compares new inputs with {export.source.examples.name}.")
    return summary_entry(model, export.source.examples)


def check_can_abstain(examples: Examples) -> None:
    if examples.model_labelled:
        raise InputError(
            f"{NEEDS_PEOPLES_LABELS} Give people's labels with `python -m recipes export RUN --data FILE`."
        )
    if examples.out_of_fold is None and (not examples.scored or len(examples.examples) < _FEWEST_EXAMPLES):
        raise InputError(
            "--target-precision needs labelled examples that the model was not trained on, and this run has too few. "
            "Give some with `python -m recipes export RUN --target-precision P --data FILE`."
        )


def _fit_abstention(model: Model, examples: Examples, target: float) -> tuple[Abstention, Familiarity | None]:
    """Return the rule that reaches the target precision, and the familiarity that it reads if the first head pools."""
    check_can_abstain(examples)
    task, saved = model.task, examples.out_of_fold
    if saved is None:
        outcomes = predict_outcomes(task, task.sample(examples.examples), model.outputs)
        confidences, right = confidences_and_hits(outcomes, task.targets)
    else:
        confidences, right = np.array(saved["confidence"], np.float64), np.array(saved["right"], bool)
    familiarity, familiar = _fit_familiarity(model, examples) if model.architecture.head.pools else (None, None)
    name = examples.name if saved is None else "the out-of-fold answers"
    return Abstention.fit(target, confidences, right, familiar, name), familiarity


def _fit_familiarity(model: Model, examples: Examples) -> tuple[Familiarity, Array]:
    """Return the measure of familiarity, and its value for each held-out example."""
    task, held_out = model.task, examples.examples
    if not examples.references:
        say(f"This run kept no training examples, so half of {examples.name} stands in for them in `familiarity`.")
    neighbours = model.neighbours(examples.references or held_out[::2])
    if examples.out_of_fold is not None:
        distances = np.array(examples.out_of_fold["distance"])
    else:
        encoded = task.encode(held_out)
        distances = mean_outputs(task, encoded, lambda batch: neighbours.distances(model.backend.vectors(batch)))
    familiarity = Familiarity.fit(neighbours, distances if examples.references else distances[1::2])
    return familiarity, familiarity.of_distances(distances)
