"""The tests behind `compare`, on answers whose differences are known."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import f1_score

from tests.tasks.builders import entity_task, table_task
from trainers.tasks.scoring import Outcome, score_of
from trainers.tasks.targets.classes import Classes
from trainers.tasks.targets.tags import Tags
from trainers.workflows import paired_test
from trainers.workflows.compare_answers import differences, losses
from trainers.workflows.paired_test import PairedTest

LABELS = [f"c{at:02}" for at in range(15)]


def outcomes(gold, found):
    return [Outcome({(answer,): 1}, {(label,)}) for label, answer in zip(gold, found, strict=True)]


def noisy(gold, accuracy, random, labels=LABELS):
    return np.where(random.random(len(gold)) < accuracy, gold, random.choice(labels, len(gold)))


def gate(gold, old, new, old_labels=LABELS, max_drop=0.01):
    tasks, now = [table_task(Classes(each)) for each in (old_labels, LABELS)], outcomes(gold, new)
    tested = differences(*tasks, outcomes(gold, old), now, np.arange(len(gold)))
    tested |= {"metric": "accuracy", "score": score_of(tasks[1], now)}
    return tested, losses(tested, max_drop)


def test_the_examples_of_a_group_count_as_one():
    gold, new = ["a"] * 60, ["b"] * 40 + ["a"] * 20
    sides = table_task(Classes(["a", "b"])), outcomes(gold, gold), outcomes(gold, new)
    assert PairedTest(*sides).p_value() < 0.001
    assert PairedTest(*sides, np.arange(60) // 10).p_value() == binomtest(0, 4).pvalue


def test_the_p_values_of_labels_are_those_of_max_t_over_every_swap():
    gold, old, new = (np.array(list(each)) for each in ("aaaaabbbcc", "aaaaabcbca", "bbcbabbbac"))
    changes = np.array(
        [
            f1_score(gold, np.where(swap, old, new), average=None)
            - f1_score(gold, np.where(swap, new, old), average=None)
            for swap in product(*([False, True] if differs else [False] for differs in old != new))
        ]
    )
    sizes = (np.abs(changes) / changes.std(axis=0)).round(6)
    test = PairedTest(table_task(Classes(list("abc"))), outcomes(gold, old), outcomes(gold, new))
    assert test.label_p_values() == pytest.approx([np.mean(sizes.max(axis=1) >= size) for size in sizes[0]])


def test_models_that_are_equally_good_seldom_fail_in_one_of_many_classes(monkeypatch):
    monkeypatch.setattr(paired_test, "_PERMUTATIONS", 300)
    random, gold = np.random.default_rng(0), np.repeat(LABELS, 30)
    failed = [bool(gate(gold, noisy(gold, 0.8, random), noisy(gold, 0.8, random))[1]) for _ in range(60)]
    assert sum(failed) <= 6


def test_the_loss_of_one_class_fails_although_the_accuracy_rises():
    random, gold = np.random.default_rng(0), np.repeat(LABELS, 20)
    old = np.where(gold == "c03", gold, noisy(gold, 0.8, random))
    new = np.where(gold == "c03", random.choice(LABELS[4:], len(gold)), gold)
    tested, reasons = gate(gold, old, new)
    assert tested["difference"] > 0.05
    assert [each.split(" falls")[0] for each in reasons] == ["The F1 of 'c03'"]
    expected = f1_score(gold, new, average=None) - f1_score(gold, old, average=None)
    assert {each["label"]: each["difference"] for each in tested["labels"]} == pytest.approx(
        dict(zip(LABELS, expected, strict=True))
    )
    assert not gate(gold, old, new, max_drop=1)[1]


def test_new_classes_do_not_hide_a_loss_in_the_shared_ones():
    gold, shared = np.repeat(LABELS, 20), LABELS[:13]
    old = np.where(np.isin(gold, shared), gold, "c00")
    new = np.where(np.isin(gold, shared) & (np.arange(300) % 20 == 0), "c14", gold)
    tested, reasons = gate(gold, old, new, shared)
    assert tested["difference"] == pytest.approx((40 - 13) / 300)
    assert (tested["shared"]["examples"], tested["shared"]["difference"]) == (260, pytest.approx(-0.05))
    assert [each.split(" falls")[0] for each in reasons] == ["Its accuracy on the shared labels"]
    assert [each["label"] for each in tested["labels"] if each["status"] == "new"] == ["c14", "c13"]


def test_a_sentence_with_a_new_type_of_entity_still_counts_for_the_shared_types():
    gold = {(0, 1, "city"), (2, 3, "time")}
    old, new = ([Outcome({item: 1}, gold)] * 10 for item in sorted(gold))
    tested = differences(entity_task(Tags(["city"])), entity_task(Tags(["city", "time"])), old, new, np.arange(10))
    assert (tested["difference"], tested["shared"]["difference"], tested["shared"]["significant"]) == (0, -1, True)
