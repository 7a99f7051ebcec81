"""ModernBERT against transformers, on rows that are longer than its local window."""

import json
import shutil

import numpy as np
import pytest
import torch
from transformers import AutoModel

import recipes
from tests.support import (
    MODERN_TOKENS,
    best_bytes,
    dying_after,
    losses,
    manifest,
    padded_batch,
    save_tiny_model,
    succeed,
)
from trainers.backends.placement import Placement, open_backend
from trainers.backends.torch.encoders import attention
from trainers.inference.session import Session
from trainers.models.architecture import Architecture
from trainers.models.heads.tagging import TaggingHead
from trainers.models.pretrained import modern_bert
from trainers.models.pretrained.loader import load_pretrained
from trainers.onnx.architecture import write_onnx

LENGTHS = [9, 1, 70, 4, 128, 2, 30]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny_model(
        tmp_path_factory.mktemp("modern"), "modernbert", num_hidden_layers=4, local_attention=8, **MODERN_TOKENS
    )


@pytest.fixture(scope="module")
def shallow(tmp_path_factory):
    """One global layer and one local one. MindSpore's time to compile grows with the layers."""
    folder = tmp_path_factory.mktemp("shallow")
    return save_tiny_model(folder, "modernbert", num_hidden_layers=2, local_attention=8, **MODERN_TOKENS)


def opened(folder, backend):
    """With a head whose logits are the states, and one more."""
    pretrained = load_pretrained(str(folder))
    model = Architecture(pretrained.encoder, [TaggingHead(16, crf=False)])
    head = {"head.weight": np.eye(33, 32, dtype=np.float32), "head.bias": np.zeros(33, np.float32)}
    opened = open_backend(Placement(backend, "cpu"), model)
    opened.load_weights({**pretrained.read_weights(), **head})
    return model, opened


def their_states(model, batch):
    return model(**{name: torch.tensor(batch[name]) for name in ("input_ids", "attention_mask")}).last_hidden_state


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["torch", "mindspore", "onnx"])
def test_the_states_are_those_of_transformers(folder, tmp_path, runtime):
    batch, (model, backend) = padded_batch(LENGTHS), opened(folder, runtime.replace("onnx", "torch"))
    batch["unit_mask"], real = batch["attention_mask"], batch["attention_mask"] > 0
    if runtime == "onnx":
        write_onnx(model, backend.weights(), tmp_path / "model.onnx")
        states = Session(tmp_path / "model.onnx", with_vectors=True)(batch)["vectors"]
    else:
        states = backend.logits(batch)[0][..., :32]
    expected = their_states(AutoModel.from_pretrained(folder), batch).detach().numpy()
    np.testing.assert_allclose(states[real], expected[real], rtol=1e-4, atol=2e-5)
    everywhere = their_states(AutoModel.from_pretrained(folder, local_attention=256), batch).detach().numpy()
    assert np.abs(everywhere - expected)[real].max() > 0.1


@pytest.mark.parametrize("cheap_dropout", [False, True])
def test_the_gradients_are_those_of_transformers(folder, monkeypatch, cheap_dropout):
    if cheap_dropout:  # its path, with nothing dropped
        monkeypatch.setattr(attention, "fits_a_byte", lambda rate: True)
        monkeypatch.setattr(attention, "draw_kept", lambda shape, rate, kind: (torch.ones(shape, dtype=kind), 1))
    batch, ours, theirs = (
        padded_batch(LENGTHS),
        opened(folder, "torch")[1].network.encoder,
        AutoModel.from_pretrained(folder),
    )
    direction = torch.randn(len(LENGTHS), 128, 32) * torch.tensor(batch["attention_mask"])[..., None] / sum(LENGTHS)
    for states in (ours({name: torch.tensor(values) for name, values in batch.items()}), their_states(theirs, batch)):
        (states * direction).sum().backward()
    expected = modern_bert.rename({name: each.grad.numpy() for name, each in theirs.named_parameters()})
    assert expected.keys() == dict(ours.named_parameters()).keys()
    for name, parameter in ours.named_parameters():
        np.testing.assert_allclose(parameter.grad, expected[name], rtol=1e-3, atol=1e-5, err_msg=name)


