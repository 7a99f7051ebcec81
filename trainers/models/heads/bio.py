"""The tags inside the head: 0 is O, and entity type `t` has B at `2t + 1` and I at `2t + 2`."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from trainers.models.heads.crf import FORBIDDEN, CRFParameters
from trainers.utils.arrays import Array

K = TypeVar("K", int, Array)
OUTSIDE = 0


def names(types: Sequence[str]) -> list[str]:
    return ["O", *(f"{prefix}-{name}" for name in types for prefix in "BI")]


def begin(kind: K) -> K:
    return 2 * kind + 1


def inside(kind: K) -> K:
    return 2 * kind + 2


def kinds(tags: K) -> K:
    """Return each tag's entity type, and -1 for O."""
    return (tags - 1) // 2


def constraints(types: int) -> CRFParameters:
    """Return scores that allow an I only after a B or an I of its own type."""
    tags = np.arange(2 * types + 1)
    needs_own_type = (tags != OUTSIDE) & (tags % 2 == 0)
    illegal = needs_own_type & (kinds(tags)[:, None] != kinds(tags))
    start, transitions = (np.where(each, FORBIDDEN, 0).astype(np.float32) for each in (needs_own_type, illegal))
    return CRFParameters(start, transitions, np.zeros_like(start))


def entities(tags: Array) -> list[tuple[int, int, int]]:
    """Return the first unit, the end and the type of each entity."""
    found: list[tuple[int, int, int]] = []
    (units,) = tags.nonzero()  # most are outside, and cost no Python
    for unit, tag in zip(units.tolist(), tags[units].tolist(), strict=True):
        kind = kinds(tag)
        continues = tag == inside(kind) and found and found[-1][1:] == (unit, kind)
        found.append((found.pop()[0] if continues else unit, unit + 1, kind))
    return found
