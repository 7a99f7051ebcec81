"""Rotary positions inside a graph."""

from collections.abc import Callable

import onnx_ir as ir

from trainers.onnx.graph import Graph
from trainers.utils.arrays import Array


def turning(graph: Graph, cosines: Array, sines: Array, length: ir.Value) -> Callable[[ir.Value], ir.Value]:
    """What turns vectors along their last axis. They come as tables, since runtimes differ in a large angle's sine."""
    halves = [cosines.shape[-1]] * 2
    cosine, sine = (graph.op("Slice", table, [0], length) for table in (cosines, sines))

    def turned(vectors: ir.Value) -> ir.Value:
        real, imaginary = graph.ops("Split", 2, vectors, halves, axis=-1)
        first = graph.op("Sub", graph.op("Mul", real, cosine), graph.op("Mul", imaginary, sine))
        second = graph.op("Add", graph.op("Mul", real, sine), graph.op("Mul", imaginary, cosine))
        return graph.op("Concat", first, second, axis=-1)

    return turned
