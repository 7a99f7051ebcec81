"""What rules find, and how their file is read."""

import json
import re

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tasks.builders import entity_task, labelled_batch
from trainers import InputError
from trainers.data.examples import NerExample, Span, Unplaced
from trainers.tasks.rules.reading import read_rules
from trainers.tasks.rules.rules import Rules
from trainers.tasks.targets.tags import Tags


def rules_of(names=(), patterns=()):
    rows = [{"label": "NAME", "text": each} for each in names]
    return read_rules(rows + [{"label": f"P{at}", "pattern": each} for at, each in enumerate(patterns)])[0]


def found(rules, text):
    return [text[start:end] for start, end, _ in rules.find(text)]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("Oslo", "Oslo, Osloer, xOslo, Oslo2, Osloé, oslo, (Oslo's)", [0, 42]),
        ("Oslo", "😀 Oslo \ud83d Oslo ❤\ufe0fOslo", [2, 9, 16]),
        ("Os", "Os\xadlo", []),
        ("Jose", "Jose\u0301", []),
        ("José", "Jose\u0301 José", [0, 6]),
        ("C++", "C++17 and ObjC++", [0]),
        ("New York", "New  York, New\r\nYork, New\xa0York, New\n\nYork, NewYork", [0, 11, 22]),
        ("McDonald's", "at McDonald’s", [3]),
        ("北京", "我在北京工作", [2]),
        ("星河A", "星河A19日上涨", [0]),
        ("iPhone", "买了iPhone手机和iPhone15", [2]),
        ("Москва", "Москвариум Москва", [11]),
    ],
)
def test_a_name_matches_at_the_edges_of_words_and_in_chinese_anywhere(name, text, expected):
    assert [span.start for span in rules_of([name]).find(text)] == expected


@given(
    st.sets(st.sampled_from(["a", "b", "ab", "a.", ".b", "a b", "b a", "a a", "b a b", "a.b"]), min_size=1),
    st.text("ab .", max_size=30),
)
def test_the_longest_match_wins_and_then_the_first(names, text):
    text, expected = " ".join(text.split()), []
    edges = {0, len(text), *(at for at in range(1, len(text)) if not text[at - 1 : at + 1].isalpha())}
    spans = [(start, end) for start in edges for end in edges if text[start:end] in names]
    for start, end in sorted(spans, key=lambda span: (span[0] - span[1], span[0])):
        if all(end <= other[0] or other[1] <= start for other in expected):
            expected.append((start, end))
    assert [span[:2] for span in rules_of(names).find(text)] == sorted(expected)


def test_on_one_span_a_name_wins_and_then_the_first_pattern():
    rules = rules_of(["A1"], [r"[AB]\d", r"\w\d+"])
    assert [span.label for span in rules.find("A1 B1 B12")] == ["NAME", "P0", "P1"]


def test_a_match_takes_the_place_of_each_entity_that_it_overlaps():
    entities = [{"start": start, "end": end, "score": 0.5} for start, end in [(0, 1), (2, 5), (4, 9), (6, 7), (8, 9)]]
    match = {"start": 4, "end": 7, "label": "NAME", "text": "c d", "score": 1.0}
    assert rules_of(["c d"]).applied("a b c d e", entities) == [entities[0], match, entities[-1]]


@pytest.mark.parametrize("pattern", [r"\bORD-\d{2,4}\b", r"^a|z$", r"(?i)ord\s\S+", r"[\u4e00-\u9fa5\s]{2}", r"😀.{2}"])
def test_a_pattern_finds_what_pythons_does_in_a_long_text(pattern):
    text = "a" + "".join(
        f"{'😀 北京' * (at % 3)}{'.' * (at * 37 % 2500)}xORD-12 ORD-123 ord\xa0é az" for at in range(90)
    )
    expected = [match.span() for match in re.finditer(pattern, text)]
    assert [span[:2] for span in rules_of(patterns=[pattern]).find(text)] == expected != []


def test_groups_may_have_any_names_and_braces_that_hold_no_count_are_text():
    assert found(rules_of(patterns=[r"(?P<名>\d)(?P<名>a){1,2}(?<b>b)", r"{ }x{2,}"]), "1aab { }xx") == [
        "1aab",
        "{ }xx",
    ]


def test_patterns_that_would_take_exponential_or_quadratic_time_end():
    assert found(rules_of(patterns=["(a+)+b"]), "a" * 100_000) == []
    assert len(found(rules_of(patterns=["a.*z|a"]), "a" * 5000 + "z")) > 3000  # no search reads to the end


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        *[(each, "looking ahead or behind") for each in ("a(?=b)", "(?<!a)b")],
        (r"(a)\1", "backreference"),
        *[(each, "JavaScript") for each in (r"a\Z", r"\Aa", r"\C", r"\Q.\E", "[[:alpha:]]", "[]a]", "a{,3}")],
        *[(each, "no character") for each in (r"\d*", r"\b", "a|", r"(?m)^a?$")],
        *[(each, "only ASCII") for each in (r"\bcafé\b", r"\b订单\d+", r"\b(?:订单|ORD)\d+")],
        *[(each, "only ASCII") for each in (r"\b[\u4e00-\u9fa5]+", r"\p{Han}{2,3}\b", r"\b\p{Lu}\p{L}+")],
        *[(each, "no count") for each in (r"\d{4", r"\d{4, 6}")],
        (r"[^\S\n]", "white space"),
        *[(each, "not a regular expression") for each in ("(a", "[a", "a++", "a\\", "a{1001}")],
    ],
)
def test_a_pattern_is_refused_with_its_row_and_the_reason(pattern, reason):
    with pytest.raises(InputError, match=f"row 2: the pattern .* is refused: .*{reason}"):
        rules_of(["a"], [pattern])


