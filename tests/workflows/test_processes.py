"""Real processes, real signals."""

import shlex
import signal
import subprocess

import pytest

from benchmarks.kills import start, steps_logged, survives_kills, wait_for_step
from tests.support import best_bytes, cli, history, python

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("recipe", ["ner", "tabular"])
@pytest.mark.mindspore
def test_a_run_killed_at_random_moments_ends_equal_bit_for_bit(tmp_path, tiny_bert, recipe):
    model = {
        "ner": ["--model", tiny_bert, "--layers", 1, "--epochs", 4],
        "tabular": ["--backend", "mindspore", "--hidden-sizes", 16, "--ema", "--epochs", 15],
    }[recipe]
    assert survives_kills([recipe, *model, "--dropout", 0.2, "--save-steps", 2], tmp_path, kills=3)


@pytest.mark.parametrize(("backend", "number"), [("torch", signal.SIGINT), ("mindspore", signal.SIGTERM)])
def test_a_signal_saves_the_step_and_prints_the_command_that_resumes(tmp_path, backend, number):
    run = tmp_path / "it's a run"
    command = ["tabular", "--backend", backend, "--hidden-sizes", 16, "--ema", "--epochs", 150]
    command += ["--export", "none", "--save-steps", 1000]
    # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = start(command, run)
    signal.signal(signal.SIGINT, earlier)
    wait_for_step(process, run, 3)
    process.send_signal(number)
    assert process.wait(60) == 128 + number
    said = run.with_suffix(".log").read_text()
    assert "Traceback" not in said
    assert [path.name for path in (run / "checkpoints").iterdir()] == [f"checkpoint-{steps_logged(run)}"]

    assert subprocess.run(shlex.split(said.splitlines()[-1]), capture_output=True).returncode == 0
    assert cli(*command, "--output-dir", tmp_path / "unbroken").status == 0
    assert (best_bytes(run), history(run)) == (best_bytes(tmp_path / "unbroken"), history(tmp_path / "unbroken"))


def test_a_second_process_is_kept_out_until_the_first_is_killed(tmp_path):
    run, command = tmp_path / "run", ["tabular", "--backend", "torch", "--epochs", 100_000, "--export", "none"]
    process = start(command, run)
    try:
        wait_for_step(process, run, 1)
        for order in ("--resume", "--overwrite"):
            refused = cli(*command, "--output-dir", run, order)
            assert (refused.status, "Another process" in refused.err) == (2, True)
        assert process.poll() is None
    finally:
        process.kill()
        process.wait()
    assert cli(*command, "--output-dir", run, "--overwrite", "--max-steps", 1).status == 0


def test_a_disk_that_really_refuses_a_checkpoint_gives_one_message(tmp_path):
    command = ["tabular", "--backend", "torch", "--hidden-sizes", 2000, "--max-steps", 3, "--output-dir", tmp_path]
    limited = "import resource, runpy; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)); "
    failed = python("-B", "-c", limited + "runpy.run_module('recipes', run_name='__main__')", *command)
    assert (failed.returncode, "Traceback" in failed.stderr) == (1, False)
    assert "File too large" in failed.stderr.splitlines()[-1]
    assert cli(*command, "--resume").status == 0
