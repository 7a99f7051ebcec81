"""What torch is asked to do on a GPU. Without the mark `cuda`, the meta device or the driver's answers stand in."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from optim.groups import Rates, group_parameters
from optim.settings import OptimizerSettings
from tests.support import cli, manifest, padded_batch, save_tiny_model, succeed
from trainers import Trainer
from trainers.backends.placement import Placement, open_backend
from trainers.backends.protocol import SAMPLE_WEIGHTS
from trainers.backends.torch import devices
from trainers.backends.torch.backend import ModuleBackend
from trainers.backends.torch.devices import why_unusable
from trainers.config.training import ComputeOptions
from trainers.models.architecture import Architecture
from trainers.models.heads.pooled import SoftmaxHead
from trainers.models.heads.span import SpanHead
from trainers.models.pretrained.loader import load_pretrained

ARCHITECTURES = {"12.6": ["sm_50", "sm_60", "sm_70", "sm_80", "sm_90"], "13.0": ["sm_75", "sm_90a", "compute_120"]}


def prepared(folder, head, device, **options):
    model = Architecture(load_pretrained(str(folder)).encoder, [head])
    backend = open_backend(Placement("torch", device), model, ComputeOptions(**options))
    backend.prepare(OptimizerSettings("sgd"), group_parameters(backend.trainable_shapes(), Rates(1, 1, 1), 0))
    return backend


def span_batch():
    batch = padded_batch([4, 7, 5])
    labels = np.zeros((3, 7, 8, 2), bool)
    batch |= {"unit_mask": batch["attention_mask"], "unmarked": np.zeros((3, 2), bool)}
    return {**batch, "gold_spans": labels, SAMPLE_WEIGHTS: np.ones(3, np.float32)}


def test_cudnn_is_kept_from_an_encoders_attention_and_is_allowed_afterwards(tmp_path, monkeypatch):
    def attend(*arguments, **options):
        allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
        return original(*arguments, **options)

    original, allowed = nn.functional.scaled_dot_product_attention, []
    monkeypatch.setattr(nn.functional, "scaled_dot_product_attention", attend)
    folder = save_tiny_model(tmp_path, attention_probs_dropout_prob=0.0, num_hidden_layers=1)
    backend = prepared(folder, SoftmaxHead(2, "mean"), "cpu", gradient_checkpointing=True)
    batch = {**padded_batch([4]), "labels": np.zeros(1, np.int64), SAMPLE_WEIGHTS: np.ones(1, np.float32)}
    backend.compute_gradients([batch], np.random.default_rng(0))
    backend.logits(batch)
    assert allowed == [False] * 3  # the forward pass, its repeat, and the logits
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_the_span_head_makes_no_blocking_copy(tiny_bert, monkeypatch):
    class Copies(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            if operator is torch.ops.aten._to_copy.default and arguments[0].is_cpu and options.get("device") == meta:
                blocking.append(not options.get("non_blocking"))
            return operator(*arguments, **options or {})

    meta, blocking = torch.device("meta"), []
    monkeypatch.setattr(devices, "choose_device", lambda asked, gpu_ids: meta)
    backend = prepared(tiny_bert, SpanHead(2, 8), "auto")
    with Copies():
        backend.compute_gradients([span_batch()], np.random.default_rng(0))
    assert set(blocking) == {False}


@pytest.mark.cuda
def test_on_a_gpu_a_span_step_neither_waits_nor_takes_cudnns_attention(tiny_bert):
    backend = prepared(tiny_bert, SpanHead(2, 8), "cuda", precision="auto")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        torch.cuda.set_sync_debug_mode("error")
        try:
            backend.compute_gradients([span_batch()], np.random.default_rng(0))
        finally:
            torch.cuda.set_sync_debug_mode("default")
    attention = {event.name for event in profile.events() if "attention" in event.name}
    assert attention and not [name for name in attention if "cudnn" in name]


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_an_exports_reference_does_not_come_from_the_wrapper_that_runs_on_gpus(
    tiny_bert, tmp_path, monkeypatch, device
):
    def open_rounding(backend, *arguments):
        original(backend, *arguments)
        backend._on_gpus = torch.autocast(device, torch.float16)(backend.network.forward)

    original = ModuleBackend.__init__
    monkeypatch.setattr(ModuleBackend, "__init__", open_rounding)
    flags = ["--max-steps", 2, "--precision", "fp16", "--device", device, "--output-dir", tmp_path / "ner"]
    succeed("ner", "--model", tiny_bert, *flags)
    model, rows = nn.Linear(3, 2), [([100.0 * row, 1.0, 0.5], row % 2) for row in range(6)]
    Trainer(model, {"epochs": 1, "device": device, "output_dir": tmp_path / "own"}).fit(rows)
    assert manifest(tmp_path / "ner")["check"]["largest_difference"] < 1e-5
    assert manifest(tmp_path / "own")["check"]["largest_difference"] < 1e-4
    assert model.weight.device.type == device


def install(monkeypatch, built_for, driver, capability, starts=True):
    """One GPU, its driver's library, and a torch."""

    def answering(answer):
        def function(pointer, *arguments):
            pointer._obj.value = answer(*arguments)
            return 0

        return function

    library = SimpleNamespace(
        cuInit=lambda flags: 0,
        cuDriverGetVersion=answering(lambda: driver),
        cuDeviceGetCount=answering(lambda: 1),
        cuDeviceGet=answering(lambda index: index),
        cuDeviceGetAttribute=answering(lambda attribute, gpu: {75: capability[0], 76: capability[1]}[attribute]),
    )
    load = ctypes.CDLL
    monkeypatch.setattr(ctypes, "CDLL", lambda name, **more: library if name == "libcuda.so.1" else load(name, **more))
    monkeypatch.setattr(torch.version, "cuda", built_for)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: starts)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ARCHITECTURES[built_for])


