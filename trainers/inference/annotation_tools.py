"""An answer as a pre-annotation, for a person to correct. One that the model declined suggests nothing."""

from collections.abc import Mapping, Sequence
from typing import Any

from trainers.data.examples import Columns, Control
from trainers.data.tools.answer_files import PAIR
from trainers.data.tools.label_studio import LEVELS, MODEL_VERSION
from trainers.tasks.targets.target import Answer


def prediction(answer: Answer, controls: Sequence[Control], text_key: str) -> dict[str, Any]:
    """For Label Studio. Its offsets count code points. `text_key` stands in for a `to_name` that is not known."""

    def result(control: Control, value: Mapping[str, Any]) -> dict[str, Any]:
        names = {"from_name": control["from_name"], "to_name": control["to_name"] or text_key}
        return {**names, "type": control["type"], "value": value}

    results = []
    if "entities" in answer:
        scores = [each["score"] for each in answer["entities"]]
        for number, each in enumerate(answer["entities"], 1):
            control = next((one for one in controls if each["label"] in one["values"]), controls[0])
            value = {name: each[name] for name in ("start", "end", "text")} | _value(control, [each["label"]])
            results.append({"id": f"entity-{number}", **result(control, value), "score": each["score"]})
    else:
        labels = _labels(answer)
        scores = [answer["scores"][label] for label in labels]
        results += [result(controls[0], _value(controls[0], labels))] if labels else []
    return {"model_version": MODEL_VERSION, "score": min(scores, default=0.0), "result": results}


def inputs_by_column(example: Any, columns: Columns) -> dict[str, str]:
    """As `named_inputs`, under the names of the Label Studio project that the model learnt from, if there is one."""
    names = {"text": columns.text, "pair": columns.pair} if columns.label_studio else {}
    return {names.get(name) or name: value for name, value in example.named_inputs().items()}


def task_data(cells: Mapping[str, Any], columns: Columns, controls: Sequence[Control]) -> dict[str, Any]:
    """Label Studio imports no task that lacks a key which its project shows, so the project's other keys are empty."""
    paths = columns.label_studio["data"] if columns.label_studio else {}
    absent = [name for name in paths if name not in cells and name != controls[0]["from_name"]]
    data: dict[str, Any] = {}
    for name, value in {**cells, **dict.fromkeys(absent, "")}.items():
        *around, key = paths.get(name, [name])
        inner = data
        for each in around:
            if not isinstance(inner.get(each), dict):
                inner[each] = {}
            inner = inner[each]
        inner[key] = value
    return data


def doccano(example: Any, answer: Answer) -> dict[str, Any]:
    """Its offsets count UTF-16 units, as JavaScript does. It keeps further keys as a text's metadata."""
    if "entities" in answer:
        text, entities = answer["text"], answer["entities"]
        spans = [[_units(text[: each["start"]]), _units(text[: each["end"]]), each["label"]] for each in entities]
        # "Comments" is as doccano exports it, which tells a reader the unit. Quotes tell it how CRLF was counted.
        quotes = {"quotes": [each["text"] for each in entities]} if "\r\n" in text else {}
        return {"text": text, "label": spans, "Comments": [], **quotes}
    labels, scores = _labels(answer), answer["scores"]
    pair = dict(zip(PAIR, example.inputs, strict=True)) if example.pair is not None else {}
    score = answer.get("score", min((scores[label] for label in labels), default=1 - max(scores.values())))
    abstain: Answer = {name: answer[name] for name in ("abstain", "familiarity") if name in answer}
    return {"text": str(example), **pair, "label": labels, "score": score, **abstain}


def _labels(answer: Answer) -> list[str]:
    return [] if answer.get("abstain") else answer["labels"] if "labels" in answer else [answer["label"]]


def _value(control: Control, labels: Sequence[str]) -> dict[str, Any]:
    kind = control["type"]
    if kind == "rating":
        return {kind: int(labels[0]) if labels[0].isdecimal() else labels[0]}
    # A label that the project's export did not have is spelt as the others are.
    return {kind: [control["values"].get(each, each.split(LEVELS) if kind == "taxonomy" else each) for each in labels]}


def _units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
