"""Reads a Paddle inference model of either format, and its weights, into a `Program`."""

from collections.abc import Callable, Mapping
from io import BytesIO
from json import JSONDecodeError
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from trainers.export.paddlejs.readers.paddle_messages import DTYPES, parse
from trainers.export.paddlejs.readers.paddle_pir import read_pir
from trainers.export.paddlejs.readers.paddle_rules import rule_for
from trainers.export.paddlejs.readers.program import Declared, Program, Slot, Step
from trainers.utils.arrays import Array, Arrays
from trainers.utils.errors import InputError

# The order of an operator's results. Any others follow these.
_RESULTS = {
    "rnn": ("Out", "DropoutState", "State"),
    "prior_box": ("Boxes", "Variances"),
    "density_prior_box": ("Boxes", "Variances"),
    "multiclass_nms3": ("Out", "Index", "NmsRoisNum"),
    "box_coder": ("OutputBox",),
}
_MAIN_RESULTS = ("Out", "Output", "Y")
_UNCHANGED = ("MeanOut", "VarianceOut")  # a batch norm's statistics, which only training rewrites


def find_program(folder: Path) -> Path:
    found = sorted([*folder.glob("__model__"), *folder.glob("*.pdmodel")]) or sorted(folder.glob("*.json"))
    if len(found) != 1:
        raise InputError(
            f"--inputDir {folder} must hold one __model__, .pdmodel or .json program, and it holds {len(found)}. "
            "For weights that are combined in one file, give --modelPath and --paramPath."
        )
    return found[0]


def read_paddle(path: Path, weights: Path | None) -> Program:
    """Read a Paddle model. `weights` is the one file of its weights, or the folder of their separate files."""

    def read_weights(shapes: Mapping[str, Declared]) -> Arrays:
        if weights:
            return read_separate(weights, shapes) if weights.is_dir() else read_combined(weights, shapes)
        if shapes:
            raise InputError(
                f"{path} has its weights elsewhere. Give --paramPath too, or --inputDir for separate files."
            )
        return {}

    content = path.read_bytes()
    read = read_pir if path.suffix.lower() == ".json" or content.startswith(b"{") else _read_protobuf
    try:
        program = read(content, read_weights)
    except InputError:
        raise
    except (DecodeError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        place = f" ({error})" if isinstance(error, JSONDecodeError) else ""
        raise InputError(
            f"{path} is damaged, cut short or not a Paddle inference model{place}. Save it again."
        ) from error
    if not (program.inputs and program.outputs):
        raise InputError(f"{path} names no input or no output. Save it by paddle.jit.save or save_inference_model.")
    return program


def _read_protobuf(content: bytes, read_weights: Callable[[Mapping[str, Declared]], Arrays]) -> Program:
    """Read a program in Paddle's protobuf format, `__model__` or `.pdmodel`."""
    block = parse("Program", content).blocks[0]
    tensors = {each.name: each.type.dense.tensor for each in block.variables if each.type.HasField("dense")}
    shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    steps = list(map(_step, block.ops))
    inputs = [step.outputs[0] for step in steps if step.kind == "feed"]
    fetches = sorted((step for step in steps if step.kind == "fetch"), key=lambda step: step.attrs["col"])
    weights = [each.name for each in block.variables if each.persistable and each.name in shapes]
    return Program(
        inputs={name: DTYPES.get(tensors[name].dtype, "an unknown type") for name in inputs},
        outputs=[step.inputs["X"][0] for step in fetches],
        steps=[step for step in steps if step.kind not in ("feed", "fetch")],
        weights=read_weights({name: shapes[name] for name in weights}),
        shapes=shapes,
        rule_for=rule_for,
    )


def _step(op: Any) -> Step:
    inputs: dict[Slot, list[str]] = {slot.name: list(slot.variables) for slot in op.inputs}
    results = {slot.name: list(slot.variables) for slot in op.outputs if slot.name not in _UNCHANGED}
    order = _RESULTS.get(op.kind) or [slot for slot in _MAIN_RESULTS if slot in results]
    outputs = [name for slot in order for name in results.pop(slot, None) or [""]]
    attrs = {}
    for attribute in op.attrs:
        if attribute.variable or attribute.variables:
            inputs[attribute.name] = list(attribute.variables) or [attribute.variable]
        else:
            attrs[attribute.name] = _value(attribute)
    return Step(op.kind, inputs, outputs + [name for names in results.values() for name in names], attrs)


def _value(message: Any) -> Any:
    """Return the one field that is set in an attribute or a scalar. If none is set, the value was an empty list."""
    value: Any = next((value for field, value in message.ListFields() if field.name != "name"), [])
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, int | float):
        return value
    if hasattr(value, "ListFields"):
        return _value(value)
    return [each if isinstance(each, int | float) else _value(each) for each in value]


def read_combined(path: Path, shapes: Mapping[str, Declared]) -> dict[str, Array]:
    """Read the weights from one file, which holds them in the order of their names."""
    stream, weights = BytesIO(path.read_bytes()), {}
    for name in sorted(shapes):
        try:
            weights[name] = _next_tensor(stream, shapes[name])
        except (ValueError, DecodeError) as error:
            raise InputError(
                f"{path} is damaged, or belongs to another model. At the weight {name}: {error}."
            ) from None
    if rest := len(stream.read()):
        raise InputError(f"{path} is damaged, or belongs to another model: {rest:,} bytes follow the last weight.")
    return weights


def read_separate(folder: Path, shapes: Mapping[str, Declared]) -> dict[str, Array]:
    if missing := [name for name in shapes if not (folder / name).is_file()]:
        raise InputError(
            f"{folder} lacks the files of {len(missing)} of the model's {len(shapes)} weights, such as {missing[0]}. "
            "For weights that are combined in one file, give --modelPath and --paramPath."
        )
    return {name: read_combined(folder / name, {name: shape})[name] for name, shape in shapes.items()}


def _next_tensor(stream: BytesIO, declared: Declared) -> Array:
    def take(count: int) -> bytes:
        if count > len(stream.getbuffer()) - stream.tell():
            raise ValueError("the file is cut short")
        return stream.read(count)

    def number(size: int) -> int:
        return int.from_bytes(take(size), "little")

    # Two format versions, with the count of a sequence's offset tables between them.
    if (number(4), number(8), number(4)) != (0, 0, 0):
        raise ValueError("no tensor starts here")
    header = parse("Tensor", take(number(4)))
    if header.dtype not in DTYPES:
        raise ValueError(f"its type, number {header.dtype}, is not known")
    if tuple(header.shape) != declared:
        raise ValueError(f"it is {list(header.shape)}, where the model declares {list(declared)}")
    kind = np.dtype(DTYPES[header.dtype]).newbyteorder("<")
    return np.frombuffer(take(prod(declared) * kind.itemsize), kind).reshape(declared)
