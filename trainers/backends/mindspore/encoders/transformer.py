"""What the built-in transformers share. States are `[rows * length, size]`, so a linear layer is one product."""

from collections.abc import Iterator

import numpy as np
from mindspore import Tensor, nn, ops

from trainers.backends.mindspore.buckets import Piece, cut_by_length
from trainers.backends.mindspore.layers import Batch, Dropout, DropoutSites, Hardware, Parameters, Product
from trainers.backends.mindspore.parts import EncoderCell
from trainers.utils.arrays import Array, Arrays

UNSEEN = -1e9  # the attention score of padding


class TransformerCell(EncoderCell):
    def __init__(self, sites: DropoutSites, heads: int, widest_dropout: int) -> None:
        super().__init__(auto_prefix=False)
        self.sites, self.heads, self.widest_dropout = sites, heads, widest_dropout

    def cut(self, batch: Arrays, device: str) -> Iterator[Piece]:
        return cut_by_length(batch, device)

    def look_ups(self, piece: Piece, **others: Array) -> Arrays:
        """Return the indices into each embedding table, and the mask `real`.

        Padding gets index 0, since a bucket may be longer than a table.
        """
        real, spelling = piece.arrays["attention_mask"], piece.arrays.get("spelling")
        tables = {"words": piece.arrays["input_ids"], **others}
        if spelling is not None:
            tables["spelling"] = spelling
        flat = {name: (rows * real).astype(np.int32).ravel() for name, rows in tables.items()}
        return {**flat, "real": real.astype(np.float32)}

    def noise(self, piece: Piece, random: np.random.Generator) -> Arrays:
        rows, length = piece.arrays["input_ids"].shape
        return self.sites.draw(rows * self.heads * length, max(length, self.widest_dropout), random)

    def padding_bias(self, batch: Batch) -> Tensor:
        rows, length = batch["real"].shape
        bias = ops.reshape(ops.mul(ops.sub(1.0, batch["real"]), UNSEEN), (rows, 1, 1, length))
        return ops.tile(bias, (1, self.heads, length, 1))


class SpellingHints(nn.Cell):
    def __init__(self, parameters: Parameters, size: int) -> None:
        super().__init__(auto_prefix=False)
        self.spelling = parameters.get("spelling")
        self.plain = Tensor(np.zeros((1, size), np.float32))

    def construct(self, states: Tensor, batch: Batch) -> Tensor:
        if self.spelling is None:
            return states
        vectors = ops.concat((self.plain, self.spelling))  # plain spelling, the first, adds nothing
        return ops.add(states, ops.gather(vectors, batch["spelling"], 0))


class Attention(nn.Cell):
    def __init__(self, heads: int, size: int, dropout: Dropout, hardware: Hardware) -> None:
        super().__init__(auto_prefix=False)
        self.heads, self.size, self.dropout = heads, size, dropout
        self.scale = (size // heads) ** -0.5
        self.times = Product(ops.BatchMatMul(), hardware)
        self.times_transposed = Product(ops.BatchMatMul(transpose_b=True), hardware)
        self.split, self.softmax = ops.Split(1, 3), ops.Softmax()

    def by_head(self, query_key_value: Tensor, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return the query, the key and the value, each as `[rows, heads, length, head size]`."""
        rows, length = batch["real"].shape
        return self.split(ops.transpose(ops.reshape(query_key_value, (rows, length, 3 * self.heads, -1)), (0, 2, 1, 3)))

    def construct(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor, batch: Batch) -> Tensor:
        weights = self.softmax(ops.add(self.times_transposed(ops.mul(query, self.scale), key), bias))
        attended = self.times(self.dropout(weights, batch), value)
        return ops.reshape(ops.transpose(attended, (0, 2, 1, 3)), (-1, self.size))
