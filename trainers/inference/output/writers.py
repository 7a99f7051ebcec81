"""Writes answers as JSON Lines, as CSV, or for an annotation tool.

Each part of an answer is written by itself: the labels, which come with "scores", the "entities" and the "relations".
"""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from trainers.data.cells import peek
from trainers.data.examples import Columns
from trainers.data.report import counted
from trainers.data.tables import joined_labels
from trainers.data.tools.answer_columns import (
    MISSING_LABELS,
    MULTI_LABEL,
    PAIR,
    SINGLE_LABEL,
    beside,
)
from trainers.data.values import may_be_no_label
from trainers.inference import annotation_tools
from trainers.inference.annotation_tools import Controls
from trainers.inference.output import csv_rows
from trainers.inference.output.cells import Answered, Context, input_cells, typed, without_repeats
from trainers.inference.output.options import OutputFormat, OutputOptions
from trainers.storage import files, spreadsheets
from trainers.tasks.targets.target import Answer
from trainers.utils.console import warn
from trainers.utils.errors import InputError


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
        write(file, answers, Context(options, columns, marks))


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


def _json_line(answered: Answered, record: Mapping[str, Any], context: Context) -> str:
    cells = typed(input_cells(answered, record, context.columns, with_inputs=bool(answered.place)))
    if "text" in record:  # so the input needs no cell of its own
        cells = {name: value for name, value in cells.items() if (name, value) not in _copies(answered, record)}
    return files.to_json({**cells, **record}) + "\n"


def _copies(answered: Answered, record: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Return the cells that would only repeat the record's text."""
    inputs = answered.example.named_inputs()
    return [*beside(inputs, record).items(), *beside({key: record[key] for key in PAIR if key in record}, PAIR).items()]


def _json_lines(file: TextIO, answers: Iterable[Answered], context: Context) -> None:
    for each in answers:
        file.write(_json_line(each, each.answer, context))


def _doccano(file: TextIO, answers: Iterable[Answered], context: Context) -> None:
    ids = count(1)
    for each in answers:
        marks = context.marks if "scores" in each.answer else {}
        file.write(_json_line(each, {**annotation_tools.doccano(each.example, each.answer, ids), **marks}, context))


def _label_studio(file: TextIO, answers: Iterable[Answered], context: Context) -> None:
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


def _task(answered: Answered, controls: Controls, context: Context) -> dict[str, Any]:
    """Return a task for Label Studio, without its prediction."""
    example, answer, kept, place = answered
    columns = context.columns
    kept, inputs = without_repeats(kept, annotation_tools.inputs_by_column(example, columns), columns.is_table)
    # Whatever is in a row's data comes back from Label Studio as a feature.
    shown, hidden = ({}, place) if columns.is_table else (place, {})
    taken = {control["from_name"] for control in controls.of_labels}
    kept = beside(typed(kept), {*taken, *inputs, *shown})
    cells = {**kept, **shown, **beside(typed(inputs), taken)}
    meta = {**hidden, **({"abstain": True} if answer.get("abstain") else {})}
    if "scores" in answer:
        meta |= {**context.marks, **({"kept": list(kept)} if kept else {})}
    return {"data": annotation_tools.task_data(cells, columns, controls), **({"meta": meta} if meta else {})}


_WRITERS: dict[OutputFormat, Callable[[TextIO, Iterable[Answered], Context], None]] = {
    "jsonl": _json_lines,
    "csv": csv_rows.write,
    "label-studio": _label_studio,
    "doccano": _doccano,
}
