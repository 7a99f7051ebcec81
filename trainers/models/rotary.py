"""Rotary positions (Su et al., 2021). A turned query and key know only how far apart they are."""

import numpy as np

from trainers.utils.arrays import Array


def rotations(length: int, size: int, theta: float = 10000.0) -> tuple[Array, Array]:
    """Cosines and sines `[length, size / 2]`. A vector holds its real parts, and then its imaginary ones."""
    angles = np.arange(length)[:, None] * theta ** -(np.arange(0, size, 2) / size)
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
