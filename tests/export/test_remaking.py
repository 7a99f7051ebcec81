"""An export that is made anew stays as it was until all its new parts have passed."""

import shlex
import shutil
from pathlib import Path
from unittest import mock

import onnx
import pytest

from recipes.estimators import TabularClassifier
from tests.labelled import blob_rows, write_csv
from tests.released.test_released_runs import EXPECTED
from tests.support import ROOT, cli, manifest, snapshot, succeed
from trainers import RunError
from trainers.config.run import RunConfig
from trainers.runs.folder import RunFolder
from trainers.tasks.abstention import OutOfReachError
from trainers.workflows.export import naming_export_command

FAILING_VARIANTS = mock.patch("trainers.export.variants.Variants.write", side_effect=RunError("It lost too much."))


@pytest.mark.slow
def test_under_a_new_threshold(tmp_path):
    run, train = tmp_path / "run", write_csv(tmp_path / "rows.csv", blob_rows(600))
    succeed("tabular", "--backend", "torch", "--train", train, "--epochs", 3, "--export", "fp16", "--output-dir", run)
    before = snapshot(run / "export")
    with FAILING_VARIANTS:
        failed = cli("export", run, "--target-precision", 0.5)
    assert (failed.status, "It lost too much" in failed.err, snapshot(run / "export")) == (1, True, before)
    succeed("export", run, "--target-precision", 0.5)
    assert (manifest(run)["abstention"]["target_precision"], [*manifest(run)["variants"]]) == (0.5, ["fp32", "fp16"])
    assert [path.name for path in run.glob(".*")] == [".lock"]


def test_by_another_estimator(tmp_path):
    rows, labels = [[n % 7, n] for n in range(40)], [n % 2 for n in range(40)]
    first, second = (TabularClassifier(backend="torch", max_steps=2, seed=seed).fit(rows, labels) for seed in (0, 1))
    first.save(tmp_path / "export")
    before = snapshot(tmp_path)
    with FAILING_VARIANTS, pytest.raises(RunError, match="is as it was"):
        second.save(tmp_path / "export", ["int8"])
    assert snapshot(tmp_path) == before
    second.save(tmp_path / "export")
    assert snapshot(tmp_path).keys() == before.keys() and snapshot(tmp_path) != before


@pytest.fixture
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/released/format-2", tmp_path / "copy"))


@pytest.mark.slow
def test_a_part_keeps_its_wider_gate_unless_it_is_named(tmp_path):
    run, train = tmp_path / "run", write_csv(tmp_path / "rows.csv", blob_rows(600))
    flags = ["--epochs", 3, "--hidden-sizes", 4, "--export", "fp16", "int8", "--max-metric-drop", 0.5]
    succeed("tabular", "--backend", "torch", "--train", train, *flags, "--output-dir", run)
    succeed("export", run, "--target-precision", 0.5, "--formats", "fp16", "--max-metric-drop", 0.1)
    assert [manifest(run)["variants"][name]["max_metric_drop"] for name in ("fp16", "int8")] == [0.1, 0.5]


@pytest.mark.slow
def test_a_new_bundle_gets_a_new_int8_and_follows_it_from_then_on(released):
    def is_dynamic(file):
        return "DynamicQuantizeLinear" in {node.op_type for node in onnx.load(file).graph.node}

    own, bundled = Path("ner/export/model.int8.onnx"), Path("ner/export/server/model/model.int8.onnx")
    succeed("export", "ner")
    with FAILING_VARIANTS:
        succeed("export", "ner", "--formats", "server")
    assert (is_dynamic(own), bundled.exists()) == (True, False)
    succeed("export", "ner", "--formats", "server", "--max-metric-drop", 1)
    assert (is_dynamic(own), is_dynamic(bundled)) == (False, False)
    succeed("export", "ner", "--formats", "int8", "--max-metric-drop", 0.9)
    assert '"max_metric_drop": 0.9' in bundled.with_name("manifest.json").read_text()


@pytest.mark.parametrize(
    ("run", "asked", "written"), [("ner", "hf", "hf-encoder"), ("abstaining", "paddlejs", "paddlejs")]
)
def test_a_released_run_resumes_with_formats_that_a_new_run_is_refused(released, run, asked, written):
    command = [*EXPECTED["format-2"][run]["command"], "--export", asked, "--resume"]
    shutil.rmtree(f"{run}/export")
    succeed(*command)
    assert list(manifest(Path(run))["bundles"]) == [written]
    assert cli(*command, "--output-dir", "new").status == 2


@pytest.mark.slow
def test_the_command_for_an_unreachable_target_puts_an_overwriting_run_in_place(tmp_path):
    run, train = tmp_path / "run", write_csv(tmp_path / "rows.csv", blob_rows(600))
    command = ["tabular", "--backend", "torch", "--train", train, "--hidden-sizes", 4, "--output-dir", run]
    succeed(*command, "--max-steps", 1)
    failed = cli(*command, "--epochs", 3, "--overwrite", "--target-precision", 0.9999)
    new_weights, words = snapshot(run / ".replacement/best"), shlex.split(failed.err.splitlines()[-1])
    assert cli(*words[3:]).out.startswith(f"{run / 'export' / 'model.onnx'}: ")
    assert (snapshot(run / "best"), (run / ".replacement").exists()) == (new_weights, False)
    assert manifest(run)["abstention"]["target_precision"] == float(words[-1])


def test_that_command_names_no_path_of_a_jobs_machine():
    folder, config = RunFolder("/cache/run").replacement(), RunConfig(train_url="obs://bucket/run")
    with pytest.raises(RunError) as raised, naming_export_command(folder, ["onnx"], config):
        raise OutOfReachError("Too high.", 0.5)
    advice, command = str(raised.value).splitlines()
    assert "modelarts download JOB RUN" in advice
    assert command == "python -m recipes export RUN/.replacement --formats onnx --target-precision 0.5"
