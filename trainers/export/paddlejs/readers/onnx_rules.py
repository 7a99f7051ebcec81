"""The rules that translate each ONNX operator into the graph."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import inf

import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype

from trainers.export.paddlejs.graph import Tensor, Unsupported, constant
from trainers.export.paddlejs.operators import activations, arithmetic, images, layout, recurrent
from trainers.export.paddlejs.operators.images import Slide
from trainers.export.paddlejs.readers.program import Call, Rule, fixed
from trainers.utils.arrays import Array

# Attributes that change nothing in what the rules accept.
_HARMLESS = {"momentum", "ratio", "seed", "saturate", "storage_order", "cubic_coeff_a", "extrapolation_value"}


def rule_for(opset: int, kind: str) -> Rule | None:
    rule = _softmax_of_flattened if kind == "Softmax" and opset < 13 else RULES.get(kind)
    return rule and partial(_strictly, rule)


def _strictly(rule: Rule, call: Call) -> Tensor | Sequence[Tensor | None]:
    results = rule(call)
    if unknown := call.unread_attrs - _HARMLESS:
        raise Unsupported(f"has the attribute {min(unknown)}, which cannot be converted")
    return results


def _on_constants(function: Callable[..., Array]) -> Rule:
    """Return a rule for an operator that is supported only on constants, as exporters use to compute shapes."""
    return lambda call: constant(function(*(fixed(tensor, index) for index, tensor in enumerate(call.all()))))


def _constant(call: Call) -> Tensor:
    forms = ("value", "value_float", "value_floats", "value_int", "value_ints")
    return constant(call.attr(next((form for form in forms if form in call.unread_attrs), "value")))


def _reshape(call: Call) -> Tensor:
    reshape = layout.reshape if call.attr("allowzero", 0) else layout.reshape_keeping_zeros
    return reshape(call[0], call.weight(1).tolist())


def _slice(call: Call) -> Tensor:
    x, starts, ends = call[0], call.numbers("starts", 1), call.numbers("ends", 2)
    axes = call.numbers("axes", 3, default=list(range(len(starts))))
    for axis, *bounds in zip(axes, starts, ends, call.numbers("steps", 4, default=[1] * len(axes)), strict=True):
        x = layout.take(x, axis, *bounds)
    return x


def _split(call: Call) -> list[Tensor]:
    x = call[0]
    axis = call.attr("axis", 0)
    count = call.attr("num_outputs", call.output_count)
    longest = -(-x.shape[axis] // count)
    even = [longest] * (count - 1) + [x.shape[axis] - longest * (count - 1)]
    return layout.split(x, axis, call.numbers("split", 1, default=even))


def _pad(call: Call) -> Tensor:
    x = call[0]
    pads = call.numbers("pads", 1)
    mode = call.choice("mode", "constant", "reflect", "edge")
    if value := call.number("value", 2, default=0):
        raise Unsupported(f"pads with {value:g}, and not with 0")
    axes = [x.axis(axis) for axis in call.numbers("axes", 3, default=list(range(x.rank)))]
    margins = dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :], strict=True), strict=True))
    return layout.pad(x, [margins.get(axis, (0, 0)) for axis in range(x.rank)], mode.replace("edge", "replicate"))


def _dropout(call: Call) -> Tensor:
    call.optional(1)
    if call.number("training_mode", 2, default=False):
        raise Unsupported("is in training mode")
    return call[0]


def _gemm(call: Call) -> Tensor:
    x, y = (
        layout.swap(call[slot], 0, 1) if call.attr(f"trans{name}", 0) else call[slot] for slot, name in enumerate("AB")
    )
    product = activations.scale(arithmetic.matmul(x, y), call.attr("alpha", 1))
    bias, share = call.optional(2), call.attr("beta", 1)
    return arithmetic.add(product, activations.scale(bias, share)) if bias else product


def _reduce(how: str, call: Call) -> Tensor:
    axes, keep, idle = (
        call.numbers("axes", 1, default=[]),
        call.attr("keepdims", 1),
        call.attr("noop_with_empty_axes", 0),
    )
    return call[0] if idle and not axes else arithmetic.reduced(how, call[0], axes, bool(keep))


def _softmax_of_flattened(call: Call) -> Tensor:
    return layout.reshape(arithmetic.softmax(layout.flatten(call[0], call.attr("axis", 1)), -1), call[0].shape)


def _batch_norm(call: Call) -> Tensor:
    call.choice("training_mode", 0)
    call.choice("spatial", 1)
    gain, bias, mean, variance = map(call.weight, (1, 2, 3, 4))
    return arithmetic.batch_norm(call[0], mean, variance, gain, bias, call.attr("epsilon", 1e-5))


def _slides(call: Call, size: Sequence[int], *paddings: str) -> list[Slide]:
    count, padding = len(size), call.choice("auto_pad", "NOTSET", "VALID", *paddings)
    strides, dilations = (call.attr(name, [1] * count) for name in ("strides", "dilations"))
    pads = call.attr("pads", [0] * 2 * count)
    slides = [Slide(*each) for each in zip(size, strides, dilations, pads[:count], pads[count:], strict=True)]
    if padding.startswith("SAME"):
        pairs = zip(slides, call[0].shape[2:], strict=True)
        return [slide.padded_to_cover(length, extra_first=padding == "SAME_LOWER") for slide, length in pairs]
    return slides


def _convolve(call: Call) -> Tensor:
    x = call[0]
    filters = call.weight(1)
    groups = call.attr("group", 1)
    bias = call.optional(2)
    size = call.choice("kernel_shape", list(filters.shape[2:]))
    if call.kind == "Conv":
        x = images.convolve(x, filters, _slides(call, size, "SAME_UPPER", "SAME_LOWER"), groups)
    else:
        x = images.convolve_transposed(x, filters, _slides(call, size), groups, call.attr("output_padding", (0, 0)))
    return arithmetic.add(x, arithmetic.by_channel(bias, x.rank)) if bias else x


def _pool(how: str, call: Call) -> Tensor:
    slides = _slides(call, call.attr("kernel_shape"), "SAME_UPPER", "SAME_LOWER")
    return images.pool(how, call[0], slides, bool(call.attr("ceil_mode", 0)), bool(call.attr("count_include_pad", 0)))


def _resize(call: Call) -> Tensor:
    x, mode = call[0], call.choice("mode", "nearest", "linear")
    call.optional(1)  # the region, which only a mode that is refused below reads
    for name, value in {"antialias": 0, "exclude_outside": 0, "keep_aspect_ratio_policy": "stretch"}.items():
        call.choice(name, value)
    factors = call.numbers("scales", 2, default=[])
    sizes = call.numbers("sizes", 3, default=[])
    if sizes[:2] != list(x.shape[:2]) and factors[:2] != [1, 1]:
        raise Unsupported("must keep the batch and the channels, and be of opset 11 or later")
    size = sizes[2:] or images.scaled_size(x, factors[2:])
    rounding = call.attr("nearest_mode", "round_prefer_floor")
    known = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
    coordinates = call.choice("coordinate_transformation_mode", *known).removeprefix("pytorch_")
    if mode == "linear":
        return images.resize_bilinear(x, size, coordinates)
    if (coordinates, rounding.partition("_")[0]) not in (("asymmetric", "floor"), ("half_pixel", "round")):
        raise Unsupported(f"finds the nearest pixel by {coordinates} and {rounding}")
    return images.resize_nearest(x, size)


def _lstm(call: Call) -> list[Tensor]:
    direction = call.choice("direction", "forward", "reverse", "bidirectional")
    reverses = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    call.choice("activations", ["Sigmoid", "Tanh", "Tanh"] * len(reverses))
    call.choice("input_forget", 0)
    call.choice("layout", 0)
    x, size = call[0], call.attr("hidden_size")
    if set(call.numbers("sequence_lens", 4, default=x.shape[0])) != {x.shape[0]}:
        raise Unsupported("has sequences of several lengths")
    for slot in (5, 6):
        recurrent.require_zero_state(call.optional(slot))
    biases = call.weight(3) if call.optional(3) else np.zeros((len(reverses), 8 * size))
    order = np.arange(4 * size).reshape(4, size)[[0, 2, 3, 1]].ravel()  # ONNX has the output gate second
    runs = [
        recurrent.lstm(x, weights[order], hidden[order], bias.reshape(2, -1).sum(axis=0)[order], reverse)
        for weights, hidden, bias, reverse in zip(call.weight(1), call.weight(2), biases, reverses, strict=True)
    ]
    sequences, hiddens, cells = zip(*runs, strict=True)
    return [layout.stack(sequences, 1), layout.stack(hiddens, 0), layout.stack(cells, 0)]


RULES: dict[str, Rule] = {
    "Constant": _constant,
    "ConstantOfShape": lambda call: constant(np.full(call.weight(0), call.attr("value", np.zeros(1, "f")).ravel()[0])),
    "Shape": lambda call: constant(np.array(call[0].shape[call.attr("start", 0) : call.attr("end", None)], np.int64)),
    "Equal": _on_constants(np.equal),
    "Where": _on_constants(np.where),
    "Cast": lambda call: arithmetic.cast(call[0], tensor_dtype_to_np_dtype(call.attr("to"))),
    "Identity": lambda call: call[0],
    "Dropout": _dropout,
    "Reshape": _reshape,
    "Flatten": lambda call: layout.flatten(call[0], call.attr("axis", 1)),
    "Squeeze": lambda call: layout.squeeze(call[0], call.numbers("axes", 1, default=[])),
    "Unsqueeze": lambda call: layout.unsqueeze(call[0], call.numbers("axes", 1)),
    "Transpose": lambda call: layout.transpose(call[0], call.attr("perm", range(call[0].rank)[::-1])),
    "Concat": lambda call: layout.concat(call.all(), call.attr("axis")),
    "Slice": _slice,
    "Split": _split,
    "Gather": lambda call: layout.gather(call[0], call.attr("axis", 0), call[1]),
    "Expand": lambda call: layout.expand(call[0], call.weight(1).tolist()),
    "Pad": _pad,
    "Relu": lambda call: activations.relu(call[0]),
    "LeakyRelu": lambda call: activations.leaky_relu(call[0], call.attr("alpha", 0.01)),
    "PRelu": lambda call: arithmetic.prelu(call[0], call[1]),
    "Sigmoid": lambda call: activations.sigmoid(call[0]),
    "Tanh": lambda call: activations.tanh(call[0]),
    "HardSigmoid": lambda call: activations.hard_sigmoid(call[0], call.attr("alpha", 0.2), call.attr("beta", 0.5)),
    "HardSwish": lambda call: activations.hard_swish(call[0]),
    "Exp": lambda call: activations.exp(call[0]),
    "Neg": lambda call: activations.scale(call[0], -1),
    "Abs": lambda call: activations.leaky_relu(call[0], -1),
    "Sqrt": lambda call: arithmetic.power(call[0], 0.5),
    "Pow": lambda call: arithmetic.power(call[0], call.number("exponent", 1)),
    "Clip": lambda call: arithmetic.clip(
        call[0], call.number("min", 1, default=-inf), call.number("max", 2, default=inf)
    ),
    "Add": lambda call: arithmetic.add(call[0], call[1]),
    "Sum": lambda call: reduce(arithmetic.add, call.all()),
    "Sub": lambda call: arithmetic.subtract(call[0], call[1]),
    "Mul": lambda call: arithmetic.multiply(call[0], call[1]),
    "Div": lambda call: arithmetic.divide(call[0], call[1]),
    "MatMul": lambda call: arithmetic.matmul(call[0], call[1]),
    "Gemm": _gemm,
    "ReduceSum": partial(_reduce, "sum"),
    "ReduceMean": partial(_reduce, "mean"),
    "ReduceMax": partial(_reduce, "max"),
    "Softmax": lambda call: arithmetic.softmax(call[0], call.attr("axis", -1)),
    "BatchNormalization": _batch_norm,
    "Conv": _convolve,
    "ConvTranspose": _convolve,
    "MaxPool": partial(_pool, "max"),
    "AveragePool": partial(_pool, "avg"),
    "GlobalMaxPool": lambda call: images.pool_to("max", call[0], [1] * (call[0].rank - 2)),
    "GlobalAveragePool": lambda call: images.pool_to("avg", call[0], [1] * (call[0].rank - 2)),
    "Resize": _resize,
    "LSTM": _lstm,
}
