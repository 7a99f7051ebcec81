"""Every random choice derives from the seed and what it is for, so no generator's state is ever saved."""

import zlib

import numpy as np


def generator(seed: int, purpose: str, *position: int) -> np.random.Generator:
    """Return the random generator for this seed, purpose and position, such as an epoch or a step."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *position])
