import io
import json

import numpy as np
import pandas as pd
import pytest

from trainers.config.reading import NerOptions
from trainers.data import ner
from trainers.utils.errors import InputError

WORDS = [["Ann", "Lee", "'s", '"', "[", *["long,"] * 20, "Oslo"], ["Hello"]]
TAGS = [["B-PER", "I-PER", *["O"] * 23, "B-LOC"], ["O"]]
TEXTS = [" ".join(words) for words in WORDS]
SPANS = [[(0, 7, "PER"), (len(TEXTS[0]) - 4, len(TEXTS[0]), "LOC")], []]
KEYED = [[dict(zip(("start", "end", "label"), span, strict=True)) for span in spans] for spans in SPANS]

TABLES = {
    "Python": {"tokens": WORDS, "ner_tags": TAGS},
    "JSON": {"tokens": map(json.dumps, WORDS), "ner_tags": map(json.dumps, TAGS)},
    "NumPy": {"tokens": [str(np.array(words)) for words in WORDS], "ner_tags": [str(np.array(tags)) for tags in TAGS]},
    "NumPy's scalars": {"words": [list(np.array(words)) for words in WORDS], "labels": TAGS},
    "tokens under another name": {"Sentence": WORDS, "Tag": TAGS},
    "tags beside a text": {"Sentence": TEXTS, "POS": [["NN"], ["UH"]], "Tag": TAGS},
    "tags parted by spaces": {"text": TEXTS, "labels": map(" ".join, TAGS)},
    "tuples": {"text": TEXTS, "entities": SPANS},
    "objects": {"text": TEXTS, "spans": KEYED},
    "spaCy": {"text": TEXTS, "annotations": [{"entities": spans} for spans in SPANS]},
    "spans of tokens": {"tokenized_text": WORDS, "ner": [[[0, 1, "PER"], [25, 25, "LOC"]], []]},
}
TABLES = {
    name: pd.DataFrame({key: [str(each) for each in TABLES[name][key]] for key in TABLES[name]}) for name in TABLES
}


def saved(frame, form):
    if form == "xlsx":
        frame.to_excel(book := io.BytesIO())
        return book.getvalue()
    return frame.to_csv(sep=form)


@pytest.mark.slow
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("form", [",", "\t", ";", "xlsx", "DataFrame"])
def test_each_table_gives_the_same_spans(write, table, form):
    source = TABLES[table] if form == "DataFrame" else write(saved(TABLES[table], form))
    dataset = ner.read(source, NerOptions())
    assert [(each.text, list(each.spans)) for each in dataset.examples] == list(zip(TEXTS, SPANS, strict=True))
    if form != "DataFrame":
        assert [each.text for each in ner.stream(source, NerOptions(), dataset.columns)] == TEXTS


def test_flags_name_the_columns(write):
    path = write(TABLES["tuples"].to_csv(index=False, header=["story", "marks"]))
    with pytest.raises(InputError, match="--text-column"):
        ner.read(path, NerOptions())
    assert list(ner.read(path, NerOptions(text_column="story", tag_column="2")).examples[0].spans) == SPANS[0]


@pytest.mark.parametrize(
    ("tokens", "tags", "message"),
    [
        ("['in' ... 'Oslo']", "['O', 'B-LOC']", "tokens must be a list"),
        ("['in', 'Oslo']", "['O', 'B-L", "tags must be a list"),
        ("['in', 'Oslo']", "[]", "2 tokens but 0 tags"),
    ],
)
def test_a_damaged_cell_is_refused(write, tokens, tags, message):
    frame = pd.DataFrame({"tokens": ["['Lima']"] * 2 + [tokens], "tags": ["['B-LOC']"] * 2 + [tags]})
    with pytest.raises(InputError, match=f"line 4: .*{message}"):
        ner.read(write(frame.to_csv(index=False)), NerOptions())


def test_a_column_file_may_have_lists_too(write):
    [found] = ner.read(write("in\t[1, 2]\tO\nOslo\t[3, 4]\tB-LOC\n"), NerOptions()).examples
    assert (found.text, found.spans) == ("in Oslo", ((3, 7, "LOC"),))
