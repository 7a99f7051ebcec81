"""Sequences whose items take no memory."""

import pickle
import tempfile
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import Any, TypeVar

from trainers.utils.arrays import Array

T = TypeVar("T")
_MOST_SPOOLED_BYTES = 1 << 18  # in memory


class Mapped(Sequence[T]):
    """As `map`, but with a length and in any order. An item is computed each time that it is read."""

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
    """One after the other, with no copy."""
    starts = list(accumulate(map(len, parts), initial=0))

    def item(index: int) -> T:
        part = bisect_right(starts, index) - 1
        return parts[part][index - starts[part]]

    return Mapped(item, range(starts[-1]))


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """As `itertools.batched` of Python 3.12, in lists."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """Gives each item once the next is made, or has failed."""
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
    """The items at those places. A sequence that is stored in arrays does it by itself."""
    return items.take(places) if hasattr(items, "take") else [items[at] for at in places.tolist()]


def spooled(items: Iterable[T]) -> Iterator[T]:
    """Gives the first item only once the last is made. Many of them wait in a temporary file."""
    with tempfile.SpooledTemporaryFile(_MOST_SPOOLED_BYTES) as file:
        for item in items:
            pickle.dump(item, file)
        end = file.tell()
        file.seek(0)
        while file.tell() < end:
            yield pickle.load(file)
