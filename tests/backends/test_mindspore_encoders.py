"""The encoders and their heads on MindSpore against torch's, which are tested against transformers and enumeration."""

from dataclasses import replace

import numpy as np
import pytest
from mindspore import Tensor

from tests.backends.small_encoder import (
    BERT,
    LENGTHS,
    loss_and_gradients,
    random_weights,
    tagged_batch,
)
from tests.support import padded_batch
from trainers.backends.mindspore import buckets, devices
from trainers.backends.mindspore.layers import DropoutSites
from trainers.backends.placement import Placement, open_backend
from trainers.backends.protocol import SAMPLE_WEIGHTS
from trainers.models.architecture import Architecture
from trainers.models.heads.pooled import SoftmaxHead
from trainers.models.heads.tagging import TaggingHead

pytestmark = pytest.mark.slow

ROBERTA = replace(BERT, positions=42, first_position=2, segments=1, norm_epsilon=1e-2)
DISTILBERT = replace(BERT, segments=0, activation="gelu_tanh")
ELECTRA = replace(BERT, embedding_size=8, activation="relu")


@pytest.fixture(params=["cpu", pytest.param("ascend", marks=pytest.mark.ascend)])
def device(request):
    return request.param


def both_backends(device, model):
    backends = [open_backend(each, model) for each in (Placement("mindspore", device), Placement("torch", "cpu"))]
    for backend in backends:
        backend.load_weights(random_weights(model))
    return backends


def assert_same_gradients(backends, batches, frozen=()):
    ours, theirs = (loss_and_gradients(backend, batches, frozen) for backend in backends)
    for (loss, gradients), (expected_loss, expected) in zip(ours, theirs, strict=True):
        assert loss == pytest.approx(expected_loss, rel=1e-5)
        assert gradients.keys() == expected.keys()
        for name, gradient in expected.items():
            np.testing.assert_allclose(gradients[name], gradient, rtol=0, atol=1e-4 * abs(gradient).max(), err_msg=name)


def test_the_crf_with_spelling_also_where_scores_are_far_apart(device):
    model = Architecture(replace(BERT, spelling=True), [TaggingHead(2, crf=True)])
    backends, weights = both_backends(device, model), random_weights(model)
    for backend in backends:
        backend.load_weights({**weights, "head.weight": 6 * weights["head.weight"]})
    batch = tagged_batch(LENGTHS)
    assert 25 < np.ptp(backends[1].logits(batch)[0], axis=2).max() < 40
    assert_same_gradients(backends, [batch, tagged_batch([3, 2])])
    is_gold = batch["gold_tags"][..., None] == np.arange(5)
    marked_by_rules = np.where(is_gold[..., :1], np.float32([1, 0.9, 0.9, 0, 0]), is_gold)
    assert_same_gradients(backends, [{**batch, "allowed_tags": marked_by_rules}])

    # Hundreds apart, fp32 cannot hold the unlikely paths. The loss may then be too high, but learning goes on.
    results = []
    for backend in backends:
        backend.load_weights({**weights, "head.weight": 100 * weights["head.weight"]})
        loss = backend.compute_gradients(
            [{**batch, SAMPLE_WEIGHTS: np.ones(len(LENGTHS), "f")}], np.random.default_rng(0)
        )
        results.append((float(loss), float(backend.apply_gradients([0.0]))))
    assert np.isfinite(results).all()
    assert results[0][0] >= results[1][0] * (1 - 1e-5)


def test_the_softmax_head_on_frozen_embeddings_with_labels_and_with_targets(device):
    batch = tagged_batch(LENGTHS)
    targets = np.random.default_rng(2).random((*batch["gold_tags"].shape, 5), np.float32)
    backends = both_backends(device, Architecture(ROBERTA, [TaggingHead(2, crf=False)]))
    assert_same_gradients(backends, [batch, {**batch, "tag_targets": targets}], frozen="encoder.embeddings.")


def test_a_classifier_with_labels_and_with_targets(device):
    batch = {**padded_batch(LENGTHS), "labels": np.arange(len(LENGTHS)) % 3}
    targets = np.random.default_rng(2).random((len(LENGTHS), 3), np.float32)
    backends = both_backends(device, Architecture(ELECTRA, [SoftmaxHead(3, "max")]))
    assert_same_gradients(backends, [batch, {**batch, "targets": targets}])


@pytest.mark.parametrize(("encoder", "pool"), [(BERT, "pooler"), (ROBERTA, "cls"), (DISTILBERT, "mean")])
def test_each_pooling_gives_torchs_logits(device, encoder, pool):
    ours, theirs = both_backends(device, Architecture(encoder, [SoftmaxHead(3, pool, dropout=0.5)]))
    np.testing.assert_allclose(ours.logits(padded_batch(LENGTHS)), theirs.logits(padded_batch(LENGTHS)), atol=1e-5)


def test_rows_of_several_buckets_come_back_in_order_though_a_bucket_is_longer_than_the_model(device):
    ours, theirs = both_backends(
        device, Architecture(replace(BERT, spelling=True), [TaggingHead(2, crf=True, dropout=0.5)])
    )
    batch = tagged_batch([5, 40, *LENGTHS * 4, 33])
    real = batch["attention_mask"].astype(bool)
    np.testing.assert_allclose(ours.logits(batch)[0][real], theirs.logits(batch)[0][real], atol=1e-5)


def test_any_batch_is_cut_into_a_few_shapes(device):
    random = np.random.default_rng(0)
    batches = [padded_batch(random.integers(longest, size=random.integers(1, 70))) for longest in range(1, 514, 8)]
    shapes = {piece.arrays["input_ids"].shape for batch in batches for piece in buckets.cut_by_length(batch, device)}
    assert sorted(length for _, length in shapes) == [32, 64, 128, 256, 512]


def test_dropout_keeps_its_rate_and_the_mean_and_differs_between_sites_and_vectors(device):
    devices.start(device, small_operators=False)
    sites, ones = DropoutSites(), Tensor(np.ones((4, 100, 64), np.float32))
    dropouts = [sites.dropout(rate) for rate in (0.2, 0.0, 0.2)]
    noise = {name: Tensor(value) for name, value in sites.draw(400, 80, np.random.default_rng(0)).items()}
    first, untouched, last = (dropout(ones, noise).asnumpy().reshape(400, 64) for dropout in dropouts)
    assert (untouched == 1).all()
    assert np.unique(first).tolist() == pytest.approx([0, 1.25])
    assert (first == 0).mean() == pytest.approx(0.2, abs=0.01)
    assert ((first == 0) & (last == 0)).mean() == pytest.approx(0.2**2, abs=0.005)
    assert len(np.unique(first, axis=0)) > 300
