"""The commands for a model in service: compare and drift."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recipes.commands.flags import Parser, add_reading_flags, export_parser, take
from trainers.config.settings import Settings, setting
from trainers.data.report import shown
from trainers.storage import files
from trainers.utils.console import on_one_line, printable, say, show
from trainers.utils.errors import InputError, RunError

_LONGEST_QUOTE = 110  # characters


@dataclass(frozen=True, kw_only=True)
class CompareSettings(Settings):
    data: object | None = setting(None, "labelled files, on which each run is tested against the first")
    check: bool = setting(False, "exit with 1 unless each later run may replace the first")
    max_metric_drop: float = setting(0.01, "how much of the score, or of a label's F1, a run may lose", at_least=0)
    output: str | None = setting(None, "write the comparison as a page, to this .html file")
    json: bool = setting(False, "print JSON")


def compare_command(arguments: Sequence[str]) -> None:
    """Lay runs side by side, and tell whether a new one may replace the first."""
    parser = Parser("compare RUN RUN ...", compare_command.__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN", help="finished runs or exports; the first is the baseline")
    parser.add_settings(CompareSettings)
    add_reading_flags(parser)
    flags = parser.parse(arguments)
    runs, config = flags.pop("runs"), take(CompareSettings, flags)
    page = None if config.output is None else Path(config.output).expanduser()
    if len(runs) < 2:
        raise InputError("Give at least two runs to compare, before any --data.")
    if config.check and config.data is None:
        raise InputError("--check needs labelled examples to test the runs on. Give them with --data FILE.")
    if page and (page.suffix.lower() != ".html" or page.is_dir()):
        raise InputError(f"--output writes a page, so give it a file that ends in .html, not {page}.")

    from trainers.report.comparison import comparison_lines, comparison_page
    from trainers.workflows.compare import compare  # onnxruntime is slow to import

    comparison = compare(runs, config.data, flags, config.max_metric_drop)
    _print(comparison, comparison_lines(comparison["runs"]), config.json)
    if page:
        page.parent.mkdir(parents=True, exist_ok=True)
        files.replace_file(page, printable(comparison_page(comparison["runs"])).encode())
        say(f"comparison: {page}")
    if config.check and (failed := [each["run"] for each in comparison["runs"][1:] if not each["may_replace"]]):
        raise RunError(f"{', '.join(failed)} may not replace {runs[0]}.")


def drift_command(arguments: Sequence[str]) -> None:
    """Tell whether new inputs differ from those that the model was scored on. It needs no labels."""
    parser = export_parser("drift", drift_command.__doc__)
    parser.add_files("input", required=True, help="files or folders of inputs, or - for standard input")
    parser.add_flag("check", action="store_true", help="exit with 1 if the inputs have drifted")
    parser.add_flag("json", action="store_true", help="print JSON")
    flags = parser.parse(arguments)
    run, source, check, as_json = (flags.pop(name, None) for name in ("run", "input", "check", "json"))

    from trainers.inference.exported import ExportedModel  # onnxruntime is slow to import
    from trainers.inference.reading import InputReader
    from trainers.workflows.drift import drift

    model = ExportedModel.open(Path(run).expanduser())
    result = drift(model, InputReader(model.task).unchecked_stream(source, flags))
    _print(result, _drift_lines(result), as_json)
    if check and result["drifted"]:
        raise RunError("The inputs have drifted.")


def _drift_lines(result: dict[str, Any]) -> Iterator[str]:
    limit = "" if result["answers_compared"] else ", to judge only by their columns and lengths"
    yield f"{'Drift' if result['drifted'] else 'No drift'} in {result['inputs']:,} inputs{limit}."
    yield from (f"  {each['message']}" for each in result["findings"])
    for topic in result["topics"]:
        answer = "" if topic["label"] is None else f", most often answered {shown(topic['label'])}"
        yield f"A likely new topic, {topic['share']:.0%} of the inputs{answer}:"
        yield from (f"  {text[:_LONGEST_QUOTE]}{'...' * (len(text) > _LONGEST_QUOTE)}" for text in topic["examples"])
    if score := result["score"]:
        yield f"Estimated {score['metric']}: {score['estimate']:.2f}. On held-out data it was {score['held_out']:.2f}."
    else:
        yield "No accuracy is estimated. That needs people's labels on held-out data, and no large change in a column."


def _print(result: dict[str, Any], lines: Iterable[str], as_json: bool) -> None:
    if as_json:
        sys.stdout.buffer.write(files.json_lines([result]))
    else:
        show("\n".join(map(on_one_line, lines)))
