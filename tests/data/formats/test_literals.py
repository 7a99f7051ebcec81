import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainers.data.formats.literals import parsed

SCALARS = st.text() | st.integers(-(10**9), 10**9) | st.none() | st.booleans() | st.floats(-1e9, 1e9)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3)
)


@pytest.mark.slow
@given(st.lists(VALUES, max_size=4))
def test_json_and_python(value):
    assert parsed(repr(value)) == parsed(json.dumps(value)) == value


@given(st.lists(st.text().filter(lambda text: not text.endswith("\0")), min_size=1, max_size=40))
def test_numpy(words):
    for array in (np.array(words), np.array(words, dtype=object)):
        assert parsed(str(array)) == parsed(repr(list(array))) == words


def test_arrays_in_arrays():
    spans = np.empty(2, dtype=object)
    spans[:] = [np.array([0, 1]), {"at": np.int64(2), "labels": np.array(["A", "B"])}]
    assert parsed(str(spans)) == parsed(repr(spans)) == [[0, 1], {"at": 2, "labels": ["A", "B"]}]
    assert parsed(str(np.array([["0", "A"], ["1", "B"]]))) == [["0", "A"], ["1", "B"]]


@pytest.mark.parametrize(
    "text",
    ["[1] was cited", "['a', 'b'", "['a' ... 'z']", "[a, b]", "['a')", "{1}", "[1] [2]", r"['\ud800']", "[" * 9999],
)
def test_anything_else_stays_text(text):
    assert parsed(text) is text
