import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics import classification_report
from seqeval.scheme import IOB2
from tokenizers import ByteLevelBPETokenizer, SentencePieceBPETokenizer

from tests.tasks.builders import answer_from_labels, entity_task, labelled_batch
from trainers.backends.torch.crf import CRF
from trainers.data.examples import NerExample, Origin, Span
from trainers.models.heads import bio
from trainers.tasks.featurizers.unit_tokenizer import PATTERNS, choose_rule, cut_units
from trainers.tasks.prediction import predict
from trainers.tasks.scoring import all_scores, outcomes_of, predict_outcomes
from trainers.tasks.targets.tags import Tags

LABELS = ["LOC", "ORG"]


def make_task(tokenizer, max_length=64, units="words"):
    return entity_task(Tags(LABELS), tokenizer=tokenizer, max_length=max_length, units=units, spelling=True)


def perfect_model(batch):
    """Scores the tags that it would be trained on."""
    tags, marginals = bio.constraints(2).decode(20 * np.eye(5)[batch["gold_tags"]], batch["unit_mask"])
    return {"tags": tags, "marginals": marginals}


def round_trip(task, text, *spans):
    answer = answer_from_labels(task, NerExample(text, spans), perfect_model)
    assert all(entity["text"] == text[entity["start"] : entity["end"]] for entity in answer["entities"])
    return sorted(task.found(answer))


def notes(task, *examples):
    return " | ".join(map(str, task.notes(examples, task.encode(examples))))


def test_a_word_of_three_pieces_is_one_entity(tokenizer):
    task, span = make_task(tokenizer), Span(0, 8, "LOC")
    (row,) = task.encode([NerExample("Zorvania wins", (span,))])[0].rows
    assert [tokenizer.id_to_token(id) for id in row["input_ids"]] == ["[CLS]", "zor", "##van", "##ia", "wins", "[SEP]"]
    assert row["unit_mask"].tolist() == [0, 1, 0, 0, 1, 0]
    assert round_trip(task, "Zorvania wins", span) == [span]


@pytest.mark.parametrize("dropped", ["\u200b", "\ufe0f", "\x96", "\ufffd", "\ud83d"])
def test_a_word_without_pieces_shifts_no_tag(tokenizer, dropped):
    assert round_trip(make_task(tokenizer), f"Visit {dropped} Oslo", Span(8, 12, "LOC")) == [(8, 12, "LOC")]


@pytest.mark.parametrize("units", ["words", "characters"])
def test_spaces_in_chinese_shift_no_tag(tokenizer, units):
    assert round_trip(make_task(tokenizer, units=units), "我在\u3000北京 工作", Span(3, 5, "LOC")) == [(3, 5, "LOC")]


def test_an_entity_that_ends_inside_a_word_survives_by_character(tokenizer):
    text = "星河A19日上涨"
    assert (choose_rule([text]), choose_rule(["Visit 北京 in the spring"])) == ("characters", "words")
    assert round_trip(make_task(tokenizer, units="characters"), text, Span(0, 3, "ORG")) == [(0, 3, "ORG")]


def test_an_entity_that_ends_inside_a_unit_is_reported_and_counts_as_gold(tokenizer):
    task, examples = make_task(tokenizer), [NerExample("星河A19日上涨", (Span(0, 3, "ORG"),), origin=Origin(7))]
    assert "cannot be found exactly: 1 (line 7)" in notes(task, *examples)
    answer = answer_from_labels(task, *examples, perfect_model)
    scores = all_scores(task, outcomes_of(task, examples, [answer]))
    assert (scores["entities"], scores["recall"]) == (1, 0)


def test_of_nested_entities_the_longer_is_learnt_and_the_other_reported(tokenizer):
    task, spans = make_task(tokenizer), (Span(0, 4, "LOC"), Span(0, 9, "ORG"))
    assert round_trip(task, "Oslo Bank", *spans) == [spans[1]]
    assert "only NER's --head span can learn: 1 (line 3)" in notes(
        task, NerExample("Oslo Bank", spans, origin=Origin(3))
    )


def test_entities_past_the_length_limit_are_reachable(tokenizer):
    text = "Oslo " + "and " * 30 + "Lima"
    spans = [Span(0, 4, "LOC"), Span(125, 129, "LOC")]
    assert round_trip(make_task(tokenizer, max_length=16), text, *spans) == spans


@pytest.mark.parametrize("words", [2, 6, 40])
def test_an_entity_across_any_window_edge_has_a_finite_loss_and_comes_out_whole(tokenizer, words):
    task = make_task(tokenizer, max_length=12)
    for before in range(24):
        text, span = "and " * before + "the " * words + "and " * 12, Span(4 * before, 4 * (before + words) - 1, "ORG")
        assert round_trip(task, text, span) == [span]
        batch = labelled_batch(task, NerExample(text, (span,)))
        tags, mask = torch.tensor(batch["gold_tags"]), torch.tensor(batch["unit_mask"]).bool()
        assert CRF(bio.constraints(2))(torch.zeros(*tags.shape, 5), tags, mask).max() < 20


