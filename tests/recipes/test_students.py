"""--teacher and --layers, as a user runs them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

import recipes
from tests.labelled import TOPICS, topic_rows
from tests.support import NER_SAMPLE, best_bytes, best_weights, cli, dying_after, losses, save_tiny_model, succeed
from trainers import InputError, Predictor
from trainers.engine.distillation import Distillation

pytestmark = pytest.mark.slow

QUICK = {"lr": 3e-3, "other_lr": 2e-2, "max_length": 32, "precision": "fp32"}


@pytest.fixture(scope="module")
def other_bert(tmp_path_factory):
    """With the tokens in another order, so that no id means to it what it does to the teacher."""
    folder = save_tiny_model(tmp_path_factory.mktemp("other"))
    saved = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = saved["model"]["vocab"]
    plain = [token for token in vocabulary if not token.startswith("[") or token == "["]
    vocabulary.update(zip(plain, [vocabulary[token] for token in reversed(plain)], strict=True))
    Tokenizer.from_str(json.dumps(saved)).save(str(folder / "tokenizer.json"))
    return folder


def compared(folder):
    return json.loads((folder / "review.json").read_text())["teacher"]


@pytest.mark.parametrize("backend", ["torch", "mindspore"])
def test_a_student_learns_from_unlabelled_texts_what_its_labels_do_not_tell(run_of, other_bert, tmp_path, backend):
    mute = [{"text": "s t u v"[: 1 + 2 * at], "label": label} for at, label in enumerate(TOPICS)]
    settings = {"train": mute, "test": topic_rows(20, 5), "model": other_bert, "dev_fraction": 0, "layers": 0}
    settings |= {**QUICK, "max_steps": 60, "backend": backend}
    pool = [{"text": row["text"]} for row in topic_rows(30, 4)]
    alone = recipes.text.run({**settings, "output_dir": tmp_path / "alone", "backend": "torch", "export": "none"})
    student = recipes.text.run(
        {**settings, "teacher": run_of("text"), "unlabelled": pool, "augment": 1, "output_dir": tmp_path / "student"}
    )
    assert alone.metrics.test.accuracy < 0.6 and student.metrics.test.accuracy > 0.85

    assert student.metrics.train.temperature == 0.5  # there is no dev set to fit one on

    both, texts = compared(tmp_path / "student"), [row["text"] for row in settings["test"]]
    ours, theirs = (
        [answer["label"] for answer in Predictor.load(run).predict(texts)]
        for run in (student.output_dir, run_of("text"))
    )
    assert both["agreement"] == pytest.approx(np.mean(np.array(ours) == theirs))
    assert both["student"]["score"] == pytest.approx(student.metrics.test.accuracy)
    assert both["teacher"]["score"] == pytest.approx(
        Predictor.load(run_of("text")).evaluate(settings["test"])["accuracy"]
    )
    assert both["student"]["bytes"] == (tmp_path / "student" / "export" / "model.onnx").stat().st_size
    assert (
        f"{both['agreement']:.4f}" in (tmp_path / "student" / "report.html").read_text().split("Student and teacher")[1]
    )


@pytest.mark.parametrize(("teacher", "head"), [("ner", "crf"), ("ner", "softmax"), ("ner", "span"), ("span", "crf")])
def test_a_student_of_entities_resumes_exactly_and_asks_its_teacher_once(
    run_of, other_bert, tmp_path, monkeypatch, teacher, head
):
    (tmp_path / "pool.txt").write_text("Grace Hopper left Lima.\n" + "Ada flew to Oslo and " * 9)
    command = ["ner", "--train", NER_SAMPLE, "--model", other_bert, "--teacher", run_of(teacher), "--head", head]
    command += ["--unlabelled", tmp_path / "pool.txt", "--max-length", 24, "--augment", 2, "--max-steps", 6]
    command += ["--layers", 1, "--save-steps", 2, "--resume"]
    assert "against the teacher, on dev in fp32" in cli(*command, "--output-dir", tmp_path / "whole").out
    command += ["--export", "none", "--output-dir"]
    with dying_after(3):
        cli(*command, tmp_path / "broken")
    monkeypatch.delattr(Distillation, "_answers")
    succeed(*command, tmp_path / "broken")
    assert losses(tmp_path / "broken") == losses(tmp_path / "whole")
    assert best_bytes(tmp_path / "broken") == best_bytes(tmp_path / "whole")


def test_both_backends_give_a_crf_student_the_same_losses(run_of, tiny_bert, tmp_path):
    # One layer, one bucket and no dev set, since MindSpore compiles for each.
    settings = {"model": tiny_bert, "layers": 1, "max_length": 16, "dev_fraction": 0, "export": "none"}
    settings |= {"teacher": run_of("ner"), "augment": 1, "max_steps": 4, "dropout": 0, "precision": "fp32"}
    for backend in ("torch", "mindspore"):
        recipes.ner.run({**settings, "backend": backend, "output_dir": tmp_path / backend})
    assert losses(tmp_path / "mindspore") == pytest.approx(losses(tmp_path / "torch"), rel=1e-3)


def test_a_student_of_several_labels_and_one_of_pairs_follow_their_teachers(run_of, tiny_bert, tmp_path):
    rows = [{**row, "label": [row["label"], *["has s"] * ("s" in row["text"])]} for row in topic_rows(20)]
    settings = {"train": rows, "model": tiny_bert, **QUICK, "max_steps": 80}
    recipes.text.run(
        {**settings, "layers": 1, "export": "int8", "max_metric_drop": 1, "output_dir": tmp_path / "teacher"}
    )
    student = {"teacher": tmp_path / "teacher", "layers": 0, "augment": 3, "export": "int8", "max_metric_drop": 1}
    recipes.text.run({**settings, **student, "output_dir": tmp_path / "student"})
    both = compared(tmp_path / "student")
    assert (both["variant"], both["metric"]) == ("int8", "micro_f1") and both["agreement"] > 0.8

    pairs = [[row["text"], row["text"][::-1]] for row in topic_rows(8)]
    estimator = recipes.TextClassifier(model=tiny_bert, teacher=run_of("pairs"), augment=2, max_steps=60, **QUICK)
    answers = [answer["label"] for answer in Predictor.load(run_of("pairs")).predict(pairs)]
    assert estimator.fit(pairs, [row["label"] for row in topic_rows(8)]).score(pairs, answers) > 0.8


def test_a_resume_refuses_another_teacher_or_none(run_of, tiny_bert, tmp_path):
    command = ["ner", "--model", tiny_bert, "--max-steps", 1, "--export", "none"]
    command += ["--resume", "--output-dir", tmp_path / "a"]
    succeed(*command, "--teacher", run_of("ner"), "--augment", 1)
    assert "the teacher has changed" in cli(*command, "--teacher", run_of("span"), "--augment", 1).err
    assert cli(*command).status == 2
    succeed(*command, "--teacher", shutil.copytree(f"{run_of('ner')}/export", tmp_path / "moved"), "--augment", 1)


@pytest.mark.parametrize("start", ["model", "init_from"])
def test_layers_keeps_the_lowest_as_they_are(run_of, tiny_bert, tmp_path, start):
    given = {"model": tiny_bert} if start == "model" else {"init_from": run_of("ner")}
    unmoved = {"optimizer": "none", "max_steps": 1, "export": "none"}
    recipes.ner.run({**given, **unmoved, "output_dir": tmp_path / "whole"})
    recipes.ner.run({**given, **unmoved, "layers": 1, "output_dir": tmp_path / "pruned"})
    whole, pruned = best_weights(tmp_path / "whole"), best_weights(tmp_path / "pruned")
    assert {name.split(".")[2] for name in whole.keys() - pruned.keys()} == {"1"}
    np.testing.assert_equal(pruned, {name: whole[name] for name in pruned})


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("ner", {"teacher": "text"}, "a model for texts with one class, and this run is for entities"),
        ("text", {"teacher": "pairs", "train": topic_rows(8)}, "a model for pairs of texts"),
        ("text", {"teacher": "tabular"}, "a model for tables"),
        ("text", {"teacher": "text"}, "shares no label with train"),
        ("text", {"teacher": None}, "--teacher needs a run with an export"),
        ("text", {"layers": 3}, "at most 2"),
        ("text", {"layers": 0, "pool": "cls"}, "Give mean or max"),
        ("ner", {"layers": 0}, "keep at least 1"),
        ("ner", {"train": NER_SAMPLE, "unlabelled": NER_SAMPLE}, "Give --teacher"),
    ],
)
def test_what_cannot_work_is_refused_before_a_folder_is_made(run_of, tiny_bert, tmp_path, recipe, settings, message):
    if "teacher" in settings:
        settings = {**settings, "teacher": run_of(settings["teacher"]) if settings["teacher"] else tiny_bert}
    with pytest.raises(InputError, match=message):
        getattr(recipes, recipe).run({**settings, "model": tiny_bert, "output_dir": tmp_path / "run"})
    assert not (tmp_path / "run").exists()


def test_a_student_does_not_overwrite_its_teacher(run_of, tiny_bert, tmp_path):
    teacher = shutil.copytree(run_of("ner"), tmp_path / "teacher")
    output = cli("ner", "--model", tiny_bert, "--teacher", teacher, "--output-dir", teacher, "--overwrite")
    assert (output.status, "would be overwritten" in output.err) == (2, True)
    assert best_bytes(teacher) == best_bytes(Path(run_of("ner")))


def test_a_static_run_is_no_start_for_what_needs_layers(tiny_bert, tmp_path):
    static = ["--model", tiny_bert, "--layers", 0, "--max-steps", 1, "--export", "hf-encoder"]
    succeed("text", *static, "--output-dir", tmp_path / "a")
    for command in (["ner"], ["text", "--pool", "cls"]):
        assert "without layers" in cli(*command, "--init-from", tmp_path / "a", "--output-dir", tmp_path / "b").err
