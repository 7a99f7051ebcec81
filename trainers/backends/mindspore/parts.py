"""What an encoder and a head are on MindSpore.

Methods on tensors are compiled. Those on arrays run on the host, and make the tensors' contents.
"""

from collections.abc import Iterator

import numpy as np
from mindspore import Tensor, nn

from trainers.backends.mindspore.buckets import Piece
from trainers.backends.mindspore.layers import Batch, DropoutSites, Hardware, Linear, Parameters
from trainers.models.heads.head import Head
from trainers.utils.arrays import Arrays


class EncoderCell(nn.Cell):
    """Called with a batch, it returns the last states: `[rows, size]`, or for tokens `[rows * length, size]`."""

    def cut(self, batch: Arrays, device: str) -> Iterator[Piece]:
        """Yield the batch in pieces of a few fixed shapes."""
        raise NotImplementedError

    def inputs(self, piece: Piece) -> Arrays:
        """Return the arrays that the encoder reads."""
        raise NotImplementedError

    def noise(self, piece: Piece, random: np.random.Generator) -> Arrays:
        """Return the random arrays for dropout. A batch without them gets none."""
        raise NotImplementedError


class HeadCell(nn.Cell):
    """Called with the states and the batch, it returns the logits."""

    def __init__(self, spec: Head, parameters: Parameters, sites: DropoutSites, hardware: Hardware) -> None:
        super().__init__(auto_prefix=False)
        self.head, self.classes = Linear(parameters, spec.name), spec.num_logits
        self.dropout = sites.dropout(spec.dropout)

    def loss_inputs(self, piece: Piece) -> Arrays:
        """Return the arrays that `losses` reads from the batch. No other kind of head may use their names."""
        raise NotImplementedError

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        """Return the loss of each row."""
        raise NotImplementedError
