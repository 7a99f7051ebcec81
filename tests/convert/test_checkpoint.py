"""Converted checkpoints beside the real models that wrote them."""

import argparse
import json
import os

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from torch import nn
from torchcrf import CRF

import recipes
from tests.export.web.support import AWKWARD, WebModel
from tests.support import best_weights, cli, close_to, manifest, padded_batch, save_tiny_model, tiny_tokenizer
from trainers import InputError, Predictor, load_bert4torch, save_model_step
from trainers.data.entities.schemes import parse, to_spans
from trainers.data.label_list import read_label_list
from trainers.export.web.export import write_web

TEXTS = ["visit the Oslo bank", "我在北京工作", "Zorvania wins, and my labs in Lima too"]
CLASSES = ["zebra", "好", "ant"]
TRAIN = [{"text": text, "label": label} for text, label in zip(TEXTS, CLASSES, strict=True)]
TAGS = ["S-ORG", "E-LOC", "M-LOC", "B-LOC", "O", "S-LOC", "B-ORG", "M-ORG", "E-ORG"]


def convert(source, run, *flags):
    output = cli("convert", "checkpoint", source, "--output-dir", run, *flags)
    assert output.status == 0, output.err
    return run


def shaken(model):
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(float(parameter.mean() > 0.8), 0.3)  # a norm's weights stay near 1
    return model.eval()


def scores(run, inputs):
    return [[answer["scores"][label] for label in CLASSES] for answer in Predictor.load(run).predict(inputs)]


def assert_is_fine_tuned_from_where_it_stood(recipe, run, train, inputs):
    settings = {"train": train, "dev_fraction": 0, "optimizer": "none", "max_steps": 1, "backend": "torch"}
    further = recipe.run({**settings, "init_from": run, "output_dir": run.with_name("further")}).output_dir
    np.testing.assert_allclose(scores(further, inputs), scores(run, inputs), atol=1e-5)


def bert_crf(folder):
    parts = {"bert_module": transformers.AutoModel.from_pretrained(folder), "classifier": nn.Linear(32, len(TAGS))}
    return shaken(nn.ModuleDict({**parts, "crf": CRF(len(TAGS), batch_first=True)}))


@pytest.mark.parametrize("pool", ["cls", "pooler", "mean", "max"])
@torch.no_grad()
def test_a_bert4torch_classifier(tiny_bert, tmp_path, pool):
    from bert4torch.snippets import get_pool_emb

    model = shaken(nn.ModuleDict({"bert": load_bert4torch(tiny_bert, with_pool=True), "dense": nn.Linear(32, 3)}))
    torch.save(model.state_dict(), tmp_path / "best_model.pt")
    run = convert(
        tmp_path / "best_model.pt", tmp_path / "run", "--model", tiny_bert, "--pool", pool, "--labels", *CLASSES
    )
    batch = tiny_tokenizer()(TEXTS, padding=True, return_tensors="pt")
    pooled = get_pool_emb(*model["bert"]([batch.input_ids, batch.token_type_ids]), batch.attention_mask, pool)
    np.testing.assert_allclose(scores(run, TEXTS), model["dense"](pooled).softmax(dim=1), atol=1e-4)


