"""The encoders of tables on PyTorch: the MLP, and the ensemble TabM."""

from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.backends.torch.parts import Batch, EncoderModule
from trainers.config.training import ComputeOptions
from trainers.models.encoders.mlp import MLP
from trainers.models.encoders.tabm import BIN_HEIGHT, CLIP, FARTHEST, TabM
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


class TabMModule(EncoderModule):
    def __init__(self, spec: TabM, options: ComputeOptions) -> None:
        super().__init__()
        self.spec, self.layout = spec, spec.blocks
        for name, values in spec.constants._asdict().items():
            self.register_buffer(name, torch.tensor(values), persistent=False)
        for name, shape in spec.new_shapes().items():
            *path, leaf = name.split(".")
            owner: nn.Module = self
            for part in path:
                if not hasattr(owner, part):
                    owner.add_module(part, nn.Module())
                owner = owner.get_submodule(part)
            owner.register_parameter(leaf, nn.Parameter(torch.empty(shape)))

    def with_dropout(self, batches: Sequence[Arrays], random: np.random.Generator) -> Sequence[Arrays]:
        return [{**batch, **self.spec.dropout_masks(len(batch["features"]), random)} for batch in batches]

    def forward(self, batch: Batch) -> Tensor:
        features, count = batch["features"], len(self.spec.center)
        parts = [self._embed(features[:, :count])] if count else []
        for start, end, weight in self.layout:
            block = features[:, start:end]
            parts.append(block @ self._tensor(f"{weight}.weight") if weight else block)
        values = torch.cat(parts, dim=1).unsqueeze(1) * self._tensor("first.gamma")
        for index in range(len(self.spec.hidden_sizes)):
            values = functional.linear(values, self._tensor(f"hidden.{index}.weight"))
            values = (values + self._tensor(f"hidden.{index}.bias")).relu_()
            if self.training:
                values = values * batch[f"mask.{index}"]
        values = values * self._tensor("last.gamma")
        return values.flatten(0, 1) if self.training else values.mean(dim=1)

    def _embed(self, numbers: Tensor) -> Tensor:
        center, inverse_scale, lows, slopes, offsets = map(self._tensor, self.spec.constants._fields)
        numbers = numbers.T.unsqueeze(2)
        scaled = ((numbers - center) * inverse_scale).clamp_(-FARTHEST, FARTHEST)
        bins = (numbers - lows).mul_(slopes).clamp_(0, BIN_HEIGHT).sub_(offsets)
        encoded = torch.cat([scaled / (1 + (scaled / CLIP) ** 2).sqrt(), bins], dim=2)
        return (encoded @ self._tensor("numbers.weight")).transpose(0, 1).flatten(1)

    def _tensor(self, name: str) -> Tensor:
        """Return a parameter or buffer. `get_parameter` would refuse the plain tensors of DataParallel's copies."""
        tensor: Tensor = attrgetter(name)(self)
        return tensor
