"""A program's steps through their rules into the graph, with a list of all that cannot go."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from trainers.export.paddlejs.graph import Graph, Op, Tensor, Unsupported, constant, feed, trimmed
from trainers.export.paddlejs.kernels import Shape
from trainers.export.paddlejs.readers.program import Call, Declared, Program, Rule, Step

# What a rule raises on a step that no framework would run.
_MALFORMED = (ValueError, LookupError, TypeError, ArithmeticError, MemoryError)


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
    """The steps that the outputs need, each with those of its results that are read, and the names left to be given."""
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
    """For results that cannot be had, so that the steps after them are examined too."""
    known = {name: tuple(map(abs, shapes[name])) for name in names if name in shapes and shapes[name].count(-1) <= 1}
    return {name: Tensor(Op("unknown", [], trimmed(shape)), shape) for name, shape in known.items()}


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
