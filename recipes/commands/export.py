"""Export a finished run, or add formats to its export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from recipes.commands.flags import export_parser, take
from trainers.config.run import AbstentionConfig, ExportFormat, GateConfig
from trainers.config.settings import setting
from trainers.runs.manifest import MANIFEST, read_json
from trainers.utils.console import show


@dataclass(frozen=True, kw_only=True)
class Config(AbstentionConfig, GateConfig):
    formats: tuple[ExportFormat, ...] = setting(("onnx",), "what to export")
    data: object | None = setting(
        None, "labelled files to score the variants and choose a threshold on, in place of the run's dev set"
    )
    samples: object | None = setting(None, "inputs for the demo page to offer")


def main(arguments: Sequence[str]) -> None:
    parser = export_parser("export", __doc__, run="a run's folder")
    parser.add_settings(Config)
    flags = parser.parse(arguments)
    run = Path(flags.pop("run")).expanduser()
    config = take(Config, flags)

    from trainers.workflows.export import export_run

    folder = export_run(run, config.formats, config, config.data, flags, config.target_precision, config.samples)
    manifest = read_json(folder / MANIFEST)
    for variant in manifest["variants"].values():
        show(f"{folder / variant['file']}: {variant['bytes']:,} bytes")
    for name, bundle in manifest.get("bundles", {}).items():
        show(f"{folder / name}: {bundle['bytes']:,} bytes")
