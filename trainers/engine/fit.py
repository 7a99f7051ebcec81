"""Training an experiment in memory."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, cast

from optim.groups import ParameterGroup, describe_groups
from optim.schedules import Schedule
from trainers.backends.placement import Placement
from trainers.backends.protocol import Backend, ComputeOptions
from trainers.config.run import RunConfig, TuningConfig
from trainers.engine import log
from trainers.engine.batching import Batches, Collate
from trainers.engine.evaluation import Evaluation
from trainers.engine.loop import Callback, EarlyStopping, Loop
from trainers.engine.techniques import averages_in_place
from trainers.engine.used_rows import TOKENS, UsedRows, decays_in_proportion
from trainers.runs.checkpoints import Checkpoint
from trainers.runs.progress import Progress, Record
from trainers.utils.arrays import Array, Arrays, Shapes

_MOST_STEPS_AHEAD = 10


class Trainable(Protocol):
    """What `fit` and a run need of an experiment, whether on a built-in model or on the user's own."""

    @property
    def recipe(self) -> str: ...

    @property
    def config(self) -> RunConfig: ...

    @property
    def metric(self) -> str | None:
        """The dev score that picks the best weights, if not the first."""

    @property
    def dev_picks_weights(self) -> bool:
        """If not, dev is only watched, and the last weights are kept."""

    def sizes(self) -> dict[str, int]:
        """The number of examples in each split."""

    def placement(self) -> Placement: ...

    def compute_options(self) -> ComputeOptions: ...

    def open_backend(self, options: ComputeOptions) -> tuple[Backend, dict[str, str]]:
        """With the first weights in it, and fingerprints of all that a resume must find unchanged."""

    def training_set(self) -> tuple[Sequence[Any], Collate]:
        """The rows, and what makes a batch of them."""

    def used_tokens(self) -> tuple[str, Array] | None:
        """The name of the word embeddings and the rows that training and dev use, if it has such."""

    def parameter_groups(self, shapes: Shapes) -> Sequence[ParameterGroup]: ...

    def callbacks(self) -> Sequence[Callback]: ...

    def dev_scores(self, backend: Backend, progress: Progress) -> dict[str, Any]:
        """After each epoch. Every worker must call it, and all get the same. It may note more in `progress`."""

    def calibrated(self, backend: Backend) -> tuple["Trainable", dict[str, float]]:
        """With what is fitted on dev once training is over, and the figures of that for metrics.json."""

    def evaluations(self, backend: Backend, progress: Progress) -> dict[str, Evaluation]:
        """By their names in metrics.json."""

    def save_model(self, path: Path, weights: Arrays) -> None: ...


@dataclass(frozen=True)
class FitResult:
    weights: Arrays  # the best on dev, or else the last
    progress: Progress
    summary: dict[str, Any]  # what metrics.json says of training

    @property
    def history(self) -> list[Record]:
        return self.progress.history


def fit(
    experiment: Trainable,
    backend: Backend | None = None,
    callbacks: Sequence[Callback] = (),
    checkpoint: Checkpoint | None = None,
    log_level: int = logging.INFO,
) -> FitResult:
    """It writes and prints nothing, unless the `callbacks` do. A given `backend` is left with the best weights."""
    if backend is None:
        backend, _ = experiment.open_backend(experiment.compute_options())
    groups = experiment.parameter_groups(backend.trainable_shapes())
    used_rows = _used_rows(experiment, backend, checkpoint)
    loop = _loop(experiment, cast(Backend, used_rows or backend), groups, callbacks, log_level)
    if used_rows:
        loop.full_weights = used_rows.full_weights
    if checkpoint:
        loop.backend.load_weights(checkpoint.weights)
        loop.backend.load_optimizer_state(checkpoint.optimizer_state, checkpoint.progress.step)
        loop.progress, loop.best_weights = checkpoint.progress, checkpoint.best_weights
    progress = loop.run()
    summary = {
        "examples": experiment.sizes()["train"],
        "steps": progress.step,
        "epochs": loop.batches.epoch(progress.step),
        "best_step": progress.best_step or progress.step,
        "samples_per_second": progress.samples_per_second,
        "loss": progress.losses()[-1]["loss"],
    }
    assert loop.best_weights is not None
    weights = loop.full_weights(loop.best_weights)
    if used_rows:
        used_rows.restore(weights)
    return FitResult(weights, progress, summary)


def _used_rows(experiment: Trainable, backend: Backend, checkpoint: Checkpoint | None) -> UsedRows | None:
    config, used = experiment.config, experiment.used_tokens()
    if used is None or not decays_in_proportion(config.optimizer_settings(), config.weight_decay):
        return None
    name, tokens = used
    if checkpoint and TOKENS not in checkpoint.optimizer_state:  # as in format 1, it holds all rows
        return None
    return UsedRows(backend, name, checkpoint.optimizer_state[TOKENS] if checkpoint else tokens)


def _loop(
    experiment: Trainable,
    backend: Backend,
    groups: Sequence[ParameterGroup],
    callbacks: Sequence[Callback],
    log_level: int,
) -> Loop:
    config = experiment.config
    backend.prepare(config.optimizer_settings(), groups)
    rows, collate = experiment.training_set()
    accumulation = config.gradient_accumulation_steps
    batches = Batches(rows, collate, batch_size=config.batch_size, accumulation=accumulation, seed=config.seed)
    steps = config.max_steps or (config.epochs or 1) * batches.steps_per_epoch
    workers = f", {backend.workers.count} workers" if backend.workers.count > 1 else ""
    where = f"{backend.name} on {backend.device} in {backend.options.precision}{workers}"
    log.log(log_level, f"{steps:,} steps of {config.optimizer} with {where}\n{describe_groups(groups)}")

    stopping = [EarlyStopping(config.patience)] if isinstance(config, TuningConfig) and config.patience else []
    callbacks = [*experiment.callbacks(), *stopping, *callbacks]
    schedule = Schedule(config.schedule, steps, config.warmup_proportion)
    loop = Loop(backend, batches, groups, schedule, config.seed, metric=experiment.metric, callbacks=callbacks)
    if "dev" in experiment.sizes():
        loop.evaluate = lambda: experiment.dev_scores(backend, loop.progress)
    loop.keeps_last = not experiment.dev_picks_weights
    if backend.runs_ahead:
        loop.pause_every = math.gcd(_MOST_STEPS_AHEAD, config.save_steps)
    if config.optimizer_settings().average_decay:
        loop.scored_weights = partial(averages_in_place, backend)
    return loop
