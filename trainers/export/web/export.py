"""The web bundle: the model, its runtime, a module that answers as `Predictor` does, and a demo page."""

import importlib.resources
import json
import shutil
from pathlib import Path
from typing import Any

from trainers.export.web import npm
from trainers.export.web.chunks import write_chunks
from trainers.export.web.tokenizer import describe
from trainers.inference.exports import VARIANTS
from trainers.inference.page import page_files
from trainers.inference.reading import Samples
from trainers.storage import files
from trainers.tasks.featurizers.tokens import Frame
from trainers.tasks.registry import load_task, manifest_entries
from trainers.tasks.task import Task
from trainers.utils.errors import RunError

_PROJECT = Path(__file__).parent  # where package.json is


def prepare_web(task: Task, *, dry_run: bool) -> None:
    """Meet whatever would stop `write_web` and does not depend on the weights."""
    if task.tokenizer is not None:
        describe(task.tokenizer)
    (npm.check_installable if dry_run else npm.install)(_PROJECT)


def write_web(
    export: Path, manifest: dict[str, Any], variant: str, folder: Path, samples: Samples = ()
) -> dict[str, Any]:
    """Fill `folder` from one variant of an export. Returns the bundle's entry for the manifest."""
    model = export / VARIANTS[variant]
    if f"{model.name}.data" in manifest["files"]:
        raise RunError(f"web was not written: the {variant} model is over 2 GB, more than a page can hold.")
    task = load_task(manifest, export)
    write_code(folder)

    runtime = npm.install(_PROJECT) / "onnxruntime-web"
    wasm = (runtime / "dist" / "ort-wasm-simd-threaded.wasm").read_bytes()
    parts = {
        "runtime": write_chunks(folder, "runtime", wasm, compress=True),
        "model": write_chunks(folder, "model", model.read_bytes()),
    }
    if task.tokenizer is not None:
        described = files.to_json(describe(task.tokenizer)).encode()
        parts["tokenizer"] = write_chunks(folder, "tokenizer", described, compress=True)
    abstention = {"abstention": manifest["abstention"]} if "abstention" in manifest else {}
    write_description(folder, {**describe_task(task), **abstention, "variant": variant, "samples": samples}, parts)
    version = json.loads((runtime / "package.json").read_bytes())["version"]
    return {"variant": variant, "runtime": f"{runtime.name}@{version}"}


def write_description(folder: Path, described: dict[str, Any], parts: dict[str, Any]) -> None:
    """bundle.json, and a copy as a chunk to check it by. A checksum would not do: JavaScript spells numbers its way."""
    parts = {**parts, "description": write_chunks(folder, "description", files.to_json(described).encode())}
    (folder / "bundle.json").write_bytes(files.json_file({**described, "parts": parts}))


def write_code(folder: Path) -> None:
    """The files that are the same for every model. All scripts end in .js, since not every server knows .mjs."""
    modules = npm.install(_PROJECT)
    runtime, hashing = modules / "onnxruntime-web", modules / "js-sha256"
    notices = Path(str(importlib.resources.files("onnxruntime")))  # the npm package comes without them
    sources = {
        **page_files(),
        "vendor/onnxruntime.js": runtime / "dist" / "ort.wasm.bundle.min.mjs",
        "vendor/onnxruntime.LICENSE.txt": notices / "LICENSE",
        "vendor/onnxruntime.ThirdPartyNotices.txt": notices / "ThirdPartyNotices.txt",
        "vendor/sha256.js": hashing / "build" / "sha256.min.mjs",
        "vendor/sha256.LICENSE.txt": hashing / "LICENSE.txt",
    }
    for name, source in sources.items():
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(source, folder / name)


def describe_task(task: Task) -> dict[str, Any]:
    described = manifest_entries(task)
    if task.tokenizer is not None:
        described["frame"] = _frame(Frame(task.tokenizer, texts=1 if task.columns.pair is None else 2))
    return described


def _frame(frame: Frame) -> list[dict[str, int]]:
    """The parts of a row in order: a special token's id, or the number of the text that goes there."""
    ids, segments = frame.around([-1], [-2]), frame.segments(1, 1)  # stand-ins, which no token has
    return [
        {"id": token, "segment": segment} if token >= 0 else {"text": -1 - token, "segment": segment}
        for token, segment in zip(ids.tolist(), segments.tolist(), strict=True)
    ]
