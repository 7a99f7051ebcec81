"""The base classes of encoders. An encoder is a description, from which each backend builds its network."""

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
    is_network: ClassVar[bool] = True  # a framework runs it, and its weights can be rounded
    word_table: ClassVar[str | None] = None  # the weight that `input_ids` indexes, if the ids have no other use
    members = 1  # the size of its ensemble: in training, it returns this many vectors for each row

    @property
    @abstractmethod
    def output_size(self) -> int: ...

    @property
    def name(self) -> str:
        """Return the name that messages use for this encoder."""
        return self.kind

    @property
    def torch_only(self) -> str | None:
        """Return the setting that chose this encoder, in words for a message, or None if MindSpore has it too."""
        return None

    @property
    def knows_input_scale(self) -> bool:
        """Return whether realistic inputs can be generated for this encoder."""
        return True

    @property
    def reveals_input(self) -> bool:
        """Return whether the output vector is just the scaled input."""
        return False

    def pretrained_shapes(self) -> Shapes:
        return {}

    def new_shapes(self) -> Shapes:
        """Return the shapes of the weights that are not pretrained, but drawn from the seed."""
        return {}

    def initial_weights(self, seed: int) -> Arrays:
        """Return the new weights that this encoder initializes in its own way."""
        return {}

    def default_settings(self, rows: int) -> dict[str, float]:
        """Return defaults for the settings that the recipe leaves open, given the number of training examples."""
        return {}

    def fitted_constants(self) -> Array:
        """Return the numbers that were fitted to the training data. A resume must find them unchanged."""
        return np.zeros(0)


@dataclass(frozen=True)
class TableEncoder(Encoder):
    """An encoder that turns a table's row into one vector."""

    input_name = "features"
    # The defaults for a run that sets no learning rate or number of epochs.
    rate: ClassVar[float] = 0.01
    steps: ClassVar[int] = 30_000
    most_epochs: ClassVar[int] = 30

    def default_settings(self, rows: int) -> dict[str, float]:
        return {"batch_size": 32, "ema": 0.0, "label_smoothing": 0.0}

    @abstractmethod
    def random_numbers(self, random: np.random.Generator) -> Array:
        """Return random numeric features on the scale of a real row."""


@dataclass(frozen=True, kw_only=True)
class Transformer(Encoder):
    """An encoder that turns token ids into a vector for each token."""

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
        """Return whether the encoder has only embeddings, and no layers."""
        shapes = self.pretrained_shapes()
        return bool(shapes) and not count_layers(shapes)

    @property
    def needs_fp32(self) -> bool:
        """Return whether the encoder cannot be trained in bf16 or fp16."""
        return False

    @abstractmethod
    def with_dropout(self, rate: float) -> "Transformer": ...

    def with_layers(self, count: int) -> "Transformer":
        """Return the encoder with only its lowest `count` layers."""
        raise InputError(f"--layers needs a built-in encoder as --model, and {self.name} is none. Drop it.")


class Spelling(IntEnum):
    """The values of the input `spelling`. All but the first add a learnt vector to a token's embedding."""

    PLAIN = 0
    CAPITALISED = 1
    UPPER = 2
    MIXED = 3  # also a full stop that is attached to a word, where the featurizer marks those
    HANDLE = 4  # part of an @mention or a #tag
