"""Fail each file operation of a run in turn, and resume. The operations are found by watching a sound run."""

import errno
import io
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import best_bytes, cli, history
from trainers import Predictor
from trainers.runs import manifest
from trainers.runs.checkpoints import Checkpoints

# Two epochs of two steps. Checkpoints replace one another, and so does best/.
COMMAND = ["tabular", "--backend", "torch", "--epochs", 2, "--batch-size", 54, "--hidden-sizes", 4, "--lr", 0.05]
COMMAND += ["--save-steps", 3, "--keep-checkpoints", 1, "--resume"]
HALF = b'{"half'  # what a write that is cut short leaves


def state_of(folder):
    """Each file's content by its path, and None for each folder."""
    paths = [folder, *folder.rglob("*")] if folder.exists() else []
    return {path: None if path.is_dir() else path.read_bytes() for path in paths}


def restore(folder, state):
    shutil.rmtree(folder, ignore_errors=True)
    for path, content in sorted(state.items()):
        path.mkdir() if content is None else path.write_bytes(content)


class Crash(BaseException):
    pass


class Disk:
    """Counts what changes or syncs files, and fails one operation. After a crash nothing more happens at all."""

    def __init__(self, patches, folder, fail_at=None, crash=False):
        self.operations, self._folder, self._fail_at, self._crash = [], folder, fail_at, crash
        for name in ("mkdir", "rename", "replace", "unlink", "rmdir", "chmod", "fsync"):
            patches.setattr(os, name, self._watching(name, getattr(os, name)))
        real_open, real_save = io.open, manifest.save_file

        def open_(file, mode="r", *arguments, **options):
            if "w" not in mode and "a" not in mode:
                return real_open(file, mode, *arguments, **options)
            self._step("open", file)
            self._step("write", file, torn=mode)
            return real_open(file, mode, *arguments, **options)

        def save_file(arrays, path, metadata):
            self._step("write", path, torn="wb")
            real_save(arrays, path, metadata)

        patches.setattr(io, "open", open_)
        patches.setattr(manifest, "save_file", save_file)

    def _watching(self, name, real):
        def operation(target, *arguments, **options):
            self._step(name, self._folder if isinstance(target, int) or options.get("dir_fd") else target)
            return real(target, *arguments, **options)

        return operation

    def _step(self, name, path, torn=None):
        if not str(path).startswith(str(self._folder)) or Path(path).name == ".lock":
            return
        self.operations.append(name)
        self._perhaps_fail(path, torn)

    def _perhaps_fail(self, path, torn):
        if self._fail_at is None or len(self.operations) <= self._fail_at:
            return
        if len(self.operations) == self._fail_at + 1:
            if torn:
                with open(path, torn) as file:  # noqa: PTH123  (Path.open is being watched)
                    file.write(HALF)
            if not self._crash:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        if self._crash:
            raise Crash


class RecordingDisk(Disk):
    """Fails nothing, and notes the state that a crash in each operation would leave."""

    def __init__(self, patches, folder):
        super().__init__(patches, folder)
        self.crashed_states = []

    def _perhaps_fail(self, path, torn):
        state = state_of(self._folder)
        if torn:
            state[Path(path)] = (state.get(Path(path), b"") if "a" in torn else b"") + HALF
        self.crashed_states.append(state)


@pytest.fixture(autouse=True)
def finish_quickly(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda figure, file, **_: file.write(b"a whole plot"))
    monkeypatch.setattr("trainers.report.charts.charts", lambda history, reliability: [])
    monkeypatch.setattr("trainers.tasks.intervals._RESAMPLES", 2)
    # With a clock that stands still, equal progress gives equal files.
    monkeypatch.setattr("trainers.engine.loop.time", SimpleNamespace(perf_counter=lambda: 0.0))
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.mark.slow
def test_the_run_resumes_to_the_right_result_whichever_operation_fails_or_crashes(tmp_path, monkeypatch):
    run = tmp_path / "run"
    command = [*COMMAND, "--output-dir", run]

    def result():
        return best_bytes(run), history(run), Predictor.load(run).predict("100,5,red,smooth")

    with monkeypatch.context() as patches:
        sound = RecordingDisk(patches, run)
        assert cli(*command).status == 0
    assert set(sound.operations) >= {"mkdir", "open", "write", "fsync", "rename", "replace", "unlink", "rmdir"}
    expected, saved_steps = result(), {}

    def check_and_resume(state, case):
        """Return the step of the newest sound checkpoint. Many failures leave the same state, which is tried once."""
        if (key := frozenset(state.items())) in saved_steps:
            return saved_steps[key]
        restore(run, state)
        # Whatever stands under its own name is whole.
        for folder in [*run.glob("best"), *run.glob("export"), *run.glob("checkpoints/checkpoint-*")]:
            manifest.verify_checksums(folder)
        for file in run.glob("[!.]*.json"):
            manifest.read_json(file)
        saved_steps[key] = Checkpoints(run / "checkpoints").newest_sound()

        assert cli(*command).status == 0, case
        assert result() == expected, case
        assert (run / "loss.png").read_bytes() == b"a whole plot", case
        assert (run / "report.html").read_bytes().endswith(b"</html>"), case
        assert {path.name for path in run.rglob(".*")} <= {".lock"}, case
        return saved_steps[key]

    after_crashes = [check_and_resume(state, f"a crash at {at}") for at, state in enumerate(sound.crashed_states)]
    after_errors = []
    for number, operation in enumerate(sound.operations):
        case = f"an error at {number}, {operation}"
        restore(run, {})
        with monkeypatch.context() as patches:
            disk = Disk(patches, run, fail_at=number)
            failed = cli(*command)
        assert len(disk.operations) > number, case
        # Only tidying up may fail unremarked.
        tolerated = failed.status == 0 and operation in ("unlink", "rmdir", "mkdir")
        assert tolerated or (failed.status == 1 and "No space left on device" in failed.err), case
        step = check_and_resume(state_of(run), case)
        assert step >= max(after_errors, default=0), case
        after_errors += [step] if failed.status else []
    # No checkpoint was given up for nothing.
    assert (after_crashes, after_crashes[-1], after_errors[-1]) == (sorted(after_crashes), 4, 4)


def test_everything_is_synced_before_it_is_renamed_into_place(tmp_path, monkeypatch):
    """A process that crashes keeps its unsynced writes, but a machine that loses power does not."""
    synced, renamed = set(), []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))

    def checking(real):
        def rename(source, target):
            if Path(source).name.endswith(".partial"):
                inodes = {path.stat().st_ino for path in (Path(source), *Path(source).glob("*"))}
                assert inodes <= synced, source
                synced.clear()
                renamed.append(Path(target).name)
            real(source, target)

        return rename

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, checking(getattr(os, name)))
    assert cli(*COMMAND, "--output-dir", tmp_path).status == 0
    assert {"checkpoint-3", "best", "export", "metrics.json"} <= set(renamed)
