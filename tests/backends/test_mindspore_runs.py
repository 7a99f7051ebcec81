"""Whole runs of text and NER on MindSpore. Each new backend compiles anew, so the tests share their runs."""

import json
import shutil

import numpy as np
import pytest

from tests.support import ROOT, WITHOUT_TORCH, best_bytes, best_weights, history, losses, python, succeed

pytestmark = pytest.mark.slow

# One bucket, and one piece a step.
SHORT = ["--max-length", 32, "--batch-size", 16, "--device", "cpu", "--precision", "fp32", "--keep-checkpoints", 9]


def as_it_was_after(step, run, copy):
    """What a kill just after that step's checkpoint leaves."""
    shutil.copytree(run / "checkpoints" / f"checkpoint-{step}", copy / "checkpoints" / f"checkpoint-{step}")
    for name in ("config.json", "run.json"):
        shutil.copy(run / name, copy)
    return copy


@pytest.fixture(scope="module")
def ner(tiny_bert):
    return ["ner", "--model", tiny_bert, *SHORT, "--dropout", 0, "--max-steps", 20, "--save-steps", 10]


@pytest.fixture(scope="module")
def on_torch(ner, tmp_path_factory):
    run = tmp_path_factory.mktemp("torch")
    succeed(*ner, "--backend", "torch", "--export", "none", "--output-dir", run)
    return run


@pytest.fixture(scope="module")
def on_mindspore(ner, tmp_path_factory):
    """Trained, scored and exported by a process that has no torch."""
    run = tmp_path_factory.mktemp("mindspore")
    result = python("-c", WITHOUT_TORCH, *ner, "--backend", "mindspore", "--output-dir", run, cwd=ROOT)
    assert result.returncode == 0, result.stderr
    assert "20 steps of adamw with mindspore" in result.stderr
    return run


def assert_trained_alike(run, reference):
    assert len(losses(run)) == 20
    np.testing.assert_allclose(losses(run), losses(reference), rtol=0, atol=1e-3)
    for name, value in best_weights(reference).items():
        np.testing.assert_allclose(best_weights(run)[name], value, rtol=0, atol=1e-3, err_msg=name)


def test_a_crf_tagger_learns_as_on_torch(on_mindspore, on_torch):
    assert {"crf.transitions", "spelling"} < best_weights(on_mindspore).keys()
    assert_trained_alike(on_mindspore, on_torch)


def test_the_export_passes_its_check_against_mindspore_and_against_torch(on_mindspore, tmp_path):
    check = json.loads((on_mindspore / "export" / "manifest.json").read_text())["check"]
    assert check["passed"] and check["largest_difference"] < 1e-5
    run = shutil.copytree(on_mindspore, tmp_path / "run", ignore=shutil.ignore_patterns("export"))
    assert "passed its check" in succeed("export", run)


def test_a_checkpoint_of_mindspore_resumes_on_torch(ner, on_mindspore, on_torch, tmp_path):
    run = as_it_was_after(10, on_mindspore, tmp_path)
    said = succeed(*ner, "--backend", "torch", "--export", "none", "--output-dir", run, "--resume")
    assert "with torch" in said and "Resuming after step 10" in said
    assert_trained_alike(run, on_torch)


def test_a_checkpoint_of_torch_resumes_on_mindspore(ner, on_torch, tmp_path):
    run = as_it_was_after(10, on_torch, tmp_path)
    said = succeed(*ner, "--backend", "mindspore", "--export", "none", "--output-dir", run, "--resume")
    assert "with mindspore" in said and "Resuming after step 10" in said
    assert_trained_alike(run, on_torch)


def test_a_classifier_with_dropout_and_every_technique_resumes_exactly(tiny_bert, tmp_path):
    command = ["text", "--model", tiny_bert, *SHORT, "--max-steps", 6, "--save-steps", 3, "--export", "none"]
    command += ["--ema", 0.9, "--label-smoothing", 0.1, "--class-weights", "balanced"]
    command += ["--freeze-layers", 1, "--layer-decay", 0.8, "--resume"]
    unbroken, plain = tmp_path / "unbroken", tmp_path / "plain"
    succeed(*command, "--backend", "mindspore", "--dropout", 0.2, "--output-dir", unbroken)
    resumed = as_it_was_after(3, unbroken, tmp_path / "resumed")
    assert "after step 3" in succeed(*command, "--backend", "mindspore", "--dropout", 0.2, "--output-dir", resumed)
    assert history(resumed) == history(unbroken)
    assert best_bytes(resumed) == best_bytes(unbroken)

    succeed(*command, "--backend", "torch", "--dropout", 0, "--output-dir", plain)
    assert abs(losses(unbroken)[0] - losses(plain)[0]) > 1e-4  # the same weights and batch, so dropout has acted
