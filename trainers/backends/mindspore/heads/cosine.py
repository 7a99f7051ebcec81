"""A pooling, scaled to a length of 1."""

from mindspore import Tensor, ops

from trainers.backends.mindspore.heads.pooled import PooledCell
from trainers.backends.mindspore.layers import Batch
from trainers.utils.arrays import SHORTEST


class CosineCell(PooledCell):
    def vectors(self, states: Tensor, batch: Batch) -> Tensor:
        pooled = self.pooled(states, batch)
        return pooled * ops.rsqrt(ops.maximum((pooled * pooled).sum(axis=1, keepdims=True), SHORTEST * SHORTEST))
