from collections import Counter
from dataclasses import replace

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from tests.tasks.builders import entity_task, table_task, text_task
from trainers.config.training import SwapRates
from trainers.data.examples import NerExample, Origin, Span, TableExample, TextExample
from trainers.engine.augmentation import altered_inputs, labelled_copies
from trainers.tasks.targets.classes import Classes

UNITS, TEXTS = entity_task().featurizer, text_task(Classes(["a"])).featurizer


def test_copies_follow_from_the_seed_and_swap_mentions_of_one_type():
    examples = [
        NerExample("we met Ada Lovelace there", (Span(7, 19, "PER"),)),
        NerExample("they called Grace Hopper again", (Span(12, 24, "PER"),)),
    ]
    copies = altered_inputs(UNITS, examples, 200, seed=0)
    assert copies == altered_inputs(UNITS, examples, 200, seed=0) != altered_inputs(UNITS, examples, 200, seed=1)
    assert len(copies) == 400 and len(set(copies)) > 100
    assert ("we met Grace Hopper there",) in copies


def test_chinese_gets_no_spaces_or_latin_letters():
    copies = altered_inputs(TEXTS, [TextExample("我在北京"), TextExample("他去上海了")], 100, seed=0)
    assert len(set(copies)) > 10 and all(regex.fullmatch(r"\p{Han}*", text) for (text,) in copies)


def test_pairs_stay_pairs_and_odd_texts_pass():
    copies = altered_inputs(TEXTS, [TextExample("1 2 3", "? !"), TextExample("", "\ud83d \u200b")], 30, seed=0)
    assert len(copies) == 60
    assert all(set(text) <= set("123 ") and not set(pair) & set("123") for text, pair in copies)


def sentence(parts, space, label):
    """Join words, and entities that are given as a text and the spans within it."""
    text, spans = "", []
    for words, inside in parts:
        text += space * bool(text)
        spans += [Span(len(text) + start, len(text) + end, kind) for start, end, kind in inside]
        text += words
    return NerExample(text, tuple(spans), label=label)


def mentions(example):
    return [(example.text[start:end], kind) for start, end, kind in example.spans]


ENGLISH = [
    *((word, []) for word in ("we", "met", "in", ",", "😀", "naïve", "42")),
    ("Ada Lovelace", [(0, 12, "PER")]),
    ("Bo", [(0, 2, "PER")]),
    ("New York", [(0, 8, "LOC")]),
    ("Bank of Oslo", [(0, 12, "ORG"), (8, 12, "LOC")]),
    ("Lima Labs Park", [(0, 9, "ORG"), (5, 14, "LOC")]),
]
CHINESE = [
    *((word, []) for word in ("我", "在", "工作", "。")),
    ("上海", [(0, 2, "LOC")]),
    ("王小明", [(0, 3, "PER")]),
    ("北京大学", [(0, 4, "ORG"), (0, 2, "LOC")]),
    ("星河", [(0, 2, "ORG"), (0, 2, "PER")]),
]


@pytest.mark.slow
@pytest.mark.parametrize(("parts", "space"), [(ENGLISH, " "), (CHINESE, "")], ids=["English", "Chinese"])
@given(data=st.data(), seed=st.integers(0, 9))
def test_a_labelled_copy_has_its_class_and_whole_entities_of_that_class(parts, space, data, seed):
    sentences = st.builds(sentence, st.lists(st.sampled_from(parts), max_size=6), st.just(space), st.sampled_from("ab"))
    examples = [replace(each, origin=Origin(at)) for at, each in enumerate(data.draw(st.lists(sentences, max_size=6)))]
    copies = labelled_copies(UNITS, examples, 3, seed, rates=SwapRates())
    assert sorted(copy.origin.line for copy in copies) == sorted([*range(len(examples))] * 3)
    for copy in copies:
        original = examples[copy.origin.line]
        known = {mention for each in examples if each.label == original.label for mention in mentions(each)}
        assert copy.label == original.label and set(mentions(copy)) <= known
        assert bool(copy.spans) == bool(original.spans)
        # No name is left without its label, and the words outside of them are whole.
        outside = "".join(
            " " if any(a <= at < b for a, b, _ in copy.spans) else sign for at, sign in enumerate(copy.text)
        )
        words = [word for word, inside in parts if not inside]
        assert set(outside.split()) <= set(words) if space else set(outside) <= set(" ".join(words))


def test_labelled_copies_follow_from_the_seed_and_a_nested_entity_moves_with_its_outer_one():
    examples = [sentence([ENGLISH[0], part], " ", None) for part in (ENGLISH[10], ("Acme", [(0, 4, "ORG")]))]
    copies = labelled_copies(UNITS, examples, 20, seed=0, rates=SwapRates())
    assert (
        copies
        == labelled_copies(UNITS, examples, 20, seed=0, rates=SwapRates())
        != labelled_copies(UNITS, examples, 20, seed=1, rates=SwapRates())
    )
    both = {(("Bank of Oslo", "ORG"), ("Oslo", "LOC")), (("Acme", "ORG"),)}
    assert {tuple(mentions(copy)) for copy in copies[:20]} == {tuple(mentions(copy)) for copy in copies[20:]} == both


def test_a_labelled_copy_of_a_text_takes_words_from_its_own_labels_and_keeps_its_pair():
    words = {("x",): "a b c d", ("x", "y"): "e f g h"}
    examples = [TextExample(text, "the pair", label) for label, text in words.items()]
    copies = labelled_copies(TEXTS, examples, 50, seed=0, rates=SwapRates())
    assert len({copy.text for copy in copies}) > 20
    assert all(copy.pair == "the pair" and set(copy.text.split()) <= set(words[copy.label].split()) for copy in copies)


def test_each_cell_of_a_labelled_copy_comes_from_its_own_column_and_class():
    rows = [TableExample({name: f"{name}{label}{at}" for name in "xyz"}, label) for label in "ab" for at in range(5)]
    copies = labelled_copies(table_task(Classes(["a"])).featurizer, rows, 10, seed=0, rates=SwapRates())
    assert Counter(copy.label for copy in copies) == {"a": 50, "b": 50}
    assert all(cell[:2] == name + copy.label for copy in copies for name, cell in copy.cells.items())
    assert 20 < sum(copy not in rows for copy in copies) < 60
