import regex

from tests.support import tiny_tokenizer
from trainers.data.examples import NerExample, Span, TextExample
from trainers.engine.augmentation import augmented

TOKENIZER = tiny_tokenizer().backend_tokenizer


def test_copies_follow_from_the_seed_and_swap_mentions_of_one_type():
    examples = [
        NerExample("we met Ada Lovelace there", (Span(7, 19, "PER"),)),
        NerExample("they called Grace Hopper again", (Span(12, 24, "PER"),)),
    ]
    copies = augmented(examples, 200, TOKENIZER, seed=0)
    assert copies == augmented(examples, 200, TOKENIZER, seed=0) != augmented(examples, 200, TOKENIZER, seed=1)
    assert len(copies) == 400 and len(set(copies)) > 100
    assert ("we met Grace Hopper there",) in copies


def test_chinese_gets_no_spaces_or_latin_letters():
    copies = augmented([TextExample("我在北京"), TextExample("他去上海了")], 100, TOKENIZER, 0)
    assert len(set(copies)) > 10 and all(regex.fullmatch(r"\p{Han}*", text) for (text,) in copies)


def test_pairs_stay_pairs_and_odd_texts_pass():
    copies = augmented([TextExample("1 2 3", "? !"), TextExample("", "\ud83d \u200b")], 30, TOKENIZER, 0)
    assert len(copies) == 60
    assert all(set(text) <= set("123 ") and not set(pair) & set("123") for text, pair in copies)
