import json
from unittest import mock

import numpy as np
import pytest

import recipes
from tests.labelled import blob_rows, read_csv, topic_rows, write_csv
from tests.support import best_bytes, cli, succeed
from trainers.engine.learner import GradientLearner

QUICK = ["--hidden-sizes", 16, "--epochs", 12, "--backend", "torch", "--export", "none"]


@pytest.mark.slow
def test_folds_score_every_example_and_list_the_changed_labels_first(tmp_path):
    rows, changed = blob_rows(150, spread=0.3), [10, 50, 99]
    for at in changed:
        rows[at]["label"] = "abc"[(at + 1) % 3]
    run = tmp_path / "run"
    succeed("tabular", "--train", write_csv(tmp_path / "rows.csv", rows), *QUICK, "--folds", 5, "--output-dir", run)
    metrics = json.loads((run / "metrics.json").read_text())
    assert (list(metrics), metrics["train"]["examples"], metrics["cv"]["examples"]) == (
        ["train", "dev", "cv"],
        150,
        150,
    )
    assert metrics["dev"] == metrics["cv"]
    assert metrics["cv"]["accuracy"] == 147 / 150
    assert metrics["train"]["temperature"] != 1
    assert (set(metrics["cv"]["importance"]), metrics["cv"]["likely_leaks"]) == (set("xyz"), {})
    suspects = read_csv(run / "suspects.csv")
    assert list(suspects[0]) == ["file", "line", "label", "suggested", "score", "input"]
    found = {(each["file"], int(each["line"]), each["label"], each["suggested"]) for each in suspects}
    assert found == {("rows.csv", at + 2, rows[at]["label"], "abc"[at % 3]) for at in changed}
    assert suspects == sorted(suspects, key=lambda each: each["score"], reverse=True)
    page = (run / "report.html").read_text()
    assert "Labels to check" in page
    assert suspects[0]["input"] in page


@pytest.mark.slow
def test_groups_show_what_new_customers_would_score(tmp_path):
    random = np.random.default_rng(0)
    customers = [(random.normal(size=6), "ab"[at % 2]) for at in range(40)]
    rows = [
        {**dict(zip("uvwxyz", habits + random.normal(0, 0.05, 6), strict=True)), "customer": at, "label": label}
        for at, (habits, label) in enumerate(customers)
        for _ in range(6)
    ]
    settings = {"train": rows, "folds": 4, "hidden_sizes": [64], "epochs": 40, "backend": "torch", "export": "none"}
    mixed = recipes.tabular.run(
        {**settings, "drop_columns": ["customer"], "group_column": "none", "output_dir": tmp_path / "mixed"}
    )
    apart = recipes.tabular.run({**settings, "group_column": "customer", "output_dir": tmp_path / "apart"})
    assert mixed.metrics.cv.accuracy > 0.9
    assert apart.metrics.cv.accuracy < 0.7


@pytest.mark.slow
def test_a_killed_run_repeats_no_finished_fold_and_ends_the_same(tmp_path):
    flags = ["tabular", "--train", write_csv(tmp_path / "rows.csv", blob_rows(90, spread=1)), *QUICK, "--folds", 3]
    succeed(*flags, "--output-dir", tmp_path / "whole")
    fit, fitted = GradientLearner.fit, []

    def interrupted_in_third_fold(learner, data, *others):
        fitted.append(len(data.gold.examples))
        if len(fitted) == 3:
            raise KeyboardInterrupt
        return fit(learner, data, *others)

    with mock.patch.object(GradientLearner, "fit", interrupted_in_third_fold):
        assert cli(*flags, "--output-dir", tmp_path / "cut").status == 130
        succeed(*flags, "--output-dir", tmp_path / "cut", "--resume")
        (tmp_path / "cut" / "suspects.csv").unlink()
        succeed(*flags, "--output-dir", tmp_path / "cut", "--resume")
        assert fitted[3:] == [60, 90]
        assert best_bytes(tmp_path / "cut") == best_bytes(tmp_path / "whole")
        assert read_csv(tmp_path / "cut" / "suspects.csv") == read_csv(tmp_path / "whole" / "suspects.csv") != []
        succeed(*flags, "--output-dir", tmp_path / "cut", "--overwrite")
        assert fitted[5:] == [60, 60, 60, 90]


