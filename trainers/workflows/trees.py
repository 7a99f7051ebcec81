"""Turns the settings of a run on a table into an experiment with trees, and says how long that takes."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from trainers.config.data import DataConfig, RecipeConfig
from trainers.data.dev_set import with_folds
from trainers.data.splits import Splits
from trainers.engine.importance import column_importance
from trainers.engine.learner import GradientLearner
from trainers.engine.loop import Callback
from trainers.engine.pipeline import Experiment, cross_validate
from trainers.engine.trees import boosting, extra_trees
from trainers.engine.trees.folds import FitMembers, Fold
from trainers.engine.trees.learner import Networks, TreesLearner, validate_with_own_folds
from trainers.engine.trees.linear import fit_linear
from trainers.models.architecture import Architecture
from trainers.models.encoders.trees import BOOSTING, EXTRA_TREES, LINEAR, NETWORK, RANDOMISED_BOOSTING, Trees
from trainers.runs.learnt import load_learnt
from trainers.tasks.task import Task
from trainers.utils.durations import format_duration
from trainers.utils.errors import InputError
from trainers.utils.machine import cores_allowed
from trainers.workflows.costs import resolve_costs
from trainers.workflows.estimate import Estimate, Timing
from trainers.workflows.experiments import Plan, check_labels, encode_splits
from trainers.workflows.settings import saved_settings
from trainers.workflows.start import StartingPoint

D = TypeVar("D", bound=DataConfig)

FOLDS = 5
_MOST_IN_FOLDS = 50_000  # more rows would not make the score or the number of rounds any better
# From here on, more than two folds would learn from nearly the same rows, and extra trees from too small a part.
_LARGE_TABLE = 250_000
_IMPORTANCE_ANSWERS = 10_000  # of all folds together


def with_folds_for_trees(splits: Splits[Any]) -> Splits[Any]:
    """Return the splits, such that the ensemble's folds stand in for a dev set."""
    folds = FOLDS if len(splits.train.examples) < _LARGE_TABLE else 2
    return replace(
        splits, use_folds="always", folds_as_dev=folds, most_in_folds=_MOST_IN_FOLDS, has_weights_to_pick=False
    )


def plan_trees(config: D, splits: Splits[Any], task: Task, architecture: Architecture, start: StartingPoint) -> Plan[D]:
    config = resolve_costs(config, task)
    if config.init_from and not saved_settings(config):
        _check_has_earlier_rows(splits, config.init_from)
    kinds: dict[str, FitMembers] = {
        LINEAR: fit_linear,
        EXTRA_TREES: extra_trees.fit_extra_trees,
        RANDOMISED_BOOSTING: boosting.Boosting(boosting.RANDOM_SPLITS),
        BOOSTING: boosting.Boosting(boosting.BEST_SPLITS),  # last, so that it gets the time that the others leave
    }
    if len(splits.train.examples) >= _LARGE_TABLE:
        del kinds[EXTRA_TREES]
    # With fewer folds, or with folds that look forward, each member would learn from too few rows.
    has_own_folds = splits.folds >= splits.folds_as_dev and not splits.folds_look_forward
    draw_folds = (lambda examples: _folds_of(splits)) if has_own_folds else partial(_folds_within, splits, config.seed)
    learner = TreesLearner(architecture, kinds, draw_folds, config.seed, config.class_weights == "balanced")
    answers = _IMPORTANCE_ANSWERS // max(splits.folds, 1)
    experiment = Experiment(
        splits,
        encode_splits(splits, task),
        task,
        learner,
        diagnostics=[partial(column_importance, seed=config.seed, answers=answers)],
        validation=validate_with_own_folds if has_own_folds else cross_validate,
    )
    return Plan(config, experiment, len(splits.train.examples), partial(check_labels, config, splits, task, start))


def with_network(plan: Plan[D], network: Plan[D]) -> Plan[D]:
    """Return the plan for trees, with the other plan's network as one more kind of member."""
    learner, gradient = cast(TreesLearner, plan.experiment.learner), cast(GradientLearner, network.experiment.learner)
    trees, encoder = cast(Trees, learner.architecture.encoder), gradient.architecture.encoder
    trees = replace(trees, network={"kind": encoder.kind, **asdict(encoder)})
    learner = replace(
        learner,
        architecture=replace(learner.architecture, encoder=trees),
        kinds={**learner.kinds, NETWORK: Networks(plan.experiment.task, gradient)},
        placement=gradient.placement,
    )
    return replace(plan, config=network.config, experiment=replace(plan.experiment, learner=learner))


def _check_has_earlier_rows(splits: Splits[Any], init_from: str) -> None:
    """Trees are grown anew, so what the training file lacks would be lost."""
    earlier = load_learnt(init_from)
    if (kept := int(earlier.includes(splits.training_file).sum())) < earlier.examples / 2:
        raise InputError(
            f"Trees cannot be trained further, and --train has only {kept:,} of the {earlier.examples:,} rows that "
            f"{init_from} learnt from. Add the earlier files to --train, or drop --init-from."
        )


