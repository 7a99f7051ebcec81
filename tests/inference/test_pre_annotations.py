"""Pre-annotations fit the project of the training file. Label Studio's own library exports that, and checks them."""

import json

import pytest

import recipes
from tests.labelled import write_csv
from tests.support import succeed
from trainers.config.reading import IntentOptions, NerOptions, TableOptions, TextOptions
from trainers.data import intents, ner, tabular, text
from trainers.inference.output.cells import Answered
from trainers.inference.output.options import OutputOptions
from trainers.inference.output.writers import write_answers

sdk = pytest.importorskip("label_studio_sdk.label_interface", reason="it needs Python 3.11")
converter = pytest.importorskip("label_studio_sdk.converter")

BODY = '<Text name="body" value="$body"/>'
MOODS = '<Choices name="mood" toName="body" choice="multiple"><Choice value="good"/><Choice value="bad"/></Choices>'
TOPICS = (
    '<Taxonomy name="topic" toName="body"><Choice value="Delivery"><Choice value="Late "/></Choice>'
    '<Choice value="Price"><Choice value="x &gt; 5"/></Choice></Taxonomy>'
)
NAMES = "".join(
    f'<Labels name="{name}" toName="body"><Label value="{label}"/></Labels>'
    for name, label in [("people", "PER"), ("places", "LOC")]
)


def story(at):
    return {"body": f"Ann saw Oslo on day {at}"}


def result(name, kind, value, **more):
    return {"from_name": name, "to_name": "body", "type": kind, "value": {**more, kind: value}}


def mood(at):
    return [result("mood", "choices", [["good", "bad"][at % 2]])]


def topic(at):
    return [result("topic", "taxonomy", [[["Delivery", "Late "], ["Price", "x > 5"]][at % 2]])]


def names(at):
    return [
        result("people", "labels", ["PER"], start=0, end=3, text="Ann"),
        result("places", "labels", ["LOC"], start=8, end=12, text="Oslo"),
    ]


# The reader with its options, the labelling config, and each task's data and results.
PROJECTS = {
    "choices": (text, TextOptions(), BODY + MOODS, story, mood),
    "several": (
        text,
        TextOptions(),
        BODY + MOODS,
        story,
        lambda at: [result("mood", "choices", ["bad", "good"][at % 2 :])],
    ),
    "taxonomy": (text, TextOptions(), BODY + TOPICS, story, topic),
    "rating": (
        text,
        TextOptions(),
        BODY + '<Rating name="stars" toName="body"/>',
        story,
        lambda at: [result("stars", "rating", 1 + at % 2)],
    ),
    "pairs": (
        text,
        TextOptions(text_column="body", pair_column="reply"),
        f'{BODY}<Text name="reply" value="$reply"/><Text name="title" value="$title"/>{MOODS}',
        lambda at: {**story(at), "reply": f"so it was {at}", "title": f"Day {at}"},
        mood,
    ),
    "entities": (ner, NerOptions(), BODY + NAMES, story, names),
    "intents": (
        intents,
        IntentOptions(label_column="mood"),
        BODY + MOODS + NAMES,
        story,
        lambda at: [*mood(at), *names(at)],
    ),
}
TABLE = (
    '<Table name="body" value="$row"/>' + TOPICS,
    lambda at: {"row": {"size": at % 3, "line": "ab"[at % 2]}},
    topic,
)


def export(folder, config, data, results, form="JSON"):
    tasks = [
        {"id": at, "data": data(at), "annotations": [{"id": at, "completed_by": 1, "result": results(at)}]}
        for at in range(1, 9)
    ]
    (path := folder / "export.json").write_text(json.dumps(tasks))
    if form == "JSON":
        return path
    converter.Converter(f"<View>{config}</View>", str(folder), download_resources=False).convert(
        str(path), str(folder / "flat"), form, is_dir=False
    )
    return next((folder / "flat").iterdir())


