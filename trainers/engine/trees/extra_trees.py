"""Extremely randomised trees (Geurts et al., 2006), by scikit-learn."""

import time
from typing import Any

import numpy as np

from trainers.engine.trees.folds import Fitted, FoldedTable
from trainers.models.forest import Forest
from trainers.utils import seeds
from trainers.utils.arrays import Array
from trainers.utils.durations import share_of_time

MOST_TREES, _FEWEST_TREES = 300, 50  # of all folds together
_MOST_CELLS_READ = 100_000_000  # by all trees; on a long and wide table they are slow, and seldom help
MOST_LEAVES = 400_000  # likewise; each takes 17 bytes of the graph
MOST_ROWS = 50_000
_ROWS_FOR_LARGER_LEAVES = 15_000  # each leaf needs one more row for every so many
_DEEPEST = 64  # on sparse features a tree would otherwise take off one row at a time
_MOST_DENSE_CELLS = 25_000_000


def fit_extra_trees(table: FoldedTable, deadline: float) -> list[Fitted]:
    return table.fit_each_fold(_fit_fold, deadline)


def _fit_fold(table: FoldedTable, fold: int, deadline: float) -> Fitted:
    rows, held_out = table.some_training_rows(fold, MOST_ROWS), table.folds[fold].held_out
    train, asked = table.features[rows], table.features[held_out]
    if max(len(rows), len(held_out)) * train.shape[1] <= _MOST_DENSE_CELLS:
        train, asked = train.toarray(order="F"), asked.toarray()
    else:
        train = train.tocsc()

    forests, votes = [], np.zeros((len(held_out), table.encoder.output_size))
    for done, problem in enumerate(table.problems):
        trees = _grow(table, fold, problem, train, rows, share_of_time(deadline, len(table.problems) - done))
        for tree in trees:
            outputs, values = _votes(tree, problem, table.encoder.has_softmax)
            values, reached = values / len(trees), tree.apply(asked, check_input=False)
            votes[np.arange(len(reached)), outputs[reached]] += values[reached]
            forests.append(_as_forest(tree.tree_, outputs, values))
    return Fitted(Forest.join(forests)._asdict(), table.encoder.logits_of_votes(votes))


def _grow(table: FoldedTable, fold: int, problem: slice, train: Any, rows: Array, deadline: float) -> list[Any]:
    """Return the trees of one fold and problem, as many as the limits allow."""
    from sklearn.tree import ExtraTreeClassifier

    classes, weights = table.classes(problem)[rows], table.weights[rows, problem.start]
    weights = weights if weights.any() else None
    parts, random = len(table.folds) * len(table.problems), seeds.generator(table.seed, "extra", fold, problem.start)
    settings = {"max_depth": _DEEPEST, "min_samples_leaf": 1 + len(rows) // _ROWS_FOR_LARGER_LEAVES}
    if len(rows) > MOST_LEAVES / parts:  # with many labels, a single tree could pass the limit
        settings["max_leaf_nodes"] = MOST_LEAVES // parts
    trees: list[Any] = []
    leaves = 0
    most_trees = min(MOST_TREES, max(_MOST_CELLS_READ / train.size, _FEWEST_TREES))
    while len(trees) < most_trees / parts and leaves < MOST_LEAVES / parts:
        tree = ExtraTreeClassifier(**settings, random_state=int(random.integers(2**31)))
        trees.append(tree.fit(train, classes, weights, check_input=False))
        leaves += tree.get_n_leaves()
        if time.monotonic() > deadline:
            break
    return trees


def _votes(tree: Any, problem: slice, has_softmax: bool) -> tuple[Array, Array]:
    """Return the output that each node votes for, and the size of its vote. In ONNX a leaf has only one output."""
    fractions = tree.tree_.value[:, 0]
    if has_softmax:
        return tree.classes_[fractions.argmax(axis=1)], np.ones(len(fractions))
    return np.full(len(fractions), problem.start), fractions @ tree.classes_


def _as_forest(tree: Any, outputs: Array, values: Array) -> Forest:
    """scikit-learn numbers splits and leaves together."""
    is_leaf = tree.children_left < 0
    number = np.where(is_leaf, ~(is_leaf.cumsum() - 1), (~is_leaf).cumsum() - 1)
    children = number[np.column_stack([tree.children_left, tree.children_right])[~is_leaf]]
    return Forest.of_tree(tree.feature[~is_leaf], tree.threshold[~is_leaf], children, outputs[is_leaf], values[is_leaf])
