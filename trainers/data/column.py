"""Columns of values and of lines. Work is done once for each different value, and not for each row."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from trainers.data.examples import Origin, Position
from trainers.utils.arrays import Array
from trainers.utils.sequences import take

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True, eq=False)
class Column(Sequence[T]):
    values: Sequence[T]  # each different one, in the order in which they first come
    codes: Array  # for each row, the place of its value

    @staticmethod
    def of(cells: Iterable[U]) -> "Column[U]":
        places: dict[U, int] = {}
        codes = np.fromiter((places.setdefault(cell, len(places)) for cell in cells), np.int32)
        return Column(list(places), codes)

    @staticmethod
    def repeating(value: U, rows: int) -> "Column[U]":
        return Column([value], np.zeros(rows, np.uint8))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: Any) -> T:  # type: ignore[override]
        return self.values[int(self.codes[row])]

    def __iter__(self) -> Iterator[T]:
        return map(list(self.values).__getitem__, self.codes.tolist())

    def take(self, rows: Array) -> "Column[T]":
        used, codes = renumbered(self.codes[rows], len(self.values))
        return Column(take(self.values, used), codes)

    def map(self, function: Callable[[T], U]) -> "Column[U]":
        results = Column.of(map(function, self.values))
        return Column(results.values, results.codes[self.codes])

    def sizes(self) -> Array:
        """Return how many rows have each of the values."""
        return np.bincount(self.codes, minlength=len(self.values))

    def counts(self) -> Counter[T]:
        counts: Counter[T] = Counter()
        for value, size in zip(self.values, self.sizes().tolist(), strict=True):
            counts[value] += size
        return counts

    def mask(self, test: Callable[[T], object]) -> Array:
        """Return a mask of the rows whose value passes the test."""
        return np.fromiter((bool(test(value)) for value in self.values), bool)[self.codes]

    def first_rows(self) -> Array:
        """Return the first row of each of the values."""
        return first_places(self.codes, len(self.values))

    def groups_rows_like(self, other: "Column[Any]") -> bool:
        """Return whether the two are one column under other names for its values."""
        return np.array_equal(self.codes, other.codes)


def count_items(values: Iterable[Iterable[T] | None], sizes: Array) -> Counter[T]:
    """Count the items of values that are collections, such as a row's labels. `sizes` has each value's rows."""
    counts: Counter[T] = Counter()
    for value, size in zip(values, sizes.tolist(), strict=True):
        for item in value or ():
            counts[item] += size
    return counts


def first_places(codes: Array, count: int) -> Array:
    """Return the first index of each code below `count`, or `len(codes)` for a code that never occurs."""
    first = np.full(count, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first


def paired(first: Array, second: Array) -> Array:
    """Return a number for each row. Two rows get the same number if both of their codes are equal."""
    return first.astype(np.int64) << 32 | second.astype(np.int64)


def renumbered(codes: Array, count: int) -> tuple[Array, Array]:
    """Return the codes that occur, in the order in which they first come, and the place of each code among those."""
    first = first_places(codes, count)
    used = codes[np.sort(first[first < len(codes)])]
    places = np.zeros(count, np.min_scalar_type(len(used)))
    places[used] = np.arange(len(used))
    return used, places[codes]


@dataclass(frozen=True, eq=False)
class Lines(Sequence[Position]):
    """The positions of many rows, stored by column, with no object for each row."""

    numbers: Array
    files: Column[str] | None = None
    kept: Mapping[str, Column[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, lines: Sequence[Position]) -> "Lines":
        if Origin not in set(map(type, lines)):
            return cls(np.array(lines, np.int32))
        origins = [Origin.of(line) for line in lines]
        files = Column.of(each.file for each in origins) if any(each.file for each in origins) else None
        names = dict.fromkeys(name for each in origins for name in each.kept)
        kept = {name: Column.of(each.kept.get(name, "") for each in origins) for name in names}
        return cls(np.array([each.line for each in origins], np.int32), files, kept)

    @classmethod
    def concatenated(cls, parts: Sequence["Lines"]) -> "Lines":
        def joined(columns: Iterable[Column[str] | None]) -> Column[str]:
            filled = (column or [""] * len(part) for column, part in zip(columns, parts, strict=True))
            return Column.of(chain.from_iterable(filled))

        files = joined(part.files for part in parts) if any(part.files for part in parts) else None
        names = dict.fromkeys(name for part in parts for name in part.kept)
        kept = {name: joined(part.kept.get(name) for part in parts) for name in names}
        return cls(np.concatenate([part.numbers for part in parts]), files, kept)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, row: Any) -> Position:  # type: ignore[override]
        number = int(self.numbers[row])
        if not self.files and not self.kept:
            return number
        kept = {name: column[row] for name, column in self.kept.items()}
        return Origin(number, self.files[row] if self.files else "", kept)

    def __iter__(self) -> Iterator[Position]:
        return map(self.__getitem__, range(len(self))) if self.files or self.kept else iter(self.numbers.tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def origins(self) -> Iterator[Origin]:
        return map(Origin.of, self)

    def take(self, rows: Array) -> "Lines":
        kept = {name: column.take(rows) for name, column in self.kept.items()}
        return Lines(self.numbers[rows], self.files.take(rows) if self.files else None, kept)

    def where(self, mask: Array) -> "Lines":
        """Return the lines where the mask is true, without their kept cells, for use in a message."""
        return replace(self, kept={}).take(np.flatnonzero(mask))

    def of_value(self, column: Column[T], test: Callable[[T], object]) -> "Lines":
        """Return the lines in which the column's value passes the test."""
        return self.where(column.mask(test))

    def file_codes(self) -> Array:
        return self.files.codes if self.files else np.zeros(len(self), np.uint8)
