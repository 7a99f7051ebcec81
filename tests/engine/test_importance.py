import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.inspection import permutation_importance

import recipes
from trainers import Predictor

pytestmark = pytest.mark.slow


def table(count, seed):
    random = np.random.default_rng(seed)
    numbers, colours = random.normal(size=(count, 3)), random.choice(["red", "green", "blue"], count)
    labels = numbers[:, 0] + 0.5 * numbers[:, 1] + (colours == "red") > 0.3
    return [
        {"strong": a, "<b>weak": b, "items": c, "colour": str(colour), "label": "ny"[int(label)]}
        for (a, b, c), colour, label in zip(numbers.tolist(), colours, labels, strict=True)
    ]


def test_importance_is_scikit_learns_by_original_column(tmp_path):
    class Exported(BaseEstimator):
        def fit(self, rows, labels): ...

        def score(self, rows, labels):
            return np.mean([answer["label"] for answer in predictor.predict(rows.tolist())] == labels)

    dev = table(600, 1)
    result = recipes.tabular.run({"train": table(400, 0), "dev": dev, "epochs": 10, "output_dir": tmp_path})
    predictor, cells = Predictor.load(tmp_path), np.array([list(row.values()) for row in dev], object)
    theirs = permutation_importance(Exported(), cells[:, :-1], cells[:, -1], random_state=0).importances_mean
    ours = result.metrics.dev.importance
    assert ours == pytest.approx(dict(zip(dev[0], theirs, strict=False)), abs=0.03)
    assert (next(iter(ours)), list(ours)[-1], result.metrics.dev.likely_leaks) == ("strong", "items", {})
    assert "&lt;b&gt;weak" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "leak",
    [
        lambda label, at: {"y": "closed", "n": "open"}[label if at % 50 else "n"],
        lambda label, at: 10 + at if label == "y" else None,
        lambda label, at: f"ticket {at} was {'refunded' if label == 'y' else 'kept'} today",
    ],
)
@pytest.mark.parametrize("several", [False, True])
def test_a_column_that_gives_the_label_away_is_named(tmp_path, capsys, leak, several):
    rows = [row | {"status": leak(row["label"], at)} for at, row in enumerate(table(500, 0))]
    rows = [row | {"label": [row["label"], "any"]} for row in rows] if several else rows
    settings = {"label_column": "label", "dev_fraction": 0.3, "epochs": 8, "export": "none", "allow_leaks": True}
    result = recipes.tabular.run({"train": rows, **settings, "output_dir": tmp_path})
    assert list(result.metrics.dev.likely_leaks) == ["status"]
    assert "The column 'status' is a likely leak" in capsys.readouterr().err
    assert "is a likely leak" in (tmp_path / "report.html").read_text()
