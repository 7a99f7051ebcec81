"""The temperature against a search of a grid, and the heads that start from the means of their classes."""

import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import cosine_similarity

from trainers.backends.placement import Placement, open_backend
from trainers.inference.session import Session
from trainers.models.architecture import Architecture
from trainers.models.encoders.mlp import MLP
from trainers.models.heads.pooled import SigmoidHead, SoftmaxHead
from trainers.onnx.architecture import write_onnx

RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.normal(size=(40, 5)).astype(np.float32)
HAS_LABEL = VECTORS[:, :3] + 0.3 * RANDOM.normal(size=(40, 3)) > [0, 0.5, 1]
GRID = np.geomspace(0.1, 10, 2000)


@pytest.mark.parametrize("scale", [0.01, 0.4, 1, 4, 100])
def test_the_temperature_of_a_softmax_has_the_least_cross_entropy_on_a_grid(scale):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (60, 3))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    targets = np.where(np.eye(3)[labels], 61 / 62, 1 / 124)
    with np.errstate(divide="ignore"):
        losses = -(targets * np.log(softmax(scale * logits / GRID[:, None, None], axis=2))).sum(axis=(1, 2))
    fitted = SoftmaxHead(3).calibrated(scale * logits, labels)
    assert fitted.temperature == pytest.approx(GRID[losses.argmin()], rel=0.005)


@pytest.mark.parametrize("scale", [0.4, 3])
def test_the_temperature_of_sigmoids_has_the_least_loss_on_platts_targets(scale):
    random = np.random.default_rng(0)
    logits = random.normal(-1, 2, (60, 3))
    labels = random.random(logits.shape) < expit(logits)
    targets = np.where(labels, (labels.sum() + 1) / (labels.sum() + 2), 1 / ((~labels).sum() + 2)).ravel()

    def loss(temperature):
        chances = np.tile(expit(scale * logits / temperature).ravel(), 2)
        return log_loss(np.repeat([1, 0], 180), chances, sample_weight=np.append(targets, 1 - targets))

    best = min(scale * np.geomspace(0.5, 2, 100), key=loss)
    assert SigmoidHead(3).calibrated(scale * logits, labels).temperature == pytest.approx(best, rel=0.01)


def test_without_a_known_label_the_temperature_stays_at_one():
    assert SoftmaxHead(2).calibrated(np.ones((3, 2)), np.full(3, -1)).temperature == 1


def similarity_to_means(has_label):
    return cosine_similarity(VECTORS, [VECTORS[column].mean(axis=0) for column in has_label.T])


def logits_on(framework, head, has_label):
    """The encoder has no layers, so the head reads the vectors themselves."""
    backend = open_backend(Placement(framework, "cpu"), Architecture(MLP([0.0] * 5, [1.0] * 5, []), [head]))
    backend.load_weights(head.from_class_means(VECTORS, has_label))
    return backend.logits({"features": VECTORS})[0]


FRAMEWORKS = ["torch", pytest.param("mindspore", marks=pytest.mark.slow)]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_cosine_softmax_head_starts_as_the_similarity_to_each_class_mean(framework):
    has_label = np.eye(3, dtype=bool)[VECTORS[:, :3].argmax(axis=1)]
    logits = logits_on(framework, SoftmaxHead(3, cosine=True), has_label)
    np.testing.assert_allclose(logits, 15 * similarity_to_means(has_label), atol=1e-4)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_cosine_sigmoid_head_starts_between_the_means_with_and_without_each_label(framework):
    prior = logit((HAS_LABEL.sum(axis=0) + 0.5) / 41)
    expected = 15 * (similarity_to_means(HAS_LABEL) - similarity_to_means(~HAS_LABEL)) + prior
    np.testing.assert_allclose(logits_on(framework, SigmoidHead(3, cosine=True), HAS_LABEL), expected, atol=1e-4)


def test_a_label_that_all_examples_have_or_that_none_has_gets_finite_weights():
    has_label = np.tile([True, False], (40, 1))
    assert np.isfinite(logits_on("torch", SigmoidHead(2, cosine=True), has_label)).all()


def test_the_graph_of_a_cosine_sigmoid_head_gives_the_same_probabilities(tmp_path):
    head = SigmoidHead(3, temperature=2.0, cosine=True)
    model = Architecture(MLP([0.0] * 5, [1.0] * 5, []), [head])
    write_onnx(model, head.from_class_means(VECTORS, HAS_LABEL), tmp_path / "model.onnx")
    exported = Session(tmp_path / "model.onnx")({"features": VECTORS})["probabilities"]
    np.testing.assert_allclose(exported, expit(logits_on("torch", head, HAS_LABEL) / 2), atol=1e-5)
