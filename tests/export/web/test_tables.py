"""A table's bundle against `Predictor`: the same answers, and the same refusals."""

import csv
import json
import shutil
from datetime import datetime, timedelta
from urllib.parse import urlparse

import pytest
from playwright.sync_api import expect

import recipes
from tests.export.web.support import AWKWARD, WebModel, call, train
from tests.support import ROOT, close_to, serving, succeed
from tests.tables import DATES, NO_DATES, PERSONAL, TIMES, personal_rows
from trainers import InputError, Predictor
from trainers.data.values import _NO_NUMBER, _NO_VALUE

pytestmark = pytest.mark.slow
NUMBERS = [
    *(95, 95.5, -1e-7, 1e39, None, True, [95], [], [1, 2], {"a": 1}),
    *("95", " 95.5\u3000", "95,5", "+.5e2", "95.", "1,234", "1.234", "1,234.5", "1.234,5", "1 234", "1'234", "1’234,5"),
    *(
        "0,123",
        "(95)",
        "95-",
        "( 95)",
        "−95",
        "９５．５",
        "٩٥",
        "1e39",
        "1e999",
        "inf",
        "0x5F",
        "9_5",
        "95 g",
        "\ufeff95",
    ),
    *(word.upper() for word in sorted(_NO_NUMBER)),
    *("4.99", "-0", 1e21, "-123456789.125"),
    *("-Infinity", "+INF", "−∞", "1.#INF", "infinite", "Ｎ／Ａ", "\u200b", "yes"),
]
CATEGORIES = [
    *("red", " red\x1f", "Red", "blue", "None", "-", "a,b", "__proto__", "constructor", ["red"], ["a", "b"], {}),
    *(True, "TRUE", "False", 1, 1.0, "1.0", "1.00", "1.000", "1,0", 2.5, 1e-5, None, *sorted(_NO_VALUE)),
]
ZONES = [
    f"2024-03-05 23:30{zone}" for zone in ("-00:30", "+5:45", " GMT-3", " nzdt", " CST", "+15", "+01:60", " EST+0100")
]
ROWS = [
    *({"Weight (g)": value, "width": "5", "__proto__": "red"} for value in NUMBERS),
    *([value, 5, "red"] for value in NUMBERS[:10]),
    *([first, second, "red"] for first in ("1,234", "1.234", "9.5") for second in ("5,5", "5.5", 5.5)),
    *([95, 5, value] for value in CATEGORIES),
    {"weight_(G)": 95, "ＷＩＤＴＨ": 5, "proto": "red", "unused": 1},
    {"Weight (g)": 95, "WIDTH": 0, "Width": 6, "__proto__": "red"},
    {"Weight (g)": 95, "width": 5},
    [95, 5],
    *("95,5,red", ' "95,5", 5, "a,b"\n', ",,", "95,5", "[95, 5, true]", "{oops", "", 95),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward_table")
    kinds = ["red", "None", "-", "a,b", "__proto__", "true", "false", "1", "2.5", "1e-05", ""]
    with (folder / "train.csv").open("w", newline="") as file:
        rows = ([50 + 37 * at % 900, at % 7, kinds[at % 11], "abc"[at % 11 % 3]] for at in range(110))
        csv.writer(file).writerows([["Weight (g)", "width", "__proto__", "label"], *rows])
    return train("tabular", folder / "run", "--train", folder / "train.csv", "--epochs", 10, "--export", "web")


def test_every_spelling_is_read_or_refused_as_in_python(page, run):
    model, predictor = WebModel(page, run / "export" / "web"), Predictor.load(run)
    for decimal in ("auto", "point", "comma"):
        labels, refused = set(), 0
        for row, ours in zip(ROWS, model.each(ROWS, decimal=decimal), strict=True):
            try:
                (theirs,) = predictor.predict([row], decimal=decimal)
            except InputError:
                assert isinstance(ours, str), (decimal, row)
                refused += 1
            else:
                assert ours == close_to(theirs, 1e-5), (decimal, row)
                labels.add(theirs["label"])
        assert (len(labels), refused > 15) == (3, True)
    assert model.each([["95 g", 5, "red"], {"width": 5}]) == [
        '"95 g" in the column "Weight (g)" is not a number. Fix it, or leave it empty.',
        'The input lacks the column(s) "Weight (g)", "__proto__". Give each, with null for a missing value.',
    ]


def test_units_and_codes_are_read_or_refused_as_in_python(page, tmp_path):
    usual = ["$5", "5 €", "5 lbs", "5%", "5元", "5 MW", "02134"]
    with (tmp_path / "train.csv").open("w", newline="", encoding="utf-8") as file:
        codes = ["02134", "10001", "007", "07"]
        rows = ([*(each.replace("5", str(37 * at)) for each in usual[:-1]), codes[at % 4], at % 2] for at in range(40))
        csv.writer(file).writerows([[*"abcdefg", "label"], *rows])
    run = train("tabular", tmp_path / "run", "--train", tmp_path / "train.csv", "--epochs", 1, "--export", "web")
    forms = [
        "${}",
        "-$ {}",
        "(${})",
        "$({})",
        "{} $-",
        "US${}",
        "${}k",
        "{}€",
        "€{}",
        "{} LB.",
        "{}％",
        "{} 元",
        "{}mW",
        "Rs.{}",
        "lb. {}",
    ]
    amounts = [form.format(each) for form in forms for each in ("95", "1,234", "1.234", "1 234,5", "9,-", "-", "1e3")]
    values = [
        *amounts,
        "95 MW",
        "$2,11,000",
        95,
        "95",
        None,
        [1, 2],
        ["$95"],
        "$",
        "😀95",
        f"${' ' * 70}5",
        2134,
        "010001",
        "7",
        "07",
    ]
    inputs = [[*usual[:at], value, *usual[at + 1 :]] for at in range(len(usual)) for value in values]
    model, predictor = WebModel(page, run / "export" / "web"), Predictor.load(run)
    for decimal in ("auto", "comma"):
        taken = 0
        for row, ours in zip(inputs, model.each(inputs, decimal=decimal), strict=True):
            try:
                (theirs,) = predictor.predict([row], decimal=decimal)
            except InputError as error:
                assert isinstance(ours, str) and ("Convert it" in ours) == ("Convert it" in str(error)), (decimal, row)
            else:
                assert ours == close_to(theirs, 1e-5), (decimal, row)
                taken += 1
        assert len(values) + 50 < taken < len(inputs) / 2


def test_a_point_is_in_doubt_after_decimal_commas_and_in_crowns(page, tmp_path):
    (tmp_path / "train.csv").write_text("x;y;label\n" + "".join(f"{at},5;{at} kr;{at % 2}\n" for at in range(20)))
    run = train("tabular", tmp_path / "run", "--train", tmp_path / "train.csv", "--epochs", 1, "--export", "web")
    *doubtful, sure = WebModel(page, run / "export" / "web").each([["3.500", 1], [1, "2.500 kr"], ["3.5", "2 kr"]])
    assert all("could be" in each for each in doubtful)
    assert [sure] == close_to(Predictor.load(run).predict([["3.5", "2 kr"]]), 1e-5)


def test_a_released_run_reads_as_it_did(page, tmp_path):
    run = shutil.copytree(ROOT / "tests/released/format-1-values/interrupted/tabular", tmp_path / "run")
    succeed("export", run, "--formats", "web")
    rows = ["7,$1.50,02131", "7,1.50,2131"]
    known, unseen = WebModel(page, run / "export" / "web").predict(rows)
    assert [known, unseen] == close_to(Predictor.load(run).predict(rows), 1e-5)
    assert known != unseen


def test_hashed_values_give_pythons_answers_over_plain_http_and_the_form_takes_a_rare_category(page, tmp_path):
    """The test answers in the place of another host, so nothing is sent."""
    rare = ["Zoë 😀", "Zoe 😀", "cut", "0042"]
    rows = [{**row, "città": rare[at] if at < 4 else row["plan"]} for at, row in enumerate(personal_rows())]
    recipes.tabular.run({"train": rows, **PERSONAL, "export": "web", "output_dir": tmp_path})
    bundle = tmp_path / "export" / "web"
    page.route("**", lambda route: route.fulfill(path=bundle / urlparse(route.request.url).path[1:]))
    page.goto("http://elsewhere.invalid/index.html")
    assert page.evaluate("crypto.subtle === undefined")
    inputs = [*rows[4:40], *(rows[0] | {"città": each} for each in [*rare, "cut \ud83d", 42, None])]
    expected = Predictor.load(tmp_path).predict(inputs)
    script = "async (inputs) => (await (await import('/classifier.js')).load()).predict(inputs)"
    assert call(page, script, inputs) == close_to(expected, 1e-5)
    assert len({answer["score"] for answer in expected[-7:]}) == 5  # 42 is 0042, and a missing cell is unseen

    expect(page.get_by_label("plan").locator("option")).to_have_text(["(missing)", "basic", "gold"], timeout=60_000)
    offered = "control => control.list && [...control.list.options].map((option) => option.value)"
    assert [page.get_by_label(name).evaluate(offered) for name in ("città", "email")] == [["basic", "gold"], None]


def test_an_unknown_option_is_refused(page, run):
    model = WebModel(page, run / "export" / "web")
    assert model.each(["95;5;red"], delimiter=";") == ['There is no option "delimiter", only "decimal" and "explain".']


def test_iris_gives_pythons_answers_on_more_rows_than_are_run_at_once(page, tmp_path):
    from sklearn.datasets import load_iris

    run = train("iris", tmp_path, "--optimizer", "adam", "--export", "web")
    flowers = load_iris().data.tolist() * 7
    expected = Predictor.load(run).predict(flowers)
    assert WebModel(page, run / "export" / "web").predict(flowers) == close_to(expected, 1e-5)
    assert len({answer["label"] for answer in expected}) == 3
    with pytest.raises(InputError, match="outputs are not finite"):
        Predictor.load(run).predict([[-3e38, -3e38, 3e38, 3e38]])
    assert json.loads((run / "export" / "web" / "bundle.json").read_bytes())["variant"] == "fp32"


def test_the_module_also_runs_in_a_worker(page, fruit):
    script = """async ([module, row]) => {
        const code = `import { load } from "${module}"; postMessage(await (await load()).predict("${row}"));`;
        const file = URL.createObjectURL(new Blob([code], { type: "text/javascript" }));
        const worker = new Worker(file, { type: "module" });
        return new Promise((resolve, reject) => {
            worker.onmessage = ({ data }) => resolve(data);
            setTimeout(() => reject(new Error("The worker gave no answer.")), 60000);
        });
    }"""
    with serving(fruit / "export") as address:
        page.goto(address)
        found = call(page, script, [f"{address}/web/classifier.js", "170,7.3,red,smooth"])
    assert found == close_to(Predictor.load(fruit).predict("170,7.3,red,smooth"), 1e-5)


def test_dates_free_text_and_hashed_categories_are_read_or_refused_as_in_python(page, tmp_path):
    days = [datetime(2024, 1, 1) + timedelta(hours=7 * at) for at in range(10_100)]
    train_rows = [
        {
            "iso": str(day),
            "british": f"{day:%d/%m/%Y}",
            "clock": f"{day:%H:%M}",
            "user": f"{at:06}",
            "note": f"{AWKWARD[at % 14]} {at % 9}",
            "label": "abc"[day.weekday() % 3],
        }
        for at, day in enumerate(days)
    ]
    settings = {"text_columns": "note", "categorical_columns": "user", "max_steps": 12, "dev_fraction": 0}
    recipes.tabular.run({"train": train_rows, **settings, "export": "web", "output_dir": tmp_path})
    dates = [
        *DATES,
        *TIMES,
        *NO_DATES,
        *ZONES,
        "03/04/2024",
        "04/13/2024",
        "24/13/01",
        "99/12/31",
        20240305,
        None,
        "NaT",
        [1, 2],
    ]
    changes = [
        *({name: value} for name in ("iso", "british", "clock") for value in dates),
        *({"note": text} for text in [*AWKWARD, None, 5, "N/A", ["a", "b"]]),
        *({"user": user} for user in ("000123", 123, "123.0", "新用户", "😀", None, "Ｍax_Groß", "\u200b")),
    ]
    inputs = [train_rows[5] | change for change in changes]
    predictor, scores = Predictor.load(tmp_path), set()
    for change, row, ours in zip(
        changes, inputs, WebModel(page, tmp_path / "export" / "web").each(inputs), strict=True
    ):
        try:
            (theirs,) = predictor.predict([row])
        except InputError:
            assert isinstance(ours, str), change
        else:
            assert ours == close_to(theirs, 1e-5), change
            scores.add(round(theirs["score"], 4))
    assert len(scores) > 30
