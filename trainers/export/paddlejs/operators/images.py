"""Convolution, pooling and resizing, with the channels before the height and the width."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from trainers.export.paddlejs.graph import Tensor, Unsupported, apply, constant
from trainers.export.paddlejs.kernels import Shape
from trainers.export.paddlejs.operators.layout import expand, pad, reshape, squeeze, unsqueeze
from trainers.utils.arrays import Array

T = TypeVar("T")


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    def __post_init__(self) -> None:
        if min(self.size, self.stride, self.dilation) < 1:
            raise ValueError("a window's size, stride and dilation must be at least 1")

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def places(self, length: int, ceil: bool = False) -> int:
        room = self.before + length + self.after - self.span
        if room < 0:
            raise Unsupported(f"has a window of {self.span} on an axis of {length}")
        return (room + (self.stride - 1) * ceil) // self.stride + 1

    def padded_to_cover(self, length: int, extra_first: bool = False) -> "Slide":
        """Return the slide with the padding that frameworks call SAME."""
        total = max(0, (-(-length // self.stride) - 1) * self.stride + self.span - length)
        before = (total + extra_first) // 2
        return replace(self, before=before, after=total - before)


def convolve(x: Tensor, filters: Array, slides: Sequence[Slide], groups: int) -> Tensor:
    if x.rank == 3:
        return squeeze(convolve(unsqueeze(x, [2]), filters[:, :, None], [Slide(1), *slides], groups), [2])
    down, across = _planar(x, slides)
    if x.shape[1] != groups * filters.shape[1] or len(filters) % groups:
        raise ValueError(f"filters of {list(filters.shape)} in {groups} group(s) do not fit {list(x.shape)}")
    if (down.before, across.before) == (0, 1):  # the runtime turns just this padding into none
        x, across = pad(x, [(0, 0), (0, 0), (0, 0), (1, 0)]), replace(across, before=0)
    return apply(
        "conv2d",
        [x, constant(filters), constant(np.zeros(len(filters)))],
        (x.shape[0], len(filters), down.places(x.shape[2]), across.places(x.shape[3])),
        strides=(down.stride, across.stride),
        paddings=(down.before, across.before),
        dilations=(down.dilation, across.dilation),
        groups=groups,
        fuse_relu=False,
    )


def convolve_transposed(x: Tensor, filters: Array, slides: Sequence[Slide], groups: int, extra: Shape) -> Tensor:
    """Compute a transposed convolution as a plain one on the input spaced out by zeros.

    The runtime's own mixes up paddings, groups and rows.
    """
    down, across = _planar(x, slides)
    gaps = [(0, 0), (0, 0), (0, 0), (0, down.stride - 1), (0, 0), (0, across.stride - 1)]
    spaced = pad(unsqueeze(x, [3, 5]), gaps)
    spaced = reshape(spaced, (*x.shape[:2], x.shape[2] * down.stride, x.shape[3] * across.stride))
    grouped = filters.reshape(groups, -1, *filters.shape[1:]).swapaxes(1, 2)
    mirrored = grouped.reshape(-1, *grouped.shape[2:])[..., ::-1, ::-1]
    plain = [
        replace(each, stride=1, before=each.span - 1 - each.before, after=each.span - each.stride - each.after + more)
        for each, more in zip(slides, extra, strict=True)
    ]
    return convolve(spaced, mirrored, plain, groups)


def pool(how: str, x: Tensor, slides: Sequence[Slide], ceil: bool = False, count_padding: bool = False) -> Tensor:
    """Apply `max` or `avg` pooling."""
    if x.rank == 3:
        return squeeze(pool(how, unsqueeze(x, [2]), [Slide(1), *slides], ceil, count_padding), [2])
    down, across = _planar(x, slides)
    count_padding = count_padding and how == "avg" and any(each.before or each.after for each in slides)
    places = [slide.places(length, ceil) for slide, length in zip(slides, x.shape[2:], strict=True)]
    for slide, length, count in zip(slides, x.shape[2:], places, strict=True):
        if slide.dilation != 1:
            raise Unsupported(f"has a dilation of {slide.dilation}")
        # Frameworks disagree on these.
        if slide.before >= slide.size or (count - 1) * slide.stride - slide.before >= length:
            raise Unsupported("has a window that holds nothing but padding")
        if count_padding and count != slide.places(length):
            raise Unsupported("counts padding in a window that reaches beyond it")
    return apply(
        "pool2d_avg" if count_padding else "pool2d",
        [x],
        (*x.shape[:2], *places),
        pooling_type=how,
        ksize=(down.size, across.size),
        strides=(down.stride, across.stride),
        paddings=(down.before, across.before),
    )


def pool_to(how: str, x: Tensor, size: Sequence[int]) -> Tensor:
    """Apply adaptive pooling. The window is given explicitly, since the runtime's global maximum returns an index."""
    pairs = list(zip(x.shape[2:], size, strict=True))
    if any(length % count for length, count in pairs):
        raise Unsupported(f"pools {list(x.shape[2:])} to {list(size)}, which does not divide it")
    return pool(how, x, [Slide(length // count, length // count) for length, count in pairs])


def scaled_size(x: Tensor, factors: Sequence[float]) -> list[int]:
    size = [length * factor for length, factor in zip(x.shape[2:], factors, strict=True)]
    if any(length % 1 for length in size):
        raise Unsupported(f"scales {list(x.shape[2:])} by {list(factors)}, which gives no whole size")
    return [int(length) for length in size]


def resize_nearest(x: Tensor, size: Sequence[int]) -> Tensor:
    (height, rows_left), (width, columns_left) = map(divmod, _planar(x, size), x.shape[2:])
    if rows_left or columns_left:
        raise Unsupported(f"resizes {list(x.shape[2:])} to {list(size)}, and the nearest pixel needs a whole factor")
    shape = (*x.shape[:2], *size)
    if height.bit_count() == width.bit_count() == 1:  # by any other factor, the shader's division may round down
        return apply("nearest_interp", [x], shape, align_corners=False)
    return reshape(expand(unsqueeze(x, [3, 5]), (height, 1, width)), shape)


def resize_bilinear(x: Tensor, size: Sequence[int], coordinates: str) -> Tensor:
    """Resize an image. `coordinates` is `half_pixel`, `asymmetric` or `align_corners`."""
    shape = (*x.shape[:2], *_planar(x, size))
    if x.shape[2:] == (1, 1):
        return expand(x, shape)
    if 1 in (*x.shape[2:], *size):  # the shader would divide by zero, or frameworks disagree
        raise Unsupported(f"resizes {list(x.shape[2:])} to {list(size)}, with a side of one pixel")
    corners, mode = coordinates == "align_corners", int(coordinates != "half_pixel")
    return apply("bilinear_interp", [x], shape, align_corners=corners, align_mode=mode)


def _planar(x: Tensor, pair: Sequence[T]) -> Sequence[T]:
    if x.rank != 4 or len(pair) != 2:
        raise Unsupported(f"works on {list(x.shape)}, which is not a batch of images")
    return pair
