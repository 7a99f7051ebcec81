"""MindSpore's own checkpoint files."""

from pathlib import Path

import mindspore as ms

from trainers.backends.mindspore import devices
from trainers.utils.arrays import Arrays
from trainers.utils.errors import InputError


def read_arrays(path: Path) -> Arrays:
    """Return the weights of a .ckpt file, in the order in which the network declared them."""
    devices.start("cpu", small_operators=True)
    try:
        saved = ms.load_checkpoint(str(path))
    except (ValueError, RuntimeError):
        raise InputError(f"{path} is damaged, or is not a file that mindspore.save_checkpoint wrote.") from None
    return {name: value.float().asnumpy().copy() for name, value in saved.items() if isinstance(value, ms.Tensor)}
