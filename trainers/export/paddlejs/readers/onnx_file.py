"""Reads an ONNX file into a `Program`."""

from functools import partial
from pathlib import Path
from typing import Any

import onnx
from onnx import inliner, numpy_helper, shape_inference

from trainers.export.paddlejs.readers.onnx_rules import rule_for
from trainers.export.paddlejs.readers.program import Declared, Program, Slot, Step
from trainers.utils.errors import InputError

_STANDARD = ("", "ai.onnx")


def read_onnx(path: Path) -> Program:
    try:
        return _program(onnx.load(path, format="protobuf"))
    except Exception as error:  # onnx and protobuf share no base class for theirs
        reason = " ".join(str(error).split())
        raise InputError(f"{path} is damaged, cut short or not an ONNX model: {reason}.") from error


def _program(model: onnx.ModelProto) -> Program:
    opset = next((each.version for each in model.opset_import if each.domain in _STANDARD), None)
    if opset is None:
        raise ValueError("it names no standard operator set")
    graph = shape_inference.infer_shapes(inliner.inline_local_functions(model)).graph
    weights = {weight.name: numpy_helper.to_array(weight) for weight in graph.initializer}
    described = (*graph.value_info, *graph.output, *graph.input)
    return Program(
        inputs={value.name: _type(value) for value in graph.input if value.name not in weights},
        outputs=[value.name for value in graph.output],
        steps=list(map(_step, graph.node)),
        weights=weights,
        shapes={value.name: _shape(value) for value in described if value.type.tensor_type.HasField("shape")},
        rule_for=partial(rule_for, opset),
    )


def _step(node: onnx.NodeProto) -> Step:
    kind = node.op_type if node.domain in _STANDARD else f"{node.domain}.{node.op_type}"
    inputs: dict[Slot, list[str]] = {index: [name] for index, name in enumerate(node.input) if name}
    attrs = {each.name: _plain(onnx.helper.get_attribute_value(each)) for each in node.attribute}
    return Step(kind, inputs, list(node.output), attrs)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _type(value: onnx.ValueInfoProto) -> str:
    kind = value.type.tensor_type.elem_type
    return "float32" if kind == onnx.TensorProto.FLOAT else onnx.TensorProto.DataType.Name(kind).lower()


def _shape(value: onnx.ValueInfoProto) -> Declared:
    return tuple(axis.dim_value if axis.dim_value > 0 else -1 for axis in value.type.tensor_type.shape.dim)
