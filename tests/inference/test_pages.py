"""The demo, of a server and of a web bundle, on a desktop and on a phone."""

import json
import os
import re
import shlex
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.kinds import INPUTS
from tests.labelled import write_csv
from tests.support import close_to, manifest, running_server, serving, succeed
from trainers import Predictor
from trainers.inference.exported import ExportedModel
from trainers.runs.manifest import write_checksums

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)
SCREENS = [{"width": 1280, "height": 720}, {"width": 390, "height": 600}]
SAMPLES = {
    "text": [{"text": "<b>a</b> " + "b" * 200}],
    "pairs": [{"text": "a b", "pair": "g h"}],
    "ner": [{"text": INPUTS["ner"][0] * 5}],
    "intents": [{"text": "book a table for two in Oslo tomorrow"}],
    "tabular": [{"weight_g": 150, "width_cm": 6.1, "colour": "<b>teal", "skin": "rough"}],
    "several": [{"x": 2, "y": 0, "z": 0}],
}


@contextmanager
def opened(page, place, run, folder, *flags, **environment):
    """The demo, which may ask no other host for anything, and may raise no error."""
    asked, errors = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    if place == "web":
        succeed("export", shutil.copytree(run, folder / "run"), "--formats", "web", "--max-metric-drop", 0, *flags)
        started = serving(folder / "run" / "export" / "web")
    else:
        started = running_server("-m", "recipes", "serve", run, *flags, env=os.environ | environment)
    with started as server:
        page.goto(address := getattr(server, "address", server))
        yield address
    assert (errors, [url for url in asked if not url.startswith(f"{address}/")]) == ([], [])


def predict(page, **fields):
    for name, value in fields.items():
        page.get_by_label(name).fill(value)
    page.get_by_role("button", name="Predict").click()
    expect(page.locator(".outdated")).to_have_count(0)


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


@pytest.mark.parametrize("place", ["server", "web"])
@pytest.mark.parametrize("kind", SAMPLES)
def test_a_sample_gets_its_answer_in_view_at_both_widths(kind, place, page, run_of, tmp_path):
    (tmp_path / "samples.json").write_text(json.dumps(SAMPLES[kind]))
    predictor = Predictor.load(run_of(kind))
    (answer,) = predictor.predict(SAMPLES[kind])
    with opened(page, place, run_of(kind), tmp_path, "--samples", tmp_path / "samples.json"):
        for screen in SCREENS:
            page.set_viewport_size(screen)
            page.reload()
            expect(page.locator("#labels li")).to_have_text(ExportedModel.open(run_of(kind)).task.all_labels)
            predict(page)
            expect(page.get_by_role("alert")).to_contain_text("first.")
            assert not page.locator("#answer > *").count()

            page.locator("#samples button").click()
            expect(page.locator("#answer > *").first).to_be_in_viewport(ratio=0.99)
            expect(page.get_by_role("alert")).to_be_hidden()
            title = answer.get("label") or answer.get("text") or ", ".join(answer["labels"])
            expect(page.locator("#answer > *").first).to_have_text(title)
            marked = [each["text"] for each in answer.get("entities", ())]
            assert page.locator("mark").all_text_contents() == marked and (marked or kind != "intents")
            assert page.locator(".note").all_text_contents()[:1] == answer.get("notices", [])
            assert not scrolls_sideways(page) and not page.locator("b").count()

            page.locator("input, textarea").first.press("1")
            expect(page.locator("#result")).to_have_css("opacity", "0.35")
            predict(page)
            expect(page.locator("#result")).to_have_css("opacity", "1")
            assert page.get_by_label("Explain").is_visible() == (kind != "ner")

        if kind == "several":
            check_thresholds_and_reasons(page, run_of(kind))


def check_thresholds_and_reasons(page, run):
    page.get_by_role("textbox").first.fill("40")
    predict(page)
    (answer,) = Predictor.load(run).predict([[40, 0, 0]])
    expect(page.locator("#answer h2")).to_have_text("No answer")
    expect(page.locator(".reason").last).to_contain_text(
        f"familiarity is {answer['familiarity']:.1%}, and it needs 5.0%"
    )
    shown = {
        row.locator("td").first.inner_text(): row.locator("small").inner_text() for row in page.locator("tr").all()
    }
    assert shown == {label: f"needs {each:.1%}" for label, each in manifest(run)["preprocessing"]["thresholds"].items()}