@pytest.mark.parametrize("wrapped", [False, True])
@torch.no_grad()
def test_a_bert_module_with_a_crf(tiny_bert, tmp_path, wrapped):
    model = bert_crf(tiny_bert)
    model["classifier"].bias[TAGS.index("O")] -= 2
    model["crf"].transitions[0, 1] = -1e4  # as scripts forbid a step
    torch.save((nn.DataParallel(model) if wrapped else model).state_dict(), tmp_path / "model.pt")
    (tmp_path / "ent2id.json").write_text(json.dumps({tag: TAGS.index(tag) for tag in sorted(TAGS)}))
    flags = ["--model", tiny_bert, "--labels-file", tmp_path / "ent2id.json", "--units", "characters"]
    run = convert(tmp_path / "model.pt", tmp_path / "run", *flags)

    def decoded(ids, mask):
        emissions = model["classifier"](model["bert_module"](torch.tensor(ids), torch.tensor(mask))[0])
        return emissions, model["crf"].decode(emissions, torch.tensor(mask).bool())

    ids, mask, _ = padded_batch([1, 2, 9, 40, 100]).values()
    session = onnxruntime.InferenceSession(run / "export/model.onnx")
    (tags, marginals), (emissions, paths) = (
        session.run(None, {"input_ids": ids, "attention_mask": mask}),
        decoded(ids, mask),
    )
    assert [row[row >= 0].tolist() for row in tags] == paths
    with torch.enable_grad():  # the loss's gradient is the marginals less the gold tags
        gold = torch.full(ids.shape, 4)
        leaf = emissions.double().requires_grad_()
        (gradient,) = torch.autograd.grad(-model["crf"].double()(leaf, gold, torch.tensor(mask).bool()), leaf)
    np.testing.assert_allclose(marginals, (gradient + torch.eye(9)[gold]).numpy() * mask[..., None], atol=1e-4)

    text = "我在北京工作a19星河日上涨海好坏很" * 3
    ids = tiny_tokenizer()(list(text), is_split_into_words=True).input_ids
    model["crf"].float()
    expected = to_spans([parse(TAGS[tag]) for tag in decoded([ids], [[1] * len(ids)])[1][0][1:-1]])
    (answer,) = Predictor.load(run).predict(text)
    assert [(each["start"], each["end"], each["label"]) for each in answer["entities"]] == expected != []


@pytest.mark.slow
def test_a_converted_tagger_is_fine_tuned_from_the_nearest_of_its_tags(tiny_bert, tmp_path):
    model = bert_crf(tiny_bert)
    torch.save({"state_dict": model.state_dict(), "epoch": 3}, tmp_path / "model.pt")
    flags = ["--model", tiny_bert, "--labels", *TAGS, "--export", "int8", "--max-metric-drop", 1, "--lower-case", "no"]
    run = convert(tmp_path / "model.pt", tmp_path / "run", *flags)
    train = [{"text": "Oslo Bank", "label": [[0, 4, "LOC"], [5, 9, "ORG"]]}]
    settings = {
        "train": train,
        "dev_fraction": 0,
        "optimizer": "none",
        "max_steps": 1,
        "output_dir": tmp_path / "further",
    }
    weights = best_weights(recipes.ner.run({**settings, "init_from": run, "model": tiny_bert}).output_dir)
    assert not json.loads((tmp_path / "further/best/tokenizer.json").read_bytes())["normalizer"]["lowercase"]
    order = [TAGS.index(tag) for tag in ("O", "B-LOC", "M-LOC", "B-ORG", "M-ORG")]
    assert np.array_equal(weights["head.weight"], model["classifier"].weight.detach()[order])
    assert np.array_equal(weights["crf.transitions"], np.zeros((5, 5)))  # BMES forbids B to O, which BIO needs
    assert Predictor.load(run, "int8").evaluate(train)["entities"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "electra"])
def test_a_sequence_classifier_of_transformers(tmp_path, kind):
    base = save_tiny_model(tmp_path / "base", kind, pad_token_id=0)
    model = shaken(
        transformers.AutoModelForSequenceClassification.from_pretrained(base, id2label=dict(enumerate(CLASSES)))
    )
    model.save_pretrained(tmp_path / "tuned", max_shard_size="50KB")
    tiny_tokenizer().save_pretrained(tmp_path / "tuned")
    run = convert(tmp_path / "tuned", tmp_path / "run", "--export", "hf")
    batch = tiny_tokenizer()(TEXTS, padding=True, return_tensors="pt", return_token_type_ids=False)
    np.testing.assert_allclose(scores(run, TEXTS), model(**batch).logits.softmax(dim=1).detach(), atol=1e-4)
    assert json.loads((run / "export/manifest.json").read_text())["bundles"]["hf"]["pipeline"] == "text-classification"
    assert_is_fine_tuned_from_where_it_stood(recipes.text, run, TRAIN, TEXTS)