def test_labels_take_the_models_spelling_and_the_saved_form_finds_the_same(tmp_path):
    rows = [{"label": "org", "text": "Orion"}, {"label": "Id", "pattern": r"\d+"}, {"label": "ID", "text": "X"}]
    read_rules(rows)[0].for_model(["ORG", "PER"]).save(tmp_path)
    rules = Rules.load(tmp_path)
    assert (rules.find("Orion 12 X"), rules.added) == ([(0, 5, "ORG"), (6, 8, "Id"), (9, 10, "Id")], ["Id"])


ROWS = [("PRODUCT", "Café, Max", None), ("PRODUCT", "NA", None), ("TOTAL", None, r"\d{2,3}|x;y")]


@pytest.mark.parametrize(
    "content",
    [
        'label,text,pattern\nPRODUCT,"Café, Max"\nPRODUCT,NA\n\nTOTAL,,"\\d{2,3}|x;y"\n'.encode(),
        "Our rules\r\n\r\nPattern;Text ;Label;Note\r\n"
        ';Café,\xa0Max ;PRODUCT;new\r\n;NA;PRODUCT;\r\n"\\d{2,3}|x;y";;TOTAL;\r\n'.encode("utf-8-sig"),
        "label\ttext\tpattern\nPRODUCT\tCafé, Max\t\nproduct\tNA\t\nTOTAL\t\t\\d{2,3}|x;y\n".encode("utf-16"),
        "\n".join(
            json.dumps({"label": a, "text": b} if b else {"label": a, "pattern": c}) for a, b, c in ROWS
        ).encode(),
        None,
    ],
    ids=["typed", "excel", "utf-16", "jsonl", "xlsx"],
)
def test_the_file_reads_as_people_save_tables(content, tmp_path):
    if content:
        (tmp_path / "rules").write_bytes(content)
    else:
        book = openpyxl.Workbook()
        for row in [("label", "text", "pattern"), *ROWS]:
            book.active.append(row)
        book.save(tmp_path / "rules")
    rules, summary = read_rules(tmp_path / "rules")
    assert rules.find("Café, Max NA 123 x;y") == [
        (0, 9, "PRODUCT"),
        (10, 12, "PRODUCT"),
        (13, 16, "TOTAL"),
        (17, 20, "TOTAL"),
    ]
    assert "2 names and 1 pattern, for 'PRODUCT', 'TOTAL'" in summary


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "there is no rule"),
        ("label,text\n", "there is no rule"),
        ("type,name\nA,b\n", "the columns are 'type', 'name'"),
        ("label,text\nA,b\n,c\n", "line 3: the rule has no label"),
        ("label,text\nA,b\nA, \n", "line 3: the rule has neither"),
        ("label,pattern\nA,b\nA,\\d{2,3}\n", "line 3: .*put quotes round"),
        ("label,pattern,text\nA,\\d{2,3}\n", "line 2: .*put quotes round"),
        ('{"label": "A", "pattern": [{"LOWER": "b"}]}\n' * 2, "line 1: a cell holds a list"),
    ],
)
def test_a_bad_file_gets_one_message(content, message, tmp_path):
    (tmp_path / "rules.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_rules(tmp_path / "rules.csv")


def test_a_name_with_two_labels_keeps_the_first_and_the_summary_says_so():
    rules, summary = read_rules([{"label": label, "text": "Paris"} for label in ("LOC", "PER", "LOC")])
    assert rules.find("Paris") == [(0, 5, "LOC")]
    assert "another label, which they keep: 1 (line 2)" in summary


def test_what_no_rule_matches_may_be_an_entity_at_a_price_or_for_free_if_its_type_has_no_rule():
    example = NerExample("visit oslo", (Span(6, 10, "NAME"),), types=["NAME"], missed=0.75)
    allowed = labelled_batch(entity_task(Tags(["NAME", "OTHER"])), example)["allowed_tags"]
    assert allowed[0, 1:3].tolist() == [[1, 0.75, 0.75, 1, 1], [0, 1, 0, 0, 0]]


def test_an_entity_without_a_place_marks_its_type_but_a_relation_of_that_name_does_not():
    rules = rules_of(["Oslo"]).for_model(["PER"])
    assert rules.unmarked_in([NerExample("a", unplaced=(Unplaced(("Oslo",), "NAME"),))]) == []
    assert rules.unmarked_in([NerExample("a", unplaced=(Unplaced(("Al", "Bo"), "NAME"),))]) == ["NAME"]
