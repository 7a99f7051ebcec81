"""Writes the export folder: the fp32 graph, and then the other parts. Each appears once it has passed its check."""

import math
from dataclasses import replace
from pathlib import Path

from trainers.config.run import GateConfig
from trainers.export.check import replacing_export
from trainers.export.exporter import (
    Entry,
    Export,
    Exporter,
    Manifest,
    Request,
    Source,
    check_can_hold,
    has_same_costs_and_rules,
)
from trainers.export.formats import EXPORTERS, check_abstaining, exporters_of
from trainers.export.variants import Variants
from trainers.inference.exports import SHARED, VARIANTS, part_of, verify_parts
from trainers.runs import saved_folder
from trainers.runs.manifest import MANIFEST, DamagedError, holds_manifest, read_json, write_checksums
from trainers.runs.migrations import needs_migration
from trainers.tasks.abstention import OutOfReachError
from trainers.tasks.costs import costs_of
from trainers.utils.console import say, warn
from trainers.utils.errors import RunError

_GRAPH = EXPORTERS["onnx"]


def write_export(path: Path, source: Source, request: Request) -> None:
    """Write the formats into the export at `path`.

    New costs or rules, a new target precision, or any target under "redo" change the fp32 graph's part. All that
    holds the graph is then written again.
    """
    target, redo = request.target_precision, request.mode == "redo"
    earlier = {} if request.mode == "replace" else _sound_manifest(path)
    earlier_target = earlier.get("abstention", {}).get("target_precision", 0)
    task = source.model.task
    has_new_target = target not in (None, earlier_target) or (redo and bool(target))
    keeps_graph = bool(earlier) and has_same_costs_and_rules(earlier, task) and not has_new_target
    check_can_hold(exporters_of([*request.formats, *earlier.get("bundles", ())]), costs_of(task), task.rules)
    if keeps_graph:
        _check_answers_some(earlier)
    if target or (keeps_graph and earlier_target):
        # A bundle that stands beside an abstaining graph has been allowed already.
        not_yet_allowed = () if earlier_target else earlier.get("bundles", ())
        check_abstaining([*request.formats, *not_yet_allowed], request.gate)
    if keeps_graph and redo:
        _save_migrated(path, earlier)

    if not keeps_graph and (earlier or (request.mode == "replace" and holds_manifest(path))):
        # A new graph ends every earlier variant, so these stay until all the new ones have passed.
        with saved_folder.all_or_nothing(path) as copy:
            if failures := _PartWriter(copy, source, request, earlier).write(keeps_graph):
                raise RunError(f"{failures} {path} is as it was.")
    elif failures := _PartWriter(path, source, request, earlier).write(keeps_graph):
        raise RunError(f"{failures} The rest of {path} is kept.")


class _PartWriter:
    """Adds parts to the export at `path`, one at a time. A part that fails does not stop the others."""

    def __init__(self, path: Path, source: Source, request: Request, earlier: Manifest) -> None:
        self._path, self._source, self._request = path, source, request
        self._manifest, self._earlier = earlier, _entries_of(earlier)
        self._converter = Variants(path / VARIANTS["fp32"], source.model, source.examples)
        self._sound: set[str] = set()  # the parts whose files are as they were written
        self._wanted: set[str] = set()
        self._errors: dict[str, str] = {}

    def write(self, keeps_graph: bool) -> str:
        """Write all that is wanted, and return the messages of the parts that failed."""
        if not keeps_graph:
            self._write_graph()
        self._sound = {name for name in _entries_of(self._manifest) if name == "fp32" or _is_sound(self._path, name)}
        self._wanted = self._parts_to_write()
        self._add_wanted("variants")
        for exporter in exporters_of(self._wanted):
            for variant in filter(self._depends_on_batch, exporter.held_variants()):
                self._add_for_bundle(variant)
        self._add_wanted("bundles")
        return " ".join(error for name, error in self._errors.items() if name in self._wanted)

    def _write_graph(self) -> None:
        """Replace the export by a new fp32 graph. Only the bundles that do not hold the graph stay."""
        earlier = self._manifest.get("bundles", {})
        staying = {each.name: earlier[each.name] for each in exporters_of(earlier) if not each.holds_graph}
        with replacing_export(self._path, "fp32") as folder:
            description = _GRAPH.write(self._export_for(_GRAPH), folder) | ({"bundles": staying} if staying else {})
            write_checksums(folder, description, known=_checksums_of(self._manifest, set(staying)))
        self._manifest = read_json(self._path / MANIFEST)

    def _parts_to_write(self) -> set[str]:
        redo = self._request.mode == "redo"
        wanted = {name for name in self._request.formats if redo or name not in self._sound} - {_GRAPH.name}
        wanted |= self._earlier.keys() - _entries_of(self._manifest).keys()  # they went with the earlier graph
        if redo:
            wanted |= {name for name, entry in self._earlier.items() if entry.get("lists_values")}
        return wanted

    def _add_wanted(self, section: str) -> None:
        for exporter in EXPORTERS.values():
            if exporter.section == section and exporter.name in self._wanted:  # which grows as variants are added
                self._add(exporter)

    def _add(self, exporter: Exporter) -> None:
        """Put one part beside the others, or note why it failed."""
        name, section = exporter.name, exporter.section
        chosen = exporter.choose_variant(self._export_for(exporter), self._add_if_missing)
        export, manifest = replace(self._export_for(exporter), chosen=chosen), self._manifest
        kept = _checksums_of(manifest, {SHARED, *_entries_of(manifest)} - {name})
        try:
            with replacing_export(self._path, name) as folder:
                entry = _write_part(exporter, export, folder)
                write_checksums(folder, {**manifest, section: {**manifest.get(section, {}), name: entry}}, known=kept)
        except RunError as error:
            staying = name in self._sound and manifest["variants"].get(name)
            note = f" The {name} that passed on {staying['data']} stays." if staying else ""
            self._errors[name] = f"{error}{note}"
            return
        self._manifest = read_json(self._path / MANIFEST)
        self._sound.add(name)
        self._wanted |= self._bundles_holding(name) & self._sound

    def _add_if_missing(self, variant: str) -> bool:
        """Add a variant that the export lacks, and return whether a bundle may hold it."""
        if variant not in self._sound:
            self._add_for_bundle(variant)
        return self._is_usable(variant)

    def _add_for_bundle(self, variant: str) -> None:
        """Add a variant that nobody asked for. A bundle can do without it, so a failure is only printed."""
        if variant not in self._wanted and variant not in self._errors:
            self._add(EXPORTERS[variant])
            if variant in self._errors:
                say(self._errors[variant])

    def _export_for(self, exporter: Exporter) -> Export:
        request, earlier = self._request, self._earlier.get(exporter.name, {})
        return Export(
            source=self._source,
            path=self._path,
            manifest=self._manifest,
            gate=request.gate if exporter.name in request.formats else _no_stricter_than(earlier, request.gate),
            target_precision=request.target_precision,
            samples=earlier.get("samples", []) if request.samples is None else request.samples,
            converter=self._converter,
            usable_variants=list(filter(self._is_usable, self._manifest.get("variants", ()))),
        )

    def _is_usable(self, variant: str) -> bool:
        return variant in self._sound and variant not in self._errors and not self._depends_on_batch(variant)

    def _depends_on_batch(self, variant: str) -> bool:
        return variant in self._sound and self._manifest["variants"][variant].get("depends_on_batch", False)

    def _bundles_holding(self, variant: str) -> set[str]:
        bundles = self._manifest.get("bundles", {})
        return {name for name, entry in bundles.items() if variant in entry.get("variants", [entry.get("variant")])}


