"""The steps that every recipe, estimator, fold and student takes once the data is split.

supervise -> fit -> calibrate -> score
"""

import hashlib
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trainers.backends.protocol import InferenceBackend, Workers
from trainers.data.dev_set import holds_out_too_little, with_folds
from trainers.data.splits import FOLDS_AS_DEV, Splits, groups_by_label
from trainers.engine import log
from trainers.engine.calibration import Calibrator, Temperature, Thresholds, calibrate
from trainers.engine.evaluation import DevSet, Evaluation, cross_fitted
from trainers.engine.held_out import HeldOut, ModelSpec, Outputs, Store, pack, unpack
from trainers.engine.learner import FitResult, Learner
from trainers.engine.loop import Callback
from trainers.engine.model import Model
from trainers.engine.supervision import Supervision, TrainingSet
from trainers.engine.training import Monitor, TrainingResult
from trainers.runs.examples import Examples, examples_of
from trainers.tasks.abstention import confidences_and_hits
from trainers.tasks.featurizers.featurizer import rows_of
from trainers.tasks.prediction import held_out_outputs
from trainers.tasks.scoring import agreement, predict_outcomes, scores_with_overlap
from trainers.tasks.summary import count_labels_found
from trainers.tasks.task import Sample, Task
from trainers.utils.arrays import Arrays
from trainers.utils.sequences import Mapped, evenly, joined

Figures = Mapping[str, Mapping[str, float]]  # entries of metrics.json, each with a number by name
Diagnostic = Callable[[Model, Sample, Sample], Figures]  # from a model, what it learnt from, and what was held out
# Trains what comes before the model itself. It returns the experiment to go on with, and any out-of-fold outputs.
Validation = Callable[["Experiment", "Context"], tuple["Experiment", HeldOut | None]]

_FIGURES = "column scores"  # as JSON, beside a fold's outputs in the store
_ENOUGH_TO_CALIBRATE = 1000  # answers
_FINGERPRINTED_ROWS = 500


@dataclass(frozen=True)
class Context:
    """What the caller gives the pipeline. With the defaults it runs in memory, and prints nothing."""

    store: Store = field(default_factory=dict[str, Arrays])
    workers: Workers = field(default_factory=Workers)
    monitor: Monitor = field(default_factory=Monitor)  # for the model itself
    backend: InferenceBackend | None = None  # for the model itself, if it is open already
    fold_callbacks: Callable[[], Sequence[Callback]] = tuple


def cross_validate(experiment: "Experiment", context: Context) -> tuple["Experiment", HeldOut | None]:
    """Train a model for each fold, if there are folds."""
    if not experiment.splits.folds:
        return experiment, None
    results = [run_trial(experiment, trial, context) for trial in folds_of(experiment)]
    return experiment, out_of_fold(experiment, results)


@dataclass(frozen=True)
class Experiment:
    """A recipe's data, and the parts that make a model of it."""

    splits: Splits[Any]
    samples: Mapping[str, Sample]  # each split, encoded
    task: Task
    learner: Learner
    supervision: Sequence[Supervision] = ()
    calibrators: Sequence[Calibrator] = (Temperature(), Thresholds())
    diagnostics: Sequence[Diagnostic] = ()
    validation: Validation = cross_validate

    @property
    def spec(self) -> ModelSpec:
        return ModelSpec(self.task, self.learner.architecture)

    @cached_property
    def dev(self) -> DevSet | None:
        if "dev" not in self.samples:
            return None
        return DevSet(self.task, self.samples["dev"], self.splits.clusters("dev"), self.splits.dev_picks_weights)

    def fit(self, train: Sample, store: Store, context: Context) -> FitResult:
        """Supervise and fit: return a model that has learnt from these training examples."""
        data = TrainingSet(self.task, gold=train, labelled=train, unlabelled=self.splits.unlabelled)
        for source in self.supervision:
            data = source.apply(data, store, context.workers)
        return self.learner.fit(data, self.dev, context.monitor, context.backend)

    def diagnose(self, model: Model, train: Sample, held_out: Sample) -> Figures:
        return {key: each for measure in self.diagnostics for key, each in measure(model, train, held_out).items()}

    def review(self) -> dict[str, Any]:
        """Return what the report shows of the supervision."""
        entries: dict[str, Any] = {} if self.splits.has_labels else {"lacks_labels": True}
        for source in self.supervision:
            entries |= source.review(self.samples["train"])
        return entries

    def fingerprints(self) -> dict[str, str]:
        """Return hashes of the data, of what some of it is turned into, and of the supervision.

        A resume must find them unchanged. A hash of the tokenizer's file would differ between versions of its library.
        """
        encoder = self.learner.architecture.encoder
        digest = hashlib.sha256(encoder.fitted_constants().astype("<f4").data)
        for row in evenly(rows_of(self.samples["train"].encoded), _FINGERPRINTED_ROWS):
            digest.update(self.task.collate([row])[encoder.input_name].astype("<f8").data)
        fingerprints = self.splits.fingerprints() | {"tokenizer, scaling or kind of a column": digest.hexdigest()}
        for source in self.supervision:
            fingerprints |= source.fingerprints()
        return fingerprints

    def kept_examples(self, spec: ModelSpec, on_folds: HeldOut | None) -> Examples:
        """Return what an export is checked on, and chooses when to abstain by."""
        if on_folds is None:
            return examples_of(self.splits, None)
        outcomes = on_folds.outcomes(spec)
        confidences, right = confidences_and_hits(outcomes, spec.task.targets)
        distances = on_folds.means("distance").ravel() if spec.architecture.head.pools else np.zeros(0)
        figures = {"confidence": confidences.tolist(), "right": right.tolist(), "distance": distances.tolist()}
        figures["labels"] = count_labels_found(spec.task, (each.found for each in outcomes))
        if all(rows and "centre_distance" in rows[0] for rows in on_folds.outputs):
            figures["centre_distance"] = on_folds.means("centre_distance").ravel().tolist()
        return examples_of(self.splits, figures)


