"""What is unlabelled, what is not read, and whether a refusal's advice works."""

import json
import re
import shlex

import pandas as pd
import pytest

from trainers.config.reading import NerOptions
from trainers.data import ner
from trainers.data.examples import Columns
from trainers.utils.errors import InputError

MARKED = [{"text": "in Oslo", "label": [[3, 7, "LOC"]]}, {"text": "so long", "label": []}]
TAGGED = [{"tokens": ["in", "Oslo"], "tags": ["O", "B-LOC"]}, {"tokens": ["so", "long"], "tags": ["O", "O"]}]
COLUMNS = "in O\nOslo B-LOC\n\nso O\nlong O\n\n"
RIGHT = [("in Oslo", [("Oslo", "LOC")]), ("so long", [])]


def entities(dataset):
    return [(each.text, [(each.text[a:b], label) for a, b, label in each.spans]) for each in dataset.examples]


def notes(dataset):
    return [str(note) for note in dataset.notes]


UNANNOTATED = {
    "no key": [*MARKED, {"text": "to Lima"}],
    "null": [*MARKED, {"text": "to Lima", "label": None}],
    "an empty string": [*MARKED, {"text": "to Lima", "label": ""}],
    "an empty cell": pd.DataFrame([*MARKED, {"text": "to Lima"}]).to_csv(index=False),
    "a placeholder": pd.DataFrame([*MARKED, {"text": "to Lima"}]).to_csv(index=False, na_rep="NA"),
    "only a class": [
        *({"text": each["text"], "label": "trip", "spans": each["label"]} for each in MARKED),
        {"text": "to Lima", "label": "trip"},
    ],
    "Prodigy's answer alone": [MARKED[0], {"text": "so long", "answer": "accept"}, {"text": "to Lima"}],
    "tokens alone": [*TAGGED, {"tokens": ["to", "Lima"]}],
    "hidden tags": [*TAGGED, {"tokens": ["to", "Lima"], "tags": [None, None]}],
    "no column of tags": COLUMNS + "to\nLima\n\n" * 9,
    "empty cells of tags": COLUMNS.replace(" ", ",") + "to,\nLima,\n\n" * 9,
    "underscores for tags": COLUMNS + "to _\nLima _\n",
}


@pytest.mark.parametrize("name", UNANNOTATED)
def test_what_nobody_annotated_is_left_out(write, name):
    dataset = ner.read(write(UNANNOTATED[name]), NerOptions())
    assert entities(dataset) == RIGHT
    assert any(re.match("(Records|Sentences) without tags.*left out", note) for note in notes(dataset))
    assert [each.text for each in ner.stream(write(UNANNOTATED[name]), NerOptions(), Columns())][2] == "to Lima"


def test_so_it_is_in_a_dataframe_and_under_a_named_key():
    frame = pd.DataFrame(UNANNOTATED["no key"])
    assert entities(ner.read(frame, NerOptions())) == RIGHT
    assert entities(ner.read(UNANNOTATED["no key"], NerOptions(tag_column="label"))) == RIGHT


@pytest.mark.parametrize("name", ["no key", "null", "an empty cell"])
def test_a_run_without_the_rule_reads_it_as_having_no_entity(write, name):
    dataset = ner.read(write(UNANNOTATED[name]), NerOptions(skipped_rules=("unannotated records",)))
    assert entities(dataset) == [*RIGHT, ("to Lima", [])]


@pytest.mark.parametrize(
    "content",
    [
        "Ada went to Oslo.\nIt rained, as ever.\nShe left\n",
        "Ada went home\nBob went out\n",
        "Ada\nBob\n",
        "id,text\n1,Ada went home\n2,Bob left\n",
        "text\tlabel\nAda went home\ttrip\nBob left\twork\n",
        json.dumps(["Ada went home", "Bob left"]),
        [{"text": "Ada went home", "label": None}],
        [{"tokens": ["Ada", "left"]}],
    ],
)
def test_texts_without_labels_are_called_so(write, content):
    with pytest.raises(InputError, match="there are no labels") as refusal:
        ner.read(write(content), NerOptions())
    assert "--" not in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (
            [MARKED[0] | {"id": 1, "Intent": "trip", "links": [{"head": 0, "tail": 0}], "events": []}],
            "Keys that are not read: 'Intent', 'links'",
        ),
        ([TAGGED[0] | {"pos_tags": ["IN", "NNP"]}], "Keys that are not read: 'pos_tags'"),
        ([TAGGED[0] | {"fine": ["O", "B-CITY"]}], "Keys that are not read: 'fine'; --tag-column chooses 'fine'"),
        (
            [{"text": "in Oslo", "spans": [{"start": 3, "end": 7, "label": "LOC", "negated": True}]}],
            "Keys of spans that are not read: 'negated'",
        ),
        ('text,spans,topic\nin Oslo,"[[3, 7, ""LOC""]]",trip\n', "Keys that are not read: 'topic'"),
        (json.dumps({"data": MARKED[:1], "types": ["LOC"]}), "Keys beside the records that are not read: 'types'"),
        ("in IN B-PP O\nOslo NNP B-NP B-LOC\n", "Columns that are not read: 2, 3"),
        ("word\tpos\ttag\nin\tIN\tO\nOslo\tNNP\tB-LOC\n", "Columns that are not read: 'pos'"),
    ],
)
def test_what_is_not_read_is_listed(write, content, note):
    dataset = ner.read(write(content), NerOptions())
    assert (entities(dataset), notes(dataset)) == (RIGHT[:1], [note])


