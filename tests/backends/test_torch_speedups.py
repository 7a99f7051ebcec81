"""What makes training fast must change no result."""

import numpy as np
import pytest
import torch

from optim.groups import Rates, group_parameters
from optim.settings import OptimizerSettings
from optim.torch_adapter import TorchOptimizer
from tests.support import best_bytes, cli, losses, padded_batch, python
from trainers.backends.placement import Placement, open_backend
from trainers.backends.protocol import SAMPLE_WEIGHTS
from trainers.backends.torch import devices
from trainers.backends.torch.dropout import dropout
from trainers.backends.torch.encoders import attention
from trainers.backends.torch.encoders.attention import Packing
from trainers.config.training import ComputeOptions
from trainers.models.architecture import Architecture
from trainers.models.heads.pooled import SoftmaxHead
from trainers.models.heads.tagging import TaggingHead
from trainers.models.pretrained.loader import load_pretrained
from trainers.utils.machine import cpu_quota


@pytest.mark.parametrize("rate", [0.001, 0.1, 0.5])
def test_dropout_drops_at_its_rate_keeps_the_mean_and_masks_the_gradient_alike(rate):
    torch.manual_seed(0)
    ones = torch.ones(1001, 999, requires_grad=True)
    dropped = dropout(ones, rate, training=True)
    dropped.sum().backward()
    assert torch.equal(ones.grad, dropped)
    assert dropped.mean().item() == pytest.approx(1, abs=0.005)
    for place_in_word in range(8):
        assert (dropped.flatten()[place_in_word::8] == 0).float().mean().item() == pytest.approx(rate, abs=0.007)
    assert (dropped == 0).any()


def attended_row_by_row(query_key_value, lengths, heads, kept=lambda row: 1):
    rows = query_key_value[: sum(lengths)].unflatten(1, (3, heads, -1)).split(lengths)
    parts = (row.permute(1, 2, 0, 3) for row in rows)
    attended = [((q @ k.mT / q.shape[2] ** 0.5).softmax(-1) * kept(at)) @ v for at, (q, k, v) in enumerate(parts)]
    return torch.cat(attended, dim=1).transpose(0, 1).flatten(1)


def assert_same_with_gradients(ours, theirs, query_key_value, **tolerance):
    pull = torch.randn_like(theirs)
    gradients = [torch.autograd.grad(each[: len(pull)], query_key_value, pull)[0] for each in (ours, theirs)]
    torch.testing.assert_close([ours[: len(pull)], gradients[0]], [theirs, gradients[1]], **tolerance)


@pytest.mark.parametrize("lengths", [[5, 2, 9, 1, 4, 7], [3], [8, 8], [130, 2, 3, 4, 5, 6, 7, 8, 9]])
def test_attention_with_dropout_and_its_gradient_equal_those_of_each_row_alone(monkeypatch, lengths):
    def draw(*arguments):
        kept, scale = original(*arguments)
        masks.extend((kept * scale).unflatten(0, (-1, 3)))
        return kept, scale

    torch.manual_seed(0)
    original, masks = attention.draw_kept, []
    monkeypatch.setattr(attention, "draw_kept", draw)
    packed = Packing(torch.tensor(padded_batch(lengths)["attention_mask"]), torch.device("cpu"))
    query_key_value, lengths = torch.randn(len(packed.positions), 36, requires_grad=True), sorted(lengths)
    ours = attention.choose_attention(packed, 3, 12, 0.3, "default")(query_key_value)
    theirs = attended_row_by_row(query_key_value, lengths, 3, lambda at: masks[at][:, : lengths[at], : lengths[at]])
    assert_same_with_gradients(ours, theirs, query_key_value)
    assert any((mask == 0).any() for mask in masks)


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_variable_length_attention_keeps_to_each_row(device):
    """The meta device checks the operator's arguments, and that it has a gradient."""
    packed = Packing(torch.tensor(padded_batch([5, 2, 9, 1, 4, 7])["attention_mask"]), torch.device(device))
    query_key_value = torch.randn(32, 96, dtype=torch.float16, device=device, requires_grad=True)
    ours = attention.FlashAttention(packed, 2, 0.0)(query_key_value)
    theirs = attended_row_by_row(query_key_value, [1, 2, 4, 5, 7, 9], 2)
    assert_same_with_gradients(ours, theirs, query_key_value, atol=1e-2, rtol=1e-2)


@pytest.mark.slow
def test_gradient_checkpointing_and_reading_losses_late_change_no_bit(tiny_bert, tmp_path, monkeypatch):
    command = ["ner", "--model", tiny_bert, "--batch-size", 8, "--max-steps", 25, "--export", "none", "--output-dir"]
    assert cli(*command, tmp_path / "plain").status == 0
    assert cli(*command, tmp_path / "recomputed", "--gradient-checkpointing").status == 0
    monkeypatch.setattr("trainers.backends.torch.backend.TorchBackend.runs_ahead", True)
    assert cli(*command, tmp_path / "ahead", "--save-steps", 15, "--keep-checkpoints", 5).status == 0
    assert (tmp_path / "ahead" / "checkpoints" / "checkpoint-15").is_dir()
    for other in (tmp_path / "recomputed", tmp_path / "ahead"):
        assert (losses(other), best_bytes(other)) == (losses(tmp_path / "plain"), best_bytes(tmp_path / "plain"))


