"""--time-column and --weight-column: how they are read, and what is held out by time."""

from datetime import date, datetime, timedelta

import numpy as np
import pytest

from recipes import ner, tabular, text
from trainers.data.provenance import drawn_by_weight, label_weights
from trainers.data.times_and_weights import times_of
from trainers.utils.errors import InputError
from trainers.workflows.settings import hold_out
from trainers.workflows.summary import summarize


def table(count=400, **columns):
    """Rows in a random order, in which `at` counts the time."""
    random = np.random.default_rng(0)
    rows = [{"x": round(random.random(), 9), "label": "ab"[random.integers(2)]} for _ in range(count)]
    rows = [row | {name: value(at) for name, value in columns.items()} for at, row in enumerate(rows)]
    return [rows[at] for at in random.permutation(count)]


def day(at):
    return date(2023, 12, 1) + timedelta(at)


def split(recipe=tabular, **settings):
    config = recipe.Config.of(settings)
    return hold_out(recipe.read(config), config)


def column(rows, name, examples):
    return [rows[each.origin.line - 1][name] for each in examples]


@pytest.mark.parametrize(
    "written",
    [str, lambda at: f"{at - 99.5}", lambda at: f"{day(at)}", lambda at: f"{day(at):%m/%d/%Y}"],
    ids=["whole", "negative", "iso", "mdy"],
)
def test_the_latest_rows_are_dev_and_equal_times_stay_together(written):
    rows = table(when=lambda at: written(at // 7), at=lambda at: at)
    splits = split(train=rows, time_column="when", drop_columns="at")
    assert sorted(column(rows, "at", splits.by_name["dev"].examples)) == list(range(357, 400))
    assert len(splits.train.examples) == 357 and not splits.folds and not splits.overlap("dev").any()
    assert "when" in splits.train.examples[0].cells
    assert "dev has the latest examples by 'when', from " in summarize(splits)


def test_times_with_zones_are_ordered_by_their_instant():
    cells = ["2024-03-01T23:30:00-03:30", "2024-03-02T09:00:00+08:00", "2024-03-02T02:00:00+00:00"]
    rows = table(30, when=lambda at: cells[at % 3])
    examples = split(train=rows, time_column="when", drop_columns="when", folds=2).train.examples
    assert times_of(examples).tolist() == [datetime.fromisoformat(row["when"]).timestamp() for row in rows]
    assert list(examples[0].cells) == ["x"]


def test_each_fold_learns_from_all_that_is_earlier_and_from_nothing_else():
    rows = table(when=lambda at: at // 4, label=lambda at: "new" if at > 250 and at % 5 == 0 else "ab"[at % 2])
    splits = split(train=rows, time_column="when", folds=3)
    times = np.array([row["when"] for row in rows])
    assert splits.folds_look_forward and len(splits.train.examples) == 400 and not splits.overlap_of_folds()
    for number, start in enumerate((25, 50, 75)):
        earlier, held_out = splits.fold(number)
        assert earlier.tolist() == np.flatnonzero(times < start).tolist()
        assert held_out.tolist() == np.flatnonzero((times >= start) & (times < start + 25)).tolist()
    unknown = splits.in_folds()[splits.with_new_labels()]
    assert unknown.tolist() == [at for at, row in enumerate(rows) if row["label"] == "new" and row["when"] < 75]


def test_a_group_that_began_earlier_is_neither_scored_nor_learnt_after_the_cut(capsys):
    rows = table(when=lambda at: at, user_id=lambda at: f"u{(at + 3) // 8}")
    splits = split(train=rows, time_column="when")
    train, dev = (column(rows, "when", each.examples) for each in splits.by_name.values())
    assert (sorted(train), sorted(dev)) == (list(range(360)), list(range(365, 400)))
    assert "5 later examples are not scored" in capsys.readouterr().err


def test_groups_that_return_all_the_time_are_scored_and_counted_as_overlap_unless_they_are_named():
    rows = table(when=lambda at: at, user_id=lambda at: f"u{at % 50}")
    splits = split(train=rows, time_column="when")
    assert splits.overlap("dev").sum() == len(splits.by_name["dev"].examples) == 40
    assert "40 of those have the user_id of an earlier example" in summarize(splits)
    with pytest.raises(InputError, match="repeat an input or a group of earlier ones"):
        split(train=rows, time_column="when", group_column="user_id")


def test_a_class_that_only_dev_has_is_named(capsys):
    split(train=table(when=lambda at: at, label=lambda at: "new" if at > 390 else "ab"[at % 2]), time_column="when")
    assert "Only the latest examples have 'new'" in capsys.readouterr().err


def test_texts_and_entities_have_times_and_weights_too():
    rows = table(50, text=lambda at: f"Ann wrote text {at}", sent=lambda at: str(day(at)), w=lambda at: 1 + at % 2)
    marked = [
        {"spans": [[0, 3, "PER"]], "text": row["text"], "meta": {"sent": row["sent"], "w": row["w"]}} for row in rows
    ]
    for recipe, train in ((text, rows), (ner, marked)):
        splits = split(recipe, train=train, time_column="sent", weight_column="w", dev_fraction=0.2)
        assert sorted(column(rows, "sent", splits.by_name["dev"].examples)) == [str(day(at)) for at in range(40, 50)]
        given = np.array(column(rows, "w", splits.train.examples))
        assert label_weights(splits.train.examples) == pytest.approx(given / 1.5)


def test_weights_are_no_feature_or_group_and_a_row_without_weight_is_left_out(tmp_path):
    rows = table(w=lambda at: at % 4 / 2)
    lines = [f"{row['x']};{row['w']};{row['label']}\n".replace(".", ",") for row in rows]
    (tmp_path / "a.csv").write_text("x;w;label\n" + "".join(lines))
    test = [{"x": 0.5, "label": "a"}]
    splits = split(train=tmp_path / "a.csv", test=test, weight_column="w", dev_fraction=0)
    assert list(splits.train.examples[0].cells) == ["x"] and not splits.hashes["train"].groups
    assert label_weights(splits.train.examples).tolist() == [row["w"] for row in rows if row["w"]]
    assert "Examples with a weight of 0, left out: 100" in summarize(splits)


def test_calibration_draws_by_the_weights_of_a_dev_file_that_has_them():
    rows = table(w=lambda at: (0, 1, 3, 12)[at % 4])
    dev = split(train=rows[:200], dev=rows[200:], weight_column="w").by_name["dev"].examples
    weights, chosen = np.array(column(rows[200:], "w", dev)), np.arange(200) >= 50
    drawn = drawn_by_weight(dev, chosen)
    expected = len(drawn) * weights * chosen / weights[chosen].sum()
    assert np.bincount(drawn, minlength=200) == pytest.approx(expected, abs=2) and weights[drawn].all()
    plain = split(train=rows, dev=table(300), weight_column="w").by_name["dev"].examples
    assert drawn_by_weight(plain, np.ones(len(plain), bool)).tolist() == list(range(len(plain)))


def test_an_example_that_the_run_adds_has_the_mean_weight():
    rows = table(4, text=lambda at: f"text {at}", w=lambda at: 10 + 20 * (at % 2), label=lambda at: "ab"[at % 2])
    splits = split(text, train=rows, weight_column="w", dev_fraction=0)
    added = split(text, train=rows, dev_fraction=0).train.examples[0]
    assert label_weights([*splits.train.examples, added]).tolist() == [*(row["w"] / 20 for row in rows), 1]


@pytest.mark.parametrize("change", [{"x": 2}, {"label": "c"}, {"kind": "q"}])
def test_one_other_cell_changes_a_tables_fingerprint(change):
    first, *rest = table(kind=lambda at: "op"[at % 2])
    before, again, after = (split(train=[row, *rest]).fingerprints() for row in (first, dict(first), first | change))
    assert before == again and before["train data"] != after["train data"]


@pytest.mark.parametrize("setting", ["time_column", "weight_column"])
def test_another_time_or_weight_changes_a_fingerprint(setting):
    before, after = (
        split(train=table(n=lambda at, last=last: 1 + min(at, last)), drop_columns="n", folds=2, **{setting: "n"})
        for last in (399, 398)
    )
    assert before.fingerprints().keys() == after.fingerprints().keys()
    assert before.fingerprints() != after.fingerprints()


@pytest.mark.parametrize(
    ("setting", "usual", "cell", "message"),
    [
        ("weight_column", "1", "", "the column 'c' has no value. Give each row a weight"),
        ("weight_column", "1", "heavy", "'heavy' in the column 'c' is not a number. Give each row a weight"),
        ("weight_column", "1", "-2", "'-2' in the column 'c' is no weight"),
        ("weight_column", "1", "inf", "'inf' in the column 'c' is no weight"),
        ("time_column", "2024-03-01", "N/A", "the column 'c' has no value. Give each row a date"),
        ("time_column", "2024-03-01", "soon", "'soon' in the column 'c' is not a date. Give each row a date"),
        ("time_column", "2024-03-01", "2024-02-30", "'2024-02-30' in the column 'c' is not a date"),
    ],
)
def test_a_bad_cell_is_refused_with_its_line(tmp_path, setting, usual, cell, message):
    lines = [f"text {at},{cell if at == 5 else usual},{'ab'[at % 2]}\n" for at in range(20)]
    (tmp_path / "a.csv").write_text("text,c,label\n" + "".join(lines))
    with pytest.raises(InputError, match=f"a.csv, line 7: {message}"):
        split(text, train=tmp_path / "a.csv", **{setting: "c"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time_column": "wen"}, "--time-column 'wen' is not a column.*Did you mean when"),
        ({"time_column": "half", "folds": 2}, "needs 3 different times"),
        ({"time_column": "is_b"}, "have fewer than two classes"),
        ({"time_column": "when", "dev_fraction": 0}, "with --dev or --dev-fraction 0 nothing is"),
        ({"weight_column": "is_b"}, "fewer than two classes have a weight above zero"),
        ({"weight_column": "when", "train": None}, "--weight-column names a column of --train"),
    ],
)
def test_a_column_that_cannot_do_its_job_is_refused(settings, message):
    rows = table(when=lambda at: at, half=lambda at: at // 200, is_b=lambda at: at % 2, label=lambda at: "ab"[at % 2])
    with pytest.raises(InputError, match=message):
        split(**{"train": rows, "allow_leaks": True, **settings})
