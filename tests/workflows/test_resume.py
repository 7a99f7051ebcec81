import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from tests.support import (
    ROOT,
    TABLE_SAMPLE,
    best_bytes,
    best_weights,
    cli,
    dying_after,
    history,
    losses,
    save_tiny_model,
    snapshot,
    succeed,
)
from trainers.engine.pipeline import Experiment

# Four steps an epoch, with dropout.
TABULAR = ["tabular", "--backend", "torch", "--epochs", 3, "--save-steps", 2, "--dropout", 0.2]


def ended_alike(first, second):
    metrics = [json.loads((run / "metrics.json").read_text()) for run in (first, second)]
    for each in metrics:
        del each["train"]["samples_per_second"]
    return best_bytes(first) == best_bytes(second) and history(first) == history(second) and metrics[0] == metrics[1]


def stopped(folder, step, command=TABULAR):
    with dying_after(step):
        cli(*command, "--output-dir", folder, "--resume")
    return folder


def resume(folder, *changes, command=TABULAR):
    return cli(*command, "--output-dir", folder, "--resume", *changes)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert cli(*TABULAR, "--output-dir", folder).status == 0
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", ["ner fp32", "ner bf16", "ner fp16", "text fp32", "tabular torch", "tabular mindspore"]
)
def test_a_run_that_dies_inside_and_on_the_edge_of_epochs_ends_as_an_unbroken_one(tmp_path, tiny_bert, case):
    recipe, variant = case.split()
    command = (
        [recipe, "--backend", variant]
        if recipe == "tabular"
        else [recipe, "--precision", variant, "--model", tiny_bert]
    )
    batch_size = 19 if recipe == "ner" else 15  # four steps an epoch, each of two batches
    command += ["--batch-size", batch_size, "--gradient-accumulation-steps", 2, "--epochs", 3, "--dropout", 0.2]
    command += ["--save-steps", 2, "--export", "none"]
    assert cli(*command, "--output-dir", tmp_path / "unbroken").status == 0
    assert len(losses(tmp_path / "unbroken")) == 12
    for step in (1, 4, 7, 9):
        stopped(tmp_path / "broken", step, command)
    assert "Resuming after step 8" in resume(tmp_path / "broken", command=command).err
    assert ended_alike(tmp_path / "broken", tmp_path / "unbroken")


@pytest.mark.slow
def test_patience_and_the_best_weights_continue(tmp_path):
    command = [*TABULAR, "--epochs", 30, "--patience", 3, "--lr", 0.5, "--dev-fraction", 0.4, "--keep-checkpoints", 1]
    assert "Stopping early" in cli(*command, "--output-dir", tmp_path / "unbroken").err
    last = len(losses(tmp_path / "unbroken"))
    shutil.rmtree(stopped(tmp_path / "broken", last - 1, command) / "best")
    assert resume(tmp_path / "broken", command=command).status == 0
    assert ended_alike(tmp_path / "broken", tmp_path / "unbroken")


@pytest.mark.slow
@pytest.mark.parametrize(("first", "second"), [("torch", "mindspore"), ("mindspore", "torch")])
def test_a_checkpoint_resumes_on_the_other_backend(unbroken, tmp_path, first, second):
    stopped(tmp_path, 7, [*TABULAR, "--backend", first])
    assert "Resuming after step 6" in resume(tmp_path, "--backend", second).err
    np.testing.assert_allclose(losses(tmp_path), losses(unbroken), rtol=0, atol=1e-4)

    # Single weights are compared in the plain MLP. Of the ensemble's many ReLUs, rounding tips one every few steps.
    plain = [*TABULAR, "--hidden-sizes", 64]
    succeed(*plain, "--output-dir", tmp_path / "whole")
    stopped(tmp_path / "cut", 7, [*plain, "--backend", first])
    succeed(*plain, "--backend", second, "--output-dir", tmp_path / "cut", "--resume")
    for name, value in best_weights(tmp_path / "whole").items():
        np.testing.assert_allclose(best_weights(tmp_path / "cut")[name], value, rtol=0, atol=1e-4)


