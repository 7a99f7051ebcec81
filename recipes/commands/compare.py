"""Lay runs side by side: their scores, their sizes and the settings that differ."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

from recipes.commands.flags import Parser, add_reading_flags
from trainers.config.settings import flag
from trainers.storage.files import json_lines
from trainers.utils.console import on_one_line, show
from trainers.utils.errors import InputError

_ABSENT = "-"


def main(arguments: Sequence[str]) -> None:
    parser = Parser("compare RUN RUN ...", __doc__)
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
    for run in comparison["runs"][1:] if data else ():
        show(_verdict(run, runs[0]))


def _rows(runs: Sequence[dict[str, Any]]) -> Iterator[list[str]]:
    yield ["", *(run["run"] for run in runs)]
    columns = [dict(_cells(run)) for run in runs]
    for name in sorted(dict.fromkeys(name for column in columns for name in column), key=lambda name: name[0] == "-"):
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
        yield (
            flag(name),
            " ".join(map(str, value)) if isinstance(value, list) else _ABSENT if value is None else str(value),
        )


def _verdict(run: dict[str, Any], baseline: str) -> str:
    tested = run["data"]
    verdict = "more than chance" if tested["significant"] else "within chance"
    return (
        f"\n{run['run']} against {baseline}, on {tested['examples']:,} examples: "
        f"{tested['metric']} {tested['difference']:+.4f}, which is {verdict} (p = {tested['p_value']:.2g})."
    )
