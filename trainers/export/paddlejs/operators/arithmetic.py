"""Operators on two tensors, reductions, and what is built from them."""

from collections.abc import Sequence
from functools import partial, reduce
from math import inf

import numpy as np

from trainers.export.paddlejs.graph import LARGEST_LITERAL, Tensor, Unsupported, apply, constant, trimmed
from trainers.export.paddlejs.kernels import ELEMENTWISE, SIDES, Shape, in_four, texture_of, widest_matrix
from trainers.export.paddlejs.operators.activations import activate, relu, scale, sigmoid
from trainers.export.paddlejs.operators.layout import expand, framed, reshape, resized, swap
from trainers.utils.arrays import Array

_HIGHEST_POWER = 8


def _elementwise(kind: str, x: Tensor, y: Tensor) -> Tensor:
    """Apply an operator with NumPy's broadcasting. Each shader does only a part of that, and only for `y`."""
    shape = np.broadcast_shapes(x.shape, y.shape)
    if x.value is not None and y.value is not None:
        return constant(ELEMENTWISE[kind](x.value, y.value))
    if kind in ("elementwise_add", "elementwise_mul") and (x.size, x.value is None) < (y.size, y.value is None):
        x, y = y, x
    if y.value is not None and y.size == 1 and kind != "elementwise_div" and abs(y.value.item()) <= LARGEST_LITERAL:
        number = y.value.item()
        terms = {"elementwise_add": (1, number), "elementwise_sub": (1, -number), "elementwise_mul": (number, 0)}
        return reshape(scale(x, *terms[kind]), shape)
    x, y = expand(x, shape), reshape(y, trimmed(y.shape))
    lined_up = _lined_up_for_sum if kind in ("elementwise_add", "elementwise_sub") else _lined_up_for_product
    if len(shape) <= 4 and (found := lined_up(y.shape, shape)):
        return apply(kind, [x, reshape(y, found[0])], shape, axis=found[1])
    matrix = widest_matrix(x.size)
    return reshape(
        apply(kind, [reshape(x, matrix), reshape(expand(y, shape), trimmed(matrix))], matrix, axis=-1), shape
    )


def _lined_up_for_sum(part: Shape, whole: Shape) -> tuple[Shape, int] | None:
    """Return the consecutive axes of the result that a sum's `y` covers and the first one's index, or None."""
    if part in (trimmed(whole), (1,)):
        return part, -1
    run = trimmed(part[::-1])[::-1]
    return (run, -len(part)) if whole[-len(part) :][: len(run)] == run else None


def _lined_up_for_product(part: Shape, whole: Shape) -> tuple[Shape, int] | None:
    """Return the shape and the axis with which a product's shader broadcasts `part`, or None.

    It broadcasts any axis but the first of four, whose length it works out from the texture's height.
    """
    batch, _, height, _ = in_four(part)
    heights = [texture_of(part, side)[0] for side in SIDES]
    sound = batch == in_four(whole)[0] and all(each % height == 0 and each >= batch * height for each in heights)
    return (part, -1) if sound else None


add = partial(_elementwise, "elementwise_add")
subtract = partial(_elementwise, "elementwise_sub")
multiply = partial(_elementwise, "elementwise_mul")


def divide(x: Tensor, y: Tensor) -> Tensor:
    quotient = _elementwise("elementwise_div", x, y)
    whole = all(each.value is not None and each.value.dtype.kind == "i" for each in (x, y))
    return cast(quotient, np.dtype(np.int64)) if whole else quotient


def cast(x: Tensor, kind: np.dtype[np.generic]) -> Tensor:
    if x.value is not None:
        return constant(x.value.astype(kind))
    if kind != np.float32:
        raise Unsupported(f"makes {kind}, and the runtime has only float32")
    return x


def power(x: Tensor, exponent: float) -> Tensor:
    if exponent % 1:
        return activate("pow", x, factor=exponent)
    # The shader's is undefined for a negative base, which a whole exponent allows.
    if not 1 <= abs(exponent) <= _HIGHEST_POWER:
        raise Unsupported(f"has the exponent {exponent:g}, and a whole one must be ±1 to ±{_HIGHEST_POWER}")
    product = reduce(multiply, [x] * int(abs(exponent)))
    return product if exponent > 0 else divide(constant(1.0), product)


