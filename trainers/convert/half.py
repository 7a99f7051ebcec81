"""Any transformer in ONNX to fp16: fuse, convert, and compare with the original."""

import logging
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

from trainers.arrays import Arrays
from trainers.convert.attention import find_attention
from trainers.convert.inputs import generate_inputs, read_inputs
from trainers.errors import InputError, RecipeError, RunError
from trainers.export import files
from trainers.export.fp16 import to_fp16
from trainers.export.probing import observe
from trainers.export.session import Session

# The largest difference that passes, as a share of an output's largest value. Sound conversions show about 0.002.
TOLERANCE = 0.02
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
    with _failing_as(InputError, f"{source} is not an ONNX model that onnxruntime can load"):
        stored_in = {source, *files.external_files(source)}
        model, original = files.load(source), Session(source)
    if any(path.exists() and path.samefile(own) for path in (target, files.data_file(target)) for own in stored_in):
        raise InputError(f"{target} would overwrite the model itself. Give another name.")

    # Ranges are taken from the first inputs. The second show that the result holds for others too.
    batches = [read_inputs(inputs, model)] if inputs else [generate_inputs(model, seed) for seed in range(2)]
    whose = f"--inputs {inputs}" if inputs else "generated inputs, so give real ones with --inputs FILE.npz"
    with _failing_as(InputError, f"{source} does not run on {whose}"):
        expected = list(map(original, batches))
    hidden_size, heads = _sizes(model, batches[0], hidden_size, heads)

    with (
        _failing_as(RunError, f"{source} could not be converted, and nothing was written"),
        tempfile.TemporaryDirectory(dir=target.parent, prefix=".converting-") as scratch,
    ):
        before = Counter(node.op_type for node in model.graph)
        model = _fused(model, hidden_size, heads, Path(scratch))
        gained = Counter(node.op_type for node in model.graph) - before
        fusions = {node.op_type: gained[node.op_type] for node in model.graph if _is_fusion(node, gained)}
        to_fp16(model, observe(model, batches[0]))
        written = Path(scratch, "result", target.name)
        written.parent.mkdir()
        files.save(model, written)
        result = Session(written)
        difference = max(_difference(wanted, result(batch)) for wanted, batch in zip(expected, batches, strict=True))
        for file in (files.data_file(written), written):
            if file.exists():
                file.replace(target.with_name(file.name))
    sizes = sum(path.stat().st_size for path in stored_in), files.size_on_disk(target)
    return Conversion(hidden_size, heads, fusions, *sizes, difference, result.inputs, result.outputs)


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
    if model.opset_imports[""] < _LAYER_NORM_OPSET:
        with suppress(RuntimeError):  # it then keeps an operator that only onnxruntime knows in that opset
            model = ir.from_proto(onnx.version_converter.convert_version(ir.to_proto(model), _LAYER_NORM_OPSET))
    files.save(model, scratch / "plain.onnx")
    logging.disable(logging.WARNING)
    try:
        fused = optimizer.optimize_model(str(scratch / "plain.onnx"), "bert", heads, hidden_size, options, opt_level=1)
        fused.save_model_to_file(str(scratch / "fused.onnx"), use_external_data_format=True)
    finally:
        logging.disable(logging.NOTSET)
    return files.load(scratch / "fused.onnx")


def _is_fusion(node: ir.Node, gained: Counter[str]) -> bool:
    return gained[node.op_type] > 0 and bool(node.domain or node.op_type.endswith(("Normalization", "Gelu")))


def _difference(expected: Arrays, actual: Arrays) -> float:
    largest = 0.0
    for name, wanted in expected.items():
        got = actual[name]
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            raise ValueError(f"its output {name} is {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}")
        allowed = TOLERANCE * np.abs(wanted[np.isfinite(wanted)]).max(initial=0) if wanted.dtype.kind == "f" else 0
        differing = got != wanted
        difference = float(np.abs(got[differing].astype(np.float64) - wanted[differing]).max(initial=0))
        if not difference <= allowed:
            raise ValueError(f"its output {name} differs from the original's by {difference:.3g}, above {allowed:.3g}")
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
