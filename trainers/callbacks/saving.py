"""What a run writes while it trains. Of several workers, only the first writes."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from trainers.arrays import Arrays
from trainers.callbacks.monitors import diverged
from trainers.loop import Callback, Trainer
from trainers.progress import Record
from trainers.runs import files
from trainers.runs.checkpoints import Checkpoint, Checkpoints


class History(Callback):
    """A line of JSON for each step and each evaluation."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def on_start(self, trainer: Trainer) -> None:
        # A killed run may have written steps that its checkpoint does not hold.
        files.replace_file(self._path, files.json_lines(trainer.progress.history))

    def on_step(self, trainer: Trainer, record: Record) -> None:
        with self._path.open("ab") as file:
            file.write(files.json_lines([record]))

    on_evaluation = on_step


class SaveBest(Callback):
    """Saves the best weights as they come, so that a run that fails later still has them."""

    def __init__(self, save: Callable[[Arrays], None]) -> None:
        self._save = save

    def on_evaluation(self, trainer: Trainer, record: Record) -> None:
        if trainer.best_weights is not None and trainer.progress.best_step == record["step"]:
            self._save(trainer.best_weights)


class SaveCheckpoints(Callback):
    """Saves every so many steps, and after the last."""

    def __init__(
        self, checkpoints: Checkpoints, every: int, keep: int, then: Callable[[int], None] | None = None
    ) -> None:
        self._checkpoints, self._every, self._keep, self._then = checkpoints, every, keep, then
        self._saved_step = 0

    def on_step_done(self, trainer: Trainer) -> None:
        if trainer.progress.step % self._every == 0 or trainer.finished:
            self.save(trainer)

    def save(self, trainer: Trainer) -> None:
        backend, step = trainer.backend, trainer.progress.step
        if not backend.workers.leads or step == self._saved_step:
            return
        weights = backend.weights()
        if not all(np.isfinite(value).all() for value in weights.values()):
            raise diverged(f"The weights are not finite after step {step}", trainer)
        self._checkpoints.save(Checkpoint(trainer.progress, weights, backend.optimizer_state(), trainer.best_weights))
        self._checkpoints.keep_newest(self._keep)
        self._saved_step = step
        if self._then:
            self._then(step)
