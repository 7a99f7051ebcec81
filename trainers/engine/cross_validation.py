"""The training that comes before the model's own: on folds, and to see whether self-training gains."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from trainers.backends.protocol import Backend, ComputeOptions
from trainers.data.dev_set import FOLDS_AS_DEV, holds_out_too_little, with_folds
from trainers.engine import log
from trainers.engine.evaluation import finite_logits
from trainers.engine.experiment import Experiment
from trainers.engine.familiarity import neighbours_of
from trainers.engine.fit import fit
from trainers.engine.held_out import HeldOut, outputs_of
from trainers.engine.importance import Sample, mean_column_scores
from trainers.engine.loop import Callback
from trainers.engine.self_training import pseudo_labelled
from trainers.runs.examples import reference_examples
from trainers.tasks.running import by_example
from trainers.tasks.scoring import outcomes_of, score_of
from trainers.tasks.task import Encoded
from trainers.utils.arrays import Array, Arrays
from trainers.utils.sequences import Mapped, joined

_COLUMNS = "column scores"  # as JSON, among a fit's arrays
_ENOUGH_TO_CALIBRATE = 1000  # answers
Trial = tuple[Experiment, Sample]  # what a model is trained on, and what is held out from it


class Store(Protocol):
    """Keeps what each fit gave, so that a resumed run need not repeat it. A dict will do."""

    def __contains__(self, name: str, /) -> bool: ...

    def __getitem__(self, name: str, /) -> Arrays: ...

    def __setitem__(self, name: str, arrays: Arrays, /) -> None: ...


@dataclass(frozen=True)
class CrossValidation:
    options: ComputeOptions
    store: Store = field(default_factory=dict[str, Arrays])
    callbacks: Callable[[], Sequence[Callback]] = tuple

    def prepared(self, experiment: Experiment) -> Experiment:
        """With its out-of-fold outputs, and with pseudo-labelled examples if they gain."""
        prepared = self._self_trained(experiment) if experiment.splits.unlabelled else experiment
        if not experiment.splits.folds or prepared.out_of_fold:
            return prepared
        folds, order = _folds(experiment)  # without the pseudo-labels, whose teacher has seen every fold
        out_of_fold = _in_order([self._fit(name, *fold) for name, fold in folds.items()], order)
        by_column = [json.loads(self.store[name][_COLUMNS].tobytes()) for name in folds]
        return replace(prepared, out_of_fold=replace(out_of_fold, column_scores=mean_column_scores(by_column)))

    def calibrated_without_dev(self, experiment: Experiment) -> Experiment:
        """With the temperature of folds that are trained for that alone, and only until they have answered enough."""
        splits = with_folds(experiment.splits, FOLDS_AS_DEV, experiment.config.seed)
        if not splits.folds or holds_out_too_little(splits):
            return experiment
        log.info("Without a dev set, folds find the temperature that undoes the label smoothing.")
        sizes = np.bincount(splits.fold_of[splits.in_folds()]).cumsum()
        count = min(splits.folds, 1 + int(sizes.searchsorted(_ENOUGH_TO_CALIBRATE)))
        splits = replace(splits, folds=count, fold_of=np.where(splits.fold_of < count, splits.fold_of, -1))
        folded = self.prepared(replace(experiment, splits=replace(splits, unlabelled=())))
        return replace(experiment, architecture=folded.calibrated_on(folded.fold_predictions()).architecture)

    def _self_trained(self, experiment: Experiment) -> Experiment:
        """Each model's student learns from that model's answers alone, so it has seen no held-out label either."""
        has_dev = experiment.splits.has_held_out_dev
        if not experiment.splits.holds_out:
            log.warning("Without a dev set nothing can show that self-training gains, so --unlabelled is not used.")
            return experiment
        pool = experiment.task.encode(experiment.splits.unlabelled)
        scored = experiment.sample("dev") if has_dev else experiment.sample("train", experiment.splits.in_folds())
        trials, order = ({"a trial": (experiment, experiment.sample("dev"))}, None) if has_dev else _folds(experiment)
        teachers, students = [], []
        for name, (trial, held_out) in trials.items():
            both = self._fit(name, trial, held_out._replace(encoded=joined([held_out.encoded, pool]))).outputs
            teachers.append(HeldOut(both[: len(held_out.examples)]))
            pool_logits = HeldOut(both[len(held_out.examples) :]).mean("logits")
            students.append(self._fit(f"{name}, self-trained", pseudo_labelled(trial, pool_logits), held_out))

        without, with_pool = (_in_order(each, order) for each in (teachers, students))
        before, after = (_score(experiment, scored, each) for each in (without, with_pool))
        verdict, where = "is used" if after > before else "is not used", "dev" if has_dev else "the folds"
        log.info(f"Self-training {verdict}: on {where} it takes {experiment.metric} from {before:.4f} to {after:.4f}.")
        if after > before:
            if not has_dev:  # as in each fold, the teacher has all the labels that its student has
                unlabelled = Sample(experiment.splits.unlabelled, pool)
                pool_logits = self._fit("a teacher on all of train", experiment, unlabelled).mean("logits")
            experiment = pseudo_labelled(experiment, pool_logits)
        return replace(experiment, out_of_fold=None if has_dev else with_pool if after > before else without)

    def _fit(self, name: str, experiment: Experiment, held_out: Sample) -> HeldOut:
        if name in self.store:
            log.info(f"{name.capitalize()} is done already.")
            return HeldOut.unpacked(self.store[name])
        log.info(f"Training {name}, on {len(experiment.encoded['train']) + len(experiment.extra):,} examples.")
        backend, _ = experiment.open_backend(self.options)
        fit(experiment, backend, self.callbacks(), log_level=logging.DEBUG)
        packed = _outputs(experiment, backend, held_out.encoded).packed()
        by_column = json.dumps(experiment.column_scores(backend, held_out)).encode()
        self.store[name] = {**packed, _COLUMNS: np.frombuffer(by_column, np.uint8)}
        return HeldOut.unpacked(packed)


def _folds(experiment: Experiment) -> tuple[dict[str, Trial], Array]:
    """A trial for each fold, and where each example stands among all that are held out."""
    splits, folds = experiment.splits, {}
    for fold in range(splits.folds):
        rest, held_out = (experiment.sample("train", places) for places in splits.fold(fold))
        on_rest = replace(
            experiment,
            splits=replace(splits, by_name={**splits.by_name, "train": replace(splits.train, examples=rest.examples)}),
            encoded={**experiment.encoded, "train": rest.encoded},
        )
        folds[f"fold {fold + 1} of {splits.folds}"] = on_rest, held_out
    return folds, splits.fold_of[splits.in_folds()].argsort(kind="stable").argsort()


def _in_order(parts: Sequence[HeldOut], order: Array | None) -> HeldOut:
    outputs = joined([part.outputs for part in parts])
    return HeldOut(outputs if order is None else Mapped(outputs.__getitem__, order.tolist()))


def _outputs(experiment: Experiment, backend: Backend, encoded: Sequence[Encoded]) -> HeldOut:
    task = experiment.task
    if not experiment.architecture.head.pools:
        return outputs_of(task, experiment.architecture, backend, encoded)
    neighbours = neighbours_of(
        task, experiment.architecture, reference_examples(experiment.splits.train.examples), backend
    )

    def logits_and_distance(batch: Arrays) -> Arrays:
        distances = neighbours.distances(backend.vectors(batch))
        return {"logits": finite_logits(backend, batch), "distance": distances[:, None]}

    return HeldOut(by_example(task, encoded, logits_and_distance))


def _score(experiment: Experiment, sample: Sample, held_out: HeldOut) -> float:
    answers = held_out.answers(*experiment.calibration, sample.encoded)
    return score_of(experiment.task, outcomes_of(experiment.task, sample.examples, answers))
