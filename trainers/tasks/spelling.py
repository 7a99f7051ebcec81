"""What tokens hide of a unit: an uncased vocabulary has no capitals, and none tells "@ada" from "@ ada"."""

import numpy as np
import regex

from trainers.models.encoders.encoder import Spelling
from trainers.utils.arrays import Array

_HANDLE = regex.compile(r"[@#][\p{L}\p{N}_]+")
_CAPITAL, _SMALL = regex.compile(r"[\p{Lu}\p{Lt}]"), regex.compile(r"\p{Ll}")


def with_handles(cases: Array, text: str, starts: Array) -> Array:
    """The spelling of each unit, from its `case_of` and where it starts."""
    edges = np.array([match.span() for match in _HANDLE.finditer(text, concurrent=False)], np.int64).ravel()
    return np.where(edges.searchsorted(starts, "right") % 2, Spelling.HANDLE, cases).astype(np.int8)


def case_of(unit: str) -> Spelling:
    if _CAPITAL.search(unit, 1, concurrent=False):
        return Spelling.MIXED if _SMALL.search(unit, concurrent=False) else Spelling.UPPER
    return Spelling.CAPITALISED if _CAPITAL.match(unit, concurrent=False) else Spelling.PLAIN
