"""Models that were really trained, in the real runtime."""

import csv
import json

import numpy as np
import pytest

import recipes
from tests.export.paddlejs.support import FUSED_OR_NOT, assert_close, convert
from tests.support import TABLE_SAMPLE, cli
from tests.tables import with_telling_gaps
from trainers import Predictor


@pytest.mark.slow
@pytest.mark.parametrize("fusion", FUSED_OR_NOT)
def test_the_gesture_model_answers_as_paddle_does(paddlejs, real_data, tmp_path, fusion):
    source = real_data / "paddle_gesture"
    flags = ["--modelPath", source / "__model__", "--paramPath", source / "params", "--sliceDataSize", 1024]
    assert convert(tmp_path, *flags, fusion)["chunkNum"] == 3
    (answer,) = paddlejs(tmp_path, np.random.default_rng(0).random((1, 3, 224, 224)).astype("float32"))
    assert_close(answer, json.loads((source / "expected.json").read_bytes())["output"])


def check_run(paddlejs, run, rows, folder):
    """The run's own export, which is fused, and its ONNX model converted without fusion."""
    table = json.loads((run / "export" / "paddlejs" / "table.json").read_bytes())
    features = [[feature_of(row, **feature) for feature in table["features"]] for row in rows]
    expected = [[answer["scores"][label] for label in table["labels"]] for answer in Predictor.load(run).predict(rows)]
    assert_close(paddlejs(run / "export" / "paddlejs", *features), expected)
    convert(folder, "--modelPath", run / "export" / "model.onnx")
    assert_close(paddlejs(folder, *features), expected)


def feature_of(row, column, median=None, category=None):
    if median is None:
        return float(row[column] == category)
    return median if row[column] is None else float(row[column])


@pytest.mark.slow
def test_iris_from_mindspore_answers_as_python_does(paddlejs, tmp_path):
    run = tmp_path / "run"
    output = cli("iris", "--backend=mindspore", "--optimizer=adam", "--export=paddlejs", "--output-dir", run)
    assert output.status == 0, output.err
    table = json.loads((run / "export" / "paddlejs" / "table.json").read_bytes())
    flowers = [[5.1, 3.5, 1.4, 0.2], [6.0, 2.7, 5.1, 1.6], [6.3, 3.3, 6.0, 2.5], [510, 350, 140, 20]]  # exp() overflows
    rows = [{each["column"]: size for each, size in zip(table["features"], sizes, strict=True)} for sizes in flowers]
    check_run(paddlejs, run, rows, tmp_path / "plain")


@pytest.mark.slow
@pytest.mark.parametrize("network", [[], ["--hidden-sizes", 64]])
def test_a_table_answers_as_python_does(paddlejs, tmp_path, network):
    run = tmp_path / "run"
    output = cli("tabular", "--backend=torch", "--epochs=3", *network, "--export=paddlejs", "--output-dir", run)
    assert output.status == 0, output.err
    check = json.loads((run / "export" / "manifest.json").read_bytes())["bundles"]["paddlejs"]["check"]
    assert check["passed"] and check["rows"] > 1
    with TABLE_SAMPLE.open(encoding="utf-8") as file:
        rows = [{name: cell or None for name, cell in row.items() if name != "label"} for row in csv.DictReader(file)]
    check_run(paddlejs, run, [*rows[:10], dict.fromkeys(rows[0])], tmp_path / "plain")
    assert {"relu": {}} in [op["attrs"].get("fuse_opt") for op in ops_of(run / "export" / "paddlejs")]


@pytest.mark.slow
def test_a_missing_number_is_told_from_the_median(paddlejs, tmp_path):
    train = with_telling_gaps(300)
    settings = {"train": train, "allow_leaks": True, "epochs": 30, "export": "paddlejs"}
    run = recipes.tabular.run({**settings, "output_dir": tmp_path / "run"})
    rows = [{"visits": visits, "noise": 0.5} for visits in (None, 1, 2, 3, 3e38, -3e38)]
    assert [answer["label"] for answer in Predictor.load(run.output_dir).predict(rows[:4])] == ["gap", *["full"] * 3]
    check_run(paddlejs, run.output_dir, rows, tmp_path / "plain")


def ops_of(folder):
    return json.loads((folder / "model.json").read_bytes())["ops"]


@pytest.mark.parametrize("recipe", ["text", "ner"])
def test_an_encoder_is_refused_before_training(tiny_bert, tmp_path, recipe):
    output = cli(recipe, "--model", tiny_bert, "--export=paddlejs", "--output-dir", tmp_path / "run")
    assert (output.status, "export to web" in output.err, (tmp_path / "run").exists()) == (2, True, False)
