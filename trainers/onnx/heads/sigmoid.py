"""The sigmoid head."""

import onnx_ir as ir

from trainers.models.heads.sigmoid import SigmoidHead
from trainers.onnx.graph import Graph
from trainers.onnx.heads.pooled import add_probabilities, pooled


def add_sigmoid(graph: Graph, head: SigmoidHead, states: ir.Value) -> None:
    add_probabilities(graph, head, "Sigmoid", pooled(graph, head, states))
