"""How like the training data an input is, by the distance from its vector to the nearest training example's."""

import math
from dataclasses import dataclass

import numpy as np

from trainers.utils.arrays import Array, unit_length

UNFAMILIAR = 0.05  # this fraction of the held-out examples has a familiarity below this
MOST_REFERENCES = 2000
SMALLEST_RATIO = 1e-6  # rounding can take a distance below 0
_ODDS = (1 - UNFAMILIAR) / UNFAMILIAR
_CHUNK = 4096
_GROUP_SIZE = 5


@dataclass(frozen=True)
class Neighbours:
    references: Array  # the vectors of training examples, or of their classes
    by_angle: bool  # the length of a text's vector says little, and that of a table row's grows with its outliers

    def scaled(self, vectors: Array) -> Array:
        return unit_length(vectors) if self.by_angle else vectors

    def distances(self, vectors: Array) -> Array:
        """Return the squared distance from each vector to its nearest reference."""
        references, vectors = (self.scaled(each.astype(np.float64)) for each in (self.references, vectors))
        lengths = np.square(references).sum(axis=1)
        chunks = np.split(vectors, range(_CHUNK, len(vectors), _CHUNK))
        nearest = np.concatenate([(lengths - 2 * chunk @ references.T).min(axis=1) for chunk in chunks])
        return (nearest + np.square(vectors).sum(axis=1)).clip(min=0)


def group_means(vectors: Array) -> Array:
    """Return the means of groups of five neighbours, so that no reference reveals a single example."""
    distinct = np.unique(vectors, axis=0).astype(np.float64)  # the mean of five copies is the row itself
    centered = distinct - distinct.mean(axis=0)
    products = centered @ centered.T  # all distances follow from these, whatever the size of a vector
    left, lengths, sums, means = np.arange(len(distinct)), products.diagonal(), products.sum(axis=0), []
    while len(left) >= 2 * _GROUP_SIZE:
        outermost = left[(lengths[left] - 2 * sums[left] / len(left)).argmax()]
        nearest = (lengths[left] - 2 * products[outermost, left]).argpartition(_GROUP_SIZE)[:_GROUP_SIZE]
        means.append(distinct[left[nearest]].mean(axis=0))
        sums -= products[left[nearest]].sum(axis=0)
        left = np.delete(left, nearest)
    return np.array([*means, distinct[left].mean(axis=0)], np.float32)


@dataclass(frozen=True)
class Familiarity:
    """Maps a distance to about the fraction of held-out examples that lie further, by a log-logistic curve."""

    neighbours: Neighbours
    median: float
    steepness: float

    @classmethod
    def fit(cls, neighbours: Neighbours, held_out_distances: Array) -> "Familiarity":
        median, far = np.quantile(held_out_distances, [0.5, 1 - UNFAMILIAR]).tolist()
        # Duplicates of training examples lie at 0. The bounds keep the curve flat enough for float32's rounding.
        size = float(np.square(neighbours.scaled(neighbours.references)).sum(axis=1).mean()) or 1
        far = max(far, size / 50)
        median = min(max(median, far / _ODDS), far / 1.2)
        return cls(neighbours, median, math.log(_ODDS) / math.log(far / median))

    def of_distances(self, distances: Array) -> Array:
        return 1 / (1 + (distances / self.median).clip(min=SMALLEST_RATIO) ** self.steepness)

    def of_vectors(self, vectors: Array) -> Array:
        return self.of_distances(self.neighbours.distances(vectors))
