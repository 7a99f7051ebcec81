"""A short way to write ONNX nodes, and the layers that several graphs share."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from itertools import count
from typing import Any

import numpy as np
import onnx_ir as ir

from trainers.utils.arrays import SHORTEST, Array, Arrays

OPSET = 18
_OTHER_OPSETS = {"ai.onnx.ml": 5}
TOKENS = ("batch", "length")
FLOAT, INT64, BOOL = ir.DataType.FLOAT, ir.DataType.INT64, ir.DataType.BOOL
# Numbers and lists become constants: int64 if they are whole, and otherwise float32.
Operand = ir.Value | Array | float | Sequence[int] | None
Shape = Sequence[int | str]
_CONSTANT_TYPES = {"float64": np.float32, "int32": np.int64}  # NumPy 1 makes whole numbers int32 on Windows


class Graph:
    def __init__(
        self, weights: Arrays, graph: ir.Graph | None = None, outer: "Graph | None" = None, prefix: str = ""
    ) -> None:
        """Start a graph, or add nodes to an existing `graph`. A `prefix` keeps the new nodes' names apart."""
        self._prefix, self._weight_prefix = prefix, ""
        self.weights = weights
        self.graph = ir.Graph([], [], nodes=[], name="model", opset_imports={"": OPSET}) if graph is None else graph
        self._root: Graph = outer._root if outer else self
        self._numbers = count()

    def body(self, name: str) -> "Graph":
        """Return an empty graph for a loop. It may read this graph's values."""
        return Graph(self.weights, ir.Graph([], [], nodes=[], name=name), self)

    def part(self, prefix: str) -> "Graph":
        """Return a view of this graph, in which the weights that begin with `prefix` go by the rest of their names."""
        weights = {name.removeprefix(prefix): each for name, each in self.weights.items() if name.startswith(prefix)}
        part = Graph(weights, self.graph, self)
        part._weight_prefix = prefix
        return part

    def input(self, name: str, kind: ir.DataType, shape: Shape) -> ir.Value:
        self.graph.inputs.append(ir.val(name, kind, shape))
        return self.graph.inputs[-1]

    def output(self, name: str, value: ir.Value, kind: ir.DataType, shape: Shape) -> None:
        value.name, value.type, value.shape = name, ir.TensorType(kind), ir.Shape(shape)
        self.graph.outputs.append(value)

    def constant(self, value: Operand, name: str | None = None) -> ir.Value:
        if isinstance(value, ir.Value):
            return value
        array = np.asarray(value)
        array = array.astype(_CONSTANT_TYPES.get(array.dtype.name, array.dtype), copy=False)
        name = self._weight_prefix + name if name else self._name("constant")
        tensor = ir.tensor(array, name=name)
        constant = ir.val(name, tensor.dtype, array.shape, const_value=tensor)
        self._root.graph.register_initializer(constant)
        return constant

    def weight(self, name: str) -> ir.Value:
        return self.constant(self.weights[name], name)

    def op(self, kind: str, *inputs: Operand, **attributes: Any) -> ir.Value:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, outputs: int, /, *inputs: Operand, **attributes: Any) -> Sequence[ir.Value]:
        """Add a node with several outputs. An operator outside the standard has its domain before its name."""
        domain, _, kind = kind.rpartition(".")
        if domain:
            self._root.graph.opset_imports[domain] = _OTHER_OPSETS.get(domain, 1)
        name = self._name(kind)
        node = ir.node(
            kind,
            [None if each is None else self.constant(each) for each in inputs],
            attributes,
            domain=domain,
            num_outputs=outputs,
            name=name,
        )
        for index, output in enumerate(node.outputs):
            output.name = f"{name}.{index}"
        self.graph.append(node)
        return node.outputs

    def replace(self, old: ir.Value, build: Callable[[], ir.Value]) -> ir.Value:
        """Make the readers of `old` read the result of `build`, which takes its name. `build` may read `old`."""
        readers, new = list(old.uses()), build()
        for node, index in readers:
            node.replace_input_with(index, new)
        self.graph.outputs[:] = [new if output is old else output for output in self.graph.outputs]
        old.name, new.name = new.name, old.name
        new.type, new.shape = copy(old.type), old.shape
        return new

    def linear(self, name: str, values: ir.Value, weights: Arrays | None = None) -> ir.Value:
        weights = weights or self.weights
        product = self.op("MatMul", values, self.constant(weights[f"{name}.weight"].T, f"{name}.weight"))
        if f"{name}.bias" not in weights:
            return product
        return self.op("Add", product, self.constant(weights[f"{name}.bias"], f"{name}.bias"))

    def _name(self, kind: str) -> str:
        return f"{self._prefix}{kind}.{next(self._root._numbers)}"


def token_inputs(segments: bool) -> list[str]:
    return ["input_ids", "attention_mask", *(["token_type_ids"] if segments else [])]


def unit_length(graph: Graph, vectors: ir.Value) -> ir.Value:
    return graph.op("Div", vectors, graph.op("Max", graph.op("ReduceL2", vectors, [1]), SHORTEST))


def activation(graph: Graph, kind: str, values: ir.Value) -> ir.Value:
    if kind in ("relu", "tanh"):
        return graph.op(kind.capitalize(), values)
    if kind == "gelu":
        gate = graph.op("Erf", graph.op("Div", values, math.sqrt(2)))
    else:
        cubic = graph.op("Add", values, graph.op("Mul", graph.op("Pow", values, 3.0), 0.044715))
        gate = graph.op("Tanh", graph.op("Mul", cubic, math.sqrt(2 / math.pi)))
    return graph.op("Mul", graph.op("Mul", values, graph.op("Add", gate, 1.0)), 0.5)


def rotary_positions(graph: Graph, cosines: Array, sines: Array, length: ir.Value) -> Callable[[ir.Value], ir.Value]:
    """Return a function that applies rotary positions along the last axis.

    The cosines and sines come as tables, since runtimes differ in the sine of a large angle.
    """
    halves = [cosines.shape[-1]] * 2
    cosine, sine = (graph.op("Slice", table, [0], length) for table in (cosines, sines))

    def turned(vectors: ir.Value) -> ir.Value:
        real, imaginary = graph.ops("Split", 2, vectors, halves, axis=-1)
        first = graph.op("Sub", graph.op("Mul", real, cosine), graph.op("Mul", imaginary, sine))
        second = graph.op("Add", graph.op("Mul", real, sine), graph.op("Mul", imaginary, cosine))
        return graph.op("Concat", first, second, axis=-1)

    return turned
