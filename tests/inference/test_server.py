"""The real server, in a process of its own on loopback."""

import json
import os
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection, HTTPResponse

import numpy as np
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

import recipes
from tests.kinds import INPUTS
from tests.support import TABLE_SAMPLE, cli, close_to, manifest, running_server
from trainers import Predictor
from trainers.inference.exported import ExportedModel
from trainers.inference.serving.metrics import Metrics
from trainers.tasks.targets.classes import Classes

pytestmark = pytest.mark.slow
SECRET = "zorvania"
LIMITS = {"max_body_bytes": 50_000, "max_inputs": 50, "max_queue": 20, "max_explained": 3}


def serving(run, *flags, **environment):
    return running_server("-m", "recipes", "serve", run, *flags, env=os.environ | environment)


def connect(server):
    return HTTPConnection(server.address.removeprefix("http://"), timeout=60)


def ask(server, route, body=None, **headers):
    body = json.dumps({"inputs": body}) if isinstance(body, list) else body
    connection = connect(server)
    try:
        connection.request("GET" if body is None else "POST", route, body, headers)
        response = connection.getresponse()
        content = response.read().decode()
        return response.status, json.loads(content) if "json" in response.getheader("content-type") else content
    finally:
        connection.close()


def metric(server, name, **labels):
    families = text_string_to_metric_families(ask(server, "/metrics")[1])
    return sum(
        each.value for family in families for each in family.samples if (each.name, each.labels) == (name, labels)
    )


def wait_for_queue(server, count):
    deadline = time.monotonic() + 60
    while metric(server, "recipes_queued_requests") != count:
        assert time.monotonic() < deadline


def raw_socket(server):
    return socket.create_connection(("127.0.0.1", int(server.address.rpartition(":")[2])), 60)


def response_on(client):
    (response := HTTPResponse(client)).begin()
    return response.status, json.loads(response.read())


def send(server, **request):
    """Return a connection whose request is under way."""
    connection = connect(server)
    connection.request("POST", "/predict", json.dumps(request))
    return connection


@contextmanager
def unfinished(server, body):
    """A request whose body the server waits for. Yields a function that sends it, and gives the response."""
    with raw_socket(server) as client:
        head = f"POST /predict HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
        client.sendall(head.encode())
        assert client.recv(100).startswith(b"HTTP/1.1 100")

        def finish():
            client.sendall(body.encode())
            return response_on(client)

        yield finish


@pytest.fixture(scope="module")
def server(run_of):
    flags = [f"--{name}={value}" for name, value in LIMITS.items()]
    with serving(run_of("text"), *flags) as started:
        yield started
    assert SECRET not in started.log and "Traceback" not in started.log


def test_requests_at_once_get_their_own_answers_and_a_bad_one_fails_alone(server, run_of):
    requests = [[f"{SECRET} {'a g m'[at % 5]} " * at, "b"] if at % 4 else ["a", [SECRET, 3]] for at in range(16)]
    with ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(lambda inputs: ask(server, "/predict", inputs), requests))
    for inputs, (status, content) in zip(requests, responses, strict=True):
        if inputs[0] == "a":
            assert (status, content["detail"].startswith("inputs[1]: An input must be a string")) == (422, True)
        else:
            assert (status, content) == (
                200,
                close_to({"answers": Predictor.load(run_of("text")).predict(inputs)}, 1e-5),
            )


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (SECRET, 400, "not JSON"),
        ("", 400, "not JSON"),
        ('{"inputs": ["北京"]}'.encode("gb18030"), 400, "not JSON in UTF-8"),
        ("[" * 40_000, 400, "not JSON"),
        ('{"inputs": "a"}', 422, "a list even for one"),
        ('["a"]', 422, '{"inputs": [...]}'),
        ('{"inputs": ["a"], "top_k": 1}', 422, "and no more"),
        ('{"inputs": ["a"], "explain": "yes"}', 422, '"explain": true'),
        ('{"inputs": ["a", "b", "c", "d"], "explain": true}', 413, "--max-explained is 3"),
        (["a", None], 422, "inputs[1]"),
        ([["\ud83d", "b"]], 422, "inputs[0]"),
        (["a"] * 51, 413, "--max-inputs is 50"),
        (["a" * 50_000], 413, "--max-body-bytes"),
        (iter([b" " * 30_000] * 2), 413, "--max-body-bytes"),
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_a_refusal_says_why(server, body, status, message):
    before = metric(server, "recipes_requests_total", status=str(status))
    found, content = ask(server, "/predict", body)
    assert (found, message in content["detail"]) == (status, True)
    assert metric(server, "recipes_requests_total", status=str(status)) == before + 1


