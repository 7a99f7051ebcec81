"""Training with only those word embeddings that the data uses. The others get no gradient, so they only decay."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

import numpy as np

from optim.settings import OptimizerSettings
from trainers.backends.protocol import Backend
from trainers.utils.arrays import Array, Arrays

TOKENS = "used_tokens"  # in a checkpoint's optimizer state


def decays_in_proportion(optimizer: OptimizerSettings, weight_decay: float) -> bool:
    """Tell whether one factor tells what becomes of all weights without a gradient. Adam normalises their decay."""
    return optimizer.name != "adam" or not weight_decay


class UsedRows:
    """A backend whose table holds the rows of these tokens, and then a row of ones that no token uses.

    The optimizer treats that row as it would have treated the absent ones, so it holds the factor that they shrink by.
    """

    def __init__(self, backend: Backend, name: str, tokens: Array) -> None:
        self._backend, self._name, self._tokens = backend, name, tokens
        self._table = backend.weights(name)[name]
        self._rows = np.full(len(self._table), len(tokens) + 1)  # any other token is an error
        self._rows[tokens] = np.arange(len(tokens))
        backend.replace_weight(name, np.concatenate([self._table[tokens], np.ones_like(self._table[:1])]))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def compute_gradients(self, batches: Sequence[Arrays], random: np.random.Generator) -> SupportsFloat:
        return self._backend.compute_gradients(list(map(self._renumbered, batches)), random)

    def logits(self, batch: Arrays) -> list[Array]:
        return self._backend.logits(self._renumbered(batch))

    def optimizer_state(self) -> Arrays:
        return {**self._backend.optimizer_state(), TOKENS: self._tokens}

    def load_optimizer_state(self, state: Arrays, steps_done: int) -> None:
        self._backend.load_optimizer_state({name: state[name] for name in state if name != TOKENS}, steps_done)

    def full_weights(self, weights: Arrays) -> Arrays:
        """Return the weights with all rows of the table."""
        table = self._table * weights[self._name][-1]
        table[self._tokens] = weights[self._name][:-1]
        return {**weights, self._name: table}

    def restore(self, weights: Arrays) -> None:
        """Give the backend its table back, from full weights."""
        self._backend.replace_weight(self._name, weights[self._name])

    def _renumbered(self, batch: Arrays) -> Arrays:
        return {**batch, "input_ids": self._rows[batch["input_ids"]]}
