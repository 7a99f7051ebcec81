"""A teacher's answers reach the student's rows, whatever either's tokens, windows, units and order of labels."""

import numpy as np
import pytest

from tests.support import tiny_tokenizer
from trainers.data.examples import Columns, NerExample, Span, TextExample
from trainers.models.heads import bio
from trainers.tasks.ner import NerTask
from trainers.tasks.teaching import teaching
from trainers.tasks.text import TextTask

TEXT = "ab Cd ef Gh " * 6


def tagger(labels, max_length, units="words", **more):
    return NerTask(labels, Columns(), tiny_tokenizer().backend_tokenizer, max_length, units, spelling=True, **more)


def by_capitals(outside, capitalised):
    """A model whose marginals follow from the spelling alone."""

    def model(batch):
        marginals = np.where(batch["spelling"][..., None] > 0, capitalised, outside)
        return {"tags": marginals.argmax(axis=2), "marginals": marginals}

    return model


def test_each_unit_gets_the_teachers_marginals_and_a_label_counts_for_half():
    teacher, outside, capitalised = tagger(["LOC", "PER"], 14), [0.75, 0.25, 0, 0, 0], [0.25, 0, 0, 0.75, 0]
    student, example = teaching(tagger(["PER", "LOC"], 20)), NerExample(TEXT, (Span(0, 2, "LOC"),))
    answers = list(teaching(teacher).soft_answers([example], by_capitals(outside, capitalised), ["PER", "LOC"]))

    batch = student.collate(list(student.rows([example], answers, labelled=False)))
    units, capitals = batch["unit_mask"] > 0, batch["spelling"] > 0
    assert len(units) > 1 and not batch["targets"][~units].any()
    assert np.unique(batch["targets"][units & capitals], axis=0).tolist() == [[0.25, 0.75, 0, 0, 0]]
    assert np.unique(batch["targets"][units & ~capitals], axis=0).tolist() == [[0.75, 0, 0, 0.25, 0]]
    np.testing.assert_array_equal(batch["labels"], (units & capitals) * bio.begin(0))

    first = next(student.rows([example], answers, labelled=True))["targets"]
    assert first[:2].tolist() == [[0.375, 0, 0, 0.625, 0], [0.625, 0.375, 0, 0, 0]]


def test_a_unit_that_the_teacher_lacks_gets_the_tag_of_the_teachers_entity():
    example, model = NerExample("a Cd"), by_capitals([0.75, 0.25, 0], [0.25, 0.75, 0])
    answers = list(teaching(tagger(["PER"], 16)).soft_answers([example], model, ["PER"]))
    (row,) = teaching(tagger(["PER"], 16, "characters")).rows([example], answers, labelled=False)
    assert row["targets"].tolist() == [[0.75, 0.25, 0], [0, 1, 0], [0, 0, 1]]


def test_classes_are_softened_at_a_temperature_of_two_for_every_window():
    def task(labels):
        return teaching(TextTask(labels, Columns(), tiny_tokenizer().backend_tokenizer, 16, "windows"))

    def model(batch):
        return {"probabilities": np.tile([0.9, 0.1], (len(batch["input_ids"]), 1))}

    examples = [TextExample(TEXT, label="b")]
    answers = list(task(["b", "a"]).soft_answers(examples, model, ["a", "b"]))
    for labelled, expected in ((False, [0.25, 0.75]), (True, [0.125, 0.875])):
        rows = list(task(["a", "b"]).rows(examples, answers, labelled))
        assert len(rows) > 1
        np.testing.assert_allclose(task(["a", "b"]).collate(rows)["targets"], [expected] * len(rows), rtol=1e-6)


@pytest.mark.parametrize("tags", [None, ["O", "B-PER", "I-PER"]])
def test_no_row_starts_inside_an_entity_whatever_the_teachers_scheme(tags):
    example, model = NerExample("A B C D E F G H I J K L"), by_capitals([1, 0, 0], [0.25, 0, 0.75])
    answers = list(teaching(tagger(["PER"], 64, tags=tags)).soft_answers([example], model, ["PER"]))
    rows = list(teaching(tagger(["PER"], 10)).rows([example], answers, labelled=False))
    assert [row["targets"].argmax(axis=1)[:3].tolist() for row in rows] == [[1, 2, 2]] * 2
