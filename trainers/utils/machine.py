"""Facts about the machine and the launcher that started this process, known before any framework is imported."""

import ctypes
import math
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Literal, NamedTuple

_DEVICE_FILES = Path("/dev")
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # in CUdevice_attribute
_in_trial_run = ContextVar("in_trial_run", default=False)
_CGROUPS = Path("/sys/fs/cgroup")


def launcher() -> Literal["torchrun", "msrun"] | None:
    if "MS_ROLE" in os.environ:
        return "msrun"
    return "torchrun" if {"RANK", "LOCAL_RANK", "WORLD_SIZE"} <= os.environ.keys() else None


def started_per_npu() -> bool:
    """Return whether ModelArts' Ascend engine started this process, as one of several with an NPU each."""
    return launcher() is None and {"RANK_ID", "RANK_SIZE"} <= os.environ.keys()


def workers_started() -> int:
    """Return how many copies of this command ModelArts has started."""
    count = os.environ.get("RANK_SIZE" if started_per_npu() else "MA_NUM_HOSTS", "")
    return int(count) if count.isdecimal() else 1


def is_follower() -> bool:
    """Return whether this process is one of several that were launched, and not the worker of rank 0."""
    if started_per_npu():
        return os.environ["RANK_ID"] != "0"
    if launcher() == "msrun":
        return os.environ["MS_ROLE"] != "MS_WORKER" or os.environ.get("RANK_ID", "0") != "0"
    return launcher() == "torchrun" and os.environ["RANK"] != "0"


def devices_present(device: str) -> int | None:
    """Return how many cuda or ascend devices the driver shows, or None if only the framework can tell."""
    if device == "ascend":
        return len(list(_DEVICE_FILES.glob("davinci[0-9]*")))
    if driver := nvidia_driver():
        return len(driver.capabilities)
    return None if (_DEVICE_FILES / "kfd").exists() else 0  # to torch, AMD's GPUs are cuda too


class NvidiaDriver(NamedTuple):
    cuda: tuple[int, int]  # the newest version that it runs
    capabilities: list[tuple[int, int]]  # of each GPU that this process may use


def nvidia_driver() -> NvidiaDriver | None:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return None

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        return 0 if getattr(driver, function)(ctypes.byref(answer), *arguments) else answer.value

    gpus = [] if driver.cuInit(0) else [ask("cuDeviceGet", index) for index in range(ask("cuDeviceGetCount"))]
    capabilities = [
        (ask("cuDeviceGetAttribute", _CAPABILITY_MAJOR, gpu), ask("cuDeviceGetAttribute", _CAPABILITY_MINOR, gpu))
        for gpu in gpus
    ]
    return NvidiaDriver(divmod(ask("cuDriverGetVersion") // 10, 100), capabilities)


@contextmanager
def trial_run() -> Iterator[None]:
    """Mark the block as a dry run for another machine, so that this one's frameworks and devices are not checked."""
    token = _in_trial_run.set(True)
    try:
        yield
    finally:
        _in_trial_run.reset(token)


def is_trial_run() -> bool:
    return _in_trial_run.get()


def cpu_quota(root: Path = _CGROUPS) -> int | None:
    """Return the number of cores that the container may use, or None if it has no limit.

    Libraries count the host's cores, and are then throttled.
    """
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroups 2, and 1
        try:
            quota, period = map(int, " ".join((root / name).read_text() for name in names).split())
        except (OSError, ValueError):  # no such file, or "max"
            continue
        return min(math.ceil(quota / period), len(os.sched_getaffinity(0))) if quota > 0 else None
    return None


def threads_allowed() -> int | None:
    """Return the number of threads to use, or None to leave the choice to the library."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() else cpu_quota()


def cores_allowed() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return threads_allowed() or cores or 1


def keep_freed_memory() -> None:
    """Make glibc keep large freed blocks. Otherwise every training step faults the same pages in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        trim_threshold, mmap_threshold = -1, -3  # the parameters' numbers in malloc.h
        if mallopt(mmap_threshold, 1 << 30) or mallopt(mmap_threshold, 1 << 25):  # older ones take no more than this
            mallopt(trim_threshold, 1 << 30)