@pytest.mark.slow
def test_the_precision_and_kernels_that_auto_chose_holds_on_other_hardware(tiny_bert, tmp_path, monkeypatch):
    command = ["text", "--model", tiny_bert, "--max-steps", 3, "--save-steps", 1, "--export", "none", "--device", "cpu"]
    monkeypatch.setattr("torch.cpu.get_capabilities", dict, raising=False)
    stopped(tmp_path, 2, command)
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: dict.fromkeys(("avx512_bf16", "avx512_f", "sse4a"), True))
    for order, chosen in (("--resume", ["fp32", "default"]), ("--overwrite", ["bf16", "onednn"])):
        assert cli(*command, "--output-dir", tmp_path, order).status == 0
        config = json.loads((tmp_path / "config.json").read_text())
        assert [config["precision"], config["kernels"]] == chosen


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["--lr", 0.5], "--lr was 0.01 and is now 0.5"),
        (["--seed", 1], "--seed was 0 and is now 1"),
        (["--epochs", 4], "--epochs was 3 and is now 4"),
        (["--hidden-sizes", 3], "--hidden-sizes"),
        (["--train", TABLE_SAMPLE, "--test", TABLE_SAMPLE], "the test data has changed"),
        (["--drop-columns", "skin"], "the train data has changed"),
    ],
)
def test_a_change_that_alters_the_result_is_refused_by_name(tmp_path, change, message):
    before = snapshot(stopped(tmp_path, 5))
    output = resume(tmp_path, *change)
    assert (output.status, message in output.err) == (2, True)
    assert snapshot(tmp_path) == before


@pytest.mark.slow
def test_data_may_move_but_not_change(unbroken, tmp_path):
    run, moved = stopped(tmp_path / "run", 5), tmp_path / "moved.csv"
    moved.write_text(TABLE_SAMPLE.read_text().replace("smooth", "rough", 1))
    assert "data has changed" in resume(run, "--train", moved).err
    moved.write_text(TABLE_SAMPLE.read_text(), newline="\r\n")
    assert resume(run, "--train", moved, "--save-steps", 5, "--log-steps", 1).status == 0
    assert ended_alike(run, unbroken)


@pytest.mark.slow
def test_a_model_may_move_but_not_change(tiny_bert, tmp_path):
    command = ["text", "--model", tiny_bert, "--max-steps", 3, "--save-steps", 1, "--export", "none"]
    run, other = stopped(tmp_path / "run", 2, command), save_tiny_model(tmp_path / "other", initializer_range=0.1)
    assert "--model or --init-from has changed" in resume(run, "--model", other, command=command).err
    assert resume(run, "--model", shutil.copytree(tiny_bert, tmp_path / "moved"), command=command).status == 0


@pytest.mark.slow
def test_the_same_examples_may_not_reach_the_model_as_other_numbers(tiny_bert, tmp_path):
    def assert_refused(run, *flags, command):
        before = snapshot(run)
        assert "the tokenizer, scaling or kind of a column has changed" in resume(run, *flags, command=command).err
        assert snapshot(run) == before

    for name, step in {"table": 1, "wider": 5}.items():
        rows = "".join(f"{n % 3 * step},{n // 3 % 3},{n % 2}\n" for n in range(30))
        (tmp_path / f"{name}.csv").write_text(f"a,b,label\n{rows}")
    table = [*TABULAR, "--hidden-sizes", 0, "--export", "none", "--train", tmp_path / "table.csv"]
    run = stopped(tmp_path / "kinds", 2, [*table, "--categorical-columns", "a"])
    assert_refused(run, "--categorical-columns", "b", command=table)
    assert_refused(run, command=table)

    succeed(*table[:-1], tmp_path / "wider.csv", "--output-dir", tmp_path / "earlier")
    run = stopped(tmp_path / "scaled", 2, [*table, "--init-from", tmp_path / "earlier"])
    assert "scaling or kind of a column has changed" in resume(run, command=table).err

    model = shutil.copytree(tiny_bert, tmp_path / "model")
    command = ["ner", "--model", model, "--max-steps", 3, "--save-steps", 1, "--export", "none"]
    run, settings = stopped(tmp_path / "cased", 2, command), model / "tokenizer_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"do_lower_case": False}))
    assert_refused(run, command=command)


@pytest.mark.slow
def test_the_use_of_a_run_that_has_not_finished_is_warned_of(unbroken, tmp_path):
    run = stopped(tmp_path / "run", 6)
    for start, warned in {run: True, unbroken: False}.items():
        assert ("has not finished" in cli("tabular", "--init-from", start, "--dry-run").err) == warned
    assert "has not finished" in cli("export", run).err


