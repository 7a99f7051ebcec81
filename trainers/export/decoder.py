"""Viterbi decoding and marginals inside the graph, as one scan forwards and one back.

A scan costs about the same for each of its operators, so they are few. Scores are laid out as `[tags, batch]`, which
lets them meet the transitions without a reshape. They are shifted at every position to keep their largest at zero:
otherwise they grow with the length, and fp32 loses the differences that matter.
"""

import numpy as np
import onnx_ir as ir

from trainers.export.graph import BOOL, FLOAT, INT64, Graph
from trainers.models.chain import FORBIDDEN, NO_TAG, Chain

_SINGLE = (1, "batch")


def decode(graph: Graph, chain: Chain, emissions: ir.Value, mask: ir.Value) -> tuple[ir.Value, ir.Value]:
    """What `Chain.decode` computes, for any batch and length. A tag that may start a path must be able to follow 0."""
    count = len(chain.start)
    emissions = graph.op("Transpose", emissions, perm=[1, 2, 0])
    mask = graph.op("Unsqueeze", graph.op("Transpose", mask, perm=[1, 0]), [1])
    kept = graph.op("Cast", mask, to=BOOL)
    zeros = graph.op("ConstantOfShape", graph.op("Shape", emissions, start=1))

    # Every path sets out from tag 0, and its first emission turns that step's score into the start's.
    origin = graph.op("Add", zeros, np.where(np.arange(count) == 0, 0.0, FORBIDDEN)[:, None])
    first = graph.op("Equal", graph.op("CumSum", mask, 0), 1)
    correction = graph.constant((chain.start - chain.transitions[0])[:, None], "crf.start_corrections")
    inputs = (origin, origin, graph.op("Where", first, graph.op("Add", emissions, correction), emissions), kept)
    body = _forward_step(graph.body("forward"), count, graph.constant(chain.transitions.T[..., None], "crf.arrivals"))
    best, _, pointers, forwards = graph.ops("Scan", 4, *inputs, body=body, num_scan_inputs=2)

    end = graph.op("Add", zeros, graph.constant(chain.end[:, None], "crf.end_transitions"))
    last_tag = graph.op("ArgMax", graph.op("Add", best, end), axis=0)
    reverse = {"scan_input_directions": [1, 1, 1], "scan_output_directions": [1, 1]}
    body = _backward_step(
        graph.body("backward"), count, graph.constant(chain.transitions[..., None], "crf.transitions")
    )
    *_, tags, backwards = graph.ops(
        "Scan", 4, last_tag, end, emissions, kept, pointers, body=body, num_scan_inputs=3, **reverse
    )

    tags = graph.op("Squeeze", graph.op("Where", kept, tags, NO_TAG), [1])
    marginals = graph.op("Where", kept, graph.op("Softmax", graph.op("Add", forwards, backwards), axis=1), 0.0)
    return graph.op("Transpose", tags, perm=[1, 0]), graph.op("Transpose", marginals, perm=[2, 0, 1])


def _forward_step(body: Graph, count: int, arrivals: ir.Value) -> ir.Graph:
    scores = (count, "batch")
    best, forward, emission = (body.input(f"forward.{name}", FLOAT, scores) for name in ("best", "sum", "emission"))
    kept = body.input("forward.kept", BOOL, _SINGLE)

    def advance(earlier: ir.Value, candidates: ir.Value, reduction: str) -> ir.Value:
        arrived = body.op("Add", body.op(reduction, candidates, [1], keepdims=0), emission)
        return body.op("Where", kept, _shifted(body, arrived), earlier)

    candidates = body.op("Add", best, arrivals)
    forward = advance(forward, body.op("Add", forward, arrivals), "ReduceLogSumExp")
    body.output("forward.next_best", advance(best, candidates, "ReduceMax"), FLOAT, scores)
    body.output("forward.next_sum", forward, FLOAT, scores)
    body.output("forward.pointers", body.op("ArgMax", candidates, axis=1, keepdims=0), INT64, scores)
    body.output("forward.sums", body.op("Identity", forward), FLOAT, scores)
    return body.graph


def _backward_step(body: Graph, count: int, transitions: ir.Value) -> ir.Graph:
    scores = (count, "batch")
    tag = body.input("backward.tag", INT64, _SINGLE)
    backward, emission = (body.input(f"backward.{name}", FLOAT, scores) for name in ("sum", "emission"))
    kept, pointers = body.input("backward.kept", BOOL, _SINGLE), body.input("backward.pointers", INT64, scores)

    leaving = body.op(
        "ReduceLogSumExp", body.op("Add", body.op("Add", backward, emission), transitions), [1], keepdims=0
    )
    earlier_tag = body.op("GatherElements", pointers, tag, axis=0)
    body.output("backward.next_tag", body.op("Where", kept, earlier_tag, tag), INT64, _SINGLE)
    body.output("backward.next_sum", body.op("Where", kept, _shifted(body, leaving), backward), FLOAT, scores)
    body.output("backward.tags", body.op("Identity", tag), INT64, _SINGLE)
    body.output("backward.sums", body.op("Identity", backward), FLOAT, scores)
    return body.graph


def _shifted(body: Graph, scores: ir.Value) -> ir.Value:
    return body.op("Sub", scores, body.op("ReduceMax", scores, [0]))
