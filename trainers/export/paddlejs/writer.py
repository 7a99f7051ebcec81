"""Writes a graph as the files that the runtime loads, and runs those files in NumPy to check them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from trainers.export.paddlejs import passes
from trainers.export.paddlejs.graph import Graph, Op, Unsupported, in_order
from trainers.export.paddlejs.kernels import compute
from trainers.utils.arrays import Array
from trainers.utils.errors import RunError

MODEL_FILE, INPUT = "model.json", "image"
CHUNK_KILOBYTES = 4096
_MOST_OPERATORS = 4000  # the runtime calls each from the one before, until the stack ends
# The inputs' slots, where they are not X and Y. The last slot takes all the inputs that are left.
_SLOTS = {
    "concat": ("X",),
    "connect": ("X",),
    "conv2d": ("Input", "Filter", "Bias"),
    "box_coder": ("PriorBox", "PriorBoxVar", "TargetBox"),
    "rnn_origin": ("Input", "PreState", "WeightList"),
    "rnn_matmul": ("Input", "PreState", "WeightList"),
}
TOLERANCE = 1e-4  # absolute, plus as much relative


@dataclass(frozen=True)
class Written:
    model: dict[str, Any]
    chunks: list[bytes]

    @property
    def files(self) -> dict[str, bytes]:
        """Return the files' contents, with model.json last.

        Its keys are not sorted, because fusions run in their order.
        """
        chunks = {chunk_file(number): chunk for number, chunk in enumerate(self.chunks, 1)}
        return {**chunks, MODEL_FILE: json.dumps(self.model, allow_nan=False).encode()}


def chunk_file(number: int) -> str:
    return f"chunk_{number}.dat"


def write(graph: Graph, fuse: bool, chunk_kilobytes: int = CHUNK_KILOBYTES) -> Written:
    """Return the files for a graph. The passes change the graph, so it can be written only once."""
    result, keys = passes.join_outputs(graph)
    passes.fold_into_convolutions(result)
    if fuse:
        passes.fuse_activations(result)
    passes.fuse_lone_activations(result)
    ops = in_order([result])
    if len(ops) > _MOST_OPERATORS:
        raise Unsupported(f"it takes {len(ops):,} operators, and the runtime can chain {_MOST_OPERATORS:,}")

    variables = _Variables()
    entries = [_entry(op.kind, list(map(variables.name, op.inputs)), variables.name(op), op.attrs) for op in ops]
    entries.append(_entry("fetch", [variables.name(result)], "fetch", {}))
    weights, size = b"".join(variables.weights), chunk_kilobytes * 1024
    chunks = [weights[start : start + size] for start in range(0, len(weights), size)]
    model = {
        "chunkNum": len(chunks),
        "dataLayout": "nchw",
        "feedShape": dict(zip(("fc", "fh", "fw"), ops[0].shape[1:], strict=True)),
        "gpuOpt": fuse,
        "ops": entries,
        "vars": variables.entries,
    }
    return Written(model | keys, chunks)


class _Variables:
    """Gives the tensors new names, since the runtime gives some endings a meaning. Equal weights are kept once."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []
        self.weights: list[bytes] = []
        self._names: dict[object, str] = {}

    def name(self, source: Op | Array) -> str:
        content = b"" if isinstance(source, Op) else source.astype("<f4").tobytes()
        key, kind = (source, source.kind) if isinstance(source, Op) else ((source.shape, content), "weight")
        if key not in self._names:
            self._names[key] = INPUT if kind == "feed" else f"{kind}.{len(self.entries)}"
            self.entries.append({"name": self._names[key], "shape": list(source.shape), "persistable": bool(content)})
            self.weights.append(content)
        return self._names[key]


def _entry(kind: str, inputs: list[str], output: str, attrs: dict[str, Any]) -> dict[str, Any]:
    inputs = inputs or ["feed"]
    *single, last = _SLOTS.get(kind, ("X", "Y")[: len(inputs)])
    slots = {slot: [name] for slot, name in zip(single, inputs, strict=False)} | {last: inputs[len(single) :]}
    return {"type": kind, "inputs": slots, "outputs": {"Out": [output]}, "attrs": attrs}


class Simulation:
    """Runs the written files in NumPy, as the runtime would load them."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        model = json.loads(files[MODEL_FILE])
        content = b"".join(files[chunk_file(number + 1)] for number in range(model["chunkNum"]))
        self._ops = model["ops"][1:-1]
        self._shapes = {variable["name"]: tuple(variable["shape"]) for variable in model["vars"]}
        self._weights, start = {}, 0
        for name in (variable["name"] for variable in model["vars"] if variable["persistable"]):
            self._weights[name] = np.frombuffer(content, "<f4", prod(self._shapes[name]), start)
            start += self._weights[name].nbytes

    def __call__(self, values: Array) -> Array:
        """Return the values of all outputs in one row, before any `postOps`."""
        known = {**self._weights, INPUT: values}
        for op in self._ops:
            inputs = [known[name].reshape(self._shapes[name]) for names in op["inputs"].values() for name in names]
            (output,) = op["outputs"]["Out"]
            known[output] = compute(op["type"], inputs, op["attrs"], self._shapes[output])
        return known[output].ravel()


def compare(actual: Array, expected: Array, unit: float = 1) -> float:
    """Return the largest difference, or raise if it exceeds the tolerance, whose absolute part is scaled by `unit`."""
    agreeing = np.isclose(actual, expected, rtol=TOLERANCE, atol=TOLERANCE * unit, equal_nan=True)
    counted = np.isfinite(expected) | ~agreeing
    difference = float(np.abs(actual[counted] - expected[counted]).max(initial=0))
    if not agreeing.all():
        raise RunError(f"its answers differ from onnxruntime's by {difference:.3g}")
    return difference
