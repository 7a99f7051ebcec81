"""Optimizer settings, parameter groups and schedules, and one adapter for each framework."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optim.torch_adapter import build_optimizer_and_scheduler

__all__ = ["build_optimizer_and_scheduler"]


def __getattr__(name: str) -> Any:
    # On first use, so that nothing else waits for torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from optim import torch_adapter

    return getattr(torch_adapter, name)
