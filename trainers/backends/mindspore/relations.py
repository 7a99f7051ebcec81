"""The loss of relations on MindSpore. `trainers.models.heads.relations` describes what the head computes."""

import numpy as np
from mindspore import Tensor, ops

from trainers.backends.mindspore.buckets import Piece, bucket, with_length
from trainers.backends.mindspore.layers import SLICE, Batch, DropoutSites, Hardware, Linear, Parameters
from trainers.backends.mindspore.parts import HeadCell
from trainers.models.heads.relations import HIDDEN_SIZE, OUTPUT_LAYER, PAIR_ARRAYS, RelationHead, pair_pooling
from trainers.utils.arrays import Arrays

_POOLINGS = ("of_head", "of_tail", "forward", "backward")


class RelationCell(HeadCell):
    def __init__(self, spec: RelationHead, parameters: Parameters, sites: DropoutSites, hardware: Hardware) -> None:
        super().__init__(spec, parameters, sites, hardware)
        self.output_layer, self.multiply = Linear(parameters, OUTPUT_LAYER), ops.BatchMatMul()

    def loss_inputs(self, piece: Piece) -> Arrays:
        """Return the pairs' poolings and labels, padded to one of a few counts of pairs."""
        count = bucket(int(np.count_nonzero(piece.arrays["pair_weights"].any(axis=(0, 2)))))
        pairs, targets, weights = (with_length(piece.arrays[name], count) for name in PAIR_ARRAYS)
        poolings = zip(_POOLINGS, pair_pooling(pairs, piece.arrays["unit_mask"]), strict=True)
        return {**dict(poolings), "pair_targets": targets, "pair_weights": weights}

    def construct(self, states: Tensor, batch: Batch) -> Tensor:
        rows, length = batch["real"].shape
        return ops.reshape(self.head(self.dropout(states, batch)), (rows, length, -1))

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        head = self.multiply(batch["of_head"], self._vectors(logits, 0))
        head_factor = self.multiply(batch["of_head"], self._vectors(logits, 1))
        tail = self.multiply(batch["of_tail"], self._vectors(logits, 2))
        tail_factor = self.multiply(batch["of_tail"], self._vectors(logits, 3))
        after = self.multiply(batch["forward"], ops.relu(self._vectors(logits, 4)))
        before = self.multiply(batch["backward"], ops.relu(self._vectors(logits, 5)))
        hidden = ops.relu(head + tail + head_factor * tail_factor + ops.log(after + before + 1))
        scores = ops.reshape(self.output_layer(ops.reshape(hidden, (-1, HIDDEN_SIZE))), batch["pair_targets"].shape)
        each = (ops.softplus(scores) - batch["pair_targets"] * scores) * batch["pair_weights"]
        return ops.reshape(each, (logits.shape[0], -1)).sum(axis=1)

    def _vectors(self, logits: Tensor, index: int) -> Tensor:
        return SLICE(logits, (0, 0, index * HIDDEN_SIZE), (logits.shape[0], logits.shape[1], HIDDEN_SIZE))
