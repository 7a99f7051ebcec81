"""The optimizers on PyTorch."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from optim.groups import ParameterGroup
from optim.settings import OptimizerSettings

_TORCH_SLOT = {"velocity": "momentum_buffer", "first_moment": "exp_avg", "second_moment": "exp_avg_sq"}


def build_optimizer(
    settings: OptimizerSettings, groups: Sequence[ParameterGroup], parameters: Mapping[str, Tensor]
) -> torch.optim.Optimizer:
    torch_groups = [
        {
            "params": [parameters[name] for name in group.parameters],
            "lr": group.rate,
            "weight_decay": group.weight_decay,
        }
        for group in groups
    ]
    if settings.name in ("adam", "adamw"):
        kind = torch.optim.AdamW if settings.name == "adamw" else torch.optim.Adam
        return kind(torch_groups, betas=settings.betas, eps=settings.epsilon, fused=True)
    return torch.optim.SGD(torch_groups, momentum=settings.momentum if settings.name == "momentum" else 0.0)


class TorchOptimizer:
    """Clips and applies the parameters' gradients, and keeps its state under names that both backends share."""

    def __init__(
        self, settings: OptimizerSettings, groups: Sequence[ParameterGroup], parameters: Mapping[str, Tensor]
    ) -> None:
        self._settings = settings
        self._parameters = parameters
        self._optimizer = build_optimizer(settings, groups, parameters)
        # Made now and not at the first step, so that a checkpoint can be copied into it.
        self.state: dict[str, Tensor] = {}
        for slot in settings.slots:
            for name, parameter in parameters.items():
                self.state[f"{slot}.{name}"] = torch.zeros_like(parameter)
                self._optimizer.state[parameter][_TORCH_SLOT[slot]] = self.state[f"{slot}.{name}"]
        self.set_steps_done(0)

    def set_steps_done(self, steps: int) -> None:
        for parameter in self._parameters.values():
            self._optimizer.state[parameter]["step"] = torch.tensor(float(steps), device=parameter.device)

    def step(self, rates: Sequence[float]) -> float:
        """Update at one rate for each group. Returns the gradients' norm before clipping."""
        parameters = list(self._parameters.values())
        norm = torch.nn.utils.get_total_norm([each.grad for each in parameters if each.grad is not None])
        if self._settings.max_grad_norm:
            torch.nn.utils.clip_grads_with_norm_(parameters, self._settings.max_grad_norm, norm)
        for group, rate in zip(self._optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        return float(norm)
