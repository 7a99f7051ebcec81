"""A Label Studio project's labelling configuration: where a model's inputs are, and which controls take its answers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from trainers.data.entities.links import UNLABELLED
from trainers.data.examples import Columns, Control
from trainers.data.report import listed, shown
from trainers.data.tools import label_studio, label_studio_project
from trainers.data.tools.label_studio import LEVELS
from trainers.data.values import normalise
from trainers.inference import annotation_tools
from trainers.inference.annotation_tools import Controls
from trainers.tasks.targets.classes import MultiLabel
from trainers.tasks.targets.entities import Entities
from trainers.tasks.targets.relations import Relations
from trainers.tasks.targets.target import Answer, Target
from trainers.tasks.task import Task
from trainers.utils.errors import InputError

_TEXT_TAGS = ("text", "hypertext")
_DATA_KEY = re.compile(r"\$([\w.]+)")
_LONGEST_PATH = 1000  # characters of an option with its parents, so that a small tree cannot fill the memory
_USUAL_STARS = 5


class LabelConfig(NamedTuple):
    """What a labelling configuration means for one model."""

    controls: Controls  # their `values` have only the labels that the project offers
    relations: Mapping[str, str]  # the relations that the project offers, each as it spells it
    keys: Sequence[str]  # in a task's data: those of the text and its pair, or of the tables
    is_table: bool
    warnings: Sequence[str]

    @classmethod
    def parse(cls, xml: str, task: Task) -> "LabelConfig":
        """Find the controls that fit the model. Raise an InputError if there are none, or if the choice is unclear."""
        root = _parsed(xml)
        tags = {tag.attrib["name"]: tag for tag in root.iter() if "name" in tag.attrib}
        relations: dict[str, str] = {}
        of_labels: list[Control] = []
        of_entities: list[Control] = []
        warnings = []
        for target in task.targets:
            if isinstance(target, Entities):
                of_entities = _entity_controls(tags, target, task.columns)
                offered = _offered(of_entities)
            elif isinstance(target, Relations):
                relations = _relation_values(root, target.labels)
                offered = set(relations)
            else:
                of_labels = _label_controls(tags, target, task.columns)
                offered = _offered(of_labels)
            if lacking := [label for label in target.labels if label not in offered]:
                warnings.append(f"The project lacks the labels {listed(lacking)}, so they are never suggested.")
        if not of_labels and not of_entities:
            raise InputError(_no_control(task.targets[0]))
        controls = Controls(of_labels, of_entities)
        return cls(controls, relations, _input_keys(tags, controls, task.columns), task.columns.is_table, warnings)

    def input_of(self, data: Mapping[str, Any]) -> Any:
        """Return the model's input, from a task's `data`."""
        ((_, cells),) = label_studio.inputs(iter([(0, {"data": data})]))  # nested keys become doc.body, as in training
        if self.is_table:  # the columns are the data's keys, or those in the object that a <Table> shows
            inner = {name.removeprefix(f"{key}."): value for key in self.keys for name, value in cells.items()}
            return cells | inner
        return [_text(cells, key) for key in self.keys] if len(self.keys) > 1 else _text(cells, self.keys[0])

    def prediction(self, answer: Answer) -> dict[str, Any]:
        """Return the prediction for an answer, without the labels that the project lacks."""
        classes, types = _offered(self.controls.of_labels), _offered(self.controls.of_entities)
        entities = annotation_tools.suggested_entities(answer)
        kept = [at for at, each in enumerate(entities) if each["label"] in types]
        new_index = {old: new for new, old in enumerate(kept)}
        relations = []
        for each in annotation_tools.suggested_relations(answer):
            head, tail = new_index.get(each["head"]), new_index.get(each["tail"])
            if each["label"] in self.relations and head is not None and tail is not None:
                relations.append(each | {"head": head, "tail": tail, "label": self.relations[each["label"]]})
        offered = {
            "labels": [label for label in annotation_tools.suggested_labels(answer) if label in classes],
            "entities": [entities[at] for at in kept],
            "relations": relations,
            "scores": answer.get("scores"),
        }
        return annotation_tools.prediction(offered, self.controls, text_key="")


def _text(cells: Mapping[str, Any], key: str) -> str:
    value = cells.get(key)
    if isinstance(value, str):
        return value
    if type(value) in (int, float):  # as Label Studio imports 404 from a CSV
        return str(value)
    raise InputError(f"The task has no text under {shown(key)}.")


# The XML


def _parsed(xml: str) -> Element:
    """Return the root. Tags and attributes are put in lower case, since Label Studio takes any case."""
    try:
        root = ElementTree.fromstring(xml, forbid_dtd=True)
    except DefusedXmlException:
        raise InputError("The labelling configuration has a DOCTYPE. Remove it.") from None
    except (ParseError, UnicodeError) as error:
        raise InputError(f"The labelling configuration is not XML: {error}.") from None
    for tag in root.iter():
        tag.tag = tag.tag.lower()
        tag.attrib = {name.lower(): value for name, value in tag.attrib.items()}
    return root


def _is_on(tag: Element, attribute: str) -> bool:
    return tag.get(attribute, "").lower() == "true"


class _Option(NamedTuple):
    """A <Choice> or a <Label>. Each field is its path from the top."""

    shown: tuple[str, ...]
    stored: tuple[str, ...]  # a result has the alias in place of the value

    @property
    def names(self) -> tuple[str, ...]:
        """What a model's label may call it, the surest first."""
        return LEVELS.join(self.stored), LEVELS.join(self.shown), self.stored[-1], self.shown[-1]


