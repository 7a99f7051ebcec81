"""GlobalPointer's probabilities inside the graph."""

import onnx_ir as ir

from trainers.models.heads.global_pointer import KEY_SIZE, GlobalPointerHead, head_sizes
from trainers.models.rotary import rotations
from trainers.onnx.graph import FLOAT, INT64, TOKENS, Graph
from trainers.onnx.rotary import turning


def add_global_pointer(graph: Graph, head: GlobalPointerHead, states: ir.Value) -> None:
    """What `GlobalPointerHead.decode` computes, for any batch and length."""
    mask, logits = graph.input("unit_mask", INT64, TOKENS), graph.linear("head", states)
    query, key, starts, ends = graph.ops("Split", 4, logits, head_sizes(head.types), axis=2)
    turned = turning(graph, *rotations(head.max_length, KEY_SIZE), graph.op("Shape", mask, start=1))

    def transposed(values: ir.Value) -> ir.Value:
        return graph.op("Transpose", values, perm=[0, 2, 1])

    pairs = graph.op("Div", graph.op("MatMul", turned(query), transposed(turned(key))), KEY_SIZE**0.5)
    scores = graph.op("Add", graph.op("Unsqueeze", pairs, [1]), graph.op("Unsqueeze", transposed(starts), [3]))
    scores = graph.op("Add", scores, graph.op("Unsqueeze", transposed(ends), [2]))
    units = graph.op("Cast", mask, to=FLOAT)
    both = graph.op("Mul", graph.op("Unsqueeze", units, [1, 3]), graph.op("Unsqueeze", units, [1, 2]))
    spans = graph.op("Mul", graph.op("Sigmoid", scores), graph.op("Trilu", both, upper=1))
    graph.output("spans", spans, FLOAT, ("batch", head.types, "length", "length"))
