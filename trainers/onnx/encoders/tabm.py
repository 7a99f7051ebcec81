"""The ensemble's part of a graph. It keeps to the operators that Paddle.js can be given."""

import onnx_ir as ir

from trainers.models.architecture import Architecture
from trainers.models.encoders.tabm import BIN_HEIGHT, CLIP, FARTHEST, TabM
from trainers.onnx.encoders.mlp import to_int8
from trainers.onnx.graph import FLOAT, Graph
from trainers.utils.arrays import Arrays

__all__ = ["add", "build", "to_int8"]


def build(spec: TabM, weights: Arrays, architecture: Architecture) -> tuple[Graph, ir.Value]:
    graph = Graph(weights)
    return graph, add(graph, spec, graph.input("features", FLOAT, ("batch", spec.width)))


def add(graph: Graph, spec: TabM, features: ir.Value) -> ir.Value:
    parts = [_embed(graph, spec, graph.op("Slice", features, [0], [len(spec.center)], [1]))] if spec.center else []
    for start, end, weight in spec.blocks:
        block = graph.op("Slice", features, [start], [end], [1])
        parts.append(graph.op("MatMul", block, graph.weight(f"{weight}.weight")) if weight else block)
    values = graph.op("Unsqueeze", graph.op("Concat", *parts, axis=1), [1])
    values = graph.op("Mul", values, graph.weight("first.gamma"))
    for index in range(len(spec.hidden_sizes)):
        values = graph.op("Relu", graph.linear(f"hidden.{index}", values))
    return graph.op("ReduceMean", graph.op("Mul", values, graph.weight("last.gamma")), [1], keepdims=0)


def _embed(graph: Graph, spec: TabM, numbers: ir.Value) -> ir.Value:
    constants = spec.constants._asdict()
    center, inverse_scale, lows, slopes, offsets = (graph.constant(value, name) for name, value in constants.items())
    numbers = graph.op("Unsqueeze", graph.op("Transpose", numbers), [2])
    scaled = graph.op("Clip", graph.op("Mul", graph.op("Sub", numbers, center), inverse_scale), -FARTHEST, FARTHEST)
    damping = graph.op("Sqrt", graph.op("Add", graph.op("Mul", graph.op("Mul", scaled, scaled), CLIP**-2), 1.0))
    bins = graph.op("Clip", graph.op("Mul", graph.op("Sub", numbers, lows), slopes), 0.0, BIN_HEIGHT)
    encoded = graph.op("Concat", graph.op("Div", scaled, damping), graph.op("Sub", bins, offsets), axis=2)
    embedded = graph.op("MatMul", encoded, graph.weight("numbers.weight"))
    return graph.op("Flatten", graph.op("Transpose", embedded, perm=[1, 0, 2]))
