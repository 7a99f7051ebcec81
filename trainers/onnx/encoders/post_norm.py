"""The post-norm encoder's part of a graph."""

from collections.abc import Collection
from functools import partial

import onnx_ir as ir

from trainers.models.architecture import Architecture
from trainers.models.encoders.post_norm import PostNormEncoder
from trainers.onnx import files, int8
from trainers.onnx.encoders.transformer import attention, layer_norm, padding_bias, with_spelling
from trainers.onnx.graph import INT64, TOKENS, Graph, activation, token_inputs
from trainers.utils.arrays import Arrays


def build(spec: PostNormEncoder, weights: Arrays, architecture: Architecture) -> tuple[Graph, ir.Value]:
    graph = Graph(weights)
    ids, mask, *segment_ids = (graph.input(name, INT64, TOKENS) for name in token_inputs(architecture.reads_pairs))
    states = _embeddings(graph, spec, ids, segment_ids[0] if segment_ids else None)
    bias = padding_bias(graph, mask)
    for index in range(spec.layers):
        name = f"encoder.layers.{index}"
        attended = attention(graph, graph.linear(f"{name}.query_key_value", states), bias, spec.heads, spec.hidden_size)
        if architecture.reads_first_token_alone and index == spec.layers - 1:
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
    states = with_spelling(graph, states) if spec.spelling else states
    states = _norm(graph, spec, "encoder.embeddings.norm", states)
    return states if spec.embedding_size == spec.hidden_size else graph.linear("encoder.embeddings.projection", states)


def _after_attention(graph: Graph, spec: PostNormEncoder, name: str, states: ir.Value, attended: ir.Value) -> ir.Value:
    change = graph.linear(f"{name}.attention_output", attended)
    states = _norm(graph, spec, f"{name}.attention_norm", graph.op("Add", change, states))
    change = graph.linear(
        f"{name}.contract", activation(graph, spec.activation, graph.linear(f"{name}.expand", states))
    )
    return _norm(graph, spec, f"{name}.output_norm", graph.op("Add", change, states))


def _norm(graph: Graph, spec: PostNormEncoder, name: str, values: ir.Value) -> ir.Value:
    return layer_norm(graph, name, values, spec.norm_epsilon)


def skip_padding(model: ir.Model, layers: int, size: int) -> None:
    """Rewrite the graph in place to compute on real tokens alone, except in attention, which needs rectangles.

    Shapes then follow from the mask's values, which onnxruntime allows and some compilers do not.
    """
    graph, weights = Graph({}, model.graph, prefix="packed."), model.graph.initializers
    mask = model.graph.inputs[1]
    # The first position always stays, so that there is one. Padding gets the state of the real token before it.
    flat = graph.op("Concat", [1], graph.op("Slice", graph.op("Reshape", mask, [-1]), [1], [2**62]), axis=0)
    real = graph.op("NonZero", flat)
    places = graph.op("Reshape", graph.op("Sub", graph.op("CumSum", flat, 0), 1), graph.op("Shape", mask))

    def pack(padded: ir.Value | None) -> ir.Value:
        return graph.op("Gather", graph.op("Reshape", padded, [-1, size]), real)

    def unpack(packed: ir.Value) -> ir.Value:
        return graph.op("Gather", graph.op("Squeeze", packed, [0]), places)

    states = None
    for layer in (f"encoder.layers.{index}" for index in range(layers)):
        projection, first_norm, last_norm = (
            weights[f"{layer}.{part}.weight"].consumers()[0]
            for part in ("attention_output", "attention_norm", "output_norm")
        )
        residual, attended = _producer(first_norm.inputs[0]), projection.inputs[0]
        if _producer(attended).op_type == "Slice":  # a last layer that computes the first token alone
            break
        projection.replace_input_with(0, pack(attended))
        residual.replace_input_with(1, states or pack(residual.inputs[1]))
        states = last_norm.outputs[0]
        graph.replace(states, partial(unpack, states))
    files.tidy(model)


def _producer(value: ir.Value | None) -> ir.Node:
    node = value and value.producer()
    assert node
    return node
