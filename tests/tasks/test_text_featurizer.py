import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from tests.support import tiny_tokenizer
from tests.tasks.builders import text_task
from trainers.data.examples import Origin, TextExample
from trainers.tasks.featurizers.featurizer import Encoded
from trainers.tasks.featurizers.tokens import WordCache, plain
from trainers.tasks.scoring import all_scores, predict_outcomes
from trainers.tasks.targets.classes import Classes


def make_task(tokenizer, pair=None, max_length=32, long_text="windows"):
    return text_task(Classes(["a", "b", "c"]), tokenizer, pair, max_length, long_text)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tiny", "FacebookAI/roberta-base"])
@pytest.mark.parametrize("pairs", [None, ["我在北京", "Lima and the Labs!"]])
def test_batches_equal_those_of_transformers(name, pairs):
    theirs, texts = tiny_tokenizer() if name == "tiny" else AutoTokenizer.from_pretrained(name), ["Zorvania wins", "好"]
    task = make_task(theirs.backend_tokenizer, pairs and "pair")
    examples = [TextExample(text, pairs and pairs[index]) for index, text in enumerate(texts)]
    batch = task.collate([each.rows[0] for each in task.encode(examples)])
    expected = theirs(texts, pairs, padding=True, return_token_type_ids=True, return_tensors="np")
    for key in ("input_ids", "attention_mask", "token_type_ids"):
        np.testing.assert_array_equal(batch[key], expected[key] * expected["attention_mask"])


def test_a_tokenizer_that_was_saved_to_truncate_and_pad_does_neither(tokenizer):
    cutting = Tokenizer.from_str(tokenizer.to_str())
    cutting.enable_truncation(4)
    cutting.enable_padding(length=20)
    assert len(make_task(cutting).encode([TextExample("and " * 10)])[0].rows[0]["input_ids"]) == 12


def test_a_special_token_in_a_text_is_text(tokenizer):
    ids = make_task(tokenizer).encode([TextExample("a [SEP] b")])[0].rows[0]["input_ids"]
    assert ids.tolist().count(tokenizer.token_to_id("[SEP]")) == 1


@pytest.mark.parametrize("pair", [None, "", "0 1", "0 1 2 3 4 5 6 7 8 9"])
def test_windows_hold_every_token_and_truncation_is_counted(tokenizer, pair):
    examples = [TextExample(" ".join("abcdefghijklmnopqrstuvwxyz"), pair, origin=Origin(4))]
    windowed, truncating = (
        make_task(tokenizer, None if pair is None else "p", 12, how) for how in ("windows", "truncate")
    )
    rows = windowed.encode(examples)[0].rows
    assert max(len(row["input_ids"]) for row in rows) == 12
    seen = {tokenizer.id_to_token(id) for row in rows for id in row["input_ids"]}
    assert seen == {*examples[0].text.split(), *(pair or "").split(), "[CLS]", "[SEP]"}

    encoded = truncating.encode(examples)
    assert [row["input_ids"].tolist() for row in encoded[0].rows] == [rows[0]["input_ids"].tolist()]
    assert str(truncating.notes(examples, encoded)[0]).endswith("--max-length 12, truncated: 1 (line 4)")


def test_the_windows_logits_are_averaged(tokenizer):
    task, logits = make_task(tokenizer), np.array([[2.0, 1, 1], [-9, 3, 2]])
    answer = task.answer(Encoded([]), [{"probabilities": each} for each in softmax(logits, axis=1)])
    assert (answer["label"], [*answer["scores"].values()]) == ("b", pytest.approx(softmax(logits.mean(axis=0))))
    certain = task.answer(Encoded([]), [{"probabilities": each} for each in np.eye(3)[[0, 2, 2]]])
    assert (certain["label"], certain["score"]) == ("c", pytest.approx(1))


def test_scores_equal_those_of_scikit_learn_with_a_label_that_training_never_saw(tokenizer):
    random, task = np.random.default_rng(0), make_task(tokenizer)
    gold, probabilities = random.choice(list("abd"), 50).tolist(), random.random((50, 3))
    examples = [TextExample("x", label=label) for label in gold]
    ours = all_scores(
        task, predict_outcomes(task, task.sample(examples), lambda batch: {"probabilities": probabilities})
    )
    found = ["abc"[index] for index in probabilities.argmax(axis=1)]
    assert ours["accuracy"] == pytest.approx(accuracy_score(gold, found))
    assert ours["macro_f1"] == pytest.approx(f1_score(gold, found, average="macro"))
    by_class = np.transpose(precision_recall_fscore_support(gold, found, zero_division=0))
    np.testing.assert_allclose([list(each.values()) for each in ours["per_class"].values()], by_class)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["google/bert_uncased_L-2_H-128_A-2", "FacebookAI/roberta-base", "with a phrase"])
def test_remembered_words_give_the_tokens_of_the_whole_text(name, monkeypatch):
    theirs = tiny_tokenizer() if " " in name else AutoTokenizer.from_pretrained(name)
    theirs.add_tokens(["a b"] * (" " in name))
    tokenizer, pieces = (
        plain(theirs.backend_tokenizer),
        [*"ab İΣ北.\t\n\x00\x1c\xa0\u0301\u200b", "[SEP]", "a b", "the"],
    )
    monkeypatch.setattr("trainers.tasks.featurizers.tokens._REMEMBERED_CHARACTERS", 50)
    cache = WordCache(tokenizer)

    @given(st.lists(st.lists(st.sampled_from(pieces), max_size=12).map("".join), max_size=5))
    def check(texts):
        assert list(cache.tokenize(texts)) == [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]

    check()
