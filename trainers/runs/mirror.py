"""A run's folder that is kept in object storage too, so that the run outlives its machine.

Storage has no rename. So a folder's manifest is written after its files and removed before them, and a checkpoint
without one does not count. A run that overwrites another is sent to `.replacement`, and once it is whole, again
to its place.
"""

import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from trainers.config.run import FolderConfig
from trainers.runs import saved_folder
from trainers.runs.checkpoints import CHECKPOINT_FILES
from trainers.runs.folder import RunFolder, check_unclaimed, refuse_in_the_way
from trainers.runs.layout import EVENT_FILE, IDENTITY, REPLACEMENT, is_own_event_file, lists_suspects, own_event_files
from trainers.runs.manifest import MANIFEST, holds_manifest, listed_files, read_json, read_versioned
from trainers.runs.saved_model import WEIGHTS
from trainers.storage.remote import Store, download
from trainers.tasks.registry import FEATURIZERS
from trainers.utils.addresses import Address
from trainers.utils.console import join_command, say
from trainers.utils.errors import InputError, RunError

_IN_CHECKPOINT = re.compile(r"checkpoints/checkpoint-([1-9][0-9]*)/(.+)")
_BEST_FILES = {WEIGHTS, MANIFEST, *(name for each in FEATURIZERS.values() for name in each.file_names)}
_EXPORT_MANIFEST = f"export/{MANIFEST}"
_MOVING = f"{REPLACEMENT}.moving"  # it stands in storage while a replacement is being sent to its place