def test_a_large_body_is_refused_before_it_is_sent(server):
    connection = connect(server)
    connection.request("POST", "/predict", headers={"Content-Length": str(10**12)})
    assert connection.getresponse().status == 413
    connection.close()


def test_stalled_uploads_keep_nobody_out(server):
    with ExitStack() as stack:
        waiting = [stack.enter_context(unfinished(server, '{"inputs": []}')) for _ in range(LIMITS["max_queue"] + 1)]
        assert (ask(server, "/predict", ["a"])[0], waiting[0]()) == (200, (200, {"answers": []}))


def test_long_documents_let_shorter_ones_pass_fill_the_queue_and_leave_it_with_their_clients(run_of):
    def send_document(server):
        return send(server, inputs=[INPUTS["ner"][0] * 25_000])

    with serving(run_of("ner"), "--max-queue", 3) as server:
        clients = [send_document(server), send_document(server)]
        wait_for_queue(server, 2)
        assert [ask(server, "/predict", ["Oslo " * words])[0] for words in (1, 1000)] == [200, 200]
        clients.append(send_document(server))
        wait_for_queue(server, 3)
        assert (ask(server, "/predict", ["a"])[0], ask(server, "/health")) == (503, (200, {"status": "ok"}))

        # A refused client keeps its connection, even if its body comes after the refusal.
        refused, body = raw_socket(server), b'{"inputs": ["a"]}'
        head = b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n" % len(body)
        refused.sendall(head + b"\r\n")
        assert response_on(refused) == (503, {"detail": "The server's queue is full. Try again shortly."})
        with raw_socket(server) as closing:
            closing.sendall(head + b"Connection: close\r\n\r\n" + body)
            assert b"\r\nretry-after: 1\r\n" in closing.makefile("rb").read()
        for each in clients:
            each.close()
        wait_for_queue(server, 0)
        assert [metric(server, "recipes_requests_total", status=each) for each in ("200", "499", "503")] == [2, 3, 3]
        with refused:
            refused.sendall(body + head + b"\r\n" + body)
            assert response_on(refused)[0] == 200
        status, content = ask(server, "/predict", '{"inputs": ["a"], "explain": true}')
        assert (status, "finds entities" in content["detail"], ask(server, "/info")[1]["explains"]) == (
            422,
            True,
            False,
        )


def test_a_connection_without_whole_headers_is_closed_but_not_one_that_waits_for_its_answer(run_of):
    half = b"GET /health HTTP/1.1\r\nHost: a\r\n"
    with serving(run_of("text"), "--client-timeout", 4) as server, ExitStack() as stack:
        patient, silent, halted, second, dripping = (stack.enter_context(raw_socket(server)) for _ in range(5))
        halted.sendall(half)
        second.sendall(half + b"\r\n")
        assert response_on(second)[0] == 200
        second.sendall(half)
        time.sleep(2)
        patient.sendall(b'POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 14\r\n\r\n{"inputs": ')
        dripping.sendall(half)
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                dripping.sendall(b"a: b\r\n")
                time.sleep(0.02)
        patient.sendall(b"[]}")
        assert response_on(patient) == (200, {"answers": []})
        assert [each.recv(1) for each in (silent, halted, second)] == [b""] * 3
    assert "Traceback" not in server.log


def test_explanations_are_predictors_and_have_a_limit_that_other_requests_do_not_share(run_of):
    inputs = ["a b c", "m n o p and the " * 9]
    with serving(run_of("text"), "--max-explained", 2) as server:
        request = json.dumps({"inputs": inputs, "explain": True})
        expected = (200, close_to({"answers": Predictor.load(run_of("text")).explain(inputs)}, 1e-3))
        assert ask(server, "/predict", request) == expected

        long = send(server, inputs=["m n o p and the " * 30_000] * 2, explain=True)
        wait_for_queue(server, 1)
        assert ask(server, "/predict", ["a" + " " * 900_000])[0] == 200  # which is read in the same thread, after it
        assert ask(server, "/predict", '{"inputs": ["a"], "explain": true}')[0] == 503
        long.close()
        wait_for_queue(server, 0)
        assert ask(server, "/predict", request) == expected
    assert "Traceback" not in server.log


