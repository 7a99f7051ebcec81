"""The rules that translate each Paddle operator into the graph, under the names of the protobuf format."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import prod

import numpy as np

from trainers.export.paddlejs.graph import Tensor, Unsupported, constant
from trainers.export.paddlejs.operators import activations, arithmetic, layout, recurrent
from trainers.export.paddlejs.readers import paddle_vision_rules
from trainers.export.paddlejs.readers.paddle_messages import DTYPES
from trainers.export.paddlejs.readers.program import Call, Rule

# Most of an operator's attributes are bookkeeping. These are set by optimizers for other runtimes, and do matter.
_FUSIONS = (
    *("fuse_relu", "fuse_brelu", "fuse_activation", "fuse_with_relu", "fuse_relu_before_depthwise_conv"),
    *("fuse_residual_connection", "act_type", "enable_int8", "use_quantizer", "padding_weights"),
    *("fused_reshape_X", "fused_reshape_Y", "fused_reshape_Out"),
)


def rule_for(kind: str) -> Rule | None:
    rule = RULES.get(kind)
    return rule and partial(_plainly, rule)


def _plainly(rule: Rule, call: Call) -> Tensor | Sequence[Tensor | None]:
    for name in _FUSIONS:
        if call.attr(name, None):
            raise Unsupported(f"has {name} set, by an optimizer for another runtime")
    for name in ("data_format", "data_layout"):
        call.choice(name, "NCHW", "NCDHW", "AnyLayout")
    return rule(call)


def _dtype(call: Call, name: str) -> np.dtype[np.generic]:
    return np.dtype(DTYPES.get(call.attr(name), call.attr(name)))


def _fill(call: Call) -> Tensor:
    shape = call.numbers("shape", "ShapeTensor", "ShapeTensorList")
    if like := call.optional("Input"):
        shape[call.attr("output_dim_idx", 0)] = like.shape[call.attr("input_dim_idx", 0)]
    value = call.number("value", "ValueTensor", default=0)
    exact = None if call.optional("ValueTensor") else call.attr("str_value", None)
    return constant(np.full(shape, float(exact or value)).astype(_dtype(call, "dtype")))


def _assign_value(call: Call) -> Tensor:
    forms = (call.attr(f"{kind}values", None) for kind in ("", "fp32_", "int32_", "int64_", "bool_"))
    return constant(np.array(next(filter(None, forms), []), _dtype(call, "dtype")).reshape(call.attr("shape", -1)))


def _flatten_range(call: Call) -> Tensor:
    x = call["X"]
    first, last = x.axis(call.attr("start_axis")), x.axis(call.attr("stop_axis"))
    return layout.reshape(x, (*x.shape[:first], -1, *x.shape[last + 1 :]))


def _unsqueeze(call: Call) -> Tensor:
    """Insert axes one after the other. Unlike in NumPy, each index refers to the shape after the previous one."""
    axes = call.numbers("axes", "AxesTensor", "AxesTensorList")
    return reduce(lambda x, axis: layout.unsqueeze(x, [axis]), axes, call["X"])


def _slice(call: Call) -> Tensor:
    x, axes = call["Input"], call.attr("axes")
    starts = call.numbers("starts", "StartsTensor", "StartsTensorList")
    ends = call.numbers("ends", "EndsTensor", "EndsTensorList")
    strides = call.numbers("strides", "StridesTensor", "StridesTensorList", default=[1] * len(axes))
    if min(strides) < 1:
        raise Unsupported(f"has the stride {min(strides)}")
    for axis, *bounds in zip(axes, starts, ends, strides, strict=True):
        x = layout.take(x, axis, *bounds)
    return layout.squeeze(x, dropped) if (dropped := call.attr("decrease_axis", [])) else x


def _split(call: Call) -> list[Tensor]:
    x, axis, count = call["X"], call.number("axis", "AxisTensor"), call.output_count
    lengths = call.numbers("sections", "SectionsTensorList", default=[]) or [x.shape[axis] // count] * count
    return layout.split(x, axis, [x.shape[axis] - sum(lengths) - 1 if each == -1 else each for each in lengths])


def _pad3d(call: Call) -> Tensor:
    paddings = call.numbers("paddings", "Paddings")
    mode = call.choice("mode", "constant", "reflect", "replicate")
    if value := call.attr("value", 0):
        raise Unsupported(f"pads with {value:g}, and not with 0")
    return layout.pad(call["X"], [(0, 0), (0, 0), *((paddings[at], paddings[at + 1]) for at in (4, 2, 0))], mode)


def _scale(call: Call) -> Tensor:
    factor, bias = call.number("scale", "ScaleTensor"), call.attr("bias", 0)
    if call.attr("bias_after_scale", True):
        return activations.scale(call["X"], factor, bias)
    return activations.scale(activations.scale(call["X"], 1, bias), factor)


def _dropout(call: Call) -> Tensor:
    call.choice("is_test", True)
    rate = call.number("dropout_prob")
    rescaled = call.attr("dropout_implementation", "downgrade_in_infer") == "upscale_in_train"
    return call["X"] if rescaled else activations.scale(call["X"], 1 - rate)


def _prelu(call: Call) -> Tensor:
    x, slopes = call["X"], call["Alpha"]
    mode = call.choice("mode", "all", "channel")
    return arithmetic.prelu(
        x, arithmetic.by_channel(slopes, x.rank) if mode == "channel" else layout.reshape(slopes, ())
    )


def _elementwise(operator: Callable[[Tensor, Tensor], Tensor], call: Call) -> Tensor:
    """Apply an operator to two tensors. `axis` says where in the longer shape the shorter one starts."""
    pair, axis = (call["X"], call["Y"]), call.attr("axis", -1)
    rank = max(each.rank for each in pair)
    ones_after = (0 if axis == -1 or each.rank == rank else rank - axis - each.rank for each in pair)
    return operator(*(layout.reshape(x, x.shape + (1,) * count) for x, count in zip(pair, ones_after, strict=True)))


def _power(call: Call) -> Tensor:
    x = arithmetic.power(call["X"], call.number("exponent", "Y"))
    return layout.reshape(x, (1,) * (call["Y"].rank - x.rank) + x.shape)


def _matmul(flags: tuple[str, str], call: Call) -> Tensor:
    pair = zip((call["X"], call["Y"]), flags, strict=True)
    x, y = (layout.swap(each, -1, -2) if call.attr(flag, False) else each for each, flag in pair)
    return activations.scale(arithmetic.matmul(x, y), call.attr("alpha", 1))


def _mul(call: Call) -> Tensor:
    x = call["X"]
    y = call["Y"]
    kept = call.attr("x_num_col_dims", 1)
    summed = call.attr("y_num_col_dims", 1)
    product = arithmetic.matmul(layout.flatten(x, kept), layout.flatten(y, summed))
    return layout.reshape(product, x.shape[:kept] + y.shape[summed:])


def _fc(call: Call) -> Tensor:
    x, kept, bias = call["Input"], call.attr("in_num_col_dims", 1), call.optional("Bias")
    x = arithmetic.matmul(layout.reshape(x, (*x.shape[:kept], prod(x.shape[kept:]))), call["W"])
    x = arithmetic.add(x, bias) if bias else x
    return activations.relu(x) if call.choice("activation_type", "", "relu") else x


def _reduce(how: str, call: Call) -> Tensor:
    axes = call.numbers("dim", default=[])
    return arithmetic.reduced(
        how, call["X"], [] if call.attr("reduce_all", False) else axes, call.attr("keep_dim", False)
    )


def _batch_norm(call: Call) -> Tensor:
    if not (
        call.attr("use_global_stats", False) or (call.attr("is_test") and not call.attr("trainable_statistics", 0))
    ):
        raise Unsupported("is in training mode")
    mean, variance, gain, bias = map(call.weight, ("Mean", "Variance", "Scale", "Bias"))
    return arithmetic.batch_norm(call["X"], mean, variance, gain, bias, call.attr("epsilon", 1e-5))


def _rnn(call: Call) -> list[Tensor | None]:
    call.choice("mode", "LSTM")
    call.choice("is_test", True)
    for state in call.several("PreState"):
        recurrent.require_zero_state(state)
    # Pairs of matrices for each layer and direction, and then pairs of biases in the same order.
    weights = call.weights("WeightList")
    reverses = (False, True) if call.attr("is_bidirec") else (False,)
    matrices = iter(weights[: len(weights) // 2])
    biases = iter(weights[len(weights) // 2 :])
    if len(weights) != 4 * len(reverses) * call.attr("num_layers"):
        raise Unsupported("has no biases")
    x, runs = call["Input"], []
    for _ in range(call.attr("num_layers")):
        runs += [
            recurrent.lstm(x, next(matrices), next(matrices), next(biases) + next(biases), way) for way in reverses
        ]
        x = layout.concat([run.sequence for run in runs[-len(reverses) :]], -1)
    return [x, None, layout.stack([run.hidden for run in runs], 0), layout.stack([run.cell for run in runs], 0)]


RULES: dict[str, Rule] = {
    **paddle_vision_rules.RULES,
    "fill_constant": _fill,
    "fill_constant_batch_size_like": _fill,
    "assign_value": _assign_value,
    "shape": lambda call: constant(np.array(call["Input"].shape, np.int64)),
    "cast": lambda call: arithmetic.cast(call["X"], _dtype(call, "out_dtype")),
    "assign": lambda call: call["X"],
    "dropout": _dropout,
    "reshape2": lambda call: layout.reshape_keeping_zeros(call["X"], call.numbers("shape", "ShapeTensor", "Shape")),
    "flatten2": lambda call: layout.flatten(call["X"], call.attr("axis", 1)),
    "flatten_contiguous_range": _flatten_range,
    "squeeze2": lambda call: layout.squeeze(call["X"], call.numbers("axes", default=[])),
    "unsqueeze2": _unsqueeze,
    "transpose2": lambda call: layout.transpose(call["X"], call.attr("axis")),
    "concat": lambda call: layout.concat(call.several("X"), call.number("axis", "AxisTensor")),
    "stack": lambda call: layout.stack(call.several("X"), call.attr("axis", 0)),
    "slice": _slice,
    "strided_slice": _slice,
    "split": _split,
    "pad3d": _pad3d,
    "scale": _scale,
    "relu": lambda call: activations.relu(call["X"]),
    "relu6": lambda call: activations.relu(call["X"], call.attr("threshold", 6)),
    "leaky_relu": lambda call: activations.leaky_relu(call["X"], call.attr("alpha")),
    "prelu": _prelu,
    "sigmoid": lambda call: activations.sigmoid(call["X"]),
    "tanh": lambda call: activations.tanh(call["X"]),
    "hard_sigmoid": lambda call: activations.hard_sigmoid(call["X"], call.attr("slope"), call.attr("offset")),
    "hard_swish": lambda call: activations.hard_swish(
        call["X"], call.choice("offset", 3), call.choice("threshold", 6), call.choice("scale", 6)
    ),
    "swish": lambda call: arithmetic.swish(call["X"], call.choice("beta", 1)),
    "silu": lambda call: arithmetic.swish(call["X"]),
    "exp": lambda call: activations.exp(call["X"]),
    "abs": lambda call: activations.leaky_relu(call["X"], -1),
    "sqrt": lambda call: arithmetic.power(call["X"], 0.5),
    "pow": lambda call: arithmetic.power(call["X"], call.number("factor", "FactorTensor")),
    "clip": lambda call: arithmetic.clip(call["X"], call.number("min", "Min"), call.number("max", "Max")),
    "elementwise_add": partial(_elementwise, arithmetic.add),
    "elementwise_sub": partial(_elementwise, arithmetic.subtract),
    "elementwise_mul": partial(_elementwise, arithmetic.multiply),
    "elementwise_div": partial(_elementwise, arithmetic.divide),
    "elementwise_pow": _power,
    "sum": lambda call: reduce(arithmetic.add, call.several("X")),
    "matmul": partial(_matmul, ("transpose_X", "transpose_Y")),
    "matmul_v2": partial(_matmul, ("trans_x", "trans_y")),
    "mul": _mul,
    "fc": _fc,
    "reduce_sum": partial(_reduce, "sum"),
    "reduce_mean": partial(_reduce, "mean"),
    "reduce_max": partial(_reduce, "max"),
    "softmax": lambda call: arithmetic.softmax(call["X"], call.attr("axis", -1)),
    "batch_norm": _batch_norm,
    "rnn": _rnn,
}
