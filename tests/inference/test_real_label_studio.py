"""The real Label Studio, on loopback, with `serve` as its ML backend. `make test-label-studio` runs this."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager, nullcontext

import pytest
import requests
from playwright.sync_api import expect

import recipes
from tests.kinds import INPUTS
from tests.label_studio import BODY, config_for, control, items_of_answer, items_of_result
from tests.labelled import blob_rows, topic_rows
from tests.support import running_server, succeed
from trainers import Predictor
from trainers.config.reading import RelationOptions
from trainers.data import relations
from trainers.data.examples import Columns
from trainers.inference.exported import ExportedModel

pytestmark = pytest.mark.slow
USER, PASSWORD, API_TOKEN = "tester@example.com", "only-on-loopback", "0123456789" * 4
SETTINGS = {
    # By default, these reach other hosts.
    "COLLECT_ANALYTICS": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "LATEST_VERSION_CHECK": "false",
    "FEATURE_FLAGS_OFFLINE": "true",
    # And it refuses a backend and a webhook on this machine.
    "ML_BLOCK_LOCAL_IP": "false",
    "SSRF_PROTECTION_ENABLED": "false",
}
BEFORE_OFFSETS = "😀👩‍👩‍👧 𠮷我在北京\r\né <b>&amp;  "  # units, code points and displayed characters all differ


class LabelStudio:
    def __init__(self, address, log):
        self.address, self.log, self.session = address, log, requests.Session()
        self.session.trust_env = False  # no proxy
        self.session.headers["Authorization"] = f"Token {API_TOKEN}"

    def ask(self, route, body=None, status=(200, 201), **options):
        method = "GET" if body is None and not options else "POST"
        response = self.session.request(method, f"{self.address}/api/{route}", json=body, timeout=120, **options)
        assert response.status_code in status, response.text
        return response

    def project(self, config, data):
        project = self.ask("projects/", {"title": "Inbox", "label_config": config}).json()["id"]
        self.ask(f"projects/{project}/import", [{"data": each} for each in data])
        return project

    def connect(self, project, server, status=(201,), **more):
        body = {"project": project, "title": "Model", "url": f"{server.address}/label-studio", **more}
        return self.ask("ml/", body, status)

    def retrieve_predictions(self, project):
        """Do what the Data Manager's action does, and return the tasks with their predictions."""
        everything = {"selectedItems": {"all": True, "excluded": []}}
        self.ask(f"dm/actions?id=retrieve_tasks_predictions&project={project}", everything)
        return self.tasks(project)

    def tasks(self, project):
        tasks = self.ask(f"tasks?project={project}&fields=all&page_size=1000").json()["tasks"]
        return sorted(tasks, key=lambda task: task["id"])


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    folder = tmp_path_factory.mktemp("label_studio")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [os.environ["RECIPES_LABEL_STUDIO"], "start", "--no-browser", "--data-dir", folder]
    command += ["--internal-host", "127.0.0.1", "--port", str(port), "--username", USER, "--password", PASSWORD]
    command += ["--user-token", API_TOKEN, "--enable-legacy-api-token"]
    environment = {"HOME": str(folder)} | {f"LABEL_STUDIO_{name}": value for name, value in SETTINGS.items()}
    log = folder / "log.txt"
    with log.open("w") as file, subprocess.Popen(command, env=environment, stdout=file, stderr=file) as process:
        try:
            deadline = time.monotonic() + 600
            while not is_listening(port):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.5)
            yield LabelStudio(f"http://127.0.0.1:{port}", log)
        finally:
            process.terminate()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(run, *flags, **environment):
    with running_server("-m", "recipes", "serve", run, *flags, env=os.environ | environment) as server:
        yield server
    assert "Traceback" not in server.log and API_TOKEN not in server.log


@pytest.fixture(scope="module")
def runs(run_of, tiny_bert, tmp_path_factory):
    def run(kind):
        if kind != "several for texts":
            return run_of(kind)
        rows = [{**row, "label": [row["label"], *["short"] * ("s" in row["text"])]} for row in topic_rows(8)]
        settings = {"model": tiny_bert, "max_steps": 60, "lr": 3e-3, "few_shot": "no", "backend": "torch"}
        return recipes.text.run({"train": rows, **settings, "output_dir": tmp_path_factory.mktemp("run")}).output_dir

    return run


