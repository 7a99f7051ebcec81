"""The formats of the export, and what can be checked of them before training.

A new format is a class here, a line in `EXPORTERS`, and its name in `ExportFormat`.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from trainers.config.run import FolderConfig, GateConfig
from trainers.export.exporter import Entry, Export, Exporter, ModelDescription
from trainers.export.hf.heads import obstacle
from trainers.export.server import export as server
from trainers.export.web import export as web
from trainers.inference.exports import VARIANTS
from trainers.runs.folder import RunFolder
from trainers.tasks.featurizers.featurizer import rows_of
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.featurizers.tokens import TokenFeaturizer
from trainers.utils.console import say
from trainers.utils.errors import InputError

_SMALLEST_FIRST = ("int8", "fp16")


class OnnxExporter(Exporter):
    """The fp32 graph. Every export has it, and its entry is the body of the manifest."""

    name, section = "onnx", "variants"

    def file_names(self) -> list[str]:
        return _variant_files("fp32")

    def write(self, export: Export, folder: Path) -> Entry:
        from trainers.export.fp32 import write_fp32

        return write_fp32(export, folder)


class VariantExporter(Exporter):
    """The graph in fp16 or int8."""

    section = "variants"

    def __init__(self, name: str) -> None:
        self.name = name

    def supports(self, model: ModelDescription) -> None:
        _require_network(self.name, model)

    def file_names(self) -> list[str]:
        return _variant_files(self.name)

    def write(self, export: Export, folder: Path) -> Entry:
        return export.converter.write(self.name, folder, export.gate.max_metric_drop)


class WebExporter(Exporter):
    name = "web"

    def supports(self, model: ModelDescription) -> None:
        web.check_supported(model.task)

    def prepare(self, dry_run: bool) -> None:
        web.prepare_runtime(dry_run)

    def file_names(self) -> list[str]:
        return [f"web/{name}" for name in web.file_names()]

    def added_variants(self, featurizer_files: Sequence[str]) -> Sequence[str]:
        """Only a transformer comes with files. A table's model is small enough in fp32."""
        return _SMALLEST_FIRST if featurizer_files else ()

    def held_variants(self) -> Sequence[str]:
        return _SMALLEST_FIRST

    def choose_variant(self, export: Export, add_variant: Callable[[str], bool]) -> Entry:
        from trainers.export.web.gate import first_that_agrees

        candidates = self.added_variants(export.source.model.task.featurizer.file_names)
        return first_that_agrees(export, filter(add_variant, candidates))

    def write(self, export: Export, folder: Path) -> Entry:
        variant, disagreement = export.chosen["variant"], export.chosen["disagreement"]
        entry = web.write_web(export.path, export.manifest, variant, folder, export.samples)
        say(f"The web bundle holds {variant}. {disagreement:.2%} of its answers differ from fp32's.")
        return entry | export.chosen | _samples_entry(export)


class PaddleJsExporter(Exporter):
    name = "paddlejs"
    gives_raw_outputs = True
    holds_graph = False

    def supports(self, model: ModelDescription) -> None:
        if not isinstance(model.task.featurizer, TableFeaturizer):
            raise InputError("Paddle.js cannot run an encoder. For a model in the browser, export to web.")
        _require_network(self.name, model)

    def file_names(self) -> list[str]:
        return ["paddlejs/model.json", "paddlejs/table.json", "paddlejs/chunk_1.dat"]

    def write(self, export: Export, folder: Path) -> Entry:
        from trainers.export.paddlejs.export import write_paddlejs

        rows = rows_of(export.source.model.task.encode(export.source.examples.examples))
        return write_paddlejs(export.path, export.manifest, rows, folder)


class HuggingFaceEncoderExporter(Exporter):
    """The encoder alone, for transformers. It gives no answers, so it has none to abstain from."""

    name = "hf-encoder"
    holds_graph = False

    def supports(self, model: ModelDescription) -> None:
        if not isinstance(model.task.featurizer, TokenFeaturizer):
            raise InputError(
                f"{self.name} is for text and NER: transformers has no model of a table. Export to onnx or web."
            )

    def file_names(self) -> list[str]:
        names = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
        return [f"{self.name}/{name}" for name in names]

    def write(self, export: Export, folder: Path) -> Entry:
        from trainers.export.hf.export import write_hf_encoder

        source = export.source
        return write_hf_encoder(source.model, export.path / VARIANTS["fp32"], source.examples.examples, folder)