def test_the_metrics_count_what_the_answers_say(run_of):
    rows = [[x, y, 0] for x in (0, 1, 2, 40) for y in (0, 1, 2)]
    with serving(run_of("several")) as server:
        answers = ask(server, "/predict", rows)[1]["answers"]
        assert ask(server, "/predict", [*rows, ["many", 0, 0]])[0] == 422  # which counts for nothing
        kept = [each for each in answers if not each["abstain"]]
        assert 0 < metric(server, "recipes_abstentions_total") == len(rows) - len(kept) < len(rows)
        for label in "xy":
            assert 0 < metric(server, "recipes_answers_total", label=label) == sum(label in a["labels"] for a in kept)
        assert [metric(server, "recipes_notices_total", column=name) for name in "xyz"] == [3, 0, 0]
        sure = [np.prod([abs(p - (name not in a["labels"])) for name, p in a["scores"].items()]) for a in answers]
        assert metric(server, "recipes_confidence_sum") == pytest.approx(sum(sure))
        assert metric(server, "recipes_familiarity_bucket", le="0.05") == sum(a["familiarity"] <= 0.05 for a in answers)

        info, saved = ask(server, "/info")[1], manifest(run_of("several"))
        assert info["abstention"] == {"threshold": saved["abstention"]["threshold"], "min_familiarity": 0.05}
        assert info["thresholds"] == saved["preprocessing"]["thresholds"]
        assert "abstain" in info["example"]["response"]["answers"][0]


def test_a_model_of_many_labels_has_a_bounded_number_of_series(run_of):
    labels = [f"label \ud83d {at}" for at in range(500)]
    metrics = Metrics(ExportedModel.open(run_of("text")).task.with_targets([Classes(labels)]))
    for label in [labels[-1], *labels]:
        metrics.count_answer({"label": label, "score": 0.5}, ())
    families = text_string_to_metric_families(generate_latest(metrics.registry).decode())
    (samples,) = (each.samples for each in families if each.name == "recipes_answers")
    assert [each.value for each in samples] == [2, *[1] * 199, 300] and samples[-1].labels == {"label": "(others)"}


def test_it_describes_itself(server):
    labels = ["LimaBank", "labs wins", "oslo_visit"]
    described = {"task": "text", "labels": labels, "fields": ["text"], "variant": "fp32", "target_precision": None}
    targets = [{"kind": "classes", "labels": labels}]
    info = ask(server, "/info")[1]
    example = info.pop("example")
    more = {"kinds": {"text": "text"}, "abstention": None, "explains": True}
    assert info == {**described, **more, "targets": targets, "limits": LIMITS}
    assert ask(server, "/predict", json.dumps(example["request"])) == (200, close_to(example["response"], 1e-6))
    assert set(ask(server, "/openapi.json")[1]["paths"]) == {"/predict", "/health", "/info", "/metrics"}
    before = [metric(server, name) for name in ("recipes_inputs_total", "recipes_batch_size_count")]
    ask(server, "/predict", ["a", "b", "c"])
    assert [metric(server, "recipes_inputs_total") - 3, metric(server, "recipes_batch_size_count") - 1] == before


def test_intents_are_served_with_their_slots(run_of):
    with serving(run_of("intents")) as server:
        expected = Predictor.load(run_of("intents")).predict(INPUTS["intents"])
        assert ask(server, "/predict", INPUTS["intents"]) == (200, close_to({"answers": expected}, 1e-4))
        intents, slots = ask(server, "/info")[1]["targets"]
        assert ("play_music" in intents["labels"], slots["kind"], "city" in slots["labels"]) == (True, "tags", True)


def test_on_sigterm_it_answers_what_it_has_accepted(run_of):
    body = json.dumps({"inputs": [INPUTS["ner"][0] * 200]})
    with serving(run_of("ner")) as server, unfinished(server, body) as finish:
        server.process.send_signal(signal.SIGTERM)
        with pytest.raises(ConnectionError):
            for _ in range(100_000):
                ask(server, "/health")
        expected = Predictor.load(run_of("ner")).predict(json.loads(body)["inputs"])
        assert finish() == (200, close_to({"answers": expected}, 1e-4))
        assert server.process.wait(60) == 0


