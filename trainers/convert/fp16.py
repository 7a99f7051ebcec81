"""Converts an ONNX transformer to fp16: it fuses operators, converts weights, and compares with the original."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from trainers.convert.inspection import find_attention, generate_inputs, read_inputs
from trainers.inference.session import Session
from trainers.onnx import files
from trainers.onnx.fp16 import to_fp16
from trainers.onnx.tensors import array_of, observe
from trainers.storage.files import sole_writer
from trainers.utils.arrays import Arrays
from trainers.utils.console import warn
from trainers.utils.errors import InputError, RecipeError, RunError
from trainers.utils.libraries import hushed_libraries

# The largest difference that passes, as a fraction of an output's largest value. Sound conversions show about 0.002.
TOLERANCE = 0.02
_SENTINEL = 1e4  # models fill masked outputs with this or more
_PROBED_SHAPE, _OTHER_SHAPES = (2, 32), ((3, 17), (1, 200))
_LAYER_NORM_OPSET = 17  # the fused normalisation is standard from here on


@dataclass(frozen=True)
class Conversion:
    hidden_size: int
    heads: int
    fusions: dict[str, int]
    bytes_before: int
    bytes_after: int
    largest_difference: float
    inputs: dict[str, dict[str, Any]]
    outputs: dict[str, dict[str, Any]]


def convert_to_fp16(
    source: Path, target: Path, hidden_size: int | None = None, heads: int | None = None, inputs: Path | None = None
) -> Conversion:
    if not source.is_file():
        raise InputError(f"{source} is not a file.")
    if not target.parent.is_dir() or target.is_dir():
        raise InputError(f"{target} cannot be written. Name a file in a folder that exists.")
    with _failing_as(RunError, f"{source} could not be converted, and nothing was written"), sole_writer(target):
        return _convert(source, target, hidden_size, heads, inputs)


def _convert(source: Path, target: Path, hidden_size: int | None, heads: int | None, inputs: Path | None) -> Conversion:
    with _failing_as(InputError, f"{source} is not an ONNX model that onnxruntime can load"):
        stored_in = {source, *files.external_files(source)}
        model, original = files.load(source), Session(source)
    if any(path.exists() and path.samefile(own) for path in (target, files.data_file(target)) for own in stored_in):
        raise InputError(f"{target} would overwrite the model itself. Give another name.")
    earlier = _earlier_files(target)
    if taken := [path for path in (target, files.data_file(target)) if os.path.lexists(path) and path not in earlier]:
        raise InputError(f"{taken[0]} is there already, and is no earlier conversion. Move it, or give another name.")

    batches = [read_inputs(inputs, model) if inputs else generate_inputs(model, *_PROBED_SHAPE)]
    whose = f"--inputs {inputs}" if inputs else "generated inputs, so give real ones with --inputs FILE.npz"
    with _failing_as(InputError, f"{source} does not run on {whose}"):
        expected = [original(batches[0])]
    # Ranges are taken from the first inputs. Others show that the result holds at any shape that the original takes.
    for shape in () if inputs else _OTHER_SHAPES:
        batch = generate_inputs(model, *shape)
        with suppress(Exception):
            expected.append(original(batch))
            batches.append(batch)
    with _failing_as(InputError, f"The sizes of {source} could not be read, so give --hidden-size and --num-heads"):
        hidden_size, heads = _sizes(model, batches[0], hidden_size, heads)

    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".converting-") as scratch:
        before = Counter(node.op_type for node in model.graph)
        model = _fused(model, hidden_size, heads, Path(scratch))
        gained = Counter(node.op_type for node in model.graph) - before
        fusions = {node.op_type: gained[node.op_type] for node in model.graph if _is_fusion(node, gained)}
        to_fp16(model, observe(model, batches[0]))
        _check_fraction(model)
        written = Path(scratch, "result", target.name)
        written.parent.mkdir()
        files.save(model, written)
        result = Session(written)
        difference = max(_difference(wanted, result(batch)) for wanted, batch in zip(expected, batches, strict=True))
        sizes = sum(path.stat().st_size for path in stored_in), files.size_on_disk(written)
        for file in (files.data_file(written), written):
            if file.exists():
                file.replace(target.with_name(file.name))
    return Conversion(hidden_size, heads, fusions, *sizes, difference, result.inputs, result.outputs)


def _earlier_files(target: Path) -> set[Path]:
    """Return the files of an earlier conversion at `target`, which may be overwritten.

    Such a model names the optimizer as its producer, and has the weight names that `to_fp16` gives.
    """
    with suppress(Exception):  # it is absent, or no model
        model = ir.load(target)
        renamed = any(name.endswith(".fp16") for name in model.graph.initializers)
        if renamed and model.producer_name == "onnxruntime.transformers" and not target.is_symlink():
            return {target, *files.external_files(target)}
    return set()


def _sizes(model: ir.Model, batch: Arrays, hidden_size: int | None, heads: int | None) -> tuple[int, int]:
    if not (hidden_size and heads):
        found = find_attention(model, observe(model, batch))
        if found is None:
            raise InputError("No attention layer was found in the graph. Give --hidden-size and --num-heads.")
        hidden_size, heads = hidden_size or found[0], heads or found[1]
    if hidden_size % heads:
        raise InputError(f"--hidden-size must be a multiple of --num-heads, and {hidden_size} is not one of {heads}.")
    return hidden_size, heads


def _fused(model: ir.Model, hidden_size: int, heads: int, scratch: Path) -> ir.Model:
    from onnxruntime.transformers import optimizer
    from onnxruntime.transformers.fusion_options import FusionOptions

    options = FusionOptions("bert")
    options.enable_embed_layer_norm = False  # that fusion changes the inputs' types to int32
    options.use_raw_attention_mask(True)  # otherwise a mask is reduced to a length, which is wrong for left padding
    if model.opset_imports[""] < _LAYER_NORM_OPSET:
        with suppress(Exception):  # if it cannot be raised, onnxruntime still knows that operator
            model = ir.from_proto(onnx.version_converter.convert_version(ir.to_proto(model), _LAYER_NORM_OPSET))
    files.save(model, scratch / "plain.onnx")
    with hushed_libraries():
        fused = optimizer.optimize_model(str(scratch / "plain.onnx"), "bert", heads, hidden_size, options, opt_level=1)
        fused.save_model_to_file(str(scratch / "fused.onnx"), use_external_data_format=True)
    return files.load(scratch / "fused.onnx")


def _is_fusion(node: ir.Node, gained: Counter[str]) -> bool:
    return gained[node.op_type] > 0 and bool(node.domain or node.op_type.endswith(("Normalization", "Gelu")))


def _check_fraction(model: ir.Model) -> None:
    sizes: Counter[ir.DataType] = Counter()
    for graph in model.graphs():
        for weight in graph.initializers.values():
            sizes[weight.dtype or ir.DataType.UNDEFINED] += array_of(weight).size
    why = "Weights that are used inside If or Loop, that are whole numbers or that pass fp16's range stay as they are"
    if not sizes[ir.DataType.FLOAT16]:
        raise ValueError(f"no weight could be converted. {why}.")
    if sizes[ir.DataType.FLOAT16] < sizes.total() / 2:
        warn(f"Only {sizes[ir.DataType.FLOAT16] / sizes.total():.0%} of the weights are in fp16. {why}.")


def _difference(expected: Arrays, actual: Arrays) -> float:
    """Return the largest difference between the floating-point outputs, or raise if the outputs do not agree."""
    largest = 0.0
    for name, wanted in expected.items():
        got = actual[name]
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            raise ValueError(f"its output {name} is {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}")
        if wanted.dtype.kind != "f":
            if (changed := np.count_nonzero(got != wanted)) > TOLERANCE * wanted.size:  # a near tie may flip
                raise ValueError(f"{changed} of the {wanted.size} values of its output {name} differ")
            continue
        ordinary = np.abs(wanted) < _SENTINEL
        difference = float(np.abs(got[ordinary] - wanted[ordinary]).max(initial=0))
        allowed = TOLERANCE * np.abs(wanted[ordinary]).max(initial=0)
        if not (difference <= allowed and np.allclose(got[~ordinary], wanted[~ordinary], TOLERANCE, equal_nan=True)):
            raise ValueError(f"its output {name} differs from the original's by more than {TOLERANCE:.0%}")
        largest = max(largest, difference)
    return largest


@contextmanager
def _failing_as(kind: type[RecipeError], what: str) -> Iterator[None]:
    try:
        yield
    except RecipeError:
        raise
    except Exception as error:  # onnx and onnxruntime share no base class for theirs
        raise kind(f"{what}: {' '.join(str(error).split()) or type(error).__name__}") from error
