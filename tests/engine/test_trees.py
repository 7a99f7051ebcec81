"""The members of the ensemble against the libraries that train them, in NumPy and in the graph."""

import math

import lightgbm
import numpy as np
import onnx
import pytest
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression

from trainers.engine.trees import boosting, extra_trees
from trainers.engine.trees.folds import Fitted, Fold, FoldedTable
from trainers.engine.trees.linear import fit_factors, fit_linear
from trainers.inference.session import Session
from trainers.models.architecture import Architecture
from trainers.models.encoders.trees import BOOSTING, Member, Trees
from trainers.models.forest import Forest
from trainers.models.heads.pooled import SoftmaxHead
from trainers.onnx.architecture import write_onnx


def table_of(features, classes, weights=1.0):
    count, width = int(classes.max()) + 1, features.shape[1]
    encoder = Trees(width, [0.0] * width, [1.0] * width, [], [], count, False)
    targets = (classes[:, None] == np.arange(count))[:, -encoder.output_size :]
    even, odd = np.arange(0, len(classes), 2), np.arange(1, len(classes), 2)
    weights = np.broadcast_to(np.reshape(weights, (-1, 1)), targets.shape)
    return FoldedTable(
        encoder, None, sparse.csr_matrix(features), targets, weights, [Fold(even, odd), Fold(odd, even)], 0
    )


def noisy(count, rows=600):
    random = np.random.default_rng(0)
    features = random.normal(size=(rows, 4)).astype(np.float32)
    return features, (features[:, :count] + random.normal(size=(rows, count))).argmax(axis=1)


@pytest.mark.parametrize("count", [2, 3])
def test_boosted_trees_answer_as_lightgbm_does_also_between_neighbouring_floats(count, tmp_path):
    # Each threshold lies halfway between two neighbours, so the nearest float32 is the wrong one half of the time.
    steps = np.random.default_rng(0).integers(40, size=(900, 2))
    features = (np.float32(1e6) + steps * np.spacing(np.float32(1e6))).astype(np.float32)
    objective = {"objective": "multiclass", "num_class": count} if count > 2 else {"objective": "binary"}
    settings = {**objective, "min_data_in_leaf": 2, "use_missing": False, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(features, steps[:, 0] % count), 10)
    trees = table_of(features, steps[:, 0] % count).encoder

    forest = boosting.forest_of(booster, 10, range(trees.output_size))
    logits = booster.predict(features, raw_score=True).reshape(len(features), -1)
    np.testing.assert_allclose(forest.sums(features, trees.output_size), logits, atol=1e-5)

    weights = trees.weights_of([Member(BOOSTING, 0, forest._asdict())])
    write_onnx(Architecture(trees, [SoftmaxHead(count)]), weights, tmp_path / "model.onnx")
    probabilities = Session(tmp_path / "model.onnx")({"features": features})["probabilities"]
    np.testing.assert_allclose(
        probabilities[:, -trees.output_size :], booster.predict(features).reshape(logits.shape), atol=1e-5
    )


@pytest.mark.parametrize(
    ("children", "logits"),
    [([[~1, 1], [~0, ~2]], [0, -1, 2]), ([[1, ~1], [~0, ~2]], [-1, 0, 0]), ([[~2, ~2], [~0, ~1]], [2, 2, 2])],
)
def test_the_children_of_a_root_never_have_one_index_which_onnxruntime_1_22_misreads(children, logits, tmp_path):
    features = np.array([[-1], [0.5], [5]], np.float32)
    tree = Forest.of_tree(np.zeros(2), np.arange(2), np.array(children), np.zeros(3), np.array([-1, 0, 2]))
    trees = table_of(features, np.array([0, 1, 1])).encoder
    weights = trees.weights_of([Member(BOOSTING, 0, Forest.join([tree])._asdict())])
    write_onnx(Architecture(trees, [SoftmaxHead(2)]), weights, tmp_path / "model.onnx")

    probabilities = Session(tmp_path / "model.onnx")({"features": features})["probabilities"]
    np.testing.assert_allclose(probabilities[:, 1], special.expit(logits), atol=1e-6)
    (node,) = (each for each in onnx.load(tmp_path / "model.onnx").graph.node if each.op_type == "TreeEnsemble")
    first, second = (onnx.helper.get_node_attr_value(node, f"nodes_{side}nodeids")[0] for side in ("true", "false"))
    assert first != second


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("dense_cells", [0, 10**6])
def test_stored_extra_trees_vote_as_scikit_learn_s_do(count, dense_cells, monkeypatch):
    monkeypatch.setattr(extra_trees, "_MOST_DENSE_CELLS", dense_cells)
    monkeypatch.setattr(extra_trees, "MOST_TREES", 20)
    features, classes = noisy(count)
    table = table_of(features, classes)
    fitted, (train, held_out) = extra_trees.fit_extra_trees(table, math.inf)[0], table.folds[0]
    votes = Forest(**fitted.weights).sums(features, table.encoder.output_size)
    np.testing.assert_allclose(table.encoder.logits_of_votes(votes[held_out]), fitted.logits, atol=1e-5)
    np.testing.assert_allclose(votes[train], table.targets[train], atol=1e-5)  # grown in full


def test_the_linear_member_is_scikit_learn_s_logistic_regression_with_its_weights():
    features, classes = noisy(3)
    weights = np.random.default_rng(1).uniform(0, 2, len(classes))
    table = table_of(features, classes, weights)
    train, held_out = table.folds[0]
    reference = LogisticRegression().fit(np.arcsinh(features[train]), classes[train], weights[train])
    expected = reference.decision_function(np.arcsinh(features[held_out]))
    np.testing.assert_allclose(fit_linear(table, math.inf)[0].logits, expected, atol=0.03)


def test_the_factors_find_the_member_that_knows_and_undo_its_scale():
    random = np.random.default_rng(0)
    true, noise = random.normal(0, 2, size=(2, 20_000, 1))
    table = table_of(np.float32(true), (random.logistic(size=len(true)) < true[:, 0]).astype(int))
    by_kind = [[Fitted({}, each[fold.held_out]) for fold in table.folds] for each in (2 * true, noise, -true)]
    assert fit_factors(table, by_kind[:2], [0, 1]) == pytest.approx([0.5, 0], abs=0.02)
    assert fit_factors(table, by_kind[1:], [0, 1]).max() < 0.03


def test_the_members_keep_to_their_limits_on_leaves_and_to_a_deadline(monkeypatch):
    table = table_of(*noisy(3, rows=2000))
    for module, fit in (
        (boosting, boosting.Boosting(boosting.BEST_SPLITS)),
        (extra_trees, extra_trees.fit_extra_trees),
    ):
        monkeypatch.setattr(module, "MOST_LEAVES", 6000)
        whole, hurried = ([Forest(**each.weights) for each in fit(table, end)] for end in (math.inf, 0))
        assert 1000 < sum(len(each.leaf_values) for each in whole) < 1.3 * 6000
        assert 0 < len(hurried[0].roots) < len(whole[0].roots) / 2
