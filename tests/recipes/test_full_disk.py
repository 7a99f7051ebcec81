"""Output that cannot be written, and folders that cannot be used, give one line."""

import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, cli

RELEASED = ROOT / "tests" / "released" / "format-1"
RUN, TABLE = RELEASED / "tabular" / "export", RELEASED / "table.csv"


def to_full_disk(*arguments, **streams):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with Path("/dev/full").open("wb") as full:
        streams = {"stdout": full, "stderr": subprocess.PIPE} | streams
        command = [sys.executable, "-m", "recipes", *map(str, arguments)]
        return subprocess.run(command, **streams, env=environment, text=True, timeout=300)


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["predict", RUN, "--input", TABLE],
        ["evaluate", RUN, "--data", TABLE],
        ["evaluate", RUN, "--data", TABLE, "--json"],
        ["bench", "--help"],
    ],
    ids=["predict", "evaluate", "json", "help"],
)
def test_a_full_standard_output(arguments):
    done = to_full_disk(*arguments)
    assert (done.returncode, "Traceback" in done.stderr, "Exception ignored" in done.stderr) == (1, False, False)
    assert done.stderr.splitlines()[-1].startswith("error: Could not write the output: No space left on device.")


@pytest.mark.slow
def test_the_status_tells_where_even_the_message_has_no_room():
    assert to_full_disk("predict", RUN, "--input", TABLE, stderr=subprocess.STDOUT).returncode == 1


@pytest.mark.parametrize("source", ["-", "table.csv.gz"])
def test_no_room_for_the_temporary_copy_of_an_input(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    Path("table.csv.gz").write_bytes(gzip.compress(TABLE.read_bytes()))
    monkeypatch.setattr("tempfile.TemporaryFile", lambda: Path("/dev/full").open("w+b"))  # noqa: SIM115
    with TABLE.open() as table:
        monkeypatch.setattr(sys, "stdin", table)
        output = cli("predict", RUN, "--input", source)
    assert (output.status, output.err.count("\n"), "set TMPDIR" in output.err) == (1, 1, True)


def test_a_folder_that_onnxruntime_cannot_open_is_refused_before_training(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    outputs = [cli("tabular", "--output-dir", folder / "run")]
    assert not folder.exists()
    shutil.copytree(RUN.parent, folder)
    outputs += [cli("export", folder), cli("predict", folder, "--input", TABLE), cli("bench", folder)]
    for output in outputs:
        assert (output.status, output.err.count("\n"), "not in UTF-8" in output.err) == (2, 1, True)


def test_so_is_one_that_leaves_no_room_for_the_names_of_its_files(tmp_path):
    folder = Path(f"{tmp_path}{'/nnnnnnnnn' * 410}"[:4070])
    output = cli("tabular", "--output-dir", folder)
    assert (output.status, "too long" in output.err, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.slow
def test_other_odd_names_work(tmp_path, tiny_bert):
    folder = tmp_path / "中文 é😀 a\\b #?%41 [a]* .. :\n.onnx"
    flags = ["--max-steps", 1, "--export", "int8", "hf", "--max-metric-drop", 1, "--log-to", "tensorboard"]
    assert cli("text", "--model", tiny_bert, *flags, "--output-dir", folder).status == 0
    assert cli("predict", folder, "--variant", "int8", "--text", "oslo").status == 0
