"""A run's scores hold on new data: nothing that is scored was learnt from, or fitted on itself."""

import json

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

import recipes
from tests.labelled import blob_rows, write_csv
from tests.support import best_weights, cli, history, manifest, succeed
from trainers import Predictor

pytestmark = pytest.mark.slow

QUICK = {"backend": "torch", "export": "none"}


def train(folder, rows, **settings):
    return recipes.tabular.run({"train": rows, "output_dir": folder, **QUICK, **settings}).metrics


def noise(count, seed=0):
    """Rows that a network soon learns by heart, with labels that nothing predicts."""
    random = np.random.default_rng(seed)
    return [
        {
            **{f"x{at}": value for at, value in enumerate(random.normal(size=12).tolist())},
            "label": random.choice(["a", "b"]),
        }
        for _ in range(count)
    ]


def assert_at_chance(scores):
    assert scores["intervals"]["accuracy"][0] < 0.5 and scores["overlap"] == 0
    assert scores["accuracy"] == pytest.approx(0.5, abs=0.15)


def customers():
    random = np.random.default_rng(1)
    return [
        {**row, "x0": row["x0"] + random.normal(0, 0.01), "customer_id": f"c{at}"}
        for at, row in enumerate(noise(200))
        for _ in range(4)
    ]


@pytest.mark.parametrize("rows", [noise(200) * 4, customers()], ids=["copies", "ids"])
def test_noise_scores_at_chance_on_dev_and_on_the_folds(rows, tmp_path):
    metrics = train(tmp_path, rows, dev_fraction=0.25, folds=2, epochs=12, test=rows[:200])
    assert_at_chance(metrics.dev)
    assert_at_chance(metrics.cv)
    assert metrics.test.accuracy > 0.8  # so a leak would have shown
    assert metrics.test.overlap + metrics.test.without_overlap.examples == 200


def test_noise_scores_at_chance_down_a_chain_of_earlier_models(tmp_path):
    rows = noise(900)
    train(tmp_path / "first", rows[:400], epochs=25, dev_fraction=0)
    train(
        tmp_path / "second", rows[400:450], init_from=tmp_path / "first", optimizer="none", epochs=1, dev_fraction=0.2
    )
    unmoved = {"init_from": tmp_path / "second", "optimizer": "none", "epochs": 1}
    metrics = train(tmp_path / "third", rows, **unmoved, dev_fraction=0.3, folds=2, test=rows[:400])
    assert_at_chance(metrics.dev)
    assert_at_chance(metrics.cv)
    assert (metrics.dev.examples, metrics.cv.examples) == (10 + 135, 315)
    assert metrics.test.accuracy > 0.9 and metrics.test.overlap == 400


def test_what_dev_gains_from_picking_among_many_epochs_is_taken_off(tmp_path):
    gains, scores = [], []
    for seed in range(4):
        settings = {"hidden_sizes": [16], "lr": 0.3, "epochs": 30, "batch_size": 64, "seed": seed}
        metrics = train(tmp_path / str(seed), noise(64, seed), dev=noise(100, seed + 10), **settings)
        best = max(record["dev"]["accuracy"] for record in history(tmp_path / str(seed)) if "dev" in record)
        assert metrics.dev.accuracy + metrics.dev.optimism.accuracy == pytest.approx(best)
        gains.append(metrics.dev.optimism.accuracy)
        scores.append(metrics.dev.accuracy)
    assert np.mean(gains) > 0.01 and np.mean(scores) == pytest.approx(0.5, abs=0.05)


def test_the_overlap_of_a_given_dev_set_changes_nothing_and_test_is_scored_with_and_without_its_own(tmp_path):
    rows, dev, new = blob_rows(200, spread=1.5), blob_rows(120, 1, spread=1.5), blob_rows(90, 2, spread=1.5)
    clean = train(tmp_path / "clean", rows, dev=dev, test=new, epochs=6)
    mixed = train(tmp_path / "mixed", rows, dev=rows[:150] + dev, test=rows[:50] + new, epochs=6, export="onnx")
    np.testing.assert_equal(best_weights(tmp_path / "mixed"), best_weights(tmp_path / "clean"))
    assert (mixed.train.temperature, mixed.dev) == (clean.train.temperature, {**clean.dev, "overlap": 150})
    assert (mixed.test.examples, mixed.test.overlap) == (140, 50)
    assert {**mixed.test.without_overlap, "overlap": 0} == clean.test
    assert "test without overlap" in (tmp_path / "mixed/report.html").read_text()

    scores = Predictor.load(tmp_path / "mixed").evaluate(rows[:50] + new)
    assert (scores["overlap"], scores["without_overlap"]["accuracy"]) == (50, clean.test.accuracy)


def test_a_dev_set_that_is_too_small_leaves_the_last_weights(tmp_path):
    metrics = train(tmp_path, noise(64), dev=noise(30, 1), hidden_sizes=[16], lr=0.3, epochs=10)
    scores = [record["dev"]["accuracy"] for record in history(tmp_path) if "dev" in record]
    assert metrics.train.best_step == metrics.train.steps and metrics.dev.accuracy == scores[-1] < max(scores)


