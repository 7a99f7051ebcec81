"""fp16 and bf16 on MindSpore against torch's, and a run on a CPU that multiplies as the first Ascend 910 does."""

import json
import math
import os
from functools import partial
from unittest import mock

import mindspore as ms
import numpy as np
import pytest
import torch
from mindspore import Parameter, Tensor, nn, ops

from optim import mindspore_adapter
from optim.groups import Rates, group_parameters
from optim.settings import OptimizerSettings
from tests.backends.small_encoder import BERT, LENGTHS, loss_and_gradients, random_weights, tagged_batch
from tests.backends.test_mindspore_runs import as_it_was_after
from tests.support import best_bytes, history, losses, manifest, succeed
from trainers.backends.mindspore import crf, devices
from trainers.backends.mindspore.cpu_process import outputs_on_cpu
from trainers.backends.mindspore.layers import Hardware, Product
from trainers.backends.placement import Placement, open_backend
from trainers.backends.protocol import SAMPLE_WEIGHTS
from trainers.backends.torch.crf import CRF as TorchCRF
from trainers.backends.torch.network import LOW_PRECISION
from trainers.config.training import ComputeOptions
from trainers.models.architecture import Architecture
from trainers.models.heads.crf import CRF_WEIGHTS
from trainers.models.heads.tagging import TaggingHead
from trainers.utils.errors import InputError, RunError

pytestmark = pytest.mark.slow

TAGGER = Architecture(BERT, [TaggingHead(2, crf=True)])


@pytest.fixture(autouse=True)
def started(request):
    if not request.node.get_closest_marker("ascend"):  # a process takes one device for good
        devices.start("cpu", small_operators=False)


class InFp16(nn.Cell):
    def __init__(self, primitive, **options):
        super().__init__()
        self.multiply = primitive(**options)

    def construct(self, left, right):
        left_half, right_half = (ops.Cast()(ops.Cast()(each, ms.float16), ms.float32) for each in (left, right))
        return ops.Cast()(ops.Cast()(self.multiply(left_half, right_half), ms.float16), left.dtype)


def name_the_npu(monkeypatch, name):
    context = mock.Mock(**{"get_instance.return_value.get_ascend_soc_version.return_value": name})
    monkeypatch.setattr(devices, "MSContext", context)


@pytest.fixture
def first_910(started, monkeypatch):
    """In this process alone, the CPU passes for that NPU, and rounds every matrix product and its gradients."""
    name_the_npu(monkeypatch, "ascend910")
    monkeypatch.setattr(devices, "choose_device", lambda asked: "ascend")
    monkeypatch.setattr(devices, "_select_device", lambda device: None)
    for name in ("bmm", "matmul"):
        monkeypatch.setattr(ops, name, InFp16(ops.BatchMatMul))
    for name in ("MatMul", "BatchMatMul"):
        monkeypatch.setattr(ops, name, partial(InFp16, getattr(ops, name)))


def test_a_run_whose_every_product_is_rounded_ends_with_a_checked_export_and_resumes_exactly(
    first_910, tiny_bert, tmp_path
):
    command = ["ner", "--model", tiny_bert, "--max-length", 32, "--batch-size", 8, "--max-steps", 4, "--dropout", 0]
    command += ["--save-steps", 2, "--lr", 1e-3, "--other-lr", 0.05, "--resume", "--output-dir"]
    run, exact = tmp_path / "run", tmp_path / "exact"
    assert "with mindspore on ascend in fp16" in succeed(*command, run, "--backend", "mindspore")
    assert manifest(run)["check"]["largest_difference"] < 1e-5
    assert json.loads((run / "config.json").read_text())["precision"] == "fp16"

    succeed(*command, exact, "--backend", "torch", "--device", "cpu", "--precision", "fp32", "--export", "none")
    assert 1e-6 < np.abs(np.divide(losses(run), losses(exact)) - 1).max() < 1e-2

    resumed = as_it_was_after(2, run, tmp_path / "resumed")
    assert "after step 2" in succeed(*command, resumed, "--backend", "mindspore", "--export", "none")
    assert (history(resumed), best_bytes(resumed)) == (history(run), best_bytes(run))


