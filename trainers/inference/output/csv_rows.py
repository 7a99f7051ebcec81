"""Writes answers as CSV."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TextIO

from trainers.data.cells import key_of, peek
from trainers.data.tools.answer_columns import (
    BAR,
    DROP_COLUMNS,
    ENTITY_COLUMNS,
)
from trainers.inference.output.cells import Answered, Context, input_cells, listed
from trainers.storage import files, spreadsheets
from trainers.tasks.targets.target import Answer

# The keys of an answer that need no column of their own in CSV, or have theirs with the labels.
_CSV_HANDLED = ("text", "label", "labels", "score", "scores", "abstain", "familiarity", "notices")


def write(file: TextIO, answers: Iterable[Answered], context: Context) -> None:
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
    names = list(input_cells(first, header, columns, with_inputs))

    def rows(answered: Answered) -> Iterator[list[object]]:
        cells = input_cells(answered, header, columns, with_inputs)
        before = [_csv_cell(listed(cells.get(name))) for name in names]
        own = _entity_rows(answered) if by_entity else [_answer_cells(answered.answer, options.top_k) | marks]
        for row in own:
            yield [*before, *(row[name] for name in header)]

    spreadsheets.write_rows(file, chain([[*names, *header]], chain.from_iterable(map(rows, answers))))


def _csv_marks(first: Answered, context: Context) -> dict[str, str]:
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
