"""Offsets that count line breaks, bytes or tokens."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainers.config.reading import NerOptions
from trainers.data import ner
from trainers.data.examples import Columns
from trainers.utils.errors import InputError


def quoted(source, **options):
    examples = ner.read(source, NerOptions(**options)).examples
    return [each.text[start:end] for each in examples for start, end, _ in each.spans]


def record(text, counted, *names, **more):
    """With the offsets that the names have in `counted`."""
    return {
        "text": text,
        "label": [[counted.index(name), counted.index(name) + len(name), "X"] for name in names],
        **more,
    }


LF = "Minutes\nFirst item\nYesterday Annika went to Bergen again"
CRLF = LF.replace("\n", "\r\n")


@pytest.mark.parametrize("text", [LF, CRLF])
@pytest.mark.parametrize("counted", [LF, CRLF])
def test_the_edges_of_words_settle_how_line_breaks_count(write, text, counted):
    path = write([record(text, counted, "Annika", "Bergen")])
    assert quoted(path) == ["Annika", "Bergen"]
    dataset = ner.read(path, NerOptions())
    assert dataset.examples[0].text == text
    assert any("--offset-newline" in note.message for note in dataset.notes) == (text != counted)


@pytest.mark.parametrize("more", [{}, {"Comments": []}])
def test_without_words_the_flag_is_asked_for(write, more):
    text = "通知\r\n附件\r\n明天李文去北京出差。"
    path = write([record(text, text.replace("\r", ""), "李文", "北京", **more)])
    with pytest.raises(InputError, match=r"line 1: .*--offset-newline lf"):
        quoted(path)
    assert quoted(path, offset_newline="lf") == ["李文", "北京"]
    assert quoted(write([record(text, text, "李文", **more)]), offset_newline="as-written") == ["李文"]


def test_python_counts_as_python_does():
    text = "通知\r\n明天李文去北京。"
    assert quoted([record(text, text, "李文")]) == ["李文"]


@pytest.mark.parametrize(("text", "start"), [("通知\r\n李\r\n文来了", 3), ("通知\n李\n文来了", 4)])
def test_a_quote_settles_it(text, start):
    quote = "李\\n文" if start == 3 else "李\r\n文"
    span = {"start": start, "end": start + 3 + (start == 4), "text": quote, "labels": ["X"]}
    assert [name.split() for name in quoted([{"text": text, "label": [span]}])] == [["李", "文"]]


PIECES = st.lists(st.sampled_from(["a", "é", "北", "🎉", " ", "\n", "\r\n"])).map("".join)
ENCODINGS = {"code-points": ("utf-32-le", 4), "utf-16": ("utf-16-le", 2), "utf-8": ("utf-8", 1)}


@pytest.mark.slow
@given(PIECES, PIECES, st.sampled_from(list(ENCODINGS)), st.sampled_from(["as-written", "lf", "crlf"]))
def test_any_convention_slices_any_text(before, inside, unit, newline):
    def length(text):
        if newline != "as-written":
            text = text.replace("\r\n", "\n").replace("\n", "\n" if newline == "lf" else "\r\n")
        return len(text.encode(ENCODINGS[unit][0])) // ENCODINGS[unit][1]

    name = f"<{inside}>"
    records = [{"text": f"{before}{name}\n", "label": [[length(before), length(before + name), "X"]]}]
    assert quoted(records, offset_unit=unit, offset_newline=newline) == [name]


def test_entities_that_mostly_cut_words_are_refused():
    records = [{"text": "Yesterday Annika went", "label": [[7, 13, "X"]]}] * 5
    for like in (None, Columns()):
        with pytest.raises(InputError, match=r"row 1: 5 of 5 entities .* 'ay Ann' .* --allow-cut-words"):
            ner.read(records, NerOptions(), like)
    assert quoted(records, allow_cut_words=True) == ["ay Ann"] * 5


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("明天李文去北京", "李文"),
        ("佐々木は東京にいる", "佐々木"),
        ("나는 서울에서는 산다", "서울"),
        ("ខ្ញុំទៅកំពតថ្ងៃ", "កំពត"),
        ("גר ובחיפה היום", "חיפה"),
        ("take 500mgs now", "500"),
    ],
)
def test_scripts_that_join_words_are_not(text, name):
    assert quoted([record(text, text, name)] * 5, offset_end="exclusive") == [name] * 5


WORDS = ["Ann", "Lee", "saw", "Oslo"]


@pytest.mark.parametrize(
    "record",
    [
        {"tokenized_text": WORDS, "ner": [[0, 1, "X"], [3, 3, "X"]]},
        {"tokenized_text": WORDS, "ner": [[0, 2, "X"], [3, 4, "X"]]},
        {"tokenized_text": WORDS, "text": "Ann Lee saw Oslo", "ner": [[0, 1, "X"], [3, 3, "X"]]},
        {"tokens": WORDS, "entities": [{"type": "X", "start": 0, "end": 2}, {"type": "X", "start": 3, "end": 4}]},
        {"tokens": [*WORDS, "."], "spans": [["T1", "X", 0, 2, "Ann Lee"], ["T2", "X", 3, 4, "Oslo"]]},
        {"tokens": WORDS, "text": "Ann Lee saw Oslo", "spans": [[0, 7, "X"], [12, 16, "X"]]},
    ],
)
def test_spans_of_tokens(write, record):
    empty = {key: [] if key in ("ner", "entities", "spans") else value for key, value in record.items()}
    assert quoted(write([record, empty])) == ["Ann Lee", "Oslo"]
    assert quoted(write([record])) == ["Ann Lee", "Oslo"]


@pytest.mark.parametrize("key", ["tokens", "tokenized_text"])
def test_unclear_ends_of_tokens_are_asked_about(key):
    records = [{key: [*WORDS, "."], "ner": [[0, 2, "X"], [3, 4, "X"]]}]
    with pytest.raises(InputError, match="--offset-end inclusive or --offset-end exclusive"):
        quoted(records)
    assert quoted(records, offset_end="exclusive") == ["Ann Lee", "Oslo"]
    assert quoted(records, offset_end="inclusive") == ["Ann Lee saw", "Oslo ."]


def test_the_unit_overrides():
    assert quoted([{"text": "Ann Lee saw", "ner": [[1, 1, "X"]]}], offset_unit="tokens") == ["Lee"]
    records = [{"tokens": WORDS, "ner": [[12, 16, "X"]]}]
    with pytest.raises(InputError, match=r"outside the 4 tokens.* --offset-unit code-points"):
        quoted(records)
    assert quoted(records, offset_unit="code-points") == ["Oslo"]


def test_tokens_that_lost_their_tags_are_refused():
    with pytest.raises(InputError, match="row 2: the tokens have no tags"):
        quoted([{"tokens": ["Oslo"], "ner": ["B-X"]}, {"tokens": ["Lima"], "ner": []}])


def test_spans_beside_a_chinese_text_may_count_its_words():
    def record(start, end):
        return {"text": "小明昨天去了北京", "tokens": ["小明", "昨天", "去了", "北京"], "entities": [[start, end, "X"]]}

    assert ner.read([record(3, 4)], NerOptions()).examples[0].spans == ((6, 8, "X"),)
    assert ner.read([record(0, 2)], NerOptions()).examples[0].spans == ((0, 2, "X"),)
    with pytest.raises(InputError, match="could count the tokens or the text's characters"):
        ner.read([record(0, 2), record(3, 4)], NerOptions())


def test_crlf_is_in_doubt_whatever_the_layout(write):
    path = write([{"text": "标题\r\n昨天何青山去了杭州。", "spans": [{"start": 5, "end": 8, "label": "PER"}]}])
    with pytest.raises(InputError, match="--offset-newline"):
        ner.read(path, NerOptions())
    assert ner.read(path, NerOptions(offset_newline="lf")).examples[0].spans == ((6, 9, "PER"),)