def test_a_step_in_which_the_npu_saturates_is_skipped_and_halves_the_scale(first_910, monkeypatch):
    backend = open_backend(Placement("mindspore", "ascend"), TAGGER, ComputeOptions("fp16"))
    backend.load_weights(random_weights(TAGGER))
    groups = group_parameters(TAGGER.shapes(), Rates(0.1, 0.1, 0.1), 0)
    backend.prepare(OptimizerSettings("sgd"), groups)
    batch = {**tagged_batch(LENGTHS), SAMPLE_WEIGHTS: np.full(len(LENGTHS), 1e-3, np.float32)}  # too light to overflow

    def step(status_is_clean):
        monkeypatch.setattr(ms.amp, "all_finite", lambda _: status_is_clean)
        before, scale = backend.weights(), backend._optimizer.loss_scale
        backend.compute_gradients([batch], np.random.default_rng(0))
        backend.apply_gradients([0.1] * len(groups))
        moved = any((value != before[name]).any() for name, value in backend.weights().items())
        return moved, backend._optimizer.loss_scale / scale

    assert [step(True), step(False)] == [(True, 1), (False, 0.5)]


def test_the_crf_keeps_its_loss_and_gradients_where_products_are_rounded(first_910, monkeypatch):
    monkeypatch.setattr(crf, "_MOST_TERMS", 3000)  # so that the first products come in parts
    batch, weights = tagged_batch([9, 1, 32, 17]), random_weights(TAGGER)
    emissions = np.random.default_rng(0).normal(0, 8, (4, 32, 5)).astype(np.float32)
    parameters = {name: Parameter(weights[name], name) for name in CRF_WEIGHTS}
    ours = crf.CRF(TAGGER.head.constraints(), parameters, Hardware("ascend"))
    inputs = {name: Tensor(value) for name, value in crf.crf_inputs(batch, 5).items()}
    loss, gradient = ms.value_and_grad(lambda scores: ours(scores, inputs))(Tensor(emissions))

    theirs, scores = TorchCRF(TAGGER.head.constraints()), torch.tensor(emissions, requires_grad=True)
    theirs.load_state_dict({name.removeprefix("crf."): torch.tensor(weights[name]) for name in CRF_WEIGHTS})
    expected = theirs(scores, torch.tensor(batch["gold_tags"]), torch.tensor(batch["unit_mask"]).bool())
    expected.sum().backward()
    np.testing.assert_allclose(loss.asnumpy(), expected.detach(), rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(gradient.asnumpy(), scores.grad, atol=1e-4)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_product_and_its_gradients_are_rounded_as_under_torchs_autocast(precision):
    # Sums of four are so short that their order decides no rounding.
    left, right, upstream = np.random.default_rng(0).normal(size=(3, 4, 4)).astype(np.float32)
    product = Product(ops.MatMul(), Hardware("cpu", precision))
    gradients = ms.grad(lambda *both: (product(*both) * Tensor(upstream)).sum(), (0, 1))(Tensor(left), Tensor(right))

    operands = [torch.tensor(each, requires_grad=True) for each in (left, right)]
    with torch.autocast("cpu", LOW_PRECISION[precision]):
        expected = (operands[0] @ operands[1]).float()
    expected.backward(torch.tensor(upstream))
    np.testing.assert_array_equal(product(Tensor(left), Tensor(right)).asnumpy(), expected.detach())
    np.testing.assert_array_equal([each.asnumpy() for each in gradients], [each.grad for each in operands])


@pytest.mark.parametrize("device", ["cpu", pytest.param("ascend", marks=pytest.mark.ascend)])
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_taggers_gradients_are_about_as_far_from_fp32_as_torchs_in_that_precision(device, precision):
    def state(placement, precision):
        backend = open_backend(placement, TAGGER, ComputeOptions(precision))
        backend.load_weights(random_weights(TAGGER))
        ((loss, state),) = loss_and_gradients(backend, [tagged_batch(LENGTHS)], ())
        return {"loss": loss, **state}

    def error(found):
        return math.hypot(*(np.linalg.norm(found[name] - exact[name]) for name in exact))

    if precision == "bf16" and devices.is_first_910(device):
        pytest.skip("missing hardware: an NPU with bf16")
    exact, theirs = (state(Placement("torch", "cpu"), each) for each in ("fp32", precision))
    ours = state(Placement("mindspore", device), precision)
    assert ours.keys() == theirs.keys()  # so a checkpoint opens on either
    assert error(theirs) / 4 < error(ours) < 2 * error(theirs)


@pytest.mark.parametrize("name", ["adamw", "momentum"])
def test_loss_scaling_skips_overflows_as_torchs_own_scaler_does_and_resumes(monkeypatch, name):
    monkeypatch.setattr(mindspore_adapter, "LOSS_SCALE_PATIENCE", 3)
    ours, theirs = Parameter(np.ones(3, np.float32), "w"), torch.ones(3, requires_grad=True)
    reference = torch.optim.AdamW([theirs], 0.1) if name == "adamw" else torch.optim.SGD([theirs], 0.1, 0.9)
    reference.param_groups[0]["weight_decay"] = 0
    scaler, state = torch.amp.GradScaler("cpu", init_scale=2.0**12, growth_interval=3), {}
    settings, groups = OptimizerSettings(name, max_grad_norm=1.0), group_parameters({"w": (3,)}, Rates(0, 0, 0.1), 0)
    for step in range(12):
        optimizer = mindspore_adapter.MindSporeOptimizer(settings, groups, {"w": ours}, scale_loss=True)
        for key, value in state.items():
            ops.Assign()(optimizer.state[key], value)
        optimizer.set_steps_done(step)
        factor = np.array([1.0, -2.0, np.inf if step in (1, 2, 7) else 0.5], np.float32)
        gradient = 2 * ours.asnumpy() * factor * optimizer.loss_scale
        saturated = step == 7  # as the first 910 overflows
        gradient = gradient.clip(-65504, 65504) if saturated else gradient
        assert math.isfinite(optimizer.step({"w": Tensor(gradient)}, [0.1], saturated=saturated))
        state = optimizer.state

        scaler.scale((theirs**2 * torch.tensor(factor)).sum()).backward()
        scaler.unscale_(reference)
        torch.nn.utils.clip_grad_norm_([theirs], 1.0)
        scaler.step(reference)
        scaler.update()
        reference.zero_grad()
        np.testing.assert_allclose(ours.asnumpy(), theirs.detach(), atol=1e-5)
        assert optimizer.loss_scale == scaler.get_scale()


def test_overflows_that_no_scale_cures_show_in_the_norm():
    groups, parameters = group_parameters({"w": (1,)}, Rates(0, 0, 0.1), 0), {"w": Parameter(np.ones(1, "f"), "w")}
    optimizer = mindspore_adapter.MindSporeOptimizer(OptimizerSettings("sgd"), groups, parameters, scale_loss=True)
    norms = [optimizer.step({"w": Tensor([1.0])}, [0.1], saturated=True) for _ in range(21)]
    assert norms == [0.0] * 20 + [math.inf]


@pytest.mark.parametrize(("npu", "chosen"), [("ascend910", "fp16"), ("ascend910b", "bf16"), ("ascend910_93", "bf16")])
def test_auto_follows_the_npu(monkeypatch, npu, chosen):
    name_the_npu(monkeypatch, npu)
    assert [devices.choose_precision("auto", device) for device in ("ascend", "cpu")] == [chosen, "fp32"]
    assert devices.choose_precision("fp32", "ascend") == "fp32"


def test_bf16_is_refused_on_the_npu_that_lacks_it(first_910):
    with pytest.raises(InputError, match=r"has no bf16\. Give --precision fp16"):
        open_backend(Placement("mindspore", "ascend"), TAGGER, ComputeOptions("bf16"))


def test_a_reference_process_that_dies_gets_one_message():
    with (
        pytest.raises(RunError, match="reference on the CPU ended with status 3"),
        outputs_on_cpu(partial(os._exit, 3), {}),
    ):
        pass