def test_a_token_guards_all_that_tells_of_the_model(run_of):
    with serving(run_of("tabular"), RECIPES_API_TOKEN="s3cret") as server:
        for route, body in {"/predict": INPUTS["tabular"], "/info": None, "/metrics": None, "/demo.json": None}.items():
            given = ["", "Bearer", "Bearer s3cre", "Bearer s3crét", "Basic s3cret", "bearer s3cret"]
            assert [ask(server, route, body, Authorization=each)[0] for each in given] == [401] * 5 + [200]
        assert ask(server, "/info", Authorization="Bearer s3cret")[1]["categories"]["skin"] == ["rough", "smooth"]
        assert [ask(server, route)[0] for route in ("/health", "/", "/docs", "/app.py")] == [200, 200, 200, 404]
    assert "s3cret" not in server.log


def test_a_row_whose_outputs_are_not_finite_is_named(tmp_path):
    rows = [{"x": at / 1000, "label": "ab"[at % 2]} for at in range(40)]
    recipes.tabular.run({"train": rows, "backend": "torch", "hidden_sizes": 0, "epochs": 1, "output_dir": tmp_path})
    with serving(tmp_path) as server:
        status, content = ask(server, "/predict", [[1], [3e38]])
        assert (status, content["detail"][:46]) == (422, "inputs[1]: The model's outputs are not finite.")


def test_a_tables_notices_are_counted_and_not_logged_and_its_inputs_are_read_together(tmp_path):
    rows = [
        {"x": 37 * at % 50, "day": f"2024-03-{at + 1:02}", "tint": ["Red", "Blue"][at % 2], "label": at % 2}
        for at in range(30)
    ]
    recipes.tabular.run({"train": rows, "backend": "torch", "hidden_sizes": 0, "epochs": 1, "output_dir": tmp_path})
    unknown = f"The column 'tint' has '{SECRET}', a category that the model lacks."
    with serving(tmp_path) as server:

        def post(**columns):
            inputs = [rows[0] | dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
            status, content = ask(server, "/predict", inputs)
            return content["answers"] if status == 200 else (status, content["detail"])

        assert post(tint=[SECRET])[0]["notices"] == [unknown]
        *many, clean = post(tint=[SECRET] * 29 + ["teal", " RED"], x=["inf"] + [0] * 30)
        assert many[0]["notices"] == [
            "The column 'x' has 'inf', which is read as missing. Inputs with a notice for this column: 1 of 31.",
            f"{unknown} Inputs with a notice for this column: 30 of 31.",
        ]
        assert "'teal'" in many[-1]["notices"][0] and [clean] == close_to(post(tint=["Red"]), 1e-6)

        plain = post(day=["2024-03-04", "2024-03-13"], x=[1.234, 5.5])
        assert post(day=["03/04/2024", "03/13/2024"], x=["1,234", "5,5"]) == close_to(plain, 1e-6)
        for contradiction in ({"day": ["13/03/2024", "03/13/2024"]}, {"x": ["5.5", "5,5"]}):
            status, detail = post(**contradiction)
            assert (status, "read together" in detail, "does not fit" in detail) == (422, True, True)
        assert post(x=["1,234", "5,5", "many"])[1].startswith("inputs[2]: ")  # the first is in doubt only on its own
        assert '"notices"' in json.dumps(ask(server, "/openapi.json")[1])

        far = "The column 'x' has '4900', far outside its range in training, 0 to 50."
        assert (post(x=[4900])[0]["notices"], "notices" in post(x=[55])[0]) == ([far], False)
        info = ask(server, "/info")[1]
        assert info["kinds"] == {"x": "numeric", "day": "date", "tint": "categorical"}
        assert ask(server, "/predict", info["example"]["request"]["inputs"]) == (200, info["example"]["response"])
        assert "notices" not in info["example"]["response"]["answers"][0]
    assert SECRET not in server.log and "teal" not in server.log


def test_what_stops_it_from_starting_gets_one_message(run_of, monkeypatch):
    def refusal(*flags):
        done = cli("serve", run_of("tabular"), *flags)
        assert done.status == 2
        return done.err

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Give another --host or --port" in refusal("--port", taken.getsockname()[1])
    assert "--host is empty" in refusal("--host", "")
    assert "has no export/model.int8.onnx" in refusal("--variant", "int8")
    assert "more than 20 inputs" in refusal("--samples", TABLE_SAMPLE)
    monkeypatch.setenv("RECIPES_API_TOKEN", "")
    assert "RECIPES_API_TOKEN must be" in refusal()
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert 'pip install "classifier-recipes[server]"' in refusal()
