"""The words of `--export`, and what can be known of them before training."""

from collections.abc import Sequence
from typing import Literal

from trainers.errors import InputError

Format = Literal["onnx", "fp16", "int8"]


def check_formats(formats: Sequence[str], task: str) -> None:
    if "paddlejs" in formats and task != "tabular":
        raise InputError("Paddle.js cannot run an encoder. For a model in the browser, export to web.")
