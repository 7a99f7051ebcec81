"""The server's routes for Label Studio, in this process. test_real_label_studio.py has the real one call them."""

import json
from contextlib import contextmanager
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

from tests.kinds import INPUTS
from tests.label_studio import BODY, config_for, control, items_of_answer, items_of_result, predict_body, setup_body
from tests.labelled import blob_rows
from trainers import Predictor
from trainers.inference.exported import ExportedModel
from trainers.inference.serving.options import ServerOptions
from trainers.inference.serving.server import create_app
from trainers.inference.serving.service import Service

pytestmark = pytest.mark.slow
SECRET = "zorvania"
TABLE = '<Table name="shown" value="$row"/>'


@pytest.fixture
def model_of(run_of, capsys):
    def opened(kind):
        run = run_of(kind)
        capsys.readouterr()  # what the training has printed
        return ExportedModel.open(run)

    return opened


@contextmanager
def backend(model, token=None, **options):
    settings = ServerOptions(**options)
    app = create_app(model, settings, Service(model, settings), token, [])
    with TestClient(app, base_url="http://127.0.0.1/label-studio") as client:
        yield client


def results(client, config, data):
    response = client.post("predict", content=json.dumps(predict_body(config, data)))
    assert response.status_code == 200, response.text
    return response.json()["results"]


def warnings(capsys):
    return [line for line in capsys.readouterr().err.splitlines() if line.startswith("warning: ")]


@pytest.mark.parametrize("kind", ["text", "pairs", "ner", "intents", "several"])
def test_each_task_gets_the_answer_of_predict(kind, model_of, capsys):
    model = model_of(kind)
    if kind == "several":
        inputs = [{name: row[name] for name in "xyz"} for row in blob_rows(20, seed=5)] + [{"x": 90, "y": 0, "z": 0}]
        shown, data = TABLE, [{"row": row} for row in inputs]
    elif kind == "pairs":
        inputs = [["a b", "g h"], ["m n", "o p"]]
        shown, data = BODY + '<Text name="second" value="$reply"/>', [{"reply": b, "body": a} for a, b in inputs]
    else:
        inputs = [each for each in INPUTS[kind] if isinstance(each, str)]
        shown, data = BODY, [{"body": text, "text": "another"} for text in inputs]
    config, answers = config_for(model.task, shown), Predictor(model).predict(inputs)
    with backend(model) as client:
        version = client.post("setup", json=setup_body(config)).json()["model_version"]
        found = results(client, config, data)
    assert [items_of_result(each["result"]) for each in found] == list(map(items_of_answer, answers))
    far_out = ["warning: Label Studio: The tasks 21 have notices, which /predict gives."]
    assert ({each["model_version"] for each in found}, warnings(capsys)) == ({version}, far_out * (kind == "several"))
    assert found[0]["result"] and (kind != "several" or (found[-1]["result"], found[-1]["score"]) == ([], 0))


def test_a_bad_task_fails_alone_and_the_log_quotes_no_input(model_of, capsys):
    model = model_of("tabular")
    good = {"weight_g": 67, "width_cm": 4.6, "colour": "yellow", "skin": "smooth"}
    rows = [good | {"weight_g": SECRET}, good, {"colour": SECRET}, good | {"colour": SECRET}]
    with backend(model) as client:
        found = results(client, config_for(model.task, TABLE), [{"row": row} for row in rows])
    assert ["result" in each for each in found] == [False, True, False, True]
    assert SECRET in found[0]["error"] and "'weight_g', 'width_cm', 'skin' are missing" in found[2]["error"]
    assert items_of_result(found[1]["result"]) == items_of_answer(*Predictor(model).predict([good]))
    failed, noticed = warnings(capsys)
    assert "cannot read the tasks 1, 3." in failed and "tasks 4 have notices" in noticed
    assert SECRET not in failed + noticed


def test_the_log_tells_why_a_project_does_not_fit_and_once_what_it_lacks(model_of, capsys):
    partly, other = (f"<View>{BODY}{control('Choices', 'topic', each)}</View>" for each in ("LimaBank", "good"))
    with backend(model_of("text")) as client:
        refused = client.post("setup", json=setup_body(other))
        assert (refused.status_code, warnings(capsys)) == (422, [f"warning: Label Studio: {refused.json()['detail']}"])
        assert "Add 'LimaBank', 'labs wins', 'oslo_visit'." in refused.text
        assert client.post("setup", json=setup_body(partly)).status_code == 200
        assert len(results(client, partly, [{"body": "a"}])) == 1
    (lacking,) = warnings(capsys)
    assert "lacks the labels 'labs wins', 'oslo_visit'" in lacking


@pytest.mark.parametrize("limit", [{"max_inputs": 2}, {"max_body_bytes": 1500}], ids=str)
def test_over_a_limit_one_empty_result_asks_for_a_task_at_a_time(limit, model_of, capsys):
    model = model_of("text")
    with backend(model, **limit) as client:
        assert results(client, config_for(model.task), [{"body": "a"}] * 3) == [[]]
        assert results(client, config_for(model.task), [{"body": "a"}])[0]["result"]
        metrics = client.get("http://127.0.0.1/metrics").text
    assert 'recipes_requests_total{status="413"} 1.0' in metrics and "recipes_inputs_total 1.0" in metrics
    (warning,) = warnings(capsys)
    assert "the server's --max-" in warning and "one at a time" in warning


def test_the_token_is_the_password_of_every_route(model_of, capsys):
    model = model_of("text")
    bodies = {"health": None, "versions": None, "webhook": {"action": "ANNOTATION_CREATED"}}
    bodies |= {"setup": setup_body(config_for(model.task)), "predict": predict_body(config_for(model.task), [])}
    wrong = [{}, {"auth": ("s3:cret", "")}, {"auth": ("any", "s3")}, {"headers": {"Authorization": "Basic s3:cret"}}]
    with backend(model, token="s3:cret") as client:
        for route, body in bodies.items():
            tries = [*wrong, {"auth": ("any", "s3:cret")}]
            responses = [client.request("POST" if body else "GET", route, json=body, **each) for each in tries]
            assert [each.status_code for each in responses] == [401] * 4 + [200], route
    assert warnings(capsys) == []


def test_other_bodies_and_training_are_refused(model_of, capsys):
    with backend(model_of("text")) as client:
        for route, body in [("setup", []), ("predict", {"inputs": ["a"]}), ("predict", {"tasks": [{"data": "a"}]})]:
            response = client.post(route, json=body)
            assert (response.status_code, "not as Label Studio sends it" in response.text) == (422, True)
        assert client.post("webhook", json={"action": "START_TRAINING", "project": {"id": 2}}).status_code == 422
    assert "does not train" in warnings(capsys)[-1]


def test_the_version_changes_with_the_weights_and_the_thresholds(model_of):
    def version(model):
        with backend(model) as client:
            return client.get("versions").json()["versions"][0]

    model = model_of("several")
    stricter = replace(model, abstention=replace(model.abstention, threshold=0.999))
    other_weights = replace(model, folder=model_of("tabular").folder)
    assert len({version(model), version(stricter), version(other_weights)}) == 3
    assert version(model) == version(model_of("several"))
