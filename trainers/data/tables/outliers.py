"""Numbers that lie so far from the rest of their column that they are likely slips, or codes for "unknown"."""

import numpy as np

from trainers.data.column import Column, Lines
from trainers.data.report import Report, shown
from trainers.data.tables.categories import FEWEST_TO_TELL
from trainers.data.tables.rows import texts_of
from trainers.utils.arrays import Array

_TIMES_FURTHER = 100  # from the median than all but a hundredth of the others; heavy tails stay well below that


def note(name: str, column: Column[str | None], lines: Lines, report: Report) -> None:
    values = texts_of(column).numbers()
    if len(finite := np.flatnonzero(np.isfinite(values))) < 3:
        return
    order = finite[values[finite].argsort()]
    sizes = column.sizes()[order]
    distances = np.abs(values[order] - _quantile(values[order], sizes, 0.5))
    others = distances.argsort()[np.count_nonzero(distances == 0) :]  # most cells of a column may be 0
    if sizes[others].sum() < FEWEST_TO_TELL:
        return
    far = order[distances > _TIMES_FURTHER * _quantile(distances[others], sizes[others], 0.99)]
    if len(far):
        message = f"Outliers in {shown(name)}, such as {shown(column.values[far.min()])}, which are kept"
        report.note(f"{message}; check that they are real", *lines.where(np.isin(column.codes, far)))


def _quantile(ordered: Array, sizes: Array, share: float) -> float:
    return float(ordered[sizes.cumsum().searchsorted(int(share * (sizes.sum() - 1)), "right")])
