"""The commands that work on finished runs: export, compare and bench."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recipes.commands.flags import Parser, add_reading_flags, export_parser, take
from trainers.config.run import AbstentionConfig, CostConfig, ExportFormat, GateConfig
from trainers.config.settings import Settings, flag, setting
from trainers.runs.manifest import MANIFEST, read_json
from trainers.storage.files import json_lines
from trainers.utils.console import on_one_line, show
from trainers.utils.errors import InputError

_ABSENT = "-"


@dataclass(frozen=True, kw_only=True)
class ExportSettings(CostConfig, AbstentionConfig, GateConfig):
    formats: tuple[ExportFormat, ...] = setting(("onnx",), "the formats to export")
    data: object | None = setting(
        None, "labelled files to score the variants and choose a threshold on, in place of the run's dev set"
    )
    samples: object | None = setting(None, "example inputs to show on the demo page")


def export_command(arguments: Sequence[str]) -> None:
    """Export a finished run, or add formats to its export."""
    parser = export_parser("export", export_command.__doc__, run="a run's folder")
    parser.add_settings(ExportSettings)
    flags = parser.parse(arguments)
    run = Path(flags.pop("run")).expanduser()
    config = take(ExportSettings, flags)

    from trainers.workflows.export import export_run

    costs = None if config.cost is None else config.costs()
    folder = export_run(run, config.formats, config, config.data, flags, config.target_precision, config.samples, costs)
    manifest = read_json(folder / MANIFEST)
    for variant in manifest["variants"].values():
        show(f"{folder / variant['file']}: {variant['bytes']:,} bytes")
    for name, bundle in manifest.get("bundles", {}).items():
        show(f"{folder / name}: {bundle['bytes']:,} bytes")


def compare_command(arguments: Sequence[str]) -> None:
    """Lay runs side by side: their scores, their sizes and the settings that differ."""
    parser = Parser("compare RUN RUN ...", compare_command.__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN", help="finished runs; the first is the baseline")
    parser.add_files("data", help="labelled files, on which each run is tested against the first")
    parser.add_flag("json", action="store_true", help="print JSON")
    add_reading_flags(parser)
    flags = parser.parse(arguments)
    runs, data, as_json = (flags.pop(name, None) for name in ("runs", "data", "json"))
    if len(runs) < 2:
        raise InputError("Give at least two runs to compare, before any --data.")

    from trainers.workflows.compare import compare

    comparison = compare(runs, data, flags)
    if as_json:
        sys.stdout.buffer.write(json_lines([comparison]))
        return
    rows = [[on_one_line(cell) for cell in row] for row in _rows(comparison["runs"])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        show("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    if data:
        for run in comparison["runs"][1:]:
            show(_verdict(run, runs[0]))


def _rows(runs: Sequence[dict[str, Any]]) -> Iterator[list[str]]:
    yield ["", *(run["run"] for run in runs)]
    columns = [dict(_cells(run)) for run in runs]
    names = dict.fromkeys(name for column in columns for name in column)
    for name in sorted(names, key=lambda name: name.startswith("-")):  # the flags come last
        yield [name, *(column.get(name, _ABSENT) for column in columns)]


def _cells(run: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if tested := run.get("data"):
        yield f"{tested['metric']} on --data", f"{tested['score']:.4f}"
    for split, scores in run["scores"].items():
        for name, value in scores.items():
            yield f"{split} {name}", f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
    for variant, size in run["bytes"].items():
        yield f"{variant} size", f"{size / 1e6:,.2f} MB"
    for name, value in run["settings"].items():
        if isinstance(value, list):
            yield flag(name), " ".join(map(str, value))
        else:
            yield flag(name), _ABSENT if value is None else str(value)


def _verdict(run: dict[str, Any], baseline: str) -> str:
    tested = run["data"]
    verdict = "more than chance" if tested["significant"] else "within chance"
    return (
        f"\n{run['run']} against {baseline}, on {tested['examples']:,} examples: "
        f"{tested['metric']} {tested['difference']:+.4f}, which is {verdict} (p = {tested['p_value']:.2g})."
    )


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
