"""Where documents are cut, and what the model is then shown."""

import textwrap
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.documents import CUT, PIECES
from tests.tasks.builders import TOKENIZER, entity_task
from trainers.data.examples import NerExample, Span
from trainers.tasks.featurizers.segmentation import choose_segmentation, cuts
from trainers.tasks.featurizers.unit_tokenizer import line_break_token
from trainers.tasks.prediction import predict
from trainers.tasks.targets.tags import Tags

PROSE = (
    "The talks were led by David Cameron and by Angela Merkel, who had come from New York City on the morning "
    "flight together with Barack Obama and Christine Lagarde of the International Monetary Fund in Washington"
)


def task(max_length=64, crosses_blank_lines=False, **settings):
    target = Tags(["PER"], crosses_blank_lines=crosses_blank_lines)
    return entity_task(target, max_length=max_length, spelling=True, **settings)


def pieces(text, longest):
    edges = [0, *cuts(text, longest), len(text)]
    return [piece for start, end in pairwise(edges) if (piece := text[start:end].strip())]


def capitals_are_names(batch):
    """One entity for each run of capitalised units in a row."""
    tags = np.zeros(batch["unit_mask"].shape, np.int64)
    for row, mask, spelling in zip(tags, batch["unit_mask"], batch["spelling"], strict=True):
        is_name = spelling[mask > 0] > 0
        row[mask > 0] = is_name * (1 + np.append(False, is_name[:-1]))
    return {"tags": tags, "marginals": np.eye(3)[tags]}


def names(task, text):
    (answer,) = predict(task, task.encode([NerExample(text)]), capitals_are_names)
    assert all(text[each["start"] : each["end"]] == each["text"] for each in answer["entities"])
    return [each["text"] for each in answer["entities"]]


@pytest.mark.parametrize("marked", CUT)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_document_is_cut_at_each_bar(marked, newline):
    marked = marked.replace("\n", newline)
    assert pieces(marked.replace("|", ""), 0) == [piece.strip() for piece in marked.split("|")]


@pytest.mark.parametrize("width", range(50, 121, 10))
def test_a_wrapped_line_is_not_cut(width):
    assert len(pieces(textwrap.fill(PROSE, width), 0)) == 1


def test_a_text_of_a_usual_length_keeps_its_sentences_together():
    assert pieces("Hi. It is me.\n\nBye.", 20) == ["Hi. It is me.", "Bye."]


@pytest.mark.parametrize("settings", [{}, {"longest_sentence": 99}, {"line_break": 3}])
def test_no_entity_crosses_a_blank_line_unless_one_did_in_training(settings):
    text = "talk with David Cameron\r\n \r\nAngela Merkel arrived"
    assert names(task(**settings), text) == ["David Cameron", "Angela Merkel"]
    assert len(names(task(line_break=3, crosses_blank_lines=True), text)) == 1


def test_a_list_is_cut_only_for_a_model_of_sentences():
    assert names(task(longest_sentence=99), "Oslo\nLima\nNew York") == ["Oslo", "Lima", "New York"]
    assert names(task(), "Oslo\nLima") == ["Oslo\nLima"]


@pytest.mark.slow
@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), min_size=1, max_size=4), st.integers(0, 30)
)
def test_paragraphs_are_tagged_as_each_is_alone(paragraphs, longest):
    tagger, paragraphs = task(12, longest_sentence=longest), [each.strip() for each in paragraphs]
    assert names(tagger, "\n\n".join(paragraphs)) == [name for each in paragraphs for name in names(tagger, each)]


def test_a_model_of_documents_sees_line_breaks_between_units():
    rows = [
        each.rows[0]
        for each in task(line_break=line_break_token(TOKENIZER)).encode(
            list(map(NerExample, ["\na\r\nb\n\n\nc\n", "d"]))
        )
    ]
    assert [[TOKENIZER.id_to_token(token) for token in row["input_ids"]] for row in rows] == [
        ["[CLS]", "a", "[SEP]", "b", "[SEP]", "[SEP]", "c", "[SEP]"],
        ["[CLS]", "d", "[SEP]"],
    ]
    assert rows[0]["unit_mask"].tolist() == [0, 1, 0, 1, 0, 0, 1, 0]


def test_context_is_read_and_not_tagged_and_stays_in_its_document():
    examples = [NerExample("c D", (Span(2, 3, "PER"),), before=["x y", "a b"], after=["e"]), NerExample("f g\nh i j k")]
    tagger = task(context=3, longest_sentence=99)
    rows = tagger.labelled_rows(tagger.sample(examples))
    shown = [
        "".join(
            TOKENIZER.id_to_token(token).upper() if tagged else TOKENIZER.id_to_token(token)
            for token, tagged in zip(row["input_ids"][1:-1], row["unit_mask"][1:-1], strict=True)
        )
        for row in rows
    ]
    assert shown == ["yabCDe", "FGhij", "fgHIJK"]
    assert rows[0]["gold_tags"].tolist() == [0, 0, 0, 0, 0, 1, 0, 0]
    (row,) = task(8, context=3).encode(examples[:1])[0].rows
    assert len(row["input_ids"]) == 7


def test_the_training_texts_decide_and_an_entity_across_a_cut_is_reported():
    line, letter = NerExample("Ada came", (Span(0, 3, "PER"),)), NerExample("Dear Ada\nhello", (Span(5, 8, "PER"),))
    address = NerExample("Main St\nOslo", (Span(0, 12, "PER"),))
    assert choose_segmentation([line] * 20 + [letter]) == "sentences"
    assert choose_segmentation([line, letter]) == choose_segmentation([line] * 20 + [address]) == "documents"
    tagger = task(longest_sentence=99)
    (note,) = tagger.notes([letter, address], tagger.encode([letter, address]))
    assert "--segmentation documents" in note.message and len(note.lines) == 1
