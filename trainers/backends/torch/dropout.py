"""Dropout that is cheap on the CPU."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def seed_dropout(random: np.random.Generator) -> None:
    seed = int(random.integers(2**63))
    # For each kind of device that has not started, torch.manual_seed records a whole traceback.
    if torch.cuda.is_initialized():
        torch.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    if not _is_cheap(values, rate, training):
        return functional.dropout(values, rate, training)
    kept, scale = draw_kept(values.shape, rate, torch.float32)
    return values * kept.mul_(scale)


def add_with_dropout(states: Tensor, change: Tensor, rate: float, training: bool) -> Tensor:
    """Return `states + dropout(change)`, computed in one pass."""
    if not _is_cheap(change, rate, training):
        return states + functional.dropout(change, rate, training)
    kept, scale = draw_kept(change.shape, rate, torch.float32)
    return torch.addcmul(states, change, kept.mul_(scale))


def draw_kept(shape: torch.Size, rate: float, kind: torch.dtype) -> tuple[Tensor, float]:
    """Return a mask of ones and zeros, and the scale that makes up for the zeros. `fits_a_byte(rate)` must hold.

    torch draws a whole number for each element. One byte is enough, with the rate rounded to 256ths.
    """
    dropped = round(256 * rate)
    words = torch.empty(math.ceil(shape.numel() / 8), dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.uint8)[: shape.numel()].view(shape)
    # Arithmetic on bytes is vectorised, and comparisons are not: this is 0 below `dropped`, and otherwise 1.
    return draws.clamp_(dropped - 1, dropped).sub_(dropped - 1).to(kind), 256 / (256 - dropped)


def fits_a_byte(rate: float) -> bool:
    return 0 < round(256 * rate) < 256


def _is_cheap(values: Tensor, rate: float, training: bool) -> bool:
    return training and values.device.type == "cpu" and fits_a_byte(rate)
