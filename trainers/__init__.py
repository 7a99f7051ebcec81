"""The library behind the recipes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trainers.errors import InputError, RunError

if TYPE_CHECKING:
    from trainers.backends.torch.bert4torch_models import load_bert4torch
    from trainers.backends.torch.drop_in import load_model_and_parallel, save_model, save_model_step
    from trainers.loop import Callback
    from trainers.own.config import Config
    from trainers.own.trainer import Trainer
    from trainers.predictor import Predictor
    from trainers.settings import setting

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
    "Callback": "trainers.loop",
    "Config": "trainers.own.config",
    "Predictor": "trainers.predictor",
    "Trainer": "trainers.own.trainer",
    "load_bert4torch": "trainers.backends.torch.bert4torch_models",
    "setting": "trainers.settings",
    **dict.fromkeys(("load_model_and_parallel", "save_model", "save_model_step"), "trainers.backends.torch.drop_in"),
}


def __getattr__(name: str) -> Any:
    # On first use, so that --help does not wait for onnxruntime.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
