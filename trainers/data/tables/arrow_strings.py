"""Cells in an Arrow array. A Python string for each would take five times the memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainers.data.cells import Number
from trainers.data.column import Column, first_places, paired, renumbered
from trainers.utils.arrays import Array
from trainers.utils.sequences import batched

_BATCH = 1 << 12
_MOST_HASHED = 1 << 17  # different cells; more are sorted, since a hash table takes 200 bytes for each
_FEWEST_CELL_BYTES = 7  # with an offset's four
_OFFSET = r"([+-])(\d\d):(\d\d)"


@dataclass(frozen=True, eq=False)
class Texts(Sequence[Any]):
    array: pa.Array
    # Where cells are more than text: the class Number for a stored number, the cell itself for another, or else None.
    marks: Array | None = None
    _matches: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, cells: Sequence[str | None]) -> "Texts":
        array = pa.array(cells, pa.string())
        if set(map(type, cells)) <= {str, type(None)}:
            return cls(array)
        marks = (None if type(cell) is str else Number if type(cell) is Number else cell for cell in cells)
        return cls(array, np.fromiter(marks, object, len(cells)))

    @classmethod
    def concatenated(cls, parts: Sequence["Texts"]) -> "Texts":
        arrays = [
            part.array.dictionary_decode() if isinstance(part.array, pa.DictionaryArray) else part.array
            for part in parts
        ]
        try:
            array = pa.concat_arrays(arrays)
        except pa.ArrowInvalid:  # over 2 GiB
            array = pa.concat_arrays([each.cast(pa.large_string()) for each in arrays])
        if all(part.marks is None for part in parts):
            return cls(array)
        marks = [np.full(len(part), None) if part.marks is None else part.marks for part in parts]
        return cls(array, np.concatenate(marks))

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Texts(self.array[index], None if self.marks is None else self.marks[index])
        text = self.array[index].as_py()
        return text if self.marks is None else _marked(text, self.marks[index])

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, len(self), _BATCH):
            texts = self.array[start : start + _BATCH].to_pylist()
            yield from texts if self.marks is None else map(_marked, texts, self.marks[start : start + _BATCH])

    def take(self, places: Array) -> "Texts":
        return Texts(self.array.take(places), None if self.marks is None else self.marks[places])

    def compact(self) -> "Texts":
        """Return a smaller copy if the cells are very short. It can only be sliced and concatenated."""
        if self.array.nbytes >= _FEWEST_CELL_BYTES * len(self):
            return self
        encoded = self.array.dictionary_encode()
        narrow = pa.from_numpy_dtype(np.min_scalar_type(len(encoded.dictionary)))
        return Texts(pa.DictionaryArray.from_arrays(encoded.indices.cast(narrow), encoded.dictionary), self.marks)

    def as_column(self) -> Column[Any]:
        if len(self) > _MOST_HASHED and len(self.array[:_MOST_HASHED].unique()) > 0.9 * _MOST_HASHED:
            codes = pc.rank(self.array, tiebreaker="dense").to_numpy()
        else:
            encoded = self.array.dictionary_encode(null_encoding="encode")
            codes = encoded.indices.to_numpy()
            if self.marks is None:
                return Column(Texts(encoded.dictionary), codes.astype(np.min_scalar_type(len(encoded.dictionary))))
        if self.marks is not None:  # equal texts differ if their marks do
            codes = np.unique(paired(Column.of(map(id, self.marks)).codes, codes), return_inverse=True)[1]
        used, codes = renumbered(codes, len(self) + 1)
        return Column(self.take(first_places(codes, len(used))), codes)

    def matches(self, pattern: str) -> Array:
        """Return a mask of the cells that match the whole pattern, which is in the syntax of RE2."""
        if pattern not in self._matches:
            found = pc.match_substring_regex(self.array, f"^(?:{pattern})$")
            self._matches[pattern] = found.to_numpy(zero_copy_only=False).astype(bool)
        return self._matches[pattern]

    def are_blank(self) -> Array:
        return self.matches(r"[\s\p{Z}\v\x1c-\x1f\x85]*")  # as str.strip has it

    def are_null(self) -> Array:
        return np.asarray(self.array.is_null().to_numpy(zero_copy_only=False))

    def sub(self, pattern: str, replacement: str) -> "Texts":
        return Texts(pc.replace_substring_regex(self.array, pattern, replacement), self.marks)

    def replaced(self, mask: Array, texts: Iterable[str | None]) -> "Texts":
        """Return plain texts, with the new ones where the mask is true."""
        parts = (pa.array(batch, self.array.type) for batch in batched(texts, _BATCH))
        new = pa.concat_arrays([self.array[:0], *parts])
        return Texts(new if mask.all() else pc.replace_with_mask(self.array, pa.array(mask), new))

    def numbers(self) -> Array:
        """Return the cells as floats, with NaN for None."""
        return np.asarray(self.array.cast(pa.float64()).to_numpy(zero_copy_only=False))

    def seconds(self) -> Array:
        """Return cells that `dates.read` gave as seconds since 1970 in UTC, with NaN for None."""
        local = self.sub(f"{_OFFSET}$", "").sub(r"^(\d\d:)", r"1970-01-01 \1").array.cast(pa.timestamp("s"))
        seconds = local.cast(pa.int64()).to_numpy(zero_copy_only=False).astype(np.float64)
        zoned = np.flatnonzero(self.matches(f".*{_OFFSET}"))
        offsets = self.take(zoned).sub(f".*{_OFFSET}$", r"\1\2\3").numbers()  # as in -0330
        seconds[zoned] -= 3600 * np.trunc(offsets / 100) + 60 * np.fmod(offsets, 100)
        return np.asarray(seconds)


def _marked(text: str, mark: Any) -> Any:
    return text if mark is None else Number(text) if mark is Number else mark
