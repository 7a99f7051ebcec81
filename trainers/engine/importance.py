"""Which of a table's columns a model relies on, and which of them give the label away."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from trainers.data.by_column import labels_of
from trainers.data.column import count_items
from trainers.engine import log
from trainers.engine.leaks import likely_leaks
from trainers.engine.model import Model
from trainers.tasks.featurizers.featurizer import rows_of
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.targets.classes import Classes, MultiLabel
from trainers.tasks.task import Sample, Task
from trainers.utils import seeds
from trainers.utils.arrays import Array
from trainers.utils.sequences import take

_MOST_COLUMNS = 1000
_ANSWERS = 40_000  # for all columns together
_FEWEST_ROWS, _MOST_ROWS, _MOST_SHUFFLES = 20, 2000, 5
_BATCH_CELLS, _FEWEST_BATCH_ROWS = 1 << 19, 256
_SUSPECTS = 5  # a leak is among the columns that the model relies on most


def column_importance(
    model: Model, train: Sample, held_out: Sample, seed: int, answers: int = _ANSWERS
) -> dict[str, dict[str, float]]:
    """Return each column's `importance`, and the `likely_leaks` among the most important ones.

    The model gives about so many `answers`, or more for a very wide table.
    """
    places = cast(TableFeaturizer, model.task.featurizer).places
    if len(places) > _MOST_COLUMNS:
        log.info(f"The columns' importance is left out, since there are more than {_MOST_COLUMNS:,}.")
        return {}
    random = seeds.generator(seed, "importance")
    rows, shuffles = rows_and_shuffles(len(places), len(held_out.examples), answers)
    sample = held_out.take(_drawn(held_out, rows, random))
    shuffled = [place for place in places.values() for _ in range(shuffles)]
    scores = _scores_when_shuffled(model, sample, [slice(0), *shuffled], random)
    drops = dict(zip(places, (scores[0] - scores[1:].reshape(-1, shuffles).mean(axis=1)).tolist(), strict=True))
    importance = {name: round(drops[name], 4) + 0.0 for name in sorted(drops, key=lambda name: -drops[name])}

    suspects = list(importance)[:_SUSPECTS] if len(importance) > 1 else []
    known, new = (take(each.examples, _drawn(each, _MOST_ROWS, random)) for each in (train, held_out))
    return {"importance": importance, "likely_leaks": likely_leaks(suspects, model.task.columns, [(known, new)])}


def rows_and_shuffles(columns: int, held_out: int, answers: int = _ANSWERS) -> tuple[int, int]:
    """Return how many of the held-out rows are answered for each column, and how often."""
    answers //= columns
    rows = min(max(answers, _FEWEST_ROWS), _MOST_ROWS, held_out)
    return rows, min(max(answers // max(rows, 1), 1), _MOST_SHUFFLES)


def _drawn(sample: Sample, most: int, random: np.random.Generator) -> Array:
    return random.choice(len(sample.examples), min(most, len(sample.examples)), replace=False)


def _scores_when_shuffled(model: Model, sample: Sample, places: Sequence[slice], random: np.random.Generator) -> Array:
    """Return for each place the micro F1 when its features change rows. With one class a row, that is the accuracy."""
    features = model.task.collate(rows_of(sample.encoded))["features"]
    gold, labels = cast(Classes, model.task.targets[0]).has_label(sample.examples), labels_of(sample.examples)
    gold_count = count_items(labels.values, labels.sizes()).total()  # with the labels that the model lacks
    # A call of trees costs much more than a row does, so several places share one.
    height = max(_BATCH_CELLS // max(features.shape[1], gold.shape[1]), _FEWEST_BATCH_ROWS)
    together, scores = max(height // len(features), 1), []
    for start in range(0, len(places), together):
        own = places[start : start + together]
        copies = np.stack([features] * len(own))
        for copy, place in zip(copies, own, strict=True):
            copy[:, place] = random.permutation(features[:, place])
        rows = copies.reshape(-1, features.shape[1])
        outputs = [model.outputs({"features": each}) for each in np.split(rows, range(height, len(rows), height))]
        found = _found(model.task, np.concatenate([each["probabilities"] for each in outputs]))
        found = found.reshape(len(own), *gold.shape)
        scores.append(2 * (found & gold).sum(axis=(1, 2)) / (found.sum(axis=(1, 2)) + gold_count).clip(min=1))
    return np.concatenate(scores)


def _found(task: Task, probabilities: Array) -> Array:
    """Return `[rows, labels]`: whether each row is given each label."""
    if task.columns.multi_label:
        return probabilities >= np.array(list(cast(MultiLabel, task.targets[0]).thresholds.values()))
    return np.asarray(probabilities.argmax(axis=1)[:, None] == np.arange(len(task.labels)))
