"""A teacher's answers reach the student's rows, whatever either's tokens, windows, units and labels."""

import numpy as np
import pytest

from tests.tasks.builders import entity_task, text_task
from trainers.data.examples import NerExample, Span, TextExample
from trainers.engine.soft_labels import Source, soft_labels_for
from trainers.models.heads import bio
from trainers.tasks.prediction import outputs_by_example
from trainers.tasks.targets.classes import Classes, MultiLabel
from trainers.tasks.targets.spans import Spans
from trainers.tasks.targets.tags import Tags

TEXT = "ab Cd ef Gh " * 6


def tagger(labels, max_length, units="words", tags=None):
    return entity_task(Tags(labels, tags), max_length=max_length, units=units, spelling=True)


def by_capitals(outside, capitalised):
    """Return a model whose marginals follow from the spelling alone."""

    def model(batch):
        marginals = np.where(batch["spelling"][..., None] > 0, capitalised, outside)
        return {"tags": marginals.argmax(axis=2), "marginals": marginals}

    return model


def always(probabilities):
    return lambda batch: {"probabilities": np.tile(probabilities, (len(batch["input_ids"]), 1))}


def student_rows(student, teacher, model, example, source=Source.UNLABELLED):
    """Return the rows that the student learns from, once the teacher's `model` has answered."""
    soft_labels = soft_labels_for(*student.targets, *teacher.targets)

    def reduce(row, outputs):
        return {**teacher.reduce_outputs(row, outputs), **soft_labels.teacher_outputs(row, outputs)}

    (encoded,) = teacher.encode([example])
    (outputs,) = outputs_by_example(teacher, [encoded], model, reduce)
    saved = soft_labels.teacher_answer(encoded, outputs, teacher.answer(encoded, outputs))
    sample = student.sample([soft_labels.with_hard_labels(example, source, saved)])
    return soft_labels.soft_rows(student.labelled_rows(sample), sample.examples[0], sample.encoded[0], source, saved)


def classifier_batch(kind, own_labels, teachers_answer, label, source):
    student, teacher = (text_task(kind(list(labels)), max_length=16) for labels in (own_labels, teachers_answer))
    model = always(list(teachers_answer.values()))
    return student.collate_labelled(student_rows(student, teacher, model, TextExample(TEXT, label=label), source))


def test_each_unit_gets_the_teachers_marginals_and_a_label_counts_for_half():
    teacher, model = tagger(["LOC", "PER"], 14), by_capitals([0.75, 0.25, 0, 0, 0], [0.25, 0, 0, 0.75, 0])
    student, example = tagger(["PER", "LOC"], 20), NerExample(TEXT, (Span(0, 2, "LOC"),))

    batch = student.collate_labelled(student_rows(student, teacher, model, example))
    units, capitals, targets = batch["unit_mask"] > 0, batch["spelling"] > 0, batch["tag_targets"]
    assert len(units) > 1 and not targets[~units].any()
    assert np.unique(targets[units & capitals], axis=0).tolist() == [[0.25, 0.75, 0, 0, 0]]
    assert np.unique(targets[units & ~capitals], axis=0).tolist() == [[0.75, 0, 0, 0.25, 0]]
    np.testing.assert_array_equal(batch["gold_tags"], (units & capitals) * bio.begin(0))

    first = student_rows(student, teacher, model, example, Source.GOLD)[0]["tag_targets"]
    assert first[:2].tolist() == [[0.375, 0, 0, 0.625, 0], [0.625, 0.375, 0, 0, 0]]


