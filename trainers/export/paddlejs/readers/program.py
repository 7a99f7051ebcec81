"""A model's steps as its file lists them, whatever the format, and their translation into the graph."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from trainers.export.paddlejs.graph import Graph, Op, Tensor, Unsupported, constant, feed, trimmed
from trainers.export.paddlejs.kernels import Shape
from trainers.utils.arrays import Array, Arrays

Slot = str | int  # Paddle names an operator's inputs, and ONNX counts them
Declared = tuple[int, ...]  # a shape, with -1 for a free length
_REQUIRED: Any = object()
# What a rule raises on a step that no framework would run.
_MALFORMED = (ValueError, LookupError, TypeError, ArithmeticError, MemoryError)


@dataclass(frozen=True)
class Step:
    kind: str
    inputs: Mapping[Slot, Sequence[str]]
    outputs: Sequence[str]
    attrs: Mapping[str, Any]


class Call:
    """A step together with its input tensors.

    It records what its rule has read, so that nothing is ignored in silence.
    """

    def __init__(self, step: Step, tensors: Mapping[str, Tensor]) -> None:
        self.kind, self.output_count = step.kind, len(step.outputs)
        self._inputs = {slot: [tensors[name] for name in names] for slot, names in step.inputs.items() if names}
        self._attrs = step.attrs
        self.unread_inputs, self.unread_attrs = set(self._inputs), set(step.attrs)

    def __getitem__(self, slot: Slot) -> Tensor:
        if (tensor := self.optional(slot)) is None:
            raise ValueError(f"its input {slot} is missing")
        return tensor

    def optional(self, slot: Slot) -> Tensor | None:
        return next(iter(self.several(slot)), None)

    def several(self, slot: Slot) -> list[Tensor]:
        self.unread_inputs.discard(slot)
        return self._inputs.get(slot, [])

    def all(self) -> list[Tensor]:
        return [tensor for slot in self._inputs for tensor in self.several(slot)]

    def weight(self, slot: Slot) -> Array:
        return fixed(self[slot], slot)

    def weights(self, slot: Slot) -> list[Array]:
        return [fixed(tensor, slot) for tensor in self.several(slot)]

    def attr(self, name: str, default: Any = _REQUIRED) -> Any:
        self.unread_attrs.discard(name)
        if name not in self._attrs and default is _REQUIRED:
            raise ValueError(f"its attribute {name} is missing")
        return self._attrs.get(name, default)

    def choice(self, name: str, *allowed: Any) -> Any:
        """Return an attribute that must have one of the `allowed` values. The first is its default."""
        if (value := self.attr(name, allowed[0])) not in allowed:
            raise Unsupported(f"has {name} {value}, and not {' or '.join(map(str, allowed))}")
        return value

    def numbers(self, name: str, *slots: Slot, default: Any = _REQUIRED) -> list[Any]:
        """Return a setting from the input of that name or in one of the `slots`, or else from the attribute."""
        given = [
            [number for tensor in self.several(slot) for number in fixed(tensor, name).ravel().tolist()]
            for slot in (name, *slots)
        ]
        value = next(filter(None, given), None) or self.attr(name, default)
        return list(value) if isinstance(value, list | tuple) else [value]

    def number(self, name: str, *slots: Slot, default: Any = _REQUIRED) -> Any:
        if len(numbers := self.numbers(name, *slots, default=default)) != 1:
            raise Unsupported(f"has {len(numbers)} numbers for its {name}, and not one")
        return numbers[0]


# A rule gives a step's outputs in their order. Those that it leaves out, or gives as None, must have no readers.
Rule = Callable[[Call], Tensor | Sequence[Tensor | None]]


@dataclass(frozen=True)
class Program:
    inputs: Mapping[str, str]  # with the type of each
    outputs: Sequence[str]
    steps: Sequence[Step]
    weights: Arrays
    shapes: Mapping[str, Declared]
    rule_for: Callable[[str], Rule | None]

    def __post_init__(self) -> None:
        """Check the types of names and lengths, which neither protobuf nor JSON guarantees."""
        named = (names for step in self.steps for names in (step.outputs, *step.inputs.values()))
        if not all(isinstance(name, str) for name in chain(self.inputs, self.outputs, *named)):
            raise ValueError("a name in it is not text")
        if not all(isinstance(length, int) for length in chain(*self.shapes.values())):
            raise ValueError("a length in it is not a whole number")


def fixed(tensor: Tensor, role: Slot) -> Array:
    if tensor.value is None:
        what = f"input {role}" if isinstance(role, int) else role
        raise Unsupported(f"needs its {what} to be a constant, and it depends on the model's input")
    return tensor.value


def translate(program: Program, input_shape: Shape | None) -> Graph:
    steps, needed = live_steps(program)
    problems: dict[str, list[str]] = {}
    tensors = {name: constant(weight) for name, weight in program.weights.items()}
    inputs = [name for name in program.inputs if name in needed]
    if not inputs:
        raise Unsupported("none of its outputs depends on an input")
    shape = _input_shape(inputs[0], program.shapes.get(inputs[0]), input_shape) if len(inputs) == 1 else ()
    if [program.inputs[name] for name in inputs] == ["float32"]:
        tensors[inputs[0]] = feed(shape)
    else:
        problems["the runtime takes one input, of float32"] = [f"{name} ({program.inputs[name]})" for name in inputs]
        tensors |= _stand_ins(inputs, program.shapes)
    if missing := sorted(needed - program.inputs.keys() - program.weights.keys()):
        raise Unsupported(f"it reads {missing[0]}, which is no input, weight or result, so it is damaged")

    writes = Counter(name for step in program.steps for name in step.outputs)
    shapes = {name: declared for name, declared in program.shapes.items() if writes[name] == 1}
    shapes = {name: declared for name, declared in shapes.items() if name not in program.inputs}
    for step, wanted in steps:
        results = _stand_ins(wanted, shapes)
        try:
            if (rule := program.rule_for(step.kind)) is None:
                raise Unsupported("is not among the operators that can be converted")
            if all(name in tensors for names in step.inputs.values() for name in names):
                results = _results(step, rule, tensors, wanted, shapes)
        except Unsupported as reason:
            problems.setdefault(f"{step.kind} {reason}", []).append(wanted[0])
        except _MALFORMED as error:
            if not problems:  # after that, a stand-in may be to blame
                problems[f"{step.kind} is malformed, so the model may be damaged: {error}"] = [wanted[0]]
        for name in wanted:
            tensors.pop(name, None)
        tensors |= results  # an in-place step rebinds its name, and earlier readers keep what they read
    if problems:
        raise Unsupported("\n".join(["", *(f"  {what} ({_some(names)})" for what, names in problems.items())]))
    return Graph(shape, {name: tensors[name] for name in program.outputs})


def live_steps(program: Program) -> tuple[list[tuple[Step, list[str]]], set[str]]:
    """Return the steps that the outputs need, each with its results that are read, and the names that no step gives."""
    steps, needed = [], set(program.outputs)
    for step in reversed(program.steps):
        if wanted := [name for name in step.outputs if name in needed]:
            steps.append((step, wanted))
            needed.difference_update(wanted)
            needed.update(*step.inputs.values())
    return steps[::-1], needed


def _input_shape(name: str, declared: Declared | None, given: Shape | None) -> Shape:
    if given:
        if declared is not None and not _matches(given, declared):
            raise Unsupported(f"--input-shape {list(given)} does not fit its input {name}, {list(declared)}")
        return given
    if declared is None or any(length < 0 for length in declared[1:]):
        found = "has no shape" if declared is None else f"is {list(declared)}, with a free length besides the batch"
        raise Unsupported(f"its input {name} {found}. Give all the lengths, as in --input-shape 1 3 224 224")
    return tuple(1 if length < 0 else length for length in declared)


def _results(
    step: Step, rule: Rule, tensors: Mapping[str, Tensor], wanted: Sequence[str], shapes: Mapping[str, Declared]
) -> dict[str, Tensor]:
    call = Call(step, tensors)
    with np.errstate(all="ignore"):  # a constant may well fold to infinity, and NaN is refused where it is used
        given = rule(call)
    if call.unread_inputs:
        raise Unsupported(f"has the input {min(map(str, call.unread_inputs))}, which cannot be converted")
    offered = dict(zip(step.outputs, [given] if isinstance(given, Tensor) else given, strict=False))
    for tensor in call.all():
        if isinstance(tensor.source, Op) and tensor.source.kind == "multiclass_nms" and given is not tensor:
            raise Unsupported("reads the result of multiclass_nms, which the runtime can only run last")
    results = {}
    for name in wanted:
        if (result := offered.get(name)) is None:
            raise Unsupported(f"has its output {step.outputs.index(name)} read, which cannot be converted")
        # The file's own shapes are a second opinion on what the step means.
        counted = isinstance(result.source, Op) and result.source.kind != "multiclass_nms"
        if counted and name in shapes and trimmed(result.shape) != (1,) and not _matches(result.shape, shapes[name]):
            raise Unsupported(f"gives {list(result.shape)}, where the model declares {list(shapes[name])}")
        results[name] = result
    return results


def _matches(shape: Shape, declared: Declared) -> bool:
    return len(shape) == len(declared) and all(b < 0 or a == b for a, b in zip(shape, declared, strict=True))


def _stand_ins(names: Sequence[str], shapes: Mapping[str, Declared]) -> dict[str, Tensor]:
    """Return placeholders for the results of a step that failed, so that the steps after it are checked too."""
    known = {name: tuple(map(abs, shapes[name])) for name in names if name in shapes and shapes[name].count(-1) <= 1}
    return {name: Tensor(Op("unknown", [], trimmed(shape)), shape) for name, shape in known.items()}


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
