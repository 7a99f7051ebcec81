"""What a column must hold to be one of classes."""

import statistics
from collections import Counter
from collections.abc import Collection, Sequence

from trainers.config.reading import LabelOptions
from trainers.data import limits
from trainers.data.cells import SAMPLE_ROWS, Nested, count_words
from trainers.data.column import Column, Lines, count_items
from trainers.data.report import Report, listed, shown
from trainers.data.tables import numerals, units
from trainers.data.tables.rows import Rows, texts_of
from trainers.data.values import may_be_no_label
from trainers.utils.sequences import evenly

ADVICE = "If another column has the labels, name it with --label-column."


def count_filled(column: Column[str]) -> int:
    return len(column) - int(column.sizes()[texts_of(column).are_blank()].sum())


def values_repeat(column: Column[str]) -> bool:
    """Return whether the values could be classes, and are more than a few rows' ids."""
    if len(column.values) > 2 * limits.CLASSES:
        return False
    counts = _counts(column)
    return counts.total() > len(counts) and not fault(column)


def holds_classes(rows: Rows, index: int) -> bool:
    return count_filled(rows.columns[index]) > len(rows) / 2 and values_repeat(rows.columns[index])


def is_nearly_empty(column: Column[str]) -> bool:
    """Return whether nearly all labels are missing, as when labelling has just begun."""
    return bool(column.mask(may_be_no_label).mean() > 0.9)


def are_amounts(column: Column[str]) -> bool:
    """Return whether a column holds measurements once their unit is taken off."""
    counts = _counts(column)
    unit = next(iter(units.of_column(counts)), None)
    return unit is not None and _are_measurements([units.bare(value, unit) for value in counts], counts.total())


def fault(column: Column[str]) -> str | None:
    """Return the reason why a column cannot be the label, or None if it can."""
    if len(column.values) > 2 * limits.CLASSES:  # a sample tells what they are
        classes = [value for value in evenly(column.values, SAMPLE_ROWS) if value.strip()]
        return _fault(classes, len(column.values), len(column))
    counts = _counts(column)
    if not counts or any(isinstance(value, Nested) for value in column.values):
        return f"holds no single labels. {ADVICE}"
    return _fault(list(counts), len(counts), counts.total())


def check(
    labels: Column[tuple[str, ...]], lines: Lines, columns: Collection[str], options: LabelOptions, report: Report
) -> None:
    """Refuse training labels that a classifier cannot learn."""
    uses, name, line = count_items(labels.values, labels.sizes()), listed(columns), lines[0]
    if not uses:
        raise report.error(f"no row has a label in {name}. A classifier needs examples of at least two.")
    if len(columns) > 1 and len(uses) > limits.CLASSES:
        raise report.error(f"there are {len(uses):,} labels, over the limit of {limits.CLASSES:,}. Keep fewer.")
    if options.lists_classes:  # so the first few labels may all differ, or all be the same
        return
    if (len(columns) == 1 or len(uses) == 1) and (found := _fault(list(uses), len(uses), uses.total())):
        raise report.error(f"the label column {name} {found}", line)
    if len(labels.values) == 1 and options.follows("joined labels"):
        raise report.error(f"every row has the same labels in {name}, {listed(uses)}. There is nothing to learn.", line)


def mean_words(values: Sequence[str]) -> float:
    """Return the mean length in words."""
    return statistics.fmean(map(count_words, evenly(values, SAMPLE_ROWS))) if values else 0


def _counts(column: Column[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for value, count in column.counts().items():
        counts[value.strip()] += count
    del counts[""]
    return counts


def _fault(classes: Sequence[str], different: int, rows: int) -> str | None:
    first = shown(classes[0])
    spread = f"{different:,} different values in {rows:,} rows, such as {first}"
    if different == 1:
        return f"holds a single class, {first}. A classifier needs examples of at least two."
    if _are_measurements(classes, rows * len(classes) / different):
        return f"holds measurements or ids, not classes: {spread}. Sort them into classes first. {ADVICE}"
    if different > rows / 2 and mean_words(classes) >= 4:
        return f"holds free text, not classes: {spread}. {ADVICE}"
    if different > max(20, 0.9 * rows):
        return f"holds free text or ids, not classes: {spread}. {ADVICE}"
    if different > limits.CLASSES:
        return f"has {different:,} classes, over the limit of {limits.CLASSES:,}. Merge the rare ones."
    return None


def _are_measurements(classes: Sequence[str], rows: float) -> bool:
    read = [numerals.readings(label) for label in classes if not numerals.is_missing(label)]
    values = [float(number) for point, comma in read if (number := point or comma)]
    if len(values) < max(3, 0.9 * len(read)):
        return False
    if not all(value.is_integer() for value in values):
        return len(values) > min(12, rows / 2)  # half stars make ten classes
    # The ids of classes are close together, or each has many rows.
    scattered = max(values) - min(values) > 2 * len(values)
    return len(values) > 20 and len(values) > rows / (10 if scattered else 1.5)
