"""The server folder: the model, the code that answers, what that needs, and a Dockerfile."""

import platform
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from trainers.export.server.requirements import pinned_requirements
from trainers.export.server.sources import source_files
from trainers.inference.exports import SHARED, part_of
from trainers.inference.reading import Samples
from trainers.runs.manifest import write_checksums
from trainers.storage import files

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
    """Fill `folder` from these variants of an export. Returns the bundle's entry for the manifest."""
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
