"""The tagging head."""

import numpy as np
from mindspore import Tensor, ops

from trainers.backends.mindspore.buckets import Piece
from trainers.backends.mindspore.dropout import Sites
from trainers.backends.mindspore.heads.crf import CRF, crf_inputs
from trainers.backends.mindspore.layers import Batch, Linear, Parameters, Target
from trainers.backends.mindspore.parts import HeadCell
from trainers.models.heads.tagging import TaggingHead
from trainers.utils.arrays import Arrays

_RULED_OUT = -1e3  # far below any score, and small enough for fp32 to keep differences beside it


def build_tagging(spec: TaggingHead, parameters: Parameters, sites: Sites, target: Target) -> HeadCell:
    return (CRFCell if spec.crf else TaggingCell)(spec, parameters, sites, target)


class TaggingCell(HeadCell):
    def __init__(self, spec: TaggingHead, parameters: Parameters, sites: Sites, target: Target) -> None:
        super().__init__(spec, parameters, sites, target)
        self.middle = Linear(parameters, "middle") if spec.middle_size else None

    def truth(self, piece: Piece) -> Arrays:
        targets = super().truth(piece)["targets"] * piece.arrays["unit_mask"][..., None].astype(np.float32)
        return {"targets": targets, **_ruled_out(piece)}

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        """The labels are among the allowed paths, so their scores cancel out, and leave the sum over those paths."""
        if "ruled_out" in batch:
            return self.of_labels(logits, batch) - self.of_labels(ops.add(logits, batch["ruled_out"]), batch)
        return self.of_labels(logits, batch)

    def of_labels(self, logits: Tensor, batch: Batch) -> Tensor:
        return self.cross_entropy(logits, batch)

    def construct(self, states: Tensor, batch: Batch) -> Tensor:
        rows, length = batch["real"].shape
        states = self.dropout(states, batch)
        if self.middle is not None:
            states = ops.relu(self.middle(states))
        return ops.reshape(self.head(states), (rows, length, -1))


class CRFCell(TaggingCell):
    def __init__(self, spec: TaggingHead, parameters: Parameters, sites: Sites, target: Target) -> None:
        super().__init__(spec, parameters, sites, target)
        self.crf = CRF(spec.constraints(), parameters, target)

    def truth(self, piece: Piece) -> Arrays:
        soft = super().truth(piece) if "targets" in piece.arrays else {}
        return {**crf_inputs(piece.arrays, self.classes), **soft, **_ruled_out(piece)}

    def of_labels(self, logits: Tensor, batch: Batch) -> Tensor:
        if "targets" in batch:
            return self.crf(logits, batch) + self.cross_entropy(logits, batch)
        return self.crf(logits, batch)


def _ruled_out(piece: Piece) -> Arrays:
    if "allowed" not in piece.arrays:
        return {}
    return {"ruled_out": np.where(piece.arrays["allowed"], 0, _RULED_OUT).astype(np.float32)}
