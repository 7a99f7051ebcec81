"""A graph with 8-bit weights, scaled for each output channel."""

import re
from collections.abc import Collection, Iterable
from functools import partial

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import DeduplicateHashedInitializersPass

from trainers.onnx import files
from trainers.onnx.graph import FLOAT, Graph
from trainers.onnx.tensors import array_of, ranges_of, weight_of
from trainers.utils.arrays import Array, Arrays

# Processors without VNNI add two products in 16 bits. 2 x 255 x 64 fits there, and 2 x 255 x 127 does not.
_IN_PRODUCTS = 64
_IN_STORAGE = 127
_FEWEST_ROWS = 8  # restoring the rows of a smaller table, as of segments, would cost time and save no space
_AFTER_NORM = re.compile(r"encoder\.layers\.\d+\.(query_key_value|expand)\.weight")  # in the built-in encoders
_LEAST_PEAK = 1e-2  # a channel that was silent may not stay so


def quantize(weights: Array, axis: int, largest: int) -> tuple[Array, Array]:
    """Return whole numbers, and the scales that restore them. A scale is shared along `axis`."""
    scales = np.abs(weights).max(axis=axis, keepdims=True) / np.float32(largest)
    scales[scales == 0] = 1
    return np.rint(weights / scales).astype(np.int8), scales


def rounded_weights(weights: Array) -> Array:
    return np.multiply(*quantize(weights, 0, _IN_PRODUCTS))


def rounded_activations(values: Array) -> Array:
    """Round the values as the graph does, to 256 levels over the whole tensor."""
    step = (values.max(initial=0) - values.min(initial=0)) / 255 or 1
    return np.rint(values / step) * step


def to_int8(model: ir.Model, keep: Collection[str] = (), *, activations: bool = True) -> None:
    """Convert in place. Without `activations` the weights are only stored in 8 bits, and the arithmetic is fp32."""
    graph = Graph({}, model.graph, prefix="int8.")
    for node in list(model.graph):
        weight = weight_of(node)
        if weight is None or weight.name in keep:
            continue
        matrix = array_of(weight)
        if node.op_type == "MatMul" and activations:
            _replace_product(graph, node, matrix)
        elif node.op_type == "MatMul":
            graph.replace(node.outputs[0], partial(_float_product, graph, node, matrix))
        elif not activations or len(matrix) >= _FEWEST_ROWS:
            graph.replace(node.outputs[0], partial(_look_up, graph, node, matrix))
    files.tidy(model)
    DeduplicateHashedInitializersPass()(model)  # layers may share a matrix, as ALBERT's do


def fuse_attention(model: ir.Model, layers: int, heads: int, keep: Collection[str] = ()) -> None:
    """Make each layer's attention one of onnxruntime's integer operators. It does not find them by itself."""
    graph, weights = Graph({}, model.graph, prefix="fused."), model.graph.initializers
    mask = graph.op("Cast", model.graph.inputs[1], to=ir.DataType.INT32)

    def attention(matrix: ir.Value, bias: ir.Value) -> ir.Value:
        whole, scales = quantize(array_of(matrix), 0, _IN_PRODUCTS)
        values, scale, zero = graph.ops("DynamicQuantizeLinear", 3, matrix.consumers()[0].inputs[0])
        return graph.op("com.microsoft.QAttention", values, whole, bias, scale, scales[0], mask, zero, num_heads=heads)

    for layer in (f"encoder.layers.{index}" for index in range(layers)):
        matrix, bias = (weights[f"{layer}.query_key_value.{part}"] for part in ("weight", "bias"))
        attended = weights[f"{layer}.attention_output.weight"].consumers()[0].inputs[0]
        if attended and (node := attended.producer()) and node.op_type == "Slice":  # of the first token
            attended = node.inputs[0]
        if attended is not None and matrix.name not in keep:
            graph.replace(attended, partial(attention, matrix, bias))
    files.tidy(model)


def smooth(model: ir.Model, batches: Iterable[Arrays]) -> None:
    """Move part of each channel's size into the weights that read it, as in SmoothQuant (Xiao and others, 2023).

    A normalisation's output has a few very large channels, which would leave the others few of the 256 levels.
    """
    graph = Graph({}, model.graph, prefix="smoothed.")
    weights = [value for name, value in model.graph.initializers.items() if _AFTER_NORM.fullmatch(name)]
    products = [weight.consumers()[0] for weight in weights]
    ranges = ranges_of(model, [node.inputs[0] for node in products], batches)
    for weight, node, (lows, highs) in zip(weights, products, ranges, strict=True):
        matrix = array_of(weight)
        peaks = np.maximum(-lows, highs), np.abs(matrix).max(axis=1)
        factors = np.sqrt(np.divide(*(np.maximum(each, _LEAST_PEAK) for each in peaks)))
        node.replace_input_with(0, graph.op("Mul", node.inputs[0], 1 / factors))
        weight.const_value = ir.tensor(matrix * factors[:, None], name=weight.name)
    files.tidy(model)


def calibrate(model: ir.Model, batches: Iterable[Arrays]) -> None:
    """Fix each activation's scale to its range on `batches`. A dynamic scale would depend on the rest of a batch."""
    graph = Graph({}, model.graph, prefix="calibrated.")
    nodes = [node for node in model.graph if node.op_type == "DynamicQuantizeLinear"]
    ranges = ranges_of(model, [node.inputs[0] for node in nodes], batches)
    for node, (lows, highs) in zip(nodes, ranges, strict=True):
        low, high = float(lows.min(initial=0)), float(highs.max(initial=0))  # zero must be one of the levels
        step = (high - low) / 255 or 1.0
        scale, zero = graph.constant(step), graph.constant(np.rint([-low / step]).astype(np.uint8).reshape(()))
        quantized = graph.op("QuantizeLinear", node.inputs[0], scale, zero)
        ir.convenience.replace_all_uses_with(node.outputs, [quantized, scale, zero])
    files.tidy(model)


def _replace_product(graph: Graph, node: ir.Node, weights: Array) -> None:
    """Replace a MatMul and its bias by one integer operator. onnxruntime fuses them only for dynamic scales."""
    whole, scales = quantize(weights, 0, _IN_PRODUCTS)
    result, bias = _with_bias(node.outputs[0], weights.shape[1])

    def product() -> ir.Value:
        values, scale, zero = graph.ops("DynamicQuantizeLinear", 3, node.inputs[0])
        return graph.op("com.microsoft.MatMulIntegerToFloat", values, whole, scale, scales[0], zero, None, bias)

    graph.replace(result, product)


def _with_bias(product: ir.Value, size: int) -> tuple[ir.Value, ir.Value | None]:
    """Return the product with its bias added, and that bias. Without a bias, return the product and None."""
    readers = product.consumers()
    if len(readers) == 1 and readers[0].op_type == "Add":
        bias = readers[0].inputs[1]
        if bias is not None and bias.is_initializer() and array_of(bias).shape == (size,):
            return readers[0].outputs[0], bias
    return product, None


def _float_product(graph: Graph, node: ir.Node, weights: Array) -> ir.Value:
    whole, scales = quantize(weights, 0, _IN_STORAGE)
    return graph.op("MatMul", node.inputs[0], graph.op("Mul", graph.op("Cast", whole, to=FLOAT), scales))


def _look_up(graph: Graph, node: ir.Node, table: Array) -> ir.Value:
    rows, scales = (graph.op("Gather", part, node.inputs[1]) for part in quantize(table, 1, _IN_STORAGE))
    return graph.op("Mul", graph.op("Cast", rows, to=FLOAT), scales)
