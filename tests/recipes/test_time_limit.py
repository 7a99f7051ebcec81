"""The estimate and the time limit. Speeds are given, and not measured, so no test depends on the machine."""

import json
import re
from unittest import mock

import pytest

import recipes
from tests.support import ROOT, best_bytes, cli, dying_after, losses, save_tiny_model, succeed
from trainers import InputError
from trainers.backends.protocol import Workers
from trainers.engine import loop
from trainers.engine.learner import GradientLearner, Speed
from trainers.utils.durations import format_duration, parse_duration
from trainers.workflows import encoders
from trainers.workflows.encoders import Candidate

SAMPLE = ROOT / "recipes" / "samples" / "text.csv"
HOUR = 3600

pytestmark = pytest.mark.slow


@pytest.fixture
def settings(tiny_bert, tmp_path):
    return {"train": SAMPLE, "model": tiny_bert, "epochs": 10, "export": "none", "output_dir": tmp_path / "run"}


@pytest.fixture
def slow_steps(monkeypatch):
    """A step takes an hour for each layer, and a tenth of an hour without any."""

    def measure_speed(learner, task, examples):
        return Speed(start=0, step=HOUR * max(learner.architecture.encoder.layers, 0.1), answer=0), Workers()

    monkeypatch.setattr(GradientLearner, "measure_speed", measure_speed)


def estimate_in(output):
    (said,) = re.findall(r"(?m)^Estimated time: (\w+)", output)
    return parse_duration(said, "")


def rates(folder):
    return [each["lr"] for each in map(json.loads, (folder / "history.jsonl").read_text().splitlines()) if "lr" in each]


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("10m", 600), ("2h", 7200), ("1h 30min", 5400), ("1.5M", 90)]
)
def test_a_time_is_read_with_its_units(text, seconds):
    assert parse_duration(text, "--time-limit") == seconds == parse_duration(format_duration(seconds), "")