def _folds_of(splits: Splits[Any]) -> list[Fold]:
    return [Fold(*splits.fold(at)) for at in range(splits.folds)]


def _folds_within(splits: Splits[Any], seed: int, examples: Sequence[Any]) -> list[Fold]:
    """Return folds of some training examples, for the ensemble's own use.

    If there are too few groups, the rows are split without regard to them. Too few rows are their own fold.
    """
    train, every_row = replace(splits.train, examples=examples), np.arange(len(examples))
    hashes = splits.learnt.hashes_of(train)
    for each in (hashes, replace(hashes, groups={})):
        own = with_folds_for_trees(Splits({"train": train}, hashes={"train": each}, may_hold_out=every_row >= 0))
        folds = _folds_of(with_folds(own, own.folds_as_dev, seed, own.most_in_folds))
        if folds and all(len(fold.train) for fold in folds):
            return folds
    return [Fold(every_row, every_row)]


# Seconds on one core of a laptop. Early stopping makes the number of rounds a guess.
_IMPORTS, _FINISHING, _FINISHING_A_ROW = 1.2, 1.0, 2e-4
_ROUNDS_FOR_10_000_ROWS, _TREE, _TREE_A_CELL = 150, 3e-4, 5e-9
_TREE_A_FEATURE, _FINISHING_A_FEATURE = 5e-7, 3e-8  # these matter with words or thousands of categories
_EXTRA_TREES, _EXTRA_TREES_A_ROW = 0.3, 1e-4
_PLANNED, _LEAST_SHARE = 0.85, 0.15  # of the limit, and of the usual training


class TreesTimer:
    """Estimates a run of trees from the size of its table. Under a time limit, its members stop early."""

    def __init__(self, config: RecipeConfig, started: float) -> None:
        self._limit, self._started = config.seconds_allowed(), started

    def within_limit(self, plan: Plan[Any], build: Callable[[Any], Plan[Any]]) -> Plan[Any]:
        if self._limit is None:
            return plan
        estimate, elapsed = self.estimate(plan)
        fixed, usual = elapsed + _IMPORTS + estimate.finishing, estimate.folds + estimate.training - _IMPORTS
        if _PLANNED * self._limit < (least := fixed + _LEAST_SHARE * usual):
            raise InputError(
                "--time-limit is too short for any model of this data on this machine. "
                f"Give at least {format_duration(1.25 * least / _PLANNED)}."
            )
        seconds = (_PLANNED * self._limit - fixed) / (1 + _trials(plan))
        learner = replace(cast(TreesLearner, plan.experiment.learner), seconds=seconds)
        return replace(plan, experiment=replace(plan.experiment, learner=learner))

    def estimate(self, plan: Plan[Any]) -> tuple[Estimate, float]:
        splits, learner = plan.experiment.splits, cast(TreesLearner, plan.experiment.learner)
        fitting = min(self._trees(plan) + self._networks(plan), learner.seconds)
        scored = len(splits.in_folds()) + sum(len(each.examples) for each in splits.by_name.values()) - plan.rows
        width = cast(Trees, learner.architecture.encoder).width
        finishing = _FINISHING + _FINISHING_A_ROW * scored + 2 * max(len(plan.config.formats()) - 1, 0)
        finishing += _FINISHING_A_FEATURE * width * (scored + 2 * _IMPORTANCE_ANSWERS)
        return Estimate(0, 0, _trials(plan) * fitting, _IMPORTS + fitting, finishing), time.monotonic() - self._started

    def callbacks(self, plan: Plan[Any], estimate: Estimate) -> list[Callback]:
        return []

    def _trees(self, plan: Plan[Any]) -> float:
        trees, folds = cast(Trees, plan.experiment.learner.architecture.encoder), plan.experiment.splits.folds_as_dev
        cells = plan.rows * len(plan.experiment.task.featurizer.input_names)
        rounds = _ROUNDS_FOR_10_000_ROWS * (plan.rows / 10_000) ** 0.25
        grown = 2 * min(rounds * folds * trees.output_size, boosting.MOST_LEAVES / 16)
        extra = _EXTRA_TREES + _EXTRA_TREES_A_ROW * min(plan.rows, extra_trees.MOST_ROWS)
        return (grown * (_TREE + _TREE_A_CELL * cells + _TREE_A_FEATURE * trees.width) + extra) / min(
            cores_allowed(), folds
        )

    def _networks(self, plan: Plan[Any]) -> float:
        networks = cast(Networks | None, cast(TreesLearner, plan.experiment.learner).kinds.get(NETWORK))
        if networks is None:
            return 0
        timing = Timing.measure(replace(plan, experiment=replace(plan.experiment, learner=networks.learner)), 0)
        folds = plan.experiment.splits.folds_as_dev
        return folds * timing.speed.start + (folds - 1) * plan.steps * timing.speed.step


def _trials(plan: Plan[Any]) -> int:
    """Return how many ensembles are trained only to be scored."""
    return plan.experiment.splits.folds if plan.experiment.validation is cross_validate else 0
