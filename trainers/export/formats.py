"""What can be known of the export's formats before training."""

from collections.abc import Sequence

from trainers.export.hf.heads import warn_of_obstacle
from trainers.export.server.requirements import require_server
from trainers.models.architecture import Architecture
from trainers.tasks.task import Task
from trainers.utils.errors import InputError


def check_formats(
    formats: Sequence[str], task: Task, architecture: Architecture | None = None, *, dry_run: bool = False
) -> None:
    """Raise now what would otherwise fail the export. Unless it is a dry run, fetch what the formats need.

    Given the `architecture` that is about to be trained, also warn of a head that hf will leave out.
    """
    if "paddlejs" in formats and task.tokenizer is not None:
        raise InputError("Paddle.js cannot run an encoder. For a model in the browser, export to web.")
    if "hf" in formats:
        if task.tokenizer is None:
            raise InputError("hf is for text and NER: transformers has no model of a table. Export to onnx or web.")
        if architecture is not None:
            warn_of_obstacle(architecture, task.tokenizer)
    if "server" in formats:
        require_server("--export server")
    if "web" in formats:
        from trainers.export.web.export import prepare_web  # onnxruntime is slow to import

        prepare_web(task, dry_run=dry_run)
