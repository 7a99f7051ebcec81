"""Writing the export folder. A model appears in it only once it has passed its check."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

import onnx

from trainers.backends.protocol import Backend
from trainers.config.run import GateConfig
from trainers.export.abstaining import fit_abstaining
from trainers.export.check import Reference, compare
from trainers.export.checked import file_entry, revising, write_checked
from trainers.export.hf.export import write_hf, write_hf_encoder
from trainers.export.server.export import write_server
from trainers.export.variants import Variants
from trainers.export.web.export import write_web
from trainers.export.web.gate import WebGate
from trainers.inference.exports import SHARED, VARIANTS, part_of, verify_parts
from trainers.inference.samples import Samples
from trainers.onnx.architecture import write_onnx
from trainers.runs import saved_folder
from trainers.runs.examples import Examples
from trainers.runs.manifest import MANIFEST, DamagedError, holds_manifest, read_json, read_manifest, write_checksums
from trainers.runs.saved_model import SavedModel
from trainers.tasks.abstention import Abstention
from trainers.tasks.registry import save_task
from trainers.tasks.task import rows_of
from trainers.utils.arrays import Arrays
from trainers.utils.console import say, warn
from trainers.utils.errors import RunError

Manifest = dict[str, Any]
# Opens a backend that has the model's weights and computes on the CPU, and gives real rows to compare on.
Framework = Callable[[], tuple[Backend, Sequence[Arrays]]]
Writer = Callable[[Path], dict[str, Any]]  # writes into a folder, and returns its entry for the manifest
_WITHOUT_THRESHOLD = ("paddlejs", "hf", "hf-encoder")


def export(
    path: Path,
    model: SavedModel,
    framework: Framework,
    formats: Sequence[str],
    examples: Examples,
    gate: GateConfig,
    mode: Literal["complete", "redo", "replace"],
    target_precision: float | None = None,
    samples: Samples | None = None,
) -> None:
    """Add the formats to the export. What is there stays, but "redo" makes those that are named again.

    A `target_precision` that the export lacks, or any under "redo", changes the graph, so its variants are made again.
    """
    found, redo = None if mode == "replace" else _sound_manifest(path), mode == "redo"
    differs = found is not None and target_precision not in (None, target_precision_of(found) or 0)
    has_new_threshold = differs or bool(found and target_precision and redo)
    write = partial(_write_parts, model, framework, formats, examples, gate, target_precision, samples)
    if has_new_threshold or (mode == "replace" and holds_manifest(path)):
        # A new graph ends every earlier variant, so these stay until all the new ones have passed.
        with saved_folder.all_or_nothing(path) as copy:
            if failures := write(copy, found, redo, has_new_threshold):
                raise RunError(f"{failures} {path} is as it was.")
    elif failures := write(path, found, redo, has_new_threshold):
        raise RunError(f"{failures} The rest of {path} is kept.")


def _write_parts(
    model: SavedModel,
    framework: Framework,
    formats: Sequence[str],
    examples: Examples,
    gate: GateConfig,
    target_precision: float | None,
    samples: Samples | None,
    path: Path,
    found: Manifest | None,
    redo: bool,
    has_new_threshold: bool,
) -> str:
    """Return the messages of the parts that failed."""
    earlier_bundles = dict(found.get("bundles", {})) if found else {}
    if target_precision or (found and "abstention" in found and not has_new_threshold):
        gate.check_abstaining(formats if found and "abstention" in found else [*formats, *earlier_bundles])
    if found and has_new_threshold:
        outdated, gate = [name for name in _parts(found) if name not in _WITHOUT_THRESHOLD], _widened(gate, found)
        formats = [*formats, *outdated]
        manifest = _write_fp32(path, model, framework, examples, target_precision, found)
    else:
        manifest = found or _write_fp32(path, model, framework, examples, target_precision, {})
    sound = _sound_parts(path, manifest)
    wanted = {name for name in formats if redo or name not in sound}
    if redo:  # what a migration changed is written down, since the stored form may hold training values
        wanted |= {name for name, entry in earlier_bundles.items() if entry.get("outdated")}
        if read_manifest(path) != read_json(path / MANIFEST):
            kept = {
                file: each for file, each in manifest["files"].items() if part_of(file) in (SHARED, *_parts(manifest))
            }
            with revising(path, "fp32") as folder:
                write_checksums(folder, manifest, known=kept)
    variants = cache(lambda: Variants(path / VARIANTS["fp32"], model, examples, gate.max_metric_drop))
    failures: dict[str, str] = {}

    def variant(name: str, folder: Path) -> dict[str, Any]:
        return {**variants().write(name, folder), **file_entry(folder / VARIANTS[name])}

    def with_demo(name: str, write: Callable[[Path, Samples], dict[str, Any]]) -> Writer:
        """A demo keeps its samples until others are given."""
        offered = earlier_bundles.get(name, {}).get("samples", []) if samples is None else samples
        return lambda folder: write(folder, offered) | ({"samples": offered} if offered else {})

    def server(folder: Path, offered: Samples) -> dict[str, Any]:
        return write_server(path, manifest, [name for name in manifest["variants"] if is_ready(name)], offered, folder)

    def web(folder: Path, offered: Samples) -> dict[str, Any]:
        entry = {**write_web(path, manifest, for_web["variant"], folder, offered), **for_web}
        say(f"The web bundle holds {entry['variant']}. {entry['disagreement']:.2%} of its answers differ from fp32's.")
        return entry

    def paddlejs(folder: Path) -> dict[str, Any]:
        from trainers.export.paddlejs.export import write_paddlejs

        return write_paddlejs(path, manifest, rows_of(model.task.encode(examples.examples)), folder)

    # In order: a bundle is made from the variants. Any name that is not a variant's gets a subfolder.
    writers: dict[str, Writer] = {
        "fp16": partial(variant, "fp16"),
        "int8": partial(variant, "int8"),
        "web": with_demo("web", web),
        "paddlejs": paddlejs,
        "hf": partial(write_hf, model, path / VARIANTS["fp32"], examples.examples),
        "hf-encoder": partial(write_hf_encoder, model, path / VARIANTS["fp32"], examples.examples),
        "server": with_demo("server", server),
    }

    def add(name: str) -> None:
        nonlocal manifest
        try:
            manifest = _add(path, manifest, name, writers[name])
        except RunError as failure:
            earlier = name in sound and manifest["variants"].get(name)
            failures[name] = str(failure) + (f" The {name} that passed on {earlier['data']} stays." if earlier else "")
        else:
            sound.add(name)

    def is_ready(name: str) -> bool:
        return name in sound and name not in failures

    def smallest_that_agrees() -> dict[str, Any]:
        """A table's model is small as it is."""
        if model.task.tokenizer is not None:
            rule = Abstention(**manifest["abstention"]) if "abstention" in manifest else None
            web_gate = WebGate(path, model.task, rule, examples, gate.max_disagreement)
            for name in ("int8", "fp16"):
                if name not in sound | wanted:
                    add(name)
                    if failure := failures.pop(name, None):  # it was not asked for
                        say(failure)
                if is_ready(name) and (figures := web_gate.check(name)):
                    return {"variant": name, **figures}
        return {"variant": "fp32", "disagreement": 0.0}

    for name in filter(wanted.__contains__, writers):
        for_web = smallest_that_agrees() if name == "web" else {}
        add(name)
    return " ".join(failures.values())