def checked(path, config):
    project, tasks = sdk.LabelInterface(f"<View>{config}</View>"), json.loads(path.read_bytes())
    assert all(project.validate_task({"data": task["data"]}) for task in tasks)
    assert [project.validate_prediction(task["predictions"][0], return_errors=True) for task in tasks] == [[]] * len(
        tasks
    )
    return tasks


def right_answer(example, labels):
    if hasattr(example, "spans"):
        entities = [
            {**span._asdict(), "text": example.text[span.start : span.end], "score": 0.9} for span in example.spans
        ]
        intent = {"label": example.label, "score": 0.9, "scores": {example.label: 0.9}} if example.label else {}
        return {"text": example.text, **intent, "entities": entities}
    return {"labels": example.labels, "scores": dict.fromkeys(labels, 0.9)}


@pytest.mark.parametrize("form", ["JSON", "JSON_MIN", "CSV"])
@pytest.mark.parametrize("name", PROJECTS)
def test_a_right_answer_is_the_annotation_itself(tmp_path, name, form):
    reader, options, config, data, results = PROJECTS[name]
    train = reader.read(export(tmp_path, config, data, results, form), options)
    labels = sorted({label for each in train.examples for label in each.labels})
    answers = [Answered(each, right_answer(each, labels), {}) for each in train.examples]
    write_answers(answers, OutputOptions(output=str(tmp_path / "out.json")), train.columns, labels)
    for at, task in enumerate(checked(tmp_path / "out.json", config), 1):
        found = [{key: each[key] for key in results(at)[0]} for each in task["predictions"][0]["result"]]
        assert found == results(at)
        assert task["data"] == data(at) | ({"title": ""} if name == "pairs" else {})


@pytest.mark.slow
def test_a_run_on_a_table_and_the_next_one_keep_the_project(tmp_path):
    config, *_ = TABLE
    first, second = tmp_path / "first", tmp_path / "second"
    recipes.tabular.run(
        {"train": export(tmp_path, *TABLE), "epochs": 1, "dev_fraction": 0, "backend": "torch", "output_dir": first}
    )
    rows = [
        {"row.size": at % 3, "row.line": "ab"[at % 2], "label": ["Delivery > Late", "Price > x > 5"][at % 2]}
        for at in range(8)
    ]
    more = write_csv(tmp_path / "more.csv", rows)
    recipes.tabular.run(
        {"train": more, "init_from": first, "epochs": 1, "dev_fraction": 0, "backend": "torch", "output_dir": second}
    )
    succeed("predict", second, "--input", more, "--output", tmp_path / "out.json")
    assert checked(tmp_path / "out.json", config)[1]["data"] == {"row": {"size": "1", "line": "b"}}
    found = tabular.stream(tmp_path / "out.json", TableOptions(), tabular.read(more, TableOptions()).columns)
    assert [each.inputs for each in found][1] == ("1", "b")


@pytest.mark.slow
def test_a_run_on_texts_and_the_next_one_keep_the_project(tiny_bert, tmp_path):
    _, _, config, data, results = PROJECTS["choices"]
    first, second, short = (
        tmp_path / "first",
        tmp_path / "second",
        {"epochs": 1, "dev_fraction": 0, "backend": "torch", "few_shot": "no"},
    )
    train = export(tmp_path, config, data, results)
    recipes.text.run({"train": train, "model": tiny_bert, "export": "none", "output_dir": first, **short})
    more = write_csv(
        tmp_path / "more.csv", [{"text": f"it came on day {at}", "label": ["good", "bad"][at % 2]} for at in range(8)]
    )
    recipes.text.run({"train": more, "init_from": first, "output_dir": second, **short})
    succeed("predict", second, "--text", "Ann saw Lima", "--output", tmp_path / "out.json")
    assert checked(tmp_path / "out.json", config)[0]["data"] == {"body": "Ann saw Lima"}