@dataclass(frozen=True)
class PipelineResult:
    """A calibrated model, and the held-out outputs that its scores come from."""

    experiment: Experiment
    model: Model
    training: TrainingResult
    on_dev: HeldOut | None
    on_folds: HeldOut | None

    @property
    def spec(self) -> ModelSpec:
        return ModelSpec(self.model.task, self.model.architecture)


def run_pipeline(experiment: Experiment, context: Context | None = None) -> PipelineResult:
    """Train the experiment's model, and calibrate it on dev, or else on the out-of-fold outputs."""
    context, splits = context or Context(), experiment.splits
    experiment, on_folds = experiment.validation(experiment, context)
    model, training = experiment.fit(experiment.samples["train"], context.store, context)
    on_dev = None
    if splits.has_held_out_dev:
        dev = experiment.samples["dev"]
        on_dev = dev_outputs(experiment, held_out_outputs(model.task, dev, model.outputs_before_calibration))
    if held_out := on_dev or on_folds:
        model = Model(*calibrate(experiment.spec, experiment.calibrators, held_out), model.backend)
    return PipelineResult(experiment, model, training, on_dev, on_folds if splits.folds else None)


def score(trained: PipelineResult) -> dict[str, Evaluation]:
    """Return the scores by their names in metrics.json. Without a dev set, those of the folds stand under `dev`."""
    experiment, model = trained.experiment, trained.model
    splits, samples, found = experiment.splits, experiment.samples, {}
    by_time = {"time_column": splits.time_column} if splits.time_column else {}
    if on_folds := trained.on_folds:
        evaluation = cross_fitted(trained.spec, experiment.calibrators, on_folds)
        found["dev"] = evaluation.with_scores(overlap=splits.overlap_of_folds(), **by_time, **on_folds.diagnostics)
        if splits.folds_were_asked:
            found["cv"] = found["dev"]
    if trained.on_dev and experiment.dev:
        evaluation = cross_fitted(trained.spec, experiment.calibrators, trained.on_dev)
        scores = experiment.dev.without_optimism(evaluation.scores, trained.training.progress.picks)
        scores |= {"overlap": int(splits.overlap("dev").sum()), **(by_time if splits.held_out else {})}
        found["dev"] = evaluation.with_scores(**scores, **experiment.diagnose(model, samples["train"], samples["dev"]))
    if "dev" in found and splits.overlap_of_dev:
        found["dev"] = found["dev"].with_scores(overlap=len(splits.overlap_of_dev))
    for name in ("dev", "test"):
        if name in samples and name not in found:
            outcomes = predict_outcomes(model.task, samples[name], model.outputs)
            clusters, overlap = splits.clusters(name), splits.overlap(name)
            scores = scores_with_overlap(model.task, outcomes, overlap, clusters)
            found[name] = Evaluation.of(model.task, scores, outcomes, samples[name].examples, clusters, overlap)
    return {
        name: each.with_scores(**agreement(model.task, each.scores, splits.scored_examples(name)))
        for name, each in found.items()
    }


def dev_outputs(experiment: Experiment, outputs: Outputs) -> HeldOut:
    clusters = experiment.splits.clusters("dev")
    return HeldOut(experiment.samples["dev"], outputs, clusters, usable=np.ones(len(clusters), bool))


