"""Answers with an ensemble of trees, in NumPy. Only its networks, if it has any, need a framework."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import cast

import numpy as np

from trainers.backends.protocol import InferenceBackend, Workers
from trainers.config.training import ComputeOptions
from trainers.models.architecture import Architecture
from trainers.models.encoders.trees import (
    EXTRA_TREES,
    LINEAR,
    NETWORK,
    Member,
    Trees,
    members_in,
)
from trainers.models.forest import Forest
from trainers.models.heads.pooled import SigmoidHead
from trainers.utils.arrays import Array, Arrays


class TreesBackend:
    name, device = "numpy", "cpu"
    options, workers = ComputeOptions(), Workers()

    def __init__(self, architecture: Architecture, open_network: Callable[[Architecture], InferenceBackend]) -> None:
        self._trees, self._open_network = cast(Trees, architecture.encoder), open_network
        self.load_weights({})

    def load_weights(self, weights: Arrays, *, strict: bool = True) -> None:
        self._weights = weights
        self._members = members_in(weights)
        self._networks = {member.fold: self._opened(member) for member in self._members if member.kind == NETWORK}

    def weights(self, prefix: str | tuple[str, ...] = "") -> Arrays:
        return {name: values.copy() for name, values in self._weights.items() if name.startswith(prefix)}

    def logits(self, batch: Arrays) -> list[Array]:
        features = self._trees.with_missing_flags(batch["features"])
        summed = np.sum([self._weighted_logits(features, member) for member in self._members], axis=0)
        return [(summed @ self._weights["head.weight"].T).astype(np.float32)]

    def vectors(self, batch: Arrays) -> Array:
        """Trees make no vectors, so the scaled features stand for a row."""
        return self._trees.scaled(self._trees.with_missing_flags(batch["features"]))

    def on_cpu(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _weighted_logits(self, features: Array, member: Member) -> Array:
        trees, weights = self._trees, member.weights
        if member.kind == NETWORK:
            (logits,) = self._networks[member.fold].logits({"features": features[:, : trees.width]})
        elif member.kind == LINEAR:
            logits = trees.scaled(features) @ weights["layer.weight"].T + weights["layer.bias"]
        else:
            sums = Forest(**weights).sums(features, trees.output_size)
            logits = trees.logits_of_votes(sums) if member.kind == EXTRA_TREES else sums
        return member.factor * logits

    def _opened(self, member: Member) -> InferenceBackend:
        trees = self._trees
        network = self._open_network(Architecture(trees.network_encoder(), [SigmoidHead(trees.output_size)]))
        network.load_weights(member.weights)
        return network
