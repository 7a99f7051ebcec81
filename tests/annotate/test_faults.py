"""Servers that are busy, broken or wrong, and what reaches them."""

import email.utils
import os
import threading
import time
from pathlib import Path

import pytest

from tests.annotate import stand_in
from tests.annotate.stand_in import Response, by_keyword, completion, error
from trainers.annotate.endpoint import Endpoint

FIRST = "my parcel is late"
ALL = ["delivery", "refund", "repair"]
KEY = "sk-made-up-0123456789"


def test_requests_run_at_once_up_to_the_concurrency(annotate, server):
    annotate.write("pool.txt", *(f"parcel {number}" for number in range(9)))
    together, seen = threading.Barrier(3, timeout=20), []

    def answer(text):
        together.wait()
        seen.append(len(server.requests))
        together.wait()
        return by_keyword(text)

    server.answer = answer
    annotate.succeed(concurrency=3)
    assert seen == [3, 3, 3, 6, 6, 6, 9, 9, 9]


@pytest.mark.slow
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_pauses_all_requests(annotate, server, as_date):
    first_two = threading.Barrier(2, timeout=20)

    def answer(text):
        if len(server.requests) < 3:
            first_two.wait()  # so that both threads have sent before the pause begins
        if text == FIRST and server.texts.count(FIRST) == 1:
            return error(429, retry_after=email.utils.formatdate(time.time() + 2, usegmt=True) if as_date else "1")
        time.sleep(0.3 * (len(server.requests) < 3))  # so that the other thread comes back during the pause
        return by_keyword(text)

    server.answer = answer
    assert "will be sent again (HTTP 429" in annotate.succeed(concurrency=2).err
    limited = server.requests[server.texts.index(FIRST)]
    assert [request.time - limited.time > 0.95 for request in server.requests] == [False, False, True, True]
    assert annotate.labels() == ALL


@pytest.mark.parametrize(
    "faults",
    [6 * [error(429)], [error(500), Response(502, "<html>")], [Response(None)], [error(503, retry_after="soon")]],
)
def test_temporary_faults_are_retried(annotate, server, faults):
    server.faults[FIRST] = list(faults)
    annotate.succeed()
    assert (annotate.labels(), len(server.requests)) == (ALL, 3 + len(faults))


@pytest.mark.slow
def test_a_timeout_is_retried_once(annotate, server):
    server.answer = lambda text: time.sleep(2 * (text == FIRST)) or by_keyword(text)
    result = annotate(timeout=0.5)
    assert "left out: 1 (line 1); no answer within --timeout 0.5" in result.err
    assert (result.status, annotate.labels(), server.texts.count(FIRST)) == (1, ALL[1:], 2)


@pytest.mark.parametrize("faults", [5 * [error(500)], [Response(200, '{"choices": [')], [error(200)]])
def test_a_text_that_the_server_fails_on_is_left_for_the_next_run(annotate, server, faults):
    server.faults[FIRST] = list(faults)
    result = annotate()
    assert (result.status, annotate.labels()) == (1, ALL[1:])
    assert "Texts that the server failed to answer, left out: 1 (line 1)" in result.err
    annotate.succeed()
    assert (annotate.labels(), len(server.requests)) == (ALL, 3 + len(faults))


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("It is about a delivery.", "not the JSON"),
        ('{"label": "delivery"', "not the JSON"),
        ({"class": "delivery"}, "not the JSON"),
        (None, "not the JSON"),
        ({"label": "shipping"}, "outside the labels"),
        ({"label": ["delivery"]}, "outside the labels"),
    ],
)
def test_a_bad_answer_is_counted_left_out_and_not_paid_for_again(annotate, server, content, note):
    server.faults[FIRST] = [completion(content)]
    for _ in range(2):
        (line,) = (line for line in annotate.succeed().err.splitlines() if note in line)
        assert line.endswith("left out: 1 (line 1)")
    assert (annotate.labels(), len(server.requests)) == (ALL[1:], 3)


@pytest.mark.parametrize(
    ("flag", "good", "bad"),
    [
        ("--multi-label", {"labels": []}, {"labels": ["refund", "shipping"]}),
        ("--multi-label", {"labels": []}, {"labels": "refund"}),
        ("--task=ner", {"entities": []}, {"entities": ["parcel"]}),
    ],
)
def test_a_bad_list_leaves_its_text_out(annotate, server, flag, good, bad):
    server.answer = lambda text: completion(bad if text == FIRST else good)
    assert "left out: 1 (line 1)" in annotate.succeed(flag).err
    assert FIRST not in [record["text"] for record in annotate.records()]


def test_a_server_without_schemas_works_with_no_schema(annotate, server):
    def answer(text):
        if "response_format" in server.requests[-1].body:
            return error(400, "This response_format type is unavailable now")
        return completion('<think>{"label": "repair"}?</think>\n```json\n{"label": "refund"}\n```')

    server.answer = answer
    result = annotate()
    assert (result.status, "Give --no-schema." in result.err, Path("out.jsonl").exists()) == (1, True, False)
    annotate.succeed("--no-schema")
    assert annotate.labels() == 3 * ["refund"]


