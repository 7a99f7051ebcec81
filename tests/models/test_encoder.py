"""The padding-free encoder against transformers."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel

from benchmarks.common import TINY_BERT
from tests.support import padded_batch, save_tiny_model
from trainers.backends.torch.encoders.post_norm import PaddingFreeEncoder
from trainers.config.training import ComputeOptions
from trainers.models.pretrained import post_norm
from trainers.models.pretrained.loader import load_pretrained
from trainers.utils.errors import InputError

FAMILIES = [
    ("bert", {}),
    ("bert", {"hidden_act": "gelu_new"}),
    ("roberta", {"type_vocab_size": 1, "layer_norm_eps": 1e-5}),
    ("xlm-roberta", {"type_vocab_size": 1}),
    ("distilbert", {}),
    ("electra", {"embedding_size": 16, "hidden_act": "relu"}),
]


def built_in(name, dropout=0.0, kernels="default"):
    pretrained = load_pretrained(str(name))
    encoder = PaddingFreeEncoder(pretrained.encoder.with_dropout(dropout), ComputeOptions(kernels=kernels))
    weights = {key: value for key, value in pretrained.read_weights().items() if key.startswith("encoder.")}
    encoder.load_state_dict({key.removeprefix("encoder."): torch.tensor(value) for key, value in weights.items()})
    return encoder


def tensors(lengths):
    return {name: torch.tensor(value) for name, value in padded_batch(lengths).items()}


@pytest.mark.slow
@pytest.mark.parametrize("kernels", ["default", "onednn"])
@pytest.mark.parametrize(("kind", "changes"), FAMILIES)
def test_outputs_and_gradients_equal_those_of_transformers(tmp_path, kind, changes, kernels):
    ours, theirs = (
        built_in(save_tiny_model(tmp_path, kind, **changes), kernels=kernels),
        AutoModel.from_pretrained(tmp_path),
    )
    batch = tensors([9, 1, 17, 4, 4, 128, 2, 30, 11])
    real = batch["attention_mask"].bool()
    their_batch = {name: batch[name] for name in batch if name != "token_type_ids" or kind in ("bert", "electra")}
    actual, expected = ours(**batch)[real], theirs(**their_batch).last_hidden_state[real]
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)

    direction = torch.randn_like(expected) / len(expected)
    for states in (actual, expected):
        (states * direction).sum().backward()
    gradients = {name: each.grad.numpy() for name, each in theirs.named_parameters() if each.grad is not None}
    renamed = post_norm.rename(gradients)
    assert len(renamed) == len(list(ours.parameters()))
    for name, parameter in ours.named_parameters():
        gradient = parameter.grad.to_dense()
        np.testing.assert_allclose(gradient, renamed[f"encoder.{name}"], rtol=1e-3, atol=1e-5, err_msg=name)


@pytest.mark.slow
def test_a_published_model_gives_the_outputs_of_transformers():
    name, batch = TINY_BERT, tensors([12, 40, 3])
    real, expected = batch["attention_mask"].bool(), AutoModel.from_pretrained(name)(**batch).last_hidden_state
    torch.testing.assert_close(built_in(name).eval()(**batch)[real], expected[real], rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("lengths", [[5, 0, 3], [0, 0]])
def test_padding_comes_out_as_zeros(tiny_bert, lengths):
    batch = tensors(lengths)
    states = built_in(tiny_bert)(**batch)
    assert states.isfinite().all()
    assert (states[batch["attention_mask"] == 0] == 0).all()


def test_dropout_acts_in_training_only(tiny_bert):
    encoder, batch = built_in(tiny_bert, dropout=0.3), tensors([6, 9])
    assert not torch.equal(encoder(**batch), encoder(**batch))
    torch.testing.assert_close(encoder.eval()(**batch), built_in(tiny_bert)(**batch))


@pytest.fixture
def folder(tiny_bert, tmp_path):
    return shutil.copytree(tiny_bert, tmp_path / "model")


@pytest.mark.parametrize("form", ["gamma and beta", "no prefix", "pickle", "bfloat16"])
def test_weights_are_read_as_they_are_published(tiny_bert, folder, form):
    file = folder / "model.safetensors"
    weights = {name: value.clone() for name, value in load_file(file).items()}
    file.unlink()
    if form == "pickle":
        torch.save(weights, folder / "pytorch_model.bin")
    elif form == "bfloat16":
        save_file({name: value.bfloat16() for name, value in weights.items()}, file)
    elif form == "no prefix":
        save_file({name.removeprefix("bert."): value for name, value in weights.items()}, file)
    else:
        old = {name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): name for name in weights}
        save_file({name: weights[new] for name, new in old.items()}, file)
    tolerance = 2**-8 if form == "bfloat16" else 0
    torch.testing.assert_close(built_in(folder).state_dict(), built_in(tiny_bert).state_dict(), rtol=tolerance, atol=0)


@pytest.mark.parametrize("layers", [1, 3])
def test_an_encoder_is_never_left_with_random_or_dropped_layers(folder, layers):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": layers}))
    with pytest.raises(InputError, match=r"missing: encoder.layers.2|extra: encoder.layers.1"):
        built_in(folder)


@pytest.mark.parametrize("missing", ["config.json", "model.safetensors", "tokenizer*"])
def test_an_incomplete_folder_is_refused(folder, missing):
    for path in folder.glob(missing):
        path.unlink()
    with pytest.raises(InputError, match="--model"):
        built_in(folder)
