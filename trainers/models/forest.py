"""Decision trees as plain arrays, which need no library to be stored or to answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trainers.utils.arrays import Array

_PATHS_AT_ONCE = 1 << 14  # of a row through a tree; so many stay in the processor's cache


class Forest(NamedTuple):
    """Each tree leads a row to one leaf, which adds its value to one of the outputs.

    A row takes the first child of a split if its feature is at most the threshold. A child is the index of a split, or
    `~index` of a leaf, which is negative.
    """

    roots: Array  # [trees]
    features: Array  # [splits]
    thresholds: Array  # [splits]
    children: Array  # [splits, 2]
    leaf_outputs: Array  # [leaves]
    leaf_values: Array  # [leaves]

    @classmethod
    def of_tree(
        cls, features: Array, thresholds: Array, children: Array, leaf_outputs: Array, leaf_values: Array
    ) -> "Forest":
        """Return a forest of one tree, whose root is its first split."""
        if not len(features):  # ONNX has no tree without a split
            features, thresholds, children = np.zeros(1), np.zeros(1), np.array([[~0, ~0]])
        return cls(np.zeros(1), features, thresholds, children, leaf_outputs, leaf_values)

    @classmethod
    def join(cls, forests: Sequence["Forest"]) -> "Forest":
        """Return one forest of all the trees, in 32 bits."""
        moved, splits, leaves = [], 0, 0
        for each in forests:
            children = np.where(each.children < 0, each.children - leaves, each.children + splits)
            moved.append(each._replace(roots=each.roots + splits, children=children))
            splits, leaves = splits + len(each.features), leaves + len(each.leaf_values)
        whole = cls(*map(np.concatenate, zip(*moved, strict=True)))
        return cls(
            roots=whole.roots.astype(np.int32),
            features=whole.features.astype(np.int32),
            thresholds=_rounded_down(whole.thresholds),
            children=whole.children.astype(np.int32),
            leaf_outputs=whole.leaf_outputs.astype(np.int32),
            leaf_values=whole.leaf_values.astype(np.float32),
        )

    def sums(self, rows: Array, outputs: int) -> Array:
        """Return `[rows, outputs]`: what the leaves of each row add up to."""
        sums, at_once = np.zeros(len(rows) * outputs), max(_PATHS_AT_ONCE // max(len(rows), 1), 1)
        for first in range(0, len(self.roots), at_once):
            row, leaf = self._leaves(rows, self.roots[first : first + at_once])
            sums += np.bincount(row * outputs + self.leaf_outputs[leaf], self.leaf_values[leaf], len(sums))
        return sums.reshape(len(rows), outputs)

    def _leaves(self, rows: Array, roots: Array) -> tuple[Array, Array]:
        """Lead every row down these trees, a level at a time. Return the row and the leaf of each path."""
        cells, children, width = rows.ravel(), self.children.ravel(), rows.shape[1]
        nodes, starts = np.repeat(roots, len(rows)), np.tile(np.arange(0, len(cells), width), len(roots))
        ended_starts, ended_nodes = [starts[:0]], [nodes[:0]]
        while len(nodes):
            is_above = cells.take(starts + self.features.take(nodes)) > self.thresholds.take(nodes)
            nodes = children.take(2 * nodes + is_above)
            ended, going_on = np.flatnonzero(nodes < 0), np.flatnonzero(nodes >= 0)
            ended_starts.append(starts.take(ended))
            ended_nodes.append(nodes.take(ended))
            nodes, starts = nodes.take(going_on), starts.take(going_on)
        return np.concatenate(ended_starts) // width, ~np.concatenate(ended_nodes)


def _rounded_down(thresholds: Array) -> Array:
    """Return float32 thresholds that split float32 features as these do. The nearest one may be the next feature."""
    nearest = thresholds.clip(np.finfo(np.float32).min, np.finfo(np.float32).max).astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
