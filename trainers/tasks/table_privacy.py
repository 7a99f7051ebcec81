"""What a table's model saves in place of training values, since its export may be published."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

_HASH_DIGITS = 16  # hexadecimal
_MOST_READABLE, _FEWEST_ROWS = 20, 5


def hash_of(column: str, value: str) -> str:
    """With the column's name in it, no ready-made table of hashes fits. The web bundle does the same in JavaScript."""
    return hashlib.sha256(f"{column}\n{value}".encode(errors="surrogatepass")).hexdigest()[:_HASH_DIGITS]


def category_hashes(column: str, categories: Iterable[str | None]) -> list[str | None]:
    """None, the missing cell, stays None."""
    return [None if category is None else hash_of(column, category) for category in categories]


def readable_categories(counts: Counter[str | None]) -> set[str | None]:
    """The common categories of a column that is a small closed set, and then the missing cell too."""
    filled = {category: count for category, count in counts.items() if category is not None}
    common = {category for category, count in filled.items() if count >= _FEWEST_ROWS and "@" not in category}
    is_closed = len(filled) <= _MOST_READABLE and sum(filled[each] for each in common) > sum(filled.values()) / 2
    return {*common, None} if is_closed else set()


def rounded_range(low: float, high: float) -> list[float]:
    """Rounded outwards, each end to two digits of itself or of the range's width, whichever is finer."""

    def rounded(end: float, direction: str) -> float:
        size = min(abs(end), high - low or abs(end))
        step = Decimal(10) ** (Decimal(str(size)).adjusted() - 1)
        return float((Decimal(str(end)) / step).to_integral_value(direction) * step)

    return [rounded(low, ROUND_FLOOR), rounded(high, ROUND_CEILING)]
