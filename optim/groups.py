"""Layered learning rates: by part of the model and by depth. Every trained parameter falls into exactly one group."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

W = TypeVar("W")

_LAYER_OF_PREFIX = {"encoder": "encoder", "pooler": "encoder", "crf": "crf"}
_REST = "the rest"
_NUMBERED_LAYER = re.compile(r"encoder\.(?:.*\.)?(?:layers?|h|blocks?)\.([0-9]+)\.")
_WORD_EMBEDDINGS = re.compile(r"encoder\..*\b(?:words|word_embeddings|tok_embeddings|embed_tokens|wte)\.")
_EMBEDDING = re.compile(r"encoder\..*(?:embed|\bwte\b|\bwpe\b)")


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
    """Tell whether weight decay applies. It does not to biases and normalisation weights."""
    # Their names vary (`ln_f.weight`, `1.weight` in a Sequential) but they are nearly always vectors.
    if len(shape) <= 1:
        return False
    *_, owner, leaf = ("." + name.lower()).split(".")
    return not (leaf.endswith("bias") or leaf in ("gamma", "beta") or owner.endswith("norm"))


def group_parameters(shapes: Mapping[str, Sequence[int]], rates: Rates, weight_decay: float) -> list[ParameterGroup]:
    """Group a built-in model's parameters by its encoder, its CRF and the rest."""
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


def count_layers(names: Iterable[str]) -> int:
    return max((int(match[1]) + 1 for match in map(_NUMBERED_LAYER.match, names) if match), default=0)


def depth(name: str) -> float:
    """Return 0 for the embeddings, 1 for the lowest layer, and infinity for all that lies above the highest."""
    if match := _NUMBERED_LAYER.match(name):
        return int(match[1]) + 1
    return 0 if _EMBEDDING.match(name) else math.inf


def without_lowest(shapes: Mapping[str, Sequence[int]], layers: int) -> dict[str, Sequence[int]]:
    """Return what is left to train when so many layers are frozen. The embeddings freeze with the first."""
    return {name: shape for name, shape in shapes.items() if not layers or depth(name) > layers}


def up_to_layer(weights: Mapping[str, W], layers: int) -> dict[str, W]:
    """Return the weights without those of the higher layers."""
    return {name: value for name, value in weights.items() if not layers < depth(name) < math.inf}


def without_words(shapes: Mapping[str, Sequence[int]]) -> dict[str, Sequence[int]]:
    """Return what is left to train when the word embeddings are frozen."""
    return {name: shape for name, shape in shapes.items() if not _WORD_EMBEDDINGS.match(name)}


def word_embeddings(shapes: Mapping[str, Sequence[int]]) -> dict[str, Sequence[int]]:
    return {name: shape for name, shape in shapes.items() if _WORD_EMBEDDINGS.match(name)}


def decay_by_depth(
    groups: Sequence[ParameterGroup], shapes: Mapping[str, Sequence[int]], decay: float
) -> list[ParameterGroup]:
    """The highest layer keeps its rate, and each one below has `decay` times that of the next."""
    top, split = count_layers(shapes), []
    for group in groups:
        by_depth: dict[int, list[str]] = {}
        for name in group.parameters:
            by_depth.setdefault(int(min(depth(name), top)), []).append(name)
        for level, names in sorted(by_depth.items(), reverse=True):
            title = group.name.replace("encoder", f"layer {level}" if level else "embeddings")
            size = sum(math.prod(shapes[name]) for name in names)
            rate = group.rate * decay ** (top - level)
            split.append(ParameterGroup(title, tuple(names), size, rate, group.weight_decay))
    return split
