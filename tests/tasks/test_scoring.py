"""The scores of a task with two targets, against scikit-learn and seqeval."""

import numpy as np
import pytest
from scipy.stats import binomtest
from seqeval.metrics import classification_report
from seqeval.scheme import IOB2
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

from tests.tasks.builders import entity_task, table_task
from trainers.models.heads import bio
from trainers.tasks.scoring import Outcome, Scorer, all_scores, score_of
from trainers.tasks.targets.classes import Classes
from trainers.tasks.targets.tags import Tags
from trainers.workflows.paired_test import PairedTest

TYPES = ["city", "time"]


def drawn(classes, count=80, seed=0):
    """Return the gold and the found classes, and the gold and the found paths of tags."""
    random = np.random.default_rng(seed)
    gold, logits = random.choice(classes, count), random.normal(size=(count, 6, 5))
    found = np.where(random.random(count) < 0.7, gold, random.choice(classes, count))
    noisy = logits + 0.3 * random.normal(size=logits.shape)
    paths = [bio.constraints(2).decode(each, np.ones((count, 6)))[0] for each in (logits, noisy)]
    return gold.tolist(), found.tolist(), *paths


def items(label, path):
    return {(label,), *((first, stop, TYPES[kind]) for first, stop, kind in bio.entities(path))}


def outcomes(gold, found, gold_paths, found_paths):
    pairs = zip(map(items, found, found_paths), map(items, gold, gold_paths), strict=True)
    return [Outcome(dict.fromkeys(ours, 0.9), theirs) for ours, theirs in pairs]


@pytest.mark.parametrize("classes", [["book", "play"], ["book", "city", "time"]], ids=["own names", "shared names"])
def test_each_target_has_its_own_scores_and_a_sentence_is_right_if_both_are(classes):
    task, (gold, found, *paths) = entity_task(Classes(classes), Tags(TYPES)), drawn(classes)
    ours = all_scores(task, outcomes(gold, found, *paths))

    assert ours["accuracy"] == pytest.approx(accuracy_score(gold, found))
    assert ours["macro_f1"] == pytest.approx(f1_score(gold, found, average="macro"))
    by_class = np.transpose(precision_recall_fscore_support(gold, found))
    np.testing.assert_allclose([list(each.values()) for each in ours["per_class"].values()], by_class)

    tags = (np.array(bio.names(TYPES))[each].tolist() for each in paths)
    theirs = classification_report(*tags, mode="strict", scheme=IOB2, output_dict=True)
    assert list(ours["per_type"]) == TYPES
    for name, scores in {"micro avg": ours, **ours["per_type"]}.items():
        actual = [scores[key] for key in ("precision", "recall", "f1", "entities")]
        assert actual == pytest.approx([theirs[name][key] for key in ("precision", "recall", "f1-score", "support")])

    right = int(((np.array(gold) == found) & np.equal(*paths).all(axis=1)).sum())
    assert 0 < ours["sentence_accuracy"] == right / 80 < min(ours["accuracy"], ours["f1"])
    exact = binomtest(right, 80).proportion_ci()
    assert ours["intervals"]["sentence_accuracy"] == pytest.approx(list(exact), abs=0.02)
    assert score_of(task, outcomes(gold, found, *paths)) == ours["sentence_accuracy"]


def test_an_unseen_label_is_a_miss_of_its_own_target_alone():
    task = entity_task(Classes(["book"]), Tags(["city"]))
    right = Outcome({("book",): 1, (0, 1, "city"): 1}, {("book",), (0, 1, "city")})
    scores = all_scores(task, [right, right._replace(gold={("city",), (0, 1, "city"), (2, 3, "book")})])
    assert [scores[name] for name in ("accuracy", "precision", "recall", "sentence_accuracy")] == [0.5, 1, 2 / 3, 0.5]
    assert (scores["per_class"]["city"]["recall"], scores["per_type"]["city"]["recall"]) == (0, 1)


def test_the_counts_of_two_halves_add_up_and_repeats_count_as_copies():
    task, every = entity_task(Classes(TYPES), Tags(TYPES)), outcomes(*drawn(TYPES))
    scorer = Scorer(task, [])
    first, second, whole = (scorer.tally(each) for each in (every[:30], every[30:], every))
    np.testing.assert_array_equal(first.counts() + second.counts(), whole.counts())
    np.testing.assert_array_equal(whole.counts(2 * (np.arange(80) < 30)), 2 * first.counts())


def test_one_target_has_no_sentence_accuracy():
    assert "sentence_accuracy" not in all_scores(table_task(Classes(["a"])), [Outcome({("a",): 1}, {("a",)})])


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (1, 0), (5, 0), (6, 2), (4, 4), (30, 15)])
def test_the_p_value_of_two_sentence_accuracies_is_mcnemars_exact_one(wins, losses):
    gold = {("a",), (0, 1, "city")}
    right, wrong_class, no_slot = (
        Outcome(dict.fromkeys(each, 0.9), gold) for each in (gold, {("b",), (0, 1, "city")}, {("a",)})
    )
    first = [right] * wins + [no_slot] * losses + [right, no_slot] * 10
    second = [wrong_class] * wins + [right] * losses + [right, no_slot] * 10
    exact = binomtest(wins, wins + losses).pvalue if wins else 1
    task = entity_task(Classes(["a", "b"]), Tags(["city"]))
    assert PairedTest(task, first, second).p_value() == pytest.approx(exact, abs=0.01)
