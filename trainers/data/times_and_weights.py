"""Reads the cells of --time-column and --weight-column, which the readers keep with each example."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trainers.config.data import DataConfig
from trainers.config.reading import TableOptions
from trainers.data.by_column import lines_of, targets_of, with_kept_column
from trainers.data.column import Column
from trainers.data.examples import Columns, Dataset, E
from trainers.data.provenance import TIME, WEIGHT
from trainers.data.report import Report, shown
from trainers.data.tables import dates, numerals
from trainers.data.tables.feature_cells import FeatureReader
from trainers.data.tables.rows import texts_of
from trainers.utils.arrays import Array
from trainers.utils.sequences import evenly

_SAMPLE = 100
_TIME_ADVICE = "Give each row a date such as 2024-03-31, or give each a number"
_WEIGHT_ADVICE = "Give each row a weight of 0 or more, such as 1.5"


def with_times_and_weights(dataset: Dataset[E], config: DataConfig) -> Dataset[E]:
    """Check the kept cells, and write them as ISO dates or plain numbers. The dataset must be a whole file."""
    names, options = config.kept_columns(), config.cell_options()
    if dataset.columns.decimal_commas:
        options = replace(options, decimal="comma")
    kept = lines_of(dataset.examples).kept  # a dev file has no times, and may have no weights
    if TIME in kept:
        times = _times(dataset, names[TIME], options)
        dataset = replace(dataset, examples=with_kept_column(dataset.examples, TIME, times))
    return _with_weights(dataset, names[WEIGHT], options) if WEIGHT in kept else dataset


def times_of(examples: Sequence[Any]) -> Array:
    """Return each example's time as a number. A missing one counts as the earliest."""
    cells = lines_of(examples).kept[TIME]
    values = texts_of(cells)
    are_dates = values.matches(r"\d{4}-\d\d-\d\d.*").any()
    times = (values.seconds() if are_dates else values.numbers())[cells.codes]
    return np.where(np.isnan(times), -np.inf, times)


def _times(dataset: Dataset[Any], name: str, options: TableOptions) -> Column[Any]:
    cells = lines_of(dataset.examples).kept[TIME]
    sample = [cell for cell in evenly(cells.values, _SAMPLE) if not dates.is_missing(cell)]
    if 2 * sum(map(numerals.is_number, sample)) >= len(sample):
        return _read(dataset, cells, name, Columns(numeric=[name]), options, _TIME_ADVICE)
    return _read(dataset, cells, name, Columns(dates={name: dates.AUTO}), options, _TIME_ADVICE)


def _with_weights(dataset: Dataset[E], name: str, options: TableOptions) -> Dataset[E]:
    lines, report = lines_of(dataset.examples), Report(dataset.name)
    cells = _read(dataset, lines.kept[WEIGHT], name, Columns(numeric=[name]), options, _WEIGHT_ADVICE)
    weights = texts_of(cells).numbers()[cells.codes]
    if (is_bad := (weights < 0) | np.isinf(weights)).any():
        row = is_bad.argmax()
        problem = f"{shown(lines.kept[WEIGHT][row])} in the column {shown(name)} is no weight"
        raise report.error(f"{problem}. {_WEIGHT_ADVICE}.", lines[row])
    targets = targets_of(dataset.examples)
    if len(np.unique(targets.codes[weights > 0])) < min(2, len(targets.values)):
        raise report.error(f"fewer than two classes have a weight above zero in {shown(name)}. Check the weights.")
    return replace(dataset, examples=with_kept_column(dataset.examples, WEIGHT, cells))


def _read(
    dataset: Dataset[Any], cells: Column[str], name: str, like: Columns, options: TableOptions, advice: str
) -> Column[Any]:
    """Read the cells as those of a feature, except that none may be missing."""
    lines, report = lines_of(dataset.examples), Report(dataset.name)
    reader = FeatureReader(like, options, report, advice=advice)
    reader.look_at_column(name, cells)
    read = reader.read_column(name, cells, lines)
    if (is_missing := texts_of(read).are_null()[read.codes]).any():
        others = f", here and in {count:,} more" if (count := is_missing.sum() - 1) else ""
        raise report.error(f"the column {shown(name)} has no value{others}. {advice}.", lines[is_missing.argmax()])
    return read
