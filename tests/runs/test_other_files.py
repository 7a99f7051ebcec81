"""No command removes or replaces a file that it did not write."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from torch.utils.tensorboard import SummaryWriter

from tests.runs.test_failed_saves import Crash, Disk, finish_quickly  # noqa: F401
from tests.support import ROOT, cli, dying_after, manifest, snapshot, succeed
from trainers import Predictor, Trainer
from trainers.export.formats import exported_names
from trainers.runs import saved_folder
from trainers.runs.checkpoints import Checkpoints
from trainers.runs.manifest import verify_checksums, write_checksums

TABULAR = ["tabular", "--backend", "torch", "--max-steps", 6, "--save-steps", 2, "--max-metric-drop", 1]
RELEASED = ROOT / "tests" / "released" / "format-1"
ROW = "170,7.3,red,smooth"


def plant(run):
    """Puts a user's things into every folder, and returns a check that they are where and as they were."""
    planted = []
    for folder in [run, *(path for path in run.rglob("*") if path.is_dir())]:
        for name in ("mine-empty", "mine-app", ".mine.previous"):
            (folder / name).mkdir()
        for name in ("mine.md", ".mine.partial", ".mine.removed", "mine-app/manifest.json", ".mine.previous/a"):
            (folder / name).write_text(f"{folder} {name}")
        for name, target in {"mine-link": "mine.md", "mine-folder-link": "mine-app", "mine-dangling": "no"}.items():
            (folder / name).symlink_to(target)
        planted += [*folder.glob("*mine*"), folder / "mine-app/manifest.json", folder / ".mine.previous/a"]

    def state():
        return {path: (path.lstat().st_ino, path.is_file() and path.read_bytes()) for path in planted}

    def check():
        assert state() == before
        for file in run.rglob("manifest.json"):
            assert file.parent.name == "mine-app" or "mine" not in "".join(json.loads(file.read_bytes())["files"])

    before = state()
    return check


def quietly(*command):
    said = succeed(*command)
    assert "damaged" not in said and ".bak" not in said
    return said


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run = tmp_path_factory.mktemp("finished")
    succeed(*TABULAR, "--export", "web", "paddlejs", "--log-to", "tensorboard", "--output-dir", run)
    return run


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.mark.slow
def test_every_command_leaves_them_in_every_folder(run):
    (run / "checkpoints/checkpoint-99").mkdir()
    with SummaryWriter(run / "tensorboard") as writer:
        writer.add_scalar("train/loss", 1.0, 1)
    theirs = max((run / "tensorboard").iterdir(), key=lambda file: file.stat().st_mtime)
    check, train = plant(run), [*TABULAR, "--log-to", "tensorboard", "--keep-checkpoints", 1, "--output-dir", run]
    for command in (
        ["export", run, "--formats", "fp16", "web", "paddlejs"],
        [*train, "--resume", "--export", "int8"],
        [*train, "--overwrite", "--export", "none"],
        ["export", run],
    ):
        quietly(*command)
        check()
    with dying_after(5):
        cli(*train, "--overwrite")
    check()
    assert "Resuming after step 4" in quietly(*train, "--resume", "--export", "web")
    check()
    assert Checkpoints(run / "checkpoints").steps() == [6]
    assert (theirs.exists(), len(list(run.glob("tensorboard/events.*")))) == (True, 2)
    assert not [*run.glob("export/paddlejs/*.json"), *run.glob("export/model.*.onnx")]
    assert Predictor.load(run).predict(ROW)


@pytest.mark.slow
def test_a_released_run_gets_the_same_care(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "copy"))
    run = Path("text").absolute()
    command, check = json.loads(Path("expected.json").read_bytes())["text"]["command"], plant(run)
    quietly("export", run, "--formats", "fp16", "hf-encoder", "--max-metric-drop", 1)
    in_hf = plant(run / "export/hf-encoder")
    quietly("export", run, "--formats", "hf-encoder")
    assert set(manifest(run)["files"]) <= set(exported_names(["fp16", "int8", "hf-encoder"], ["tokenizer.json"]))
    (run / "metrics.json").unlink()
    Checkpoints(run / "checkpoints").remove(8)
    assert "Resuming after step 5" in quietly(*command, "--resume")
    quietly(*command, "--overwrite")
    check()
    in_hf()


