"""The settings of `Trainer`."""

from dataclasses import dataclass

from trainers.backends.protocol import Arithmetic
from trainers.config import Precision, TuningConfig
from trainers.errors import InputError
from trainers.settings import setting


@dataclass(frozen=True, kw_only=True)
class Config(TuningConfig):
    """Train a model, and export it to ONNX."""

    lr: float = setting(1e-3, "learning rate of all parameters that have none of their own", at_least=0)
    epochs: int = 3
    seed: int = setting(0, "decides order and dropout", at_least=0)
    precision: Precision = setting("fp32", "of training; auto takes bf16 where it is native, and fp16 on older cards")

    def __post_init__(self) -> None:
        if taken := [name for name in vars(self) if name in dir(Config) and name not in Config.names()]:
            raise InputError(f"{taken[0]} is a method of trainers.Config, and cannot be a setting. Rename it.")
        super().__post_init__()
        if others := [name for name in self.formats() if name != "onnx"]:
            raise InputError(
                f"A model of your own exports to onnx, not to {others[0]}. "
                "`python -m recipes convert` makes fp16 and Paddle.js models of that."
            )

    def arithmetic(self) -> Arithmetic:
        return Arithmetic(self.precision)
