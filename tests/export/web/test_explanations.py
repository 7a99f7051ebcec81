"""A bundle's explanations against those of `Predictor`, and the view of them."""

import shutil

import pytest

from tests.export.web.support import AWKWARD, WebModel, call, train
from tests.kinds import INPUTS
from tests.labelled import topic_rows, write_csv
from tests.support import ROOT, close_to, manifest, serving
from tests.tables import DATES, TIMES
from trainers import Predictor
from trainers.export.web.export import write_web

pytestmark = pytest.mark.slow
LONG = " ".join(["😀 visit oslo", *"abcdefghijklmnopqrstuvwxyz" * 3, "我在北京工作，星河日上涨", *map(str, range(60))])


def bundle_of(page, run, folder):
    (folder / "web").mkdir()
    write_web(run / "export", manifest(run), "fp32", folder / "web")
    return WebModel(page, folder / "web")


def assert_pythons_explanations(model, run, inputs):
    def by_place(answer):  # weights that nearly tie may change places
        return sorted(answer["explanation"], key=lambda entry: str(sorted({**entry, "weight": 0}.items())))

    for ours, theirs in zip(model.predict(inputs, explain=True), Predictor.load(run).explain(inputs), strict=True):
        assert by_place(ours) == close_to(by_place(theirs), 3e-4)
        sizes = [abs(entry["weight"]) for entry in ours["explanation"]]
        assert sizes == sorted(sizes, reverse=True)


@pytest.mark.parametrize(
    ("kind", "more"),
    [
        ("text", [*AWKWARD, LONG]),
        ("pairs", [[LONG, "a b"], ["", "a"]]),
        ("intents", [LONG]),
        ("several", []),
        ("trees", []),
    ],
)
def test_the_explanations_are_pythons(page, run_of, tmp_path, kind, more):
    assert_pythons_explanations(bundle_of(page, run_of(kind), tmp_path), run_of(kind), [*INPUTS[kind], *more])


def test_chinese_is_cut_by_the_words_of_the_vocabulary(page, tiny_bert, tmp_path):
    model = shutil.copytree(tiny_bert, tmp_path / "model")
    saved = (model / "tokenizer.json").read_text("utf-8")
    for token, word in {"wins": "北京", "visit": "北京大学", "oslo": "工作", "lima": "𠮷野家", "bank": "กร"}.items():
        saved = saved.replace(f'"{token}"', f'"{word}"')
    (model / "tokenizer.json").write_text(saved, "utf-8")
    flags = ["--train", write_csv(tmp_path / "rows.csv", topic_rows(2)), "--model", model, "--max-steps", 1]
    run, text = train("text", tmp_path / "run", *flags, "--dev-fraction", 0), "在北京的𠮷野家工作吗，上海北京大学"
    pieces = sorted(Predictor.load(run).explain(text)[0]["explanation"], key=lambda entry: entry["start"])
    assert [each["text"] for each in pieces] == ["在北京的", "𠮷野家", "工作吗", "，", "上海", "北京大学"]
    assert_pythons_explanations(bundle_of(page, run, tmp_path), run, [text, "เทพกรุงเทพ"])


def test_those_of_a_table_with_dates_and_texts_are_too(page, tmp_path):
    rows = [
        {
            "age": "" if at % 5 == 0 else 20 + at % 37,
            "plan": ["basic", "gold", ""][at % 3],
            "joined": f"2024-03-{1 + at % 28:02}",
            "called": f"{at % 24}:30",
            "note": f"wants a {['refund', 'parcel'][at % 7 % 2]} today",
            "label": "ab"[at % 2],
        }
        for at in range(80)
    ]
    flags = ["--train", write_csv(tmp_path / "rows.csv", rows), "--text-columns", "note", "--epochs", 3]
    run = train("tabular", tmp_path / "run", *flags, "--dev-fraction", 0)
    dates = [*{read: written for written, read in DATES.items()}.values(), "1960-01-04 00:00-11:30", ""]
    inputs = [{**row, "joined": date} for row, date in zip(rows, dates, strict=False)]
    inputs += [{**rows[1], "age": "inf", "plan": "new", "called": time, "note": ""} for time in TIMES]
    assert_pythons_explanations(bundle_of(page, run, tmp_path), run, inputs)


def test_a_model_of_entities_refuses(page, run_of, tmp_path):
    (message,) = bundle_of(page, run_of("ner"), tmp_path).each(["Ada"], explain=True)
    assert "This model finds entities" in message


def test_the_view_shades_words_and_draws_bars_in_proportion(page):
    text, markup = "😀 no\n<b>refund</b>", "<b>refund</b>"
    words = [{"text": markup, "start": 5, "end": 18, "weight": 2}, {"text": "no", "start": 2, "end": 4, "weight": -0.5}]
    cells = [{"column": "<i>", "value": None, "weight": -2}, {"column": "age", "value": 0, "weight": 0.5}]
    several = [{**each, "label": label} for each in cells for label in ("y", "x")]
    answers = [{"label": "a", "explanation": words}, {"labels": ["x", "y"], "explanation": several}, {"label": "a"}]
    with serving(ROOT / "trainers" / "inference" / "page") as address:
        page.goto(f"{address}/lib/")
        page.add_style_tag(url="/explanation.css")
        show = "document.body.replaceChildren(...answers.flatMap((each) => explanationView(each, { text })))"
        load = "const { explanationView } = await import('/lib/explanation-view.js')"
        call(page, f"async ([answers, text]) => {{ {load}; {show}; return 0 }}", [answers, text])
    assert page.locator("h3").all_text_contents() == ["Why a", "Why x", "Why y"]
    assert page.locator(".shaded").text_content() == text
    shades = page.locator(".shaded span").evaluate_all("(all) => all.map((e) => getComputedStyle(e).backgroundColor)")
    assert shades == ["rgba(234, 88, 12, 0.137)", "rgba(37, 99, 235, 0.55)"]
    row = page.locator("section").nth(1)
    assert row.locator("li").all_text_contents() == ["<i> (missing)−2.00", "age 0+0.50"]
    left, right = (each.bounding_box() for each in row.locator(".bar span").all())
    assert (left["x"] + left["width"], left["width"]) == pytest.approx((right["x"], 4 * right["width"]), abs=0.5)
