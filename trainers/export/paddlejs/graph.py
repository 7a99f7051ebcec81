"""The graph between readers and writer, in which each of the runtime's operators points at its inputs.

Nothing has a name before it is written, so an in-place operator cannot clash with its input. What no output leads
to is not in the graph, and an operator on constants is computed as it is applied.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trainers.export.paddlejs.kernels import SIDE, Shape, compute, texture_of
from trainers.utils.arrays import Array

LARGEST_LITERAL = 2**31 - 1  # attributes are pasted into shaders, where a whole number is an int


class Unsupported(Exception):
    """The runtime cannot compute an operator. The message continues a sentence that starts with its name."""


@dataclass(eq=False)
class Op:
    kind: str
    inputs: "list[Op | Array]"
    shape: Shape
    attrs: dict[str, Any] = field(default_factory=dict)
    reshaped: "dict[Shape, Op]" = field(default_factory=dict, repr=False)


@dataclass(frozen=True, eq=False)
class Tensor:
    """An operator's result or a constant. It can be viewed in any shape of the same size."""

    source: Op | Array
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def value(self) -> Array | None:
        """Return the tensor's values, or None if they depend on the model's input."""
        return None if isinstance(self.source, Op) else self.source.reshape(self.shape)

    def axis(self, axis: int) -> int:
        """Return the axis as an index from the front."""
        return range(self.rank)[axis]


@dataclass(frozen=True)
class Graph:
    input_shape: Shape
    outputs: dict[str, Tensor]


def constant(value: ArrayLike) -> Tensor:
    array = np.asarray(value)
    return Tensor(array, array.shape)


def feed(shape: Shape) -> Tensor:
    """Return the model's input. It goes through a copy, since the runtime hands new values to only one reader."""
    *planes, height, width = (1, 1, *shape)
    image = Op("feed", [], _fitting((1, prod(planes), height, width)))
    return Tensor(Op("scale", [image], trimmed(image.shape), {"scale": 1.0, "bias": 0.0}), shape)


def apply(kind: str, inputs: Sequence[Tensor], shape: Shape, **attrs: Any) -> Tensor:
    """Apply one of the runtime's operators.

    Results are stored without leading axes of 1, so count axes from the end.
    """
    for name, number in attrs.items():
        if isinstance(number, float) and not abs(number) <= LARGEST_LITERAL:
            raise Unsupported(f"needs a {name} of {number:g}, beyond the runtime's {LARGEST_LITERAL:,}")
    sources = [stored(tensor) for tensor in inputs]
    constants = [source for source in sources if not isinstance(source, Op)]
    if len(constants) == len(sources):
        return constant(compute(kind, constants, attrs, shape))
    for array in constants:
        _fitting(array.shape)
        if np.isnan(array).any():  # shaders need not pass it on, and would hide it
            raise Unsupported("has a weight that is not a number, so the model may be damaged")
    return Tensor(Op(kind, sources, _fitting(trimmed(shape)), attrs), shape)


def stored(tensor: Tensor) -> Op | Array:
    """Return the tensor in a form that a shader can read. Only here does a change of shape cost an operator."""
    source, shape = tensor.source, trimmed(tensor.shape)
    if not isinstance(source, Op):
        return source.reshape(tensor.shape or 1).astype(np.float32, copy=False)
    if source.shape == shape:
        return source
    return source.reshaped.setdefault(shape, Op("reshape2", [source], _fitting(shape)))


def in_stored_shape(tensor: Tensor) -> Tensor:
    """Return the tensor in the shape in which it is stored, which needs no reshaping operator."""
    return Tensor(tensor.source, tensor.source.shape if isinstance(tensor.source, Op) else (tensor.size,))


def trimmed(shape: Shape) -> Shape:
    """Return the shape without its leading axes of 1, but with at least one axis."""
    return next((shape[axis:] for axis, length in enumerate(shape) if length != 1), (1,))


def in_order(results: Iterable[Op | Array]) -> list[Op]:
    """Return the operators that the results need, each after its inputs.

    It uses no recursion, for which an unrolled LSTM is too deep.
    """
    done: dict[Op, None] = {}
    pending = [result for result in results if isinstance(result, Op)]
    while pending:
        waiting = [each for each in pending[-1].inputs if isinstance(each, Op) and each not in done]
        if waiting:
            pending.extend(reversed(waiting))
        else:
            done[pending.pop()] = None
    return list(done)


def _fitting(shape: Shape) -> Shape:
    if min(shape) < 1:
        raise Unsupported(f"has an empty tensor, {list(shape)}")
    if max(texture_of(shape)) > SIDE:
        raise Unsupported(f"has a tensor of {list(shape)}, which the runtime cannot fold into {SIDE} by {SIDE} pixels")
    return shape
