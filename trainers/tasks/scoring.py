"""Scores from what was found in each example and what should have been, with their confidence intervals."""

from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from trainers.data.groups import clusters_or_rows
from trainers.data.provenance import model_labelled
from trainers.tasks.costs import cost_scores
from trainers.tasks.intervals import bootstrap_intervals
from trainers.tasks.prediction import Forward, predict_in_chunks
from trainers.tasks.ranking import Ranking
from trainers.tasks.targets.target import Answer, Item, Target, precision_recall_f1
from trainers.tasks.task import SENTENCE_ACCURACY, Sample, Task
from trainers.utils import seeds
from trainers.utils.arrays import Array

_CONFIDENCE_BINS = 15
_FEWEST_MISSES = 3  # fewer may be bad luck
_MOST_SCORES = 1000  # that an outcome keeps; with more labels, a large file would not fit in memory


class Outcome(NamedTuple):
    """What a model found in one example, and what it should have found."""

    found: Mapping[Item, float]  # with the model's score
    gold: set[Item]
    confidence: float | None = None  # in the whole answer
    scores: Array | None = None  # of each label of the first target, if that labels a whole input
    plain: Set[Item] | None = None  # what the first target would have found without its costs, if it has any

    @property
    def is_right(self) -> bool:
        return self.found.keys() == self.gold

    def of_target(self, target: Target) -> "Outcome":
        found = {item: score for item, score in self.found.items() if len(item) == target.item_size}
        gold = {item for item in self.gold if len(item) == target.item_size}
        return self._replace(found=found, gold=gold, scores=self.scores if target.item_size == 1 else None)


def predict_outcomes(task: Task, sample: Sample, forward: Forward) -> list[Outcome]:
    return outcomes_of(task, sample.examples, predict_in_chunks(task, sample.encoded, forward))


def outcomes_of(task: Task, examples: Sequence[Any], answers: Iterable[Answer]) -> list[Outcome]:
    first = task.targets[0]
    return [
        Outcome(
            task.found_in(example, answer),
            task.gold(example),
            task.confidence(answer),
            first.label_scores(answer) if len(first.labels) <= _MOST_SCORES else None,
            first.found_without_costs(answer),
        )
        for example, answer in zip(examples, answers, strict=True)
    ]


def outcomes_by_target(targets: Sequence[Target], outcomes: Sequence[Outcome]) -> list[Sequence[Outcome]]:
    """Return for each target the outcomes with only its own items."""
    return [outcomes] if len(targets) == 1 else [[each.of_target(target) for each in outcomes] for target in targets]


def ranking_of(target: Target, outcomes: Sequence[Outcome]) -> Ranking | None:
    """Return how a task's first target ranks the examples, if it has two classes and the examples have both."""
    if not target.is_binary or not outcomes or outcomes[0].scores is None:
        return None
    has_label = np.array([[(label,) in each.gold for each in outcomes] for label in target.labels])
    if not has_label.any(axis=1).all():
        return None
    return Ranking.of(target.labels, np.array([each.scores for each in outcomes]).T, has_label)


class Tally:
    """The cells of `Scorer`'s counts that each example adds to."""

    def __init__(self, marks: Sequence[tuple[int, int]] | Array, rows: int) -> None:
        self._examples, self._cells = np.array(marks, np.int64).reshape(-1, 2).T
        self._rows = rows

    def counts(self, repeats: Array | None = None) -> Array:
        """Return `[rows, 3]`, with each example counted as often as `repeats` says."""
        weights = None if repeats is None else repeats[self._examples]
        return np.bincount(self._cells, weights, 3 * self._rows).astype(np.int64).reshape(-1, 3)

    def by_kind(self, cluster_of: Array) -> tuple["Tally", Array]:
        """Return a tally with one example for each kind of cluster, and each cluster's kind.

        Clusters of a kind add to the same cells. Two classes have four kinds, however many examples there are.
        """
        cell_hashes = seeds.generator(0, "cells").integers(2**64, size=3 * self._rows, dtype=np.uint64)
        clusters, hashes = cluster_of[self._examples], np.zeros(cluster_of.max() + 1, np.uint64)
        np.add.at(hashes, clusters, cell_hashes[self._cells])
        _, first, kind_of = np.unique(hashes, return_index=True, return_inverse=True)
        kept = first[kind_of[clusters]] == clusters
        return Tally(np.column_stack([kind_of[clusters[kept]], self._cells[kept]]), self._rows), kind_of


