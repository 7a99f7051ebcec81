"""What a table's model saves in place of training values, since its export may be published."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from itertools import product

import numpy as np

from trainers.data.examples import Dataset, TableExample
from trainers.data.groups import groups_of
from trainers.data.overlap import Hashes
from trainers.utils.arrays import Array

_HASH_DIGITS = 16  # hexadecimal
_MOST_READABLE, _FEWEST_SOURCES = 20, 5
_MANY_VALUES = 10
_LONGEST_CODE = 2  # digits


def hash_of(column: str, value: str) -> str:
    """With the column's name in it, no ready-made table of hashes fits. The web bundle does the same in JavaScript."""
    return hashlib.sha256(f"{column}\n{value}".encode(errors="surrogatepass")).hexdigest()[:_HASH_DIGITS]


def category_hashes(column: str, categories: Iterable[str | None]) -> list[str | None]:
    """None, the missing cell, stays None."""
    return [None if category is None else hash_of(column, category) for category in categories]


def sources_by_column(train: Dataset[TableExample]) -> dict[str, Array]:
    """For each cell, a number for whom it tells of: a value is common only if many sources have it.

    A source is a group, or else a row with its copies. In a column of personal values, each value has one source.
    """
    hashes = Hashes.of_training_file(train)
    rows = (hashes.rows if hashes.inputs_recur else hashes.inputs).tolist()
    sources = _numbered([group or row for group, row in zip(groups_of(train.examples), rows, strict=True)])
    personal = _personal_columns(train)
    return {name: personal.get(name, sources) for names in train.columns.features.values() for name in names}


def _personal_columns(train: Dataset[TableExample]) -> dict[str, Array]:
    """Many categories that match another column one to one, as names match addresses or salaries, and that column."""
    columns = train.columns
    if not columns.categorical:
        return {}
    numbered, codes = {}, set()
    for name in (name for names in columns.features.values() for name in names):
        cells = [example.cells[name] for example in train.examples]
        values = set(cells)
        if _MANY_VALUES <= len(values) < len(cells):
            numbered[name] = _numbered(cells)
            if name in columns.numeric and all(len(value or "") <= _LONGEST_CODE for value in values):
                codes.add(name)  # it tells nothing without the category
    personal = set()
    for name, other in product(numbered.keys() & columns.categorical, numbered):
        if name != other and np.array_equal(numbered[name], numbered[other]):
            personal |= {name, other}
    return {name: numbered[name] for name in personal - codes}


def _numbered(values: Sequence[object]) -> Array:
    """Equal values get one number, in the order in which they first come."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int32)


def readable_categories(counts: Counter[str | None]) -> set[str | None]:
    """The common categories of a column that is a small closed set, and then the missing cell too.

    `counts` has the number of each category's sources.
    """
    filled = {category: count for category, count in counts.items() if category is not None}
    common = {category for category, count in filled.items() if count >= _FEWEST_SOURCES and "@" not in category}
    is_closed = len(filled) <= _MOST_READABLE and sum(filled[each] for each in common) > sum(filled.values()) / 2
    return {*common, None} if is_closed else set()


def rounded_range(low: float, high: float) -> list[float]:
    """Rounded outwards, each end to two digits of itself or of the range's width, whichever is finer."""

    def rounded(end: float, direction: str) -> float:
        size = min(abs(end), high - low or abs(end))
        step = Decimal(10) ** (Decimal(str(size)).adjusted() - 1)
        return float((Decimal(str(end)) / step).to_integral_value(direction) * step)

    return [rounded(low, ROUND_FLOOR), rounded(high, ROUND_CEILING)]
