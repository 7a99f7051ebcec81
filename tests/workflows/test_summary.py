"""A wrong reading, or a score that says little, shows itself."""

import json

import pytest

from tests.support import cli, succeed

RIGHT_TO_LEFT, CLEAR_SCREEN = "\u202e", "\x1b[2J"


def table(path, rows):
    path.write_text("".join(json.dumps({"x": x, "label": label}) + "\n" for x, label in rows))
    return path


def signs(count, start=1):
    return [(n if n % 2 else -n, "up" if n % 2 else "down") for n in range(start, start + count)]


def summary(*arguments):
    result = cli(*arguments, "--dry-run")
    assert result.status == 0, result.err
    return result.out


def test_examples_are_shown_as_they_were_understood(tiny_bert, tmp_path):
    (tmp_path / "names").write_text("so O\n\nAda B-PER\nLee I-PER\nwins O\n\nin O\nOslo B-LOC\n")
    shown = summary("ner", "--train", tmp_path / "names", "--model", tiny_bert)
    assert [line.strip() for line in shown.splitlines() if "->" in line] == [
        "example (line 3): Ada Lee wins -> PER 'Ada Lee'",
        "example (line 7): in Oslo -> LOC 'Oslo'",
        "example (line 1): so -> no entity",
    ]
    shown = summary("tabular", "--train", table(tmp_path / "rows", [(1, ["a", "b"]), (2, ["a"]), (5, [])]))
    assert "multi-label" in shown and "example (line 1): x: 1 -> 'a', 'b'" in shown


def test_conflicts_are_warned_of_and_a_small_dev_set_is_named_and_sound_data_is_not(tmp_path):
    twice = table(tmp_path / "twice", [*signs(10) * 4, (3, "down")])
    shown = summary("tabular", "--train", twice, "--dev-fraction", 0.1, "--learner", "network")
    assert "warning: examples with the same input and conflicting labels: 5 (lines 3, 13, 23, 33, 41)" in shown
    assert "Dev is too small to pick the weights" in shown
    assert "warning" not in summary("tabular", "--train", table(tmp_path / "sound", signs(1000)))


@pytest.mark.slow
def test_a_set_that_shares_no_label_with_train_is_refused_unless_allowed(tmp_path):
    train, other = table(tmp_path / "train", signs(40)), table(tmp_path / "other", [(1, "rise"), (-2, "fall")])
    run = ("tabular", "--train", train, "--output-dir", tmp_path / "run", "--epochs", 1)
    for split in ("--dev", "--test"):
        refused = cli(*run, split, other)
        assert refused.status == 2 and not (tmp_path / "run").exists()
        assert "shares no label with train: it has 'rise', 'fall'" in refused.err
    succeed(*run, "--test", other, "--allow-unseen-labels")
    succeed(*run, "--test", other, "--resume")
    assert "--allow-unseen-labels" in cli("evaluate", tmp_path / "run", "--data", other).err
    assert "accuracy 0.0000" in cli("evaluate", tmp_path / "run", "--data", other, "--allow-unseen-labels").out


@pytest.mark.slow
def test_a_model_that_does_not_beat_the_commonest_class_is_warned_of(tmp_path):
    train = table(tmp_path / "train", signs(200))
    swapped = table(tmp_path / "swapped", [(-x, label) for x, label in signs(9, start=301)])
    flags = ["--dev-folds", "no", "--patience", 99, "--export", "fp16", "--output-dir", tmp_path / "run"]
    said = succeed("tabular", "--train", train, "--test", swapped, *flags)
    warning = "test: The model does not beat the commonest class: always answering 'up' gives accuracy 0.5556"
    assert warning in said and "dev: The model" not in said
    assert "does not beat the commonest class" in (tmp_path / "run" / "report.html").read_text()
    assert "on the dev set, and accuracy" in said  # 20 rows are too few to gate fp16 on

    scores = [float(line.split("accuracy ")[1][:6]) for line in said.splitlines() if " dev: accuracy" in line]
    gains = sum(score > max(scores[:epoch], default=-1) for epoch, score in enumerate(scores))
    assert said.count("(the best so far)") == gains < scores.count(max(scores))


@pytest.mark.slow
def test_control_and_direction_characters_reach_the_terminal_escaped(tmp_path):
    odd = f"up{RIGHT_TO_LEFT}{CLEAR_SCREEN}\nwarning: forged"
    rows = table(tmp_path / "rows", [(x, odd if label == "up" else label) for x, label in signs(40)])
    results = [
        cli("tabular", "--train", rows, "--output-dir", tmp_path / "run"),
        cli("evaluate", tmp_path / "run", "--data", rows),
        cli("predict", tmp_path / "run", "--text", "39"),
    ]
    for result in results:
        printed = result.out + result.err
        assert "\\u202e" in printed
        assert not any(raw in printed for raw in (RIGHT_TO_LEFT, CLEAR_SCREEN, "\nwarning: forged"))
    assert json.loads(results[-1].out)["label"] == odd


@pytest.mark.parametrize(
    ("given", "suggested"),
    [
        ("--epoch", "--epochs"),
        ("--batch", "--batch-size"),
        ("--trian", "--train"),
        ("--shards", None),
        ("--loss", None),
    ],
)
def test_an_unknown_flag_suggests_only_a_near_one(given, suggested):
    message = cli("text", given, "5").err
    assert f"Did you mean {suggested}?" in message if suggested else "Did you mean" not in message
