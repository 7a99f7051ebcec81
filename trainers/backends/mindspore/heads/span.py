"""The span head, whose scores `trainers.models.heads.span` describes."""

import numpy as np
from mindspore import Tensor, ops

from trainers.backends.mindspore.buckets import Piece
from trainers.backends.mindspore.dropout import Sites
from trainers.backends.mindspore.layers import SLICE, Batch, Parameters, Target
from trainers.backends.mindspore.parts import HeadCell
from trainers.models.heads.span import BEGINNING_PRIOR, INSIDE_PRIOR, KEY_SIZE, SpanHead, spans_from
from trainers.utils.arrays import Arrays


class SpanCell(HeadCell):
    def __init__(self, spec: SpanHead, parameters: Parameters, sites: Sites, target: Target) -> None:
        super().__init__(spec, parameters, sites, target)
        self.types, self.width = spec.types, spec.width

    def truth(self, piece: Piece) -> Arrays:
        """For all tokens of the piece, one after the other."""
        lasts, exists = spans_from(piece.arrays["unit_mask"], self.width)
        rows, length, _ = lasts.shape
        counted = exists[..., None] & ~piece.arrays["unmarked"][:, None, None]
        return {
            "lasts": (lasts + length * np.arange(rows)[:, None, None]).astype(np.int32),
            "counted": counted.astype(np.float32),
            "targets": piece.arrays["labels"].astype(np.float32),
        }

    def construct(self, states: Tensor, batch: Batch) -> Tensor:
        rows, length = batch["real"].shape
        return ops.reshape(self.head(self.dropout(states, batch)), (rows, length, -1))

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        """The first span of a token ends where it begins, so one gather gives both edges."""
        rows, length, size = logits.shape
        tokens, types, width = rows * length, self.types, self.width
        at_last = ops.gather(ops.reshape(logits, (tokens, size)), ops.reshape(batch["lasts"], (tokens, width)), 0)
        query, key = self._part(at_last, 0, KEY_SIZE, 1), self._part(at_last, KEY_SIZE, KEY_SIZE, width)
        beginnings = self._part(at_last, 2 * KEY_SIZE, types, 1)
        insides = self._part(at_last, 2 * KEY_SIZE + types, types, width)
        ends = self._part(at_last, 2 * KEY_SIZE + 2 * types, types, width)
        from_first = beginnings - self._part(insides, 0, types, 1) + (BEGINNING_PRIOR - INSIDE_PRIOR)
        pairs = (key * query).sum(axis=2, keepdims=True) * KEY_SIZE**-0.5
        scores = ops.reshape(ops.cumsum(insides + INSIDE_PRIOR, 1) + from_first + ends + pairs, batch["targets"].shape)
        each = (ops.softplus(scores) - batch["targets"] * scores) * batch["counted"]
        return ops.reshape(each, (rows, -1)).sum(axis=1)

    def _part(self, values: Tensor, first: int, size: int, widths: int) -> Tensor:
        return SLICE(values, (0, 0, first), (values.shape[0], widths, size))
