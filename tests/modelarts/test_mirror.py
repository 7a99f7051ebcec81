"""Recipes with obs:// addresses, through the OBS SDK."""

import json
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import recipes
from tests.support import TABLE_SAMPLE, best_bytes, cli, dying_after, losses, snapshot
from trainers import RunError
from trainers.runs.migrations import FORMAT_VERSION
from trainers.runs.mirror import MirroredFolder
from trainers.utils.addresses import Address

TABULAR = ["tabular", "--backend", "torch", "--max-steps", 9, "--save-steps", 3, "--keep-checkpoints", 1]
BRIEF = [*TABULAR, "--export", "none"]


@pytest.fixture
def kept(storage):
    return ["--train_url", f"{storage.address}/run/"]


def own_files(folder):
    return {name: content for name, content in snapshot(folder).items() if not name.startswith(".")}


@pytest.mark.parametrize(("settings", "is_own"), [({"folds": 3}, True), ({"lists_suspects": True}, True), ({}, False)])
def test_a_new_machine_restores_the_suspects_only_if_the_run_wrote_them(settings, is_own, tmp_path):
    objects = {"run.json": json.dumps({"format_version": FORMAT_VERSION, "settings": settings}), "suspects.csv": "file"}
    store = SimpleNamespace(
        names=lambda folder: list(objects),
        get=lambda source, target: target.write_text(objects[str(source).rpartition("/")[2]]),
    )
    folder = MirroredFolder(tmp_path / "run", Address("bucket", "run"), store)
    folder.restore()
    assert folder.identity.exists() and folder.suspects.exists() == is_own


@pytest.mark.slow
def test_python_reads_and_writes_addresses_and_storage_ends_as_the_folder_is(storage, tmp_path):
    storage.put("数据/a table.csv", TABLE_SAMPLE.read_bytes())
    storage.put("数据/unrelated.bin")
    storage.put("run/notes.txt", b"theirs")
    (tmp_path / "private.txt").write_text("mine")
    places = {"data_url": f"s3://{storage.bucket}/数据/", "train_url": f"{storage.address}/run", "output_dir": tmp_path}
    result = recipes.tabular.run({"train": "a table.csv", "backend": "torch", "max_steps": 2, **places})

    assert result.config.train == f"{storage.address}/数据/a table.csv"
    assert "数据/unrelated.bin" not in storage.keys_of("GET")
    here = own_files(tmp_path)
    assert "export/model.onnx" in here
    assert here.pop("private.txt")
    assert storage.objects("run/") == here | {"notes.txt": b"theirs"}
    assert storage.keys_of("PUT")[-1] == "run/metrics.json"

    assert cli("tabular", "--config", "config.json", "--export", "none").status == 0  # repeats it, in a new folder
    assert storage.objects("run/") == here | {"notes.txt": b"theirs"}


@pytest.mark.slow
def test_a_checkpoints_marker_goes_last_and_the_old_one_goes_after_it(storage, kept):
    assert cli(*BRIEF, *kept).status == 0
    events = [(method, key.partition("checkpoint-")[2]) for method, key in storage.requests if "checkpoint-" in key]
    files = ["model.safetensors", "optimizer.safetensors", "progress.json"]
    sent = [name for method, name in events if method == "PUT"]
    assert len(sent) == len(set(sent))
    marker = events.index(("PUT", "6/manifest.json"))
    assert all(events.index(("PUT", f"6/{name}")) < marker for name in files)
    assert events[marker + 1] == ("DELETE", "3/manifest.json")
    assert {name.partition("/")[0] for name in storage.objects("run/checkpoints/")} == {"checkpoint-9"}


@pytest.mark.slow
def test_an_upload_that_fails_keeps_the_files_and_the_advice_sends_them(storage, kept):
    assert cli(*BRIEF, "--output-dir", "unbroken").status == 0
    storage.fault = lambda method, key: 503 if key.endswith("checkpoint-6/progress.json") else None
    failed = cli(*BRIEF, *kept)
    (local,) = Path("runs").absolute().iterdir()
    assert (failed.status, failed.err.count("error: ")) == (1, 1)
    assert f"--output-dir {local} --train_url {storage.address}/run --resume" in failed.err
    assert "checkpoint-3/manifest.json" in storage.objects("run/checkpoints/")

    storage.fault = lambda method, key: None
    resumed = cli(*BRIEF, *kept, "--output-dir", local, "--resume")
    assert "Resuming after step 6" in resumed.err
    assert storage.objects("run/") == own_files(local)
    assert best_bytes(local) == best_bytes("unbroken")