def _options(control: Element) -> Iterator[_Option]:
    if control.tag == "rating":
        given = control.get("maxrating", "")
        most = int(given) if re.fullmatch("[0-9]{1,3}", given) else _USUAL_STARS
        yield from (_Option((str(stars),), (str(stars),)) for stars in range(1, most + 1))
    pending = [(control, _Option((), ()))]
    while pending:
        parent, above = pending.pop()
        for tag in parent:
            if tag.tag == "view":
                pending.append((tag, above))
            elif tag.tag in ("choice", "label"):
                value = tag.get("value") or tag.text or ""
                option = _Option((*above.shown, value), (*above.stored, tag.get("alias") or value))
                if max(map(len, option.names)) > _LONGEST_PATH:
                    raise InputError(f"An option of {shown(control.get('name'))} is too long or too deep. Shorten it.")
                pending.append((tag, option))
                yield option


def _options_of_labels(labels: Sequence[str], options: Sequence[_Option]) -> dict[str, _Option]:
    """Return the option that each label names, if it names just one. An exact spelling comes before a loose one."""
    found: dict[str, _Option] = {}
    for spelling in (str, normalise):
        for names in zip(*(option.names for option in options), strict=True):
            by_name = defaultdict(set)
            for name, option in zip(names, options, strict=True):
                by_name[spelling(name)].add(option)
            for label in labels:
                if label not in found and len(named := by_name[spelling(label)]) == 1:
                    (found[label],) = named
    return found


# The controls


def _control(tag: Element, labels: Sequence[str]) -> Control:
    """Return the control, with the value that it stores for each of the labels that it offers."""
    has_paths = tag.tag == "taxonomy" or _is_on(tag, "allownested")
    found = _options_of_labels(labels, list(_options(tag)))
    values = {label: list(option.stored) if has_paths else option.stored[-1] for label, option in found.items()}
    return {"from_name": tag.attrib["name"], "to_name": tag.get("toname", ""), "type": tag.tag, "values": values}


def _offered(controls: Sequence[Control]) -> set[str]:
    return {label for control in controls for label in control["values"]}


def _candidates(tags: Mapping[str, Element], kinds: Sequence[str], labels: Sequence[str]) -> list[Control]:
    """Return the controls of these kinds that offer any of the labels, but for those that describe a region."""
    whole = (tag for tag in tags.values() if not _is_on(tag, "perregion") and not _is_on(tag, "peritem"))
    controls = (_control(tag, labels) for tag in whole if tag.tag in kinds)
    return [control for control in controls if control["values"]]


def _label_controls(tags: Mapping[str, Element], target: Target, columns: Columns) -> list[Control]:
    """Return the one control that offers the most of the labels, or none."""
    several = isinstance(target, MultiLabel)
    kinds = ("choices", "taxonomy") if several else ("choices", "taxonomy", "rating")
    by_name = {control["from_name"]: control for control in _candidates(tags, kinds, target.labels)}
    if not by_name:
        return []
    counts = {name: len(control["values"]) for name, control in by_name.items()}
    name = _best(counts, label_studio_project.controls_of(columns, "choices")[0]["from_name"], "controls")
    if several and tags[name].tag == "choices" and tags[name].get("choice") != "multiple":
        raise InputError(f'The model gives several labels, and {shown(name)} takes one. Give it choice="multiple".')
    return [by_name[name]]


