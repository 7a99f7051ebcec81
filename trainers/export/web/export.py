"""The web bundle: the model, its runtime, a module that answers as `Predictor` does, and a demo page."""

import gzip
import hashlib
import json
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from trainers.export.web import npm
from trainers.export.web.tokenizer import describe
from trainers.inference.explanation.explainer import explanation_in_browser
from trainers.inference.exports import VARIANTS
from trainers.inference.page import page_files
from trainers.inference.reading import Samples
from trainers.storage import files
from trainers.tasks.featurizers.featurizer import Featurizer
from trainers.tasks.featurizers.tokens import Frame, TokenFeaturizer
from trainers.tasks.registry import load_task, manifest_entries
from trainers.tasks.task import Task
from trainers.utils.errors import InputError, RunError

_PROJECT = Path(__file__).parent  # where package.json is
CHUNK_BYTES = 4_000_000  # any static host takes files of this size
# As in lib/task.js and lib/targets.js.
KINDS_IN_JAVASCRIPT = ("table", "text", "units", "classes", "multi-label", "spans", "tags", "relations")


def prepare_runtime(dry_run: bool) -> None:
    """Fetch the browser's runtime. A dry run only checks that it can be fetched."""
    (npm.check_installable if dry_run else npm.install)(_PROJECT)


def check_supported(task: Task) -> None:
    """Refuse a task with a part, or a tokenizer, that the page's JavaScript lacks."""
    for kind in (task.featurizer.kind, *(target.kind for target in task.targets)):
        if kind not in KINDS_IN_JAVASCRIPT:
            raise InputError(f"The web bundle has no code for a model with {kind!r}. Drop web from --export.")
    describe_tokenizer(task.featurizer)


def file_names() -> list[str]:
    """Return the paths in a bundle, without the chunks, which are named by their hashes."""
    return [*page_files(), "bundle.json", *_vendor_files(Path())]


def describe_tokenizer(featurizer: Featurizer) -> dict[str, Any]:
    """Return the featurizer's tokenizer as the page reads it. The result is empty if it has none."""
    return describe(featurizer.tokenizer) if isinstance(featurizer, TokenFeaturizer) else {}


def write_web(
    export: Path, manifest: dict[str, Any], variant: str, folder: Path, samples: Samples = ()
) -> dict[str, Any]:
    """Fill `folder` from one variant of an export. Return the bundle's entry for the manifest."""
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
    if tokenizer := describe_tokenizer(task.featurizer):
        parts["tokenizer"] = write_chunks(folder, "tokenizer", files.to_json(tokenizer).encode(), compress=True)
    if task.rules:
        rules = {**task.rules.to_json(), "names": task.rules.names.items()}
        parts["rules"] = write_chunks(folder, "rules", files.to_json(rules).encode(), compress=True)
    abstention = {"abstention": manifest["abstention"]} if "abstention" in manifest else {}
    described = {**describe_task(task), "explanation": explanation_in_browser(task, manifest)}
    write_description(folder, {**described, **abstention, "variant": variant, "samples": samples}, parts)
    version = json.loads((runtime / "package.json").read_bytes())["version"]
    return {"variant": variant, "runtime": f"{runtime.name}@{version}"}


def write_description(folder: Path, described: dict[str, Any], parts: dict[str, Any]) -> None:
    """Write bundle.json, and a copy as a chunk to check it by.

    A checksum of its values would not do, since JavaScript spells numbers in its own way.
    """
    parts = {**parts, "description": write_chunks(folder, "description", files.to_json(described).encode())}
    (folder / "bundle.json").write_bytes(files.json_file({**described, "parts": parts}))


def write_code(folder: Path) -> None:
    """Write the files that are the same for every model."""
    for name, source in (page_files() | _vendor_files(npm.install(_PROJECT))).items():
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(source, folder / name)


def _vendor_files(modules: Path) -> dict[str, Path]:
    """Return other projects' files by their path in a bundle. Scripts end in .js, since some servers lack .mjs."""
    runtime, hashing, re2 = (modules / name for name in ("onnxruntime-web", "js-sha256", "re2js"))
    spec = find_spec("onnxruntime")  # the npm package comes without the notices
    assert spec and spec.origin
    notices = Path(spec.origin).parent
    return {
        "vendor/onnxruntime.js": runtime / "dist" / "ort.wasm.bundle.min.mjs",
        "vendor/onnxruntime.LICENSE.txt": notices / "LICENSE",
        "vendor/onnxruntime.ThirdPartyNotices.txt": notices / "ThirdPartyNotices.txt",
        "vendor/re2.js": re2 / "build" / "index.js",
        "vendor/re2.LICENSE.txt": re2 / "LICENSE",
        "vendor/sha256.js": hashing / "build" / "sha256.min.mjs",
        "vendor/sha256.LICENSE.txt": hashing / "LICENSE.txt",
    }


def describe_task(task: Task) -> dict[str, Any]:
    described = manifest_entries(task)
    if isinstance(task.featurizer, TokenFeaturizer):
        described["frame"] = _frame(Frame(task.featurizer.tokenizer, texts=1 if task.columns.pair is None else 2))
    return described


def _frame(frame: Frame) -> list[dict[str, int]]:
    """Return the parts of a row in order: a special token's id, or the number of the text that goes there."""
    ids, segments = frame.around([-1], [-2]), frame.segments(1, 1)  # stand-ins, which no token has
    return [
        {"id": token, "segment": segment} if token >= 0 else {"text": -1 - token, "segment": segment}
        for token, segment in zip(ids.tolist(), segments.tolist(), strict=True)
    ]


def write_chunks(folder: Path, name: str, content: bytes, *, compress: bool = False) -> dict[str, Any]:
    """Write `content` in chunks, and return their names, sizes and hashes. `compress` is for hosts that do not."""
    stored = memoryview(gzip.compress(content, compresslevel=4, mtime=0) if compress else content)
    (folder / "chunks").mkdir(exist_ok=True)
    chunks = []
    for number, start in enumerate(range(0, len(stored), CHUNK_BYTES), 1):
        chunk = stored[start : start + CHUNK_BYTES]
        digest = hashlib.sha256(chunk).hexdigest()
        file = f"chunks/{name}-{number}.{digest[:12]}.bin"  # a new model gets new names, so no cache serves the old one
        (folder / file).write_bytes(chunk)
        chunks.append({"file": file, "bytes": len(chunk), "sha256": digest})
    return {"gzip": compress, "chunks": chunks}
