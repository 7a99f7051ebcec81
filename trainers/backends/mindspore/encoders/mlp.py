"""The MLP encoder on MindSpore."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np
from mindspore import Tensor, nn, ops

from trainers.backends.mindspore.buckets import Piece, in_one_piece
from trainers.backends.mindspore.layers import Batch, DropoutSites, Hardware, Linear, Parameters
from trainers.backends.mindspore.parts import EncoderCell
from trainers.models.encoders.mlp import MLP
from trainers.utils.arrays import Arrays


class MLPCell(EncoderCell):
    def __init__(self, spec: MLP, parameters: Parameters, sites: DropoutSites, hardware: Hardware) -> None:
        super().__init__(auto_prefix=False)
        self.draw_masks = spec.dropout_masks
        self.mean = Tensor(np.array(spec.mean, np.float32))
        self.scale = Tensor(np.array(spec.scale, np.float32))
        self.mask_columns = tuple(pairwise(accumulate(spec.hidden_sizes, initial=0)))
        layers = [Linear(parameters, f"hidden.{index}") for index in range(len(spec.hidden_sizes))]
        self.hidden = nn.CellList(layers, auto_prefix=False)

    def cut(self, batch: Arrays, device: str) -> Iterator[Piece]:
        yield in_one_piece(batch)

    def inputs(self, piece: Piece) -> Arrays:
        return {"features": piece.arrays["features"]}

    def noise(self, piece: Piece, random: np.random.Generator) -> Arrays:
        masks = self.draw_masks(len(piece.rows), random)  # for the real rows alone, as on torch
        filler = len(piece.arrays["features"]) - len(masks)
        return {"masks": np.pad(masks, ((0, filler), (0, 0)))} if masks.size else {}

    def construct(self, batch: Batch) -> Tensor:
        values = (batch["features"] - self.mean) / self.scale
        for index, (first, end) in enumerate(self.mask_columns):
            values = ops.relu(self.hidden[index](values))
            if "masks" in batch:
                values = values * batch["masks"][:, first:end]
        return values
