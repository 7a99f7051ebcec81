"""One class for each input, by the direction of its vector. It can start from a few examples' means."""

from dataclasses import dataclass

import numpy as np

from trainers.models.heads.softmax import SoftmaxHead
from trainers.utils.arrays import Array, Arrays, unit_length

_SCALE = 15  # the logit of a vector that points at a class's mean


@dataclass(frozen=True)
class CosineHead(SoftmaxHead):
    """Its linear layer reads the pooled vector at a length of 1."""

    kind = "cosine"

    def prototypes(self, weights: Arrays) -> Array:
        return weights["head.weight"]

    def from_class_means(self, vectors: Array, labels: Array) -> Arrays:
        """The weights with which each logit is a multiple of the cosine to that class's mean."""
        sums = np.zeros((self.classes, vectors.shape[1]), np.float32)
        np.add.at(sums, labels, vectors)
        return {"head.weight": _SCALE * unit_length(sums), "head.bias": np.zeros(self.classes, np.float32)}
