"""Inspects an ONNX model that was made elsewhere: finds inputs to run it on, and the sizes of its attention."""

import math
import zipfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx_ir as ir

from trainers.utils.arrays import Array, Arrays
from trainers.utils.errors import InputError

_PRODUCTS = ("MatMul", "Gemm", "FusedMatMul")


def read_inputs(path: Path, model: ir.Model) -> Arrays:
    try:
        with np.load(path, allow_pickle=False) as archive:
            given = dict(archive)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"--inputs {path} is not a readable .npz file: {error}") from None
    names = [str(value.name) for value in model.graph.inputs]
    if set(given) != set(names):
        raise InputError(f"--inputs {path} holds {', '.join(given)}, but the model takes {', '.join(names)}.")
    try:
        return {
            str(each.name): given[str(each.name)].astype(_dtype(each), casting="same_kind")
            for each in model.graph.inputs
        }
    except TypeError as error:
        raise InputError(f"--inputs {path} does not fit the types of the model's inputs: {error}") from None


def generate_inputs(model: ir.Model, rows: int, length: int) -> Arrays:
    """Return test inputs, each filled as its name and type suggest. Dynamic axes get the given sizes.

    Fusions can get masks wrong, so the last row is padded on the right, and the first of three on the left.
    """
    random = np.random.default_rng([rows, length])
    shapes = {value: _shape(value, rows, length) for value in model.graph.inputs}
    length = next((shape[1] for shape in shapes.values() if len(shape) > 1), length)

    def fill(value: ir.Value, shape: tuple[int, ...]) -> Array:
        name, kind = str(value.name).lower(), _dtype(value)
        if "mask" in name:
            mask = np.ones(shape, bool)
            if len(shape) > 1:
                mask[-1, ..., math.ceil(shape[-1] * 0.75) :] = False
                mask[0, ..., : shape[-1] // 4] = shape[0] < 3
            return ~mask if "pad" in name else mask
        if kind.kind == "f":
            return random.normal(size=shape)
        if "len" in name:
            return np.full(shape, length)
        if "position" in name and shape:
            return np.broadcast_to(np.arange(shape[-1]), shape)
        is_segment = "type" in name or "seg" in name
        id_count = _rows_looked_up(value) or (1 if is_segment else 2)
        return random.integers(id_count, size=shape)

    return {str(value.name): np.array(fill(value, shape), _dtype(value)) for value, shape in shapes.items()}


def _dtype(value: ir.Value) -> np.dtype[np.generic]:
    if value.dtype is None or value.dtype == ir.DataType.STRING:
        raise InputError(f"The model's input {value.name} is not a tensor of numbers, so the model cannot be checked.")
    return value.dtype.numpy()


def _shape(value: ir.Value, rows: int, length: int) -> tuple[int, ...]:
    def size(axis: int, declared: object) -> int:
        if isinstance(declared, int) and declared >= 0:
            return declared
        name = str(declared).lower()
        return rows if "batch" in name or (axis == 0 and "seq" not in name) else length

    return (rows, length) if value.shape is None else tuple(size(*each) for each in enumerate(value.shape))


def _rows_looked_up(value: ir.Value) -> int | None:
    """Return the number of rows in the embedding table that these ids index, or None if there is none."""
    for node in value.consumers():
        table = node.inputs[0] if node.op_type == "Gather" else None
        if table is not None and table.const_value is not None:
            return table.const_value.shape.numpy()[0]
        if node.op_type in ("Cast", "Reshape", "Identity") and (rows := _rows_looked_up(node.outputs[0])):
            return rows
    return None


def find_attention(model: ir.Model, seen: Arrays) -> tuple[int, int] | None:
    """Return the hidden size and the number of heads of the first attention layer, or None if there is none.

    However it is exported, attention multiplies a softmax by the values, which gives a head's size, and then by a
    matrix of weights, which takes all heads together.
    """
    for node in model.graph:
        if node.op_type.endswith("Attention"):
            shape = seen[str(node.outputs[0].name)].shape
            heads = node.attributes.get_int("num_heads") or node.attributes.get_int("q_num_heads")
            return (shape[1] * shape[3], shape[1]) if len(shape) == 4 else (shape[-1], heads or 1)
        weighing = next(_products_after(node), None) if node.op_type == "Softmax" else None
        if weighing is None or _has_weights(weighing):
            continue
        attended = seen[str(weighing.outputs[0].name)].shape
        if len(attended) == 4:  # [batch, heads, length, head size]
            return attended[1] * attended[3], attended[1]
        for projection in filter(_has_weights, _products_after(weighing)):
            hidden = seen[str(projection.inputs[0] and projection.inputs[0].name)].shape[-1]
            return hidden, hidden // attended[-1]
    return None


def _products_after(node: ir.Node) -> Iterator[ir.Node]:
    """Yield the matrix products that follow a node, nearest first."""
    waiting, met = deque([node]), {node}
    while waiting:
        for later in waiting.popleft().successors():
            if later not in met and later.op_type != "Shape":
                met.add(later)
                waiting.append(later)
                if later.op_type in _PRODUCTS:
                    yield later


def _has_weights(node: ir.Node) -> bool:
    def is_fixed(value: ir.Value | None) -> bool:
        producer = value and value.producer()
        if producer and producer.op_type == "Transpose":
            return is_fixed(producer.inputs[0])
        return bool(value and value.is_initializer())

    return any(map(is_fixed, node.inputs[:2]))
