"""The post-norm encoder's part of a graph."""

import math
from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from trainers.models.encoders.post_norm import PostNormEncoder
from trainers.models.heads.head import Head
from trainers.onnx import int8
from trainers.onnx.graph import FLOAT, INT64, TOKENS, Graph, activation, token_inputs
from trainers.onnx.packing import skip_padding
from trainers.utils.arrays import Arrays


def build(spec: PostNormEncoder, weights: Arrays, head: Head) -> tuple[Graph, ir.Value]:
    graph = Graph(weights)
    ids, mask, *segment_ids = (graph.input(name, INT64, TOKENS) for name in token_inputs(head.reads_pairs))
    states = _embeddings(graph, spec, ids, segment_ids[0] if segment_ids else None)
    # Finite, so that a row of nothing but padding gives no NaN.
    padding_bias = graph.op("Mul", graph.op("Sub", 1.0, graph.op("Cast", mask, to=FLOAT)), -1e4)
    padding_bias = graph.op("Unsqueeze", padding_bias, [1, 2])
    for index in range(spec.layers):
        name = f"encoder.layers.{index}"
        attended = _attention(graph, spec, graph.linear(f"{name}.query_key_value", states), padding_bias)
        if head.reads_first_token_alone and index == spec.layers - 1:
            states, attended = (graph.op("Slice", each, [0], [1], [1]) for each in (states, attended))
        states = _after_attention(graph, spec, name, states, attended)
    return graph, states


def to_int8(model: ir.Model, spec: PostNormEncoder, keep: Collection[str]) -> None:
    int8.fuse_attention(model, spec.layers, spec.heads, keep)
    skip_padding(model, spec.layers, spec.hidden_size)
    int8.to_int8(model, keep)


def _embeddings(graph: Graph, spec: PostNormEncoder, ids: ir.Value, segment_ids: ir.Value | None) -> ir.Value:
    def look_up(table: str, rows: ir.Value | int) -> ir.Value:
        return graph.op("Gather", graph.weight(f"encoder.embeddings.{table}.weight"), rows)

    length = graph.op("Gather", graph.op("Shape", ids), 1)
    positions = graph.op("Range", spec.first_position, graph.op("Add", length, spec.first_position), 1)
    states = graph.op("Add", look_up("words", ids), look_up("positions", positions))
    if spec.segments:
        states = graph.op("Add", states, look_up("segments", segment_ids if segment_ids and spec.segments > 1 else 0))
    if spec.spelling:
        table = graph.constant(np.pad(graph.weights["spelling"], [(1, 0), (0, 0)]), "spelling.table")
        states = graph.op("Add", states, graph.op("Gather", table, graph.input("spelling", INT64, TOKENS)))
    states = _norm(graph, spec, "encoder.embeddings.norm", states)
    return states if spec.embedding_size == spec.hidden_size else graph.linear("encoder.embeddings.projection", states)


def _after_attention(graph: Graph, spec: PostNormEncoder, name: str, states: ir.Value, attended: ir.Value) -> ir.Value:
    change = graph.linear(f"{name}.attention_output", attended)
    states = _norm(graph, spec, f"{name}.attention_norm", graph.op("Add", change, states))
    change = graph.linear(
        f"{name}.contract", activation(graph, spec.activation, graph.linear(f"{name}.expand", states))
    )
    return _norm(graph, spec, f"{name}.output_norm", graph.op("Add", change, states))


def _attention(graph: Graph, spec: PostNormEncoder, query_key_value: ir.Value, padding_bias: ir.Value) -> ir.Value:
    head_size = spec.hidden_size // spec.heads
    parts = graph.ops("Split", 3, query_key_value, [spec.hidden_size] * 3, axis=2)
    query, key, value = (
        graph.op("Transpose", graph.op("Reshape", part, [0, 0, spec.heads, head_size]), perm=order)
        for part, order in zip(parts, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
    )
    scores = graph.op("Mul", graph.op("MatMul", query, key), 1 / math.sqrt(head_size))
    attended = graph.op("MatMul", graph.op("Softmax", graph.op("Add", scores, padding_bias), axis=-1), value)
    return graph.op("Reshape", graph.op("Transpose", attended, perm=[0, 2, 1, 3]), [0, 0, spec.hidden_size])


def _norm(graph: Graph, spec: PostNormEncoder, name: str, values: ir.Value) -> ir.Value:
    weight, bias = graph.weight(f"{name}.weight"), graph.weight(f"{name}.bias")
    return graph.op("LayerNormalization", values, weight, bias, axis=-1, epsilon=float(spec.norm_epsilon))
