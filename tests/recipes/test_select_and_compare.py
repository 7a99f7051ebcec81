import json
import re

import numpy as np
import pytest
from scipy.stats import binomtest

import recipes
from tests.labelled import blob_rows, read_csv, topic_rows, write_csv
from tests.support import cli, succeed
from trainers import Predictor

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    rows = {"train": blob_rows(150), "dev": blob_rows(150, 1), "hidden_sizes": [32], "backend": "torch"}
    return [
        recipes.tabular.run({**rows, **own, "output_dir": tmp_path_factory.mktemp("run")}).output_dir
        for own in ({"epochs": 10}, {"epochs": 9}, {"max_steps": 2, "lr": 1e-4})
    ]


def test_select_takes_unsure_inputs_from_every_border_and_passes_over_the_useless(runs, tmp_path):
    new = blob_rows(600, 2)
    strange = [{"x": 40.0 + at, "y": 40.0 + at, "z": 40.0 + at, "label": "far"} for at in range(30)]
    pool = [{"id": f"r{at}", **row} for at, row in enumerate([*new, *new, *blob_rows(150), *strange])]
    flags = ["--input", write_csv(tmp_path / "pool.csv", pool), "--count", 12, "--keep-columns", "id"]
    flags += ["--random-share", 0]
    said = succeed("select", runs[0], *flags, "--output", tmp_path / "next.csv")
    assert "Chose 12 of 1,380 inputs, 0 of them at random. Passed over 750" in said
    chosen = read_csv(tmp_path / "next.csv")
    assert list(chosen[0]) == ["id", "drawn_at_random", "line", "x", "y", "z", "label", "score"]
    places = [int(each["line"]) - 2 for each in chosen]
    assert [each["id"] for each in chosen] == [f"r{at}" for at in places]
    assert len(set(places)) == 12
    assert max(places) < 600
    answers = Predictor.load(runs[0]).predict(new)
    assert max(float(each["score"]) for each in chosen) < np.quantile([answer["score"] for answer in answers], 0.25)
    assert len({frozenset(sorted(answers[at]["scores"], key=answers[at]["scores"].get)[1:]) for at in places}) == 3


def test_the_random_share_has_far_inputs_as_often_as_the_pool(runs, tmp_path):
    strange = [{"x": 40.0 + at, "y": 40.0 + at, "z": 40.0 + at, "label": "far"} for at in range(300)]
    pool = write_csv(tmp_path / "pool.csv", [*blob_rows(600, 2), *strange])
    succeed("select", runs[0], "--input", pool, "--count", 400, "--random-share", 0.5, "--output", tmp_path / "a.csv")
    far = [each["drawn_at_random"] for each in read_csv(tmp_path / "a.csv") if float(each["x"]) >= 40]
    assert set(far) == {"yes"}
    assert binomtest(len(far), 200, 1 / 3).pvalue > 0.01


def test_no_round_chooses_an_input_that_a_later_round_could_draw(runs, tmp_path):
    flags = ["select", runs[0], "--input", write_csv(tmp_path / "pool.csv", blob_rows(600, 2)), "--count", 150]
    chosen, drawn = (
        {json.loads(line)["line"] for line in cli(*flags, "--random-share", share).out.splitlines()} for share in (0, 1)
    )
    assert len(chosen | drawn) == 300


def test_after_a_run_that_held_nothing_out_select_does_not_take_the_pool_for_strange(tiny_bert, tmp_path):
    settings = {"model": tiny_bert, "dev_fraction": 0, "epochs": 10, "lr": 5e-3, "output_dir": tmp_path / "run"}
    recipes.text.run({"train": topic_rows(2), **settings})
    pool = write_csv(tmp_path / "pool.csv", topic_rows(100, seed=1))
    said = succeed("select", tmp_path / "run", "--input", pool, "--count", 5)
    assert int(re.search(r"(\d+) that are far", said)[1]) <= 15


def test_select_says_when_the_pool_runs_out(runs, tmp_path):
    result = cli(
        "select", runs[0], "--input", write_csv(tmp_path / "pool.csv", blob_rows(3, 5, spread=0.1)), "--count", 5
    )
    assert len(result.out.splitlines()) == 3
    assert "warning: Only 3 are left" in result.err
    assert (
        "nothing that the model was not trained on"
        in cli("select", runs[0], "--input", write_csv(tmp_path / "old.csv", blob_rows(150))).err
    )


def test_compare_pairs_the_answers_as_mcnemars_test_does(runs, tmp_path):
    rows = blob_rows(600, 3, spread=1)
    flags = [*runs, "--data", write_csv(tmp_path / "new.csv", rows)]
    first, *others = json.loads(cli("compare", *flags, "--json").out)["runs"]
    assert first["settings"] == {"lr": 0.01, "epochs": 10, "max_steps": None}
    assert first["bytes"] == {"fp32": (runs[0] / "export" / "model.onnx").stat().st_size}
    right = [
        np.array([a["label"] == row["label"] for a, row in zip(Predictor.load(run).predict(rows), rows, strict=True)])
        for run in runs
    ]
    for other, own in zip(others, right[1:], strict=True):
        exact = binomtest(int((own & ~right[0]).sum()), int((own != right[0]).sum())).pvalue
        assert other["data"]["p_value"] == pytest.approx(exact, abs=0.025)
        assert other["data"]["difference"] == pytest.approx(own.mean() - right[0].mean())
    shown = cli("compare", *flags).out
    assert (
        shown.index("dev accuracy")
        < shown.index("--epochs")
        < shown.index("within chance")
        < shown.index("more than chance")
    )


def test_compare_needs_two_finished_runs(runs, tmp_path):
    assert "at least two runs" in cli("compare", runs[0]).err
    assert "is not a finished run" in cli("compare", runs[0], tmp_path).err
