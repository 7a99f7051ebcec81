"""Before a table is split: a leak stops the run, and a score that falls over time is taken from the latest rows."""

from datetime import date, timedelta

import numpy as np
import pytest

from recipes import tabular
from tests.labelled import read_csv
from trainers.utils.errors import InputError
from trainers.workflows.settings import hold_out


def table(count=900, seed=0, turn=0.0, bias=0.0):
    """A row every other day. The boundary between the classes turns by the angle `turn` over all the rows."""
    random, angles = np.random.default_rng(seed), np.linspace(0, turn, count)
    x, y = random.normal(size=(2, count)).round(4)
    labels = 4 * (np.cos(angles) * x + np.sin(angles) * y) + random.logistic(size=count) > bias
    return [
        {"day": str(date(2022, 1, 1) + timedelta(2 * at)), "x": x[at], "y": y[at], "label": "ny"[int(labels[at])]}
        for at in range(count)
    ]


def split(**settings):
    config = tabular.Config.of(settings)
    return hold_out(tabular.read(config), config)


LEAKS = {
    "category": lambda label, at: {"y": "closed", "n": "open"}[label if at % 200 else "n"],
    "missing number": lambda label, at: 10 + at % 97 if label == "y" else None,
    "threshold": lambda label, at: (at % 83 + 83 * (label == "y")) / 7,
    "date": lambda label, at: str(date(2024, 1, 1) + timedelta(at % 50)) if label == "y" else None,
}


def leaking(rows, leak=LEAKS["category"], name="status"):
    return [{name: leak(row["label"], at)} | row for at, row in enumerate(rows)]


@pytest.mark.parametrize("kind", LEAKS)
def test_a_leak_stops_the_run_before_it_has_a_folder(tmp_path, kind):
    with pytest.raises(InputError, match=r"'status' gives the label away.*--drop-columns 'status'.*--allow-leaks"):
        tabular.run({"train": leaking(table(), LEAKS[kind]), "output_dir": tmp_path / "run"})
    assert not list(tmp_path.iterdir())


def test_either_flag_lets_the_run_go_on():
    rows = leaking(table())
    assert split(train=rows, allow_leaks=True).train.columns.categorical == ("status",)
    assert split(train=rows, drop_columns="status").train.columns.categorical == ()


def test_where_one_class_has_nearly_all_rows_only_a_leak_stops_the_run():
    rows = table(4000, bias=11)
    assert 10 < sum(row["label"] == "y" for row in rows) < 40
    assert split(train=rows, time_column="none").holds_out
    with pytest.raises(InputError, match="'status' gives the label away"):
        split(train=leaking(rows, LEAKS["missing number"]))


def test_a_table_is_easy_and_has_no_leak_if_the_other_columns_do_as_well_or_there_are_none():
    rows = [row | {"label": "ny"[int(row["x"] + row["y"] > 0)]} for row in table() if abs(row["x"] + row["y"]) > 0.5]
    assert split(train=leaking(rows)).holds_out
    assert split(train=leaking(table()), drop_columns=["x", "y", "day"]).holds_out


def test_free_text_may_be_all_that_the_label_depends_on():
    rows = leaking(table(), lambda label, at: f"ticket {at} was {'refunded' if label == 'y' else 'kept'} today")
    assert split(train=rows).train.columns.texts == ("status",)


def test_names_in_a_file_that_is_sorted_by_label_are_no_leak():
    rows = leaking(sorted(table(), key=lambda row: row["label"]), lambda label, at: f"n{at}")
    assert split(train=rows, categorical_columns="status").holds_out


@pytest.mark.parametrize("name", ["penguins/penguins.csv", "iris/iris.data"])
def test_easy_real_tables_pass(real_data, name):
    assert split(train=real_data / name).holds_out


@pytest.mark.parametrize("step", [1, -1])
def test_a_score_that_falls_is_taken_from_the_latest_rows_and_none_is_lost(capsys, step):
    splits = split(train=table(turn=4)[::step])
    assert "The score falls over time" in capsys.readouterr().err
    assert (splits.time_column, splits.folds, len(splits.train.examples)) == ("day", 1, 900)
    assert [each.tolist() for each in splits.fold(0)] == list(map(sorted, np.split(np.arange(900)[::step], [720])))


def test_without_a_fall_or_with_the_flag_the_split_is_random(capsys):
    assert not any(split(train=table(seed=seed)).time_column for seed in range(5))
    assert not split(train=table(turn=4), time_column="none").time_column
    assert "falls" not in capsys.readouterr().err


def test_a_date_that_does_not_order_the_rows_is_only_suggested(capsys):
    rows = np.random.default_rng(0).permutation(table(turn=4)).tolist()
    assert not split(train=rows).time_column
    assert "give --time-column 'day'" in capsys.readouterr().err


def test_named_groups_that_span_all_the_time_still_give_a_score(capsys):
    rows = [row | {"shop": at % 60} for at, row in enumerate(table(turn=4))]
    assert len(split(train=rows, group_column="shop").in_folds()) == 900
    assert "give --time-column 'day'" in capsys.readouterr().err


@pytest.mark.slow
def test_the_headline_is_the_later_score_and_the_run_resumes(tmp_path):
    rows = table(1100, turn=5)
    settings = {"train": rows[:900], "test": rows[900:], "export": "none", "output_dir": tmp_path / "later"}
    later = tabular.run(settings).metrics
    random = tabular.run({**settings, "time_column": "none", "output_dir": tmp_path / "random"}).metrics
    assert (later.dev.time_column, later.dev.examples, later.dev.overlap) == ("day", 180, 0)
    low, high = later.test.intervals.accuracy
    assert later.dev.intervals.accuracy[1] > low and later.dev.accuracy < high < random.dev.intervals.accuracy[0]
    assert tabular.run({**settings, "resume": True}).metrics == later


@pytest.mark.slow
def test_a_class_that_a_fold_could_not_know_is_no_wrong_label(tmp_path):
    rows = [row | {"label": "new"} if at > 500 and at % 3 == 0 else row for at, row in enumerate(table(600))]
    tabular.run({"train": rows, "time_column": "day", "folds": 2, "export": "none", "output_dir": tmp_path})
    doubted = {row["label"] for row in read_csv(tmp_path / "suspects.csv")}
    assert doubted == {"n", "y"}


@pytest.mark.slow
def test_a_run_that_has_begun_is_not_stopped_for_a_leak(tmp_path):
    settings = {"train": leaking(table(200)), "dev_fraction": 0.3, "export": "none", "output_dir": tmp_path}
    first = tabular.run({**settings, "allow_leaks": True})
    assert tabular.run({**settings, "resume": True}).metrics == first.metrics
