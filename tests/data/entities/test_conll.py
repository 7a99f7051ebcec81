import csv
import io
import re

import pytest

from trainers.config.reading import NerOptions
from trainers.data import ner
from trainers.data.examples import Columns
from trainers.utils.errors import InputError


def entities(dataset):
    return [(one.text, [(one.text[start:end], label) for start, end, label in one.spans]) for one in dataset.examples]


LAYOUTS = {
    "tabs": "Ann\tB-PER\nLee\tI-PER\nwins\tO\n\nOslo\tB-LOC\n",
    "spaces and CRLF": "Ann  B-PER \r\nLee  I-PER\r\nwins O\r\n\r\n\r\nOslo B-LOC",
    "a lone tab as the break": "\ufeffAnn\tB-PER\nLee\tI-PER\nwins\tO\n\t\nOslo\tB-LOC\n",
    "chunks": "-DOCSTART- -X- O O\n\nAnn NNP B-NP I-PER\nLee NNP I-NP I-PER\nwins VBZ B-VP O\n\nOslo NNP B-NP I-LOC\n",
    "index and inner tags": "#\tsource\n1\tAnn\tB-PER\tO\n2\tLee\tI-PER\tB-X\n3\twins\tO\tO\n\n1\tOslo\tB-LOC\tO\n",
    "comments": "# id 7\tdomain=en\nAnn _ _ B-PER\nLee _ _ I-PER\nwins _ _ O\n\n# id 8\nOslo _ _ B-LOC\n",
    "tags first": "B-PER\tAnn\nI-PER\tLee\nO\twins\n\nB-LOC\tOslo\n",
    "a header": "token\ttag\nAnn\tB-PER\nLee\tI-PER\nwins\tO\n\nOslo\tB-LOC\n",
    "bare types": "Ann PER\nLee PER\nwins O\n\nOslo LOC\n",
    "suffixes": "Ann PER-B\nLee PER-I\nwins O\n\nOslo LOC-B\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(write, layout):
    dataset = ner.read(write(LAYOUTS[layout]), NerOptions())
    assert entities(dataset) == [("Ann Lee wins", [("Ann Lee", "PER")]), ("Oslo", [("Oslo", "LOC")])]


@pytest.mark.parametrize("gap", ["\t", " ", ","])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_quoted_cells_read_as_bare_ones(write, gap, quoting):
    rows = [('"', "O"), ("Ann", "B-PER"), (",", "O"), ('5"', "O"), ("", ""), ("Oslo", "B-LOC")]
    saved = io.StringIO()
    csv.writer(saved, delimiter=gap, quoting=quoting).writerows(rows)
    expected = [('" Ann , 5"', [("Ann", "PER")]), ("Oslo", [("Oslo", "LOC")])]
    assert entities(ner.read(write(saved.getvalue()), NerOptions())) == expected


@pytest.mark.parametrize("tokens", [['"', '""""'], ['"Hi"', '""'], ['"O"', 'x"']])
def test_quotes_that_a_spreadsheet_would_not_write_are_tokens(write, tokens):
    dataset = ner.read(write("".join(f"{token}\tO\n" for token in tokens) + "Ann\tB-PER\n"), NerOptions())
    assert dataset.examples[0].text.split() == [*tokens, "Ann"]


def test_tag_column_overrides(write):
    dataset = ner.read(write(LAYOUTS["index and inner tags"]), NerOptions(tag_column="4"))
    assert entities(dataset)[0] == ("Ann Lee wins", [("Lee", "X")])


@pytest.mark.parametrize("gap", ["\t", " "])
def test_hashtags_are_tokens_and_comments_are_not(write, gap):
    dataset = ner.read(write(f"# note\n#Oslo{gap}B-LOC\n#{gap}O\nwins{gap}O\n"), NerOptions())
    assert entities(dataset) == [("#Oslo # wins", [("#Oslo", "LOC")])]
    assert [note.lines for note in dataset.notes] == [(1,)]


@pytest.mark.parametrize("invisible", ["\u200b", "\ufe0f", "\x96", "\ufffd"])
def test_invisible_tokens_keep_the_entity_in_place(write, invisible):
    dataset = ner.read(write(f"Visit O\n{invisible} O\nOslo B-LOC\n"), NerOptions())
    assert entities(dataset) == [(f"Visit {invisible} Oslo", [("Oslo", "LOC")])]


def test_spaces_in_chinese_do_not_shift_tags(write):
    [found] = ner.read(write("我 O\n在 O\n\u3000 O\n北 B-LOC\n京 I-LOC\n  O\n工 O\n作 O\n"), NerOptions()).examples
    assert (found.text, found.spans) == ("我在\u3000北京 工作", ((3, 5, "LOC"),))


def test_repairs_are_noted_with_their_lines(write):
    dataset = ner.read(write("Ann\tB-PER\n\tO\nin\tO\nOslo\tI-LOC\n\n\tB-X\nnow\tO\n"), NerOptions())
    assert entities(dataset) == [("Ann in Oslo", [("Ann", "PER"), ("Oslo", "LOC")]), ("now", [])]
    assert [note.lines for note in dataset.notes] == [(4,), (2, 6), (6,)]
    assert [found.origin.line for found in dataset.examples] == [1, 6]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "data: it is empty"),
        ("Ann B-PER\nwins\nnow O\n", "line 2: the row 'wins' has 1 column"),
        ("Ann B-PER\nOslo B-LOC,B-ORG\n", "line 2: a token takes one tag"),
        ("Ann B-PER\nLee I-PER\nin O\nOslo LOC\n", "line 4: 'LOC' is not a tag"),
        ("Ann\tB-PER\nin\tO\n\n#Oslo\tB-\n", "line 4: 'B-' is not a tag"),
        ("Ann\tB-PER\nin\tO\nOslo\tB-LOC I-ORG\n", "line 3: a token takes one tag"),
        ("Ann 1\nwins 0\n", "line 1: the tag '1' is a number"),
        ("Ann\nwins\n", "there are no labels"),
        ("Ann O\nwins O\n", "no entity"),
    ],
)
def test_refusals(write, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        ner.read(write(content), NerOptions())


def texts(path):
    return [found.text for found in ner.stream(path, NerOptions(), Columns())]


@pytest.mark.parametrize("middle", ["", " -X- _"])
@pytest.mark.parametrize("name", ["Full name", "Name of a person", "Type B"])
def test_a_type_may_have_spaces(write, middle, name):
    rows = [("Ann", f"B-{name}"), ("#", f"I-{name}"), ("Lee", f"I-{name}"), ("in", "O"), ("Oslo", "B-City")]
    path = write("-DOCSTART- -X- O\n" + "".join(f"{token}{middle} {tag}\n" for token, tag in rows))
    assert entities(ner.read(path, NerOptions())) == [("Ann # Lee in Oslo", [("Ann # Lee", name), ("Oslo", "City")])]
    assert texts(path) == ["Ann # Lee in Oslo"]


def test_two_rows_on_a_line_are_no_type(write):
    with pytest.raises(InputError, match="line 2: the row 'Ann B-PER wins O' has 4 column"):
        ner.read(write("so O\nAnn B-PER wins O\nnow O\n"), NerOptions())


@pytest.mark.parametrize("gap", ["\t", " "])
def test_characters_lose_their_position_digits(write, gap):
    words = ["在", "北京", "2008", "年", "internationally"]
    rows = [(f"{character}{at}", word, at) for word in words for at, character in enumerate(word)]
    path = write("".join(f"{token}{gap}{'BI'[at] + '-LOC' if word == '北京' else 'O'}\n" for token, word, at in rows))
    assert entities(ner.read(path, NerOptions())) == [("".join(words), [("北京", "LOC")])]
    assert texts(path) == ["".join(words)]


def test_words_keep_their_digits(write):
    assert texts(write("第1\tO\nA4\tO\n北京\tB-LOC\n")) == ["第1 A4 北京"]


TREEBANK = [
    ("1", "Vino", "O"),
    ("2-3", "al", None),
    ("2", "a", "O"),
    ("3", "el", "O"),
    ("4", "Banco", "B-ORG"),
    ("5-6", "del", None),
    ("5", "de", "I-ORG"),
    ("6", "el", "I-ORG"),
    ("7", "Sur", "I-ORG"),
    ("7.1", "vino", None),
    ("8-9", "del", None),
    ("8", "de", "O"),
    ("9", "El", "B-LOC"),
    ("10", "Cairo", "I-LOC"),
]
TEN = "{}\t{}\t_\tX\t_\tGender=M\t0\tdep\t_\t"
TREEBANKS = {
    "name": lambda tag: f"SpaceAfter=No|name={tag}",
    "NER, where there is one": lambda tag: "_" if tag == "O" else f"NER={tag}|Translit=e-mail",
    "another key": lambda tag: f"Lang=es|Mention={tag}",
    "no key": lambda tag: tag,
    "no key, among others": lambda tag: f"{tag}|SpaceAfter=No",
}


@pytest.mark.parametrize("misc", [*TREEBANKS, "three columns"])
def test_conllu(write, misc):
    start, last = (TEN, TREEBANKS[misc]) if misc in TREEBANKS else ("{}\t{}\t", str)
    rows = "".join(start.format(number, word) + (last(tag) if tag else "_") + "\n" for number, word, tag in TREEBANK)
    path = write(f"# sent_id = 1\n# text = Vino al Banco del Sur del Cairo\n{rows}\n" * 2)
    text = "Vino al Banco del Sur de El Cairo"
    assert entities(ner.read(path, NerOptions())) == [(text, [("Banco del Sur", "ORG"), ("El Cairo", "LOC")])] * 2
    assert texts(path) == [text] * 2


def test_tag_column_names_a_key_in_misc(write):
    path = write(TEN.format(1, "Oslo") + "NER=B-LOC|Fine=B-CITY\n")
    assert entities(ner.read(path, NerOptions(tag_column="Fine"))) == [("Oslo", [("Oslo", "CITY")])]


def test_a_treebank_without_tags_is_for_prediction_only(write):
    path = write("".join(TEN.format(number, word) + "_\n" for number, word, _ in TREEBANK))
    assert texts(path) == ["Vino al Banco del Sur del Cairo"]
    with pytest.raises(InputError, match="there are no labels"):
        ner.read(path, NerOptions())


def test_ids_with_a_hyphen_on_every_row_are_no_ranges(write):
    dataset = ner.read(write("1-1\tin\tO\n1-2\tOslo\tB-LOC\n"), NerOptions())
    assert entities(dataset) == [("in Oslo", [("Oslo", "LOC")])]