def test_a_unit_that_the_teacher_lacks_gets_the_tag_of_the_teachers_entity():
    example, model = NerExample("a Cd"), by_capitals([0.75, 0.25, 0], [0.25, 0.75, 0])
    (row,) = student_rows(tagger(["PER"], 16, "characters"), tagger(["PER"], 16), model, example)
    assert row["tag_targets"].tolist() == [[0.75, 0.25, 0], [0, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize("tags", [None, ["O", "B-PER", "I-PER"]])
def test_no_row_starts_inside_an_entity_whatever_the_teachers_scheme(tags):
    example, model = NerExample("A B C D E F G H I J K L"), by_capitals([1, 0, 0], [0.25, 0, 0.75])
    rows = student_rows(tagger(["PER"], 10), tagger(["PER"], 64, tags=tags), model, example)
    assert [row["tag_targets"].argmax(axis=1)[:3].tolist() for row in rows] == [[1, 2, 2]] * 2


def test_a_type_that_only_the_teacher_has_counts_as_outside():
    model = by_capitals([1, 0, 0, 0, 0], [0, 0.75, 0, 0.25, 0])
    (row,) = student_rows(tagger(["PER"], 16), tagger(["LOC", "PER"], 16), model, NerExample("a Cd"))
    assert row["tag_targets"].tolist() == [[1, 0, 0], [0.75, 0.25, 0]]
    assert not row["gold_tags"].any()


def test_a_type_that_the_teacher_lacks_keeps_its_gold_and_stays_open_in_unlabelled_texts():
    student, teacher, model = tagger(["LOC", "PER"], 16), tagger(["PER"], 16), by_capitals([1, 0, 0], [0, 1, 0])
    example = NerExample("a Cd", (Span(0, 1, "LOC"),))

    def batch(source):
        return student.collate_labelled(student_rows(student, teacher, model, example, source))

    assert batch(Source.GOLD)["tag_targets"][0, 1:3].tolist() == [[0, 1, 0, 0, 0], [0.5, 0, 0, 0.5, 0]]
    assert batch(Source.UNLABELLED)["allowed_tags"][0, 1:3].tolist() == [[1, 1, 1, 0, 0], [0, 0, 0, 1, 0]]
    assert "allowed_tags" not in batch(Source.COPY)


def test_a_span_head_takes_the_entities_of_the_types_that_it_shares_with_a_tagger():
    student = entity_task(Spans(["ORG", "PER"], width=4))
    model = by_capitals([0, 1, 0, 0, 0], [0, 0, 0, 1, 0])
    (row,) = student_rows(student, tagger(["LOC", "PER"], 16), model, NerExample("a C"))
    assert (row["gold_spans"].tolist(), row["unmarked"].tolist()) == ([[1, 2, 2]], [True, False])


@pytest.mark.parametrize(("source", "expected"), [(Source.UNLABELLED, [0.25, 0.75]), (Source.GOLD, [0.125, 0.875])])
def test_classes_are_softened_at_a_temperature_of_two_for_every_window(source, expected):
    batch = classifier_batch(Classes, "ab", {"b": 0.9, "a": 0.1}, "b", source)
    assert len(batch["targets"]) > 1 and "allowed_classes" not in batch
    np.testing.assert_allclose(batch["targets"], [expected] * len(batch["targets"]), rtol=1e-6)


@pytest.mark.parametrize(
    ("answer", "expected"), [({"a": 0.04, "z": 0.6, "b": 0.36}, [0.25, 0.75]), ({"a": 0, "z": 1, "b": 0}, [0.5, 0.5])]
)
def test_a_class_that_only_the_teacher_has_is_left_out_of_the_softmax(answer, expected):
    batch = classifier_batch(Classes, "ab", answer, None, Source.UNLABELLED)
    np.testing.assert_allclose(batch["targets"][0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("label", "source", "targets", "allowed"),
    [
        ("c", Source.GOLD, [0, 0, 1], [True, True, True]),
        ("b", Source.GOLD, [0.125, 0.875, 0], [True, True, True]),
        (None, Source.COPY, [0.25, 0.75, 0], [True, True, True]),
        (None, Source.UNLABELLED, [0.25, 0.75, 0], [True, True, False]),
    ],
)
def test_a_teacher_says_nothing_of_a_class_that_it_lacks(label, source, targets, allowed):
    batch = classifier_batch(Classes, "abc", {"a": 0.1, "b": 0.9}, label, source)
    np.testing.assert_allclose(batch["targets"][0], targets, rtol=1e-6)
    assert batch["allowed_classes"][0].tolist() == allowed


@pytest.mark.parametrize(
    ("label", "source", "targets", "weights"),
    [
        (("a", "c"), Source.GOLD, [0.6, 0.45, 1], [1, 1, 1]),
        (None, Source.COPY, [0.2, 0.9, 0], [1, 1, 1]),
        (None, Source.UNLABELLED, [0.2, 0.9, 0], [1, 1, 0]),
    ],
)
def test_of_several_labels_the_teacher_gives_those_that_both_have(label, source, targets, weights):
    batch = classifier_batch(MultiLabel, "abc", {"z": 0.7, "b": 0.9, "a": 0.2}, label, source)
    np.testing.assert_allclose(batch["targets"][0], targets, rtol=1e-6)
    assert batch["label_weights"][0].tolist() == weights
