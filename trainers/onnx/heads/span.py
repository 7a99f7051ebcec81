"""The span head's probabilities inside the graph."""

import onnx_ir as ir

from trainers.models.heads.span import BEGINNING_PRIOR, INSIDE_PRIOR, KEY_SIZE, SpanHead
from trainers.onnx.graph import FLOAT, INT64, TOKENS, Graph


def add_span(graph: Graph, head: SpanHead, states: ir.Value) -> None:
    """What `SpanHead.decode` computes, for any batch and length."""
    units = graph.op("Cast", graph.input("unit_mask", INT64, TOKENS), to=FLOAT)
    logits = graph.op("Transpose", graph.linear("head", states), perm=[0, 2, 1])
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
