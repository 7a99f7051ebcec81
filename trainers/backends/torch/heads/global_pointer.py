"""The loss of GlobalPointer, whose scores `trainers.models.heads.global_pointer` describes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.backends.torch.parts import Batch, HeadModule
from trainers.models.heads.global_pointer import KEY_SIZE, GlobalPointerHead, head_sizes
from trainers.models.rotary import rotations


class GlobalPointerModule(HeadModule):
    def __init__(self, spec: GlobalPointerHead, input_size: int) -> None:
        super().__init__(spec)
        self.head = nn.Linear(input_size, spec.num_logits)

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        return span_losses(logits, batch["labels"], batch["unit_mask"], batch.get("unmarked"))


def span_losses(logits: Tensor, entities: Tensor, unit_mask: Tensor, unmarked: Tensor | None = None) -> Tensor:
    """For each row: a soft maximum of how far other spans score above 0, and entities below, summed over the types.

    Unlike a sum over spans, it is not swamped by the thousands that are no entity.
    """
    query, key, starts, ends = logits.split(head_sizes(entities.shape[1]), dim=2)
    cosines, sines = (
        torch.from_numpy(each).to(logits.device, non_blocking=True) for each in rotations(logits.shape[1], KEY_SIZE)
    )

    def turned(vectors: Tensor) -> Tensor:
        real, imaginary = vectors.chunk(2, dim=2)
        return torch.cat([real * cosines - imaginary * sines, real * sines + imaginary * cosines], dim=2)

    pairs = turned(query) @ turned(key).mT / KEY_SIZE**0.5
    scores = pairs[:, None] + starts.mT[..., None] + ends.mT[:, :, None]
    units = unit_mask.to(logits.device, torch.bool, non_blocking=True)
    others = (units[:, :, None] & units[:, None]).triu()[:, None] & ~entities
    if unmarked is not None:
        others &= ~unmarked[..., None, None]
    return (_soft_excess(scores, others) + _soft_excess(-scores, entities)).sum(dim=1)


def _soft_excess(scores: Tensor, counted: Tensor) -> Tensor:
    """log(1 + the sum of exp(score))"""
    return functional.softplus(scores.masked_fill(~counted, -1e9).flatten(2).logsumexp(dim=2))
