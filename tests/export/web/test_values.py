"""A value is the same however it is spelt, in the browser as in Python."""

import json
import shutil
import sys
import unicodedata
from itertools import product

import pytest

import recipes
from tests.export.web.support import AWKWARD, WebModel, call
from tests.support import ROOT, close_to, serving, succeed
from trainers import InputError, Predictor
from trainers.data.values import normalise

pytestmark = pytest.mark.slow
# Each value of the training data, with the spellings that stand for it.
SPELLINGS = {
    "town": {
        "Straße": ["STRASSE", "STRAẞE", "stra\xadße."],
        "İzmir": ["İZMİR", "izmir", "I\u0307zmir"],
        "Οδός": ["ΟΔΌΣ", "οδόσ"],
        "New York": ["Ｎｅｗ\u3000Ｙｏｒｋ", "\ufeffnew_york\u200b", "NEW–YORK", "new \t york"],
        "O'Hare": ["o’hare"],
    },
    "grade": {"A": ["Ａ", "A."], "a": [" a"], "mW": [], "MW": ["mw"], "B": []},
    "gene": {"AA": [], "Aa": ["Aa."]},
    "size": {"S": ["s"], "007": [7, "7.0", "+7"], "2.5": ["2,50"]},
    "member": {"yes": [True, "Y", 1, "1.0", "是", "WAHR"], "no": [False, "off", 0]},
    "paid": {1: ["Yes", True, "ＴＲＵＥ"], 0: ["n", False]},
}
UNKNOWN = {
    "town": ["Strase", "NewYork", "it's", '"it\'s"', "a\\b\n\x7f\xa0\u200d\U000e0001é", "😀" * 61, None, "(NULL)"],
    "grade": ["b", "A-"],
    "gene": ["aa"],
    "member": ["maybe", 2],
    "paid": ["inf", "-∞"],
}
USUAL = {**{name: next(iter(values)) for name, values in SPELLINGS.items()}, "x": 5, "share": "5%", "day": "2024-03-05"}
# The rows of one call, by what they change.
CALLS = [
    *([{"day": first}, {"day": second}] for first, second in product(["03/04/24", "13/04/24", "04/13/24"], repeat=2)),
    *([{"x": first}, {"x": second}] for first, second in product(["1,234", "1.234", "5,5", "5.5"], repeat=2)),
    [{"day": "03/04/24"}, {"day": "99/12/31"}],
    [{"x": "1,234"}, {"share": "5,5%"}],
    *([{"share": each}] for each in (0.45, "-0.50", "1e-5")),
    *([{"share": each} for each in shares] for shares in ([0.1, "0.5", 1], [0.1, 0.5, 2], ["0.1%", 0.5, 1])),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spellings")
    rows = [
        {name: list(values)[at % len(values)] for name, values in SPELLINGS.items()}
        | {"x": 37 * at, "share": f"{at}%", "day": f"2024-{at % 12 + 1:02}-{at % 28 + 1:02}", "label": "ab"[at % 7 > 3]}
        for at in range(60)
    ]
    settings = {"categorical_columns": "size", "backend": "torch", "hidden_sizes": 0, "epochs": 1, "dev_fraction": 0}
    recipes.tabular.run({"train": rows, **settings, "export": "web", "output_dir": folder})
    return folder


def outcomes(page, run, calls):
    """Python's answers to each call, or None for a refusal. The browser must give the same."""
    predictor = Predictor.load(run)
    WebModel(page, run / "export" / "web")
    in_browser = call(page, "(calls) => Promise.all(calls.map((rows) => model.predict(rows).catch(() => null)))", calls)
    for rows, ours in zip(calls, in_browser, strict=True):
        try:
            theirs = predictor.predict(rows)
        except InputError:
            theirs = None
        assert ours == close_to(theirs, 1e-5), rows
        yield theirs


def test_every_letter_is_normalised_as_in_python(page, run):
    known = [chr(code) for code in range(sys.maxunicode) if unicodedata.category(chr(code)) not in ("Cn", "Co", "Lo")]
    values = [*AWKWARD, *(form.format(each) for each in known for form in ("{0}{0}", "b{0}-{0}"))]
    values += map("".join, product(["", "a", "A", "Σ", "ς", "İ", "i", ".", "0", "1", "-", "+", " "], repeat=3))
    with serving(run / "export") as address:
        page.goto(address)
        ours = call(page, "async (all) => all.map((await import('/web/lib/categories.js')).normalise)", values)
    assert [(value, key) for value, key in zip(values, ours, strict=True) if key != normalise(value)] == []


def test_spellings_get_the_answer_of_their_value_and_other_values_a_notice(page, run):
    calls = [
        [USUAL | {name: each} for each in (value, *others)]
        for name, values in SPELLINGS.items()
        for value, others in values.items()
    ]
    unknown = [USUAL | {name: value} for name, values in UNKNOWN.items() for value in values]
    *known, noticed = outcomes(page, run, [*calls, unknown])
    for rows, answers in zip(calls, known, strict=True):
        assert "notices" not in answers[0] and answers == close_to(answers[:1] * len(rows), 1e-6), rows
    assert len({answers[0]["score"] for answers in known}) == len(calls) - len(SPELLINGS) + 1
    assert [len(answer.get("notices", ())) for answer in noticed] == [1] * len(unknown)


def test_the_rows_of_a_call_settle_dates_and_numbers_together(page, run):
    calls = [[USUAL | change for change in changes] for changes in CALLS]
    found = {str(changes): answers for changes, answers in zip(CALLS, outcomes(page, run, calls), strict=True)}

    def answers(name, *values):
        return found[str([{name: value} for value in values])]

    plain = Predictor.load(run).predict([USUAL | {"day": "2024-03-04"}, USUAL | {"x": 1234}])
    assert [answers("day", "03/04/24", "04/13/24")[0], answers("x", "1.234", "5,5")[0]] == close_to(plain, 1e-6)
    assert answers("day", "13/04/24", "04/13/24") is answers("x", "5,5", "5.5") is None


def test_a_released_model_reads_each_row_alone_and_exactly(page, tmp_path):
    run = shutil.copytree(ROOT / "tests/released/format-2/tabular", tmp_path / "run")
    succeed("export", run, "--formats", "web", "paddlejs")
    assert json.loads((run / "export/paddlejs/table.json").read_bytes())["normalised"] is False
    rows = [[1.234, "red"], ["1.234", "red"], ["5,5", "Red"], ["5.5", "(null)"], ["inf", "red"]]
    (number, text, *others), refused = outcomes(page, run, [rows, [["unknown", "red"]]])
    assert (text, refused) == (close_to(number, 1e-6), None)
    assert [list(answer) for answer in others] == [["label", "score", "scores"]] * 3
