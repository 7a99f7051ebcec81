"""The scores of two classes over all thresholds, against scikit-learn."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score

from tests.tasks.builders import table_task
from trainers.tasks.scoring import Outcome, all_scores, ranking_of
from trainers.tasks.targets.classes import Classes, MultiLabel


def outcomes(gold, scores):
    return [Outcome({("a",): 1}, {("ab"[int(own)],)}, 1, each) for own, each in zip(gold, scores, strict=True)]


@pytest.mark.parametrize(("shift", "decimals", "positive"), [(-2, 6, 1), (-2, 1, 1), (0.1, 2, 1), (2, 2, 0)])
def test_the_scores_and_the_thresholds_are_those_of_the_rarer_class(shift, decimals, positive):
    random, target = np.random.default_rng(0), Classes(["a", "b"])
    second = (1 / (1 + np.exp(-random.normal(shift, 2, 600)))).round(decimals)
    gold, scores = random.random(600) < second, np.column_stack([1 - second, second])
    ours, is_positive, own = (
        all_scores(table_task(target), outcomes(gold, scores)),
        gold == positive,
        scores[:, positive],
    )
    assert ours["positive_class"] == "ab"[positive]
    assert ours["roc_auc"] == pytest.approx(roc_auc_score(is_positive, own))
    assert ours["average_precision"] == pytest.approx(average_precision_score(is_positive, own))
    for row in ranking_of(target, outcomes(gold, scores)).by_threshold():
        counts = confusion_matrix(is_positive, own > row["threshold"]).ravel().tolist()
        assert [row["false_alarms"], row["misses"], row["hits"]] == counts[1:]


@pytest.mark.parametrize(("target", "gold"), [(Classes(["a", "b"]), [1, 1]), (MultiLabel(["a", "b"]), [0, 1])])
def test_nothing_is_ranked_without_both_of_two_classes(target, gold):
    assert ranking_of(target, outcomes(gold, np.eye(2))) is None
