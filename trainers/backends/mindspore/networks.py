"""The dense model on MindSpore, compiled."""

from itertools import accumulate, pairwise

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from trainers.models.architectures import Dense


class DenseNetwork(nn.Cell):
    def __init__(self, architecture: Dense) -> None:
        super().__init__(auto_prefix=False)
        self.mean = Tensor(np.array(architecture.mean, np.float32))
        self.scale = Tensor(np.array(architecture.scale, np.float32))
        self.mask_columns = tuple(pairwise(accumulate(architecture.hidden_sizes, initial=0)))
        # A weight and a bias for each hidden layer, and then the head's.
        self.weights = ms.ParameterTuple(
            Parameter(np.zeros(shape, np.float32), name) for name, shape in architecture.new_shapes().items()
        )

    def differentiate(self, trained: list[Parameter]) -> None:
        self.loss_and_gradients = ms.value_and_grad(self._loss, None, ms.ParameterTuple(trained))

    @ms.jit
    def logits(self, features: Tensor) -> Tensor:
        return self._forward(features, None)

    @ms.jit
    def loss(self, features: Tensor, targets: Tensor, shares: Tensor, masks: Tensor | None) -> Tensor:
        return self._loss(features, targets, shares, masks)

    @ms.jit
    def gradients(
        self, features: Tensor, targets: Tensor, shares: Tensor, masks: Tensor | None
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        return self.loss_and_gradients(features, targets, shares, masks)

    def _loss(self, features: Tensor, targets: Tensor, shares: Tensor, masks: Tensor | None) -> Tensor:
        log_probabilities = ops.log_softmax(self._forward(features, masks), -1)
        return -((log_probabilities * targets).sum(axis=1) * shares).sum()

    def _forward(self, features: Tensor, masks: Tensor | None) -> Tensor:
        values = (features - self.mean) / self.scale
        for index, (first, end) in enumerate(self.mask_columns):
            values = ops.relu(ops.dense(values, self.weights[2 * index], self.weights[2 * index + 1]))
            if masks is not None:
                values = values * masks[:, first:end]
        return ops.dense(values, self.weights[-2], self.weights[-1])
