"""A batch as pieces of a few fixed shapes, since MindSpore compiles each shape anew."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trainers.backends.protocol import SAMPLE_WEIGHTS
from trainers.models.heads.pooled import CLASS_ARRAYS
from trainers.models.heads.relations import PAIR_ARRAYS
from trainers.utils.arrays import Array, Arrays

_NOT_BY_TOKEN = (*CLASS_ARRAYS, *PAIR_ARRAYS, "unmarked")  # their second axis is not the tokens
_SMALLEST, _MOST_TEXTS = 32, 32
# Tokens in a piece. The CPU pays for every filler row, and an NPU needs much at once to be busy.
_TOKENS = {"cpu": 512, "ascend": 4096}


@dataclass(frozen=True)
class Piece:
    rows: Array  # which of the batch's rows come first in `arrays`; the rest is filler, with a sample weight of 0
    arrays: Arrays


def in_one_piece(batch: Arrays) -> Piece:
    rows = np.arange(len(next(iter(batch.values()))))
    return Piece(rows, _filled(batch, rows, bucket(len(rows))))


def cut_by_length(batch: Arrays, device: str) -> Iterator[Piece]:
    """Yield pieces that each hold texts of similar length. Pieces of one length have the same number of rows."""
    mask = batch["attention_mask"]
    ends = (mask * np.arange(1, mask.shape[1] + 1)).max(axis=1)
    waiting = np.argsort(-ends, kind="stable")
    while len(waiting):
        length = bucket(int(ends[waiting[0]]))
        count = min(_MOST_TEXTS, max(1, _TOKENS[device] // length))
        rows, waiting = waiting[:count], waiting[count:]
        arrays = _filled(batch, rows, count)
        along_tokens = [name for name in arrays if arrays[name].ndim > 1 and name not in _NOT_BY_TOKEN]
        yield Piece(rows, {**arrays, **{name: with_length(arrays[name], length) for name in along_tokens}})


def with_length(values: Array, length: int) -> Array:
    """Return the values cut off, or padded with zeros, along the second axis."""
    fitted = np.zeros((len(values), length, *values.shape[2:]), values.dtype)
    fitted[:, : values.shape[1]] = values[:, :length]
    return fitted


def bucket(size: int) -> int:
    return max(_SMALLEST, 1 << (size - 1).bit_length())


def _filled(batch: Arrays, rows: Array, count: int) -> Arrays:
    """Return these rows, filled up to `count`. The filler repeats a real row, so that its results are finite."""
    taken = np.pad(rows, (0, count - len(rows)), "edge")
    arrays = {name: values[taken] for name, values in batch.items()}
    if SAMPLE_WEIGHTS in arrays:
        arrays[SAMPLE_WEIGHTS][len(rows) :] = 0
    return arrays
