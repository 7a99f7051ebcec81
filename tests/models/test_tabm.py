from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.preprocessing import RobustScaler

from optim.groups import Rates, group_parameters
from optim.settings import OptimizerSettings
from trainers.backends.placement import Placement, open_backend
from trainers.backends.protocol import SAMPLE_WEIGHTS
from trainers.inference.session import Session
from trainers.models.architecture import Architecture
from trainers.models.encoders.bins import fit_bins
from trainers.models.encoders.tabm import BIN_HEIGHT, TabM
from trainers.models.heads.pooled import SigmoidHead, SoftmaxHead
from trainers.onnx.architecture import write_onnx
from trainers.utils.arrays import softmax

RANDOM = np.random.default_rng(0)
NUMBERS = np.stack([RANDOM.lognormal(size=300), RANDOM.integers(3, size=300), np.full(300, 7)], 1).astype(np.float32)
PLACEMENTS = [
    Placement("torch", "cpu"),
    pytest.param(Placement("mindspore", "cpu"), marks=pytest.mark.slow),
    pytest.param(Placement("torch", "cuda"), marks=pytest.mark.cuda),
]


def model(numbers=3, categories=(2, 3, 60, 4), terms=(30, 0)):
    """With every weight random, and rows that reach past the training range."""
    encoder = TabM.fit(NUMBERS[:, :numbers], np.zeros(numbers), categories, terms)
    architecture, random = Architecture(encoder, [SoftmaxHead(3)]), np.random.default_rng(1)
    weights = {
        name: value + random.normal(0, 0.1, value.shape).astype(np.float32)
        for name, value in architecture.initial_weights(0).items()
    }
    features = (random.random((9, encoder.width)) < 0.1).astype(np.float32)
    features[:, :numbers] = NUMBERS[:9, :numbers]
    features[:2, :numbers] = [[3e38], [-50]]
    return architecture, weights, features


def member_logits(encoder, weights, row):
    """One row, a member at a time, in float64."""
    parts = []
    for at, edges in enumerate(encoder.edges):
        scaled = (float(row[at]) - encoder.center[at]) / (encoder.scale[at] or np.inf)
        bins = [np.interp(row[at], edges[bin : bin + 2], [0, 1]) for bin in range(len(edges) - 1)]
        encoded = [scaled / np.sqrt(1 + (scaled / 3) ** 2), *(BIN_HEIGHT * np.subtract(bins, encoder.bin_means[at]))]
        parts.append(encoded @ weights["numbers.weight"][at, : len(encoded)])
    for start, end, weight in encoder.blocks:
        parts.append(row[start:end] @ weights[f"{weight}.weight"] if weight else row[start:end])
    for member in range(encoder.members):
        values = np.concatenate(parts) * weights["first.gamma"][member]
        for layer in range(len(encoder.hidden_sizes)):
            values = (weights[f"hidden.{layer}.weight"] @ values + weights[f"hidden.{layer}.bias"][member]).clip(min=0)
        yield weights["head.weight"] @ (values * weights["last.gamma"][member]) + weights["head.bias"]


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("shape", [{}, {"numbers": 0}, {"categories": (), "terms": ()}])
def test_backends_and_the_graph_average_the_members_and_each_has_its_own_loss(placement, shape, tmp_path):
    architecture, weights, features = model(**shape)
    expected = np.array([list(member_logits(architecture.encoder, weights, row)) for row in features])
    undropped = replace(architecture, encoder=replace(architecture.encoder, dropout=0))
    backend = open_backend(placement, undropped)
    backend.load_weights(weights)
    np.testing.assert_allclose(backend.logits({"features": features})[0], expected.mean(axis=1), atol=1e-4)

    backend.prepare(OptimizerSettings("sgd"), group_parameters(backend.trainable_shapes(), Rates(1, 1, 1), 0))
    labels = np.arange(9) % 3
    batch = {"features": features, "labels": labels, SAMPLE_WEIGHTS: np.full(9, 1 / 9, np.float32)}
    loss = -np.log(softmax(expected)[np.arange(9), :, labels]).mean()
    assert float(backend.compute_gradients([batch], np.random.default_rng(0))) == pytest.approx(loss, rel=1e-4)

    write_onnx(architecture, weights, tmp_path / "model.onnx")
    exported = Session(tmp_path / "model.onnx")({"features": features})["probabilities"]
    np.testing.assert_allclose(exported, softmax(expected.mean(axis=1)), atol=1e-5)


def test_the_scale_is_scikit_learns_and_the_bins_are_centred():
    encoder, theirs = model()[0].encoder, RobustScaler().fit(NUMBERS[:, :2])
    np.testing.assert_allclose([encoder.center[:2], encoder.scale[:2]], [theirs.center_, theirs.scale_], rtol=1e-6)
    assert (encoder.edges[1:], encoder.scale[2]) == ([[0, 1, 2], [7]], 0)
    np.testing.assert_allclose(encoder.encode_numbers(NUMBERS)[:, :, 1:].mean(axis=1), 0, atol=1e-5)


def test_a_column_that_is_mostly_zero_keeps_bins_and_a_scale_for_the_rest():
    fitted = fit_bins(np.concatenate([np.zeros(5000), np.arange(1, 402)]), 0, 48)
    assert (len(fitted.edges), fitted.center, fitted.scale) == (49, 0, 201)


def test_a_wide_table_gets_fewer_bins_and_smaller_embeddings():
    encoder = TabM.fit(RANDOM.normal(size=(60, 2000)), np.zeros(2000), (), ())
    assert encoder.new_shapes()["numbers.weight"] == (2000, 5, 1)


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("head", [SoftmaxHead(3), SigmoidHead(3)], ids=["allowed classes", "label weights"])
def test_each_member_gets_its_rows_soft_labels_and_their_mask(placement, head):
    architecture, weights, features = model()
    logits = np.array([list(member_logits(architecture.encoder, weights, row)) for row in features])
    counted = ~np.eye(3, dtype=bool)[np.arange(9) % 3]
    targets = np.random.default_rng(2).random((9, 3), np.float32) * counted
    batch = {"features": features, "labels": np.zeros(9, np.int64), "targets": targets}
    if isinstance(head, SoftmaxHead):
        batch["allowed_classes"] = counted
        each = targets[:, None] * (logsumexp(logits, 2, counted[:, None], keepdims=True) - logits)
    else:
        batch["label_weights"] = 2 * counted.astype(np.float32)
        each = 2 * counted[:, None] * (np.logaddexp(0, logits) - targets[:, None] * logits)

    backend = open_backend(placement, Architecture(replace(architecture.encoder, dropout=0), [head]))
    backend.load_weights(weights)
    backend.prepare(OptimizerSettings("sgd"), group_parameters(backend.trainable_shapes(), Rates(1, 1, 1), 0))
    batch[SAMPLE_WEIGHTS] = np.linspace(0.1, 1, 9, dtype=np.float32)
    loss = float(backend.compute_gradients([batch], np.random.default_rng(0)))
    assert loss == pytest.approx(each.sum(axis=2).mean(axis=1) @ batch[SAMPLE_WEIGHTS], rel=1e-4)
