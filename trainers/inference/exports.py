"""Finds an export, and verifies the parts of it that are needed."""

from pathlib import Path
from typing import Any

from trainers.runs.manifest import MANIFEST, verify_checksums
from trainers.storage.files import check_utf8
from trainers.utils.errors import InputError

VARIANTS = {"fp32": "model.onnx", "fp16": "model.fp16.onnx", "int8": "model.int8.onnx"}
SHARED = "shared"  # the part that every variant needs, such as the tokenizer


def open_export(folder: Path, variant: str) -> tuple[Path, dict[str, Any]]:
    """Return a run's export folder, or `folder` itself, and its manifest. Other variants' files may be absent."""
    if variant not in VARIANTS:
        raise InputError(f"--variant must be one of {', '.join(VARIANTS)}, not {variant!r}.")
    check_utf8(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give a run's folder, or its export/.")
    export = folder / "export" if (folder / "export").is_dir() else folder
    if not (export / VARIANTS[variant]).exists():
        runs = ", ".join(sorted(path.parent.parent.name for path in folder.glob(f"*/export/{MANIFEST}")))
        way_out = f"`python -m recipes export RUN --formats {variant.replace('fp32', 'onnx')}` writes it."
        advice = f"Give one of the runs in it: {runs}." if runs else way_out
        raise InputError(f"{folder} has no export/{VARIANTS[variant]}. {advice}")
    manifest = verify_parts(export, SHARED, variant)
    if VARIANTS[variant] not in manifest["files"]:
        raise InputError(f"{export / VARIANTS[variant]} is not in the manifest, so it has passed no check.")
    return export, manifest


def part_of(file: str) -> str:
    """Return what a file of the manifest belongs to: a variant, a bundle, or `SHARED`."""
    if "/" in file:
        return file.partition("/")[0]
    return next((variant for variant, model in VARIANTS.items() if file.startswith(model)), SHARED)


def verify_parts(export: Path, *parts: str) -> dict[str, Any]:
    """Check that the files of these parts are as they were written, and return the manifest."""
    return verify_checksums(export, needed=lambda file: part_of(file) in parts)
