"""What a run writes while it trains. Of several workers, only the first writes."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from trainers.engine.loop import Callback, Loop, diverged
from trainers.runs.checkpoints import Checkpoint, Checkpoints
from trainers.runs.events import remove_events
from trainers.runs.folder import RunFolder
from trainers.runs.progress import Record
from trainers.storage import files
from trainers.utils.arrays import Arrays


class RemoveResults(Callback):
    """What an earlier end of the run left would not fit the weights to come."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def on_start(self, loop: Loop) -> None:
        if not loop.finished:
            self._folder.remove_results()


class History(Callback):
    """A line of JSON for each step and each evaluation."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def on_start(self, loop: Loop) -> None:
        # A killed run may have written steps that its checkpoint does not hold.
        files.replace_file(self._path, files.json_lines(loop.progress.history))

    def on_step(self, loop: Loop, record: Record) -> None:
        with self._path.open("ab") as file:
            file.write(files.json_lines([record]))

    on_evaluation = on_step


class SaveBest(Callback):
    """Saves the best weights as they come, so that a run that fails later still has them."""

    def __init__(self, save: Callable[[Arrays], None]) -> None:
        self._save = save

    def on_evaluation(self, loop: Loop, record: Record) -> None:
        if loop.best_weights is not None and loop.progress.best_step == record["step"]:
            self._save(loop.full_weights(loop.best_weights))


class SaveCheckpoints(Callback):
    """Saves every so many steps, and after the last."""

    def __init__(self, checkpoints: Checkpoints, every: int, keep: int, then: Callable[[], None]) -> None:
        self._checkpoints, self._every, self._keep, self._then = checkpoints, every, keep, then
        self._saved_step = 0

    def on_step_done(self, loop: Loop) -> None:
        if loop.progress.step % self._every == 0 or loop.finished:
            self.save(loop)

    def save(self, loop: Loop) -> None:
        backend, step = loop.backend, loop.progress.step
        if not backend.workers.is_main_process or step == self._saved_step:
            return
        weights = backend.weights()
        if not all(np.isfinite(weights[name]).all() for name in backend.trainable_shapes()):
            raise diverged(f"The weights are not finite after step {step}", loop)
        self._checkpoints.save(Checkpoint(loop.progress, weights, backend.optimizer_state(), loop.best_weights))
        self._checkpoints.keep_newest(self._keep)
        self._saved_step = step
        self._then()


class TensorBoard(Callback):
    """`--log-to tensorboard`: the history as scalars."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def on_start(self, loop: Loop) -> None:
        from tensorboard.summary import Writer

        # A killed run may have logged steps that its checkpoint does not hold.
        remove_events(self._folder)
        self._writer = Writer(str(self._folder))
        for record in loop.progress.history:
            self.on_step(loop, record)

    def on_step(self, loop: Loop, record: Record) -> None:
        scalars = {f"train/{name}": record[name] for name in ("loss", "lr", "grad_norm") if name in record}
        scalars |= {f"dev/{name}": score for name, score in record.get("dev", {}).items()}
        for tag, value in scalars.items():
            self._writer.add_scalar(tag, value, record["step"])

    on_evaluation = on_step

    def on_exit(self, loop: Loop) -> None:
        self._writer.close()
