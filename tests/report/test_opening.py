"""What the report says in words: its opening lines, why the model erred, and how far to trust the suspects."""

import json

import numpy as np
import pytest

from tests.tasks.builders import table_task
from trainers import Predictor
from trainers.data.examples import Origin
from trainers.engine.evaluation import Evaluation
from trainers.report.explanations import with_explanations
from trainers.report.opening import opening_lines
from trainers.report.review import review_of_split
from trainers.report.suspects import likely_model_errors
from trainers.tasks.scoring import Outcome, all_scores
from trainers.tasks.targets.classes import Classes
from trainers.tasks.targets.target import Suspect

CONFUSED = {"aa": 200, "bb": 60, "ba": 10, "bc": 30, "cc": 200, "da": 1}  # gold and found


def lines(counts, suspects=None, export=None, **more_scores):
    outcomes = [Outcome({(found,): 0.9}, {(gold,)}) for (gold, found), count in counts.items() for _ in range(count)]
    scores = all_scores(table_task(Classes(list("abcd"))), outcomes) | more_scores
    confusion = review_of_split(Evaluation(scores, outcomes, lambda at: (Origin(), "")))["confusion"]
    return opening_lines("dev", scores, [confusion], suspects or {}, export)


def test_the_opening_has_the_score_the_baseline_and_the_weakest_class_that_has_enough_examples():
    good, weakest, _ = lines(CONFUSED).values()
    assert good.startswith("On the 501 examples in dev, the model is right 91.8% of the time (likely 89.")
    assert good.endswith("Always answering 'a' gives 39.9%.")
    assert weakest.startswith("'b': it finds 60 of 100, and is right 100% ") and weakest.endswith("examples is 'c'.")


@pytest.mark.parametrize(
    ("counts", "facts", "advice"),
    [
        (CONFUSED, {"likely_leaks": {"refund": 1.0}}, "the column 'refund'"),
        (CONFUSED, {"model_labelled": {"examples": 501}}, "Have people label"),
        ({"aa": 300, "ba": 100}, {}, "Do not deploy"),
        ({"aa": 9, "bb": 8, "ba": 2}, {}, "too few"),
        ({"aa": 200, "bb": 200}, {}, "and then deploy"),
        (CONFUSED, {"positive_class": "b"}, "choose a --cost"),
        (CONFUSED, {"suspects": {"count": 41, "model_errors": 5}}, "Labels to check"),
        (CONFUSED, {"suspects": {"count": 41, "model_errors": 35}}, "run the command export"),
        (CONFUSED, {"export": {}}, "--target-precision"),
    ],
)
def test_the_advice_fits_the_run(counts, facts, advice):
    assert advice in lines(counts, **facts)["Next"]


@pytest.mark.parametrize("noise", [0, 0.03, 0.15])
def test_the_number_of_the_models_own_errors_is_a_useful_lower_bound(noise):
    random, count = np.random.default_rng(0), 5000
    probabilities = random.dirichlet([0.15] * 4, count)
    true = (probabilities.cumsum(axis=1) < random.random((count, 1))).sum(axis=1)
    given = np.where(random.random(count) < noise, (true + random.integers(1, 4, count)) % 4, true)
    found, scores = probabilities.argmax(axis=1), probabilities.max(axis=1)
    suspects = [Suspect("", "", 1, "", score) for score in scores[found != given]]
    own_errors = ((found != given) & (found != true)).sum()
    assert 0.5 * own_errors < likely_model_errors(suspects, np.median(scores[found == given])) <= own_errors


@pytest.mark.slow
def test_only_a_mistake_that_the_export_repeats_is_explained(run_of):
    run, text = run_of("text"), "a b c g d"
    (answer,) = Predictor.load(run).explain([text])
    given, other, gold = sorted(answer["scores"], key=answer["scores"].get, reverse=True)
    example = json.loads((run / "examples.json").read_bytes())["examples"][0] | {"text": text}
    mistakes = [{"text": text, "example": example, "gold": [[gold]], "found": [[each]]} for each in (other, given)]
    unrepeated, repeated = with_explanations(mistakes, run / "export")
    assert (unrepeated["now"], "why" in unrepeated) == ([given], False)
    assert repeated["why"] == {"label": given, "parts": answer["explanation"]}
