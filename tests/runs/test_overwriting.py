"""`--overwrite` keeps the old run until the new one is whole."""

import os
import shlex
import shutil
import signal
from pathlib import Path
from unittest import mock

import pytest
import torch

from tests.runs.test_failed_saves import Crash, Disk, finish_quickly  # noqa: F401
from tests.runs.test_other_files import plant
from tests.support import best_bytes, cli, dying_after, losses, snapshot, succeed
from trainers import Predictor, RunError, Trainer
from trainers.engine.loop import Loop
from trainers.runs.folder import RunFolder

OLD = ["tabular", "--backend", "torch", "--hidden-sizes", 4, "--max-steps", 3, "--save-steps", 2]
NEW = [*OLD, "--max-steps", 4, "--seed", 1]
ROW = "170,7.3,red,smooth"


def answer(run):
    return Predictor.load(run).predict(ROW)


def in_place(run):
    return {name: content for name, content in snapshot(run).items() if not name.startswith(".replacement")}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    succeed(*OLD, "--export", "fp16", "--max-metric-drop", 1, "--output-dir", folder / "old")
    succeed(*NEW, "--output-dir", folder / "new")
    assert answer(folder / "old") != answer(folder / "new")
    return folder


@pytest.fixture
def run(sound, tmp_path):
    return shutil.copytree(sound / "old", tmp_path / "run")


def assert_is_new(run, sound):
    assert snapshot(run).keys() == snapshot(sound / "new").keys()
    assert (best_bytes(run), answer(run)) == (best_bytes(sound / "new"), answer(sound / "new"))
    assert [path.name for path in run.rglob(".*")] == [".lock"]


@pytest.mark.slow
def test_a_nan_leaves_the_folder_as_it_was(run):
    before, failed = snapshot(run), cli(*NEW, "--output-dir", run, "--overwrite", "--lr", 1e30)
    assert (failed.status, snapshot(run)) == (1, before)
    assert failed.err.endswith(f"Try a lower --lr. The earlier run in {run} is kept.\n")
    assert "has finished" in succeed(*OLD, "--output-dir", run, "--resume")


@pytest.mark.slow
def test_a_failed_export_keeps_both_runs(run, sound):
    before = snapshot(run)
    with mock.patch("trainers.export.variants.Variants.write", side_effect=RunError("It lost too much.")):
        failed = cli(*NEW, "--output-dir", run, "--overwrite", "--export", "int8")
    assert (failed.status, in_place(run)) == (1, before)
    assert f"The new one is in {run / '.replacement'}. --resume finishes it" in failed.err
    assert f"delete {run / '.replacement'}" in cli(*OLD, "--output-dir", run, "--resume").err
    assert (
        "would be overwritten" in cli(*NEW, "--output-dir", run, "--overwrite", "--init-from", run / ".replacement").err
    )

    done = cli(*NEW, "--output-dir", run, "--resume")
    assert ("has finished" in done.err, done.out.splitlines()[-1]) == (True, f"run: {run}")
    assert ".replacement" not in (run / "report.html").read_text()
    assert_is_new(run, sound)


@pytest.mark.slow
@pytest.mark.parametrize("has_started", [False, True])
def test_the_command_that_a_signal_prints_finishes_the_new_run(run, sound, has_started):
    with dying_after(1):  # an earlier attempt, which is not the one to continue
        cli(*NEW, "--output-dir", run, "--overwrite", "--seed", 2)
    before, step = in_place(run), Loop._step

    def signalled(*arguments, **options):
        os.kill(os.getpid(), signal.SIGTERM)
        return step(*arguments)

    with mock.patch("trainers.engine.loop.Loop._step" if has_started else "trainers.workflows.recipe.run", signalled):
        stopped = cli(*NEW, "--output-dir", run, "--overwrite")
    assert (stopped.status, in_place(run)) == (128 + signal.SIGTERM, before)
    _, _, recipe, *flags = shlex.split(stopped.err.splitlines()[-1])
    assert ("Resuming after step 1" in succeed(recipe.removeprefix("recipes."), *flags)) == has_started
    assert_is_new(run, sound)


