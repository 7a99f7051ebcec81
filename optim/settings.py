"""Which optimizer to use. The arithmetic is PyTorch's on every backend."""

from dataclasses import dataclass
from typing import Literal

OptimizerName = Literal["none", "sgd", "momentum", "adam", "adamw"]

_MOMENTS = ("first_moment", "second_moment")
_SLOTS: dict[str, tuple[str, ...]] = {"momentum": ("velocity",), "adam": _MOMENTS, "adamw": _MOMENTS}


@dataclass(frozen=True)
class OptimizerSettings:
    """AdamW shrinks the weights directly. The others add the weight decay to the gradient."""

    name: OptimizerName
    momentum: float = 0.9
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    max_grad_norm: float = 0.0  # 0 turns clipping off

    @property
    def slots(self) -> tuple[str, ...]:
        """The state kept for each parameter. A checkpoint names it `SLOT.PARAMETER`."""
        return _SLOTS.get(self.name, ())
