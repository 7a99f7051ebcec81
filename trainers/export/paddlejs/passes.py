"""Passes that rewrite a whole graph. An operator that is merged into the next one loses its readers, and drops out."""

from collections import Counter
from collections.abc import Iterator
from math import prod
from typing import Any

from trainers.export.paddlejs.graph import Graph, Op, Unsupported, in_order, in_stored_shape, stored
from trainers.export.paddlejs.kernels import ACTIVATIONS, ELEMENTWISE, SIDE, in_four
from trainers.utils.arrays import Array

_MOST_OUTPUTS = 16  # textures that every card lets one shader read
_ONLY_FUSED = ("exp", "leakyRelu")  # alone, their shaders do not compile


def join_outputs(graph: Graph) -> tuple[Op, dict[str, Any]]:
    """Return the one operator that the runtime reads back, and the keys of model.json that say how to split it."""
    parts = {name: stored(in_stored_shape(tensor)) for name, tensor in graph.outputs.items()}
    shapes = {name: list(tensor.shape or (1,)) for name, tensor in graph.outputs.items()}
    computed = [part for part in parts.values() if isinstance(part, Op)]
    if not computed:
        raise Unsupported("none of its outputs depends on its input")
    keys: dict[str, Any] = {}
    if nms := next((op for op in computed if op.kind == "multiclass_nms"), None):
        if any(part is not nms for part in parts.values()):
            raise Unsupported("it has outputs besides those of one multiclass_nms, and the runtime would drop them")
        parts = dict(zip(nms.attrs["shapes"], nms.inputs, strict=True))
        shapes = nms.attrs["shapes"]
        inputs = {name: {"name": name, "shape": shape} for name, shape in shapes.items()}
        keys["postOps"] = [{"type": nms.kind, "inputs": inputs, "attrs": nms.attrs["settings"]}]
    elif len(parts) == 1:
        return computed[0], keys
    if len(parts) > _MOST_OUTPUTS:
        raise Unsupported(f"it has {len(parts)} outputs, and the runtime can join {_MOST_OUTPUTS}")
    size = sum(map(prod, shapes.values()))
    if size > SIDE * SIDE:
        raise Unsupported(f"its outputs hold {size:,} numbers, and the runtime can join {SIDE * SIDE:,}")
    keys["multiOutputs"] = [{"name": name, "shape": shape} for name, shape in shapes.items()]
    # Whole rows, since a size with no small factor would fit no texture. The runtime ignores the rest of the last.
    return Op("connect", list(parts.values()), (-(-size // SIDE), min(size, SIDE))), keys


def fold_into_convolutions(result: Op) -> None:
    """Fold a bias or a normalisation that follows a convolution into its weights."""
    for before, op in _sole_readers(result):
        if before.kind == "conv2d" and (values := _per_channel(op)) is not None:
            x, filters, bias = before.inputs
            assert not isinstance(filters, Op) and not isinstance(bias, Op)
            if op.kind in ("elementwise_mul", "elementwise_div"):
                filters = ELEMENTWISE[op.kind](filters, values.reshape(-1, 1, 1, 1))
            op.kind, op.inputs, op.attrs = before.kind, [x, filters, ELEMENTWISE[op.kind](bias, values)], before.attrs


def fuse_activations(result: Op) -> None:
    for before, op in _sole_readers(result):
        fused = before.attrs.get("fuse_opt", {})
        # A shader that defines a function twice does not compile.
        taken = {"scale" if before.kind in _ONLY_FUSED else None, before.kind, *fused}
        if op.kind in ACTIVATIONS and op.kind not in taken and before.kind != "feed":
            attrs = before.attrs | {"fuse_opt": fused | {op.kind: op.attrs}}
            op.kind, op.inputs, op.attrs = before.kind, before.inputs, attrs


def fuse_lone_activations(result: Op) -> None:
    """Fuse into a copy each activation that the runtime can only run fused."""
    for op in in_order([result]):
        if op.kind in _ONLY_FUSED:
            own = dict(op.attrs)
            later = own.pop("fuse_opt", {})
            op.kind, op.attrs = "scale", {"scale": 1.0, "bias": 0.0, "fuse_opt": {op.kind: own, **later}}


def _sole_readers(result: Op) -> Iterator[tuple[Op, Op]]:
    """Yield each operator that is the only reader of its first input, as the pair (input, operator)."""
    ops = in_order([result])
    readers = Counter(each for op in ops for each in op.inputs if isinstance(each, Op))
    for op in ops:
        if op.inputs and isinstance(op.inputs[0], Op) and readers[op.inputs[0]] == 1:
            yield op.inputs[0], op


def _per_channel(op: Op) -> Array | None:
    """Return the constant of an elementwise operator if it has one number for each channel, or else None."""
    if op.kind not in ELEMENTWISE or isinstance(values := op.inputs[1], Op):
        return None
    channels = in_four(op.shape)[1]
    return values.ravel() if (values.shape, op.attrs["axis"]) in (((channels,), -3), ((channels, 1, 1), -1)) else None
