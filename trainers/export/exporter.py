"""The base class of the export formats, and the values that an export is made from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from trainers.config.run import GateConfig
from trainers.engine.model import Model
from trainers.inference.reading import Samples
from trainers.models.architecture import Architecture
from trainers.runs.examples import Examples
from trainers.runs.saved_model import SavedModel
from trainers.tasks.costs import costs_of
from trainers.tasks.rules.rules import Rules
from trainers.tasks.task import Task
from trainers.utils.arrays import Arrays
from trainers.utils.errors import InputError

if TYPE_CHECKING:
    from trainers.export.variants import Variants

Manifest = dict[str, Any]
Entry = dict[str, Any]  # what the manifest says of one part


class ModelDescription(Protocol):
    """What is known of a model before it is trained."""

    @property
    def task(self) -> Task: ...

    @property
    def architecture(self) -> Architecture: ...


@dataclass(frozen=True)
class Source:
    """A trained model, and the data to check its export on."""

    model: SavedModel
    examples: Examples
    open_model: Callable[[], Model]  # on the CPU; it is called only if the fp32 graph has to be written
    rows: Sequence[Arrays] | None = None  # to compare that graph on, in place of those of `examples`


@dataclass(frozen=True)
class Request:
    """What the user has asked for."""

    formats: Sequence[str]
    gate: GateConfig
    # "complete" writes what is missing, "redo" also the formats that are there, and "replace" keeps nothing.
    mode: Literal["complete", "redo", "replace"]
    target_precision: float | None = None
    samples: Samples | None = None  # for a demo page; None keeps those that it has


@dataclass(frozen=True)
class Export:
    """The export as it stands, with the settings for the part that is written next."""

    source: Source
    path: Path
    manifest: Manifest
    gate: GateConfig
    target_precision: float | None
    samples: Samples
    converter: "Variants"  # fp16 and int8 share it, so that fp32 answers the examples only once
    usable_variants: Sequence[str]  # those that a bundle may hold
    chosen: Entry = field(default_factory=dict)  # what `Exporter.choose_variant` has returned


class Exporter(ABC):
    """One format of the export. A variant is an ONNX file, and a bundle is a folder with the format's name.

    Dry runs import every exporter, so each imports onnx and onnxruntime only when it writes.
    """

    name: str  # as in --export
    section: Literal["variants", "bundles"] = "bundles"  # of the manifest
    # If so, it holds no costs or rules, and abstaining needs --allow-no-abstention.
    gives_raw_outputs = False
    holds_graph = True  # if so, it is written again whenever the fp32 graph is

    def supports(self, model: ModelDescription) -> None:
        """Raise an `InputError` that says why, if the format cannot hold this model."""
        return

    def prepare(self, dry_run: bool) -> None:
        """Raise if a tool that the format needs is missing. Unless it is a dry run, fetch what can be fetched."""
        return

    @abstractmethod
    def file_names(self) -> list[str]:
        """Return the paths that it writes in the export, so that a file in the way is found before training."""

    def added_variants(self, featurizer_files: Sequence[str]) -> Sequence[str]:
        """Return the variants that it may add for its own use, to a model whose featurizer saves these files."""
        return ()

    def held_variants(self) -> Sequence[str]:
        """Return the smaller variants that it may hold a copy of. They are brought up to date first."""
        return ()

    def choose_variant(self, export: Export, add_variant: Callable[[str], bool]) -> Entry:
        """Choose which variant to hold, before `write`, and return the choice.

        `add_variant` writes a variant if the export lacks it, and returns whether a bundle may hold it.
        """
        return {}

    @abstractmethod
    def write(self, export: Export, folder: Path) -> Entry:
        """Write the files into an empty folder, check them, and return the entry for the manifest.

        Raise a `RunError` if they fail the check. The folder is then discarded.
        """


def check_can_hold(exporters: Iterable[Exporter], costs: Mapping[str, float], rules: Rules | None) -> None:
    """Refuse the formats that would answer without these costs or rules."""
    if (costs or rules) and (unable := [each.name for each in exporters if each.gives_raw_outputs]):
        flag, answers = ("--cost", "labels") if costs else ("--rules", "entities")
        raise InputError(
            f"{unable[0]} cannot hold {flag}, so it would give other {answers} than onnx, web and server do. "
            f"Drop {unable[0]} from the formats and delete any export/{unable[0]}/, or give {flag} none."
        )


def has_same_costs_and_rules(manifest: Manifest, task: Task) -> bool:
    """Return whether an export has the task's costs and rules."""
    fitted = manifest["preprocessing"]
    same_rules = fitted.get("rules") == (task.rules and task.rules.describe())
    return same_rules and fitted.get("costs", {}) == costs_of(task)
