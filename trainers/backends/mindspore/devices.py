"""Devices and workers on MindSpore."""

import contextlib
import functools
import io
import sys

import mindspore as ms
import numpy as np
from mindspore import Tensor, communication, ops

from trainers.arrays import Array
from trainers.backends.protocol import Workers
from trainers.errors import InputError
from trainers.launch import launcher


def choose_device(asked: str) -> str:
    present = asked != "cpu" and ms.device_context.ascend.is_available()
    if asked == "ascend" and not present:
        raise InputError(
            "--device ascend was asked for, but MindSpore finds no Ascend card, or no CANN toolkit. "
            "To train on the CPU, give --device cpu."
        )
    return "ascend" if present else "cpu"


@functools.cache
def start(device: str) -> Workers:
    """Take the device and join the other workers, once in a process."""
    ms.set_device("Ascend" if device == "ascend" else "CPU")
    if device == "cpu":
        # A dense model's operators are so small that handing them to other threads costs more than running them.
        ms.runtime.launch_blocking()
        with contextlib.suppress(RuntimeError):  # the caller's own MindSpore code has fixed the number already
            ms.device_context.cpu.op_tuning.threads_num(1)
    if launcher() == "msrun":
        communication.init("hccl" if device == "ascend" else "mccl")  # msrun's scheduler process ends in here
    _absorb_numpy_complaint()
    if launcher() != "msrun":
        return Workers()
    return Workers(communication.get_rank(), communication.get_group_size(), _total)


def _absorb_numpy_complaint() -> None:
    """Under NumPy 2 an early operator prints a traceback about NumPy 1, and may fail, once."""
    # It prints through this hook, in which msrun's workers note that they failed. msrun would then fail a sound job.
    hook, sys.excepthook = sys.excepthook, sys.__excepthook__
    try:
        with contextlib.redirect_stderr(io.StringIO()), contextlib.suppress(SystemError):
            (Tensor([1.0]) + 1).asnumpy()
    finally:
        sys.excepthook = hook


@ms.jit
def add_over_workers(values: Tensor) -> Tensor:
    return ops.AllReduce()(values)


def _total(values: Array) -> Array:
    return add_over_workers(Tensor(values.astype(np.float32))).asnumpy().astype(values.dtype)
