import json

import pytest

from trainers.config.reading import NerOptions
from trainers.data import ner

DOCUMENTS = [list("abcde"), ["f"], list("gh")]


def as_columns(path):
    path.write_text(
        "".join("-DOCSTART- O\n\n" + "".join(f"{word} B-X\nx O\n\n" for word in each) for each in DOCUMENTS)
    )


def as_records(path):
    records = (
        {"doc_id": at, "text": f"{word} x", "spans": [[0, 1, "X"]]}
        for at, each in enumerate(DOCUMENTS)
        for word in each
    )
    path.write_text("\n".join(map(json.dumps, records)))


@pytest.mark.parametrize("write", [as_columns, as_records])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_a_sentence_has_up_to_three_neighbours_on_each_side_from_its_document(tmp_path, write, line_end):
    write(path := tmp_path / "data")
    path.write_bytes(line_end.join(path.read_bytes().splitlines()))
    dataset = ner.read(tmp_path / "data", NerOptions())
    for examples in (dataset.examples, ner.stream(tmp_path / "data", NerOptions(), dataset.columns)):
        sides = [
            "|".join("".join(text[0] for text in side) for side in (each.before, [each.text], each.after))
            for each in examples
        ]
        assert sides == ["|a|bcd", "a|b|cde", "ab|c|de", "abc|d|e", "bcd|e|", "|f|", "|g|h", "g|h|"]


def test_a_file_without_marks_has_no_neighbours(tmp_path):
    (tmp_path / "data").write_text("a B-X\nx O\n\nb B-X\nx O\n")
    assert not any(each.before or each.after for each in ner.read(tmp_path / "data", NerOptions()).examples)