class Scorer:
    """Computes a task's scores from counts, which can be added up over workers and resampled.

    The counts have a row for each label of each target, with its correct, found and gold items. A last row counts
    whole answers.
    """

    def __init__(self, task: Task, items: Iterable[Iterable[Item]]) -> None:
        """`items` are the gold of each example. A label among them that training never saw counts, as a miss."""
        seen = {(len(item), item[-1]) for each in items for item in each}
        self._task = task
        self.labels = [
            sorted({*target.labels, *(label for size, label in seen if size == target.item_size)})
            for target in task.targets
        ]
        keys = [
            (target.item_size, label) for target, own in zip(task.targets, self.labels, strict=True) for label in own
        ]
        self._row_of = {key: row for row, key in enumerate(keys)}
        self._edges = list(pairwise(accumulate(map(len, self.labels), initial=0)))

    def tally(self, outcomes: Sequence[Outcome]) -> Tally:
        marks, last_row = [], len(self._row_of)
        for example, outcome in enumerate(outcomes):
            found, gold = outcome.found, outcome.gold
            for column, items in enumerate((found.keys() & gold, found, gold)):
                marks += [(example, 3 * self._row_of[len(item), item[-1]] + column) for item in items]
            marks += [(example, 3 * last_row + column) for column in ((0, 1, 2) if outcome.is_right else (1, 2))]
        return Tally(marks, last_row + 1)

    def by_target(self, counts: Array) -> list[Array]:
        return [counts[start:end] for start, end in self._edges]

    def scores(self, counts: Array) -> dict[str, float]:
        scores: dict[str, float] = {}
        for target, own in zip(self._task.targets, self.by_target(counts), strict=True):
            scores |= target.scores(own)
        if self._task.metric == SENTENCE_ACCURACY:
            scores[SENTENCE_ACCURACY] = precision_recall_f1(counts[-1])["recall"]
        return scores

    def score(self, counts: Array) -> float:
        """Return the score that picks the best weights."""
        return self.scores(counts)[self._task.metric]


def score_of(task: Task, outcomes: Sequence[Outcome]) -> float:
    """Return the score that picks the best weights."""
    scorer = Scorer(task, (each.gold for each in outcomes))
    return scorer.score(scorer.tally(outcomes).counts())


def all_scores(task: Task, outcomes: Sequence[Outcome], clusters: Array | None = None) -> dict[str, Any]:
    """Return a split's entry in metrics.json. Examples with the same number in `clusters` are resampled together."""
    scorer = Scorer(task, (each.gold for each in outcomes))
    tally = scorer.tally(outcomes)
    counts = tally.counts()
    details: dict[str, Any] = {}
    sample_sizes: dict[str, float] = {}
    unscored, by_target = [], outcomes_by_target(task.targets, outcomes)
    for target, labels, own, seen in zip(task.targets, scorer.labels, scorer.by_target(counts), by_target, strict=True):
        details |= target.details(labels, own, len(outcomes))
        sample_sizes |= _sample_sizes(target.scores(own), seen, own)
        unscored += [label for label, gold in zip(labels, own[:, 2], strict=True) if not gold]
    ranking, first = ranking_of(task.targets[0], outcomes), task.targets[0]
    if first.given_costs():
        details["cost"] = cost_scores(first, [(each.gold, each.found.keys(), each.plain) for each in by_target[0]])
    return {
        "examples": len(outcomes),
        **scorer.scores(counts),
        **(ranking.scores() if ranking else {}),
        "calibration_error": _calibration_error(outcomes),
        "intervals": _intervals(scorer, tally, clusters_or_rows(clusters, len(outcomes)), sample_sizes),
        **details,
        **({"unscored": unscored} if unscored else {}),
    }


