"""The graph of an encoder that is not built in. torch's exporter writes it."""

import tempfile
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from trainers.models.architecture import Architecture
from trainers.models.encoders.hugging_face import HuggingFaceEncoder
from trainers.onnx import files, int8
from trainers.onnx.graph import OPSET, TOKENS, Graph, token_inputs
from trainers.utils.arrays import Arrays
from trainers.utils.errors import InputError, RunError
from trainers.utils.libraries import hushed_libraries


def build(spec: HuggingFaceEncoder, weights: Arrays, architecture: Architecture) -> tuple[Graph, ir.Value]:
    import torch

    from trainers.models.pretrained.auto_model import HuggingFaceNetwork

    network = HuggingFaceNetwork(spec).eval()
    network.load_state_dict({key: torch.tensor(weights[f"encoder.{key}"]) for key in network.state_dict()})
    exported = _export(network, spec, token_inputs(architecture.reads_pairs)).graph
    return Graph(weights, exported), exported.outputs.pop()


def try_export(architecture: Architecture) -> None:
    """Refuse, before it is trained, an encoder whose export would fail. It is tried with random weights."""
    spec = architecture.encoder
    if not isinstance(spec, HuggingFaceEncoder) or find_spec("torch") is None:  # a job has torch, and tries again
        return
    from trainers.models.pretrained.auto_model import HuggingFaceNetwork

    network, inputs = HuggingFaceNetwork(spec).eval(), token_inputs(architecture.reads_pairs)
    try:
        _compare(_export(network, spec, inputs), network, inputs)
    except Exception as error:  # onnxruntime's errors have no common base
        raise InputError(
            f"This --model, a {spec.name}, cannot be exported. Choose another, or train with --export none. "
            f"The cause: {str(error).strip().splitlines()[0]}"
        ) from error


def _compare(exported: ir.Model, network: Any, inputs: list[str]) -> None:
    """Compare the graph with the network, at a shape that the exporter did not see."""
    import torch

    from trainers.inference.session import Session

    mask = (np.arange(12) < np.array([[12], [9], [5]])).astype(np.int64)
    batch = {"input_ids": mask * np.arange(5, 17), "attention_mask": mask, "token_type_ids": 0 * mask}
    with tempfile.TemporaryDirectory() as folder:
        files.save(exported, path := Path(folder, "model.onnx"))
        (states,) = Session(path)(batch).values()
    with torch.no_grad(), hushed_libraries():
        expected = network(*(torch.from_numpy(batch[name]) for name in inputs)).numpy()
    if states.shape != expected.shape or not np.allclose(states[mask > 0], expected[mask > 0], rtol=1e-2, atol=1e-2):
        raise RunError("its graph does not compute what the model does")


def _export(network: Any, spec: HuggingFaceEncoder, inputs: list[str]) -> ir.Model:
    """Return a graph from `inputs` to the last hidden states, for any batch and length."""
    import torch

    from trainers.utils.torch_fp32 import full_fp32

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
    for each in program.model.graph.inputs:
        each.shape = ir.Shape(TOKENS)
    return files.without_notes(program.model)


def to_int8(model: ir.Model, spec: HuggingFaceEncoder, keep: Collection[str]) -> None:
    int8.to_int8(model, keep)
