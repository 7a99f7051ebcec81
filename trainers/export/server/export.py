"""The server folder: the model, the code that answers, its requirements, and a Dockerfile."""

import platform
import shutil
from collections.abc import Collection, Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

from trainers.inference.exports import SHARED, part_of
from trainers.inference.reading import Samples
from trainers.runs.manifest import write_checksums
from trainers.storage import files
from trainers.utils.libraries import require

_ROOT = Path(__file__).parents[3]
# `inference` and all that it may import.
_LAYERS = ("inference", "runs", "tasks", "models", "data", "storage", "config", "utils")
_FOR_PREDICTING = (
    *("chardet", "marisa_trie", "numpy", "onnxruntime", "re2"),
    *("regex", "safetensors", "tenacity", "tokenizers", "tqdm"),
)
_FOR_SERVING = ("defusedxml", "fastapi", "httptools", "prometheus_client", "uvicorn")
_DOCKERFILE = """\
FROM python:{python}-slim
WORKDIR /app
COPY requirements.txt .
RUN pip install --no-cache-dir --requirement requirements.txt
COPY --chown=10001:10001 optim optim
COPY --chown=10001:10001 trainers trainers
COPY --chown=10001:10001 model model
COPY --chown=10001:10001 serve.py samples.json ./
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["python", "serve.py", "--host", "0.0.0.0"]
"""


def write_server(
    export: Path, manifest: dict[str, Any], variants: Collection[str], samples: Samples, folder: Path
) -> dict[str, Any]:
    """Fill `folder` from these variants of an export. Return the bundle's entry for the manifest."""
    model = {f"model/{name}": export / name for name in manifest["files"] if part_of(name) in (SHARED, *variants)}
    for name, source in (source_files() | model).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
    entries = {name: entry for name, entry in manifest["variants"].items() if name in variants}
    described = {key: value for key, value in manifest.items() if key not in ("bundles", "files", "checksum")}
    write_checksums(folder / "model", {**described, "variants": entries})

    python = ".".join(platform.python_version_tuple()[:2])
    requirements = [f"# For Python {python}.", *pinned_requirements(), ""]
    (folder / "requirements.txt").write_bytes("\n".join(requirements).encode())
    (folder / "Dockerfile").write_bytes(_DOCKERFILE.format(python=python).encode())
    (folder / "samples.json").write_bytes(files.json_file(samples))
    return {"variants": list(entries)}


def file_names() -> list[str]:
    """Return the paths that every server folder has."""
    written = ["requirements.txt", "Dockerfile", "samples.json", "model/manifest.json", "model/model.onnx"]
    return [*source_files(), *written]


def source_files() -> dict[str, Path]:
    """Return the product's own code that the folder carries, by its path there."""
    folders = [_ROOT / "optim", *(_ROOT / "trainers" / layer for layer in _LAYERS)]
    found = [_ROOT / "trainers" / "__init__.py", *(file for folder in folders for file in sorted(folder.rglob("*")))]
    return {
        "serve.py": Path(__file__).parent / "folder" / "serve.py",
        **{
            file.relative_to(_ROOT).as_posix(): file for file in found if file.suffix in (".py", ".js", ".css", ".html")
        },
    }


def require_server(feature: str) -> None:
    for module in _FOR_SERVING:
        require(feature, "server", module)


def pinned_requirements() -> list[str]:
    """Return the packages in the versions that are installed here, with which the model has passed its check."""
    owners = metadata.packages_distributions()  # onnxruntime may be onnxruntime-gpu's
    versions: dict[str, str] = {}
    _add_versions((owners.get(module, [module])[0] for module in (*_FOR_PREDICTING, *_FOR_SERVING)), versions)
    return [f"{name}=={version}" for name, version in sorted(versions.items())]


def _add_versions(names: Iterable[str], versions: dict[str, str]) -> None:
    from packaging.requirements import Requirement  # slow to import
    from packaging.utils import canonicalize_name

    for name in map(canonicalize_name, names):
        if name not in versions:
            versions[name] = metadata.version(name).partition("+")[0]  # no index has a local build
            needs = map(Requirement, metadata.requires(name) or ())
            _add_versions(
                (each.name for each in needs if not each.marker or each.marker.evaluate({"extra": ""})), versions
            )
