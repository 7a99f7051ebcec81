import json

import pytest

from trainers.config.reading import TableOptions, TextOptions
from trainers.data import tabular, text
from trainers.data.examples import NerExample, Origin, Span, TableExample, TextExample
from trainers.data.kept_columns import Keep

ORIGIN = Origin(7, "a.csv", {"patient": "secret"})
SAVED = [
    (TextExample("a", "b", ("x", "y"), ORIGIN), {"text": "a", "pair": "b", "label": ["x", "y"], "line": 7}),
    (TableExample({"a": "1", "b": None}, "x", ORIGIN), {"cells": {"a": "1", "b": None}, "label": "x", "line": 7}),
    (
        NerExample("Ada", (Span(0, 3, "PER"),), ORIGIN, before=("Hi",), label="greet"),
        {"text": "Ada", "spans": [[0, 3, "PER"]], "line": 7, "types": None}
        | {"before": ["Hi"], "after": [], "label": "greet", "relations": [], "unplaced": []},
    ),
]


@pytest.mark.parametrize(("example", "saved"), SAVED)
def test_json_has_the_line_number_and_neither_the_file_nor_the_group(example, saved):
    assert json.loads(json.dumps(example.to_json())) == saved
    loaded = type(example).from_json(saved)
    assert (loaded.inputs, loaded.target, loaded.origin) == (example.inputs, example.target, Origin(7))


def test_inputs_are_named():
    named = [example.named_inputs() for example, _ in SAVED]
    assert named == [{"text": "a", "pair": "b"}, {"a": "1", "b": ""}, {"text": "Ada"}]
    assert TextExample("a").named_inputs() == {"text": "a"}


@pytest.mark.parametrize(("reader", "options"), [(text, TextOptions()), (tabular, TableOptions())])
def test_an_example_knows_its_file_its_line_and_its_group(tmp_path, reader, options):
    (tmp_path / "a.csv").write_text("shop,text,label\nnorth,good food,x\nsouth,bad food,y\n")
    (tmp_path / "b.csv").write_text("shop,text,label\n\neast,fine food,x\n")
    examples = reader.read(str(tmp_path), options, keep=Keep("group_column", ["shop"])).examples
    found = [(str(each.origin), each.origin.kept["shop"]) for each in examples]
    assert found == [("a.csv:2", "north"), ("a.csv:3", "south"), ("b.csv:3", "east")]
