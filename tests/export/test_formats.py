"""The table of formats, and each format for a model with several targets."""

import json
import shutil
from dataclasses import replace
from typing import get_args

import pytest

import recipes
from tests.kinds import INPUTS
from tests.support import ROOT, cli, close_to, manifest, python, succeed
from trainers import Predictor
from trainers.config.run import ExportFormat, GateConfig
from trainers.data.examples import NerExample, Span
from trainers.export import variants
from trainers.export.exporter import Exporter
from trainers.export.formats import EXPORTERS
from trainers.runs.examples import Examples
from trainers.runs.saved_model import SavedModel
from trainers.utils.errors import RunError
from trainers.workflows.export import export_run

SAMPLE = recipes.intents.SAMPLE


def test_each_format_of_the_flag_has_an_exporter():
    assert tuple(EXPORTERS) == get_args(ExportFormat)


@pytest.mark.slow
def test_a_dry_run_imports_neither_onnx_nor_onnxruntime(tmp_path):
    code = "import sys; from recipes.__main__ import main; main(); assert not {'onnx', 'onnxruntime'} & {*sys.modules}"
    formats = ["--export", "int8", "web", "paddlejs", "server"]
    done = python("-c", code, "tabular", "--dry-run", *formats, "--output-dir", tmp_path, cwd=ROOT)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_a_new_format_is_one_class_in_the_table(run_of, tmp_path, monkeypatch):
    class Labels(Exporter):
        name = "labels"

        def file_names(self):
            return ["labels/labels.txt"]

        def write(self, export, folder):
            (folder / "labels.txt").write_text("\n".join(export.source.model.task.labels))
            return {}

    monkeypatch.setitem(EXPORTERS, "labels", Labels())
    run = shutil.copytree(run_of("tabular"), tmp_path / "run")
    written = (export_run(run, ["labels"], GateConfig(), None, {}) / "labels/labels.txt").read_text()
    assert written.split() == manifest(run)["labels"]
    assert manifest(run)["bundles"] == {"labels": {"bytes": len(written)}}
    assert "labels/labels.txt" in manifest(run)["files"]


@pytest.fixture(scope="module")
def intents(run_of, tmp_path_factory):
    run = shutil.copytree(run_of("intents"), tmp_path_factory.mktemp("intents") / "run")
    formats = ["fp16", "int8", "hf-encoder", "server"]
    succeed("export", run, "--formats", *formats, "--data", SAMPLE, "--max-metric-drop", 1)
    return run


@pytest.mark.slow
class TestSeveralTargets:
    @pytest.mark.parametrize("variant", ["fp16", "int8"])
    def test_a_variant_is_gated_on_the_scores_that_evaluate_gives(self, intents, variant):
        own, fp32 = (Predictor.load(intents, name).evaluate(SAMPLE) for name in (variant, "fp32"))
        entry = manifest(intents)["variants"][variant]
        gated = {entry["gate"]: {key: entry[key] for key in ("score", "fp32_score")}, **entry["targets"]}
        assert 0 < fp32["sentence_accuracy"] < fp32["accuracy"]
        assert gated == {
            name: {"score": own[name], "fp32_score": fp32[name]} for name in ("sentence_accuracy", "accuracy", "f1")
        }

    @pytest.mark.parametrize("metric", ["accuracy", "f1"])
    def test_a_loss_in_one_target_fails_the_gate_though_no_whole_answer_is_lost(
        self, intents, tmp_path, monkeypatch, metric
    ):
        """One answer is right. The others are right only in the target that the variant then gets wrong."""
        model = SavedModel.load(intents / "best")
        (intent, other, *_), (slot, *_) = (target.labels for target in model.task.targets)
        right = {"label": intent, "score": 1.0, "entities": [{"start": 0, "end": 4, "label": slot, "score": 1.0}]}
        right["scores"] = {label: float(label == intent) for label in model.task.labels}
        wrong_intent, no_slot = right | {"label": other}, right | {"entities": []}
        half_right = no_slot if metric == "accuracy" else wrong_intent
        in_fp32, in_variant = [right, *[half_right] * 9], [right, *[wrong_intent | {"entities": []}] * 9]
        answers = iter([in_fp32, *[in_variant] * 4])
        monkeypatch.setattr("trainers.tasks.scoring.predict_in_chunks", lambda *_: next(answers))
        example = replace(NerExample("play jazz"), spans=(Span(0, 4, slot),), label=intent)
        converter = variants.Variants(intents / "export/model.onnx", model, Examples("ten", [example] * 10, True))
        with pytest.raises(RunError, match=rf"sentence_accuracy 0.1000 against fp32's 0.1000.* {metric} 0.1\d+ .* 1.0"):
            converter.write("fp16", tmp_path, 0.01)

    def test_the_server_folder_answers_as_the_run_and_the_encoder_is_checked(self, intents):
        served = Predictor.load(intents / "export/server/model").predict(INPUTS["intents"])
        assert served == close_to(Predictor.load(intents).predict(INPUTS["intents"]), 0)
        assert manifest(intents)["bundles"]["hf-encoder"]["check"]["passed"]

    def test_hf_is_refused(self, intents):
        output = cli("export", intents, "--formats", "hf")
        assert (output.status, "two heads" in output.err, "hf-encoder holds" in output.err) == (2, True, True)

    def test_compare_select_and_bench(self, intents, run_of, tmp_path, monkeypatch):
        rows = [json.loads(line) for line in SAMPLE.read_text().splitlines()]
        new = tmp_path / "new.jsonl"
        new.write_text("".join(json.dumps(row | {"text": f"{row['text']} !"}) + "\n" for row in rows))
        _, second = json.loads(cli("compare", run_of("intents"), intents, "--data", new, "--json").out)["runs"]
        expected = Predictor.load(intents).evaluate(new)["sentence_accuracy"]
        assert second["data"] | {"metric": "sentence_accuracy", "score": expected, "p_value": 1} == second["data"]

        (tmp_path / "pool.txt").write_text("".join(f"{row['text']} now\n" for row in rows))
        succeed("select", intents, "--input", tmp_path / "pool.txt", "--count", 3, "--output", tmp_path / "next.jsonl")
        assert len((tmp_path / "next.jsonl").read_text().splitlines()) == 3

        monkeypatch.setattr("trainers.workflows.bench._SECONDS", 0)
        results = json.loads(cli("bench", intents, "--length", 9, "--json").out)["results"]
        assert [each["name"] for each in results] == ["torch", "fp32", "fp16", "int8"]
