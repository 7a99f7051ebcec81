"""The rules that translate Paddle's operators on images and boxes into the graph."""

from collections.abc import Sequence

import numpy as np

from trainers.export.paddlejs.graph import Tensor, Unsupported, constant
from trainers.export.paddlejs.operators import detection, images, layout
from trainers.export.paddlejs.operators.images import Slide
from trainers.export.paddlejs.readers.program import Call, Rule
from trainers.utils.arrays import Array


def _slides(call: Call, x: Tensor, size: Sequence[int], *algorithms: str) -> list[Slide]:
    algorithm = call.choice("padding_algorithm", "EXPLICIT", "VALID", *algorithms)
    strides = call.numbers("strides")
    dilations = call.numbers("dilations", default=[1, 1])
    if algorithm == "SAME":
        if dilations != [1, 1]:
            raise Unsupported("has both SAME padding and a dilation")
        return [Slide(*each).padded_to_cover(length) for length, *each in zip(x.shape[2:], size, strides, strict=True)]
    paddings = call.numbers("paddings") if algorithm == "EXPLICIT" else [0, 0]
    before, after = (paddings, paddings) if len(paddings) == 2 else (paddings[::2], paddings[1::2])
    return [Slide(*each) for each in zip(size, strides, dilations, before, after, strict=True)]


def _convolve(call: Call) -> Tensor:
    x, filters = call["Input"], call.weight("Filter")
    return images.convolve(x, filters, _slides(call, x, filters.shape[2:], "SAME"), call.attr("groups", 1))


def _convolve_transposed(call: Call) -> Tensor:
    x, filters = call["Input"], call.weight("Filter")
    if call.numbers("output_size", default=[]):
        raise Unsupported("has an output_size, in place of an output_padding")
    extra = call.attr("output_padding", None) or (0, 0)
    return images.convolve_transposed(x, filters, _slides(call, x, filters.shape[2:]), call.attr("groups", 1), extra)


def _pool(call: Call) -> Tensor:
    x = call["X"]
    how = call.choice("pooling_type", "max", "avg")
    size = call.numbers("ksize")
    if (whole := call.attr("global_pooling", False)) or call.attr("adaptive", False):
        return images.pool_to(how, x, (1, 1) if whole else size)
    slides, ceil = _slides(call, x, size, "SAME"), call.attr("ceil_mode", False)
    count_padding = how == "avg" and not call.attr("exclusive", True)
    if count_padding and any(each.before or each.after for each in slides):
        for slide, length in zip(slides, x.shape[2:], strict=True):
            # Paddle counts as much padding after the image as before it, whatever was asked for.
            if (slide.places(length, ceil) - 1) * slide.stride + slide.size > length + 2 * slide.before:
                raise Unsupported("has exclusive=False, and a last window of which Paddle counts only a part")
    return images.pool(how, x, slides, ceil, count_padding)


def _resize(call: Call) -> Tensor:
    x, factors = call["X"], call.numbers("scale", "Scale", default=[])
    size = call.numbers("size", "SizeTensor", "OutSize", default=[])
    if not size and factors and min(factors) > 0:
        size = images.scaled_size(x, factors * 2 if len(factors) == 1 else factors)
    size = size or [call.attr("out_h"), call.attr("out_w")]
    corners = call.attr("align_corners", True)
    if call.kind.startswith("bilinear"):
        plain = "asymmetric" if call.attr("align_mode", 1) else "half_pixel"
        return images.resize_bilinear(x, size, "align_corners" if corners else plain)
    if corners:
        raise Unsupported("has align_corners set")
    return images.resize_nearest(x, size)


def _shuffle_channels(call: Call) -> Tensor:
    x = call["X"]
    groups = call.attr("group" if call.kind == "shuffle_channel" else "groups")
    return layout.reshape(layout.swap(layout.reshape(x, (x.shape[0], groups, x.shape[1] // groups, -1)), 1, 2), x.shape)


def _cell_size(call: Call) -> list[float]:
    """Return the width and the height of a cell of the grid."""
    given = [call.attr("step_w", 0), call.attr("step_h", 0)]
    return given if all(given) else [call["Image"].shape[axis] / call["Input"].shape[axis] for axis in (3, 2)]


def _placed(call: Call, priors: Sequence[detection.Prior]) -> Array:
    grid, image = call["Input"].shape[2:], call["Image"].shape[2:]
    boxes = detection.place(priors, grid, image, _cell_size(call), call.attr("offset", 0.5))
    return boxes.clip(0, 1) if call.attr("clip") else boxes


def _with_variances(call: Call, boxes: Array) -> list[Tensor]:
    return [constant(boxes), constant(np.broadcast_to(call.attr("variances"), boxes.shape))]


def _prior_box(call: Call) -> list[Tensor]:
    sizes = call.attr("min_sizes"), call.attr("max_sizes", [])
    squares_first = call.attr("min_max_aspect_ratios_order", False)
    priors = detection.sized_priors(*sizes, call.attr("aspect_ratios"), call.attr("flip"), squares_first)
    return _with_variances(call, _placed(call, priors))


def _density_prior_box(call: Call) -> list[Tensor]:
    step = int(sum(_cell_size(call)) / 2)
    priors = detection.dense_priors(call.attr("fixed_sizes"), call.attr("fixed_ratios"), call.attr("densities"), step)
    boxes = _placed(call, priors).clip([0, 0, -np.inf, -np.inf], [np.inf, np.inf, 1, 1])  # whatever `clip` says
    return _with_variances(call, boxes.reshape(-1, 4) if call.attr("flatten_to_2d", False) else boxes)


def _box_coder(call: Call) -> Tensor:
    if (direction := call.attr("code_type")) != "decode_center_size":
        raise Unsupported(f"has code_type {direction}, and not decode_center_size")
    call.choice("box_normalized", True)
    call.choice("axis", 0)
    variances = call.optional("PriorBoxVar") or constant(call.attr("variance", None) or 1.0)
    return detection.decode_boxes(call["PriorBox"], variances, call["TargetBox"])


def _multiclass_nms(call: Call) -> list[Tensor | None]:
    call.choice("normalized", True)
    call.choice("nms_eta", 1)  # the runtime would carry a lowered threshold over to the next class
    names = ("background_label", "score_threshold", "nms_top_k", "nms_threshold", "keep_top_k")
    found = detection.suppress_overlaps(call["BBoxes"], call["Scores"], **{name: call.attr(name) for name in names})
    return [found, None, found] if call.kind == "multiclass_nms3" else [found]  # the third is their count


RULES: dict[str, Rule] = {
    "conv2d": _convolve,
    "depthwise_conv2d": _convolve,
    "conv2d_transpose": _convolve_transposed,
    "depthwise_conv2d_transpose": _convolve_transposed,
    "pool2d": _pool,
    "nearest_interp": _resize,
    "nearest_interp_v2": _resize,
    "bilinear_interp": _resize,
    "bilinear_interp_v2": _resize,
    "shuffle_channel": _shuffle_channels,
    "channel_shuffle": _shuffle_channels,
    "prior_box": _prior_box,
    "density_prior_box": _density_prior_box,
    "box_coder": _box_coder,
    "multiclass_nms": _multiclass_nms,
    "multiclass_nms3": _multiclass_nms,
}
