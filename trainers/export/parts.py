"""The parts of an export beside its fp32 graph: the smaller variants, and the bundles that are made from variants."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from trainers.config.run import GateConfig
from trainers.export.checked import file_entry, revising
from trainers.export.hf.export import write_hf, write_hf_encoder
from trainers.export.server.export import write_server
from trainers.export.variants import Variants
from trainers.export.web.export import write_web
from trainers.export.web.gate import WebGate
from trainers.inference.exports import SHARED, VARIANTS, part_of, verify_parts
from trainers.inference.reading import Samples
from trainers.runs.examples import Examples
from trainers.runs.manifest import MANIFEST, DamagedError, read_json, write_checksums
from trainers.runs.saved_model import SavedModel
from trainers.tasks.abstention import Abstention
from trainers.tasks.featurizers.featurizer import rows_of
from trainers.utils.console import say, warn
from trainers.utils.errors import RunError

Manifest = dict[str, Any]
Entry = dict[str, Any]  # what the manifest says of a part


def entries_of(manifest: Manifest) -> dict[str, Entry]:
    return {**manifest.get("variants", {}), **manifest.get("bundles", {})}


def section_of(name: str) -> str:
    return "variants" if name in VARIANTS else "bundles"


@dataclass(frozen=True)
class Request:
    """What the user has asked for."""

    formats: Collection[str]
    gate: GateConfig
    samples: Samples | None  # None keeps those that a demo has
    redo: bool  # whether a part that is there and sound is made again


class PartWriter:
    """Adds parts to the export at `path`. A part that fails does not stop the others."""

    def __init__(self, path: Path, manifest: Manifest, model: SavedModel, examples: Examples, request: Request) -> None:
        self._path, self._manifest = path, manifest
        self._model, self._examples, self._request = model, examples, request
        self._sound = {name for name in entries_of(manifest) if name == "fp32" or _is_sound(path, name)}
        self._wanted = {name for name in request.formats if request.redo or name not in self._sound}
        self._earlier: dict[str, Entry] = {}
        self._errors: dict[str, str] = {}

    def write(self, earlier: Manifest) -> str:
        """Return the messages of the parts that failed. `earlier` is the manifest from before any new graph."""
        self._earlier = entries_of(earlier)
        self._wanted |= self._earlier.keys() - entries_of(self._manifest).keys()  # they went with the earlier graph
        if self._request.redo:
            self._wanted |= {name for name, entry in self._earlier.items() if entry.get("lists_values")}
        for name in ("fp16", "int8"):
            if name in self._wanted:
                self._add(name)
        if self._wanted & {"web", "server"} and self._depends_on_batch("int8"):
            self._add_for_bundle("int8")
        if "web" in self._wanted:
            self._add("web", **self._variant_for_web())
        for name in ("paddlejs", "hf", "hf-encoder", "server"):
            if name in self._wanted:
                self._add(name)
        return " ".join(error for name, error in self._errors.items() if name in self._wanted)

    def _add(self, name: str, **chosen: Any) -> None:
        """Put one part beside the others. What was `chosen` for it goes into its entry."""
        manifest, section = self._manifest, section_of(name)
        others = {SHARED, *entries_of(manifest)} - {name}
        kept = {file: checksum for file, checksum in manifest["files"].items() if part_of(file) in others}
        try:
            with revising(self._path, name) as folder:
                entry = self._variant(name, folder) if name in VARIANTS else self._bundle(name, folder / name, chosen)
                write_checksums(folder, {**manifest, section: {**manifest.get(section, {}), name: entry}}, known=kept)
        except RunError as error:
            staying = name in self._sound and manifest["variants"].get(name)
            note = f" The {name} that passed on {staying['data']} stays." if staying else ""
            self._errors[name] = f"{error}{note}"
            return
        self._manifest = read_json(self._path / MANIFEST)
        self._sound.add(name)
        self._wanted |= self._bundles_holding(name) & self._sound

    def _add_for_bundle(self, variant: str) -> None:
        """A bundle can do without it, so its failure is only told."""
        if variant not in self._wanted and variant not in self._errors:
            self._add(variant)
            if variant in self._errors:
                say(self._errors[variant])

    def _variant(self, name: str, folder: Path) -> Entry:
        entry = self._variants.write(name, folder, self._limit(name, "max_metric_drop"))
        return {**entry, **file_entry(folder / VARIANTS[name])}

    def _bundle(self, name: str, folder: Path, chosen: Entry) -> Entry:
        path, manifest, model, examples = self._path, self._manifest, self._model, self._examples.examples
        given = self._request.samples
        samples = self._earlier.get(name, {}).get("samples", []) if given is None else given
        demo = {"samples": samples} if samples else {}
        folder.mkdir()
        if name == "web":
            variant, disagreement = chosen["variant"], chosen["disagreement"]
            entry = write_web(path, manifest, variant, folder, samples) | chosen | demo
            say(f"The web bundle holds {variant}. {disagreement:.2%} of its answers differ from fp32's.")
        elif name == "server":
            variants = list(filter(self._can_be_bundled, manifest["variants"]))
            entry = write_server(path, manifest, variants, samples, folder) | demo
        elif name == "paddlejs":
            from trainers.export.paddlejs.export import write_paddlejs

            entry = write_paddlejs(path, manifest, rows_of(model.task.encode(examples)), folder)
        elif name == "hf":
            entry = write_hf(model, path / VARIANTS["fp32"], examples, folder, self._request.gate.max_disagreement)
        else:
            entry = write_hf_encoder(model, path / VARIANTS["fp32"], examples, folder)
        return {**entry, "bytes": sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())}

    def _variant_for_web(self) -> Entry:
        """The smallest that agrees with fp32, and its figures. A table's model is small as it is."""
        task, manifest = self._model.task, self._manifest
        if task.tokenizer is not None:
            rule = Abstention(**manifest["abstention"]) if "abstention" in manifest else None
            gate = WebGate(self._path, task, rule, self._examples, self._limit("web", "max_disagreement"))
            for name in ("int8", "fp16"):
                if name not in self._sound:
                    self._add_for_bundle(name)
                if self._can_be_bundled(name) and (figures := gate.check(name)):
                    return {"variant": name, **figures}
        return {"variant": "fp32", "disagreement": 0.0}

    @cached_property
    def _variants(self) -> Variants:
        return Variants(self._path / VARIANTS["fp32"], self._model, self._examples)

    def _limit(self, name: str, setting: str) -> float:
        """A part that is made again without being named gets no stricter gate than it had."""
        given: float = vars(self._request.gate)[setting]
        earlier: float = self._earlier.get(name, {}).get(setting, 0.0)
        return given if name in self._request.formats else max(given, earlier)

    def _can_be_bundled(self, variant: str) -> bool:
        return variant in self._sound and variant not in self._errors and not self._depends_on_batch(variant)

    def _depends_on_batch(self, variant: str) -> bool:
        return variant in self._sound and self._manifest["variants"][variant].get("depends_on_batch", False)

    def _bundles_holding(self, variant: str) -> set[str]:
        bundles = self._manifest.get("bundles", {})
        return {name for name, entry in bundles.items() if variant in entry.get("variants", [entry.get("variant")])}


def _is_sound(path: Path, name: str) -> bool:
    """A part that is not may have been edited on purpose, so it stays as it is."""
    try:
        verify_parts(path, name)
    except DamagedError as error:
        warn(f"{error} So {name} is made again if it is asked for, and otherwise stays as it is.")
        return False
    return True
