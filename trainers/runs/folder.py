"""A run's folder: whose it is, and whether a run may start or resume in it."""

import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from trainers.config.run import FolderConfig
from trainers.config.settings import flag
from trainers.runs import saved_folder
from trainers.runs.checkpoints import Record
from trainers.runs.layout import IDENTITY, REPLACEMENT, RunLayout
from trainers.runs.manifest import MANIFEST, DamagedError, is_sound, read_json, read_versioned
from trainers.runs.migrations import FORMAT_VERSION
from trainers.runs.saved_model import WEIGHTS
from trainers.storage import files
from trainers.storage.files import check_utf8
from trainers.utils.addresses import paths_of
from trainers.utils.errors import InputError, RecipeError, RunError

_LONGEST_NAME = "n" * 128


class RunFolder(RunLayout):
    place_flag = "--output-dir"

    def __str__(self) -> str:
        return str(self.path)

    def at_home(self) -> "RunFolder":
        """Return this folder, or for a replacement the folder of the run that it replaces."""
        return RunFolder(self.home)

    def replacement(self) -> "RunFolder":
        """Return the folder in which a run that overwrites this one is made."""
        return RunFolder(self.home / REPLACEMENT)

    def for_run(self, config: FolderConfig) -> "RunFolder":
        """Return the folder that a run with these settings writes to. It is a replacement if the run overwrites."""
        return self.replacement() if config.overwrite and self.holds_run() else self

    def holds_run(self) -> bool:
        return self.holds(self.identity)

    def holds(self, file: Path) -> bool:
        """Return whether one of the `plain_files` exists, here or in remote storage."""
        return file.exists()

    def restore(self) -> None:
        """Fetch the run from remote storage. A plain folder has none."""

    def publish(self) -> None:
        """Send the run's changes to remote storage. A plain folder has none."""

    def publish_file(self, file: Path) -> None:
        """Send one of the `plain_files` to remote storage."""

    def kept_identity(self) -> dict[str, Any] | None:
        """Return the run.json in remote storage, if there is one."""
        return None

    def saved_settings(self) -> dict[str, Any]:
        """Return the settings that alter the result, as the run in this folder began with them."""
        path = next(filter(Path.exists, (self._whole_replacement / IDENTITY, self.identity)), None)
        identity = read_versioned(path) if path else self.kept_identity()
        return (identity or {}).get("settings", {})

    def saved_config(self) -> dict[str, Any]:
        """Return all the settings of the run's last start, or nothing if its config.json is lost."""
        for path in (self._whole_replacement / self.config.name, self.config):
            with suppress(DamagedError):
                return read_json(path)
        return {}

    def target_precision(self) -> float | None:
        """Return the export's target precision, which may have been set after training, or else the run's."""
        with suppress(DamagedError):
            return cast(float | None, read_json(self.export / MANIFEST).get("abstention", {}).get("target_precision"))
        with suppress(DamagedError):
            return read_json(self.config).get("target_precision")
        return None

    def start_times(self) -> set[int]:
        """Return when the run and any replacement began. That tells them from a later run."""
        identities = (self.identity, self.path / REPLACEMENT / IDENTITY, self._whole_replacement / IDENTITY)
        return {path.stat().st_mtime_ns for path in identities if os.path.isfile(path)}  # noqa: PTH113 (never raises)

    def read_history(self) -> list[Record]:
        return [json.loads(line) for line in self.history.read_bytes().splitlines()]

    def is_finished(self) -> bool:
        """Return whether all the files that only training can write are whole."""
        try:
            read_json(self.metrics)
            self.read_history()
        except (DamagedError, FileNotFoundError, ValueError):
            return False
        return is_sound(self.best)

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
            with suppress(FileNotFoundError, NotADirectoryError):
                (self.path / _LONGEST_NAME).stat()  # raises if the run's deepest files would pass the system's limit
            present = [path.name for path in (self.identity, *self.contents()) if path.exists()]
        except OSError as error:
            raise InputError(f"--output-dir {self.path} cannot be used: {error.strerror}.") from None
        check_unclaimed(str(self.path), present, config, RunFolder.place_flag)

    def check_names(self, config: FolderConfig, featurizer_files: Sequence[str]) -> None:
        """Refuse a user's file where the run would put one of its own."""
        found = [path for path in self.plain_files() if path.is_symlink() or path.is_dir()]
        folders = [self.checkpoints.folder, *([self.tensorboard] if config.writes_events else [])]
        found += [path for path in folders if os.path.lexists(path) and not path.is_dir()]
        if not (self.history.exists() or self.review.exists() or self.checkpoints.steps()):  # so it has no results
            found += [path for path in (self.metrics, self.plot, self.report) if path.is_file()]
        if config.writes_suspects and not self.holds_suspects() and os.path.lexists(self.suspects):
            found.append(self.suspects)
        if not config.resumes:  # a link is not followed to remove a checkpoint, and must not pass for the new run's
            found += filter(Path.is_symlink, map(self.checkpoints.path, self.checkpoints.steps()))
        found += saved_folder.in_the_way(self.best, [WEIGHTS, *featurizer_files])
        refuse_in_the_way(found)
        named = {path for value in config.to_json().values() for path in paths_of(value)} if config.overwrite else ()
        if inputs := [path for path in self.plain_files() if str(path) in named]:
            raise InputError(f"{inputs[0]} is an input, and --overwrite would remove it. Copy it, and give the copy.")

    def check_export_names(self, exported: Collection[str]) -> None:
        if exported:
            refuse_in_the_way(saved_folder.in_the_way(self.export, exported))

    def check_outside(self, source: str) -> None:
        """Refuse to start from what the run would write over."""
        path, home = Path(source).expanduser(), RunLayout(self.home)
        written = [*home.contents(), home.path / REPLACEMENT]
        if path.exists() and any(path.resolve().is_relative_to(each.resolve()) for each in written):
            raise InputError(f"{source} lies in {self.at_home()}, and would be overwritten. Give another --output-dir.")

    def lock(self) -> AbstractContextManager[object]:
        """Take the lock, which a run shares with its replacement."""
        return files.acquire_lock(
            self.home / ".lock", f"Another process is working in {self.home}. Wait for it, or stop it."
        )

    @contextmanager
    def writing(self, config: FolderConfig) -> Iterator[None]:
        """Within the block, a failure says what is kept and how to go on."""
        try:
            yield
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not str(error.filename).startswith(str(self.home)):
                cause, remedy = f"{error}.", "Fix that"
            else:
                cause, remedy = f"Could not write the run in {self.path}: {error}.", "Make room or fix the disk"
            has_started = self.identity.exists() or RunLayout(self.home)._whole_replacement.exists()
            how = " with --resume" if "resume" in config.names() and has_started else ""
            raise RunError(f"{cause} What was saved before is whole. {remedy}, then run again{how}.") from error

    @contextmanager
    def keeping_earlier_run(self) -> Iterator[None]:
        """Within the block, a replacement's failure says that the earlier run is as it was."""
        try:
            yield
        except RecipeError as error:
            if self.is_replacement:
                new = f" The new one is in {self}." if self.identity.exists() else ""
                resume = " --resume finishes it, also with other export settings." if self.metrics.exists() else ""
                note = f"The earlier run in {self.at_home()} is kept.{new}{resume}"
                # A command to paste must stay alone on the last line.
                error.args = (f"{note}\n{error}" if "\n" in str(error) else f"{error} {note}",)
            raise

    @contextmanager
    def claim(self, recipe: str, config: FolderConfig, fingerprints: Mapping[str, str]) -> Iterator[None]:
        """Hold the folder for a run that starts or resumes."""
        home = self.at_home()
        home.path.mkdir(parents=True, exist_ok=True)
        with self.lock():
            home.check_free(config)  # again, now that no one else can get in
            home.recover()
            settings, identity = config.to_json(), identity_of(recipe, config, fingerprints)
            if config.resumes and self.identity.exists():
                self.check_same(read_versioned(self.identity), identity)
                self.recover()
            else:
                if self.path != home.for_run(config).path:
                    raise InputError(f"Another process has changed {home} meanwhile. Run the command again.")
                home.discard_replacement()
                if self.is_replacement:
                    home.start_replacement()
                files.replace_file(self.identity, files.json_file({"format_version": FORMAT_VERSION, **identity}))
            # These two are orders, not settings: repeating the run must not overwrite it.
            orders = dict.fromkeys(settings.keys() & {"resume", "overwrite"}, False)
            # A setting without a flag is for this run alone, and run.json has it.
            with_flag = {name: value for name, value in settings.items() if config.rule(name).has_flag}
            files.replace_file(self.config, files.json_file(with_flag | orders))
            yield

    def put_in_place(self) -> "RunFolder":
        """Publish a finished run, move a replacement into the earlier run's place, and return the final folder.

        The caller must hold the lock.
        """
        self.publish()
        if not self.is_replacement:
            return self
        home = self.at_home()
        home.accept_replacement()
        return home

    def check_same(self, then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
        """Refuse to resume if the run's identity `now` differs from the saved one, in anything that is on record."""
        way_back = f" To resume the earlier run instead, delete {self}." if self.is_replacement else ""
        if then.get("recipe") != now["recipe"]:
            raise InputError(
                f"{self} holds a run of {then.get('recipe')}, not of {now['recipe']}. "
                f"Give another {self.place_flag}.{way_back}"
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
                f"or start a new one in another {self.place_flag}.{way_back}"
            )


def refuse_in_the_way(paths: Sequence[object]) -> None:
    if paths:
        named = ", ".join(map(str, paths[:3])) + (f" and {len(paths) - 3} more" if len(paths) > 3 else "")
        raise InputError(
            f"The run has no record of writing {named}, and would have to replace {'them' if paths[1:] else 'it'}. "
            f"Move or rename {'them' if paths[1:] else 'it'} first."
        )


def best_of(given: str | Path) -> Path:
    """Return the folder of the weights that `--init-from` names: a run's best/, or that folder itself."""
    run = RunFolder(given)
    return run.path if run.path.name == run.best.name and not run.identity.exists() else run.best


def identity_of(recipe: str, config: FolderConfig, fingerprints: Mapping[str, str]) -> dict[str, Any]:
    """Return all that a resume must find unchanged."""
    decisive = {name: value for name, value in config.to_json().items() if config.rule(name).alters_result}
    absent = dict.fromkeys(("dev data", "test data", "unlabelled data", "teacher"))  # what comes or goes is a change
    return {"recipe": recipe, "settings": decisive, "fingerprints": {**absent, **fingerprints}}


def check_unclaimed(place: str, present: Collection[str], config: FolderConfig, place_flag: str) -> None:
    """Refuse a place that is in use. `present` names those of a run's files and folders that it holds."""
    if IDENTITY in present:
        if not config.resumes and not config.overwrite:
            first = "Continue it with --resume, replace" if "resume" in config.names() else "Replace"
            raise InputError(f"{place} already holds a run. {first} it with --overwrite, or give another {place_flag}.")
    elif present:
        raise InputError(
            f"{place} already holds {', '.join(sorted(present))} but no {IDENTITY}, so it is not a run that --resume "
            f"or --overwrite may touch. Give another {place_flag}."
        )