def test_a_rare_class_is_scored_beside_always_answering_the_commonest(tmp_path):
    rows = [{**row, "label": "fraud" if at < 3 else "ok"} for at, row in enumerate(noise(1500))]
    flags = [
        "--epochs",
        2,
        "--dev-folds",
        "yes",
        "--backend",
        "torch",
        "--export",
        "none",
        "--output-dir",
        tmp_path / "run",
    ]
    result = cli("tabular", "--train", write_csv(tmp_path / "a.csv", rows), *flags)
    dev, gold = json.loads((tmp_path / "run/metrics.json").read_bytes())["dev"], [row["label"] for row in rows]
    assert (dev["per_class"]["fraud"]["examples"], dev["per_class"]["fraud"]["recall"]) == (3, 0)
    guess = {
        "accuracy": accuracy_score(gold, ["ok"] * 1500),
        "macro_f1": f1_score(gold, ["ok"] * 1500, average="macro"),
    }
    assert dev["baseline"] == pytest.approx({"label": "ok", **guess})
    assert "always answering 'ok': accuracy 0.9980, macro_f1 0.4995" in result.out
    assert dev["intervals"]["macro_f1"][1] < 0.9
    assert "never finds 'fraud'" in result.err


def test_a_small_table_that_was_scored_on_folds_repeats_from_its_settings(tmp_path):
    rows = write_csv(tmp_path / "a.csv", blob_rows(30))
    first = train(tmp_path / "first", rows, hidden_sizes=[0])
    succeed("tabular", "--config", tmp_path / "first/config.json", "--output-dir", tmp_path / "again")
    assert first.dev.examples == first.train.examples == 30
    assert json.loads((tmp_path / "again/metrics.json").read_bytes())["dev"] == first.dev


def test_thresholds_are_not_scored_on_the_examples_that_chose_them(tmp_path):
    def rows(count, seed):
        """Each of 36 labels follows one column, a little."""
        random = np.random.default_rng(seed + 100)
        return [
            {**row, "label": [f"l{at}" for at in range(36) if row[f"x{at % 12}"] + random.normal() > 1.4]}
            for row in noise(count, seed)
        ]

    dev = rows(50, 1)
    metrics = train(
        tmp_path, rows(200, 0), dev=dev, test=rows(500, 2), epochs=8, hidden_sizes=[0], lr=0.05, export="onnx"
    )
    fitted_on_itself = Predictor.load(tmp_path).evaluate(dev)["macro_f1"]
    assert fitted_on_itself - metrics.dev.macro_f1 > 0.02
    assert metrics.dev.intervals.macro_f1[0] < metrics.test.macro_f1 < metrics.dev.intervals.macro_f1[1]


def test_label_smoothing_does_not_stay_in_the_probabilities_without_a_dev_set(tmp_path):
    metrics = train(tmp_path, blob_rows(450, spread=0.3), test=blob_rows(300, 1, spread=0.3), dev_fraction=0, epochs=10)
    assert "dev" not in metrics and metrics.test.accuracy > 0.99
    assert metrics.test.calibration_error < 0.02  # the smoothing alone would give 0.067


def test_a_handful_of_new_rows_is_learnt_and_leaves_the_earlier_temperature(tmp_path):
    rows = blob_rows(150)
    first = train(tmp_path / "first", rows, epochs=5, dev_folds="yes")
    wrong = [{**row, "label": "a"} for row in blob_rows(12, 1) if row["label"] == "b"]
    second = train(tmp_path / "second", rows + wrong, epochs=1, init_from=tmp_path / "first")
    assert "dev" not in second and second.train.examples == 154
    assert second.train.temperature == first.train.temperature != 1


def test_a_model_that_starts_from_another_keeps_its_target_precision_and_its_classes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = blob_rows(1200, spread=1)
    table = ["tabular", "--epochs", 3, "--backend", "torch", "--dev-fraction", 0.3, "--train"]
    succeed(*table, write_csv(tmp_path / "a.csv", rows[:1000]), "--output-dir", "first")
    succeed("export", "first", "--target-precision", 0.9)
    again = [*table, write_csv(tmp_path / "b.csv", rows), "--init-from", "first"]
    succeed(*again, "--export", "none", "--output-dir", "second")
    succeed("export", "second")
    assert manifest(tmp_path / "second")["abstention"]["target_precision"] == 0.9
    succeed(*again, "--target-precision", 0, "--output-dir", "third")
    succeed("export", "second", "--target-precision", 0)
    assert "abstention" not in manifest(tmp_path / "third") | manifest(tmp_path / "second")

    fewer = [
        *table,
        write_csv(tmp_path / "c.csv", [row for row in rows if row["label"] != "c"]),
        "--init-from",
        "first",
    ]
    refused = cli(*fewer, "--dry-run")
    assert refused.status == 2 and "would lose them: 'c'" in refused.err and "--drop-labels" in refused.err
    succeed(*fewer, "--drop-labels", "--dry-run")