def test_a_token_classifier_of_transformers(tiny_bert, tmp_path):
    tags = ["I-LOC", "B-ORG", "O", "B-LOC", "I-ORG"]
    model = shaken(
        transformers.AutoModelForTokenClassification.from_pretrained(tiny_bert, id2label=dict(enumerate(tags)))
    )
    for part in (model, tiny_tokenizer()):
        part.save_pretrained(tmp_path / "tuned")
    run = convert(tmp_path / "tuned", tmp_path / "run")
    ids, mask, _ = padded_batch([3, 30]).values()
    session = onnxruntime.InferenceSession(run / "export/model.onnx")
    expected = model(torch.tensor(ids), torch.tensor(mask)).logits.softmax(dim=2).detach().numpy() * mask[..., None]
    np.testing.assert_allclose(
        session.run(["marginals"], {"input_ids": ids, "attention_mask": mask})[0], expected, atol=1e-4
    )
    pipeline = transformers.pipeline(
        "token-classification", tmp_path / "tuned", aggregation_strategy="first", device="cpu"
    )
    ours = [
        [(each["start"], each["end"], each["label"]) for each in one["entities"]]
        for one in Predictor.load(run).predict(TEXTS)
    ]
    assert ours == [[(each["start"], each["end"], each["entity_group"]) for each in one] for one in pipeline(TEXTS)]
    assert any(ours)


@pytest.mark.parametrize("layers", [1, 2])
def test_a_mindspore_network_with_its_optimizers_state(tmp_path, layers):
    import mindspore as ms

    from trainers.backends.mindspore import devices

    devices.start("cpu", small_operators=True)
    network = (
        ms.nn.Dense(4, 3)
        if layers == 1
        else ms.nn.SequentialCell(ms.nn.Dense(4, 4), ms.nn.ReLU(), ms.nn.Dense(4, 3, has_bias=False))
    )
    optimizer = (
        ms.nn.Adam(network.trainable_params()) if layers == 1 else ms.nn.Momentum(network.trainable_params(), 0.1, 0.9)
    )
    step = ms.nn.TrainOneStepCell(ms.nn.WithLossCell(network, ms.nn.MSELoss()), optimizer)
    ms.save_checkpoint(step, str(tmp_path / "iris.ckpt"), append_dict={"epoch_num": 5})
    command = ["convert", "checkpoint", tmp_path / "iris.ckpt", "--output-dir", tmp_path / "run", "--labels", *CLASSES]
    if layers > 1:
        assert "give --activation relu" in cli(*command).err
    command += ["--columns", *"abcd", *["--activation", "relu"] * (layers > 1)]
    assert "int8 cannot be checked without real rows" in cli(*command, "--export", "int8").err
    assert cli(*command).status == 0
    assert "fp16 cannot be checked without real rows" in cli("export", tmp_path / "run", "--formats", "fp16").err
    rows = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
    np.testing.assert_allclose(
        scores(tmp_path / "run", rows), ms.ops.softmax(network(ms.Tensor(rows))).asnumpy(), atol=1e-4
    )
    assert cli("export", tmp_path / "run", "--formats", "paddlejs").status == 0
    table = json.loads((tmp_path / "run/export/paddlejs/table.json").read_text())
    assert table["features"] == [{"column": name, "median": None} for name in "abcd"]
    with pytest.raises(InputError, match="b is missing"):
        Predictor.load(tmp_path / "run").predict("1,,3,4")
    train = [
        {**dict(zip("abcd", row.tolist(), strict=True)), "label": label}
        for row, label in zip(rows, CLASSES, strict=True)
    ] * 4
    assert_is_fine_tuned_from_where_it_stood(recipes.tabular, tmp_path / "run", train, rows)


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (
            lambda weights: {**weights, "lstm.weight_ih_l0": torch.ones(8, 32)},
            [],
            "cannot be placed: lstm.weight_ih_l0 [8, 32]",
        ),
        (lambda weights: {**weights, "mid_linear.0.weight": torch.ones(8, 32)}, [], "or a chain of two"),
        (
            lambda weights: {name: value for name, value in weights.items() if "layer.1" not in name},
            [],
            "missing: encoder.layers.1",
        ),
        (
            lambda weights: {name: value for name, value in weights.items() if "crf" not in name},
            [],
            "For a classifier give --pool",
        ),
        (lambda weights: {**weights, "classifier.bias": torch.full((9,), torch.nan)}, [], "not finite, in head.bias"),
        (lambda weights: [1, 2], [], "is not a state dict"),
        (dict, ["--labels", "O", "B-LOC"], "9 outputs, and 2 names"),
        (dict, ["--labels", *TAGS[:8], "O"], "'O' is given twice"),
        (dict, ["--pool", "cls"], "--pool does not apply to a tagger"),
    ],
)
def test_what_cannot_be_converted_is_named_and_nothing_is_written(tiny_bert, tmp_path, change, flags, message):
    torch.save(change(bert_crf(tiny_bert).state_dict()), tmp_path / "model.pt")
    flags = ["--model", tiny_bert, "--labels", *TAGS, *flags, "--output-dir", tmp_path / "run"]
    output = cli("convert", "checkpoint", tmp_path / "model.pt", *flags)
    assert (output.status, message in output.err, (tmp_path / "run").exists()) == (2, True, False), output.err


