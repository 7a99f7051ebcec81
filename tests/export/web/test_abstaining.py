"""A bundle declines what `Predictor` declines."""

import json
import shutil

import numpy as np
import pytest

import recipes
from tests.export.web.support import AWKWARD, WebModel
from tests.labelled import blob_rows, topic_rows
from tests.support import close_to, manifest, succeed
from trainers import Predictor
from trainers.export.web.export import write_description, write_web
from trainers.inference.exported import ExportedModel

pytestmark = pytest.mark.slow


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


def test_intents_with_their_slots_also_in_empty_and_long_texts(tiny_bert, page, tmp_path):
    settings = {"model": tiny_bert, "max_length": 32, "max_steps": 120, "lr": 3e-3, "other_lr": 2e-2}
    run = recipes.intents.run({**settings, "backend": "torch", "output_dir": tmp_path / "run"}).output_dir
    texts = [json.loads(line)["text"] for line in recipes.intents.SAMPLE.read_text("utf-8").splitlines()[::4]]
    texts += [*AWKWARD, " ".join(texts), ".\n".join(texts[:9])]

    def in_browser(name):
        (tmp_path / name).mkdir()
        write_web(run / "export", manifest(run), "fp32", tmp_path / name)
        return WebModel(page, tmp_path / name).predict(texts)

    expected = Predictor.load(run).predict(texts)
    assert in_browser("plain") == close_to(expected, 1e-4)
    assert len(expected[-2]["entities"]) > 10 and expected[texts.index("")]["entities"] == []

    succeed("export", run, "--target-precision", 0.1)
    expected = Predictor.load(run).predict(texts)
    assert in_browser("abstaining") == close_to(expected, 1e-4)

    # With a threshold among the answers, some are declined only for their slots.
    task = ExportedModel.open(run).task
    confidences = np.array([task.confidence(each) for each in expected])
    distinct = np.unique(confidences.round(4))
    threshold = float(distinct[len(distinct) // 2 :][:2].mean())
    described = json.loads((tmp_path / "abstaining" / "bundle.json").read_bytes())
    parts = described.pop("parts")
    described["abstention"] |= {"threshold": threshold, "min_familiarity": 0}
    write_description(shutil.copytree(tmp_path / "abstaining", tmp_path / "strict"), described, parts)
    found = WebModel(page, tmp_path / "strict").predict(texts)
    assert [each["abstain"] for each in found] == (confidences < threshold).tolist()
    assert any(each["abstain"] and each["score"] >= threshold for each in found)
