"""Lets a post-norm graph compute on its real tokens alone, but for attention, which needs rectangles."""

from functools import partial

import onnx_ir as ir

from trainers.onnx import files
from trainers.onnx.graph import Graph


def skip_padding(model: ir.Model, layers: int, size: int) -> None:
    """In place. Shapes then follow from the mask's values, which onnxruntime allows and some compilers do not."""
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
