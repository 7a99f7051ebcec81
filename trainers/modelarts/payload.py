"""Which files go up: this package's own, and those of a model. Nothing is taken because it lies beside them."""

import zipfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from trainers.inference.exports import SHARED, open_export, part_of
from trainers.models.pretrained.old_folders import CONFIG_FILES
from trainers.models.pretrained.sentence_modules import MODULES_FILE, listed_modules
from trainers.models.pretrained.source import Source, loading
from trainers.runs.folder import best_of
from trainers.runs.manifest import MANIFEST, verify_checksums
from trainers.utils.errors import InputError

# What setup.cfg installs.
_PACKAGES = ("recipes", "trainers", "optim")
_PACKAGE_FILES = ("*.py", "*.css", "*.html", "*.js", "package*.json", "samples/*")

SENTENCEPIECE_FILES = ("spiece.model", "spm.model", "sentencepiece.bpe.model", "tokenizer.model")
_CONFIG_AND_TOKENIZER = (
    *CONFIG_FILES,
    MODULES_FILE,
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt"),
    *SENTENCEPIECE_FILES,
)
# In the order in which transformers prefers them. Only the first that is there goes up.
_WEIGHTS = (
    ("model.safetensors",),
    ("model.safetensors.index.json", "model-*.safetensors"),
    ("pytorch_model.bin",),
    ("pytorch_model.bin.index.json", "pytorch_model-*.bin"),
)


def pack_code(target: Path) -> None:
    """The same code always gives the same bytes."""
    with zipfile.ZipFile(target, "w") as archive:
        for package in _PACKAGES:
            root = Path(import_module(package).__path__[0])
            folders = [marker.parent for marker in root.rglob("__init__.py")]
            for path in sorted(path for folder in folders for path in _matching(folder, _PACKAGE_FILES)):
                entry = zipfile.ZipInfo(path.relative_to(root.parent).as_posix())  # with no time of its own
                archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)


def model_files(source: Source, backend: str, pool: str | None = None) -> dict[str, Path]:
    """By their names in the model's folder. A model on the hub is fetched into its cache."""
    readable = _WEIGHTS if backend == "torch" else _WEIGHTS[:2]  # the others are read through torch
    for weights in readable:
        folder = _folder(source, [*_CONFIG_AND_TOKENIZER, *weights])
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


def _folder(source: Source, patterns: list[str]) -> Path:
    if source.commit is None:
        return Path(source.name)
    from huggingface_hub import snapshot_download

    with loading(source.name):
        return Path(snapshot_download(source.name, revision=source.commit, allow_patterns=patterns))
