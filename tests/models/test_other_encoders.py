"""Encoders that are not built in, and files that hold more or less than usual."""

import json
import shutil
from http.server import SimpleHTTPRequestHandler

import pytest
import sentencepiece
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel

import recipes
from tests.support import (
    MODERN_TOKENS,
    TEXT_SAMPLE,
    VOCABULARY,
    best_bytes,
    cli,
    dying_after,
    manifest,
    save_tiny_model,
    serving,
    succeed,
    tiny_tokenizer,
)
from trainers.models.pretrained.loader import load_pretrained
from trainers.models.pretrained.sentence_modules import read_modules
from trainers.models.pretrained.source import Source
from trainers.utils.errors import InputError

BRIEF = ["text", "--max-steps", 2, "--few-shot", "no", "--max-length", 32]
SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 48}
CAUSAL = {"gpt2": {"bos_token_id": 0, "eos_token_id": 0}, "qwen3": {"num_key_value_heads": 2, "head_dim": 16}}


def save_causal_model(folder, kind):
    config = AutoConfig.for_model(kind, vocab_size=len(VOCABULARY), **SIZES, **CAUSAL[kind])
    AutoModel.from_config(config).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder


def add_weights(folder, *names):
    file = folder / "model.safetensors"
    weights = {name: value.clone() for name, value in load_file(file).items()}
    save_file(weights | {name: torch.ones(4) for name in names}, file, {"format": "pt"})


