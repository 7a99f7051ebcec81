"""The head of an SSD: prior boxes, their decoding, and the suppression of overlaps.

Priors depend on shapes alone, so they become weights. The runtime's shaders for them are wrong for some settings.
"""

from collections.abc import Sequence
from itertools import product
from math import isfinite, sqrt

import numpy as np

from trainers.export.paddlejs.graph import Op, Tensor, Unsupported, apply, in_stored_shape, stored
from trainers.export.paddlejs.kernels import Shape
from trainers.export.paddlejs.operators.layout import expand
from trainers.utils.arrays import Array

# A prior is its shift from the centre of its cell, across and down, and then its width and height, all in pixels.
Prior = tuple[float, float, float, float]


def sized_priors(
    smallest: Sequence[float], largest: Sequence[float], ratios: Sequence[float], flip: bool, squares_first: bool
) -> list[Prior]:
    distinct = [1.0]
    for ratio in ratios:
        if all(abs(ratio - other) >= 1e-6 for other in distinct):
            distinct += [ratio, 1 / ratio] if flip else [ratio]
    priors = []
    for index, size in enumerate(smallest):
        shapes = [(size * sqrt(ratio), size / sqrt(ratio)) for ratio in distinct]
        if largest:
            side = sqrt(size * largest[index])
            shapes.insert(1 if squares_first else len(shapes), (side, side))
        priors += [(0.0, 0.0, *shape) for shape in shapes]
    return priors


def dense_priors(sizes: Sequence[float], ratios: Sequence[float], densities: Sequence[int], step: int) -> list[Prior]:
    priors = []
    for size, density in zip(sizes, densities, strict=True):
        shifts = [(place + 0.5) * (step // density) - step / 2 for place in range(density)]
        for ratio, down, across in product(ratios, shifts, shifts):
            priors.append((across, down, size * sqrt(ratio), size / sqrt(ratio)))
    return priors


def place(priors: Sequence[Prior], grid: Shape, image: Shape, steps: Sequence[float], offset: float) -> Array:
    """Return the priors' corners as fractions of the image, [rows, columns, priors, 4].

    `steps` is across, then down.
    """
    centres = (np.moveaxis(np.indices(grid)[::-1], 0, -1)[:, :, None] + offset) * steps
    shifts, sizes = np.split(np.array(priors), 2, axis=1)
    return np.concatenate([(centres + shifts + side * sizes / 2) / image[::-1] for side in (-1, 1)], axis=-1)


def decode_boxes(priors: Tensor, variances: Tensor, offsets: Tensor) -> Tensor:
    if offsets.rank != 3 or offsets.shape[1:] != priors.shape or priors.shape[1] != 4:
        raise ValueError(f"offsets of {list(offsets.shape)} do not fit priors of {list(priors.shape)}")
    inputs = [expand(each, offsets.shape) for each in (priors, variances, offsets)]
    return apply("box_coder", inputs, offsets.shape, code_type="decode_center_size")


def suppress_overlaps(boxes: Tensor, scores: Tensor, **settings: float) -> Tensor:
    """Add a non-maximum suppression. No shader does this, so a pass later moves it into `postOps`."""
    if scores.rank != 3 or scores.shape[0] != 1 or boxes.shape != (1, scores.shape[2], 4):
        raise Unsupported(
            f"takes boxes of {list(boxes.shape)} and scores of {list(scores.shape)}, not those of one image"
        )
    if boxes.value is not None and scores.value is not None:
        raise Unsupported("does not depend on the model's input")
    if not all(map(isfinite, settings.values())):
        raise ValueError("a threshold is not finite")
    for limit in ("nms_top_k", "keep_top_k"):
        if settings[limit] < 0:  # no limit, which the runtime would take for all but the last
            settings[limit] = scores.size
    attrs = {"shapes": {"BBoxes": list(boxes.shape), "Scores": list(scores.shape)}, "settings": settings}
    return Tensor(Op("multiclass_nms", [stored(in_stored_shape(each)) for each in (boxes, scores)], (1,), attrs), (1,))