def clip(x: Tensor, low: float = -inf, high: float = inf) -> Tensor:
    """Clip `x`, measuring from the bound nearest to zero, since a far one would round small numbers away."""
    if low > high:
        raise Unsupported(f"has a lower bound, {low:g}, above its upper one, {high:g}")
    if low >= 0:
        return scale(relu(scale(x, 1, -low), high - low), 1, low)
    if high <= 0:
        return scale(clip(scale(x, -1), -high, -low), -1)
    return subtract(relu(x, high), relu(scale(x, -1), -low))


def prelu(x: Tensor, slopes: Tensor) -> Tensor:
    return subtract(relu(x), multiply(relu(scale(x, -1)), slopes))


def swish(x: Tensor, steepness: float = 1) -> Tensor:
    return multiply(x, sigmoid(scale(x, steepness)))


def by_channel(values: Tensor, rank: int) -> Tensor:
    """Return the values in a shape that broadcasts along the second of `rank` axes."""
    return reshape(values, (-1, *[1] * (rank - 2)))


def batch_norm(x: Tensor, mean: Array, variance: Array, gain: Array, bias: Array, epsilon: float) -> Tensor:
    """Normalise in three steps, since the runtime's own operator is wrong for matrices.

    A convolution before this takes all three steps into its weights.
    """
    for step, values in ((subtract, mean), (multiply, gain / np.sqrt(variance + epsilon)), (add, bias)):
        x = step(x, by_channel(constant(values), x.rank))
    return x


def matmul(x: Tensor, y: Tensor) -> Tensor:
    if y.rank == 1:
        return reshape(matmul(x, reshape(y, (-1, 1))), x.shape[:-1])
    if x.shape[-1] != y.shape[-2]:
        raise ValueError(f"{list(x.shape)} cannot be multiplied by {list(y.shape)}")
    inner, columns = y.shape[-2:]
    if y.rank == 2:  # the shader does not broadcast, so all the rows go into one matrix
        rows = reshape(x, (-1, inner))
        return reshape(apply("matmul_v2", [rows, y], (rows.shape[0], columns)), (*x.shape[:-1], columns))
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    left, right = (reshape(expand(each, (*batch, 1, 1)), (-1, *(1, *each.shape)[-2:])) for each in (x, y))
    return reshape(apply("matmul_v2", [left, right], (*left.shape[:2], columns)), (*batch, *x.shape[-2:-1], columns))


def reduced(how: str, x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    """Return the `sum`, `mean` or `max` over the axes, or over all axes if none is given."""
    chosen = {x.axis(axis) for axis in axes} or set(range(x.rank))
    rest = [length for axis, length in enumerate(x.shape) if axis not in chosen]
    if x.value is not None:
        return constant(getattr(x.value, how)(tuple(chosen), keepdims=keep))
    count = x.size
    for axis in chosen:
        x = reshape(_largest(x, axis) if how == "max" else _total(x, axis), resized(x.shape, axis, 1))
    x = scale(x, x.size / count) if how == "mean" else x
    return x if keep else reshape(x, rest)


def _total(x: Tensor, axis: int) -> Tensor:
    view, along = framed(x, axis)
    return apply("reduce_sum", [view], resized(view.shape, along, 1), axis=along)


def _largest(x: Tensor, axis: int) -> Tensor:
    view, along = framed(x, axis, reach=2)
    window = resized((1, 1), along, view.shape[along])
    shape = resized(view.shape, along, 1)
    return apply("pool2d", [view], shape, pooling_type="max", ksize=window, strides=(1, 1), paddings=(0, 0))


def softmax(x: Tensor, axis: int) -> Tensor:
    """Return the softmax. The shader is right only on the last axis, and overflows unless the maximum is subtracted."""
    last = swap(x, axis, -1)
    rows = reshape(last, (-1, last.shape[-1]))
    shares = apply("softmax", [subtract(rows, _largest(rows, -1))], rows.shape, axis=-1)
    return swap(reshape(shares, last.shape), axis, -1)