@pytest.mark.parametrize(
    ("machine", "cause", "way_out"),
    [
        ((None, 13000, (8, 6), False), "built without CUDA", "cu130"),
        ((None, 11040, (7, 0), False), "built without CUDA", "a driver for CUDA 12, and a torch"),
        (("13.0", 12020, (8, 0), False), "built for CUDA 13.0, and the driver goes up to 12.2", "cu126"),
        (("13.0", 13000, (7, 0)), "no kernels for its compute capability, 7.0", "cu126"),
        (("12.6", 12080, (12, 0)), "no kernels for its compute capability, 12.0", "cu128"),
        (("12.6", 12080, (3, 7)), "no kernels for its compute capability, 3.7", "a newer GPU"),
        (("12.6", 12080, (8, 0), False), "cannot start CUDA", "torch.cuda.init()"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_explained(monkeypatch, machine, cause, way_out):
    install(monkeypatch, *machine)
    assert cause in why_unusable(0) and way_out in why_unusable(0)
    assert why_unusable(1) is None


@pytest.mark.parametrize("machine", [("12.6", 12020, (8, 9)), ("13.0", 13000, (9, 0)), ("13.0", 13020, (13, 0))])
def test_a_later_minor_version_and_code_that_the_driver_compiles_will_do(monkeypatch, machine):
    install(monkeypatch, *machine)
    assert why_unusable(0) is None


@pytest.mark.slow
def test_auto_says_why_it_takes_the_cpu_and_cuda_is_refused(monkeypatch, tmp_path):
    install(monkeypatch, None, 13000, (8, 6), starts=False)
    command = ["tabular", "--backend", "torch", "--max-steps", 1, "--export", "none", "--overwrite"]
    command += ["--output-dir", tmp_path, "--device"]
    assert "warning: GPU 0 is left unused, and the CPU is taken: torch" in succeed(*command, "auto")
    assert "GPU" not in succeed(*command, "cpu")
    refused = cli(*command, "cuda")
    assert (refused.status, "GPU 0 was asked for, but torch" in refused.err, "cu130" in refused.err) == (2, True, True)


@pytest.mark.cuda
def test_a_gpu_that_works_is_not_refused():
    assert devices.choose_device("auto", ()).type == "cuda"