def test_the_advice_after_a_failed_upload_can_be_pasted(storage, tmp_path):
    storage.fault = lambda method, key: 403 if method == "PUT" else None
    flags = ["--output-dir", str(tmp_path / "it's a run"), "--train_url", f"{storage.address}/a & b"]
    advice = cli(*BRIEF, *flags).err.rpartition("run again with ")[2]
    assert shlex.split(advice.removesuffix(".\n")) == [*flags, "--resume"]


@pytest.mark.slow
def test_a_restart_does_not_turn_a_failed_export_into_a_success(storage, kept, monkeypatch):
    def fail_the_gate(variants, variant, folder, max_drop):
        raise RunError(f"{variant} was not written.")

    monkeypatch.setattr("trainers.export.variants.Variants.write", fail_the_gate)
    for container in ("first", "second"):
        output = cli(*TABULAR, *kept, "--export", "int8", "--output-dir", container, "--resume")
        assert (output.status, "int8 was not written" in output.err) == (1, True)
    assert "has finished" in output.err


@pytest.mark.slow
def test_a_folder_that_is_behind_storage_catches_up_and_one_of_another_run_is_refused(storage, kept):
    with dying_after(4):
        cli(*BRIEF, *kept, "--output-dir", "behind")
    assert "Resuming after step 3" in cli(*BRIEF, *kept, "--output-dir", "ahead", "--resume").err
    assert "has finished" in cli(*BRIEF, *kept, "--output-dir", "behind", "--resume").err
    assert (losses("behind"), best_bytes("behind")) == (losses("ahead"), best_bytes("ahead"))

    assert cli(*BRIEF, "--seed", 1, "--output-dir", "other").status == 0
    before = storage.objects()
    assert "hold different runs" in cli(*BRIEF, *kept, "--seed", 1, "--output-dir", "other", "--resume").err
    assert f"Cannot resume {storage.address}/run: --seed was 0" in cli(*BRIEF, *kept, "--seed", 1, "--resume").err
    assert storage.objects() == before


@pytest.mark.slow
def test_a_run_in_storage_is_replaced_only_on_request(storage, kept):
    assert cli(*BRIEF, *kept).status == 0
    assert f"{storage.address}/run already holds a run" in cli(*BRIEF, *kept).err
    before, new = storage.objects("run/"), [*BRIEF, *kept, "--seed", 1, "--max-steps", 5]
    assert f"The earlier run in {storage.address}/run is kept." in cli(*new, "--overwrite", "--lr", 1e30).err
    assert storage.objects("run/") == before
    with dying_after(4):
        cli(*new, "--overwrite")
    assert before.items() < storage.objects("run/").items()
    assert "Resuming after step 3" in cli(*new, "--output-dir", "elsewhere", "--resume").err
    assert storage.objects("run/") == own_files("elsewhere")
    assert len(losses("elsewhere")) == 5

    storage.put("theirs/config.json")
    assert "but no run.json" in cli(*BRIEF, "--train_url", f"{storage.address}/theirs", "--overwrite").err


@pytest.mark.slow
@pytest.mark.parametrize("refused", ["run/export/model.onnx", "run/run.json", "run/metrics.json"])
def test_a_new_run_is_whole_in_storage_before_the_old_one_is_touched(storage, kept, refused):
    command = [*TABULAR, *kept, "--hidden-sizes", 4]
    assert cli(*command).status == 0
    new = [*command, "--max-steps", 2]
    storage.fault = lambda method, key: 403 if (method, key) == ("PUT", refused) else None
    assert f"--train_url {storage.address}/run --resume" in cli(*new, "--overwrite", "--output-dir", "lost").err
    storage.fault = lambda method, key: None
    assert "Finish that with --resume first" in cli(*command, "--overwrite").err
    assert "has finished" in cli(*new, "--output-dir", "elsewhere", "--resume").err
    assert storage.objects("run/") == own_files("elsewhere")
    assert best_bytes("elsewhere") == best_bytes("lost")


