"""Argilla's exports. Each question has people's responses, and may have a model's suggestion.

Version 2 nests them under "responses" and "suggestions", or flattens them to `label.responses` and `label.suggestion`.
Version 1 has `label` and `label-suggestion`, or in its older data sets `annotation` and `prediction`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from trainers.data import names
from trainers.data.cells import cell, fold_name, is_list
from trainers.data.examples import Position
from trainers.data.formats import literals
from trainers.data.formats.sources import Records
from trainers.data.report import Report, shown
from trainers.data.tools.agreement import Annotated, is_given, kind_of

NAME = "Argilla export"
RESPONSES = ".responses"
_MARKS = (".responses.users", ".responses.status", ".suggestion.agent", ".suggestion.score", "-suggestion-metadata")
_SUGGESTIONS = (".suggestion", "-suggestion")
_AGENTS = ("annotation_agent", "prediction_agent")
_OLDER_STATUSES = ("", "default", "edited", "validated", "discarded")
_UNSUBMITTED = "Responses that are drafts or were discarded, left out"
_PENDING = "Responses of pending records, left out; a flattened export tells the submitted ones from drafts"

Record = dict[str, Any]


class Response(NamedTuple):
    question: str
    value: Any
    status: Any


def recognises(records: Sequence[Any]) -> bool:
    objects = [record for record in records if isinstance(record, Mapping)]
    keys = set(map(_usual_spelling, set().union(*objects)))
    if any(map(_is_nested, objects)) or any(map(_is_older, objects)) or any(key.endswith(_MARKS) for key in keys):
        return True
    # Without those marks, a key such as "survey.responses" may be anybody's.
    usual = {name + end for name in (*names.LABEL, *names.LIKELY_LABEL) for end in (RESPONSES, ".suggestion")}
    lists = (record.get(key) for key in keys if key.endswith(RESPONSES) for record in objects)
    return bool(usual & keys) or any(map(is_list, lists))


def read(records: Records, report: Report) -> Iterator[Annotated]:
    for line, record in records:
        data = {_usual_spelling(key): value for key, value in _object(record, line, report).items()}
        is_flat = any(key.endswith((RESPONSES, *_SUGGESTIONS)) for key in data)
        take = _take_nested if _is_nested(data) else _take_flat if is_flat else _take_older
        responses, suggestions = take(data, line, report)
        answers: dict[str, list[Any]] = {}
        notes = []
        for question, value, status in responses:
            if fold_name(cell(status)) not in ("", "submitted", "validated"):
                notes.append(_UNSUBMITTED)
            elif not cell(status) and cell(data.get("status")) == "pending":
                notes.append(_PENDING)
            elif is_given(value):
                answers.setdefault(question, []).append(_value(value))
        suggestions = {name: _value(value) for name, value in suggestions.items() if is_given(value)}
        yield Annotated(line, data, answers, suggestions, list(dict.fromkeys(notes)))


def _usual_spelling(key: Any) -> str:
    """Return a key as Argilla spells it, since a spreadsheet's header may have been retyped."""
    plain = str(key).strip().lower()
    return plain if plain.endswith((RESPONSES, *_SUGGESTIONS, *_MARKS)) else str(key)


def _is_nested(record: Mapping[Any, Any]) -> bool:
    given = [literals.parsed(record[key]) for key in ("responses", "suggestions") if key in record]
    are_nested = (isinstance(each, Mapping) or not is_given(each) or kind_of(each) != "labels" for each in given)
    return isinstance(record.get("fields"), Mapping) and any(are_nested)


def _is_older(record: Mapping[Any, Any]) -> bool:
    if "annotation" not in record:
        return "prediction" in record and "prediction_agent" in record
    scored = is_given(guess := literals.parsed(record.get("prediction"))) and kind_of(guess) == "spans"
    return "annotation_agent" in record or (scored and fold_name(cell(record.get("status"))) in _OLDER_STATUSES)


