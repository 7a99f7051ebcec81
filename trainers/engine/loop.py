"""The one training loop: the batches of each step, the callbacks, and what ends it early."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from optim.groups import ParameterGroup
from optim.settings import Schedule
from trainers.backends.protocol import SAMPLE_WEIGHTS, Backend, Workers
from trainers.engine import log
from trainers.runs.checkpoints import Progress, Record
from trainers.tasks.task import WEIGHT
from trainers.utils import seeds
from trainers.utils.arrays import Array, Arrays
from trainers.utils.errors import RunError

Collate = Callable[[Sequence[Any]], Arrays]


class Batches:
    """The rows of each step follow from the seed and the step, so a resume needs no position."""

    def __init__(
        self, rows: Sequence[Any], collate: Collate, *, batch_size: int, accumulation: int = 1, seed: int = 0
    ) -> None:
        self._rows, self._collate, self._seed = rows, collate, seed
        self._batch_size, self._step_size = batch_size, batch_size * accumulation
        self.steps_per_epoch = math.ceil(len(rows) / self._step_size)
        self._shuffled: dict[int, Array] = {}

    def epoch(self, step: int) -> int:
        """Steps and epochs count from 1."""
        return (step - 1) // self.steps_per_epoch + 1

    def indices(self, step: int) -> Array:
        epoch = self.epoch(step)
        if epoch not in self._shuffled:
            self._shuffled = {epoch: seeds.generator(self._seed, "order", epoch).permutation(len(self._rows))}
        start = (step - 1) % self.steps_per_epoch * self._step_size
        return self._shuffled[epoch][start : start + self._step_size]

    def for_worker(self, step: int, workers: Workers) -> list[Arrays]:
        """Return a worker's part of each of the step's batches. Over all workers, the sample weights sum to about 1."""
        indices = self.indices(step)
        batches: list[Arrays] = []
        for start in range(0, len(indices), self._batch_size):
            mine = indices[start : start + self._batch_size][workers.rank :: workers.count]
            # A worker without a row must still join the exchange, so it takes one that counts for nothing.
            mine, weight = (mine, 1 / len(indices)) if len(mine) else (indices[:1], 0.0)
            batch = dict(self._collate([self._rows[index] for index in mine.tolist()]))
            batch[SAMPLE_WEIGHTS] = np.full(len(mine), weight, np.float32) * batch.pop(WEIGHT, 1)
            batches.append(batch)
        return batches


class Diverged(RunError):
    """Training gave numbers that are not finite."""


class Callback:
    """A run calls these methods, in this order. An exception from one fails the run."""

    def on_start(self, loop: "Loop") -> None: ...

    def on_gradients(self, loop: "Loop", batches: Sequence[Arrays], random: np.random.Generator) -> None:
        """Called between a step's backward pass and its update."""

    def on_step(self, loop: "Loop", record: Record) -> None:
        """Called for each step once its loss is read, which on a GPU may be some steps later."""

    def on_evaluation(self, loop: "Loop", record: Record) -> None:
        """Called after the last step of an epoch or of the run, where there is a dev set."""

    def on_step_done(self, loop: "Loop") -> None:
        """Called once the steps so far are reported. A run can be resumed from here."""

    def on_exit(self, loop: "Loop") -> None:
        """Called after the loop, also if it failed."""


