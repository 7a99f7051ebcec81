"""Runs of the tabular recipe with trees."""

import json
import shutil
from random import Random

import numpy as np
import pandas as pd
import pytest

import recipes
from recipes import tabular
from tests.labelled import blob_rows
from tests.support import TABLE_SAMPLE, best_bytes, cli, manifest, python, succeed
from tests.tables import with_telling_gaps
from trainers import InputError, Predictor
from trainers.engine.trees import extra_trees
from trainers.tasks.featurizers.featurizer import rows_of
from trainers.workflows.table_learner import choose_learner

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def few_extra_trees(monkeypatch):
    monkeypatch.setattr(extra_trees, "MOST_TREES", 50)


def train(rows, folder, **settings):
    return recipes.tabular.run({"train": rows, "output_dir": folder, **settings})


def orders(count, seed=0):
    """Each label follows from another kind of column."""
    random = Random(seed)

    def order(at):
        month, verb = random.randint(1, 12), random.choice(["complains", "thanks", "asks"])
        city = random.choice(["Oslo", "Lima", "Kyiv", None])
        return {
            "day": f"2024-{month:02}-{random.randint(1, 28):02}",
            "note": f"the customer {verb} about order {at} again",
            "city": city,
            "size": None if at % 9 == 0 else random.gauss(0, 1),
            "label": ["summer"] * (5 < month < 9) + ["angry"] * (verb == "complains") + ["north"] * (city == "Oslo"),
        }

    return list(map(order, range(count)))


def test_the_default_run_scores_every_row_lists_suspects_and_imports_no_framework(tmp_path):
    code = "import recipes, sys; recipes.tabular.main(sys.argv[1:]); print({'torch', 'mindspore'} & {*sys.modules})"
    rows = pd.read_csv(TABLE_SAMPLE)
    rows.loc[10, "label"] = next(each for each in rows["label"] if each != rows["label"][10])
    rows.to_csv(tmp_path / "fruit.csv", index=False)
    output = python(
        "-c", code, "--train", tmp_path / "fruit.csv", "--output-dir", tmp_path / "run", env={"OMP_NUM_THREADS": "2"}
    )
    assert (output.stdout.splitlines()[-1], "LightGBM" in output.stdout + output.stderr) == ("set()", False)
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert (metrics["train"]["learner"], metrics["train"]["examples"], metrics["dev"]["examples"]) == (
        "trees",
        120,
        120,
    )
    assert pd.read_csv(tmp_path / "run" / "suspects.csv")["line"][0] == 12


def test_several_labels_are_learnt_from_dates_texts_and_categories(tmp_path):
    result = train(orders(400), tmp_path, test=orders(200, 1), text_columns="note")
    assert min(each["f1"] for each in result.metrics.test.per_class.values()) > 0.95
    assert Predictor.load(tmp_path).evaluate(orders(200, 1))["micro_f1"] == result.metrics.test.micro_f1


def test_the_sparse_features_are_those_of_the_graph_s_input(monkeypatch):
    monkeypatch.setattr("trainers.data.limits.CATEGORIES", 3)
    rows = [{**row, "shop": f"shop {at % 7}"} for at, row in enumerate(orders(60))]
    config = tabular.Config.of({"train": rows, "text_columns": "note"})
    splits = tabular.read(config)
    featurizer = tabular.TableFeaturizer.fit(splits.train, mark_missing=True)
    assert "shop" not in featurizer.category_hashes
    dense = featurizer.collate(rows_of(featurizer.encode(splits.train.examples)))["features"]
    np.testing.assert_array_equal(featurizer.sparse_features(splits.train.examples).toarray(), dense)


def test_a_missing_number_is_told_from_the_median_in_the_graph(tmp_path):
    train(with_telling_gaps(300), tmp_path, allow_leaks=True)
    answers = Predictor.load(tmp_path).predict([{"visits": each, "noise": 0} for each in (None, 2)])
    assert [each["label"] for each in answers] == ["gap", "full"]


