"""The commands that run a model's export on inputs: predict, evaluate and serve."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import trainers
from recipes.commands.flags import Parser, export_parser, take
from trainers.inference.output.cells import Answered, kept_cells
from trainers.inference.output.options import OutputOptions
from trainers.inference.output.writers import write_answers
from trainers.storage.files import json_lines
from trainers.utils.console import on_one_line, say, show, warn, with_progress
from trainers.utils.errors import InputError


def predict_command(arguments: Sequence[str]) -> None:
    """Answer from a run's export, by default with one line of JSON for each input."""
    parser = export_parser("predict", predict_command.__doc__)
    parser.add_flag("text", action="append", help="one input: a text, or a table's row as JSON or with commas")
    parser.add_flag("pair", action="append", metavar="TEXT", help="the second text, for a model of pairs")
    parser.add_files("input", help="files or folders of inputs, or - for standard input")
    parser.add_flag("variant", metavar="fp32|fp16|int8", help="the model to use (default: fp32)")
    parser.add_flag("explain", action="store_true", help="add the words or columns that moved each answer")
    parser.add_settings(OutputOptions)
    flags = parser.parse(arguments)
    variant, output = flags.pop("variant", "fp32"), take(OutputOptions, flags)
    run, texts, pairs, file, explain = (flags.pop(name, None) for name in ("run", "text", "pair", "input", "explain"))
    if (texts is None) == (file is None):
        raise InputError("Give either --text TEXT or --input FILE.")
    if pairs and len(pairs) != len(texts or ()):
        raise InputError("Give one --pair for each --text.")
    if texts and output.keep_columns:
        raise InputError("--keep-columns takes its columns from --input FILE.")
    if explain and output.format not in ("jsonl", "csv"):
        raise InputError(f"A file for {output.format} has no place for --explain. Give --output-format jsonl or csv.")

    from trainers.inference.exported import ExportedModel  # onnxruntime is slow to import
    from trainers.inference.nearest import with_nearest
    from trainers.inference.reading import InputReader

    folder = Path(run).expanduser()
    model = ExportedModel.open(folder, variant)
    output.check(model.task, file, model.folder)
    if texts is None:
        examples = InputReader(model.task).stream(file, flags, output.keep_columns)
    else:
        values = list(zip(texts, pairs, strict=True)) if pairs else texts
        examples = iter(list(InputReader(model.task).values(values, flags)))  # all are checked before any is answered
    # Without an output flag, an answer has no keys besides the model's.
    keeps_cells = output != OutputOptions()
    answered = with_nearest(model, folder, model.explained(examples)) if explain else model.answered(examples)
    answers = (Answered(each, answer, kept_cells(each) if keeps_cells else {}) for each, answer in answered)
    if output.path is None:
        write_answers(answers, output, model.task.columns, model.task.labels)
        return
    write_answers(with_progress(answers, "inputs"), output, model.task.columns, model.task.labels)
    say(f"answers: {output.path}")


def evaluate_command(arguments: Sequence[str]) -> None:
    """Score a run's export on a labelled file."""
    parser = export_parser("evaluate", evaluate_command.__doc__)
    parser.add_files("data", required=True, help="the labelled files or folders")
    parser.add_files("out_of_scope", help="inputs that belong to no class, to count how often the model abstains")
    parser.add_flag("json", action="store_true", help="print the scores as metrics.json has them")
    parser.add_flag("variant", metavar="fp32|fp16|int8", help="the model to use (default: fp32)")
    flags = parser.parse(arguments)
    variant = flags.pop("variant", "fp32")
    run, data, as_json = (flags.pop(name, None) for name in ("run", "data", "json"))
    from trainers.report.cautions import LABEL_TABLES, about_model_labels, no_better_than_guessing
    from trainers.tasks.headline import headline

    scores = trainers.Predictor.load(run, variant).evaluate(data, **flags)
    for caution in (*about_model_labels(scores), *no_better_than_guessing(scores)):
        warn(caution)
    if as_json:
        sys.stdout.buffer.write(json_lines([scores]))
    else:
        tables = [scores_table(scores[name]) for name in LABEL_TABLES if name in scores]
        show("\n\n".join([headline(scores), *tables]))
        for name, title in (("abstention", "abstaining"), ("out_of_scope", "out of scope")):
            if name in scores:
                show(f"{title}: {headline(scores[name])}")


def scores_table(by_label: dict[str, dict[str, Any]]) -> str:
    # The label stands last, so that wide characters do not shift the numbers.
    lines = [f"{'precision':>9}{'recall':>9}{'f1':>9}{'gold':>9}  label"]
    for label, scores in by_label.items():
        precision, recall, f1, gold = scores.values()
        lines.append(f"{precision:>9.4f}{recall:>9.4f}{f1:>9.4f}{gold:>9,}  {on_one_line(label)}")
    return "\n".join(lines)


def serve_command(arguments: Sequence[str]) -> None:
    """Answer over HTTP from a run's export, with a demo page."""
    from trainers.export.server.export import require_server
    from trainers.inference.serving.options import ServerOptions

    parser = Parser("serve RUN", serve_command.__doc__)
    parser.add_run("a run's folder, or its export/ alone")
    parser.add_settings(ServerOptions)
    parser.add_files("samples", help="example inputs to show on the demo page")
    flags = parser.parse(arguments)
    options = take(ServerOptions, flags)
    require_server("serve")

    from trainers.inference.exported import ExportedModel  # onnxruntime is slow to import
    from trainers.inference.reading import read_samples
    from trainers.inference.serving.server import serve

    model = ExportedModel.open(Path(flags["run"]).expanduser(), options.variant)
    serve(model, options, read_samples(flags["samples"], model.task, {}) if "samples" in flags else [])