def test_code_in_a_pickle_never_runs_and_damage_is_named(tiny_bert, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": MakesFolder()}, tmp_path / "model.pt")
    assert "loading it would run its code" in cli("convert", "checkpoint", tmp_path / "model.pt").err
    assert not (tmp_path / "ran").exists()
    for name in ("cut.pt", "cut.ckpt"):
        (tmp_path / name).write_bytes((tmp_path / "model.pt").read_bytes()[:300])
        assert "is damaged" in cli("convert", "checkpoint", tmp_path / name).err
    assert "not a sequence or token classifier" in cli("convert", "checkpoint", tiny_bert).err


@pytest.mark.parametrize(
    "content",
    [
        "[PAD]\r\nO\r\nB-地点\r\n\r\n".encode("utf-8-sig"),
        "[PAD]\nO \nB-地点".encode("utf-16"),
        '["[PAD]", "O", "B-地点"]'.encode(),
        '{"2": "B-地点", "0": "[PAD]", "1": "O"}'.encode(),
        "B-地点\t2\n[PAD]\t0\nO\t1\n".encode(),
        "2 B-地点\n0 [PAD]\n1 O\n".encode(),
        "O;1\n[PAD];0\nB-地点;\uff12".encode(),
        "O, 1\r\n[PAD], 0\r\nB-地点, 2".encode(),
    ],
)
def test_a_list_of_labels_reads_alike_however_it_was_saved(tmp_path, content):
    (tmp_path / "labels.txt").write_bytes(content)
    assert read_label_list(str(tmp_path / "labels.txt")) == ["[PAD]", "O", "B-地点"]


def test_a_number_may_be_part_of_a_label_but_not_after_a_tab(tmp_path):
    file = tmp_path / "labels.txt"
    for labels in (["class 1", "class 0"], ["0 to 17", "18 to 64"], ["1", "0"]):
        file.write_text("\n".join(labels))
        assert read_label_list(str(file)) == labels
    file.write_text("1\tgrade 0\n0\tgrade 1")
    assert read_label_list(str(file)) == ["grade 1", "grade 0"]
    file.write_text("news\t2\nsport\t1")
    with pytest.raises(InputError, match="its number, from 0 to 1"):
        read_label_list(str(file))


def test_a_folder_stands_for_its_model_pt_and_is_not_called_a_flag(tiny_bert, tmp_path):
    model, flags = bert_crf(tiny_bert), ["--model", tiny_bert, "--labels", *TAGS, "--export", "none"]
    save_model_step(argparse.Namespace(output_dir=tmp_path), model, 100)
    run = convert(tmp_path / "checkpoint-100", tmp_path / "run", *flags)
    assert np.array_equal(best_weights(run)["crf.transitions"], model["crf"].transitions.detach())
    assert cli("convert", "checkpoint", tmp_path).err.startswith(f"error: {tmp_path} could not be loaded")


@pytest.mark.slow
@pytest.mark.mindspore
def test_a_tagger_with_a_middle_layer_and_no_crf_from_a_file_named_ckpt(tiny_bert, tmp_path):
    parts = {"mid_linear": nn.Sequential(nn.Linear(32, 8), nn.ReLU()), "classifier": nn.Linear(8, 3)}
    model = shaken(nn.ModuleDict({"bert_module": transformers.AutoModel.from_pretrained(tiny_bert), **parts}))
    torch.save(model.state_dict(), tmp_path / "bert.ckpt")
    flags = ["--model", tiny_bert, "--labels", "O", "B-LOC", "I-LOC", "--units", "words"]
    assert "give --activation relu" in cli("convert", "checkpoint", tmp_path / "bert.ckpt", *flags).err
    run = convert(tmp_path / "bert.ckpt", tmp_path / "run", *flags, "--activation", "relu")
    ids, mask, _ = padded_batch([7]).values()
    expected = model["classifier"](model["mid_linear"](model["bert_module"](torch.tensor(ids))[0])).softmax(dim=2)
    session = onnxruntime.InferenceSession(run / "export/model.onnx")
    (marginals,) = session.run(["marginals"], {"input_ids": ids, "attention_mask": mask})
    np.testing.assert_allclose(marginals, expected.detach(), atol=1e-4)
    settings = {
        "train": [{"text": "Oslo", "label": [[0, 4, "LOC"]]}],
        "dev_fraction": 0,
        "optimizer": "none",
        "max_steps": 1,
    }
    further = recipes.ner.run(
        {**settings, "backend": "mindspore", "init_from": run, "output_dir": tmp_path / "further"}
    )
    np.testing.assert_equal(best_weights(further.output_dir), best_weights(run))


@pytest.mark.slow
@torch.no_grad()
def test_bert4torch_without_segments_and_with_its_own_casing(tiny_bert, tmp_path):
    model = shaken(nn.ModuleDict({"bert": load_bert4torch(tiny_bert, segment_vocab_size=0), "dense": nn.Linear(32, 3)}))
    torch.save(model.state_dict(), tmp_path / "model.pt")
    flags = ["--model", tiny_bert, "--pool", "cls", "--labels", *CLASSES]
    run = convert(tmp_path / "model.pt", tmp_path / "run", *flags, "--lower-case", "no")
    states = model["bert"]([torch.tensor([tiny_tokenizer().encode("visit [UNK]")])])
    np.testing.assert_allclose(scores(run, "visit Oslo"), model["dense"](states[:, 0]).softmax(dim=1), atol=1e-4)

    own_pooler = {"pooler.weight": torch.ones(32, 32)}
    one_output = {"dense.weight": torch.ones(1, 32), "dense.bias": torch.ones(1)}
    for changes, message in ((own_pooler, "pooler.weight [32, 32]"), (one_output, "has a single output")):
        torch.save({**model.state_dict(), **changes}, tmp_path / "model.pt")
        assert message in cli("convert", "checkpoint", tmp_path / "model.pt", *flags).err


def test_broken_json_is_not_taken_for_a_label_on_each_line(tmp_path):
    (tmp_path / "labels.json").write_text('{\n"a": 0,\n"b": 1,\n}')
    with pytest.raises(InputError, match="not valid JSON"):
        read_label_list(str(tmp_path / "labels.json"))


@pytest.mark.slow
def test_the_web_bundle_reads_a_converted_taggers_tags_as_python_does(page, tiny_bert, tmp_path):
    torch.save(bert_crf(tiny_bert).state_dict(), tmp_path / "model.pt")
    run = convert(tmp_path / "model.pt", tmp_path / "run", "--model", tiny_bert, "--labels", *TAGS, "--max-length", 16)
    (run / "web").mkdir()
    write_web(run / "export", manifest(run), "fp32", run / "web")
    texts = [*TEXTS, *AWKWARD]
    expected = Predictor.load(run).predict(texts)
    assert WebModel(page, run / "web").predict(texts) == close_to(expected, 1e-4)
    assert len({each["label"] for answer in expected for each in answer["entities"]}) == 2
