"""The demo page, used as a person would."""

import json
import shutil
from contextlib import contextmanager
from urllib.parse import urlparse

import pytest
from playwright.sync_api import expect

from tests.export.web.support import AWKWARD, WebModel, train
from tests.support import close_to, serving
from trainers import Predictor
from trainers.export.web.export import write_description

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=60_000)


@contextmanager
def demo(page, folder):
    """The page below a server's root, which may ask no other host for anything."""
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with serving(folder.parent) as address:
        page.goto(f"{address}/{folder.name}/")
        yield
    assert all(url.startswith(f"{address}/{folder.name}/") for url in asked)


def predict(page, **fields):
    for name, value in fields.items():
        page.get_by_label(name).fill(value)
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#result:not(.outdated)").locator("#answer > *, #error:visible").first).to_be_visible()


def table_rows(page):
    return [row.locator("td").all_text_contents() for row in page.locator("#answer tr").all()]


@pytest.fixture
def bundle(fruit, tmp_path):
    return shutil.copytree(fruit / "export" / "web", tmp_path / "web")


def test_a_table_gets_a_bar_while_it_loads_and_then_a_form_of_its_columns(page, fruit):
    held = []
    page.route("**/model-1.*", lambda route: held.append(route))
    with demo(page, fruit / "export" / "web"):
        page.wait_for_selector("progress[value]:not([value='0'])", timeout=60_000)
        assert 0 < page.locator("progress").evaluate("bar => bar.position") < 1
        expect(page.locator("form")).to_be_hidden()
        held[0].continue_()

        expect(page.locator("label > span")).to_have_text(["weight_g", "width_cm", "colour", "skin"])
        expect(page.locator("progress")).to_be_hidden()
        page.get_by_label("colour").select_option("purple")
        page.get_by_label("skin").select_option("(missing)")
        predict(page, width_cm="4,6")
        (answer,) = Predictor.load(fruit).predict([[None, 4.6, "purple", None]])
        ranked = sorted(answer["scores"].items(), key=lambda each: -each[1])
        assert table_rows(page) == [[label, "", f"{score:.1%}"] for label, score in ranked]

        predict(page, weight_g=MARKUP)
        expect(page.get_by_role("alert")).to_contain_text(f'"{MARKUP}" in the column "weight_g" is not a number')
        assert not table_rows(page)


def test_a_text_gets_the_scores_of_labels_that_stay_text(page, tiny_bert, tmp_path):
    labels = [MARKUP, "__proto__", *(f"<b>{number}" for number in range(10))]
    rows = [
        {"text": f"{letter} {letter}", "label": label} for letter, label in zip("abcdefghijkl", labels, strict=True)
    ]
    (tmp_path / "train.json").write_text(json.dumps(rows * 2))
    flags = ["--train", tmp_path / "train.json", "--model", tiny_bert, "--other-lr", 0.05, "--max-steps", 20]
    run = train("text", tmp_path / "run", *flags, "--dev-fraction", 0, "--export", "web")
    with demo(page, run / "export" / "web"):
        predict(page, text="a a")
        expect(page.locator("h2")).to_have_text(MARKUP)
        assert sorted(row[0] for row in table_rows(page)) == sorted(labels)
        assert page.locator("img, b").count() == 0


def test_a_multi_label_answer_marks_the_labels_that_reach_their_thresholds(page, fruit, bundle):
    (answer,) = Predictor.load(fruit).predict([[None, 5, None, None]])
    first, second, third = sorted(answer["scores"], key=answer["scores"].get, reverse=True)
    described = json.loads((bundle / "bundle.json").read_bytes())
    parts = described.pop("parts")

    def show(thresholds):
        described["preprocessing"]["targets"][0]["kind"] = "multi-label"
        described["preprocessing"]["thresholds"] = thresholds
        write_description(bundle, described, parts)
        page.reload()
        predict(page, width_cm="5")
        return page.locator("h2").text_content(), [row[0] for row in table_rows(page)]

    page.route("**/bundle.json", lambda route: route.fulfill(path=bundle / "bundle.json"))  # past the browser's cache
    with demo(page, bundle):
        assert show({first: 1, second: 0, third: 0}) == (f"{second}, {third}", [second, third, first])
        assert page.locator(".chosen").all_text_contents() == [second, third]
        assert show({first: 1, second: 1, third: 1}) == ("No label", [first, second, third])
        assert page.locator(".chosen").count() == 0


