"""The loss of a linear-chain CRF, in fp32 since Ascend has no wider type.

Each position is a matrix of scores `[from, to]`, and the sum over all paths is the product of those matrices. They
are multiplied in pairs, so the graph grows with the logarithm of the length, where a loop would be unrolled in full.
"""

import numpy as np
from mindspore import Tensor, nn, ops

from trainers.backends.mindspore.layers import SLICE, Batch, Hardware, Parameters
from trainers.models.heads.crf import CRF_WEIGHTS, FORBIDDEN, CRFParameters
from trainers.utils.arrays import Arrays

# Keeps logarithms and their gradients finite. In effect, no step scores more than about 80 below the best one.
_FLOOR = 1e-35
_MOST_TERMS = 2**27  # in memory at once, in `ProductByElements`


class CRF(nn.Cell):
    def __init__(self, constraints: CRFParameters, parameters: Parameters, hardware: Hardware) -> None:
        super().__init__(auto_prefix=False)
        self.start, self.transitions, self.end = (parameters[name] for name in CRF_WEIGHTS)
        self.legal_start, self.legal_transitions = Tensor(constraints.start), Tensor(constraints.transitions)
        self.stay = Tensor(np.where(np.eye(len(constraints.start)), 0, FORBIDDEN).astype(np.float32))
        # An NPU may multiply fp32 matrices in fp16, which holds neither these exponentials nor their gradients.
        self.multiply = ops.BatchMatMul() if hardware.device == "cpu" else ProductByElements()
        self.largest, self.tile = ops.ReduceMax(keep_dims=True), ops.Tile()
        self.stack, self.unstack = ops.Stack(), ops.Unstack(2)

    def construct(self, emissions: Tensor, batch: Batch) -> Tensor:
        """Return each row's negative log-likelihood. The length must be a power of two."""
        rows, length, tags = emissions.shape
        starts = self.tile(ops.add(self.start, self.legal_start), (tags, 1))
        moves = self.stack((self.stay, starts, ops.add(self.transitions, self.legal_transitions)))
        emitted = self.tile(ops.reshape(ops.mul(emissions, batch["is_unit"]), (rows, length, 1, tags)), (1, 1, tags, 1))
        steps = ops.add(ops.gather(moves, batch["move"], 0), emitted)
        # Scores are taken against the gold step's. Sums then stay as small as the loss, and keep their precision.
        steps = ops.sub(steps, ops.gather(ops.reshape(steps, (-1,)), batch["gold_step"], 0))
        while length > 1:
            length = length // 2
            left, right = self.unstack(ops.reshape(steps, (rows, length, 2, tags, tags)))
            steps = self._log_product(left, right)
        ends = ops.sub(ops.reshape(self.end, (1, 1, tags, 1)), ops.gather(self.end, batch["last_tag"], 0))
        return ops.reshape(self._log_product(SLICE(steps, (0, 0, 0, 0), (rows, 1, 1, tags)), ends), (rows,))

    def _log_product(self, left: Tensor, right: Tensor) -> Tensor:
        """Return log(exp(left) @ exp(right)). The largest scores are taken out and added back, without a gradient."""
        left_top, right_top = ops.stop_gradient(self.largest(left, 3)), ops.stop_gradient(self.largest(right, 2))
        product = self.multiply(ops.exp(ops.sub(left, left_top)), ops.exp(ops.sub(right, right_top)))
        return ops.add(ops.add(ops.log(ops.add(product, _FLOOR)), left_top), right_top)


class ProductByElements(nn.Cell):
    """Computes `left @ right` on the last two of four axes, without the NPU's matrix unit."""

    def construct(self, left: Tensor, right: Tensor) -> Tensor:
        rows, length, height, inner = left.shape
        width = right.shape[3]
        parts = []
        for first, count in _parts(inner, _MOST_TERMS // (rows * length * height * width)):
            columns = SLICE(left, (0, 0, 0, first), (rows, length, height, count))
            lines = SLICE(right, (0, 0, first, 0), (rows, length, count, width))
            parts.append(ops.mul(ops.unsqueeze(columns, 4), ops.unsqueeze(lines, 2)).sum(axis=3))
        return ops.addn(parts)


@ops.constexpr  # MindSpore 2.7 fails to differentiate a graph that calls min or max
def _parts(size: int, at_once: int) -> tuple[tuple[int, int], ...]:
    at_once = max(1, at_once)
    return tuple((first, min(at_once, size - first)) for first in range(0, size, at_once))


def crf_inputs(piece: Arrays, tags: int) -> Arrays:
    """Return the arrays that `CRF` reads. At a position outside `unit_mask`, a path stays on its latest tag."""
    kept = piece["unit_mask"].astype(bool)
    latest_unit = np.maximum.accumulate(kept * np.arange(kept.shape[1]), axis=1)
    path = np.take_along_axis(piece["gold_tags"] * kept, latest_unit, axis=1)
    before, positions = np.pad(path[:, :-1], ((0, 0), (1, 0))), np.arange(kept.size).reshape(kept.shape)
    return {
        "is_unit": np.repeat(kept[:, :, None], tags, axis=2).astype(np.float32),
        "move": (kept * kept.cumsum(axis=1).clip(max=2)).astype(np.int32),  # stay, start or transition
        "gold_step": ((positions * tags + before) * tags + path)[:, :, None, None].astype(np.int32),
        "last_tag": path[:, -1, None, None, None].astype(np.int32),
    }
