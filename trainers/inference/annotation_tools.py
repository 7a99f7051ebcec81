"""An answer as a pre-annotation, for a person to correct. One that the model declined suggests nothing."""

from typing import Any

from trainers.data.formats.label_studio import MODEL_VERSION
from trainers.tasks.task import Answer


def label_studio(example: Any, answer: Answer) -> dict[str, Any]:
    """A task for a project whose `Labels` or `Choices` are named "label". Its offsets count code points."""
    data = inputs_by_name(example)
    about = {"from_name": "label", "to_name": "text"}
    if "entities" in answer:
        scores = [each["score"] for each in answer["entities"]]
        results = [
            {"id": f"entity-{number}", **about, "type": "labels", "score": each["score"], "value": _region(each)}
            for number, each in enumerate(answer["entities"], 1)
        ]
    else:
        labels = _labels(answer)
        scores = [answer["scores"][label] for label in labels]
        results = [{**about, "type": "choices", "value": {"choices": labels}}] if labels else []
    prediction = {"model_version": MODEL_VERSION, "score": min(scores, default=0.0), "result": results}
    return {"data": data, "predictions": [prediction]}


def doccano(example: Any, answer: Answer) -> dict[str, Any]:
    """Its offsets count UTF-16 units, as JavaScript does."""
    if "entities" not in answer:
        return {"text": str(example), "label": _labels(answer)}
    text = answer["text"]
    spans = [[_units(text[: each["start"]]), _units(text[: each["end"]]), each["label"]] for each in answer["entities"]]
    return {"text": text, "label": spans, "Comments": []}  # as doccano exports it, which tells a reader the unit


def inputs_by_name(example: Any) -> dict[str, str]:
    """A text, a pair of them, or a row's cells."""
    if hasattr(example, "cells"):
        return {name: cell or "" for name, cell in example.cells.items()}
    return {name: text for name, text in zip(("text", "pair"), example.inputs, strict=False) if text is not None}


def _labels(answer: Answer) -> list[str]:
    return [] if answer.get("abstain") else answer["labels"] if "labels" in answer else [answer["label"]]


def _region(entity: dict[str, Any]) -> dict[str, Any]:
    return {"start": entity["start"], "end": entity["end"], "text": entity["text"], "labels": [entity["label"]]}


def _units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
