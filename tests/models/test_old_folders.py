import json
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel

from tests.support import VOCABULARY, best_bytes, cli, padded_batch, save_tiny_model
from trainers import InputError, load_bert4torch
from trainers.models.pretrained.loader import load_pretrained


def old_folder(model, folder, vocabulary=VOCABULARY, rename=lambda name: name, **changes):
    """As Google's and HFL's first releases have it."""
    folder.mkdir()
    config = json.loads((model / "config.json").read_text())
    kept = {
        name: value
        for name, value in config.items()
        if name.endswith(("_size", "_prob", "_act", "_embeddings")) or name.startswith("num_")
    }
    (folder / "bert_config.json").write_text(json.dumps({**kept, "directionality": "bidi", **changes}))
    (folder / "vocab.txt").write_text("\n".join(vocabulary) + "\n", encoding="utf-8")
    weights = {
        rename(name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")): value
        for name, value in load_file(model / "model.safetensors").items()
    }
    torch.save(weights, folder / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    return folder


def train(model, run):
    return cli("text", "--model", model, "--pool", "pooler", "--max-steps", 2, "--export", "none", "--output-dir", run)


@pytest.mark.slow
def test_an_old_style_folder_trains_as_the_new_one_does(tiny_bert, tmp_path):
    assert train(old_folder(tiny_bert, tmp_path / "old"), tmp_path / "first").status == 0
    assert train(tiny_bert, tmp_path / "second").status == 0
    assert best_bytes(tmp_path / "first") == best_bytes(tmp_path / "second")


def test_a_vocabulary_with_capitals_keeps_them(tiny_bert, tmp_path):
    folder = old_folder(tiny_bert, tmp_path / "old", [word.replace("lima", "Lima") for word in VOCABULARY])
    assert load_pretrained(str(folder)).tokenizer.encode("Lima").tokens == ["[CLS]", "Lima", "[SEP]"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rename": lambda name: name.replace("bert.", "model.")}, "No weight fits"),
        ({"num_hidden_layers": 3}, "missing: encoder.layers.2"),
        ({"use_relative_position": True}, "not that of a plain BERT"),
    ],
)
def test_an_encoder_that_would_be_random_or_another_is_an_error(tiny_bert, tmp_path, changes, message):
    output = train(old_folder(tiny_bert, tmp_path / "old", **changes), tmp_path / "run")
    assert (output.status, message in output.err, (tmp_path / "run").exists()) == (2, True, False)


@pytest.mark.parametrize("prefix", ["bert.", ""])
def test_bert4torch_gets_the_weights_with_or_without_their_prefix(tiny_bert, tmp_path, prefix):
    folder = old_folder(tiny_bert, tmp_path / "old", rename=lambda name: name.replace("bert.", prefix))
    ids, mask, segments = map(torch.tensor, padded_batch([9, 4]).values())
    with torch.no_grad():
        _, pooled = load_bert4torch(folder, with_pool=True).eval()([ids * mask, segments])
        np.testing.assert_allclose(pooled, AutoModel.from_pretrained(tiny_bert)(ids, mask, segments)[1], atol=1e-5)


def test_bert4torch_is_refused_random_parts_other_encoders_and_its_own_absence(tiny_bert, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"no weights for pooler.weight, pooler.bias"):
        load_bert4torch(
            old_folder(tiny_bert, tmp_path / "old", rename=lambda name: name.replace("pooler", "gone")), with_pool=True
        )
    with pytest.raises(InputError, match="is not a BERT"):
        load_bert4torch(save_tiny_model(tmp_path / "roberta", "roberta"))
    with pytest.raises(InputError, match=r"does not fit the options keep_tokens. Weights of the wrong shape"):
        load_bert4torch(tiny_bert, keep_tokens=[0, 1, 2])
    with pytest.raises(InputError, match="checkpoint_path would be ignored"):
        load_bert4torch(tiny_bert, checkpoint_path=tiny_bert)
    monkeypatch.setitem(sys.modules, "bert4torch", None)
    with pytest.raises(InputError, match=r'pip install "classifier-recipes\[bert4torch\]"'):
        load_bert4torch(tiny_bert)
