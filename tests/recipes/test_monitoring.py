"""`compare` as a gate, and `drift`, on real runs."""

import json
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import recipes
from tests.labelled import blob_rows, topic_rows, write_csv
from tests.support import NER_SAMPLE, ROOT, cli, manifest, python, succeed
from tests.test_docs import blocks, commands
from trainers import Predictor
from trainers.tasks.column_summary import ColumnSummary
from trainers.workflows.drift import _random_sample

pytestmark = pytest.mark.slow
HOSTILE = "<img src=x>"


def rows_of(count, seed):
    colours = np.random.default_rng(seed).choice(["red", "green"], count)
    return [
        {**row, "colour": colour, "label": row["label"].replace("c", HOSTILE)}
        for row, colour in zip(blob_rows(count, seed, spread=0.9), colours.tolist(), strict=True)
    ]


def trained(folder, rows, **settings):
    return recipes.tabular.run({"train": rows, **settings, "output_dir": folder}).output_dir


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("old"), rows_of(600, 0), folds=3, target_precision=0.9)


@pytest.fixture(scope="module")
def worse(tmp_path_factory):
    """It lacks a class and a column, and does not abstain."""
    rows = [row for row in rows_of(300, 1) if row["label"] != HOSTILE]
    return trained(tmp_path_factory.mktemp("worse"), rows, drop_columns=["colour"])


@pytest.fixture
def new_data(tmp_path):
    return write_csv(tmp_path / "new.csv", rows_of(300, 2))


