"""A graph in half precision, wherever that is safe. Its inputs and outputs keep their types."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from trainers.onnx import files
from trainers.onnx.graph import FLOAT, Graph
from trainers.utils.arrays import Array, Arrays

FLOAT16 = ir.DataType.FLOAT16
# What is not named here stays in fp32: every normalisation and softmax, fused or spelt out, and the CRF's loops.
_PRODUCTS = {"MatMul", "Gemm", "Conv", "ConvTranspose"}
# These gain nothing from fp16, and run in it only to save a cast.
_FOLLOWERS = {
    *("Add", "Mul", "Relu", "Gelu", "BiasGelu", "FastGelu", "Sigmoid", "Tanh", "Gather"),
    *("Reshape", "Transpose", "Split", "Slice", "Concat", "Squeeze", "Unsqueeze", "Flatten"),
}
_LARGEST_WEIGHT = float(np.finfo(np.float16).max)
_LARGEST_ACTIVATION = _LARGEST_WEIGHT / 4  # other inputs may go further than those that were seen
_SMALLEST_NORMAL = float(np.finfo(np.float16).tiny)


def rounded(values: Array) -> Array:
    return values.clip(-_LARGEST_WEIGHT, _LARGEST_WEIGHT).astype(np.float16).astype(np.float32)


def to_fp16(model: ir.Model, seen: Arrays, keep: Collection[str] = ()) -> None:
    """Convert in place. `seen` is what `observe` saw, and `keep` names weights that stay as they are."""
    converter = _Converter(Graph({}, model.graph, prefix="fp16."), seen)
    angles = _computing_angles(model.graph)
    for node in list(model.graph):
        if node not in angles and not any(value is not None and value.name in keep for value in node.inputs):
            converter.convert(node)
    files.tidy(model)


def _computing_angles(graph: ir.Graph) -> set[ir.Node]:
    """Return the nodes that feed a sine or cosine, back to the nearest product.

    They stay in fp32, since fp16 cannot tell the positions of a long text apart.
    """
    found: set[ir.Node] = set()
    for node in reversed(graph):
        readers = (later for later in node.successors() if later.op_type not in (*_PRODUCTS, "Shape"))
        if node.op_type in ("Sin", "Cos") or not found.isdisjoint(readers):
            found.add(node)
    return found


class _Converter:
    def __init__(self, graph: Graph, seen: Arrays) -> None:
        self._graph, self._seen = graph, seen
        self._halves: dict[ir.Value, ir.Value] = {}
        self._computed_in_half: set[ir.Value] = set()

    def convert(self, node: ir.Node) -> None:
        inputs = {
            index: value for index, value in enumerate(node.inputs) if value is not None and self._is_float(value)
        }
        outputs = list(filter(self._is_float, node.outputs))
        if self._suits_half(node, list(inputs.values())) and all(map(self._fits, [*inputs.values(), *outputs])):
            for index, value in inputs.items():
                node.replace_input_with(index, self._half(value))
            for output in outputs:
                self._cast_back(output)
        elif node.domain:
            # A fused operator stays in fp32, but its matrices can be stored in half the space.
            for index, value in inputs.items():
                if value.is_initializer() and self._array(value).ndim > 1 and self._fits(value):
                    node.replace_input_with(index, self._graph.op("Cast", self._half(value), to=FLOAT))

    def _suits_half(self, node: ir.Node, inputs: list[ir.Value]) -> bool:
        if not inputs or node.op_type in _PRODUCTS:
            return bool(inputs)
        activations = [value for value in inputs if not value.is_initializer()]
        squares = node.op_type == "Mul" and len(set(inputs)) == 1  # as a spelt-out normalisation begins
        return node.op_type in _FOLLOWERS and not squares and self._computed_in_half.issuperset(activations)

    def _half(self, value: ir.Value) -> ir.Value:
        if value not in self._halves and value.is_initializer():
            self._halves[value] = self._graph.constant(self._array(value).astype(np.float16), f"{value.name}.fp16")
        elif value not in self._halves:
            self._halves[value] = self._graph.op("Cast", value, to=FLOAT16)
        return self._halves[value]

    def _cast_back(self, half: ir.Value) -> None:
        """Give the readers of this value an fp32 copy under its name. It is dropped if all of them turn to fp16."""
        full = self._graph.replace(half, lambda: self._graph.op("Cast", half, to=FLOAT))
        half.dtype = FLOAT16
        self._halves[full] = half
        self._computed_in_half.add(full)

    def _array(self, value: ir.Value) -> Array:
        return self._seen[value.name or ""]

    def _is_float(self, value: ir.Value) -> bool:
        return value.name in self._seen and self._array(value).dtype == np.float32

    def _fits(self, value: ir.Value) -> bool:
        largest = np.abs(self._array(value)).max(initial=0)
        limit = _LARGEST_WEIGHT if value.is_initializer() else _LARGEST_ACTIVATION
        return bool(largest == 0 or _SMALLEST_NORMAL <= largest <= limit)