def texts_of(kind):
    if kind in ("intents", "relations"):
        lines = getattr(recipes, kind).SAMPLE.read_text(encoding="utf-8").splitlines()
        return [BEFORE_OFFSETS + json.loads(line)["text"] for line in lines[:30]]
    if kind == "ner":
        return [f"{BEFORE_OFFSETS}{INPUTS['ner'][0]} It was day {day}." for day in range(30)]
    return [row["text"] for row in topic_rows(10, seed=5)]


def case_of(kind):
    """Return the recipe, the tags that show an input, and each task's data with the model's input."""
    if kind == "several":
        rows = [{name: row[name] for name in "xyz"} for row in blob_rows(30, seed=5)]
        return "tabular", '<Table name="shown" value="$row"/>', [({"row": row}, row) for row in rows]
    if kind == "pairs":
        pairs = [[text, text[::-1]] for text in texts_of(kind)]
        tasks = [({"sentence1": first, "sentence2": second}, [first, second]) for first, second in pairs]
        return "text", '<Text name="shown" value="$sentence1"/><Text name="second" value="$sentence2"/>', tasks
    return kind if kind in ("ner", "intents") else "text", BODY, [({"body": text}, text) for text in texts_of(kind)]


@pytest.mark.parametrize("kind", ["text", "several for texts", "ner", "intents", "pairs", "several"])
def test_predictions_become_annotations_and_their_export_trains_the_next_backend(
    kind, studio, runs, tiny_bert, tmp_path
):
    run, (recipe, shown, cases) = runs(kind), case_of(kind)
    data, inputs = zip(*cases, strict=True)
    expected = [items_of_answer(answer) for answer in Predictor.load(run).predict(list(inputs))]
    project = studio.project(config_for(ExportedModel.open(run).task, shown), data)
    with serving(run) as server:
        backend = studio.connect(project, server).json()["id"]
        tasks = studio.retrieve_predictions(project)
        assert [items_of_result(task["predictions"][0]["result"]) for task in tasks] == expected
        assert {len(task["predictions"]) for task in studio.retrieve_predictions(project)} == {1}
        for task in tasks:
            studio.ask(f"tasks/{task['id']}/annotations/", {"result": task["predictions"][0]["result"]})
    assert "warning" not in server.log

    (tmp_path / "export.json").write_bytes(studio.ask(f"projects/{project}/export?exportType=JSON").content)
    flags = ["--train", tmp_path / "export.json", "--max-steps", 2, "--dev-fraction", 0, "--backend", "torch"]
    succeed(recipe, *flags, *([] if recipe == "tabular" else ["--model", tiny_bert]), "--output-dir", tmp_path / "next")
    if kind != "several":  # which declines some rows
        assert Predictor.load(run).evaluate(tmp_path / "export.json")[ExportedModel.open(run).task.metric] == 1
    labels = {item[-1] for items in expected for item in items}
    assert len(labels) > 1 and set(ExportedModel.open(tmp_path / "next").task.all_labels) == labels

    with serving(tmp_path / "next") as server:
        studio.session.delete(f"{studio.address}/api/ml/{backend}").raise_for_status()
        studio.connect(project, server)
        tasks = studio.retrieve_predictions(project)
    assert {len({each["model_version"] for each in task["predictions"]}) for task in tasks} == {2}


