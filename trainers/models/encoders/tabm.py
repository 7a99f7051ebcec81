"""The TabM encoder for tables, an ensemble of MLPs that share their weight matrices.

The ensemble and the piecewise-linear embeddings follow TabM (Gorishniy et al., 2025). The robust scaling and its smooth
clip follow RealMLP (Holzmüller et al., 2024).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from trainers.models.encoders.bins import fit_bins, inverse
from trainers.models.encoders.encoder import TableEncoder
from trainers.utils import seeds
from trainers.utils.arrays import Array, Arrays, Shapes

CLIP = 3.0  # what a scaled number tends to
FARTHEST = 1e4  # a scaled number is cut here first, so that its square is finite
BIN_HEIGHT = 0.3  # many bins move at once, so each must move less than the scaled number's weight does

_MOST_BINS, _BINS_OF_ALL = 48, 8192
_NUMBER_SIZE, _NUMBER_SIZE_OF_ALL = 8, 512
_MOST_UNEMBEDDED = 48  # a column with more categories gets an embedding
_CATEGORY_SIZE, _TERMS_SIZE = 16, 64  # of the embeddings of a column of categories, and of a column of text


class Constants(NamedTuple):
    """The arrays that encode the numbers.

    The first two have the shape `[numbers, 1, 1]`, and the others `[numbers, 1, bins]`. A number with fewer bins than
    the others is padded with flat ones.
    """

    center: Array
    inverse_scale: Array
    lows: Array
    slopes: Array
    offsets: Array


class Block(NamedTuple):
    """A range of the features that follow the numbers."""

    start: int
    end: int
    weight: str | None  # the name of their embedding, or None if they are used as they are


@dataclass(frozen=True)
class TabM(TableEncoder):
    """In training it returns `[rows * members, size]`, so each member has its own loss.

    Otherwise it returns the members' mean.
    """

    kind = "tabm"
    rate, steps, most_epochs = 0.01, 1500, 100

    center: Sequence[float]
    scale: Sequence[float]
    edges: Sequence[Sequence[float]]
    bin_means: Sequence[Sequence[float]]
    number_size: int
    block_sizes: Sequence[Sequence[int]]  # the width of each, and the size of its embedding or 0
    hidden_sizes: Sequence[int] = (128, 128)
    members: int = 8
    dropout: float = 0.1

    @classmethod
    def fit(
        cls,
        numbers: Array,
        fills: Array,
        categories: Sequence[int],
        terms: Sequence[int],
        sources: Sequence[Array] = (),
    ) -> "TabM":
        """Return a TabM that is fitted to the training rows.

        `numbers` has NaN where `fills` will be used. `categories` and `terms` are the widths of the blocks of features
        that follow the numbers. If each numeric column's `sources` are given, none of its rare values is kept.
        """
        count = max(1, numbers.shape[1])
        bins = max(1, min(_MOST_BINS, _BINS_OF_ALL // count))
        fitted = [
            fit_bins(numbers[:, at], fill, bins, sources[at] if sources else None)
            for at, fill in enumerate(fills.tolist())
        ]
        blocks: list[list[int]] = []
        embedded = [(width, _CATEGORY_SIZE if width > _MOST_UNEMBEDDED else 0) for width in categories]
        embedded += [(width, _TERMS_SIZE) for width in terms]
        for width, size in embedded:
            if blocks and not size and not blocks[-1][1]:
                blocks[-1][0] += width  # neighbours without an embedding share one block
            elif width:
                blocks.append([width, size])
        return cls(
            center=[each.center for each in fitted],
            scale=[each.scale for each in fitted],
            edges=[each.edges for each in fitted],
            bin_means=[each.means for each in fitted],
            number_size=max(1, min(_NUMBER_SIZE, _NUMBER_SIZE_OF_ALL // count)),
            block_sizes=blocks,
        )

    @property
    def sizes(self) -> list[int]:
        blocks = sum(size or width for width, size in self.block_sizes)
        return [len(self.center) * self.number_size + blocks, *self.hidden_sizes]

    @property
    def output_size(self) -> int:
        return self.hidden_sizes[-1]

    def default_settings(self, rows: int) -> dict[str, float]:
        # Batches are large, but a small table still gets several steps in an epoch.
        return {"batch_size": min(256, max(32, 2 ** int(math.log2(rows / 16)))), "ema": 0.99, "label_smoothing": 0.1}

    @property
    def width(self) -> int:
        return len(self.center) + sum(width for width, _ in self.block_sizes)

    @property
    def blocks(self) -> list[Block]:
        places = pairwise(accumulate((width for width, _ in self.block_sizes), initial=len(self.center)))
        weights = (f"blocks.{index}" if size else None for index, (_, size) in enumerate(self.block_sizes))
        return [Block(*place, weight) for place, weight in zip(places, weights, strict=True)]

    @cached_property
    def constants(self) -> Constants:
        lows, widths, means = np.zeros((3, len(self.center), 1, max([1, *map(len, self.bin_means)])))
        for number, edges in enumerate(self.edges):
            used = number, 0, slice(len(edges) - 1)
            lows[used] = edges[:-1]
            widths[used] = np.diff(edges)
            means[used] = self.bin_means[number]
        center, scale = np.reshape([self.center, self.scale], (2, -1, 1, 1))
        arrays = center, inverse(scale), lows, BIN_HEIGHT * inverse(widths), BIN_HEIGHT * means
        return Constants(*(each.astype(np.float32) for each in arrays))

    def new_shapes(self) -> Shapes:
        numbers, _, bins = self.constants.lows.shape
        shapes: dict[str, tuple[int, ...]] = {}
        if numbers:
            shapes["numbers.weight"] = (numbers, 1 + bins, self.number_size)
        shapes |= {f"blocks.{at}.weight": (width, size) for at, (width, size) in enumerate(self.block_sizes) if size}
        for index, (inputs, outputs) in enumerate(pairwise(self.sizes)):
            shapes |= {f"hidden.{index}.weight": (outputs, inputs), f"hidden.{index}.bias": (self.members, outputs)}
        return shapes | {"first.gamma": (self.members, self.sizes[0]), "last.gamma": (self.members, self.output_size)}

    def initial_weights(self, seed: int) -> Arrays:
        """Return the first weights.

        Each number starts as a linear feature, with its bins at zero, and the members differ only in their factors on
        the input.
        """
        weights = {}
        for name, shape in self.new_shapes().items():
            drawn = seeds.generator(seed, name).standard_normal(shape, np.float32)
            if name == "numbers.weight":
                drawn[:, 1:] = 0
            if name.endswith(".weight"):
                drawn *= 0.02 if name.startswith("blocks.") else 1 / math.sqrt(shape[-1])
            weights[name] = np.zeros_like(drawn) if name.endswith(".bias") else drawn
        return weights | {"last.gamma": np.ones_like(weights["last.gamma"])}

    def fitted_constants(self) -> Array:
        return np.concatenate([each.ravel() for each in self.constants])

    def random_numbers(self, random: np.random.Generator) -> Array:
        return random.normal(self.center, self.scale)

    def encode_numbers(self, features: Array) -> Array:
        """Return `[numbers, rows, 1 + bins]`: each number scaled and clipped, then its position in each bin."""
        center, inverse_scale, lows, slopes, offsets = self.constants
        numbers = features[:, : len(center)].T[:, :, None]
        with np.errstate(over="ignore"):  # the clips bring it back
            scaled = ((numbers - center) * inverse_scale).clip(-FARTHEST, FARTHEST)
            bins = ((numbers - lows) * slopes).clip(0, BIN_HEIGHT) - offsets
        return np.concatenate([scaled / np.sqrt(1 + (scaled / CLIP) ** 2), bins], axis=2)

    def dropout_masks(self, rows: int, random: np.random.Generator) -> Arrays:
        """Return a mask `[rows, members, size]` for each layer. They are drawn here to be the same on every backend."""
        dropped = min(round(256 * self.dropout), 255)  # a byte for each element is much faster than a float
        scale = np.float32(256 / (256 - dropped))
        masks = {}
        for index, size in enumerate(self.hidden_sizes):
            draws = random.integers(256, size=(rows, self.members, size), dtype=np.uint8)
            masks[f"mask.{index}"] = scale * (draws >= dropped)
        return masks
