"""Reads a graph's weights, and the tensors that flow through it on given inputs."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from trainers.inference.session import Session
from trainers.onnx import files
from trainers.onnx.graph import Graph
from trainers.utils.arrays import Array, Arrays


def observe(model: ir.Model, batch: Arrays) -> dict[str, Array]:
    """Run the batch, and return every tensor of the main graph by name, with its inputs and weights."""
    graph = model.graph
    values = [value for node in graph for value in node.outputs if value.name and not value.is_graph_output()]
    computed = _session(model, values)(batch)
    weights = {name: array_of(value) for name, value in graph.initializers.items()}
    return {name: value for name, value in {**batch, **weights, **computed}.items() if isinstance(value, np.ndarray)}


def ranges_of(
    model: ir.Model, values: Sequence[ir.Value | None], batches: Iterable[Arrays]
) -> list[tuple[Array, Array]]:
    """Return the lowest and the highest number in each channel, which is the last axis, of each value."""
    if not values:
        return []
    graph = Graph({}, model.graph, prefix="range.")
    rows = [graph.op("Flatten", value, axis=-1) for value in values]
    lows, highs = ([graph.op(kind, each, [0]) for each in rows] for kind in ("ReduceMin", "ReduceMax"))
    outputs = list(map(_session(model, [*lows, *highs]), batches))

    def seen(value: ir.Value) -> Array:
        return np.concatenate([each[value.name or ""] for each in outputs])

    ranges = [(seen(low).min(axis=0), seen(high).max(axis=0)) for low, high in zip(lows, highs, strict=True)]
    files.tidy(model)
    return ranges


def _session(model: ir.Model, more_outputs: Sequence[ir.Value]) -> Session:
    graph, own_outputs = model.graph, list(model.graph.outputs)
    graph.outputs.extend(more_outputs)
    with tempfile.TemporaryDirectory() as folder:
        try:
            files.save(model, Path(folder, "probed.onnx"))
        finally:
            graph.outputs[:] = own_outputs
        return Session(Path(folder, "probed.onnx"), optimize=False)


def array_of(weight: ir.Value) -> Array:
    assert weight.const_value is not None
    return weight.const_value.numpy()


def weight_of(node: ir.Node) -> ir.Value | None:
    """Return the matrix that a MatMul multiplies by, or the table that a Gather looks rows up in, or None."""
    looks_up_rows = node.op_type == "Gather" and node.attributes.get_int("axis", 0) == 0
    weight = node.inputs[1] if node.op_type == "MatMul" else node.inputs[0] if looks_up_rows else None
    tensor = weight.const_value if weight is not None else None
    return weight if tensor is not None and len(tensor.shape) == 2 and tensor.dtype == ir.DataType.FLOAT else None
