"""The optimizers on MindSpore.

MindSpore's own differ from the published rules: `nn.Adam` adds epsilon before the bias correction, and
`nn.AdamWeightDecay` has no correction. So they are put together here from its fused operators. These run eagerly,
because a graph that writes to all of BERT's parameters takes a minute to compile.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from mindspore import Parameter, Tensor, ops

from optim.groups import ParameterGroup
from optim.settings import AVERAGE, FIRST_LOSS_SCALE, LOSS_SCALE_PATIENCE, LOWEST_LOSS_SCALE, OptimizerSettings

_ADAM, _MOMENTUM, _ASSIGN = ops.Adam(), ops.ApplyMomentum(), ops.Assign()


@dataclass
class LossScale:
    """The factor on the loss that keeps fp16 gradients from vanishing."""

    value: float = FIRST_LOSS_SCALE
    clean_steps: float = 0
    skipped_steps: float = 0

    def update(self, overflowed: bool) -> None:
        self.clean_steps += 1
        self.skipped_steps += overflowed
        if overflowed or self.clean_steps >= LOSS_SCALE_PATIENCE:
            self.value *= 0.5 if overflowed else 2.0
            self.clean_steps = 0


class MindSporeOptimizer:
    """Clips and applies gradients, and keeps its state under names that both backends share."""

    def __init__(
        self,
        settings: OptimizerSettings,
        groups: Sequence[ParameterGroup],
        parameters: Mapping[str, Parameter],
        *,
        scale_loss: bool = False,
    ) -> None:
        self._settings, self._groups = settings, groups
        self._steps_done = 0
        self.trained = {name: parameters[name] for group in groups for name in group.parameters}
        self.state = {
            f"{slot}.{name}": Parameter(np.zeros(parameter.shape, np.float32), f"{slot}.{name}", requires_grad=False)
            for slot in settings.slots
            for name, parameter in self.trained.items()
        }
        self._scale = LossScale() if scale_loss else None
        for name, value in self._scale_state().items():
            self.state[name] = Parameter(value, name, requires_grad=False)

    @property
    def loss_scale(self) -> float:
        """Return the factor that the loss must be multiplied by in the next step."""
        return self._scale.value if self._scale else 1.0

    def set_steps_done(self, steps: int) -> None:
        """Set the number of steps done. Call it after `state` has been loaded."""
        self._steps_done = steps
        if self._scale:
            self._scale = LossScale(*(self.state[name].asnumpy().item() for name in self._scale_state()))

    def step(self, gradients: Mapping[str, Tensor], rates: Sequence[float], *, saturated: bool = False) -> float:
        """Update at one rate for each group. Returns the gradients' norm before clipping.

        `saturated` reports an overflow on a device where it leaves the largest number, and not infinity.
        """
        self._steps_done += 1
        settings, scale = self._settings, self.loss_scale
        squares = ops.addn([_sum_of_squares(gradient) for gradient in gradients.values()]).asnumpy()
        norm = math.inf if saturated else math.sqrt(squares) / scale
        # An overflow is the scale's fault and only skips the step, until there is no scale left to blame.
        skipped = self._scale is not None and not math.isfinite(norm) and scale > LOWEST_LOSS_SCALE
        if self._scale:
            self._scale.update(skipped)
            for name, value in self._scale_state().items():
                _ASSIGN(self.state[name], value)
        # On the CPU a product is ten times as fast as a quotient.
        factor = 1 / (scale * max(1.0, (norm + 1e-6) / (settings.max_grad_norm or math.inf)))
        for group, rate in zip(self._groups, rates, strict=True):
            for name in group.parameters:
                if not skipped:
                    gradient = gradients[name] if factor == 1 else ops.mul(gradients[name], _scalar(factor))
                    self._update(name, gradient, rate, group.weight_decay)
                if settings.average_decay:
                    average = self.state[f"{AVERAGE}.{name}"]
                    weight = settings.average_weight(self._steps_done)
                    _ASSIGN(average, average + _scalar(weight) * (self.trained[name] - average))
        return 0.0 if skipped else norm

    def _scale_state(self) -> dict[str, Tensor]:
        fields = vars(self._scale) if self._scale else {}
        return {f"loss_scale.{name}": Tensor(np.array([value], np.float32)) for name, value in fields.items()}

    def _update(self, name: str, gradient: Tensor, rate: float, decay: float) -> None:
        settings, weight = self._settings, self.trained[name]
        if decay and settings.name == "adamw":
            _ASSIGN(weight, weight * _scalar(1 - rate * decay))
        elif decay:
            gradient = gradient + weight * _scalar(decay)

        if settings.name == "sgd":
            _ASSIGN(weight, weight - gradient * _scalar(rate))
        elif settings.name == "momentum":
            _MOMENTUM(weight, self.state[f"velocity.{name}"], _scalar(rate), gradient, _scalar(settings.momentum))
        else:
            updates = self._steps_done - (self._scale.skipped_steps if self._scale else 0)
            powers = [beta**updates for beta in settings.betas]
            # The operator adds epsilon before it corrects the second moment. Scaled alike, it is as if added after.
            epsilon = settings.epsilon * math.sqrt(1 - powers[1])
            moments = self.state[f"first_moment.{name}"], self.state[f"second_moment.{name}"]
            _ADAM(weight, *moments, *map(_scalar, (*powers, rate, *settings.betas, epsilon)), gradient)


def _sum_of_squares(values: Tensor) -> Tensor:
    squares = ops.square(values)
    # On the CPU, summing a matrix's axes at once takes ten times as long.
    return (squares.sum(axis=-1) if values.ndim > 1 else squares).sum()


@lru_cache(maxsize=16)
def _scalar(value: float) -> Tensor:
    """Return a cached tensor of one number, since making one costs as much as running an operator."""
    return Tensor(np.array(value, np.float32))
