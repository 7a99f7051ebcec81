"""Files read with every rule skipped. The expected values are what commit cb11ac8 read, as a resume must."""

import json
from typing import get_args

import pytest

from trainers.config.reading import NerOptions, ReadingRule, TextOptions
from trainers.data import ner, text

EVERY_RULE = get_args(ReadingRule)
ADA, OSLO = (0, 3, "PER"), (7, 11, "LOC")


def prodigy(start, end, label):
    spans = [{"start": start, "end": end, "label": label}]
    return json.dumps({"text": "Ada in Oslo", "_input_hash": 1, "answer": "accept", "spans": spans}) + "\n"


def annotation(number, start, end, label):
    spans = [{"start": start, "end": end, "labels": [label]}]
    return {"text": "Ada in Oslo", "id": 1, "label": spans, "annotator": 1, "annotation_id": number}


ENTITIES = {
    "Prodigy": (prodigy(*ADA) + prodigy(*OSLO), [("Ada in Oslo", (ADA,)), ("Ada in Oslo", (OSLO,))]),
    "JSON-MIN": (
        json.dumps([annotation(1, *ADA), annotation(2, *OSLO), {"text": "none yet", "id": 2}]),
        [("Ada in Oslo", (ADA,)), ("Ada in Oslo", (OSLO,)), ("none yet", ())],
    ),
    "CRLF": (json.dumps({"text": "Hi\r\n Ada", "label": [[4, 7, "PER"]]}), [("Hi\r\n Ada", ((5, 7, "PER"),))]),
    "position digits": ("北0\tB-LOC\n京1\tI-LOC\n好0\tO\n", [("北0 京1 好0", ((0, 5, "LOC"),))]),
    "range rows": (
        "1\tVamos\tO\n2-3\tal\tO\n2\ta\tO\n3\tel\tO\n4\tPrado\tB-LOC\n",
        [("Vamos al a el Prado", ((14, 19, "LOC"),))],
    ),
}
CLASSES = {
    "Label Studio": (
        "annotation_id,annotator,id,sentiment,text\n1,1,1,a,one text\n2,1,1,b,one text\n3,1,2,a,another text\n",
        ["a", "b", "a"],
    ),
    "one-hot": ("text,a,b,c\none text,1,0,0\nanother text,0,1,0\na third text,0,0,1\n", ["0", "0", "1"]),
    "fastText": (
        "__label__a __label__b\tthis one is a longer text\n__label__a\tand that is another long text\n",
        ["__label__a __label__b", "__label__a"],
    ),
}


@pytest.mark.parametrize("name", ENTITIES)
def test_entities(tmp_path, name):
    content, expected = ENTITIES[name]
    (tmp_path / "data").write_bytes(content.encode())
    found = ner.read(str(tmp_path / "data"), NerOptions(skipped_rules=EVERY_RULE)).examples
    assert [(each.text, each.spans) for each in found] == expected


@pytest.mark.parametrize("name", CLASSES)
def test_classes(tmp_path, name):
    content, expected = CLASSES[name]
    (tmp_path / "data").write_bytes(content.encode())
    assert [
        each.label for each in text.read(str(tmp_path / "data"), TextOptions(skipped_rules=EVERY_RULE)).examples
    ] == expected