@pytest.mark.parametrize("place", ["server", "web"])
def test_a_table_names_every_bad_cell_what_it_fills_in_and_what_is_far_out(place, page, tmp_path):
    rows = [
        {"mass": 2700 + 30 * at, "beak": at % 37 + 1, "isle": "AB"[at % 2], "ringed": at % 3 % 2, "kind": "ab"[at > 55]}
        for at in range(111)
    ]
    rows[36]["beak"] = 900
    flags = ["--train", write_csv(tmp_path / "birds.csv", rows), "--dev-fraction", 0, "--epochs", 2]
    flags += ["--label-column", "kind", "--cost", "b=1000"]
    succeed("tabular", "--backend", "torch", *flags, "--output-dir", tmp_path / "birds")
    with opened(page, place, tmp_path / "birds", tmp_path):
        predict(page, mass="heavy", beak="long")
        expect(page.locator("#error p")).to_contain_text(
            ['"heavy" in the column "mass"', '"long" in the column "beak"']
        )
        expect(page.locator("[aria-invalid=true]")).to_have_count(2)
        expect(page.get_by_label("mass")).to_be_focused()
        expect(page.get_by_label("beak")).to_have_accessible_description(re.compile('^"long" in the column "beak"'))
        assert not page.locator("#samples button").count()
        expect(page.locator("h1")).to_have_text("Predict “kind” for a row")
        page.get_by_label("ringed").select_option("1 (yes)")

        predict(page, mass="4.5", beak="")
        assert page.locator(".note").all_text_contents() == [
            "The column 'mass' has '4.5', far outside its range in training, 2000 to 6000.",
            "The column 'isle' has no value, and in training it always had one.",
            "Filled in with the training median: beak (18).",  # the mean of 17, 18, 18, 18 and 19
            "Read as missing: isle.",
        ]
        page.get_by_label("isle").select_option("A")
        predict(page, mass="-inf", beak="3")
        assert page.locator(".note").first.text_content() == "The column 'mass' has '-inf', which is read as missing."
        predict(page, mass="2600", beak="900")  # one is near the range, and the other was in training
        assert (page.locator(".note").count(), page.locator("#answer h2").count()) == (0, 1)

        predict(page, mass="2700", beak="1")
        expect(page.locator(".reason")).to_have_text("“a” scores higher, but missing “b” costs 1,000 times as much.")
        expect(page.locator(".chosen")).to_have_text("b")
        expect(page.locator("#labels li")).to_have_text(["a", "b (a miss costs 1000×)"])

        page.get_by_label("Explain").check()
        page.get_by_label("mass").press("Control+Enter")
        (explained,) = Predictor.load(tmp_path / "birds").explain([[2700, 1, "A", 1]])
        expect(page.locator(".explanation b")).to_have_text([each["column"] for each in explained["explanation"]])


def test_a_stalled_download_says_so_and_goes_on(page, run_of, tmp_path):
    held = []
    page.route("**/model-1.*", lambda route: held.append(route))
    with opened(page, "web", run_of("tabular"), tmp_path):
        expect(page.get_by_role("status")).to_contain_text("The download has stalled at 9")
        held[0].continue_()
        expect(page.get_by_role("status")).to_contain_text("runs in your browser")


def test_the_demo_asks_for_the_token_and_the_routes_are_described(page, run_of, tmp_path):
    page.set_viewport_size(SCREENS[1])
    with opened(page, "server", run_of("text"), tmp_path, RECIPES_API_TOKEN="s3cret") as address:
        for token, status in {"wrong": "not the server's token", "s3cret": "runs on the server"}.items():
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Open").click()
            expect(page.get_by_role("status")).to_contain_text(status)
        predict(page, text="a b")
        expect(page.locator("#answer h2")).to_have_count(1)

        page.goto(f"{address}/docs")
        expect(page.locator("#routes h2")).to_have_text(["POST /predict", "GET /health", "GET /info", "GET /metrics"])
        expect(page.locator("#model")).to_be_hidden()
        page.get_by_label("Token").fill("s3cret")
        page.get_by_role("button", name="Open").click()
        expect(page.locator("#answer-keys dt")).to_have_text(["label", "score", "scores", "abstain", "explanation"])
        assert "Bearer $RECIPES_API_TOKEN" in page.locator("#request").text_content() and not scrolls_sideways(page)
        body = json.loads(shlex.split(page.locator("#request").text_content())[-1])
        answers = Predictor.load(run_of("text")).predict(body["inputs"])
        assert json.loads(page.locator("#response").text_content()) == close_to({"answers": answers}, 1e-5)


def test_a_slow_server_shows_life_and_an_unsure_answer_says_what_it_needed(page, run_of, tmp_path):
    run = shutil.copytree(run_of("text"), tmp_path / "run")
    succeed("export", run, "--target-precision", 0.5)
    saved = {key: value for key, value in manifest(run).items() if key not in ("files", "checksum")}
    saved["abstention"] |= {"threshold": 0.99999, "min_familiarity": 0}
    (run / "export" / "manifest.json").unlink()
    write_checksums(run / "export", saved)
    (answer,), held = Predictor.load(run).predict("a b"), []
    page.route("**/predict", lambda route: held.append(route))
    with opened(page, "server", run, tmp_path):
        page.get_by_label("text").fill("a b")
        page.keyboard.press("Control+Enter")
        expect(page.get_by_role("timer")).to_have_text(re.compile(r"Waiting for the model: \d+ s"))
        expect(page.get_by_role("timer")).to_be_in_viewport()
        held[0].continue_()
        reason = f"Too unsure. The score of “{answer['label']}” is {answer['score']:.3%}, and it needs 99.999%."
        expect(page.locator(".reason")).to_have_text(reason)
        expect(page.get_by_role("timer")).to_be_hidden()
        expect(page.get_by_label("text")).to_have_value("a b")