@dataclass
class Loop:
    """Trains a prepared backend from where `progress` stands, and leaves the best weights in it."""

    backend: Backend
    batches: Batches
    groups: Sequence[ParameterGroup]
    schedule: Schedule
    seed: int = 0
    evaluate: Callable[[], dict[str, Any]] | None = None
    metric: str | None = None  # the score that picks the best weights, if not the first
    callbacks: Sequence[Callback] = ()
    keeps_last: bool = False  # whatever dev scores
    pause_every: int = 1  # steps that are queued before their losses are read, so that a GPU never idles
    # While it is open, the backend holds the weights that are scored and kept, which may not be those that it trains.
    scored_weights: Callable[[], AbstractContextManager[None]] = nullcontext
    full_weights: Callable[[Arrays], Arrays] = dict  # from the backend's, which may leave some rows out
    progress: Progress = field(default_factory=Progress)
    best_weights: Arrays | None = None

    @property
    def finished(self) -> bool:
        return self.progress.stopped_early or self.progress.step >= self.schedule.total_steps

    @property
    def at_end_of_epoch(self) -> bool:
        return self.progress.step % self.batches.steps_per_epoch == 0 or self.finished

    def stop(self) -> None:
        """End training now, as if this step were the last. With several workers, each must call it."""
        self.progress.stopped_early = True

    def end_at(self, step: int) -> None:
        """Move the end of the schedule, so that the rate has decayed by this step. Each worker must call it."""
        self.schedule, self.progress.last_step = replace(self.schedule, total_steps=step), step

    def run(self) -> Progress:
        if self.progress.last_step:
            self.end_at(self.progress.last_step)
        with ExitStack() as exits:
            for callback in self.callbacks:
                callback.on_start(self)
                exits.callback(callback.on_exit, self)
            first_step = self.progress.step
            while not self.finished:
                # A process's first step compiles and allocates, so it says nothing about speed.
                for record in self._train_until_pause(timed=self.progress.step > first_step):
                    _check_finite(self, record)  # first, so that nothing is written of a step that went wrong
                    for callback in self.callbacks:
                        callback.on_step(self, record)
                if self.evaluate and self.at_end_of_epoch:
                    with self.scored_weights():
                        record = self._keep_best(self.evaluate())
                    for callback in self.callbacks:
                        callback.on_evaluation(self, record)
                for callback in self.callbacks:
                    callback.on_step_done(self)
        if self.best_weights is None:
            with self.scored_weights():
                self.best_weights = self.backend.weights()
        self.backend.load_weights(self.best_weights)
        return self.progress

    def _train_until_pause(self, timed: bool) -> list[Record]:
        started, progress = time.perf_counter(), self.progress
        records = [self._step()]
        while timed and progress.step % self.pause_every and not self.at_end_of_epoch:
            records.append(self._step())
        losses = self.backend.workers.all_reduce(np.array([float(record["loss"]) for record in records]))
        for record, loss in zip(records, losses.tolist(), strict=True):
            record.update(loss=loss, grad_norm=float(record["grad_norm"]))
        if timed:
            progress.timed_rows += sum(len(self.batches.indices(record["step"])) for record in records)
            progress.timed_seconds += time.perf_counter() - started
        return records

    def _step(self) -> Record:
        rates = [group.rate * self.schedule.factor(self.progress.step) for group in self.groups]
        self.progress.step += 1
        step, workers = self.progress.step, self.backend.workers
        dropout = seeds.generator(self.seed, "dropout", step, workers.rank)
        batches = self.batches.for_worker(step, workers)
        loss = self.backend.compute_gradients(batches, dropout)
        for callback in self.callbacks:
            callback.on_gradients(self, batches, dropout)
        return self._record(loss=loss, lr=rates[0], grad_norm=self.backend.apply_gradients(rates))

    def _keep_best(self, scores: dict[str, Any]) -> Record:
        progress, score = self.progress, scores[self.metric or next(iter(scores))]
        gained = progress.best_score is None or math.isnan(progress.best_score) or score > progress.best_score
        progress.epochs_since_gain = 0 if gained else progress.epochs_since_gain + 1
        # A small dev set is soon perfect. Of equal scores the later wins, having learnt more.
        if gained or score == progress.best_score or self.keeps_last:
            progress.best_step, progress.best_score = progress.step, score
            self.best_weights = self.backend.weights()
        return self._record(dev=scores)

    def _record(self, **values: Any) -> Record:
        step = self.progress.step
        self.progress.history.append({"step": step, "epoch": self.batches.epoch(step), **values})
        return self.progress.history[-1]


class EarlyStopping(Callback):
    def __init__(self, patience: int) -> None:
        self._patience = patience

    def on_step_done(self, loop: Loop) -> None:
        if loop.progress.epochs_since_gain >= self._patience and not loop.finished:
            loop.stop()
            log.info(f"Stopping early: no better dev {loop.metric or 'score'} in {self._patience} epochs.")


class Deadline(Callback):
    """Shortens the schedule if the steps are too slow to end by a time on the monotonic clock."""

    _WARM_UP = 0.2  # the first steps are slower, so nothing changes in this fraction of the steps or of the time
    _FEWEST_STEPS_LEFT = 5  # in which the rate decays

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline

    def on_start(self, loop: Loop) -> None:
        self._started, self._first_step = time.monotonic(), loop.progress.step
        self._planned = loop.schedule.total_steps

    def on_step_done(self, loop: Loop) -> None:
        if loop.schedule.total_steps - loop.progress.step > self._FEWEST_STEPS_LEFT and not loop.finished:
            last_step = int(loop.backend.workers.broadcast(np.array([self._last_step(loop.progress.step)], float))[0])
            if last_step != loop.schedule.total_steps:
                loop.end_at(last_step)

    def on_exit(self, loop: Loop) -> None:
        if loop.finished and loop.schedule.total_steps < self._planned:
            log.info(f"To keep the time limit, training ended after step {loop.progress.step} of {self._planned}.")

    def _last_step(self, step: int) -> int:
        now = time.monotonic()
        taken, gone, left = step - self._first_step, now - self._started, self._deadline - now
        if taken < self._WARM_UP * self._planned and gone < self._WARM_UP * (gone + left):
            return self._planned
        return min(self._planned, step + max(self._FEWEST_STEPS_LEFT, int(left * taken / max(gone, 1e-9))))


def _check_finite(loop: Loop, record: Record) -> None:
    for name, value in (("loss", record["loss"]), ("gradient's norm", record["grad_norm"])):
        if not math.isfinite(value):
            raise diverged(f"The {name} is {value} at step {record['step']}", loop)


def diverged(what: str, loop: Loop) -> Diverged:
    wider = ", or --precision fp32" if loop.backend.options.precision == "fp16" else ""
    return Diverged(f"{what}, so the run stops. Try a lower --lr{wider}.")
