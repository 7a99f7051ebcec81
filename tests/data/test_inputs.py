"""Unlabelled inputs: `stream` and `example`."""

import io
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from tests.tables import example_of
from trainers.config.reading import NerOptions, TableOptions, TextOptions
from trainers.data import ner, tabular, text
from trainers.data.examples import Columns, NerExample, Origin, TextExample
from trainers.utils.errors import InputError

SINGLE = Columns(("review", "label"), "label", "review")
PAIR = Columns(("a", "b", "label"), "label", "a", "b")
TABLE = Columns(("id", "colour", "size", "kind"), "kind", numeric=("size",), categorical=("colour",))


@pytest.mark.parametrize(
    "lines",
    [
        ["Hello, world", "", ' "Yes, no', "a, b"],
        ["well, good", "well, bad"],
        ["text", "review", "# tag", "   "],
        ["[1, 2] were cited", "{not json}"],
        ["Plan B", "Vitamin E"],
        ["send an e-mail", "book a u-turn"],
        ["北京\u2028上海\x0b"],
        [""],
        [],
    ],
)
def test_plain_lines_are_one_input_each(write, lines):
    path = write("".join(f"{line}\r\n" for line in lines))
    for found in (text.stream(path, TextOptions(), SINGLE), ner.stream(path, NerOptions(), Columns())):
        assert [(one.origin.line, one.text) for one in found] == list(enumerate(lines, 1))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data", 'label,Review\nx,"so, so"\n,fine\n'),
        ("data", "so, so\tx\nfine\ty\n"),
        ("data.csv", 'review\n"so, so"\nfine\n'),
        ("data.csv", '"so, so"\nfine\n'),
        ("data.csv", '"so, so",x\nfine,y\n'),
        ("data", [{"text": "so, so"}, {"text": "fine", "label": ["x", "y"]}]),
        ("data", '["so, so", "fine"]'),
        ("data", '"so, so"\n"fine"\n'),
    ],
)
def test_texts_from_the_labelled_formats(write, name, content):
    options = TextOptions(format="jsonl" if content[0] == '"' and name == "data" else "auto")
    assert [found.text for found in text.stream(write(content, name), options, SINGLE)] == ["so, so", "fine"]


@pytest.mark.parametrize(
    "content",
    ["北 B-LOC\n京 I-LOC\n\n好 O\n", [{"tokens": ["北", "京"]}, {"tokens": ["好"]}], "id,text\n1,北京\n2,好\n"],
)
def test_ner_texts_from_the_labelled_formats(write, content):
    assert [found.text for found in ner.stream(write(content), NerOptions(), Columns())] == ["北京", "好"]


def test_pairs_from_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"one, two\tthree\n")))
    assert list(text.stream("-", TextOptions(), PAIR)) == [TextExample("one, two", "three", origin=Origin(1))]


def test_a_missing_pair_or_text_is_refused(write):
    with pytest.raises(InputError, match="1 column"):
        list(text.stream(write("alone\n"), TextOptions(), PAIR))
    with pytest.raises(InputError, match="line 2: the record has no 'b'"):
        list(text.stream(write([{"a": "x", "b": "y"}, {"a": "x"}]), TextOptions(), PAIR))


@pytest.mark.parametrize("content", ["Size,colour\n2.5,red\n", "7,red,2.5,a\n", "7,red,2.5\n", "red;2,5\n"])
def test_rows(write, content):
    found = tabular.stream(write(content), TableOptions(), TABLE)
    assert [one.cells for one in found] == [{"colour": "red", "size": "2.5"}]


def test_a_row_of_missing_cells_is_an_input(write):
    found = tabular.stream(write("colour,size\nred,1\n,\nblue,2\n,\n,\n"), TableOptions(), TABLE)
    assert [one.cells["size"] for one in found] == ["1", None, "2"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reader", "options", "like", "line"),
    [
        (text, TextOptions(), SINGLE, "a few words, and then a few more of them\n"),
        (ner, NerOptions(), Columns(), '{"text": "a few words, and then a few more"}\n'),
        (tabular, TableOptions(), TABLE, "a shade that has rather a long name,2.5\n"),
    ],
    ids=["lines", "jsonl", "csv"],
)
def test_memory_is_flat(write, reader, options, like, line):
    peaks = []
    for count in (8_000, 32_000):
        path = write(line * count)
        tracemalloc.start()
        assert sum(1 for _ in reader.stream(path, options, like)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_one_input():
    assert ner.example("Oslo", Columns()) == ner.example({"text": "Oslo"}, Columns()) == NerExample("Oslo")
    assert text.example("fine", SINGLE) == text.example({"Review": "fine"}, SINGLE) == TextExample("fine")
    for value in (("x", "y"), {"b": "y", "a": "x"}, {"text": "x", "pair": "y"}):
        assert text.example(value, PAIR) == TextExample("x", "y")
    row = {"SIZE": np.float32(2.5), "colour": 3, "other": None}
    for value in (row, pd.Series(row), [3, 2.5], np.array([3, 2.5]), "3, 2.5", '{"size": 2.5, "colour": 3}'):
        assert example_of(tabular, value, TABLE).cells == {"colour": "3", "size": "2.5"}


@pytest.mark.parametrize(
    ("reader", "value", "like", "message"),
    [
        (ner, None, Columns(), "must be a string"),
        (text, "alone", PAIR, "no second text"),
        (text, ("x", "y"), SINGLE, "single texts"),
        (tabular, {"size": 1}, TABLE, "'colour' are missing"),
        (tabular, {"x": 1, "z": 2}, Columns(("column 1", "column 2"), numeric=("column 1", "column 2")), "missing"),
        (tabular, "red,big", TABLE, "'big' in the column 'size' is not a number"),
        (tabular, ["red", 1e39], TABLE, "beyond"),
        (tabular, "red,1,2", TABLE, "not the 2 values"),
        (tabular, "{size", TABLE, "neither a JSON object"),
    ],
)
def test_one_bad_input(reader, value, like, message):
    with pytest.raises(InputError, match=message):
        example_of(reader, value, like)


@pytest.mark.parametrize("choice", ["body", "2"])
def test_ner_goes_on_reading_the_key_that_it_was_trained_on(tmp_path, choice):
    def texts(name, content):
        (tmp_path / name).write_text(content)
        return [each.text for each in ner.stream(tmp_path / name, NerOptions(), trained.columns)]

    record = {"text": "A title", "body": "Oslo is far", "entities": [[0, 4, "LOC"]]}
    trained = ner.read([record], NerOptions(text_column=choice))
    assert ner.read([record], NerOptions(), trained.columns).examples == trained.examples
    assert ner.example(record, trained.columns).text == "Oslo is far"
    assert (
        texts("same.jsonl", json.dumps(record))
        == texts("same.csv", "text,body\nA title,Oslo is far")
        == ["Oslo is far"]
    )
    for name, content in {
        "a.jsonl": '{"text": "Lima", "id": "7"}',
        "a.csv": "text,id\nLima,7",
        "a.txt": "Lima",
    }.items():
        assert texts(name, content) == ["Lima"]


def test_ner_goes_on_reading_the_tokens_that_it_was_trained_on(tmp_path):
    record = {"tokens": ["0slo"], "clean": ["Oslo"], "tags": ["B-LOC"]}
    (tmp_path / "new.jsonl").write_text(json.dumps(record))
    columns = ner.read([record], NerOptions(token_column="clean")).columns
    assert [each.text for each in ner.stream(tmp_path / "new.jsonl", NerOptions(), columns)] == ["Oslo"]
