"""Turns the settings of a run on a table into an experiment with trees."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from trainers.config.data import DataConfig
from trainers.data.dev_set import with_folds
from trainers.data.splits import Splits
from trainers.engine.importance import column_importance
from trainers.engine.learner import GradientLearner
from trainers.engine.pipeline import Experiment, cross_validate
from trainers.engine.trees import boosting, extra_trees
from trainers.engine.trees.folds import FitMembers, Fold
from trainers.engine.trees.learner import Networks, TreesLearner, validate_with_own_folds
from trainers.engine.trees.linear import fit_linear
from trainers.models.architecture import Architecture
from trainers.models.encoders.trees import BOOSTING, EXTRA_TREES, LINEAR, NETWORK, RANDOMISED_BOOSTING, Trees
from trainers.runs.learnt import load_learnt
from trainers.tasks.task import Task
from trainers.utils.errors import InputError
from trainers.workflows.costs import resolve_costs
from trainers.workflows.experiments import check_labels, encode_splits
from trainers.workflows.plan import Plan
from trainers.workflows.settings import saved_settings
from trainers.workflows.start import StartingPoint
from trainers.workflows.trees_timer import IMPORTANCE_ANSWERS, TreesTimer

D = TypeVar("D", bound=DataConfig)

FOLDS = 5
_MOST_IN_FOLDS = 50_000  # more rows would not make the score or the number of rounds any better
# From here on, more than two folds would learn from nearly the same rows, and extra trees from too small a part.
_LARGE_TABLE = 250_000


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
    answers = IMPORTANCE_ANSWERS // max(splits.folds, 1)
    experiment = Experiment(
        splits,
        encode_splits(splits, task),
        task,
        learner,
        diagnostics=[partial(column_importance, seed=config.seed, answers=answers)],
        validation=validate_with_own_folds if has_own_folds else cross_validate,
    )
    check = partial(check_labels, config, splits, task, start)
    return Plan(config, experiment, len(splits.train.examples), TreesTimer, check)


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
