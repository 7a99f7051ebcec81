"""Intervals against the exact binomial one, and their coverage by simulation."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from tests.tasks.builders import entity_task, table_task
from trainers.tasks import scoring
from trainers.tasks.intervals import bootstrap_intervals
from trainers.tasks.scoring import Outcome, Scorer, all_scores
from trainers.tasks.targets.classes import Classes
from trainers.tasks.targets.tags import Tags


def classified(found, gold):
    return [Outcome({(str(ours),): 0.9}, {(str(theirs),)}) for ours, theirs in zip(found, gold, strict=True)]


def accuracy_interval(right, count):
    outcomes = classified([0] * right + [1] * (count - right), [0] * count)
    return all_scores(table_task(Classes(["0", "1"])), outcomes)["intervals"]["accuracy"]


def coverage(task, draw, count, monkeypatch):
    """How often each interval holds the score of a very large set."""
    monkeypatch.setattr(scoring, "bootstrap_intervals", partial(bootstrap_intervals, resamples=200))
    scorer = Scorer(task, [])
    true = scorer.scores(scorer.tally(draw(50_000)).counts())
    intervals = [all_scores(task, draw(count))["intervals"] for _ in range(100)]
    return {
        name: np.mean([each[name][0] <= value <= each[name][1] for each in intervals]) for name, value in true.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize(("right", "count"), [(34, 34), (33, 34), (0, 12), (5, 5), (1, 1), (20, 40), (300, 300)])
def test_an_accuracy_has_nearly_the_exact_interval(right, count):
    assert accuracy_interval(right, count) == pytest.approx(
        list(stats.binomtest(right, count).proportion_ci()), abs=0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize("count", [5, 34])
def test_the_coverage_of_an_accuracy_holds_at_every_true_value(count):
    low, high = np.array([accuracy_interval(right, count) for right in range(count + 1)]).T
    for true in np.linspace(0.005, 0.995, 100):
        assert stats.binom.pmf(np.arange(count + 1), count, true)[(low <= true) & (true <= high)].sum() > 0.94


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classes", "skew", "accuracy", "count"), [(2, 0, 0.98, 34), (2, 4, 0.95, 50), (10, 1.5, 0.9, 60)]
)
def test_the_coverage_for_classes(classes, skew, accuracy, count, monkeypatch):
    random, weights = np.random.default_rng(0), 1 / np.arange(1, classes + 1) ** skew

    def draw(size):
        gold = random.choice(classes, size, p=weights / weights.sum())
        wrong = (gold + random.integers(1, classes, size)) % classes
        return classified(np.where(random.random(size) < accuracy, gold, wrong), gold)

    task = table_task(Classes(list(map(str, range(classes)))))
    assert min(coverage(task, draw, count, monkeypatch).values()) >= 0.92


@pytest.mark.slow
@pytest.mark.parametrize(("with_entities", "recall", "count"), [(0.05, 0.9, 200), (1.0, 0.97, 12), (0.5, 0.6, 40)])
def test_the_coverage_for_entities_that_are_rare_and_missed_together(with_entities, recall, count, monkeypatch):
    random = np.random.default_rng(0)

    def text():
        gold = {(at, at + 1, "PER") for at in range((1 + random.poisson(1)) * (random.random() < with_entities))}
        found = gold if random.random() < recall else {(99, 100, "PER")} if gold else set()
        return Outcome(dict.fromkeys(found, 0.9), gold)

    task = entity_task(Tags(["PER"]))
    assert min(coverage(task, lambda size: [text() for _ in range(size)], count, monkeypatch).values()) >= 0.92


@pytest.mark.parametrize("copies", [1, 3])
def test_a_large_set_has_the_binomial_interval_of_its_clusters(copies):
    outcomes = classified([0] * 2400 + [1] * 600, [0] * 3000) * copies
    scores = all_scores(table_task(Classes(["0", "1"])), outcomes, np.tile(np.arange(3000), copies))
    assert scores["intervals"]["accuracy"] == pytest.approx(
        list(stats.binomtest(2400, 3000).proportion_ci()), abs=0.002
    )
