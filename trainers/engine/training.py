"""Runs the loop on a backend, for a built-in model or a custom one."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from optim.groups import ParameterGroup, describe_groups
from optim.settings import Schedule
from trainers.backends.protocol import Backend
from trainers.config.training import TrainingSettings
from trainers.engine import log
from trainers.engine.loop import Batches, Callback, Collate, EarlyStopping, Loop
from trainers.engine.used_rows import TOKENS, UsedRows, decays_in_proportion
from trainers.models.weights import averaged
from trainers.runs.checkpoints import Checkpoint, Progress
from trainers.utils.arrays import Array, Arrays

_MOST_STEPS_AHEAD = 10


@dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    """What a model is trained on, and how."""

    rows: Sequence[Any]
    collate: Collate
    groups: Sequence[ParameterGroup]
    settings: TrainingSettings
    callbacks: Sequence[Callback] = ()
    # Every worker calls it after each epoch, and all get the same scores. It may note more in the progress.
    score_dev: Callable[[Backend, Progress], dict[str, Any]] | None = None
    metric: str | None = None  # the dev score that picks the best weights, if not the first
    keeps_last: bool = False  # whether the last weights are kept, whatever dev scores
    used_tokens: tuple[str, Array] | None = None  # the name of the word embeddings, and the rows that the data uses


@dataclass(frozen=True)
class Monitor:
    """What the caller adds to one training: what prints and saves, and where to go on from."""

    callbacks: Sequence[Callback] = ()
    checkpoint: Checkpoint | None = None
    log_level: int = logging.INFO


@dataclass(frozen=True)
class TrainingResult:
    weights: Arrays  # the best on dev, or else the last
    progress: Progress
    summary: dict[str, Any]  # what metrics.json says of training


def train(plan: TrainingPlan, backend: Backend, monitor: Monitor) -> TrainingResult:
    """Train the model in the backend, and leave the best weights in it. Only callbacks write or print."""
    checkpoint = monitor.checkpoint
    used_rows = _used_rows(plan, backend, checkpoint)
    loop = _loop(plan, cast(Backend, used_rows or backend), monitor)
    if used_rows:
        loop.full_weights = used_rows.full_weights
    if checkpoint:
        loop.backend.load_weights(checkpoint.weights)
        loop.backend.load_optimizer_state(checkpoint.optimizer_state, checkpoint.progress.step)
        loop.progress, loop.best_weights = checkpoint.progress, checkpoint.best_weights
    progress = loop.run()
    summary = {
        "steps": progress.step,
        "epochs": loop.batches.epoch(progress.step),
        "best_step": progress.best_step or progress.step,
        "samples_per_second": progress.samples_per_second,
        "loss": progress.losses()[-1]["loss"] if progress.step else None,
    }
    assert loop.best_weights is not None
    weights = loop.full_weights(loop.best_weights)
    if used_rows:
        used_rows.restore(weights)
    return TrainingResult(weights, progress, summary)


def time_steps(plan: TrainingPlan, backend: Backend, count: int) -> list[float]:
    """Return the seconds of each of the first steps, which are taken at a rate of 0."""
    used_rows = _used_rows(plan, backend, None)
    loop = _loop(plan, cast(Backend, used_rows or backend), Monitor(log_level=logging.DEBUG))
    random, ticks = np.random.default_rng(0), [time.perf_counter()]
    for step in range(1, count + 1):
        batches = loop.batches.for_worker(step, backend.workers)
        loop.backend.compute_gradients(batches, random)
        for callback in plan.callbacks:
            callback.on_gradients(loop, batches, random)
        float(loop.backend.apply_gradients([0.0] * len(plan.groups)))  # reading it waits for the device
        ticks.append(time.perf_counter())
    if used_rows:
        used_rows.restore(used_rows.full_weights(backend.weights()))
    return np.diff(ticks).tolist()


def _used_rows(plan: TrainingPlan, backend: Backend, checkpoint: Checkpoint | None) -> UsedRows | None:
    if plan.used_tokens is None or not decays_in_proportion(plan.settings.optimizer, plan.settings.weight_decay):
        return None
    name, tokens = plan.used_tokens
    if checkpoint and TOKENS not in checkpoint.optimizer_state:  # it holds all rows
        return None
    return UsedRows(backend, name, checkpoint.optimizer_state[TOKENS] if checkpoint else tokens)


def _loop(plan: TrainingPlan, backend: Backend, monitor: Monitor) -> Loop:
    settings, score_dev = plan.settings, plan.score_dev
    backend.prepare(settings.optimizer, plan.groups)
    accumulation = settings.gradient_accumulation_steps
    batches = Batches(
        plan.rows, plan.collate, batch_size=settings.batch_size, accumulation=accumulation, seed=settings.seed
    )
    steps = settings.total_steps(len(plan.rows))
    workers = f", {backend.workers.count} workers" if backend.workers.count > 1 else ""
    where = f"{backend.name} on {backend.device} in {backend.options.precision}{workers}"
    title = f"{steps:,} steps of {settings.optimizer.name} with {where}"
    log.log(monitor.log_level if steps else logging.DEBUG, f"{title}\n{describe_groups(plan.groups)}")

    stopping = [EarlyStopping(settings.patience)] if settings.patience else []
    loop = Loop(
        backend,
        batches,
        plan.groups,
        Schedule(settings.schedule, steps, settings.warmup_proportion),
        settings.seed,
        metric=plan.metric,
        callbacks=[*plan.callbacks, *stopping, *monitor.callbacks],
        keeps_last=plan.keeps_last,
    )
    if score_dev:
        loop.evaluate = lambda: score_dev(backend, loop.progress)
    if backend.runs_ahead:
        loop.pause_every = math.gcd(_MOST_STEPS_AHEAD, settings.save_steps)
    if settings.optimizer.average_decay:
        loop.scored_weights = partial(_averaged_weights, backend)
    return loop


@contextmanager
def _averaged_weights(backend: Backend) -> Iterator[None]:
    """Put the moving average of `--ema` in the model. It is a slot of the optimizer, and so in every checkpoint."""
    own = backend.weights()
    backend.load_weights(averaged(own, backend.optimizer_state()))
    try:
        yield
    finally:
        backend.load_weights(own)
