"""Chooses the device and the precision on PyTorch, joins the other workers, and explains why a GPU is unusable."""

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
from trainers.config.training import ComputeOptions
from trainers.utils.arrays import Array
from trainers.utils.errors import InputError, RunError
from trainers.utils.machine import cpu_quota, keep_freed_memory, launcher, nvidia_driver

_wrappers: WeakSet[DistributedDataParallel] = WeakSet()
_OLDEST_IN_CUDA_13, _FIRST_BEYOND_CUDA_12_6 = (7, 5), (10, 0)  # compute capabilities


def choose_device(asked: str, gpu_ids: Sequence[int]) -> torch.device:
    if asked == "cpu":
        return torch.device("cpu")
    if asked == "mps":
        return _apple_gpu()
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


def _apple_gpu() -> torch.device:
    if not torch.backends.mps.is_available():
        raise InputError(
            f"--device mps was asked for, but torch {torch.__version__} finds no Apple GPU. "
            "To train on the CPU, give --device cpu."
        )
    if launcher():
        raise InputError("Workers cannot share an Apple GPU. Start one process, or give --device cpu.")
    return torch.device("mps")


def to_device(values: torch.Tensor, device: torch.device | str) -> torch.Tensor:
    """Copy without waiting for the device. An Apple GPU would read the source later, when it may have been freed."""
    return values.to(device, non_blocking=torch.device(device).type != "mps")


def has_usable_gpu() -> bool:
    return why_unusable(0) is None and torch.cuda.is_available()


def resolve_options(asked: ComputeOptions, device: torch.device) -> ComputeOptions:
    if device.type == "mps" and asked.precision == "fp16":
        raise InputError("On an Apple GPU, torch cannot skip a step that overflows fp16. Give --precision fp32.")
    cpu = _cpu_capabilities()
    # Emulated bf16 is slower than fp32.
    if device.type == "cuda":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    elif device.type == "mps":
        precision = "fp32"
    else:
        precision = "bf16" if cpu.get("avx512_bf16") or cpu.get("amx_bf16") else "fp32"
    if device.type == "cuda":
        kernels = "varlen" if has_flash_attention(device) else "default"
    elif cpu.get("sse4a") and cpu.get("avx512_f") and torch.backends.mkldnn.is_available():
        # MKL leaves AVX-512 unused on AMD's processors, which alone have SSE4a. Elsewhere it beats oneDNN.
        kernels = "onednn"
    else:
        kernels = "default"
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
    """Destroy the process group before Python shuts down.

    Gloo's threads end only when nothing refers to their group. One that frees a tensor during the shutdown cannot take
    the GIL, and aborts the process.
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


def why_unusable(gpu: int) -> str | None:
    """Return why torch cannot use this GPU, or None if it can, or if the driver does not show the GPU either."""
    driver = nvidia_driver()
    if driver is None or gpu >= len(driver.capabilities):
        return None
    capability, built_for = driver.capabilities[gpu], torch.version.cuda
    if built_for is None:
        cause = "is built without CUDA"
    elif int(built_for.partition(".")[0]) > driver.cuda[0]:
        cause = f"is built for CUDA {built_for}, and the driver goes up to {_dotted(driver.cuda)}"
    elif not torch.cuda.is_available():
        return f"torch {torch.__version__} cannot start CUDA. `torch.cuda.init()` in Python says why."
    elif not any(_runs_on(code, capability) for code in torch.cuda.get_arch_list()):
        cause = f"has no kernels for its compute capability, {_dotted(capability)}"
    else:
        return None
    return f"torch {torch.__version__} {cause}. Install {_suitable_build(driver.cuda, capability)}."


def _runs_on(code: str, capability: tuple[int, int]) -> bool:
    """Return whether code that was compiled for an architecture runs on a GPU of this capability.

    Machine code such as sm_80 serves one major version. The driver compiles compute_80 for all later ones too.
    """
    kind, _, number = code.partition("_")
    compiled = divmod(int(number.rstrip("af")), 10)
    return compiled <= capability and (kind == "compute" or compiled[0] == capability[0])


def _suitable_build(driver: tuple[int, int], capability: tuple[int, int]) -> str:
    if capability < (5, 0):
        return "a newer GPU, since no torch from 2.7 has kernels for this one"
    if driver[0] >= 13 and capability >= _OLDEST_IN_CUDA_13:
        return "a torch that is built for CUDA 13.0 (+cu130)"
    if capability >= _FIRST_BEYOND_CUDA_12_6:
        return "a torch that is built for CUDA 12.8 (+cu128) or 12.9 (+cu129)"
    newer_driver = "a driver for CUDA 12, and " if driver[0] < 12 else ""
    return f"{newer_driver}a torch that is built for CUDA 12.6 (+cu126)"


def _dotted(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"


def has_flash_attention(device: torch.device) -> bool:
    """Return whether this build of torch can run FlashAttention on the device."""
    sample = torch.empty(1, 1, 8, 64, dtype=torch.float16, device=device, requires_grad=True)
    asked = torch.backends.cuda.SDPAParams(sample, sample, sample, None, 0.1, False, False)
    return torch.backends.cuda.can_use_flash_attention(asked)
