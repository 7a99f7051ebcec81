"""The heads with a logit for each label."""

import onnx_ir as ir

from trainers.models.heads.pooled import PooledHead
from trainers.onnx.graph import FLOAT, Graph, activation


def add_softmax(graph: Graph, head: PooledHead, states: ir.Value) -> None:
    add_probabilities(graph, head, "Softmax", pooled(graph, head, states))


def add_probabilities(graph: Graph, head: PooledHead, operator: str, vectors: ir.Value) -> None:
    logits = graph.linear("head", vectors, head.with_temperature_folded(graph.weights))
    attributes = {"axis": -1} if operator == "Softmax" else {}
    graph.output("probabilities", graph.op(operator, logits, **attributes), FLOAT, ("batch", head.classes))


def pooled(graph: Graph, head: PooledHead, states: ir.Value) -> ir.Value:
    if not head.pool:
        return states
    if head.reads_first_token_alone:
        first = graph.op("Gather", states, 0, axis=1)
        return first if head.pool == "cls" else activation(graph, head.pooler_activation, graph.linear("pooler", first))
    real = graph.op("Unsqueeze", graph.op("Cast", graph.graph.inputs[1], to=FLOAT), [2])
    if head.pool == "max":
        candidates = graph.op("Min", states, graph.op("Where", graph.op("Greater", real, 0.0), 1e4, -1e4))
        return graph.op("ReduceMax", candidates, [1], keepdims=0)
    total, tokens = (graph.op("ReduceSum", each, [1], keepdims=0) for each in (graph.op("Mul", states, real), real))
    return graph.op("Div", total, graph.op("Max", tokens, 1.0))
