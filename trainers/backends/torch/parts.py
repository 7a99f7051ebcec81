"""What an encoder and a head are on PyTorch. Their parameters have the names of the saved weights."""

from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor, nn

from trainers.backends.torch.dropout import dropout, seed_dropout
from trainers.models.heads.head import Head
from trainers.utils.arrays import Arrays

Batch = Mapping[str, Tensor]


class EncoderModule(nn.Module):
    """Called with a batch, it returns the last states."""

    uses_all_parameters = True  # whether each gets a gradient in every step

    def with_dropout(self, batches: Sequence[Arrays], random: np.random.Generator) -> Sequence[Arrays]:
        """Seed or draw the dropout of one step, and return the batches to train on."""
        seed_dropout(random)
        return batches


class HeadModule(nn.Module):
    """Called with the features, it returns the logits."""

    def __init__(self, spec: Head) -> None:
        super().__init__()
        self.name, self.rate = spec.name, spec.dropout

    @property
    def linear(self) -> nn.Module:
        return self.get_submodule(self.name)

    def add_linear(self, inputs: int, outputs: int) -> None:
        self.add_module(self.name, nn.Linear(inputs, outputs))

    def features(self, states: Tensor, batch: Batch) -> Tensor:
        """Return what the linear layer reads."""
        return dropout(states, self.rate, self.training)

    def forward(self, features: Tensor) -> Tensor:
        return self.linear(features)

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        """Return the loss of each row."""
        raise NotImplementedError
