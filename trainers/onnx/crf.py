"""Viterbi decoding and marginals inside the graph.

A scan costs about the same for each of its operators, so they are few. Scores have the tags on their first axis, which
lets them meet the transitions without a reshape, and the sums from both ends of a text are made side by side.
"""

import numpy as np
import onnx_ir as ir

from trainers.models.heads.crf import FORBIDDEN, NO_TAG, CRFParameters
from trainers.onnx.graph import BOOL, FLOAT, INT64, Graph
from trainers.utils.arrays import Array


def decode(graph: Graph, crf: CRFParameters, emissions: ir.Value, mask: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Add what `CRFParameters.decode` computes, for any batch and length, and return the tags and the marginals."""
    # [length, tags, directions, batch]
    emissions = graph.op("Unsqueeze", graph.op("Transpose", emissions, perm=[1, 2, 0]), [2])
    mask = graph.op("Unsqueeze", graph.op("Transpose", mask, perm=[1, 0]), [1, 2])
    kept = graph.op("Cast", mask, to=BOOL)
    tags = graph.op("Where", kept, _best_path(graph, crf, emissions, mask), NO_TAG)
    marginals = graph.op("Where", kept, _marginals(graph, crf, emissions, mask), 0.0)
    return (
        graph.op("Transpose", graph.op("Squeeze", tags, [1, 2]), perm=[1, 0]),
        graph.op("Transpose", graph.op("Squeeze", marginals, [2]), perm=[2, 0, 1]),
    )


def _best_path(graph: Graph, crf: CRFParameters, emissions: ir.Value, mask: ir.Value) -> ir.Value:
    count = len(crf.start)
    best, pointers = _sweep(graph, "viterbi", [crf.start], [crf.transitions], emissions, mask)
    # A position that is passed over points each tag at itself.
    pointers = graph.op("Where", graph.op("Cast", mask, to=BOOL), pointers, np.arange(count)[:, None, None])
    last = graph.op("ArgMax", graph.op("Add", best, crf.end[:, None, None]), axis=0)

    body, single = graph.body("trace"), (1, 1, "batch")
    tag, earlier = body.input("trace.tag", INT64, single), body.input("trace.pointers", INT64, (count, 1, "batch"))
    body.output("trace.earlier_tag", body.op("GatherElements", earlier, tag, axis=0), INT64, single)
    body.output("trace.tags", body.op("Identity", tag), INT64, single)
    backwards = {"scan_input_directions": [1], "scan_output_directions": [1]}
    return graph.ops("Scan", 2, last, pointers, body=body.graph, num_scan_inputs=1, **backwards)[1]


def _marginals(graph: Graph, crf: CRFParameters, emissions: ir.Value, mask: ir.Value) -> ir.Value:
    def reverse(values: ir.Value) -> ir.Value:
        return graph.op("Slice", values, [-1], [np.iinfo(np.int64).min], [0], [-1])

    both_ways = (graph.op("Concat", values, reverse(values), axis=2) for values in (emissions, mask))
    _, sums = _sweep(graph, "sums", [crf.start, crf.end], [crf.transitions, crf.transitions.T], *both_ways)
    forwards, backwards = graph.ops("Split", 2, sums, [1, 1], axis=2)
    # Each direction has counted a position's own emission.
    return graph.op("Softmax", graph.op("Add", forwards, graph.op("Sub", reverse(backwards), emissions)), axis=1)


def _sweep(
    graph: Graph, name: str, starts: list[Array], transitions: list[Array], emissions: ir.Value, mask: ir.Value
) -> tuple[ir.Value, ir.Value]:
    """Scan the positions. Return Viterbi's last scores and its pointers, or the last and all the sums over paths."""
    arrivals = np.stack([each.T for each in transitions], axis=2)[..., None]  # [to, from, directions, 1]
    count, _, directions, _ = arrivals.shape
    # Every path sets out from one tag, and its first emission turns that step's score into the start's.
    # A large correction would cost fp32 its precision, so it is the tag that needs the least: in BIO, O.
    corrections = np.stack(starts, axis=1)[:, None, :, None] - arrivals
    first = np.abs(corrections).max(axis=(0, 2, 3)).argmin()
    origin = np.where(np.arange(count) == first, 0.0, FORBIDDEN)[:, None, None]
    corrected = graph.op("Add", emissions, corrections[:, first])
    emissions = graph.op("Where", graph.op("Equal", graph.op("CumSum", mask, 0), 1), corrected, emissions)

    body, shape = graph.body(name), (count, directions, "batch")
    scores, emission = (body.input(f"{name}.{part}", FLOAT, shape) for part in ("scores", "emission"))
    kept = body.input(f"{name}.kept", BOOL, (1, directions, "batch"))
    candidates = body.op("Add", scores, graph.constant(arrivals, f"crf.{name}.transitions"))
    arrived = body.op("ReduceMax", candidates, [1], keepdims=0)
    if name != "viterbi":  # in onnxruntime, ReduceLogSumExp takes longer than these
        terms = body.op("Exp", body.op("Sub", candidates, body.op("Unsqueeze", arrived, [1])))
        arrived = body.op("Add", arrived, body.op("Log", body.op("ReduceSum", terms, [1], keepdims=0)))
    arrived = body.op("Add", arrived, emission)
    # Unshifted, the scores would grow with the length until fp32 lost the differences that matter.
    scores = body.op("Where", kept, body.op("Sub", arrived, body.op("ReduceMax", arrived, [0])), scores)
    body.output(f"{name}.next", scores, FLOAT, shape)
    if name == "viterbi":
        body.output(f"{name}.each", body.op("ArgMax", candidates, axis=1, keepdims=0), INT64, shape)
    else:
        body.output(f"{name}.each", body.op("Identity", scores), FLOAT, shape)

    inputs = (
        graph.op("Expand", origin, graph.op("Shape", emissions, start=1)),
        emissions,
        graph.op("Cast", mask, to=BOOL),
    )
    last, each = graph.ops("Scan", 2, *inputs, body=body.graph, num_scan_inputs=2)
    return last, each
