"""How long a run of trees takes, and how much of a time limit its training gets."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from trainers.config.data import RecipeConfig
from trainers.engine.loop import Callback
from trainers.engine.pipeline import cross_validate
from trainers.engine.trees import boosting, extra_trees
from trainers.engine.trees.learner import Networks, TreesLearner
from trainers.models.encoders.trees import NETWORK, Trees
from trainers.utils.durations import format_duration
from trainers.utils.errors import InputError
from trainers.utils.machine import cores_allowed
from trainers.workflows.estimate import Timing
from trainers.workflows.plan import Estimate, Plan

IMPORTANCE_ANSWERS = 10_000  # of all folds together, which bounds the time for the columns' importance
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
        finishing += _FINISHING_A_FEATURE * width * (scored + 2 * IMPORTANCE_ANSWERS)
        return Estimate(0, 0, _trials(plan) * fitting, _IMPORTS + fitting, finishing), time.monotonic() - self._started

    def callbacks(self, plan: Plan[Any], estimate: Estimate) -> list[Callback]:
        return []

    def _trees(self, plan: Plan[Any]) -> float:
        trees, folds = cast(Trees, plan.experiment.learner.architecture.encoder), plan.experiment.splits.folds_as_dev
        cells = plan.rows * len(plan.experiment.task.featurizer.input_names)
        rounds = _ROUNDS_FOR_10_000_ROWS * (plan.rows / 10_000) ** 0.25
        grown = 2 * min(rounds * folds * trees.output_size, boosting.MOST_LEAVES / 16)
        extra = _EXTRA_TREES + _EXTRA_TREES_A_ROW * min(plan.rows, extra_trees.MOST_ROWS)
        tree = _TREE + _TREE_A_CELL * cells + _TREE_A_FEATURE * trees.width
        return float(grown * tree + extra) / min(cores_allowed(), folds)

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
