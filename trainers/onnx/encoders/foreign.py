"""An encoder that is not built in, by torch's exporter."""

from collections.abc import Collection

import onnx_ir as ir

from trainers.models.encoders.foreign import ForeignEncoder
from trainers.models.heads.head import Head
from trainers.onnx import int8
from trainers.onnx.files import without_notes
from trainers.onnx.graph import OPSET, TOKENS, Graph, token_inputs
from trainers.utils.arrays import Arrays
from trainers.utils.errors import RunError
from trainers.utils.quiet import hushed_libraries


def build(spec: ForeignEncoder, weights: Arrays, head: Head) -> tuple[Graph, ir.Value]:
    exported = _export(spec, weights, token_inputs(head.reads_pairs)).graph
    for each in exported.inputs:
        each.shape = ir.Shape(TOKENS)
    return Graph(weights, exported), exported.outputs.pop()


def _export(spec: ForeignEncoder, weights: Arrays, inputs: list[str]) -> ir.Model:
    """A graph from `inputs` to the last hidden states, for any batch and length."""
    import torch

    from trainers.models.pretrained.foreign import ForeignNetwork
    from trainers.utils.torch_fp32 import full_fp32

    network = ForeignNetwork(spec).eval()
    network.load_state_dict({key: torch.tensor(weights[f"encoder.{key}"]) for key in network.state_dict()})
    example = tuple(torch.ones(2, 7, dtype=torch.int64) for _ in inputs)
    example[1][1, 4:] = 0  # an all-ones mask lets a model take a path that ignores it
    axes = [{0: "batch", 1: "length"}] * len(inputs)
    try:
        with hushed_libraries(), full_fp32():
            program = torch.onnx.export(
                network,
                example,
                input_names=inputs,
                dynamic_shapes=tuple(axes),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise RunError(f"torch cannot export a {spec.name} encoder: {error.__cause__}") from error
    assert program is not None
    return without_notes(program.model)


def to_int8(model: ir.Model, spec: ForeignEncoder, keep: Collection[str]) -> None:
    int8.to_int8(model, keep)
