"""ModernBERT's part of a graph."""

from collections.abc import Callable, Collection

import onnx_ir as ir

from trainers.models.architecture import Architecture
from trainers.models.encoders.modern_bert import ModernBert
from trainers.models.rotary import rotations
from trainers.onnx import int8
from trainers.onnx.encoders.transformer import UNSEEN, attention, layer_norm, padding_bias, with_spelling
from trainers.onnx.graph import INT64, TOKENS, Graph, activation, rotary_positions, token_inputs
from trainers.utils.arrays import Arrays


def build(spec: ModernBert, weights: Arrays, architecture: Architecture) -> tuple[Graph, ir.Value]:
    def norm(name: str, values: ir.Value) -> ir.Value:
        return layer_norm(graph, name, values, spec.norm_epsilon)

    graph = Graph(weights)
    ids, mask, *_ = [graph.input(name, INT64, TOKENS) for name in token_inputs(architecture.reads_pairs)]
    states = graph.op("Gather", graph.weight("encoder.embeddings.words.weight"), ids)
    states = norm("encoder.embeddings.norm", with_spelling(graph, states) if spec.spelling else states)
    attend = {each: _attention(graph, spec, mask, each) for each in sorted(set(spec.is_global))}
    for index, is_global in enumerate(spec.is_global):
        name = f"encoder.layers.{index}"
        normal = norm(f"{name}.attention_norm", states) if index else states
        attended = attend[is_global](graph.linear(f"{name}.query_key_value", normal))
        if architecture.reads_first_token_alone and index == len(spec.is_global) - 1:
            states, attended = (graph.op("Slice", each, [0], [1], [1]) for each in (states, attended))
        states = graph.op("Add", states, graph.linear(f"{name}.attention_output", attended))
        expanded = graph.linear(f"{name}.expand", norm(f"{name}.feed_forward_norm", states))
        inputs, gates = graph.ops("Split", 2, expanded, [spec.feed_forward_size] * 2, axis=2)
        gated = graph.op("Mul", activation(graph, spec.activation, inputs), gates)
        states = graph.op("Add", states, graph.linear(f"{name}.contract", gated))
    return graph, norm("encoder.final_norm", states)


def to_int8(model: ir.Model, spec: ModernBert, keep: Collection[str]) -> None:
    int8.to_int8(model, keep)


def _attention(graph: Graph, spec: ModernBert, mask: ir.Value, is_global: bool) -> Callable[[ir.Value], ir.Value]:
    (theta, radius), length = spec.attention_of(is_global), graph.op("Shape", mask, start=1)
    cosines, sines = rotations(spec.positions, spec.hidden_size // spec.heads, theta)
    turn, bias = rotary_positions(graph, cosines[:, None], sines[:, None], length), padding_bias(graph, mask)
    if radius is not None:
        positions = graph.op("Range", 0, graph.op("Gather", length, 0), 1)
        distances = graph.op("Abs", graph.op("Sub", graph.op("Unsqueeze", positions, [1]), positions))
        bias = graph.op("Where", graph.op("Greater", distances, radius), UNSEEN, bias)
    return lambda query_key_value: attention(graph, query_key_value, bias, spec.heads, spec.hidden_size, turn)
