"""Answers as pre-annotations, for a person to correct. An answer that the model declined suggests nothing."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from trainers.data.entities.links import UNLABELLED
from trainers.data.examples import Columns, Control
from trainers.data.tools.answer_columns import PAIR
from trainers.data.tools.label_studio import LEVELS, MODEL_VERSION
from trainers.tasks.targets.target import Answer


class Controls(NamedTuple):
    """The controls of a Label Studio project that take each part of an answer."""

    of_labels: Sequence[Control]
    of_entities: Sequence[Control]

    @classmethod
    def of(cls, columns: Columns, answer: Answer) -> "Controls":
        """Pick from the training file's project. A part that has no control there gets one under a usual name."""
        of_labels: list[Control] = []
        of_entities: list[Control] = []
        if "scores" in answer:
            of_labels = _controls(columns, ("choices", "taxonomy", "rating"), "label")
        if "entities" in answer:
            of_entities = _controls(columns, ("labels",), "entities" if of_labels else "label")
        return cls(of_labels, of_entities)

    @property
    def all(self) -> list[Control]:
        return [*self.of_labels, *self.of_entities]


def _controls(columns: Columns, types: Sequence[str], usual_name: str) -> list[Control]:
    project = columns.label_studio
    if project is None:
        return [{"from_name": usual_name, "to_name": "text", "type": types[0], "values": {}}]
    if known := [control for control in project["controls"] if control["type"] in types]:
        return known
    # A flat export writes single choices under the name of their control, and tells no more of it.
    name = usual_name if project["controls"] else columns.label or usual_name
    return [{"from_name": name, "to_name": None, "type": types[0], "values": {}}]


def prediction(answer: Answer, controls: Controls, text_key: str) -> dict[str, Any]:
    """Return a prediction for Label Studio, whose offsets count code points.

    `text_key` stands in for a `to_name` that is not known.
    """

    def result(control: Control, value: Mapping[str, Any]) -> dict[str, Any]:
        names = {"from_name": control["from_name"], "to_name": control["to_name"] or text_key}
        return {**names, "type": control["type"], "value": value}

    labels, entities, relations = suggested_labels(answer), suggested_entities(answer), suggested_relations(answer)
    results = []
    if labels:
        control = controls.of_labels[0]
        results.append(result(control, _value(control, labels)))
    for number, entity in enumerate(entities):
        with_label = (each for each in controls.of_entities if entity["label"] in each["values"])
        control = next(with_label, controls.of_entities[0])
        value = {name: entity[name] for name in ("start", "end", "text")} | _value(control, [entity["label"]])
        results.append({"id": _region_id(number), **result(control, value), "score": entity["score"]})
    results += _arrows(relations)
    scores = [*(answer["scores"][label] for label in labels), *(each["score"] for each in (*entities, *relations))]
    return {"model_version": MODEL_VERSION, "score": min(scores, default=0.0), "result": results}


def _region_id(index: int) -> str:
    return f"entity-{index + 1}"


def _arrows(relations: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield one result for each pair of entities, since Label Studio draws no second arrow between them."""
    by_pair: dict[tuple[int, int], list[str]] = {}
    for each in relations:
        by_pair.setdefault((each["head"], each["tail"]), []).append(each["label"])
    for (head, tail), labels in by_pair.items():
        ends = {"from_id": _region_id(head), "to_id": _region_id(tail)}
        named = [label for label in labels if label != UNLABELLED]
        yield {**ends, "type": "relation", "direction": "right", "labels": named}


def inputs_by_column(example: Any, columns: Columns) -> dict[str, str]:
    """Return an example's inputs, under their names in the training file's Label Studio project if it has one."""
    names = {"text": columns.text, "pair": columns.pair} if columns.label_studio else {}
    return {names.get(name) or name: value for name, value in example.named_inputs().items()}


def task_data(cells: Mapping[str, Any], columns: Columns, controls: Controls) -> dict[str, Any]:
    """Return a task's `data`. The project's other keys are empty, since Label Studio imports no task without them."""
    paths = columns.label_studio["data"] if columns.label_studio else {}
    annotated = {control["from_name"] for control in controls.all}
    absent = [name for name in paths if name not in cells and name not in annotated]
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


def doccano(example: Any, answer: Answer, ids: Iterator[int]) -> dict[str, Any]:
    """Return a record for doccano, which keeps the keys that it does not know as a text's metadata.

    `ids` numbers the entities of the whole file, since some versions look up a relation's ends in all of it.
    """
    inputs = example.named_inputs()
    record: dict[str, Any] = {"text": str(example)}
    if "pair" in inputs:
        record.update(zip(PAIR, inputs.values(), strict=True))
    has_both = "scores" in answer and "entities" in answer  # as in its projects for intents and slots
    labels_key, entities_key = ("cats", "entities") if has_both else ("label", "label")
    if "scores" in answer:
        labels, scores = suggested_labels(answer), answer["scores"]
        lowest = min((scores[label] for label in labels), default=1 - max(scores.values()))
        record |= {labels_key: labels, "score": answer.get("score", lowest)}
        record |= {name: answer[name] for name in ("abstain", "familiarity") if name in answer}
    if "relations" in answer:
        record |= _doccano_relations(answer, ids)
    elif "entities" in answer:
        text, entities = answer["text"], suggested_entities(answer)
        record[entities_key] = [[*_utf16_offsets(text, each), each["label"]] for each in entities]
        record["Comments"] = []  # as in doccano's exports, so that a reader knows that offsets count UTF-16 units
        if "\r\n" in text:  # the quotes show a reader how CRLF was counted
            record["quotes"] = [each["text"] for each in entities]
    return record


def _doccano_relations(answer: Answer, ids: Iterator[int]) -> dict[str, Any]:
    entities = []
    for each in suggested_entities(answer):
        start, end = _utf16_offsets(answer["text"], each)
        place = {"id": next(ids), "start_offset": start, "end_offset": end}
        entities.append({**place, "label": each["label"], "text": each["text"]})
    relations = [
        {"from_id": entities[each["head"]]["id"], "to_id": entities[each["tail"]]["id"], "type": each["label"]}
        for each in suggested_relations(answer)
    ]
    return {"entities": entities, "relations": relations}


def suggested_labels(answer: Answer) -> list[str]:
    if answer.get("abstain"):
        return []
    return [answer["label"]] if "label" in answer else answer.get("labels", [])


def suggested_entities(answer: Answer) -> list[dict[str, Any]]:
    return [] if answer.get("abstain") else answer.get("entities", [])


def suggested_relations(answer: Answer) -> list[dict[str, Any]]:
    return [] if answer.get("abstain") else answer.get("relations", [])


def _value(control: Control, labels: Sequence[str]) -> dict[str, Any]:
    kind = control["type"]
    if kind == "rating":
        stars = str(control["values"].get(labels[0], labels[0]))
        return {kind: int(stars) if stars.isdecimal() else stars}
    # A label that the project's export did not have is spelt as the others are.
    return {kind: [control["values"].get(each, each.split(LEVELS) if kind == "taxonomy" else each) for each in labels]}


def _utf16_offsets(text: str, entity: Mapping[str, Any]) -> list[int]:
    """Return the entity's start and end, counted in UTF-16 units."""
    return [len(text[: entity[edge]].encode("utf-16-le", "surrogatepass")) // 2 for edge in ("start", "end")]
