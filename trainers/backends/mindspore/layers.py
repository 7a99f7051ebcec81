"""Layers and dropout on MindSpore, built over existing parameters that have the names which all backends share.

On the CPU, MindSpore's division and broadcasting take ten times as long as a product of equal shapes or a tile. Its
functions and indexing also compile more slowly than its primitives. So these layers use products, tiles and primitives.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from trainers.utils.arrays import SHORTEST, Arrays

Parameters = Mapping[str, Parameter]
Batch = Mapping[str, Tensor]

# The functions `cast` and `slice` are marked for removal. Their primitives are not.
CAST, SLICE = ops.Cast(), ops.Slice()
_TYPES = {"fp32": ms.float32, "fp16": ms.float16, "bf16": ms.bfloat16}
_LARGEST, _SUM = ops.ReduceMax(keep_dims=True), ops.ReduceSum(keep_dims=True)
_LINES = 1024


@dataclass(frozen=True)
class Hardware:
    """The device and the precision that a network is built for."""

    device: str
    precision: str = "fp32"  # of the matrix products in an encoder's layers


class Product(nn.Cell):
    """A matrix product in the given precision, or else in fp32. It takes and returns fp32."""

    def __init__(self, multiply: ops.Primitive, hardware: Hardware | None) -> None:
        super().__init__(auto_prefix=False)
        self.multiply = multiply
        self.rounded = _TYPES[hardware.precision if hardware else "fp32"]
        # The CPU multiplies only in fp32. Rounding what goes in and what comes out has the same result.
        self.operands = ms.float32 if hardware is None or hardware.device == "cpu" else self.rounded

    def construct(self, left: Tensor, right: Tensor) -> Tensor:
        if self.rounded == ms.float32:
            return self.multiply(left, right)
        left, right = CAST(left, self.rounded), CAST(right, self.rounded)
        product = self.multiply(CAST(left, self.operands), CAST(right, self.operands))
        return CAST(CAST(product, self.rounded), ms.float32)


class Linear(nn.Cell):
    """A linear layer on `[rows, size]`."""

    def __init__(self, parameters: Parameters, name: str, hardware: Hardware | None = None) -> None:
        super().__init__(auto_prefix=False)
        self.weight = parameters[f"{name}.weight"]
        self.bias = parameters.get(f"{name}.bias")
        self.multiply = Product(ops.MatMul(transpose_b=True), hardware)
        self.add = ops.BiasAdd()

    def construct(self, values: Tensor) -> Tensor:
        product = self.multiply(values, self.weight)
        return product if self.bias is None else self.add(product, self.bias)


class Norm(nn.Cell):
    """Layer normalisation on `[rows, size]`."""

    def __init__(self, parameters: Parameters, name: str, epsilon: float, hardware: Hardware) -> None:
        super().__init__(auto_prefix=False)
        self.weight = parameters[f"{name}.weight"]
        self.bias = parameters.get(f"{name}.bias")
        if self.bias is None:
            self.bias = Tensor(np.zeros(self.weight.shape, np.float32))
        # On the CPU the fused operator's gradient takes four times as long as that of its parts.
        self.is_fused = hardware.device != "cpu"
        self.fused = ops.LayerNorm(-1, -1, epsilon)
        self.epsilon = epsilon
        self.sum = ops.ReduceSum(keep_dims=True)
        self.tile = ops.Tile()
        self.add = ops.BiasAdd()

    def construct(self, values: Tensor) -> Tensor:
        if self.is_fused:
            return self.fused(values, self.weight, self.bias)[0]
        rows, size = values.shape
        centred = ops.sub(values, self.tile(ops.mul(self.sum(values, 1), 1 / size), (1, size)))
        variance = ops.mul(self.sum(ops.mul(centred, centred), 1), 1 / size)
        normal = ops.mul(centred, self.tile(ops.rsqrt(ops.add(variance, self.epsilon)), (1, size)))
        return self.add(ops.mul(normal, self.tile(self.weight, (rows, 1))), self.bias)


def log_softmax(logits: Tensor) -> Tensor:
    """Return the log-softmax along the last axis.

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


class Dropout(nn.Cell):
    """Dropout that draws from NumPy, since MindSpore's random state can be neither saved nor set.

    Whole masks would take long to draw and to send. So the host draws a small table of noise for each pass, and picks a
    line of that table for each vector. A batch has the noise only in training.
    """

    def __init__(self, rate: float, site: int) -> None:
        super().__init__(auto_prefix=False)
        self.rate, self.site = float(rate), site

    def construct(self, values: Tensor, batch: Batch) -> Tensor:
        if self.rate == 0 or "noise" not in batch:
            return values
        width = values.shape[-1]
        kept = ops.greater_equal(SLICE(batch["noise"], (0, 0), (_LINES, width)), self.rate)
        masks = ops.mul(CAST(kept, ms.float32), 1 / (1 - self.rate))
        lines = SLICE(batch["noise_lines"], (self.site, 0), (1, values.size // width))
        return ops.mul(values, ops.reshape(ops.gather(masks, lines, 0), values.shape))


class DropoutSites:
    """Numbers a network's dropouts, so that each reads lines of its own."""

    def __init__(self) -> None:
        self._count = 0
        self.least_width = 0

    def dropout(self, rate: float) -> Dropout:
        if rate > 0:
            self._count += 1
        return Dropout(rate, self._count - 1)

    def draw(self, vectors: int, width: int, random: np.random.Generator) -> Arrays:
        """Return the noise for that many vectors of that width at every site."""
        if not self._count:
            return {}
        lines = random.integers(_LINES, size=(self._count, vectors), dtype=np.int32)
        width = max(width, self.least_width)
        return {"noise": random.random((_LINES, width), np.float32), "noise_lines": lines}
