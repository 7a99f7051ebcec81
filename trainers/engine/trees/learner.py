"""The learner of an ensemble of trees. Each fold trains one member of each kind, and the model is their mean."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from trainers.backends.placement import Placement, open_for_inference
from trainers.backends.protocol import InferenceBackend
from trainers.config.training import ComputeOptions
from trainers.data.provenance import label_weights
from trainers.engine import log
from trainers.engine.evaluation import DevSet
from trainers.engine.held_out import HeldOut
from trainers.engine.learner import FitResult, GradientLearner
from trainers.engine.loop import Deadline
from trainers.engine.model import Model
from trainers.engine.pipeline import Context, Experiment, Trial, folds_of, out_of_fold, store_trial, stored_trial
from trainers.engine.supervision import TrainingSet
from trainers.engine.training import Monitor, TrainingResult
from trainers.engine.trees.folds import FitMembers, Fitted, Fold, FoldedTable, other_folds
from trainers.engine.trees.linear import fit_factors
from trainers.models.architecture import Architecture
from trainers.models.encoders.trees import LINEAR, Member, Trees
from trainers.runs.checkpoints import Progress
from trainers.tasks.featurizers.featurizer import rows_of
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.prediction import mean_outputs
from trainers.tasks.targets.classes import Classes
from trainers.tasks.targets.target import balanced_weights
from trainers.tasks.task import Sample, Task
from trainers.utils.arrays import Array, Arrays
from trainers.utils.durations import format_duration, share_of_time
from trainers.utils.errors import RunError

_CHECKED_ROWS, _TOLERANCE = 50, 1e-3
_NO_STEPS = {"steps": 0, "epochs": 0, "best_step": 0, "samples_per_second": None, "loss": None}  # as in every run
_BATCH_CELLS = 1 << 22


@dataclass(frozen=True)
class Ensemble:
    members: Sequence[Member]  # each with the factor that it has within its fold
    logits: Sequence[Array]  # of each fold's members together, for its held-out rows
    summary: dict[str, Any]

    def of_fold(self, fold: int) -> list[Member]:
        return [member for member in self.members if member.fold == fold]

    def of_all_folds(self) -> list[Member]:
        """Return the members of the whole model. The linear ones add up to one, which is far smaller."""
        members = [member._replace(factor=member.factor / len(self.logits)) for member in self.members]
        if not (linear := [member for member in members if member.kind == LINEAR]):
            return members
        summed = {name: np.sum([each.factor * each.weights[name] for each in linear], 0) for name in linear[0].weights}
        return [*(member for member in members if member.kind != LINEAR), Member(LINEAR, 0, summed)]


@dataclass(frozen=True)
class TreesLearner:
    architecture: Architecture
    kinds: Mapping[str, FitMembers]
    draw_folds: Callable[[Sequence[Any]], Sequence[Fold]]  # of some training examples
    seed: int = 0
    balance_classes: bool = False
    placement: Placement = Placement("auto", "cpu")  # of the networks among the members
    seconds: float = math.inf  # that one `fit` may take
    ensemble: Ensemble | None = None  # if `validate_with_own_folds` has trained it already

    def with_options(self, options: ComputeOptions) -> "TreesLearner":
        return self

    def first_weights(self, task: Task) -> tuple[Arrays, str]:
        return {}, ""

    def open_backend(self, task: Task) -> tuple[InferenceBackend, str]:
        return open_for_inference(self.placement, self.architecture), ""

    def fit(self, data: TrainingSet, dev: DevSet | None, monitor: Monitor, backend: Any = None) -> FitResult:
        ensemble = self.ensemble or self.train(data.task, data.labelled)
        model = self.model_of(data.task, ensemble.of_all_folds(), backend)
        log.log(monitor.log_level, _describe(ensemble.summary))
        return FitResult(model, TrainingResult(model.backend.weights(), Progress(), ensemble.summary))

    def train(self, task: Task, sample: Sample) -> Ensemble:
        """Train the members on every fold, and weigh each fold's by how their kinds answer in the other folds."""
        started, folds, by_kind = time.monotonic(), self.draw_folds(sample.examples), {}
        table = FoldedTable(self._trees, sample, *self._arrays(task, sample), folds, self.seed)
        for done, (kind, fit) in enumerate(self.kinds.items()):
            by_kind[kind] = fit(table, share_of_time(started + self.seconds, len(self.kinds) - done))
        members, logits, head = [], [], self._trees.weights_of([])["head.weight"]
        for fold in range(len(folds)):
            factors = fit_factors(table, list(by_kind.values()), other_folds(fold, len(folds))).tolist()
            own = [(kind, by_kind[kind][fold], factor) for kind, factor in zip(by_kind, factors, strict=True) if factor]
            members += [Member(kind, fold, fitted.weights, factor) for kind, fitted, factor in own]
            logits.append(np.sum([factor * fitted.logits for _, fitted, factor in own], 0, np.float32) @ head.T)
        summary = {
            "learner": "both" if self._trees.network else "trees",
            "members": {kind: _share(kind, members) for kind in by_kind},
            "seconds": round(time.monotonic() - started, 2),
            **_NO_STEPS,
        }
        ensemble = Ensemble(members, logits, summary)
        self._check(task, sample, folds, ensemble)
        return ensemble

    def model_of(self, task: Task, members: Sequence[Member], backend: InferenceBackend | None = None) -> Model:
        backend = backend or open_for_inference(self.placement, self.architecture)
        backend.load_weights(self._trees.weights_of(members))
        return Model(task, self.architecture, backend)

    @property
    def _trees(self) -> Trees:
        return cast(Trees, self.architecture.encoder)

    def _arrays(self, task: Task, sample: Sample) -> tuple[Any, Array, Array]:
        """Return the features, the targets and the weights of a `FoldedTable`."""
        from scipy import sparse

        trees, features = self._trees, cast(TableFeaturizer, task.featurizer).sparse_features(sample.examples)
        if trees.missing:
            flags = trees.are_missing(features[:, trees.missing].toarray())
            features = sparse.hstack([features, sparse.csr_matrix(flags)], format="csr", dtype=np.float32)
        has_label = cast(Classes, task.targets[0]).has_label(sample.examples)
        row_weights = label_weights(sample.examples)
        weights = np.ones((len(has_label), 1)) if row_weights is None else row_weights[:, None]
        if self.balance_classes:
            by_label = balanced_weights((has_label * weights).sum(axis=0))
            by_row = np.where(has_label, by_label, 1) if trees.multi_label else has_label @ by_label[:, None]
            weights = weights * by_row
        targets = has_label[:, -trees.output_size :]
        return features, targets, np.broadcast_to(weights, targets.shape)

    def _check(self, task: Task, sample: Sample, folds: Sequence[Fold], ensemble: Ensemble) -> None:
        """The members are stored as plain arrays. These must answer as the libraries that trained them do."""
        for at, fold in enumerate(folds):
            batch = task.collate(rows_of(sample.take(fold.held_out[:_CHECKED_ROWS]).encoded))
            (logits,) = self.model_of(task, ensemble.of_fold(at)).backend.logits(batch)
            if not np.allclose(logits, ensemble.logits[at][:_CHECKED_ROWS], _TOLERANCE, _TOLERANCE):
                raise RunError("The stored trees do not answer as their libraries do. Try --learner network.")


