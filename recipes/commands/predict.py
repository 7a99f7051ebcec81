"""Answer from a run's export, by default with one line of JSON for each input."""

from collections.abc import Sequence
from pathlib import Path

from recipes.commands.flags import export_parser, take
from trainers.inference.writers import Answered, OutputOptions, kept_cells, write_answers
from trainers.utils.console import say, with_progress
from trainers.utils.errors import InputError


def main(arguments: Sequence[str]) -> None:
    parser = export_parser("predict", __doc__)
    parser.add_flag("text", action="append", help="one input: a text, or a table's row as JSON or with commas")
    parser.add_flag("pair", action="append", metavar="TEXT", help="the second text, for a model of pairs")
    parser.add_files("input", help="files or folders of inputs, or - for standard input")
    parser.add_flag("variant", metavar="fp32|fp16|int8", help="the model to use (default: fp32)")
    parser.add_settings(OutputOptions)
    flags = parser.parse(arguments)
    variant, output = flags.pop("variant", "fp32"), take(OutputOptions, flags)
    run, texts, pairs, file = (flags.pop(name, None) for name in ("run", "text", "pair", "input"))
    if (texts is None) == (file is None):
        raise InputError("Give either --text TEXT or --input FILE.")
    if pairs and len(pairs) != len(texts or ()):
        raise InputError("Give one --pair for each --text.")
    if texts and output.keep_columns:
        raise InputError("--keep-columns takes its columns from --input FILE.")

    from trainers.inference.exported import ExportedModel  # onnxruntime is slow to import
    from trainers.inference.reading import InputReader

    model = ExportedModel.open(Path(run).expanduser(), variant)
    output.check(model.task.name, file, model.folder)
    if texts is None:
        examples = InputReader(model.task).stream(file, flags, output.keep_columns)
    else:
        examples = iter(
            list(InputReader(model.task).values(list(zip(texts, pairs, strict=True)) if pairs else texts, flags))
        )
    # Plain answers keep the form that scripts know.
    says_more = output != OutputOptions()
    answers = (
        Answered(each, answer, kept_cells(each) if says_more else {}) for each, answer in model.answered(examples)
    )
    if output.path is None:
        write_answers(answers, output, model.task.columns, model.task.labels)
        return
    write_answers(with_progress(answers, "inputs"), output, model.task.columns, model.task.labels)
    say(f"answers: {output.path}")
