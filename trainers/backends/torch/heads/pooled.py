"""A pooling and a logit for each label, trained by cross-entropy."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.backends.torch.encoders.transformer import ACTIVATIONS
from trainers.backends.torch.parts import Batch, HeadModule
from trainers.models.heads.pooled import NORM_EPSILON, Layer, PooledHead
from trainers.utils.arrays import SHORTEST


class PooledModule(HeadModule):
    def __init__(self, spec: PooledHead, input_size: int) -> None:
        super().__init__(spec)
        self.poolings, layers, size = spec.poolings, nn.Sequential(), input_size * max(1, len(spec.poolings))
        for layer in spec.layers:
            layers.append(_layer(layer, size))
            size = layer.get("size", size)
        self.pooler = Dense(size, size, True, spec.pooler_activation) if spec.pool == "pooler" else layers
        self.head = nn.Linear(size, spec.num_logits)

    def features(self, states: Tensor, batch: Batch) -> Tensor:
        return super().features(self.vectors(states, batch), batch)

    def vectors(self, states: Tensor, batch: Batch) -> Tensor:
        if not self.poolings:
            return states
        real = batch["attention_mask"].to(states.device, torch.bool, non_blocking=True).unsqueeze(2)
        return self.pooler(torch.cat([_pool(pooling, states, real) for pooling in self.poolings], dim=1))


class Dense(nn.Linear):
    def __init__(self, inputs: int, outputs: int, bias: bool, activation: str | None) -> None:
        super().__init__(inputs, outputs, bias)
        self.activation = activation

    def forward(self, input: Tensor) -> Tensor:
        values = super().forward(input)
        return ACTIVATIONS[self.activation](values) if self.activation else values


class Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return functional.normalize(vectors.float(), eps=SHORTEST)


def _layer(layer: Layer, size: int) -> nn.Module:
    if layer["kind"] == "dense":
        return Dense(size, layer["size"], layer["bias"], layer["activation"])
    return nn.LayerNorm(size, NORM_EPSILON) if layer["kind"] == "layer_norm" else Normalize()


def _pool(pooling: str, states: Tensor, real: Tensor) -> Tensor:
    if pooling in ("cls", "pooler"):
        return states[:, 0]
    if pooling == "max":
        return states.masked_fill(~real, -1e4).max(dim=1).values
    weights = real
    if pooling == "last":
        weights = real & (real.cumsum(dim=1) == real.sum(dim=1, keepdim=True))
    if pooling == "weighted_mean":
        weights = (real * real.cumsum(dim=1)).float()
    total = weights.sum(dim=1).clamp(min=1)
    return (states * weights).sum(dim=1) / (total.sqrt() if pooling == "sqrt_mean" else total)
