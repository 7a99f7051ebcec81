"""Explanations against the model's own answers on altered inputs, against known causes, and against SHAP."""

import json
import math
import shutil
from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from tests.export.web.support import AWKWARD
from tests.kinds import INPUTS
from tests.labelled import read_csv, topic_rows, write_csv
from tests.support import ROOT, TABLE_SAMPLE, WITHOUT_TORCH, cli, python, succeed
from trainers import InputError, Predictor
from trainers.config.reading import TableOptions
from trainers.data import tabular
from trainers.data.examples import Columns, TextExample
from trainers.inference.explanation.log_odds import LogOdds
from trainers.inference.explanation.rows import draw_samples, explain_row
from trainers.inference.explanation.texts import explain_text
from trainers.inference.exported import ExportedModel
from trainers.inference.reading import InputReader
from trainers.tasks.column_summary import summarize_columns
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.featurizers.text import TextFeaturizer
from trainers.tasks.summary import Summary
from trainers.tasks.task import Task
from trainers.utils.arrays import softmax

RELEASED = ROOT / "tests" / "released"


def log_odds(answer, label):
    return math.log(answer["scores"][label] / (1 - answer["scores"][label]))


class KnownModel:
    """Says "yes" with the log-odds that a function gives each row, and counts the rows."""

    def __init__(self, function):
        self.function, self.rows = function, 0

    def __call__(self, rows):
        self.rows += len(rows)
        return [{"probabilities": softmax(np.array([0.0, self.function(row)])).astype(np.float32)} for row in rows]

    @property
    def log_odds(self):
        return LogOdds({"label": "yes", "scores": {"no": 0, "yes": 1}}, self)


def explained_by(word, tokenizer, text, pair=None, long_text="windows", strength=8):
    """Explain a model that looks only for the word. Return the explanation, and its cost beyond one prediction."""
    featurizer = TextFeaturizer(Columns(pair=pair and "pair"), tokenizer, 32, long_text)
    wanted = " ".join(map(str, ["", *tokenizer.encode(word, add_special_tokens=False).ids, ""]))
    model = KnownModel(lambda row: strength * (wanted in " ".join(map(str, row["input_ids"]))))
    example = TextExample(text, pair)
    return explain_text(featurizer, example, model.log_odds), model.rows - len(featurizer.encode([example])[0].rows)


def assert_covers(explanation, text):
    pieces = sorted(explanation, key=lambda entry: entry["start"])
    assert all(text[entry["start"] : entry["end"]] == entry["text"] for entry in pieces)
    assert "".join("".join(entry["text"] for entry in pieces).split()) == "".join(text.split())
    sizes = [abs(entry["weight"]) for entry in explanation]
    assert sizes == sorted(sizes, reverse=True)


def test_a_cause_is_found_behind_a_probability_of_one_and_where_it_stands_twice(tokenizer):
    explanation, _ = explained_by("oslo", tokenizer, "Oslo, and the bank in oslo.", strength=40)
    assert [(each["text"], each["start"], each["weight"]) for each in explanation[:2]] == [
        ("Oslo", 0, 40),
        ("oslo", 22, 40),
    ]
    assert not any(each["weight"] for each in explanation[2:])


@pytest.mark.parametrize("text", [*AWKWARD, " ".join(AWKWARD * 3), "9f3c" * 2000, "我在北京工作" * 300])
def test_the_pieces_cover_any_text(tokenizer, text):
    assert_covers(explained_by("oslo", tokenizer, text)[0], text)


@pytest.mark.parametrize("before", range(6))
def test_a_chinese_word_is_one_piece_wherever_it_stands(tokenizer, before):
    filler = "我在工作星河日上涨"
    explanation, _ = explained_by("北京", tokenizer, f"{filler[:before]}北京{filler[before:]}")
    assert explanation[0]["text"] == ("我北京" if before == 1 else "北京")
    assert all(2 <= len(each["text"]) <= 4 for each in explanation)


def test_a_run_of_four_characters_with_a_word_in_its_middle_stays_whole(tokenizer):
    assert [each["text"] for each in explained_by("北京", tokenizer, "在北京工")[0]] == ["在北京工"]


@pytest.mark.parametrize("words", [150, 20_000])
def test_a_word_is_found_in_a_long_text_within_the_budget(tokenizer, words):
    text = f"{'the bank and ' * (words // 5)}oslo{' in my labs' * (words // 8)}"
    explanation, cost = explained_by("oslo", tokenizer, text)
    assert explanation[0]["text"] == "oslo" and cost <= 101
    assert_covers(explanation, text)


