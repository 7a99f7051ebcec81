"""Functions of one number."""

from math import inf

import numpy as np

from trainers.export.paddlejs.graph import Tensor, apply, constant, in_stored_shape

_NO_BOUND = 3e38  # exporters write the largest float for a bound that is not there


def activate(kind: str, x: Tensor, **attrs: float) -> Tensor:
    view = in_stored_shape(x)
    return Tensor(
        apply(kind, [view], view.shape, **{name: float(each) for name, each in attrs.items()}).source, x.shape
    )


def scale(x: Tensor, factor: float, bias: float = 0) -> Tensor:
    if (factor, bias) == (1, 0):
        return x
    if x.value is not None:  # lengths are scaled too, and must stay whole
        return constant(np.asarray(x.value * factor + bias).astype(x.value.dtype))
    return activate("scale", x, scale=factor, bias=bias)


def relu(x: Tensor, ceiling: float = inf) -> Tensor:
    return activate("relu", x) if ceiling > _NO_BOUND else activate("relu6", x, threshold=ceiling)


def leaky_relu(x: Tensor, slope: float) -> Tensor:
    if slope > 1:  # the shader takes the larger of x and slope * x, and here the smaller is meant
        return scale(activate("leakyRelu", scale(x, -1), alpha=slope), -1)
    return activate("leakyRelu", x, alpha=slope)


def sigmoid(x: Tensor) -> Tensor:
    return activate("sigmoid", x)


def tanh(x: Tensor) -> Tensor:
    """Return tanh(x). The runtime's own gives NaN from 45 on."""
    return scale(sigmoid(scale(x, 2)), 2, -1)


def hard_sigmoid(x: Tensor, slope: float, offset: float) -> Tensor:
    """Return the hard sigmoid. The runtime's own replaces a slope or an offset of 0 by its default."""
    return relu(scale(x, slope, offset), 1)


def hard_swish(x: Tensor, offset: float = 3, threshold: float = 6, divisor: float = 6) -> Tensor:
    return activate("hard_swish", x, offset=offset, threshold=threshold, scale=divisor)


def exp(x: Tensor) -> Tensor:
    return activate("exp", x)
