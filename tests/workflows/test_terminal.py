"""What a run prints on a real terminal, and into a log."""

import fcntl
import os
import pty
import shlex
import struct
import subprocess
import sys
import termios
from contextlib import suppress

import pytest

from tests.support import cli, succeed

pytestmark = pytest.mark.slow


def on_terminal(*arguments):
    """All that was written, and the lines that stay on the screen."""
    screen, program = pty.openpty()
    fcntl.ioctl(program, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    command, written = [sys.executable, "-m", "recipes", *map(str, arguments), "--backend", "torch"], b""
    with subprocess.Popen(command, stdout=program, stderr=program) as process:
        os.close(program)
        with suppress(OSError):  # once the program has ended
            while chunk := os.read(screen, 4096):
                written += chunk
    os.close(screen)
    assert process.returncode == 0, written
    return written.decode(), [line.rpartition("\r")[2] for line in written.decode().split("\r\n")[:-1]]


def test_a_terminal_gets_a_bar_a_summary_and_a_command_that_works(tmp_path):
    written, lines = on_terminal("tabular", "--hidden-sizes", 8, "--epochs", 40, "--output-dir", tmp_path / "my run")
    assert "step 0/" in written and not [line for line in lines if line.startswith(("epoch", "step"))]
    assert sum(line.startswith("Trained for 40 epochs") for line in lines) == 1
    assert "best" not in written  # dev is too small to pick the weights
    label, _, _, _, *words = shlex.split(lines[-1])
    assert label == "next:" and '"label"' in cli(*words).out


def test_a_log_and_iris_keep_the_lines_of_loss(tmp_path):
    log = succeed(
        "tabular", "--backend", "torch", "--epochs", 2, "--export", "none", "--output-dir", tmp_path / "table"
    )
    assert "epoch 2 step 8: loss" in log and "next:" not in log
    _, lines = on_terminal("iris", "--epochs", 5, "--export", "none", "--output-dir", tmp_path / "iris")
    assert lines[-1].startswith("run:") and any(line.startswith("epoch 5 step 20: loss") for line in lines)