@pytest.mark.parametrize("text", ["90", "0s", "-5m", "", "soon", "5ms", "1:30", "9" * 400 + "h"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(InputError, match="--time-limit must be a time above 0 with its unit"):
        recipes.text.Config(time_limit=text)


def test_a_dry_run_shows_the_data_and_then_estimates_the_steps_of_all_folds(tiny_bert, slow_steps):
    command = ["text", "--train", SAMPLE, "--model", tiny_bert, "--epochs", 5, "--dry-run"]
    plain, with_folds = cli(*command).out, cli(*command, "--folds", 3).out
    assert plain.index("126 examples") < plain.index("Estimated time")
    assert estimate_in(plain) == pytest.approx(5 * 4 * 2 * HOUR, rel=0.01)
    assert estimate_in(with_folds) == pytest.approx(5 * (4 + 3 * 3) * 2 * HOUR, rel=0.01)


def test_the_estimate_comes_before_training_and_changes_no_loss(settings, tiny_bert, tmp_path, request):
    said = succeed(
        "text", "--train", SAMPLE, "--model", tiny_bert, "--epochs", 1, "--export", "none", "--output-dir", tmp_path
    )
    assert said.index("Estimated time") < said.index("steps of adamw")
    request.getfixturevalue("slow_steps")
    assert losses(recipes.text.run({**settings, "epochs": 1}).output_dir) == losses(tmp_path)


def test_a_resumed_run_estimates_what_is_left(settings, slow_steps, capsys):
    with dying_after(32):
        recipes.text.run({**settings, "save_steps": 10})
    capsys.readouterr()
    recipes.text.run({**settings, "resume": True})
    assert estimate_in(capsys.readouterr().err) == pytest.approx(10 * 2 * HOUR, rel=0.01)


@pytest.mark.parametrize(
    ("limit", "layers", "steps"), [("100h", None, 40), ("50h", None, 22), ("40h", 0, 40), ("3h", 0, 27)]
)
def test_a_shorter_limit_takes_fewer_steps_and_then_fewer_layers(settings, slow_steps, limit, layers, steps):
    result = recipes.text.run({**settings, "time_limit": limit})
    assert (result.config.layers, result.metrics.train.steps) == (layers, steps)
    assert rates(result.output_dir)[-1] < 0.1 * max(rates(result.output_dir))


def test_entities_keep_a_layer_and_fewer_steps_get_a_higher_rate_unless_it_is_given(settings, slow_steps):
    ner = {**settings, "train": SAMPLE.with_name("ner.conll"), "dry_run": True}
    usual, own, given = (
        recipes.ner.run(ner | more).config for more in ({}, {"time_limit": "14h"}, {"time_limit": "14h", "lr": 1e-4})
    )
    assert (own.layers, own.max_steps, own.lr) == (1, 12, 2 * usual.lr)
    assert (given.layers, given.max_steps, given.lr) == (None, 6, 1e-4)


def test_layers_that_the_user_gave_stay(settings, slow_steps):
    result = recipes.text.run({**settings, "time_limit": "20h", "layers": 2})
    assert (result.config.layers, result.metrics.train.steps) == (2, 9)


def test_an_encoder_that_the_other_flags_rule_out_is_passed_over(settings, slow_steps):
    result = recipes.text.run({**settings, "time_limit": "12h", "pool": "cls", "dry_run": True})
    assert (result.config.layers, result.config.max_steps) == (None, 5)


def test_a_long_limit_takes_a_larger_model_unless_one_is_named(settings, tiny_bert, slow_steps, tmp_path, monkeypatch):
    small, large = Candidate(str(tiny_bert), 32, 1, is_cut=True), Candidate(str(tiny_bert), 32, 2)
    monkeypatch.setitem(encoders._CANDIDATES, ("English", "texts"), (small, large))
    unnamed = {**settings, "model": None, "device": "cpu", "dry_run": True}
    layers = [recipes.text.run({**unnamed, "time_limit": limit}).config.layers for limit in (None, "80h", "100h")]
    assert layers == [1, 1, None]


def test_a_limit_that_nothing_meets_is_refused_with_one_that_does(settings, slow_steps):
    with pytest.raises(InputError, match="too short") as refusal:
        recipes.text.run({**settings, "time_limit": "5m"})
    assert not settings["output_dir"].exists()
    least = re.search(r"at least (\w+)", str(refusal.value))[1]
    assert parse_duration(least, "") < HOUR
    assert recipes.text.run({**settings, "time_limit": least}).metrics.train.steps >= 4


def test_a_resume_follows_the_stored_plan_at_any_speed(settings, tmp_path, monkeypatch, slow_steps):
    limited = {**settings, "time_limit": "3h", "save_steps": 5}
    whole = recipes.text.run({**limited, "output_dir": tmp_path / "whole"})
    with dying_after(12):
        recipes.text.run(limited)
    monkeypatch.undo()
    resumed = recipes.text.run({**limited, "resume": True})
    assert best_bytes(resumed.output_dir) == best_bytes(whole.output_dir)


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_steps_that_prove_slower_than_measured_shorten_the_schedule(settings, is_interrupted):
    """Each step moves the loop's clock on by an hour, which the estimate could not know."""
    real, late, step = loop.time, [0], loop.Loop._step

    def slow_step(self):
        late[0] += HOUR
        return step(self)

    clock = mock.Mock(monotonic=lambda: real.monotonic() + late[0], perf_counter=real.perf_counter)
    limited = {**settings, "time_limit": "20h30m", "save_steps": 5, "export": "onnx"}
    with mock.patch.object(loop, "time", clock), mock.patch.object(loop.Loop, "_step", slow_step):
        if is_interrupted:
            with dying_after(12):
                recipes.text.run(limited)
        else:
            recipes.text.run(limited)
    result = recipes.text.run({**limited, "resume": True})
    assert result.metrics.train.steps == 20
    assert rates(result.output_dir)[-1] < 0.1 * max(rates(result.output_dir))
    assert (result.output_dir / "export" / "model.onnx").exists()


def test_an_interrupted_run_keeps_its_model_when_the_default_changes(settings, tiny_bert, tmp_path, monkeypatch):
    unnamed = {**settings, "model": None, "epochs": 2, "device": "cpu", "save_steps": 2}
    monkeypatch.setitem(encoders._CANDIDATES, ("English", "texts"), [Candidate(str(tiny_bert), 32, 1, is_cut=True)])
    with dying_after(3):
        recipes.text.run(unnamed)
    other = Candidate(str(save_tiny_model(tmp_path / "other")), 32, 2)
    monkeypatch.setitem(encoders._CANDIDATES, ("English", "texts"), [other])
    config = recipes.text.run({**unnamed, "resume": True}).config
    assert (config.model, config.layers) == (str(tiny_bert), 1)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (1, 7e-4, 0.8)),
        ({"lr": 1e-4}, (1, 1e-4, 1)),
        ({"layers": 0}, (0, 1e-3, 1)),
        ({"layer_decay": 1}, (1, 1e-3, 1)),
    ],
)
def test_a_default_encoders_own_rates_hold_only_together(settings, tiny_bert, monkeypatch, given, expected):
    tuned = Candidate(str(tiny_bert), 32, 1, is_cut=True, rates={"lr": 7e-4, "layer_decay": 0.8})
    monkeypatch.setitem(encoders._CANDIDATES, ("English", "texts"), [tuned])
    config = recipes.text.run({**settings, "model": None, "dry_run": True, **given}).config
    assert (config.layers, config.lr, config.layer_decay) == expected


def test_another_model_beside_a_runs_config_keeps_all_its_layers(settings, tiny_bert, tmp_path, monkeypatch):
    monkeypatch.setitem(encoders._CANDIDATES, ("English", "texts"), [Candidate(str(tiny_bert), 32, 1, is_cut=True)])
    first = recipes.text.run({**settings, "model": None, "epochs": 1}).output_dir
    other = save_tiny_model(tmp_path / "other")
    succeed("text", "--config", first / "config.json", "--model", other, "--output-dir", tmp_path / "second")
    assert json.loads((tmp_path / "second" / "config.json").read_bytes())["layers"] is None


def test_a_late_run_with_folds_keeps_the_steps_that_its_score_is_for(settings):
    clock = mock.Mock(monotonic=lambda: 1e12, perf_counter=loop.time.perf_counter)
    with mock.patch.object(loop, "time", clock):
        assert recipes.text.run({**settings, "time_limit": "9h", "folds": 2}).metrics.train.steps == 40


def test_a_table_takes_fewer_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(GradientLearner, "measure_speed", lambda *_: (Speed(0, HOUR, 0), Workers()))
    settings = {"train": SAMPLE.with_name("tabular.csv"), "max_steps": 50, "dev_folds": "no", "backend": "torch"}
    result = recipes.tabular.run({**settings, "time_limit": "20h", "export": "none", "output_dir": tmp_path})
    assert result.metrics.train.steps == 18
