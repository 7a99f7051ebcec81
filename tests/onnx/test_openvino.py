"""The graphs in a second runtime, against torch."""

import sys

import numpy as np
import pytest

from tests.support import padded_batch, succeed
from trainers.backends.placement import Placement, open_backend
from trainers.runs.saved_model import SavedModel


@pytest.fixture(scope="module")
def core():
    # On import OpenVINO reports its use over the network. Without this package it takes a stub that sends nothing.
    sys.modules["openvino_telemetry"] = None
    import openvino

    assert sys.modules["openvino.tools.ovc.telemetry_utils"].tm.__name__.endswith("telemetry_stub")
    return openvino.Core()


def batches(model):
    if model.task.name == "tabular":
        return [model.task.featurizer.random_batch(rows, None, np.random.default_rng(0)) for rows in (1, 7)]
    texts = [padded_batch(lengths) for lengths in ([1], [40, 1, 9, 2])]
    for batch in texts:
        mask = batch["attention_mask"]
        batch |= {"unit_mask": mask * (mask.cumsum(axis=1) % 3 != 2), "spelling": batch["input_ids"] % 5}
    return texts


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["tabular", "text", "ner", "intents", "ner --head span", "ner --head global-pointer"]
)
def test_openvino_runs_fp32_and_fp16_and_only_a_tables_int8(core, tiny_bert, tmp_path, command):
    flags = ["--backend", "torch"] if command == "tabular" else ["--model", tiny_bert]
    flags += ["--max-steps", 3, "--export", "fp16", "int8", "--max-metric-drop", 1, "--output-dir", tmp_path]
    succeed(*command.split(), *flags)
    model = SavedModel.load(tmp_path / "best")
    backend = open_backend(Placement("torch", "cpu"), model.architecture)
    backend.load_weights(model.weights)

    tolerances = {"model.onnx": 1e-5, "model.fp16.onnx": 5e-3}
    if command == "tabular":
        tolerances["model.int8.onnx"] = 2e-2
    else:
        with pytest.raises(Exception, match="QAttention"):
            core.read_model(tmp_path / "export" / "model.int8.onnx")
    for file, tolerance in tolerances.items():
        # By default it computes in bf16 where the processor has that.
        graph = core.compile_model(tmp_path / "export" / file, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        for batch in batches(model):
            batch = {each.any_name: batch[each.any_name] for each in graph.inputs}
            logits, found = backend.logits(batch), graph(batch)
            expected = model.architecture.decode(logits, batch, model.weights)
            actual = {name: found[name] for name in expected}
            for name in expected.keys() - {"tags"}:
                np.testing.assert_allclose(actual[name], expected[name], rtol=1e-3, atol=tolerance, err_msg=file)
            assert model.architecture.same_answers(logits, batch, model.weights, actual, tolerance)
