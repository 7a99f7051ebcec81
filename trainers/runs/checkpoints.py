"""All that a resume needs, in files that belong to no framework: checkpoints, and the outputs of finished folds."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file

from trainers.models.weights import averaged
from trainers.runs import saved_folder
from trainers.runs.manifest import MANIFEST, DamagedError, read_json, verify_checksums, write_arrays, write_checksums
from trainers.runs.migrations import FORMAT_VERSION
from trainers.storage import files
from trainers.utils.arrays import Array, Arrays
from trainers.utils.console import warn
from trainers.utils.errors import InputError

Record = dict[str, Any]
Pick = tuple[float, list[list[int]]]  # the score by which an epoch was picked, and its counts by label


@dataclass
class Progress:
    """All that training has done so far, beside the weights and the optimizer's state."""

    step: int = 0
    history: list[Record] = field(default_factory=list)
    best_step: int = 0
    best_score: float | None = None
    epochs_since_gain: int = 0
    stopped_early: bool = False
    last_step: int | None = None  # where a time limit has moved the end of the schedule
    timed_rows: int = 0
    timed_seconds: float = 0.0
    picks: list[Pick] = field(default_factory=list)  # see DevSet in engine/evaluation.py

    def losses(self) -> list[Record]:
        return [record for record in self.history if "loss" in record]

    @property
    def samples_per_second(self) -> float:
        return self.timed_rows / self.timed_seconds if self.timed_seconds else 0.0


# The two that mark a checkpoint are last.
CHECKPOINT_FILES = ("model.safetensors", "optimizer.safetensors", "best.safetensors", "progress.json", MANIFEST)


@dataclass(frozen=True)
class Checkpoint:
    progress: Progress
    weights: Arrays
    optimizer_state: Arrays
    # Kept here too, because best/ may hold a later step's weights than the checkpoint that is resumed.
    best_weights: Arrays | None


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def steps(self) -> list[int]:
        """Return the steps that have a checkpoint. A folder with only a user's files in it is none."""
        return list(filter(self._is_saved, self._numbers(r"checkpoint-([1-9][0-9]*)")))

    def path(self, step: int) -> Path:
        return self.folder / f"checkpoint-{step}"

    def save(self, checkpoint: Checkpoint) -> None:
        progress = checkpoint.progress
        with saved_folder.replacing(self.path(progress.step)) as folder:
            write_arrays(folder / "model.safetensors", checkpoint.weights)
            write_arrays(folder / "optimizer.safetensors", checkpoint.optimizer_state)
            if checkpoint.best_weights is not None and progress.best_step != progress.step:
                write_arrays(folder / "best.safetensors", checkpoint.best_weights)
            (folder / "progress.json").write_bytes(files.json_lines([vars(progress)]))
            write_checksums(folder, {})

    def keep_newest(self, count: int) -> None:
        for step in self.steps()[:-count]:
            self.remove(step)

    def remove_all(self) -> None:
        for step in self.steps():
            self.remove(step)

    def remove(self, step: int) -> None:
        if self.path(step).is_symlink():  # the user moved it somewhere to keep it
            return
        saved_folder.remove(self.path(step))
        if self._is_saved(step):
            self._set_aside(step, f"{self.path(step)} is damaged: its manifest did not list its files.")

    def recover(self) -> None:
        for step in self._numbers(r"\.checkpoint-([1-9][0-9]*)\.(?:partial|previous|removed)"):
            saved_folder.recover(self.path(step))

    def load(self, step: int) -> Checkpoint:
        folder = self.path(step)
        progress = Progress(**read_json(folder / "progress.json"))
        weights = load_file(folder / "model.safetensors")
        state, best = load_file(folder / "optimizer.safetensors"), None
        if progress.best_step:
            is_best = progress.best_step == progress.step
            best = averaged(weights, state) if is_best else load_file(folder / "best.safetensors")
        return Checkpoint(progress, weights, state, best)

    def newest_sound(self) -> int:
        """Return the step to resume from, or 0 if nothing was saved. Damaged checkpoints after it are set aside."""
        damaged: dict[int, DamagedError] = {}
        for step in reversed(self.steps()):
            try:
                verify_checksums(self.path(step))
            except DamagedError as error:
                damaged[step] = error
                continue
            # Left in place they would count as the newest, and sound ones would be deleted before them.
            for later, reason in damaged.items():
                self._set_aside(later, str(reason))
            return step
        if damaged:
            reasons = " ".join(map(str, damaged.values()))
            raise InputError(f"No checkpoint is sound. {reasons} Restore one, or start afresh with --overwrite.")
        return 0

    def _numbers(self, pattern: str) -> list[int]:
        matches = (re.fullmatch(pattern, path.name) for path in self.folder.glob("*"))
        return sorted({int(match[1]) for match in matches if match})

    def _is_saved(self, step: int) -> bool:
        return any((self.path(step) / name).is_file() for name in CHECKPOINT_FILES[-2:])

    def _set_aside(self, step: int, reason: str) -> None:
        path = self.path(step)
        aside = files.unused(path.with_name(f"damaged-{path.name}"))
        warn(f"{reason} It is passed over, and kept as {aside.name}.")
        if path.is_symlink():
            path.rename(aside)
            return
        aside.mkdir()
        for name in CHECKPOINT_FILES:
            if (path / name).is_file():
                (path / name).rename(aside / name)
        with contextlib.suppress(OSError):  # it holds other files
            path.rmdir()


class HeldOutFile:
    """The outputs of each finished fold, or a teacher's answers, in one file, by the name of their fit.

    `after_save` is called after each save. Without it, nothing is saved.
    """

    def __init__(self, path: Path, after_save: Callable[[], None] | None) -> None:
        self._path, self._after_save = path, after_save
        self._fits: dict[str, dict[str, Array]] = defaultdict(dict)
        try:
            for key, values in (load_file(path) if path.exists() else {}).items():
                fit, _, name = key.partition("/")
                self._fits[fit][name] = values
        except SafetensorError:
            warn(f"{path} is damaged, so what it held is computed again.")

    def __contains__(self, fit: str) -> bool:
        return fit in self._fits

    def __getitem__(self, fit: str) -> Arrays:
        return self._fits[fit]

    def __setitem__(self, fit: str, arrays: Arrays) -> None:
        self._fits[fit] = dict(arrays)
        if self._after_save:
            flat = {f"{each}/{name}": values for each, own in self._fits.items() for name, values in own.items()}
            with files.replacing_file(self._path) as partial:
                write_arrays(partial, flat, {"format_version": str(FORMAT_VERSION)})
            self._after_save()
