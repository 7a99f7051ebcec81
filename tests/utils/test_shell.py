"""Printed commands, as each system's shell reads them."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support import cli
from trainers.engine.loop import Loop
from trainers.utils import console

# By Microsoft's pages on cmd and on how a C program parses its arguments.
FOR_CMD = {
    r"C:\runs\人名": r"C:\runs\人名",
    "--gpu-ids=-1": "--gpu-ids=-1",
    "": '""',
    r"C:\it's a run": '"C:\\it\'s a run"',
    "R&D|a^b(1)": '"R&D|a^b(1)"',
    "C:\\my runs\\": '"C:\\my runs\\\\"',
    'say "a&b"': '"say ""a&b"""',
    'a\\"b': '"a\\\\""b"',
    "%TEMP%": '""^%"TEMP"^%""',
}


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(console, "_ON_WINDOWS", True)


def test_sh_reads_the_words_back():
    words = [*FOR_CMD, "$HOME `id` *"]
    printed = subprocess.check_output(console.join_command(["printf", r"%s\n", *words]), shell=True, encoding="utf-8")
    assert printed.splitlines() == words


@pytest.mark.parametrize(("word", "quoted"), FOR_CMD.items())
def test_a_word_is_quoted_for_cmd_on_windows(windows, word, quoted):
    assert console.join_command(["python", word]) == f"python {quoted}"


@pytest.mark.slow
def test_the_commands_that_resume_and_repeat_a_run_suit_windows(windows, tmp_path, monkeypatch):
    def interrupt(loop):
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    Path("table.csv").write_text("x,R&D\n" + "1,yes\n0,no\n" * 10)
    command = ["tabular", "--train", "table.csv", "--label-column", "R&D", "--backend", "torch", "--export", "none"]
    assert cli(*command, "--max-steps", 1, "--output-dir", "whole").status == 0
    assert ' --label-column "R&D"' in json.loads(Path("whole/review.json").read_bytes())["command"]
    monkeypatch.setattr(Loop, "_step", interrupt)
    assert cli(*command, "--output-dir", "a run").err.endswith(' --output-dir "a run" --resume\n')