def test_another_recipes_run_is_refused(tmp_path):
    assert "a run of tabular" in cli("iris", "--resume", "--output-dir", stopped(tmp_path, 2)).err


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["", "export", "loss.png", "metrics.json", "best", "history.jsonl", "checkpoints"])
def test_a_finished_run_redoes_only_what_is_missing(unbroken, tmp_path, lost):
    run = shutil.copytree(unbroken, tmp_path / "run")
    if lost:
        (run / lost).rename(tmp_path / lost)
    kept = [path for path in (run / "export" / "model.onnx", run / "loss.png") if path.exists()]
    written_at = [path.stat().st_mtime_ns for path in kept]
    output = resume(run, "--log-steps", 1)
    assert (output.status, ": loss" in output.err) == (0, False)
    assert [path.stat().st_mtime_ns for path in kept] == written_at
    assert ended_alike(run, unbroken)
    assert snapshot(run / "export") == snapshot(unbroken / "export")
    assert (run / "loss.png").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "file", ["model.safetensors", "optimizer.safetensors", "best.safetensors", "progress.json", "manifest.json"]
)
@pytest.mark.parametrize("damage", ["flipped", "cut", "deleted"])
def test_a_damaged_checkpoint_is_named_and_passed_over(unbroken, tmp_path, file, damage):
    path = stopped(tmp_path, 7) / "checkpoints" / "checkpoint-6" / file
    content = bytearray(path.read_bytes())
    content[-20] ^= 1
    path.write_bytes(content[: len(content) // 2] if damage == "cut" else content)
    if damage == "deleted":
        path.unlink()
    output = resume(tmp_path, "--export", "none", "--keep-checkpoints", 1)
    assert "checkpoint-6" in output.err.split("is damaged")[0]
    assert "Resuming after step 4" in output.err
    assert ended_alike(tmp_path, unbroken)


@pytest.mark.slow
def test_with_no_sound_checkpoint_the_run_stops_every_time(tmp_path):
    for path in stopped(tmp_path, 7).glob("checkpoints/*/model.safetensors"):
        path.write_bytes(b"")
    before = snapshot(tmp_path)
    for _ in range(2):
        output = resume(tmp_path)
        assert (output.status, "No checkpoint is sound" in output.err) == (2, True)
    assert snapshot(tmp_path) == before


@pytest.mark.slow
def test_a_finished_run_that_cannot_be_completed_is_not_trained_over(unbroken, tmp_path):
    run = shutil.copytree(unbroken, tmp_path / "run", ignore=shutil.ignore_patterns("best", "checkpoints"))
    assert resume(run).status == 2
    assert snapshot(run / "export") == snapshot(unbroken / "export")


@pytest.mark.slow
def test_a_checkpoint_of_a_newer_release_is_refused_and_not_taken_for_damage(tmp_path):
    (stopped(tmp_path, 7) / "checkpoints" / "checkpoint-6" / "manifest.json").write_text('{"format_version": 99}')
    output = resume(tmp_path)
    assert (output.status, "format_version 99" in output.err) == (2, True)


@pytest.mark.slow
def test_an_export_of_a_run_that_died_in_its_last_scoring_is_made_again(tmp_path):
    command = [*TABULAR, "--resume", "--output-dir"]
    succeed(*command, tmp_path / "unbroken")
    with mock.patch("trainers.workflows.recipe.score", side_effect=KeyboardInterrupt):
        cli(*command, tmp_path / "broken")
    succeed("export", tmp_path / "broken")
    succeed(*command, tmp_path / "broken")
    assert snapshot(tmp_path / "broken/export") == snapshot(tmp_path / "unbroken/export")


@pytest.mark.slow
def test_the_pooling_that_hf_implies_does_not_stop_a_resume(tiny_bert, tmp_path):
    command = ["text", "--model", tiny_bert, "--max-steps", 1, "--resume", "--output-dir", tmp_path]
    succeed(*command)
    assert "no --pool mean" in cli(*command, "--export", "hf").err
    succeed(*command, "--export", "hf-encoder")


@pytest.mark.slow
def test_a_fingerprint_that_a_later_release_adds_does_not_stop_a_resume_but_a_new_split_does(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests" / "released" / "format-1", tmp_path / "copy"))
    shutil.rmtree("text/checkpoints/checkpoint-8")
    Path("text/metrics.json").unlink()
    command = [*json.loads(Path("expected.json").read_bytes())["text"]["command"], "--resume"]
    known = Experiment.fingerprints
    monkeypatch.setattr(Experiment, "fingerprints", lambda self: {**known(self), "something new": "1"})
    assert "the test data has changed" in cli(*command, "--test", "texts.csv").err
    assert "Resuming after step 5" in succeed(*command)
