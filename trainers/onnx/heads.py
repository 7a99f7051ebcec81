"""Each head's part of a graph. A function here computes what the head's `decode` does, for any batch and length."""

import numpy as np
import onnx_ir as ir

from trainers.inference.session import vectors_among
from trainers.models.familiarity import SMALLEST_RATIO, Familiarity
from trainers.models.heads import global_pointer
from trainers.models.heads.pooled import NORM_EPSILON, Layer, PooledHead
from trainers.models.heads.relations import RelationHead, output_layer
from trainers.models.heads.span import BEGINNING_PRIOR, INSIDE_PRIOR, KEY_SIZE, SpanHead
from trainers.models.heads.tagging import TaggingHead
from trainers.models.rotary import rotations
from trainers.onnx.crf import decode
from trainers.onnx.graph import FLOAT, INT64, TOKENS, Graph, activation, rotary_positions, unit_length

REFERENCES = "familiarity.references"


def add_softmax(graph: Graph, head: PooledHead, states: ir.Value) -> None:
    probabilities = graph.op("Softmax", _pooled_logits(graph, head, states), axis=-1)
    graph.output("probabilities", probabilities, FLOAT, ("batch", head.classes))


def add_sigmoid(graph: Graph, head: PooledHead, states: ir.Value) -> None:
    probabilities = graph.op("Sigmoid", _pooled_logits(graph, head, states))
    graph.output("probabilities", probabilities, FLOAT, ("batch", head.classes))


def _pooled_logits(graph: Graph, head: PooledHead, states: ir.Value) -> ir.Value:
    vectors = _pooled(graph, head, states)
    if head.cosine:
        vectors = unit_length(graph, vectors)
    return graph.linear(head.name, vectors, head.with_temperature_folded(graph.weights))


def _pooled(graph: Graph, head: PooledHead, states: ir.Value) -> ir.Value:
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
    """Return each token's weight in the pooling. It lies between 0 and 1, so that the sum fits fp16."""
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


def add_tagging(graph: Graph, head: TaggingHead, states: ir.Value) -> None:
    mask = graph.input("unit_mask", INT64, TOKENS) if head.mask == "unit_mask" else graph.graph.inputs[1]
    if head.middle_size:
        states = graph.op("Relu", graph.linear("middle", states))
    tags, marginals = decode(graph, head.crf_parameters(graph.weights), graph.linear(head.name, states), mask)
    graph.output("tags", tags, INT64, TOKENS)
    graph.output("marginals", marginals, FLOAT, (*TOKENS, head.num_logits))


def add_span(graph: Graph, head: SpanHead, states: ir.Value) -> None:
    units = graph.op("Cast", graph.input("unit_mask", INT64, TOKENS), to=FLOAT)
    logits = graph.op("Transpose", graph.linear(head.name, states), perm=[0, 2, 1])
    query, key, beginnings, insides, ends = graph.ops("Split", 5, logits, head.parts, axis=1)

    def by_first(values: ir.Value) -> ir.Value:
        return graph.op("Unsqueeze", values, [-1])

    def by_last(values: ir.Value) -> ir.Value:
        return graph.op("Unsqueeze", values, [-2])

    # [batch, 1, first, last]
    units = graph.op("Unsqueeze", units, [1])
    both = graph.op("Trilu", graph.op("Mul", by_first(units), by_last(units)), upper=1)
    is_narrow = graph.op("Less", graph.op("CumSum", both, 3), head.width + 0.5)
    exists = graph.op("Mul", both, graph.op("Cast", is_narrow, to=FLOAT))
    pairs = graph.op("MatMul", graph.op("Transpose", query, perm=[0, 2, 1]), graph.op("Div", key, KEY_SIZE**0.5))
    pairs = graph.op("Unsqueeze", pairs, [1])
    # [batch, types, first, last]. Each sum starts at its own first unit, so a long text costs it no precision.
    steps = graph.op("Mul", graph.op("Trilu", exists, 1, upper=1), by_last(graph.op("Add", insides, INSIDE_PRIOR)))
    scores = graph.op("CumSum", steps, 3)
    for part in (by_first(graph.op("Add", beginnings, BEGINNING_PRIOR)), by_last(ends), pairs):
        scores = graph.op("Add", scores, part)
    spans = graph.op("Mul", graph.op("Sigmoid", scores), exists)
    graph.output("spans", spans, FLOAT, ("batch", head.types, "length", "length"))


