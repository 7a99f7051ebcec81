"""The flags that say where answers are written, and in which format."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from trainers.config.settings import Settings, setting
from trainers.runs.layout import RunLayout
from trainers.runs.manifest import MANIFEST, listed_files
from trainers.tasks.targets.entities import Entities
from trainers.tasks.targets.relations import Relations
from trainers.tasks.task import Task
from trainers.utils.addresses import paths_of
from trainers.utils.errors import InputError

OutputFormat = Literal["jsonl", "csv", "label-studio", "doccano"]
_BY_SUFFIX: dict[str, OutputFormat] = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".json": "label-studio"}


@dataclass(frozen=True, kw_only=True)
class OutputOptions(Settings):
    output: str | None = setting(None, "the file to write (default: standard output)")
    output_format: OutputFormat | None = setting(
        None, "what to write (default: by the ending of --output, where .json means label-studio)"
    )
    keep_columns: tuple[str, ...] = setting((), "columns of the input, such as an id, to write beside each answer")
    top_k: int | None = setting(None, "write the scores of only the N likeliest labels", at_least=1)

    @property
    def format(self) -> OutputFormat:
        if self.output_format or self.output in (None, "-"):
            return self.output_format or "jsonl"
        if (suffix := Path(self.output or "").suffix.lower()) not in _BY_SUFFIX:
            raise InputError(f"--output {self.output} ends in neither .jsonl, .csv nor .json. Give --output-format.")
        return _BY_SUFFIX[suffix]

    @property
    def path(self) -> Path | None:
        return None if self.output in (None, "-") else Path(self.output or "").expanduser()

    def check(self, task: Task, inputs: Any, model: Path) -> None:
        """Refuse options that do not suit the task, and an output that would replace an input or the run's files."""
        if self.top_k and (not _scores_labels(task) or self.format not in ("jsonl", "csv")):
            raise InputError("--top-k is for the classes of a text or a row, in jsonl or csv. Drop it.")
        if self.format == "doccano" and task.columns.is_table:
            raise InputError("doccano labels texts, not rows. Give --output-format label-studio, csv or jsonl.")
        self.check_path([model, *paths_of(inputs)])
        run = RunLayout(model.resolve().parent)
        own = [*run.plain_files(), *(run.best / name for name in (*listed_files(run.best), MANIFEST))]
        if (path := self.path) and run.identity.exists() and path.resolve() in own:
            raise InputError(f"--output {path} is one of the run's own files. Give another name.")

    def check_path(self, inputs: Iterable[Any]) -> None:
        """Refuse an output that cannot be written, or that would replace one of these files or folders."""
        if (path := self.path) is None:
            return
        if (path.exists() and not path.is_file()) or not path.parent.is_dir():
            raise InputError(f"--output {path} must name a plain file, in a folder that exists.")
        sources = [Path(each).expanduser() for each in inputs]
        for source in (each for each in sources if each.exists()):
            if path.resolve().is_relative_to(source.resolve()) or (path.exists() and path.samefile(source)):
                raise InputError(f"--output {path} would be written over or into {source}. Give another name.")


def has_only_entities(task: Task) -> bool:
    """Return whether CSV has a row for each entity, and not for each input."""
    return all(isinstance(target, Entities) for target in task.targets)


def _scores_labels(task: Task) -> bool:
    """Return whether the task's answers label the whole input, and so have "scores"."""
    return any(not isinstance(target, Entities | Relations) for target in task.targets)
