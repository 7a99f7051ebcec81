"""A run's files: where they lie, how they are removed, and how those of a new run take their place.

A run that overwrites another is made in the subfolder `.replacement`. Once it is whole, that is renamed to
`.replacement.whole`, and only then is the old run touched. `recover` finishes the move from any point.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from trainers.runs import saved_folder
from trainers.runs.checkpoints import Checkpoints
from trainers.runs.manifest import DamagedError, holds_manifest, read_json
from trainers.storage import files
from trainers.tasks.rules.rules import RULES_FILE

IDENTITY = "run.json"
REPLACEMENT = ".replacement"
# Every TensorBoard writer names its files alike. Only a run's own begin with this tag and a tensor.
EVENT_FILE = re.compile(r"events\.out\.tfevents\.[0-9]{10}\.[^/]+\.[0-9]+\.[0-9]+")
_FIRST_VALUE = b"\x0a\x0atrain/loss\x42"


class RunLayout:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.is_replacement = self.path.name == REPLACEMENT
        self.home = self.path.parent if self.is_replacement else self.path  # where the run lies in the end
        self.identity = self.path / IDENTITY
        self.config = self.path / "config.json"
        self.metrics = self.path / "metrics.json"
        self.history = self.path / "history.jsonl"
        self.plot = self.path / "loss.png"
        self.review = self.path / "review.json"
        self.report = self.path / "report.html"
        self.tensorboard = self.path / "tensorboard"
        self.examples = self.path / "examples.json"
        self.held_out = self.path / "held_out.safetensors"
        self.outcomes = self.path / "outcomes.safetensors"
        self.learnt = self.path / "learnt.safetensors"
        self.rules = self.path / RULES_FILE
        self.suspects = self.path / "suspects.csv"
        self.best = self.path / "best"
        self.export = self.path / "export"
        self.checkpoints = Checkpoints(self.path / "checkpoints")
        self._whole_replacement = self.path / f"{REPLACEMENT}.whole"

    def plain_files(self) -> list[Path]:
        """Return the run's files that lie directly in its folder."""
        return [
            self.identity,
            self.config,
            self.history,
            self.review,
            self.metrics,
            self.plot,
            self.report,
            self.examples,
            self.held_out,
            self.outcomes,
            self.learnt,
            self.rules,
            *[self.suspects] * self.holds_suspects(),
        ]

    def contents(self) -> list[Path]:
        """Return all the files and folders that a run writes, except run.json."""
        return [*self.plain_files()[1:], self.best, self.export, self.checkpoints.folder, self.tensorboard]

    def holds_suspects(self) -> bool:
        """Return whether suspects.csv belongs to the run. Otherwise a file of that name is the user's."""
        try:
            return lists_suspects(read_json(self.identity))
        except (DamagedError, OSError):
            return False

    def recover(self) -> None:
        """Tidy up after a process that was killed while it wrote here."""
        for path in self.plain_files():
            files.discard_partials(path)
        for path in (self.best, self.export):
            saved_folder.recover(path)
        self.checkpoints.recover()
        if self._whole_replacement.is_dir():
            self._move_in(RunLayout(self._whole_replacement))

    def remove_results(self) -> None:
        """Remove all that is written after training."""
        self._remove_scores()
        saved_folder.remove(self.export)

    def start_replacement(self) -> None:
        """Make the replacement's folder. Its checkpoints go to the disk that holds this run's."""
        new, checkpoints = RunLayout(self.path / REPLACEMENT), self.checkpoints.folder
        new.path.mkdir(exist_ok=True)
        if checkpoints.is_symlink() or os.path.ismount(checkpoints):
            (checkpoints / REPLACEMENT).mkdir(exist_ok=True)
            new.checkpoints.folder.symlink_to(Path("..", checkpoints.name, REPLACEMENT), target_is_directory=True)

    def discard_replacement(self) -> None:
        new = RunLayout(self.path / REPLACEMENT)
        if new.path.is_dir():
            new.recover()
            new._remove_all_but_export()
            saved_folder.remove(new.export)
            new.identity.unlink(missing_ok=True)
        self._remove_linked_checkpoints(new)
        with suppress(OSError):  # it is absent, or holds other files
            new.path.rmdir()

    def accept_replacement(self) -> None:
        """Move the replacement, which must be whole, into the place of this run."""
        (self.path / REPLACEMENT).rename(self._whole_replacement)
        files.sync(self.path)
        self._move_in(RunLayout(self._whole_replacement))

    def _move_in(self, new: "RunLayout") -> None:
        """Move in the files of `new`. Any step may be repeated, and the old export works until it is replaced."""
        if new.identity.exists():  # so all that is here is still the old run's
            self._remove_all_but_export()
            if not holds_manifest(new.export):
                saved_folder.remove(self.export)
            files.sync(self.path)
            new.identity.replace(self.identity)
        saved_folder.move(new.export, self.export)
        for path in self.plain_files():
            if path != self.metrics:
                saved_folder.merge(new.path / path.name, path)
        for step in new.checkpoints.steps():
            self.checkpoints.folder.mkdir(exist_ok=True)
            saved_folder.move(new.checkpoints.path(step), self.checkpoints.path(step))
        self._remove_linked_checkpoints(new)
        for file in own_event_files(new.tensorboard):
            self.tensorboard.mkdir(exist_ok=True)
            shutil.move(file, self.tensorboard / file.name)  # perhaps to another disk
        new._remove_empty_folders()
        saved_folder.move(new.best, self.best)
        saved_folder.merge(new.path, self.path.resolve())  # metrics.json, and whatever a user put there
        files.sync(self.path)

    def _remove_scores(self) -> None:
        """Remove the scores and the report. metrics.json goes first, since it marks the run as finished."""
        if not self.review.exists() and not self.metrics.exists():  # it never came as far as writing these
            for path in filter(Path.exists, (self.plot, self.examples, self.report)):
                saved_folder.back_up(path, path)
        for path in (self.metrics, self.plot, self.examples, self.report, *[self.suspects] * self.holds_suspects()):
            path.unlink(missing_ok=True)

    def _remove_all_but_export(self) -> None:
        """Remove all but the export and run.json, which says whose the files are."""
        self._remove_scores()
        self.checkpoints.remove_all()
        saved_folder.remove(self.best)
        remove_events(self.tensorboard)
        for path in (self.review, self.outcomes, self.history, self.held_out, self.learnt, self.rules, self.config):
            path.unlink(missing_ok=True)
        self._remove_empty_folders()

    def _remove_empty_folders(self) -> None:
        for path in (self.checkpoints.folder, self.tensorboard):
            with suppress(OSError):  # it is absent, or a link, or holds other files
                path.rmdir()

    def _remove_linked_checkpoints(self, new: "RunLayout") -> None:
        """Undo the link of `start_replacement`. Its target may have outlived a replacement that a user deleted."""
        if new.checkpoints.folder.is_symlink():
            new.checkpoints.folder.unlink()
        linked = Checkpoints(self.checkpoints.folder / REPLACEMENT)
        if linked.folder.is_dir():
            linked.remove_all()
            with suppress(OSError):  # it holds other files
                linked.folder.rmdir()


def lists_suspects(identity: dict[str, Any]) -> bool:
    """Return whether the run with this run.json writes suspects.csv."""
    settings = identity.get("settings", {})
    return bool(settings.get("folds") or settings.get("lists_suspects"))


def is_own_event_file(path: Path) -> bool:
    """Return whether a run wrote this TensorBoard file, and not a writer of the user's."""
    if not EVENT_FILE.fullmatch(path.name) or path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return _FIRST_VALUE in file.read(256)


def own_event_files(folder: Path) -> list[Path]:
    return list(filter(is_own_event_file, folder.glob("*")))


def remove_events(folder: Path) -> None:
    for file in own_event_files(folder):
        file.unlink()
