"""List the inputs of a pool that are most worth labelling, the most useful first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from recipes.commands.flags import export_parser, take
from trainers.config.settings import setting
from trainers.inference.writers import Answered, OutputOptions, write_answers
from trainers.utils.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Config(OutputOptions):
    count: int = setting(100, "how many inputs to choose", at_least=1)


def main(arguments: Sequence[str]) -> None:
    parser = export_parser("select", __doc__, run="a run's folder")
    parser.add_files("input", required=True, help="the pool: files or folders of inputs, or - for standard input")
    parser.add_settings(Config)
    flags = parser.parse(arguments)
    run, pool, config = Path(flags.pop("run")).expanduser(), flags.pop("input"), take(Config, flags)

    from trainers.inference.exported import ExportedModel
    from trainers.inference.reading import InputReader
    from trainers.workflows.select import select

    model = ExportedModel.open(run)
    config.check(model.task.name, pool, model.folder)
    if model.task.name == "ner" and config.format == "csv":
        raise InputError(
            "CSV has a row for each entity, not for each text. Give --output-format label-studio or doccano."
        )

    def answers() -> Iterator[Answered]:
        """Lazy, so that the output is reserved before the work begins."""
        examples = InputReader(model.task).stream(pool, flags, config.keep_columns)
        for example, answer in select(model, examples, config.count):
            # A person has to read it, and to find it again.
            origin = example.origin
            place = {"file": origin.file, "line": origin.line} if origin.file else {"line": origin.line}
            yield Answered(example, answer, origin.kept, place)

    write_answers(answers(), config, model.task.columns, model.task.labels)
