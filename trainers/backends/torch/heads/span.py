"""The loss of the span head, whose scores `trainers.models.heads.span` describes: a binary cross-entropy for each."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.backends.torch.parts import Batch, HeadModule
from trainers.models.heads.span import BEGINNING_PRIOR, INSIDE_PRIOR, KEY_SIZE, SpanHead, spans_from


class SpanModule(HeadModule):
    def __init__(self, spec: SpanHead, input_size: int) -> None:
        super().__init__(spec)
        self.spec, self.head = spec, nn.Linear(input_size, spec.num_logits)

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        (count, length, _), device = logits.shape, logits.device
        lasts, exists = spans_from(batch["unit_mask"].cpu().numpy(), self.spec.width)
        rows, firsts = exists[..., 0].nonzero()
        # As places among all of the batch's tokens: [units], and [units, width].
        on_host = (rows, rows * length + firsts, rows[:, None] * length + lasts[rows, firsts], exists[rows, firsts])
        of_row, of_first, of_last, is_span = (torch.from_numpy(each).to(device, non_blocking=True) for each in on_host)

        def at(values: Tensor, places: Tensor) -> Tensor:
            return functional.embedding(places, values.flatten(0, 1))  # whose gradient is summed in a fixed order

        query, key, beginnings, insides, ends = logits.split(self.spec.parts, dim=2)
        steps = [at(beginnings, of_first[:, None]) + BEGINNING_PRIOR, at(insides, of_last[:, 1:]) + INSIDE_PRIOR]
        pairs = at(key, of_last) @ at(query, of_first).unsqueeze(2) / KEY_SIZE**0.5
        scores = torch.cat(steps, dim=1).cumsum(dim=1) + at(ends, of_last) + pairs
        gold, counted = batch["labels"].flatten(0, 1)[of_first], is_span[..., None] & ~batch["unmarked"][of_row, None]
        each = functional.binary_cross_entropy_with_logits(scores, gold.float(), counted.float(), reduction="none")
        return logits.new_zeros(count).index_add(0, of_row, each.sum(dim=(1, 2)))