def test_a_tokenizer_that_is_only_a_sentencepiece_model_loads(tmp_path):
    folder = save_tiny_model(tmp_path, "deberta-v2")
    for file in folder.glob("tokenizer*"):
        file.unlink()
    special = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3, "user_defined_symbols": "[MASK]"}
    special |= {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    sentencepiece.SentencePieceTrainer.train(
        input=TEXT_SAMPLE, model_prefix=folder / "spm", vocab_size=120, num_threads=1, minloglevel=2, **special
    )
    text = "the parcel came late"
    theirs = sentencepiece.SentencePieceProcessor(model_file=str(folder / "spm.model")).encode(text)
    assert load_pretrained(str(folder)).tokenizer.encode(text).ids == [1, *theirs, 2]


@pytest.mark.parametrize("kind", CAUSAL)
def test_a_causal_model_pools_its_last_token_and_never_its_first(tmp_path, kind):
    folder = save_causal_model(tmp_path, kind)
    assert recipes.text.run({"model": folder, "dry_run": True, "export": "none"}).config.pool == "last"
    for pool in ("cls", "pooler"):
        refused = cli("text", "--model", folder, "--pool", pool, "--dry-run")
        assert (refused.status, "Give --pool last" in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("kind", "changes", "causal"),
    [("bert", {"is_decoder": True}, True), ("albert", {}, False), ("mpnet", {}, False), ("deberta-v2", {}, False)],
)
def test_what_is_causal_is_told_by_what_it_computes(tmp_path, kind, changes, causal):
    assert load_pretrained(str(save_tiny_model(tmp_path, kind, **changes))).is_causal() == causal


@pytest.mark.parametrize(
    ("kind", "changes", "extra"),
    [
        (
            "bert",
            {"position_embedding_type": "relative_key"},
            "bert.encoder.layer.0.attention.self.distance_embedding.weight",
        ),
        ("bert", {}, "bert.encoder.layer.0.output.adapter.weight"),
        ("modernbert", MODERN_TOKENS, "model.layers.0.attn.Wo.bias"),
        ("mpnet", {}, "mpnet.encoder.layer.2.output.dense.weight"),
    ],
)
def test_weights_of_the_encoder_that_nothing_uses_are_refused(tmp_path, kind, changes, extra):
    add_weights(save_tiny_model(tmp_path, kind, **changes), extra)
    with pytest.raises(InputError, match=f"does not use, such as .*{extra.partition('.')[2]}"):
        load_pretrained(str(tmp_path)).read_weights()


@pytest.mark.parametrize(
    ("kind", "extra"),
    [
        ("bert", "bert.embeddings.position_ids"),
        ("deberta-v2", "deberta.embeddings.word_embeddings._weight"),
        ("deberta-v2", "mask_predictions.dense.weight"),
    ],
)
def test_constants_and_heads_in_a_file_are_no_reason_to_refuse_it(tmp_path, kind, extra):
    plain = load_pretrained(str(save_tiny_model(tmp_path, kind))).read_weights()
    add_weights(tmp_path, extra)
    assert load_pretrained(str(tmp_path)).read_weights().keys() == plain.keys()


@pytest.mark.slow
def test_a_run_that_has_begun_resumes_despite_unused_weights_and_a_missing_pooler(tmp_path):
    folder = save_tiny_model(tmp_path / "model", "mpnet")
    command = [*BRIEF, "--model", folder, "--save-steps", 1, "--export", "none", "--resume", "--output-dir"]
    succeed(*command, tmp_path / "whole")
    with dying_after(1):
        cli(*command, tmp_path / "broken")
    add_weights(folder, "mpnet.encoder.layer.2.output.dense.weight")
    succeed(*command, tmp_path / "broken")
    assert best_bytes(tmp_path / "broken") == best_bytes(tmp_path / "whole")
    assert cli(*command, tmp_path / "new").status == 2


@pytest.mark.slow
def test_deberta_trains_in_fp32_where_auto_would_take_bf16(tmp_path, monkeypatch):
    monkeypatch.setattr("trainers.backends.torch.devices._cpu_capabilities", lambda: {"avx512_bf16": True})
    command = [*BRIEF, "--model", save_tiny_model(tmp_path / "model", "deberta"), "--export", "none"]
    assert "in fp32" in succeed(*command, "--output-dir", tmp_path / "run")
    refused = cli(*command, "--precision", "bf16", "--output-dir", tmp_path / "other")
    assert (refused.status, "Give fp32" in refused.err) == (2, True)


@pytest.mark.slow
def test_an_encoder_that_cannot_be_exported_is_refused_before_training(tmp_path):
    folder = save_tiny_model(tmp_path / "model", "longformer", attention_window=4, num_hidden_layers=1)
    refused = cli(*BRIEF, "--model", folder, "--output-dir", tmp_path / "run")
    assert (refused.status, "cannot be exported" in refused.err, (tmp_path / "run").exists()) == (2, True, False)
    succeed(*BRIEF, "--model", folder, "--export", "none", "--output-dir", tmp_path / "run")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The hub's cache, with no hub behind it."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return tmp_path / "cache"


def test_a_hub_that_cannot_be_reached_is_named_with_the_ways_around_it(cache):
    refused = cli("text", "--model", "team/model", "--dry-run")
    assert refused.status == 2 and "Check the name" not in refused.err
    assert "HF_ENDPOINT" in refused.err and "HF_HUB_OFFLINE" in refused.err


def test_a_file_is_absent_only_if_the_mirror_says_so(cache, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    source = Source("team/model", "a" * 40)
    with serving(tmp_path) as address:  # it has no such file, and none of the hub's own headers
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        assert read_modules(source) is None
        assert "Check the name" in cli("text", "--model", "team/model", "--dry-run").err
        monkeypatch.setattr(SimpleHTTPRequestHandler, "do_HEAD", lambda handler: handler.send_error(403))
        with pytest.raises(InputError, match="--model team/model"):
            read_modules(source)


def test_offline_a_cache_that_does_not_know_of_modules_is_told_from_one_that_knows_of_none(cache):
    source, absent = Source("team/model", "a" * 40), cache / "models--team--model" / ".no_exist" / ("a" * 40)
    absent.mkdir(parents=True)
    assert source.may_hide("modules.json")
    (absent / "modules.json").touch()
    assert not source.may_hide("modules.json")


@pytest.mark.slow
def test_a_revision_is_loaded_and_its_commit_recorded(cache, tiny_bert, tmp_path):
    model, commits = cache / "models--team--model", {"main": "a" * 40, "v1": "b" * 40}
    shutil.copytree(tiny_bert, model / "snapshots" / commits["main"])
    save_tiny_model(model / "snapshots" / commits["v1"], num_hidden_layers=1)
    (model / "refs").mkdir()
    for name, commit in commits.items():
        (model / "refs" / name).write_text(commit)
    for revision, layers, commit in (("", 2, "main"), ("@v1", 1, "v1"), (f"@{commits['v1']}", 1, "v1")):
        succeed(*BRIEF, "--model", f"team/model{revision}", "--output-dir", tmp_path / "run", "--overwrite")
        encoder = json.loads((tmp_path / "run" / "best" / "manifest.json").read_text())["architecture"]["encoder"]
        assert (encoder["layers"], encoder["source"]) == (layers, f"team/model@{commits[commit]}")
        assert manifest(tmp_path / "run")["check"]["passed"]
