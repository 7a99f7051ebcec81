"""The pairs that a row learns from, their scores, and the calibration of found items."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from tests.tasks.builders import answer_from_labels, entity_task, labelled_batch
from trainers.backends.torch.heads import RelationModule
from trainers.config.training import SwapRates
from trainers.data.examples import NerExample, Relation, Span
from trainers.engine.augmentation import labelled_copies
from trainers.models.heads.relations import HIDDEN_SIZE, OUTPUT_LAYER, VECTORS, RelationHead, pair_logits
from trainers.tasks.platt import Platt
from trainers.tasks.targets.relations import Relations
from trainers.tasks.targets.tags import Tags
from trainers.utils.arrays import sigmoid

ZORVAN, OSLO, LIMA = Span(0, 8, "name"), Span(15, 19, "city"), Span(24, 28, "city")
VISIT = NerExample("zorvania visit oslo and lima", (ZORVAN, OSLO, LIMA), relations=(Relation(ZORVAN, OSLO, "visits"),))
TYPES = ["city", "name"]


def task_for(*examples, **settings):
    return entity_task(Tags(TYPES, metric_prefix="entity_"), Relations.from_examples(examples, TYPES), **settings)


def crowded(count):
    spans = tuple(Span(2 * at, 2 * at + 1, "name") for at in range(count))
    return NerExample("a " * count, spans, relations=(Relation(spans[0], spans[-1], "knows"),))


def linking_all(logit):
    """A model that finds the gold entities, and gives every pair the same logit."""

    def model(batch):
        rows, length = batch["unit_mask"].shape
        layer = np.append(np.zeros(HIDDEN_SIZE, np.float32), np.float32(logit))
        return {
            "tags": batch["gold_tags"],
            "marginals": np.eye(5)[batch["gold_tags"]],
            "relation_vectors": np.zeros((rows, length, VECTORS * HIDDEN_SIZE), np.float32),
            "relation_weights": np.tile(layer, (rows, 1, 1)),
        }

    return model


def plain_logits(vectors, layer, units, head, tail):
    """As docs/exports.md says. `head` and `tail` are runs of units."""
    parts = vectors[units].reshape(len(units), VECTORS, HIDDEN_SIZE)
    of_head, of_tail = parts[head].mean(axis=0), parts[tail].mean(axis=0)
    earlier, later = (head, tail) if head[0] < tail[0] else (tail, head)
    between = sorted(set(head) & set(tail)) or list(range(earlier[-1], later[0] + 1))
    words = np.maximum(parts[between, 4 if head[0] < tail[0] else 5], 0).sum(axis=0)
    hidden = of_head[0] + of_tail[2] + of_head[1] * of_tail[3] + np.log(1 + words)
    return layer @ np.append(np.maximum(hidden, 0), 1)


def test_the_logits_and_the_loss_follow_the_formula_for_apart_nested_and_equal_runs():
    random, unit_mask = np.random.default_rng(0), np.array([0, 1, 0, 1, 1, 0, 0, 1, 1, 1, 0])
    vectors, layer = (
        random.normal(size=size).astype("f") for size in ((11, VECTORS * HIDDEN_SIZE), (3, HIDDEN_SIZE + 1))
    )
    units, runs = np.flatnonzero(unit_mask), [[0], [0, 1, 2], [1], [2, 3], [4, 5]]
    pairs = np.array([units[[head[0], head[-1], tail[0], tail[-1]]] for head in runs for tail in runs])
    expected = np.array([plain_logits(vectors, layer, units, head, tail) for head in runs for tail in runs])
    np.testing.assert_allclose(pair_logits(vectors, layer, unit_mask, pairs), expected, atol=1e-4)

    module = RelationModule(RelationHead(3), 4)
    module.get_submodule(OUTPUT_LAYER).load_state_dict(
        {"weight": torch.tensor(layer[:, :-1]), "bias": torch.tensor(layer[:, -1])}
    )
    targets, weights = random.integers(2, size=(2, 25, 3)).astype("f")
    batch = {"pairs": pairs, "unit_mask": unit_mask, "pair_targets": targets, "pair_weights": weights}
    loss = module.losses(torch.tensor(vectors[None]), {name: torch.tensor(each[None]) for name, each in batch.items()})
    assert loss.item() == pytest.approx(
        (weights * np.logaddexp(0, np.where(targets, -expected, expected))).sum(), rel=1e-4
    )


def test_a_row_learns_from_the_pairs_whose_types_a_relation_joins():
    batch = labelled_batch(task_for(VISIT), VISIT, NerExample("oslo"))
    zorvan, _, oslo, _, lima = np.flatnonzero(batch["unit_mask"][0])
    assert batch["pairs"][0].tolist() == [[zorvan, zorvan, oslo, oslo], [zorvan, zorvan, lima, lima]]
    assert batch["pair_targets"][..., 0].tolist() == [[1, 0], [0, 0]]
    assert batch["pair_weights"][..., 0].tolist() == [[1, 1], [0, 0]]


def test_of_many_pairs_a_sample_is_learnt_from_and_weighs_as_much_as_all():
    batch = labelled_batch(task_for(crowded(200), max_length=256), crowded(200))
    assert batch["pairs"].shape[1] < 200 and batch["pair_targets"].sum() == 1
    assert batch["pair_weights"].sum() == pytest.approx(200 * 199)


def test_every_pair_of_hundreds_of_entities_is_scored_in_bounded_memory():
    task = task_for(crowded(250), max_length=256)
    tracemalloc.start()
    answer = answer_from_labels(task, crowded(250), linking_all(-9))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    all_at_once = 250 * 249 * 256 * 4 * 4  # the poolings alone
    assert (len(answer["entities"]), answer["relations"]) == (250, []) and peak < all_at_once / 5
    assert len(answer_from_labels(task, crowded(60), linking_all(9))["relations"]) == 60 * 59


def test_a_pair_that_two_windows_hold_is_answered_once():
    answer = answer_from_labels(task_for(crowded(20), max_length=16), crowded(20), linking_all(9))
    ends = [(each["head"], each["tail"]) for each in answer["relations"]]
    assert len(set(ends)) == len(ends) and {(at, at + 1) for at in range(19)} < set(ends) and (0, 19) not in ends
    assert len(answer["notices"]) == 1


def test_copies_keep_each_relation_between_the_entities_that_took_its_ends_places():
    other = NerExample("a19 visit bank", (Span(0, 3, "name"), Span(10, 14, "city")))
    outer, inner = Span(0, 9, "name"), Span(0, 4, "city")
    nested = NerExample("oslo labs", (inner, outer), relations=(Relation(outer, inner, "in"),))
    copies = labelled_copies(task_for(VISIT).featurizer, [VISIT, other, nested], 30, seed=0, rates=SwapRates())
    assert len({each.text for each in copies[:30]}) > 10
    assert all(each.relations == (Relation(*each.spans[:2], "visits"),) for each in copies[:30])
    assert all(replace(each, spans=nested.spans) == nested for each in copies[60:])


def test_platt_scaling_is_a_logistic_regression_on_the_log_odds():
    random = np.random.default_rng(0)
    logits = random.normal(4, 4, 5000)
    right = random.random(5000) < sigmoid(0.3 * logits - 1)
    theirs = LogisticRegression(C=1e9).fit(logits[:, None], right)
    ours = Platt.fit(list(zip(sigmoid(logits), right, strict=True)))
    assert [ours.applied(each) for each in sigmoid(logits)] == pytest.approx(
        theirs.predict_proba(logits[:, None])[:, 1], abs=0.005
    )


@pytest.mark.parametrize("items", [[], [(1.0, True)] * 30, [(0.9, False)] * 30, [(0.9, False), (0.1, True)] * 30])
def test_platt_scaling_keeps_the_order_and_never_gives_certainty(items):
    scores = list(map(Platt.fit(items).applied, (0, 0.2, 0.9, 0.999, 1)))
    assert 0 < scores[0] < scores[1] < scores[2] < scores[3] < scores[4] < 1


def test_a_full_stop_is_marked_where_it_is_attached_and_some_copies_attach_it():
    featurizer = task_for(VISIT, spelling=True, marks_stops=True).featurizer
    (row,) = featurizer.encode([NerExample("oslo. lima . 1.. Oslo")])[0].rows
    assert row["spelling"][row["unit_mask"]].tolist() == [0, 3, 0, 0, 0, 3, 0, 1]
    tokenized = NerExample("oslo . lima", (Span(0, 4, "city"), Span(7, 11, "name")))
    copies = labelled_copies(featurizer, [tokenized], 50, 0, SwapRates(0, 0, 0, attached=0.5))
    assert {(each.text, each.spans[1].start) for each in copies} == {("oslo . lima", 7), ("oslo. lima", 6)}
