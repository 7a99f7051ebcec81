"""A fitted task in a folder: its part of the manifest, and its tokenizer."""

from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from trainers.tasks.ner import NerTask
from trainers.tasks.spans import SpanTask
from trainers.tasks.tabular import TabularTask
from trainers.tasks.task import Task
from trainers.tasks.text import TextTask

_TASKS: dict[str, Any] = {task.name: task for task in (TabularTask, TextTask, NerTask)}
_TOKENIZER = "tokenizer.json"


def save_task(task: Task, folder: Path) -> dict[str, Any]:
    """Write the tokenizer, and return the entries for the manifest."""
    if task.tokenizer is not None:
        (folder / _TOKENIZER).write_bytes(task.tokenizer.to_str().encode())
    fitted = task.to_json()
    return {"task": task.name, "labels": fitted.pop("labels"), "preprocessing": fitted}


def load_task(manifest: dict[str, Any], folder: Path) -> Task:
    tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER)) if _TOKENIZER in manifest["files"] else None
    kind = SpanTask if manifest["preprocessing"].get("head") == "span" else _TASKS[manifest["task"]]
    return kind.from_json({"labels": manifest["labels"], **manifest["preprocessing"]}, tokenizer)