def _entity_controls(tags: Mapping[str, Element], target: Target, columns: Columns) -> list[Control]:
    """Return the controls of the one <Text> for which the most of the entity types are offered."""
    by_text: dict[str, list[Control]] = defaultdict(list)
    for control in _candidates(tags, ("labels",), target.labels):
        name = control["to_name"] or ""
        if name in tags and tags[name].tag == "text":
            by_text[name].append(control)
    if not by_text:
        return []
    counts = {name: len(_offered(own)) for name, own in by_text.items()}
    trained = label_studio_project.controls_of(columns, "labels")[-1]["to_name"] or columns.text or "text"
    return by_text[_best(counts, trained, "texts")]


def _relation_values(root: Element, labels: Sequence[str]) -> dict[str, str]:
    """Return the value of the <Relation> that each label names. Any project can draw an arrow without a label."""
    values = [(tag.get("value", ""),) for tag in root.iter("relation")]
    found = _options_of_labels(labels, [_Option(value, value) for value in values])
    return {UNLABELLED: UNLABELLED} | {label: option.stored[-1] for label, option in found.items()}


def _best(counts: Mapping[str, int], trained: str, what: str) -> str:
    """Return the name with the highest count. In a tie, the name that the model was trained with wins."""
    most = max(counts.values())
    best = [name for name, count in counts.items() if count == most]
    if trained in best:
        return trained
    if len(best) > 1:
        raise InputError(f"The {what} {listed(best)} fit the model equally well. Name the right one {shown(trained)}.")
    return best[0]


def _no_control(target: Target) -> str:
    needed = "<Labels> for a <Text>" if isinstance(target, Entities) else "<Choices> or <Taxonomy>"
    return f"The labelling configuration has no {needed} with any of the model's labels. Add {listed(target.labels)}."


# The inputs


def _input_keys(tags: Mapping[str, Element], controls: Controls, columns: Columns) -> list[str]:
    if columns.is_table:
        return list(_keys_shown(tags, ("table",)))
    if controls.of_entities:
        return [_text_key(tags, controls.of_entities[0])]
    texts = _keys_shown(tags, _TEXT_TAGS)
    if columns.pair is not None:
        return _pair_keys(texts, columns)
    # A control points at one tag, which need not be the one that the model has learnt from.
    if columns.label_studio and columns.text and columns.text in texts:
        return [columns.text]
    return [_text_key(tags, controls.of_labels[0])]


def _keys_shown(tags: Mapping[str, Element], kinds: Sequence[str]) -> list[str]:
    keys = (_data_key(tag) for tag in tags.values() if tag.tag in kinds and not _is_link(tag))
    return list(dict.fromkeys(key for key in keys if key))


def _data_key(tag: Element) -> str | None:
    match = _DATA_KEY.fullmatch(tag.get("value", ""))
    return match[1] if match else None


def _is_link(tag: Element) -> bool:
    return tag.get("valuetype", "").lower() == "url" or "resolver" in tag.attrib


def _text_key(tags: Mapping[str, Element], control: Control) -> str:
    """Return the key of the text that the control labels."""
    name = control["to_name"] or ""
    tag = tags.get(name)
    if tag is None or tag.tag not in _TEXT_TAGS:
        raise InputError(f"The model reads a text. Set the toName of {shown(control['from_name'])} to a <Text>.")
    if _is_link(tag):
        raise InputError(f"{shown(name)} loads its text from a URL, and the server fetches none. Import the texts.")
    if (key := _data_key(tag)) is None:
        raise InputError(f'The value of {shown(name)} must be one key of the data and no more, as in value="$text".')
    return key


def _pair_keys(texts: Sequence[str], columns: Columns) -> list[str]:
    trained = [columns.text or "text", columns.pair or "pair"]
    if set(trained) <= set(texts):
        return trained
    if len(texts) != 2:
        raise InputError(f"The model reads a pair. Show two <Text> tags, or ones for the keys {listed(trained)}.")
    return list(texts)
