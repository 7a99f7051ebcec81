"""Data flags with several files, and flags that are given twice."""

import json

import pytest

from tests.support import TABLE_SAMPLE, best_bytes, cli, succeed


@pytest.mark.slow
def test_several_files_train_the_model_of_their_concatenation(tmp_path, page):
    header, *rows = TABLE_SAMPLE.read_text().splitlines(keepends=True)
    (parts := tmp_path / "parts").mkdir()
    first, second = parts / "a.csv", parts / "b.csv"
    first.write_text("".join([header, *rows[:50]]))
    second.write_text("".join([header, *rows[50:]]))
    ways = {
        "whole": ["--train", TABLE_SAMPLE],
        "repeated": ["--train", first, "--train", second],
        "listed": ["--data_url", parts, "--train", "a.csv", "b.csv"],
        "folder": ["--train", parts, "--test", first, second],
        "again": ["--config", tmp_path / "repeated" / "config.json"],
    }
    for name, flags in ways.items():
        succeed("tabular", *flags, "--max-steps", 1, "--output-dir", tmp_path / name)
        assert best_bytes(tmp_path / name) == best_bytes(tmp_path / "whole")

    run = tmp_path / "folder"
    page.set_content((run / "report.html").read_text(encoding="utf-8"))
    assert {place.strip()[:6] for place in page.locator(".mistakes .place").all_text_contents()} == {"a.csv:", "b.csv:"}
    answers = cli("predict", run, "--input", TABLE_SAMPLE).out
    for words in ([run, "--input", first, "--input", second], ["--input", first, second, run], ["--input", parts, run]):
        assert cli("predict", *words).out == answers
    assert json.loads(cli("evaluate", run, "--data", first, second, "--json").out)["examples"] == len(rows)
    assert "required: RUN" in cli("predict", "--input", first).err


def test_a_flag_with_two_values_says_which_counts():
    said = succeed(
        "tabular", "--dry-run", "--seed", 1, "--seed=2", "--lr", 1, "--lr", 1, "--export", "web", "--export", "none"
    )
    assert "--seed was given as '1' and as '2'. Only the last counts." in said
    assert "--export was given as 'web' and as 'none'" in said and "--lr was" not in said
