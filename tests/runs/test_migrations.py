"""The config.json of a run from an earlier release works as --config."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import ROOT, losses, succeed
from trainers.runs.manifest import read_manifest

pytestmark = pytest.mark.slow

LEGACY = {"legacy_reading": True, "legacy_encoder": True}


def enter(version, run, changes, tmp_path, monkeypatch):
    """Work in a copy of the released folder, in which the run has these other settings."""
    monkeypatch.chdir(shutil.copytree(ROOT / f"tests/released/format-{version}", tmp_path / "copy"))
    config, identity = (json.loads(Path(run, name).read_bytes()) for name in ("config.json", "run.json"))
    assert changes.keys() <= config.keys()
    Path(run, "config.json").write_text(json.dumps(config | changes))
    Path(run, "run.json").write_text(json.dumps(identity | {"settings": identity["settings"] | changes}))
    return identity["recipe"]


@pytest.mark.parametrize(
    ("version", "run", "changes", "encoder", "head", "reads_as_version_1"),
    [
        (1, "span", {}, "post_norm", "global_pointer", False),
        pytest.param(1, "tabular", {}, "mlp", "softmax", False, marks=pytest.mark.mindspore),
        (2, "span", {}, "post_norm", "span", False),
        (2, "modern", {}, "modern_bert", "tagging", False),
        (2, "modern", LEGACY | {"spelling": "no"}, "foreign", "tagging", True),
    ],
)
def test_a_new_run_has_the_model_and_the_reading_rules_that_it_names(
    tmp_path, monkeypatch, version, run, changes, encoder, head, reads_as_version_1
):
    recipe = enter(version, run, changes, tmp_path, monkeypatch)
    succeed(recipe, "--config", f"{run}/config.json", "--max-steps", 1, "--export", "none", "--output-dir", "new")
    saved = read_manifest(Path("new/best"))
    assert (saved["architecture"]["encoder"]["kind"], saved["architecture"]["heads"][0]["kind"]) == (encoder, head)
    assert ("cleaned labels" in saved["preprocessing"]["columns"]["skipped_rules"]) == reads_as_version_1


@pytest.mark.parametrize(
    ("version", "run", "changes"),
    [(1, "span", {}), (1, "text", {}), (2, "span", {}), (2, "text", {}), (2, "text", LEGACY)],
)
def test_a_run_resumes_to_the_same_losses_and_again_from_the_config_that_it_then_has(
    tmp_path, monkeypatch, version, run, changes
):
    recipe = enter(version, run, changes, tmp_path, monkeypatch)
    expected = losses(run)
    shutil.rmtree(f"{run}/checkpoints/checkpoint-8")
    Path(run, "metrics.json").unlink()
    command = [recipe, "--config", f"{run}/config.json", "--resume", "--export", "none"]
    assert "Resuming after step 5" in succeed(*command)
    np.testing.assert_allclose(losses(run), expected, atol=1e-4)
    assert "has finished" in succeed(*command)
