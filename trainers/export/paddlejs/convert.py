"""Converts a Paddle or ONNX model into a folder for Paddle.js."""

import contextlib
import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trainers.export.paddlejs.graph import Graph, Unsupported
from trainers.export.paddlejs.kernels import Shape
from trainers.export.paddlejs.readers.onnx_file import read_onnx
from trainers.export.paddlejs.readers.paddle_file import read_paddle
from trainers.export.paddlejs.readers.program import Program, translate
from trainers.export.paddlejs.writer import MODEL_FILE, Simulation, Written, chunk_file, compare, write
from trainers.inference.session import Session
from trainers.storage.files import sole_writer
from trainers.utils.errors import InputError, RunError


@dataclass(frozen=True)
class Conversion:
    graph: Graph
    written: Written
    largest_difference: float | None  # from onnxruntime, for an ONNX model


def convert_to_paddlejs(
    source: Path, weights: Path | None, folder: Path, *, input_shape: Shape | None, fuse: bool, chunk_kilobytes: int
) -> Conversion:
    """Convert `source` into `folder`. `weights` is a Paddle model's file of weights, or their folder."""
    is_onnx = source.suffix.lower() == ".onnx"
    if is_onnx and weights:
        raise InputError(f"{source} is an ONNX model, which holds its own weights. Leave out --paramPath.")
    try:
        earlier = _earlier_files(folder)
        program = read_onnx(source) if is_onnx else read_paddle(source, weights)
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
    try:
        graph = translate(program, input_shape)
        written = write(graph, fuse, chunk_kilobytes)
    except Unsupported as reason:
        details = str(reason) if "\n" in str(reason) else f" {reason}."
        raise InputError(f"{source} cannot run in Paddle.js, and nothing was written:{details}") from None
    if taken := [name for name in written.files if name not in earlier and os.path.lexists(folder / name)]:
        raise InputError(f"--outputDir {folder} holds a {taken[0]} of no earlier conversion. Move it, or name another.")
    difference = _check_against_onnxruntime(source, program, graph, written) if is_onnx else None
    try:
        _save(written, folder)
    except OSError as error:
        raise RunError(f"Could not write to {folder}: {error.strerror}.") from None
    return Conversion(graph, written, difference)


def _earlier_files(folder: Path) -> list[str]:
    """Return the files of an earlier conversion, the only ones that may be overwritten.

    A PIR program, for example, may be called model.json too.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--outputDir {folder} is a file. Name a folder.")
    if not (folder / MODEL_FILE).exists():
        return []
    content = (folder / MODEL_FILE).read_bytes()
    with contextlib.suppress(ValueError, TypeError, KeyError):
        model = json.loads(content)
        if {"ops", "vars"} <= set(model) and json.dumps(model).encode() == content:  # as `Written` spells it
            return [MODEL_FILE, *(chunk_file(number + 1) for number in range(model["chunkNum"]))]
    raise InputError(
        f"--outputDir {folder} holds a {MODEL_FILE} that is no Paddle.js model from this command. Name another."
    )


def _check_against_onnxruntime(source: Path, program: Program, graph: Graph, written: Written) -> float:
    values = np.random.default_rng(0).random(graph.input_shape, np.float32)
    try:
        outputs = Session(source)(dict.fromkeys(program.inputs, values))
    except Exception as error:  # onnxruntime's share no base class
        reason = " ".join(str(error).split())
        raise InputError(f"{source} does not run in onnxruntime, so it cannot be checked: {reason}") from error
    expected = np.concatenate([outputs[name].ravel() for name in graph.outputs])
    try:
        if any(outputs[name].shape != tensor.shape for name, tensor in graph.outputs.items()):
            raise RunError("the shapes of its outputs differ from onnxruntime's")
        # Rounding grows with the largest output, and a random input may make that anything.
        unit = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        return compare(Simulation(written.files)(values)[: expected.size], expected, unit)
    except RunError as error:
        raise RunError(f"{source} failed its check once converted, and nothing was written: {error}.") from None


def _save(written: Written, folder: Path) -> None:
    """Write the files so that no model.json ever stands beside another model's chunks, which the runtime would load."""
    folder.mkdir(parents=True, exist_ok=True)
    files = written.files
    with sole_writer(folder / MODEL_FILE), tempfile.TemporaryDirectory(dir=folder, prefix=".converting-") as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        for name in _earlier_files(folder):  # anew, since another job may have finished meanwhile
            (folder / name).unlink(missing_ok=True)
        for name in files:
            Path(scratch, name).replace(folder / name)