@pytest.mark.slow
def test_a_suspects_file_of_the_users_own_is_never_replaced(tmp_path):
    flags = [
        "tabular",
        "--train",
        write_csv(tmp_path / "rows.csv", blob_rows(30)),
        *QUICK,
        "--output-dir",
        tmp_path,
        "--overwrite",
    ]
    (tmp_path / "suspects.csv").write_text("mine")
    succeed(*flags)
    succeed(*flags)
    refused = cli(*flags, "--folds", 2)
    assert (refused.status, "suspects.csv" in refused.err) == (2, True)
    assert (tmp_path / "suspects.csv").read_text() == "mine"


def test_what_a_spreadsheet_would_run_stays_text(tiny_bert, tmp_path):
    rows = [{"text": "=" + row["text"], "label": "@" + row["label"]} for row in topic_rows(8)]
    rows[0]["label"] = rows[1]["label"]
    recipes.text.run(
        {"train": rows, "model": tiny_bert, "folds": 2, "epochs": 1, "export": "none", "output_dir": tmp_path}
    )
    suspects = read_csv(tmp_path / "suspects.csv")
    assert "'" + rows[0]["text"] in [each["input"] for each in suspects]
    assert {each[name][:2] for each in suspects for name in ("label", "suggested", "input")} == {"'@", "'="}


@pytest.mark.slow
def test_of_several_labels_each_is_doubted_by_itself(tmp_path):
    rows = [{**row, "label": ["x"] * (row["x"] > 1) + ["y"] * (row["y"] < 1)} for row in blob_rows(150, spread=0.2)]
    rows[1]["label"] = ["x"]  # it had none
    rows[2]["label"] = []  # it had y
    settings = {"train": rows, "folds": 3, "hidden_sizes": [16], "epochs": 15, "backend": "torch", "export": "none"}
    assert recipes.tabular.run({**settings, "output_dir": tmp_path}).metrics.cv.micro_f1 > 0.95
    first = {(each["line"], each["label"], each["suggested"]) for each in read_csv(tmp_path / "suspects.csv")[:2]}
    assert first == {("2", "x", ""), ("3", "", "y")}


@pytest.mark.slow
@pytest.mark.parametrize("head", ["crf", "span"])
def test_entities_are_doubted_one_by_one(head, tiny_bert, tmp_path):
    rows = [
        {"text": f"{letter} visit oslo and lima", "spans": [[8, 12, "LOC"], [17, 21, "ORG"]]}
        for letter in "abcdefghijklmnopqrstuvwxyz0123"
    ]
    rows[3]["spans"] = [[8, 12, "ORG"], [17, 21, "ORG"]]
    rows[7]["spans"] = [[8, 12, "LOC"]]
    rows[9]["spans"] = [[2, 7, "LOC"], *rows[9]["spans"]]
    settings = {
        "model": tiny_bert,
        "head": head,
        "folds": 2,
        "epochs": 12,
        "batch_size": 8,
        "lr": 3e-3,
        "other_lr": 1e-2,
    }
    result = recipes.ner.run({"train": rows, **settings, "export": "none", "output_dir": tmp_path})
    assert result.metrics.cv.entities == 60
    assert {
        (each["line"], each["label"], each["suggested"], each["input"]) for each in read_csv(tmp_path / "suspects.csv")
    } == {
        ("4", "ORG", "LOC", "d visit [oslo] and lima"),
        ("8", "", "ORG", "h visit oslo and [lima]"),
        ("10", "LOC", "", "j [visit] oslo and lima"),
    }
