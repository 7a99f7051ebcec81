"""Layered learning rates: every parameter falls into exactly one group."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_LAYER_OF_PREFIX = {"encoder": "encoder", "pooler": "encoder", "crf": "crf"}
_REST = "the rest"


@dataclass(frozen=True)
class Rates:
    encoder: float
    crf: float
    other: float


@dataclass(frozen=True)
class ParameterGroup:
    name: str
    parameters: tuple[str, ...]
    size: int
    rate: float
    weight_decay: float


def decays(name: str, shape: Sequence[int]) -> bool:
    """False for biases and normalisation weights."""
    # Their names vary (`ln_f.weight`, `1.weight` in a Sequential) but they are nearly always vectors.
    if len(shape) <= 1:
        return False
    *_, owner, leaf = ("." + name.lower()).split(".")
    return not (leaf.endswith("bias") or leaf in ("gamma", "beta") or owner.endswith("norm"))


def group_parameters(shapes: Mapping[str, Sequence[int]], rates: Rates, weight_decay: float) -> list[ParameterGroup]:
    """For the built-in models."""
    layer_of = {name: _LAYER_OF_PREFIX.get(name.split(".")[0], "other") for name in shapes}
    return _groups(shapes, layer_of, vars(rates), weight_decay)


def group_by_prefix(
    shapes: Mapping[str, Sequence[int]], rates: Mapping[str, float], other_rate: float, weight_decay: float
) -> list[ParameterGroup]:
    """Each parameter gets the rate of the innermost of the named parts that holds it."""
    layer_of = {name: max((part for part in rates if holds(part, name)), key=len, default=_REST) for name in shapes}
    return _groups(shapes, layer_of, {**rates, _REST: other_rate}, weight_decay)


def holds(part: str, parameter: str) -> bool:
    return f"{parameter}.".startswith(f"{part}.")


def _groups(
    shapes: Mapping[str, Sequence[int]], layer_of: Mapping[str, str], rates: Mapping[str, float], weight_decay: float
) -> list[ParameterGroup]:
    """Split by layer and by decay. Empty groups are left out."""
    groups = []
    for layer, rate in rates.items():
        in_layer = [name for name in shapes if layer_of[name] == layer]
        for decayed, suffix in ((True, "decay"), (False, "no decay")):
            if names := tuple(name for name in in_layer if decays(name, shapes[name]) == decayed):
                size = sum(math.prod(shapes[name]) for name in names)
                groups.append(ParameterGroup(f"{layer}, {suffix}", names, size, rate, weight_decay if decayed else 0.0))
    return groups


def describe_groups(groups: Sequence[ParameterGroup]) -> str:
    lines = [f"{'parameter group':<24}{'tensors':>8}{'size':>14}{'rate':>10}{'weight decay':>14}"]
    lines += [
        f"{group.name:<24}{len(group.parameters):>8}{group.size:>14,}{group.rate:>10.3g}{group.weight_decay:>14g}"
        for group in groups
    ]
    return "\n".join(lines)
