"""The demo, of a server and of a web bundle, on a desktop and on a phone."""

import json
import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.kinds import INPUTS
from tests.labelled import write_csv
from tests.support import running_server, serving, succeed
from trainers import Predictor
from trainers.inference.exported import ExportedModel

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


@pytest.mark.parametrize("place", ["server", "web"])
def test_a_table_names_every_bad_cell_what_it_fills_in_and_what_is_far_out(place, page, tmp_path):
    rows = [{"mass": 2700 + 100 * at, "beak": at + 1, "isle": "AB"[at % 2], "label": "ab"[at > 18]} for at in range(37)]
    flags = ["--train", write_csv(tmp_path / "birds.csv", rows), "--dev-fraction", 0, "--epochs", 2]
    succeed("tabular", "--backend", "torch", *flags, "--output-dir", tmp_path / "birds")
    with opened(page, place, tmp_path / "birds", tmp_path):
        predict(page, mass="heavy", beak="long")
        expect(page.locator("#error p")).to_contain_text(
            ['"heavy" in the column "mass"', '"long" in the column "beak"']
        )
        expect(page.locator("[aria-invalid=true]")).to_have_count(2)
        assert not page.locator("#samples button").count()

        predict(page, mass="4.5", beak="")
        assert page.locator(".note").all_text_contents() == [
            "The column 'isle' has no value, and in training it always had one.",
            "mass: 4.5 lies far outside the usual range in training, 2700 to 6300. Check its unit.",
            "Filled in with the training median: beak (18).",  # the mean of 16 to 20
            "Read as missing: isle.",
        ]
        page.get_by_label("isle").select_option("A")
        predict(page, mass="-inf", beak="3")
        assert page.locator(".note").first.text_content() == "The column 'mass' has '-inf', which is read as missing."
        predict(page, mass="6400", beak="3")
        assert (page.locator(".note").count(), page.locator("#answer h2").count()) == (0, 1)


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
        expect(page.locator("h2")).to_have_text(["POST /predict", "GET /health", "GET /info", "GET /metrics"])
        assert "Bearer $RECIPES_API_TOKEN" in page.locator("pre").text_content() and not scrolls_sideways(page)
