import itertools
import json
import math

import numpy as np
import pytest
import torch

import recipes
from tests.support import cli, losses
from tests.tasks.builders import answer_from_labels, entity_task
from trainers import Predictor
from trainers.backends.torch.heads import SpanModule, span_losses
from trainers.data.examples import NerExample, Origin, Span
from trainers.models.heads.global_pointer import GlobalPointerHead, span_probabilities
from trainers.models.heads.span import SpanHead
from trainers.tasks.prediction import predict
from trainers.tasks.targets.spans import Spans

NESTED = [
    {"text": "visit the Oslo Bank", "label": [[10, 14, "LOC"], [10, 19, "ORG"]]},
    {"text": "Lima Labs wins", "label": [[0, 4, "LOC"], [0, 9, "ORG"], [5, 14, "LOC"]]},
    {"text": "我在北京工作", "label": [[2, 4, "LOC"], [2, 4, "ORG"]]},
]


def score(logits, kind, first, last):
    """Su's definition: a query and a key as 32 complex numbers, each turned by its position."""
    query, key = (
        logits[place, at : at + 32] + 1j * logits[place, at + 32 : at + 64] for place, at in [(first, 0), (last, 64)]
    )
    turn = np.exp(1j * (first - last) * 10000.0 ** (-np.arange(32) / 32))
    return (query * key.conj() * turn).real.sum() / 8 + logits[first, 128 + kind] + logits[last, 130 + kind]


def test_the_span_heads_scores_and_loss_are_those_of_the_definition():
    head, logits = SpanHead(2, width=3), np.random.default_rng(0).normal(size=(2, 8, 70)).astype(np.float32)
    units, entities, own = [1, 2, 4, 6], {(0, 1, 2), (0, 2, 2), (1, 2, 6)}, logits[1]
    batch = {"unit_mask": np.zeros((2, 8), int), "gold_spans": np.zeros((2, 8, 3, 2), bool)}
    batch["unit_mask"][1, units], expected, by_type = 1, np.zeros((2, 2, 8, 8)), [[], []]
    for kind, first, size in itertools.product(range(2), range(4), range(1, 4)):
        if len(span := units[first : first + size]) == size:
            value = own[span[0], 64 + kind] - 3 + sum(own[unit, 66 + kind] - 1 for unit in span[1:])
            value += own[span[-1], 68 + kind] + own[span[0], :32] @ own[span[-1], 32:64] / math.sqrt(32)
            expected[1, kind, span[0], span[-1]] = chance = 1 / (1 + math.exp(-value))
            batch["gold_spans"][1, span[0], size - 1, kind] = is_entity = (kind, span[0], span[-1]) in entities
            by_type[kind].append((chance, is_entity))
    np.testing.assert_allclose(head.decode(logits, batch, {})["spans"], expected, atol=1e-6)
    for unmarked in ([0.0, 0.0], [1.0, 0.0], [0.25, 0.9]):
        loss = -sum(
            math.log(chance if is_entity else 1 - chance + chance * missed)
            for missed, spans in zip(unmarked, by_type, strict=True)
            for chance, is_entity in spans
        )
        tensors = {name: torch.tensor(values) for name, values in {**batch, "unmarked": [unmarked] * 2}.items()}
        assert SpanModule(head, 1).losses(torch.tensor(logits), tensors).tolist() == pytest.approx([0, loss])


@pytest.mark.parametrize(("found", "threshold"), [([0, 2, 4], 0.5), ([0], 0.25), ([], 0.1)])
def test_the_threshold_is_half_of_the_f1_on_dev(found, threshold):
    example = NerExample("a b c", tuple(Span(start, start + 1, "A") for start in (0, 2, 4)))
    dev = [(example, {"entities": [{"start": at, "end": at + 1, "label": "A", "score": 0.9} for at in found]})]
    global_pointer = Spans(["A"])
    assert global_pointer.fitted([example], entity_task().featurizer, None).tuned(lambda: dev).threshold == threshold
    assert global_pointer.tuned(lambda: dev).threshold == 0.5


def test_without_overlaps_in_train_the_likeliest_spans_win_and_a_far_longer_entity_is_reported():
    train = [NerExample("a b", (Span(0, 1, "A"),))]
    task = entity_task(Spans(["A", "B"]).fitted(train, entity_task().featurizer, None))
    spans = np.zeros((1, 2, 6, 6))
    for span, chance in {(0, 1, 2): 0.6, (1, 2, 3): 0.7, (0, 1, 1): 0.4, (1, 3, 4): 0.5, (0, 4, 4): 0.3}.items():
        spans[0][span] = chance
    (answer,) = predict(task, task.encode([NerExample("a b c d")]), lambda batch: {"spans": spans})
    assert [each["text"] for each in answer["entities"]] == ["a", "b c"]
    long = [NerExample("a b c d e f", (Span(0, 11, "A"), Span(0, 9, "B")), origin=Origin(2))]
    assert "much longer than any in train" in str(*task.notes(long, task.encode(long)))


