"""Two jobs with one output neither mix their content nor both succeed."""

import shutil

import pytest

from tests.support import ROOT, cli, snapshot, succeed
from trainers.inference.exported import ExportedModel
from trainers.storage import files
from trainers.storage.files import sole_writer

RELEASED = ROOT / "tests" / "released" / "format-1"
INPUT = [RELEASED / "tabular", "--input", RELEASED / "table.csv"]


def test_a_second_predict_is_refused_while_the_first_is_writing(tmp_path, monkeypatch):
    output, answered, second = tmp_path / "answers.jsonl", ExportedModel.answered, []

    def with_a_second_job(model, examples):
        monkeypatch.undo()
        for number, each in enumerate(answered(model, examples)):
            if number == 3:
                second.append(cli("predict", *INPUT, "--top-k", 1, "--output", tmp_path / "link.jsonl"))
            yield each

    (tmp_path / "link.jsonl").symlink_to(output)
    (tmp_path / ".answers.jsonl.0123abcd.partial").write_text("of a job that was killed")
    monkeypatch.setattr(ExportedModel, "answered", with_a_second_job)
    succeed("predict", *INPUT, "--output", output)
    assert (second[0].status, "Another process is writing" in second[0].err) == (2, True)
    succeed("predict", *INPUT, "--output", tmp_path / "alone.jsonl")
    assert output.read_bytes() == (tmp_path / "alone.jsonl").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["alone.jsonl", "answers.jsonl", "link.jsonl"]


@pytest.mark.parametrize(
    "command",
    [["select", *INPUT, "--output"], ["convert", "fp16", RELEASED / "text/export/model.onnx"]],
    ids=["select", "fp16"],
)
def test_so_are_other_commands(tmp_path, command):
    with sole_writer(tmp_path / "out.csv"):
        refused = cli(*command, tmp_path / "out.csv")
    assert (refused.status, "Another process is writing" in refused.err, snapshot(tmp_path)) == (2, True, {})


def test_writers_without_a_lock_each_give_a_whole_file(tmp_path):
    """As the workers of a script do, which all call `save_model`."""
    with files.replacing_file(tmp_path / "model.pt") as partial, partial.open("wb", buffering=0) as file:
        file.write(b"fir")
        files.replace_file(tmp_path / "model.pt", b"second")
        file.write(b"st")
    assert snapshot(tmp_path) == {"model.pt": b"first"}


@pytest.mark.parametrize("name", ["examples.json", "history.jsonl", "best/manifest.json"])
def test_answers_never_replace_a_file_of_the_run(tmp_path, name):
    before = snapshot(run := shutil.copytree(RELEASED / "tabular", tmp_path / "run"))
    refused = cli("predict", run, *INPUT[1:], "--output", run / name)
    assert (refused.status, "the run's own files" in refused.err, snapshot(run)) == (2, True, before)