def target_precision_of(manifest: Manifest) -> float | None:
    target: float | None = manifest.get("abstention", {}).get("target_precision")
    return target


def _parts(manifest: Manifest) -> list[str]:
    return [*manifest["variants"], *manifest.get("bundles", ())]


def _widened(gate: GateConfig, manifest: Manifest) -> GateConfig:
    """So that a part which is made again gets no stricter gate than it had."""
    entries = [*manifest["variants"].values(), *manifest.get("bundles", {}).values()]
    return GateConfig(
        max_metric_drop=max(gate.max_metric_drop, *(each.get("max_metric_drop", 0) for each in entries)),
        max_disagreement=max(gate.max_disagreement, *(each.get("max_disagreement", 0) for each in entries)),
    )


def _sound_manifest(path: Path) -> Manifest | None:
    """Less any part whose files are all gone. None if the fp32 model has to be written."""
    if not holds_manifest(path):
        return None
    try:
        manifest = verify_parts(path, SHARED, "fp32")
    except DamagedError as error:
        warn(f"{error} The whole export is written anew, with the formats that were asked for.")
        return None
    for name in set(_parts(manifest)) - {part_of(file) for file in manifest["files"] if (path / file).exists()}:
        warn(f"{path} no longer has {name}. So it is left out unless it is asked for.")
        del manifest[_section(name)][name]
    return manifest


def _sound_parts(path: Path, manifest: Manifest) -> set[str]:
    """The others may have been edited on purpose, so they stay as they are."""
    sound = {"fp32"}
    for name in [name for name in _parts(manifest) if name != "fp32"]:
        try:
            verify_parts(path, name)
            sound.add(name)
        except DamagedError as error:
            warn(f"{error} So {name} is made again if it is asked for, and otherwise stays as it is.")
    return sound


def _write_fp32(
    path: Path, model: SavedModel, framework: Framework, examples: Examples, target: float | None, earlier: Manifest
) -> Manifest:
    """Of the `earlier` export of these weights, the bundles stay that have no threshold."""
    bundles = {name: entry for name, entry in earlier.get("bundles", {}).items() if name in _WITHOUT_THRESHOLD}
    staying = {file: checksum for file, checksum in earlier.get("files", {}).items() if part_of(file) in bundles}
    backend, rows = framework()
    rule, familiarity = fit_abstaining(model, backend, examples, target) if target else (None, None)
    familiar = (lambda batch: familiarity.of_vectors(backend.vectors(batch))) if familiarity else None
    reference = Reference(backend.logits, rows, familiar)

    def describe(folder: Path) -> dict[str, Any]:
        abstention = {"abstention": asdict(rule)} if rule else {}
        return save_task(model.task, folder) | abstention | ({"bundles": bundles} if bundles else {})

    def write(file: Path) -> None:
        write_onnx(model.architecture, model.weights, file, familiarity)
        onnx.checker.check_model(file, full_check=True)

    write_checked(path, write, lambda session: compare(session, model, reference), describe, staying)
    if rule:
        say(str(rule))
    return read_json(path / MANIFEST)


def _add(path: Path, manifest: Manifest, name: str, write: Writer) -> Manifest:
    """Put one part beside the others that the manifest names, and return the new manifest."""
    others = {SHARED, *_parts(manifest)} - {name}
    kept = {file: checksum for file, checksum in manifest["files"].items() if part_of(file) in others}
    with revising(path, name) as folder:
        entry = write(folder) if name in VARIANTS else _write_bundle(folder / name, write)
        write_checksums(
            folder, {**manifest, _section(name): {**manifest.get(_section(name), {}), name: entry}}, known=kept
        )
    return read_json(path / MANIFEST)


def _write_bundle(folder: Path, write: Writer) -> dict[str, Any]:
    folder.mkdir()
    return {**write(folder), "bytes": sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())}


def _section(name: str) -> str:
    return "variants" if name in VARIANTS else "bundles"
