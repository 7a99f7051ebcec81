"""The hf export, read by transformers' real `pipeline`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from tokenizers import Tokenizer, models

from tests.support import (
    ROOT,
    VOCABULARY,
    WITHOUT_TORCH,
    best_weights,
    cli,
    manifest,
    python,
    save_tiny_model,
    snapshot,
)
from trainers import Predictor
from trainers.data.examples import Columns, TextExample
from trainers.export.hf import export, heads
from trainers.export.hf.check import check_folder
from trainers.models.architecture import Architecture
from trainers.models.heads.pooled import SigmoidHead, SoftmaxHead
from trainers.models.heads.span import SpanHead
from trainers.models.heads.tagging import TaggingHead
from trainers.models.pretrained import post_norm
from trainers.models.pretrained.loader import load_pretrained
from trainers.runs.saved_model import SavedModel
from trainers.tasks.featurizers.text import TextFeaturizer
from trainers.tasks.targets.classes import Classes
from trainers.tasks.task import Task

TEXTS = ["visit oslo", "the bank of Lima wins [SEP] 😀", "北京 zorvania", "a"]
LABELS = ["10", "9", "好"]


def classifier(folder, pool):
    """As if it had been trained on pairs and calibrated."""
    pretrained = load_pretrained(str(folder))
    featurizer = TextFeaturizer(Columns(label="label", text="text", pair="pair"), pretrained.tokenizer, 64, "windows")
    task = Task("text", featurizer, [Classes(LABELS)])
    architecture = Architecture(pretrained.encoder, [SoftmaxHead(len(LABELS), pool, dropout=0.1, temperature=1.7)])
    random = np.random.default_rng(0)
    new = {name: random.normal(0, 0.5, shape).astype(np.float32) for name, shape in architecture.new_shapes().items()}
    encoder = {name: value for name, value in pretrained.read_weights().items() if name.startswith("encoder.")}
    return SavedModel(task, architecture, encoder | new)


def export_classifier(folder, pool, run, format="hf"):
    classifier(folder, pool).save(run / "best")
    # The check has to pass over what the pipeline reads in another way: a long text, and an empty second one.
    pairs = [*((a, b) for a in TEXTS for b in TEXTS[:2]), ("oslo " * 70, "a"), ("oslo", "")]
    (run / "data.json").write_text(json.dumps([{"text": a, "pair": b, "label": "9"} for a, b in pairs]))
    return cli("export", run, "--formats", format, "--data", run / "data.json")


def train_ner(folder, *flags, format="hf"):
    def labelled(before, name, label, after):
        span = {"start": len(before), "end": len(before + name), "label": label}
        return {"text": before + name + after, "entities": [span]}

    names = [("zorvania", "LOC"), ("北京", "LOC"), ("a19 labs", "ORG")]
    rows = [labelled(a, *name, b) for name in names for a in ("", "visit £", "😀") for b in (".", " wins")]
    (folder / "train.json").write_text(json.dumps(rows))
    flags = ["--train", folder / "train.json", "--dev-fraction", 0, *flags, "--output-dir", folder / "run"]
    output = cli("ner", "--backend", "torch", "--export", format, *flags)
    assert output.status == 0, output.err
    return folder / "run", output.err, [row["text"] for row in rows]


def pipeline(task, run, format="hf"):
    import transformers

    return transformers.pipeline(task, str(run / "export" / format))


def entry(run, format="hf"):
    return manifest(run)["bundles"][format]


@pytest.mark.parametrize(
    ("kind", "changes", "pool", "class_name"),
    [
        ("bert", {}, "pooler", "Bert"),
        ("bert", {"hidden_act": "gelu_new", "type_vocab_size": 1}, "cls", "Electra"),
        ("roberta", {"pad_token_id": 0, "type_vocab_size": 1}, "pooler", "Roberta"),
        ("distilbert", {}, "cls", "DistilBert"),
        ("electra", {"embedding_size": 16}, "cls", "Electra"),
    ],
)
def test_the_pipeline_gives_a_classifiers_calibrated_scores(tmp_path, kind, changes, pool, class_name):
    run = tmp_path / "run"
    output = export_classifier(save_tiny_model(tmp_path / "model", kind, **changes), pool, run)
    assert (output.status, f"{run / 'export' / 'hf'}: " in output.out) == (0, True), output.err
    classify = pipeline("text-classification", run)
    assert type(classify.model).__name__ == f"{class_name}ForSequenceClassification"
    inputs = [{"text": text, "text_pair": "in my labs"} for text in TEXTS]
    expected = Predictor.load(run).predict([list(each.values()) for each in inputs])
    for theirs, ours in zip(classify(inputs, top_k=None, batch_size=4), expected, strict=True):
        assert {each["label"]: each["score"] for each in theirs} == pytest.approx(ours["scores"], abs=1e-5)
    assert (entry(run)["pipeline"], entry(run)["check"]["texts"]) == ("text-classification", 8)


@pytest.mark.slow
@pytest.mark.parametrize("units", ["words", "characters"])
def test_the_pipeline_finds_a_softmax_taggers_entities(tiny_bert, tmp_path, units):
    flags = ["--head", "softmax", "--units", units, "--lr", 5e-3, "--other-lr", 0.03, "--dropout", 0]
    run, _, texts = train_ner(tmp_path, "--model", tiny_bert, *flags, "--max-steps", 30)
    found = pipeline("token-classification", run)(texts, aggregation_strategy="first")
    for theirs, ours in zip(found, Predictor.load(run).predict(texts), strict=True):
        (entity,) = ours["entities"]
        assert [(each["start"], each["end"], each["entity_group"]) for each in theirs] == [
            (entity["start"], entity["end"], entity["label"])
        ]
    assert entry(run)["check"]["same_entities"] == len(texts)


@pytest.mark.slow
def test_a_tagger_that_is_still_unsure_decodes_as_the_pipeline_does_or_is_refused(tiny_bert, tmp_path):
    flags = ["--model", tiny_bert, "--head", "softmax", "--max-steps", 1]
    run, _, texts = train_ner(tmp_path, *flags)
    found = pipeline("token-classification", run)(texts, aggregation_strategy="first")
    assert any(found)
    for theirs, ours in zip(found, Predictor.load(run).predict(texts), strict=True):
        assert [(each["start"], each["end"], each["entity_group"]) for each in theirs] == [
            (each["start"], each["end"], each["label"]) for each in ours["entities"]
        ]

    train_ner(tmp_path, *flags, "--overwrite", format="onnx")
    refused = cli("export", run, "--formats", "hf")
    assert (refused.status, "--decoding greedy" in refused.err, (run / "export/hf").exists()) == (1, True, False)
    assert cli("export", run, "--formats", "hf", "--max-disagreement", 1).status == 0


@pytest.mark.slow
def test_a_crf_is_refused_before_training_and_its_encoder_is_a_format_of_its_own(tiny_bert, tmp_path):
    refused = cli("ner", "--model", tiny_bert, "--export", "hf", "--output-dir", tmp_path / "run")
    assert (refused.status, (tmp_path / "run").exists()) == (2, False)
    assert all(words in refused.err for words in ("no CRF", "--head softmax --spelling no", "hf-encoder"))

    run, _, _ = train_ner(tmp_path, "--model", tiny_bert, "--lr", 1e-2, "--max-steps", 2, format="hf-encoder")
    assert entry(run, "hf-encoder")["pipeline"] == "feature-extraction"
    assert np.shape(pipeline("feature-extraction", run, "hf-encoder")("visit oslo")) == (1, 4, 32)
    written, began = (load_pretrained(str(each)).read_weights() for each in (run / "export" / "hf-encoder", tiny_bert))
    trained = {name: value for name, value in best_weights(run).items() if name.startswith("encoder.")}
    np.testing.assert_equal(written, trained)
    assert not np.allclose(*(each["encoder.layers.0.expand.weight"] for each in (written, began)), atol=1e-4)


@pytest.mark.slow
def test_an_encoder_that_is_not_built_in_is_written_under_its_own_name(tmp_path):
    model = classifier(save_tiny_model(tmp_path / "model", "albert", embedding_size=16), "pooler")
    (folder := tmp_path / "export" / "hf-encoder").mkdir(parents=True)
    written = export.write_hf_encoder(
        model, tmp_path / "unused.onnx", [TextExample(text, "oslo") for text in TEXTS], folder
    )
    assert written["check"]["passed"]
    assert "not for albert" in heads.obstacle(model.architecture, model.task.featurizer.tokenizer)
    loaded = pipeline("feature-extraction", tmp_path, "hf-encoder").model
    assert type(loaded).__name__ == "AlbertModel"
    for name, value in loaded.state_dict().items():
        assert np.array_equal(value, model.weights[f"encoder.model.{name}"])
    assert str(tmp_path) not in (folder / "config.json").read_text()


def test_each_head_that_the_pipeline_would_miscompute_is_refused_with_the_flags_that_fit(tiny_bert, tmp_path):
    bert = load_pretrained(str(tiny_bert))
    roberta = load_pretrained(str(save_tiny_model(tmp_path, "xlm-roberta"))).encoder
    unigram = Tokenizer(models.Unigram([(each, -1.0) for each in VOCABULARY], 1))
    cases = [
        (Architecture(bert.encoder, [SoftmaxHead(3, "mean")]), bert.tokenizer, "with --pool pooler"),
        (
            Architecture(bert.encoder, [SoftmaxHead(3, "mean", cosine=True)]),
            bert.tokenizer,
            "--few-shot no --pool pooler",
        ),
        (Architecture(bert.encoder, [SigmoidHead(3, "pooler")]), bert.tokenizer, "several labels"),
        (Architecture(bert.encoder, [SpanHead(3, 5)]), bert.tokenizer, "with --head softmax"),
        (Architecture(bert.encoder, [SoftmaxHead(17, "cls")]), bert.tokenizer, "room for 16 classes"),
        (Architecture(roberta, [SoftmaxHead(3, "cls")]), unigram, "with --pool pooler"),
        (
            Architecture(replace(bert.encoder, spelling=True), [TaggingHead(2, crf=False)]),
            bert.tokenizer,
            "--spelling no",
        ),
        (Architecture(roberta, [TaggingHead(2, crf=False)]), unigram, "only with a WordPiece"),
    ]
    for architecture, its_tokenizer, reason in cases:
        assert reason in heads.obstacle(architecture, its_tokenizer)
    assert post_norm.configuration(roberta, post_norm.family_of(roberta, unigram), 0)["model_type"] == "xlm-roberta"


@pytest.mark.parametrize(
    ("pool", "file", "right", "wrong", "message"),
    [
        ("mean", "config.json", '"gelu"', '"relu"', "hidden states differ"),
        ("pooler", "config.json", '"gelu"', '"relu"', "probabilities differ"),
        ("pooler", "tokenizer.json", '"lowercase":true', '"lowercase":false', "scores for a text differ"),
    ],
    ids=["encoder", "classifier", "tokenizer"],
)
def test_a_wrong_model_is_not_written(tiny_bert, tmp_path, monkeypatch, pool, file, right, wrong, message):
    def spoil_and_check(folder, *others):
        (folder / file).write_bytes((folder / file).read_bytes().replace(right.encode(), wrong.encode()))
        return check_folder(folder, *others)

    monkeypatch.setattr(export, "check_folder", spoil_and_check)
    format = "hf-encoder" if pool == "mean" else "hf"
    output = export_classifier(tiny_bert, pool, run := tmp_path / "run", format)
    assert (output.status, message in output.err) == (1, True), output.err
    assert [(run / "export" / name).exists() for name in ("model.onnx", format)] == [True, False]


@pytest.mark.slow
def test_without_torch_it_is_written_and_marked_unchecked(tiny_bert, tmp_path):
    export_classifier(tiny_bert, "pooler", run := tmp_path / "run")
    checked = snapshot(run / "export" / "hf")
    done = python("-c", WITHOUT_TORCH, "export", run, "--formats", "hf", cwd=ROOT)
    assert (done.returncode, "hf is not checked" in done.stderr) == (0, True), done.stderr
    assert (snapshot(run / "export" / "hf"), entry(run)["check"]) == (checked, None)


def test_the_export_command_refuses_a_head_that_transformers_lacks(tiny_bert, tmp_path):
    output = export_classifier(tiny_bert, "mean", tmp_path)
    assert (output.status, "--pool pooler" in output.err, (tmp_path / "export").exists()) == (2, True, False)


@pytest.mark.parametrize("recipe", ["iris", "tabular"])
def test_a_table_is_refused_before_training(recipe, tmp_path):
    output = cli(recipe, "--backend", "torch", "--export", "hf", "--output-dir", tmp_path / "run")
    assert (output.status, "hf is for text and NER" in output.err) == (2, True)
    assert not (tmp_path / "run").exists()
