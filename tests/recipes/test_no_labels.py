import json

import numpy as np
import pytest

import recipes
from tests.labelled import TOPICS, read_csv, topic_rows, write_csv
from tests.support import best_bytes, cli, dying_after, losses, succeed
from trainers import Predictor
from trainers.engine.learner import GradientLearner
from trainers.runs.migrations import migrate
from trainers.workflows.few_shot import named_examples

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A random BERT knows no words, so each class is described by half of its letters."""
    folder = tmp_path_factory.mktemp("files")
    (folder / "names.txt").write_text("".join(f"{name}: {' '.join(each[:3])}\n" for name, each in TOPICS.items()))
    (folder / "pool.txt").write_text("\n".join(row["text"] for row in topic_rows(80, seed=2)))
    return folder


@pytest.fixture(scope="module")
def names(files, tiny_bert):
    return ["text", "--labels-file", files / "names.txt", "--model", tiny_bert, "--precision", "fp32"]


@pytest.fixture(scope="module")
def with_pool(files, names):
    return [*names, "--unlabelled", files / "pool.txt"]


@pytest.fixture(scope="module")
def run(files, with_pool):
    said = succeed(*with_pool, "--export", "int8", "--max-metric-drop", 0.05, "--output-dir", files / "run")
    assert "There are no labels, so there is no score" in said
    return files / "run"


def accuracy(run):
    rows = topic_rows(60, seed=1)
    answers = Predictor.load(run).predict([row["text"] for row in rows])
    return np.mean([answer["label"] == row["label"] for answer, row in zip(answers, rows, strict=True)])


def metrics(run):
    return json.loads((run / "metrics.json").read_bytes())


def corrected(selection):
    """Do what a person does: give each row its true label."""
    truth = {row["text"]: row["label"] for row in topic_rows(80, seed=2)}
    return write_csv(selection, [{**row, "label": truth[row["text"]]} for row in read_csv(selection)])


def test_the_pool_improves_on_the_names_without_a_step_or_a_score(run, names, tmp_path):
    succeed(*names, "--output-dir", tmp_path / "names")
    assert accuracy(run) > accuracy(tmp_path / "names") > 0.4
    assert list(metrics(run)) == ["train"]
    assert metrics(run)["train"]["steps"] == 0


def test_the_report_has_the_shares_that_the_export_gives_the_pool(run, files):
    texts = list(dict.fromkeys((files / "pool.txt").read_text().splitlines()))
    answers = dict(zip(texts, (each["label"] for each in Predictor.load(run).predict(texts)), strict=True))
    page = (run / "report.html").read_text()
    for each in json.loads((run / "review.json").read_bytes())["pool"]["classes"]:
        assert each["share"] == pytest.approx(list(answers.values()).count(each["label"]) / len(texts))
        assert [answers[text] for text in each["texts"] if text in page] == [each["label"]] * 3
    assert "there is no score" in page


def test_mindspore_gives_the_same_model(run, with_pool, tmp_path):
    succeed(*with_pool, "--backend", "mindspore", "--output-dir", tmp_path)
    texts = [row["text"] for row in topic_rows(5, seed=1)]
    ours, theirs = (
        [list(each["scores"].values()) for each in Predictor.load(x).predict(texts)] for x in (run, tmp_path)
    )
    np.testing.assert_allclose(theirs, ours, atol=1e-3)


def test_a_test_file_with_its_own_columns_is_scored_and_kept_out_of_the_pool(with_pool, tmp_path):
    rows = [{"category": row["label"].upper(), "sentence": row["text"]} for row in topic_rows(80, seed=2)[::8]]
    test = write_csv(tmp_path / "test.csv", rows)
    succeed(*with_pool, "--test", test, "--output-dir", tmp_path / "run")
    scores = metrics(tmp_path / "run")["test"]
    assert (scores["overlap"], set(scores["per_class"])) == (0, set(TOPICS))
    assert Predictor.load(tmp_path / "run").evaluate(test)["accuracy"] == scores["accuracy"]


def test_select_without_a_run_chooses_what_it_does_with_one(run, files, tiny_bert):
    flags = ["--input", files / "pool.txt", "--count", 10]
    without = cli("select", "--labels-file", files / "names.txt", "--model", tiny_bert, *flags)
    lines = [
        [json.loads(line)["line"] for line in each.out.splitlines()] for each in (without, cli("select", run, *flags))
    ]
    assert len(set(lines[0])) == 10
    assert lines[0] == lines[1]


def test_only_the_random_share_of_a_selection_is_scored(run, files, with_pool, tmp_path):
    flags = ["--input", files / "pool.txt", "--target-precision", 0.95]
    said = succeed("select", run, *flags, "--count", 40, "--random-share", 0.25, "--output", tmp_path / "next.csv")
    assert "takes at least 33 that are drawn at random" in said
    rows = read_csv(corrected(tmp_path / "next.csv"))
    assert [row["drawn_at_random"] for row in rows] == ["no"] * 30 + ["yes"] * 10

    succeed(*with_pool, "--train", tmp_path / "next.csv", "--max-steps", 2, "--output-dir", tmp_path / "second")
    assert metrics(tmp_path / "second")["dev"]["examples"] == 10
    assert len(json.loads((tmp_path / "second" / "examples.json").read_bytes())["out_of_fold"]["right"]) == 10
    again = cli("select", tmp_path / "second", *flags, "--count", 500, "--random-share", 1)
    assert "beside these 10" in again.err
    assert {json.loads(line)["text"] for line in again.out.splitlines()}.isdisjoint(row["text"] for row in rows)


def test_no_fold_fits_its_prototypes_on_what_it_holds_out(with_pool, tmp_path, monkeypatch):
    heads, fit = [], GradientLearner.fit

    def recording(learner, data, *others):
        result = fit(learner, data, *others)
        heads.append((set(map(str, data.gold.examples)), result.model.head_weights["head.weight"]))
        return result

    monkeypatch.setattr(GradientLearner, "fit", recording)
    rows = topic_rows(6)
    flags = [*with_pool, "--epochs", 0, "--export", "none"]
    succeed(*flags, "--train", write_csv(tmp_path / "all.csv", rows), "--output-dir", tmp_path / "all")
    learnt, head = heads[0]
    part = write_csv(tmp_path / "part.csv", [row for row in rows if row["text"] in learnt])
    succeed(*flags, "--train", part, "--dev-fraction", 0, "--output-dir", tmp_path / "part")
    np.testing.assert_allclose(heads[-1][1], head, atol=1e-3)
    assert np.abs(heads[3][1] - head).max() > 0.01


def test_labels_that_all_differ_and_lack_a_class_train_and_resume_exactly(with_pool, tmp_path):
    rows = [row for row in topic_rows(1) if row["label"] == "labs wins"]
    flags = [*with_pool, "--train", write_csv(tmp_path / "one.csv", rows), "--max-steps", 6, "--save-steps", 2]
    succeed(*flags, "--output-dir", tmp_path / "whole")
    assert set(Predictor.load(tmp_path / "whole").predict(["a"])[0]["scores"]) == set(TOPICS)
    assert len(losses(tmp_path / "whole")) == 6
    with dying_after(3):
        cli(*flags, "--output-dir", tmp_path / "cut")
    succeed(*flags, "--output-dir", tmp_path / "cut", "--resume")
    assert best_bytes(tmp_path / "cut") == best_bytes(tmp_path / "whole")


def test_a_resume_refuses_another_description(with_pool, files, tmp_path):
    succeed(*with_pool, "--export", "none", "--output-dir", tmp_path / "run")
    (tmp_path / "other.txt").write_text((files / "names.txt").read_text().replace("a b c", "a b"))
    result = cli(*with_pool[:2], tmp_path / "other.txt", *with_pool[3:], "--output-dir", tmp_path / "run", "--resume")
    assert "the labels file has changed" in result.err


@pytest.mark.parametrize("names", ["w2\nbalance\ntaxes\n", "4 stars\n5 stars\n", "C++\nC#\nPython\nRust\nJava\n"])
def test_a_name_that_is_no_word_of_its_own_stands_as_it_is_spelt(names, tiny_bert, tmp_path):
    (tmp_path / "names.txt").write_text(names)
    config = recipes.text.Config(labels_file=tmp_path / "names.txt", model=tiny_bert)
    splits = recipes.text.read(config)
    examples = named_examples(splits, names.splitlines())
    assert sorted(each.label for each in examples) == sorted(names.splitlines())
    assert len({each.text for each in examples}) == len(examples)


def test_a_stored_run_goes_on_with_self_training():
    stored = {"format_version": 2, "recipe": "text", "settings": {"few_shot": "yes"}, "fingerprints": {}}
    assert recipes.text.Config().resuming(migrate(stored)["settings"]).always_self_trains


@pytest.mark.parametrize(
    ("lines", "flags", "message"),
    [
        ("c1\nc2\n", [], "Nothing says what these classes of --labels-file mean: 'c1', 'c2'"),
        ("billing\n", [], "a single class"),
        ("billing\nrepair\n", ["--multi-label"], "--multi-label needs labelled examples"),
        ("billing\nrepair\n", ["--folds", 3], "--folds needs labelled examples"),
        ("billing\nrepair\n", ["--target-precision", 0.9], "A target precision needs examples"),
        ("billing\nrepair\n", ["--train", recipes.text.SAMPLE.with_name("intents.jsonl")], "none of the classes"),
        (
            "refund\nrepair\n",
            ["--train", recipes.text.SAMPLE, "--few-shot", "no", "--epochs", 0],
            "--epochs 0 would leave",
        ),
    ],
)
def test_what_has_no_meaning_is_refused(lines, flags, message, tiny_bert, tmp_path):
    (tmp_path / "names.txt").write_text(lines)
    result = cli("text", "--labels-file", tmp_path / "names.txt", "--model", tiny_bert, *flags, "--dry-run")
    assert (result.status, message in result.err) == (2, True), result.err