class MirroredFolder(RunFolder):
    """Only a run's own files are sent or removed. Whatever else lies on either side is left alone."""

    place_flag = "--train_url"

    def __init__(self, path: str | Path, remote_home: Address, store: Store) -> None:
        super().__init__(path)
        self._remote_home, self._store = remote_home, store
        self._remote = remote_home / REPLACEMENT if self.is_replacement else remote_home
        self._sent: dict[str, tuple[int, ...]] = {}  # the state in which each file was last the same on both sides
        self._own: set[str] = set()  # what was found to be the run's in storage, and may outlast its manifest there

    def __str__(self) -> str:
        return str(self._remote)

    def at_home(self) -> "MirroredFolder":
        return MirroredFolder(self.home, self._remote_home, self._store)

    def replacement(self) -> "MirroredFolder":
        return MirroredFolder(self.home / REPLACEMENT, self._remote_home, self._store)

    def holds(self, file: Path) -> bool:
        return super().holds(file) or file.name in self._store.names(self._remote)

    def check_free(self, config: FolderConfig) -> None:
        super().check_free(config)
        tops = {name.partition("/")[0] for name in self._store.names(self._remote)}
        if _MOVING in tops and REPLACEMENT in tops and not config.resumes:
            raise InputError(
                f"{self.replacement()} holds a finished run that was stopped on its way to {self}. "
                "Finish that with --resume first, or give another --train_url."
            )
        present = tops & {path.name for path in (self.identity, *self.contents())}
        check_unclaimed(str(self._remote), present, config, self.place_flag)

    def check_export_names(self, exported: Collection[str]) -> None:
        super().check_export_names(exported)
        # Without a manifest, such names are those of an upload that was cut short.
        if exported and _EXPORT_MANIFEST in (there := set(self._store.names(self._remote))):
            taken = there.intersection(f"export/{name}" for name in exported).difference(self._remote_names())
            refuse_in_the_way([self._remote / name for name in sorted(taken)])

    def kept_identity(self) -> dict[str, Any] | None:
        if IDENTITY not in self._store.names(self._remote):
            return None
        with tempfile.TemporaryDirectory() as folder:
            try:
                return read_versioned(download(self._store, self._remote / IDENTITY, Path(folder), IDENTITY))
            except InputError as error:
                raise InputError(
                    f"{str(error).replace(folder, str(self))} For a new run, give another --train_url."
                ) from None

    def saved_config(self) -> dict[str, Any]:
        if self.config.exists() or self.config.name not in self._store.names(self._remote):
            return super().saved_config()
        with tempfile.TemporaryDirectory() as folder:
            return read_json(download(self._store, self._remote / self.config.name, Path(folder), self.config.name))

    def restore(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.home / ".restoring"):  # the workers of one machine may share the folder
            names = self._remote_names()
            if IDENTITY not in names:
                return
            if self.identity.exists():
                self._check_same_run()
                if max(_whole_steps(self._local_names()), default=0) >= max(_whole_steps(names), default=0):
                    return
            say(f"Restoring the run from {self._remote}.")
            # The newest checkpoint is last, so a restore that is cut short is done again.
            saved = [name.rpartition("/")[0] for name in names if name == _marker(name)]
            with self.lock():
                for name in sorted(names, key=_order):
                    if "/" not in name or name.startswith(f"{self.tensorboard.name}/"):
                        self._sent[name] = _state(download(self._store, self._remote / name, self.path, name))
                for folder in sorted(saved, key=lambda folder: _step(f"{folder}/{MANIFEST}")):
                    self._restore_folder(folder, [name for name in names if name.startswith(f"{folder}/")])

    def _restore_folder(self, folder: str, names: Iterable[str]) -> None:
        with saved_folder.replacing(self.path / folder) as new:
            for name in names:
                file = download(self._store, self._remote / name, new, name.removeprefix(f"{folder}/"))
                self._sent[name] = _state(file)

    @contextmanager
    def claim(self, recipe: str, config: FolderConfig, fingerprints: Mapping[str, str]) -> Iterator[None]:
        with super().claim(recipe, config, fingerprints):
            self.publish()  # a bucket that cannot be written to is found out before training
            yield

    def publish(self) -> None:
        with self._advising():
            self._send(lambda name: True)

    def publish_file(self, file: Path) -> None:
        self._store.put(file, self._remote / file.name)

    def discard_replacement(self) -> None:
        """Remove it here and in storage. There its run.json goes first, so that no resume takes up the rest."""
        replacement = self.replacement()
        for name in sorted(replacement._remote_names(), key=_order):
            self._store.remove(replacement._remote / name)
        super().discard_replacement()

    def accept_replacement(self) -> None:
        """Move it into place here and in storage. Its whole copy in storage stays until that is done."""
        super().accept_replacement()
        with self._advising():
            self._store.put(self.identity, self._remote / _MOVING)
            self._send(lambda name: name.startswith("export/"))  # first, so that it is away for the shortest time
            # An old checkpoint must never stand beside the new run.json.
            self._remove(name for name in self._remote_names() if name != IDENTITY and name not in self._sent)
            self._send(lambda name: True)
            self._store.remove(self._remote / _MOVING)
            self.discard_replacement()

    def _send(self, is_wanted: Callable[[str], bool]) -> None:
        there = set(filter(is_wanted, self._remote_names()))
        here = {name: _state(self.path / name) for name in filter(is_wanted, self._local_names())}
        changed = {name for name, state in here.items() if name not in there or self._sent.get(name) != state}
        markers = set(map(_marker, changed)) & here.keys()
        self._remove(markers & there)
        for name in sorted(changed | markers, key=_order):
            self._store.put(self.path / name, self._remote / name)
            self._sent[name] = here[name]
            self._own.add(name)
        self._remove(there - here.keys())  # last: an old checkpoint goes only once the new one is whole

    @contextmanager
    def _advising(self) -> Iterator[None]:
        try:
            yield
        except RunError as error:
            flags = join_command(["--output-dir", str(self.home), "--train_url", str(self._remote_home), "--resume"])
            raise RunError(
                f"{error} The run's files are kept in {self.path}. To send them and go on, run again with {flags}."
            ) from error

    def _remove(self, names: Iterable[str]) -> None:
        for name in sorted(names, key=_order, reverse=True):
            self._store.remove(self._remote / name)

    def _remote_names(self) -> list[str]:
        """Return the run's own files in storage. best/ and checkpoints go by name, as an upload may lack a manifest."""
        names = self._store.names(self._remote)
        fixed = {*(path.name for path in self.plain_files()), *(f"best/{name}" for name in _BEST_FILES)}
        if self.suspects.name in names and lists_suspects(self.kept_identity() or {}):
            fixed.add(self.suspects.name)
        with tempfile.TemporaryDirectory() as scratch:
            for name in set(names) - self._own:
                folder, _, file = name.rpartition("/")
                fetch = partial(download, self._store, self._remote / name, Path(scratch), file)
                if name == _EXPORT_MANIFEST:
                    self._own |= {name, *(f"export/{each}" for each in listed_files(fetch().parent))}
                elif folder == self.tensorboard.name:
                    self._own |= {name} if EVENT_FILE.fullmatch(file) and is_own_event_file(fetch()) else set()
        return [name for name in names if name in fixed or name in self._own or _step(name)]

    def _local_names(self) -> list[str]:
        saved = filter(holds_manifest, (self.best, self.export, *map(self.checkpoints.path, self.checkpoints.steps())))
        listed = (folder / name for folder in saved for name in (*listed_files(folder), MANIFEST))
        paths = (*self.plain_files(), *listed, *own_event_files(self.tensorboard))
        return [path.relative_to(self.path).as_posix() for path in paths if path.is_file()]

    def _check_same_run(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            theirs = download(self._store, self._remote / IDENTITY, Path(folder), IDENTITY).read_bytes()
        if theirs != self.identity.read_bytes():
            raise InputError(f"{self.path} and {self._remote} hold different runs. Change --output-dir or --train_url.")


def _state(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _marker(name: str) -> str:
    """Return the name of the manifest that would list this file."""
    return "/".join([*name.split("/")[: 2 if _step(name) else 1], MANIFEST])


def _order(name: str) -> tuple[bool, bool, bool, str]:
    """Sort for sending: run.json, which says whose the files are, then files, manifests and metrics.json."""
    return name != IDENTITY, name == "metrics.json", name == _marker(name), name


def _step(name: str) -> int:
    """Return the step of the checkpoint that this file belongs to, or else 0."""
    match = _IN_CHECKPOINT.fullmatch(name)
    return int(match[1]) if match and match[2] in CHECKPOINT_FILES else 0


def _whole_steps(names: Iterable[str]) -> set[int]:
    return {_step(name) for name in names if _step(name) and name == _marker(name)}
