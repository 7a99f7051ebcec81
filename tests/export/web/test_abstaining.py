"""A bundle declines what `Predictor` declines."""

import pytest

import recipes
from tests.export.web.support import WebModel
from tests.labelled import blob_rows, topic_rows
from tests.support import close_to, manifest
from trainers import Predictor


@pytest.mark.parametrize("several", [False, True])
def test_rows(several, page, tmp_path):
    def rows(count, seed):
        noisy, clean = blob_rows(count, seed), blob_rows(count, seed, spread=0.3)
        labels = (["x"] * (each["x"] > 1) + ["y"] * (each["y"] < 1) for each in clean)
        return [{**row, "label": own} for row, own in zip(noisy, labels, strict=True)] if several else noisy

    settings = {"train": rows(200, 0), "dev": rows(600, 1), "epochs": 6, "target_precision": 0.99 - several / 50}
    recipes.tabular.run({**settings, "export": "web", "output_dir": tmp_path})
    inputs = [[row[name] for name in "xyz"] for row in blob_rows(60, 2, spread=1.5)]
    expected = Predictor.load(tmp_path).predict(inputs)
    assert {each["abstain"] for each in expected} == {True, False}
    assert WebModel(page, tmp_path / "export" / "web").predict(inputs) == close_to(expected, 1e-4)


def test_texts_in_windows_and_in_fp16(tiny_bert, page, tmp_path, monkeypatch):
    monkeypatch.setattr("trainers.onnx.int8._IN_STORAGE", 0.4)  # every embedding rounds to zero
    settings = {"model": tiny_bert, "epochs": 1, "max_length": 16, "target_precision": 0.6, "max_metric_drop": 1}
    recipes.text.run({"train": topic_rows(12), **settings, "export": "web", "output_dir": tmp_path})
    inputs = ["a b c d e f a b", "我在北京工作", "g h i j k l " * 9]
    assert manifest(tmp_path)["bundles"]["web"]["variant"] == "fp16"
    expected = Predictor.load(tmp_path).predict(inputs)
    assert {each["abstain"] for each in expected} == {True, False}
    assert WebModel(page, tmp_path / "export" / "web").predict(inputs) == close_to(expected, 2e-3)
