"""How the runtime lays a tensor out in a texture."""

from trainers.export.paddlejs.kernels import Shape, in_four

# A card's longest side of a texture. What fits the first, which phones have, fits the others.
SIDES = (4096, 8192, 16384, 32768)
SIDE = SIDES[0]


def texture_of(shape: Shape, side: int = SIDE) -> tuple[int, int]:
    """The height and the width. The runtime fails where one is longer than `side`."""
    n, c, h, w = in_four(shape)
    if max(n * h, c * w) <= side:
        return n * h, c * w
    least, second, third, most = sorted((n, c, h, w))
    height, width = second * third, least * most
    if max(height, width) <= side:
        return height, width
    short, long = sorted((height, width))
    folds = next((count for count in range(-(-long // side), side + 1) if long % count == 0), long)
    return long // folds, short * folds


def widest_matrix(size: int) -> Shape:
    width = next(width for width in range(SIDE, 0, -1) if size % width == 0)
    return size // width, width
