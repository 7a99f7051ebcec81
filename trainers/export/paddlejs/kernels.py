"""The runtime's operators and texture layout in NumPy, to fold constants and to check a model without a browser.

As in the runtime, every tensor has four axes, and an operator is told the shape of its result.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from trainers.utils.arrays import Array

Shape = tuple[int, ...]
Attributes = Mapping[str, Any]

ACTIVATIONS: dict[str, Callable[[Array, Attributes], Array]] = {
    "scale": lambda x, attrs: x * attrs["scale"] + attrs["bias"],
    "relu": lambda x, attrs: np.maximum(x, 0),
    "relu6": lambda x, attrs: np.clip(x, 0, attrs["threshold"]),
    "leakyRelu": lambda x, attrs: np.maximum(x, x * attrs["alpha"]),
    "sigmoid": lambda x, attrs: _sigmoid(x),
    "hard_swish": lambda x, attrs: x * np.clip(x + attrs["offset"], 0, attrs["threshold"]) / attrs["scale"],
    "exp": lambda x, attrs: np.exp(x),
    "pow": lambda x, attrs: x ** attrs["factor"],
}
ELEMENTWISE: dict[str, Callable[[Array, Array], Array]] = {
    "elementwise_add": np.add,
    "elementwise_sub": np.subtract,
    "elementwise_mul": np.multiply,
    "elementwise_div": np.divide,
}
# The longest side of a texture on various graphics cards. What fits the first, which phones have, fits the others.
SIDES = (4096, 8192, 16384, 32768)
SIDE = SIDES[0]


def in_four(shape: Sequence[int]) -> Shape:
    return (1,) * (4 - len(shape)) + tuple(shape)


def compute(kind: str, inputs: Sequence[Array], attrs: Attributes, shape: Shape) -> Array:
    arrays = [array.reshape(in_four(array.shape)) for array in inputs]
    with np.errstate(all="ignore"):
        if kind in ACTIVATIONS:
            result = ACTIVATIONS[kind](arrays[0], attrs)
        elif kind in ELEMENTWISE:
            ones_after = max(0, -attrs["axis"] - inputs[1].ndim)
            result = ELEMENTWISE[kind](arrays[0], inputs[1].reshape(inputs[1].shape + (1,) * ones_after))
        else:
            result = _OTHERS[kind](attrs, in_four(shape), *arrays)
        for name, settings in attrs.get("fuse_opt", {}).items():
            result = ACTIVATIONS[name](result, settings)
        return result.astype(np.float32, copy=False).reshape(shape)


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _reshape(attrs: Attributes, shape: Shape, x: Array) -> Array:
    return x.reshape(shape)


def _transpose(attrs: Attributes, shape: Shape, x: Array) -> Array:
    return x.reshape(x.shape[-len(attrs["axis"]) :]).transpose(attrs["axis"])


def _matmul(attrs: Attributes, shape: Shape, x: Array, y: Array) -> Array:
    return x @ y


def _sum(attrs: Attributes, shape: Shape, x: Array) -> Array:
    return np.broadcast_to(x.sum(attrs["axis"], keepdims=True), shape)


def _softmax(attrs: Attributes, shape: Shape, x: Array) -> Array:
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def _taps(x: Array, size: Sequence[int], attrs: Attributes, shape: Shape) -> Iterator[tuple[Array, Array]]:
    """Yield, for each position in the window, the value that every window finds there and whether it is inside `x`."""
    steps = list(zip(shape[2:], attrs["strides"], attrs["paddings"], attrs.get("dilations", (1, 1)), strict=True))
    for tap in product(*map(range, size)):
        rows, columns = (
            np.arange(count) * stride - padding + offset * dilation
            for offset, (count, stride, padding, dilation) in zip(tap, steps, strict=True)
        )
        inside = np.outer((rows >= 0) & (rows < x.shape[2]), (columns >= 0) & (columns < x.shape[3]))
        yield np.where(inside, x.take(rows, 2, mode="clip").take(columns, 3, mode="clip"), 0), inside


def _convolve(attrs: Attributes, shape: Shape, x: Array, filters: Array, bias: Array) -> Array:
    groups, depth = attrs["groups"], filters.shape[1]
    by_tap = np.moveaxis(filters.reshape(groups, shape[1] // groups, depth, -1), -1, 0).copy()
    total = np.zeros(shape, np.float32)
    for weights, (values, _) in zip(by_tap, _taps(x, filters.shape[2:], attrs, shape), strict=True):
        total += (weights @ values.reshape(shape[0], groups, depth, -1)).reshape(shape)
    return total + bias.reshape(-1, 1, 1)


def _pool(attrs: Attributes, shape: Shape, x: Array) -> Array:
    largest = attrs["pooling_type"] == "max"
    result, count = np.full(shape, -np.inf if largest else 0.0), np.zeros(shape[2:])
    for values, inside in _taps(x, attrs["ksize"], attrs, shape):
        result = np.maximum(result, np.where(inside, values, -np.inf)) if largest else result + values
        count += inside
    return result if largest else result / count


def _pool_with_padding(attrs: Attributes, shape: Shape, x: Array) -> Array:
    return np.mean([values for values, _ in _taps(x, attrs["ksize"], attrs, shape)], axis=0)


def _pad(attrs: Attributes, shape: Shape, x: Array) -> Array:
    left, right, top, bottom = attrs["paddings"]
    mode: Any = attrs["mode"].replace("replicate", "edge")
    return np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)], mode)


def _nearest(attrs: Attributes, shape: Shape, x: Array) -> Array:
    return x.repeat(shape[2] // x.shape[2], axis=2).repeat(shape[3] // x.shape[3], axis=3)


def _bilinear(attrs: Attributes, shape: Shape, x: Array) -> Array:
    for axis in (2, 3):
        before, after = x.shape[axis], shape[axis]
        half = 0.5 if attrs["align_mode"] == 0 else 0
        places = (np.arange(after) + half) * before / after - half
        places = np.linspace(0, before - 1, after) if attrs["align_corners"] else places.clip(0, before - 1)
        low, share = places.astype(int), (places % 1).reshape(-1, *[1] * (3 - axis))
        x = x.take(low, axis) * (1 - share) + x.take(low + 1, axis, mode="clip") * share
    return x


def _drive(
    attrs: Attributes, shape: Shape, x: Array, state: Array, weights: Array, _: Array, bias: Array, __: Array
) -> Array:
    """Return the input's part of the gates. The initial state and its own weights and bias are always zero here."""
    return x @ weights[0, 0].T + bias


