import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import recipes
from tests.support import TABLE_SAMPLE, best_bytes, best_weights, cli, dying_after, losses, manifest, succeed
from trainers import InputError, Predictor

FRUIT = pd.read_csv(TABLE_SAMPLE)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    table = FRUIT.assign(id=range(1, len(FRUIT) + 1))
    settings = {"train": table, "test": TABLE_SAMPLE, "epochs": 20, "dev_folds": "yes"}
    return recipes.tabular.run({**settings, "output_dir": tmp_path_factory.mktemp("fruit")})


@pytest.mark.slow
def test_a_dataframe_trains_without_its_id_and_evaluate_gives_the_test_figures(run):
    assert (run.config.backend, run.metrics.dev.examples, run.metrics.test.accuracy > 0.95) == ("torch", 120, True)
    assert Predictor.load(run.output_dir).evaluate(TABLE_SAMPLE) == run.metrics.test


@pytest.mark.slow
def test_columns_are_matched_by_name_and_cells_may_be_missing_or_unseen(run, tmp_path):
    (tmp_path / "new.csv").write_text("skin,width_cm,note,colour,weight_g\nsmooth,7.4,x,striped,170\nrough,5.3,y,,NA\n")
    answers = list(map(json.loads, cli("predict", run.output_dir, "--input", tmp_path / "new.csv").out.splitlines()))
    assert [answer["label"] for answer in answers] == ["apple", "lemon"]
    assert Predictor.load(run.output_dir).predict(pd.read_csv(tmp_path / "new.csv")) == answers
    assert "a category that the model lacks" in cli("predict", run.output_dir, "--text", "-0.5,7,striped,smooth").out
    with pytest.raises(InputError, match="width_cm"):
        Predictor.load(run.output_dir).predict({"weight_g": 170, "colour": "red", "skin": "smooth"})


@pytest.mark.slow
@pytest.mark.parametrize(("sizes", "layers"), [(["0"], 1), (["8", "5"], 3)])
def test_both_backends_train_alike_with_dropout(tmp_path, sizes, layers):
    for backend in ("torch", "mindspore"):
        flags = ["--hidden-sizes", *sizes, "--epochs", 4, "--dropout", 0.3, "--output-dir", tmp_path / backend]
        assert cli("tabular", "--backend", backend, *flags).status == 0
    assert len(best_weights(tmp_path / "mindspore")) == 2 * layers
    np.testing.assert_allclose(losses(tmp_path / "torch"), losses(tmp_path / "mindspore"), rtol=0, atol=1e-4)


def test_a_run_that_diverges_names_the_step_and_keeps_a_finite_checkpoint(tmp_path):
    wild = ["--hidden-sizes", 64, "--optimizer", "sgd", "--lr", 1e12, "--max-grad-norm", 0]
    wild += ["--schedule", "constant", "--warmup-proportion", 0, "--dev-folds", "no"]
    output = cli(
        "tabular", "--backend", "torch", *wild, "--save-steps", 1, "--keep-checkpoints", 1, "--train_url", tmp_path
    )
    done = len(losses(tmp_path))
    assert (output.status, f"at step {done + 1}" in output.err) == (1, True)
    assert np.isfinite(losses(tmp_path)).all()
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == [f"checkpoint-{done}"]
    assert not (tmp_path / "export").exists()


@pytest.mark.slow
def test_penguins_with_the_default_settings(real_data, tmp_path):
    result = recipes.tabular.run({"train": real_data / "penguins" / "penguins.csv", "output_dir": tmp_path})
    assert Predictor.load(tmp_path).labels == ["Adelie", "Chinstrap", "Gentoo"]
    assert result.metrics.dev.accuracy >= 0.97


@pytest.mark.slow
def test_both_backends_train_the_ensemble_alike_and_it_resumes_exactly(tmp_path):
    for backend in ("torch", "mindspore"):
        flags = ["--backend", backend, "--epochs", 2, "--save-steps", 3, "--label-smoothing", 0.1, "--export", "none"]
        succeed("tabular", *flags, "--output-dir", tmp_path / backend)
        with dying_after(4):
            cli("tabular", *flags, "--output-dir", tmp_path / f"{backend}-killed")
        succeed("tabular", *flags, "--output-dir", tmp_path / f"{backend}-killed", "--resume")
        assert best_bytes(tmp_path / f"{backend}-killed") == best_bytes(tmp_path / backend)
    np.testing.assert_allclose(losses(tmp_path / "torch"), losses(tmp_path / "mindspore"), rtol=0, atol=1e-4)


@pytest.mark.slow
def test_the_graph_takes_the_numbers_or_their_medians_and_then_the_categories(run):
    fitted, row = (
        manifest(run.output_dir)["preprocessing"],
        {"weight_g": None, "width_cm": 6.1, "colour": "red", "skin": "rough"},
    )
    features = [fitted["medians"]["weight_g"], 6.1]
    features += [each == row[name] for name in ("colour", "skin") for each in fitted["categories"][name]]
    graph = onnxruntime.InferenceSession(run.output_dir / "export" / "model.onnx")
    (probabilities,) = graph.run(None, {"features": np.float32([features])})
    assert probabilities[0].tolist() == list(Predictor.load(run.output_dir).predict(row)[0]["scores"].values())


@pytest.mark.slow
def test_the_ensemble_cannot_start_a_plain_network(run, tmp_path):
    with pytest.raises(InputError, match="--hidden-sizes a plain MLP"):
        recipes.tabular.run({"init_from": run.output_dir, "hidden_sizes": 8, "output_dir": tmp_path})