def spanned(text, start, end, count=5):
    return [{"text": text, "label": [[start, end, "LOC"]]}] * count


# A file, and what a person who knows it would give where the message leaves the value open.
ADVICE = {
    "another key of spans": ([{"text": "in Oslo", "marks": [[3, 7, "LOC"]]}], ""),
    "another key of tags": ([{"tokens": ["in", "Oslo"], "labels": ["trip"], "slots": ["O", "B-LOC"]}], ""),
    "no entity under the usual key": ([{"text": "in Oslo", "label": [], "marks": [[3, 7, "LOC"]]}], "marks"),
    "no entity in the first column": ("in O O\nOslo O B-LOC\n", "3"),
    "another key of texts": ([{"story": "in Oslo", "label": [[3, 7, "LOC"]]}], "story"),
    "another key of tokens": ([{"pieces": ["in", "Oslo"], "tags": ["O", "B-LOC"]}] * 2, "pieces"),
    "another delimiter": ("in|O\nOslo|B-LOC\n", ""),
    "no JSON": ('{" O\n}} O\nso O\nin O\nOslo B-LOC\n', "conll"),
    "bytes, past the end": (spanned("nær så Oslo", 9, 13), ""),
    "bytes, inside words": (spanned("nær så Oslo today", 9, 13), ""),
    "inclusive ends": (spanned("in Oslo today", 3, 6), ""),
    "spans of words": (spanned("somewhere near Oslo", 2, 3), ""),
    "characters of tokens": ([{"tokens": ["in", "Oslo"], "ner": [[3, 7, "LOC"]]}], ""),
    "entities inside words": (spanned("theOslomeeting", 3, 7), ""),
}


@pytest.mark.parametrize("name", ADVICE)
def test_following_the_advice_gives_the_right_reading(write, name):
    content, value = ADVICE[name]
    with pytest.raises(InputError) as refusal:
        ner.read(write(content), NerOptions())
    advice = re.findall(r"--([a-z-]+)(?: (\S+?)\.?(?= |$))?", str(refusal.value))
    assert advice
    for flag, named in advice:
        given = True if flag.startswith("allow") else value or shlex.split(named)[0]
        dataset = ner.read(write(content), NerOptions(**{flag.replace("-", "_"): given}))
        assert entities(dataset)[0][1] == [("Oslo", "LOC")]


@pytest.mark.parametrize(
    "content",
    [
        [*MARKED, *spanned("in Oslo", 3, 70, 1)],
        [*MARKED, {"text": "in Oslo", "label": [{"start": 3, "end": 7, "label": "LOC", "text": "Lima"}]}],
        [*MARKED, {"title": "in Oslo", "label": []}],
        [*TAGGED, {"tokens": ["in", "Oslo"], "tags": ["O"]}],
        [{"text": "so long", "label": []}],
        [{"text": "so long", "label": "farewell"}],
        [{"text": "so long", "labels": ["farewell"]}],
        [{"form": "in", "mark": "O"}, {"form": "Oslo", "mark": "B-LOC"}],
        COLUMNS + "Lima LOC\n",
        json.dumps(MARKED, indent=1)[:-9],
    ],
)
def test_no_flag_is_named_where_none_helps(write, content):
    with pytest.raises(InputError) as refusal:
        ner.read(write(content), NerOptions())
    assert "--" not in str(refusal.value)


@pytest.mark.parametrize("written", ['{"user": "Ann"}', "[[1, 2], [3]]", "[{'role': 'user'}]"])
def test_a_text_in_a_table_stays_a_text_though_it_is_json(written, write):
    table = write("text,id\n" + '"{}",1\n'.format(written.replace('"', '""')) * 3 + ",2\n", "texts.csv")
    assert [each.text for each in ner.stream(table, NerOptions(), Columns())] == [written] * 3 + [""]


def test_a_value_beside_offsets_changes_nothing_and_one_without_them_counts_as_gold():
    oslo = {"start_offset": 3, "end_offset": 7, "label": "LOC", "value": "Oslo, Norway"}
    bare = [{"label": "DAY", "value": "today", "start": None}, {"label": "LOC", "value": "N/A"}]
    dataset = ner.read([{"text": "in Oslo", "entities": [oslo, *bare]}], NerOptions())
    assert entities(dataset) == RIGHT[:1] and dataset.examples[0].unplaced == ((("today",), "DAY"),)
    assert notes(dataset)[:2] == [
        "Entities with a value but no offsets, which count as gold but cannot be found: 1 (line 1)",
        "Entities whose value is such as none or N/A, read as no entity: 1 (line 1)",
    ]
