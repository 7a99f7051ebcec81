"""Devices, precision and workers on PyTorch."""

import atexit
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any
from weakref import WeakSet

import torch
import torch.distributed as distributed
from torch.nn.parallel import DistributedDataParallel

from trainers.backends.protocol import Workers
from trainers.backends.torch.gpu_support import has_flash_attention, why_unusable
from trainers.config.training import ComputeOptions
from trainers.utils.arrays import Array
from trainers.utils.errors import InputError, RunError
from trainers.utils.hardware import cpu_quota, keep_freed_memory
from trainers.utils.launch import launcher

_wrappers: WeakSet[DistributedDataParallel] = WeakSet()


def choose_device(asked: str, gpu_ids: Sequence[int]) -> torch.device:
    if asked == "cpu":
        return torch.device("cpu")
    wanted = gpu_ids or [int(os.environ["LOCAL_RANK"]) if launcher() == "torchrun" else 0]
    for gpu in wanted:
        if reason := why_unusable(gpu):
            if asked != "auto":
                raise InputError(f"GPU {gpu} was asked for, but {reason}")
            logging.getLogger(__name__).warning(f"GPU {gpu} is left unused, and the CPU is taken: {reason}")
            return torch.device("cpu")
    present = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if asked == "auto" and not present:
        return torch.device("cpu")
    if max(wanted) >= present:
        raise InputError(
            f"GPU {max(wanted)} was asked for, but torch {torch.__version__} finds {present or 'none'}. "
            "To train on the CPU, give --device cpu and no --gpu-ids."
        )
    torch.cuda.set_device(wanted[0])
    return torch.device("cuda", wanted[0])


def resolve_options(asked: ComputeOptions, device: torch.device) -> ComputeOptions:
    cpu = _cpu_capabilities()
    # Emulated bf16 is slower than fp32.
    if device.type == "cuda":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    else:
        precision = "bf16" if cpu.get("avx512_bf16") or cpu.get("amx_bf16") else "fp32"
    # MKL leaves AVX-512 unused on AMD's processors, which alone have SSE4a. Elsewhere it beats oneDNN.
    kernels = (
        "onednn" if cpu.get("sse4a") and cpu.get("avx512_f") and torch.backends.mkldnn.is_available() else "default"
    )
    if device.type == "cuda":
        kernels = "varlen" if has_flash_attention(device) else "default"
    return asked.resolved(precision=precision, kernels=kernels)


def _cpu_capabilities() -> Mapping[str, Any]:
    if hasattr(torch.cpu, "get_capabilities"):
        return torch.cpu.get_capabilities()
    return {"avx512_bf16": torch.cpu._is_avx512_bf16_supported()}  # an older torch does not tell who made the CPU


def tune_host() -> None:
    keep_freed_memory()
    # MKL chooses its kernels in the first exp, tanh or the like. If threads share that call, one may get a less exact
    # kernel, and the run does not repeat: pytorch/pytorch#188792.
    torch.ones(1).exp()
    if (quota := cpu_quota()) and "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(min(quota, torch.get_num_threads()))


def join_workers(device: torch.device) -> Workers:
    if launcher() != "torchrun":
        return Workers()
    if not distributed.is_initialized():
        # DistributedDataParallel would import it later, and its default arguments would hold the group for ever.
        import_module("torch.distributed.nn")
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(_leave_workers)
    return Workers(distributed.get_rank(), distributed.get_world_size(), partial(_all_reduce, device=device))


def on_workers(network: torch.nn.Module, find_unused_parameters: bool) -> DistributedDataParallel:
    wrapper = DistributedDataParallel(network, find_unused_parameters=find_unused_parameters)
    _wrappers.add(wrapper)
    return wrapper


def _leave_workers() -> None:
    """Gloo's threads end only when nothing refers to their group.

    One that frees a tensor while Python shuts down cannot take the GIL, and aborts the process.
    """
    # The wrappers go first: theirs must not be the last reference, or they would wait for the threads with the GIL.
    for wrapper in _wrappers:
        vars(wrapper).clear()
    distributed.destroy_process_group()


@contextmanager
def known_failures() -> Iterator[None]:
    """Explain a lost worker and a lack of memory. torch often reports either as a plain RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, distributed.DistError) or "gloo/transport" in str(error):
            raise RunError("Another worker has stopped. Start the job again with --resume.") from error
        if any(words in str(error) for words in ("out of memory", "can't allocate memory", "ALLOC_FAILED")):
            raise RunError(
                "Out of memory. Give --gradient-checkpointing, or halve --batch-size and double "
                "--gradient-accumulation-steps, or lower --max-length."
            ) from error
        raise


def _all_reduce(values: Array, device: torch.device) -> Array:
    tensor = torch.tensor(values, device=device)
    with known_failures():
        distributed.all_reduce(tensor)
    return tensor.cpu().numpy()
