"""The library behind the recipes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trainers.utils.errors import InputError, RunError
from trainers.utils.libraries import configure_protobuf

if TYPE_CHECKING:
    from trainers.backends.torch.script_helpers import (
        load_bert4torch,
        load_model_and_parallel,
        save_model,
        save_model_step,
    )
    from trainers.config.settings import setting
    from trainers.config.trainer import Config
    from trainers.engine.loop import Callback
    from trainers.inference.predictor import Predictor
    from trainers.workflows.trainer import Trainer

configure_protobuf()

__all__ = [
    "Callback",
    "Config",
    "InputError",
    "Predictor",
    "RunError",
    "Trainer",
    "load_bert4torch",
    "load_model_and_parallel",
    "save_model",
    "save_model_step",
    "setting",
]

_MODULES = {
    "Callback": "trainers.engine.loop",
    "Config": "trainers.config.trainer",
    "Predictor": "trainers.inference.predictor",
    "Trainer": "trainers.workflows.trainer",
    "load_bert4torch": "trainers.backends.torch.script_helpers",
    "setting": "trainers.config.settings",
    **dict.fromkeys(
        ("load_model_and_parallel", "save_model", "save_model_step"), "trainers.backends.torch.script_helpers"
    ),
}


def __getattr__(name: str) -> Any:
    # On first use, so that --help does not wait for onnxruntime.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
