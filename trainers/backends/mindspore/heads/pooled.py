"""A pooling and a logit for each label, trained by cross-entropy."""

from mindspore import Tensor, ops

from trainers.backends.mindspore.dropout import Sites
from trainers.backends.mindspore.layers import Batch, Linear, Parameters, Target, activate
from trainers.backends.mindspore.parts import HeadCell
from trainers.models.heads.pooled import PooledHead


class PooledCell(HeadCell):
    def __init__(self, spec: PooledHead, parameters: Parameters, sites: Sites, target: Target) -> None:
        super().__init__(spec, parameters, sites, target)
        self.pool, self.activation = spec.pool, spec.pooler_activation
        if self.pool == "pooler":
            self.pooler = Linear(parameters, "pooler")

    def construct(self, states: Tensor, batch: Batch) -> Tensor:
        return self.head(self.dropout(self.vectors(states, batch), batch))

    def vectors(self, states: Tensor, batch: Batch) -> Tensor:
        return self.pooled(states, batch)

    def pooled(self, states: Tensor, batch: Batch) -> Tensor:
        if self.pool is not None:
            states = self._pool(states, batch["real"][:, :, None])
        return states

    def _pool(self, states: Tensor, real: Tensor) -> Tensor:
        states = states.reshape(real.shape[0], real.shape[1], -1) * real
        if self.pool == "mean":
            return states.sum(axis=1) / ops.maximum(real.sum(axis=1), 1.0)
        if self.pool == "max":
            return ops.amax(states - 1e4 * (1 - real), 1)
        return activate(self.activation, self.pooler(states[:, 0])) if self.pool == "pooler" else states[:, 0]