def test_random_labels_score_as_chance_does(tmp_path):
    """With rounds and factors that were chosen on the scored rows, the mean was 0.556."""
    scores = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        rows = pd.DataFrame(random.normal(size=(200, 10))).add_prefix("x").assign(label=["a", "b"] * 100)
        scores.append(train(rows, tmp_path / str(seed), export="none").metrics.dev.accuracy)
    assert np.mean(scores) < 0.55


@pytest.mark.parametrize("settings", [{"dev": blob_rows(60, 1)}, {"folds": 2}, {"folds": 6}, {"dev_fraction": 0.3}])
def test_every_way_to_hold_out_gives_a_score_and_a_rule_to_abstain(settings, tmp_path):
    result = train(blob_rows(150), tmp_path, target_precision=0.7, **settings)
    assert (result.config.learner, result.metrics.dev.accuracy > 0.8, result.metrics.dev.overlap) == ("trees", True, 0)
    near, far = Predictor.load(tmp_path).predict([blob_rows(1)[0], {"x": 500, "y": -500, "z": 500}])
    assert (near["familiarity"] > far["familiarity"], far["abstain"]) == (True, True)


@pytest.mark.parametrize("labels", ["ab", "aab", "aaaaaaaab", "aaaaabbbbbc"])
def test_a_handful_of_rows_trains(labels, tmp_path):
    train([{"x": at + 0.5, "y": 1.5, "label": label} for at, label in enumerate(labels)], tmp_path)
    assert Predictor.load(tmp_path).labels == sorted(set(labels))


def test_balanced_weights_find_more_of_a_rare_class(tmp_path):
    random = np.random.default_rng(0)
    rows = [{"x": random.normal(1.0 * (at % 10 == 0)), "label": "ba"[at % 10 > 0]} for at in range(600)]
    runs = (train(rows, tmp_path / each, class_weights=each, export="none") for each in ("none", "balanced"))
    plain, balanced = (each.metrics.dev.per_class["b"]["recall"] for each in runs)
    assert balanced > plain + 0.3


@pytest.mark.parametrize("flags", [["--epochs", 30], ["--hidden-sizes", 8, "--backend", "torch"]])
def test_both_adds_a_network_to_the_one_graph(flags, tmp_path):
    random = np.random.default_rng(0)
    points = pd.DataFrame(random.normal(size=(300, 2)), columns=["x", "y"])
    points["label"] = np.where(
        abs(points["x"] + points["y"]) < 0.7, "in", "out"
    )  # slanted, which suits no other member
    points.to_csv(data := tmp_path / "points.csv", index=False)
    succeed("tabular", "--train", data, "--test", data, "--learner", "both", *flags, "--output-dir", tmp_path / "run")
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert metrics["train"]["members"]["network"]["weight"] > 0.2
    succeed("export", tmp_path / "run", "--target-precision", 0.9)
    assert Predictor.load(tmp_path / "run").evaluate(data)["accuracy"] == metrics["test"]["accuracy"]


@pytest.mark.parametrize(
    ("settings", "learner"),
    [
        *[(each, "trees") for each in ({}, {"device": "cpu"}, {"gpu_ids": "-1"}, {"export": "web"}, {"lr": None})],
        *[({"export": each}, "network") for each in ("fp16", "int8", "paddlejs")],
        *[(each, "network") for each in ({"optimizer": "adamw"}, {"backend": "torch"}, {"hidden-sizes": 0})],
        *[(each, "network") for each in ({"device": "ascend"}, {"teacher": "run"}, {"patience": 2})],
        ({"learner": "both", "epochs": 2}, "both"),
        ({"train": [{"x": at + 0.5, "label": f"class {at % 101}"} for at in range(505)]}, "network"),
    ],
)
def test_a_command_that_needs_the_network_gets_it(settings, learner):
    config = tabular.Config.of({"train": TABLE_SAMPLE, **settings})
    assert choose_learner(config, tabular.read(config).train) == learner


