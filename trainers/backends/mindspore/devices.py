"""Devices and workers on MindSpore."""

import contextlib
import functools
import io
import os
import sys

import mindspore as ms
import numpy as np
from mindspore import Tensor, communication, ops
from mindspore._c_expression import MSContext

from trainers.backends.protocol import Workers
from trainers.utils.arrays import Array
from trainers.utils.errors import InputError
from trainers.utils.machine import launcher, started_per_npu, threads_allowed, workers_started


def choose_device(asked: str) -> str:
    present = asked != "cpu" and ms.device_context.ascend.is_available()
    if asked == "ascend" and not present:
        raise InputError(
            "--device ascend was asked for, but MindSpore finds no Ascend NPU, or no CANN toolkit. "
            "To train on the CPU, give --device cpu."
        )
    return "ascend" if present else "cpu"


def is_first_910(device: str) -> bool:
    """Return whether the device is the first Ascend 910.

    That NPU has no bf16, multiplies fp32 matrices in fp16, and saturates where others overflow to infinity.
    """
    return device == "ascend" and MSContext.get_instance().get_ascend_soc_version() == "ascend910"


def choose_precision(asked: str, device: str) -> str:
    if asked == "bf16" and is_first_910(device):
        raise InputError(
            "The first Ascend 910 (Snt9) has no bf16. Give --precision fp16, or for a run that began in bf16, "
            "resume it on an Ascend 910B (Snt9B)."
        )
    if asked != "auto":
        return asked
    if device == "cpu":
        return "fp32"
    return "fp16" if is_first_910(device) else "bf16"


def has_saturated(last_result: Tensor) -> bool:
    """Return whether a first Ascend 910 has noted an overflow since the last call."""
    return not ms.amp.all_finite((last_result,))


def start(device: str, *, small_operators: bool) -> Workers:
    """Take the device and join the other workers. The first call in a process decides."""
    _select_device(device)
    if device == "cpu":
        # A dense model's operators are so small that handing them to other threads costs more than running them.
        _limit_threads(1 if small_operators else threads_allowed())
    return _join_workers(device)


@functools.cache
def _select_device(device: str) -> None:
    if device == "cpu":
        # Otherwise a second thread runs each operator, while this one takes a whole core to wait for it.
        os.environ.setdefault("MS_DEV_HOST_BLOCKING_RUN", "1")
        ms.set_device("CPU")
        ms.runtime.launch_blocking()
        return
    if (device_id := _given_device_id()) is None:
        ms.set_device("Ascend")
    else:
        os.environ["DEVICE_ID"] = str(device_id)  # MindSpore's name for it, which the platform may not have set
        ms.set_device("Ascend", device_id)
    if is_first_910(device):
        # MindSpore 2.7 would compute everything in fp16 there, and not only the matrix products.
        with contextlib.suppress(RuntimeError):  # the user's script has chosen a mode
            ms.device_context.ascend.op_precision.precision_mode("allow_fp32_to_fp16")


def _given_device_id() -> int | None:
    """Return the NPU that the platform has picked, or None.

    Under msrun it is None, since all workers would inherit the same one.
    """
    name = next((name for name in ("ASCEND_DEVICE_ID", "DEVICE_ID") if os.environ.get(name)), None)
    if name is None or launcher() == "msrun":
        return None
    if not os.environ[name].isdecimal():
        raise InputError(f"{name} must be the number of one NPU, such as 0, not {os.environ[name]!r}.")
    return int(os.environ[name])


def _limit_threads(count: int | None) -> None:
    if count:
        with contextlib.suppress(RuntimeError):  # an earlier operator in this process has fixed the number already
            ms.device_context.cpu.op_tuning.threads_num(count)


@functools.cache
def _join_workers(device: str) -> Workers:
    by_platform = device == "ascend" and started_per_npu() and workers_started() > 1
    if by_platform and not os.environ.get("RANK_TABLE_FILE"):
        raise InputError(
            f"RANK_SIZE is {workers_started()}, but there is no RANK_TABLE_FILE to say where the other NPUs are. "
            "Set it, or start the workers with msrun."
        )
    together = by_platform or launcher() == "msrun"
    if together:
        communication.init("hccl" if device == "ascend" else "mccl")  # msrun's scheduler process ends in here
    _absorb_numpy_complaint()
    return Workers(communication.get_rank(), communication.get_group_size(), _all_reduce) if together else Workers()


def _absorb_numpy_complaint() -> None:
    """Run one operator in silence, because under NumPy 2 the first prints a traceback and may fail."""
    # It prints through this hook, in which msrun's workers note that they failed. msrun would then fail a sound job.
    hook, sys.excepthook = sys.excepthook, sys.__excepthook__
    try:
        with contextlib.redirect_stderr(io.StringIO()), contextlib.suppress(SystemError):
            (Tensor([1.0]) + 1).asnumpy()
    finally:
        sys.excepthook = hook


@ms.jit
def all_reduce(values: Tensor) -> Tensor:
    return ops.AllReduce()(values)


def _all_reduce(values: Array) -> Array:
    return all_reduce(Tensor(values.astype(np.float32))).asnumpy().astype(values.dtype)
