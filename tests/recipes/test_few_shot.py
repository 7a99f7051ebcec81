import json

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

import recipes
from tests.labelled import TOPICS, topic_rows, write_csv
from tests.support import best_bytes, best_weights, cli, dying_after, losses, succeed
from trainers import Predictor
from trainers.utils.arrays import softmax, unit_length
from trainers.workflows.few_shot import examples_from_names


@pytest.fixture
def flags(tiny_bert, tmp_path):
    return [
        "text",
        "--train",
        write_csv(tmp_path / "train.csv", topic_rows(6)),
        "--model",
        tiny_bert,
        "--precision",
        "fp32",
    ]


@pytest.fixture
def self_training(tmp_path):
    """The settings of a stored few-shot run that began with self-training."""
    (tmp_path / "stored.yaml").write_text("always_self_trains: true")
    return tmp_path / "stored.yaml"


def head_of(run):
    return json.loads((run / "best" / "manifest.json").read_text())["architecture"]["heads"][0]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["torch", "mindspore"])
def test_before_any_step_it_answers_by_the_cosine_to_each_class_mean(backend, flags, tiny_bert, tmp_path):
    succeed(
        *flags,
        "--optimizer",
        "none",
        "--epochs",
        1,
        "--dev-fraction",
        0,
        "--backend",
        backend,
        "--output-dir",
        tmp_path / "run",
    )
    encoder, tokenizer = AutoModel.from_pretrained(tiny_bert), AutoTokenizer.from_pretrained(tiny_bert)

    @torch.no_grad()
    def vectors(texts):
        return unit_length(np.stack([encoder(**tokenizer(each, return_tensors="pt"))[0][0].mean(0) for each in texts]))

    names = {"LimaBank": "lima bank", "labs wins": "labs wins", "oslo_visit": "oslo visit"}
    by_class = (
        [name, *(row["text"] for row in topic_rows(6) if row["label"] == label)] for label, name in names.items()
    )
    means = unit_length(np.stack([vectors(texts).mean(axis=0) for texts in by_class]))
    texts, predictor = [row["text"] for row in topic_rows(2, seed=1)], Predictor.load(tmp_path / "run")
    scores = [list(answer["scores"].values()) for answer in predictor.predict(texts)]
    np.testing.assert_allclose(scores, softmax(15 * vectors(texts) @ means.T), atol=1e-4)
    np.testing.assert_allclose(predictor.embed(texts), vectors(texts), atol=1e-5)


@pytest.mark.slow
def test_both_backends_train_the_cosine_head_alike(flags, tmp_path):
    for backend in ("torch", "mindspore"):
        common = ["--max-steps", 4, "--dropout", 0, "--dev-fraction", 0, "--export", "none"]
        succeed(*flags, *common, "--backend", backend, "--output-dir", tmp_path / backend)
    np.testing.assert_allclose(losses(tmp_path / "torch"), losses(tmp_path / "mindspore"), rtol=1e-3)


@pytest.mark.slow
def test_few_examples_are_all_trained_on_and_folds_stand_in_for_dev(flags, tiny_bert, tmp_path):
    run = tmp_path / "run"
    said = succeed(*flags, "--output-dir", run, "--export", "int8", "--max-metric-drop", 0.1)
    assert "Training few-shot" in said
    metrics = json.loads((run / "metrics.json").read_text())
    assert {name: each["examples"] for name, each in metrics.items()} == {"train": 18, "dev": 18}
    assert metrics["train"]["temperature"] == head_of(run)["temperature"] != 1
    assert not (run / "suspects.csv").exists()
    words = AutoModel.from_pretrained(tiny_bert).embeddings.word_embeddings.weight.detach()
    np.testing.assert_array_equal(best_weights(run)["encoder.embeddings.words.weight"], words)
    assert Predictor.load(run).evaluate(topic_rows(20, seed=1))["accuracy"] > 0.7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("more", "head", "trained_on"),
    [
        (["--few-shot", "no"], "softmax", 15),
        (["--pool", "pooler"], "softmax", 15),
        (["--dev-fraction", 0.17], "cosine", 15),
        (["--patience", 2], "cosine", 15),
        (["--fgm", "--dev-fraction", 0], "cosine", 18),
    ],
)
def test_flags_overrule_it(more, head, trained_on, flags, tmp_path):
    succeed(*flags, *more, "--max-steps", 1, "--export", "none", "--output-dir", tmp_path / "run")
    assert head_of(tmp_path / "run")["cosine"] == (head == "cosine")
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["train"]["examples"] == trained_on


