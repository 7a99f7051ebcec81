"""What every encoder's description says."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, Literal

import numpy as np

from optim.groups import count_layers
from trainers.utils.arrays import Array, Arrays, Shapes
from trainers.utils.errors import InputError

Activation = Literal["gelu", "gelu_tanh", "relu"]


@dataclass(frozen=True)
class Encoder(ABC):
    kind: ClassVar[str]  # its name in saved files
    input_name: ClassVar[str]  # its main input in a batch
    is_small: ClassVar[bool] = False  # its operators take less time than handing them to other threads
    word_table: ClassVar[str | None] = None  # the weight that `input_ids` picks rows of, if it means nothing else
    members = 1  # in training, the vectors that it gives for each row, one after the other

    @property
    @abstractmethod
    def output_size(self) -> int: ...

    @property
    def name(self) -> str:
        """For messages."""
        return self.kind

    @property
    def torch_only(self) -> str | None:
        """How the user asked for it, if MindSpore lacks it."""
        return None

    @property
    def knows_input_scale(self) -> bool:
        """Whether realistic inputs can be made up for it."""
        return True

    @property
    def reveals_input(self) -> bool:
        """Whether its vector is just the input, scaled."""
        return False

    def pretrained_shapes(self) -> Shapes:
        return {}

    def new_shapes(self) -> Shapes:
        """Those of the weights that are drawn from the seed."""
        return {}

    def initial_weights(self, seed: int) -> Arrays:
        """Those of the new weights that it does not leave to the usual rule."""
        return {}

    def default_settings(self, rows: int) -> dict[str, float]:
        """For those that its recipe leaves open, with so many training examples."""
        return {}

    def fitted_constants(self) -> Array:
        """What it took from the training data, which a resume must find unchanged."""
        return np.zeros(0)


@dataclass(frozen=True)
class TableEncoder(Encoder):
    """A table's features to a vector."""

    input_name = "features"
    # For a user who names no rate or epochs.
    rate: ClassVar[float] = 0.01
    steps: ClassVar[int] = 30_000
    most_epochs: ClassVar[int] = 30

    def default_settings(self, rows: int) -> dict[str, float]:
        return {"batch_size": 32, "ema": 0.0, "label_smoothing": 0.0}

    @abstractmethod
    def made_up_numbers(self, random: np.random.Generator) -> Array:
        """On the scale of a real row's."""


@dataclass(frozen=True, kw_only=True)
class Transformer(Encoder):
    """Token ids to a vector for each token."""

    input_name = "input_ids"
    takes_spelling: ClassVar[bool] = False

    hidden_size: int
    positions: int
    segments: int
    spelling: bool = False  # whether it adds a learnt vector for each token's spelling
    source: str | None = None  # NAME@COMMIT, if it came from the hub

    @property
    def output_size(self) -> int:
        return self.hidden_size

    @property
    def max_length(self) -> int:
        return self.positions

    @property
    def is_static(self) -> bool:
        """Whether it has embeddings alone."""
        shapes = self.pretrained_shapes()
        return bool(shapes) and not count_layers(shapes)

    @property
    def needs_fp32(self) -> bool:
        """Whether it cannot be trained in bf16 or fp16."""
        return False

    @abstractmethod
    def with_dropout(self, rate: float) -> "Transformer": ...

    def with_layers(self, count: int) -> "Transformer":
        """With its lowest layers alone."""
        raise InputError(f"--layers needs a built-in encoder as --model, and {self.name} is none. Drop it.")


class Spelling(IntEnum):
    """The values of the input `spelling`. All but the first add a learnt vector to a token's embedding."""

    PLAIN = 0
    CAPITALISED = 1
    UPPER = 2
    MIXED = 3
    HANDLE = 4  # part of an @mention or a #tag