class HuggingFaceExporter(HuggingFaceEncoderExporter):
    """The encoder with its head, for transformers' `pipeline`."""

    name = "hf"
    gives_raw_outputs = True

    def supports(self, model: ModelDescription) -> None:
        super().supports(model)
        if reason := _why_hf_lacks_head(model):
            raise InputError(f"hf cannot hold this model: {reason}. The format hf-encoder holds its encoder alone.")

    def write(self, export: Export, folder: Path) -> Entry:
        from trainers.export.hf.export import write_hf

        source, fp32 = export.source, export.path / VARIANTS["fp32"]
        return write_hf(source.model, fp32, source.examples.examples, folder, export.gate.max_disagreement)


class ServerExporter(Exporter):
    name = "server"

    def prepare(self, dry_run: bool) -> None:
        server.require_server("--export server")

    def file_names(self) -> list[str]:
        return [f"server/{name}" for name in server.file_names()]

    def held_variants(self) -> Sequence[str]:
        return _SMALLEST_FIRST

    def write(self, export: Export, folder: Path) -> Entry:
        entry = server.write_server(export.path, export.manifest, export.usable_variants, export.samples, folder)
        return entry | _samples_entry(export)


# In the order of writing. The server comes last, since it takes every variant that the others have added.
EXPORTERS: dict[str, Exporter] = {
    exporter.name: exporter
    for exporter in (
        OnnxExporter(),
        VariantExporter("fp16"),
        VariantExporter("int8"),
        WebExporter(),
        PaddleJsExporter(),
        HuggingFaceExporter(),
        HuggingFaceEncoderExporter(),
        ServerExporter(),
    )
}


def exporters_of(formats: Iterable[str]) -> list[Exporter]:
    """Return the exporters of these formats, in the order of writing."""
    named = set(formats)
    return [exporter for name, exporter in EXPORTERS.items() if name in named]


def check_formats(formats: Sequence[str], model: ModelDescription, *, dry_run: bool = False) -> None:
    """Raise now what would otherwise fail the export. Unless it is a dry run, fetch what the formats need."""
    for exporter in exporters_of(formats):
        exporter.supports(model)
    for exporter in exporters_of(formats):
        exporter.prepare(dry_run)


def check_abstaining(formats: Iterable[str], gate: GateConfig) -> None:
    """Refuse the formats that cannot abstain, for a model that does."""
    unable = sorted(exporter.name for exporter in exporters_of(formats) if exporter.gives_raw_outputs)
    if unable and not gate.allow_no_abstention:
        raise InputError(
            f"{' and '.join(unable)} cannot abstain, and so would not keep to --target-precision. "
            "onnx, web and server can. To have it answer every input, give --allow-no-abstention."
        )


def check_run_names(folder: RunFolder, config: FolderConfig, featurizer_files: Sequence[str] = ()) -> None:
    """Refuse a user's file where a run with these settings, or its export, would put one."""
    folder.check_names(config, featurizer_files)
    folder.check_export_names(exported_names(config.formats(), featurizer_files))


def exported_names(formats: Sequence[str], featurizer_files: Sequence[str] = ()) -> list[str]:
    """Return the paths that these formats may write in the export."""
    if not formats:
        return []
    exporters = exporters_of(["onnx", *with_added_variants(formats, featurizer_files)])
    return [*featurizer_files, *(name for exporter in exporters for name in exporter.file_names())]


def with_added_variants(formats: Sequence[str], featurizer_files: Sequence[str]) -> set[str]:
    """Return the formats, and the variants that they may add for their own use."""
    return {*formats, *(name for each in exporters_of(formats) for name in each.added_variants(featurizer_files))}


def with_encoder_for_hf(formats: Sequence[str], model: ModelDescription) -> tuple[Any, ...]:
    """Return the formats with hf-encoder in place of hf, if transformers lacks the model's head."""
    return tuple("hf-encoder" if name == "hf" and _why_hf_lacks_head(model) else name for name in formats)


def _require_network(name: str, model: ModelDescription) -> None:
    if not (encoder := model.architecture.encoder).is_network:
        raise InputError(
            f"{name} cannot hold {encoder.name}. Export to onnx, web or server, or train with --learner network."
        )


def _why_hf_lacks_head(model: ModelDescription) -> str | None:
    featurizer = model.task.featurizer
    return obstacle(model.architecture, featurizer.tokenizer) if isinstance(featurizer, TokenFeaturizer) else None


def _variant_files(variant: str) -> list[str]:
    return [VARIANTS[variant], f"{VARIANTS[variant]}.data"]


def _samples_entry(export: Export) -> Entry:
    return {"samples": export.samples} if export.samples else {}
