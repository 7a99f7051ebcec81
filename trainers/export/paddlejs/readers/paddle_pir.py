"""Reads Paddle 3's JSON programs. Operators get their names from the protobuf format, so both share the rules."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from trainers.export.paddlejs.readers import paddle_rules
from trainers.export.paddlejs.readers.program import Declared, Program, Rule, Slot, Step
from trainers.utils.arrays import Arrays

_RESIZING = "X OutSize SizeTensor Scale"
_AS_BEFORE = "abs assign cast channel_shuffle exp leaky_relu pow relu relu6 sigmoid silu softmax sqrt stack swish tanh"
# Each operator's older name, and then the slots of its inputs. An input under a dash is ignored.
RESPELT = {
    **{kind: f"{kind} X" for kind in _AS_BEFORE.split()},
    "add": "elementwise_add X Y",
    "subtract": "elementwise_sub X Y",
    "multiply": "elementwise_mul X Y",
    "divide": "elementwise_div X Y",
    "elementwise_pow": "elementwise_pow X Y",
    "add_n": "sum X",
    "matmul": "matmul_v2 X Y",
    "sum": "reduce_sum X dim",
    "mean": "reduce_mean X dim",
    "max": "reduce_max X dim",
    "scale": "scale X scale",
    "clip": "clip X min max",
    "prelu": "prelu X Alpha",
    "hardswish": "hard_swish X",
    "hardsigmoid": "hard_sigmoid X",
    "dropout": "dropout X - dropout_prob",
    "batch_norm_": "batch_norm X Mean Variance Scale Bias",
    "conv2d": "conv2d Input Filter",
    "depthwise_conv2d": "conv2d Input Filter",
    "conv2d_transpose": "conv2d_transpose Input Filter output_size",
    "depthwise_conv2d_transpose": "conv2d_transpose Input Filter output_size",
    "pool2d": "pool2d X ksize",
    "nearest_interp": f"nearest_interp_v2 {_RESIZING}",
    "bilinear_interp": f"bilinear_interp_v2 {_RESIZING}",
    "reshape": "reshape2 X shape",
    "flatten": "flatten_contiguous_range X",
    "squeeze": "squeeze2 X axes",
    "unsqueeze": "unsqueeze2 X axes",
    "transpose": "transpose2 X",
    "concat": "concat X axis",
    "split": "split X sections axis",
    "split_with_num": "split X axis",
    "slice": "slice Input starts ends",
    "strided_slice": "strided_slice Input starts ends strides",
    "pad3d": "pad3d X paddings",
    "shape64": "shape Input",
    "full": "fill_constant",
    "full_with_tensor": "fill_constant value shape",
    "full_int_array": "assign_value",
    "assign_value_": "assign_value -",
    "rnn": "rnn Input PreState WeightList SequenceLength -",
    "prior_box": "prior_box Input Image",
    "box_coder": "box_coder PriorBox PriorBoxVar TargetBox",
    "multiclass_nms3": "multiclass_nms3 BBoxes Scores RoisNum",
}
_REDUCING = {"axis": "dim", "keepdim": "keep_dim"}
_RENAMED_ATTRS = {
    "matmul_v2": {"transpose_x": "trans_x", "transpose_y": "trans_y"},
    "reduce_sum": _REDUCING,
    "reduce_mean": _REDUCING,
    "reduce_max": _REDUCING,
    "leaky_relu": {"negative_slope": "alpha"},
    "pow": {"y": "factor"},
    "cast": {"dtype": "out_dtype"},
    "dropout": {"mode": "dropout_implementation", "p": "dropout_prob"},
    "transpose2": {"perm": "axis"},
    "pad3d": {"pad_value": "value"},
    "assign_value": {"value": "values"},
}


def read_pir(content: bytes, read_weights: Callable[[Mapping[str, Declared]], Arrays]) -> Program:
    reader = _Reader()
    for op in json.loads(content)["program"]["regions"][0]["blocks"][0]["ops"]:
        reader.read(op)
    weights = read_weights({name: reader.shapes[name] for name in reader.weights})
    outputs = [name for _, name in sorted(reader.outputs)]
    return Program(reader.inputs, outputs, reader.steps, weights, reader.shapes, _rule_for)


def _rule_for(kind: str) -> Rule | None:
    return paddle_rules.rule_for(RESPELT[kind].split()[0]) if kind in RESPELT else None


class _Reader:
    """Reads a program's operators. Values are numbered in the file, and one value may be a list of tensors."""

    def __init__(self) -> None:
        self.inputs: dict[str, str] = {}
        self.outputs: list[tuple[int, str]] = []
        self.steps: list[Step] = []
        self.weights: list[str] = []
        self.shapes: dict[str, Declared] = {}
        self._names: dict[int, list[str]] = {0: []}  # 0 is an optional input that was left out

    def read(self, op: dict[str, Any]) -> None:
        if op["#"] == "p":
            self._define(op["O"], name := op["A"][3])
            if op.get("OA", [True])[0]:  # whether it is saved
                self.weights.append(name)
            return
        kind, inputs = op["#"].partition(".")[2], [self._names[value["%"]] for value in op["I"]]
        attrs = {attribute["N"]: _value(attribute["AT"]) for attribute in op["A"]}
        if op["#"] == "0.combine":
            self._names[op["O"][0]["%"]] = [name for names in inputs for name in names]
        elif op["#"] == "0.split":
            self._names |= {value["%"]: [name] for value, name in zip(op["O"], inputs[0], strict=True)}
        elif op["#"] == "0.slice":
            self._names[op["O"][0]["%"]] = [inputs[0][attrs["index"]]]
        elif kind in ("data", "feed"):
            self._define(op["O"][0], attrs["name"])
            self.inputs[attrs["name"]] = attrs.get("dtype", "float32")
        elif kind == "fetch":
            self.steps.append(Step("assign", {"X": inputs[0]}, [attrs["name"]], {}))
            self.outputs.append((attrs["col"], attrs["name"]))
        else:
            outputs = [name for value in op["O"] for name in self._define(value, f"{kind}.{value['%']}")]
            self.steps.append(_respelt(kind, inputs, outputs, attrs))
            if kind.endswith("_") and kind != "batch_norm_":  # in place: whatever reads its first input now reads this
                self._names[op["I"][0]["%"]] = outputs[:1]

    def _define(self, value: dict[str, Any], name: str) -> list[str]:
        kind = value["TT"]
        types = {f"{name}.{i}": each for i, each in enumerate(kind["D"])} if kind["#"] == "0.t_vec" else {name: kind}
        self.shapes |= {key: tuple(each["D"][1]) for key, each in types.items() if each["#"] == "0.t_dtensor"}
        self._names[value["%"]] = list(types)
        return list(types)


def _respelt(kind: str, inputs: list[list[str]], outputs: list[str], attrs: dict[str, Any]) -> Step:
    older, *names = RESPELT.get(kind, kind).split()
    slots: list[Slot] = [*names, *range(len(names), len(inputs))]
    renamed = _RENAMED_ATTRS.get(older, {})
    given = {slot: each for slot, each in zip(slots, inputs, strict=False) if slot != "-"}
    return Step(kind, given, outputs, {renamed.get(name, name): value for name, value in attrs.items()})


def _value(attribute: dict[str, Any]) -> Any:
    if "VD" in attribute:  # what JSON has no number for
        return float(attribute["VD"])
    if attribute["#"] == "0.a_array":
        return list(map(_value, attribute["D"]))
    return attribute["D"][1] if attribute["#"] == "1.a_scalar" else attribute.get("D")
