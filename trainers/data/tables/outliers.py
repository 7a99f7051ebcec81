"""Numbers that lie so far from the rest of their column that they are likely slips, or codes for "unknown"."""

import numpy as np

from trainers.data.column import Column, Lines
from trainers.data.report import Report, shown
from trainers.data.tables.categories import FEWEST_TO_TELL
from trainers.data.tables.rows import texts_of

_TIMES_FURTHER = 100  # from the median than all but a hundredth of the others; heavy tails stay well below that


def note(name: str, column: Column[str | None], lines: Lines, report: Report) -> None:
    values = texts_of(column).numbers()
    steps = np.diff(np.sort(values[np.isfinite(values)])) if len(values) <= _TIMES_FURTHER else np.zeros(0)
    if len(steps) and steps.sum() <= _TIMES_FURTHER * steps.min() / 2:  # a short scale, as in a wide table
        return
    numbers = values[column.codes]
    is_finite = np.isfinite(numbers)
    if np.count_nonzero(is_finite) < FEWEST_TO_TELL:
        return
    distances = np.where(is_finite, np.abs(numbers - np.median(numbers[is_finite])), 0)
    others = distances[distances > 0]  # most cells of a column may be 0
    if len(others) < FEWEST_TO_TELL:
        return
    if (is_far := distances > _TIMES_FURTHER * np.quantile(others, 0.99, method="lower")).any():
        message = f"Outliers in {shown(name)}, such as {shown(column[is_far.argmax()])}, which are kept"
        report.note(f"{message}; check that they are real", *lines.where(is_far))
