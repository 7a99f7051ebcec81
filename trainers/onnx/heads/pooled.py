"""The heads with a logit for each label."""

import onnx_ir as ir

from trainers.models.heads.pooled import NORM_EPSILON, Layer, PooledHead
from trainers.onnx.graph import FLOAT, Graph, activation, unit_length


def add_softmax(graph: Graph, head: PooledHead, states: ir.Value) -> None:
    add_probabilities(graph, head, "Softmax", pooled(graph, head, states))


def add_probabilities(graph: Graph, head: PooledHead, operator: str, vectors: ir.Value) -> None:
    logits = graph.linear("head", vectors, head.with_temperature_folded(graph.weights))
    attributes = {"axis": -1} if operator == "Softmax" else {}
    graph.output("probabilities", graph.op(operator, logits, **attributes), FLOAT, ("batch", head.classes))


def pooled(graph: Graph, head: PooledHead, states: ir.Value) -> ir.Value:
    if not head.pool:
        return states
    parts = [_pool(graph, pooling, states) for pooling in head.poolings]
    vectors = graph.op("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
    if head.pool == "pooler":
        return activation(graph, head.pooler_activation, graph.linear("pooler", vectors))
    for index, layer in enumerate(head.layers):
        vectors = _layer(graph, layer, f"pooler.{index}", vectors)
    return vectors


def _pool(graph: Graph, pooling: str, states: ir.Value) -> ir.Value:
    if pooling in ("cls", "pooler"):
        return graph.op("Gather", states, 0, axis=1)
    weights = graph.op("Unsqueeze", _token_weights(graph, pooling), [2])
    if pooling == "max":
        candidates = graph.op("Min", states, graph.op("Where", graph.op("Greater", weights, 0.0), 1e4, -1e4))
        return graph.op("ReduceMax", candidates, [1], keepdims=0)
    weighted = graph.op("Mul", states, weights)
    total, tokens = (graph.op("ReduceSum", each, [1], keepdims=0) for each in (weighted, weights))
    tokens = graph.op("Max", tokens, 1.0)
    return graph.op("Div", total, graph.op("Sqrt", tokens) if pooling == "sqrt_mean" else tokens)


def _token_weights(graph: Graph, pooling: str) -> ir.Value:
    """From 0 to 1, so that their sum fits fp16."""
    mask = graph.graph.inputs[1]
    if pooling not in ("last", "weighted_mean"):
        return graph.op("Cast", mask, to=FLOAT)
    positions = graph.op("Mul", graph.op("CumSum", mask, 1), mask)
    length = graph.op("Max", graph.op("ReduceSum", mask, [1]), 1)
    if pooling == "last":
        return graph.op("Cast", graph.op("Equal", positions, length), to=FLOAT)
    return graph.op("Div", *(graph.op("Cast", each, to=FLOAT) for each in (positions, length)))


def _layer(graph: Graph, layer: Layer, name: str, vectors: ir.Value) -> ir.Value:
    if layer["kind"] == "normalize":
        return unit_length(graph, vectors)
    if layer["kind"] == "layer_norm":
        scale, shift = graph.weight(f"{name}.weight"), graph.weight(f"{name}.bias")
        return graph.op("LayerNormalization", vectors, scale, shift, epsilon=NORM_EPSILON)
    vectors = graph.linear(name, vectors)
    return activation(graph, layer["activation"], vectors) if layer["activation"] else vectors
