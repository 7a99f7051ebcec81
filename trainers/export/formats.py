"""The words of `--export`, and what can be known of them before training."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from trainers.errors import InputError

if TYPE_CHECKING:  # `--help` reads this module, and must stay quick
    from trainers.tasks.task import Task

Format = Literal["onnx", "fp16", "int8", "web", "paddlejs", "hf"]


def check_formats(formats: Sequence[str], task: "Task", *, dry_run: bool = False) -> None:
    """Raise now what would otherwise fail the export. Unless it is a dry run, fetch what the formats need."""
    if "paddlejs" in formats and task.name != "tabular":
        raise InputError("Paddle.js cannot run an encoder. For a model in the browser, export to web.")
    if "hf" in formats and task.tokenizer is None:
        raise InputError("hf is for text and NER: transformers has no model of a table. Export to onnx or web.")
    if "web" in formats:
        from trainers.export.web.export import prepare_web

        prepare_web(task, dry_run=dry_run)
