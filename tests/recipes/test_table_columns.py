"""Each kind of column, by a label that only it gives."""

import json
from datetime import datetime, timedelta

import numpy as np
import pytest

import recipes
from tests.support import cli
from tests.tables import with_telling_gaps
from trainers import Predictor
from trainers.config.reading import TableOptions
from trainers.data import tabular

ENGLISH = (
    "the order my was it a parcel shop came today very from box price and week",
    "broken late refund",
    "love great",
)
CHINESE = ("这 个 商品 快递 今天 包装 我 的 店家 收到 了 东西 感觉 价格", "太差 退货 失望", "满意 好用 推荐")
BRIEFLY = {"epochs": 20, "dev_fraction": 0}


def accuracy(rows, folder, **settings):
    """Train on four fifths of the rows, and return the export's accuracy on the last."""
    cut = len(rows) * 4 // 5
    recipes.tabular.run({"train": rows[:cut], "output_dir": folder, **BRIEFLY, **settings})
    return Predictor.load(folder).evaluate(rows[cut:])["accuracy"]


def with_noise(rows):
    random = np.random.default_rng(1)
    return [{"amount": random.normal(), "shop": "abc"[random.integers(3)], **row} for row in rows]


@pytest.mark.slow
@pytest.mark.parametrize(("words", "space"), [(ENGLISH, " "), (CHINESE, "")])
def test_a_label_that_depends_only_on_free_text(tmp_path, words, space):
    random, rows = np.random.default_rng(0), []
    for at in range(400):
        sentence = [*random.choice(words[0].split(), 7), random.choice(words[1 + at % 2].split())]
        rows.append({"comment": space.join(random.permutation(sentence)), "label": at % 2})
    assert accuracy(with_noise(rows), tmp_path) >= 0.95


@pytest.mark.slow
def test_a_label_that_depends_only_on_the_weekday(tmp_path):
    minutes = np.random.default_rng(0).integers(3 * 365 * 24 * 60, size=500).tolist()
    moments = [datetime(2021, 1, 1) + timedelta(minutes=each) for each in minutes]
    rows = [{"placed": f"{each:%m/%d/%Y %I:%M %p}", "label": f"{each:%a}" in ("Mon", "Wed", "Sat")} for each in moments]
    assert accuracy(with_noise(rows), tmp_path) >= 0.95


@pytest.mark.slow
def test_a_label_that_depends_only_on_a_number_being_missing(tmp_path):
    assert accuracy(with_telling_gaps(400), tmp_path, allow_leaks=True) >= 0.95


@pytest.mark.slow
def test_a_column_with_very_many_categories_is_hashed_and_learnt(tmp_path):
    random = np.random.default_rng(0)
    once = [{"shop": f"small {at}", "label": "no"} for at in range(10_100)]
    often = [{"shop": f"large {at}", "label": ("no", "yes")[at % 2]} for at in random.integers(200, size=4000).tolist()]
    recipes.tabular.run({"train": once + often, "epochs": 3, "output_dir": tmp_path})
    assert Predictor.load(tmp_path).evaluate(often)["accuracy"] >= 0.95


@pytest.mark.slow
def test_an_outlier_is_named_and_leaves_the_other_answers_as_they_were(tmp_path):
    numbers = np.random.default_rng(0).normal(size=(300, 2)).round(3).tolist()
    clean = [{"a": a, "b": b, "label": a + 0.3 * b > 0} for a, b in numbers]
    answers = []
    for name, first in {"clean": max(numbers)[0] + 0.1, "slip": 99999999}.items():
        path = tmp_path / f"{name}.jsonl"
        path.write_text("\n".join(map(json.dumps, [*clean[:4], {"a": first, "b": 0, "label": True}, *clean[4:]])))
        said = cli("tabular", "--train", path, "--epochs", 20, "--dev-fraction", 0, "--output-dir", tmp_path / name).err
        assert ("Outliers in 'a', such as '99999999'" in said and "(line 5)" in said) == (name == "slip")
        answers.append([answer["label"] for answer in Predictor.load(tmp_path / name).predict(clean)])
    assert answers[0] == answers[1]


@pytest.mark.slow
def test_heavy_tails_are_no_outliers(real_data):
    for name in ("spambase", "adult"):
        assert "Outliers" not in str(tabular.read(real_data / name / "train.csv", TableOptions()).notes)


@pytest.mark.parametrize(
    ("cell", "options", "kind"),
    [
        (lambda at: f"parcel {at} came late", {}, "text"),
        (lambda at: f"parcel {at} came late", {"categorical_columns": "c"}, "categorical"),
        (lambda at: f"parcel {at} came late", {"skipped_rules": ("feature kinds",)}, None),
        (lambda at: f"Some college, year {at % 25}", {}, "categorical"),
        (lambda at: f"Ann Lee{at}", {}, None),
        (lambda at: f"Ann Lee{at}", {"text_columns": "c"}, "text"),
    ],
)
def test_free_text_is_told_from_categories_and_ids(cell, options, kind):
    rows = [{"x": at % 7, "c": cell(at), "label": "ab"[at % 2]} for at in range(100)]
    features = tabular.read(rows, TableOptions(**options)).columns.features
    assert next((name for name, columns in features.items() if "c" in columns), None) == kind
