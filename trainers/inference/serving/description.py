"""What the server says of itself: of its routes in /openapi.json, and of its model in /info.

/openapi.json needs no token, so it is the same for every model.
"""

from typing import Any

from trainers.inference.explanation.explainer import why_unexplained
from trainers.inference.exported import ExportedModel
from trainers.inference.reading import InputReader, Samples
from trainers.inference.serving.options import ServerOptions
from trainers.tasks.registry import manifest_entries

_LIMITS = ("max_body_bytes", "max_inputs", "max_queue", "max_explained")
_MADE_UP_TEXT = "Ada Lovelace has a question."


def _property(kind: str, description: str, **more: Any) -> dict[str, Any]:
    return {"type": kind, "description": description, **more}


def _list_of(kind: str, description: str) -> dict[str, Any]:
    return _property("array", description, items={"type": kind})


def _content(properties: dict[str, Any]) -> dict[str, Any]:
    """Return the schema of a body, which must have the first of the properties."""
    return {"application/json": {"schema": {"type": "object", "properties": properties, "required": [*properties][:1]}}}


_REQUEST = {
    "inputs": _property(
        "array",
        "A list, even for one input. An input is an object with all the fields. A text may also be a plain string.",
        items={"anyOf": [{"type": "string"}, {"type": "object"}, {"type": "array", "items": {}}]},
    ),
    "explain": _property("boolean", "Optional. With true, each answer gets an explanation. That takes much longer."),
}
_ANSWER = {
    "text": _property("string", "The input's text."),
    "label": _property("string", "The class with the highest score, or with the highest score times its cost."),
    "labels": _list_of("string", "The labels whose scores reach their thresholds, the highest first."),
    "score": _property("number", "The probability of the label."),
    "scores": _property("object", "The probability of each label.", additionalProperties={"type": "number"}),
    "entities": _list_of("object", "Each has start, end, label, text and score. Offsets count code points."),
    "relations": _list_of("object", "Each has head, tail, label and score. Head and tail index the entities, from 0."),
    "familiarity": _property("number", "How like the training data the input is, from 0 to 1. 0.5 is typical."),
    "abstain": _property(
        "boolean",
        "True if the model is too unsure, or the input too unfamiliar. The other keys are then only a guess. "
        "Only a model with a target precision has this key.",
    ),
    "notices": _list_of(
        "string",
        "Only if a row has a doubtful cell, such as an unknown category or a number far out of range. "
        "Each names the column and the value. For relations, only if the text was read in parts.",
    ),
    "explanation": _list_of(
        "object",
        "Only on request. The pieces of a text (text, start, end) or the cells of a row (column, value), each with "
        "its weight, the largest first. A positive weight speaks for the answer.",
    ),
}
_REFUSALS = {
    "400": "The body is not JSON.",
    "401": "The server has a token, and the request lacks it.",
    "408": "The body did not arrive in time.",
    "413": "The body is too large, or has too many inputs.",
    "422": "An input cannot be read, and the message gives its index. Or the inputs contradict each other.",
    "503": "The queue is full. Try again after the seconds in Retry-After.",
}
PREDICT_SCHEMA = {
    "requestBody": {"required": True, "content": _content(_REQUEST)},
    "responses": {
        "200": {
            "description": "One answer for each input, in order.",
            "content": _content({"answers": {"type": "array", "items": {"type": "object", "properties": _ANSWER}}}),
        },
        **{
            status: {"description": reason, "content": _content({"detail": {"type": "string"}})}
            for status, reason in _REFUSALS.items()
        },
    },
}


def describe_model(model: ExportedModel, options: ServerOptions, samples: Samples) -> dict[str, Any]:
    """Return the content of /info."""
    task, rule = model.task, model.abstention
    fitted, kinds = manifest_entries(task)["preprocessing"], _kinds_of_fields(model)
    example = samples[0] if samples else {name: _made_up(name, kind, fitted) for name, kind in kinds.items()}
    answers = [answer for _, answer in model.answered(InputReader(task).values([example], {}))]
    return {
        "task": task.name,
        "labels": list(task.labels),
        "targets": fitted["targets"],
        "fields": list(kinds),
        "kinds": kinds,
        **{name: fitted[name] for name in ("categories", "ranges", "thresholds", "costs") if name in fitted},
        **({"units": task.columns.units} if task.columns.units else {}),
        "variant": options.variant,
        "target_precision": rule and rule.target_precision,
        "abstention": rule and {"threshold": rule.threshold, "min_familiarity": rule.min_familiarity},
        "explains": options.max_explained > 0 and not why_unexplained(task),
        "limits": {name: getattr(options, name) for name in _LIMITS},
        "example": {"request": {"inputs": [example]}, "response": {"answers": answers}},
    }


def _kinds_of_fields(model: ExportedModel) -> dict[str, str]:
    columns = model.task.columns
    kinds = {name: kind for kind, names in columns.features.items() for name in names}
    kinds |= dict.fromkeys(columns.booleans, "boolean")
    kinds |= {name: "time" for name, form in columns.dates.items() if form == "time"}
    return {name: kinds.get(name, "text") for name in model.task.featurizer.input_names}


def _made_up(name: str, kind: str, fitted: dict[str, Any]) -> Any:
    """Return a usual value of a field. It is missing if the field has no category that may be shown."""
    if kind in ("numeric", "boolean"):
        median = float(f"{round(fitted['medians'].get(name, 0), 8):.5g}")  # a stored one may lie a little off
        return int(median) if median.is_integer() or kind == "boolean" else median
    if kind == "categorical":
        return next(filter(None, fitted["categories"].get(name, ())), None)
    return {"date": "2024-03-31", "time": "14:30", "text": _MADE_UP_TEXT}[kind]
