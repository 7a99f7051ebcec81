"""The words that look at jobs, and the service's faults."""

import signal
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.modelarts import stand_in
from tests.support import TABLE_SAMPLE, cli, snapshot
from trainers.modelarts.service import LogPrinter
from trainers.storage import access


def test_flavors_and_engines_are_listed_with_what_rules_one_out(modelarts):
    assert modelarts("flavors").out.splitlines()[2].split() == ["npu.8", "Ascend", "4", "8", "x", "Snt9B"]
    _, usable, _, old = modelarts("engines").out.splitlines()
    assert (usable.split(), "has Python 3.9" in old) == ([stand_in.MINDSPORE, "Ascend-Powered-Engine"], True)


@pytest.mark.parametrize("word", ["list", "flavors", "engines"])
def test_an_empty_list_is_said_to_be_empty(modelarts, service, word):
    service.flavors = service.engines = []
    output = modelarts(word)
    assert (output.status, output.out, " no " in output.err) == (0, "", True)


def test_jobs_are_listed_over_pages_newest_first(modelarts, service):
    ids = [service.add_job(f"job-{number}").id for number in range(120)]
    assert [line.split()[0] for line in modelarts("list").out.splitlines()] == ["id", *reversed(ids)]
    assert len(service.requests) == 3
    assert len(modelarts("list", "--limit", 2).out.splitlines()) == 3
    assert len(service.requests) == 4


def test_status_and_stop(modelarts, service):
    job = service.add_job("mine", run="obs://bucket/run")
    assert {"name: mine", "phase: Running", "run: obs://bucket/run"} <= set(modelarts("status", job.id).out.split("\n"))
    for _ in range(2):
        output = modelarts("stop", job.id)
        assert (output.status, output.out) == (0, f"{job.id}: Terminated\n")
    unknown = modelarts("stop", "absent")
    assert (unknown.status, "404" in unknown.err) == (1, True)


def test_reads_are_retried_with_growing_pauses(modelarts, service, monkeypatch):
    pauses = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=pauses.append))
    service.add_job("mine")
    service.fail("searches", ("Slow down", 429), ("Busy", 503), ("<html>", 200), ({}, 200))
    output = modelarts("list")
    assert (output.status, "mine" in output.out, output.err) == (0, True, "")
    assert all(most / 2 <= pause <= most for pause, most in zip(pauses, (1, 2, 4, 8), strict=True))


def test_a_read_that_times_out_is_retried(modelarts, service, monkeypatch):
    monkeypatch.setattr(access, "TIMEOUT_SECONDS", 0.5)
    given_up = threading.Event()
    service.fail("flavors", lambda reply: given_up.wait() and reply, when="after")
    output = modelarts("flavors")
    given_up.set()
    assert (output.status, "npu.8" in output.out) == (0, True)


@pytest.mark.parametrize(("answer", "message"), [(("Busy", 503), "503"), (("<html>", 200), "not ModelArts' JSON")])
def test_a_fault_that_lasts_is_one_message(modelarts, service, answer, message):
    service.fail("flavors", *[answer] * 10)
    output = modelarts("flavors")
    assert (output.status, output.out, output.err.count("\n"), len(service.requests)) == (1, "", 1, 6)
    assert message in output.err


def test_wrong_keys_are_neither_retried_nor_repeated(modelarts, service, monkeypatch):
    monkeypatch.setenv("HUAWEICLOUD_SDK_AK", "WRONG-AK-OF-THE-TESTS")
    output = modelarts("list")
    assert (output.status, len(service.requests)) == (1, 1)
    assert "401" in output.err
    assert "Access=***" in output.err
    assert "OF-THE-TESTS" not in output.err


def between_polls(monkeypatch, *steps):
    remaining = iter(steps)
    monkeypatch.setattr("trainers.modelarts.service.time", SimpleNamespace(sleep=lambda seconds: next(remaining)()))


