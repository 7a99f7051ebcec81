"""Several labels for one input, from the file to the answers, for texts and tables."""

import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import f1_score

import recipes
from tests.export.web.support import WebModel
from tests.support import best_bytes, cli, close_to, dying_after, losses, manifest, succeed
from trainers import Predictor

pytestmark = pytest.mark.slow

WORDS = {"city": "oslo", "money": "bank", "rare": "wins"}
SIZES = {"train": 320, "dev": 100, "test": 100}
RATES = {"city": 0.5, "money": 0.4, "rare": 0.15}


def examples(recipe, count, seed):
    """Each label follows from one word or one column, and some examples have none."""
    random, rows = np.random.default_rng(seed), []
    for _ in range(count):
        labels = [label for label, rate in RATES.items() if random.random() < rate]
        words = [*random.choice(["the", "and", "in", "to", "for"], 3), *(WORDS[label] for label in labels)]
        cells = {word: (label in labels) * 4 + random.normal(0, 0.5) for label, word in WORDS.items()}
        rows.append(
            {**({"text": " ".join(random.permutation(words))} if recipe == "text" else cells), "labels": labels}
        )
    return rows


def inputs(rows):
    return [{name: value for name, value in row.items() if name != "labels"} for row in rows]


@pytest.fixture(scope="module", params=["text", "tabular"])
def recipe(request):
    return request.param


@pytest.fixture(scope="module")
def settings(recipe, tiny_bert):
    splits = {name: examples(recipe, count, seed) for seed, (name, count) in enumerate(SIZES.items())}
    encoder = {"model": tiny_bert, "lr": 3e-3, "other_lr": 3e-2, "precision": "fp32"} if recipe == "text" else {}
    return {**splits, **encoder, "epochs": 8, "backend": "torch", "dropout": 0}


@pytest.fixture(scope="module")
def run(recipe, settings, tmp_path_factory):
    exports = {"export": ["fp16", "int8"], "output_dir": tmp_path_factory.mktemp(recipe)}
    return getattr(recipes, recipe).run(settings | exports)


def test_it_learns_and_its_scores_are_scikit_learns(run, settings):
    answers = Predictor.load(run.output_dir).predict(inputs(settings["test"]))
    gold, found = (
        [[label in each["labels"] for label in WORDS] for each in side] for side in (settings["test"], answers)
    )
    assert run.metrics.test.micro_f1 == pytest.approx(f1_score(gold, found, average="micro"))
    assert run.metrics.test.macro_f1 == pytest.approx(f1_score(gold, found, average="macro"))
    assert run.metrics.test.macro_f1 > 0.95
    assert run.metrics.train.examples == SIZES["train"]  # those with no label too
    assert [] in [answer["labels"] for answer in answers]
    assert Predictor.load(run.output_dir).evaluate(settings["test"]) == close_to(run.metrics.test, 1e-4)


@pytest.mark.parametrize("variant", ["fp32", "fp16", "int8"])
def test_an_answer_has_the_labels_that_reach_the_manifests_thresholds(run, settings, variant):
    thresholds = manifest(run.output_dir)["preprocessing"]["thresholds"]
    assert list(thresholds) == list(WORDS)
    for answer in Predictor.load(run.output_dir, variant).predict(inputs(settings["test"])):
        assert list(answer) == ["labels", "scores"]
        reaching = [label for label, score in answer["scores"].items() if score >= thresholds[label]]
        assert answer["labels"] == sorted(reaching, key=lambda label: -answer["scores"][label])
    dev = Predictor.load(run.output_dir).evaluate(settings["dev"])
    assert manifest(run.output_dir)["variants"]["int8"]["fp32_score"] == pytest.approx(
        dev.get("without_overlap", dev)["micro_f1"]
    )


def test_mindspore_takes_the_same_steps(recipe, settings, tmp_path):
    short = {**settings, "max_steps": 6, "test": None}
    for backend in ("torch", "mindspore"):
        getattr(recipes, recipe).run({**short, "backend": backend, "output_dir": tmp_path / backend})
    np.testing.assert_allclose(losses(tmp_path / "mindspore"), losses(tmp_path / "torch"), atol=1e-4)


