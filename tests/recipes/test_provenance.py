"""Labels that `select` chose or that a model made never pass for people's labels of a random sample."""

import json

import numpy as np
import pytest

import recipes
from tests.labelled import blob_rows, topic_rows, write_csv
from tests.support import cli, succeed
from trainers import Predictor
from trainers.data.groups import group_columns
from trainers.data.provenance import chosen_by_select, model_labelled
from trainers.engine.loop import Batches
from trainers.workflows.settings import hold_out

CHOSEN, RANDOM, BY_MODEL = {"drawn_at_random": "no"}, {"drawn_at_random": "yes"}, {"labelled_by_model": "chat"}


def numbered(count, marks, start=0):
    return [{"text": f"text number {at}", "label": "ab"[at % 2], **marks} for at in range(start, start + count)]


def split(rows, **settings):
    config = recipes.text.Config(train=rows, **settings)
    return hold_out(recipes.text.read(config), config)


def test_folds_score_all_of_a_small_random_share_and_nothing_else():
    splits = split(numbered(400, CHOSEN) + numbered(200, RANDOM, 400))
    assert splits.in_folds().tolist() == list(range(400, 600))
    assert group_columns(splits.train.examples) == []


def test_dev_is_a_tenth_of_all_and_comes_from_a_large_random_share():
    dev = split(numbered(2000, CHOSEN) + numbered(1200, RANDOM, 2000)).by_name["dev"].examples
    assert (len(dev), chosen_by_select(dev).any()) == (320, False)


def test_the_marks_are_read_as_a_spreadsheet_may_save_them():
    rows = numbered(4, {"Drawn_At_Random": "FALSE"}) + numbered(4, {"Drawn_At_Random": "TRUE"}, 4)
    assert chosen_by_select(split(rows, dev_fraction=0).train.examples).tolist() == [True] * 4 + [False] * 4


def test_a_label_may_be_held_out_although_the_pool_has_its_text_in_another_spacing():
    pool = [{"text": row["text"].replace(" ", "  ")} for row in numbered(50, {})]
    splits = split(numbered(40, RANDOM), unlabelled=pool)
    assert (len(splits.in_folds()), len(splits.unlabelled)) == (40, 10)


def test_a_model_may_have_labelled_the_whole_pool():
    assert not split(numbered(50, BY_MODEL), unlabelled=numbered(50, {})).unlabelled


def test_nothing_is_held_out_of_chosen_labels(capsys):
    assert not split(numbered(200, CHOSEN)).holds_out
    assert "too little of the train data is drawn at random" in capsys.readouterr().err


@pytest.mark.parametrize(("people", "is_agreement"), [(29, True), (30, False)])
def test_dev_has_only_peoples_labels_if_there_are_enough(people, is_agreement):
    assert split(numbered(200, BY_MODEL) + numbered(people, {}, 200)).scores_model_labels == is_agreement


def test_a_persons_label_overrules_a_models():
    person = [{**row, "label": "c"} for row in numbered(5, {})]
    examples = split(numbered(100, BY_MODEL) + person, dev_fraction=0).train.examples
    assert [each.label for each in examples if each.text == "text number 3"] == ["c"]
    assert len(examples) == 100


def test_files_of_people_of_annotate_and_of_select_train_together_whatever_their_columns_and_classes(tmp_path):
    def rows(start):
        return [(f"text number {at}", ["yes", "no"][at % 2]) for at in range(start, start + 10)]

    people = [{"message": text, "category": label} for text, label in rows(0)]
    annotated = [{"text": text, "label": label, **BY_MODEL} for text, label in rows(10)]
    selected = [
        {**(CHOSEN if at < 8 else RANDOM), "line": 99 - at, "text": text, "label": label, "score": 0.5}
        for at, (text, label) in enumerate(rows(20))
    ]
    files = [write_csv(tmp_path / f"{at}.csv", each) for at, each in enumerate((annotated, selected, people))]
    examples = split(files, dev_fraction=0).train.examples
    assert sorted((each.text, each.label) for each in examples) == sorted(rows(0) + rows(10) + rows(20))
    assert (model_labelled(examples).sum(), chosen_by_select(examples).sum()) == (10, 8)


def test_a_persons_label_weighs_four_times_a_models(tiny_bert):
    config = recipes.text.Config(train=numbered(6, BY_MODEL) + numbered(2, {}, 6), model=tiny_bert, few_shot="no")
    config = config.with_defaults(dev_fraction=0)
    experiment = recipes.text.build(config, hold_out(recipes.text.read(config), config)).experiment
    task, train = experiment.task, experiment.samples["train"]
    batches = Batches(task.labelled_rows(train), task.collate_labelled, batch_size=8)
    (batch,) = batches.for_worker(1, experiment.learner.open_backend(task)[0].workers)
    np.testing.assert_allclose(batch["sample-weights"], np.where(batches.indices(1) < 6, 1 / 14, 4 / 14), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["text", "ner", "intents", "tabular"])
@pytest.mark.parametrize("name", ["next.jsonl", "next.json", "next.csv", "doccano.jsonl"])
def test_a_selection_keeps_its_marks_in_every_format(kind, name, run_of, tmp_path):
    if (kind, name) in (("ner", "next.csv"), ("tabular", "doccano.jsonl")):
        name = "next.jsonl"  # those two do not exist
    run = run_of(kind)
    model = Predictor.load(run)
    kept = json.loads((run / "examples.json").read_bytes())["references"][:20]
    rows = [
        {**each["cells"], next(iter(each["cells"])): at / 7} if "cells" in each else {"text": f"{each['text']} a"}
        for at, each in enumerate(kept)
    ]
    flags = ["--input", write_csv(tmp_path / "pool.csv", rows), "--count", 8, "--random-share", 0.5]
    succeed("select", run, *flags, "--output", tmp_path / name, *(["--output-format", "doccano"] * ("doccano" in name)))
    assert model.evaluate(tmp_path / name)["examples"] == 4


@pytest.mark.slow
def test_the_marks_are_no_features_of_a_table(tmp_path):
    rows = [{**row, **(RANDOM if at % 2 else CHOSEN)} for at, row in enumerate(blob_rows(90))]
    recipes.tabular.run({"train": rows, "max_steps": 2, "backend": "torch", "output_dir": tmp_path})
    assert Predictor.load(tmp_path).predict([{"x": 0, "y": 0, "z": 0}])[0]["label"] in "abc"


@pytest.mark.slow
def test_a_score_on_a_models_labels_is_an_agreement_and_sets_no_threshold(tiny_bert, tmp_path):
    train = write_csv(tmp_path / "train.csv", [{**row, **BY_MODEL} for row in topic_rows(50)])
    flags, run = ["text", "--train", train, "--model", tiny_bert, "--max-steps", 2], tmp_path / "run"
    result = cli(*flags, "--output-dir", run)
    assert "dev: 15 examples, agreement" in result.out
    assert "accuracy" not in result.out
    assert "agreement with a model" in (run / "report.html").read_text()
    assert ", agreement" in cli("evaluate", run, "--data", train).out
    for command in ([*flags, "--dry-run"], ["export", run], ["export", run, "--data", train]):
        assert "needs people's labels" in cli(*command, "--target-precision", 0.5).err


@pytest.mark.slow
def test_a_file_of_chosen_labels_cannot_be_scored(run_of, tmp_path):
    data = write_csv(tmp_path / "chosen.csv", [{**row, **CHOSEN} for row in topic_rows(3)])
    assert "a score on it would be biased" in cli("evaluate", run_of("text"), "--data", data).err
