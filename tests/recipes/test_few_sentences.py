"""NER from few sentences: what the run chooses, the head's first weights, and the calibrated scores."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import recipes
from tests.export.web.support import WebModel
from tests.recipes.test_intents import requests
from tests.support import best_bytes, best_weights, close_to, dying_after, manifest
from tests.tasks.builders import entity_task
from trainers import Predictor
from trainers.data.examples import Dataset, NerExample, Span
from trainers.engine.augmentation import labelled_copies
from trainers.export.web.export import write_web
from trainers.models.heads.tagging import TaggingHead
from trainers.tasks.targets.tags import Tags
from trainers.workflows.entity_plan import is_few_shot


def sentences(count, seed):
    """A third of the entities have the other type, so no model can be sure of one."""
    random, other = np.random.default_rng(seed), {"city": "name", "name": "city"}
    return [
        {
            "text": row["text"],
            "spans": [[*ends, other[kind] if random.random() < 1 / 3 else kind] for *ends, kind in row["slots"]],
        }
        for row in requests(count, seed)
    ]


@pytest.fixture(scope="module")
def settings(tiny_bert):
    data = {"train": sentences(90, 0), "test": sentences(400, 1)}
    return {**data, "model": tiny_bert, "lr": 1e-2, "precision": "fp32", "backend": "torch"}


@pytest.fixture(scope="module")
def run(settings, tmp_path_factory):
    return recipes.ner.run({**settings, "output_dir": tmp_path_factory.mktemp("few")})


@pytest.mark.parametrize(
    ("count", "length", "flags", "expected"),
    [
        (500, 200, {}, True),
        (501, 10, {}, False),
        (100, 1001, {}, False),
        (100, 10, {"epochs": 3}, False),
        (100, 10, {"teacher": "run"}, False),
        (100, 10, {"init_from": "run"}, False),
        (900, 10, {"epochs": 3, "few_shot": "yes"}, True),
        (100, 10, {"few_shot": "no"}, False),
    ],
)
def test_when_a_run_is_few_shot(count, length, flags, expected):
    train = Dataset("train", "", [NerExample("a" * length)] * count)
    assert is_few_shot(recipes.ner.Config.of({"train": "a.conll", **flags}), train) == expected


def test_copies_differ_only_in_their_mentions():
    examples = [
        NerExample(f"{at} visit {name} k", (Span(8, 8 + len(name), "city"),)) for at, name in enumerate(["oslo", "a b"])
    ]
    copies = labelled_copies(entity_task(Tags(["city"])).featurizer, examples, 40, 0, recipes.ner.Config().swap_rates())
    assert {each.text for each in copies} == {f"{at} visit {name} k" for at in (0, 1) for name in ("oslo", "a b")}
    assert {each.text[start:end] for each in copies for start, end, _ in each.spans} == {"oslo", "a b"}


def test_the_first_weights_are_those_of_a_discriminant_analysis_without_covariances():
    random = np.random.default_rng(0)
    of_type, of_prefix = random.normal(size=(2, 3, 6))
    tags = np.arange(5).repeat(4000)
    noise = random.normal(size=(len(tags), 6)) @ random.normal(size=(6, 6))
    vectors = 3 + of_type[(tags + 1) // 2] + of_prefix[np.array([0, 1, 2, 1, 2])[tags]] + noise
    weights = TaggingHead(2, crf=True).from_type_means(vectors, tags)
    ours = vectors @ weights["head.weight"].T + weights["head.bias"]
    theirs = LinearDiscriminantAnalysis("lsqr", shrinkage=1.0).fit(vectors, tags).decision_function(vectors)
    assert np.corrcoef((ours - ours[:, :1]).ravel(), (theirs - theirs[:, :1]).ravel())[0, 1] > 0.995


@pytest.mark.slow
def test_every_sentence_is_learnt_from_and_the_folds_calibrate_the_scores(run):
    assert (run.metrics.train.examples, run.metrics.dev.examples, run.config.batch_size) == (90, 90, 8)
    assert manifest(run.output_dir)["preprocessing"]["min_score"] == pytest.approx(run.metrics.dev.f1 / 2, abs=0.05)
    test = sentences(400, 1)
    answers = Predictor.load(run.output_dir).predict([row["text"] for row in test])
    scores, right = np.transpose(
        [
            (each["score"], [each["start"], each["end"], each["label"]] in row["spans"])
            for row, answer in zip(test, answers, strict=True)
            for each in answer["entities"]
        ]
    )
    assert 0.4 < right.mean() < 0.75 and scores.mean() == pytest.approx(right.mean(), abs=0.08)


@pytest.mark.slow
def test_the_browser_gives_the_calibrated_scores(run, page, tmp_path):
    texts = [row["text"] for row in sentences(60, 2)]
    write_web(run.output_dir / "export", manifest(run.output_dir), "fp32", tmp_path)
    assert WebModel(page, tmp_path).predict(texts) == close_to(Predictor.load(run.output_dir).predict(texts), 1e-4)


@pytest.mark.slow
def test_an_interrupted_run_ends_with_the_same_weights_and_calibration(settings, run, tmp_path):
    again = {**settings, "output_dir": tmp_path, "resume": True, "save_steps": 7}
    with dying_after(17):
        recipes.ner.run(again)
    assert recipes.ner.run(again).metrics.test == run.metrics.test
    assert best_bytes(tmp_path) == best_bytes(run.output_dir)


@pytest.mark.slow
def test_mindspore_starts_the_head_alike(settings, tmp_path):
    still = {"few_shot": "yes", "optimizer": "none", "max_steps": 1, "dev_fraction": 0, "test": None, "layers": 1}
    for backend in ("torch", "mindspore"):
        recipes.ner.run({**settings, **still, "backend": backend, "export": "none", "output_dir": tmp_path / backend})
    torch, mindspore = (best_weights(tmp_path / backend)["head.weight"] for backend in ("torch", "mindspore"))
    np.testing.assert_allclose(mindspore, torch, atol=1e-3 * abs(torch).max())
