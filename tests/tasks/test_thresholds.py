import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import f1_score, precision_recall_curve

from trainers.models.heads.pooled import SigmoidHead
from trainers.tasks.thresholds import choose_thresholds


def drawn(rows, biases, seed=0):
    """Logits, and labels that come true at just their rates."""
    random = np.random.default_rng(seed)
    logits = random.normal(biases, 1.5, (rows, len(biases)))
    return logits, random.random(logits.shape) < expit(logits)


@pytest.mark.slow
def test_with_much_dev_data_each_label_gets_its_best_f1():
    logits, gold = drawn(200_000, [0, -2, -4])
    thresholds = choose_thresholds(expit(logits), gold)
    for scores, truth, threshold in zip(expit(logits).T, gold.T, thresholds, strict=True):
        precision, recall, _ = precision_recall_curve(truth, scores)
        best = (2 * precision * recall / (precision + recall + 1e-12)).max()
        assert f1_score(truth, scores >= threshold) == pytest.approx(best, abs=0.005)


def test_a_rare_label_is_shrunk_towards_the_threshold_that_an_absent_one_gets():
    logits, gold = drawn(5000, [-1] * 8)
    logits[:, :2], gold[:, :2] = -9, False
    logits[0, 1], gold[0, 1] = -4.45, True  # alone, it would ask for -4.5
    common, rare, *_ = logit(choose_thresholds(expit(logits), gold))
    assert -5 < common < 3 and common != pytest.approx(0)
    assert rare == pytest.approx(common + (-4.5 - common) / 11)


def test_a_perfect_dev_set_leaves_the_thresholds_at_a_half():
    gold = np.eye(3, dtype=bool)
    assert choose_thresholds(np.where(gold, 0.99, 0.01), gold).tolist() == pytest.approx([0.5] * 3)


@pytest.mark.parametrize("temperature", [0.5, 3])
def test_the_temperature_that_labels_were_drawn_at_is_found(temperature):
    logits, gold = drawn(20_000, [0, -2, -4])
    head = SigmoidHead(3).calibrated(logits * temperature, gold)
    assert head.temperature == pytest.approx(temperature, rel=0.03)
