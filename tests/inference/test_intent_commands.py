"""The commands that take a trained model, on one that has two targets."""

import json

import numpy as np
import pandas as pd
import pytest

from recipes.intents import SAMPLE
from tests.kinds import INPUTS
from tests.support import cli, close_to, succeed
from trainers import Predictor
from trainers.config.reading import IntentOptions
from trainers.data import intents

pytestmark = pytest.mark.slow
POOL = [f"{start} in {city} tomorrow" for start in ("book us a table", "is it cold") for city in ("Oslo", "Lisbon")]


@pytest.fixture(scope="module")
def run(run_of):
    return run_of("intents")


@pytest.fixture
def pool(tmp_path):
    pd.DataFrame({"ticket": range(len(POOL)), "text": POOL}).to_excel(tmp_path / "pool.xlsx", index=False)
    return tmp_path / "pool.xlsx"


def targets_of(answers):
    return {
        each["text"]: (each["label"], tuple((slot["start"], slot["end"], slot["label"]) for slot in each["entities"]))
        for each in answers
    }


@pytest.mark.parametrize("command", ["predict", "select"])
@pytest.mark.parametrize("form", ["jsonl", "csv", "label-studio", "doccano"])
def test_the_answers_read_back_beside_the_training_file(run, pool, tmp_path, command, form):
    flags = ["--input", pool, "--keep-columns", "ticket", "--output-format", form, "--output", tmp_path / "out"]
    succeed(command, run, *flags)
    train = intents.read(SAMPLE, IntentOptions()).examples
    added = intents.read([SAMPLE, tmp_path / "out"], IntentOptions()).examples[len(train) :]
    expected = targets_of(Predictor.load(run).predict(POOL))
    assert len(added) >= (len(POOL) if command == "predict" else 1) and any(each.spans for each in added)
    assert [each.target for each in added] == [expected[each.text] for each in added]


def test_csv_has_a_row_for_each_text_and_can_be_corrected_in_a_spreadsheet(run, pool, tmp_path):
    succeed("predict", run, "--input", pool, "--keep-columns", "ticket", "--top-k", 2, "--output", tmp_path / "out.csv")
    frame, answers = pd.read_csv(tmp_path / "out.csv"), Predictor.load(run).predict(POOL)
    assert list(frame) == ["ticket", "text", "label", "score", "label_2", "score_2", "entities"]
    assert list(map(json.loads, frame.entities)) == close_to([each["entities"] for each in answers], 1e-6)
    frame.loc[0, ["label", "entities"]] = "complain", '{"city": "Oslo"}'
    frame.to_excel(tmp_path / "out.xlsx", index=False)
    corrected, *others = intents.read(tmp_path / "out.xlsx", IntentOptions()).examples
    assert corrected.target == ("complain", ((19, 23, "city"),))
    assert {each.text: each.target for each in others} == targets_of(answers[1:])


def test_evaluate_takes_the_reading_flags_and_lists_the_intents_and_the_slots(run, tmp_path):
    examples = intents.read(SAMPLE, IntentOptions()).examples
    rows = [{"said": each.text, "wish": each.label, "marks": each.spans} for each in examples]
    (tmp_path / "data.json").write_text(json.dumps(rows))
    flags = [
        "--data",
        tmp_path / "data.json",
        "--text-column",
        "said",
        "--label-column",
        "wish",
        "--tag-column",
        "marks",
    ]
    found = targets_of(Predictor.load(run).predict([each.text for each in examples]))
    right = np.mean([found[each.text] == each.target for each in examples])
    printed = cli("evaluate", run, *flags).out
    assert f"sentence_accuracy {right:.4f}" in printed
    assert {"play_music", "city"} <= {line.split()[-1] for line in printed.splitlines() if line}


def test_inputs_that_are_out_of_scope_are_counted(tiny_bert, tmp_path):
    flags = ["--model", tiny_bert, "--max-length", 32, "--max-steps", 120, "--lr", 3e-3, "--other-lr", 2e-2]
    succeed("intents", *flags, "--backend", "torch", "--target-precision", 0.1, "--output-dir", run := tmp_path / "run")
    strange = ["我在北京工作", "z z z z", "? ! ?"]
    (tmp_path / "strange.txt").write_text("\n".join(strange), "utf-8")
    output = cli("evaluate", run, "--data", SAMPLE, "--out-of-scope", tmp_path / "strange.txt", "--json")
    declined = np.mean([each["abstain"] for each in Predictor.load(run).predict(strange)])
    assert json.loads(output.out)["out_of_scope"]["declined"] == declined > 0


def test_each_text_has_a_vector_even_an_empty_one(run):
    vectors = Predictor.load(run).embed(INPUTS["intents"])
    assert len(np.unique(vectors, axis=0)) == len(INPUTS["intents"]) and np.abs(vectors).sum(axis=1).all()
