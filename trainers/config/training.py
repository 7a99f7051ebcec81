"""The groups of settings that the engine and the backends take. A run's config makes them, once it is resolved."""

import math
from dataclasses import dataclass, replace
from typing import Any

from optim.groups import Rates
from optim.settings import OptimizerSettings, ScheduleName


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """How the gradient loop trains. Most fields have a flag of the same name."""

    optimizer: OptimizerSettings
    rates: Rates
    weight_decay: float
    schedule: ScheduleName
    warmup_proportion: float
    epochs: int
    max_steps: int | None
    batch_size: int
    gradient_accumulation_steps: int
    seed: int
    save_steps: int
    patience: int | None = None
    label_smoothing: float = 0.0
    balance_classes: bool = False
    layer_decay: float = 1.0
    freeze_layers: int = 0
    freeze_words: bool = False  # whether the word embeddings stay as they are
    fgm: float = 0.0

    def steps_per_epoch(self, rows: float) -> int:
        return math.ceil(max(rows, 1) / (self.batch_size * self.gradient_accumulation_steps))

    def total_steps(self, rows: float) -> int:
        return self.max_steps or self.epochs * self.steps_per_epoch(rows)


@dataclass(frozen=True)
class SwapRates:
    """The chance of each change, in a copy of a text that keeps its labels."""

    mention: float = 0.7  # an entity gives way to another of its type
    word: float = 0.15  # any other word gives way to one from a text of the same class
    dropped: float = 0.05
    attached: float = 0.0  # a full stop loses the space before it, which a tokenized file has and a raw text has not


@dataclass(frozen=True)
class DeviceSettings:
    """Where the user wants a model to run."""

    backend: str = "auto"
    device: str = "auto"
    gpu_ids: str | None = None
    torch_only: tuple[str, ...] = ()  # the given flags that MindSpore lacks


@dataclass(frozen=True)
class ComputeOptions:
    """How an encoder computes. A backend resolves each auto by its hardware."""

    precision: str = "fp32"
    kernels: str = "auto"
    gradient_checkpointing: bool = False

    def resolved(self, **choices: Any) -> "ComputeOptions":
        """Return a copy with these choices in place of auto."""
        return replace(self, **{name: choices.get(name, own) for name, own in vars(self).items() if own == "auto"})