def _write_part(exporter: Exporter, export: Export, folder: Path) -> Entry:
    """Write a variant into `folder`, or a bundle into a subfolder. Return its entry, with its size."""
    if exporter.section == "bundles":
        folder /= exporter.name
        folder.mkdir()
    entry = exporter.write(export, folder)
    return {**entry, "bytes": sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())}


def _no_stricter_than(earlier: Entry, gate: GateConfig) -> GateConfig:
    """Return the limits for a part that is written again without being named. It keeps those that it has passed."""
    return GateConfig(
        max_metric_drop=max(gate.max_metric_drop, earlier.get("max_metric_drop", 0.0)),
        max_disagreement=max(gate.max_disagreement, earlier.get("max_disagreement", 0.0)),
    )


def _entries_of(manifest: Manifest) -> dict[str, Entry]:
    return {**manifest.get("variants", {}), **manifest.get("bundles", {})}


def _checksums_of(manifest: Manifest, parts: set[str]) -> dict[str, str]:
    return {file: checksum for file, checksum in manifest.get("files", {}).items() if part_of(file) in parts}


def _sound_manifest(path: Path) -> Manifest:
    """Return the manifest without the parts whose files are all gone. It is empty if the graph has to be written."""
    if not holds_manifest(path):
        return {}
    try:
        manifest = verify_parts(path, SHARED, "fp32")
    except DamagedError as error:
        warn(f"{error} The whole export is written anew, with the formats that were asked for.")
        return {}
    present = {part_of(file) for file in manifest["files"] if (path / file).exists()}
    for name in _entries_of(manifest).keys() - present:
        warn(f"{path} no longer has {name}. So it is left out unless it is asked for.")
        del manifest["variants" if name in VARIANTS else "bundles"][name]
    return manifest


def _is_sound(path: Path, name: str) -> bool:
    """Return whether a part's files are as they were written. If not, they may have been edited on purpose."""
    try:
        verify_parts(path, name)
    except DamagedError as error:
        warn(f"{error} So {name} is made again if it is asked for, and otherwise stays as it is.")
        return False
    return True


def _check_answers_some(manifest: Manifest) -> None:
    """Refuse to add files to an export that declines every answer, as a rule without a threshold does."""
    if (rule := manifest.get("abstention")) and rule["threshold"] is None:
        highest = math.floor(1000 * rule["reachable"]) / 1000
        raise OutOfReachError(
            f"A precision of {rule['target_precision']:g} is out of reach, so the export declines every answer. "
            f"The highest that {rule['data']} can show is {highest:g}.",
            highest,
        )


def _save_migrated(path: Path, manifest: Manifest) -> None:
    """Store the manifest as it was read, since its migration may have taken training values out of it."""
    if needs_migration(read_json(path / MANIFEST)):
        with replacing_export(path, "fp32") as folder:
            write_checksums(folder, manifest, known=_checksums_of(manifest, {SHARED, *_entries_of(manifest)}))
