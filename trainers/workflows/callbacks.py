"""What a run prints and saves while it trains, and how a signal stops it. Of several workers, only the first writes."""

import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
from tqdm import tqdm

from trainers.data.report import counted
from trainers.engine.loop import Callback, Loop, diverged
from trainers.runs.checkpoints import Checkpoint, Checkpoints, Record
from trainers.runs.folder import RunFolder
from trainers.runs.layout import remove_events
from trainers.storage import files
from trainers.tasks.headline import headline
from trainers.utils.arrays import Arrays
from trainers.utils.console import on_terminal, say
from trainers.utils.errors import Interrupted


class LossMonitor(Callback):
    """Prints the loss and its running mean in the epoch."""

    def __init__(self, every: int) -> None:
        self._every = every

    def on_start(self, loop: Loop) -> None:
        self._epoch, self._sum, self._count = 0, 0.0, 0
        for record in loop.progress.losses():
            self._add(record)

    def on_step(self, loop: Loop, record: Record) -> None:
        step = record["step"]
        self._add(record)
        if step % self._every == 0 or step == loop.schedule.total_steps:
            say(f"epoch {self._epoch} step {step}: loss {record['loss']:.4f}, mean {self._sum / self._count:.4f}")

    def on_evaluation(self, loop: Loop, record: Record) -> None:
        best = " (the best so far)" if loop.progress.epochs_since_gain == 0 and not loop.keeps_last else ""
        say(f"epoch {record['epoch']} dev: {headline(record['dev'])}{best}")

    def _add(self, record: Record) -> None:
        if record["epoch"] != self._epoch:
            self._epoch, self._sum, self._count = record["epoch"], 0.0, 0
        self._sum += record["loss"]
        self._count += 1


class TimeMonitor(Callback):
    """Prints the time of an epoch and of a step. Epochs shorter than `every` steps share a line."""

    def __init__(self, every: int) -> None:
        self._every = every

    def on_start(self, loop: Loop) -> None:
        self._since, self._since_step = time.perf_counter(), loop.progress.step

    def on_step_done(self, loop: Loop) -> None:
        step = loop.progress.step
        steps = step - self._since_step
        if loop.at_end_of_epoch and (steps >= self._every or loop.finished):
            seconds = time.perf_counter() - self._since
            first, last = loop.batches.epoch(self._since_step + 1), loop.batches.epoch(step)
            epochs = f"epoch {last}" if first == last else f"epochs {first}-{last}"
            say(f"{epochs} time: {seconds:.1f} s, {1000 * seconds / steps:.1f} ms a step")
            self.on_start(loop)


class Summary(Callback):
    """Prints one line at the end, in place of the monitors' lines."""

    def on_start(self, loop: Loop) -> None:
        self._started = time.perf_counter()

    def on_exit(self, loop: Loop) -> None:
        if not loop.finished or not loop.progress.step:
            return
        progress, taken = loop.progress, tqdm.format_interval(time.perf_counter() - self._started)
        epochs = counted(loop.batches.epoch(progress.step), "epoch", "epochs")
        where = f"with {loop.backend.name} on {loop.backend.device} in {loop.backend.options.precision}"
        best = ""
        if progress.best_step and not loop.keeps_last:
            best = f" Dev was best after epoch {loop.batches.epoch(progress.best_step)}."
        say(f"Trained for {epochs} ({counted(progress.step, 'step', 'steps')}) in {taken}, {where}.{best}")


class ProgressBar(Callback):
    """Shows the steps done, the time left and the newest scores. Into a file it writes a line now and then."""

    def on_start(self, loop: Loop) -> None:
        total, done = loop.schedule.total_steps, loop.progress.step
        layout = "{l_bar}{bar}| step {n_fmt}/{total_fmt}, {elapsed} gone, {remaining} left{postfix}"
        self._bar = tqdm(total=total, initial=done, bar_format=layout, disable=not on_terminal(), leave=False)
        self._dev = ""
        self._started, self._first_step, self._next_line = time.perf_counter(), done, 0.0

    def on_step(self, loop: Loop, record: Record) -> None:
        self._bar.set_postfix_str(f"loss {record['loss']:.3f}{self._dev}", refresh=False)

    def on_evaluation(self, loop: Loop, record: Record) -> None:
        name = "dev" if loop.keeps_last else "best dev"
        self._dev = f", {name} {loop.progress.best_score:.3f}"

    def on_step_done(self, loop: Loop) -> None:
        step, total = loop.progress.step, loop.schedule.total_steps
        self._bar.total = total
        self._bar.update(step - self._bar.n)
        gone, taken = time.perf_counter() - self._started, step - self._first_step
        if self._bar.disable and taken >= 10 and gone >= self._next_line:
            say(f"step {step}/{total}, {tqdm.format_interval(gone / taken * (total - step))} left")
            self._next_line = gone + 60

    def on_exit(self, loop: Loop) -> None:
        self._bar.close()


class RemoveResults(Callback):
    """Removes the results of an earlier end of the run, which would not fit the weights to come."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def on_start(self, loop: Loop) -> None:
        if not loop.finished:
            self._folder.remove_results()


class History(Callback):
    """Writes a line of JSON for each step and each evaluation."""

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
    """Writes the history as scalars, for `--log-to tensorboard`."""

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


_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopOnSignal(Callback):
    """SIGTERM or Ctrl-C lets the step finish, saves, and stops every worker. A second Ctrl-C does not wait."""

    def __init__(self, save: Callable[[Loop], None]) -> None:
        self._save = save
        self._received: int | None = None
        self._earlier_handlers: dict[int, Any] = {}

    def on_start(self, loop: Loop) -> None:
        if threading.current_thread() is threading.main_thread():  # no other thread may set handlers
            heeded = [number for number in _SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
            self._earlier_handlers = {number: signal.signal(number, self._receive) for number in heeded}

    def on_step_done(self, loop: Loop) -> None:
        workers = loop.backend.workers
        votes = workers.all_reduce(np.array([number == self._received for number in _SIGNALS], np.int64))
        if votes.any():
            self._save(loop)
            workers.barrier()  # a launcher kills the other workers when one exits
            number = _SIGNALS[votes.argmax()]
            raise Interrupted(number, f"Stopped by {number.name} after step {loop.progress.step}, which is saved.")

    def on_exit(self, loop: Loop) -> None:
        for number, handler in self._earlier_handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if number == self._received == signal.SIGINT:
            raise Interrupted(number)
        self._received = number
