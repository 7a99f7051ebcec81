"""Writing the export folder: its fp32 graph, and then the other parts. Each appears once it has passed its check."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import onnx

from trainers.backends.protocol import Backend
from trainers.config.run import GateConfig
from trainers.export.abstaining import fit_abstaining
from trainers.export.check import Reference, compare
from trainers.export.checked import revising, write_checked
from trainers.export.formats import check_abstaining
from trainers.export.parts import Manifest, PartWriter, Request, entries_of, section_of
from trainers.inference.exports import SHARED, part_of, verify_parts
from trainers.inference.reading import Samples
from trainers.onnx.architecture import write_onnx
from trainers.runs import saved_folder
from trainers.runs.examples import Examples
from trainers.runs.manifest import MANIFEST, DamagedError, holds_manifest, read_json, write_checksums
from trainers.runs.migrations import FORMAT_VERSION
from trainers.runs.saved_model import SavedModel
from trainers.tasks.abstention import OutOfReachError
from trainers.tasks.registry import save_task
from trainers.utils.arrays import Arrays
from trainers.utils.console import say, warn
from trainers.utils.errors import RunError

# Opens a backend that has the model's weights and computes on the CPU, and gives real rows to compare on.
Framework = Callable[[], tuple[Backend, Sequence[Arrays]]]
_WITHOUT_THRESHOLD = ("paddlejs", "hf", "hf-encoder")


def export(
    path: Path,
    model: SavedModel,
    framework: Framework,
    formats: Sequence[str],
    examples: Examples,
    gate: GateConfig,
    mode: Literal["complete", "redo", "replace"],
    target: float | None = None,
    samples: Samples | None = None,
) -> None:
    """Add the formats to the export. What is there stays, but "redo" makes those that are named again.

    A `target` precision that the export lacks, or any under "redo", changes the graph, so its variants are made again.
    """
    earlier, redo = {} if mode == "replace" else _sound_manifest(path), mode == "redo"
    earlier_target = earlier.get("abstention", {}).get("target_precision", 0)
    keeps_graph = bool(earlier) and target in (None, earlier_target) and not (redo and target)
    if keeps_graph:
        _check_answers_some(earlier)
    if target or (keeps_graph and earlier_target):
        # A bundle that stands beside an abstaining graph has been allowed already.
        check_abstaining(formats if earlier_target else [*formats, *earlier.get("bundles", ())], gate)
    if keeps_graph and redo:
        _save_migrated(path, earlier)

    def write(folder: Path) -> str:
        manifest = earlier if keeps_graph else _write_fp32(folder, model, framework, examples, target, earlier)
        return PartWriter(folder, manifest, model, examples, Request(formats, gate, samples, redo)).write(earlier)

    if not keeps_graph and (earlier or (mode == "replace" and holds_manifest(path))):
        # A new graph ends every earlier variant, so these stay until all the new ones have passed.
        with saved_folder.all_or_nothing(path) as copy:
            if failures := write(copy):
                raise RunError(f"{failures} {path} is as it was.")
    elif failures := write(path):
        raise RunError(f"{failures} The rest of {path} is kept.")


def _sound_manifest(path: Path) -> Manifest:
    """Less any part whose files are all gone. Empty if the fp32 model has to be written."""
    if not holds_manifest(path):
        return {}
    try:
        manifest = verify_parts(path, SHARED, "fp32")
    except DamagedError as error:
        warn(f"{error} The whole export is written anew, with the formats that were asked for.")
        return {}
    for name in entries_of(manifest).keys() - {part_of(file) for file in manifest["files"] if (path / file).exists()}:
        warn(f"{path} no longer has {name}. So it is left out unless it is asked for.")
        del manifest[section_of(name)][name]
    return manifest


def _check_answers_some(manifest: Manifest) -> None:
    """A rule without a threshold declines every answer, and must not spread to more files."""
    if (rule := manifest.get("abstention")) and rule["threshold"] is None:
        highest = math.floor(1000 * rule["reachable"]) / 1000
        raise OutOfReachError(
            f"A precision of {rule['target_precision']:g} is out of reach, so the export declines every answer. "
            f"The highest that {rule['data']} can show is {highest:g}.",
            highest,
        )


def _save_migrated(path: Path, manifest: Manifest) -> None:
    """A manifest that is stored in another format may list training values, which the migrated one does not."""
    if read_json(path / MANIFEST)["format_version"] < FORMAT_VERSION:
        parts = (SHARED, *entries_of(manifest))
        kept = {file: checksum for file, checksum in manifest["files"].items() if part_of(file) in parts}
        with revising(path, "fp32") as folder:
            write_checksums(folder, manifest, known=kept)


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
