import json

import pytest

import recipes
from tests.labelled import blob_rows, read_csv, topic_rows, write_csv
from tests.support import cli, succeed
from trainers import Predictor
from trainers.config.reading import NerOptions, TextOptions
from trainers.data import ner, text

pytestmark = pytest.mark.slow

TEXTS = ["😀 visit oslo\r\n😀 and lima", "=北京 visit lima", "nothing"]


@pytest.fixture(scope="module")
def runs(tiny_bert, tmp_path_factory):
    marks = [(each, each.index(word), word) for each in TEXTS[:2] for word in ("oslo", "lima") if word in each]
    spans = [
        {"text": each, "spans": [[at, at + 4, word.upper()] for own, at, word in marks if own == each]}
        for each in TEXTS
    ]
    several = [{**row, "label": ["x"] * (row["x"] > 1) + ["y"] * (row["y"] < 1)} for row in blob_rows(90)]
    settings = {
        "ner": (recipes.ner, {"train": spans * 8, "model": tiny_bert, "epochs": 30, "lr": 3e-3, "other_lr": 1e-2}),
        "text": (recipes.text, {"train": topic_rows(4), "model": tiny_bert, "epochs": 1}),
        "several": (recipes.tabular, {"train": several, "epochs": 15}),
    }
    return {
        name: recipe.run({**own, "dev_fraction": 0, "output_dir": tmp_path_factory.mktemp(name)}).output_dir
        for name, (recipe, own) in settings.items()
    }


@pytest.fixture
def inputs(tmp_path):
    records = [{"id": 7 + at, "code": f"00{at}", "label": "old", "text": each} for at, each in enumerate(TEXTS)]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    return tmp_path / "in.jsonl"


def written(run, inputs, name, *flags):
    succeed("predict", run, "--input", inputs, "--output", inputs.with_name(name), *flags)
    return inputs.with_name(name)


