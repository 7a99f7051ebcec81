"""Finding an export, and the variants in it."""

from pathlib import Path
from typing import Any

from trainers.errors import InputError
from trainers.export.session import Session
from trainers.runs.manifest import MANIFEST, unseal

VARIANTS = {"fp32": "model.onnx", "fp16": "model.fp16.onnx", "int8": "model.int8.onnx"}


def open_export(folder: Path, variant: str) -> tuple[Path, dict[str, Any]]:
    """The export folder of a run, or `folder` itself, and its manifest. The other variants' files may be absent."""
    if variant not in VARIANTS:
        raise InputError(f"--variant must be one of {', '.join(VARIANTS)}, not {variant!r}.")
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give a run's folder, or its export/.")
    export = folder / "export" if (folder / "export").is_dir() else folder
    if not (export / VARIANTS[variant]).exists():
        runs = ", ".join(sorted(path.parent.parent.name for path in folder.glob(f"*/export/{MANIFEST}")))
        way_out = f"`python -m recipes export RUN --formats {variant.replace('fp32', 'onnx')}` writes it."
        raise InputError(
            f"{folder} has no export/{VARIANTS[variant]}. {f'Give one of the runs in it: {runs}.' if runs else way_out}"
        )
    manifest = unseal_for(export, variant)
    if VARIANTS[variant] not in manifest["files"]:
        raise InputError(f"{export / VARIANTS[variant]} is not in the manifest, so it has passed no check.")
    return export, manifest


def unseal_for(export: Path, variant: str) -> dict[str, Any]:
    """The manifest, if all that this variant needs is as it was written."""
    others = tuple(file for name, file in VARIANTS.items() if name != variant)
    return unseal(export, needed=lambda name: not name.startswith(others))


def open_session(export: Path, variant: str) -> Session:
    """On CUDA where onnxruntime has that, but for int8, whose operators are the CPU's."""
    return Session(export / VARIANTS[variant], card=variant != "int8")
