"""Two real workers on the CPU against one."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from benchmarks.kills import steps_logged, wait_for_step
from tests.support import NER_SAMPLE, cli, dying_after, losses, save_tiny_model, snapshot

pytestmark = pytest.mark.slow

# 108 rows, so the last batch of an epoch has a single row, and the others divide unevenly.
TABULAR = ["tabular", "--batch-size", 107, "--epochs", 4, "--dropout", 0, "--device", "cpu", "--save-steps", 3]
# For the tests of how a job ends, in which the network does not matter.
PLAIN = [*TABULAR, "--hidden-sizes", 8, "--lr", 0.01, "--export", "none"]

# The command, and a note of whether Gloo's threads run when it returns, and when Python begins to shut down.
WATCHING_GLOO = """
import atexit, contextlib, gc, os, time
from pathlib import Path
from recipes.__main__ import main

def gloo_runs():
    names = []
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):
            names.append((thread / "comm").read_text())
    return "gloo" in "".join(names)

@atexit.register  # first, so it runs last
def report():
    deadline = time.monotonic() + 5  # Linux lists a thread for a moment after it was joined
    while gloo_runs() and time.monotonic() < deadline:
        time.sleep(0.01)
    Path(f"gloo-{os.environ['RANK']}").write_text(f"{ran} {gloo_runs()}")

gc.disable()  # what a collection happens to free must not count
main()
ran = gloo_runs()
"""


@contextlib.contextmanager
def launched(launcher, arguments, run, order="--resume", program=("-m", "recipes")):
    """Yields the launcher's process. No worker outlives the block."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    scripts = Path(sys.executable).parent
    flags = {
        "torchrun": ["--nproc-per-node=2"],
        "msrun": [
            "--worker_num=2",
            "--local_worker_num=2",
            "--join=True",
            f"--log_dir={run.parent / 'logs'}",
            "python",
        ],
    }[launcher]
    command = [scripts / launcher, "--master_addr=127.0.0.1", f"--master_port={port}", *flags]
    command += [*program, *arguments, "--output-dir", run, order]
    environment = os.environ | {"PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}", "GLOO_SOCKET_IFNAME": "lo"}
    environment["MS_NODE_TIMEOUT"] = "10"  # seconds until msrun's scheduler gives a worker up
    with run.with_suffix(".log").open("w") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment, cwd=run.parent)
    try:
        yield process
    finally:
        # By the run's folder, since a worker may have outlived its parent.
        for each in psutil.process_iter(["cmdline"]):
            if str(run) in (each.info["cmdline"] or ()):
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()


def workers_of(process):
    return [
        each
        for each in psutil.Process(process.pid).children(recursive=True)
        if "recipes" in each.cmdline() and each.environ().get("MS_ROLE") != "MS_SCHED"
    ]


def assert_two_workers_match_one(launcher, arguments, tmp_path, backend_of_one="torch", program=("-m", "recipes")):
    one, two = tmp_path / "one", tmp_path / "two"
    assert cli(*arguments, "--backend", backend_of_one, "--export", "none", "--output-dir", one).status == 0
    with launched(launcher, arguments, two, program=program) as process:
        assert process.wait(240) == 0, two.with_suffix(".log").read_text()
    assert two.with_suffix(".log").read_text().count("2 workers") == 1
    np.testing.assert_allclose(losses(two), losses(one), rtol=0, atol=1e-4)
    alone, together = (json.loads((run / "metrics.json").read_text()) for run in (one, two))
    assert together["dev"] == alone["dev"]
    assert (two / "export" / "model.onnx").exists()
    return two.with_suffix(".log").read_text()


def test_ner_under_torchrun_which_stops_gloo_before_python_shuts_down(tmp_path, tiny_bert):
    # 151 rows: steps of 25 + 25 + 25, and then a single row.
    flags = ["--batch-size", 25, "--gradient-accumulation-steps", 3, "--epochs", 2, "--dropout", 0, "--device", "cpu"]
    flags += ["--model", tiny_bert, "--precision", "fp32"]
    (script := tmp_path / "watching.py").write_text(WATCHING_GLOO)
    assert_two_workers_match_one("torchrun", ["ner", *flags], tmp_path, program=[script])
    # A thread that is left aborts its worker now and then, and torchrun kills the first worker before it exports.
    assert [(tmp_path / f"gloo-{rank}").read_text() for rank in (0, 1)] == ["True False"] * 2


def test_a_student_under_torchrun(tmp_path, tiny_bert, run_of):
    flags = ["--model", tiny_bert, "--teacher", run_of("ner"), "--train", NER_SAMPLE, "--augment", 2, "--layers", 1]
    flags += ["--max-steps", 4, "--dropout", 0, "--device", "cpu", "--precision", "fp32"]
    assert_two_workers_match_one("torchrun", ["ner", *flags], tmp_path)


def test_ner_under_msrun(tmp_path):
    # One layer and one bucket, since each worker compiles them. Steps of 8 + 7 rows, twice.
    flags = ["--model", save_tiny_model(tmp_path / "bert", num_hidden_layers=1), "--max-length", 32, "--dropout", 0]
    flags += ["--batch-size", 15, "--gradient-accumulation-steps", 2, "--max-steps", 4, "--device", "cpu"]
    assert "with mindspore" in assert_two_workers_match_one("msrun", ["ner", "--precision", "fp32", *flags], tmp_path)


@pytest.mark.parametrize(("launcher", "backend"), [("torchrun", "torch"), ("msrun", "mindspore")])
def test_a_table_started_by_one_worker_is_finished_by_two(tmp_path, launcher, backend):
    with dying_after(4):
        cli(*TABULAR, "--output-dir", tmp_path / "two")
    assert "Resuming after step 3" in assert_two_workers_match_one(launcher, TABULAR, tmp_path, backend)


@pytest.mark.parametrize("launcher", ["torchrun", "msrun"])
def test_when_one_worker_dies_the_other_exits(tmp_path, launcher):
    run = tmp_path / "run"
    with launched(launcher, [*PLAIN, "--epochs", 100_000], run) as process:
        wait_for_step(process, run, 4)
        first, second = workers_of(process)
        second.kill()
        assert not psutil.wait_procs([first], timeout=60)[1] or first.status() == psutil.STATUS_ZOMBIE
        assert process.wait(120) != 0


@pytest.mark.parametrize("launcher", ["torchrun", "msrun"])
def test_a_refusal_that_only_the_first_worker_meets_ends_the_job(tmp_path, launcher):
    run = tmp_path / "run"
    with dying_after(4):
        cli(*PLAIN, "--backend", "torch", "--output-dir", run)
    with launched(launcher, [*PLAIN, "--lr", 0.5], run) as process:
        assert process.wait(120) != 0
    assert "--lr was 0.01" in run.with_suffix(".log").read_text()


def test_a_signal_to_one_worker_stops_both_at_a_saved_step_and_keeps_the_run_to_overwrite(tmp_path):
    run, new = tmp_path / "run", tmp_path / "run" / ".replacement"
    assert cli(*PLAIN, "--backend", "torch", "--output-dir", run).status == 0
    before = snapshot(run)
    with launched("torchrun", [*PLAIN, "--epochs", 100_000, "--save-steps", 100_000], run, "--overwrite") as process:
        while steps_logged(new) < 4:
            assert process.poll() is None
            time.sleep(0.01)
        next(each for each in workers_of(process) if each.environ()["RANK"] == "1").terminate()
        assert process.wait(120) != 0
    assert [path.name for path in (new / "checkpoints").iterdir()] == [f"checkpoint-{steps_logged(new)}"]
    assert before.items() < snapshot(run).items()
