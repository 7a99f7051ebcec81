import json

import pytest

from trainers import InputError
from trainers.config.reading import TextOptions
from trainers.data import text


def test_an_array_on_one_line_is_located_by_record(write):
    rows = [{"text": "fine", "label": "a"}, {"text": "poor", "label": "b"}]
    assert [each.origin.line for each in text.read(write(json.dumps(rows)), TextOptions()).examples] == [1, 2]
    with pytest.raises(InputError, match="record 3: a text must be a string"):
        text.read(write(json.dumps([*rows, {"text": [1, 2], "label": "a"}])), TextOptions())
