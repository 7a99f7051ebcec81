"""A padded batch as one run of real tokens, shortest row first."""

import torch
from torch import Tensor
from torch.nn import functional

# oneDNN compiles a kernel for every new shape. A few spare tokens make the shapes recur.
_TOKEN_MULTIPLE = 16


class Packing:
    """The mask may stay on the host. The sizes that follow from it are then known without waiting for a GPU."""

    def __init__(self, attention_mask: Tensor, device: torch.device) -> None:
        self._rows, self._length = attention_mask.shape
        lengths, order = attention_mask.sum(dim=1).sort(stable=True)
        ranks, positions = attention_mask[order].nonzero(as_tuple=True)
        self.device, self.lengths = device, lengths[lengths > 0]
        self.tokens, self.spare = len(positions), -len(positions) % _TOKEN_MULTIPLE
        self.positions, self._places = (
            functional.pad(each, (0, self.spare)).to(device, non_blocking=True)
            for each in (positions, order[ranks] * self._length + positions)
        )

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self._places)

    def unpack(self, packed: Tensor) -> Tensor:
        return spread(packed[: self.tokens], self._places[: self.tokens], self._rows, self._length)


def spread(packed: Tensor, places: Tensor, rows: int, length: int) -> Tensor:
    return packed.new_zeros(rows * length, packed.shape[1]).index_copy_(0, places, packed).unflatten(0, (rows, length))
