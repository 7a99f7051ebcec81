"""What an export needs to abstain, from the examples that a run has kept."""

from typing import NamedTuple

import numpy as np

from trainers.backends.protocol import Backend
from trainers.engine.model import Model
from trainers.models.familiarity import Familiarity
from trainers.runs.examples import Examples
from trainers.runs.saved_model import SavedModel
from trainers.tasks.abstention import Abstention, confidences_and_hits
from trainers.tasks.prediction import mean_outputs
from trainers.tasks.scoring import predict_outcomes
from trainers.utils.arrays import Array
from trainers.utils.console import say
from trainers.utils.errors import InputError

_FEWEST_EXAMPLES = 4


class Abstaining(NamedTuple):
    rule: Abstention
    familiarity: Familiarity | None


def check_can_abstain(examples: Examples) -> None:
    if examples.out_of_fold is None and (not examples.scored or len(examples.examples) < _FEWEST_EXAMPLES):
        raise InputError(
            "--target-precision needs labelled examples that the model was not trained on, and this run has too few. "
            "Give some with `python -m recipes export RUN --target-precision P --data FILE`."
        )


def fit_abstaining(model: SavedModel, backend: Backend, examples: Examples, target: float) -> Abstaining:
    """`backend` has the model's weights."""
    check_can_abstain(examples)
    task, saved = model.task, examples.out_of_fold
    if saved is None:
        outputs = Model(task, model.architecture, backend).outputs
        confidences, right = confidences_and_hits(predict_outcomes(task, task.sample(examples.examples), outputs))
    else:
        confidences, right = np.array(saved["confidence"], np.float64), np.array(saved["right"], bool)
    familiarity, familiar = _familiarity(model, backend, examples) if model.architecture.head.pools else (None, None)
    name = examples.name if saved is None else "the out-of-fold answers"
    return Abstaining(Abstention.fit(target, confidences, right, familiar, name), familiarity)


def _familiarity(model: SavedModel, backend: Backend, examples: Examples) -> tuple[Familiarity, Array]:
    """And that of each held-out example."""
    task, held_out = model.task, examples.examples
    if not examples.references:
        say(f"This run kept no training examples, so half of {examples.name} stands in for them in `familiarity`.")
    neighbours = Model(task, model.architecture, backend).neighbours(examples.references or held_out[::2])
    if examples.out_of_fold is not None:
        distances = np.array(examples.out_of_fold["distance"])
    else:
        distances = mean_outputs(
            task, task.encode(held_out), lambda batch: neighbours.distances(backend.vectors(batch))
        )
    familiarity = Familiarity.fit(neighbours, distances if examples.references else distances[1::2])
    return familiarity, familiarity.of_distances(distances)