@pytest.mark.slow
def test_both_backends_train_it_alike_and_each_format_passes_its_check(shallow, tmp_path):
    command = [
        "ner",
        "--model",
        shallow,
        "--head",
        "softmax",
        "--max-length",
        32,
        "--max-steps",
        4,
        "--lr",
        3e-3,
        "--precision",
        "fp32",
        "--dropout",
        0,
    ]
    formats = ["--export", "fp16", "int8", "hf-encoder", "--max-metric-drop", 1]
    succeed(*command, *formats, "--backend", "torch", "--output-dir", tmp_path / "torch")
    succeed(*command, "--backend", "mindspore", "--output-dir", tmp_path / "mindspore")
    assert losses(tmp_path / "mindspore") == pytest.approx(losses(tmp_path / "torch"), rel=1e-3)
    assert manifest(tmp_path / "torch")["bundles"]["hf-encoder"]["check"]["passed"]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["torch", "mindspore"])
def test_a_pruned_classifier_trains_with_dropout(folder, tmp_path, backend):
    flags = ["--layers", 2, "--pool", "cls", "--dropout", 0.1, "--max-steps", 2, "--backend", backend]
    flags += ["--max-length", 32]  # one shape for MindSpore to compile
    succeed("text", "--model", folder, *flags, "--output-dir", tmp_path)
    assert manifest(tmp_path)["check"]["passed"]


@pytest.mark.parametrize("use_transformers", [False, True], ids=["built in", "through transformers"])
def test_the_keys_for_transformers_4_are_written_too(tmp_path, use_transformers):
    old = {"global_rope_theta": 500.0, "local_rope_theta": 700.0, "global_attn_every_n_layers": 2}
    tokens = {f"{role}_token_id": token for role, token in {"pad": 0, "bos": 2, "cls": 2, "eos": 3, "sep": 3}.items()}
    pretrained = load_pretrained(
        str(save_tiny_model(tmp_path, "modernbert", num_hidden_layers=3, **old, **tokens)), use_transformers
    )
    if use_transformers:
        began = {key: value for key, value in pretrained.encoder.config.items() if key not in old}
        written = modern_bert.with_version_4_keys(began)
    else:
        written = modern_bert.configuration(pretrained.encoder, pretrained.tokenizer)
    assert {key: written[key] for key in old | tokens} == old | tokens


def test_a_variant_with_biases_runs_through_transformers(tmp_path):
    variant = save_tiny_model(tmp_path, "modernbert", attention_bias=True, **MODERN_TOKENS)
    assert load_pretrained(str(variant)).encoder.kind == "foreign"


def test_a_built_in_variant_can_be_run_through_transformers(folder):
    assert load_pretrained(str(folder)).encoder.kind == "modern_bert"
    assert load_pretrained(str(folder), use_transformers=True).encoder.kind == "foreign"


@pytest.mark.slow
def test_a_run_that_began_through_transformers_goes_on_that_way(folder, tmp_path):
    settings = {"model": folder, "max_steps": 4, "save_steps": 2, "export": "none", "resume": True, "few_shot": "no"}
    with dying_after(3):
        recipes.text.run({**settings, "use_transformers": True, "output_dir": tmp_path / "broken"})
    shutil.copytree(tmp_path / "broken", tmp_path / "told")
    recipes.text.run({**settings, "output_dir": tmp_path / "broken"})
    recipes.text.run({**settings, "use_transformers": True, "output_dir": tmp_path / "told"})
    assert best_bytes(tmp_path / "broken") == best_bytes(tmp_path / "told")

    settings = {"model": folder, "init_from": tmp_path / "broken", "max_steps": 1, "export": "none"}
    recipes.text.run({**settings, "output_dir": tmp_path / "next"})
    saved = json.loads((tmp_path / "next" / "best" / "manifest.json").read_text())
    assert saved["architecture"]["encoder"]["kind"] == "foreign"