def _take_nested(data: Record, line: Position, report: Report) -> tuple[list[Response], Record]:
    """Remove the responses and suggestions from `data` and return them, as the other `_take` functions do."""
    given, suggested = data.pop("responses", None), data.pop("suggestions", None)
    _spread(data, "metadata")
    data.update(data.pop("fields"))
    if isinstance(given, Mapping):
        responses = [each for question in given for each in _responses(question, given[question], line, report)]
    else:  # version 1 and the server keep each person's responses together
        responses = [
            Response(question, _object(answer, line, report).get("value"), person.get("status"))
            for person in _objects(given, line, report)
            for question, answer in _object(person.get("values"), line, report).items()
        ]
    if not isinstance(suggested, Mapping):
        suggested = {cell(each.get("question_name")): each for each in _objects(suggested, line, report)}
    suggestions = {f"{name}.suggestion": _object(each, line, report).get("value") for name, each in suggested.items()}
    return responses, suggestions


def _take_flat(data: Record, line: Position, report: Report) -> tuple[list[Response], Record]:
    responses = []
    for key in [key for key in data if key.endswith(RESPONSES)]:
        values, statuses = _items(data.pop(key)), _items(data.get(f"{key}.status"))
        if statuses and len(statuses) != len(values):
            raise report.error(f"{shown(key)} needs a status for each response. Export the records again.", line)
        question = key.removesuffix(RESPONSES)
        responses += [Response(question, *each) for each in zip(values, statuses or [None] * len(values), strict=True)]
    suggestions = {key: literals.parsed(data.pop(key)) for key in list(data) if key.endswith(_SUGGESTIONS)}
    for question in (key.removesuffix("-suggestion") for key in suggestions):
        responses += _responses(question, data.pop(question, None), line, report)
    for key in [key for key in data if key.endswith(_MARKS)]:
        del data[key]
    return responses, suggestions


def _take_older(data: Record, line: Position, report: Report) -> tuple[list[Response], Record]:
    annotation, prediction = literals.parsed(data.pop("annotation", None)), _items(data.pop("prediction", None))
    if "inputs" in data and not is_given(data.get("text")):  # it is then among them
        data.pop("text", None)
    _spread(data, "inputs")
    _spread(data, "metadata")
    for key in _AGENTS:
        data.pop(key, None)
    if is_list(annotation):
        annotation = [_named(each) for each in annotation]
    responses = [Response("annotation", annotation, data.get("status"))] * is_given(annotation)
    scored = [_object({"label": each} if isinstance(each, str) else _named(each), line, report) for each in prediction]
    if "tokens" in data or any("start" in each for each in scored):
        return responses, {"prediction": scored or None}
    try:
        scores = {cell(each.get("label")): float(cell(each.get("score")) or 1) for each in scored}
    except ValueError:
        raise report.error(f"the scores in {shown(prediction)} must be numbers. Export it again.", line) from None
    if scores and cell(data.get("multi_label")).lower() == "true":
        return responses, {"prediction": [label for label, score in scores.items() if score > 0.5]}
    return responses, {"prediction": max(scores, key=scores.__getitem__, default=None)}


def _named(item: Any) -> Any:
    """Turn a tuple into a dict. A DataFrame has tuples where a Hugging Face data set has objects."""
    if not is_list(item):
        return item
    return dict(zip(("label", "score") if len(item) == 2 else ("label", "start", "end"), item, strict=False))


def _spread(data: Record, key: str) -> None:
    if isinstance(inner := literals.parsed(data.get(key)), Mapping):
        del data[key]
        data.update({name: value for name, value in inner.items() if not is_given(data.get(name))})


def _responses(question: str, given: Any, line: Position, report: Report) -> list[Response]:
    return [Response(question, each.get("value"), each.get("status")) for each in _objects(given, line, report)]


def _value(value: Any) -> Any:
    """Turn an object of lists, as a Hugging Face data set may store it, into a list of objects."""
    if isinstance(value, Mapping) and all(map(is_list, value.values())):
        return [dict(zip(value, row, strict=False)) for row in zip(*value.values(), strict=False)]
    return value


def _items(value: Any) -> list[Any]:
    value = literals.parsed(value)
    return list(value) if is_list(value) else [value] * is_given(value)


def _objects(value: Any, line: Position, report: Report) -> list[Mapping[str, Any]]:
    return [_object(each, line, report) for each in _items(_value(value))]


def _object(value: Any, line: Position, report: Report) -> Mapping[str, Any]:
    if not isinstance(value, Mapping | None):
        raise report.error(f"Argilla writes an object here, not {shown(value)}. Export the records again.", line)
    return value or {}
