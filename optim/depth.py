"""An encoder's parameters by depth: a rate for each layer, and frozen layers."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from optim.groups import ParameterGroup

_NUMBERED_LAYER = re.compile(r"encoder\.(?:.*\.)?(?:layers?|h|blocks?)\.([0-9]+)\.")
_EMBEDDING = re.compile(r"encoder\..*(?:embed|\bwte\b|\bwpe\b)")


def count_layers(names: Iterable[str]) -> int:
    return max((int(match[1]) + 1 for match in map(_NUMBERED_LAYER.match, names) if match), default=0)


def depth(name: str) -> float:
    """0 for the embeddings, 1 for the lowest layer, and infinite for all that lies above the highest."""
    if match := _NUMBERED_LAYER.match(name):
        return int(match[1]) + 1
    return 0 if _EMBEDDING.match(name) else math.inf


def without_lowest(shapes: Mapping[str, Sequence[int]], layers: int) -> dict[str, Sequence[int]]:
    """What is left to train when so many layers are frozen. The embeddings freeze with the first."""
    return {name: shape for name, shape in shapes.items() if not layers or depth(name) > layers}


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
