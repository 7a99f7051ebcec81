"""A probability for each type and each run of units up to a width, so that entities may nest and overlap.

As with tags, a span scores by its first unit as a beginning, each later one as an inside, and its last as an end.
Its first unit's query times its last unit's key tells which edges belong together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainers.models.heads.head import Head, places_in_blocks
from trainers.utils.arrays import Array, Arrays, sigmoid

KEY_SIZE = 32
# Added to each beginning and each inside, so that an untrained head already finds next to nothing.
BEGINNING_PRIOR, INSIDE_PRIOR = -3.0, -1.0


@dataclass(frozen=True)
class SpanHead(Head):
    kind = "span"

    types: int
    width: int  # the most units in a span

    @property
    def parts(self) -> list[int]:
        """The sizes of the query, the key, and the scores as a beginning, an inside and an end."""
        return [KEY_SIZE, KEY_SIZE, *[self.types] * 3]

    @property
    def num_logits(self) -> int:
        return sum(self.parts)

    def decode(self, logits: Array, batch: Arrays, weights: Arrays) -> Arrays:
        """Return `spans` as `[batch, types, first, last]`, with 0 for all that is no span."""
        lasts, exists = spans_from(batch["unit_mask"], self.width)
        rows, firsts = exists[..., 0].nonzero()
        lasts, exists = lasts[rows, firsts], exists[rows, firsts]
        query, key, beginnings, insides, ends = np.split(logits, np.cumsum(self.parts)[:-1], axis=2)
        steps = insides[rows[:, None], lasts] + INSIDE_PRIOR
        steps[:, 0] = beginnings[rows, firsts] + BEGINNING_PRIOR
        pairs = key[rows[:, None], lasts] @ query[rows, firsts, :, None] / KEY_SIZE**0.5
        scores = steps.cumsum(axis=1) + ends[rows[:, None], lasts] + pairs

        spans, (units, widths) = (
            np.zeros((len(logits), self.types, *[logits.shape[1]] * 2), np.float32),
            exists.nonzero(),
        )
        spans[rows[units], :, firsts[units], lasts[units, widths]] = sigmoid(scores[units, widths])
        return {"spans": spans}

    def settings(self) -> dict[str, str]:
        return {"head": "span"}

    def logits_for(self, own_labels: Sequence[str], labels: Sequence[str]) -> list[int]:
        return places_in_blocks(2 * KEY_SIZE, 3, own_labels, labels)


def spans_from(unit_mask: Array, width: int) -> tuple[Array, Array]:
    """Return the last token of each span, and whether the span exists. Both are `[batch, first token, more units]`."""
    units = unit_mask.astype(bool)
    places = np.argsort(~units, axis=1, kind="stable")
    ranks = units.cumsum(axis=1)[..., None] - 1 + np.arange(width)
    exists = units[..., None] & (ranks < units.sum(axis=1)[:, None, None])
    return np.take_along_axis(places[:, None], ranks * exists, axis=2), exists