def test_gradient_checkpointing_keeps_less_for_the_backward_pass(tiny_bert):
    def kept(recompute):
        model, sizes = Architecture(load_pretrained(str(tiny_bert)).encoder, [SoftmaxHead(2, "mean", dropout=0.1)]), []
        network = open_backend(
            Placement("torch", "cpu"), model, ComputeOptions(gradient_checkpointing=recompute)
        ).network
        batch = {name: torch.tensor(value) for name, value in {**padded_batch([60] * 4), "labels": [0] * 4}.items()}
        with torch.autograd.graph.saved_tensors_hooks(
            lambda value: sizes.append(value.nbytes) or value, lambda value: value
        ):
            network(batch)
        return sum(sizes)

    assert kept(recompute=True) < kept(recompute=False) / 3


def test_a_step_never_waits_for_the_device(tiny_bert, monkeypatch):
    """The meta device holds no numbers, so anything that would read from a GPU fails on it."""
    monkeypatch.setattr(devices, "choose_device", lambda asked, gpu_ids: torch.device("meta"))
    monkeypatch.setattr("torch.optim.AdamW.step", lambda optimizer: None)  # it has no kernel there
    backend = open_backend(
        Placement("torch", "auto"),
        Architecture(load_pretrained(str(tiny_bert)).encoder, [TaggingHead(2, crf=True, dropout=0.1)]),
    )
    groups = group_parameters(backend.trainable_shapes(), Rates(1, 1, 1), 0)
    backend.prepare(OptimizerSettings("adamw", max_grad_norm=1.0), groups)
    batch = padded_batch([4, 7, 5])
    batch |= {
        "unit_mask": batch["attention_mask"],
        "gold_tags": batch["attention_mask"],
        SAMPLE_WEIGHTS: np.ones(3, np.float32),
    }
    assert backend.compute_gradients([batch], np.random.default_rng(0)).is_meta
    assert backend.apply_gradients([1.0] * len(groups)).is_meta
    assert backend.runs_ahead


@pytest.mark.parametrize("name", ["adamw", "momentum"])
def test_loss_scaling_skips_overflows_as_torchs_own_scaler_does_and_resumes(monkeypatch, name):
    monkeypatch.setattr("optim.torch_adapter.LOSS_SCALE_PATIENCE", 3)
    ours, theirs = (torch.ones(3, requires_grad=True) for _ in range(2))
    reference = (
        torch.optim.AdamW([theirs], 0.1, weight_decay=0) if name == "adamw" else torch.optim.SGD([theirs], 0.1, 0.9)
    )
    scaler, state = torch.amp.GradScaler("cpu", init_scale=2.0**12, growth_interval=3), {}
    for step in range(12):
        optimizer = TorchOptimizer(
            OptimizerSettings(name, max_grad_norm=1.0),
            group_parameters({"w": (3,)}, Rates(0, 0, 0.1), 0),
            {"w": ours},
            scale_loss=True,
        )
        for key, value in state.items():
            optimizer.state[key].copy_(value)
        optimizer.set_steps_done(step)
        factor = torch.tensor([1.0, -2.0, torch.inf if step in (1, 2, 7) else 0.5])
        optimizer.backward((ours**2 * factor).sum())
        assert optimizer.step([0.1]).isfinite()
        state = optimizer.state

        scaler.scale((theirs**2 * factor).sum()).backward()
        scaler.unscale_(reference)
        torch.nn.utils.clip_grad_norm_([theirs], 1.0)
        scaler.step(reference)
        scaler.update()
        reference.zero_grad()
        torch.testing.assert_close(ours, theirs)
        assert state["loss_scale.value"].item() == scaler.get_scale()


def test_running_out_of_memory_names_the_flags_that_help(tiny_bert, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "trainers.backends.torch.encoders.post_norm.Layer.forward", lambda *_: torch.empty(2**60, dtype=torch.uint8)
    )
    output = cli("ner", "--model", tiny_bert, "--output-dir", tmp_path)
    assert (output.status, "--gradient-checkpointing" in output.err, "--batch-size" in output.err) == (1, True, True)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "6400000 100000\n"}, 8),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({}, None),
    ],
)
def test_a_containers_cpu_quota_is_read(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(8))
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert cpu_quota(tmp_path) == cores


def test_torch_takes_no_more_threads_than_the_quota(monkeypatch):
    earlier = torch.get_num_threads()
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(devices, "cpu_quota", lambda: 1)
    torch.set_num_threads(4)
    try:
        devices.tune_host()
        assert torch.get_num_threads() == 1
    finally:
        torch.set_num_threads(earlier)


@pytest.mark.slow
def test_mkl_has_chosen_its_kernels_before_threads_can_race_for_them():
    # While MKL chooses, a thread may read the type 9, whose exp is off by 3e-9. Until it has, the variable forces that.
    program = """
import os, numpy, torch
from trainers.backends.torch import devices
devices.tune_host()
os.environ["MKL_VML_DEBUG_CPU_TYPE"] = "9"
values = numpy.linspace(-3, 3, 8000)
numpy.testing.assert_allclose(torch.from_numpy(values).exp(), numpy.exp(values), rtol=1e-14)
"""
    finished = python("-c", program)
    assert finished.returncode == 0, finished.stderr
