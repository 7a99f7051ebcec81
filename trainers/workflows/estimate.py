"""How long a run will take, from a few timed steps."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from trainers.data.dev_set import LATEST_FRACTION
from trainers.data.splits import FOLDS_AS_DEV
from trainers.engine.importance import rows_and_shuffles
from trainers.engine.learner import GradientLearner, Speed
from trainers.engine.pipeline import cross_validate
from trainers.engine.self_training import most_pseudo_labels, self_train
from trainers.models.familiarity import MOST_REFERENCES
from trainers.tasks.featurizers.featurizer import rows_of
from trainers.utils.sequences import evenly
from trainers.workflows.plan import Estimate, Plan

_TIMED_TEXTS = 1000
# The work that is not timed, in seconds on a laptop's processor. benchmarks/time_to_model.py checks the sum.
_REPORT = 2.5  # with its imports, and the start and the end of the process
_SCORING_AN_EXAMPLE = 0.0003  # its answers under each calibration, and the bootstrap
_SAVING_A_WEIGHT = 1e-8
_SAVES_IN_OPENING = 2  # reading the first weights, and their fingerprint
_SAVES_IN_CHECKPOINT = 3  # the weights, and the optimizer's two moments
# For each format: the seconds that any model takes, how many saves its work amounts to, and the passes over dev.
_EXPORTS = {"onnx": (0.6, 6, 0), "fp16": (0.3, 8, 3), "int8": (0.5, 14, 2), "web": (2.0, 16, 4)}
_OTHER_EXPORT = (3.0, 4, 2)


class _Trial(NamedTuple):
    """The rows of a model that is trained only to be scored."""

    learnt: float
    answered: float


@dataclass(frozen=True)
class Timing:
    """What was measured of a plan. It holds for any number of steps."""

    speed: Speed
    labelling: float  # the seconds in which the sources of supervision label one example
    elapsed: float  # since the run began, once this was measured
    weights: int

    @classmethod
    def measure(cls, plan: Plan[Any], started: float) -> "Timing":
        """`started` is when the run began, on the monotonic clock. All workers get the first one's figures."""
        experiment = plan.experiment
        train, learner = experiment.samples["train"], cast(GradientLearner, experiment.learner)
        labelling = sum(source.seconds_per_example(train.examples) for source in experiment.supervision)
        if embedded := evenly(_embedded_texts(plan), _TIMED_TEXTS):  # they may be far longer than the names in train
            train = experiment.task.sample([replace(each, label=experiment.task.labels[0]) for each in embedded])
        speed, workers = learner.measure_speed(experiment.task, train)
        *agreed, labelling, elapsed = workers.broadcast(np.array([*speed, labelling, time.monotonic() - started]))
        weights = sum(map(math.prod, learner.architecture.shapes().values()))
        return cls(Speed(*agreed), labelling / workers.count, elapsed, weights)

    def scaled(self, cost: float) -> "Timing":
        """Return a guess for an encoder that costs so many times as much."""
        speed = self.speed._replace(step=self.speed.step * cost, answer=self.speed.answer * cost)
        return replace(self, speed=speed, weights=round(self.weights * max(cost, 1)))

    def estimate(self, plan: Plan[Any], steps_done: int = 0) -> Estimate:
        """Return the time that is left. A run that has `steps_done` is past its teacher and its folds."""
        trials = [] if steps_done else _trials(plan)
        return Estimate(
            teacher=0 if steps_done else self.labelling * (plan.rows + sum(each.learnt for each in trials)),
            embedding=self._embedding(plan),
            folds=sum(self._fitting(plan, each.learnt) + self._answering(plan, each) for each in trials),
            training=self._fitting(plan, plan.rows, steps_done) + self._checkpoints(plan),
            finishing=self._scoring(plan) + self._exporting(plan) + _REPORT,
        )

    def _embedding(self, plan: Plan[Any]) -> float:
        texts = len(_embedded_texts(plan))
        return texts and _SAVES_IN_OPENING * self.weights * _SAVING_A_WEIGHT + texts * self.speed.answer

    def _fitting(self, plan: Plan[Any], rows: float, steps_done: int = 0) -> float:
        settings, speed = plan.config.training_settings(), self.speed
        steps = max(settings.total_steps(rows) - steps_done, 0)
        epochs = math.ceil(steps / settings.steps_per_epoch(rows))
        head = plan.experiment.learner.architecture.head
        class_means = rows if head.starts_from_class_means and not _embedded_texts(plan) else 0
        opening = speed.start + _SAVES_IN_OPENING * self.weights * _SAVING_A_WEIGHT
        return opening + steps * speed.step + (epochs * _rows_in(plan, "dev") + class_means) * speed.answer

    def _answering(self, plan: Plan[Any], trial: _Trial) -> float:
        """A head that pools reads each row again, for its distance from the training examples."""
        head = plan.experiment.learner.architecture.head
        references = 0 if head.starts_from_class_means else min(trial.learnt, MOST_REFERENCES)
        answers = 2 * trial.answered + references if head.pools else trial.answered
        return answers * self.speed.answer + self._judging(plan, trial.answered)

    def _judging(self, plan: Plan[Any], held_out: float) -> float:
        """Return the time for the scores of held-out rows, and for the importance of a table's columns."""
        columns = len(plan.experiment.task.featurizer.input_names) if plan.experiment.diagnostics else 0
        shuffled = columns and columns * math.prod(rows_and_shuffles(columns, round(held_out)))
        return held_out * _SCORING_AN_EXAMPLE + shuffled * self.speed.answer

    def _checkpoints(self, plan: Plan[Any]) -> float:
        settings = plan.config.training_settings()
        steps = settings.total_steps(plan.rows)
        best = math.ceil(steps / settings.steps_per_epoch(plan.rows)) if _rows_in(plan, "dev") else 0
        saves = 1 + best + _SAVES_IN_CHECKPOINT * math.ceil(steps / settings.save_steps)
        return saves * self.weights * _SAVING_A_WEIGHT

    def _scoring(self, plan: Plan[Any]) -> float:
        dev, test = _rows_in(plan, "dev"), _rows_in(plan, "test")
        return (dev + test) * self.speed.answer + self._judging(plan, dev) + test * _SCORING_AN_EXAMPLE

    def _exporting(self, plan: Plan[Any]) -> float:
        if not (formats := plan.config.formats()):
            return 0.0
        dev = _rows_in(plan, "dev") or min(_rows_in(plan, "train"), 1000)
        costs = [_EXPORTS.get(name, _OTHER_EXPORT) for name in {"onnx", *formats}]
        seconds, saves, passes = map(sum, zip(*costs, strict=True))
        answers = passes * dev
        if plan.config.wanted_precision():
            answers += 2 * dev + min(_rows_in(plan, "train"), MOST_REFERENCES) + _rows_in(plan, "test")
        compared = (_rows_in(plan, "test") or dev) * (self.labelling + self.speed.answer) if self.labelling else 0
        return seconds + saves * self.weights * _SAVING_A_WEIGHT + answers * self.speed.answer + compared


