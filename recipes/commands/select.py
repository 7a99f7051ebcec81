"""The command that chooses what to label next."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import recipes
from recipes.commands.flags import Parser, add_reading_flags, take
from trainers.config.run import SamplingConfig
from trainers.config.settings import setting
from trainers.data.provenance import DRAWN_AT_RANDOM
from trainers.inference.output.cells import Answered
from trainers.inference.output.options import OutputOptions, has_only_entities
from trainers.inference.output.writers import write_answers
from trainers.utils.addresses import paths_of
from trainers.utils.errors import InputError


@dataclass(frozen=True, kw_only=True)
class SelectSettings(OutputOptions, SamplingConfig):
    labels_file: str | None = setting(None, "in place of RUN: a file with a class on each line")
    model: str | None = setting(None, "the sentence encoder for --labels-file (default: by the pool's language)")


def select_command(arguments: Sequence[str]) -> None:
    """List the inputs of a pool that are most worth labelling, and some random ones to score on."""
    parser = Parser("select [RUN]", select_command.__doc__)
    parser.add_run("a run's folder", unless="labels_file")
    add_reading_flags(parser)
    parser.add_files("input", required=True, help="the pool: files or folders of inputs, or - for standard input")
    parser.add_settings(SelectSettings)
    flags = parser.parse(arguments)
    run, pool, config = flags.pop("run", None), flags.pop("input"), take(SelectSettings, flags)
    if run is None:
        with _run_from_names(config, pool, flags) as temporary:
            _select(temporary, pool, config, flags)
    elif config.labels_file or config.model:
        raise InputError("--labels-file and --model stand in for a run. Give either them or RUN.")
    else:
        _select(Path(run).expanduser(), pool, config, flags)


@contextmanager
def _run_from_names(config: SelectSettings, pool: Any, reading: dict[str, Any]) -> Iterator[Path]:
    """Give a run that has learnt from the classes' names and the pool, and delete it afterwards."""

    if "-" in paths_of(pool):
        raise InputError("With --labels-file the pool is read twice, so --input must name files.")
    config.check_path([config.labels_file, *paths_of(pool)])
    settings: dict[str, Any] = {name: reading[name] for name in ("encoding", "text_column") if name in reading}
    with TemporaryDirectory() as folder:
        settings |= {"labels_file": config.labels_file, "unlabelled": pool, "model": config.model, "output_dir": folder}
        with redirect_stdout(StringIO()):  # it names the run's files, and standard output is for the selection
            recipes.text.run(settings)
        yield Path(folder)


def _select(run: Path, pool: Any, config: SelectSettings, reading: dict[str, Any]) -> None:
    from trainers.inference.exported import ExportedModel  # onnxruntime is slow to import
    from trainers.inference.reading import InputReader
    from trainers.workflows.select import select

    model = ExportedModel.open(run)
    config.check(model.task, pool, model.folder)
    if config.format == "csv" and has_only_entities(model.task):
        raise InputError(
            "CSV has a row for each entity, not for each text. Give --output-format label-studio or doccano."
        )

    def answers() -> Iterator[Answered]:
        """Yield the answers lazily, so that the output file is reserved before the work begins."""
        examples = InputReader(model.task).stream(pool, reading, config.keep_columns)
        for example, answer, is_random in select(model, examples, config):
            # The file and the line let a person find the input again.
            origin = example.origin
            place = {"file": origin.file, "line": origin.line} if origin.file else {"line": origin.line}
            yield Answered(example, answer, {**origin.kept, DRAWN_AT_RANDOM: "yes" if is_random else "no"}, place)

    write_answers(answers(), config, model.task.columns, model.task.labels)