@pytest.fixture
def signed_in(page, studio):
    """The browser reaches loopback alone. But for its tips, Label Studio's server would ask another host."""
    page.route("**/heidi-tips*", lambda route: route.abort())
    page.route("**/heidi-tips/**", lambda route: route.abort())
    page.set_default_timeout(120_000)
    page.goto(f"{studio.address}/user/login/")
    page.locator("#email").fill(USER)
    page.locator("#password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url(lambda url: "login" not in url)
    return page


def submit_suggestions(page, studio, project):
    """Submit the open task as it is, and return the project's export."""
    with page.expect_response(lambda response: response.request.method == "POST" and "/annotations" in response.url):
        page.get_by_role("button", name="Submit").first.click()
    return studio.ask(f"projects/{project}/export?exportType=JSON")


def test_an_annotator_sees_the_suggestions_on_the_right_words(studio, run_of, signed_in, tmp_path):
    run, page = run_of("intents"), signed_in
    text = f"{BEFORE_OFFSETS}book a table for two 😀 in Oslo tomorrow"
    (answer,) = Predictor.load(run).predict([text])
    project = studio.project(config_for(ExportedModel.open(run).task), [{"body": text}])
    with serving(run) as server:
        studio.connect(project, server)
        page.goto(f"{studio.address}/projects/{project}/data?labeling=1")
        marked = page.locator(".htx-highlight")
        expect(marked.first).to_be_visible(timeout=120_000)
        page.screenshot(path=tmp_path / "task.png")
        lines = [line for each in answer["entities"] for line in each["text"].splitlines()]
        assert marked.all_text_contents() == lines
        assert answer["entities"][-1]["start"] > text.rindex("😀")
        expect(page.locator(f"input[name={answer['label']}]")).to_be_checked()
        (tmp_path / "export.json").write_bytes(submit_suggestions(page, studio, project).content)
    assert Predictor.load(run).evaluate(tmp_path / "export.json")["sentence_accuracy"] == 1


def spans_and_relations(answer):
    spans = [(each["start"], each["end"], each["label"]) for each in answer["entities"]]
    return set(spans), {(spans[each["head"]], spans[each["tail"]], each["label"]) for each in answer["relations"]}


@pytest.mark.parametrize("source", ["predict", "serve"])
def test_relations_are_drawn_and_come_back_in_their_direction(source, studio, run_of, signed_in, tmp_path):
    run, page = run_of("relations"), signed_in
    answers = Predictor.load(run).predict(texts_of("relations"))
    answers.sort(key=lambda answer: -len(answer["relations"]))  # the first task is the one that the browser opens
    assert {each["head"] < each["tail"] for answer in answers for each in answer["relations"]} == {True, False}
    data = [{"text": answer["text"]} for answer in answers]
    types, names = (target.labels for target in ExportedModel.open(run).task.targets)
    labels = control("Labels", "label", *types, to="text")
    offered = "".join(f'<Relation value="{name}"/>' for name in names)
    config = f'<View><Text name="text" value="$text"/>{labels}<Relations>{offered}</Relations></View>'
    project = studio.ask("projects/", {"title": "Inbox", "label_config": config}).json()["id"]
    with serving(run) if source == "serve" else nullcontext() as server:
        if server:
            studio.ask(f"projects/{project}/import", data)
            studio.connect(project, server)
            tasks = studio.retrieve_predictions(project)
        else:
            (tmp_path / "texts.jsonl").write_text("\n".join(map(json.dumps, data)))
            succeed("predict", run, "--input", tmp_path / "texts.jsonl", "--output", tmp_path / "tasks.json")
            studio.ask(f"projects/{project}/import", files={"tasks.json": (tmp_path / "tasks.json").read_bytes()})
            tasks = studio.tasks(project)
        page.goto(f"{studio.address}/projects/{project}/data?labeling=1")  # a link to one task may open it empty
        arrows = page.locator(".relations-overlay path[marker-end]")
        expect(arrows).to_have_count(len(answers[0]["relations"]), timeout=120_000)
        page.screenshot(path=tmp_path / "task.png")
        captions = page.locator(".relations-overlay text").all_text_contents()
        assert sorted(captions) == sorted(each["label"] for each in answers[0]["relations"])
        submit_suggestions(page, studio, project)
    for task in tasks[1:]:
        studio.ask(f"tasks/{task['id']}/annotations/", {"result": task["predictions"][0]["result"]})

    (tmp_path / "export.json").write_bytes(studio.ask(f"projects/{project}/export?exportType=JSON").content)
    read = relations.read(tmp_path / "export.json", RelationOptions(), Columns()).examples
    found = {each.text: (set(each.spans), set(each.relations)) for each in read}
    assert found == {answer["text"]: spans_and_relations(answer) for answer in answers}


@pytest.mark.parametrize("tag", ["Choices", "Taxonomy"])
def test_an_annotator_sees_an_option_that_has_an_alias_and_a_parent(tag, studio, run_of, signed_in):
    run, page = run_of("text"), signed_in
    (answer,) = Predictor.load(run).predict(["a b c"])
    options = "".join(f'<Choice value="{each}" alias="{each[:4]}!"/>' for each in Predictor.load(run).labels)
    tree = control(tag, "topic", f'<Choice value="All" alias="*">{options}</Choice>', more='allowNested="true"')
    project = studio.project(f"<View>{BODY}{tree}</View>", [{"body": "a b c"}])
    with serving(run) as server:
        studio.connect(project, server)
        page.goto(f"{studio.address}/projects/{project}/data?labeling=1")
        chosen = page.locator(".ant-select-selection-item, .ant-checkbox-wrapper-checked")
        expect(chosen.last).to_contain_text(answer["label"], timeout=120_000)
        (task,) = submit_suggestions(page, studio, project).json()
    (result,) = task["annotations"][0]["result"]
    assert result["value"] == {tag.lower(): [["*", f"{answer['label'][:4]}!"]]}


@pytest.mark.parametrize("limit", ["--max-inputs=5", "--max-body-bytes=4000"])
def test_a_batch_over_the_limits_is_answered_task_by_task(limit, studio, run_of):
    run = run_of("text")
    data = [{"body": f"a b {number} " + "c" * 900} for number in range(200)]
    project = studio.project(config_for(ExportedModel.open(run).task), data)
    with serving(run, limit) as server:
        studio.connect(project, server)
        assert [len(task["predictions"]) for task in studio.retrieve_predictions(project)] == [1] * 200
    assert server.log.count("one at a time") == 1


def test_a_file_of_lines_is_answered_and_a_bad_task_fails_alone(studio, run_of):
    run = run_of("text")
    project = studio.ask("projects/", {"title": "Inbox"}).json()["id"]
    studio.ask(f"projects/{project}/import", files={"inbox.txt": ("inbox.txt", b"a b c\ng h i\n")})
    config = {"label_config": config_for(ExportedModel.open(run).task)}
    studio.session.patch(f"{studio.address}/api/projects/{project}", json=config).raise_for_status()
    studio.ask(f"projects/{project}/import", [{"body": ["a", "b"]}, {"body": 404}])
    with serving(run) as server:
        studio.connect(project, server)
        tasks = studio.retrieve_predictions(project)
    assert [len(task["predictions"]) for task in tasks] == [1, 1, 0, 1]
    assert f"cannot read the tasks {tasks[2]['id']}." in server.log
    assert "The task has no text under 'body'." in studio.log.read_text()


def test_each_refusal_reaches_the_user(studio, run_of):
    run = run_of("text")
    fitting = studio.project(config_for(ExportedModel.open(run).task), [{"body": "a"}])
    other = studio.project(f"<View>{BODY}{control('Choices', 'mood', 'good')}</View>", [{"body": "a"}])
    password = {"auth_method": "BASIC_AUTH", "basic_auth_user": "any", "basic_auth_pass": "s3cret"}
    with serving(run, RECIPES_API_TOKEN="s3cret") as server:
        assert "authentication parameters" in studio.connect(fitting, server, [400]).text
        assert "Check the ML backend server console" in studio.connect(other, server, [400], **password).text
        backend = studio.connect(fitting, server, **password).json()["id"]
        (prediction,) = studio.retrieve_predictions(fitting)[0]["predictions"]
        assert studio.ask(f"ml/{backend}/versions").json() == {"versions": [prediction["model_version"]]}
        studio.ask(f"ml/{backend}/train", {})
    assert [server.log.count(each) for each in ("has no <Choices>", "does not train", "warning")] == [1, 1, 2]
