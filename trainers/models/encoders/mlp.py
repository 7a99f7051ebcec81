"""The MLP encoder for tables, which scales the features and applies any number of ReLU layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from trainers.models.encoders.encoder import TableEncoder
from trainers.models.weights import linear_shapes
from trainers.utils.arrays import Array, Shapes


@dataclass(frozen=True)
class MLP(TableEncoder):
    kind = "mlp"
    is_small = True

    mean: Sequence[float]
    scale: Sequence[float]
    hidden_sizes: Sequence[int] = ()
    dropout: float = 0.0

    @classmethod
    def fit(cls, numbers: Array, width: int) -> "MLP":
        """Return an MLP that standardises the numeric features, which come first.

        Constant ones and all other features keep their scale.
        """
        numbers = numbers.astype(np.float64)
        varies = numbers.min(axis=0) < numbers.max(axis=0)
        mean, scale = np.zeros(width), np.ones(width)
        mean[: len(varies)] = numbers.mean(axis=0)
        scale[: len(varies)] = np.where(varies, numbers.std(axis=0), 1.0)
        return cls(mean.tolist(), scale.tolist())

    @property
    def sizes(self) -> list[int]:
        return [len(self.mean), *self.hidden_sizes]

    @property
    def output_size(self) -> int:
        return self.sizes[-1]

    @property
    def knows_input_scale(self) -> bool:
        return set(self.scale) != {1}

    @property
    def reveals_input(self) -> bool:
        return not self.hidden_sizes

    def new_shapes(self) -> Shapes:
        shapes: dict[str, tuple[int, ...]] = {}
        for index, (inputs, outputs) in enumerate(pairwise(self.sizes)):
            shapes |= linear_shapes(f"hidden.{index}", inputs, outputs)
        return shapes

    def fitted_constants(self) -> Array:
        return np.array([self.mean, self.scale])

    def random_numbers(self, random: np.random.Generator) -> Array:
        return random.normal(self.mean, self.scale)

    def dropout_masks(self, rows: int, random: np.random.Generator) -> Array:
        """Return the hidden layers' dropout masks side by side. They are drawn here to be the same on every backend."""
        kept = random.random((rows, sum(self.hidden_sizes)), np.float32) >= self.dropout
        return kept / np.float32(1 - self.dropout)
