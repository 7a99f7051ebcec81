"""Tracks a checkpoint's weights, so that each one is either used by the model or dropped on purpose."""

import re
from collections.abc import Sequence

import numpy as np

from trainers.utils.arrays import Array, Arrays
from trainers.utils.errors import InputError


class RemainingWeights:
    """The weights of a checkpoint that have not been taken yet."""

    def __init__(self, source: str, weights: Arrays, ignored: Sequence[str]) -> None:
        self.source = source
        self.weights = {
            name: value.astype(np.float32, copy=False)
            for name, value in weights.items()
            if not name.startswith(tuple(ignored))
        }

    def take(self, name: str) -> Array:
        if name not in self.weights:
            raise self.error(f"has no {name}")
        return self.weights.pop(name)

    def drop(self, pattern: str) -> None:
        self.weights = {name: value for name, value in self.weights.items() if not re.fullmatch(pattern, name)}

    def chain_widths(self) -> list[int]:
        """Return the sizes before, between and after the linear layers, or [] unless each reads the one before."""
        outputs, inputs = ([shape[side] for shape in self._linear_layers().values()] for side in (0, 1))
        return [*inputs[:1], *outputs] if outputs[:-1] == inputs[1:] else []

    def take_chain(self, ours: Sequence[str]) -> Arrays:
        """Take all linear layers in order, and return their weights under the names `ours`."""
        layers = zip(self._linear_layers(), ours, strict=True)
        return {name: value for prefix, layer in layers for name, value in self.take_linear(prefix, layer).items()}

    def take_linear(self, prefix: str, ours: str) -> Arrays:
        weight = self.take(f"{prefix}weight")
        bias = self.weights.pop(f"{prefix}bias", np.zeros(len(weight), np.float32))
        return {f"{ours}.weight": weight, f"{ours}.bias": bias}

    def check_empty(self) -> None:
        if self.weights:
            raise InputError(
                f"{self.source} has weights that cannot be placed: {self._listed()}. Without them the model would "
                "answer differently. If prediction does not use them, name them with --ignore."
            )

    def error(self, fault: str) -> InputError:
        rest = f" Weights that are not placed: {self._listed()}." if self.weights else ""
        return InputError(f"{self.source} {fault}.{rest}")

    def _linear_layers(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of each linear layer, by the prefix of its `weight`."""
        matrices = ((re.fullmatch(r"(.*\.|)weight", name), value) for name, value in self.weights.items())
        return {match[1]: value.shape for match, value in matrices if match and value.ndim == 2}

    def _listed(self) -> str:
        return ", ".join(f"{name} {list(value.shape)}" for name, value in self.weights.items())
