"""Each kind of graph against the framework, at shapes that the export never saw."""

import numpy as np
import onnx
import pytest
import torch
from transformers import AutoModel

from tests.support import padded_batch, save_tiny_model
from trainers.backends.placement import Placement, open_backend
from trainers.inference.session import Session
from trainers.models.architecture import Architecture
from trainers.models.heads.pooled import SoftmaxHead
from trainers.models.heads.tagging import TaggingHead
from trainers.models.pretrained.loader import load_pretrained
from trainers.onnx import files
from trainers.onnx.architecture import write_onnx
from trainers.onnx.encoders.post_norm import skip_padding
from trainers.onnx.tensors import observe


def exported(folder, describe, path):
    pretrained = load_pretrained(str(folder))
    model, random = describe(pretrained.encoder), np.random.default_rng(0)
    backend = open_backend(Placement("torch", "cpu"), model)
    new = {name: random.normal(0, 0.5, shape).astype(np.float32) for name, shape in model.new_shapes().items()}
    backend.load_weights({**new, **pretrained.read_weights()}, strict=False)
    write_onnx(model, backend.weights(), path)
    onnx.checker.check_model(path, full_check=True)
    assert [opset.domain for opset in onnx.load(path).opset_import] == [""]
    return model, backend, Session(path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "changes", "crf"),
    [
        ("bert", {}, True),
        ("bert", {"hidden_act": "gelu_new"}, False),
        ("roberta", {"type_vocab_size": 1}, True),
        ("distilbert", {}, True),
        ("electra", {"embedding_size": 16, "hidden_act": "relu"}, True),
        ("albert", {"embedding_size": 16}, True),
    ],
)
def test_a_tagger_decodes_every_length_as_the_framework_does(tmp_path, kind, changes, crf):
    folder = save_tiny_model(tmp_path / "model", kind, **changes)
    model, backend, session = exported(
        folder, lambda encoder: Architecture(encoder, [TaggingHead(3, crf=crf, dropout=0.1)]), tmp_path / "model.onnx"
    )
    for lengths in ([1], [2], [9], [40], [128], [40, 1, 9, 2], [1, 60, 0]):
        batch = padded_batch(lengths)
        del batch["token_type_ids"]
        batch["unit_mask"] = batch["attention_mask"] * (np.arange(max(lengths)) % 3 != 1)
        expected, actual = model.decode(backend.logits(batch), batch, backend.weights("crf.")), session(batch)
        np.testing.assert_array_equal(actual["tags"], expected["tags"])
        np.testing.assert_allclose(actual["marginals"], expected["marginals"], rtol=1e-3, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "pool"),
    [
        ("bert", "cls"),
        ("bert", "pooler"),
        ("bert", "mean"),
        ("bert", "max"),
        ("distilbert", "mean"),
        ("albert", "mean"),
    ],
)
def test_a_classifier_gives_what_transformers_gives_for_each_row_without_its_padding(tmp_path, kind, pool):
    folder = save_tiny_model(tmp_path / "model", kind)
    _, backend, session = exported(
        folder, lambda encoder: Architecture(encoder, [SoftmaxHead(3, pool, dropout=0.1)]), tmp_path / "m.onnx"
    )
    lengths, head, reference = [12, 5, 1], backend.weights("head."), AutoModel.from_pretrained(folder)
    batch = padded_batch(lengths)
    in_onnx, in_framework = session(batch)["probabilities"], torch.tensor(backend.logits(batch)[0]).softmax(1)
    for row, length in enumerate(lengths):
        alone = {name: torch.tensor(value[row : row + 1, :length]) for name, value in batch.items()}
        output = reference(**{name: alone[name] for name in alone if kind != "distilbert" or name != "token_type_ids"})
        states = output.last_hidden_state[0].detach()
        pooled = {"cls": states[0], "mean": states.mean(0), "max": states.amax(0)}.get(pool)
        pooled = output.pooler_output[0].detach() if pool == "pooler" else pooled
        expected = torch.tensor(head["head.weight"] @ pooled.numpy() + head["head.bias"]).softmax(0)
        np.testing.assert_allclose(in_onnx[row], expected, rtol=1e-3, atol=1e-5)
        np.testing.assert_allclose(in_framework[row], expected, rtol=1e-3, atol=1e-5)
    assert np.isfinite(session(padded_batch([1, 60, 0]))["probabilities"]).all()


@pytest.mark.parametrize(
    ("head", "tokens"),
    [(TaggingHead(2, True), [18, 18]), (SoftmaxHead(3, "mean"), [18, 18]), (SoftmaxHead(3, "cls"), [18, 4])],
)
def test_a_packed_graph_has_same_costs_and_rules_and_computes_only_on_the_tokens_that_count(
    tiny_bert, tmp_path, head, tokens
):
    _, _, padded = exported(tiny_bert, lambda encoder: Architecture(encoder, [head]), tmp_path / "padded.onnx")
    model = files.load(tmp_path / "padded.onnx")
    skip_padding(model, layers=2, size=32)
    files.save(model, tmp_path / "packed.onnx")
    for lengths in ([0], [0, 3], [12, 5, 0, 1]):
        batch = padded_batch(lengths)
        batch["unit_mask"], real = batch["attention_mask"], np.array(lengths) > 0
        for name, values in Session(tmp_path / "packed.onnx")(batch).items():
            assert np.isfinite(values).all()
            np.testing.assert_allclose(values[real], padded(batch)[name][real], rtol=1e-3, atol=1e-5)
    seen, weights = observe(model, batch), model.graph.initializers
    inputs = (weights[f"encoder.layers.{layer}.expand.weight"].consumers()[0].inputs[0] for layer in range(2))
    assert [seen[each.name].size // 32 for each in inputs] == tokens
