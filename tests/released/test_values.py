"""Runs of format 1 read money as categories, codes as numbers and placeholders as classes, and go on doing so."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.released.write_supplement import start
from tests.support import best_weights, close_to, history, manifest, succeed
from trainers import Predictor

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "format-1-values" / "expected.json").read_bytes())


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    shutil.copytree(HERE / "format-1-supplement/model", tmp_path / "format-1-supplement/model")
    monkeypatch.chdir(shutil.copytree(HERE / "format-1-values", tmp_path / "copy"))


def assert_answers(name, run):
    assert Predictor.load(run).predict(EXPECTED[name]["inputs"]) == close_to(EXPECTED[name]["answers"], 1e-3)


def test_its_export_answers_as_it_did_and_is_scored_on_all_its_classes():
    assert_answers("tabular", "tabular-export")
    per_class = Predictor.load("tabular-export").evaluate("table.csv")["per_class"]
    assert {label: each["examples"] for label, each in per_class.items()} == {"1": 4, "0": 4, "N/A": 4, "1.0": 3}


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED)
def test_an_interrupted_run_resumes_to_the_end_of_the_unbroken_one(name):
    run = f"interrupted/{name}"
    assert "Resuming after step 5," in start(*EXPECTED[name]["command"], "--output-dir", run, "--resume")
    assert history(run) == close_to(EXPECTED[name]["history"], 1e-3)
    assert_answers(name, run)
    assert "has finished" in start(name, "--config", f"{run}/config.json", "--resume")


@pytest.mark.slow
def test_a_new_run_starts_from_its_table_model():
    name = "tabular"
    unmoved = ["--optimizer", "none", "--max-steps", 1, "--export", "none"]
    succeed(*EXPECTED[name]["command"], "--init-from", f"interrupted/{name}", *unmoved, "--output-dir", "new")
    np.testing.assert_equal(best_weights("new"), best_weights(f"interrupted/{name}"))


@pytest.mark.slow
def test_a_run_that_replaces_it_reads_as_today():
    succeed(*EXPECTED["tabular"]["command"], "--output-dir", "interrupted/tabular", "--overwrite")
    saved = manifest(Path("interrupted/tabular"))
    columns = saved["preprocessing"]["columns"]
    assert (saved["labels"], columns["numeric"], columns["categorical"]) == (["0", "1"], ["price"], ["zip"])
