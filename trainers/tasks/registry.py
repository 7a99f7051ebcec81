"""The kinds of task, featurizer and target, and how a fitted task is saved and loaded."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from trainers.config.reading import FileOptions, IntentOptions, NerOptions, RelationOptions, TableOptions, TextOptions
from trainers.data import intents, ner, relations, tabular, text
from trainers.data.examples import Dataset, NerExample, TableExample, TextExample
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.featurizers.text import TextFeaturizer
from trainers.tasks.featurizers.units import UnitFeaturizer
from trainers.tasks.rules.rules import Rules
from trainers.tasks.targets.classes import Classes, MultiLabel
from trainers.tasks.targets.relations import Relations
from trainers.tasks.targets.spans import Spans
from trainers.tasks.targets.tags import Tags
from trainers.tasks.task import Task
from trainers.utils.errors import InputError, look_up

CUSTOM_MODEL = "own"  # in place of a task's name, for what `Trainer` trained


class Reader(NamedTuple):
    """The functions from `trainers.data` that read a task's inputs, and the settings that they take."""

    options: type[FileOptions]
    example_class: Any
    read: Callable[..., Dataset[Any]]  # a file with labels
    stream: Callable[..., Iterator[Any]]  # a file of inputs
    examples: Callable[..., Iterator[Any]]  # inputs that are given in Python


def _one_by_one(example: Callable[..., Any]) -> Callable[..., Iterator[Any]]:
    return lambda inputs, like, options: (example(value, like, options) for value in inputs)


READERS = {
    "text": Reader(TextOptions, TextExample, text.read, text.stream, _one_by_one(text.example)),
    "ner": Reader(NerOptions, NerExample, ner.read, ner.stream, _one_by_one(ner.example)),
    "intents": Reader(IntentOptions, NerExample, intents.read, intents.stream, _one_by_one(intents.example)),
    "relations": Reader(RelationOptions, NerExample, relations.read, relations.stream, _one_by_one(relations.example)),
    "tabular": Reader(TableOptions, TableExample, tabular.read, tabular.stream, tabular.examples),
}
FEATURIZERS = {each.kind: each for each in (TextFeaturizer, UnitFeaturizer, TableFeaturizer)}
TARGETS = {each.kind: each for each in (Classes, MultiLabel, Tags, Spans, Relations)}


def reader_of(task: Task) -> Reader:
    return look_up(READERS, task.name, "This release")


def save_task(task: Task, folder: Path) -> dict[str, Any]:
    """Write the files of the featurizer and of any rules, and return the entries for the manifest."""
    task.featurizer.save(folder)
    if task.rules:
        task.rules.save(folder)
    return manifest_entries(task)


def manifest_entries(task: Task) -> dict[str, Any]:
    fitted = task.featurizer.to_json()
    for target in task.targets:
        fitted |= target.to_json()
    fitted["featurizer"] = task.featurizer.kind
    fitted["targets"] = [{"kind": target.kind, "labels": target.labels} for target in task.targets]
    return {"task": task.name, "labels": task.labels, "preprocessing": fitted}


def load_task(manifest: dict[str, Any], folder: Path) -> Task:
    if manifest["task"] == CUSTOM_MODEL:
        raise InputError(
            f"{folder} holds a model that trainers.Trainer trained, and only your own code can make its inputs. "
            "Run its export/model.onnx in onnxruntime, or load best/model.safetensors into the model."
        )
    fitted = manifest["preprocessing"]
    featurizer = look_up(FEATURIZERS, fitted["featurizer"], "This release").load(fitted, folder)
    fitted = fitted | {"rules": Rules.load(folder) if fitted.get("rules") else None}
    targets = [look_up(TARGETS, each["kind"], "This release").from_json(fitted | each) for each in fitted["targets"]]
    return Task(manifest["task"], featurizer, targets)