def test_what_trees_cannot_do_is_refused_with_the_way_out(run_of, tmp_path):
    assert "--epochs needs --learner network" in cli("tabular", "--learner", "trees", "--epochs", 2).err
    assert "--export int8 needs --learner network" in cli("tabular", "--learner", "both", "--export", "int8").err
    assert "train with --learner network" in cli("export", run_of("trees"), "--formats", "fp16").err
    assert "give it as --teacher" in cli("tabular", "--init-from", run_of("trees"), "--epochs", 2).err


def test_init_from_trees_needs_the_earlier_rows_and_scores_on_all(tmp_path):
    train(blob_rows(90), tmp_path / "first", target_precision=0.7)
    with pytest.raises(InputError, match="only 0 of the 90 rows"):
        train(blob_rows(60, 1), tmp_path / "second", init_from=tmp_path / "first")
    result = train(blob_rows(90) + blob_rows(60, 1), tmp_path / "second", init_from=tmp_path / "first")
    assert (result.metrics.dev.examples, manifest(tmp_path / "second")["abstention"]["target_precision"]) == (150, 0.7)


@pytest.mark.parametrize("lost", [["export", "examples.json", "suspects.csv"], ["export", "best", "metrics.json"]])
def test_a_resumed_run_and_its_config_file_give_the_same_model(lost, tmp_path):
    succeed("tabular", "--output-dir", tmp_path / "whole")
    shutil.copytree(tmp_path / "whole", resumed := tmp_path / "resumed")
    for path in (resumed / name for name in lost):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    succeed("tabular", "--config", resumed / "config.json", "--resume")
    assert best_bytes(resumed) == best_bytes(tmp_path / "whole")
    for name in ("suspects.csv", "export/model.onnx"):
        assert (resumed / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_a_time_limit_reaches_the_learner_or_is_refused(tmp_path):
    assert "Give at least" in cli("tabular", "--time-limit", "1s", "--output-dir", tmp_path).err
    assert "Estimated time:" in cli("tabular", "--time-limit", "1h", "--dry-run").out


def noisy_rows(count, seed=0):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(count, 3)), columns=list("xyz"))
    is_high = (rows["x"] > 0.5) ^ (rows["y"] > 0) ^ (random.random(count) < 0.15)
    return rows.assign(label=np.where(is_high, "high", "low"))


def test_four_groups_are_all_learnt_and_stop_the_boosting(tmp_path):
    metrics = train(
        noisy_rows(400).assign(site=list("abcd") * 100), tmp_path, group_column="site", export="none"
    ).metrics
    assert (metrics.train.examples, metrics.dev.examples) == (400, 400)
    assert 0 < metrics.train.members.boosting.trees < 1000


def test_stray_labels_cost_neither_the_score_nor_the_boosting(tmp_path):
    rows = noisy_rows(400)
    rows.loc[:2, "label"] = ["hihg", "lwo", "unknown thing"]
    metrics = train(rows, tmp_path, export="none").metrics
    assert (metrics.dev.examples, metrics.train.members.boosting.weight > 0.2) == (400, True)


def test_a_search_over_a_setting_of_the_network_never_gets_trees():
    rows = noisy_rows(30)
    models = [recipes.TabularClassifier(**each) for each in ({}, {"dropout": 0.1, "device": "cpu"})]
    fitted = [each.fit(rows.drop(columns="label"), rows["label"]).model_.saved for each in models]
    assert [each.architecture.encoder.kind for each in fitted] == ["trees", "tabm"]


def test_a_missed_label_that_the_model_lacks_leaves_the_report_whole(tmp_path):
    test = [{**row, "label": [*row["label"], "new"]} for row in orders(20, 1)]
    train(orders(100), tmp_path, test=test, text_columns="note")
    assert (tmp_path / "report.html").exists()
