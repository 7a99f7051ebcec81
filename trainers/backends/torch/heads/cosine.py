"""A pooling, scaled to a length of 1."""

from torch import Tensor
from torch.nn import functional

from trainers.backends.torch.heads.pooled import PooledModule
from trainers.backends.torch.parts import Batch
from trainers.utils.arrays import SHORTEST


class CosineModule(PooledModule):
    def vectors(self, states: Tensor, batch: Batch) -> Tensor:
        return functional.normalize(super().vectors(states, batch).float(), eps=SHORTEST)
