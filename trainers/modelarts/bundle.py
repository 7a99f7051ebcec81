"""The files that a job is sent, their places in the user's storage, and the request that names them.

files/DIGEST/NAME    each file or folder, stored once for all jobs under the digest of its content
jobs/JOB/code/       the boot script, the code, the requirements and job.json, copied from files/
jobs/JOB/run/        the run
jobs/JOB/logs/       the platform's copy of the logs
jobs/JOB/failed-once the mark that --test-restart leaves
"""

import hashlib
import re
import secrets
import time
import zipfile
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from trainers.config.run import RunConfig
from trainers.config.settings import flag
from trainers.data.formats import brat
from trainers.data.formats.folders import visible_files
from trainers.data.intent_layouts import seq_companions
from trainers.inference.exports import SHARED, open_export, part_of
from trainers.modelarts import requirements
from trainers.modelarts.settings import JobSettings
from trainers.models.pretrained.loader import CONFIG_FILES
from trainers.models.pretrained.sentence_modules import MODULES_FILE, listed_modules
from trainers.models.pretrained.source import Source, loading
from trainers.runs.folder import best_of
from trainers.runs.layout import RunLayout
from trainers.runs.learnt import load_learnt, save_learnt
from trainers.runs.manifest import MANIFEST, verify_checksums
from trainers.storage.files import json_file, sha256_of
from trainers.storage.remote import ObsStore
from trainers.tasks.rules.rules import RULES_FILE
from trainers.utils.addresses import Address, paths_of
from trainers.utils.console import say
from trainers.utils.errors import InputError
from trainers.workflows.rules import earlier_rules

BOOT_FILE = Path(__file__).with_name("boot.py")
_DIGEST_LENGTH = 32
# These are the files that setup.cfg installs. Nothing is uploaded just because it lies beside them.
_PACKAGES = ("recipes", "trainers", "optim")
_PACKAGE_FILES = ("*.py", "*.css", "*.html", "*.js", "package*.json", "samples/*")
_CONFIG_AND_TOKENIZER = (
    *CONFIG_FILES,
    MODULES_FILE,
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt"),
    *requirements.SENTENCEPIECE_FILES,
)
# In the order in which transformers prefers them. Only the first that exists is uploaded.
_WEIGHTS = (
    ("model.safetensors",),
    ("model.safetensors.index.json", "model-*.safetensors"),
    ("pytorch_model.bin",),
    ("pytorch_model.bin.index.json", "pytorch_model-*.bin"),
)


class Bundle:
    """The files that one job needs, and their addresses in OBS."""

    def __init__(self, storage: Address, job_name: str, test_restart: bool = False) -> None:
        self._files: dict[Address, Path] = {}
        self._job: dict[str, Any] = {}
        self._packages: list[str] = []
        self._shared = storage / "files"
        self._code_files: list[Address] = []
        home = storage / "jobs" / job_name
        self.code, self.run, self.logs = home / "code", home / "run", home / "logs"
        self._restart_mark = str(home / "failed-once") if test_restart else None

    def fill(self, recipe: str, config: RunConfig, scratch: Path) -> None:
        """Collect the job's files, and write the generated ones to `scratch`.

        `config` must be resolved, and name local files. The settings in job.json name the uploaded copies.
        """
        settings, folders = config.to_json(), {}
        source = Source.of(settings["model"]) if settings.get("model") else None
        if source:
            folders["model"] = model_files(source, config.backend, settings.get("pool"))
        if settings.get("init_from"):
            folders["init_from"] = {path.name: path for path in earlier_run_files(settings["init_from"])}
        if settings.get("teacher"):
            folders["teacher"] = {path.name: path for path in teacher_files(settings["teacher"])}
        # The job needs the hashes of what these models learnt from, so that it holds none of that out.
        for name in folders.keys() & {"init_from", "teacher"}:
            record = RunLayout(scratch / name).learnt
            record.parent.mkdir()
            save_learnt(record, load_learnt(settings[name]))
            folders[name][record.name] = record
        if (earlier := config.run_with_rules()) and (rules := earlier_rules(earlier)):
            rules.save(scratch / "init_from")
            folders["init_from"][RULES_FILE] = scratch / "init_from" / RULES_FILE
        self._packages = requirements.job_requirements(config, folders.get("model", ()))
        self._job = {
            "recipe": recipe,
            "python": str(requirements.python_versions()).removeprefix(">="),
            "framework": str(requirements.framework_requirement(config.backend)).partition(";")[0],
            "settings": {**settings, **self._add_data(config), **dict.fromkeys(folders), "output_dir": None},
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
        pack_code(scratch / "code.zip")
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

    def _add_data(self, config: RunConfig) -> dict[str, Any]:
        """Add the data files that the recipe reads, and return the settings that name their copies."""
        folder, file = config.data_url, config.file_in_data_url()
        if file and folder and "://" not in folder:
            folder = str(self._add(Path(folder, file))).rpartition("/")[0]
        moved: dict[str, Any] = {"data_url": folder if file else None}  # the `sources` have absolute paths
        for name, given in config.sources().items():
            copies = list(dict.fromkeys(self._add_source(source, name) for source in paths_of(given)))
            if copies:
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
        if others := seq_companions(path):
            return str(self._add_folder(path.parent, sorted([path, *others])))
        if not path.is_file():
            raise InputError(f"For a job, {flag(split)} must be a file, not a pipe such as {source}. Save it.")
        # The format is known from the content, so a plain name loses nothing.
        return str(self._add(path, re.sub(r"[^A-Za-z0-9._-]", "_", path.name)))

    def _add_folder(self, folder: Path, paths: Sequence[Path]) -> Address:
        """Add these files of a folder, and return its address. They keep their names, which may be classes."""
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


def pack_code(target: Path) -> None:
    """Write this package's code to a zip file. The same code always gives the same bytes."""
    with zipfile.ZipFile(target, "w") as archive:
        for package in _PACKAGES:
            root = Path(import_module(package).__path__[0])
            folders = [marker.parent for marker in root.rglob("__init__.py")]
            for path in sorted(path for folder in folders for path in _matching(folder, _PACKAGE_FILES)):
                entry = zipfile.ZipInfo(path.relative_to(root.parent).as_posix())  # with no time of its own
                archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)


