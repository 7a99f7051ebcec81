"""What a run says while it trains."""

import time

from tqdm import tqdm

from trainers.engine.loop import Callback, Loop
from trainers.runs.progress import Record
from trainers.tasks.scoring import headline
from trainers.tasks.task import counted
from trainers.utils.console import on_terminal, say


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
        best = " (the best so far)" if loop.progress.epochs_since_gain == 0 else ""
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
    """One line at the end, in place of the monitors' lines."""

    def on_start(self, loop: Loop) -> None:
        self._started = time.perf_counter()

    def on_exit(self, loop: Loop) -> None:
        if not loop.finished:
            return
        progress, taken = loop.progress, tqdm.format_interval(time.perf_counter() - self._started)
        epochs = counted(loop.batches.epoch(progress.step), "epoch", "epochs")
        where = f"with {loop.backend.name} on {loop.backend.device} in {loop.backend.options.precision}"
        best = f" Dev was best after epoch {loop.batches.epoch(progress.best_step)}." if progress.best_step else ""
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
        self._dev = f", best dev {loop.progress.best_score:.3f}"

    def on_step_done(self, loop: Loop) -> None:
        self._bar.update(loop.progress.step - self._bar.n)
        step, total = loop.progress.step, loop.schedule.total_steps
        gone, taken = time.perf_counter() - self._started, step - self._first_step
        if self._bar.disable and taken >= 10 and gone >= self._next_line:
            say(f"step {step}/{total}, {tqdm.format_interval(gone / taken * (total - step))} left")
            self._next_line = gone + 60

    def on_exit(self, loop: Loop) -> None:
        self._bar.close()
