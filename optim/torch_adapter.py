"""The optimizers on PyTorch."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from optim.groups import ParameterGroup, group_by_prefix, holds
from optim.settings import (
    AVERAGE,
    FIRST_LOSS_SCALE,
    LOSS_SCALE_PATIENCE,
    LOWEST_LOSS_SCALE,
    OptimizerSettings,
    Schedule,
)

_TORCH_SLOT = {"velocity": "momentum_buffer", "first_moment": "exp_avg", "second_moment": "exp_avg_sq"}


def build_optimizer(
    settings: OptimizerSettings, groups: Sequence[ParameterGroup], parameters: Mapping[str, Tensor]
) -> torch.optim.Optimizer:
    torch_groups = [
        {"params": [parameters[name] for name in each.parameters], "lr": each.rate, "weight_decay": each.weight_decay}
        for each in groups
    ]
    if settings.name in ("adam", "adamw"):
        kind = torch.optim.AdamW if settings.name == "adamw" else torch.optim.Adam
        return kind(torch_groups, betas=settings.betas, eps=settings.epsilon, fused=True)
    return torch.optim.SGD(torch_groups, momentum=settings.momentum if settings.name == "momentum" else 0.0, fused=True)


def build_optimizer_and_scheduler(args: Any, model: nn.Module, t_total: int) -> tuple[torch.optim.Optimizer, LambdaLR]:
    """Return AdamW and a linear schedule for a user's model.

    The learning rate is `args.lr` under `bert_module`, `args.crf_lr` under `crf`, and `args.other_lr` elsewhere.
    """
    parameters = dict(unwrapped(model).named_parameters())
    settings = {"bert_module": "lr", "crf": "crf_lr"}
    present = [part for part in settings if any(holds(part, name) for name in parameters)]
    rates = {part: getattr(args, settings[part]) for part in present}
    shapes = {name: value.shape for name, value in parameters.items()}
    groups = group_by_prefix(shapes, rates, args.other_lr, args.weight_decay)
    optimizer = build_optimizer(OptimizerSettings("adamw", epsilon=args.adam_epsilon), groups, parameters)
    schedule = Schedule("linear", t_total, args.warmup_proportion)
    return optimizer, LambdaLR(optimizer, partial(Schedule.factor, schedule))


def unwrapped(model: nn.Module) -> nn.Module:
    """Return the model without the wrappers of DataParallel, DistributedDataParallel and torch.compile."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    return unwrapped(inner) if isinstance(inner := getattr(model, "_orig_mod", None), nn.Module) else model


class LossScale:
    """The factor on the loss that keeps fp16 gradients from vanishing.

    It halves after an overflow, and doubles after a long time without one.
    """

    def __init__(self, device: torch.device) -> None:
        self.value, self.clean_steps, self.skipped_steps = (
            torch.tensor([at], device=device) for at in (FIRST_LOSS_SCALE, 0.0, 0.0)
        )

    def update(self, overflowed: Tensor) -> None:
        self.skipped_steps += overflowed
        self.clean_steps.add_(1).mul_(~overflowed)
        grows = self.clean_steps >= LOSS_SCALE_PATIENCE
        self.value *= torch.where(overflowed, 0.5, torch.where(grows, 2.0, 1.0))
        self.clean_steps *= ~grows


class TorchOptimizer:
    """Clips and applies the parameters' gradients, and keeps its state under names that both backends share."""

    def __init__(
        self,
        settings: OptimizerSettings,
        groups: Sequence[ParameterGroup],
        parameters: Mapping[str, Tensor],
        *,
        scale_loss: bool = False,
    ) -> None:
        self._settings = settings
        self._parameters = list(parameters.values())
        self._optimizer = build_optimizer(settings, groups, parameters)
        self._scale = LossScale(self._parameters[0].device) if scale_loss else None
        # Made now and not at the first step, so that a checkpoint can be copied into it.
        self.state = {f"loss_scale.{name}": value for name, value in vars(self._scale).items()} if self._scale else {}
        for slot in settings.slots:
            for name, parameter in parameters.items():
                self.state[f"{slot}.{name}"] = torch.zeros_like(parameter)
                if slot in _TORCH_SLOT:
                    self._optimizer.state[parameter][_TORCH_SLOT[slot]] = self.state[f"{slot}.{name}"]
        self._averages = [value for name, value in self.state.items() if name.startswith(f"{AVERAGE}.")]
        self.set_steps_done(0)

    def set_steps_done(self, steps: int) -> None:
        self._steps_done = steps
        updates = steps - (float(self._scale.skipped_steps) if self._scale else 0.0)
        for parameter in self._parameters:
            self._optimizer.state[parameter]["step"] = torch.tensor(updates, device=parameter.device)

    def backward(self, loss: Tensor) -> None:
        (loss * self._scale.value[0] if self._scale else loss).backward()

    def step(self, rates: Sequence[float]) -> Tensor:
        """Update at one rate for each group, without waiting for the device. Returns the norm before clipping."""
        scale = self._scale.value[0] if self._scale else 1.0
        gradients = [each.grad.flatten() for each in self._parameters if each.grad is not None]
        norm = _norm(gradients) / scale
        excess = (norm + 1e-6) / (self._settings.max_grad_norm or torch.inf)
        # The fused kernels divide by `grad_scale` as they read, which saves clipping a pass over all gradients.
        divisor = scale * excess.clamp(min=1.0)
        fused = {"grad_scale": divisor, "found_inf": None}
        if norm.device.type == "mps":  # whose kernels ignore it: pytorch/pytorch#186360
            torch._foreach_div_([each.grad for each in self._parameters if each.grad is not None], divisor)
            fused["grad_scale"] = None
        if self._scale:
            # An overflow is the scale's fault and only skips the step, until there is no scale left to blame.
            overflowed = ~norm.isfinite() & (scale > LOWEST_LOSS_SCALE)
            fused["found_inf"] = overflowed.float()
            norm = norm.masked_fill(overflowed, 0)
            self._scale.update(overflowed)
        vars(self._optimizer).update(fused)
        for group, rate in zip(self._optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._steps_done += 1
        if self._averages:
            with torch.no_grad():
                torch._foreach_lerp_(self._averages, self._parameters, self._settings.average_weight(self._steps_done))
        return norm


def _norm(vectors: Sequence[Tensor]) -> Tensor:
    if vectors[0].device.type != "cpu":
        return torch.nn.utils.get_total_norm(vectors)
    return torch.stack([vector @ vector for vector in vectors]).sum().sqrt()  # faster there than torch's norm