def test_a_test_text_without_an_answer_counts_as_a_miss(annotate, server):
    annotate.write("test.csv", "text,label", "parcel,delivery", "money,refund")
    server.faults["money"] = [error(403, "flagged by the content filter")]
    result = annotate.succeed(test="test.csv", limit=0)
    assert "2 examples, accuracy 0.5000" in result.out
    assert "can be used: 1. Their labels count as misses." in result.err


@pytest.mark.parametrize(
    ("response", "advice"),
    [
        (error(403), "Check the key in LLM_API_KEY."),
        (error(400, "temperature is not supported"), "--llm-options changes"),
        (completion("", "length"), "Raise --max-tokens."),
        (Response(200, "<html>", {"Content-Type": "text/html"}), "no chat completion: <html>"),
    ],
)
def test_a_run_without_one_usable_answer_says_why_and_writes_nothing(annotate, server, response, advice):
    server.answer = lambda text: response
    result = annotate()
    assert (result.status, Path("out.jsonl").exists()) == (1, False)
    assert advice in result.err.splitlines()[-1]


def test_useless_answers_stop_the_run_early(annotate, server):
    annotate.write("pool.txt", *(f"parcel {number}" for number in range(100)))
    server.answer = lambda text: completion("Hello!")
    result = annotate(concurrency=1)
    assert (result.status, len(server.requests)) == (1, 20)
    assert "20 texts in a row got no answer that can be used. One answer was 'Hello!'." in result.err


def test_texts_that_are_always_rejected_do_not_block_the_rest(annotate, server):
    annotate.write("pool.txt", *(f"long {number}" for number in range(21)), "parcel")
    server.answer = lambda text: error(400, "the context is too small") if "long" in text else by_keyword(text)
    assert annotate(concurrency=1).status == 1
    said = annotate.succeed(concurrency=1).err
    assert "rejected, left out: 21 (lines 1, 2, 3, 4, 5, ...); HTTP 400: the context is too small" in said
    assert annotate.labels() == ["delivery"]


@pytest.mark.parametrize(
    ("response", "status", "message"),
    [
        (error(401), 2, "Put it in the environment variable LLM_API_KEY."),
        (error(404, "no such model"), 2, "HTTP 404: no such model. Check --llm-model"),
        (error(429, code="insufficient_quota"), 1, "has no credit left"),
        (error(429, retry_after="7200"), 1, "asks to wait 7,200 more seconds"),
    ],
)
def test_a_lasting_fault_stops_the_run_and_keeps_the_answers(annotate, server, response, status, message):
    server.faults["I want my money back"] = [response]
    result = annotate(concurrency=1)
    assert (result.status, len(server.requests), Path("out.jsonl").exists()) == (status, 2, False)
    assert message in result.err
    annotate.succeed()
    assert server.texts.count(FIRST) == 1


def test_a_server_that_drops_every_connection_is_named(annotate, server):
    server.answer = lambda text: Response(None)
    result = annotate(concurrency=1)
    assert (result.status, len(server.requests)) == (1, 5)
    assert f"{server.url.removesuffix('/v1')} cannot be reached" in result.err


def test_nothing_that_is_meant_for_openai_or_a_proxy_is_used(annotate, server, monkeypatch):
    with stand_in.running() as other:
        for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"OPENAI_{name}", "private")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private")
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        monkeypatch.setenv("HTTP_PROXY", other.url.removesuffix("/v1"))
        annotate.succeed(llm_url=f"{server.url}/chat/completions/")
    headers = server.requests[0].headers
    assert (other.requests, server.requests[0].path) == ([], "/v1/chat/completions")
    assert "private" not in str(headers) and "Authorization" not in headers
    assert os.environ["OPENAI_ORG_ID"] == "private"


def test_a_redirect_is_not_followed(annotate, server):
    with stand_in.running() as other:
        server.answer = lambda text: error(307, location=f"{other.url}/chat/completions")
        assert "redirects to another URL" in annotate().err
    assert other.requests == []


@pytest.mark.parametrize("status", [200, 400, 401, 500])
def test_the_key_is_sent_but_never_shown_or_stored(annotate, server, monkeypatch, status):
    monkeypatch.setenv("LLM_API_KEY", f"{KEY}\n")
    server.faults[FIRST] = 5 * [error(status, f"Incorrect API key: {KEY}")]
    result = annotate()
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert "Incorrect API key: ***" in result.err
    assert ("refused the key in LLM_API_KEY" in result.err) == (status == 401)
    assert KEY not in result.out + result.err
    assert [path for path in Path().iterdir() if KEY.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("url", ["http://me:{key}@{host}/v1", "http://{host}/v1?key={key}", "http://{host}/{key}/v1"])
def test_a_key_in_the_url_is_never_shown(annotate, server, url):
    server.answer = lambda text: error(404, f"nothing is at {server.requests[0].path}")
    result = annotate("--llm-url", url.format(key=KEY, host=f"127.0.0.1:{server.server_port}"))
    assert result.status == 2
    assert KEY not in result.out + result.err


def test_another_machine_is_described_with_any_proxy_and_lack_of_encryption(monkeypatch):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:1")
    assert Endpoint.of("https://chat.example/v1").describe() == "https://chat.example, through your proxy"
    assert Endpoint.of("http://chat.example/v1").describe() == "http://chat.example, without encryption"
