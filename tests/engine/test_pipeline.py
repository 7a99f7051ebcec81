"""The pipeline in memory, and the tables that lead from a description to its builders."""

from dataclasses import dataclass

import numpy as np
import pytest

import recipes
from tests.support import best_weights, history
from trainers import InputError
from trainers.backends.placement import Placement, open_backend
from trainers.data.dev_set import with_dev
from trainers.engine.pipeline import run_pipeline
from trainers.models.architecture import ENCODERS, HEADS, Architecture
from trainers.models.encoders.encoder import Encoder
from trainers.models.encoders.mlp import MLP
from trainers.models.encoders.trees import Trees
from trainers.models.heads.pooled import SoftmaxHead
from trainers.onnx import architecture as graphs


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tabular", "text", "ner"])
def test_the_pipeline_gives_a_runs_weights_and_history_without_a_file_or_a_word(
    name, tiny_bert, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    recipe, model = getattr(recipes, name), {} if name == "tabular" else {"model": tiny_bert}
    config = recipe.Config.of({"train": recipe.SAMPLE, "epochs": 2, "backend": "torch", "export": "none", **model})
    splits = with_dev(recipe.read(config), config)
    capfd.readouterr()
    trained = run_pipeline(recipe.build(config, splits).experiment).training
    assert (capfd.readouterr(), list(tmp_path.iterdir())) == (("", ""), [])

    run = recipe.run(config).output_dir
    np.testing.assert_equal(trained.weights, best_weights(run))
    assert trained.progress.history == history(run)


def needs_torch(kind):
    return kind.torch_only not in (None, Encoder.torch_only)


@pytest.mark.mindspore
def test_every_kind_is_in_every_table_or_says_that_it_needs_torch():
    from trainers.backends.mindspore import network as on_mindspore
    from trainers.backends.torch import network as on_torch

    kinds = {*ENCODERS.values(), *HEADS.values()}
    assert graphs.BUILDERS.keys() == kinds
    kinds.remove(Trees)  # no framework trains them
    assert on_torch.BUILDERS.keys() == kinds
    assert on_mindspore.BUILDERS.keys() == {kind for kind in kinds if not needs_torch(kind)}


@dataclass(frozen=True)
class Unregistered(SoftmaxHead):
    kind = "unregistered"


@pytest.mark.slow
@pytest.mark.mindspore
def test_a_kind_that_a_table_lacks_does_not_pass_for_its_parent(tmp_path):
    known = Architecture(MLP([0.0], [1.0]), [SoftmaxHead(2)])
    model = known.with_head(Unregistered(2))
    for backend in ("torch", "mindspore"):
        with pytest.raises(InputError, match="does not support Unregistered"):
            open_backend(Placement(backend, "cpu"), model)
    with pytest.raises(InputError, match="ONNX export does not support Unregistered"):
        graphs.write_onnx(model, {}, tmp_path / "model.onnx")
    with pytest.raises(InputError, match="does not support unregistered"):
        Architecture.from_json(model.to_json())
