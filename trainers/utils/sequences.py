"""Helpers for sequences and streams that are too long to copy."""

import math
import pickle
import tempfile
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import Any, TypeVar

from trainers.utils import seeds
from trainers.utils.arrays import Array

T = TypeVar("T")
_MOST_SPOOLED_BYTES = 1 << 18  # in memory


class Mapped(Sequence[T]):
    """A lazy `map` that has a length and can be indexed. An item is computed each time that it is read."""

    def __init__(self, function: Callable[[Any], T], keys: Sequence[Any] | Array) -> None:
        self._function, self._keys = function, keys

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: Any) -> Any:
        found = self._keys[index]
        return Mapped(self._function, found) if isinstance(index, slice) else self._function(found)

    def __iter__(self) -> Iterator[T]:
        return map(self._function, self._keys)


def joined(parts: Sequence[Sequence[T]]) -> Sequence[T]:
    """Return the parts as one sequence, without copying them."""
    starts = list(accumulate(map(len, parts), initial=0))

    def item(index: int) -> T:
        part = bisect_right(starts, index) - 1
        return parts[part][index - starts[part]]

    return Mapped(item, range(starts[-1]))


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield lists of `size` items, like `itertools.batched` in Python 3.12."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """Yield each item only after the next one has been produced, or has raised an error."""
    held: list[T] = []
    try:
        for item in items:
            yield from held
            held = [item]
    except Exception:
        yield from held
        raise
    yield from held


def take(items: Sequence[T], places: Array) -> Sequence[T]:
    """Return the items at these indices. A sequence that is stored in arrays uses its own `take`."""
    return items.take(places) if hasattr(items, "take") else [items[at] for at in places.tolist()]


def spooled(items: Iterable[T]) -> Iterator[T]:
    """Read all the items before yielding the first. If there are many, they wait in a temporary file."""
    with tempfile.SpooledTemporaryFile(_MOST_SPOOLED_BYTES) as file:
        for item in items:
            pickle.dump(item, file)
        end = file.tell()
        file.seek(0)
        while file.tell() < end:
            yield pickle.load(file)


def evenly(items: Sequence[T], most: int) -> Sequence[T]:
    """Return at most `most` items, taken at even steps from the first."""
    return items[:: max(1, math.ceil(len(items) / most))]


def sampled(items: Sequence[T], most: int) -> Sequence[T]:
    """Return at most `most` items in their order, drawn with a fixed seed. Even steps could fall in with a period."""
    places = seeds.generator(0, "sample").choice(len(items), min(most, len(items)), replace=False)
    places.sort()
    return take(items, places)
