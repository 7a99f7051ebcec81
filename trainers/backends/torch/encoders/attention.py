"""Packs a padded batch into one run of tokens, and computes self-attention within each of its rows."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from trainers.backends.torch.devices import has_flash_attention, to_device
from trainers.backends.torch.dropout import draw_kept, fits_a_byte

# oneDNN compiles a kernel for every new shape. A few spare tokens make the shapes recur.
_TOKEN_MULTIPLE = 16
Attention = Callable[[Tensor], Tensor]
# Most kernels need rectangles. Rows of like length share one, so little of it is padding.
_GROUPS = 4
# Up to this length, attention on the CPU is faster in fp32, whose small products need no compiling.
_SHORT = 128
_LARGEST_FLASH_HEAD = 128


class Packing:
    """Lays a padded batch out as one run of real tokens, shortest row first.

    The mask may stay on the host, so that the sizes are known without waiting for a GPU.
    """

    def __init__(self, attention_mask: Tensor, device: torch.device) -> None:
        self._rows, self._length = attention_mask.shape
        lengths, order = attention_mask.sum(dim=1).sort(stable=True)
        ranks, positions = attention_mask[order].nonzero(as_tuple=True)
        self.device, self.lengths = device, lengths[lengths > 0]
        self.tokens, self.spare = len(positions), -len(positions) % _TOKEN_MULTIPLE
        self.positions, self._places = (
            to_device(functional.pad(each, (0, self.spare)), device)
            for each in (positions, order[ranks] * self._length + positions)
        )

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self._places)

    def unpack(self, packed: Tensor) -> Tensor:
        return spread(packed[: self.tokens], self._places[: self.tokens], self._rows, self._length)


def spread(packed: Tensor, places: Tensor, rows: int, length: int) -> Tensor:
    return packed.new_zeros(rows * length, packed.shape[1]).index_copy_(0, places, packed).unflatten(0, (rows, length))


def choose_attention(
    packing: Packing, heads: int, size: int, rate: float, kernels: str, radius: int | None = None
) -> Attention:
    """Return the fastest attention for this batch, which all layers of one pass share.

    `rate` is the dropout rate. With a `radius`, a token attends no further than that.
    """
    device, head_size = packing.device.type, size // heads
    if packing.tokens and device == "cpu" and fits_a_byte(rate):
        return CpuAttention(packing, heads, rate, radius)
    flash_fits = kernels == "varlen" and head_size % 8 == 0 and head_size <= _LARGEST_FLASH_HEAD
    # A run keeps its choice of kernels, and may be resumed on an older GPU.
    if packing.tokens and flash_fits and torch.is_autocast_enabled("cuda") and has_flash_attention(packing.device):
        return FlashAttention(packing, heads, rate, radius)
    return GroupedAttention(packing, heads, rate, radius)


class GroupedAttention:
    """Runs torch's own attention on groups of rows of similar length. It works on any device."""

    def __init__(self, packing: Packing, heads: int, rate: float, radius: int | None = None) -> None:
        self._heads, self._rate, self._spare = heads, rate, packing.spare
        self._groups = []
        for real in _groups(packing):
            places = to_device(real.flatten().nonzero()[:, 0], packing.device)
            bias = to_device(_bias(real, radius), packing.device)
            self._groups.append((places, bias))

    def __call__(self, query_key_value: Tensor) -> Tensor:
        *parts, spare = query_key_value.split([*(len(places) for places, _ in self._groups), self._spare])
        attended = [self._attend(part, *group) for group, part in zip(self._groups, parts, strict=True)]
        return torch.cat([*attended, spare[:, : spare.shape[1] // 3]])

    def _attend(self, part: Tensor, places: Tensor, bias: Tensor) -> Tensor:
        padded = spread(part, places, len(bias), bias.shape[-1])
        query, key, value = padded.unflatten(2, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, bias.to(part.dtype), self._rate)
        return attended.transpose(1, 2).to(part.dtype).flatten(2).flatten(0, 1).index_select(0, places)


class FlashAttention:
    """Runs FlashAttention directly on the packed tokens. It needs CUDA and half precision."""

    def __init__(self, packing: Packing, heads: int, rate: float, radius: int | None = None) -> None:
        lengths = [*packing.lengths.tolist(), *filter(None, [packing.spare])]  # the spare tokens make a row
        self._edges = to_device(torch.tensor([0, *lengths]).cumsum(0).int(), packing.device)
        self._heads, self._rate, self._longest = heads, rate, max(lengths)
        self._window = {"window_size_left": radius, "window_size_right": radius}

    def __call__(self, query_key_value: Tensor) -> Tensor:
        parts = query_key_value.unflatten(1, (3, self._heads, -1)).unbind(1)
        rows = (self._edges, self._edges, self._longest, self._longest)
        # torch.nn.attention.varlen wraps this operator, but has no dropout.
        outputs = torch.ops.aten._flash_attention_forward(*parts, *rows, self._rate, False, False, **self._window)
        return outputs[0].flatten(1)


class CpuAttention:
    """Attention with dropout on the CPU, where torch's fused kernel has none and its fallback mostly copies.

    Here one gather lays out all groups as `[rows * heads, length, head size]`, and one gather undoes that.
    """

    def __init__(self, packing: Packing, heads: int, rate: float, radius: int | None = None) -> None:
        self.heads, self.rate, self.tokens = heads, rate, packing.tokens
        groups = _groups(packing)
        self.biases = [_bias(real, radius).expand(-1, heads, -1, -1).flatten(0, 1) for real in groups]
        self.is_short = int(packing.lengths[-1]) <= _SHORT
        # A slot is one head of one position in a rectangle. Padding reads a real token, and gets no attention.
        tokens, first = [], 0
        for real in groups:
            tokens.append((first + real.flatten().cumsum(0) - 1).view_as(real)[:, None] * heads)
            first += int(real.sum())
        own = torch.cat([(each + torch.arange(heads)[:, None]).flatten() for each in tokens])
        real = torch.cat([each[:, None].expand(-1, heads, -1).flatten() for each in groups])
        slots = torch.zeros(packing.tokens + packing.spare, heads, dtype=torch.int64)
        slots.view(-1)[own[real]] = real.nonzero()[:, 0]
        parts = torch.arange(3)[:, None]
        self.padding = (~real).nonzero()[:, 0]
        self.to_slots, self.from_slots = own, slots.flatten()
        self.three_to_slots = (own + own // heads * 2 * heads + parts * heads).flatten()
        self.three_from_slots = (slots[:, None] + parts * len(own)).flatten()

    def __call__(self, query_key_value: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return _Attend.apply(query_key_value.float() if self.is_short else query_key_value, self)

    def by_group(self, *slots: Tensor) -> Iterator[tuple[Tensor, ...]]:
        """Yield, for each group, a view of its part of each tensor."""
        sizes = [len(bias) * bias.shape[-1] for bias in self.biases]
        for bias, *parts in zip(self.biases, *(each.split(sizes) for each in slots), strict=True):
            yield tuple(part.unflatten(0, (len(bias), -1)) for part in parts)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, query_key_value: Tensor, layout: CpuAttention) -> Tensor:
        size = query_key_value.shape[1] // (3 * layout.heads)
        parts = query_key_value.view(-1, size).index_select(0, layout.three_to_slots).view(3, -1, size)
        attended, saved = torch.empty_like(parts[0]), []
        for bias, (query, key, value, out) in zip(layout.biases, layout.by_group(*parts, attended), strict=True):
            weights = torch.baddbmm(bias.to(query.dtype), query, key.mT, alpha=size**-0.5).softmax(dim=-1)
            kept, context.scale = draw_kept(weights.shape, layout.rate, weights.dtype)
            out.baddbmm_(kept.mul_(weights), value, beta=0, alpha=context.scale)
            saved += [weights, kept]
        context.layout = layout
        context.save_for_backward(parts, *saved)
        return attended.index_select(0, layout.from_slots).view(len(query_key_value), -1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        layout, (parts, *saved) = context.layout, context.saved_tensors
        size, gradients = parts.shape[2], torch.empty_like(parts)
        of_slots = gradient.reshape(-1, size).index_select(0, layout.to_slots).index_fill_(0, layout.padding, 0)
        groups = zip(saved[::2], saved[1::2], layout.by_group(*parts, of_slots, *gradients), strict=True)
        for weights, kept, (query, key, value, of_out, of_query, of_key, of_value) in groups:
            of_value.baddbmm_(kept.mT, of_out, beta=0, alpha=context.scale)
            of_scores = torch.bmm(of_out, value.mT).mul_(kept)
            of_scores.addcmul_(weights, of_scores.sum(dim=-1, keepdim=True), value=-1)  # through the softmax
            of_query.baddbmm_(of_scores, key, beta=0, alpha=context.scale * size**-0.5)
            of_key.baddbmm_(of_scores.mT, query, beta=0, alpha=context.scale * size**-0.5)
        packed = gradients.view(-1, size).index_select(0, layout.three_from_slots).view(len(gradient), -1)
        packed[layout.tokens :] = 0
        return packed, None


def _groups(packing: Packing) -> list[Tensor]:
    """Split the rows into groups of similar length, and return each group's mask of real tokens."""
    groups = (lengths for lengths in packing.lengths.chunk(_GROUPS) if len(lengths))
    return [torch.arange(int(lengths[-1]), device=lengths.device) < lengths.unsqueeze(1) for lengths in groups]


def _bias(real: Tensor, radius: int | None) -> Tensor:
    seen = real[:, None, None]
    if radius is not None:
        positions = torch.arange(real.shape[1], device=real.device)
        # Padding sees every real token, or it might see none.
        seen = seen & (((positions[:, None] - positions).abs() <= radius) | ~real[:, None, :, None])
    return torch.where(seen, 0.0, -math.inf)