def as_json(*words):
    result = cli(*words, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def drift(run, rows, tmp_path):
    return as_json("drift", run, "--input", write_csv(tmp_path / "inputs.csv", rows))


def test_the_gate_names_every_reason_and_its_figures_are_those_of_the_answers(old, worse, new_data):
    assert cli("compare", old, worse, "--data", new_data, "--check").status == 1
    first, second = as_json("compare", old, worse, "--data", new_data)["runs"]
    for reason in (f"lost the labels '{HOSTILE}'", "columns 'colour'", "stopped abstaining", "accuracy falls"):
        assert reason in " ".join(second["reasons"])
    rows = rows_of(300, 2)
    answers = [Predictor.load(run).predict(rows) for run in (old, worse)]
    before, now = (np.array([a["label"] == b["label"] for a, b in zip(own, rows, strict=True)]) for own in answers)
    kept = np.array([not each["abstain"] for each in answers[0]])
    assert (first["data"]["coverage"], first["data"]["precision"]) == pytest.approx((kept.mean(), before[kept].mean()))
    tested = second["data"]
    assert (tested["fixed"]["count"], tested["broken"]["count"]) == ((now & ~before).sum(), (before & ~now).sum())
    for each in tested["broken"]["examples"]:
        at = int(each["place"]) - 2
        assert (each["gold"], each["new"], now[at]) == ([rows[at]["label"]], [answers[1][at]["label"]], False)


def test_the_gate_leaves_out_the_overlap_or_says_that_it_is_unknown(old, tmp_path):
    data = write_csv(tmp_path / "data.csv", [*rows_of(600, 0)[:50], *rows_of(300, 2)])
    alone = shutil.copytree(old / "export", tmp_path / "alone")
    assert "overlap with --data is unknown" in succeed("compare", old, alone, "--data", data, "--check")
    tested = [each["data"] for each in as_json("compare", old, alone, "--data", data)["runs"]]
    assert [(each["examples"], each["overlap"]) for each in tested] == [(300, 50), (300, None)]


def test_a_change_of_costs_is_shown_and_is_no_drift(old, new_data, tmp_path):
    costly = shutil.copytree(old, tmp_path / "costly")
    succeed("export", costly, "--cost", "a=20", "--target-precision", 0.8)
    first, second = as_json("compare", old, costly, "--data", new_data)["runs"]
    assert second["data"]["cost"] < first["data"]["cost"]
    assert [each["breaks"] for each in second["changes"]] == [True, False]
    assert "--cost a=20, not none" in second["changes"][1]["message"]
    assert not drift(costly, rows_of(1000, 3), tmp_path)["drifted"]
    assert [each["breaks"] for each in as_json("compare", costly, old)["runs"][1]["changes"]] == [False, True]


def test_a_new_graph_keeps_the_summary_of_the_user_s_data(old, new_data, tmp_path):
    run, summaries = shutil.copytree(old, tmp_path / "run"), []
    for flags in ([], ["--data", new_data], ["--target-precision", 0.8]):
        succeed("export", run, *flags)
        summaries.append(json.loads((run / "export" / "manifest.json").read_bytes())["summary"])
    assert summaries[0] != summaries[1] == summaries[2]


def test_no_quantile_is_a_value_that_one_row_has():
    payouts = [5400, 7300, 8100, 9900, 12_000, 17_000, 23_000, 38_000, 45_000, 61_000]
    summary = ColumnSummary.of_numbers(np.array([0.0] * 90 + payouts))
    assert {*summary.quantiles, *summary.nonzero.quantiles} == {0, 8500, 36_000}


def test_the_page_keeps_labels_as_text_and_fits_a_phone(old, worse, new_data, page, tmp_path):
    succeed("compare", old, worse, "--data", new_data, "--output", tmp_path / "pages" / "a.html")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((tmp_path / "pages" / "a.html").as_uri())
    assert f"lost the labels '{HOSTILE}'" in page.inner_text(".verdict")
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize(("flags", "message"), [(["--check"], "--data FILE"), (["--output", "a.csv"], "in .html")])
def test_compare_refuses_flags_that_it_cannot_follow(old, flags, message):
    result = cli("compare", old, old, *flags)
    assert (result.status, message in result.err) == (2, True)


def test_rows_like_those_of_training_are_no_drift_and_their_accuracy_is_estimated(old, tmp_path):
    rows = rows_of(2000, 3)
    result = drift(old, rows, tmp_path)
    accuracy = Predictor.load(old).evaluate(rows)["accuracy"]
    assert (result["findings"], result["score"]["estimate"]) == ([], pytest.approx(accuracy, abs=0.05))


@pytest.mark.parametrize(
    ("change", "kind", "column", "message"),
    [
        (lambda row: {"y": 100 * row["y"]}, "column", "y", "Most are from"),
        (lambda row: {"colour": "teal"}, "column", "colour", "unknown ones such as 'teal' 100.0% (was 0.0%)"),
        (lambda row: {"x": ""}, "missing", "x", "100.0% (was 0.0%) are empty"),
    ],
)
def test_drift_names_the_column_that_has_changed(old, tmp_path, change, kind, column, message):
    result = drift(old, [row | change(row) for row in rows_of(300, 3)], tmp_path)
    (finding,) = (each for each in result["findings"] if "column" in each)
    assert (finding["kind"], finding["column"], message in finding["message"]) == (kind, column, True)
    assert result["score"] is None
    assert cli("drift", old, "--input", tmp_path / "inputs.csv", "--check").status == 1


def test_drift_finds_answers_that_are_unsure_unfamiliar_and_declined(old, tmp_path):
    between = [row | {"x": row["x"] / 9 + 4, "y": row["y"] / 9 + 4, "z": 4} for row in rows_of(300, 3)]
    found = {each["kind"] for each in drift(old, between, tmp_path)["findings"]}
    assert found >= {"familiarity", "abstentions"}


def test_labelled_data_becomes_the_new_baseline_and_learnt_rows_do_not(old, tmp_path):
    run = shutil.copytree(old, tmp_path / "run")
    succeed("export", run, "--data", write_csv(tmp_path / "learnt.csv", rows_of(600, 0)))
    assert manifest(run)["summary"] == manifest(old)["summary"]
    today, tomorrow = ([row for row in rows_of(450, seed) if row["label"] != "a"] for seed in (4, 5))
    assert "labels" in {each["kind"] for each in drift(run, tomorrow, tmp_path)["findings"]}
    succeed("export", run, "--data", write_csv(tmp_path / "today.csv", today))
    assert not drift(run, tomorrow, tmp_path)["drifted"]


def test_a_released_export_says_how_to_get_its_summary(tmp_path):
    released = ROOT / "tests/released/format-2"
    words = ["drift", run := shutil.copytree(released / "tabular", tmp_path / "run"), "--input", released / "table.csv"]
    refused = cli(*words)
    assert (refused.status, "`python -m recipes export RUN` adds it" in refused.err) == (2, True)
    succeed("export", run)
    assert not as_json(*words)["drifted"]


def test_a_new_topic_is_found_and_quoted_from_an_export_alone(tiny_bert, tmp_path):
    settings = {"model": tiny_bert, "max_steps": 30, "lr": 3e-3, "backend": "torch", "output_dir": tmp_path / "run"}
    run = recipes.text.run({"train": topic_rows(30), "dev": topic_rows(60, 1), **settings}).output_dir
    alone = shutil.copytree(run / "export", tmp_path / "alone")
    assert not drift(alone, topic_rows(100, 2), tmp_path)["drifted"]
    new = [{"text": " ".join(each), "label": ""} for each in np.random.default_rng(0).choice(list("wxyz"), (60, 8))]
    inputs = write_csv(tmp_path / "new.csv", [*topic_rows(80, 2), *new])
    without = "import sys, recipes.__main__ as cli; cli.main(); assert not {'torch', 'pyarrow'} & set(sys.modules)"
    process = python("-c", without, "drift", alone, "--input", inputs, "--json")
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    assert "familiarity" in {each["kind"] for each in result["findings"]}
    assert set(result["topics"][0]["examples"]) <= {row["text"] for row in new}
    assert result["topics"][0]["share"] == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize("kind", ["ner", "intents"])
def test_both_commands_work_for_entities(kind, run_of, tmp_path):
    run = shutil.copytree(run_of(kind) / "export", tmp_path / "alone")
    data = {"ner": NER_SAMPLE, "intents": recipes.intents.SAMPLE}[kind]
    assert f"{run} may replace" in cli("compare", run, run, "--data", data, "--check").out
    (other := tmp_path / "other.txt").write_text("m n o p\n" * 100)
    assert as_json("drift", run, "--input", other)["drifted"]


def test_another_kind_of_model_may_not_replace_the_old(old, run_of, new_data):
    result = cli("compare", old, run_of("several"), "--data", new_data, "--check")
    assert (result.status, "another kind of answer" in result.out) == (1, True)


def test_a_long_stream_is_sampled_evenly_in_bounded_memory():
    tracemalloc.start()
    count, sample = _random_sample((at, bytes(1000)) for at in range(100_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, len(sample), peak < 20e6) == (100_000, 10_000, True)
    assert np.mean([at for at, _ in sample]) == pytest.approx(50_000, rel=0.02)


def test_the_guide_works(tiny_bert, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "recipes/samples", tmp_path / "recipes/samples")
    monkeypatch.chdir(tmp_path)
    prepare, *steps = blocks("docs/monitoring.md", "sh")
    subprocess.run("\n".join(prepare.splitlines()[:2]), shell=True, check=True)
    for words in commands(prepare):
        succeed(*words, "--model", tiny_bert, "--max-steps", 2)
    compared, *others = (cli(*words) for words in commands("".join(steps)))
    assert (compared.status, "lost the labels 'repair'" in compared.out) == (1, True)
    assert {each.status for each in others} == {0} and Path("runs/comparison.html").exists()
