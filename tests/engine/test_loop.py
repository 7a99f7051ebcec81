"""The loop against a hand-written one, and its callbacks."""

import re

import numpy as np
import pytest
import torch
from transformers import get_linear_schedule_with_warmup

from optim.groups import Rates, group_parameters
from optim.settings import OptimizerSettings, Schedule
from trainers.backends.placement import Placement, open_backend
from trainers.backends.protocol import SAMPLE_WEIGHTS, Workers
from trainers.engine.loop import Batches, Callback, EarlyStopping, Loop
from trainers.models.architecture import Architecture
from trainers.models.encoders.mlp import MLP
from trainers.models.heads.pooled import SoftmaxHead
from trainers.models.weights import initial_weights
from trainers.utils.errors import RunError
from trainers.workflows.callbacks import LossMonitor, ProgressBar, TimeMonitor

MODEL = Architecture(MLP([0.0] * 4, [1.0] * 4, []), [SoftmaxHead(3)])
WEIGHTS = initial_weights(MODEL.new_shapes(), 0)
FEATURES = np.random.default_rng(0).normal(size=(23, 4)).astype(np.float32)
LABELS = FEATURES[:, :3].argmax(axis=1)
ROWS = [{"features": features, "labels": label} for features, label in zip(FEATURES, LABELS, strict=True)]


def stack(rows):
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def make_loop(backend="torch", steps=12, rows=ROWS, **options):
    """An epoch is three steps, of 8, 8 and 7 rows."""
    backend = open_backend(Placement(backend, "cpu"), MODEL)
    backend.load_weights(WEIGHTS)
    groups = group_parameters(backend.trainable_shapes(), Rates(0, 0, 0.1), 0.05)
    backend.prepare(OptimizerSettings("adamw", max_grad_norm=0.5), groups)
    batches = Batches(rows, stack, batch_size=4, accumulation=2)
    return Loop(backend, batches, groups, Schedule("linear", steps, 0.25), **options)


def scripted(*scores):
    remaining = iter(scores)
    return lambda: {"accuracy": next(remaining)}


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["torch", "mindspore"])
def test_the_loop_equals_a_hand_written_one(backend):
    loop = make_loop(backend)
    layer = torch.nn.Linear(4, 3)
    layer.load_state_dict({name.removeprefix("head."): torch.tensor(value) for name, value in WEIGHTS.items()})
    groups = [{"params": [layer.weight], "weight_decay": 0.05}, {"params": [layer.bias], "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, lr=0.1)
    schedule, expected = get_linear_schedule_with_warmup(optimizer, 3, 12), []
    for step in range(1, 13):
        rows = loop.batches.indices(step)
        loss = torch.nn.functional.cross_entropy(layer(torch.tensor(FEATURES[rows])), torch.tensor(LABELS[rows]))
        expected.append((loss.item(), schedule.get_last_lr()[0]))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(layer.parameters(), 0.5)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()

    np.testing.assert_allclose([(each["loss"], each["lr"]) for each in loop.run().history], expected, atol=1e-5)
    np.testing.assert_allclose(loop.backend.weights()["head.weight"], layer.weight.detach(), atol=1e-5)


def test_each_epoch_takes_every_row_once_in_a_new_order():
    batches = Batches(ROWS, stack, batch_size=5)
    first, second = (np.concatenate([batches.indices(step) for step in range(a, a + 5)]).tolist() for a in (1, 6))
    assert sorted(first) == sorted(second) == list(range(23))
    assert first != second


@pytest.mark.parametrize("count", [1, 2, 5])
def test_workers_share_each_row_once_and_all_get_a_batch(count):
    batches = Batches([{"row": np.array(row)} for row in range(23)], stack, batch_size=5, accumulation=3)
    parts = [batches.for_worker(2, Workers(rank, count)) for rank in range(count)]  # batches of 5 and 3 rows
    assert all(len(part) == 2 and all(len(batch["row"]) for batch in part) for part in parts)
    weights = np.zeros(23)
    for batch in (batch for part in parts for batch in part):
        np.add.at(weights, batch["row"], batch[SAMPLE_WEIGHTS])
    np.testing.assert_allclose(weights, np.isin(np.arange(23), batches.indices(2)) / 8)


def test_the_best_weights_are_kept_and_training_stops_when_patience_ends():
    seen = {}

    class Watcher(Callback):
        def on_evaluation(self, loop, record):
            seen[record["step"]] = loop.backend.weights()["head.weight"]

    loop = make_loop(steps=30, evaluate=scripted(0.2, 0.6, 0.5, 0.4, 0.9), callbacks=[Watcher(), EarlyStopping(2)])
    progress = loop.run()
    assert (list(seen), progress.best_step, progress.best_score) == ([3, 6, 9, 12], 6, 0.6)
    np.testing.assert_array_equal(loop.backend.weights()["head.weight"], seen[6])


def test_a_run_that_ends_inside_an_epoch_is_evaluated_and_a_tie_goes_to_the_later_weights():
    progress = make_loop(steps=4, evaluate=scripted(0.5, 0.5)).run()
    assert [record["step"] for record in progress.history if "dev" in record] == [3, 4]
    assert progress.best_step == 4


def test_the_monitors_say_loss_running_mean_and_time(capsys):
    progress = make_loop(callbacks=[LossMonitor(5), TimeMonitor(3), ProgressBar()]).run()
    said, (fourth, fifth) = capsys.readouterr().err, (record["loss"] for record in progress.history[3:5])
    assert f"epoch 2 step 5: loss {fifth:.4f}, mean {(fourth + fifth) / 2:.4f}" in said
    assert "step 4:" not in said
    assert said.count("ms a step") == 4
    assert re.search(r"step 10/12, \d\d:\d\d left", said)
    assert progress.timed_rows == 4 * 23 - 8


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["torch", "mindspore"])
def test_a_loss_that_is_not_finite_stops_the_run_at_its_step(backend):
    rows = list(ROWS)
    poisoned = make_loop().batches.indices(2)[0]
    rows[poisoned] = {**rows[poisoned], "features": np.full(4, np.nan, np.float32)}
    with pytest.raises(RunError, match="loss is nan at step 2"):
        make_loop(backend, rows=rows).run()