def add_global_pointer(graph: Graph, head: global_pointer.GlobalPointerHead, states: ir.Value) -> None:
    mask, logits = graph.input("unit_mask", INT64, TOKENS), graph.linear(head.name, states)
    query, key, starts, ends = graph.ops("Split", 4, logits, global_pointer.head_sizes(head.types), axis=2)
    turned = rotary_positions(
        graph, *rotations(head.max_length, global_pointer.KEY_SIZE), graph.op("Shape", mask, start=1)
    )

    def transposed(values: ir.Value) -> ir.Value:
        return graph.op("Transpose", values, perm=[0, 2, 1])

    pairs = graph.op("Div", graph.op("MatMul", turned(query), transposed(turned(key))), global_pointer.KEY_SIZE**0.5)
    scores = graph.op("Add", graph.op("Unsqueeze", pairs, [1]), graph.op("Unsqueeze", transposed(starts), [3]))
    scores = graph.op("Add", scores, graph.op("Unsqueeze", transposed(ends), [2]))
    units = graph.op("Cast", mask, to=FLOAT)
    both = graph.op("Mul", graph.op("Unsqueeze", units, [1, 3]), graph.op("Unsqueeze", units, [1, 2]))
    spans = graph.op("Mul", graph.op("Sigmoid", scores), graph.op("Trilu", both, upper=1))
    graph.output("spans", spans, FLOAT, ("batch", head.types, "length", "length"))


def add_relations(graph: Graph, head: RelationHead, states: ir.Value) -> None:
    mask = next(each for each in graph.graph.inputs if each.name == "unit_mask")  # the entities' head has added it
    units = graph.op("Unsqueeze", graph.op("Cast", mask, to=FLOAT), [2])
    vectors = graph.op("Mul", graph.linear(head.name, states), units)
    graph.output("relation_vectors", vectors, FLOAT, (*TOKENS, head.num_logits))
    layer = output_layer(graph.weights)
    for_each_row = graph.op("Concat", graph.op("Shape", mask, end=1), [1, 1], axis=0)
    graph.output("relation_weights", graph.op("Expand", layer, for_each_row), FLOAT, ("batch", *layer.shape))


def add_familiarity(graph: Graph, familiarity: Familiarity) -> None:
    """Add the output `familiarity`, from the graph's vectors."""
    name = vectors_among([str(each and each.name) for each in node.inputs] for node in graph.graph)
    vectors, neighbours = ir.convenience.create_value_mapping(graph.graph)[name], familiarity.neighbours
    references = neighbours.scaled(neighbours.references.astype(np.float64))
    # Measured from the references' mean, the squares are smaller, and less of their difference is rounded away.
    center = references.mean(axis=0)
    vectors = graph.op("Sub", unit_length(graph, vectors) if neighbours.by_angle else vectors, center)
    products = graph.op("MatMul", vectors, graph.constant(-2 * (references - center).T, REFERENCES))
    nearest = graph.op(
        "ReduceMin", graph.op("Add", products, np.square(references - center).sum(axis=1)), [1], keepdims=0
    )
    distances = graph.op("Add", nearest, graph.op("ReduceSumSquare", vectors, [1], keepdims=0))
    ratios = graph.op("Max", graph.op("Div", distances, familiarity.median), SMALLEST_RATIO)
    odds = graph.op("Pow", ratios, familiarity.steepness)
    graph.output("familiarity", graph.op("Reciprocal", graph.op("Add", odds, 1.0)), FLOAT, ("batch",))
