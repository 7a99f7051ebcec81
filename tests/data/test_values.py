"""A value is the same however it is spelt, as a label and as a feature, in one file and in a later one."""

import json

import pytest

from tests.support import cli, succeed
from trainers import Predictor
from trainers.config.reading import NerOptions, TableOptions, TextOptions
from trainers.data import ner, tabular, text
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.utils.errors import InputError

SAME = [
    ("spam", "Spam", "SPAM", " spam", "ｓｐａｍ", "spam\u200b", "spam."),
    ("credit card", "Credit  Card", "credit_card", "credit-card", "credit\u00a0card"),
    ("café", "cafe\u0301", "CAFÉ"),
    ("iOS", "IOS", "ios"),
    ("Level 1", "level_1"),
    ("18-24", "18 - 24", "18–24"),
    ("Straße", "STRASSE"),
    ("1", "1.0", "+1", "１", "1.000000000000000000e+00"),
]
DIFFERENT = [
    ("A", "a"),
    ("AA", "Aa", "aa"),
    ("mW", "MW"),
    ("01", "1"),
    ("3.1", "3.10"),
    ("A", "A-", "A+"),
    ("resume", "résumé"),
]


def labels(cells, like=None, **options):
    rows = [{"text": "some words", "label": cell} for cell in cells]
    dataset = text.read(rows, TextOptions(**options), like)
    return [each.label for each in dataset.examples], dataset.columns


def categories(cells, **options):
    rows = [{"kind": cell, "label": "ab"[at % 2]} for at, cell in enumerate(cells)]
    return [
        each.cells["kind"] for each in tabular.read(rows, TableOptions(categorical_columns="kind", **options)).examples
    ]


@pytest.mark.parametrize("spellings", SAME)
def test_spellings_of_one_value_take_the_commonest(spellings):
    cells = [*spellings[::-1], spellings[0], "other"]
    expected = [spellings[0]] * (len(spellings) + 1) + ["other"]
    assert labels(cells)[0] == categories(cells) == expected
    assert labels(cells, labels(expected)[1])[0] == expected


@pytest.mark.parametrize("values", DIFFERENT)
def test_what_plainly_differs_stays_apart(values):
    assert labels(values)[0] == categories(values) == list(values)


def test_a_run_without_the_rule_keeps_its_spellings():
    cells, skipped = ["Spam", "spam", "(blank)"], {"skipped_rules": ["normalised values"]}
    assert labels(cells, **skipped)[0] == categories(cells, **skipped) == cells


@pytest.mark.parametrize("later", [("0", "1"), ("no", "YES"), ("N", "Y"), ("F", "T"), ("否", "是"), ("FALSCH", "WAHR")])
def test_words_for_true_and_false_stand_for_each_other(later):
    assert labels(later, labels(["False", "True"])[1])[0] == ["False", "True"]


def test_letters_and_counts_are_no_booleans():
    assert labels(["T", "F", "N", "Y"])[0] == ["T", "F", "N", "Y"]
    assert labels(["yes"], labels(["0", "1", "2"])[1])[0] == ["yes"]


def test_entity_types_have_one_spelling():
    records = [{"text": "Ada", "spans": [[0, 3, label]]} for label in ("Person", "PERSON", "Person")]
    train = ner.read(records, NerOptions())
    assert {each.labels[0] for each in train.examples} == {"Person"}


def test_minus_one_is_no_label_among_words_and_is_asked_about_among_ids():
    assert labels(["spam", "-1", "ham"])[0] == ["spam", "ham"]
    assert labels(["-1", "0", "1"])[0] == ["-1", "0", "1"]
    ids = ["-1", "0", "1", "2"]
    with pytest.raises(InputError, match="--missing-labels -1 NA to leave those rows out, or --missing-labels NA to"):
        labels([*ids, "NA"])
    with pytest.raises(InputError, match=r"--missing-labels -1 .* --missing-labels alone"):
        labels(ids)
    assert (labels(ids, missing_labels=["-1"])[0], labels(ids, missing_labels=[])[0]) == (ids[1:], ids)


@pytest.mark.parametrize("mark", ["unknown", "N.A.", "\\N", "#VALUE!", "(blank)", "未知", "/", "NaT"])
def test_placeholders_among_numbers(mark):
    rows = [{"x": cell, "label": "ab"[at % 2]} for at, cell in enumerate(["1.5", mark, "2", mark])]
    assert [each.cells["x"] for each in tabular.read(rows, TableOptions()).examples] == ["1.5", None, "2", None]


