import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

from recipes import TabularClassifier, TextClassifier
from tests.labelled import blob_rows, topic_rows
from trainers import InputError, Predictor, RunError

# Neither applies: it takes no array API's arrays, and has no decision_function.
INAPPLICABLE = ("check_array_api_input", "check_classifiers_multilabel_output_format_decision_function")
# As in scikit-learn's own forests, a weight of 2 is not the same as a repeated row, since rows are drawn at random.
LEFT_OUT = (*INAPPLICABLE, "check_sample_weight_equivalence_on_dense_data")
CHECKS = [each for _, each in estimator_checks_generator(TabularClassifier()) if each.func.__name__ not in LEFT_OUT]


@pytest.mark.slow
@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.func.__name__)
def test_scikit_learns_checks(check):
    check(TabularClassifier(epochs=8))


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"epochs": 8}], ids=["trees", "network"])
def test_sample_weights_decide_between_rows_that_disagree_and_a_class_without_weight_is_never_given(settings):
    X, y = np.random.default_rng(0).integers(3, size=(600, 2)), np.tile(["a", "b", "c"], 200)
    model = TabularClassifier(**settings).fit(X, y, groups=np.arange(600) // 3, sample_weight=np.tile([1, 9, 0], 200))
    assert model.predict_proba(X).mean(axis=0) == pytest.approx([0.1, 0.9, 0], abs=0.05)
    with pytest.raises(ValueError, match="'-1' in the column 'sample_weight' is no weight"):
        model.fit(X, y, sample_weight=np.tile([1, 1, -1], 200))


@pytest.mark.slow
def test_a_data_frame_is_fitted_in_silence_and_saved_as_a_checked_export(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(blob_rows(300))
    labels = frame.pop("label").map({"a": 10, "b": 2, "c": -1})
    frame["label"] = pd.Categorical(["red", None, "blue", "red"] * 75)  # a feature, whatever its name
    frame["day"] = pd.date_range("2024-01-01", periods=300)
    frame.loc[::7, "x"] = np.nan
    model = TabularClassifier(epochs=10).fit(frame, labels)
    probabilities = model.predict_proba(frame)
    assert (model.classes_.tolist(), model.predict(frame).dtype) == ([-1, 2, 10], labels.dtype)
    assert model.score(frame, labels) > 0.9
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(frame), probabilities)
    assert list(tmp_path.iterdir()) == []

    predictor = Predictor.load(model.save("model", ["int8"], target_precision=0.7))
    assert capfd.readouterr() == ("", "")
    answers = predictor.predict(frame)
    np.testing.assert_allclose(
        [[each["scores"][name] for name in ("-1", "2", "10")] for each in answers], probabilities, atol=1e-5
    )
    assert "abstain" in answers[0]
    model.set_params(seed=1).fit(frame, labels).save("model")
    assert Predictor.load("model").predict(frame)[0]["score"] == pytest.approx(
        model.predict_proba(frame)[0].max(), abs=1e-5
    )
    with pytest.raises(RunError, match=r"0\.99 is out of reach"):
        model.save("model", target_precision=0.99)
    with pytest.raises(InputError, match="neither an empty folder nor an export"):
        model.save(tmp_path)


def test_it_is_a_step_of_a_pipeline():
    frame = pd.DataFrame(blob_rows(150))
    labels = frame.pop("label").map({"a": "N/A", "b": "yes", "c": "Yes "})  # no file's reader may have a say in these
    assert (
        cross_val_score(make_pipeline(StandardScaler(), TabularClassifier(epochs=15)), frame, labels, cv=2).min() > 0.85
    )


@pytest.mark.slow
def test_settings_are_searched_over_for_texts(tiny_bert, tmp_path, capfd):
    frame = pd.DataFrame(topic_rows(12))
    model = TextClassifier(model=tiny_bert, epochs=10, dev_fraction=0, few_shot="no", batch_size=8)
    search = GridSearchCV(model, {"optimizer": ["none", "adamw"]}, cv=2, error_score="raise").fit(
        frame["text"], frame["label"]
    )
    assert search.best_params_ == {"optimizer": "adamw"}
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    texts = frame["text"].tolist()
    assert [each["label"] for each in Predictor.load(best.save(tmp_path)).predict(texts)] == best.predict(
        frame[["text"]]
    ).tolist()
    assert clone(best).get_params() == best.get_params()
    assert capfd.readouterr() == ("", "")


def test_texts_may_be_few_in_pairs_or_have_several_labels(tiny_bert):
    frame = pd.DataFrame(topic_rows(6))
    is_oslo = frame["label"] == "oslo_visit"
    model = TextClassifier(model=tiny_bert, epochs=1)
    assert model.fit(frame["text"], is_oslo).predict(["a b c d e f", "m n o p q r"]).tolist() == [True, False]
    assert model.fit([(text, "a") for text in frame["text"]], is_oslo).predict_proba([("a", "b")]).shape == (1, 2)
    assert model.fit(frame["text"], np.stack([is_oslo, ~is_oslo, is_oslo], axis=1)).predict(["a"]).shape == (1, 3)
    with pytest.raises(InputError, match="must be a string"):
        model.predict([None])
    with pytest.raises(TypeError, match="epoch"):
        TextClassifier(epoch=1)


@pytest.mark.slow
def test_a_column_of_pandas_categories_is_read_as_categories_whatever_its_name():
    random = np.random.default_rng(0)
    codes, label_of = random.integers(200, size=3000), random.integers(2, size=200)
    frame = pd.DataFrame({"product_id": pd.Categorical(codes), "x": random.random(3000)})
    model = TabularClassifier(epochs=8).fit(frame[:2500], label_of[codes[:2500]])
    assert model.score(frame[2500:], label_of[codes[2500:]]) > 0.98
    with pytest.warns(UserWarning, match=r"Unknown categories in 'product_id' \('999'\): 1"):
        model.predict(pd.DataFrame({"product_id": [999], "x": [0.5]}))


def test_groups_stay_on_one_side_whether_they_are_given_or_found():
    frame = pd.DataFrame(blob_rows(300))
    labels, groups = frame.pop("label"), np.arange(300) // 6
    model = TabularClassifier(epochs=1, dev_fraction=0.2)

    def sides():
        kept = model.model_.examples
        return ({groups[each.origin.line - 1] for each in side} for side in (kept.references, kept.examples))

    model.fit(frame, labels, groups=groups)
    train, dev = sides()
    assert (len(train), len(dev)) == (40, 10)
    with pytest.warns(UserWarning, match="'customer_id' holds ids that repeat"):
        model.fit(frame.assign(customer_id=groups), labels)
    assert tuple(sides()) == (train, dev)


def test_two_labels_can_be_scored_by_their_roc_auc():
    frame = pd.DataFrame(blob_rows(150)).drop(columns="label")
    scores = cross_val_score(
        TabularClassifier(epochs=15, dev_fraction=0),
        frame,
        (frame[["x", "y"]] > 1).astype(int),
        scoring="roc_auc",
        cv=2,
    )
    assert scores.min() > 0.9


def test_a_table_of_pairs_must_keep_the_order_of_its_columns(tiny_bert):
    frame = pd.DataFrame(topic_rows(4)).assign(answer="a b")
    model = TextClassifier(model=tiny_bert, epochs=1).fit(frame[["text", "answer"]], frame["label"])
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["answer", "text"]])
    with pytest.raises(ValueError, match="--batch-size must be at least 1"):
        model.set_params(batch_size=0).fit(frame["text"], frame["label"])
