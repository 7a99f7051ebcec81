import json

import numpy as np
import pytest
from scipy import special, stats

import recipes
from tests.labelled import blob_rows
from tests.tasks.builders import entity_task, table_task
from trainers import Predictor
from trainers.models.heads.pooled import SoftmaxHead
from trainers.tasks.scoring import Outcome, all_scores
from trainers.tasks.targets.classes import Classes
from trainers.tasks.targets.tags import Tags

TASK = table_task(Classes(["a", "b"]))


def fit_temperature(logits, labels):
    return SoftmaxHead(logits.shape[1]).calibrated(logits, labels).temperature


def outcomes(*groups):
    """Of so many answers with this score, so many are right."""
    return [
        Outcome({("a",): score}, {("a" if number < right else "b",)})
        for score, right, count in groups
        for number in range(count)
    ]


@pytest.mark.parametrize("temperature", [0.5, 1, 3])
def test_the_temperature_that_labels_were_drawn_at_is_found(temperature):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (20_000, 5))
    labels = (logits / temperature + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(logits, labels) == pytest.approx(temperature, rel=0.03)


def test_a_small_perfect_dev_set_does_not_ask_for_certainty_and_unknown_labels_say_nothing():
    logits, labels = np.array([[2.0, 0.0]] * 9), np.array([0] * 8 + [-1])
    assert special.expit(2 / fit_temperature(logits, labels)) == pytest.approx(9 / 10, abs=1e-3)


def test_calibration_error_is_the_mean_gap_between_score_and_accuracy():
    scores = all_scores(TASK, outcomes((0.95, 15, 30), (0.55, 7, 10)))
    assert scores["calibration_error"] == pytest.approx((30 * 0.45 + 10 * 0.15) / 40)


def test_the_interval_of_an_accuracy_is_the_binomial_one():
    interval = all_scores(TASK, outcomes((0.9, 800, 1000)))["intervals"]["accuracy"]
    assert interval == pytest.approx(np.array(stats.binom.interval(0.95, 1000, 0.8)) / 1000, abs=0.003)


def test_the_interval_of_an_f1_is_scipys_over_whole_texts():
    def f1(right, wrong, missed):
        return 2 * right.sum() / (2 * right.sum() + wrong.sum() + missed.sum())

    def spans(first, count):
        return {(start, start + 1, "PER") for start in range(first, first + count)}

    random = np.random.default_rng(0)
    counts = random.poisson([[3], [1], [1]], (3, 300)) * (random.random((3, 300)) < 0.5)
    texts = [
        Outcome(dict.fromkeys(spans(0, right) | spans(100, wrong), 0.9), spans(0, right) | spans(200, missed))
        for right, wrong, missed in counts.T.tolist()
    ]
    interval = all_scores(entity_task(Tags(["PER"])), texts)["intervals"]["f1"]
    theirs = stats.bootstrap(tuple(counts), f1, paired=True, method="percentile", rng=random).confidence_interval
    assert interval == pytest.approx(tuple(theirs), abs=0.005)


@pytest.mark.slow
def test_the_temperature_is_in_the_export_and_test_does_not_choose_it(tmp_path):
    settings = {"train": blob_rows(120), "backend": "torch", "max_steps": 15, "label_smoothing": 0}
    new = blob_rows(90, seed=1)
    fitted = recipes.tabular.run({**settings, "dev": new, "output_dir": tmp_path / "fitted"})
    plain = recipes.tabular.run({**settings, "test": new, "dev_fraction": 0, "output_dir": tmp_path / "plain"})
    temperature = fitted.metrics.train.temperature
    assert (abs(temperature - 1) > 0.2, plain.metrics.train.temperature) == (True, 1)
    rows = [each["cells"] for each in json.loads((tmp_path / "fitted/examples.json").read_text())["examples"]]
    warm, cold = (
        [[*each["scores"].values()] for each in Predictor.load(run.output_dir).predict(rows)] for run in (fitted, plain)
    )
    np.testing.assert_allclose(warm, special.softmax(np.log(cold) / temperature, axis=1), atol=1e-5)
    assert fitted.metrics.dev.calibration_error < plain.metrics.test.calibration_error


@pytest.mark.slow
def test_the_temperature_suits_whole_texts_and_not_their_windows(tiny_bert, tmp_path):
    random = np.random.default_rng(0)
    words = [
        random.choice(["oslo", "lima"], 10 * (1 + n % 4), p=[0.7 - 0.4 * (n % 2), 0.3 + 0.4 * (n % 2)])
        for n in range(120)
    ]
    texts = [{"text": f"{n} " + " ".join(each), "label": "ab"[n % 2]} for n, each in enumerate(words)]
    settings = {"model": tiny_bert, "max_length": 8, "max_steps": 30, "lr": 2e-3, "other_lr": 2e-2, "dropout": 0}
    run = recipes.text.run({**settings, "train": texts[:60], "dev": texts[60:], "output_dir": tmp_path})
    scores = [[*each["scores"].values()] for each in Predictor.load(run.output_dir).predict(texts[60:])]
    assert fit_temperature(np.log(scores), np.arange(60) % 2) == pytest.approx(1, abs=0.01)
