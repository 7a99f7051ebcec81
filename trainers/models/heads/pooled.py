"""What the heads with a logit for each label share: a pooling, dropout, a linear layer and a temperature."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from trainers.models.heads.head import Head, places_among
from trainers.models.weights import linear_shapes
from trainers.utils.arrays import Arrays, Shapes

Pooling = Literal["cls", "pooler", "mean", "max"]
PoolerActivation = Literal["tanh", "relu", "gelu"]


@dataclass(frozen=True)
class PooledHead(Head):
    reads_pairs = pools = True

    classes: int
    pool: Pooling | None = None  # None on an encoder that gives one vector
    pooler_activation: PoolerActivation = "tanh"  # the others come with converted models
    temperature: float = 1.0  # divides the logits, once training is over

    @property
    def num_logits(self) -> int:
        return self.classes

    @property
    def reads_first_token_alone(self) -> bool:
        return self.pool in ("cls", "pooler")

    def shapes(self, input_size: int) -> Shapes:
        pooler = linear_shapes("pooler", input_size, input_size) if self.pool == "pooler" else {}
        return {**pooler, **super().shapes(input_size)}

    def calibration(self) -> dict[str, float]:
        return {"temperature": self.temperature}

    def settings(self) -> dict[str, Any]:
        return {"pool": self.pool, "pooler_activation": self.pooler_activation}

    def logits_for(self, own_labels: Sequence[str], labels: Sequence[str]) -> list[int]:
        return places_among(own_labels, labels)

    def with_temperature_folded(self, weights: Arrays) -> Arrays:
        """The weights of a model that needs no temperature."""
        folded = {name: weights[name] / np.float32(self.temperature) for name in ("head.weight", "head.bias")}
        return {**weights, **folded}
