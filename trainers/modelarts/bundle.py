"""All that a job is sent, and where it lies in the user's storage.

files/DIGEST/NAME    each file or folder once, under its content's digest, for all jobs
jobs/JOB/code/       the boot file, the code, the requirements and job.json, copied from files/
jobs/JOB/run/        the run
jobs/JOB/logs/       the platform's copy of the logs
jobs/JOB/failed-once the mark that --test-restart leaves
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trainers.config.settings import flag
from trainers.data.formats import brat
from trainers.data.formats.folders import visible_files
from trainers.modelarts import payload, requirements
from trainers.models.pretrained.source import Source
from trainers.runs.layout import RunLayout
from trainers.runs.learnt import load_learnt, save_learnt
from trainers.storage.files import json_file, sha256_of
from trainers.storage.obs_store import ObsStore
from trainers.utils.addresses import Address, paths_of
from trainers.utils.console import say
from trainers.utils.errors import InputError

BOOT_FILE = Path(__file__).with_name("boot.py")
_DIGEST_LENGTH = 32


class Bundle:
    def __init__(self, storage: Address, job_name: str, test_restart: bool = False) -> None:
        self._files: dict[Address, Path] = {}
        self._job: dict[str, Any] = {}
        self._packages: list[str] = []
        self._shared = storage / "files"
        self._code_files: list[Address] = []
        home = storage / "jobs" / job_name
        self.code, self.run, self.logs = home / "code", home / "run", home / "logs"
        self._restart_mark = str(home / "failed-once") if test_restart else None

    def fill(self, recipe: str, settings: Mapping[str, Any], scratch: Path) -> None:
        """`settings` are resolved and name local files. Those in job.json name the copies."""
        folders, source = {}, Source.of(settings["model"]) if settings.get("model") else None
        if source:
            folders["model"] = payload.model_files(source, settings["backend"], settings.get("pool"))
        if settings.get("init_from"):
            folders["init_from"] = {path.name: path for path in payload.earlier_run_files(settings["init_from"])}
        if settings.get("teacher"):
            folders["teacher"] = {path.name: path for path in payload.teacher_files(settings["teacher"])}
        for name in folders.keys() & {"init_from", "teacher"}:  # so that the job holds out nothing that they learnt
            record = RunLayout(scratch / name).learnt
            record.parent.mkdir()
            save_learnt(record, load_learnt(settings[name]))
            folders[name][record.name] = record
        self._packages = requirements.job_requirements(recipe, settings, folders.get("model", ()))
        self._job = {
            "recipe": recipe,
            "python": str(requirements.python_versions()).removeprefix(">="),
            "framework": str(requirements.framework_requirement(settings["backend"])).partition(";")[0],
            "settings": {**settings, **self._add_data(recipe, settings), **dict.fromkeys(folders), "output_dir": None},
            "folders": {
                folder: [str(self._add(path, name)) for name, path in paths.items()]
                for folder, paths in folders.items()
            },
            "files": str(self._shared),
            "model_source": source and source.pinned,
            "restart_mark": self._restart_mark,
        }
        # The settings go in a file, since the platform does not say how it quotes parameters.
        (scratch / "job.json").write_bytes(json_file(self._job))
        # The platform would install a pip-requirements.txt itself, and let it replace the image's framework.
        (scratch / "packages.txt").write_text("\n".join(self._packages) + "\n")
        payload.pack_code(scratch / "code.zip")
        written = (scratch / name for name in ("code.zip", "packages.txt", "job.json"))
        self._code_files = [self._add(path) for path in (BOOT_FILE, *written)]

    def describe(self) -> dict[str, Any]:
        files = [{"to": str(address), "bytes": path.stat().st_size} for address, path in self._files.items()]
        return {"job": self._job, "packages": self._packages, "files": files}

    def upload(self, store: ObsStore) -> None:
        stored = {self._shared / name for name in store.names(self._shared)}
        new = {address: path for address, path in self._files.items() if address not in stored}
        for address, path in new.items():
            say(f"Sending {address.name} ({path.stat().st_size:,} bytes)")
            store.put(path, address)
        say(f"{len(new)} of {len(self._files)} files were sent. The others were there already.")
        for address in self._code_files:
            store.copy(address, self.code / address.name)
        store.make_folder(self.logs)

    def _add_data(self, recipe: str, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Only the files that the recipe reads, not their folder."""
        folder = settings["data_url"]
        if recipe == "iris":  # which takes a folder, and knows its file's name
            if folder and "://" not in folder:
                folder = str(self._add(Path(folder, "iris.data"))).rpartition("/")[0]
            return {"data_url": folder}
        moved: dict[str, Any] = {"data_url": None}
        for name in ("train", "dev", "test", "unlabelled"):
            if copies := list(dict.fromkeys(self._add_source(source, name) for source in paths_of(settings.get(name)))):
                moved[name] = copies if len(copies) > 1 else copies[0]
        return moved

    def _add_source(self, source: str, split: str) -> str:
        path = Path(source)
        if "://" in source:
            return source
        if path.is_dir():
            return str(self._add_folder(path, list(visible_files(path))))
        if other := brat.companion(path):
            return str(self._add_folder(path.parent, sorted([path, other])))
        if not path.is_file():
            raise InputError(f"For a job, {flag(split)} must be a file, not a pipe such as {source}. Save it.")
        # The format is known from the content, so a plain name loses nothing.
        return str(self._add(path, re.sub(r"[^A-Za-z0-9._-]", "_", path.name)))

    def _add_folder(self, folder: Path, paths: Sequence[Path]) -> Address:
        """Its files keep their names, which may be classes."""
        by_name = {path.relative_to(folder).as_posix(): path for path in paths}
        listing = json_file({name: _digest(path) for name, path in by_name.items()})
        address = self._shared / hashlib.sha256(listing).hexdigest()[:_DIGEST_LENGTH]
        self._files |= {address / name: path for name, path in by_name.items()}
        return address

    def _add(self, path: Path, name: str | None = None) -> Address:
        address = self._shared / _digest(path) / (name or path.name)
        self._files[address] = path
        return address


def _digest(path: Path) -> str:
    try:
        return sha256_of(path)[:_DIGEST_LENGTH]
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