def _gates(attrs: Attributes, shape: Shape, driven: Array, hidden: Array, weights: Array) -> Array:
    step = attrs["input_axis"]
    own = driven[:, attrs["batch"] - 1 - step if attrs["reverse"] else step]
    return own + hidden @ weights[0, 0].T if step else own


def _cell(attrs: Attributes, shape: Shape, gates: Array, cell: Array) -> Array:
    admit, keep, news, _ = np.split(gates, 4, axis=-1)
    return _sigmoid(keep) * cell + _sigmoid(admit) * np.tanh(news)


def _hidden(attrs: Attributes, shape: Shape, gates: Array, cell: Array) -> Array:
    return _sigmoid(gates[..., -attrs["hidden_size"] :]) * np.tanh(_cell(attrs, shape, gates, cell))


def _decode_boxes(attrs: Attributes, shape: Shape, priors: Array, variances: Array, offsets: Array) -> Array:
    size, moves = priors[..., 2:] - priors[..., :2], variances * offsets
    centre = priors[..., :2] + size / 2 + size * moves[..., :2]
    half = size * np.exp(moves[..., 2:]) / 2
    return np.concatenate([centre - half, centre + half], axis=-1)


def _connect(attrs: Attributes, shape: Shape, *parts: Array) -> Array:
    joined = np.concatenate([part.ravel() for part in parts])
    return np.pad(joined, (0, prod(shape) - joined.size))


_OTHERS: dict[str, Callable[..., Array]] = {
    "reshape2": _reshape,
    "transpose2": _transpose,
    "concat": lambda attrs, shape, *parts: np.concatenate(parts, attrs["axis"]),
    "connect": _connect,
    "pad3d": _pad,
    "matmul_v2": _matmul,
    "reduce_sum": _sum,
    "softmax": _softmax,
    "conv2d": _convolve,
    "pool2d": _pool,
    "pool2d_avg": _pool_with_padding,
    "nearest_interp": _nearest,
    "bilinear_interp": _bilinear,
    "rnn_origin": _drive,
    "rnn_matmul": _gates,
    "rnn_cell": _cell,
    "rnn_hidden": _hidden,
    "box_coder": _decode_boxes,
}


def texture_of(shape: Shape, side: int = SIDE) -> tuple[int, int]:
    """Return the height and the width of a tensor's texture. The runtime fails if one is longer than `side`."""
    n, c, h, w = in_four(shape)
    if max(n * h, c * w) <= side:
        return n * h, c * w
    least, second, third, most = sorted((n, c, h, w))
    height, width = second * third, least * most
    if max(height, width) <= side:
        return height, width
    short, long = sorted((height, width))
    folds = next((count for count in range(-(-long // side), side + 1) if long % count == 0), long)
    return long // folds, short * folds


def widest_matrix(size: int) -> Shape:
    width = next(width for width in range(SIDE, 0, -1) if size % width == 0)
    return size // width, width
