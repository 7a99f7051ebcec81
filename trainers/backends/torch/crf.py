"""The loss of a linear-chain CRF. Decoding needs no gradients, and lives in `trainers.models.heads.crf`."""

from typing import Any

import torch
from torch import Tensor, nn

from trainers.backends.torch.devices import to_device
from trainers.models.heads.crf import CRFParameters

# Scores are clamped at this far below the best, which keeps products within double precision.
_LOWEST = -300.0


class CRF(nn.Module):
    def __init__(self, constraints: CRFParameters) -> None:
        super().__init__()
        tags = len(constraints.start)
        self.start_transitions = nn.Parameter(torch.zeros(tags))
        self.transitions = nn.Parameter(torch.zeros(tags, tags))
        self.end_transitions = nn.Parameter(torch.zeros(tags))
        self.legal_start = nn.Buffer(torch.tensor(constraints.start), persistent=False)
        self.legal_transitions = nn.Buffer(torch.tensor(constraints.transitions), persistent=False)

    def forward(self, emissions: Tensor, tags: Tensor, mask: Tensor, allowed: Tensor | None = None) -> Tensor:
        """Return each row's negative log-likelihood: of its `tags`, or of all paths through the `allowed` ones.

        `allowed` has a weight from 0 to 1 for each tag. Positions outside `mask` are skipped, wherever they are.
        The mask may be on the host.
        """
        home = emissions.device
        device = torch.device("cpu") if home.type == "mps" else home  # an Apple GPU has no double precision
        order, mask = _close_holes(mask, device)
        emissions = emissions.to(device).take_along_dim(order.unsqueeze(2), dim=1).double()
        start, end = (self.start_transitions + self.legal_start).to(device), self.end_transitions.to(device)
        transitions = (self.transitions + self.legal_transitions).to(device)
        last = (mask.sum(dim=1, keepdim=True) - 1).clamp(min=0)

        def log_partition(scores: Tensor) -> Tensor:
            top = scores.detach().amax(dim=2, keepdim=True)  # set aside, or its exponential might overflow
            moves = (each.double() for each in (start, transitions, end))
            return _LogPartition.apply(scores - top, mask, last, *moves) + (top.squeeze(2) * mask).sum(dim=1)

        if allowed is not None:
            allowed = allowed.to(device).take_along_dim(order.unsqueeze(2), dim=1)
            gold = log_partition(emissions + allowed.log())
        else:
            tags = tags.to(device).gather(1, order) * mask
            emitted = emissions.gather(2, tags.unsqueeze(2)).squeeze(2)
            steps = _pick(transitions.flatten(), tags[:, :-1] * len(start) + tags[:, 1:])
            gold = (emitted * mask).sum(dim=1) + (steps * mask[:, 1:]).sum(dim=1)
            gold = gold + _pick(start, tags[:, 0]) + _pick(end, tags.gather(1, last).squeeze(1))
        return ((log_partition(emissions) - gold) * mask[:, 0]).float().to(home)


class _LogPartition(torch.autograd.Function):
    """Computes the log of the sum over all paths. Its gradients are the marginals, so the loop needs no autograd.

    It works with probabilities: a step is then one small product, where logarithms need ten operations.
    """

    @staticmethod
    def forward(
        context: Any, emissions: Tensor, mask: Tensor, last: Tensor, start: Tensor, transitions: Tensor, end: Tensor
    ) -> Tensor:
        weights, start, moves, end = emissions.clamp(min=_LOWEST).exp(), start.exp(), transitions.exp(), end.exp()
        mirrored = (last - torch.arange(mask.shape[1], device=mask.device)).clamp(min=0).unsqueeze(2)
        # From each row's start and from its end, side by side: [length, 2, rows, tags].
        sums = torch.stack([weights, weights.take_along_dim(mirrored, dim=1)]).permute(2, 0, 1, 3).contiguous()
        scales = torch.empty_like(sums[..., :1])
        arriving, both_moves = torch.stack([start, end]).unsqueeze(1), torch.stack([moves, moves.T])
        for here, scale in zip(sums, scales, strict=True):
            torch.sum(here.mul_(arriving), dim=2, keepdim=True, out=scale)
            arriving = torch.bmm(here.div_(scale), both_moves)
        forwards, backwards = sums.permute(1, 2, 0, 3)
        context.save_for_backward(forwards, backwards.take_along_dim(mirrored, dim=1), mask, last, start, moves)
        at_end = forwards.take_along_dim(last.unsqueeze(2), dim=1).squeeze(1)
        return (at_end @ end).log() + (scales[:, 0, :, 0].T.log() * mask).sum(dim=1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        forwards, backwards, mask, last, start, moves = context.saved_tensors
        arriving = torch.cat([start.expand(len(forwards), 1, -1), forwards[:, :-1] @ moves], dim=1)
        onwards = backwards * (gradient[:, None] * mask / (arriving * backwards).sum(dim=2)).unsqueeze(2)
        marginals = arriving * onwards
        steps = moves * (forwards[:, :-1].flatten(0, 1).T @ onwards[:, 1:].flatten(0, 1))
        at_end = marginals.take_along_dim(last.unsqueeze(2), dim=1)
        return marginals, None, None, marginals[:, 0].sum(dim=0), steps, at_end.sum(dim=(0, 1))


def _close_holes(mask: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the order that moves each row's kept positions to its front, and the mask in that order."""
    order = (~mask).to(torch.uint8).argsort(dim=1, stable=True)[:, : max(1, int(mask.sum(dim=1).max()))]
    return to_device(order, device), to_device(mask.gather(1, order), device)


def _pick(vector: Tensor, indices: Tensor) -> Tensor:
    # The gradient of vector[indices] is summed in no fixed order on several threads.
    return vector.index_select(0, indices.flatten()).view_as(indices)
