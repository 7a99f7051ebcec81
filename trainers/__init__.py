"""The library behind the recipes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trainers.errors import InputError, RunError

if TYPE_CHECKING:
    from trainers.loop import Trainer
    from trainers.predictor import Predictor

__all__ = ["InputError", "Predictor", "RunError", "Trainer"]

_MODULES = {"Predictor": "trainers.predictor", "Trainer": "trainers.loop"}


def __getattr__(name: str) -> Any:
    # On first use, so that --help does not wait for onnxruntime.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
