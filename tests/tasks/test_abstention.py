import math
from contextlib import suppress

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_curve

from trainers.models.familiarity import Familiarity, Neighbours
from trainers.tasks.abstention import Abstention, OutOfReachError, coverage_table, examples_needed
from trainers.tasks.scoring import Outcome


def calibrated(count, random):
    """Answers that are right as often as they say, with a confidence that is even from 0.5 to 1."""
    confidences = random.uniform(0.5, 1, count)
    return confidences, random.random(count) < confidences


@pytest.mark.slow
@pytest.mark.parametrize("size", [100, 400, 3000])
def test_the_kept_answers_reach_the_target_on_new_data_most_of_the_time(size):
    random = np.random.default_rng(0)
    rules = []
    for _ in range(300):
        with suppress(OutOfReachError):
            rules.append(Abstention.fit(0.85, *calibrated(size, random), None, "dev"))
    precisions = np.array([(1 + rule.threshold) / 2 for rule in rules])
    assert len(precisions) > 200
    assert np.mean(precisions >= 0.85) > 0.75
    assert 0.85 < precisions.mean() < 0.85 + 1 / size**0.5


def test_the_margin_is_that_of_wilsons_interval():
    right = np.arange(80) >= 6
    rule = Abstention.fit(0.878, np.full(80, 0.9), right, None, "dev")
    assert rule.reachable == pytest.approx(binomtest(74, 80).proportion_ci(0.8, "wilson").low, abs=1e-4)
    with pytest.raises(OutOfReachError, match=r"0\.879 is out of reach\. The highest that dev can show is 0\.878"):
        Abstention.fit(0.879, np.full(80, 0.9), right, None, "dev")


def test_unfamiliar_answers_count_for_nothing():
    familiarity = np.where(np.arange(200) < 50, 0.01, 0.5)
    rule = Abstention.fit(0.95, np.full(200, 0.9), familiarity > 0.1, familiarity, "dev")
    assert (rule.coverage, rule.precision) == (0.75, 1)


def test_the_coverage_table_lies_on_scikit_learns_curve():
    confidences, right = calibrated(500, np.random.default_rng(1))
    confidences = confidences.round(2)  # with ties
    outcomes = [Outcome({("a",): c}, {("a" if r else "b",)}, c) for c, r in zip(confidences, right, strict=True)]
    precisions, _, thresholds = precision_recall_curve(right, confidences)
    table = coverage_table(outcomes)
    assert (len(table), table[0]["coverage"]) == (7, 1)
    for row in table:
        assert row["precision"] == pytest.approx(precisions[thresholds.tolist().index(row["threshold"])])
        assert row["coverage"] == np.mean(confidences >= row["threshold"])
    assert coverage_table([Outcome({}, {(0, 4, "LOC")})]) == []


@pytest.mark.parametrize(("by_angle", "metric", "factor"), [(True, "cosine", 2), (False, "sqeuclidean", 1)])
def test_familiarity_is_near_the_fraction_of_held_out_examples_that_lie_further(by_angle, metric, factor):
    references, held_out = np.random.default_rng(0).normal(size=(2, 600, 12))
    neighbours = Neighbours(references, by_angle)
    distances = neighbours.distances(held_out)
    np.testing.assert_allclose(distances, factor * cdist(held_out, references, metric).min(axis=1))
    familiarity = Familiarity.fit(neighbours, distances).of_vectors(held_out)
    np.testing.assert_allclose(np.quantile(familiarity, [0.05, 0.5]), [0.05, 0.5], atol=0.005)


def test_duplicates_of_training_examples_are_familiar_and_the_rest_is_not():
    neighbours = Neighbours(np.eye(3), by_angle=False)
    familiarity = Familiarity.fit(neighbours, np.zeros(50))
    assert familiarity.of_vectors(np.array([[1, 0, 0], [1, 1, 0]])).round(2).tolist() == [1, 0]


@pytest.mark.parametrize(("target", "right_in_20"), [(0.9, 19), (0.8, 17), (0.95, 20)])
def test_the_examples_needed_are_where_scipys_wilson_bound_reaches_the_target(target, right_in_20):
    """Half of the answers are sure, and the others are all wrong."""
    confidences, right = np.repeat([0.9, 0.1], 20), np.arange(40) < right_in_20
    kept = examples_needed(target, confidences, right) * 0.95 / 2

    def bound(count):
        return binomtest(round(count * right_in_20 / 20), count).proportion_ci(0.8, "wilson").low

    assert bound(20 * math.ceil(kept / 20)) >= target > bound(20 * math.floor(kept / 20))


def test_no_number_of_examples_shows_a_precision_that_the_model_lacks():
    assert examples_needed(0.9, np.full(10, 0.5), np.arange(10) < 9) is None
