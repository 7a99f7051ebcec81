"""--cost: the answers against the rule written out, and the run's scores against those answers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

import recipes
from tests.export.web.support import WebModel
from tests.labelled import write_csv
from tests.support import best_bytes, cli, close_to, manifest, succeed
from trainers import InputError, Predictor
from trainers.config.run import CostConfig

LOW, HIGH = "<=50K", "constructor"  # an equals sign, and a name that every object of JavaScript has
QUICK = {"epochs": 3, "backend": "torch"}


def people(count, seed):
    random = np.random.default_rng(seed)
    points = random.normal(size=(count, 2)).round(3)
    is_low = points.sum(axis=1) + random.normal(size=count) > 1.2
    return [
        {"x": x, "y": y, "label": LOW if low else HIGH} for (x, y), low in zip(points.tolist(), is_low, strict=True)
    ]


TRAIN, TEST = people(600, 0), people(400, 1)


def train(folder, **settings):
    settings = {"train": TRAIN, "test": TEST + TRAIN[:20], "folds": 2, **QUICK, **settings}
    return recipes.tabular.run({**settings, "output_dir": folder}).output_dir


def saved(run, name="metrics"):
    return {key: each for key, each in json.loads((run / f"{name}.json").read_bytes()).items() if key != "train"}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return train(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def costly(tmp_path_factory):
    return train(tmp_path_factory.mktemp("costly"), cost={LOW: 5}, export="web")


@pytest.fixture
def run(plain, tmp_path):
    return shutil.copytree(plain, tmp_path / "run")


@pytest.mark.parametrize(
    "words", [["5"], ["=5"], ["a=0"], ["a=-1"], ["a=nan"], ["a=inf"], ["none", "a=2"], ["a=1", "a=2"]]
)
def test_what_is_no_cost_is_refused(words):
    with pytest.raises(InputError, match="--cost"):
        CostConfig(cost=words)


@pytest.mark.slow
def test_costs_move_the_label_and_nothing_that_training_makes(plain, costly, page):
    before, after = (Predictor.load(run).predict(TEST) for run in (plain, costly))
    assert [each["scores"] for each in after] == [each["scores"] for each in before]
    assert [each["label"] for each in after] == [LOW if each["scores"][LOW] > 1 / 6 else HIGH for each in before]
    assert all(each["score"] == each["scores"][each["label"]] for each in after) and after != before
    assert best_bytes(costly) == best_bytes(plain)
    assert (costly / "suspects.csv").read_bytes() == (plain / "suspects.csv").read_bytes()
    assert WebModel(page, costly / "export" / "web").predict(TEST) == close_to(after, 1e-4)


@pytest.mark.slow
def test_the_scores_and_the_report_are_those_of_the_deployed_answers(plain, costly, page):
    def cells(run):
        found = [each["label"] for each in Predictor.load(run).predict(TEST)]
        return confusion_matrix([row["label"] for row in TEST], found, labels=[HIGH, LOW]).ravel()

    scores, prices = saved(costly)["test"]["without_overlap"], [0, 1, 5, 0]
    assert scores["accuracy"] == cells(costly)[[0, 3]].sum() / len(TEST)
    assert scores["cost"]["total"] == cells(costly) @ prices < cells(plain) @ prices == scores["cost"]["plain_total"]
    assert (scores["cost"]["baseline_label"], scores["cost"]["baseline_total"]) == (LOW, cells(plain)[:2].sum())
    ranks = [each["scores"][LOW] for each in Predictor.load(plain).predict(TEST)]
    assert scores["roc_auc"] == pytest.approx(roc_auc_score([row["label"] == LOW for row in TEST], ranks), abs=1e-4)
    assert Predictor.load(costly).evaluate(TEST)["cost"] == scores["cost"]

    page.goto((costly / "report.html").as_uri())
    assert f"Its mistakes cost {scores['cost']['total']:g}, against" in page.locator(".opening").inner_text()
    _, *rows = page.locator(".thresholds").evaluate("t => [...t.rows].map(r => [...r.cells].map(c => +c.innerText))")
    ((misses, false_alarms),) = (row[-2:] for row in rows if row[0] == 5)
    assert 5 * misses + false_alarms == pytest.approx(saved(costly)["cv"]["cost"]["total"])
    assert page.locator(".why .for").count() and not page.locator(".caution").count()


@pytest.mark.slow
def test_export_sets_keeps_and_removes_costs(plain, costly, run):
    assert "against" in cli("export", run, "--cost", f"{LOW}=5").out
    succeed("export", run, "--formats", "fp16", "--max-metric-drop", 0.1)
    assert Predictor.load(run).predict(TEST) == Predictor.load(costly).predict(TEST)
    assert (saved(run), saved(run, "review")["splits"]) == (saved(costly), saved(costly, "review")["splits"])
    succeed("export", run, "--cost", "none")
    assert Predictor.load(run).predict(TEST) == Predictor.load(plain).predict(TEST)
    assert saved(run) == saved(plain) and saved(run, "review") == close_to(saved(plain, "review"), 1e-6)


@pytest.mark.slow
def test_the_threshold_for_abstaining_is_fitted_again_on_the_new_answers(run):
    succeed("export", run, "--target-precision", 0.75)
    assert manifest(run)["abstention"]["coverage"] > 0.95
    succeed("export", run, "--cost", f"{LOW}=20")
    scores = Predictor.load(run).evaluate(people(2000, 2))
    assert scores["accuracy"] < 0.7 and scores["abstention"]["precision"] > 0.75


@pytest.mark.slow
def test_a_resume_and_a_later_model_keep_the_costs(run, tmp_path):
    succeed("export", run, "--cost", f"{LOW}=2.5")
    scores = saved(run)
    assert saved(train(run, resume=True)) == scores
    later = train(tmp_path / "later", init_from=run, folds=None, train=people(300, 3))
    assert manifest(later)["preprocessing"]["costs"] == manifest(run)["preprocessing"]["costs"] == {LOW: 2.5}
    assert "costs" not in manifest(train(run, resume=True, cost="none"))["preprocessing"]
    assert "cost" not in saved(run)["test"]


@pytest.mark.slow
def test_costs_that_cannot_hold_are_refused_before_any_work(run, run_of, tmp_path):
    command = ["tabular", "--train", write_csv(tmp_path / "rows.csv", TRAIN), "--output-dir", tmp_path / "new"]
    succeed("export", run, "--formats", "paddlejs")
    before = manifest(run)
    for words, message in [
        ([*command, "--cost", "rich=2"], "'rich', which is not a class"),
        ([*command, "--backend", "torch", "--cost", f"{LOW}=2", "--export", "paddlejs"], "paddlejs cannot hold --cost"),
        (["export", run, "--cost", f"{LOW}=2"], "paddlejs cannot hold --cost"),
        (["export", run_of("ner"), "--cost", "PER=2"], "--cost is for classes"),
    ]:
        refused = cli(*words)
        assert refused.status == 2 and message in refused.err
    assert manifest(run) == before and not (tmp_path / "new").exists()


@pytest.mark.slow
def test_one_of_several_labels_gets_the_threshold_of_its_cost(run_of, tmp_path):
    run = shutil.copytree(run_of("several"), tmp_path / "run")
    before, fitted = saved(run), manifest(run)["preprocessing"]["thresholds"]
    succeed("export", run, "--cost", "x=99", "--target-precision", 0)
    assert manifest(run)["preprocessing"]["thresholds"] == {**fitted, "x": 0.01}
    old, new = before["dev"]["per_class"], saved(run)["dev"]["per_class"]
    assert new["y"] == old["y"] and new["x"]["recall"] == 1 and new["x"]["precision"] < old["x"]["precision"]
    wrong = sum(each["examples"] * each["recall"] * (1 / each["precision"] - 1) for each in new.values())
    missed = new["y"]["examples"] * (1 - new["y"]["recall"])
    assert saved(run)["dev"]["cost"]["total"] == pytest.approx(wrong + missed)
    succeed("export", run, "--cost", "none")
    assert saved(run) == before


@pytest.mark.slow
def test_an_intent_takes_a_cost_and_the_slots_stay(run_of, tmp_path):
    run = shutil.copytree(run_of("intents"), tmp_path / "run")
    before, intent = saved(run)["dev"], manifest(run)["labels"][0]
    succeed("export", run, "--cost", f"{intent}=1e9")
    after = saved(run)["dev"]
    assert after["per_type"] == before["per_type"]
    assert [label for label, each in after["per_class"].items() if each["recall"]] == [intent]
    assert Predictor.load(run).predict(["play some jazz in Oslo"])[0]["label"] == intent


@pytest.mark.slow
def test_a_released_run_takes_costs_and_says_that_its_scores_lack_them(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "released/format-2/tabular", tmp_path / "run")
    label = manifest(run)["labels"][0]
    assert "evaluate RUN" in succeed("export", run, "--cost", f"{label}=3")
    assert manifest(run)["preprocessing"]["costs"] == {label: 3}
    assert "The export has costs" in (run / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_an_estimator_takes_a_dict_by_its_own_classes(tmp_path):
    X, y = np.array([[row["x"], row["y"]] for row in TRAIN]), np.array([row["label"] == LOW for row in TRAIN])
    model = recipes.TabularClassifier(cost={True: 5}, **QUICK).fit(X, y)
    found = model.predict(X)
    assert (found == (model.predict_proba(X)[:, 1] > 1 / 6)).all()
    answers = Predictor.load(model.save(tmp_path / "export")).predict(X.tolist())
    assert [each["label"].lower() for each in answers] == [str(each).lower() for each in found]
