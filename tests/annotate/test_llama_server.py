"""Against llama.cpp's own server, with SmolLM2-135M-Instruct. docs/contributing.md says how to run it."""

import os
import re
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress

import pytest

from tests.support import NER_SAMPLE, TEXT_SAMPLE
from trainers.config.reading import NerOptions, TextOptions
from trainers.data import ner, text

pytestmark = pytest.mark.slow
KEY = "made-up-key"


@pytest.fixture(scope="module")
def llama_url():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} --offline --threads 1 --ctx-size 1024 --parallel 1 --api-key {KEY}"
    with subprocess.Popen(["llama-server", "--model", os.environ["RECIPES_GGUF"], *flags.split()]) as process:
        try:
            while not _is_ready(f"http://127.0.0.1:{port}/health"):
                assert process.poll() is None
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.terminate()


def _is_ready(url):
    with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
        return True
    return False


@pytest.fixture
def annotate(annotate, llama_url, monkeypatch):
    monkeypatch.setenv("LLM_API_KEY", KEY)
    annotate.flags |= {"llm_url": llama_url, "llm_model": "SmolLM2-135M-Instruct", "max_tokens": 100}
    return annotate


def test_every_class_follows_the_schema_and_the_estimate_of_tokens_is_near(annotate):
    annotate.write("test.csv", *TEXT_SAMPLE.read_text().splitlines()[:21])
    result = annotate.succeed(input=TEXT_SAMPLE, test="test.csv", limit=30)
    assert "test: 20 examples, accuracy" in result.out
    assert "left out" not in result.err
    assert len(annotate.labels()) == 30
    assert set(annotate.labels()) <= {"delivery", "refund", "repair", None}
    estimated, counted = (int(each.replace(",", "")) for each in re.findall(r"([\d,]+) tokens in", result.err))
    assert estimated == pytest.approx(counted, rel=0.25)
    assert "Sending 0 requests" in annotate.succeed(input=TEXT_SAMPLE, limit=30).err


def test_several_labels_follow_the_schema(annotate):
    annotate.write("shown.csv", "text,label", "pay me back,refund", "it came late and broken,delivery|repair")
    said = annotate.succeed("--multi-label", input=TEXT_SAMPLE, examples="shown.csv", limit=20).err
    assert "Answers outside" not in said and "not the JSON" not in said
    assert text.read("out.jsonl", TextOptions()).columns.multi_label


def test_entities_follow_the_schema(annotate):
    annotate.write("labels.txt", "PER: a person", "ORG: an organisation", "LOC: a place")
    annotate.write("shown.conll", *NER_SAMPLE.read_text().split("\n\n")[-3].splitlines())
    said = annotate.succeed(task="ner", input=NER_SAMPLE, examples="shown.conll", limit=10).err
    assert "outside the labels" not in said and "not the JSON" not in said
    assert any(each.spans for each in ner.read("out.jsonl", NerOptions()).examples)


def test_a_text_beyond_the_context_is_left_out_with_the_servers_reason(annotate):
    annotate.write("pool.txt", "my parcel is late", 2000 * "parcel ")
    said = annotate.succeed().err
    assert re.search(r"rejected, left out: 1 \(line 2\); HTTP 400: .*context", said)


def test_a_wrong_key_is_named(annotate, monkeypatch):
    monkeypatch.setenv("LLM_API_KEY", "another-key")
    assert "refused the key in LLM_API_KEY" in annotate().err
