"""Explains a row's answer by the Shapley values of its columns, from sampled orders.

Each sample starts from a background row, and puts in the row's own cells one column at a time. A column's weight is
the mean change of the log-odds at its turn. Each order is also taken backwards, which makes the weights exact for a
model in which no more than two columns act together.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from trainers.data.examples import TableExample
from trainers.inference.explanation.background import background_rows
from trainers.inference.explanation.log_odds import Explanation, LogOdds
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.summary import Summary
from trainers.utils import seeds
from trainers.utils.arrays import Array, Arrays
from trainers.utils.sequences import batched

_FEWEST_SAMPLES, _MOST_SAMPLES = 8, 32
_BUDGET = 4096  # rows that the model is asked about; a wide table gets fewer samples
_CHUNK = 1024


class Sample(NamedTuple):
    background: Arrays  # a row, as the featurizer encodes one
    turns: Array  # of each column


def draw_samples(featurizer: TableFeaturizer, summary: Summary | None) -> list[Sample]:
    """Return the samples, which are the same for every row that is explained."""
    random, columns = seeds.generator(0, "explanation"), len(featurizer.places)
    count = min(max(_BUDGET // (2 * columns), _FEWEST_SAMPLES), _MOST_SAMPLES)
    return [Sample(row, random.permutation(columns)) for row in background_rows(featurizer, summary, count)]


def explain_row(
    featurizer: TableFeaturizer, samples: list[Sample], example: TableExample, log_odds: LogOdds
) -> Explanation:
    """Return each column with its weight. The weights add up to the row's log-odds less the background's mean."""
    row, names = featurizer.encode([example])[0].rows[0], list(featurizer.places)
    column_of = np.repeat(np.arange(len(names)), [each.stop - each.start for each in featurizer.places.values()])
    walks = [(each.background, turns) for each in samples for turns in (each.turns, len(names) - 1 - each.turns)]
    rows = (mixed for background, turns in walks for mixed in _mixed_rows(row, background, turns[column_of]))
    steps = np.concatenate([log_odds.of(log_odds.logits(chunk)) for chunk in batched(rows, _CHUNK)])
    by_walk = zip(walks, np.split(steps, len(walks)), strict=True)
    changes = [np.diff(own, axis=0)[turns] for (_, turns), own in by_walk]
    parts = ({"column": name, "value": _value(featurizer, example, name)} for name in names)
    return log_odds.explanation(zip(parts, np.mean(changes, axis=0), strict=True))


def _mixed_rows(row: Arrays, background: Arrays, turns: Array) -> Iterator[Arrays]:
    """Yield the rows from the background to the row itself. `turns` has that of each feature's column."""
    own, others = row["slots"][row["slots"] >= 0], background["slots"]  # an unknown category has no slot
    for step in range(turns.max() + 2):
        is_own = turns < step
        numbers = np.where(is_own[: len(row["numbers"])], row["numbers"], background["numbers"])
        yield {"numbers": numbers, "slots": np.concatenate([own[is_own[own]], others[~is_own[others]]])}


def _value(featurizer: TableFeaturizer, example: TableExample, column: str) -> Any:
    """Return the cell as the model has read it: a number, a string, or None where it is missing."""
    cell = example.cells[column]
    if cell and column in featurizer.columns.dates:
        return cell.removesuffix(" 00:00:00")  # as in the browser, which has only the date's parts
    if cell is None or column not in featurizer.columns.numeric:
        return cell
    number = float(cell)
    return None if not math.isfinite(number) else int(number) if number.is_integer() else number
