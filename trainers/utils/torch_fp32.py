"""Makes torch compute in true fp32, even if the user's script has allowed tf32 or bf16."""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import torch
from torch.backends import cudnn


@contextmanager
def full_fp32() -> Iterator[None]:
    """Turn off tf32 and bf16 in products, convolutions and recurrent layers, and restore the flags afterwards.

    Since 2.9 torch has two sets of flags for this. Reading an older one raises while the two disagree, and torch's own
    exporter and compiler read them, so both are set.
    """
    newer = [(level, level.fp32_precision) for level in _levels()]
    for level, _ in newer:
        # torch's exporter would leave the root's value behind in the levels below it.
        level.fp32_precision = "none" if level is torch.backends else "ieee"
    products, convolutions = torch.get_float32_matmul_precision(), _cudnn_allows_tf32()
    torch.set_float32_matmul_precision("highest")
    cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(products)
        cudnn.allow_tf32 = convolutions
        for level, chosen in newer:
            level.fp32_precision = "none"  # so that it follows the level above, if it did before
            if level.fp32_precision != chosen:
                level.fp32_precision = chosen


def _levels() -> list[Any]:
    """Return the objects that have a flag `fp32_precision`, each before those that inherit from it."""
    if not hasattr(torch.backends, "fp32_precision"):
        return []
    below = ("cudnn", "cudnn.conv", "cudnn.rnn", "cuda.matmul", "mkldnn.matmul", "mkldnn.conv", "mkldnn.rnn")
    return [torch.backends, *attrgetter(*below)(torch.backends)]


def _cudnn_allows_tf32() -> bool:
    try:
        return cudnn.allow_tf32
    except RuntimeError:  # it disagrees with "ieee"
        return True
