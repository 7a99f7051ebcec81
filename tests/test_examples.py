"""The examples, as a user runs them, and their exports beside the real frameworks."""

import json
import runpy

import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.torch import load_file
from sklearn.datasets import load_digits

from tests.support import NER_SAMPLE, ROOT, TEXT_SAMPLE, cli, history, padded_batch, script

EXAMPLES = ROOT / "examples"
SMALL_BERT = "google/bert_uncased_L-2_H-128_A-2"


def exported(run, **inputs):
    session = onnxruntime.InferenceSession(run / "export" / "model.onnx")
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, inputs), strict=True))


def dev_scores(run):
    return json.loads((run / "metrics.json").read_text())["dev"]


@pytest.mark.slow
def test_bert_crf_learns_and_its_export_decodes_as_pytorch_crf_does(tmp_path):
    sentences = list(dict.fromkeys(NER_SAMPLE.read_text(encoding="utf-8").strip().split("\n\n")))
    train, dev = tmp_path / "train.conll", tmp_path / "dev.conll"
    train.write_text("\n\n".join(sentences[40:]), encoding="utf-8")
    dev.write_text("\n\n".join(sentences[:40]), encoding="utf-8")
    flags = ["--train", train, "--dev", dev, "--model", SMALL_BERT, "--bert-lr", 1e-3, "--lr", 1e-2]
    output = script(EXAMPLES / "bert_crf.py", *flags, "--epochs", 6, "--batch-size", 8, "--output-dir", tmp_path)
    assert output.status == 0, output.err
    assert dev_scores(tmp_path)["f1"] > 0.9
    weights = load_file(tmp_path / "best" / "model.safetensors")
    model = runpy.run_path(str(EXAMPLES / "bert_crf.py"))["BertCrf"](SMALL_BERT, len(weights["crf.transitions"])).eval()
    model.load_state_dict(weights)
    for lengths in ([1], [2], [9, 40, 3], [120]):
        ids, mask, _ = padded_batch(lengths).values()
        emissions = model(torch.tensor(ids), torch.tensor(mask))
        outputs = exported(tmp_path, input_ids=ids, attention_mask=mask)
        paths = [tags[:length].tolist() for tags, length in zip(outputs["tags"], lengths, strict=True)]
        assert paths == model.crf.decode(emissions, torch.tensor(mask).bool())
    assert b"site-packages" not in (tmp_path / "export" / "model.onnx").read_bytes()
    assert "only your own code can make its inputs" in cli("predict", tmp_path, "--text", "Oslo").err


@pytest.mark.slow
def test_the_mindspore_network_stops_when_its_callback_says_so(tmp_path):
    flags = ["--lr", 0.03, "--batch-size", 250, "--epochs", 30, "--output-dir", tmp_path]
    output = script(EXAMPLES / "mindspore_digits.py", *flags)
    assert output.status == 0, output.err
    *earlier, last = (record["dev"]["accuracy"] for record in history(tmp_path) if "dev" in record)
    assert max(earlier) < 0.9 <= last
    pixels, digits = (each[1500:] for each in load_digits(return_X_y=True))
    logits = exported(tmp_path, input_data=pixels.astype(np.float32) / 16)["logits"]
    assert (logits.argmax(axis=1) == digits).mean() == pytest.approx(dev_scores(tmp_path)["accuracy"])


@pytest.mark.slow
def test_the_bert4torch_classifier_learns_and_exports(tmp_path):
    flags = ["--train", TEXT_SAMPLE, "--model", SMALL_BERT, "--bert-lr", 5e-4, "--epochs", 5, "--batch-size", 8]
    output = script(EXAMPLES / "bert4torch_classifier.py", *flags, "--output-dir", tmp_path)
    assert output.status == 0, output.err
    assert dev_scores(tmp_path)["accuracy"] > 0.9  # on the tenth that it holds out, of three classes
    weights = load_file(tmp_path / "best" / "model.safetensors")
    kind = runpy.run_path(str(EXAMPLES / "bert4torch_classifier.py"))["Classifier"]
    model = kind(SMALL_BERT, len(weights["dense.bias"])).eval()
    model.load_state_dict(weights)
    ids, mask, segments = padded_batch([120, 5, 33]).values()
    expected = model(torch.tensor(ids * mask), torch.tensor(segments)).detach()
    np.testing.assert_allclose(
        exported(tmp_path, token_ids=ids * mask, segment_ids=segments)["logits"], expected, atol=1e-4
    )


def test_a_recipe_of_ones_own_has_flags_and_clear_errors(tmp_path):
    assert "--bert-lr X" in script(EXAMPLES / "bert_crf.py", "--help").out
    output = script(EXAMPLES / "bert_crf.py", "--bert-rl", 1)
    assert (output.status, "Did you mean --bert-lr?" in output.err) == (2, True)