def model_files(source: Source, backend: str, pool: str | None = None) -> dict[str, Path]:
    """Return the model's files by their names in its folder. A model on the hub is downloaded to the cache."""
    readable = _WEIGHTS if backend == "torch" else _WEIGHTS[:2]  # the others are read through torch
    for weights in readable:
        folder = _model_folder(source, [*_CONFIG_AND_TOKENIZER, *weights])
        if (folder / weights[0]).is_file():
            own = {path.name: path for path in _matching(folder, [*_CONFIG_AND_TOKENIZER, *weights])}
            return own | _module_files(source, backend, pool)
    wanted = " or ".join(weights[0] for weights in readable)
    raise InputError(f"--model {source.name} has no {wanted}, which a job on {backend} needs. Choose another model.")


def _module_files(source: Source, backend: str, pool: str | None) -> dict[str, Path]:
    files: dict[str, Path] = {}
    with loading(source.name):
        for module in listed_modules(source):
            names = ["config.json"]
            if module.kind in ("Dense", "LayerNorm"):
                is_pickled = source.find(f"{module.folder}model.safetensors") is None
                names.append("pytorch_model.bin" if is_pickled else "model.safetensors")
                if is_pickled and backend != "torch" and pool == "modules":
                    raise InputError(
                        f"--model {source.name} has no {module.folder}model.safetensors, which a job on {backend} "
                        "needs. Choose another model, or give --pool mean."
                    )
            files |= {module.folder + name: path for name in names if (path := source.find(module.folder + name))}
    return files


def earlier_run_files(run: str) -> list[Path]:
    best = best_of(run)
    return [best / name for name in (*verify_checksums(best)["files"], MANIFEST)]


def teacher_files(run: str) -> list[Path]:
    export, manifest = open_export(Path(run), "fp32")
    paths = (export / name for name in manifest["files"] if part_of(name) in (SHARED, "fp32", "int8"))
    return [*filter(Path.exists, paths), export / MANIFEST]


def _matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    paths = (path for pattern in patterns for path in sorted(folder.glob(pattern)))
    return [path for path in paths if path.is_file() and not path.name.startswith(".")]


def _model_folder(source: Source, patterns: list[str]) -> Path:
    if source.commit is None:
        return Path(source.name)
    from huggingface_hub import snapshot_download

    with loading(source.name):
        return Path(snapshot_download(source.name, revision=source.commit, allow_patterns=patterns))


def new_name(start: str) -> str:
    """Return a unique name for a job, so that it can be found if the request to create it gets no answer."""
    return f"{start}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


def job_request(name: str, job: JobSettings, engine: Mapping[str, str], bundle: Bundle, run: str) -> dict[str, Any]:
    """Return the request that creates the job. It declares no inputs or outputs, since the job copies both itself."""
    metadata: dict[str, Any] = {"name": name}
    if job.restarts:
        metadata["annotations"] = {
            "fault-tolerance/job-retry-num": str(job.restarts),
            "fault-tolerance/job-unconditional-retry": "true",  # or only a fault of the platform's restarts it
        }
    algorithm = {
        "code_dir": _obs_path(bundle.code),
        "engine": dict(engine),
        "parameters": [{"name": "train_url", "value": run}],  # job.json has it too; `download` reads it from here
    }
    if job.image:
        algorithm["command"] = f"python ${{MA_JOB_DIR}}/{bundle.code.name}/{BOOT_FILE.name}"
    else:
        algorithm["boot_file"] = _obs_path(bundle.code) + BOOT_FILE.name
    resource = {"flavor_id": job.flavor, "pool_id": job.pool, "node_count": job.nodes}
    spec = {
        "resource": {key: value for key, value in resource.items() if value},
        "log_export_path": {"obs_url": _obs_path(bundle.logs)},
    }
    return {"kind": "job", "metadata": metadata, "algorithm": algorithm, "spec": spec}


def _obs_path(address: Address) -> str:
    return f"/{address.bucket}/{address.prefix}"
