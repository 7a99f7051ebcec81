"""Span scores as in Su Jianlin's Efficient GlobalPointer (2022).

The head gives each token a query, a key, and for each type a score as a start and one as an end. A span's score is its
first token's query times its last token's key, both turned by their positions, plus those two scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainers.models.heads.head import Head, places_in_blocks
from trainers.models.rotary import rotations
from trainers.utils.arrays import Array, Arrays, sigmoid

KEY_SIZE = 64
# A span is an entity where its score is above 0, and so its probability above this.
THRESHOLD = 0.5


@dataclass(frozen=True)
class GlobalPointerHead(Head):
    kind = "global_pointer"
    torch_only = "--head global-pointer"

    types: int
    max_length: int

    @property
    def num_logits(self) -> int:
        return sum(head_sizes(self.types))

    def decode(self, logits: Array, batch: Arrays, weights: Arrays) -> Arrays:
        return {"spans": span_probabilities(logits, batch["unit_mask"], self.types)}

    def same_answers(self, logits: Array, batch: Arrays, weights: Arrays, outputs: Arrays, tolerance: float) -> bool:
        expected = self.decode(logits, batch, weights)["spans"]
        disputed = expected[(expected > THRESHOLD) != (outputs["spans"] > THRESHOLD)]
        return bool((np.abs(disputed - THRESHOLD) <= tolerance).all())

    def settings(self) -> dict[str, str]:
        return {"head": "global-pointer"}

    def logits_for(self, own_labels: Sequence[str], labels: Sequence[str]) -> list[int]:
        return places_in_blocks(2 * KEY_SIZE, 2, own_labels, labels)


def head_sizes(types: int) -> list[int]:
    return [KEY_SIZE, KEY_SIZE, types, types]


def span_probabilities(logits: Array, unit_mask: Array, types: int) -> Array:
    """Return `[batch, types, first, last]`, with 0 where the two are not units, or the last comes first."""
    query, key, starts, ends = np.split(logits, np.cumsum(head_sizes(types))[:-1], axis=2)
    cosines, sines = rotations(logits.shape[1], KEY_SIZE)

    def turned(vectors: Array) -> Array:
        real, imaginary = np.split(vectors, 2, axis=2)
        return np.concatenate([real * cosines - imaginary * sines, real * sines + imaginary * cosines], axis=2)

    pairs = turned(query) @ turned(key).transpose(0, 2, 1) / np.float32(KEY_SIZE**0.5)
    scores = pairs[:, None] + starts.transpose(0, 2, 1)[..., None] + ends.transpose(0, 2, 1)[:, :, None]
    units = unit_mask.astype(bool)
    return sigmoid(scores) * np.triu(units[:, :, None] & units[:, None])[:, None]
