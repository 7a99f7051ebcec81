"""No text is paid for twice, and no file of the user's is lost."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.annotate.stand_in import by_keyword, completion
from tests.support import ROOT
from trainers.storage.files import sole_writer


def test_duplicates_a_rerun_a_larger_limit_a_test_and_another_output_pay_once(annotate, server):
    annotate.write("pool.txt", "parcel", "money", "parcel", "broken", "hello")
    annotate.write("test.csv", "text,label", "money,refund", "broken,repair", "parcel,delivery")
    assert "the first 2 of 4 different texts" in annotate.succeed(limit=2).err
    assert annotate.labels() == ["delivery", "refund", "delivery"]
    assert "Texts in both --input and --test: 3." in annotate.succeed(test="test.csv").err
    assert annotate.labels() == ["delivery", "refund", "delivery", "repair", None]
    assert "Sending 0 requests." in annotate.succeed(output="out.csv", concurrency=1, max_tokens=50).err
    assert sorted(server.texts) == ["broken", "hello", "money", "parcel"]


def test_another_model_prompt_or_schema_is_asked_anew(annotate, server):
    annotate.write("pool.txt", "parcel")
    annotate.write("described.txt", "delivery", "refund: money back", "repair")
    annotate.write("shown.csv", "text,label", "pay me back,refund")
    changes = ["", "--llm-model other", "--labels-file described.txt", "--examples shown.csv", "--no-schema"]
    for change in 2 * [*changes, '--llm-options {"seed":1}']:
        annotate.succeed(*change.split())
    assert len(server.requests) == 6


def test_a_truncated_answer_is_asked_for_again_only_with_more_tokens(annotate, server):
    server.faults["my parcel is late"] = [completion('{"label": "deli', "length")]
    for _ in range(2):
        assert "cut off at --max-tokens, left out: 1 (line 1)" in annotate.succeed().err
    assert (annotate.labels(), len(server.requests)) == (["refund", "repair"], 3)
    annotate.succeed(max_tokens=2000)
    assert (annotate.labels(), len(server.requests)) == (["delivery", "refund", "repair"], 4)


def test_a_dry_run_counts_what_the_cache_lacks_and_sends_and_writes_nothing(annotate, server):
    shown = annotate.succeed("--dry-run").out
    assert shown.startswith("Would send 3 requests, with about ")
    assert shown.endswith(" tokens in, and at most 3,000 out.\n")
    assert (server.requests, sorted(map(str, Path().iterdir()))) == ([], ["labels.txt", "pool.txt"])
    annotate.succeed(limit=2)
    assert annotate.succeed("--dry-run").out.startswith("Would send 1 request, ")


@pytest.mark.parametrize("when", ["before", "during"])
def test_corrections_are_never_overwritten(annotate, server, when):
    annotate.succeed(limit=1)
    corrected = Path("out.jsonl").read_text().replace("delivery", "refund")
    if when == "before":
        Path("out.jsonl").write_text(corrected)
    server.answer = lambda text: Path("out.jsonl").write_text(corrected) and by_keyword(text)
    result = annotate(limit=2)
    assert (result.status, Path("out.jsonl").read_text()) == (2, corrected)
    assert "may hold someone's corrections" in result.err
    assert len(server.requests) == {"before": 1, "during": 2}[when]


def test_two_runs_cannot_share_the_cache_at_once(annotate, server):
    with sole_writer(Path("annotate-cache.sqlite")):
        assert "Another process is writing annotate-cache.sqlite" in annotate().err
    assert server.requests == []


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize(("stop", "asked_twice"), [("SIGKILL", 2), ("SIGTERM", 0)])
def test_a_stopped_run_resumes_and_only_a_kill_loses_the_requests_under_way(annotate, server, stop, asked_twice):
    annotate.write("pool.txt", *(f"parcel {number}" for number in range(10)))
    under_way, released = threading.Semaphore(0), threading.Event()

    def answer(text):
        if int(text[-1]) >= 4:
            under_way.release()
            released.wait(60)
        return by_keyword(text)

    server.answer = answer
    command = [sys.executable, "-m", "recipes", *annotate.words(concurrency=2)]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, stderr=subprocess.PIPE) as process:
        assert under_way.acquire(timeout=60) and under_way.acquire(timeout=60)
        process.send_signal(getattr(signal, stop))
        any(b"Waiting for the requests" in line for line in process.stderr)
        released.set()
        process.stderr.read()
    assert process.returncode and not Path("out.jsonl").exists()
    assert len(server.requests) == 6
    annotate.succeed()
    assert annotate.labels() == 10 * ["delivery"]
    assert len(server.requests) == 10 + asked_twice