def test_the_span_head_gives_pythons_entities_and_the_page_nests_their_marks(page, tiny_bert, tmp_path):
    def labelled(before, after):
        spans = [(0, 12, MARKUP), (8, 12, "LOC"), (8, 17, "crossing")]
        entities = [{"start": len(before) + a, "end": len(before) + b, "label": label} for a, b, label in spans]
        return {"text": f"{before}bank of oslo labs{after}", "entities": entities}

    rows = [labelled(a, b) for a in ("", "visit ", "😀 <b> ", "in the ", "and to my ") for b in ("", " wins", " at a")]
    (tmp_path / "train.json").write_text(json.dumps(rows))
    flags = ["--train", tmp_path / "train.json", "--model", tiny_bert, "--head", "span", "--max-length", 16]
    flags += ["--lr", 5e-3, "--other-lr", 0.02, "--max-steps", 40, "--dropout", 0, "--dev-fraction", 0]
    run = train("ner", tmp_path / "run", *flags, "--export", "web", "--max-disagreement", 1)

    texts = [*(row["text"] for row in rows), *AWKWARD[:3], " ".join(row["text"] for row in rows)]
    expected = Predictor.load(run, "int8").predict(texts)
    assert WebModel(page, run / "export" / "web").predict(texts) == close_to(expected, 0.02)
    assert len(expected[-1]["entities"]) > 10

    with demo(page, run / "export" / "web"):
        predict(page, text="😀 <b> bank of oslo labs wins")
        assert page.locator(".marked").text_content() == "😀 <b> bank of oslo labs wins"
        marks = "all => all.map((mark) => [mark.textContent, mark.dataset.label, mark.parentNode.dataset.label])"
        assert page.locator("mark").evaluate_all(marks) == [
            ["bank of oslo", MARKUP, None],
            ["oslo", "crossing", MARKUP],
            ["oslo", "LOC", "crossing"],
            [" labs", "crossing", None],
        ]
        listed = [["bank of oslo", MARKUP], ["oslo labs", "crossing"], ["oslo", "LOC"]]
        assert [row[:2] for row in table_rows(page)] == listed
        assert page.locator("img, b").count() == 0


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def edit(change):
    def damage(file):
        described = json.loads(file.read_bytes())
        change(described)
        file.write_text(json.dumps(described))

    return damage


def test_a_description_in_another_layout_is_not_damaged(page, bundle):
    described = json.loads((bundle / "bundle.json").read_bytes())
    (bundle / "bundle.json").write_text(json.dumps(described, indent=8, sort_keys=True), newline="\r\n")
    with demo(page, bundle):
        predict(page, width_cm="5")
        assert len(table_rows(page)) == 3


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("chunks/model-1.*", lambda file: file.unlink(), "could not be loaded: the server answered 404"),
        ("chunks/model-1.*", lambda file: file.write_bytes(file.read_bytes()[:9]), "is damaged: it has 9 bytes"),
        ("chunks/model-1.*", flip_a_bit, "is damaged: it does not match its hash"),
        ("chunks/runtime-1.*", flip_a_bit, "is damaged: it does not match its hash"),
        ("bundle.json", lambda file: file.write_text("<html>"), "is damaged: it is not JSON"),
        ("bundle.json", edit(lambda bundle: bundle["labels"].reverse()), "is damaged: it was changed"),
        ("bundle.json", edit(lambda bundle: bundle["parts"].pop("description")), "is damaged: it was changed"),
    ],
    ids=["missing", "short", "changed", "changed runtime", "index", "labels", "no copy"],
)
def test_a_missing_or_damaged_file_is_a_visible_error(page, bundle, pattern, damage, message):
    (file,) = bundle.glob(pattern)
    damage(file)
    with demo(page, bundle):
        expect(page.get_by_role("alert")).to_contain_text(f"{file.name} {message}")
        expect(page.locator("form")).to_be_hidden()


def test_hashes_are_checked_over_plain_http_from_another_host(page, bundle):
    """The test answers in that host's place, so nothing is sent."""
    page.route("**", lambda route: route.fulfill(path=bundle / urlparse(route.request.url).path[1:]))
    page.goto("http://elsewhere.invalid/index.html")
    assert page.evaluate("crypto.subtle === undefined")
    predict(page, width_cm="5")
    assert len(table_rows(page)) == 3
    flip_a_bit(*bundle.glob("chunks/model-1.*"))
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("does not match its hash")