def test_a_killed_run_ends_with_the_same_weights_and_thresholds(recipe, settings, run, tmp_path):
    again = {**settings, "output_dir": tmp_path, "resume": True, "save_steps": 25}
    with dying_after(30):
        getattr(recipes, recipe).run(again)
    getattr(recipes, recipe).run(again)
    assert best_bytes(tmp_path) == best_bytes(run.output_dir)
    assert manifest(tmp_path)["preprocessing"] == manifest(run.output_dir)["preprocessing"]


def test_it_is_exported_later_and_starts_another_run(recipe, settings, run, tmp_path):
    copy = shutil.copytree(run.output_dir, tmp_path / "copy", ignore=shutil.ignore_patterns("export"))
    succeed("export", copy, "--formats", "int8", "hf-encoder" if recipe == "text" else "paddlejs")
    assert manifest(copy)["preprocessing"] == manifest(run.output_dir)["preprocessing"]
    unmoved = {"init_from": copy, "optimizer": "none", "epochs": 1, "output_dir": tmp_path / "next"}
    assert getattr(recipes, recipe).run(settings | unmoved).metrics.test == run.metrics.test


def test_joined_labels_by_the_command_line(tmp_path):
    rows = examples("tabular", 200, 0)
    lines = [f"{row['oslo']},{row['bank']},{row['wins']},{'|'.join(row['labels']) or '[]'}" for row in rows]
    (file := tmp_path / "rows.csv").write_text("\n".join(["oslo,bank,wins,labels", *lines]))
    flags = ["--multi-label", "--backend", "torch", "--epochs", 15]
    succeed("tabular", "--train", file, *flags, "--output-dir", tmp_path / "run")
    answer = json.loads(cli("predict", tmp_path / "run", "--text", "4,4,0").out)
    assert sorted(answer["labels"]) == ["city", "money"]
    assert "micro_f1" in cli("evaluate", tmp_path / "run", "--data", file).out


def test_without_a_dev_set_the_thresholds_are_a_half(tmp_path):
    recipes.tabular.run(
        {
            "train": examples("tabular", 40, 0),
            "dev_fraction": 0,
            "epochs": 1,
            "backend": "torch",
            "output_dir": tmp_path,
        }
    )
    assert manifest(tmp_path)["preprocessing"]["thresholds"] == dict.fromkeys(WORDS, 0.5)


def test_the_browser_answers_as_python_does(recipe, settings, run, page, tmp_path):
    copy = shutil.copytree(run.output_dir, tmp_path / "copy")
    succeed("export", copy, "--formats", "web")
    given = inputs(settings["test"]) + ([{"text": "the oslo and " * 200}] if recipe == "text" else [])
    predictor = Predictor.load(copy, manifest(copy)["bundles"]["web"]["variant"])
    expected = [predictor.predict([each])[0] for each in given]
    assert WebModel(page, copy / "export" / "web").each(given) == close_to(expected, 1e-2 if recipe == "text" else 1e-5)


def test_the_report_has_the_thresholds_and_marks_wrong_labels(page, tmp_path):
    rows = examples("tabular", 60, 0)
    dev = [
        *({**row, "oslo": row["oslo"] + 1e-3} for row in rows),
        {"oslo": 4, "bank": 4, "wins": 0, "labels": ["city", "<b>new</b>"]},
    ]
    recipes.tabular.run({"train": rows, "dev": dev, "backend": "torch", "output_dir": tmp_path})
    page.set_content((tmp_path / "report.html").read_text(encoding="utf-8"))
    cells = page.locator(".labels").evaluate("t => [...t.rows].map(r => [...r.cells].map(c => c.textContent.trim()))")
    thresholds = {label: f"{value:.3f}" for label, value in manifest(tmp_path)["preprocessing"]["thresholds"].items()}
    assert {row[0]: row[-1] for row in cells} == {"Label": "Threshold", "<b>new</b>": "", **thresholds}
    assert page.locator(".mistakes mark").all_text_contents() == ["<b>new</b>", "money"]
    assert not page.locator(".matrix").count()
