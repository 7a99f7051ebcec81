"""The tagging head."""

import torch
from torch import Tensor, nn

from trainers.backends.torch.heads.crf import CRF
from trainers.backends.torch.parts import Batch, HeadModule
from trainers.models.heads.tagging import TaggingHead


class TaggingModule(HeadModule):
    def __init__(self, spec: TaggingHead, input_size: int) -> None:
        super().__init__(spec)
        self.head = nn.Linear(spec.middle_size or input_size, spec.num_logits)
        self.crf = CRF(spec.constraints()) if spec.crf else None
        self.middle = nn.Linear(input_size, spec.middle_size) if spec.middle_size else None

    def features(self, states: Tensor, batch: Batch) -> Tensor:
        states = super().features(states, batch)
        return states if self.middle is None else self.middle(states).relu()

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        tagged = batch["unit_mask"].bool()
        if self.crf is None:
            return self._of_units(logits, batch, tagged)
        of_path = self.crf(logits, batch["labels"], tagged, batch.get("allowed"))
        return of_path + self._of_units(logits, batch, tagged) if "targets" in batch else of_path

    def _of_units(self, logits: Tensor, batch: Batch, tagged: Tensor) -> Tensor:
        if "allowed" in batch:
            each = -logits.log_softmax(dim=2).masked_fill(~batch["allowed"], -torch.inf).logsumexp(dim=2)
        else:
            each = super().losses(logits, batch)
        return (each * tagged.to(each.device, non_blocking=True)).sum(dim=1)
