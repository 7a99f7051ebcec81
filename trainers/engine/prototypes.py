"""A vector for each class, from its name, its labelled texts and a pool of unlabelled ones.

It is soft k-means on the sphere, in which each class stays tied to what is known of it. Plain k-means would follow the
pool's own clusters, which may be styles or other topics, and then do worse than the names alone.
"""

from typing import NamedTuple

import numpy as np

from trainers.utils.arrays import Array, softmax, unit_length

# These were chosen together, on parts of the training files of six data sets in English and Chinese.
_ROUNDS = 10
_CENTRING = 0.75  # how much of the pool's mean is taken off; in a skewed pool it is largely one class's
_SHARPNESS, _SHARPNESS_WITH_LABELS = 45, 20  # multiplies the cosines when the pool is assigned
_EVENING = 0.7  # 0 leaves the classes' shares as they come, and 1 makes them equal
_FEW_TEXTS = 6  # a class with so many texts of the pool trusts their mean by half
_POOL_WEIGHT = 30
_LABEL_WEIGHT = 0.35  # of a labelled text in an anchor, where all of a class's names and descriptions have 1
_LABEL_COUNT = 3  # a labelled text counts as so many of the pool
_RIDGE, _CORRECTION = 0.3, 2  # the second makes up for what the first shrinks
_WHITENING = 0.5  # 0 leaves the covariance within the classes aside, and 1 takes it as it is measured
_SCALE = 20  # the logit of a text that points at a prototype


class Labelled(NamedTuple):
    vectors: Array  # of length 1
    has_label: Array  # [vectors, classes]


class Prototypes(NamedTuple):
    """A linear layer on vectors of length 1."""

    weight: Array
    bias: Array

    def probabilities(self, vectors: Array) -> Array:
        return softmax(vectors @ self.weight.T + self.bias)


def fit_prototypes(names: Labelled, labelled: Labelled, pool: Array) -> Prototypes:
    """Return the layer that answers by the nearest prototype. The pool may be empty, and so may one of the others."""
    centre = _CENTRING * pool.mean(axis=0) if len(pool) else np.zeros(pool.shape[1], np.float32)
    pool, labelled = unit_length(pool - centre), labelled._replace(vectors=unit_length(labelled.vectors - centre))
    has_name = names.has_label.any(axis=0, keepdims=True).T
    of_names = has_name * unit_length(unit_length(names.has_label.T @ names.vectors) - centre)
    anchors = unit_length(of_names + _LABEL_WEIGHT * labelled.has_label.T @ labelled.vectors).astype(np.float32)
    prototypes = _refined(anchors, labelled, pool) if len(pool) else anchors
    # Adding one vector to all rows changes no answer. With it they point at their texts, as `familiarity` needs.
    return Prototypes(_SCALE * (prototypes + centre), -_SCALE * prototypes @ centre)


def _refined(anchors: Array, labelled: Labelled, pool: Array) -> Array:
    """Move each class from its anchor towards its texts in the pool, as far as those resemble the anchor."""
    vectors, gold = np.concatenate([labelled.vectors, pool]), labelled.has_label.astype(np.float32)
    # A text counts for a class by its likeness to the anchor, so that texts of no class count for little.
    likeness = (vectors @ anchors.T).clip(min=0)
    likeness /= likeness.max(axis=0).clip(min=1e-6)
    likeness[: len(gold)] = _LABEL_COUNT
    prototypes, sharpness = anchors, _SHARPNESS_WITH_LABELS if len(gold) else _SHARPNESS
    for _ in range(_ROUNDS):
        assigned = _evened(softmax(sharpness * vectors @ prototypes.T))
        if len(gold):
            assigned = _corrected(assigned, vectors, gold)
        weights = likeness * assigned
        counts = weights.sum(axis=0)[:, None]
        means = weights.T @ vectors / counts.clip(min=1e-6)
        # A mean that is short, or far from the anchor, is of texts that have little to do with the class.
        agreement = (means * anchors).sum(axis=1, keepdims=True).clip(min=0)
        prototypes = unit_length(anchors + _POOL_WEIGHT * counts / (counts + _FEW_TEXTS) * agreement**2 * means)
    return _whitened(prototypes, vectors - assigned @ means) if len(gold) else prototypes


def _corrected(assigned: Array, vectors: Array, gold: Array) -> Array:
    """Fit a ridge regression to the errors on the labelled texts, which come first, and mend like texts by it."""
    labelled, errors = vectors[: len(gold)], gold - assigned[: len(gold)]
    gram = labelled.T @ labelled + _RIDGE * np.eye(vectors.shape[1], dtype=np.float32)
    corrections = _CORRECTION * vectors @ np.linalg.solve(gram, labelled.T @ errors)
    sharpened = np.square((assigned + corrections).clip(min=1e-9))
    corrected = _evened(sharpened / sharpened.sum(axis=1, keepdims=True))
    return np.concatenate([gold, corrected[len(gold) :]])


def _whitened(prototypes: Array, deviations: Array) -> Array:
    """As in linear discriminant analysis, let the directions count less in which texts of one class differ."""
    covariance, width = deviations.T @ deviations, deviations.shape[1]
    shrunk = _WHITENING * width * covariance / max(np.trace(covariance), 1e-9) + (1 - _WHITENING) * np.eye(width)
    whitened = np.linalg.solve(shrunk, prototypes.T).T
    return np.asarray(whitened / np.sqrt((whitened * prototypes).sum(axis=1, keepdims=True)))


def _evened(probabilities: Array) -> Array:
    """Return the probabilities with the classes' shares partly evened out, by a few steps of Sinkhorn's scaling."""
    texts, classes = probabilities.shape
    scales = np.ones(classes, np.float32)
    for _ in range(3):
        counts = scales * ((1 / (probabilities @ scales)) @ probabilities)
        scales = (scales * texts / classes / (counts + 1)) ** _EVENING
    return np.asarray(probabilities * scales / (probabilities @ scales)[:, None])