@pytest.mark.parametrize("sign", "@#")
def test_the_model_can_tell_whether_a_sign_is_joined_to_its_word_and_either_may_be_the_entity(tokenizer, sign):
    task = make_task(tokenizer)
    joined, apart = task.encode([NerExample(f"{sign}Oslo"), NerExample(f"{sign} Oslo")])
    assert (joined.rows[0]["spelling"].tolist(), apart.rows[0]["spelling"].tolist()) == ([0, 4, 4, 0], [0, 0, 1, 0])
    for span in (Span(0, 5, "LOC"), Span(1, 5, "LOC")):
        assert round_trip(task, f"{sign}Oslo", span) == [span]


def test_every_piece_of_a_word_is_told_of_its_capitals(tokenizer):
    (row,) = make_task(tokenizer).encode([NerExample("oslo Zorvania OSLO osLo 北 A19")])[0].rows
    assert row["spelling"].tolist() == [0, 0, 1, 1, 1, 2, 3, 0, 1, 0]


def test_raw_text_reads_as_a_column_file_does(tokenizer):
    raw, spaced = make_task(tokenizer).encode(
        [NerExample("Visit Oslo, (Lima)."), NerExample("Visit Oslo , ( Lima ) .")]
    )
    assert raw.rows[0]["input_ids"].tolist() == spaced.rows[0]["input_ids"].tolist()


@pytest.mark.parametrize("kind", [ByteLevelBPETokenizer, SentencePieceBPETokenizer])
def test_other_kinds_of_tokenizer_leave_punctuation_out_of_an_entity(kind):
    trained = kind()
    trained.train_from_iterator(["Visit Oslo.", "我在北京工作"] * 3, show_progress=False)
    spans = [Span(6, 10, "LOC"), Span(13, 15, "LOC")]
    assert round_trip(make_task(trained), "Visit Oslo.我在北京工作", *spans) == spans


def test_confidence_is_the_least_marginal_of_an_entitys_tags(tokenizer):
    task = make_task(tokenizer)
    marginals = np.zeros((4, 5))
    marginals[1, :2], marginals[2, 1:3] = (0.1, 0.9), (0.4, 0.6)
    outputs = {"tags": np.array([[-1, 1, 2, -1]]), "marginals": marginals[None]}
    (answer,) = predict(task, task.encode([NerExample("Oslo Lima")]), lambda batch: outputs)
    assert answer["entities"][0]["score"] == 0.6


@given(
    text=st.text(st.characters(), max_size=80) | st.text("ab 北\u0301\u200d\ud800😀.\n", max_size=80),
    units=st.sampled_from(["words", "characters"]),
)
def test_any_string_gets_valid_offsets(tokenizer, text, units):
    def random_model(batch):
        assert batch["input_ids"].shape[1] <= 10
        logits = np.random.default_rng(len(text)).normal(size=(*batch["input_ids"].shape, 5))
        return dict(zip(("tags", "marginals"), bio.constraints(2).decode(logits, batch["unit_mask"]), strict=True))

    task, end = make_task(tokenizer, 10, units), 0
    (answer,) = predict(task, task.encode([NerExample(text)]), random_model)
    assert answer["text"] == text
    for entity in answer["entities"]:
        assert end <= entity["start"] < entity["end"] <= len(text)
        assert entity["text"] == text[entity["start"] : entity["end"]]
        assert 0 <= entity["score"] <= 1
        end = entity["end"]


def test_scores_equal_those_of_seqeval(tokenizer):
    random, task, names = np.random.default_rng(0), make_task(tokenizer), bio.names(LABELS)
    gold_logits = random.normal(size=(60, 12, 5))
    gold, found = (
        bio.constraints(2).decode(logits, np.ones((60, 12)))[0]
        for logits in (gold_logits, gold_logits + 0.5 * random.normal(size=gold_logits.shape))
    )
    spans = [tuple(Span(2 * a, 2 * b - 1, LABELS[kind]) for a, b, kind in bio.entities(row)) for row in gold]
    examples = [NerExample("a " * 12, each) for each in spans]
    outputs = {"tags": np.pad(found, [(0, 0), (1, 1)]), "marginals": np.ones((60, 14, 5))}
    ours = all_scores(task, predict_outcomes(task, task.sample(examples), lambda batch: outputs))

    as_names = ([[names[tag] for tag in row] for row in each] for each in (gold, found))
    theirs = classification_report(*as_names, mode="strict", scheme=IOB2, output_dict=True)
    assert 0.3 < ours["f1"] < 0.9
    for name, scores in {"micro avg": ours, **ours["per_type"]}.items():
        actual = [scores[key] for key in ("precision", "recall", "f1", "entities")]
        assert actual == pytest.approx([theirs[name][key] for key in ("precision", "recall", "f1-score", "support")])


@given(st.lists(st.text("aB@#_ \n.北\u0301\u200d😀", max_size=30), max_size=5))
def test_texts_that_are_encoded_together_leave_each_other_alone(tokenizer, texts):
    def listed(each):
        return each.units.tolist(), each.windows, [{name: row[name].tolist() for name in row} for row in each.rows]

    task, examples = make_task(tokenizer, max_length=8), list(map(NerExample, texts))
    assert list(map(listed, task.encode(examples))) == [listed(*task.encode([each])) for each in examples]


@given(st.text("aZ9é北_. \n\x7f\xad\u0301\u200d😀"), st.sampled_from(list(PATTERNS)))
def test_the_short_cut_for_ascii_changes_no_unit(text, rule):
    assert cut_units(text, rule)[1].tolist() == [list(match.span()) for match in PATTERNS[rule].finditer(text)]
