"""Two checks on a sample of a table, before it is split: for a leak, and for a score that falls over time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trainers.config.data import NO_GROUPS, DataConfig
from trainers.data.by_column import cells_of, targets_of, with_kept_column
from trainers.data.dev_set import LATEST_FRACTION
from trainers.data.examples import Dataset, TableExample
from trainers.data.groups import clusters_or_rows
from trainers.data.overlap import Hashes
from trainers.data.provenance import TIME
from trainers.data.report import shown
from trainers.data.splits import Splits
from trainers.data.tables.dates import CLOCK
from trainers.data.time_split import periods
from trainers.engine.leaks import LEAK_ERRORS, as_numbers, likely_leaks
from trainers.tasks.featurizers.table_features import DATE_PARTS, date_parts
from trainers.utils import seeds
from trainers.utils.arrays import Array
from trainers.utils.console import warn
from trainers.utils.errors import InputError
from trainers.utils.sequences import take
from trainers.workflows.settings import saved_settings

_CELLS = 400_000  # of the sample
_FEWEST_SAMPLED, _MOST_FOR_LEAKS, _MOST_FOR_TIME = 2000, 20_000, 5000  # rows
_FEWEST_ROWS = 120  # in fewer, one row moves a score by about a point
_FOLDS = 3
_LEAK_IS_WRONG = 0.01  # at most
_FAR_WORSE, _FEWEST_ERRORS = 5, 10  # times the leak's errors
_MOST_UNDATED = 0.05
_IN_ORDER = 0.95  # the rank correlation of the dates with their rows
_STANDARD_ERRORS = 2.5  # a fall beyond these seldom comes by chance
_LEAST_FALL, _LEAST_GROWTH = 0.02, 0.5  # of the accuracy, or else of the errors, for a fall that matters


def refuse_leak(train: Dataset[TableExample], config: DataConfig) -> None:
    """Stop a new run if one column alone is nearly always right, and all the others together are far worse."""
    names = list(train.examples[0].cells)
    if len(names) < 2 or len(train.examples) < _FEWEST_ROWS or saved_settings(config):
        return
    sample = _Sample.of(train, config, _MOST_FOR_LEAKS)
    folds = [(sample.rows(~held_out), sample.rows(held_out)) for held_out in sample.folds]
    # Free text is often all that a label depends on, so it only gets the warning after training.
    suspects = [name for name in names if name not in train.columns.texts]
    leaks = likely_leaks(suspects, train.columns, folds, _LEAK_IS_WRONG)
    if len(leaks) != 1:  # of two such columns, each has the other among the rest
        return
    ((name, right),) = leaks.items()
    is_wrong = sample.errors_out_of_fold([each for each in names if each != name])
    guess_is_wrong = sample.labels != np.bincount(sample.labels).argmax()
    far_worse = max(_FAR_WORSE * (1 - right), LEAK_ERRORS * guess_is_wrong.mean(), _FEWEST_ERRORS / len(is_wrong))
    if is_wrong.mean() < far_worse:
        return
    raise InputError(
        f"{train.name}: the column {shown(name)} gives the label away. Alone it is right for {right:.1%} of held-out "
        f"rows, and a small model of the other columns for {1 - is_wrong.mean():.1%}. If it is not known when you "
        f"predict, leave it out with --drop-columns {shown(name)}. If it is, keep it with --allow-leaks."
    )


def with_time_if_score_falls(splits: Splits[TableExample], config: DataConfig) -> Splits[TableExample]:
    """Split by the date that orders the rows, if the latest rows are harder to answer than random ones.

    A resumed run repeats this, and finds the same.
    """
    train = splits.train
    names = [name for name, form in train.columns.dates.items() if form != CLOCK]
    is_decided = config.time_column or config.split_by_row or config.earlier_runs()
    if is_decided or not config.splits_train or not names or len(train.examples) < _FEWEST_ROWS:
        return splits
    sample = _Sample.of(train, config, _MOST_FOR_TIME)
    times = {name: as_numbers(sample.data.examples, name, train.columns) for name in names}
    in_order = [name for name in names if _is_in_order(times[name])]
    name = (in_order or names)[0]
    if (not in_order and len(names) > 1) or not (fall := _fall(sample, times[name], name)):
        return splits
    # A date out of order may be one of birth. And groups that the user named may leave no later row to score.
    if not in_order or config.group_column not in (None, NO_GROUPS):
        warn(f"{fall} If new rows will be later, give --time-column {shown(name)}, or dev's score will be too high.")
        return splits
    warn(f"{fall} So dev's score is that of later rows. --time-column none holds out random ones.")
    timed = replace(train, examples=with_kept_column(train.examples, TIME, cells_of(train.examples, name)))
    return replace(splits, by_name={**splits.by_name, "train": timed}, time_column=name)


def _is_in_order(times: Array) -> bool:
    """Return whether the times rise or fall from row to row, but for a few."""
    ranks = np.unique(times[~np.isnan(times)], return_inverse=True)[1]
    return bool(ranks.any()) and bool(abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) >= _IN_ORDER)


def _fall(sample: "_Sample", times: Array, name: str) -> str | None:
    """Describe how the score falls on the latest rows, if that matters and is beyond chance."""
    period_of = periods(np.where(np.isnan(times), -np.inf, times), [1 - LATEST_FRACTION])
    if period_of is None or np.isnan(times).mean() > _MOST_UNDATED:
        return None
    is_latest, names = period_of == 0, list(sample.data.examples[0].cells)
    if len(np.unique(sample.labels[~is_latest])) < 2:
        return None
    is_wrong, is_wrong_later = sample.errors_out_of_fold(names), sample.errors(names, is_latest)
    at_random, later = is_wrong.mean(), is_wrong_later.mean()
    count, latest = (len(np.unique(each)) for each in (sample.clusters, sample.clusters[is_latest]))
    # The latest rows may be harder for any model, or only for one that has seen none of their time.
    pooled, lost = (at_random * count + later * latest) / (count + latest), 1.0 * is_wrong_later - is_wrong[is_latest]
    are_harder = later - at_random > _STANDARD_ERRORS * np.sqrt(pooled * (1 - pooled) * (1 / count + 1 / latest))
    have_changed = lost.mean() > _STANDARD_ERRORS * np.sqrt(np.square(lost).mean() / latest)
    if not (are_harder or have_changed) or later - at_random <= min(_LEAST_FALL, _LEAST_GROWTH * at_random):
        return None
    return (
        f"The score falls over time: a small model is right for {1 - at_random:.1%} of rows that are held out at "
        f"random, but for {1 - later:.1%} of the latest by {shown(name)}."
    )


@dataclass(frozen=True)
class _Sample:
    """Some rows of a table in their order, and a small forest that answers them."""

    data: Dataset[TableExample]
    clusters: Array  # the same number for rows that must stay on one side of a split
    seed: int

    @classmethod
    def of(cls, train: Dataset[TableExample], config: DataConfig, most: int) -> "_Sample":
        width = max(len(train.examples[0].cells), len(targets_of(train.examples).values))
        count = min(max(_CELLS // width, _FEWEST_SAMPLED), most, len(train.examples))
        rows = seeds.generator(config.seed, "checks").choice(len(train.examples), count, replace=False)
        data = replace(train, examples=take(train.examples, np.sort(rows)))
        hashes = Hashes.of_training_file(data, named_groups=config.group_column not in (None, NO_GROUPS))
        return cls(data, clusters_or_rows(hashes.linked(), count), config.seed)

    @cached_property
    def labels(self) -> Array:
        return targets_of(self.data.examples).codes

    @cached_property
    def folds(self) -> list[Array]:
        """A mask of each fold's held-out rows."""
        fold_of = self._shuffled(self.clusters) % _FOLDS
        return [fold_of == fold for fold in np.unique(fold_of)]

    def rows(self, mask: Array) -> Sequence[TableExample]:
        return take(self.data.examples, np.flatnonzero(mask))

    def errors_out_of_fold(self, names: Sequence[str]) -> Array:
        is_wrong = np.zeros(len(self.labels), bool)
        for held_out in self.folds:
            is_wrong[held_out] = self.errors(names, held_out)
        return is_wrong

    def errors(self, names: Sequence[str], held_out: Array) -> Array:
        """Return for each held-out row whether a model of these columns of the other rows gets it wrong."""
        from sklearn.ensemble import ExtraTreesClassifier  # slow to import

        features = np.column_stack([self._features[name] for name in names])
        tried = min(max(features.shape[1] // 2, 1), 50)
        forest = ExtraTreesClassifier(20, max_features=tried, min_samples_leaf=3, random_state=0)
        forest.fit(features[~held_out], self.labels[~held_out])
        return np.asarray(forest.predict(features[held_out]) != self.labels[held_out])

    @cached_property
    def _features(self) -> dict[str, Array]:
        """Each column as the ranks of its values, so that outliers and missing cells need no care."""
        examples, columns = self.data.examples, self.data.columns
        features = {name: _ranks(as_numbers(examples, name, columns)) for name in columns.numeric}
        for name in columns.dates:
            cells, missing = cells_of(examples, name), [np.nan] * len(DATE_PARTS)
            parts = np.array([date_parts(cell) if cell else missing for cell in cells.values])
            features[name] = np.column_stack([_ranks(part[cells.codes]) for part in parts.T])
        # Codes follow the order of the rows, which may be sorted by label.
        others = (*columns.categorical, *columns.texts)
        return features | {name: self._shuffled(cells_of(examples, name).codes) for name in others}

    def _shuffled(self, codes: Array) -> Array:
        distinct, places = np.unique(codes, return_inverse=True)
        return np.asarray(seeds.generator(self.seed, "codes").permutation(len(distinct))[places])


def _ranks(numbers: Array) -> Array:
    return np.asarray(np.sort(numbers).searchsorted(numbers), np.float32)
