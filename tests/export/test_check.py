"""The check must fail for a wrong graph, and only for a wrong one."""

import json

import numpy as np
import pytest

from tests.support import cli
from trainers.data.examples import Columns, NerExample
from trainers.export import fp32
from trainers.export.check import Reference, compare
from trainers.models.architecture import Architecture
from trainers.models.heads.tagging import TaggingHead
from trainers.runs.saved_model import SavedModel
from trainers.tasks.featurizers.units import UnitFeaturizer
from trainers.tasks.targets.tags import Tags
from trainers.tasks.task import Task
from trainers.utils.errors import RunError


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "weight"), [("tabular", "hidden.0.bias"), ("text", "head.bias"), ("ner", "crf.transitions")]
)
def test_a_wrong_graph_fails_the_command_keeps_the_weights_and_is_fixed_by_a_resume(
    tmp_path, tiny_bert, monkeypatch, recipe, weight
):
    def write_wrongly(architecture, weights, path, familiarity):
        wrong = weights[weight].copy()
        wrong[0] += 0.5
        write_onnx(architecture, {**weights, weight: wrong}, path, familiarity)

    write_onnx = fp32.write_onnx
    model = ["--backend", "torch"] if recipe == "tabular" else ["--model", tiny_bert]
    command = [recipe, *model, "--max-steps", 2, "--output-dir", tmp_path]
    with monkeypatch.context() as patches:
        patches.setattr(fp32, "write_onnx", write_wrongly)
        failed = cli(*command)
    assert failed.status == 1
    assert "failed its check" in failed.err
    assert (tmp_path / "best" / "model.safetensors").exists()
    assert not list(tmp_path.glob("*export*"))

    assert cli(*command, "--resume").status == 0
    check = json.loads((tmp_path / "export" / "manifest.json").read_text())["check"]
    assert (check["passed"], check["rtol"], check["atol"]) == (True, 1e-3, 1e-5)
    assert {shape[0] for shape in check["batch_shapes"]} == {1, 2, 7, 16}


@pytest.mark.parametrize(("lead", "passes"), [(0.0, True), (1e-3, False)])
def test_another_path_passes_only_on_a_tie(tokenizer, lead, passes):
    task = Task("ner", UnitFeaturizer(Columns(), tokenizer, 16, "words"), [Tags(["LOC"])])
    tagger = Architecture(None, [TaggingHead(1, crf=False)])

    def logits(batch):
        return np.zeros((*batch["input_ids"].shape, 3)) + np.array([lead, 0, -9])

    def graph_that_prefers_b(batch):
        return {**tagger.head.decode(logits(batch), batch, {}), "tags": np.where(batch["unit_mask"], 1, -1)}

    reference = Reference(lambda batch: [logits(batch)], task.encode([NerExample("Oslo wins")])[0].rows)
    if passes:
        assert compare(graph_that_prefers_b, SavedModel(task, tagger, {}), reference)["passed"]
    else:
        with pytest.raises(RunError, match="answers differ"):
            compare(graph_that_prefers_b, SavedModel(task, tagger, {}), reference)
