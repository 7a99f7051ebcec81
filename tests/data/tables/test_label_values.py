"""Labels in other spellings, placeholders for no label, and wrong guesses at the text or the label."""

import hashlib

import pytest

from tests.support import succeed
from trainers import Predictor
from trainers.config.reading import TableOptions, TextOptions
from trainers.data import tabular, text
from trainers.utils.errors import InputError


@pytest.fixture(params=["text", "tabular"])
def read(request):
    reader, options = (text, TextOptions) if request.param == "text" else (tabular, TableOptions)

    def read(*labels, like=None, **flags):
        rows = [{"text": "some words", "label": label} for label in labels]
        return reader.read(rows, options(**flags), like and like.columns)

    return read


def labels(dataset):
    return [found.label for found in dataset.examples]


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        (["1", "0"], ["1.0", "0.00"]),
        (["1.0", "0.0"], [1, 0]),
        (["True", "False"], [True, "FALSE"]),
        (["007", "010"], [7, "10.0"]),
    ],
)
def test_a_later_file_gets_the_training_spelling(read, trained, later):
    assert labels(read(*trained)) == labels(read(*later, like=read(*trained))) == trained
    several = read("|".join(trained), trained[0], multi_label=True)
    assert labels(read(later, later[:1], like=several)) == labels(several)


def test_one_file_has_one_spelling_of_a_class(read):
    dataset = read("1.0", "1", "1", "b", "01", "1.10", "1.1")
    assert labels(dataset) == ["1", "1", "1", "b", "01", "1.10", "1.1"]
    assert dataset.notes[0].lines == (1,)
    assert labels(read("01", "1.0", "001", "3", like=dataset)) == ["01", "1", "001", "3"]


@pytest.mark.slow
@pytest.mark.parametrize("mark", ["NA", "n/a", "#N/A", "NaN", "NULL", "<NA>", "?", "-", "\\N", "#REF!", "unlabeled"])
def test_a_placeholder_is_no_class(read, mark):
    train = read("yes", mark, "no")
    for dataset in (train, read("yes", mark, "no", like=read("yes", "no"))):
        assert labels(dataset) == ["yes", "no"]
        assert [note.lines for note in dataset.notes if "--missing-labels" in note.message] == [(2,)]
    assert labels(read("a|b", mark, "[]", multi_label=True)) == [("a", "b"), ()]
    kept = read("yes", mark, "no", missing_labels=())
    assert labels(kept) == labels(read("yes", mark, "no", like=kept)) == ["yes", mark, "no"]


@pytest.mark.parametrize(
    "classes", [["NA", "EU"], ["NA", "APAC", "EMEA"], ["none", "mild"], ["None", "Insomnia"], ["-", "+"], ["?", "!"]]
)
def test_a_class_that_looks_like_a_placeholder_is_kept_with_a_notice(read, classes):
    train = read(*classes)
    assert labels(train) == classes
    assert labels(read(classes[0], like=train)) == classes[:1]
    assert "--missing-labels" in train.notes[0].message


def test_pythons_none_among_numbers(read):
    assert labels(read("0", "None", "1")) == ["0", "1"]


def test_placeholders_of_ones_own_are_remembered(read):
    train = read("0", "-1", "1", "?", missing_labels=("-1",))
    assert labels(train) == ["0", "1", "?"]
    assert labels(read("-1.0", "?", like=train)) == ["?"]


def test_a_placeholder_that_leaves_one_class_names_the_flag(read):
    with pytest.raises(InputError, match=r"single class, 'spam', since '-' .*--missing-labels"):
        read("spam", "-")


@pytest.mark.slow
def test_a_trained_model_is_scored_on_labels_in_another_spelling(tmp_path, write):
    train = write("x,label\n" + "".join(f"{n},{n > 9}\n" for n in range(20)))
    succeed("tabular", "--backend", "torch", "--train", train, "--epochs", 1, "--output-dir", tmp_path / "run")
    scores = Predictor.load(tmp_path / "run").evaluate
    found = scores(write("x,label\n1,FALSE\n5,n/a\n19,true\n", "later"))
    assert found == scores(write("x,label\n1,False\n19,True\n", "clean"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["label", "sentiment", "airline_sentiment", "类别"])
@pytest.mark.parametrize("blank", ["", "?"])
@pytest.mark.parametrize(("reader", "options"), [(text, TextOptions), (tabular, TableOptions)])
def test_an_empty_label_column_is_not_passed_over(write, reader, options, name, blank):
    for order in ("{0},{1},{2}\n", "{0},{2},{1}\n"):
        rows = [("text", name, "year"), *((f"words {n % 4}", blank, 2020 + n % 3) for n in range(12))]
        path = write("".join(order.format(*row) for row in rows))
        with pytest.raises(InputError, match=f"'{name}' is empty.*--label-column"):
            reader.read(path, options())
        assert reader.read(path, options(label_column="year")).columns.label == "year"


def test_nor_is_one_that_has_a_first_label():
    rows = [{"text": "words", "sentiment": "" if n else "good", "year": 2020 + n % 3} for n in range(20)]
    with pytest.raises(InputError, match="'sentiment' holds a single class"):
        text.read(rows, TextOptions())


@pytest.mark.parametrize(
    ("name", "cell", "fault"),
    [
        ("created", "2024-03-01T10:{:02}:00.123Z".format, "timestamps"),
        ("created", "Mon Apr 06 22:{:02}:45 PDT 2009".format, "timestamps"),
        ("created", "March {}, 2024 at 9:30 PM".format, "timestamps"),
        ("内容", "2024年3月{}日".format, "timestamps"),
        ("key", lambda n: hashlib.sha1(bytes([n])).hexdigest(), "ids"),
        ("document", "scan_{}.pdf".format, "ids"),
        ("text", "{}.5".format, "numbers"),
        ("weight", "{} kg".format, "numbers"),
    ],
)
def test_a_guessed_text_column_must_hold_text(name, cell, fault):
    rows = [{name: cell(n), "label": "ab"[n % 2]} for n in range(1, 30)]
    with pytest.raises(InputError, match=f"row 1: .*'{name}', holds {fault} .*--text-column"):
        text.read(rows, TextOptions())
    assert text.read(rows, TextOptions(text_column=name)).examples[0].text == cell(1)


@pytest.mark.parametrize("form", ["wake me at 7:{:02}", "订单{}没到", "Smith-{0}son is late", "example{}.com/login"])
def test_texts_with_numbers_in_them_are_texts(form):
    rows = [{"said": form.format(n), "label": "ab"[n % 2]} for n in range(30)]
    assert text.read(rows, TextOptions()).columns.text == "said"


def test_timestamps_are_no_second_text(write):
    path = write(
        "".join(f"Mon Apr 06 22:{n:02}:45 PDT 2009,it was a long day for all {n} of us,{n % 2}\n" for n in range(30))
    )
    assert text.read(path, TextOptions()).columns.pair is None
