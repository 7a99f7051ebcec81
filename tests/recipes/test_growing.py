"""--init-from with other labels, and --partial."""

import json
import random

import numpy as np
import pytest

import recipes
from tests.labelled import topic_rows
from tests.support import best_bytes, best_weights, cli, dying_after, losses, succeed
from trainers import Predictor

pytestmark = pytest.mark.slow

NAMES = {"LOC": "abc", "ORG": "def", "PER": "ghi"}
QUICK = {"lr": 3e-3, "other_lr": 2e-2, "precision": "fp32", "max_steps": 40}


def write(path, types, seed=0):
    """Each text has a name of every type, of which only some are marked."""
    chance, lines = random.Random(seed), []
    for _ in range(60):
        words = [(chance.choice(letters), label) for label, letters in (*NAMES.items(), (None, "xyz"), (None, "uvw"))]
        chance.shuffle(words)
        spans = [[2 * at, 2 * at + 1, label] for at, (_, label) in enumerate(words) if label in types]
        lines.append(json.dumps({"text": " ".join(word for word, _ in words), "spans": spans}))
    path.write_text("\n".join(lines))
    return path


def by_type(run, path):
    return {name: each["f1"] for name, each in Predictor.load(run).evaluate(path)["per_type"].items()}


@pytest.fixture(scope="module")
def people_and_places(tiny_bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    train = write(folder / "train.jsonl", ["LOC", "PER"])
    return recipes.ner.run({"train": train, "model": tiny_bert, **QUICK, "output_dir": folder / "run"}).output_dir


@pytest.mark.parametrize("head", ["crf", "softmax", "span", "global-pointer"])
def test_files_with_different_types_train_one_model(tiny_bert, tmp_path, head):
    files = [write(tmp_path / f"{at}.jsonl", types, at) for at, types in enumerate([["LOC", "PER"], ["ORG"]])]
    settings = {"train": files, "model": tiny_bert, "head": head, **QUICK, "max_steps": 80}
    result = recipes.ner.run({**settings, "partial": True, "export": "int8", "output_dir": tmp_path / "run"})
    assert min(by_type(result.output_dir, write(tmp_path / "test.jsonl", NAMES, 9)).values()) > 0.9
    assert result.metrics.dev.precision > 0.9  # the other file's types are found, and not held against it
    predictor = Predictor.load(result.output_dir)
    assert (
        predictor.evaluate(files[1], partial=True)["precision"] > 0.9 > 0.4 > predictor.evaluate(files[1])["precision"]
    )


@pytest.mark.parametrize("head", ["crf", "softmax", "span"])
def test_both_backends_give_the_same_partial_losses(tiny_bert, tmp_path, head):
    files = [write(tmp_path / f"{at}.jsonl", types, at) for at, types in enumerate([["LOC", "PER"], ["ORG"]])]
    settings = {
        "train": files,
        "model": tiny_bert,
        "head": head,
        "partial": True,
        **QUICK,
        "max_steps": 4,
        "dropout": 0,
    }
    for backend in ("torch", "mindspore"):
        recipes.ner.run({**settings, "backend": backend, "export": "none", "output_dir": tmp_path / backend})
    assert losses(tmp_path / "mindspore") == pytest.approx(losses(tmp_path / "torch"), rel=1e-3)


def test_a_new_type_is_added_and_the_old_ones_stay(people_and_places, tmp_path):
    command = ["ner", "--train", write(tmp_path / "new.jsonl", ["ORG"], 1), "--init-from", people_and_places]
    command += ["--lr", 3e-3, "--other-lr", 2e-2, "--max-steps", 30, "--save-steps", 10, "--resume"]
    assert "New: 'ORG'" in succeed(*command, "--partial", "--output-dir", tmp_path / "grown")
    assert min(by_type(tmp_path / "grown", write(tmp_path / "test.jsonl", NAMES, 9)).values()) > 0.9

    with dying_after(15):
        cli(*command, "--partial", "--output-dir", tmp_path / "broken")
    assert "marks the types" not in succeed(*command, "--partial", "--output-dir", tmp_path / "broken")
    assert best_bytes(tmp_path / "broken") == best_bytes(tmp_path / "grown")
    refused = cli(*command, "--dry-run", "--output-dir", tmp_path / "lost")
    assert refused.status == 2 and "would lose them: 'LOC', 'PER'. Give --partial" in refused.err


def test_a_tagger_keeps_the_weights_of_each_type_that_stays(people_and_places, tmp_path):
    train = write(tmp_path / "new.jsonl", ["ORG", "PER"])
    settings = {"train": train, "init_from": people_and_places, "optimizer": "none", "max_steps": 1, "export": "none"}
    recipes.ner.run({**settings, "drop_labels": True, "output_dir": tmp_path / "run"})
    old, new, kept = best_weights(people_and_places), best_weights(tmp_path / "run"), [0, 3, 4]  # O, B-PER and I-PER
    for name in ("head.weight", "head.bias", "crf.start_transitions", "crf.end_transitions"):
        np.testing.assert_array_equal(new[name][kept], old[name][kept])
        assert not np.array_equal(new[name][1], old[name][1])
    np.testing.assert_array_equal(*(each["crf.transitions"][np.ix_(kept, kept)] for each in (new, old)))
    assert not new["crf.transitions"][1:3].any()


@pytest.mark.parametrize("few_shot", ["no", "yes"])
def test_a_classifier_keeps_the_weights_of_each_class_that_stays(tiny_bert, tmp_path, few_shot):
    rows = topic_rows(6)
    first = min(row["label"] for row in rows)
    settings = {"model": tiny_bert, "max_steps": 3, "dev_fraction": 0, "export": "none"}
    recipes.text.run(
        {
            **settings,
            "train": [row for row in rows if row["label"] != first],
            "few_shot": few_shot,
            "output_dir": tmp_path / "a",
        }
    )
    recipes.text.run(
        {**settings, "train": rows, "init_from": tmp_path / "a", "optimizer": "none", "output_dir": tmp_path / "b"}
    )
    old, new = (best_weights(tmp_path / name)["head.weight"] for name in "ab")
    np.testing.assert_array_equal(new[1:], old)
    if few_shot == "yes":  # the new class starts from its mean, on the others' scale
        assert np.linalg.norm(new[0]) == pytest.approx(15)


def test_a_span_model_that_grows_keeps_its_nested_and_long_entities_with_fewer_layers(tiny_bert, tmp_path):
    text, settings = "a b c d e f g h x", {"head": "span", **QUICK, "max_steps": 60, "dropout": 0, "dev_fraction": 0}
    old, new = [[0, 15, "ORG"], [0, 1, "LOC"]], [[2, 3, "PER"]]
    recipes.ner.run(
        {"train": [{"text": text, "spans": old}], "model": tiny_bert, **settings, "output_dir": tmp_path / "a"}
    )
    more = {"init_from": tmp_path / "a", "partial": True, "layers": 1, "output_dir": tmp_path / "b"}
    recipes.ner.run({"train": [{"text": text, "spans": new}], **settings, **more})
    (answer,) = Predictor.load(tmp_path / "b").predict(text)
    assert [[each["start"], each["end"], each["label"]] for each in answer["entities"]] == old + new