def test_following_prints_each_line_once_and_exits_with_the_outcome(modelarts, service, monkeypatch):
    job = service.add_job("mine", "Pending")
    log = service.log_file(job, node=1)
    contents = [
        "第一\ntw",
        "第一\ntwo\n",
        "第一\ntwo\n",
        "a restart's longer log\n",
        "a restart's longer log\n\x1b[2Jend",
    ]
    writes = [lambda content=content: log.write_text(content, "utf-8") for content in contents]
    between_polls(monkeypatch, *writes, lambda: setattr(job, "phase", "Abnormal"))
    output = modelarts("logs", job.id, "--wait", "--node", 1)
    assert output.out == "第一\ntwo\na restart's longer log\n\\x1b[2Jend\n"
    assert (output.status, "ended as Abnormal" in output.err) == (1, True)
    assert modelarts("logs", job.id, "--node", 1).out == "a restart's longer log\n\\x1b[2Jend\n"


def test_a_log_that_outgrows_the_preview_is_followed_and_gaps_are_named(capsys):
    printer, log = LogPrinter(), "".join(f"{number:03}\n" for number in range(1000)).encode()
    for size in (300, 600, 900, 2000, 2100):
        printer.print_new(log[:size][-400:], size, final=False)
    out, err = capsys.readouterr()
    assert out.encode() == log[:900] + log[1600:2100]
    assert (err.count("\n"), "700 bytes" in err) == (1, True)


@pytest.mark.slow
def test_ctrl_c_stops_following_and_not_the_job(modelarts, service, monkeypatch):
    between_polls(monkeypatch, lambda: signal.default_int_handler(signal.SIGINT, None))
    output = modelarts("submit", "--wait", "--", "tabular", "--train", TABLE_SAMPLE)
    (job,) = service.jobs
    assert (output.status, job.phase) == (130, "Pending")
    assert f"Stopped following. The job goes on. `modelarts logs {job.id} --wait`" in output.err


def test_download_takes_a_new_folder_and_checkpoints_on_request(modelarts, service, storage):
    run = {"run.json": b"{}", "export/web/index.html": b"<p>", "checkpoints/checkpoint-1/manifest.json": b"{}"}
    for name, content in run.items():
        storage.put(f"run/{name}", content)
    job = service.add_job("mine", "Failed", f"{storage.address}/run")
    assert "The job is Failed" in modelarts("download", job.id).err
    assert snapshot("runs/mine").keys() == {"run.json", "export/web/index.html"}
    assert "is in use" in modelarts("download", job.id).err
    assert modelarts("download", f"{storage.address}/run", "all", "--checkpoints").status == 0
    assert snapshot("all") == run
    assert "holds nothing" in modelarts("download", f"{storage.address}/other").err


def test_download_keeps_a_link_and_what_lies_beside_the_folder(modelarts, storage):
    storage.put("run/run.json", b"{}")
    Path("disk").mkdir()
    Path("run").symlink_to("disk")
    beside = [f".{name}.{state}" for name in ("run", "disk") for state in ("partial", "previous")]
    for name in beside:
        Path(name).write_text("mine")
    assert modelarts("download", f"{storage.address}/run", "run").status == 0
    assert (Path("run").is_symlink(), snapshot("disk")) == (True, {"run.json": b"{}"})
    assert {Path(name).read_text() for name in beside} == {"mine"}


def test_download_refuses_a_key_that_leaves_the_folder(modelarts, storage):
    storage.put("run/-first")
    storage.put("run/../../escaped")
    output = modelarts("download", f"{storage.address}/run", "deep/down/run")
    assert (output.status, "outside" in output.err) == (1, True)
    assert snapshot(Path()) == {}


@pytest.mark.parametrize("folder", ["n" * 250, "n" * 300, "new/" + "n" * 300], ids=["aside", "itself", "inner"])
def test_download_to_a_name_that_is_too_long_is_one_message(modelarts, storage, folder):
    storage.put("run/run.json")
    output = modelarts("download", f"{storage.address}/run", folder)
    assert (output.status != 0, output.err.count("\n"), "too long" in output.err) == (True, 1, True)


def test_a_run_folder_whose_name_is_too_long_is_one_message():
    output = cli("tabular", "--dry-run", "--output-dir", "n" * 300)
    assert (output.status, "too long" in output.err) == (2, True)
