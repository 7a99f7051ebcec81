"""The encoders of tables on MindSpore: the MLP, and the ensemble TabM."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np
from mindspore import ParameterTuple, Tensor, nn, ops

from trainers.backends.mindspore.buckets import Piece, in_one_piece
from trainers.backends.mindspore.layers import SLICE, Batch, DropoutSites, Hardware, Linear, Parameters
from trainers.backends.mindspore.parts import EncoderCell
from trainers.models.encoders.mlp import MLP
from trainers.models.encoders.tabm import TabM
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


class TabMCell(EncoderCell):
    """Encodes the numbers on the host, since that needs no gradient and broadcasting is slow on MindSpore."""

    def __init__(self, spec: TabM, parameters: Parameters, sites: DropoutSites, hardware: Hardware) -> None:
        super().__init__(auto_prefix=False)
        self.encode = spec.encode_numbers
        self.draw_masks = spec.dropout_masks
        self.members = spec.members
        self.numbers = parameters.get("numbers.weight")
        self.blocks = tuple((start, end) for start, end, _ in spec.blocks)
        embedded = [weight for _, _, weight in spec.blocks if weight]
        self.embedding_of = tuple(embedded.index(weight) if weight else -1 for _, _, weight in spec.blocks)
        self.embeddings = ParameterTuple(parameters[f"{weight}.weight"] for weight in embedded)
        layers = range(len(spec.hidden_sizes))
        self.weights = ParameterTuple(parameters[f"hidden.{index}.weight"] for index in layers)
        self.biases = ParameterTuple(parameters[f"hidden.{index}.bias"] for index in layers)
        self.masks = tuple(f"mask.{index}" for index in layers)
        self.first, self.last = parameters["first.gamma"], parameters["last.gamma"]
        self.embed = ops.BatchMatMul()
        self.multiply = ops.MatMul(transpose_b=True)
        self.add = ops.BiasAdd()
        self.tile = ops.Tile()

    def cut(self, batch: Arrays, device: str) -> Iterator[Piece]:
        yield in_one_piece(batch)

    def inputs(self, piece: Piece) -> Arrays:
        features = piece.arrays["features"]
        numbers = {} if self.numbers is None else {"numbers": self.encode(features)}
        return {"features": features, **numbers}

    def noise(self, piece: Piece, random: np.random.Generator) -> Arrays:
        masks = self.draw_masks(len(piece.rows), random)  # for the real rows alone, as on torch
        filler = len(piece.arrays["features"]) - len(piece.rows)
        return {name: np.pad(mask.reshape(len(mask), -1), ((0, filler), (0, 0))) for name, mask in masks.items()}

    def construct(self, batch: Batch) -> Tensor:
        """Run the members side by side in each row, so that their factors and biases form one vector."""
        rows, members = batch["features"].shape[0], self.members
        values = self._scaled(self.tile(self._embedded(batch), (1, members)), self.first)
        for index, mask in enumerate(self.masks):
            values = self.multiply(ops.reshape(values, (rows * members, -1)), self.weights[index])
            values = ops.relu(self.add(ops.reshape(values, (rows, -1)), ops.reshape(self.biases[index], (-1,))))
            if mask in batch:
                values = ops.mul(values, batch[mask])
        values = self._scaled(values, self.last)
        if self.masks[0] in batch:
            return ops.reshape(values, (rows * members, -1))
        return ops.mean(ops.reshape(values, (rows, members, -1)), 1)

    def _embedded(self, batch: Batch) -> Tensor:
        features, parts = batch["features"], []
        rows = features.shape[0]
        if self.numbers is not None:
            parts.append(ops.reshape(ops.transpose(self.embed(batch["numbers"], self.numbers), (1, 0, 2)), (rows, -1)))
        for index, (start, end) in enumerate(self.blocks):
            block = SLICE(features, (0, start), (rows, end - start))
            embedding = self.embedding_of[index]
            parts.append(block if embedding < 0 else ops.matmul(block, self.embeddings[embedding]))
        return ops.cat(parts, 1)

    def _scaled(self, values: Tensor, factors: Tensor) -> Tensor:
        return ops.mul(values, self.tile(ops.reshape(factors, (1, -1)), (values.shape[0], 1)))