def test_a_bucket_that_cannot_be_written_to_is_found_out_before_training(storage, kept):
    storage.fault = lambda method, key: 403 if method == "PUT" else None
    output = cli(*BRIEF, *kept, "--output-dir", "run")
    assert (output.status, "OBS answered 403" in output.err) == (1, True)
    assert storage.keys_of("PUT") == ["run/run.json"]
    assert not Path("run/history.jsonl").exists()


@pytest.mark.slow
def test_the_weights_are_sent_though_the_export_fails(storage, kept, monkeypatch):
    def fail(*arguments, **options):
        raise RunError("The export failed.")

    monkeypatch.setattr("trainers.export.folder.write_export", fail)
    assert "The export failed." in cli(*TABULAR, *kept).err
    assert {"metrics.json", "best/manifest.json"} <= storage.objects("run/").keys()


@pytest.mark.slow
def test_each_compared_optimizer_has_its_own_folder_in_storage(storage):
    storage.put("data/iris.data", b"5,3,1,0.2,a\n5,3,1,0.3,a\n5,3,1,0.1,a\n6,3,5,2,b\n7,3,5,2,b\n6,3,6,2,b\n")
    flags = ["--data_url", f"{storage.address}/data", "--output-dir", f"{storage.address}/all", "--backend", "torch"]
    assert cli("iris", "--optimizer", "all", "--max-steps", 1, "--export", "none", *flags).status == 0
    (local,) = Path("runs").iterdir()
    stored = storage.objects("all/")
    assert stored == {name: content for name, content in own_files(local).items() if "/." not in name}
    assert "loss.png" in stored
    assert json.loads(stored["sgd/config.json"])["optimizer"] == "sgd"
    shutil.rmtree(local)
    assert f"{storage.address}/all/none already holds a run" in cli("iris", "--optimizer", "all", *flags).err


@pytest.mark.slow
def test_other_files_are_neither_sent_nor_fetched_nor_removed(storage, kept):
    command = [*TABULAR, *kept, "--log-to", "tensorboard"]
    with dying_after(4):
        cli(*command, "--output-dir", "first")
    folders = ["best", "export", "export/web", "checkpoints", "checkpoints/checkpoint-3", "tensorboard"]
    names = [f"{folder}/theirs.txt" for folder in folders] + ["export/app/manifest.json"]
    theirs = dict.fromkeys([*names, "tensorboard/events.out.tfevents.1700000000.host.1.0"], b"theirs")
    for name, content in theirs.items():
        storage.put(f"run/{name}", content)
    for flags in (["--resume"], ["--resume", "--export", "fp16"], ["--overwrite"]):
        assert cli(*command, "--output-dir", "second", *flags).status == 0
        Path("second/export/mine.txt").write_text("mine")
        here = own_files("second")
        del here["export/mine.txt"]
        assert here.keys().isdisjoint(theirs)
        assert storage.objects("run/") == here | theirs

    storage.put("run/export/model.int8.onnx", b"theirs")
    before, output = storage.objects(), cli(*command, "--resume", "--export", "int8")
    assert (output.status, "run/export/model.int8.onnx" in output.err, storage.objects()) == (2, True, before)


@pytest.mark.slow
def test_a_comparison_touches_only_its_plot_in_the_folder_above_its_runs(storage):
    flags = ["--train_url", f"{storage.address}/all", "--backend", "torch", "--max-steps", 1, "--export", "none"]
    storage.put("all/config.json", b"theirs")
    assert cli("iris", "--optimizer", "all", *flags).status == 0
    assert storage.objects("all/")["config.json"] == b"theirs"
    storage.put("other/loss.png", b"theirs")
    assert (
        "other/loss.png" in cli("iris", "--optimizer", "all", *flags[2:], "--train_url", f"{storage.address}/other").err
    )


def test_missing_data_is_bad_input(storage):
    output = cli("tabular", "--data_url", storage.address, "--train", "absent.csv")
    assert (output.status, f"{storage.address}/absent.csv" in output.err) == (2, True)