class Trial(NamedTuple):
    """A model that is trained only to answer examples that are held out from it, such as a fold's."""

    name: str
    train: Sample
    held_out: Sample
    unlabelled: Sample | None = None  # answered too, after those


class TrialResult(NamedTuple):
    outputs: Outputs
    diagnostics: Figures


def folds_of(experiment: Experiment) -> list[Trial]:
    splits, train = experiment.splits, experiment.samples["train"]
    return [
        Trial(f"fold {fold + 1} of {splits.folds}", *map(train.take, splits.fold(fold))) for fold in range(splits.folds)
    ]


def run_trial(experiment: Experiment, trial: Trial, context: Context) -> TrialResult:
    """Train the trial's model, unless the store has its result."""
    if trial.name in context.store:
        log.info(f"{trial.name.capitalize()} is done already.")
    else:
        count = len(trial.train.examples) + sum(source.added_examples for source in experiment.supervision)
        log.info(f"Training {trial.name}, on {count:,} examples.")
        quiet = replace(context, monitor=Monitor(context.fold_callbacks(), log_level=logging.DEBUG), backend=None)
        model = experiment.fit(trial.train, {}, quiet).model
        asked = trial.held_out.followed_by(trial.unlabelled) if trial.unlabelled else trial.held_out
        figures = experiment.diagnose(model, trial.train, trial.held_out) if trial.held_out.examples else {}
        store_trial(context.store, trial, _outputs_with_distance(model, trial.train, asked), figures)
    return stored_trial(context.store, trial)


def store_trial(store: Store, trial: Trial, outputs: Outputs, figures: Figures) -> None:
    store[trial.name] = {**pack(outputs), _FIGURES: np.frombuffer(json.dumps(figures).encode(), np.uint8)}


def stored_trial(store: Store, trial: Trial) -> TrialResult:
    stored = store[trial.name]
    return TrialResult(unpack(stored), json.loads(stored[_FIGURES].tobytes()))


def out_of_fold(experiment: Experiment, results: Sequence[TrialResult]) -> HeldOut:
    """Join the results of the folds, in the order of the training examples."""
    splits = experiment.splits
    places, clusters = splits.in_folds(), splits.clusters("train")
    order = splits.fold_of[places].argsort(kind="stable").argsort()
    outputs = Mapped(joined([each.outputs for each in results]).__getitem__, order.tolist())
    sample, groups = experiment.samples["train"].take(places), groups_by_label(splits.train, clusters)
    # A class's only example was held out from a model that had none, and says nothing of this one.
    known = {label for label, count in groups.items() if count > 1} | splits.descriptions.keys()
    has_new_label, figures = splits.with_new_labels(), _mean_figures([each.diagnostics for each in results])
    usable = np.array([known.issuperset(each.labels) for each in sample.examples]) & ~has_new_label
    return HeldOut(sample, outputs, clusters[places], usable, figures, has_new_label)


def folds_for_calibration(experiment: Experiment, context: Context, seed: int) -> tuple[Experiment, HeldOut | None]:
    """Validate a run that holds nothing out. Folds are trained only until they have answered enough to calibrate."""
    splits = with_folds(experiment.splits, FOLDS_AS_DEV, seed)
    if not splits.folds or holds_out_too_little(splits):
        return experiment, None
    log.info("Without a dev set, folds find the temperature that undoes the label smoothing.")
    answered = np.bincount(splits.fold_of[splits.in_folds()]).cumsum()
    count = min(splits.folds, 1 + int(answered.searchsorted(_ENOUGH_TO_CALIBRATE)))
    splits = replace(splits, folds=count, fold_of=np.where(splits.fold_of < count, splits.fold_of, -1))
    return experiment, cross_validate(replace(experiment, splits=splits), context)[1]


def _outputs_with_distance(model: Model, train: Sample, asked: Sample) -> Outputs:
    distances = model.distances_from(train.examples)

    def forward(batch: Arrays) -> Arrays:
        return {**model.outputs_before_calibration(batch), **distances(batch)}

    return held_out_outputs(model.task, asked, forward)


def _mean_figures(folds: Sequence[Figures]) -> Figures:
    """Average each figure that most of the folds have, and put the largest first."""

    def mean_of(key: str) -> dict[str, float]:
        names = dict.fromkeys(name for fold in folds for name in fold[key])
        values = {name: [fold[key][name] for fold in folds if name in fold[key]] for name in names}
        means = {name: float(np.mean(each)) for name, each in values.items() if 2 * len(each) > len(folds)}
        return dict(sorted(means.items(), key=lambda each: -each[1]))

    return {key: mean_of(key) for key in folds[0]}
