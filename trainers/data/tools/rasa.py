"""Rasa's examples, each with an intent and entities. Its YAML and Markdown come in this layout too."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trainers.data.cells import is_list
from trainers.data.examples import Position
from trainers.data.formats.rasa_files import ROOT, UNREAD
from trainers.data.formats.sources import Records
from trainers.data.report import Report, shown
from trainers.data.tools.agreement import Annotated, is_given

NAME = "Rasa's layout"
_EXAMPLES = ("common_examples", "intent_examples", "entity_examples")  # the last two in early versions


def recognises(records: Sequence[Any]) -> bool:
    return any(ROOT in record or _is_example(record) for record in records if isinstance(record, Mapping))


def read(records: Records, report: Report) -> Iterator[Annotated]:
    for line, record in records:
        if not isinstance(record, Mapping) or not isinstance(record.get(ROOT), Mapping):
            yield _example(record, line, report)
            continue
        report.unit = "record"
        sections = {name: items for name, items in record[ROOT].items() if items}
        examples = [(name, each) for name in _EXAMPLES if is_list(sections.get(name)) for each in sections[name]]
        for name in (name for name in sections if name not in _EXAMPLES):
            report.note(UNREAD.format(shown(name)))
        for number, (name, example) in enumerate(examples, 1):
            yield _example(example, number, report, marks_entities=name != "intent_examples")


def _is_example(record: Mapping[Any, Any]) -> bool:
    entities = record["entities"] if "intent" in record and is_list(record.get("entities")) else ()
    return any(isinstance(each, Mapping) and {"start", "entity", "value"} <= each.keys() for each in entities)


def _example(example: Any, line: Position, report: Report, marks_entities: bool = True) -> Annotated:
    if not isinstance(example, Mapping) or not isinstance(example.get("text"), str):
        raise report.error(f'an example of Rasa needs a "text", unlike {shown(example)}. Fix or remove it.', line)
    data = dict(example)
    found = {key: data.pop(key, None) for key in ("intent", "entities")}
    if marks_entities and not is_given(found["entities"]):  # Rasa leaves the key out where there are none
        found["entities"] = []
    return Annotated(line, data, {name: [value] for name, value in found.items() if is_given(value)})
