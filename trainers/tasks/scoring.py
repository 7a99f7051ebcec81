"""Scores from what was found in each example, and what should have been."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from trainers.data.groups import or_single
from trainers.data.report import shown
from trainers.tasks.intervals import bootstrap_intervals
from trainers.tasks.running import answers_of
from trainers.tasks.task import Answer, Encoded, Item, Task
from trainers.utils.arrays import Array, Arrays

_CONFIDENCE_BINS = 15
_FEWEST_MISSES = 3  # fewer may be bad luck


class Outcome(NamedTuple):
    found: Mapping[Item, float]  # with the model's score
    gold: set[Item]
    confidence: float | None = None  # in the whole answer


def predict_outcomes(
    task: Task, examples: Sequence[Any], encoded: Sequence[Encoded], model: Callable[[Arrays], Arrays]
) -> list[Outcome]:
    return outcomes_of(task, examples, answers_of(task, encoded, model))


def outcomes_of(task: Task, examples: Sequence[Any], answers: Iterable[Answer]) -> list[Outcome]:
    pairs = zip(examples, answers, strict=True)
    return [Outcome(found_in(task, each, answer), task.gold(each), task.confidence(answer)) for each, answer in pairs]


def found_in(task: Any, example: Any, answer: Answer) -> dict[Item, float]:
    """What counts in a score: with `--partial`, only the types that the example's file marks."""
    found, types = task.found(answer), getattr(example, "types", None)
    return found if types is None else {item: score for item, score in found.items() if item[-1] in types}


def score_of(task: Task, outcomes: Sequence[Outcome]) -> float:
    """The one that picks the best weights."""
    return task.scores(Tally(all_labels(task, (each.gold for each in outcomes)), outcomes).counts())[task.metric]


def all_labels(task: Task, gold: Iterable[set[Item]]) -> list[str]:
    """A label that training never saw still counts, as a miss."""
    return sorted({*task.labels, *(item[-1] for items in gold for item in items)})


class Tally:
    """Each label's correct, found and gold items."""

    def __init__(self, labels: Sequence[str], outcomes: Sequence[Outcome]) -> None:
        row_of = {label: row for row, label in enumerate(labels)}
        marks = [
            (example, 3 * row_of[item[-1]] + column)
            for example, (found, gold, _) in enumerate(outcomes)
            for column, items in enumerate((found.keys() & gold, found, gold))
            for item in items
        ]
        self.labels, self._rows = labels, len(labels)
        self._examples, self._cells = np.array(marks, np.int64).reshape(-1, 2).T

    def counts(self, repeats: Array | None = None) -> Array:
        """`[labels, 3]`, with each example counted as often as `repeats` says."""
        weights = None if repeats is None else repeats[self._examples]
        return np.bincount(self._cells, weights, 3 * self._rows).astype(np.int64).reshape(-1, 3)


def all_scores(task: Task, outcomes: Sequence[Outcome], clusters: Array | None = None) -> dict[str, Any]:
    """A split's entry in metrics.json. The examples with the same number in `clusters` are resampled together."""
    labels = all_labels(task, (outcome.gold for outcome in outcomes))
    tally, count = Tally(labels, outcomes), len(outcomes)
    bins, counts = reliability(outcomes), tally.counts()
    distinct, cluster_of = np.unique(or_single(clusters, count), return_inverse=True)

    # A label that was missed every time must not drop out of the mean where none of its few examples is drawn.
    never_found = (counts[:, 0] == 0) & (counts[:, 2] >= _FEWEST_MISSES)

    def scores_of(drawn: Array) -> dict[str, float]:
        resampled = tally.counts(np.bincount(drawn, minlength=len(distinct))[cluster_of])
        scores = task.scores(resampled)
        lost = never_found & ~resampled.any(axis=1)
        if "macro_f1" in scores and lost.any():
            scores["macro_f1"] = task.scores(np.where(lost[:, None], counts, resampled))["macro_f1"]
        return scores

    sizes = {name: min(size, len(distinct)) for name, size in _sample_sizes(outcomes, counts).items()}
    intervals = bootstrap_intervals(scores_of, len(distinct), sizes)
    gap = sum(size * abs(accuracy - confidence) for size, confidence, accuracy in bins)
    # Rounded, so that the framework and the export, whose scores differ in their last digits, give one figure.
    calibration = {"calibration_error": round(gap / max(1, sum(size for size, _, _ in bins)), 4)}
    scores = {"examples": count, **task.scores(counts), **calibration, "intervals": intervals}
    scores |= task.details(labels, counts)
    if outcomes[0].confidence is not None:  # an entity has no answer that fits every example
        scores["baseline"] = _baseline(task, labels, counts, count)
    unscored = [label for label, gold in zip(labels, counts[:, 2], strict=True) if not gold]
    return scores | ({"unscored": unscored} if unscored else {})


