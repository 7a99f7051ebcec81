"""The optimizers on MindSpore.

They are written out because MindSpore's own differ from the published rules: `nn.Adam` adds epsilon before the bias
correction, and `nn.AdamWeightDecay` has no correction.
"""

from collections.abc import Mapping, Sequence

import mindspore as ms
import numpy as np
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops

from optim.groups import ParameterGroup
from optim.settings import AVERAGE, OptimizerSettings


class MindSporeOptimizer:
    """Clips and applies gradients, and keeps its state under names that both backends share."""

    def __init__(
        self, settings: OptimizerSettings, groups: Sequence[ParameterGroup], parameters: Mapping[str, Parameter]
    ) -> None:
        self._settings = settings
        self._steps_done = 0
        grouped = {name for group in groups for name in group.parameters}
        self.trained = {name: parameter for name, parameter in parameters.items() if name in grouped}
        self.state = {
            f"{slot}.{name}": Parameter(np.zeros(parameter.shape, np.float32), f"{slot}.{name}", requires_grad=False)
            for slot in settings.slots
            for name, parameter in self.trained.items()
        }
        self._update = _Update(settings, groups, self.trained, self.state)

    def set_steps_done(self, steps: int) -> None:
        self._steps_done = steps

    def step(self, gradients: Sequence[Tensor], rates: Sequence[float]) -> float:
        """Update `trained`, at one rate for each group. Returns the gradients' norm before clipping."""
        self._steps_done += 1
        corrections = [1 - beta**self._steps_done for beta in self._settings.betas]
        share = self._settings.average_share(self._steps_done) if self._settings.average_decay else 0.0
        # What changes between steps goes in as tensors: a compiled graph freezes Python numbers.
        changing = (Tensor(np.array(values, np.float32)) for values in (rates, corrections, share))
        return float(self._update(ms.mutable(tuple(gradients)), *changing).asnumpy())


class _Update(nn.Cell):
    def __init__(
        self,
        settings: OptimizerSettings,
        groups: Sequence[ParameterGroup],
        parameters: Mapping[str, Parameter],
        state: Mapping[str, Parameter],
    ) -> None:
        super().__init__(auto_prefix=False)
        self.rule, self.momentum, self.epsilon = settings.name, settings.momentum, settings.epsilon
        self.beta1, self.beta2 = settings.betas
        self.max_norm = settings.max_grad_norm
        group_of = {name: index for index, group in enumerate(groups) for name in group.parameters}
        self.groups = tuple(group_of[name] for name in parameters)
        self.decays = tuple(groups[index].weight_decay for index in self.groups)
        self.weights = ParameterTuple(parameters.values())
        self.velocities, self.first_moments, self.second_moments, self.averages = (
            ParameterTuple([state[f"{slot}.{name}"] for name in parameters if slot in settings.slots])
            for slot in ("velocity", "first_moment", "second_moment", AVERAGE)
        )

    @ms.jit
    def construct(self, gradients: tuple[Tensor, ...], rates: Tensor, corrections: Tensor, share: Tensor) -> Tensor:
        norm = ops.sqrt(ops.addn([ops.square(gradient).sum() for gradient in gradients]))
        scale = ops.minimum(self.max_norm / (norm + 1e-6), 1.0) if self.max_norm > 0 else 1.0
        for index in range(len(self.weights)):
            weight, rate = self.weights[index], rates[self.groups[index]]
            gradient, decay = gradients[index] * scale, self.decays[index] * weight
            if self.rule == "adamw":
                change = self._adam(index, gradient, corrections) + decay
            elif self.rule == "adam":
                change = self._adam(index, gradient + decay, corrections)
            elif self.rule == "momentum":
                change = self.momentum * self.velocities[index] + gradient + decay
                ops.assign(self.velocities[index], change)
            else:
                change = gradient + decay
            updated = weight - rate * change
            ops.assign(weight, updated)
            if self.averages:
                ops.assign(self.averages[index], self.averages[index] + share * (updated - self.averages[index]))
        return norm

    def _adam(self, index: int, gradient: Tensor, corrections: Tensor) -> Tensor:
        first = self.beta1 * self.first_moments[index] + (1 - self.beta1) * gradient
        second = self.beta2 * self.second_moments[index] + (1 - self.beta2) * gradient * gradient
        ops.assign(self.first_moments[index], first)
        ops.assign(self.second_moments[index], second)
        return first / corrections[0] / (ops.sqrt(second / corrections[1]) + self.epsilon)
