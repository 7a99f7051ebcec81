import json
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainers.config.reading import NerOptions
from trainers.data import ner
from trainers.data.examples import Columns
from trainers.utils.errors import InputError

TEXT = "🎉🎉 in Oslo today"  # Oslo is 6-10 in code points, and 8-12 in UTF-16 units


def label_studio(start, end, **annotation):
    value = {"start": start, "end": end, "text": "Oslo", "labels": ["LOC"]}
    result = [{"from_name": "label", "to_name": "text", "type": "labels", "value": value}]
    return {"id": 1, "data": {"story": TEXT}, "annotations": [{"result": result, **annotation}]}


TOOLS = {
    "doccano": {"id": 1, "text": TEXT, "label": [[8, 12, "LOC"]], "Comments": []},
    "doccano, filled from Python": {"id": 1, "text": TEXT, "label": [[6, 10, "LOC"]], "Comments": []},
    "doccano relations": {"text": TEXT, "entities": [{"label": "LOC", "start_offset": 8, "end_offset": 12}]},
    "Label Studio": label_studio(8, 12),
    "Label Studio in code points": label_studio(6, 10),
    "Label Studio JSON-MIN": {"text": TEXT, "label": [{"start": 8, "end": 12, "text": "Oslo", "labels": ["LOC"]}]},
    "Prodigy": {
        "text": TEXT,
        "tokens": [{"text": "🎉🎉", "start": 0, "end": 2, "id": 0}],
        "spans": [{"start": 6, "end": 10, "token_start": 2, "token_end": 2, "label": "LOC"}],
        "answer": "accept",
    },
    "CLUENER": {"text": TEXT, "label": {"LOC": {"Oslo": [[6, 9]]}}},
    "bert4torch": [TEXT, [6, 9, "LOC"]],
    "CMeEE": {"text": TEXT, "entities": [{"start_idx": 6, "end_idx": 9, "type": "LOC", "entity": "Oslo"}]},
    "CMeEE V2": {"text": TEXT, "entities": [{"start_idx": 6, "end_idx": 10, "type": "LOC", "entity": "Oslo"}]},
    "lists of five": {"text": TEXT, "labels": [["T0", "LOC", 6, 10, "Oslo"]]},
    "spaCy": [TEXT, {"entities": [[6, 10, "LOC"]]}],
    "tokens": {"id": 3, "tokens": TEXT.split(), "pos_tags": [1, 2, 3, 4], "ner_tags": ["O", "O", "B-LOC", "O"]},
    "tags beside a text": {"text": TEXT, "labels": ["O", "O", "B-LOC", "O"]},
}


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("form", ["lines", "array", "python"])
def test_each_tool_gives_the_same_spans(write, tool, form):
    records = [TOOLS[tool]] * 2
    source = {"lines": write(records), "array": write(json.dumps(records, indent=1), "array"), "python": records}[form]
    examples = ner.read(source, NerOptions()).examples
    assert [(found.text, found.spans) for found in examples] == [(TEXT, ((6, 10, "LOC"),))] * 2


@pytest.mark.parametrize("tool", TOOLS)
def test_a_file_of_one_record_is_read_and_streamed(write, tool):
    path = write([TOOLS[tool]] if isinstance(TOOLS[tool], dict) else [[TOOLS[tool]]])
    assert ner.read(path, NerOptions()).examples[0].spans == ((6, 10, "LOC"),)
    assert [found.text for found in ner.stream(path, NerOptions(), Columns())] == [TEXT]


def test_tokens_from_parquet_and_its_dataframe(tmp_path):
    pd.DataFrame([TOOLS["tokens"]]).to_parquet(tmp_path / "data")
    for source in (tmp_path / "data", pd.read_parquet(tmp_path / "data")):
        assert ner.read(source, NerOptions()).examples[0].spans == ((6, 10, "LOC"),)


@pytest.mark.slow
@given(st.text(), st.text(min_size=1).filter(lambda text: text == text.strip()), st.text())
def test_utf16_offsets_slice_any_text(before, entity, after):
    start, end = (len(part.encode("utf-16-le")) // 2 for part in (before, before + entity))
    record = {"text": before + entity + after, "label": [[start, end, "X"]]}
    [found] = ner.read([record], NerOptions(offset_unit="utf-16")).examples
    assert found.spans == ((len(before), len(before + entity), "X"),)


def test_an_unclear_unit_is_asked_for(write):
    path = write([{"text": "🎉我在北京工作", "label": [[4, 6, "LOC"]]}])
    with pytest.raises(InputError, match=r"line 1: .*--offset-unit"):
        ner.read(path, NerOptions())
    assert ner.read(path, NerOptions(offset_unit="utf-16")).examples[0].spans == ((3, 5, "LOC"),)


def test_ends_that_look_inclusive_are_asked_about():
    records = [{"text": "Oslo wins", "label": [[0, 3, "LOC"]]}] * 5
    with pytest.raises(InputError, match="--offset-end"):
        ner.read(records, NerOptions())
    assert ner.read(records, NerOptions(offset_end="inclusive")).examples[0].spans == ((0, 4, "LOC"),)


def test_nested_and_word_cutting_spans_stay_and_spaces_go():
    dataset = ner.read([{"text": "星河A19日 上涨", "label": [[6, 9, "X"], [0, 3, "ORG"], [0, 2, "LOC"]]}], NerOptions())
    assert dataset.examples[0].spans == ((0, 2, "LOC"), (0, 3, "ORG"), (7, 9, "X"))
    assert [str(note) for note in dataset.notes] == ["Spans with white space at an edge, trimmed: 1 (line 1)"]


def test_records_that_were_set_aside_are_noted():
    aside = [TOOLS["Prodigy"] | {"answer": "ignore"}, label_studio(8, 12, was_cancelled=True)]
    dataset = ner.read([label_studio(8, 12), *aside, {"data": {"text": "new"}, "annotations": []}], NerOptions())
    assert len(dataset.examples) == 1
    assert [sorted(note.lines) for note in dataset.notes] == [[2, 3, 4]]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": "Oslo", "label": [[0, 9, "LOC"]]}, "lies outside the text"),
        ({"text": "Oslo", "label": [[-1, 2, "LOC"]]}, "lies outside the text"),
        ({"text": "Oslo", "label": [[3, 1, "LOC"]]}, "ends before it starts"),
        ({"text": "Oslo", "label": [[0, 4]]}, "needs a start, an end and one label"),
        ({"text": "in Oslo", "label": {"LOC": {"Lima": [[3, 6]]}}}, "but quotes 'Lima'"),
        ({"text": "Oslo", "label": "positive"}, "must be a list"),
        ({"tokens": ["in", "Oslo"], "tags": ["O"]}, "2 tokens but 1 tags"),
        ({"title": "Oslo"}, 'needs a "text"'),
    ],
)
def test_refusals(write, record, message):
    with pytest.raises(InputError, match=f"data, line 2: .*{re.escape(message)}"):
        ner.read(write([{"text": "fine", "label": []}, record]), NerOptions())


def test_a_test_set_without_annotations_is_refused():
    with pytest.raises(InputError, match="no record has tags or spans"):
        ner.read([{"id": 1, "text": "Oslo"}], NerOptions(), Columns())


def test_spans_under_another_key():
    records = [{"text": "Oslo", "marks": [[0, 4, "LOC"]]}]
    assert ner.read(records, NerOptions(tag_column="marks")).examples[0].spans == ((0, 4, "LOC"),)
