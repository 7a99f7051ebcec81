"""Layers over parameters that exist already, under the names that all backends share.

On the CPU, MindSpore's division and broadcasting take ten times as long as a product of like shapes or a tile, and
its functions and indexing take longer to compile than its primitives. So the layers keep to the latter.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from trainers.utils.arrays import SHORTEST

Parameters = Mapping[str, Parameter]
Batch = Mapping[str, Tensor]

# The functions `cast` and `slice` are marked for removal. Their primitives are not.
CAST, SLICE = ops.Cast(), ops.Slice()
_TYPES = {"fp32": ms.float32, "fp16": ms.float16, "bf16": ms.bfloat16}
_LARGEST, _SUM = ops.ReduceMax(keep_dims=True), ops.ReduceSum(keep_dims=True)


@dataclass(frozen=True)
class Target:
    """What a network is built for."""

    device: str
    precision: str = "fp32"  # of the matrix products in an encoder's layers


class Product(nn.Cell):
    """A matrix product in the target's precision, or else in fp32. It takes and returns fp32."""

    def __init__(self, multiply: ops.Primitive, target: Target | None) -> None:
        super().__init__(auto_prefix=False)
        self.multiply, self.rounded = multiply, _TYPES[target.precision if target else "fp32"]
        # The CPU multiplies only in fp32. Rounding what goes in and what comes out has the same result.
        self.operands = ms.float32 if target is None or target.device == "cpu" else self.rounded

    def construct(self, left: Tensor, right: Tensor) -> Tensor:
        if self.rounded == ms.float32:
            return self.multiply(left, right)
        left, right = CAST(left, self.rounded), CAST(right, self.rounded)
        product = self.multiply(CAST(left, self.operands), CAST(right, self.operands))
        return CAST(CAST(product, self.rounded), ms.float32)


class Linear(nn.Cell):
    """On `[rows, size]`."""

    def __init__(self, parameters: Parameters, name: str, target: Target | None = None) -> None:
        super().__init__(auto_prefix=False)
        self.weight, self.bias = parameters[f"{name}.weight"], parameters.get(f"{name}.bias")
        self.multiply, self.add = Product(ops.MatMul(transpose_b=True), target), ops.BiasAdd()

    def construct(self, values: Tensor) -> Tensor:
        product = self.multiply(values, self.weight)
        return product if self.bias is None else self.add(product, self.bias)


class Norm(nn.Cell):
    """On `[rows, size]`."""

    def __init__(self, parameters: Parameters, name: str, epsilon: float, target: Target) -> None:
        super().__init__(auto_prefix=False)
        self.weight, self.bias = parameters[f"{name}.weight"], parameters.get(f"{name}.bias")
        if self.bias is None:
            self.bias = Tensor(np.zeros(self.weight.shape, np.float32))
        # On the CPU the fused operator's gradient takes four times as long as that of its parts.
        self.is_fused, self.fused, self.epsilon = target.device != "cpu", ops.LayerNorm(-1, -1, epsilon), epsilon
        self.sum, self.tile, self.add = ops.ReduceSum(keep_dims=True), ops.Tile(), ops.BiasAdd()

    def construct(self, values: Tensor) -> Tensor:
        if self.is_fused:
            return self.fused(values, self.weight, self.bias)[0]
        rows, size = values.shape
        centred = ops.sub(values, self.tile(ops.mul(self.sum(values, 1), 1 / size), (1, size)))
        variance = ops.mul(self.sum(ops.mul(centred, centred), 1), 1 / size)
        normal = ops.mul(centred, self.tile(ops.rsqrt(ops.add(variance, self.epsilon)), (1, size)))
        return self.add(ops.mul(normal, self.tile(self.weight, (rows, 1))), self.bias)


def log_softmax(logits: Tensor) -> Tensor:
    """Along the last axis.

    On the CPU, MindSpore's LogSoftmax can read its thread count from past the end of a list. When that is not
    positive it computes nothing, and returns what was in its buffer.
    """
    shifted = ops.sub(logits, ops.stop_gradient(_LARGEST(logits, -1)))
    return ops.sub(shifted, ops.log(_SUM(ops.exp(shifted), -1)))


def unit_length(vectors: Tensor) -> Tensor:
    return vectors * ops.rsqrt(ops.maximum((vectors * vectors).sum(axis=1, keepdims=True), SHORTEST * SHORTEST))


def activate(kind: str, values: Tensor) -> Tensor:
    if kind == "relu":
        return ops.relu(values)
    if kind == "tanh":
        return ops.tanh(values)
    if kind == "gelu_tanh":
        return ops.gelu(values, approximate="tanh")
    return ops.mul(ops.mul(values, 0.5), ops.add(ops.erf(ops.mul(values, 0.5**0.5)), 1.0))
