"""Run folders that earlier releases wrote must open, whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.released.write import fit_own_model
from tests.released.write_supplement import with_todays_head
from tests.support import best_weights, cli, close_to, losses, succeed
from trainers import Predictor

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
EXPECTED = {folder: json.loads((HERE / folder / "expected.json").read_bytes()) for folder in ("format-1", "format-2")}
RUNS = [(folder, recipe) for folder, runs in EXPECTED.items() for recipe in runs if "command" in runs[recipe]]
each_run = pytest.mark.parametrize(("released", "recipe"), RUNS, indirect=["released"])
each_run_on_its_backend = pytest.mark.parametrize(
    ("released", "recipe"),
    [pytest.param(*run, marks=[pytest.mark.mindspore] * (run[1] == "tabular")) for run in RUNS],
    indirect=["released"],
)


@pytest.fixture(params=EXPECTED)
def released(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / request.param, tmp_path / "copy"))
    return HERE / request.param


@pytest.fixture
def expected(released, recipe):
    expected = EXPECTED[released.name][recipe]
    return {**expected, "command": with_todays_head(expected["command"])} if released.name == "format-1" else expected


def assert_answers(run, expected):
    assert Predictor.load(run).predict(expected["inputs"]) == close_to(expected["answers"], 1e-3)


def without_scores(answer):
    entities = [(each["start"], each["end"], each["label"]) for each in answer.get("entities", ())]
    return answer.get("label"), answer.get("labels"), entities


@each_run
def test_its_export_answers_as_it_did(recipe, expected):
    assert_answers(recipe, expected)
    for variant in ("fp16", "int8"):
        answers = Predictor.load(recipe, variant).predict(expected["inputs"])
        assert list(map(without_scores, answers)) == list(map(without_scores, expected["answers"]))


@each_run_on_its_backend
def test_its_weights_export_again(recipe, expected):
    shutil.rmtree(f"{recipe}/export")
    assert "has finished" in cli(expected["command"][0], "--config", f"{recipe}/config.json", "--resume").err
    assert_answers(recipe, expected)


@each_run_on_its_backend
def test_it_resumes_from_a_checkpoint_to_the_same_end(released, recipe, expected):
    earlier, last = {"abstaining": (35, 40), "few-shot": (10, 12), "static-student": (15, 16)}.get(recipe, (5, 8))
    shutil.rmtree(f"{recipe}/checkpoints/checkpoint-{last}")
    Path(recipe, "metrics.json").unlink()
    assert f"Resuming after step {earlier}" in cli(*expected["command"], "--resume").err
    np.testing.assert_allclose(losses(recipe), losses(released / recipe), atol=1e-4)
    assert_answers(recipe, expected)


@each_run_on_its_backend
def test_a_new_run_starts_from_it(released, recipe, expected):
    unmoved = ["--optimizer", "none", "--ema", 0]
    assert cli(*expected["command"], "--init-from", recipe, *unmoved, "--output-dir", "new").status == 0
    np.testing.assert_equal(best_weights("new"), best_weights(released / recipe))


@pytest.mark.parametrize("released", ["format-1"], indirect=True)
def test_a_run_whose_span_head_was_global_pointer_resumes_without_the_flag(released):
    command = [*EXPECTED["format-1"]["span"]["command"], "--resume"]
    assert "--head was global-pointer and is now span" in cli(*command).err
    at = command.index("--head")
    assert "has finished" in succeed(*command[:at], *command[at + 2 :])


def test_a_converted_run_answers_and_exports_again(released):
    expected = EXPECTED[released.name]["converted"]
    assert_answers("converted", expected)
    shutil.rmtree("converted/export")
    assert cli("export", "converted").status == 0
    assert_answers("converted", expected)


def test_a_model_of_ones_own_resumes_to_the_same_end(released):
    shutil.rmtree("own/checkpoints/checkpoint-8")
    Path("own/metrics.json").unlink()
    fit_own_model()
    np.testing.assert_allclose(losses("own"), losses(released / "own"), atol=1e-5)


def test_a_new_run_starts_from_a_converted_one(released):
    unmoved = ["--optimizer", "none", "--epochs", 1, "--precision", "fp32", "--export", "none"]
    succeed("ner", "--train", "names.conll", "--init-from", "converted", *unmoved, "--output-dir", "new")
    new, old = best_weights("new"), best_weights(released / "converted")
    encoder = [name for name in old if name.startswith("encoder.")]
    assert encoder
    np.testing.assert_equal([new[name] for name in encoder], [old[name] for name in encoder])


def test_a_model_of_ones_own_exports_again(released):
    shutil.rmtree("own/export")
    fit_own_model()
    old, new = (ReferenceEvaluator(str(folder / "own/export/model.onnx")) for folder in (released, Path()))
    inputs = {old.input_names[0]: np.float32([[0.5, 2], [2.5, 1]])}
    np.testing.assert_allclose(new.run(["logits"], inputs), old.run(["logits"], inputs), atol=1e-5)
