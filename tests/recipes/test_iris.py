import json

import numpy as np
import pytest
from easydict import EasyDict
from sklearn.datasets import load_iris

import recipes
from tests.support import best_weights, cli, history, losses
from trainers import Predictor
from trainers.models.weights import initial_weights

STEPS = {"none": 80, "sgd": 800, "momentum": 80, "adam": 60}


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("all")
    outputs = {
        backend: cli("iris", "--optimizer", "all", "--backend", backend, "--train_url", folder / backend)
        for backend in ("torch", "mindspore")
    }
    assert [output.status for output in outputs.values()] == [0, 0]
    return folder, outputs


@pytest.mark.slow
def test_all_runs_four_optimizers_and_both_backends_agree_at_every_step(compared):
    folder, outputs = compared
    for name, steps in STEPS.items():
        assert [record["step"] for record in history(folder / "torch" / name)] == list(range(1, steps + 1))
        np.testing.assert_allclose(*(losses(folder / backend / name) for backend in outputs), rtol=0, atol=1e-4)

    for backend, output in outputs.items():
        assert [line.split()[0] for line in output.out.splitlines()[-6:-1]] == ["optimizer", *STEPS]
        assert (folder / backend / "loss.png").read_bytes().startswith(b"\x89PNG")
        unmoved = best_weights(folder / backend / "none")
        for name, value in initial_weights({"head.weight": (3, 4), "head.bias": (3,)}, seed=0).items():
            np.testing.assert_array_equal(unmoved[name], value)


@pytest.mark.slow
@pytest.mark.mindspore
def test_a_run_writes_its_folder_and_its_export_predicts(tmp_path):
    output = cli("iris", "--optimizer", "adam", "--output-dir", tmp_path)
    assert output.status == 0
    assert len(output.out.split("test: 30 examples, accuracy")[0].splitlines()) == 1 + 10
    assert {path.name for path in tmp_path.glob("[!.]*")} == {
        *("best", "checkpoints", "export"),
        *("config.json", "examples.json", "history.jsonl", "loss.png", "metrics.json", "run.json"),
        *("report.html", "review.json", "learnt.safetensors", "outcomes.safetensors"),
    }
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["checkpoint-60"]
    config, metrics = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("config", "metrics"))
    assert (config["backend"], config["lr"], config["epochs"]) == ("mindspore", 0.1, 15)
    assert (metrics["train"]["examples"], metrics["train"]["steps"], "dev" in metrics) == (120, 60, False)

    answers = Predictor.load(tmp_path).predict(np.array([[5.0, 3.4, 1.5, 0.2], [7.5, 3.0, 6.6, 2.2]]))
    assert [answer["label"] for answer in answers] == ["setosa", "virginica"]


@pytest.mark.slow
@pytest.mark.parametrize(("optimizer", "floor"), [("adam", 0.93), ("momentum", 0.80)])
def test_mean_accuracy_over_ten_seeds(tmp_path, optimizer, floor):
    settings = EasyDict(optimizer=optimizer, backend="torch", export="none", save_steps=1000)
    runs = [recipes.iris.run({**settings, "seed": seed, "output_dir": tmp_path / str(seed)}) for seed in range(10)]
    assert np.mean([run.metrics.test.accuracy for run in runs]) >= floor


@pytest.mark.slow
def test_iris_data_is_read_from_the_data_folder(real_data, tmp_path):
    assert cli("iris", "--backend=torch", f"--data_url={real_data / 'iris'}", f"--train_url={tmp_path}").status == 0
    assert Predictor.load(tmp_path).labels == ["Iris-setosa", "Iris-versicolor", "Iris-virginica"]


def test_a_data_folder_without_iris_data_is_refused(tmp_path):
    output = cli("iris", "--data_url", tmp_path, "--train_url", tmp_path / "run")
    assert (output.status, "iris.data" in output.err, (tmp_path / "run").exists()) == (2, True, False)


def test_the_data_is_what_scikit_learn_loads():
    iris, examples = load_iris(), recipes.iris._read(recipes.iris.Config()).examples
    assert [[*each.cells.values()] for each in examples] == [[*map(str, row)] for row in iris.data]
    assert [each.label for each in examples] == iris.target_names[iris.target].tolist()