@pytest.mark.slow
def test_both_backends_give_the_span_head_the_same_losses(tiny_bert, tmp_path):
    settings = {"model": tiny_bert, "head": "span", "max_steps": 5, "dropout": 0, "precision": "fp32", "lr": 3e-3}
    for backend in ("torch", "mindspore"):
        recipes.ner.run({**settings, "backend": backend, "output_dir": tmp_path / backend})
    assert losses(tmp_path / "mindspore") == pytest.approx(losses(tmp_path / "torch"), rel=1e-3)


def test_global_pointers_scores_and_loss_are_those_of_the_definition():
    logits = np.random.default_rng(0).normal(size=(1, 6, 132)).astype(np.float32)
    units, entities = [1, 2, 4], {(0, 1, 2), (0, 2, 2), (1, 1, 4)}
    mask, labels, expected, loss = np.zeros((1, 6), int), np.zeros((1, 2, 6, 6), bool), np.zeros((1, 2, 6, 6)), 0
    mask[0, units] = 1
    for kind in range(2):
        spans = {
            (kind, *span): score(logits[0], kind, *span) for span in itertools.combinations_with_replacement(units, 2)
        }
        for span, value in spans.items():
            expected[0][span], labels[0][span] = 1 / (1 + math.exp(-value)), span in entities
        loss += math.log1p(sum(math.exp(-value) for span, value in spans.items() if span in entities))
        loss += math.log1p(sum(math.exp(value) for span, value in spans.items() if span not in entities))
    np.testing.assert_allclose(span_probabilities(logits, mask, 2), expected, atol=1e-6)
    assert span_losses(*map(torch.tensor, (logits, labels, mask))).tolist() == pytest.approx([loss])


def test_nested_entities_at_any_window_edge_come_out_once_and_whole():
    task = entity_task(Spans(["LOC", "ORG"]), max_length=18)
    for before in range(40):
        spans = [Span(4 * before, 4 * before + 11, "ORG"), Span(4 * before + 4, 4 * before + 7, "LOC")]
        example = NerExample("and " * (before + 3) + "the " * 20, tuple(spans))
        answer = answer_from_labels(task, example, lambda batch: {"spans": batch["gold_spans"].astype(np.float32)})
        assert [(each["start"], each["end"], each["label"]) for each in answer["entities"]] == spans


def test_an_entity_that_no_window_holds_is_reported():
    task = entity_task(Spans(["ORG"]), max_length=10)
    examples = [NerExample("and " * 30, (Span(8, 59, "ORG"),), origin=Origin(4))]
    assert "a higher --max-length: 1 (line 4)" in " ".join(map(str, task.notes(examples, task.encode(examples))))


@pytest.mark.slow
@pytest.mark.parametrize("head", ["span", "global-pointer"])
def test_nested_and_overlapping_entities_are_learnt_and_exported(tiny_bert, tmp_path, head):
    settings = {"model": tiny_bert, "head": head, "lr": 3e-3, "other_lr": 1e-2, "max_steps": 80, "dropout": 0}
    result = recipes.ner.run(
        {"train": NESTED, "dev": NESTED, "export": ["fp16", "int8"], "output_dir": tmp_path, **settings}
    )
    assert (result.metrics.dev.entities, result.metrics.dev.f1) == (7, 1)
    for variant in ("fp32", "fp16", "int8"):
        answers = Predictor.load(tmp_path, variant).predict([*NESTED, ""])
        found = [sorted([each["start"], each["end"], each["label"]] for each in one["entities"]) for one in answers]
        assert found == [*(example["label"] for example in NESTED), []]


@pytest.mark.slow
def test_the_crf_counts_what_it_cannot_represent_and_names_this_head(tiny_bert, tmp_path):
    (tmp_path / "nested.jsonl").write_text("\n".join(map(json.dumps, NESTED)))
    command = ["ner", "--train", tmp_path / "nested.jsonl", "--model", tiny_bert, "--dev-fraction", 0, "--dry-run"]
    assert "only NER's --head span can learn: 4 (lines 1, 2, 3)" in cli(*command, "--head", "crf").out
    assert "cannot be learnt" not in cli(*command).out


def test_each_span_head_keeps_its_shared_logits_and_those_of_a_type_that_stays():
    own, new = ["A", "B"], ["B", "C"]
    assert SpanHead(2, 4).logits_for(own, new) == [*range(64), 65, -1, 67, -1, 69, -1]
    assert GlobalPointerHead(2, 4).logits_for(own, new) == [*range(128), 129, -1, 131, -1]