@dataclass(frozen=True)
class Networks:
    """Trains a network on each fold, as one more kind of member."""

    task: Task
    learner: GradientLearner

    def __call__(self, table: FoldedTable, deadline: float) -> list[Fitted]:
        count = len(table.folds)
        return [self._fit(table, fold, share_of_time(deadline, count - at)) for at, fold in enumerate(table.folds)]

    def _fit(self, table: FoldedTable, fold: Fold, deadline: float) -> Fitted:
        train, held_out = map(table.sample.take, fold)
        monitor = Monitor([Deadline(deadline)] if deadline < math.inf else [], log_level=logging.DEBUG)
        model, training = self.learner.fit(TrainingSet(self.task, train, train), None, monitor)
        with model.backend.on_cpu():
            logits = mean_outputs(self.task, held_out.encoded, lambda batch: model.backend.logits(batch)[0])
        # The single logit of two classes is the second's less the first's.
        is_single = table.encoder.output_size < table.encoder.labels
        to_logits = np.array([[-1, 1]] if is_single else np.eye(table.encoder.labels), np.float32)
        head = {name: to_logits @ training.weights[name] for name in ("head.weight", "head.bias")}
        return Fitted({**training.weights, **head}, logits @ to_logits.T)


def validate_with_own_folds(experiment: Experiment, context: Context) -> tuple[Experiment, HeldOut | None]:
    """Train the ensemble on the run's own folds. Its members then give the score, with no model trained for that."""
    trials, learner = folds_of(experiment), cast(TreesLearner, experiment.learner)
    if trials[-1].name not in context.store:
        ensemble = learner.train(experiment.task, experiment.samples["train"])
        for at, trial in enumerate(trials):
            model = learner.model_of(experiment.task, ensemble.of_fold(at))
            figures = experiment.diagnose(model, trial.train, trial.held_out)
            store_trial(context.store, trial, _outputs(model, trial, ensemble.logits[at]), figures)
        experiment = replace(experiment, learner=replace(learner, ensemble=ensemble))
    return experiment, out_of_fold(experiment, [stored_trial(context.store, trial) for trial in trials])


def _outputs(model: Model, trial: Trial, logits: Array) -> list[list[Arrays]]:
    """Return each held-out row's logits, which the members have given already, and its distance."""
    featurizer = cast(TableFeaturizer, model.task.featurizer)
    measure = model.distances_from(trial.train.examples)
    features, height = featurizer.sparse_features(trial.held_out.examples), _BATCH_CELLS // featurizer.width + 1
    batches = ({"features": features[start : start + height].toarray()} for start in range(0, len(logits), height))
    distances = np.concatenate([measure(batch)["distance"] for batch in batches])
    return [[{"logits": own, "distance": distance}] for own, distance in zip(logits, distances, strict=True)]


def _share(kind: str, members: Sequence[Member]) -> dict[str, float]:
    """Return what metrics.json says of one kind of member."""
    own = [member for member in members if member.kind == kind]
    weight = sum(member.factor for member in own) / sum(member.factor for member in members)
    trees = sum(len(member.weights.get("roots", ())) for member in own)
    return {"weight": round(weight, 3), **({"trees": trees} if trees else {})}


def _describe(summary: Mapping[str, Any]) -> str:
    shares = ", ".join(f"{kind.replace('_', ' ')} {each['weight']:.0%}" for kind, each in summary["members"].items())
    return f"Trained the ensemble in {format_duration(summary['seconds'])}. Its members count: {shares}."
