"""A pooling, scaled to a length of 1."""

from mindspore import Tensor

from trainers.backends.mindspore.heads.pooled import PooledCell
from trainers.backends.mindspore.layers import Batch, unit_length


class CosineCell(PooledCell):
    def vectors(self, states: Tensor, batch: Batch) -> Tensor:
        return unit_length(self.pooled(states, batch))
