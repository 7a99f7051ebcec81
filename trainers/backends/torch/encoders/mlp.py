"""The MLP encoder on PyTorch."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from trainers.backends.torch.parts import Batch, EncoderModule
from trainers.config.training import ComputeOptions
from trainers.models.encoders.mlp import MLP
from trainers.utils.arrays import Arrays


class MLPModule(EncoderModule):
    def __init__(self, spec: MLP, options: ComputeOptions) -> None:
        super().__init__()
        self.spec = spec
        self.mean = nn.Buffer(torch.tensor(spec.mean), persistent=False)
        self.scale = nn.Buffer(torch.tensor(spec.scale), persistent=False)
        self.hidden = nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in pairwise(spec.sizes))

    def with_dropout(self, batches: Sequence[Arrays], random: np.random.Generator) -> Sequence[Arrays]:
        return [
            {**batch, "dropout_masks": self.spec.dropout_masks(len(batch["features"]), random)} for batch in batches
        ]

    def forward(self, batch: Batch) -> Tensor:
        values = (batch["features"] - self.mean) / self.scale
        for index, layer in enumerate(self.hidden):
            values = layer(values).relu()
            if self.training:
                values = values * batch["dropout_masks"].split(list(self.spec.hidden_sizes), dim=1)[index]
        return values
