"""A learner makes a model of a training set. This one trains a network by gradient descent."""

import hashlib
import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from optim.groups import (
    ParameterGroup,
    count_layers,
    decay_by_depth,
    group_parameters,
    without_lowest,
    without_words,
    word_embeddings,
)
from trainers.backends.placement import Placement, open_backend
from trainers.backends.protocol import Backend, EncoderBackend, InferenceBackend, Workers
from trainers.config.training import ComputeOptions, TrainingSettings
from trainers.engine.evaluation import DevSet
from trainers.engine.initializers import Initializer
from trainers.engine.loop import Callback, Collate, Loop
from trainers.engine.model import Model
from trainers.engine.supervision import TrainingSet
from trainers.engine.training import Monitor, TrainingPlan, TrainingResult, time_steps, train
from trainers.models.architecture import Architecture
from trainers.runs.checkpoints import Progress
from trainers.tasks.featurizers.featurizer import row_length, rows_of
from trainers.tasks.prediction import run_rows
from trainers.tasks.task import Sample, Task
from trainers.utils.arrays import Array, Arrays, Shapes
from trainers.utils.errors import InputError
from trainers.utils.sequences import evenly, joined

_TIMED_STEPS, _SAMPLED_EXAMPLES = 4, 1000


class FitResult(NamedTuple):
    model: Model
    training: TrainingResult


class Speed(NamedTuple):
    """The seconds that each piece of work takes on this machine."""

    start: float  # how much longer a model's first step and first answer take, as they compile
    step: float
    answer: float  # for one row


class Learner(Protocol):
    @property
    def architecture(self) -> Architecture: ...

    @property
    def placement(self) -> Placement: ...

    def with_options(self, options: ComputeOptions) -> "Learner": ...

    def first_weights(self, task: Task) -> tuple[Arrays, str]:
        """Return the weights that need no data, and a fingerprint of those among them that are read from files."""

    def open_backend(self, task: Task) -> tuple[InferenceBackend, str]:
        """Return a backend that holds the `first_weights`, and their fingerprint."""

    def fit(self, data: TrainingSet, dev: DevSet | None, monitor: Monitor, backend: Any = None) -> FitResult:
        """Return a new model. It is trained on the given `backend`, if the caller has one from `open_backend`."""


@dataclass(frozen=True)
class GradientLearner:
    architecture: Architecture
    settings: TrainingSettings
    placement: Placement
    options: ComputeOptions
    initializers: Sequence[Initializer] = ()

    def with_options(self, options: ComputeOptions) -> "GradientLearner":
        return replace(self, options=options)

    def first_weights(self, task: Task) -> tuple[Arrays, str]:
        drawn = self.architecture.initial_weights(self.settings.seed)
        stored: dict[str, Array] = {}
        for initializer in self.initializers:
            stored |= initializer.stored_weights(task, self.architecture, drawn)
        digest = hashlib.sha256(json.dumps(task.featurizer.vocabulary(), sort_keys=True).encode())
        for name in sorted(stored):
            digest.update(np.ascontiguousarray(stored[name]).data)
        return drawn | stored, digest.hexdigest()

    def open_backend(self, task: Task) -> tuple[Backend, str]:
        backend = open_backend(self.placement, self.architecture, self.options)
        weights, fingerprint = self.first_weights(task)
        backend.load_weights(weights)
        parameter_groups(self.settings, backend.trainable_shapes())  # what it refuses must not cost a run its folder
        return backend, fingerprint

    def fit(self, data: TrainingSet, dev: DevSet | None, monitor: Monitor, backend: Backend | None = None) -> FitResult:
        task = data.task
        backend = backend or self.open_backend(task)[0]
        for initializer in () if monitor.checkpoint else self.initializers:
            if weights := initializer.fitted_weights(Model(task, self.architecture, backend), data.gold):
                backend.load_weights(weights, strict=False)
        plan = self._plan(task, data.rows(), rows_of(dev.sample.encoded) if dev else [], backend.trainable_shapes())
        if dev:

            def score_dev(training: Backend, progress: Progress) -> dict[str, Any]:
                return dev.score(Model(task, self.architecture, training), progress)

            plan = replace(plan, score_dev=score_dev, metric=task.metric, keeps_last=not dev.picks_weights)
        result = train(plan, backend, monitor)
        return FitResult(Model(task, self.architecture, backend), result)

    def measure_speed(self, task: Task, examples: Sample) -> tuple[Speed, Workers]:
        """Time a model that is then thrown away, and return the workers that took part. No weights are read."""
        backend = open_backend(self.placement, self.architecture, self.options)
        shapes = backend.trainable_shapes()
        backend.load_weights(_stand_in_weights(shapes), strict=False)
        rows = _typical_rows(task, examples, self.settings.batch_size * self.settings.gradient_accumulation_steps)
        first_step, *steps = time_steps(self._plan(task, rows, [], shapes), backend, _TIMED_STEPS)

        model, ticks = Model(task, self.architecture, backend), [time.perf_counter()]
        for _ in range(2):
            list(run_rows(task, rows, model.outputs, task.reduce_outputs))
            ticks.append(time.perf_counter())
        first_answers, answers = np.diff(ticks).tolist()
        compiling = first_step - median(steps) + first_answers - answers
        return Speed(max(compiling, 0), median(steps), answers / len(rows)), backend.workers

    def _plan(self, task: Task, rows: Sequence[Arrays], dev_rows: Sequence[Arrays], shapes: Shapes) -> TrainingPlan:
        words_are_frozen = bool(self.settings.freeze_words or self.settings.freeze_layers)
        return TrainingPlan(
            rows=rows,
            collate=self._collate(task, rows),
            groups=parameter_groups(self.settings, shapes),
            settings=self.settings,
            callbacks=[FastGradientMethod(self.settings.fgm, words_are_frozen)] if self.settings.fgm else [],
            used_tokens=self._used_tokens(joined([rows, dev_rows])),
        )

    def _collate(self, task: Task, all_rows: Sequence[Arrays]) -> Collate:
        """Label smoothing and class weights act on the first target's labels, whether they are hard or soft."""
        smoothing, balanced = self.settings.label_smoothing, self.settings.balance_classes
        if not smoothing and not balanced:
            return task.collate_labelled
        transform = task.targets[0].smoothing_and_weighting(all_rows, smoothing, balanced)

        def collate(rows: Sequence[Arrays]) -> Arrays:
            batch = task.collate_labelled(rows)
            return {**batch, **transform(batch)}

        return collate

    def _used_tokens(self, rows: Sequence[Arrays]) -> tuple[str, Array] | None:
        if (table := self.architecture.encoder.word_table) is None:
            return None
        return table, np.unique(np.concatenate([[0], *(row["input_ids"] for row in rows)]))  # 0 pads


