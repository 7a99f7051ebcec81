"""A sentence encoder's own pooling and modules."""

import json

import numpy as np
import pytest

import recipes
from tests.sentence_encoders import NORMALIZE, POOLINGS, dense, pooling, save_sentence_encoder, sentence_vector
from tests.support import best_bytes, best_weights, cli, dying_after, manifest, padded_batch, succeed
from trainers.backends.placement import Placement, open_backend
from trainers.inference.session import Session
from trainers.models.architecture import Architecture
from trainers.models.heads.pooled import SoftmaxHead
from trainers.models.pretrained.loader import load_pretrained
from trainers.onnx.architecture import write_onnx

EVERY_KIND = [
    pooling(*POOLINGS),
    dense(192, 24, "GELU"),
    ("Dropout", {"dropout": 0.5}),
    ("LayerNorm", {"dimension": 24}),
    NORMALIZE,
    dense(24, 40, "Identity", bias=False),
]
LIKE_LABSE = [pooling("cls"), dense(32, 80), NORMALIZE]
BRIEF = ["text", "--max-steps", 2, "--few-shot", "no", "--precision", "fp32", "--max-length", 32]


@pytest.fixture(scope="module")
def like_labse(tiny_bert, tmp_path_factory):
    return save_sentence_encoder(tiny_bert, tmp_path_factory.mktemp("labse") / "model", *LIKE_LABSE)


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["torch", "mindspore", "onnx"])
def test_every_pooling_and_module_computes_what_it_does_in_plain_torch(tiny_bert, tmp_path, runtime):
    folder = save_sentence_encoder(tiny_bert, tmp_path / "model", *EVERY_KIND)
    pretrained, lengths = load_pretrained(str(folder)), [12, 5, 1]
    model = Architecture(pretrained.encoder, [SoftmaxHead(3, "modules", modules=pretrained.modules())])
    weights = model.initial_weights(0) | pretrained.read_weights() | pretrained.read_module_weights()
    weights, batch = {name: weights[name] for name in model.shapes()}, padded_batch(lengths)
    if runtime == "onnx":
        write_onnx(model, weights, tmp_path / "model.onnx")
        session = Session(tmp_path / "model.onnx", with_vectors=True)
        vectors = session(batch)["vectors"]
        assert np.isfinite(session(padded_batch([3, 0]))["vectors"]).all()
    else:
        backend = open_backend(Placement(runtime, "cpu"), model)
        backend.load_weights(weights)
        vectors = backend.vectors(batch)
    for row, length in enumerate(lengths):
        expected = sentence_vector(folder, EVERY_KIND, **{name: each[row, :length] for name, each in batch.items()})
        np.testing.assert_allclose(vectors[row], expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "flags", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, {}, "cls"),
        ({"pooling_mode_lasttoken": True}, {}, "last"),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True}, {}, "modules"),
        ({"pooling_mode": "weightedmean"}, {}, "modules"),
        ({"pooling_mode": "cls"}, {"pool": "max"}, "max"),
        ({"pooling_mode": "cls"}, {"layers": 1}, "mean"),
    ],
)
def test_the_default_pooling_is_the_models_own(tiny_bert, tmp_path, settings, flags, pool):
    folder = save_sentence_encoder(tiny_bert, tmp_path / "model", ("Pooling", settings), NORMALIZE)
    assert recipes.text.run({"model": folder, "dry_run": True, **flags}).config.pool == pool


@pytest.mark.slow
def test_a_normalize_at_the_end_leaves_a_linear_heads_training_as_it_is(tiny_bert, tmp_path):
    folder = save_sentence_encoder(tiny_bert, tmp_path / "model", pooling("mean"), NORMALIZE)
    for name, model in (("plain", tiny_bert), ("sentences", folder)):
        succeed(*BRIEF, "--model", model, "--export", "none", "--output-dir", tmp_path / name)
    assert best_bytes(tmp_path / "plain") == best_bytes(tmp_path / "sentences")


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["torch", "mindspore"])
def test_a_dense_module_is_trained_at_the_encoders_rate_and_exported(like_labse, tmp_path, backend):
    flags = ["--backend", backend, "--lr", 1e-4, "--other-lr", 0.1, "--dev-fraction", 0]
    succeed(*BRIEF, "--model", like_labse, *flags, "--output-dir", tmp_path)
    began = load_pretrained(str(like_labse)).read_module_weights()["pooler.0.weight"]
    assert 0 < np.abs(best_weights(tmp_path)["pooler.0.weight"] - began).max() < 1e-3
    assert manifest(tmp_path)["check"]["passed"]


@pytest.mark.slow
def test_init_from_keeps_the_modules_or_their_absence(like_labse, tmp_path):
    brief = [*BRIEF, "--export", "none", "--output-dir"]
    for name, flags in (("with", []), ("without", ["--pool", "mean"])):
        succeed(*brief, tmp_path / name, "--model", like_labse, *flags)
        for model in ([], ["--model", like_labse]):
            unmoved = ["--init-from", tmp_path / name, "--lr", 0, "--other-lr", 0, "--overwrite"]
            succeed(*brief, tmp_path / "next", *unmoved, *model)
            assert best_bytes(tmp_path / "next") == best_bytes(tmp_path / name)
    refused = cli(*brief, tmp_path / "other", "--init-from", tmp_path / "with", "--pool", "mean")
    assert (refused.status, "Leave out --pool" in refused.err) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("began_with", [[], ["--pool", "mean"]], ids=["its modules", "the mean, as in formats 1 and 2"])
def test_a_run_resumes_with_the_pooling_that_it_began_with(like_labse, tmp_path, began_with):
    command = [*BRIEF, "--model", like_labse, "--save-steps", 1, "--export", "none", "--resume", "--output-dir"]
    succeed(*command, tmp_path / "whole", *began_with)
    with dying_after(1):
        cli(*command, tmp_path / "broken", *began_with)
    succeed(*command, tmp_path / "broken")
    assert best_bytes(tmp_path / "broken") == best_bytes(tmp_path / "whole")


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        ([("LSTM", {}), pooling("mean")], "a module LSTM"),
        ([pooling("mean"), dense(32, 8, "Mish")], "with Mish"),
        ([pooling("mean"), ("Dense", dense(32, 32)[1] | {"use_residual": True})], "use_residual"),
    ],
)
def test_a_module_that_is_not_supported_is_refused_with_a_way_out(tiny_bert, tmp_path, modules, message):
    command = ["text", "--model", save_sentence_encoder(tiny_bert, tmp_path / "model", *modules), "--dry-run"]
    refused = cli(*command)
    assert (refused.status, message in refused.err, "--pool mean" in refused.err) == (2, True, True)
    succeed(*command, "--pool", "mean")


def test_a_module_is_never_read_from_outside_the_model(tiny_bert, tmp_path):
    folder = save_sentence_encoder(tiny_bert, tmp_path / "model", pooling("cls"))
    (folder / "1_Pooling").rename(tmp_path / "outside")
    (folder / "modules.json").write_text(json.dumps([{}, {"path": "../outside", "type": "Pooling"}]))
    assert "outside the model" in cli("text", "--model", folder, "--dry-run").err