def _trials(plan: Plan[Any]) -> list[_Trial]:
    splits, rows, validation = plan.experiment.splits, _rows_in(plan, "train"), plan.experiment.validation
    count = splits.folds or (FOLDS_AS_DEV if validation not in (cross_validate, self_train) else 0)
    parts = count if count > 1 else 1 / LATEST_FRACTION  # a single fold holds out the latest rows
    folds = [_Trial(plan.rows * (1 - 1 / parts), rows / parts) for _ in range(count)]
    if validation is not self_train:
        return folds
    pool, pseudo_labels = len(splits.unlabelled), min(len(splits.unlabelled), most_pseudo_labels(rows))
    first = [_Trial(plan.rows, _rows_in(plan, "dev"))] if splits.has_held_out_dev else folds
    with_pool = [_Trial(each.learnt, each.answered + pool) for each in first]
    self_trained = [_Trial(each.learnt + pseudo_labels, each.answered) for each in first]
    return [*with_pool, *self_trained, *(folds if splits.has_held_out_dev else [_Trial(plan.rows, pool)])]


def _embedded_texts(plan: Plan[Any]) -> list[Any]:
    return [each for source in plan.experiment.supervision for each in source.embedded_texts]


def _rows_in(plan: Plan[Any], split: str) -> int:
    samples = plan.experiment.samples
    return len(rows_of(samples[split].encoded)) if split in samples else 0