def _intervals(scorer: Scorer, tally: Tally, clusters: Array, sample_sizes: Mapping[str, float]) -> dict[str, Any]:
    distinct, cluster_of = np.unique(clusters, return_inverse=True)
    counts, (kinds, kind_of) = tally.counts(), tally.by_kind(cluster_of)
    # A label that was missed every time must not drop out of the mean where none of its few examples is drawn.
    never_found = (counts[:, 0] == 0) & (counts[:, 2] >= _FEWEST_MISSES)

    def scores_of(drawn: Array) -> dict[str, float]:
        resampled = kinds.counts(drawn)
        scores = scorer.scores(resampled)
        lost = never_found & ~resampled.any(axis=1)
        if "macro_f1" in scores and lost.any():
            scores["macro_f1"] = scorer.scores(np.where(lost[:, None], counts, resampled))["macro_f1"]
        return scores

    sizes = {name: min(size, len(distinct)) for name, size in sample_sizes.items()}
    return bootstrap_intervals(scores_of, len(distinct), sizes, kind_of=kind_of)


def _calibration_error(outcomes: Sequence[Outcome]) -> float:
    bins = reliability(outcomes)
    gap = sum(size * abs(accuracy - confidence) for size, confidence, accuracy in bins)
    # Rounded, so that the framework and the export, whose scores differ in their last digits, give one figure.
    return round(gap / max(1, sum(size for size, _, _ in bins)), 4)


def scores_with_overlap(
    task: Task, outcomes: Sequence[Outcome], overlap: Array, clusters: Array | None = None
) -> dict[str, Any]:
    """Return the scores of all the examples, and beside them the scores without those that `overlap` marks."""
    scores = {**all_scores(task, outcomes, clusters), "overlap": int(overlap.sum())}
    if overlap.all():
        scores["without_overlap"] = {"examples": 0}
    elif overlap.any():
        new = [outcome for outcome, is_known in zip(outcomes, overlap, strict=True) if not is_known]
        scores["without_overlap"] = all_scores(task, new, None if clusters is None else clusters[~overlap])
    return scores


def _sample_sizes(names: Iterable[str], outcomes: Sequence[Outcome], counts: Array) -> dict[str, float]:
    """Return how many examples each score rests on. Macro F1 weighs rare labels more, so Kish's formula applies."""
    either = sum(bool(each.found or each.gold) for each in outcomes)
    by_label = counts.max(axis=1)[counts.any(axis=1)]
    by_ending = {
        "precision": sum(bool(each.found) for each in outcomes),
        "recall": sum(bool(each.gold) for each in outcomes),
        "f1": either,
        "macro_f1": min(either, len(by_label) ** 2 / (1 / by_label).sum()) if either else 0,  # after f1, so it wins
    }
    return {name: size for name in names for ending, size in by_ending.items() if name.endswith(ending)}


def reliability(outcomes: Sequence[Outcome]) -> list[tuple[int, float, float]]:
    """Bin the found items by score. Return each bin's size, its mean score and the fraction that is right."""
    pairs = [(score, item in each.gold) for each in outcomes for item, score in each.found.items()]
    scores, right = np.array(pairs, np.float64).reshape(-1, 2).T
    bins = np.ceil(scores * _CONFIDENCE_BINS).clip(1, _CONFIDENCE_BINS)
    members = (bins == each for each in np.unique(bins))
    return [(int(each.sum()), float(scores[each].mean()), float(right[each].mean())) for each in members]


def agreement(task: Task, scores: Mapping[str, Any], examples: Sequence[Any]) -> dict[str, Any]:
    """Return the entries that mark scores on a model's labels. Those do not say how often an answer is right."""
    if not (count := int(model_labelled(examples).sum())):
        return {}
    return {"agreement": scores[task.metric], "model_labelled": {"examples": count, "metric": task.metric}}


def f1_of_sets(found: Sequence[set[Item]], gold: Sequence[set[Item]]) -> float:
    """Return the F1 over all items, which for one class is the accuracy. Finding none of none is perfect."""
    counts = np.sum([(len(ours & theirs), len(ours), len(theirs)) for ours, theirs in zip(found, gold, strict=True)], 0)
    return precision_recall_f1(counts)["f1"] if counts.any() else 1.0
