"""Values of any type to the text of a cell, and the loose matching of column names."""

import itertools
import math
import numbers
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from trainers.data.examples import Position
from trainers.data.report import shown

T = TypeVar("T")
SAMPLE_ROWS = 1000
HEADER_ROWS = 30  # a header is among the first so many, below any titles
UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai, Lao, kana and Chinese characters


class Number(str):
    """The text of a value that was stored as a number, so its point is certainly a decimal point."""


class Nested(str):
    """A short preview of a list, an object or bytes, which cannot be a cell's value."""


class Listed(str):
    """The cell of a list, which keeps the items in case they are labels."""

    items: Collection[Any]


class _NestedList(Nested, Listed):
    pass


class _Absent(str):
    pass


ABSENT = _Absent()  # an empty cell, for a key that the record lacks


class Row(NamedTuple):
    line: Position
    cells: Sequence[str]  # "" where there is no value

    @property
    def number(self) -> int:
        """The line number, without the file."""
        return self.line if isinstance(self.line, int) else self.line.line


def cell(value: Any) -> str:
    if type(value) is str or isinstance(value, Number):
        return value
    if hasattr(value, "tolist"):  # NumPy
        value = value.tolist()
    if isinstance(value, list | tuple | set | frozenset):
        return _list_cell(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return "" if math.isnan(value) else Number(repr(value).removesuffix(".0"))
    if isinstance(value, numbers.Number):
        return Number(value)
    if isinstance(value, bytes | Mapping):
        return Nested(shown(value))
    return str(value)


def _list_cell(items: Collection[Any]) -> str:
    found: Listed
    if not isinstance(items, Sequence) or len(items) > 1 or any(is_list(item) for item in items):
        found = _NestedList(shown(items))
    elif isinstance(only := cell(items[0]) if items else "", Number | Nested):
        return only
    else:
        found = Listed(only)  # a list of one is how annotation tools write a single label
    found.items = items
    return found


def is_list(value: Any) -> bool:
    """Return whether the value is a list, a tuple or an array."""
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def by_name(value: Any) -> Any:
    """Return a row of a DataFrame as a mapping. Anything else stays as it is."""
    return value.to_dict() if hasattr(value, "to_dict") and getattr(value, "ndim", 0) == 1 else value


def count_words(text: str) -> float:
    """Count the words. In a script without spaces, two characters count as one word."""
    return max(len(text.split()), len(UNSPACED.findall(text)) / 2)


def fold_name(name: object) -> str:
    """Return a name without its letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def find(name: str, names: Sequence[str]) -> int | None:
    """Return where a name stands, spelt exactly or else loosely."""
    if name in names:
        return names.index(name)
    folded = fold_name(name)
    return next((index for index, other in enumerate(names) if fold_name(other) == folded), None)


def value_of(record: Mapping[Any, Any], *names: str | None) -> Any:
    """Return the value under the first of `names` that the record has, or None."""
    keys, values = [str(key) for key in record], list(record.values())
    places = (find(name, keys) for name in names if name is not None)
    return next((values[index] for index in places if index is not None), None)


def pick(choice: str, names: Sequence[str]) -> int | None:
    """Return where a flag's value points: at a name, or else at a number from 1."""
    index = find(choice, names)
    if index is None and re.fullmatch(r"\d{1,9}", choice) and 1 <= int(choice) <= len(names):
        return int(choice) - 1
    return index


def key_of(choice: str | None, keys: Iterable[Any]) -> Any:
    """Return the key that a flag's value points at, or None."""
    keys = list(keys)
    index = None if choice is None else pick(choice, [str(key) for key in keys])
    return None if index is None else keys[index]


def without_keys(record: Any, *keys: Any) -> Any:
    """Return a mapping without these keys. Anything else stays as it is."""
    return {key: value for key, value in record.items() if key not in keys} if isinstance(record, Mapping) else record


def without_names(record: Mapping[Any, Any], *folded: str | None) -> dict[Any, Any]:
    """Return the record without any spelling of these names, which are given as `fold_name` returns them."""
    return {key: value for key, value in record.items() if fold_name(key) not in folded}


def peek(items: Iterable[T], count: int | None = SAMPLE_ROWS) -> tuple[list[T], Iterator[T]]:
    """Return the first items (all, for None), and an iterator that still starts at the first."""
    rest = iter(items)
    first = list(itertools.islice(rest, count))
    return first, itertools.chain(first, rest)
