"""What a table's model saves in place of training values, since its export may be published."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

import numpy as np

from trainers.data.by_column import cells_of
from trainers.data.examples import Dataset, TableExample
from trainers.data.groups import groups_of
from trainers.data.overlap import Hashes
from trainers.utils.arrays import Array

_HASH_DIGITS = 16  # hexadecimal
_MOST_READABLE, _FEWEST_SOURCES = 20, 5
_MANY_VALUES = 10
_LONGEST_CODE = 2  # digits


def hash_of(column: str, value: str) -> str:
    """Return a value's hash, salted with its column's name. The web bundle does the same in JavaScript."""
    return hashlib.sha256(f"{column}\n{value}".encode(errors="surrogatepass")).hexdigest()[:_HASH_DIGITS]


def category_hashes(column: str, categories: Iterable[str | None], key: Callable[[str], str] = str) -> list[str | None]:
    """Return the hash of each category. None, the missing cell, stays None."""
    return [None if category is None else hash_of(column, key(category)) for category in categories]


def sources_by_column(train: Dataset[TableExample]) -> dict[str, Array]:
    """Return for each cell the id of its source, such as a person. A value is common only if many sources have it.

    A source is a group, or else a row with its copies. In a column of personal values, each value has one source.
    """
    hashes = Hashes.of_training_file(train)
    groups = groups_of(train.examples)
    rows = np.unique(hashes.rows if hashes.inputs_recur else hashes.inputs, return_inverse=True)[1]
    sources = np.where(groups.mask(bool), groups.codes, rows + len(groups.values))
    personal = _personal_columns(train)
    return {name: personal.get(name, sources) for names in train.columns.features.values() for name in names}


def _personal_columns(train: Dataset[TableExample]) -> dict[str, Array]:
    """Return the codes of the columns that look personal: many values that match another column's one to one.

    Names match addresses or salaries in this way. One of the matching columns must be categorical.
    """
    columns = train.columns
    if not columns.categorical:
        return {}
    alike, codes = defaultdict[bytes, dict[str, Array]](dict), set()
    for name in (name for names in columns.features.values() for name in names):
        cells = cells_of(train.examples, name)
        if _MANY_VALUES <= len(cells.values) < len(cells):
            alike[hashlib.blake2b(cells.codes.astype(np.int32).tobytes()).digest()][name] = cells.codes
            if name in columns.numeric and all(len(value or "") <= _LONGEST_CODE for value in cells.values):
                codes.add(name)  # a short code reveals nothing without its category
    matching = (each for each in alike.values() if len(each) > 1 and not each.keys().isdisjoint(columns.categorical))
    return {name: numbered for each in matching for name, numbered in each.items() if name not in codes}


def readable_categories(counts: Counter[str | None]) -> set[str | None]:
    """Return the categories that may be saved in plain text: the common ones of a small closed set, and None.

    `counts` has the number of each category's sources.
    """
    filled = {category: count for category, count in counts.items() if category is not None}
    common = {category for category, count in filled.items() if count >= _FEWEST_SOURCES and "@" not in category}
    is_closed = len(filled) <= _MOST_READABLE and sum(filled[each] for each in common) > sum(filled.values()) / 2
    return {*common, None} if is_closed else set()


def rounded_range(low: float, high: float, digits: int = 2) -> list[float]:
    """Round the range outwards, each end to so many digits of itself or of the range's width, whichever is finer."""

    def rounded(end: float, direction: str) -> float:
        size = min(abs(end), high - low or abs(end))
        step = Decimal(10) ** (Decimal(str(size)).adjusted() + 1 - digits)
        return float((Decimal(str(end)) / step).to_integral_value(direction) * step)

    return [rounded(low, ROUND_FLOOR), rounded(high, ROUND_CEILING)]
