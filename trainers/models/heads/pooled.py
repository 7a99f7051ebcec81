"""What the heads with a logit for each label share: a pooling, dropout, a linear layer and a temperature."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

import numpy as np

from trainers.models.heads.head import Head, places_among
from trainers.models.weights import linear_shapes
from trainers.utils.arrays import Arrays, Shapes

Pooling = Literal["cls", "pooler", "mean", "max", "last"]
PoolingOrModules = Literal[Pooling, "modules"]
PoolerActivation = Literal["tanh", "relu", "gelu"]
NORM_EPSILON = 1e-5


class Layer(TypedDict, total=False):
    """Only a dense layer has more than its kind."""

    kind: Literal["dense", "layer_norm", "normalize"]
    size: int
    bias: bool
    activation: PoolerActivation | None


class Modules(TypedDict):
    """A sentence encoder's: the poolings' vectors are joined, and pass through the layers `pooler.0`, `pooler.1`..."""

    poolings: list[str]  # also sqrt_mean, the sum over the root of the length, and weighted_mean, by position
    layers: list[Layer]


@dataclass(frozen=True)
class PooledHead(Head):
    reads_pairs = pools = True

    classes: int
    pool: PoolingOrModules | None = None  # None on an encoder that gives one vector
    pooler_activation: PoolerActivation = "tanh"  # the others come with converted models
    temperature: float = 1.0  # divides the logits, once training is over
    modules: Modules | None = field(default=None, kw_only=True)  # for the pooling `modules`

    @property
    def poolings(self) -> Sequence[str]:
        if self.modules:
            return self.modules["poolings"]
        return [self.pool] if self.pool else []

    @property
    def layers(self) -> Sequence[Layer]:
        return self.modules["layers"] if self.modules else []

    @property
    def num_logits(self) -> int:
        return self.classes

    @property
    def reads_first_token_alone(self) -> bool:
        return list(self.poolings) in (["cls"], ["pooler"])

    def shapes(self, input_size: int) -> Shapes:
        shapes = dict(linear_shapes("pooler", input_size, input_size) if self.pool == "pooler" else {})
        size = input_size * max(1, len(self.poolings))
        for index, layer in enumerate(self.layers):
            if layer["kind"] == "dense":
                shapes[f"pooler.{index}.weight"], size = (layer["size"], size), layer["size"]
            if layer["kind"] == "layer_norm":
                shapes[f"pooler.{index}.weight"] = (size,)
            if layer["kind"] == "layer_norm" or layer.get("bias"):
                shapes[f"pooler.{index}.bias"] = (size,)
        return {**shapes, **super().shapes(size)}

    def calibration(self) -> dict[str, float]:
        return {"temperature": self.temperature}

    def settings(self) -> dict[str, Any]:
        return {"pool": self.pool, "pooler_activation": self.pooler_activation, "modules": self.modules}

    def logits_for(self, own_labels: Sequence[str], labels: Sequence[str]) -> list[int]:
        return places_among(own_labels, labels)

    def with_temperature_folded(self, weights: Arrays) -> Arrays:
        """The weights of a model that needs no temperature."""
        folded = {name: weights[name] / np.float32(self.temperature) for name in ("head.weight", "head.bias")}
        return {**weights, **folded}
