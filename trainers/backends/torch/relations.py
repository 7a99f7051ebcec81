"""The loss of relations on PyTorch. `trainers.models.heads.relations` describes what the head computes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.backends.torch.devices import to_device
from trainers.backends.torch.parts import Batch, HeadModule
from trainers.models.heads.relations import HIDDEN_SIZE, OUTPUT_LAYER, VECTORS, RelationHead, pair_pooling


class RelationModule(HeadModule):
    """Its loss is a binary cross-entropy for each pair of gold entities and each relation."""

    def __init__(self, spec: RelationHead, input_size: int) -> None:
        super().__init__(spec)
        self.add_linear(input_size, spec.num_logits)
        self.add_module(OUTPUT_LAYER, nn.Linear(HIDDEN_SIZE, spec.relations))

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        pooling = pair_pooling(batch["pairs"].cpu().numpy(), batch["unit_mask"].cpu().numpy())
        of_head, of_tail, forward, backward = to_device(torch.from_numpy(pooling), logits.device)
        head, head_factor, tail, tail_factor, after, before = logits.chunk(VECTORS, dim=2)
        between = (forward @ after.relu() + backward @ before.relu()).log1p()
        hidden = of_head @ head + of_tail @ tail + (of_head @ head_factor) * (of_tail @ tail_factor) + between
        scores = self.get_submodule(OUTPUT_LAYER)(hidden.relu())
        targets, weights = batch["pair_targets"], batch["pair_weights"]
        return functional.binary_cross_entropy_with_logits(scores, targets, weights, reduction="none").sum(dim=(1, 2))
