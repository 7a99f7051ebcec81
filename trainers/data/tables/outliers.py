"""Numbers that lie so far from the rest of their column that they are likely slips, or codes for "unknown"."""

from collections.abc import Sequence

import numpy as np

from trainers.data.examples import TableExample
from trainers.data.report import Report, shown
from trainers.data.tables.categories import FEWEST_TO_TELL

_TIMES_FURTHER = 100  # from the median than all but a hundredth of the others; heavy tails stay well below that


def note(name: str, examples: Sequence[TableExample], report: Report) -> None:
    numbers = np.array([float(each.cells[name] or "nan") for each in examples])
    if np.isnan(numbers).all():
        return
    distances = np.abs(numbers - np.nanmedian(numbers))
    others = distances[distances > 0]  # most cells of a column may be 0
    if len(others) < FEWEST_TO_TELL:
        return
    if far := np.flatnonzero(distances > _TIMES_FURTHER * np.quantile(others, 0.99, method="lower")).tolist():
        first = shown(examples[far[0]].cells[name])
        message = f"Outliers in {shown(name)}, such as {first}, which are kept; check that they are real"
        report.note(message, *(examples[at].line for at in far))
