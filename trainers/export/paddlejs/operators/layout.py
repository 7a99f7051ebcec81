"""Operators that move numbers without changing them."""

from collections.abc import Sequence
from math import prod

import numpy as np

from trainers.export.paddlejs.graph import Tensor, Unsupported, apply, constant
from trainers.export.paddlejs.kernels import Shape

_MOST_JOINED = 4  # the runtime splits a longer concat itself, under names that can clash


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Return `x` in another shape, in which one length may be -1."""
    return Tensor(x.source, np.broadcast_to(0, x.size).reshape(shape).shape)


def reshape_keeping_zeros(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Return `x` in another shape, in which a 0 keeps the length of that axis."""
    return reshape(x, [length or x.shape[axis] for axis, length in enumerate(shape)])


def flatten(x: Tensor, axis: int) -> Tensor:
    return reshape(x, (prod(x.shape[:axis]), -1))


def squeeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Drop those of the axes, or of all if none is given, whose length is 1."""
    chosen = [x.axis(axis) for axis in axes] or range(x.rank)
    return reshape(x, [length for axis, length in enumerate(x.shape) if length != 1 or axis not in chosen])


def unsqueeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    return reshape(x, np.expand_dims(np.broadcast_to(0, x.shape), tuple(axes)).shape)


def resized(shape: Shape, axis: int, length: int) -> Shape:
    lengths = list(shape)
    lengths[axis] = length
    return tuple(lengths)


def framed(x: Tensor, axis: int, reach: int = 4) -> tuple[Tensor, int]:
    """Return a view that has `axis` among its last `reach` axes, and the axis's index there, counted from the end."""
    axis = x.axis(axis)
    if x.rank <= 4 and x.rank - axis <= reach:
        return x, axis - x.rank
    return reshape(x, (prod(x.shape[:axis]), x.shape[axis], -1)), -2


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    shape = np.broadcast_to(0, x.shape).transpose(order).shape
    if x.value is not None:
        return constant(x.value.transpose(order))
    moving = [x.axis(axis) for axis in order if x.shape[axis] > 1]
    if moving == sorted(moving):
        return reshape(x, shape)
    order = [sorted(moving).index(axis) for axis in moving]
    x = squeeze(x, [])
    if x.rank <= 4:
        return reshape(apply("transpose2", [x], tuple(x.shape[axis] for axis in order), axis=order), shape)
    lengths, left = x.shape, list(range(x.rank))
    for axis in order:  # with more axes than a shader has, bring them forward one by one
        place = left.index(axis)
        passed, rest = (prod(lengths[each] for each in part) for part in (left[:place], left[place + 1 :]))
        x = transpose(reshape(x, (-1, passed, lengths[axis], rest)), (0, 2, 1, 3))
        left.remove(axis)
    return reshape(x, shape)


def swap(x: Tensor, first: int, second: int) -> Tensor:
    order = list(range(x.rank))
    order[first], order[second] = order[second], order[first]
    return transpose(x, order)


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    if len({resized(part.shape, axis, 0) for part in parts}) != 1:
        raise ValueError(f"{[list(part.shape) for part in parts]} cannot be joined along axis {axis}")
    values = [part.value for part in parts if part.value is not None]
    if len(values) == len(parts):
        return constant(np.concatenate(values, axis))
    if len(parts) == 1:
        return parts[0]
    if len(parts) > _MOST_JOINED:
        starts = range(0, len(parts), _MOST_JOINED)
        return concat([concat(parts[start : start + _MOST_JOINED], axis) for start in starts], axis)
    length = sum(part.shape[axis] for part in parts)
    views, (along, *_) = zip(*(framed(part, axis) for part in parts), strict=True)
    joined = apply("concat", views, resized(views[0].shape, along, length), axis=along)
    return reshape(joined, resized(parts[0].shape, axis, length))


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    return concat([unsqueeze(part, [axis]) for part in parts], axis)


def take(x: Tensor, axis: int, start: int, stop: int | None, step: int = 1) -> Tensor:
    """Return a slice. The runtime slices only the last axis, so this is a pooling with windows of one."""
    chosen = range(x.shape[axis])[start:stop:step]
    if x.value is not None:
        return constant(x.value.take(np.array(chosen, int), axis))
    if chosen == range(x.shape[axis]):
        return x
    view, along = framed(x, axis, reach=2)
    strides = resized((1, 1), along, step if len(chosen) > 1 else 1)
    paddings = resized((0, 0), along, -chosen.start)
    shape = resized(view.shape, along, len(chosen))
    taken = apply("pool2d", [view], shape, pooling_type="avg", ksize=(1, 1), strides=strides, paddings=paddings)
    return reshape(taken, resized(x.shape, axis, len(chosen)))


def split(x: Tensor, axis: int, lengths: Sequence[int]) -> list[Tensor]:
    if sum(lengths) != x.shape[axis]:
        raise ValueError(f"{list(lengths)} do not add up to {x.shape[axis]}")
    return [take(x, axis, sum(lengths[:index]), sum(lengths[: index + 1])) for index in range(len(lengths))]


def gather(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    if indices.value is None or (x.value is None and indices.size != 1):
        raise Unsupported("can take one fixed index, and no more")
    if x.value is not None:
        return constant(x.value.take(indices.value, axis))
    axis, index = x.axis(axis), range(x.shape[axis])[indices.value.item()]
    return reshape(take(x, axis, index, index + 1), x.shape[:axis] + indices.shape + x.shape[axis + 1 :])


def expand(x: Tensor, shape: Sequence[int]) -> Tensor:
    shape = np.broadcast_shapes(x.shape, tuple(shape))
    if x.value is not None:
        return constant(np.broadcast_to(x.value, shape))
    x = reshape(x, (1,) * (len(shape) - x.rank) + x.shape)
    for axis, length in enumerate(shape):
        if x.shape[axis] != length:  # the sum over an axis of one is written to every place along it
            view, along = framed(x, axis)
            spread = apply("reduce_sum", [view], resized(view.shape, along, length), axis=along)
            x = reshape(spread, resized(x.shape, axis, length))
    return x


def pad(x: Tensor, margins: Sequence[tuple[int, int]], mode: str = "constant") -> Tensor:
    """Add margins before and after each axis, filled with zeros or by `reflect` or `replicate`."""
    for axis, (length, (before, after)) in enumerate(zip(x.shape, margins, strict=True)):
        if min(before, after) < 0 or (mode == "reflect" and max(before, after) >= length):
            raise Unsupported(f"cannot pad an axis of {length} by {before} and {after}")
        if before or after:
            view, along = framed(x, axis, reach=2)
            paddings = (before, after, 0, 0) if along == -1 else (0, 0, before, after)
            total = before + length + after
            padded = apply("pad3d", [view], resized(view.shape, along, total), paddings=paddings, mode=mode)
            x = reshape(padded, resized(x.shape, axis, total))
    return x
