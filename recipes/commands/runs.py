"""The commands that work on finished runs: export and bench."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from recipes.commands.flags import Parser, export_parser, take
from trainers.config.run import RULES_HELP, AbstentionConfig, CostConfig, ExportFormat, GateConfig
from trainers.config.settings import Settings, setting
from trainers.runs.manifest import MANIFEST, read_json
from trainers.utils.console import show


@dataclass(frozen=True, kw_only=True)
class ExportSettings(CostConfig, AbstentionConfig, GateConfig):
    formats: tuple[ExportFormat, ...] = setting(("onnx",), "the formats to export")
    data: object | None = setting(
        None, "labelled files to score the variants and choose a threshold on, in place of the run's dev set"
    )
    samples: object | None = setting(None, "example inputs to show on the demo page")
    rules: object | None = setting(None, RULES_HELP)


def export_command(arguments: Sequence[str]) -> None:
    """Export a finished run, or add formats to its export."""
    parser = export_parser("export", export_command.__doc__, run="a run's folder")
    parser.add_settings(ExportSettings)
    flags = parser.parse(arguments)
    run = Path(flags.pop("run")).expanduser()
    config = take(ExportSettings, flags)

    from trainers.workflows.export import export_run

    costs = None if config.cost is None else config.costs()
    folder = export_run(
        run, config.formats, config, config.data, flags, config.target_precision, config.samples, costs, config.rules
    )
    manifest = read_json(folder / MANIFEST)
    for variant in manifest["variants"].values():
        show(f"{folder / variant['file']}: {variant['bytes']:,} bytes")
    for name, bundle in manifest.get("bundles", {}).items():
        show(f"{folder / name}: {bundle['bytes']:,} bytes")


@dataclass(frozen=True, kw_only=True)
class BenchSettings(Settings):
    length: int | None = setting(None, "tokens in each text (default: 128)", at_least=1)
    batch_size: int = setting(1, "examples in each call", at_least=1)
    json: bool = setting(False, "print JSON")


def bench_command(arguments: Sequence[str]) -> None:
    """Time a run's model in the framework and as each exported variant."""
    parser = Parser("bench RUN", bench_command.__doc__)
    parser.add_argument("run", metavar="RUN", help="a run's folder, or its export/ alone")
    parser.add_settings(BenchSettings)
    flags = parser.parse(arguments)
    run, config = Path(flags.pop("run")).expanduser(), BenchSettings.of(flags)

    from trainers.workflows.bench import bench

    report = bench(run, config.batch_size, config.length)
    if config.json:
        show(json.dumps(report))
        return
    show(f"batches of {config.batch_size}" + (f", {report['length']} tokens each" if report["length"] else ""))
    show(f"{'':<10}{'device':<8}{'median ms':>11}{'p95 ms':>11}{'examples/s':>12}{'MB':>10}")
    layout = "{name:<10}{device:<8}{median_ms:>11.3f}{p95_ms:>11.3f}{examples_per_second:>12,.1f}{megabytes:>10.3f}"
    for result in report["results"]:
        show(layout.format(**result, megabytes=result["bytes"] / 1e6))
