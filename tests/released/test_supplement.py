"""Runs of format 1 that a signal interrupted, and the finished ones that the folder format-1 lacks."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.released.write_supplement import answers, start, with_todays_head
from tests.support import best_weights, close_to, history, succeed, with_mindspore
from trainers import Predictor

RELEASED = Path(__file__).parent / "format-1-supplement"
EXPECTED = json.loads((RELEASED / "expected.json").read_bytes())
FINISHED_RECIPES = ["iris", "tabular", "text", "albert", "softmax"]
INTERRUPTED_RECIPES = ["iris", "tabular", "text", "ner", "span", "softmax"]
TOLERANCE = 1e-3  # other processors round differently


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "copy"))


def assert_answers(name, run):
    assert answers(name, run, EXPECTED[name]["inputs"]) == close_to(EXPECTED[name]["answers"], TOLERANCE)


@pytest.mark.parametrize("name", FINISHED_RECIPES)
def test_its_export_answers_as_it_did(name):
    assert_answers(name, f"finished/{name}")
    for variant in ("fp16", "int8"):
        found = Predictor.load(f"finished/{name}", variant).predict(EXPECTED[name]["inputs"])
        assert found == close_to(EXPECTED[name]["answers"], 0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", FINISHED_RECIPES)
def test_its_weights_export_again(name):
    shutil.rmtree(f"finished/{name}/export")
    succeed("export", f"finished/{name}", "--formats", "onnx", "int8", "--max-metric-drop", 1)  # gated on examples.json
    assert_answers(name, f"finished/{name}")


@pytest.mark.slow
@pytest.mark.mindspore
def test_a_cell_of_ones_own_exports_again():
    run = "finished/own-mindspore"
    shutil.rmtree(f"{run}/export")
    assert "has finished" in start(*EXPECTED["own-mindspore"]["command"], "--output-dir", run, "--resume")
    assert_answers("own-mindspore", run)


@pytest.mark.slow
@pytest.mark.parametrize("name", with_mindspore([*INTERRUPTED_RECIPES, "own-torch", "own-mindspore"], "iris", "text"))
def test_an_interrupted_run_resumes_to_the_end_of_the_unbroken_one(name):
    run, expected = f"interrupted/{name}", EXPECTED[name]
    said = start(*with_todays_head(expected["command"]), "--output-dir", run, "--resume")
    assert f"Resuming after step {expected['resumes_after']}," in said
    assert history(run) == close_to(expected["history"], TOLERANCE)
    assert json.loads(Path(run, "metrics.json").read_bytes())["train"]["best_step"] == expected["best_step"]
    assert_answers(name, run)


# An interrupted Iris run has no best weights yet, since it has no dev set.
@pytest.mark.slow
@pytest.mark.parametrize("name", INTERRUPTED_RECIPES[1:])
def test_an_interrupted_run_exports_its_best_weights_so_far(name):
    succeed("export", f"interrupted/{name}")
    assert len(answers(name, f"interrupted/{name}", EXPECTED[name]["inputs"])) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "run",
    [*(f"finished/{name}" for name in FINISHED_RECIPES), *(f"interrupted/{name}" for name in INTERRUPTED_RECIPES[1:])],
)
def test_a_new_run_starts_from_it(run):
    name = Path(run).name
    command = ["tabular", "--train", "flowers.csv"] if name == "iris" else with_todays_head(EXPECTED[name]["command"])
    unmoved = ["--optimizer", "none", "--ema", 0, "--max-steps", 1, "--backend", "torch", "--export", "none"]
    succeed(*command, "--init-from", run, *unmoved, "--output-dir", "new")
    np.testing.assert_equal(best_weights("new"), best_weights(run))
