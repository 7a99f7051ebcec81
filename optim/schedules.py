"""Learning-rate schedules. They hold no state, so a resume needs only the step."""

import math
from dataclasses import dataclass
from typing import Literal

ScheduleName = Literal["constant", "linear", "cosine"]


@dataclass(frozen=True)
class Schedule:
    name: ScheduleName
    total_steps: int
    warmup_proportion: float = 0.0

    def factor(self, steps_done: int) -> float:
        """What the rates are multiplied by in the next step."""
        warmup = int(self.warmup_proportion * self.total_steps)
        if steps_done < warmup:
            return steps_done / warmup
        if self.name == "constant":
            return 1.0
        spent = min(1.0, (steps_done - warmup) / max(1, self.total_steps - warmup))
        return 1.0 - spent if self.name == "linear" else (1.0 + math.cos(math.pi * spent)) / 2