@pytest.mark.slow
def test_so_do_a_trainers_run_and_a_converted_one(tmp_path, tiny_bert):
    from transformers import AutoModelForSequenceClassification

    def fit(**order):
        settings = {"max_steps": 2, "save_steps": 1, "output_dir": str(tmp_path / "run"), **order}
        Trainer(torch.nn.Linear(2, 2), settings).fit([([float(n), 1.0], n % 2) for n in range(20)])

    fit()
    check = plant(tmp_path / "run")
    (tmp_path / "run/export/model.onnx").unlink()
    fit(resume=True)
    verify_checksums(tmp_path / "run/export")
    source = shutil.copytree(tiny_bert, tmp_path / "theirs")
    AutoModelForSequenceClassification.from_pretrained(tiny_bert).save_pretrained(source)
    convert = ["convert", "checkpoint", source, "--output-dir", tmp_path / "run", "--overwrite"]
    quietly(*convert)
    check()
    (tmp_path / "run/metrics.json").write_text("from evaluate --json")
    assert "no record of writing" in cli(*convert).err


@pytest.mark.slow
def test_so_does_a_comparison_of_optimizers(tmp_path):
    command = ["iris", "--optimizer", "all", "--backend", "torch", "--max-steps", 1, "--output-dir", tmp_path]
    (tmp_path / "loss.png").write_text("mine")
    assert (cli(*command, "--overwrite").status, snapshot(tmp_path)) == (2, {"loss.png": b"mine"})
    (tmp_path / "loss.png").unlink()
    succeed(*command)
    check = plant(tmp_path)
    quietly(*command, "--overwrite")
    check()


@pytest.mark.slow
def test_the_names_that_are_checked_early_are_those_that_are_written(finished):
    written = {name for name in manifest(finished)["files"] if not name.startswith("web/chunks/")}
    assert {*written, "model.onnx.data"} == set(exported_names(["web", "paddlejs"]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "wanted", "make"),
    [
        ("model.fp16.onnx", "fp16", Path.touch),
        ("model.fp16.onnx", "fp16", Path.mkdir),
        ("model.int8.onnx.data", "int8", lambda path: path.symlink_to("nowhere")),
        ("web/index.html", "web", Path.touch),
        ("web", "web", Path.touch),
        ("paddlejs", "paddlejs", lambda path: path.symlink_to(path.parent.parent)),
        ("model.onnx", "onnx", Path.touch),
        ("", "onnx", lambda path: path.symlink_to(path.parent / "best")),
    ],
)
def test_a_file_with_a_name_that_is_needed_is_refused_before_any_work(run, name, wanted, make):
    shutil.rmtree(run / "export")
    if wanted != "onnx":
        succeed("export", run)
    (run / "export" / name).parent.mkdir(exist_ok=True)
    make(run / "export" / name)
    before, train = snapshot(run), [*TABULAR, "--output-dir", run, "--export", wanted]
    for command in (["export", run, "--formats", wanted], [*train, "--resume"], [*train, "--overwrite", "--dry-run"]):
        output = cli(*command)
        assert (output.status, output.err.count("error: ")) == (2, 1)
        assert f"no record of writing {run / 'export' / name}," in output.err
    assert snapshot(run) == before


@pytest.mark.slow
def test_an_edited_page_stays_until_its_bundle_goes_and_then_has_a_backup(run):
    page = run / "export/web/index.html"
    original = page.read_bytes()
    page.write_text("first")
    (run / "export/web/demo.css").unlink()
    before = snapshot(run / "export/web")
    assert "stays as it is" in succeed("export", run, "--formats", "fp16")
    assert snapshot(run / "export/web") == before
    assert "kept as index.html.bak" in succeed("export", run, "--formats", "web")
    assert page.read_bytes() == original
    page.write_text("second")
    succeed(*TABULAR, "--output-dir", run, "--overwrite")
    assert snapshot(run / "export/web") == {"index.html.bak": b"first", "index.html.bak.2": b"second"}


def test_a_plot_in_a_run_that_has_not_made_its_own_has_a_backup(tmp_path):
    with dying_after(3):
        cli(*TABULAR, "--output-dir", tmp_path)
    (tmp_path / "loss.png").write_text("mine")
    assert "kept as loss.png.bak" in succeed(*TABULAR, "--output-dir", tmp_path, "--resume")
    assert (tmp_path / "loss.png.bak").read_text() == "mine"


