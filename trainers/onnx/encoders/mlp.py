"""The MLP's part of a graph."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from trainers.models.architecture import Architecture
from trainers.models.encoders.encoder import Encoder
from trainers.models.encoders.mlp import MLP
from trainers.onnx import int8
from trainers.onnx.graph import FLOAT, Graph
from trainers.utils.arrays import Arrays


def build(spec: MLP, weights: Arrays, architecture: Architecture) -> tuple[Graph, ir.Value]:
    graph = Graph(weights)
    return graph, add(graph, spec, graph.input("features", FLOAT, ("batch", len(spec.mean))))


def add(graph: Graph, spec: MLP, features: ir.Value) -> ir.Value:
    values = graph.op("Sub", features, graph.constant(np.array(spec.mean, np.float32), "mean"))
    values = graph.op("Div", values, graph.constant(np.array(spec.scale, np.float32), "scale"))
    for index in range(len(spec.hidden_sizes)):
        values = graph.op("Relu", graph.linear(f"hidden.{index}", values))
    return values


def to_int8(model: ir.Model, spec: Encoder, keep: Collection[str]) -> None:
    # A table's numbers have no bounds, so no fixed scale would suit its activations.
    int8.to_int8(model, keep, activations=False)
