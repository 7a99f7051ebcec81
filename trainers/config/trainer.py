"""The settings of `Trainer`."""

from dataclasses import dataclass

from trainers.config.run import Precision, TuningConfig
from trainers.config.settings import setting
from trainers.config.training import ComputeOptions
from trainers.utils.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Config(TuningConfig):
    """Train a model, and export it to ONNX."""

    lr: float = setting(1e-3, "learning rate of all parameters that have none of their own", at_least=0)
    epochs: int = 3
    seed: int = setting(0, "decides order and dropout", at_least=0)
    precision: Precision = setting(
        "fp32", "the number type in training; auto takes bf16 where it is native, and fp16 on older GPUs"
    )

    def __post_init__(self) -> None:
        if taken := [name for name in self.names() if name in _reserved_names()]:
            raise InputError(f"trainers.Config uses the name {taken[0]} itself, so it cannot be a setting. Rename it.")
        super().__post_init__()
        if others := [name for name in self.formats() if name != "onnx"]:
            raise InputError(
                f"A model of your own exports to onnx, not to {others[0]}. "
                "`python -m recipes convert` makes fp16 and Paddle.js models of that."
            )

    def compute_options(self) -> ComputeOptions:
        return ComputeOptions(self.precision)


def _reserved_names() -> set[str]:
    """Return the names of the methods, and of the two flags that are no settings."""
    return {"config", "help", *(name for name in dir(Config) if not name.startswith("_"))} - set(Config.names())
