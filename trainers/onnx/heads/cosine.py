"""The cosine head."""

import onnx_ir as ir

from trainers.models.heads.cosine import CosineHead
from trainers.onnx.graph import Graph, unit_length
from trainers.onnx.heads.pooled import add_probabilities, pooled


def add_cosine(graph: Graph, head: CosineHead, states: ir.Value) -> None:
    add_probabilities(graph, head, "Softmax", unit_length(graph, pooled(graph, head, states)))
