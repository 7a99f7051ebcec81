"""The settings of optimizers and learning-rate schedules. The arithmetic is PyTorch's on every backend."""

import math
from dataclasses import dataclass
from typing import Literal

OptimizerName = Literal["none", "sgd", "momentum", "adam", "adamw"]
ScheduleName = Literal["constant", "linear", "cosine"]

AVERAGE = "average"
# In fp16 the loss is scaled. The scale halves after an overflow, and doubles after so many steps without one.
FIRST_LOSS_SCALE, LOWEST_LOSS_SCALE, LOSS_SCALE_PATIENCE = 2.0**12, 2.0**-8, 2000
_MOMENTS = ("first_moment", "second_moment")
_SLOTS: dict[str, tuple[str, ...]] = {"momentum": ("velocity",), "adam": _MOMENTS, "adamw": _MOMENTS}


@dataclass(frozen=True)
class OptimizerSettings:
    """The choice of optimizer. AdamW shrinks the weights directly, and the others add weight decay to the gradient."""

    name: OptimizerName
    momentum: float = 0.9
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    max_grad_norm: float = 0.0  # 0 turns clipping off
    average_decay: float = 0.0  # of a moving average of the weights; 0 keeps none

    @property
    def slots(self) -> tuple[str, ...]:
        """Return the names of the state kept for each parameter. A checkpoint names it `SLOT.PARAMETER`."""
        return _SLOTS.get(self.name, ()) + ((AVERAGE,) if self.average_decay else ())

    def average_weight(self, step: int) -> float:
        """Return how far the moving average moves towards the weights after a step, counted from 1.

        As with Adam's moments, the weights of all steps so far add up to 1, so nothing is left of where it began.
        """
        return (1 - self.average_decay) / (1 - self.average_decay**step)


@dataclass(frozen=True)
class Schedule:
    """A learning-rate schedule. It holds no state, so a resume needs only the step."""

    name: ScheduleName
    total_steps: int
    warmup_proportion: float = 0.0

    def factor(self, steps_done: int) -> float:
        """Return the factor that the learning rates are multiplied by in the next step."""
        warmup = int(self.warmup_proportion * self.total_steps)
        if steps_done < warmup:
            return steps_done / warmup
        if self.name == "constant":
            return 1.0
        spent = min(1.0, (steps_done - warmup) / max(1, self.total_steps - warmup))
        return 1.0 - spent if self.name == "linear" else (1.0 + math.cos(math.pi * spent)) / 2