def _stand_in_weights(shapes: Shapes) -> Arrays:
    """Return numbers on the scale of trained weights. Far smaller ones would be denormal, and slow on a CPU."""
    noise = np.random.default_rng(0).normal(0, 0.02, 10_007).astype(np.float32)
    return {name: np.resize(noise, shape) + ("norm.weight" in name.lower()) for name, shape in shapes.items()}


def _typical_rows(task: Task, examples: Sample, count: int) -> Sequence[Arrays]:
    """Return at most `count` labelled rows, whose lengths are spread as those of all rows are."""
    places = evenly(range(len(examples.examples)), max(count, _SAMPLED_EXAMPLES))
    rows = sorted(task.labelled_rows(examples.take(np.array(places))), key=row_length)
    count = min(count, len(rows))
    return [rows[int((at + 0.5) * len(rows) / count)] for at in range(count)]


def parameter_groups(settings: TrainingSettings, shapes: Shapes) -> list[ParameterGroup]:
    """Return the groups of the weights that are trained, each with its rate."""
    if settings.layer_decay < 1 or settings.freeze_layers:
        check_layers(settings, count_layers(shapes))
    trained = without_lowest(without_words(shapes) if settings.freeze_words else shapes, settings.freeze_layers)
    groups = group_parameters(trained, settings.rates, settings.weight_decay)
    if settings.layer_decay < 1:
        groups = decay_by_depth(groups, shapes, settings.layer_decay)
    words = word_embeddings(shapes)
    if settings.fgm and settings.freeze_layers and not words:
        raise InputError("FGM cannot find this model's word embeddings if they are frozen. Give --fgm 0.")
    frozen_words = {name: shape for name, shape in words.items() if name not in trained}
    if settings.fgm and frozen_words:  # FGM needs their gradient, and at a rate of 0 they stay as they are
        size = sum(map(math.prod, frozen_words.values()))
        groups.append(ParameterGroup("frozen words", tuple(frozen_words), size, rate=0.0, weight_decay=0.0))
    return groups


def check_layers(settings: TrainingSettings, layers: int) -> None:
    frozen = settings.freeze_layers
    if not layers:
        raise InputError("--layer-decay and --freeze-layers need an encoder whose layers have weights of their own.")
    if frozen > layers:
        raise InputError(f"--freeze-layers must be at most {layers}, the model's layers, not {frozen}.")
    if frozen == layers and settings.layer_decay < 1:
        raise InputError(f"--freeze-layers {layers} leaves no layer for --layer-decay to slow. Drop one.")


class FastGradientMethod(Callback):
    """`--fgm`, of Miyato, Dai and Goodfellow (2017), on the table of word embeddings.

    To each step's gradients it adds those at embeddings that were moved by `radius` along their own gradient.
    """

    def __init__(self, radius: float, words_are_frozen: bool) -> None:
        self._radius, self._words_are_frozen = radius, words_are_frozen

    def on_gradients(self, loop: Loop, batches: Sequence[Arrays], random: np.random.Generator) -> None:
        backend = cast(EncoderBackend, loop.backend)
        with backend.adversarial_embeddings(self._radius, self._words_are_frozen):
            backend.compute_gradients(batches, random)
