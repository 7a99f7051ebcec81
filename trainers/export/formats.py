"""What can be known of the export's formats before training."""

from collections.abc import Iterable, Sequence
from typing import Any

from trainers.config.run import GateConfig
from trainers.export.hf.heads import obstacle
from trainers.export.server.requirements import require_server
from trainers.models.architecture import Architecture
from trainers.tasks.task import Task
from trainers.utils.errors import InputError


def with_encoder_for_hf(formats: Sequence[str], task: Task, architecture: Architecture) -> tuple[Any, ...]:
    """hf-encoder takes the place of hf, if transformers lacks the head."""
    lacks_head = task.tokenizer is not None and obstacle(architecture, task.tokenizer)
    return tuple("hf-encoder" if name == "hf" and lacks_head else name for name in formats)


def check_formats(formats: Sequence[str], task: Task, architecture: Architecture, *, dry_run: bool = False) -> None:
    """Raise now what would otherwise fail the export. Unless it is a dry run, fetch what the formats need."""
    if "paddlejs" in formats and task.tokenizer is not None:
        raise InputError("Paddle.js cannot run an encoder. For a model in the browser, export to web.")
    for name in sorted({"hf", "hf-encoder"}.intersection(formats)):
        if task.tokenizer is None:
            raise InputError(
                f"{name} is for text and NER: transformers has no model of a table. Export to onnx or web."
            )
        if name == "hf" and (reason := obstacle(architecture, task.tokenizer)):
            raise InputError(f"hf cannot hold this model: {reason}. The format hf-encoder holds its encoder alone.")
    if "server" in formats:
        require_server("--export server")
    if "web" in formats:
        from trainers.export.web.export import prepare_web  # onnxruntime is slow to import

        prepare_web(task, dry_run=dry_run)


def check_abstaining(formats: Iterable[str], gate: GateConfig) -> None:
    """Refuse the formats that cannot abstain, for a model that does."""
    if (unable := sorted({"hf", "paddlejs"}.intersection(formats))) and not gate.allow_no_abstention:
        raise InputError(
            f"{' and '.join(unable)} cannot abstain, and so would not keep to --target-precision. "
            "onnx, web and server can. To have it answer every input, give --allow-no-abstention."
        )