@pytest.mark.slow
def test_a_full_disk_leaves_the_old_run_and_the_advice_makes_the_new_one(sound, tmp_path, monkeypatch):
    with monkeypatch.context() as patches:
        run = shutil.copytree(sound / "old", tmp_path / "watched")
        operations = Disk(patches, run).operations
        succeed(*NEW, "--output-dir", run, "--overwrite")
    writes = [number for number, name in enumerate(operations) if name == "write"]
    for number in (writes[0], writes[len(writes) // 2], writes[-1]):
        run = shutil.copytree(sound / "old", tmp_path / str(number))
        with monkeypatch.context() as patches:
            Disk(patches, run, number)
            failed = cli(*NEW, "--output-dir", run, "--overwrite")
        assert (failed.status, in_place(run)) == (1, snapshot(sound / "old"))
        succeed(*NEW, "--output-dir", run, "--resume" if "again with --resume" in failed.err else "--overwrite")
        assert_is_new(run, sound)


@pytest.mark.slow
@pytest.mark.parametrize("crash", [False, True], ids=["error", "crash"])
def test_the_move_into_place_may_fail_at_any_point(sound, tmp_path, monkeypatch, crash):
    answers = [answer(sound / "old"), answer(sound / "new")]
    whole = snapshot(sound / "new") | {"export/mine.md": b"mine"}

    def attempt(number):
        run = shutil.copytree(sound / "old", tmp_path / str(number))
        shutil.copytree(sound / "new", run / ".replacement")
        (run / "export/mine.md").write_text("mine")
        with monkeypatch.context() as patches:
            disk = Disk(patches, run, number, crash)
            try:
                RunFolder(run).accept_replacement()
            except (Crash, OSError):
                assert number is not None
        between_renames = not (run / "export").exists()
        assert between_renames or answer(run) in answers
        if (run / ".replacement").exists():
            assert snapshot(sound / "old").items() <= snapshot(run).items()
        else:
            assert RunFolder(run).saved_settings()["seed"] == 1
            RunFolder(run).recover()
            assert snapshot(run) == whole, number
        return disk.operations, between_renames

    operations, _ = attempt(None)
    assert sum(attempt(number)[1] for number in range(len(operations))) == crash


@pytest.mark.slow
def test_a_resume_finishes_a_move_that_was_killed(run, sound):
    shutil.copytree(sound / "new", run / ".replacement")
    with mock.patch("trainers.runs.layout.remove_events", side_effect=Crash), pytest.raises(Crash):
        RunFolder(run).accept_replacement()
    assert "has finished" in succeed(*NEW, "--output-dir", run, "--resume")
    assert_is_new(run, sound)


@pytest.mark.slow
def test_the_new_checkpoints_go_to_the_linked_disk_and_the_folder_may_be_a_link_too(run, sound, tmp_path):
    (run / "checkpoints").symlink_to((run / "checkpoints").rename(tmp_path / "disk"))
    (link := tmp_path / "link").symlink_to(run)
    with dying_after(3):
        cli(*NEW, "--output-dir", link, "--overwrite")
    assert (tmp_path / "disk/.replacement/checkpoint-2").is_dir()
    check = plant(run / "best")
    assert "Resuming after step 2" in succeed(*NEW, "--output-dir", link, "--resume")
    check()
    assert sorted(path.name for path in (tmp_path / "disk").iterdir()) == ["checkpoint-2", "checkpoint-4"]
    assert (link.is_symlink(), answer(link)) == (True, answer(sound / "new"))


@pytest.mark.slow
def test_a_run_that_another_process_finishes_meanwhile_is_not_lost(sound, tmp_path):
    def finish_first(workers):
        shutil.copytree(sound / "old", tmp_path, dirs_exist_ok=True)

    with mock.patch("trainers.backends.protocol.Workers.barrier", finish_first):
        assert "Another process has changed" in cli(*NEW, "--output-dir", tmp_path, "--overwrite").err
    assert snapshot(tmp_path) == snapshot(sound / "old")


def test_an_input_that_would_be_removed_is_refused(tmp_path):
    succeed(*OLD, "--folds", 2, "--export", "none", "--output-dir", tmp_path)
    (tmp_path / "suspects.csv").write_text("x,label\n" + "".join(f"{n % 7},{n % 2}\n" for n in range(40)))
    refused = cli(*NEW, "--train", tmp_path / "suspects.csv", "--output-dir", tmp_path, "--overwrite")
    assert (refused.status, "--overwrite would remove it" in refused.err) == (2, True)


@pytest.mark.slow
def test_a_trainer_and_a_conversion_keep_the_old_run_too(run, tmp_path, tiny_bert):
    from transformers import AutoModelForSequenceClassification

    before, source = snapshot(run), shutil.copytree(tiny_bert, tmp_path / "theirs")
    AutoModelForSequenceClassification.from_pretrained(tiny_bert).save_pretrained(source)
    with mock.patch("trainers.export.fp32.compare", side_effect=RunError("it differs")):
        failed = cli("convert", "checkpoint", source, "--output-dir", run, "--overwrite")
    assert (failed.status, in_place(run)) == (1, before)

    def fit(value):
        settings = {"max_steps": 2, "output_dir": str(run), "overwrite": True, "export": "none"}
        return Trainer(torch.nn.Linear(2, 2), settings).fit([([value, 1.0], n % 2) for n in range(20)])

    with pytest.raises(RunError, match="The earlier run"):
        fit(float("nan"))
    assert snapshot(run) == before
    assert (fit(1.0).output_dir, len(losses(run)), Path(run, "export").exists()) == (run, 2, False)
