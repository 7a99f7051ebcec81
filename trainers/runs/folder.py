"""A run's folder: whose it is, and whether a run may start or resume in it."""

import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from trainers.config.run import FolderConfig
from trainers.config.settings import flag
from trainers.runs import saved_folder
from trainers.runs.checkpoints import Checkpoints
from trainers.runs.events import remove_events
from trainers.runs.manifest import DamagedError, is_sound, read_json, read_versioned
from trainers.runs.migrations import FORMAT_VERSION
from trainers.runs.progress import Record
from trainers.storage import files
from trainers.storage.paths import check_utf8
from trainers.utils.errors import InputError, RunError

IDENTITY = "run.json"
BEST_FILES = ("model.safetensors", "tokenizer.json")
_LONGEST_NAME = "n" * 128


class RunFolder:
    place_flag = "--output-dir"

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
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
        self.suspects = self.path / "suspects.csv"
        self.best = self.path / "best"
        self.export = self.path / "export"
        self.checkpoints = Checkpoints(self.path / "checkpoints")

    def __str__(self) -> str:
        return str(self.path)

    def holds_run(self) -> bool:
        return self.holds(self.identity)

    def holds(self, file: Path) -> bool:
        """Whether one of its `plain_files` is there, here or where else the run is kept."""
        return file.exists()

    def restore(self) -> None:
        """Fetch the run from where else it is kept. A plain folder is kept nowhere else."""

    def publish(self) -> None:
        """Bring up to date where else the run is kept."""

    def publish_file(self, file: Path) -> None:
        """The same for one of its `plain_files` alone."""

    def kept_identity(self) -> dict[str, Any] | None:
        """That of the run where else it is kept, if there is one."""
        return None

    def saved_settings(self) -> dict[str, Any]:
        """Those that alter the result, as the run in this folder was started with."""
        identity = read_versioned(self.identity) if self.identity.exists() else self.kept_identity()
        return (identity or {}).get("settings", {})

    def read_history(self) -> list[Record]:
        return [json.loads(line) for line in self.history.read_bytes().splitlines()]

    def is_finished(self) -> bool:
        """Whether training left all that only it can write."""
        try:
            read_json(self.metrics)
            self.read_history()
        except (DamagedError, FileNotFoundError, ValueError):
            return False
        return is_sound(self.best)

    def holds_suspects(self) -> bool:
        """Whether suspects.csv is the run's to write. Without --folds, a file of that name is the user's."""
        try:
            return bool(read_json(self.identity).get("settings", {}).get("folds"))
        except (DamagedError, OSError):
            return False

    def unfinished_warning(self) -> str | None:
        if not self.metrics.exists() and (self.history.exists() or self.checkpoints.steps()):
            return f"The run in {self} has not finished, so these are its best weights so far. --resume finishes it."
        return None

    def check_free(self, config: FolderConfig) -> None:
        """Refuse to write over anything unasked. It changes nothing."""
        check_utf8(self.path)
        nearest = next(path for path in (self.path, *self.path.parents) if os.path.lexists(path))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"--output-dir {self.path}: {nearest} is not a folder that can be written to.")
        try:
            (self.path / _LONGEST_NAME).exists()  # raises if the run's deepest files would pass the system's limit
            present = [path.name for path in (self.identity, *self.contents()) if path.exists()]
        except OSError as error:
            raise InputError(f"--output-dir {self.path} cannot be used: {error.strerror}.") from None
        check_unclaimed(str(self.path), present, config, RunFolder.place_flag)

    def check_names(self, config: FolderConfig, *, has_tokenizer: bool) -> None:
        """Refuse a user's file where the run would put one of its own."""
        found = [path for path in self.plain_files() if path.is_symlink() or path.is_dir()]
        folders = [self.checkpoints.folder, *([self.tensorboard] if getattr(config, "log_to", None) else [])]
        found += [path for path in folders if os.path.lexists(path) and not path.is_dir()]
        if not (self.history.exists() or self.review.exists() or self.checkpoints.steps()):  # so it has no results
            found += [path for path in (self.metrics, self.plot, self.report) if path.is_file()]
        if getattr(config, "folds", None) and not self.holds_suspects() and os.path.lexists(self.suspects):
            found.append(self.suspects)
        if not config.resumes:  # a link is not followed to remove a checkpoint, and must not pass for the new run's
            found += filter(Path.is_symlink, map(self.checkpoints.path, self.checkpoints.steps()))
        found += saved_folder.in_the_way(self.best, BEST_FILES if has_tokenizer else BEST_FILES[:1])
        refuse_in_the_way(found)

    def check_export_names(self, exported: Collection[str]) -> None:
        if exported:
            refuse_in_the_way(saved_folder.in_the_way(self.export, exported))

    def check_outside(self, source: str) -> None:
        """Refuse to start from what the run would write over."""
        path = Path(source).expanduser()
        if path.exists() and any(path.resolve().is_relative_to(each.resolve()) for each in self.contents()):
            raise InputError(f"{source} lies in {self}, and would be overwritten. Give another --output-dir.")

    def lock(self) -> AbstractContextManager[object]:
        """The lock is the system's, so it ends with the process."""
        try:
            return FileLock(self.path / ".lock", timeout=0).acquire()
        except Timeout:
            raise InputError(f"Another process is working in {self.path}. Wait for it, or stop it.") from None

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not str(error.filename).startswith(str(self.path)):
                raise RunError(f"{error}. What was saved in {self.path} is whole, and --resume goes on.") from error
            raise RunError(
                f"Could not write the run in {self.path}: {error}. What was saved before is whole. "
                "Make room or fix the disk, then run again with --resume."
            ) from error

    @contextmanager
    def claim(self, recipe: str, config: FolderConfig, fingerprints: Mapping[str, str]) -> Iterator[None]:
        """Hold the folder for a run that starts or resumes."""
        self.path.mkdir(parents=True, exist_ok=True)
        with self.lock():
            self.check_free(config)  # again, now that no one else can get in
            settings = config.to_json()
            identity = identity_of(recipe, config, fingerprints)
            resuming = config.resumes and self.identity.exists()
            if resuming:
                self.check_same(read_versioned(self.identity), identity)
            self.recover()
            if not resuming:
                self._remove_run()
                files.replace_file(self.identity, files.json_file({"format_version": FORMAT_VERSION, **identity}))
            # These two are orders, not settings: repeating the run must not overwrite it.
            orders = dict.fromkeys(settings.keys() & {"resume", "overwrite"}, False)
            files.replace_file(self.config, files.json_file(settings | orders))
            yield

    def recover(self) -> None:
        """Tidy up after a process that was killed while it wrote here."""
        for path in self.plain_files():
            with suppress(OSError):
                files.aside(path, "partial").unlink()
        for path in (self.best, self.export):
            saved_folder.recover(path)
        self.checkpoints.recover()

    def remove_results(self) -> None:
        """All that is written once training has ended. First goes metrics.json, which marks the run as finished."""
        if not self.review.exists() and not self.metrics.exists():  # it never came as far as writing these
            for path in filter(Path.exists, (self.plot, self.examples, self.report)):
                saved_folder.back_up(path, path)
        for path in (self.metrics, self.plot, self.examples, self.report, *[self.suspects] * self.holds_suspects()):
            path.unlink(missing_ok=True)
        saved_folder.remove(self.export)

    def _remove_run(self) -> None:
        self.remove_results()
        for step in self.checkpoints.steps():
            self.checkpoints.remove(step)
        saved_folder.remove(self.best)
        remove_events(self.tensorboard)
        for path in (self.review, self.history, self.held_out, self.config):
            path.unlink(missing_ok=True)
        for path in (self.checkpoints.folder, self.tensorboard):
            with suppress(OSError):  # it is absent, or a link, or holds other files
                path.rmdir()

    def plain_files(self) -> list[Path]:
        """Those that lie in the run's folder itself."""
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
            *[self.suspects] * self.holds_suspects(),
        ]

    def contents(self) -> list[Path]:
        """All that a run writes, besides its identity."""
        return [*self.plain_files()[1:], self.best, self.export, self.checkpoints.folder, self.tensorboard]

    def check_same(self, then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
        """Refuse to resume a run as another. Both are identities.

        A setting or a fingerprint that the run's release did not have yet is no change.
        """
        if then.get("recipe") != now["recipe"]:
            raise InputError(
                f"{self} holds a run of {then.get('recipe')}, not of {now['recipe']}. Give another {self.place_flag}."
            )
        changes = [
            f"{flag(name)} was {then['settings'][name]} and is now {value}"
            for name, value in now["settings"].items()
            if then["settings"].get(name, value) != value
        ]
        # A changed seed changes the splits too, and is the better thing to name.
        changes = changes or [
            f"the {name} has changed"
            for name, value in now["fingerprints"].items()
            if then["fingerprints"].get(name, value) != value
        ]
        if changes:
            raise InputError(
                f"Cannot resume {self}: {'; '.join(changes)}. Go back to what the run had, "
                f"or start a new one in another {self.place_flag}."
            )


def refuse_in_the_way(paths: Sequence[object]) -> None:
    if paths:
        named = ", ".join(map(str, paths[:3])) + (f" and {len(paths) - 3} more" if len(paths) > 3 else "")
        raise InputError(
            f"The run has no record of writing {named}, and would have to replace {'them' if paths[1:] else 'it'}. "
            f"Move or rename {'them' if paths[1:] else 'it'} first."
        )


def best_of(given: str | Path) -> Path:
    """The weights that `--init-from` names: a run's best/, or that folder alone."""
    run = RunFolder(given)
    return run.path if run.path.name == run.best.name and not run.identity.exists() else run.best


def identity_of(recipe: str, config: FolderConfig, fingerprints: Mapping[str, str]) -> dict[str, Any]:
    """All that a resume must find unchanged."""
    decisive = {name: value for name, value in config.to_json().items() if config.rule(name).alters_result}
    absent = dict.fromkeys(("dev data", "test data", "unlabelled data", "teacher"))  # what comes or goes is a change
    return {"recipe": recipe, "settings": decisive, "fingerprints": {**absent, **fingerprints}}


def check_unclaimed(place: str, present: Collection[str], config: FolderConfig, place_flag: str) -> None:
    """`present` names those of a run's files and folders that the place holds."""
    if IDENTITY in present:
        if not config.resumes and not config.overwrite:
            first = "Continue it with --resume, replace" if "resume" in config.names() else "Replace"
            raise InputError(f"{place} already holds a run. {first} it with --overwrite, or give another {place_flag}.")
    elif present:
        raise InputError(
            f"{place} already holds {', '.join(sorted(present))} but no {IDENTITY}, so it is not a run that --resume "
            f"or --overwrite may touch. Give another {place_flag}."
        )
