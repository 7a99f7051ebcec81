"""Writes answers as JSON Lines, as CSV, or for an annotation tool.

Each part of an answer is written by itself: the labels, which come with "scores", the "entities" and the "relations".
"""

import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any, Literal, NamedTuple, TextIO

from trainers.config.settings import Settings, setting
from trainers.data.cells import Listed, Number, key_of, peek
from trainers.data.examples import Columns
from trainers.data.report import counted
from trainers.data.tables import joined_labels
from trainers.data.tools.answer_columns import (
    BAR,
    DROP_COLUMNS,
    ENTITY_COLUMNS,
    MISSING_LABELS,
    MULTI_LABEL,
    PAIR,
    SINGLE_LABEL,
    beside,
)
from trainers.data.values import may_be_no_label
from trainers.inference import annotation_tools
from trainers.inference.annotation_tools import Controls
from trainers.runs.layout import RunLayout
from trainers.runs.manifest import MANIFEST, listed_files
from trainers.storage import files, spreadsheets
from trainers.tasks.targets.entities import Entities
from trainers.tasks.targets.relations import Relations
from trainers.tasks.targets.target import Answer
from trainers.tasks.task import Task
from trainers.utils.addresses import paths_of
from trainers.utils.console import warn
from trainers.utils.errors import InputError

OutputFormat = Literal["jsonl", "csv", "label-studio", "doccano"]
_BY_SUFFIX: dict[str, OutputFormat] = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".json": "label-studio"}
# The keys of an answer that need no column of their own in CSV, or have theirs with the labels.
_CSV_HANDLED = ("text", "label", "labels", "score", "scores", "abstain", "familiarity", "notices")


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


class Answered(NamedTuple):
    example: Any
    answer: Answer
    kept: Mapping[str, Any]  # the input's cells to write beside the answer
    place: Mapping[str, Any] = {}  # where `select` found the input, which is then written too


class _Context(NamedTuple):
    options: OutputOptions
    columns: Columns
    marks: Mapping[str, Any]  # extra columns that tell training how to read the labels, such as MULTI_LABEL


def kept_cells(example: Any) -> dict[str, Any]:
    """Return the cells of --keep-columns, or the file's name for an input that is a whole file."""
    origin = example.origin
    return {"file": origin.file} if origin.file and not origin.line else dict(origin.kept)


def write_answers(answers: Iterable[Answered], options: OutputOptions, columns: Columns, labels: Sequence[str]) -> None:
    """Write the answers. A file appears only once it is whole, and until then no other job may write it."""
    write = _WRITERS[options.format]
    if options.top_k:
        answers = (each._replace(answer=_with_top_scores(each.answer, options.top_k)) for each in answers)
    if options.format != "jsonl":
        answers = _warning_of_notices(answers)
    marks: dict[str, Any] = {MULTI_LABEL: True} if columns.multi_label else {}
    marks |= {MISSING_LABELS: []} if any(map(may_be_no_label, labels)) else {}
    if options.format == "csv" and not columns.multi_label and look_like_several(labels):
        marks[SINGLE_LABEL] = True
    with _opened(options.path, spreadsheets.ENCODING if options.format == "csv" and options.path else "utf-8") as file:
        write(file, answers, _Context(options, columns, marks))


def _warning_of_notices(answers: Iterable[Answered]) -> Iterator[Answered]:
    noticed = 0
    for each in answers:
        noticed += "notices" in each.answer
        yield each
    if noticed:
        warn(f"{counted(noticed, 'answer has', 'answers have')} notices, which only --output-format jsonl holds.")


def look_like_several(labels: Sequence[str]) -> bool:
    return bool(joined_labels.find(labels)) or any(label.endswith(("]", "}", "】")) for label in labels)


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
            files.sole_writer(path),
            files.replacing_file(path.resolve()) as partial,
            partial.open("w", encoding=encoding, errors="backslashreplace", newline="") as opened,
        ):
            yield opened
    except PermissionError as error:
        raise InputError(f"--output {path} cannot be written: {error.strerror}.") from error


def _with_top_scores(answer: Answer, most: int) -> Answer:
    """Keep the `most` highest scores. The answer's label leads, since a cost may have chosen a less likely one."""
    ranked = sorted(answer["scores"].items(), key=lambda each: (each[0] != answer.get("label"), -each[1]))
    return {**answer, "scores": dict(ranked[:most])}