def scores_with_overlap(
    task: Task, outcomes: Sequence[Outcome], overlap: Array, clusters: Array | None = None
) -> dict[str, Any]:
    """The scores of all the examples, and beside them those without the ones that the mask `overlap` marks."""
    scores = {**all_scores(task, outcomes, clusters), "overlap": int(overlap.sum())}
    if overlap.all():
        scores["without_overlap"] = {"examples": 0}
    elif overlap.any():
        new = [outcome for outcome, is_known in zip(outcomes, overlap, strict=True) if not is_known]
        scores["without_overlap"] = all_scores(task, new, None if clusters is None else clusters[~overlap])
    return scores


def _baseline(task: Task, labels: Sequence[str], counts: Array, examples: int) -> dict[str, Any]:
    """The scores of always answering the commonest label."""
    commonest, guessed = int(counts[:, 2].argmax()), counts * [0, 0, 1]
    guessed[commonest, :2] = counts[commonest, 2], examples
    return {"label": labels[commonest], **task.scores(guessed)}


def _sample_sizes(outcomes: Sequence[Outcome], counts: Array) -> dict[str, float]:
    """How many examples each score rests on. Macro F1 weighs those of rare labels more, so Kish's formula applies."""
    either = sum(bool(found or gold) for found, gold, _ in outcomes)
    by_label = counts.max(axis=1)[counts.any(axis=1)]
    return {
        "precision": sum(bool(each.found) for each in outcomes),
        "recall": sum(bool(each.gold) for each in outcomes),
        "f1": either,
        "micro_f1": either,
        "macro_f1": min(either, len(by_label) ** 2 / (1 / by_label).sum()) if either else 0,
    }


def reliability(outcomes: Sequence[Outcome]) -> list[tuple[int, float, float]]:
    """The found items in even bins of their scores: how many, their mean score and the fraction that is right."""
    pairs = [(score, item in gold) for found, gold, _ in outcomes for item, score in found.items()]
    scores, right = np.array(pairs, np.float64).reshape(-1, 2).T
    bins = np.ceil(scores * _CONFIDENCE_BINS).clip(1, _CONFIDENCE_BINS)
    members = (bins == each for each in np.unique(bins))
    return [(int(each.sum()), float(scores[each].mean()), float(right[each].mean())) for each in members]


def precision_recall_f1(counts: Array) -> dict[str, float]:
    correct, found, gold = counts.tolist()
    return {
        "precision": correct / max(1, found),
        "recall": correct / max(1, gold),
        "f1": 2 * correct / max(1, found + gold),
    }


def per_label(labels: Sequence[str], counts: Array, gold_name: str) -> dict[str, dict[str, float]]:
    """The scores of each label that was found or is in the gold."""
    return {
        label: {**precision_recall_f1(row), gold_name: int(row[2])}
        for label, row in zip(labels, counts, strict=True)
        if row.any()
    }


def headline(scores: dict[str, Any]) -> str:
    def described(name: str, value: float) -> str:
        interval = scores.get("intervals", {}).get(name)
        return f"{name} {value:.4f}" + (f" ({interval[0]:.3f} to {interval[1]:.3f})" if interval else "")

    counts = [f"{value:,} {name}" for name, value in scores.items() if isinstance(value, int) and name != "overlap"]
    line = ", ".join(counts + [described(name, value) for name, value in scores.items() if isinstance(value, float)])
    if baseline := scores.get("baseline"):
        line += f"; always answering {shown(baseline['label'])}: {headline(baseline)}"
    if new := scores.get("without_overlap"):
        line += f"\n  without the {scores['overlap']:,} that the model learnt from: {headline(new)}"
    return line


def f1_of_sets(found: Sequence[set[Item]], gold: Sequence[set[Item]]) -> float:
    """F1 over all items, which for one label an example is the accuracy. Finding none of none is perfect."""
    counts = np.sum([(len(ours & theirs), len(ours), len(theirs)) for ours, theirs in zip(found, gold, strict=True)], 0)
    return precision_recall_f1(counts)["f1"] if counts.any() else 1.0