@pytest.mark.parametrize(
    ("sizes", "few_shot", "folds"),
    [([22] * 3, "no", False), ([200, 6, 6], "no", False), ([1] * 3, "yes", False), ([20] * 3, "yes", True)],
)
def test_the_whole_file_decides(sizes, few_shot, folds, tiny_bert, capsys):
    rows = [{"text": f"text {kind} {at}", "label": f"c{kind}"} for kind, size in enumerate(sizes) for at in range(size)]
    assert recipes.text.run({"train": rows, "model": tiny_bert, "dry_run": True}).config.few_shot == few_shot
    assert ("folds stand in" in capsys.readouterr().out) == folds


@pytest.mark.slow
def test_a_run_that_starts_from_it_keeps_its_head(flags, tmp_path):
    succeed(*flags, "--max-steps", 2, "--dev-fraction", 0, "--export", "none", "--output-dir", tmp_path / "first")
    succeed(
        *flags,
        "--init-from",
        tmp_path / "first",
        "--optimizer",
        "none",
        "--epochs",
        1,
        "--export",
        "none",
        "--output-dir",
        tmp_path / "next",
    )
    assert best_bytes(tmp_path / "next") == best_bytes(tmp_path / "first")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "model"),
    [("what is the fee for this", "all-MiniLM-L6-v2"), ("物流很快包装也好", "paraphrase-multilingual")],
)
def test_without_a_model_it_takes_a_sentence_encoder(text, model):
    rows = [{"text": text + "!" * at, "label": "ab"[at % 2]} for at in range(8)]
    assert model in recipes.text.run({"train": rows, "dry_run": True}).config.model


@pytest.mark.parametrize(
    ("labels", "texts"),
    [
        (["card_arrival", "PINBlocked", "top-up.2", "物流"], ["card arrival", "pin blocked", "top up 2", "物流"]),
        (["refund", "late", "7"], ["refund", "late"]),
        (["0", "1"], []),
        (["LABEL_0", "LABEL_1"], []),
        (["class_a", "class_b"], []),
        (["A", "B", "other"], []),
    ],
)
def test_only_names_that_are_words_become_examples(labels, texts):
    assert [each.text for each in examples_from_names(labels, {})] == texts


@pytest.mark.slow
def test_self_training_is_used_where_it_gains_and_resumes_exactly(tiny_bert, self_training, tmp_path):
    (tmp_path / "pool.txt").write_text("\n".join(row["text"] for row in topic_rows(1) + topic_rows(60, seed=2)))
    files = {"train": topic_rows(3), "dev": topic_rows(60, seed=1)}
    flags = [each for name, rows in files.items() for each in (f"--{name}", write_csv(tmp_path / f"{name}.csv", rows))]
    flags = ["text", *flags, "--model", tiny_bert, "--unlabeled", tmp_path / "pool.txt", "--export", "none"]
    flags += ["--epochs", 5, "--save-steps", 2, "--config", self_training]
    said = succeed(*flags, "--output-dir", tmp_path / "whole")
    assert "3 unlabelled inputs are left out" in said
    assert "Self-training is used" in said
    assert len(losses(tmp_path / "whole")) == 5 * 4  # 9 examples, their names, and the surest 60% of the pool
    with dying_after(7):  # in the student's trial
        cli(*flags, "--output-dir", tmp_path / "cut")
    assert "A trial is done already" in succeed(*flags, "--output-dir", tmp_path / "cut", "--resume")
    assert best_bytes(tmp_path / "cut") == best_bytes(tmp_path / "whole")


@pytest.mark.slow
def test_self_training_that_gains_nothing_changes_nothing(flags, self_training, tmp_path):
    perfect = [
        {"text": " ".join(letters[at:] + letters[:at]), "label": label}
        for label, letters in TOPICS.items()
        for at in range(6)
    ]
    write_csv(flags[2], perfect)
    (tmp_path / "pool.txt").write_text("s t u v\nv u t s\nw x y z\n")
    flags = [*flags, "--export", "none", "--epochs", 2, "--config", self_training]
    said = succeed(*flags, "--unlabelled", tmp_path / "pool.txt", "--output-dir", tmp_path / "with")
    succeed(*flags, "--output-dir", tmp_path / "without")
    assert "Self-training is not used: on the folds" in said
    assert best_bytes(tmp_path / "with") == best_bytes(tmp_path / "without")
