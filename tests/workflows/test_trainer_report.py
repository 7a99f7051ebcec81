"""The intervals and the report of a model of the user's own."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import confusion_matrix

from trainers import Trainer

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
FEATURES = RANDOM.normal(size=(400, 3)).astype(np.float32)
LABELS = (FEATURES + RANDOM.normal(size=(400, 3))).argmax(axis=1)
ROWS = list(zip(FEATURES, LABELS, strict=True))


def fitted(folder, **arguments):
    torch.manual_seed(0)
    model, settings = torch.nn.Linear(3, 3), {"lr": 0.1, "epochs": 2, "export": "none", "output_dir": folder}
    result = Trainer(model, settings, **arguments).fit(ROWS, dev=ROWS)
    return result.metrics.dev, model(torch.tensor(FEATURES)).argmax(dim=1).numpy()


def test_the_interval_is_the_binomials_and_the_matrix_scikit_learns(page, tmp_path):
    dev, found = fitted(tmp_path)
    interval = stats.binomtest(int((found == LABELS).sum()), len(ROWS)).proportion_ci(method="wilson")
    assert dev.intervals.accuracy == pytest.approx(list(interval), abs=0.012)
    page.set_content((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert f"{dev.accuracy:.4f}{dev.intervals.accuracy[0]:.3f} to" in page.locator(".headline").text_content()
    _, *rows = page.locator(".matrix").evaluate("t => [...t.rows].map(r => [...r.cells].map(c => +c.textContent))")
    assert [row[1:] for row in rows] == confusion_matrix(LABELS, found).tolist()
    indices = list(map(int, page.locator(".mistakes .place").all_text_contents()))
    assert len(indices) == 30 and (found != LABELS)[indices].all()


def test_a_score_that_cannot_be_resampled_keeps_working_and_gets_no_interval(tmp_path, capsys):
    calls = []

    def score(labels, logits):
        calls.append(np.array(labels))
        print("scoring")
        found = np.argmax(logits, axis=1)
        return {"accuracy": np.mean(found == labels), "by_position": np.mean(found == LABELS)}

    dev, _ = fitted(tmp_path, score=score)
    assert list(dev.intervals) == ["accuracy"] and dev.by_position == dev.accuracy
    assert np.array_equal(calls[-1], LABELS)
    assert capsys.readouterr().out.count("scoring") == 4  # the trial run, two epochs, and the end
    assert "By_position" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_resample_that_the_score_refuses_is_passed_over(tmp_path):
    def score(labels, logits):
        if sum(label == 0 for label in labels) < (LABELS == 0).sum():
            raise ValueError("too few")
        return {"zeros": sum(label == 0 for label in labels)}

    dev, _ = fitted(tmp_path, score=score)
    assert dev.zeros <= dev.intervals.zeros[0] < dev.intervals.zeros[1]
