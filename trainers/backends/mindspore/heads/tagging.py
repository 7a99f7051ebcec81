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


def build_tagging(spec: TaggingHead, parameters: Parameters, sites: Sites, target: Target) -> HeadCell:
    return (CRFCell if spec.crf else TaggingCell)(spec, parameters, sites, target)


class TaggingCell(HeadCell):
    def __init__(self, spec: TaggingHead, parameters: Parameters, sites: Sites, target: Target) -> None:
        super().__init__(spec, parameters, sites, target)
        self.middle = Linear(parameters, "middle") if spec.middle_size else None

    def truth(self, piece: Piece) -> Arrays:
        return {"targets": super().truth(piece)["targets"] * piece.arrays["unit_mask"][..., None].astype(np.float32)}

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
        return {**crf_inputs(piece.arrays, self.classes), **(super().truth(piece) if "targets" in piece.arrays else {})}

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        if "targets" in batch:
            return self.crf(logits, batch) + self.cross_entropy(logits, batch)
        return self.crf(logits, batch)
