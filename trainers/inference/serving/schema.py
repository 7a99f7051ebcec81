"""How the server describes itself, in /info and /openapi.json."""

from typing import Any

from trainers.inference.exported import ExportedModel
from trainers.inference.serving.options import ServerOptions


def _content(name: str, kind: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": {"type": "object", "properties": {name: kind}, "required": [name]}}}


_INPUT = {"anyOf": [{"type": "string"}, {"type": "object"}, {"type": "array", "items": {}}]}
_NOTICES = {
    "description": "Only where a cell could not be used: its column, its value, and how many inputs have such a cell.",
    "type": "array",
    "items": {"type": "string"},
}
_ANSWER = {"type": "object", "properties": {"notices": _NOTICES}}
_REFUSALS = {
    "400": "The body is not JSON.",
    "401": "The server has a token, and the request lacks it.",
    "408": "The body did not arrive in time.",
    "413": "The body is too large, or has too many inputs.",
    "422": "An input cannot be read, and the message gives its index. Or the inputs contradict each other.",
    "503": "The queue is full. Try again after the seconds in Retry-After.",
}
PREDICT = {
    "requestBody": {"required": True, "content": _content("inputs", {"type": "array", "items": _INPUT})},
    "responses": {
        "200": {
            "description": "One answer for each input, in order.",
            "content": _content("answers", {"type": "array", "items": _ANSWER}),
        },
        **{
            status: {"description": reason, "content": _content("detail", {"type": "string"})}
            for status, reason in _REFUSALS.items()
        },
    },
}


def info(model: ExportedModel, options: ServerOptions) -> dict[str, Any]:
    task = model.task
    readable = {name: value for name, value in task.featurizer.to_json().items() if name == "categories"}  # a table's
    return {
        "task": task.name,
        "labels": list(task.labels),
        "fields": task.featurizer.input_names,
        "variant": options.variant,
        "target_precision": model.abstention and model.abstention.target_precision,
        "limits": {name: getattr(options, name) for name in ("max_body_bytes", "max_inputs", "max_queue")},
        **readable,
    }
