"""A pooling and a logit for each label, trained by cross-entropy."""

import torch
from torch import Tensor, nn

from trainers.backends.torch.encoders.transformer import ACTIVATIONS
from trainers.backends.torch.parts import Batch, HeadModule
from trainers.models.heads.pooled import PooledHead


class PooledModule(HeadModule):
    def __init__(self, spec: PooledHead, input_size: int) -> None:
        super().__init__(spec)
        self.pool = spec.pool
        if self.pool == "pooler":
            self.pooler, self.activate = nn.Linear(input_size, input_size), ACTIVATIONS[spec.pooler_activation]
        self.head = nn.Linear(input_size, spec.num_logits)

    def features(self, states: Tensor, batch: Batch) -> Tensor:
        return super().features(self.vectors(states, batch), batch)

    def vectors(self, states: Tensor, batch: Batch) -> Tensor:
        return self._pool(states, batch["attention_mask"]) if self.pool else states

    def _pool(self, states: Tensor, attention_mask: Tensor) -> Tensor:
        real = attention_mask.to(states.device, torch.bool, non_blocking=True).unsqueeze(2)
        if self.pool == "mean":
            return (states * real).sum(dim=1) / real.sum(dim=1).clamp(min=1)
        if self.pool == "max":
            return states.masked_fill(~real, -1e4).max(dim=1).values
        return self.activate(self.pooler(states[:, 0])) if self.pool == "pooler" else states[:, 0]
