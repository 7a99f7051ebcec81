import json

import pytest

import recipes
from tests.support import TEXT_SAMPLE, cli, losses
from trainers import Predictor

FAST = {"lr": 3e-3, "other_lr": 1e-2, "dev_fraction": 0, "dropout": 0}


@pytest.mark.slow
@pytest.mark.parametrize("pool", ["cls", "pooler", "mean", "max"])
def test_each_pooling_learns_chinese_and_keeps_the_labels_spelling(tiny_bert, tmp_path, pool):
    train = [
        {"text": f"{place}很{word}", "label": label} for place in ("北京", "上海") for word, label in ("好1", "坏0")
    ]
    train += [{"text": "我在工作", "label": "007"}, {"text": "星河上涨", "label": "update"}]
    settings = {"train": train * 2, "test": train, "pool": pool, "max_steps": 60, "output_dir": tmp_path}
    result = recipes.text.run({**FAST, **settings, "model": tiny_bert})
    assert result.metrics.test.accuracy == result.metrics.test.per_class["update"]["f1"] == 1
    answers = Predictor.load(tmp_path).predict([row["text"] for row in train])
    assert [answer["label"] for answer in answers] == [row["label"] for row in train]
    assert sum(answers[0]["scores"].values()) == pytest.approx(1)


@pytest.mark.slow
def test_pairs_are_told_apart_by_where_the_second_text_starts(tiny_bert, tmp_path):
    (tmp_path / "pairs.csv").write_text("first,second,label\n" + "a b,c,left\na,b c,right\n" * 4)
    columns = {"text_column": "first", "pair_column": "second", "train": tmp_path / "pairs.csv"}
    recipes.text.run({**FAST, **columns, "model": tiny_bert, "max_steps": 40, "output_dir": tmp_path / "run"})
    output = cli("predict", tmp_path / "run", "--text", "a b", "--pair", "c", "--text", "a", "--pair", "b c")
    assert [json.loads(line)["label"] for line in output.out.splitlines()] == ["left", "right"]
    assert cli("predict", tmp_path / "run", "--text", "a b").status == 2


@pytest.mark.slow
def test_evaluate_gives_the_runs_test_figures_on_long_texts_too(tiny_bert, tmp_path):
    files = ["--train", TEXT_SAMPLE, "--test", TEXT_SAMPLE, "--output-dir", tmp_path]
    trained = cli("text", "--model", tiny_bert, "--max-steps", 5, "--max-length", 16, *files)
    assert "longer than --max-length 16, read in overlapping windows" in trained.err
    scores = json.loads(cli("evaluate", tmp_path, "--data", TEXT_SAMPLE, "--json").out)
    assert scores == json.loads((tmp_path / "metrics.json").read_text())["test"]


@pytest.mark.slow
def test_dropout_zero_reaches_every_dropout(tiny_bert, tmp_path):
    def losses_on_one_batch(name, **settings):
        fixed = {"optimizer": "none", "batch_size": 200, "max_steps": 2, "precision": "fp32", "export": "none"}
        return losses(
            recipes.text.run({**fixed, **settings, "model": tiny_bert, "output_dir": tmp_path / name}).output_dir
        )

    first, second = losses_on_one_batch("off", dropout=0)
    assert first == pytest.approx(second, abs=1e-6)
    first, second = losses_on_one_batch("on")
    assert first != pytest.approx(second, abs=1e-4)


def test_a_dry_run_says_what_was_understood_and_writes_nothing(tiny_bert, tmp_path):
    rows = [
        "review,label",
        "it was a fine day,good",
        "what a bad day it was,bad",
        f"{'so ' * 40}good,good",
        "no good,bad",
    ]
    (tmp_path / "train.csv").write_text("\n".join(rows))
    (tmp_path / "test.csv").write_text("review,label\nanother day,odd\nno good,bad\n")
    files = ["--data_url", tmp_path, "--train", "train.csv", "--test", "test.csv", "--output-dir", tmp_path / "run"]
    output = cli("text", "--model", tiny_bert, "--dry-run", "--dev-fraction", 0, "--max-length", 32, *files)
    assert (output.status, (tmp_path / "run").exists()) == (0, False)
    for said in (
        "CSV",
        "label column: label",
        "text column: review",
        "2 labels: good 2, bad 2",
        "windows: 1 (line 4)",
        "Labels that train lacks ('odd'), which count as misses: 1 (line 2)",
        "test is also scored without them: 1 (line 3)",
    ):
        assert said in output.out
