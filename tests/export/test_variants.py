import json
import shutil

import numpy as np
import onnx_ir as ir
import pytest
from onnx.reference import ReferenceEvaluator

from benchmarks.common import TINY_BERT
from tests.support import (
    MODERN_TOKENS,
    NER_SAMPLE,
    TABLE_SAMPLE,
    cli,
    close_to,
    manifest,
    padded_batch,
    save_tiny_model,
    snapshot,
    with_mindspore,
)
from trainers import Predictor
from trainers.inference.reading import InputReader
from trainers.inference.session import Session
from trainers.onnx import files, int8
from trainers.onnx.tensors import array_of, observe
from trainers.runs.saved_model import SavedModel

pytestmark = pytest.mark.slow

TINY = ["--model", TINY_BERT, "--lr", 5e-4, "--epochs", 8]
RECIPES = {
    "ner": (TINY, "Maria flew to Oslo on Monday."),
    "text": (TINY, "My lamp stopped working."),
    "tabular": (["--backend", "torch", "--dev-fraction", 0.1], "170,7.3,red,smooth"),
    "iris": (["--backend", "mindspore"], "5.0,3.4,1.5,0.2"),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("variants")

    def run(recipe):
        if not (folder / recipe).exists():
            output = cli(recipe, *RECIPES[recipe][0], "--export", "fp16", "int8", "--output-dir", folder / recipe)
            assert output.status == 0, output.err
        return folder / recipe

    return run


def variants(run):
    return manifest(run)["variants"]


@pytest.mark.parametrize("recipe", with_mindspore(RECIPES, "iris"))
def test_each_variant_answers_as_fp32_does_and_is_described_in_the_manifest(runs, recipe):
    run, described = runs(recipe), variants(runs(recipe))

    def answer(variant):
        return json.loads(cli("predict", run, "--variant", variant, "--text", RECIPES[recipe][1]).out)

    for name, fraction in (("fp16", 0.55), ("int8", 0.3)):
        entry, file = described[name], run / "export" / f"model.{name}.onnx"
        assert answer(name) == close_to(answer("fp32"), 0.05)
        assert entry["bytes"] == file.stat().st_size
        assert entry["bytes"] <= fraction * described["fp32"]["bytes"] or recipe in ("iris", "tabular")
        assert entry["gate"] == {"ner": "f1", "iris": "agreement"}.get(recipe, "accuracy")
        assert entry["agreement"] > 0.9
        if recipe != "iris":
            assert entry["fp32_score"] == json.loads((run / "metrics.json").read_text())["dev"][entry["gate"]]
        ours, theirs = Session(file), Session(run / "export" / "model.onnx")
        assert (ours.inputs, ours.outputs) == (theirs.inputs, theirs.outputs)


def test_fp16_keeps_norms_softmax_and_decoding_in_fp32(runs):
    model, batch = files.load(runs("ner") / "export" / "model.fp16.onnx"), padded_batch([5, 3])
    seen = observe(model, {**batch, "unit_mask": batch["attention_mask"], "spelling": batch["input_ids"] % 5})
    types = {}
    for node in model.graph:
        types.setdefault(node.op_type, set()).update(
            seen[value.name].dtype.name for value in (*node.inputs, *node.outputs)
        )
    assert types["LayerNormalization"] == types["Softmax"] == {"float32"}
    assert types["Scan"] == {"float32", "int64", "bool"}
    assert "float16" in types["MatMul"]
    assert model.graph.initializers["crf.viterbi.transitions"].dtype.name == "FLOAT"


@pytest.mark.parametrize("recipe", ["ner", "text"])
@pytest.mark.parametrize("variant", ["fp16", "int8"])
def test_a_short_a_long_and_an_empty_row_give_finite_outputs_and_the_same_labels(runs, recipe, variant):
    export, saved = runs(recipe) / "export", SavedModel.load(runs(recipe) / "best")
    task = saved.task
    texts = ["Oslo" if recipe == "ner" else "refund", (RECIPES[recipe][1] + " ") * 10]
    rows = [each.rows[0] for each in task.encode(list(InputReader(task).values(texts, {})))]
    batch = {name: np.concatenate([value, 0 * value[:1]]) for name, value in task.collate(rows).items()}
    session = Session(export / f"model.{variant}.onnx")
    expected, results = Session(export / "model.onnx")(batch), [session(batch)]
    if variant == "fp16":  # onnxruntime computes fp16 in fp32 on the CPU; the reference runtime does not
        model = files.load(export / "model.fp16.onnx")
        (head,) = model.graph.initializers["head.bias"].consumers()
        model.graph.outputs[:] = head.outputs  # decoding is fp32, and that runtime cannot scan backwards
        files.tidy(model)
        (logits,) = ReferenceEvaluator(ir.to_proto(model)).run(None, {name: batch[name] for name in session.inputs})
        results.append(saved.architecture.head.decode(logits, batch, saved.weights))
    for outputs in results:
        assert all(np.isfinite(values).all() for values in outputs.values())
        labels = (
            each["tags"] if recipe == "ner" else each["probabilities"][:2].argmax(1) for each in (outputs, expected)
        )
        np.testing.assert_array_equal(*labels)


def test_int8_products_are_per_channel_and_cannot_saturate_16_bits(runs):
    graph = files.load(runs("ner") / "export" / "model.int8.onnx").graph
    products = [node for node in graph if node.op_type in ("MatMulIntegerToFloat", "QAttention")]
    assert sorted(node.op_type for node in products) == ["MatMulIntegerToFloat"] * 6 + ["QAttention"] * 2
    for node in products:
        weights = array_of(node.inputs[1])
        assert weights.dtype == np.int8
        largest = np.abs(weights.astype(int)).max(axis=0)
        assert (largest == largest.max()).all()
        assert 2 * 255 * largest.max() <= np.iinfo(np.int16).max


def test_int8_attention_ignores_the_padding(runs):
    session, batch = Session(runs("text") / "export" / "model.int8.onnx"), padded_batch([4, 40])
    alone = Session(runs("text") / "export" / "model.onnx")({name: value[:1, :4] for name, value in batch.items()})
    np.testing.assert_allclose(session(batch)["probabilities"][:1], alone["probabilities"], atol=0.03)
    alone = session({name: value[:1, :4] for name, value in batch.items()})
    np.testing.assert_allclose(session(batch)["probabilities"][:1], alone["probabilities"], atol=2e-6)


def assert_alone_as_in_a_batch(run):
    """Beside longer, shorter and stranger inputs. Only the fp32 head's last bits may differ."""
    texts = ["Oslo", "Maria flew to Oslo on Monday.", "My lamp stopped working. " * 9, "我在北京 !!! 9 9 9", "a refund"]
    rows = ["170,7.3,red,smooth", "67,4.6,yellow,rough", "90000,-700,red,rough"]
    inputs, predictor = rows if manifest(run)["task"] == "tabular" else texts, Predictor.load(run, "int8")
    assert predictor.predict(inputs) == close_to([predictor.predict([each])[0] for each in inputs], 2e-6)


@pytest.mark.parametrize("recipe", ["ner", "text", "tabular"])
def test_an_int8_answer_does_not_depend_on_its_batch(runs, recipe):
    assert_alone_as_in_a_batch(runs(recipe))


def test_smoothing_keeps_the_outputs_and_narrows_the_gap_between_channels(runs, tmp_path):
    source, batch = runs("text") / "export" / "model.onnx", padded_batch([9, 30])
    model = files.load(source)

    def gap():
        (product,) = model.graph.initializers["encoder.layers.1.expand.weight"].consumers()
        peaks = np.abs(observe(model, batch)[product.inputs[0].name]).max(axis=(0, 1))
        return peaks.max() / np.median(peaks)

    before = gap()
    int8.smooth(model, [batch])
    assert gap() < 0.75 * before
    files.save(model, tmp_path / "smoothed.onnx")
    smoothed, plain = (Session(each)(batch)["probabilities"] for each in (tmp_path / "smoothed.onnx", source))
    np.testing.assert_allclose(smoothed, plain, atol=1e-5)


@pytest.mark.parametrize(("kind", "changes"), [("albert", {}), ("modernbert", MODERN_TOKENS)])
def test_other_encoders_get_both_variants(tmp_path, kind, changes):
    flags = ["--model", save_tiny_model(tmp_path / kind, kind, **changes), "--max-steps", 2, "--max-metric-drop", 1]
    assert cli("text", *flags, "--export", "int8", "fp16", "--output-dir", tmp_path / "run").status == 0
    fp32, *others = (
        Predictor.load(tmp_path / "run", name).predict("Oslo wins")[0] for name in ("fp32", "fp16", "int8")
    )
    for answer in others:
        assert answer["scores"] == pytest.approx(fp32["scores"], abs=0.02)
        assert answer["scores"] != fp32["scores"]
    assert_alone_as_in_a_batch(tmp_path / "run")


def test_a_finished_run_is_exported_without_its_data_files(tmp_path):
    data, run = shutil.copy(TABLE_SAMPLE, tmp_path), tmp_path / "run"
    flags = ["--train", data, "--dev-fraction", 0, "--export", "none", "--output-dir", run]
    assert cli("tabular", "--backend", "torch", *flags).status == 0
    (tmp_path / TABLE_SAMPLE.name).unlink()
    assert "export RUN --formats int8" in cli("predict", run, "--variant", "int8", "--text", "1,1,red,rough").err

    header, *rows = TABLE_SAMPLE.read_text().splitlines()
    (tmp_path / "renamed.csv").write_text("\n".join([header, *(f"{row}s" for row in rows)]))
    assert "shares no label with train" in cli("export", run, "--data", tmp_path / "renamed.csv").err

    assert cli("export", run, "--formats", "int8").status == 0
    assert cli("export", run, "--formats", "fp16", "--data", TABLE_SAMPLE).status == 0
    gates = {name: (entry.get("gate"), entry.get("data")) for name, entry in variants(run).items()}
    assert gates == {
        "fp32": (None, None),
        "int8": ("agreement", "saved training inputs"),
        "fp16": ("accuracy", "tabular.csv"),
    }
    (run / "export" / "model.onnx").unlink()
    assert Predictor.load(run / "export", "int8").evaluate(TABLE_SAMPLE)["accuracy"] > 0.95


@pytest.mark.parametrize("recipe", ["ner", "text", "tabular"])
def test_a_run_that_kept_no_examples_is_gated_on_generated_ones_and_a_lost_variant_spares_the_other(
    runs, tmp_path, recipe
):
    lost = shutil.ignore_patterns("examples.json", "model.fp16.onnx", "checkpoints")
    run = shutil.copytree(runs(recipe), tmp_path / "run", ignore=lost)
    assert cli("export", run, "--formats", "fp16").status == 0
    assert (variants(run)["fp16"]["gate"], variants(run)["fp16"]["data"]) == ("agreement", "generated inputs")
    assert variants(run)["int8"] == variants(runs(recipe))["int8"]
    assert Predictor.load(run, "int8").predict(RECIPES[recipe][1])


def test_a_variant_that_loses_too_much_is_not_written_and_the_rest_is(runs, tmp_path, monkeypatch):
    run = shutil.copytree(runs("ner"), tmp_path / "run", ignore=shutil.ignore_patterns("export", "checkpoints"))
    monkeypatch.setattr(int8, "_IN_STORAGE", 0.4)  # every embedding rounds to zero
    output = cli("export", run, "--formats", "int8", "fp16")
    assert (output.status, "int8 was not written" in output.err, "in fp32" in output.err) == (1, True, True)
    assert set(snapshot(run / "export")) == {"manifest.json", "tokenizer.json", "model.onnx", "model.fp16.onnx"}
    assert set(variants(run)) == {"fp32", "fp16"}


def test_a_dev_set_too_small_to_show_a_loss_does_not_pass_a_broken_variant(runs, tmp_path, monkeypatch):
    run = shutil.copytree(runs("text"), tmp_path / "run", ignore=shutil.ignore_patterns("export", "checkpoints"))
    monkeypatch.setattr(int8, "_IN_STORAGE", 0.4)  # every text gets one label
    assert cli("export", run, "--formats", "int8", "--max-metric-drop", 1).status == 0
    label = Predictor.load(run, "int8").predict("a")[0]["label"]
    kept = json.loads((run / "examples.json").read_text())
    kept["examples"] = [each for each in kept["examples"] if each["label"] == label]
    (run / "examples.json").write_text(json.dumps(kept))
    output = cli("export", run, "--formats", "int8")
    assert (output.status, "accuracy 1.0000 against" in output.err) == (1, True)


def test_the_most_sensitive_layer_is_left_in_fp32_before_giving_up(runs, tmp_path):
    run = shutil.copytree(runs("ner"), tmp_path / "run", ignore=shutil.ignore_patterns("export", "checkpoints"))
    model = SavedModel.load(run / "best")
    # One huge activation that nothing reads: harmless in fp32, and it takes up all of int8's range.
    model.weights["encoder.layers.0.expand.bias"][0] = 1e4
    model.weights["encoder.layers.0.contract.weight"][:, 0] = 0
    model.save(run / "best")
    assert cli("export", run, "--formats", "int8", "--data", NER_SAMPLE).status == 0
    assert variants(run)["int8"]["kept_in_fp32"] == ["encoder.layers.0.contract.weight"]


@pytest.mark.parametrize(("recipe", "framework"), [("ner", "torch"), ("tabular", "torch"), ("iris", "mindspore")])
def test_bench_reports_the_framework_and_each_variant(runs, monkeypatch, recipe, framework):
    monkeypatch.setattr("trainers.workflows.bench._SECONDS", 0)
    report = json.loads(cli("bench", runs(recipe), "--length", 9, "--batch-size", 3, "--json").out)
    assert (report["batch_size"], report["length"]) == (3, 9 if recipe == "ner" else None)
    by_name = {result["name"]: result for result in report["results"]}
    assert list(by_name) == [framework, "fp32", "fp16", "int8"]
    assert all(0 < each["median_ms"] <= each["p95_ms"] and each["examples_per_second"] > 0 for each in by_name.values())
    assert by_name["int8"]["bytes"] == variants(runs(recipe))["int8"]["bytes"]
    alone = cli("bench", runs(recipe) / "export").out
    assert ("int8" in alone, framework in alone) == (True, False)
