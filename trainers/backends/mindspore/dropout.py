"""Dropout from a NumPy generator. MindSpore's own has a state that can be neither saved nor set.

Whole masks would take long to draw and to send. So the host draws a small table of noise for each pass, and for
every vector that is to be masked, the line of that table which decides it.
"""

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from trainers.backends.mindspore.layers import CAST, SLICE, Batch
from trainers.utils.arrays import Arrays

_LINES = 1024


class Dropout(nn.Cell):
    """Acts where the batch has noise, which is in training."""

    def __init__(self, rate: float, site: int) -> None:
        super().__init__(auto_prefix=False)
        self.rate, self.site = float(rate), site

    def construct(self, values: Tensor, batch: Batch) -> Tensor:
        if self.rate == 0 or "noise" not in batch:
            return values
        width = values.shape[-1]
        kept = ops.greater_equal(SLICE(batch["noise"], (0, 0), (_LINES, width)), self.rate)
        masks = ops.mul(CAST(kept, ms.float32), 1 / (1 - self.rate))
        lines = SLICE(batch["noise_lines"], (self.site, 0), (1, values.size // width))
        return ops.mul(values, ops.reshape(ops.gather(masks, lines, 0), values.shape))


class Sites:
    """Numbers a network's dropouts, so that each reads lines of its own."""

    def __init__(self) -> None:
        self._count = 0
        self.least_width = 0

    def dropout(self, rate: float) -> Dropout:
        self._count += rate > 0
        return Dropout(rate, self._count - 1)

    def draw(self, vectors: int, width: int, random: np.random.Generator) -> Arrays:
        """Enough for that many vectors of that width at every site."""
        if not self._count:
            return {}
        lines = random.integers(_LINES, size=(self._count, vectors), dtype=np.int32)
        width = max(width, self.least_width)
        return {"noise": random.random((_LINES, width), np.float32), "noise_lines": lines}
