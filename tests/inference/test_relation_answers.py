"""Answers with relations: in each output, in a Label Studio project, on the demo page and in the report."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.label_studio import BODY, control
from tests.support import serving, succeed
from tests.tasks.builders import entity_task
from trainers import Predictor
from trainers.config.reading import RelationOptions
from trainers.data import relations
from trainers.data.examples import Columns, NerExample, Origin, Relation, Span
from trainers.engine.evaluation import Evaluation
from trainers.inference import page as demo
from trainers.inference.exported import ExportedModel
from trainers.inference.label_config import LabelConfig
from trainers.inference.output.cells import Answered
from trainers.inference.output.options import OutputOptions
from trainers.inference.output.writers import write_answers
from trainers.report.review import review_of_split
from trainers.tasks.scoring import Outcome
from trainers.tasks.targets.relations import Relations
from trainers.tasks.targets.spans import Spans
from trainers.tasks.targets.tags import Tags
from trainers.tasks.task import Task

TEXT = "😀 <b>Ada\r\n在北京大学, not 北京"
SPANS = [(2, 8, "PER"), (11, 13, "LOC"), (11, 15, "ORG"), (21, 23, "LOC")]
LINKS = [(0, 2, "studies_at"), (0, 2, "works_for"), (2, 1, "RELATED"), (2, 3, "based_in")]
NAMES = sorted(label for *_, label in LINKS)
ANSWER = {
    "text": TEXT,
    "entities": [{"start": a, "end": b, "label": label, "text": TEXT[a:b], "score": 0.9} for a, b, label in SPANS],
    "relations": [{"head": head, "tail": tail, "label": label, "score": 0.6} for head, tail, label in LINKS],
}
EMPTY = {"text": "nothing here", "entities": [], "relations": []}


def target_of(answer):
    spans = [(each["start"], each["end"], each["label"]) for each in answer["entities"]]
    return sorted(spans), sorted(
        (spans[each["head"]], spans[each["tail"]], each["label"]) for each in answer["relations"]
    )


def read_back(path):
    dataset = relations.read(path, RelationOptions(), Columns())
    return [(list(each.spans), list(each.relations)) for each in dataset.examples], dataset.notes


def write(answers, path, form):
    answered = [Answered(NerExample(each["text"]), each, {"ticket": "7"}) for each in answers]
    write_answers(answered, OutputOptions(output=str(path), output_format=form), Columns(), [])
    return path


@pytest.mark.parametrize("form", ["jsonl", "csv", "label-studio", "doccano"])
def test_each_output_reads_back_as_it_was_answered(form, tmp_path, capsys):
    answers = [ANSWER, EMPTY, ANSWER | {"notices": ["It was read in parts."]}]
    targets, notes = read_back(write(answers, tmp_path / "out", form))
    assert targets == list(map(target_of, answers))
    assert any("a model's" in note.message for note in notes) == (form != "doccano")
    assert ("1 answer has notices" in capsys.readouterr().err) == (form != "jsonl")


def test_doccano_gets_utf16_offsets_and_ids_that_are_unique_in_the_file(tmp_path):
    _, second = map(json.loads, write([ANSWER, ANSWER], tmp_path / "out", "doccano").read_bytes().splitlines())
    assert second["entities"][0] == {"id": 5, "start_offset": 3, "end_offset": 9, "label": "PER", "text": "<b>Ada"}
    assert second["relations"][0] == {"from_id": 5, "to_id": 7, "type": "studies_at"}


def test_label_studios_own_library_accepts_the_pre_annotations(tmp_path):
    sdk = pytest.importorskip("label_studio_sdk.label_interface", reason="it needs Python 3.11")
    labels = control("Labels", "label", "PER", "LOC", "ORG", to="text")
    project = sdk.LabelInterface(f'<View><Text name="text" value="$text"/>{labels}</View>')
    (task,) = json.loads(write([ANSWER], tmp_path / "out", "label-studio").read_bytes())
    (prediction,) = task["predictions"]
    assert project.validate_prediction(prediction, return_errors=True) == []
    assert [each["labels"] for each in prediction["result"][4:]] == [["studies_at", "works_for"], [], ["based_in"]]


def test_the_backend_suggests_only_relations_that_the_project_has_between_entities_that_it_has():
    offered = '<Relations><Relation value="Works for"/><Relation value="Based in"/></Relations>'
    targets = [Tags(["LOC", "ORG", "PER"]), Relations(NAMES, [], [])]
    task = Task("relations", SimpleNamespace(columns=Columns()), targets)
    config = LabelConfig.parse(f"<View>{offered}{BODY}{control('Labels', 'names', 'ORG', 'LOC')}</View>", task)
    prediction = config.prediction(ANSWER)
    starts = {each["id"]: (each["value"]["start"], each["value"]["end"]) for each in prediction["result"][:3]}
    arrows = [(starts[each["from_id"]], starts[each["to_id"]], each["labels"]) for each in prediction["result"][3:]]
    assert arrows == [((11, 15), (11, 13), []), ((11, 15), (21, 23), ["Based in"])]
    assert prediction["score"] == 0.6
    assert [re.findall("'(.+?)'", each) for each in config.warnings] == [["PER"], ["studies_at"]]


def test_the_review_quotes_a_wrong_relation_with_those_that_share_an_end():
    text = "Al met Bo" + " and" * 500 + " Cy saw Di"
    al, bo, cy, di = ((text.index(name), text.index(name) + 2, "PER") for name in ("Al", "Bo", "Cy", "Di"))
    gold = {(*al, *bo, "met"), (*al, *di, "knows"), (*cy, *bo, "saw")}
    outcome = Outcome({(*al, *bo, "met"): 0.9, (*al, *di, "met"): 0.7, (*cy, *bo, "saw"): 0.8}, gold)
    evaluation = Evaluation({}, [outcome], lambda at: (Origin(), text))._replace(targets=[Relations(NAMES, [], [])])
    review = review_of_split(evaluation)
    assert ["knows", "met", 1] in review["confusion"]
    (mistake,) = review["by_confusion"][0]["examples"]
    assert mistake == review["mistakes"][0] and mistake["score"] == 0.7
    assert re.fullmatch("Al met Bo .* … .* Cy saw Di", mistake["text"]) and len(mistake["text"]) < 500
    found = [(each["head"][0], each["label"], each["tail"][0], each["right"]) for each in mistake["found"]]
    assert found == [("Al", "met", "Bo", True), ("Al", "met", "Di", False)]


def test_gold_labels_get_a_note_where_they_are_scored_and_none_where_vectors_are_read(monkeypatch, capsys):
    first, last = Span(0, 1, "PER"), Span(198, 199, "PER")
    example = NerExample("a " * 100, (first, last), relations=(Relation(first, last, "knows"),))
    task = entity_task(Tags(["PER"]), Relations.from_examples([example], ["PER"]))

    def session(batch):
        rows, length = batch["input_ids"].shape
        return {"vectors": np.zeros((rows, length, 4))}

    monkeypatch.setattr(ExportedModel, "_with_vectors", staticmethod(session))
    for name in ("reduce_outputs", "answer", "uncertainty"):
        monkeypatch.setattr(Task, name, lambda *_: {})
    model = ExportedModel(Path(), {}, task, None, None, 1)
    assert len(list(model.with_vectors([example]))) == 1
    assert "count as gold" not in capsys.readouterr().err
    model.encode([example])
    assert "count as gold" in capsys.readouterr().err


@pytest.mark.slow
def test_the_demo_lists_the_relations_and_outlines_the_ends_of_one(page):
    show = """async ([answer, targets]) => {
      const { answerView } = await import("./lib/answer-view.js");
      document.getElementById("answer").append(...answerView(answer, { preprocessing: { targets } }));
    }"""
    page.set_viewport_size({"width": 390, "height": 600})
    with serving(Path(demo.__file__).parent) as address:
        page.goto(address)
        page.evaluate(show, [ANSWER, [{"kind": Spans.kind, "labels": ["LOC", "ORG", "PER"]}]])
    rows = page.locator(".relations li")
    assert rows.first.locator("> *").all_text_contents() == ["<b>Ada", "studies_at", "北京大学", "60.0%"]
    rows.last.focus()
    assert page.locator(".marked > .pointed").all_text_contents() == ["北京大学", "北京"]
    assert rows.count() == len(LINKS) and not page.locator("b, mark .pointed").count()
    assert page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


@pytest.mark.slow
def test_a_run_has_its_relations_in_the_report_and_in_the_choices_of_select(run_of, tmp_path):
    run, texts = (
        run_of("relations"),
        [f"So {name} lives in {city}." for name in ("Mark", "Nina") for city in ("Oslo", "Rome")],
    )
    report = (run / "report.html").read_text(encoding="utf-8")
    assert "of the relations, with a precision of" in report and "3 relations, worst first" in report
    (tmp_path / "pool.txt").write_text("\n".join(texts))
    succeed("select", run, "--input", tmp_path / "pool.txt", "--output", tmp_path / "out.csv")
    chosen = relations.read(tmp_path / "out.csv", RelationOptions(), Columns()).examples
    answers = Predictor.load(run).predict([each.text for each in chosen])
    assert read_back(tmp_path / "out.csv")[0] == list(map(target_of, answers))
    assert any(each.relations for each in chosen)
