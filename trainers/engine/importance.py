"""Which of a table's columns a model relies on, and which of them give the label away."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from trainers.engine import log
from trainers.tasks.scoring import Tally, all_labels, predict_outcomes
from trainers.tasks.tabular import TabularTask
from trainers.tasks.task import Encoded, rows_of
from trainers.utils import seeds
from trainers.utils.arrays import Arrays

_MOST_COLUMNS = 1000
_ANSWERS = 40_000  # for all columns together
_FEWEST_ROWS, _MOST_ROWS, _MOST_SHUFFLES = 100, 2000, 5
_SUSPECTS = 5  # a leak is among the columns that the model relies on most
_LEAK_ERRORS = 0.1  # of those of always giving the commonest label
_FEWEST_ERRORS = 10  # of that guess; with fewer, a column can do as well by chance


class Sample(NamedTuple):
    examples: Sequence[Any]
    encoded: Sequence[Encoded]

    def drawn(self, most: int, random: np.random.Generator) -> "Sample":
        chosen = random.permutation(len(self.examples))[:most].tolist()
        return Sample([self.examples[at] for at in chosen], [self.encoded[at] for at in chosen])


def column_scores(
    task: TabularTask, train: Sample, dev: Sample, model: Callable[[Arrays], Arrays], seed: int
) -> dict[str, Any]:
    """What they add to dev's entry in metrics.json."""
    if len(task.places) > _MOST_COLUMNS:
        log.info(f"The columns' importance is left out, since there are more than {_MOST_COLUMNS:,}.")
        return {}
    random = seeds.generator(seed, "importance")
    importance = _permutation_importance(task, dev, model, random)
    suspects = list(importance)[:_SUSPECTS] if len(importance) > 1 else []
    leaks = _leaks(task, suspects, train.drawn(_MOST_ROWS, random), dev.drawn(_MOST_ROWS, random))
    return {"importance": importance, "likely_leaks": leaks}


def mean_column_scores(folds: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Over the folds. A column is a likely leak if it is in most of them."""

    def mean_of(key: str) -> dict[str, float]:
        values = {
            name: [each[key][name] for each in folds if name in each[key]] for fold in folds for name in fold[key]
        }
        means = {name: float(np.mean(each)) for name, each in values.items() if 2 * len(each) > len(folds)}
        return dict(sorted(means.items(), key=lambda each: -each[1]))

    return {key: mean_of(key) for key in folds[0]}


def _permutation_importance(
    task: TabularTask, dev: Sample, model: Callable[[Arrays], Arrays], random: np.random.Generator
) -> dict[str, float]:
    """What the metric loses when a column's cells change rows. The largest comes first."""
    answers = _ANSWERS // len(task.places)
    examples, encoded = dev.drawn(min(max(answers, _FEWEST_ROWS), _MOST_ROWS), random)
    labels, shuffles = all_labels(task, map(task.gold, examples)), min(max(answers // len(examples), 1), _MOST_SHUFFLES)

    def score(place: slice) -> float:
        def shuffled(batch: Arrays) -> Arrays:  # the rows are in a random order, so a batch's own will do
            batch["features"][:, place] = random.permutation(batch["features"][:, place])
            return model(batch)

        return task.scores(Tally(labels, predict_outcomes(task, examples, encoded, shuffled)).counts())[task.metric]

    whole = score(slice(0))
    drops = {name: whole - np.mean([score(place) for _ in range(shuffles)]) for name, place in task.places.items()}
    return {name: round(float(drops[name]), 4) + 0.0 for name in sorted(drops, key=lambda name: -drops[name])}


def _leaks(task: TabularTask, suspects: Sequence[str], train: Sample, dev: Sample) -> dict[str, float]:
    """The columns from which a decision tree gets nearly all of dev's labels right, each with that fraction."""
    from sklearn.tree import DecisionTreeClassifier  # slow to import

    number_of = {target: at for at, target in enumerate(dict.fromkeys(each.target for each in train.examples))}
    taught, asked = (np.array([number_of.get(each.target, -1) for each in part.examples]) for part in (train, dev))
    guess_errors = np.sum(asked != np.bincount(taught).argmax())
    if guess_errors < _FEWEST_ERRORS or len(number_of) > len(taught) / 2:
        return {}
    known, new = (task.collate(rows_of(part.encoded))["features"] for part in (train, dev))
    leaks = {}
    for name in suspects:
        used = task.places[name].start + np.flatnonzero(np.count_nonzero(known[:, task.places[name]], axis=0) > 2)
        if len(used):
            tree = DecisionTreeClassifier(min_samples_leaf=3, random_state=0).fit(known[:, used], taught)
            if (errors := np.sum(tree.predict(new[:, used]) != asked)) <= _LEAK_ERRORS * guess_errors:
                leaks[name] = round(float(1 - errors / len(asked)), 4)
    return leaks
