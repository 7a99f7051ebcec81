"""A damaged source is read or refused with an InputError, and never raises anything else."""

import contextlib
import gzip
import io
import json
import math

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tables import example_of
from trainers.config.reading import NerOptions, TableOptions, TextOptions
from trainers.data import ner, tabular, text
from trainers.data.examples import Columns
from trainers.utils.errors import InputError

pytestmark = pytest.mark.slow

FRAME = pd.DataFrame({"text": ['say "hi", café', "北京 is far", "b\nc"], "x": [1.5, None, 3], "label": ["a", "b", "a"]})
READERS = [
    (ner, NerOptions(), Columns()),
    (text, TextOptions(), Columns(("text", "x", "label"), "label", "text")),
    (tabular, TableOptions(), Columns(("text", "x", "label"), "label", numeric=("x",), categorical=("text",))),
]


def xlsx():
    file = io.BytesIO()
    FRAME.to_excel(file, index=False)
    return file.getvalue()


SOUND = {
    "csv": FRAME.to_csv(index=False).encode(),
    "tsv": FRAME.to_csv(index=False, header=False, sep="\t").encode("gb18030"),
    "utf-16": FRAME.to_csv(sep=";", decimal=",").encode("utf-16"),
    "gzip": gzip.compress(FRAME.to_csv().encode(), mtime=0),
    "json": FRAME.to_json(orient="records", indent=1).encode(),
    "json columns": FRAME.to_json().encode(),
    "xlsx": xlsx(),
    "parquet": FRAME.to_parquet(),
    "conll": b"# id\n1\tAnn\tB-PER\n2\twins\tO\n\n1\tOslo\tS-LOC\n",
    "spans": (json.dumps({"text": "🎉 Oslo", "label": [[3, 7, "LOC"]]}) + "\n").encode() * 2,
}
insertions = st.binary(max_size=3) | st.sampled_from([bytes([byte]) for byte in b'",;\t\n\r []{}#-0\0'])
edits = st.lists(st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 2, 9, 10**6]), insertions), min_size=1, max_size=3)
KEYS = ["text", "tokens", "tags", "label", "labels", "x", "data", "annotations", "result", "value", "start", "end"]
values = st.recursive(
    st.sampled_from([None, True, -1, 0, 2, 10**40, 1.5, math.inf, math.nan, "", "O", "B-X", "🎉 Oslo", "²"]),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=12,
)


def read_in_every_way(source):
    for reader, options, like in READERS:
        for training_columns in (None, like):
            with contextlib.suppress(InputError):
                dataset = reader.read(source, options, training_columns)
                assert dataset.examples
                for found in dataset.examples:
                    assert_usable(found, dataset.columns)
        with contextlib.suppress(InputError):
            for found in reader.stream(source, options, like):
                assert_usable(found, like)


def assert_usable(found, columns):
    assert all(0 <= start < end <= len(found.text) for start, end, _ in getattr(found, "spans", ()))
    assert not any(math.isnan(float(found.cells[name] or 0)) for name in columns.numeric)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damage") / "data"


@pytest.mark.parametrize("form", SOUND)
@settings(max_examples=25)
@given(edits)
def test_damaged_bytes(path, form, edits):
    content = SOUND[form]
    for place, removed, inserted in edits:
        at = int(place * len(content))
        content = content[:at] + inserted + content[at + removed :]
    path.write_bytes(content)
    read_in_every_way(path)


@given(st.lists(values | st.fixed_dictionaries({"text": st.just("🎉 Oslo"), "label": values}), max_size=3))
def test_records_of_any_shape(path, records):
    path.write_text("\n".join(map(json.dumps, records)))
    read_in_every_way(path)
    read_in_every_way(records)
    for reader, _, like in READERS:
        for record in records:
            with contextlib.suppress(InputError):
                assert_usable(example_of(reader, record, like), like)
