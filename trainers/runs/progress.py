"""All that training has done so far, beside the weights and the optimizer's state."""

from dataclasses import dataclass, field
from typing import Any

Record = dict[str, Any]
Pick = tuple[float, list[list[int]]]  # the score by which an epoch was picked, and its counts by label


@dataclass
class Progress:
    step: int = 0
    history: list[Record] = field(default_factory=list)
    best_step: int = 0
    best_score: float | None = None
    epochs_since_gain: int = 0
    stopped_early: bool = False
    timed_rows: int = 0
    timed_seconds: float = 0.0
    picks: list[Pick] = field(default_factory=list)  # see DevSet in engine/evaluation.py

    def losses(self) -> list[Record]:
        return [record for record in self.history if "loss" in record]

    @property
    def samples_per_second(self) -> float:
        return self.timed_rows / self.timed_seconds if self.timed_seconds else 0.0
