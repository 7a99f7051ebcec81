"""The kinds of task, and a fitted one in a folder: its part of the manifest, and its tokenizer."""

from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from trainers.tasks.multi_label import MultiLabelTabularTask, MultiLabelTextTask
from trainers.tasks.ner import NerTask
from trainers.tasks.spans import SpanTask
from trainers.tasks.tabular import TabularTask
from trainers.tasks.task import Task
from trainers.tasks.text import TextTask
from trainers.utils.errors import InputError
from trainers.utils.registry import look_up

_TASKS: list[type[Task]] = [TabularTask, TextTask, MultiLabelTabularTask, MultiLabelTextTask, NerTask, SpanTask]
_TOKENIZER = "tokenizer.json"
CUSTOM_MODEL = "own"  # in place of a task, for what `Trainer` trained


def save_task(task: Task, folder: Path) -> dict[str, Any]:
    """Write the tokenizer, and return the entries for the manifest."""
    if task.tokenizer is not None:
        (folder / _TOKENIZER).write_bytes(task.tokenizer.to_str().encode())
    return manifest_entries(task)


def manifest_entries(task: Task) -> dict[str, Any]:
    fitted = task.to_json() | ({"head": task.head} if task.head else {})
    return {"task": task.name, "labels": fitted.pop("labels"), "preprocessing": fitted}


def load_task(manifest: dict[str, Any], folder: Path) -> Task:
    if manifest["task"] == CUSTOM_MODEL:
        raise InputError(
            f"{folder} holds a model that trainers.Trainer trained, and only your own code can make its inputs. "
            "Run its export/model.onnx in onnxruntime, or load best/model.safetensors into the model."
        )
    tokenizer = Tokenizer.from_buffer((folder / _TOKENIZER).read_bytes()) if _TOKENIZER in manifest["files"] else None
    kinds = {(task.name, task.head): task for task in _TASKS}
    kind = look_up(kinds, (manifest["task"], manifest["preprocessing"].get("head")), "This release")
    return kind.from_json({"labels": manifest["labels"], **manifest["preprocessing"]}, tokenizer)