def table(member=("False", "True"), active=("0", "1"), plan=("Basic", "Gold"), size="{}.5", label=("leave", "stay")):
    cells = ((member[n % 2], active[n // 2 % 2], plan[n // 4 % 2], size.format(n), label[n % 2]) for n in range(40))
    return "member,active,plan,size,label\n" + "".join(",".join(row) + "\n" for row in cells)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("values")
    (folder / "train.csv").write_text(table())
    flags = ["--backend", "torch", "--epochs", 2, "--hidden-sizes", 4]
    succeed("tabular", *flags, "--train", folder / "train.csv", "--output-dir", folder / "run")
    return folder / "run"


@pytest.mark.parametrize(
    "spelling",
    [{"member": ("0", "1")}, {"member": ("no", "Yes")}, {"active": ("FALSE", "TRUE")}, {"plan": ("BASIC", "gold ")}],
)
def test_another_spelling_gets_the_same_answers(run, write, spelling):
    predict = Predictor.load(run).predict_file
    clean = list(predict(write(table())))
    assert list(predict(write(table(**spelling)))) == clean
    assert not any("notices" in answer for answer in clean)


def test_unknown_categories_and_infinity_are_told_in_each_answer_and_for_the_file(run, write):
    done = cli("predict", run, "--input", write(table(plan=("Basic", "Silver")).replace(",0.5,", ",-Inf,")))
    notices = [json.loads(line).get("notices") for line in done.out.splitlines()]
    assert notices[0] == ["The column 'size' has '-inf', which is read as missing."]
    assert notices[1:5] == [None] * 3 + [["The column 'plan' has 'Silver', a category that the model lacks."]]
    assert "Unknown categories in 'plan' ('Silver'): 20 (lines 6, 7," in done.err
    infinite, missing = Predictor.load(run).predict([[True, 1, "Gold", size] for size in (float("inf"), None)])
    assert infinite["scores"] == missing["scores"]


def test_a_file_in_which_a_closed_column_matches_nothing_is_refused(run, write):
    predictor, foreign = Predictor.load(run), table(plan=("B", "G"))
    for use in (lambda path: next(predictor.predict_file(path)), predictor.evaluate):
        with pytest.raises(InputError, match=r"none of the 40 values in the column 'plan'.*'B', 'G'"):
            use(write(foreign))
    assert len(list(predictor.predict_file(write(table(plan=("", "")))))) == 40  # as the message advises
    header, *rows = foreign.splitlines(keepends=True)
    assert len(list(predictor.predict_file(write(header + "".join(rows * 30) + "True,1,Gold,1,stay\n")))) == 1201
    assert all("notices" in answer for answer in predictor.predict_file(write(header + rows[0])))


def test_fractions_are_not_taken_for_a_column_in_percent(write):
    like = tabular.read(write(table(size="{}%")), TableOptions()).columns
    with pytest.raises(InputError, match=r"could be 0.1% or 10%. Write the values with their % sign"):
        list(tabular.stream(write(table(size="0.{}")), TableOptions(), like))
    assert next(tabular.stream(write(table(size="0.{}5%")), TableOptions(), like)).cells["size"] == "0.05"
    small = tabular.read(write(table(size="0.{}%")), TableOptions()).columns
    assert len(list(tabular.stream(write(table(size="0.{}")), TableOptions(), small))) == 40


def test_a_lone_fraction_in_such_a_column_gets_a_notice(write):
    featurizer = TableFeaturizer.fit(tabular.read(write(table(size="{}%")), TableOptions()))
    rows = featurizer.encode(
        list(tabular.examples([[True, 1, "Gold", size] for size in (0.45, 45)], featurizer.columns))
    )
    assert [list(each.notices.values()) for each in rows] == [
        ["The column 'size' has '0.45', which is read as less than 1%."],
        [],
    ]


@pytest.mark.slow
def test_a_new_training_file_takes_the_earlier_models_spelling(run, write, tmp_path):
    train = write(table(label=("Leave", "STAY")))
    succeed("tabular", "--init-from", run, "--epochs", 1, "--train", train, "--output-dir", tmp_path / "next")
    assert Predictor.load(tmp_path / "next").labels == ["leave", "stay"]


def test_classes_that_look_joined_stay_whole_in_the_next_run(write, tmp_path):
    train = write("x,label\n" + "".join(f"{n},{('a', 'b', 'c', 'a|b', 'b|c')[n % 5]}\n" for n in range(20)))
    flags = ["--backend", "torch", "--epochs", 1, "--export", "none", "--train", train]
    succeed("tabular", *flags, "--single-label", "--output-dir", tmp_path / "first")
    summary = cli("tabular", *flags, "--init-from", tmp_path / "first", "--dry-run").out
    assert "5 labels: a 4, b 4, c 4, a|b 4, b|c 4" in summary
