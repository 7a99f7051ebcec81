"""The loss of a linear-chain CRF. Decoding needs no gradients, and lives in `trainers.models.chain`."""

import torch
from torch import Tensor, nn

from trainers.models.chain import Chain


class CRF(nn.Module):
    def __init__(self, constraints: Chain) -> None:
        super().__init__()
        tags = len(constraints.start)
        self.start_transitions = nn.Parameter(torch.zeros(tags))
        self.transitions = nn.Parameter(torch.zeros(tags, tags))
        self.end_transitions = nn.Parameter(torch.zeros(tags))
        self.legal_start = nn.Buffer(torch.tensor(constraints.start), persistent=False)
        self.legal_transitions = nn.Buffer(torch.tensor(constraints.transitions), persistent=False)

    def forward(self, emissions: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
        """Each row's negative log-likelihood. Positions outside `mask` are passed over, wherever they are."""
        emissions, tags, mask = _close_holes(emissions, tags, mask)
        start = self.start_transitions + self.legal_start
        transitions = self.transitions + self.legal_transitions

        last = tags.gather(1, (mask.sum(dim=1, keepdim=True) - 1).clamp(min=0)).squeeze(1)
        emitted = emissions.gather(2, tags.unsqueeze(2)).squeeze(2)
        steps = _pick(transitions.flatten(), tags[:, :-1] * len(start) + tags[:, 1:])
        gold = _pick(start, tags[:, 0]) + _pick(self.end_transitions, last)
        gold = gold + (emitted * mask).sum(dim=1) + (steps * mask[:, 1:]).sum(dim=1)

        first, *others = emissions.unbind(1)
        forward = start + first
        for emission, kept in zip(others, mask.unsqueeze(2).unbind(1)[1:], strict=True):
            forward = torch.where(kept, (forward.unsqueeze(2) + transitions).logsumexp(dim=1) + emission, forward)
        return ((forward + self.end_transitions).logsumexp(dim=1) - gold) * mask[:, 0]


def _close_holes(emissions: Tensor, tags: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Move each row's kept positions to its front."""
    order = (~mask).to(torch.uint8).argsort(dim=1, stable=True)[:, : max(1, int(mask.sum(dim=1).max()))]
    mask = mask.gather(1, order)
    return emissions.take_along_dim(order.unsqueeze(2), dim=1), tags.gather(1, order) * mask, mask


def _pick(vector: Tensor, indices: Tensor) -> Tensor:
    # The gradient of vector[indices] is summed in no fixed order on several threads.
    return vector.index_select(0, indices.flatten()).view_as(indices)
