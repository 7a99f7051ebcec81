"""A pooling and a logit for each label, trained by cross-entropy."""

from mindspore import Tensor, nn, ops

from trainers.backends.mindspore.dropout import Sites
from trainers.backends.mindspore.layers import Batch, Linear, Norm, Parameters, Target, activate, unit_length
from trainers.backends.mindspore.parts import HeadCell
from trainers.models.heads.pooled import NORM_EPSILON, Layer, PooledHead


class PooledCell(HeadCell):
    def __init__(self, spec: PooledHead, parameters: Parameters, sites: Sites, target: Target) -> None:
        super().__init__(spec, parameters, sites, target)
        self.poolings = tuple(spec.poolings)
        layers = [_layer(layer, parameters, f"pooler.{index}", target) for index, layer in enumerate(spec.layers)]
        if spec.pool == "pooler":
            layers = [Dense(parameters, "pooler", spec.pooler_activation)]
        self.layers = nn.CellList(layers, auto_prefix=False)
        if spec.modules:  # their vector may be wider than any of the encoder's
            sites.least_width = parameters["head.weight"].shape[1]

    def construct(self, states: Tensor, batch: Batch) -> Tensor:
        return self.head(self.dropout(self.vectors(states, batch), batch))

    def vectors(self, states: Tensor, batch: Batch) -> Tensor:
        return self.pooled(states, batch)

    def pooled(self, states: Tensor, batch: Batch) -> Tensor:
        if not self.poolings:
            return states
        real = batch["real"][:, :, None]
        states = states.reshape(real.shape[0], real.shape[1], -1) * real
        parts = [_pool(pooling, states, real) for pooling in self.poolings]
        vectors = ops.concat(parts, 1) if len(parts) > 1 else parts[0]
        for layer in self.layers:
            vectors = layer(vectors)
        return vectors


class Dense(nn.Cell):
    def __init__(self, parameters: Parameters, name: str, activation: str | None) -> None:
        super().__init__(auto_prefix=False)
        self.linear, self.activation = Linear(parameters, name), activation

    def construct(self, vectors: Tensor) -> Tensor:
        values = self.linear(vectors)
        return values if self.activation is None else activate(self.activation, values)


class Normalize(nn.Cell):
    def construct(self, vectors: Tensor) -> Tensor:
        return unit_length(vectors)


def _layer(layer: Layer, parameters: Parameters, name: str, target: Target) -> nn.Cell:
    if layer["kind"] == "dense":
        return Dense(parameters, name, layer["activation"])
    return Norm(parameters, name, NORM_EPSILON, target) if layer["kind"] == "layer_norm" else Normalize()


def _pool(pooling: str, states: Tensor, real: Tensor) -> Tensor:
    """The states of padding are 0."""
    if pooling in ("cls", "pooler"):
        return states[:, 0]
    if pooling == "max":
        return ops.amax(states - 1e4 * (1 - real), 1)
    tokens = ops.maximum(real.sum(axis=1), 1.0)
    if pooling == "mean":
        return states.sum(axis=1) / tokens
    if pooling == "sqrt_mean":
        return states.sum(axis=1) * ops.rsqrt(tokens)
    positions = ops.cumsum(real, 1)
    if pooling == "last":
        return (states * ops.relu(positions - tokens[:, None] + 1)).sum(axis=1)
    return (states * positions).sum(axis=1) / (tokens * (tokens + 1) / 2)