def test_a_damaged_checkpoint_leaves_them_behind_and_spares_an_earlier_one(tmp_path):
    with dying_after(5):
        cli(*TABULAR, "--output-dir", tmp_path)
    (tmp_path / "checkpoints/damaged-checkpoint-4").mkdir()
    check = plant(tmp_path)
    (tmp_path / "checkpoints/checkpoint-4/model.safetensors").write_text("torn")
    assert "kept as damaged-checkpoint-4.2" in succeed(*TABULAR, "--output-dir", tmp_path, "--resume")
    check()
    verify_checksums(tmp_path / "checkpoints/checkpoint-4")


@pytest.mark.slow
def test_a_checkpoint_without_a_manifest_does_not_pass_into_the_next_run(run):
    (run / "checkpoints/checkpoint-6/manifest.json").write_text("torn")
    succeed(*TABULAR, "--max-steps", 2, "--export", "none", "--output-dir", run, "--overwrite")
    assert Checkpoints(run / "checkpoints").steps() == [2]


@pytest.mark.slow
def test_checkpoints_may_lie_on_another_disk_and_no_link_inside_is_followed(run, tmp_path):
    for name in ("checkpoints", "export/web"):
        (run / name).symlink_to((run / name).rename(tmp_path / Path(name).name))
    site = snapshot(tmp_path / "web")
    quietly(*TABULAR, "--max-steps", 2, "--output-dir", run, "--overwrite")
    assert ((run / "export/web").is_symlink(), snapshot(tmp_path / "web")) == (True, site)
    assert os.listdir(tmp_path / "checkpoints") == ["checkpoint-2"]  # noqa: PTH208


def save(path, contents):
    with saved_folder.replacing(path) as folder:
        for name, content in contents.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content.encode())
        write_checksums(folder, {})


OLD = {"model": "old", "gone/a": "old", "web/page": "old", "web/edited": "old"}
NEW = {"model": "new", "web/page": "new", "web/edited": "new", "taken": "new", "added/a": "new"}


def move_in(path):
    source = path.parent.parent / "elsewhere"
    save(source, NEW)
    saved_folder.move(source, path)


def test_a_change_of_several_steps_is_made_whole_or_not_at_all(tmp_path):
    save(path := tmp_path / "export", OLD)
    check, before = plant(path), snapshot(tmp_path)
    with pytest.raises(Crash), saved_folder.all_or_nothing(path) as copy:
        save(copy, NEW)
        raise Crash
    assert snapshot(tmp_path) == before
    with saved_folder.all_or_nothing(path) as copy:
        assert verify_checksums(copy)["files"].keys() == OLD.keys()
        save(copy, NEW)
    assert (verify_checksums(path)["files"].keys(), list(tmp_path.iterdir())) == (NEW.keys(), [path])
    check()


@pytest.mark.slow
@pytest.mark.parametrize("crash", [False, True], ids=["error", "crash"])
@pytest.mark.parametrize(
    "change", [lambda path: save(path, NEW), move_in, saved_folder.remove], ids=["replace", "move", "remove"]
)
def test_they_survive_a_failure_at_any_point_and_the_folder_is_never_half_new(tmp_path, monkeypatch, change, crash):
    def attempt(number):
        path = tmp_path / str(number) / "export"
        save(path, OLD)
        check = plant(path)
        (path / "web/edited").write_text("edit")
        (path / "taken").write_text("theirs")
        with monkeypatch.context() as patches:
            disk = Disk(patches, path.parent, number, crash)
            try:
                change(path)
            except (Crash, OSError):
                assert number is not None
        assert_not_mixed(path)
        saved_folder.recover(path)
        assert_not_mixed(path)
        check()
        assert {b"edit", b"theirs"} <= set(snapshot(path).values())
        assert list(path.parent.iterdir()) == [path]
        return disk.operations

    def assert_not_mixed(path):
        found = {name: content.decode() for name, content in snapshot(path).items() if content in (b"old", b"new")}
        assert found in ({}, NEW, {name: "old" for name in OLD if name != "web/edited"})
        assert bool(found) == (path / "manifest.json").exists()

    operations = attempt(None)
    assert {"rename", "unlink", "rmdir"} <= set(operations)
    for number in range(len(operations)):
        attempt(number)


@pytest.mark.parametrize("leftover", ["previous", "removed"])
def test_what_a_crash_of_the_release_left_aside_is_given_back(tmp_path, leftover):
    run = shutil.copytree(RELEASED / "tabular", tmp_path / "run")
    whole = snapshot(run / "export")
    aside = shutil.copytree(run / "export", run / f".export.{leftover}")
    (aside / "serve.py").write_text("mine")
    saved_folder.recover(run / "export")
    assert (snapshot(run / "export"), aside.exists()) == (whole | {"serve.py": b"mine"}, False)
