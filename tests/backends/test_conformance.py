"""One suite for every backend and device. The reference is plain torch, written out here."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from optim.groups import Rates, group_parameters
from optim.settings import OptimizerSettings
from tests.backends.small_encoder import (
    JOINT,
    joint_batch,
    loss_and_gradients,
    random_weights,
)
from trainers.backends.placement import Placement, open_backend
from trainers.backends.protocol import SAMPLE_WEIGHTS
from trainers.models.architecture import Architecture
from trainers.models.encoders.mlp import MLP
from trainers.models.heads.pooled import SigmoidHead, SoftmaxHead
from trainers.models.weights import initial_weights
from trainers.utils.errors import InputError

MODEL = Architecture(MLP([1.0, 0.0, -1.0], [2.0, 1.0, 0.5], [6]), [SoftmaxHead(4)])
WEIGHTS = initial_weights(MODEL.new_shapes(), seed=0)
GROUPS = group_parameters(MODEL.new_shapes(), Rates(0, 0, 0.05), weight_decay=0.1)
RATES = [0.05, 0.02]


@pytest.fixture(
    params=[
        pytest.param(Placement("torch", "cpu"), id="torch"),
        pytest.param(Placement("mindspore", "cpu"), id="mindspore", marks=pytest.mark.slow),
        pytest.param(Placement("torch", "cuda"), id="cuda", marks=pytest.mark.cuda),
        pytest.param(Placement("torch", "cuda", (0, 1)), id="two-gpus", marks=pytest.mark.cuda(gpus=2)),
        pytest.param(Placement("mindspore", "ascend"), id="ascend", marks=pytest.mark.ascend),
    ]
)
def placement(request):
    return request.param


def prepared(placement, optimizer="adamw", model=MODEL, groups=GROUPS, **settings):
    backend = open_backend(placement, model)
    backend.load_weights(WEIGHTS)
    backend.prepare(OptimizerSettings(optimizer, **settings), groups)
    return backend


def batch(seed, rows=10, sample_weight=0.1):
    random = np.random.default_rng(seed)
    features, labels = random.normal(size=(rows, 3)).astype(np.float32), random.integers(4, size=rows)
    return {"features": features, "labels": labels, SAMPLE_WEIGHTS: np.full(rows, sample_weight, np.float32)}


def step(backend, *batches, seed=0, rates=RATES):
    loss = backend.compute_gradients(batches, np.random.default_rng(seed))
    return float(loss), float(backend.apply_gradients(rates))


def plain_logits(weights, features):
    scaled = (torch.tensor(features) - torch.tensor(MODEL.encoder.mean)) / torch.tensor(MODEL.encoder.scale)
    hidden = (scaled @ weights["hidden.0.weight"].T + weights["hidden.0.bias"]).relu()
    return hidden @ weights["head.weight"].T + weights["head.bias"]


def assert_close(actual, expected, atol):
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], rtol=0, atol=atol, err_msg=name)


@pytest.mark.parametrize(
    ("name", "reference", "sample_weight", "clip"),
    [
        ("sgd", torch.optim.SGD, 0.1, 0.0),
        ("momentum", lambda groups: torch.optim.SGD(groups, momentum=0.9), 0.1, 0.3),
        ("adam", torch.optim.Adam, 0.1, 0.3),
        ("adamw", torch.optim.AdamW, 0.1, 0.3),
        ("adamw", torch.optim.AdamW, 1e-5, 0.0),  # small gradients show a misplaced epsilon
    ],
)
def test_updates_equal_those_of_torchs_own_optimizers(placement, name, reference, sample_weight, clip):
    backend = prepared(placement, name, max_grad_norm=clip)
    weights = {key: torch.tensor(value, requires_grad=True) for key, value in WEIGHTS.items()}
    matrices, biases = ([value for value in weights.values() if value.ndim == ndim] for ndim in (2, 1))
    optimizer = reference([{"params": matrices, "weight_decay": 0.1}, {"params": biases, "weight_decay": 0.0}])
    for number in range(20):
        data, rates = batch(number, sample_weight=sample_weight), [rate / (1 + number / 10) for rate in RATES]
        logits = plain_logits(weights, data["features"])
        loss = functional.cross_entropy(logits, torch.tensor(data["labels"]), reduction="sum") * sample_weight
        optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(weights.values(), clip or float("inf"))
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        optimizer.step()
        assert step(backend, data, rates=rates) == pytest.approx((loss.item(), norm.item()), rel=1e-4)
    assert_close(backend.weights(), {key: value.detach().numpy() for key, value in weights.items()}, 2e-5)


def test_no_optimizer_moves_no_weight(placement):
    backend = prepared(placement, "none")
    loss, _ = step(backend, batch(0))
    assert loss == pytest.approx(np.log(4), abs=0.1)
    assert_close(backend.weights(), WEIGHTS, 0)


def test_a_parameter_in_no_group_is_frozen(placement):
    head = {name: shape for name, shape in MODEL.new_shapes().items() if name.startswith("head.")}
    backend = prepared(placement, "momentum", groups=group_parameters(head, Rates(0, 0, 0.05), weight_decay=0.1))
    _, norm = step(backend, batch(0))
    assert {name for name, value in backend.weights().items() if (value != WEIGHTS[name]).any()} == set(head)
    assert set(backend.optimizer_state()) == {f"velocity.{name}" for name in head}

    weights = {name: torch.tensor(value, requires_grad=name in head) for name, value in WEIGHTS.items()}
    logits = plain_logits(weights, batch(0)["features"])
    functional.cross_entropy(logits, torch.tensor(batch(0)["labels"])).backward()
    assert norm == pytest.approx(torch.nn.utils.get_total_norm([weights[name].grad for name in head]).item(), rel=1e-5)


def test_targets_take_the_place_of_labels(placement):
    data = {**batch(0), "targets": np.random.default_rng(1).random((10, 4), np.float32)}  # they need not add up to 1
    logits = plain_logits({name: torch.tensor(value) for name, value in WEIGHTS.items()}, data["features"])
    expected = functional.cross_entropy(logits, torch.tensor(data["targets"]))
    assert step(prepared(placement, "none"), data)[0] == pytest.approx(expected.item(), rel=1e-5)


def test_logits_whose_exponentials_overflow_have_torchs_loss_and_gradients(placement):
    large = {**WEIGHTS, "head.bias": np.array([500, 499, -500, 0], np.float32)}
    backend = prepared(placement, "sgd")
    backend.load_weights(large)
    weights = {name: torch.tensor(value, requires_grad=True) for name, value in large.items()}
    logits = plain_logits(weights, batch(0)["features"])
    loss = functional.cross_entropy(logits, torch.tensor(batch(0)["labels"]))
    norm = torch.nn.utils.get_total_norm(torch.autograd.grad(loss, list(weights.values())))
    assert step(backend, batch(0)) == pytest.approx((loss.item(), norm.item()), rel=1e-4)


def test_the_average_weighs_each_step_by_its_age(placement):
    backend, seen = prepared(placement, "sgd", average_decay=0.5), []
    for number in range(3):
        step(backend, batch(number))
        seen.append(backend.weights())
    expected = {f"average.{name}": np.average([each[name] for each in seen], 0, [1, 2, 4]) for name in WEIGHTS}
    assert_close(backend.optimizer_state(), expected, 1e-6)


def test_accumulated_batches_equal_one_large_batch(placement):
    whole, parts = prepared(placement, "sgd"), prepared(placement, "sgd")
    data = batch(0)
    pieces = [{name: value[rows] for name, value in data.items()} for rows in (slice(0, 7), slice(7, 10))]
    assert step(parts, *pieces) == pytest.approx(step(whole, data), rel=1e-5)
    assert_close(parts.weights(), whole.weights(), 1e-6)


@pytest.mark.parametrize("rows", [1, 33])
def test_logits_are_those_of_the_weights_last_loaded(placement, rows):
    backend, features = prepared(placement), batch(0, rows)["features"]
    step(backend, batch(1))
    backend.logits({"features": features})
    other = initial_weights(MODEL.new_shapes(), seed=1)
    backend.load_weights(other)
    expected = plain_logits({name: torch.tensor(value) for name, value in other.items()}, features)
    np.testing.assert_allclose(backend.logits({"features": features})[0], expected, atol=1e-6)


def test_saved_state_is_a_copy_and_continues_exactly(placement):
    backend = prepared(placement)
    step(backend, batch(0))
    weights, state = backend.weights(), backend.optimizer_state()
    assert set(state) == {f"{slot}.{name}" for slot in ("first_moment", "second_moment") for name in WEIGHTS}
    first = step(backend, batch(1)), backend.weights()
    step(backend, batch(2))
    backend.load_weights(weights)
    backend.load_optimizer_state(state, steps_done=1)
    assert step(backend, batch(1)) == first[0]
    assert_close(backend.weights(), first[1], 0)


def test_dropout_follows_the_seed_and_is_the_same_on_every_backend(placement):
    model = replace(MODEL, encoder=replace(MODEL.encoder, dropout=0.5))
    ours, reference = prepared(placement, "none", model), prepared(Placement("torch", "cpu"), "none", model)
    first, other, again = (step(ours, batch(0), seed=seed)[0] for seed in (0, 1, 0))
    assert first == again != other
    assert first == pytest.approx(step(reference, batch(0), seed=0)[0], abs=1e-5)


def test_weights_load_with_a_wrappers_prefix_and_are_saved_without(placement):
    backend = prepared(placement)
    backend.load_weights({f"module.{name}": value + 1 for name, value in WEIGHTS.items()})
    assert_close(backend.weights(), {name: value + 1 for name, value in WEIGHTS.items()}, 0)
    with pytest.raises(InputError, match="No weight fits"):
        backend.load_weights({"other.weight": WEIGHTS["head.weight"]}, strict=False)


def assert_loss_and_gradients(backend, weights, data, plain_losses):
    """`plain_losses` gives the loss of each row from the weights, which are tensors."""
    tensors = {name: torch.tensor(value, requires_grad=True) for name, value in weights.items()}
    loss = (plain_losses(tensors) * torch.tensor(data[SAMPLE_WEIGHTS])).sum()
    loss.backward()
    assert step(backend, data)[0] == pytest.approx(loss.item(), rel=1e-5)
    # After one step, each velocity is a gradient.
    assert_close(backend.optimizer_state(), {f"velocity.{name}": each.grad for name, each in tensors.items()}, 1e-6)


def without_decay(placement, model, weights):
    backend = open_backend(placement, model)
    backend.load_weights(weights)
    backend.prepare(OptimizerSettings("momentum"), group_parameters(model.shapes(), Rates(0, 0, 0.05), weight_decay=0))
    return backend


def test_the_softmax_covers_only_the_allowed_classes(placement):
    random = np.random.default_rng(1)
    allowed = (random.random((10, 4)) < 0.5) | np.eye(4, dtype=bool)[batch(0)["labels"]]
    targets = random.random((10, 4), np.float32) * allowed
    data = {**batch(0), "targets": targets, "allowed_classes": allowed}

    def plain_losses(weights):
        rows = zip(plain_logits(weights, data["features"]), torch.tensor(targets), torch.tensor(allowed), strict=True)
        return torch.stack([functional.cross_entropy(logits[kept], soft[kept]) for logits, soft, kept in rows])

    assert_loss_and_gradients(without_decay(placement, MODEL, WEIGHTS), WEIGHTS, data, plain_losses)


def test_each_binary_cross_entropy_counts_as_its_label_weight(placement):
    targets, label_weights = np.random.default_rng(1).random((2, 10, 4), np.float32)
    label_weights[:, 2] = 0
    data = {**batch(0), "targets": targets, "label_weights": label_weights}

    def plain_losses(weights):
        chances, soft = plain_logits(weights, data["features"]).sigmoid(), torch.tensor(targets)
        return -(torch.tensor(label_weights) * (soft * chances.log() + (1 - soft) * (1 - chances).log())).sum(dim=1)

    backend = without_decay(placement, MODEL.with_head(SigmoidHead(4)), WEIGHTS)
    assert_loss_and_gradients(backend, WEIGHTS, data, plain_losses)


def test_the_loss_and_gradients_of_two_heads_are_the_sums_of_each_alone(placement):
    def alone_or_both(placement, heads):
        model = replace(JOINT, heads=heads)
        backend = open_backend(placement, model)
        backend.load_weights({name: weights[name] for name in model.shapes()})
        logits = backend.logits(data)
        return logits, *next(loss_and_gradients(backend, [data], frozen=()))

    weights, data = random_weights(JOINT), joint_batch()
    (classes, tags), loss, gradients = alone_or_both(placement, JOINT.heads)
    alone = [alone_or_both(Placement("torch", "cpu"), [head]) for head in JOINT.heads]
    ((own_classes,), (own_tags,)), own_losses, own_gradients = zip(*alone, strict=True)
    real = data["attention_mask"].astype(bool)
    np.testing.assert_allclose(classes, own_classes, atol=1e-5)
    np.testing.assert_allclose(tags[real], own_tags[real], atol=1e-5)
    assert loss == pytest.approx(sum(own_losses), rel=1e-5)
    assert gradients.keys() == {name for each in own_gradients for name in each}
    for name, gradient in gradients.items():
        expected = sum(each.get(name, 0) for each in own_gradients)
        np.testing.assert_allclose(gradient, expected, rtol=0, atol=1e-4 * abs(expected).max(), err_msg=name)
