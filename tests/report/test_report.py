import json
import shlex
import shutil
import sys
from collections import Counter

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import recipes
from tests.support import ROOT, best_bytes, cli, dying_after, history, manifest
from trainers import Predictor, RunError
from trainers.export.variants import Variants
from trainers.report.page import write_report
from trainers.runs.folder import RunFolder

pytestmark = pytest.mark.slow
MARKUP = '<img src=x onerror="document.title=1">$\\frac{$'
LABELS = [MARKUP, "地点", *(f"a_long_name_of_class_{number}" for number in range(75))]
TEXTS = [
    {"text": f"</td><script>document.title=1</script> 北京 {number}", "label": LABELS[number % 77]}
    for number in range(154)
]


def opened(page, run):
    """The report alone, offline. It may ask for nothing but itself."""
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.context.set_offline(True)
    page.set_content((run / "report.html").read_text(encoding="utf-8"))
    assert (requests, page.title(), page.locator("script, img").count()) == ([], f"{run.name}: report", 0)
    return page


@pytest.fixture(scope="module")
def run(tiny_bert, tmp_path_factory):
    settings = {"train": TEXTS, "dev": TEXTS, "test": TEXTS, "model": tiny_bert, "max_steps": 2}
    return recipes.text.run({**settings, "output_dir": tmp_path_factory.mktemp("text")})


def test_the_report_gives_the_scores_and_keeps_users_text_as_text(page, run):
    opened(page, run.output_dir)
    low, high = run.metrics.test.intervals.accuracy
    assert f"{run.metrics.test.accuracy:.4f}{low:.3f} to {high:.3f}" in page.locator(".headline").text_content()
    assert {"Training loss", "Learning rate", "Dev scores"} <= set(page.locator("svg text").all_text_contents())
    assert set(page.locator("details[open] .labels .name").all_text_contents()) == set(LABELS)


def test_the_matrix_of_77_classes_and_the_mistakes_are_the_models_own(page, run):
    answers = list(zip(TEXTS, Predictor.load(run.output_dir).predict(TEXTS), strict=True))
    test = opened(page, run.output_dir).locator("details[open]")
    (_, *names), *rows = test.locator(".matrix").evaluate(
        "t => [...t.rows].map(r => [...r.cells].map(c => c.textContent.trim()))"
    )
    cells = {(gold, found): int(count) for gold, *row in rows for found, count in zip(names, row, strict=True) if count}
    assert cells == Counter((example["label"], answer["label"]) for example, answer in answers)

    scores = {example["text"]: answer["score"] for example, answer in answers if answer["label"] != example["label"]}
    shown = [scores[text] for text in test.locator(".mistakes .text").all_text_contents()]
    assert shown == pytest.approx(sorted(scores.values(), reverse=True)[:30], abs=1e-6)


def test_a_later_export_joins_the_report(page, run, tmp_path):
    copy = shutil.copytree(run.output_dir, tmp_path / "copy")
    assert cli("export", copy, "--formats", "fp16").status == 0
    assert "model.fp16.onnx" in opened(page, copy).locator(".exports").text_content()


def test_a_bundles_check_and_a_variant_that_failed_are_in_the_report(page, tmp_path, monkeypatch):
    def fail(*_):
        raise RunError("It lost too much.")

    monkeypatch.setattr(Variants, "write", fail)
    flags = ["--backend", "torch", "--max-steps", 2, "--export", "paddlejs", "int8", "--output-dir", tmp_path]
    assert cli("tabular", *flags).status == 1
    _, _, bundle, variant = opened(page, tmp_path).locator(".exports tr").all_inner_texts()
    assert f"at most {manifest(tmp_path)['bundles']['paddlejs']['check']['largest_difference']:.1e}" in bundle
    assert variant.split(None, 1) == ["int8", "was asked for, and not written"]


def test_gold_and_predicted_entities_are_marked_in_the_sentence(page, tiny_bert, tmp_path):
    train, test = ([{"text": "我在北京 <b>工作", "label": [span]}] for span in ([2, 4, "地点"], [8, 10, MARKUP]))
    settings = {"model": tiny_bert, "lr": 3e-3, "other_lr": 2e-2, "max_steps": 20, "dev_fraction": 0, "export": "none"}
    recipes.ner.run({"train": train, "test": test, "allow_unseen_labels": True, "output_dir": tmp_path, **settings})
    lines = opened(page, tmp_path).locator(".mistakes .text").all_text_contents()
    assert lines == [f"我在北京 <b>[工作]{MARKUP}", "我在[北京]地点 <b>工作"]


@pytest.mark.parametrize(
    "flags", ["iris --optimizer adam --epochs 2", "tabular --gpu-ids=-1 --ema --hidden-sizes 5 4 --seed 3"]
)
def test_the_command_in_the_report_repeats_the_run(page, tmp_path, flags):
    assert cli(*flags.split(), "--backend", "torch", "--output-dir", tmp_path / "first").status == 0
    _, _, module, *arguments = shlex.split(opened(page, tmp_path / "first").locator("pre").text_content())
    assert cli(module.removeprefix("recipes."), *arguments, "--output-dir", tmp_path / "again").status == 0
    assert best_bytes(tmp_path / "again") == best_bytes(tmp_path / "first")


def test_tensorboard_gets_each_step_once_also_after_a_resume(tmp_path):
    command = ["tabular", "--backend", "torch", "--epochs", 2, "--save-steps", 2, "--log-to", "tensorboard"]
    with dying_after(5):
        cli(*command, "--output-dir", tmp_path)
    assert cli(*command, "--output-dir", tmp_path, "--resume").status == 0
    events = EventAccumulator(str(tmp_path / "tensorboard"), {"tensors": 0}).Reload()

    def logged(tag):
        return [(event.step, pytest.approx(make_ndarray(event.tensor_proto).item())) for event in events.Tensors(tag)]

    assert logged("train/loss") == [(each["step"], each["loss"]) for each in history(tmp_path) if "loss" in each]
    assert logged("dev/accuracy") == [
        (each["step"], each["dev"]["accuracy"]) for each in history(tmp_path) if "dev" in each
    ]
    assert json.loads((tmp_path / "metrics.json").read_text())["train"]["steps"] == len(logged("train/lr")) == 8


def test_without_tensorboard_the_install_command_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    output = cli("tabular", "--backend", "torch", "--log-to", "tensorboard", "--output-dir", tmp_path)
    assert (output.status, 'pip install "classifier-recipes[tensorboard]"' in output.err, [*tmp_path.iterdir()]) == (
        2,
        True,
        [],
    )


def test_a_released_run_quotes_its_wrong_entity_again(page, tmp_path):
    run = shutil.copytree(ROOT / "tests/released/format-2/modern", tmp_path / "modern")
    released = opened(page, run).locator(".mistakes .text").all_text_contents()
    (run / "report.html").unlink()
    write_report(RunFolder(run))
    assert opened(page, run).locator(".mistakes .text").all_text_contents() == released
    assert released == ["[Ada]PER 2\nin Oslo", "[Ada]PER [2]PER\nin Oslo"]
