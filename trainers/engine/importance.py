"""Which of a table's columns a model relies on, and which of them give the label away."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from trainers.engine import log
from trainers.engine.model import Model
from trainers.tasks.featurizers.featurizer import rows_of
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.scoring import predict_outcomes, score_of
from trainers.tasks.task import Sample
from trainers.utils import seeds
from trainers.utils.arrays import Arrays

_MOST_COLUMNS = 1000
_ANSWERS = 40_000  # for all columns together
_FEWEST_ROWS, _MOST_ROWS, _MOST_SHUFFLES = 100, 2000, 5
_SUSPECTS = 5  # a leak is among the columns that the model relies on most
_LEAK_ERRORS = 0.1  # of those of always giving the commonest label
_FEWEST_ERRORS = 10  # of that guess; with fewer, a column can do as well by chance


def column_importance(model: Model, train: Sample, held_out: Sample, seed: int) -> dict[str, dict[str, float]]:
    """Return each column's `importance`, and the `likely_leaks` among the most important ones."""
    featurizer = cast(TableFeaturizer, model.task.featurizer)
    if len(featurizer.places) > _MOST_COLUMNS:
        log.info(f"The columns' importance is left out, since there are more than {_MOST_COLUMNS:,}.")
        return {}
    random = seeds.generator(seed, "importance")
    importance = _permutation_importance(model, featurizer.places, held_out, random)
    suspects = list(importance)[:_SUSPECTS] if len(importance) > 1 else []
    leaks = _leaks(featurizer, suspects, _drawn(train, _MOST_ROWS, random), _drawn(held_out, _MOST_ROWS, random))
    return {"importance": importance, "likely_leaks": leaks}


def rows_and_shuffles(columns: int, held_out: int) -> tuple[int, int]:
    """Return how many of the held-out rows are answered for each column, and how often."""
    answers = _ANSWERS // columns
    rows = min(max(answers, _FEWEST_ROWS), _MOST_ROWS, held_out)
    return rows, min(max(answers // max(rows, 1), 1), _MOST_SHUFFLES)


def _drawn(sample: Sample, most: int, random: np.random.Generator) -> Sample:
    """Return some of the examples in a random order, as lists, since they are read many times."""
    examples, encoded = sample.take(random.permutation(len(sample.examples))[:most])
    return Sample(list(examples), list(encoded))


def _permutation_importance(
    model: Model, places: dict[str, slice], held_out: Sample, random: np.random.Generator
) -> dict[str, float]:
    """Return what the metric loses when each column's cells change rows. The largest loss comes first."""
    rows, shuffles = rows_and_shuffles(len(places), len(held_out.examples))
    sample = _drawn(held_out, rows, random)

    def score(place: slice) -> float:
        def shuffled(batch: Arrays) -> Arrays:  # the rows are in a random order, so a batch's own will do
            batch["features"][:, place] = random.permutation(batch["features"][:, place])
            return model.outputs(batch)

        return score_of(model.task, predict_outcomes(model.task, sample, shuffled))

    whole = score(slice(0))
    drops = {name: whole - np.mean([score(place) for _ in range(shuffles)]) for name, place in places.items()}
    return {name: round(float(drops[name]), 4) + 0.0 for name in sorted(drops, key=lambda name: -drops[name])}


def _leaks(featurizer: TableFeaturizer, suspects: Sequence[str], train: Sample, dev: Sample) -> dict[str, float]:
    """Return the columns from which a decision tree gets nearly all of dev's labels right, each with that fraction."""
    from sklearn.tree import DecisionTreeClassifier  # slow to import

    number_of = {target: at for at, target in enumerate(dict.fromkeys(each.target for each in train.examples))}
    learnt, asked = (np.array([number_of.get(each.target, -1) for each in part.examples]) for part in (train, dev))
    guess_errors = np.sum(asked != np.bincount(learnt).argmax())
    if guess_errors < _FEWEST_ERRORS or len(number_of) > len(learnt) / 2:
        return {}
    known, new = (featurizer.collate(rows_of(part.encoded))["features"] for part in (train, dev))
    leaks = {}
    for name in suspects:
        used = featurizer.places[name].start + np.flatnonzero(
            np.count_nonzero(known[:, featurizer.places[name]], axis=0) > 2
        )
        if len(used):
            tree = DecisionTreeClassifier(min_samples_leaf=3, random_state=0).fit(known[:, used], learnt)
            if (errors := np.sum(tree.predict(new[:, used]) != asked)) <= _LEAK_ERRORS * guess_errors:
                leaks[name] = round(float(1 - errors / len(asked)), 4)
    return leaks
