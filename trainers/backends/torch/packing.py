"""A padded batch as one run of real tokens, shortest row first."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from trainers.backends.torch.dropout import dropout

# Attention needs rectangles. Rows of like length share one, so little of it is padding.
_GROUPS = 4


class Packing:
    """The mask may stay on the host. The sizes that follow from it are then known without waiting for a card."""

    def __init__(self, attention_mask: Tensor, device: torch.device) -> None:
        self._rows, self._length = attention_mask.shape
        lengths, order = attention_mask.sum(dim=1).sort(stable=True)
        ranks, positions = attention_mask[order].nonzero(as_tuple=True)
        self.positions = positions.to(device, non_blocking=True)
        self._places = (order[ranks] * self._length + positions).to(device, non_blocking=True)
        self._groups = [_Group(each, device) for each in lengths[lengths > 0].chunk(_GROUPS) if len(each)]

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self._places)

    def unpack(self, packed: Tensor) -> Tensor:
        return _spread(packed, self._places, self._rows, self._length)

    def attend(self, query_key_value: Tensor, heads: int, rate: float) -> Tensor:
        """Self-attention within each row, with dropout at `rate`: `[tokens, 3 * size]` to `[tokens, size]`."""
        if not self._groups:
            return query_key_value[:, : query_key_value.shape[1] // 3]
        parts = query_key_value.split([len(group.places) for group in self._groups])
        return torch.cat([group.attend(part, heads, rate) for group, part in zip(self._groups, parts, strict=True)])


class _Group:
    def __init__(self, lengths: Tensor, device: torch.device) -> None:
        real = torch.arange(int(lengths[-1]), device=lengths.device) < lengths.unsqueeze(1)
        self.shape = real.shape
        self.places = real.flatten().nonzero().squeeze(1).to(device, non_blocking=True)
        self._bias = torch.where(real, 0.0, -math.inf)[:, None, None].to(device, non_blocking=True)

    def attend(self, query_key_value: Tensor, heads: int, rate: float) -> Tensor:
        padded = _spread(query_key_value, self.places, *self.shape)
        query, key, value = padded.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        bias = self._bias.to(query.dtype)
        if rate and query.device.type == "cpu":  # the CPU's fused kernel has no dropout, and its fall-back is slow
            scores = torch.add(bias, query @ key.mT, alpha=query.shape[-1] ** -0.5)
            attended = dropout(scores.softmax(dim=-1), rate, training=True) @ value
        else:
            attended = functional.scaled_dot_product_attention(query, key, value, bias, rate)
        return attended.transpose(1, 2).flatten(2).flatten(0, 1).index_select(0, self.places)


def _spread(packed: Tensor, places: Tensor, rows: int, length: int) -> Tensor:
    return packed.new_zeros(rows * length, packed.shape[1]).index_copy_(0, places, packed).unflatten(0, (rows, length))