def test_a_short_question_beside_a_long_text_costs_no_prediction_for_each_word(tokenizer):
    explanation, cost = explained_by("oslo", tokenizer, "a b c d e f g h", "the bank " * 1500 + "oslo")
    assert (explanation[0]["text"], explanation[0]["field"]) == ("oslo", "pair")
    assert cost < 100 + 3000 / 15  # the budget, and each window once without the question


def test_what_is_truncated_has_no_weight(tokenizer):
    explanation, _ = explained_by("oslo", tokenizer, f"oslo {'bank ' * 50}", long_text="truncate")
    unread, _ = explained_by("oslo", tokenizer, f"{'a b c d ' * 20}oslo", long_text="truncate")
    assert explanation[0]["weight"] == 8 and not any(each["weight"] for each in unread)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["text", "pairs", "intents"])
def test_a_words_weight_is_the_fall_of_the_log_odds_without_it(run_of, kind):
    predictor = Predictor.load(run_of(kind))
    texts = {"text": "a g 😀 oslo m"} | ({"pair": "m h b"} if kind == "pairs" else {})
    (answer,) = predictor.explain(texts)
    assert answer == {**predictor.predict(texts)[0], "explanation": answer["explanation"]}
    assert len(answer["explanation"]) == sum(len(text.split()) for text in texts.values())
    for entry in answer["explanation"]:
        text = texts[field := entry.get("field", "text")]
        (altered,) = predictor.predict(texts | {field: text[: entry["start"]] + text[entry["end"] :]})
        fall = log_odds(answer, answer["label"]) - log_odds(altered, answer["label"])
        assert entry["weight"] == pytest.approx(fall, abs=2e-4)
    assert predictor.explain([*INPUTS[kind], texts])[-1]["explanation"] == answer["explanation"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tabular", "trees", "several"])
def test_a_rows_weights_are_near_the_shapley_values_over_all_subsets(run_of, kind):
    model = ExportedModel.open(run_of(kind))
    featurizer, (example,) = model.task.featurizer, InputReader(model.task).values(INPUTS[kind][:1], {})
    ((_, answer),) = model.explained([example])
    samples, names = draw_samples(featurizer, Summary.in_manifest(model.manifest)), list(featurizer.places)
    own = featurizer.collate(featurizer.encode([example])[0].rows)["features"]

    def worth(subset, label):
        features = featurizer.collate([each.background for each in samples])["features"]
        for name in subset:
            features[:, featurizer.places[name]] = own[:, featurizer.places[name]]
        scores = model.outputs({"features": features})["probabilities"][:, model.task.labels.index(label)]
        return np.log(scores / (1 - scores.astype(np.float64))).mean()

    labels = answer.get("labels") or [answer["label"]]
    assert len(answer["explanation"]) == len(names) * len(labels)
    for label in labels:
        weights = {
            each["column"]: each["weight"] for each in answer["explanation"] if each.get("label", label) == label
        }
        assert sum(weights.values()) == pytest.approx(log_odds(answer, label) - worth([], label), abs=2e-3)
        for name, weight in weights.items():
            others = [other for other in names if other != name]
            by_size = [
                np.mean([worth([*subset, name], label) - worth(subset, label) for subset in combinations(others, size)])
                for size in range(len(names))
            ]
            assert weight == pytest.approx(np.mean(by_size), abs=0.05 * max(map(abs, weights.values())))


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    rows = [
        {
            "age": None if at % 4 == 0 else int(random.integers(18, 80)),
            "plan": "gold" if at % 10 == 0 else "basic",
            "joined": f"2024-03-{random.integers(1, 29):02}",
            "note": f"wants a {random.choice(['refund', 'parcel'])}",
            "label": "ab"[at % 2],
        }
        for at in range(400)
    ]
    train = tabular.read(rows, TableOptions(text_columns=("note",)))
    featurizer = TableFeaturizer.fit(train, mark_missing=True)
    columns = summarize_columns(Task("tabular", featurizer, []), train.examples)
    return train.examples, featurizer, Summary(len(rows), columns)


@pytest.mark.parametrize("column", ["age", "plan", "joined", "note"])
def test_a_column_that_is_the_only_cause_is_weighed_against_how_common_its_values_are(table, column):
    examples, featurizer, summary = table
    place = featurizer.places[column]

    def cause(row):
        features = featurizer.collate([row])["features"][0, place]
        if column == "age":
            return features[0] == featurizer.fills[0]  # it is missing
        return features[3] >= 5 if column == "joined" else features[-1] > 0  # a weekend, or the last category or term

    causes = [float(cause(each.rows[0])) for each in featurizer.encode(examples)]
    for value in (0, 1):
        example = examples[causes.index(value)]
        first, *others = explain_row(featurizer, draw_samples(featurizer, summary), example, KnownModel(cause).log_odds)
        assert first["column"] == column and not any(each["weight"] for each in others)
        assert first["weight"] == pytest.approx(value - np.mean(causes), abs=0.06)


def test_without_a_summary_the_background_has_no_missing_number_and_all_categories_alike(table):
    _, featurizer, _ = table
    rows = [each.background for each in draw_samples(featurizer, None)]
    assert all(row["numbers"][0] != featurizer.fills[0] == pytest.approx(row["numbers"][0], 1e-5) for row in rows)
    assert list(Counter(slot for row in rows for slot in row["slots"].tolist()).values()) == [16, 16]


@pytest.mark.slow
def test_the_weights_rank_columns_as_lightgbms_shap_values_do(real_data):
    from benchmarks.explanations import shap_correlations

    train = tabular.read(real_data / "telco_churn" / "train.csv", TableOptions())
    test = tabular.read(real_data / "telco_churn" / "test.csv", TableOptions(), train.columns)
    assert np.mean(shap_correlations(train, test.examples[:20]), axis=0)[0] >= 0.8


@pytest.mark.slow
def test_a_run_shows_its_nearest_examples_and_its_export_has_none(tiny_bert, tmp_path):
    files = [write_csv(tmp_path / f"{seed}.csv", topic_rows(3, seed)) for seed in (0, 1)]
    flags = ["--model", tiny_bert, "--max-steps", 1, "--dev-fraction", 0, "--backend", "torch"]
    succeed("text", "--train", *files, *flags, "--output-dir", tmp_path / "run")
    row = read_csv(files[1])[4]
    answer = json.loads(cli("predict", tmp_path / "run", "--explain", "--text", row["text"]).out)
    first, second, third = answer.pop("nearest")
    assert first["file"].endswith("1.csv") and first == {**first, **row, "line": 6, "distance": 0}
    assert 0 < second["distance"] <= third["distance"]

    export = shutil.move(tmp_path / "run" / "export", tmp_path / "alone")
    output = python("-c", WITHOUT_TORCH, "predict", export, "--explain", "--text", row["text"])
    assert json.loads(output.stdout) == answer


@pytest.mark.slow
@pytest.mark.parametrize("name", ["answers.csv", "answers.jsonl"])
def test_a_file_of_explained_answers_reads_back_without_its_explanations(run_of, tmp_path, name):
    rows = read_csv(TABLE_SAMPLE)[:12]
    features = list(rows[0])[:-1]
    flags = ["--input", write_csv(tmp_path / "rows.csv", rows), "--keep-columns", *features]
    succeed("predict", run_of("tabular"), "--explain", *flags, "--output", tmp_path / name)
    if name.endswith("csv"):
        written = read_csv(tmp_path / name)
        expected = Predictor.load(run_of("tabular")).explain(rows)
        assert [json.loads(each["explanation"]) for each in written] == [each["explanation"] for each in expected]
        assert {entry["file"] for entry in json.loads(written[0]["nearest"])} == {str(TABLE_SAMPLE)}
        values = {entry["column"]: entry["value"] for entry in expected[0]["explanation"]}
        assert values == {"weight_g": None, "width_cm": 7.6, "colour": "yellow", "skin": "smooth"}
    assert list(tabular.read(tmp_path / name, TableOptions()).examples[0].cells) == features


def test_a_released_export_is_explained_and_says_what_it_lacks():
    output = cli(
        "predict", RELEASED / "format-1/tabular/export", "--explain", "--input", RELEASED / "format-1/table.csv"
    )
    assert output.err.count("`python -m recipes export RUN` adds the summary") == 1
    assert all(json.loads(line)["explanation"][0]["weight"] for line in output.out.splitlines()) and output.out


@pytest.mark.parametrize(
    ("run", "flags", "message"),
    [
        ("ner", [], "This model finds entities"),
        ("text", ["--output-format", "doccano"], "A file for doccano has no place for --explain"),
        ("text", ["--output-format", "label-studio"], "A file for label-studio has no place for --explain"),
    ],
)
def test_what_cannot_be_explained_is_refused_before_any_answer(run, flags, message):
    output = cli("predict", RELEASED / "format-1" / run, "--explain", "--text", "1,2,3,4", *flags)
    assert (output.status, output.out) == (2, "") and message in output.err


def test_a_table_model_without_medians_is_refused():
    model = ExportedModel.open(RELEASED / "format-1" / "tabular")
    converted = replace(model.task, featurizer=replace(model.task.featurizer, medians={}))
    with pytest.raises(InputError, match="A converted model knows no usual values"):
        replace(model, task=converted).explained([])


def test_a_predictor_of_entities_refuses_even_without_inputs():
    with pytest.raises(InputError, match="finds entities"):
        Predictor.load(RELEASED / "format-1" / "ner").explain([])
