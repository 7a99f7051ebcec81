"""Viterbi decoding and marginals inside the graph, as one scan forwards and one back.

The running scores are shifted at every position to keep their largest at zero. Without that they grow with the
length, and fp32 loses the differences that matter.
"""

import onnx_ir as ir

from trainers.export.graph import BOOL, FLOAT, INT64, Graph, Operand
from trainers.models.chain import NO_TAG, Chain


def decode(graph: Graph, chain: Chain, emissions: ir.Value, mask: ir.Value) -> tuple[ir.Value, ir.Value]:
    """What `Chain.decode` computes, for any batch and length."""
    count = len(chain.start)
    transitions = graph.constant(chain.transitions, "crf.transitions")
    end = graph.constant(chain.end, "crf.end_transitions")
    # The scans run along the first axis.
    emissions = graph.op("Transpose", emissions, perm=[1, 0, 2])
    mask = graph.op("Unsqueeze", graph.op("Transpose", mask, perm=[1, 0]), [2])
    kept = graph.op("Cast", mask, to=BOOL)
    first = graph.op("Equal", graph.op("CumSum", mask, 0), 1)
    zeros = graph.op("ConstantOfShape", graph.op("Shape", emissions, start=1))

    body = _forward_step(
        graph.body("forward"), count, graph.constant(chain.start, "crf.start_transitions"), transitions
    )
    best, _, pointers, forwards = graph.ops(
        "Scan", 4, zeros, zeros, emissions, kept, first, body=body, num_scan_inputs=3
    )

    last_tag = graph.op("ArgMax", graph.op("Add", best, end), axis=1)
    inputs = (last_tag, graph.op("Add", zeros, end), emissions, kept, pointers)
    backwards_along = {"scan_input_directions": [1, 1, 1], "scan_output_directions": [1, 1]}
    body = _backward_step(graph.body("backward"), count, transitions)
    _, _, tags, backwards = graph.ops("Scan", 4, *inputs, body=body, num_scan_inputs=3, **backwards_along)

    tags = graph.op("Squeeze", graph.op("Where", kept, tags, NO_TAG), [2])
    marginals = graph.op("Where", kept, graph.op("Softmax", graph.op("Add", forwards, backwards), axis=-1), 0.0)
    return graph.op("Transpose", tags, perm=[1, 0]), graph.op("Transpose", marginals, perm=[1, 0, 2])


def _forward_step(body: Graph, count: int, start: ir.Value, transitions: ir.Value) -> ir.Graph:
    scores, single = ("batch", count), ("batch", 1)
    best, forward, emission = (body.input(f"forward.{name}", FLOAT, scores) for name in ("best", "sum", "emission"))
    kept, first = (body.input(f"forward.{name}", BOOL, single) for name in ("kept", "first"))

    def advance(earlier: ir.Value, arriving: ir.Value) -> ir.Value:
        arrived = body.op("Add", body.op("Where", first, start, arriving), emission)
        return body.op("Where", kept, _shifted(body, arrived), earlier)

    candidates = body.op("Add", body.op("Unsqueeze", best, [2]), transitions)
    summed = _log_sum(body, body.op("Add", body.op("Unsqueeze", forward, [2]), transitions), axis=1)
    forward = advance(forward, summed)
    body.output("forward.next_best", advance(best, body.op("ReduceMax", candidates, [1], keepdims=0)), FLOAT, scores)
    body.output("forward.next_sum", forward, FLOAT, scores)
    body.output("forward.pointers", body.op("ArgMax", candidates, axis=1, keepdims=0), INT64, scores)
    body.output("forward.sums", forward, FLOAT, scores)
    return body.graph


def _backward_step(body: Graph, count: int, transitions: ir.Value) -> ir.Graph:
    scores, single = ("batch", count), ("batch", 1)
    tag = body.input("backward.tag", INT64, single)
    backward, emission = (body.input(f"backward.{name}", FLOAT, scores) for name in ("sum", "emission"))
    kept, pointers = body.input("backward.kept", BOOL, single), body.input("backward.pointers", INT64, scores)

    leaving = body.op("Add", body.op("Unsqueeze", body.op("Add", backward, emission), [1]), transitions)
    earlier_sum = body.op("Where", kept, _shifted(body, _log_sum(body, leaving, axis=2)), backward)
    earlier_tag = body.op("Where", kept, body.op("GatherElements", pointers, tag, axis=1), tag)
    body.output("backward.next_tag", earlier_tag, INT64, single)
    body.output("backward.next_sum", earlier_sum, FLOAT, scores)
    body.output("backward.tags", tag, INT64, single)
    body.output("backward.sums", backward, FLOAT, scores)
    return body.graph


def _shifted(body: Graph, scores: Operand) -> ir.Value:
    return body.op("Sub", scores, body.op("ReduceMax", scores, [1]))


def _log_sum(body: Graph, scores: Operand, axis: int) -> ir.Value:
    return body.op("ReduceLogSumExp", scores, [axis], keepdims=0)
