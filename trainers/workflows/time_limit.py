"""`--time-limit`: the encoder, its layers and the number of steps that do best within it."""

import logging
import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar, cast

from trainers.config.data import RecipeConfig
from trainers.engine import log
from trainers.engine.learner import GradientLearner
from trainers.engine.loop import Callback, Deadline
from trainers.utils.durations import format_duration
from trainers.utils.errors import InputError
from trainers.utils.machine import is_trial_run
from trainers.workflows.encoders import EncoderOption, as_flags
from trainers.workflows.estimate import Timing
from trainers.workflows.plan import Estimate, Plan
from trainers.workflows.settings import run_folder, saved_settings

C = TypeVar("C", bound=RecipeConfig)

_PLANNED = 0.92  # of the limit; the rest is for what the estimate misses
# Below this share of its usual steps, an encoder is worse than the next cheaper one.
_WORTHWHILE_STEPS = 0.5
_FEWEST_STEPS = 0.1  # the same share for the cheapest, below which the limit is refused
_MOST_RATE_GAIN = 2  # fewer steps must each go further
_MARGIN = 1.25  # on the least limit that a refusal names, so that it does not fail by a hair


class GradientTimer:
    def __init__(self, config: RecipeConfig, started: float) -> None:
        """`config` has the user's own settings, and `started` is when the run began, on the monotonic clock."""
        self._config, self._limit, self._started = config, config.seconds_allowed(), started
        self._timing: Timing | None = None

    def within_limit(self, plan: Plan[Any], build: Callable[[Any], Plan[Any]]) -> Plan[Any]:
        # A resumed run follows the plan that it has stored, and a job's machine makes its own.
        if self._limit and not saved_settings(self._config) and not is_trial_run():
            plan, self._timing = plan_within(self._limit, self._started, self._config, plan, build)
        return plan

    def estimate(self, plan: Plan[Any]) -> tuple[Estimate, float]:
        config, timing = plan.config, self._timing or Timing.measure(plan, self._started)
        steps_done = max(run_folder(config).checkpoints.steps(), default=0) if config.resume else 0
        return timing.estimate(plan, steps_done), timing.elapsed

    def callbacks(self, plan: Plan[Any], estimate: Estimate) -> list[Callback]:
        # The folds' score would not hold for a model that had fewer steps than they had.
        if self._limit and not plan.experiment.splits.folds:
            return [Deadline(self._started + self._limit - estimate.finishing)]
        return []


def plan_within(
    limit: float, started: float, config: C, usual: Plan[Any], build: Callable[[C], Plan[Any]]
) -> tuple[Plan[Any], Timing]:
    """Return the best plan that ends within `limit` seconds after the run `started`.

    The usual plan is timed first. Another encoder is built and timed only if its cost promises that it will fit.
    """
    usual_timing = Timing.measure(usual, started)
    elapsed = usual_timing.elapsed

    @cache
    def timed(at: int) -> tuple[Plan[Any], Timing] | None:
        option = usual.encoders[at]
        if not option.settings:
            return usual, usual_timing
        plan = _try(option, config, build)
        return (plan, Timing.measure(plan, started)) if plan else None

    for at, option in enumerate(usual.encoders):
        share = 1 if option.cost > 1 else _WORTHWHILE_STEPS
        guess = replace(usual_timing.scaled(option.cost), elapsed=elapsed)
        if _steps_within(limit, usual, guess) >= share * usual.steps and (found := timed(at)):
            plan, elapsed = found[0], max(elapsed, found[1].elapsed)
            timing = replace(found[1], elapsed=elapsed)
            if _steps_within(limit, plan, timing) >= share * plan.steps:
                break
    else:  # the cheapest that the other settings allow
        plan, timing = next(filter(None, map(timed, reversed(range(len(usual.encoders))))))
        timing = replace(timing, elapsed=max(elapsed, timing.elapsed))

    steps, fewest = _steps_within(limit, plan, timing), math.ceil(_FEWEST_STEPS * plan.steps)
    if steps < fewest:
        needed = timing.elapsed + sum(timing.estimate(_with_settings(plan, max_steps=fewest or None)))
        raise InputError(
            "--time-limit is too short for any model of this data on this machine. "
            f"Give at least {format_duration(_MARGIN * needed / _PLANNED)}."
        )
    if steps < plan.steps:
        gain = 1 if config.lr is not None else min(math.sqrt(plan.steps / steps), _MOST_RATE_GAIN)
        plan = _with_settings(plan, max_steps=steps, lr=float(f"{gain * plan.config.lr:.3g}"))
    planned = {name: value for name, value in plan.config.to_json().items() if name in ("model", "layers", "lr")}
    work = f"{steps:,} steps with {as_flags(planned)}" if steps else f"--model {planned['model']}, with no steps"
    log.info(f"For the time limit, the plan is {work}.")
    return plan, timing


def _with_settings(plan: Plan[C], **of_training: Any) -> Plan[C]:
    """Return the plan with other values for settings that only the learner reads."""
    config = replace(plan.config, **of_training)
    learner = replace(cast(GradientLearner, plan.experiment.learner), settings=config.training_settings())
    return replace(plan, config=config, experiment=replace(plan.experiment, learner=learner))


def _try(option: EncoderOption, config: C, build: Callable[[C], Plan[Any]]) -> Plan[Any] | None:
    """Build a plan that may be thrown away, so what it chooses is not printed."""
    level = log.level
    try:
        log.setLevel(logging.ERROR)
        return build(replace(config, **option.settings))
    except InputError as error:  # such as a --pool that needs the layers, or a model that cannot be fetched
        reason = error
    finally:
        log.setLevel(level)
    log.info(f"The time limit cannot take {option}: {reason}")
    return None


def _steps_within(limit: float, plan: Plan[Any], timing: Timing) -> int:
    """Return the most steps, up to the plan's own, with which the run ends within the limit.

    A plan without steps gives -1 if it does not fit.
    """

    def seconds(steps: int) -> float:
        return sum(timing.estimate(_with_settings(plan, max_steps=steps)))

    left = _PLANNED * limit - timing.elapsed
    if sum(timing.estimate(plan)) <= left:
        return plan.steps
    return bisect_right(range(1, plan.steps), left, key=seconds) if plan.steps else -1