def _cells(answered: Answered, taken: Iterable[str], columns: Columns, with_inputs: bool) -> dict[str, Any]:
    """Return what stands before the answer: the kept columns, and then perhaps the input's place and the input."""
    example, _, kept, place = answered
    inputs = example.named_inputs()
    taken = {*taken, *place, *({"line"} & inputs.keys())}
    if not with_inputs:
        return beside(kept, taken)
    kept, inputs = _without_repeats(kept, inputs, columns.is_table)
    return {**beside(kept, {*taken, *inputs}), **place, **beside(inputs, taken)}


def _without_repeats(
    kept: Mapping[str, Any], inputs: Mapping[str, Any], is_table: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the kept cells that are no inputs, and the inputs. A table's kept input is spelt as in its file."""
    same = {name: key for name in kept if (key := key_of(name, inputs)) and (is_table or kept[name] == inputs[key])}
    others = {name: value for name, value in kept.items() if name not in same}
    return others, {**inputs, **{key: kept[name] for name, key in same.items() if is_table}}


def _typed(kept: Mapping[str, Any]) -> dict[str, Any]:
    """Return the cells with the types that JSON or Parquet gave them, so that a numeric id stays a number."""
    return {name: _number(value) if isinstance(value, Number) else _listed(value) for name, value in kept.items()}


def _listed(value: Any) -> Any:
    return json.loads(json.dumps(list(value.items), default=str)) if isinstance(value, Listed) else value


def _number(text: str) -> object:
    is_plain = re.fullmatch(r"-?[\d.]+(?:[eE][+-]?\d+)?", text)  # a sheet may show $1,234
    return int(text) if text.lstrip("-").isdigit() else float(text) if is_plain else str(text)


def _json_line(answered: Answered, record: Mapping[str, Any], context: _Context) -> str:
    cells = _typed(_cells(answered, record, context.columns, with_inputs=bool(answered.place)))
    if "text" in record:  # so the input needs no cell of its own
        cells = {name: value for name, value in cells.items() if (name, value) not in _copies(answered, record)}
    return files.to_json({**cells, **record}) + "\n"


def _copies(answered: Answered, record: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Return the cells that would only repeat the record's text."""
    inputs = answered.example.named_inputs()
    return [*beside(inputs, record).items(), *beside({key: record[key] for key in PAIR if key in record}, PAIR).items()]


def _json_lines(file: TextIO, answers: Iterable[Answered], context: _Context) -> None:
    for each in answers:
        file.write(_json_line(each, each.answer, context))


def _doccano(file: TextIO, answers: Iterable[Answered], context: _Context) -> None:
    ids = count(1)
    for each in answers:
        marks = context.marks if "scores" in each.answer else {}
        file.write(_json_line(each, {**annotation_tools.doccano(each.example, each.answer, ids), **marks}, context))


def _label_studio(file: TextIO, answers: Iterable[Answered], context: _Context) -> None:
    first, answers = peek(answers, 1)  # an input that is refused must leave no "[" on standard output
    columns = context.columns
    controls = Controls.of(columns, first[0].answer if first else {})
    paths = columns.label_studio["data"] if columns.label_studio else {}
    text_key = paths.get(columns.text, [columns.text])[-1] if columns.text else "text"
    if any(control["to_name"] is None for control in controls.all):
        warn(
            f"Only a JSON export names the tag that shows the input, so the pre-annotations take it to be {text_key!r}."
        )
    file.write("[")
    for number, each in enumerate(answers):
        task = _task(each, controls, context)
        task["predictions"] = [annotation_tools.prediction(each.answer, controls, text_key)]
        file.write((",\n" if number else "\n") + files.to_json(task))
    file.write("\n]\n")


def _task(answered: Answered, controls: Controls, context: _Context) -> dict[str, Any]:
    """Return a task for Label Studio, without its prediction."""
    example, answer, kept, place = answered
    columns = context.columns
    kept, inputs = _without_repeats(kept, annotation_tools.inputs_by_column(example, columns), columns.is_table)
    # Whatever is in a row's data comes back from Label Studio as a feature.
    shown, hidden = ({}, place) if columns.is_table else (place, {})
    taken = {control["from_name"] for control in controls.of_labels}
    kept = beside(_typed(kept), {*taken, *inputs, *shown})
    cells = {**kept, **shown, **beside(_typed(inputs), taken)}
    meta = {**hidden, **({"abstain": True} if answer.get("abstain") else {})}
    if "scores" in answer:
        meta |= {**context.marks, **({"kept": list(kept)} if kept else {})}
    return {"data": annotation_tools.task_data(cells, columns, controls), **({"meta": meta} if meta else {})}


def _csv(file: TextIO, answers: Iterable[Answered], context: _Context) -> None:
    """Write a row for each input, or for each entity if the answers have nothing but entities."""
    peeked, answers = peek(answers, 1)
    options, columns = context.options, context.columns
    if not peeked:
        spreadsheets.write_rows(file, [[*options.keep_columns, "label", "score"]])
        return
    first = peeked[0]
    by_entity = first.answer.keys() == {"text", "entities"}
    with_inputs = bool(first.place) or ("text" in first.answer and not by_entity)
    marks = _csv_marks(first, context) if "scores" in first.answer else {}
    header = ENTITY_COLUMNS if by_entity else [*_answer_cells(first.answer, options.top_k), *marks]
    names = list(_cells(first, header, columns, with_inputs))

    def rows(answered: Answered) -> Iterator[list[object]]:
        cells = _cells(answered, header, columns, with_inputs)
        before = [_csv_cell(_listed(cells.get(name))) for name in names]
        own = _entity_rows(answered) if by_entity else [_answer_cells(answered.answer, options.top_k) | marks]
        for row in own:
            yield [*before, *(row[name] for name in header)]

    spreadsheets.write_rows(file, chain([[*names, *header]], chain.from_iterable(map(rows, answers))))


def _csv_marks(first: Answered, context: _Context) -> dict[str, str]:
    marks = {key: files.to_json(each) for key, each in context.marks.items()}
    features = [name for names in context.columns.features.values() for name in names]
    if features and not marks and not first.place and all(key_of(name, first.kept) for name in features):
        marks[DROP_COLUMNS] = "score"  # this can be trained on, and would pass for a table with a score of its own
    return marks


def _entity_rows(answered: Answered) -> list[dict[str, Any]]:
    return [{**entity, "line": str(answered.example.origin)} for entity in answered.answer["entities"]]


def _answer_cells(answer: Answer, top_k: int | None) -> dict[str, object]:
    """Return the cells of an answer by column. A part that is a list, such as the entities, is JSON in one cell."""
    if "scores" not in answer:
        return {name: _csv_cell(part) for name, part in answer.items() if name not in ("text", "notices")}
    cells = _label_cells(answer, top_k)
    if "abstain" in answer:
        cells |= {"abstain": str(answer["abstain"]).lower(), "familiarity": answer["familiarity"]}
    return cells | {name: _csv_cell(part) for name, part in answer.items() if name not in _CSV_HANDLED}


def _label_cells(answer: Answer, top_k: int | None) -> dict[str, object]:
    ranked = list(enumerate(answer["scores"].items(), 1)) if top_k else []
    if "label" in answer:
        cells, ranked = {"label": answer["label"], "score": answer["score"]}, ranked[1:]
    else:
        scores = (f"{answer['scores'][label]:.6f}" for label in answer["labels"] if label in answer["scores"])
        cells = {"label": _joined(answer["labels"]), "score": BAR.join(scores)}
    for rank, (label, score) in ranked:
        cells |= {f"label_{rank}": label, f"score_{rank}": score}
    return cells


def _csv_cell(value: object) -> object:
    return files.to_json(value) if isinstance(value, list | dict) else value


def _joined(labels: Sequence[str]) -> str:
    """Join the labels with bars, or as a JSON list where bars would not read back as these labels."""
    is_plain = not any(BAR in label or label.startswith("[") for label in labels)
    return BAR.join(labels) if is_plain else files.to_json(labels)


_WRITERS: dict[OutputFormat, Callable[[TextIO, Iterable[Answered], _Context], None]] = {
    "jsonl": _json_lines,
    "csv": _csv,
    "label-studio": _label_studio,
    "doccano": _doccano,
}