def records(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_json_lines_have_the_kept_columns_as_they_were_and_the_likeliest_scores(runs, inputs):
    found = records(written(runs["text"], inputs, "out.jsonl", "--keep-columns", "id,code", "label", "--top-k", 2))
    for at, (record, answer) in enumerate(zip(found, Predictor.load(runs["text"]).predict(TEXTS), strict=True)):
        top = sorted(answer["scores"].items(), key=lambda each: -each[1])[:2]
        assert record == {"id": 7 + at, "code": f"00{at}", "input_label": "old", **answer, "scores": dict(top)}


def test_csv_opens_in_a_spreadsheet_with_its_text_as_text(runs, inputs):
    path = written(runs["text"], inputs, "out.csv", "--keep-columns", "id", "text", "--top-k", 2)
    assert path.read_bytes().startswith(b"\xef\xbb\xbfid,text,label,score,label_2,score_2\r\n")
    assert [row["text"] for row in read_csv(path)] == [TEXTS[0], "'" + TEXTS[1], TEXTS[2]]
    answers = Predictor.load(runs["text"]).predict(TEXTS)
    assert [(row["label"], float(row["score"])) for row in read_csv(path)] == [
        (a["label"], a["score"]) for a in answers
    ]


def test_csv_has_a_row_for_each_entity_and_joins_several_labels(runs, inputs, tmp_path):
    rows = read_csv(written(runs["ner"], inputs, "out.csv", "--keep-columns", "id"))
    assert list(rows[0]) == ["id", "label", "score", "start", "end", "text", "line"]
    assert [(row["id"], row["label"], row["text"]) for row in rows] == [
        ("7", "OSLO", "oslo"),
        ("7", "LIMA", "lima"),
        ("8", "LIMA", "lima"),
    ]
    table = write_csv(tmp_path / "rows.csv", [{"x": 2, "y": 0, "z": 0}, {"x": 0, "y": 2, "z": 0}])
    rows = read_csv(written(runs["several"], table, "out.csv", "--keep-columns", "x"))
    assert [(row["x"], sorted(row["label"].split("|"))) for row in rows] == [("2", ["x", "y"]), ("0", [""])]


@pytest.mark.parametrize("tool", ["label-studio", "doccano"])
def test_pre_annotations_read_back_as_the_same_answers(tool, runs, inputs):
    path = written(runs["ner"], inputs, "out.json", "--output-format", tool, "--keep-columns", "id")
    answers = Predictor.load(runs["ner"]).predict(TEXTS)
    expected = [(each["text"], [(e["start"], e["end"], e["label"]) for e in each["entities"]]) for each in answers]
    assert [(each.text, list(each.spans)) for each in ner.read(path, NerOptions()).examples] == expected
    first = json.loads(path.read_bytes())[0] if tool == "label-studio" else records(path)[0]
    if tool == "doccano":
        assert (first["id"], first["label"]) == (7, [[9, 13, "OSLO"], [22, 26, "LIMA"]])
    else:
        assert (first["data"]["id"], [each["value"]["start"] for each in first["predictions"][0]["result"]]) == (
            7,
            [8, 20],
        )

    texts = write_csv(inputs.with_name("texts.csv"), topic_rows(2))
    path = written(runs["text"], texts, "out.json", "--output-format", tool)
    assert [each.label for each in text.read(path, TextOptions()).examples] == [row["label"] for row in topic_rows(2)]


@pytest.mark.parametrize("kind", ["ner", "text", "several"])
def test_label_studios_own_library_accepts_the_pre_annotations(kind, runs, inputs, tmp_path):
    sdk = pytest.importorskip("label_studio_sdk.label_interface", reason="it needs Python 3.11")

    def project(labels):
        control, option = ("Labels", "Label") if kind == "ner" else ("Choices", "Choice")
        options = "".join(f'<{option} value="{label}"/>' for label in labels)
        choice = "multiple" if kind == "several" else "single"
        shown = f'<Text name="text" value="${"x" if kind == "several" else "text"}"/>'
        return sdk.LabelInterface(
            f'<View>{shown}<{control} name="label" toName="text" choice="{choice}">{options}</{control}></View>'
        )

    source = write_csv(tmp_path / "rows.csv", blob_rows(6)) if kind == "several" else inputs
    tasks = json.loads(written(runs[kind], source, "out.json").read_bytes())
    own, other = project(Predictor.load(runs[kind]).labels), project(["another"])
    assert all(own.validate_task({"data": task["data"]}) for task in tasks)
    predictions = [task["predictions"][0] for task in tasks]
    assert [own.validate_prediction(each, return_errors=True) for each in predictions] == [[]] * len(tasks)
    assert not other.validate_prediction(predictions[0])


def test_a_log_gets_a_count_now_and_then(runs, inputs, monkeypatch):
    monkeypatch.setattr("trainers.utils.console._SECONDS_BETWEEN_LINES", 0)
    assert "3 inputs so far" in succeed(
        "predict", runs["text"], "--input", inputs, "--output", inputs.with_name("a.csv")
    )


def test_a_kept_column_may_be_spelt_otherwise_in_each_file(runs, tmp_path):
    files = [write_csv(tmp_path / f"{at}.csv", [{name: at, "text": "a b"}]) for at, name in enumerate(("id", "ID"))]
    succeed("predict", runs["text"], "--input", *files, "--keep-columns", "id", "--output", tmp_path / "out.csv")
    assert [row["id"] for row in read_csv(tmp_path / "out.csv")] == ["0", "1"]


def test_each_document_of_a_folder_is_named(runs, tmp_path):
    (tmp_path / "letters").mkdir()
    for name, each in zip("ab", TEXTS[1:], strict=True):
        (tmp_path / "letters" / f"{name}.txt").write_text(each, encoding="utf-8")
    assert [row["file"] for row in read_csv(written(runs["text"], tmp_path / "letters", "out.csv"))] == [
        "a.txt",
        "b.txt",
    ]


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("in.jsonl", [], "would be written over"),
        ("link.jsonl", [], "would be written over"),
        ("out.xlsx", [], "Give --output-format"),
        ("absent/out.csv", [], "a folder that exists"),
        ("earlier.csv", ["--keep-columns", "number"], "'number' is not a column"),
    ],
)
def test_a_refusal_leaves_every_file_as_it_was(name, flags, message, runs, inputs, tmp_path):
    (tmp_path / "link.jsonl").symlink_to(inputs)
    (tmp_path / "earlier.csv").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    refused = cli("predict", runs["text"], "--input", inputs, "--output", tmp_path / name, *flags)
    assert (refused.status, message in refused.err) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
