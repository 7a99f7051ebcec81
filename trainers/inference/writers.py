"""Answers in the form that the next tool takes."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple, TextIO

from trainers.config.settings import Settings, setting
from trainers.data.cells import Number, peek
from trainers.data.examples import file_of, kept_of, place_of
from trainers.inference import annotation_tools
from trainers.runs.layout import RunLayout
from trainers.runs.manifest import MANIFEST, listed_files
from trainers.storage import files, locks, spreadsheets
from trainers.tasks.task import Answer
from trainers.utils.addresses import paths_of
from trainers.utils.errors import InputError

OutputFormat = Literal["jsonl", "csv", "label-studio", "doccano"]
_BY_SUFFIX: dict[str, OutputFormat] = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".json": "label-studio"}


@dataclass(frozen=True, kw_only=True)
class OutputOptions(Settings):
    output: str | None = setting(None, "the file to write (default: standard output)")
    output_format: OutputFormat | None = setting(
        None, "(default: by the name: .jsonl, .csv, or .json for label-studio)"
    )
    keep_columns: tuple[str, ...] = setting((), "columns of the input, such as an id, to write beside each answer")
    top_k: int | None = setting(None, "give the scores of only so many labels, the likeliest first", at_least=1)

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

    def check(self, task: str, inputs: Any, model: Path) -> None:
        """Before any work is done."""
        if self.top_k and (task == "ner" or self.format not in ("jsonl", "csv")):
            raise InputError("--top-k is for the classes of a text or a row, in jsonl or csv. Drop it.")
        if self.format == "doccano" and task == "tabular":
            raise InputError("doccano labels texts, not rows. Give --output-format label-studio, csv or jsonl.")
        if (path := self.path) is None:
            return
        if (path.exists() and not path.is_file()) or not path.parent.is_dir():
            raise InputError(f"--output {path} must name a plain file, in a folder that exists.")
        sources = [model, *(Path(each).expanduser() for each in paths_of(inputs))]
        for source in (each for each in sources if each.exists()):
            if path.resolve().is_relative_to(source.resolve()) or (path.exists() and path.samefile(source)):
                raise InputError(f"--output {path} would be written over or into {source}. Give another name.")
        run = RunLayout(model.resolve().parent)
        own = [*run.plain_files(), *(run.best / name for name in (*listed_files(run.best), MANIFEST))]
        if run.identity.exists() and path.resolve() in own:
            raise InputError(f"--output {path} is one of the run's own files. Give another name.")


class Answered(NamedTuple):
    example: Any
    answer: Answer
    kept: Mapping[str, Any]  # what is written beside the answer


def kept_cells(example: Any) -> dict[str, Any]:
    """Those of --keep-columns. A document is known by its file."""
    line = example.line
    return {"file": file_of(line)} if file_of(line) and not line else dict(kept_of(line))


def write_answers(answers: Iterable[Answered], options: OutputOptions) -> None:
    """A file appears only once it is whole. While `answers` are being made, no other job may write it."""
    write = _WRITERS[options.format]
    if options.top_k:
        answers = (each._replace(answer=_top(each.answer, options.top_k)) for each in answers)
    with _opened(options.path, spreadsheets.ENCODING if options.format == "csv" and options.path else "utf-8") as file:
        write(file, answers, options)


@contextmanager
def _opened(path: Path | None, encoding: str) -> Iterator[TextIO]:
    if path is None:
        file = io.TextIOWrapper(sys.stdout.buffer, encoding, "backslashreplace", newline="", write_through=True)
        try:
            yield file
        finally:
            file.detach()
        return
    try:
        with (
            locks.sole_writer(path),
            files.replacing_file(path.resolve()) as partial,
            partial.open("w", encoding=encoding, errors="backslashreplace", newline="") as opened,
        ):
            yield opened
    except PermissionError as error:
        raise InputError(f"--output {path} cannot be written: {error.strerror}.") from error


def _top(answer: Answer, count: int) -> Answer:
    return {**answer, "scores": dict(sorted(answer["scores"].items(), key=lambda each: -each[1])[:count])}


def _beside(kept: Mapping[str, Any], taken: Iterable[str]) -> dict[str, Any]:
    """A column keeps its name, unless the answer has that."""
    taken = set(taken)
    return {f"input_{name}" if name in taken else name: value for name, value in kept.items()}


def _typed(kept: Mapping[str, Any]) -> dict[str, Any]:
    """An id that JSON or Parquet stored as a number stays one."""
    return {name: _number(value) if isinstance(value, Number) else value for name, value in kept.items()}


def _number(text: str) -> object:
    return int(text) if text.lstrip("-").isdigit() else float(text) if text[-1].isdigit() else text


def _json_lines(file: TextIO, answers: Iterable[Answered], options: OutputOptions) -> None:
    for _, answer, kept in answers:
        own = {name: value for name, value in _typed(kept).items() if (name, value) != ("text", answer.get("text"))}
        file.write(files.to_json({**_beside(own, answer), **answer}) + "\n")


def _doccano(file: TextIO, answers: Iterable[Answered], options: OutputOptions) -> None:
    for example, answer, kept in answers:
        record = annotation_tools.doccano(example, answer)
        own = {name: value for name, value in _typed(kept).items() if (name, value) != ("text", record["text"])}
        file.write(files.to_json({**_beside(own, record), **record}) + "\n")


def _label_studio(file: TextIO, answers: Iterable[Answered], options: OutputOptions) -> None:
    _, answers = peek(answers, 1)  # an input that is refused must leave no "[" on standard output
    file.write("[")
    for number, (example, answer, kept) in enumerate(answers):
        task = annotation_tools.label_studio(example, answer)
        own = {name: value for name, value in _typed(kept).items() if (name, value) not in task["data"].items()}
        file.write(
            ",\n"[not number :] + files.to_json({**task, "data": {**_beside(own, task["data"]), **task["data"]}})
        )
    file.write("\n]\n")


def _csv(file: TextIO, answers: Iterable[Answered], options: OutputOptions) -> None:
    first, answers = peek(answers, 1)
    if not first:
        spreadsheets.write_rows(file, [[*options.keep_columns, "label", "score"]])
        return
    header, kept = _csv_header(first[0].answer, options.top_k), list(first[0].kept)
    rows = (
        [*(each.kept.get(name) for name in kept), *row] for each in answers for row in _csv_rows(each, options.top_k)
    )
    spreadsheets.write_rows(file, chain([[*_beside(first[0].kept, header), *header]], rows))


def _csv_header(answer: Answer, top_k: int | None) -> list[str]:
    if "entities" in answer:
        return ["label", "score", "start", "end", "text", "line"]
    ranks = range(1 + ("label" in answer), len(answer["scores"]) + 1 if top_k else 0)
    others = [f"{name}_{rank}" for rank in ranks for name in ("label", "score")]
    return ["label", "score", *others, *(name for name in ("abstain", "familiarity") if name in answer)]


def _csv_rows(answered: Answered, top_k: int | None) -> list[Sequence[object]]:
    example, answer, _ = answered
    if "entities" in answer:
        names = ("label", "score", "start", "end", "text")
        return [[*(each[name] for name in names), place_of(example.line)] for each in answer["entities"]]
    ranked = list(answer["scores"].items()) if top_k else []
    if "label" in answer:
        cells, ranked = [answer["label"], answer["score"]], ranked[1:]
    else:
        scores = (f"{answer['scores'][label]:.6f}" for label in answer["labels"] if label in answer["scores"])
        cells = ["|".join(answer["labels"]), "|".join(scores)]
    abstaining = [str(answer["abstain"]).lower(), answer["familiarity"]] if "abstain" in answer else []
    return [[*cells, *chain.from_iterable(ranked), *abstaining]]


_WRITERS: dict[OutputFormat, Callable[[TextIO, Iterable[Answered], OutputOptions], None]] = {
    "jsonl": _json_lines,
    "csv": _csv,
    "label-studio": _label_studio,
    "doccano": _doccano,
}
