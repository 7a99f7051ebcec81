"""spaCy's, Rasa's and Argilla's layouts. Each fixture holds the same three examples."""

import json
import re
import zlib

import pandas as pd
import pytest

from trainers.config.reading import NerOptions, TableOptions, TextOptions
from trainers.data import ner, tabular, text
from trainers.data.kept_columns import Keep
from trainers.utils.errors import InputError

TEXTS = ["🎉 fly to Cape Town", "rain in Oslo?", "no way"]
LABELS = ["book", "weather", "no"]
SPANS = [[(9, 18, "city")], [(8, 12, "city")], []]
ROWS = list(zip(TEXTS, LABELS, SPANS, strict=True))
TAGGED = [
    [("🎉", "O"), ("fly", "O"), ("to", "O"), ("Cape", "B-city"), ("Town", "L-city")],
    [("rain", "O"), ("in", "O"), ("Oslo", "U-city"), ("?", "O")],
    [("no", "O"), ("way", "O")],
]
WRONG = {"intent": "weather", "places": [{"start": 0, "end": 1, "label": "wrong"}]}  # a model's


def cats(label, one=1.0, zero=0.0):
    return {each: one if each == label else zero for each in LABELS}


def keyed(spans, label="label"):
    return [{"start": start, "end": end, label: name} for start, end, name in spans]


def paragraph(raw, label, tagged):
    tokens = [{"id": at, "orth": word, "ner": tag} for at, (word, tag) in enumerate(tagged)]
    marks = [{"label": name, "value": value} for name, value in cats(label).items()]
    return {"raw": raw, "sentences": [{"tokens": tokens[:1]}, {"tokens": tokens[1:]}], "cats": marks}


def flat(raw, statuses=("submitted",), **answers):
    record = {"id": raw[::-1].replace(" ", ""), "status": "completed", "message": raw}
    for name, values in answers.items():
        record |= {f"{name}.responses": values, f"{name}.responses.status": list(statuses)}
        record |= {f"{name}.suggestion": WRONG.get(name), f"{name}.suggestion.agent": "model"}
    return record


def nested(raw, status="completed", **answers):
    return {
        "fields": {"message": raw},
        "metadata": {"source": "chat"},
        "responses": {name: [{"value": value, "user_id": "u"}] for name, value in answers.items()},
        "suggestions": {name: {"value": value, "score": 0.9} for name, value in WRONG.items()},
        "status": status,
    }


def by_person(raw, **answers):
    given = {"user_id": "u", "status": "submitted", "values": {name: {"value": each} for name, each in answers.items()}}
    suggestions = [{"question_name": name, "value": value} for name, value in WRONG.items()]
    return {"fields": {"message": raw}, "responses": [given], "suggestions": suggestions}


def feedback(raw, label, spans):
    columns = {key: [span[key] for span in keyed(spans)] for key in ("start", "end", "label")}
    record = {"message": raw, "metadata": "{}"}
    for name, value in (("intent", label), ("places", columns)):
        record[name] = [{"user_id": "u", "value": value, "status": "submitted"}]
        record |= {f"{name}-suggestion": WRONG[name], f"{name}-suggestion-metadata": {"agent": "model"}}
    return record


def older(raw, annotation, prediction, status="Validated", **more):
    record = {"text": raw, "prediction": prediction, "prediction_agent": "model", "annotation": annotation}
    return record | {"annotation_agent": "ann", "status": status, **more}


RASA_EXAMPLES = [
    {"text": raw, "intent": label} | ({"entities": [keyed(spans, "entity")[0] | {"value": "X"}]} if spans else {})
    for raw, label, spans in ROWS
]
RASA_YAML = """version: "3.1"
nlu:
# travel
- intent: book
  examples: |
    - 🎉 fly to [Cape Town]{"entity": "city", "role": "destination", "group": "1"}
- synonym: Oslo
  examples: |
    - Christiania
- intent: weather
  examples:
  - text: |
      rain in [Oslo](city:OSL)?
    metadata: {sentiment: neutral}
- lookup: city
  examples: |
    - Lima
- regex: zip
  examples: |
    - \\d{5}
- intent: no
  examples: |
    - no way
"""
RASA_MARKDOWN = """<!-- travel
- not an example -->
## intent:book
- 🎉 fly to [Cape Town][{"entity": "city"}]

## synonym:Oslo
- Christiania

## intent:weather
* rain in [Oslo](city)? <!-- short -->
## intent:no
+ no way
"""
RECORDS = {
    "Doc.to_json": [
        {"text": raw, "source": "ab"[len(raw) % 2], "ents": keyed(spans), "cats": cats(label), "tokens": [{"id": 0}]}
        for raw, label, spans in ROWS
    ],
    "span groups": [
        {"text": raw, "spans": {"sc": keyed(spans)}, "cats": cats(label, True, False)} for raw, label, spans in ROWS
    ],
    "Argilla, flat": [flat(raw, intent=[label], places=[keyed(spans)]) for raw, label, spans in ROWS],
    "Argilla, nested": [nested(raw, intent=label, places=keyed(spans)) for raw, label, spans in ROWS],
    "Argilla 1": [feedback(*row) for row in ROWS],
    "Rasa's examples alone": RASA_EXAMPLES,
}
PARAGRAPHS = [paragraph(*each) for each in zip(TEXTS, LABELS, TAGGED, strict=True)]
PAIRS = [[raw, {"entities": spans, "cats": cats(label, 1, 0)}] for raw, label, spans in ROWS]
FILES = {
    **RECORDS,
    "Argilla, by person": [by_person(raw, intent=label, places=keyed(spans)) for raw, label, spans in ROWS],
    "pairs": json.dumps(PAIRS),
    "pairs with tags": [
        [raw, {"words": [word for word, _ in tagged], "entities": [tag for _, tag in tagged], "cats": {label: 1}}]
        for raw, label, tagged in zip(TEXTS, LABELS, TAGGED, strict=True)
    ],
    "NER Annotator": json.dumps({"classes": [*"abcd"], "annotations": [*PAIRS, None]}),
    "spaCy 2": json.dumps([{"id": 0, "paragraphs": PARAGRAPHS}], indent=1),
    "spaCy 2, one document": json.dumps({"id": 0, "paragraphs": PARAGRAPHS}),
    "Rasa JSON": json.dumps({"rasa_nlu_data": {"common_examples": RASA_EXAMPLES, "regex_features": []}}),
    "Rasa YAML": RASA_YAML,
    "Rasa YAML from Windows": "\ufeff" + RASA_YAML.replace("\n", "\r\n"),
    "Rasa Markdown": RASA_MARKDOWN,
    "Argilla in CSV": pd.DataFrame(RECORDS["Argilla, flat"]).to_csv(),
    "Argilla in CSV, retyped": "Our labels\n\n"
    + pd.DataFrame(RECORDS["Argilla, flat"]).rename(columns=str.title).to_csv(index=False),
    "spaCy in CSV": pd.DataFrame(RECORDS["Doc.to_json"]).to_csv(index=False),
}


def labels(source, like=None, **options):
    return [each.label for each in text.read(source, TextOptions(**options), like).examples]


def spans(source, like=None, **options):
    return [list(each.spans) for each in ner.read(source, NerOptions(**options), like).examples]


def notes(dataset):
    return "\n".join(map(str, dataset.notes))


def check_both_recipes(source):
    for reader, options, found, right in ((text, TextOptions(), labels, LABELS), (ner, NerOptions(), spans, SPANS)):
        dataset = reader.read(source, options)
        assert [each.text for each in dataset.examples] == TEXTS
        assert found(source) == found(source, dataset.columns) == right
        assert [each.text for each in reader.stream(source, options, dataset.columns)] == TEXTS


@pytest.mark.parametrize("name", FILES)
def test_a_file_needs_no_flag(write, name):
    check_both_recipes(write(FILES[name]))


@pytest.mark.parametrize("name", RECORDS)
def test_parquet_and_its_dataframe(tmp_path, name):
    pd.DataFrame(RECORDS[name]).to_parquet(tmp_path / "data")
    check_both_recipes(tmp_path / "data")
    check_both_recipes(pd.read_parquet(tmp_path / "data"))


def test_a_hugging_face_data_set():
    datasets = pytest.importorskip("datasets")
    check_both_recipes(datasets.Dataset.from_list(RECORDS["Argilla, flat"]))


@pytest.mark.parametrize("name", ["Doc.to_json", "Rasa YAML", "Argilla, nested"])
def test_a_tool_file_tests_a_model_of_a_plain_one(write, name):
    plain = write([{"text": raw, "kind": label, "entities": marks} for raw, label, marks in ROWS[1:]], "plain")
    assert labels(write(FILES[name]), text.read(plain, TextOptions(label_column="kind")).columns) == LABELS
    assert spans(write(FILES[name]), ner.read(plain, NerOptions()).columns) == SPANS


def test_a_rasa_project_folder(tmp_path):
    first, second = RASA_YAML.split("- lookup")
    files = {"nlu/a.yml": first, "nlu/b.yml": "nlu:\n- lookup" + second, "rules.yml": "rules:\n- rule: greet\n"}
    files["nlu/cities.yml"] = "nlu:\n- lookup: city\n  examples: |\n    - Lima\n"
    (tmp_path / "nlu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content, encoding="utf-8")
    check_both_recipes(tmp_path)
    assert "left out: 2 (nlu/cities.yml, rules.yml)" in notes(text.read(tmp_path, TextOptions()))


def test_what_rasa_holds_besides_is_listed(write):
    listing = notes(ner.read(write(RASA_YAML), NerOptions()))
    assert all(f"'{word}'" in listing for word in ("synonym", "lookup", "regex", "role", "group", "value", "intent"))
    assert "not read: 'entities'" in notes(text.read(write(RASA_YAML), TextOptions()))
    whole = {"rasa_nlu_data": {"common_examples": RASA_EXAMPLES, "entity_synonyms": [{"value": "Oslo"}]}}
    assert "'entity_synonyms', not read" in notes(ner.read(write([whole]), NerOptions()))
    assert [each.origin.line for each in text.read(write(RASA_YAML), TextOptions()).examples] == [6, 12, 23]


def with_cats(*marks):
    return [{"text": f"some text {at}", "cats": each} for at, each in enumerate(marks)]


@pytest.mark.parametrize(
    ("marks", "right"),
    [
        ([{"a": 1, "b": 1}, {"a": 0, "b": 1}], [("a", "b"), ("b",)]),
        ([{"a": 1, "b": 0}, {"a": 0, "b": 1}, {"a": 0, "b": 0}], [("a",), ("b",), ()]),
        ([{"a": 1, "b": 0}, {}, None, {"a": None, "b": None}, {"b": 1}], ["a", "b"]),
        ([{"a": 1, "b": 1}, {"b": 1}], [("a", "b"), ("b",)]),
        ([{"spam": True}, {"spam": False}], ["spam", "not spam"]),
    ],
)
def test_cats(write, marks, right):
    assert labels(write(with_cats(*marks))) == right


def test_spacy_leaves_out_what_is_not_annotated(write):
    unknown = paragraph("so Lima", "no", [("so", "O"), ("Lima", "-")])
    assert spans(write([{"paragraphs": [unknown, *PARAGRAPHS]}])) == SPANS
    assert spans(write([{"text": "so Lima", "tokens": [{"id": 0}]}, *RECORDS["Doc.to_json"]])) == SPANS


def test_only_submitted_responses_vote(write):
    answers = [
        (["b", "a", "a"], ["submitted"] * 3),
        (["a", "b"], ["submitted"] * 2),
        (["a", "a", "b"], ["draft", "discarded", "submitted"]),
        (["a"], ["draft"]),
        (None, ()),
    ]
    path = write([flat(f"text {at}", statuses, intent=given) for at, (given, statuses) in enumerate(answers)])
    dataset = text.read(path, TextOptions())
    assert [(each.origin.line, each.label) for each in dataset.examples] == [(1, "a"), (3, "b")]
    assert "no majority, left out: 1 (line 2)" in notes(dataset)
    assert "drafts or were discarded, left out: 2 (lines 3, 4)" in notes(dataset)
    assert labels([nested("text a", "pending", intent="a"), *RECORDS["Argilla, nested"]]) == LABELS


def test_votes_ignore_the_order_of_labels_and_spans():
    three, both = ["submitted"] * 3, [(0, 1, "x"), (2, 3, "y")]
    records = [
        flat("a b", three, topics=[["a"], ["a", "b"], ["b", "a"]], places=[[], keyed(both), keyed(both[::-1])]),
        flat("c d", three, topics=[[], [], ["a"]], places=[keyed(both), [], []]),
    ]
    assert labels(records) == [("a", "b"), ()]
    assert spans(records) == [both, []]


def test_each_label_and_each_span_has_a_vote_of_its_own():
    """As in Label Studio. No two of the three annotators give the same whole answer."""
    x, y, z = (0, 1, "x"), (2, 3, "y"), (4, 5, "z")
    topics, places = [["a"], ["a", "b"], ["b", "a", "c"]], [keyed([x]), keyed([x, y]), keyed([y, x, z])]
    records = [flat("a b c", ["submitted"] * 3, topics=topics, places=places)]
    records.append(flat("d e", topics=[["c"]], places=[[]]))
    assert labels(records) == [("a", "b"), ("c",)]
    assert spans(records) == [[x, y], []]


def test_argillas_older_data_sets():
    guess = [{"label": "no", "score": 0.2}, {"label": "weather", "score": 0.8}]
    records = [older(None, label, guess, inputs={"body": raw}) for raw, label, _ in ROWS]
    records += [older("so", None, guess, "Default"), older("so", "no", guess, "Discarded")]
    assert labels(records, text_column="body") == labels(records[:3]) == LABELS
    marked = [
        older(raw, [(c, a, b) for a, b, c in each], [("x", 0, 1, 0.5)], tokens=raw.split()) for raw, _, each in ROWS
    ]
    assert spans([*marked, older("so", None, None, "Default", tokens=["so"])]) == SPANS


def test_comments_are_no_rival_of_the_labels():
    assert labels([flat(raw, intent=[label], remark=[f"I doubt {raw}"]) for raw, label, _ in ROWS]) == LABELS


def test_a_model_of_suggestions_is_tested_on_peoples_labels():
    records = [flat(raw, intent=[label]) | {"intent.suggestion": label * 2} for raw, label, _ in ROWS]
    like = text.read(records, TextOptions(label_column="intent.suggestion")).columns
    assert list(like.labels) == sorted(label * 2 for label in LABELS)
    assert labels(records, like) == labels(records, label_column="intent.responses") == LABELS
    records = [flat(raw[2:], places=[[]]) for raw in TEXTS[:2]]
    assert spans(records, ner.read(records, NerOptions(tag_column="places.suggestion")).columns) == [[], []]


def test_metadata_can_be_kept():
    dataset = ner.read(RECORDS["Argilla, nested"], NerOptions(), keep=Keep("group_column", ["source"]))
    assert [each.origin.kept for each in dataset.examples] == [{"source": "chat"}] * 3


@pytest.mark.parametrize(
    ("content", "right"),
    [
        ([flat(raw, (), intent=None) | {"intent.suggestion": label} for raw, label, _ in ROWS], LABELS),
        ([older(raw, None, [{"label": label, "score": 1}], "Default") for raw, label, _ in ROWS], LABELS),
        ([flat(raw, (), places=None) | {"places.suggestion": keyed(each)} for raw, _, each in ROWS], SPANS),
    ],
)
def test_suggestions_are_read_only_by_the_flag_that_the_refusal_names(write, content, right):
    found = labels if right is LABELS else spans
    with pytest.raises(InputError, match="only a model's suggestions") as refusal:
        found(write(content))
    setting, value = re.search(r"--(\w+)-column (\S+)", str(refusal.value)).groups()
    assert found(write(content), **{f"{setting}_column": value}) == right


def test_rivals_are_settled_by_the_flag_that_the_refusal_names():
    records = [
        flat(raw, intent=[label], mood=["calm"], places=[keyed(each)], others=[WRONG["places"]]) | {"title": "a trip"}
        for raw, label, each in ROWS
    ]
    with pytest.raises(InputError, match=r"'intent', 'mood' each hold labels.*--label-column"):
        labels(records)
    assert labels(records, label_column="intent") == LABELS
    with pytest.raises(InputError, match=r"'places', 'others' each hold spans.*--tag-column"):
        spans(records)
    with pytest.raises(InputError, match=r"'message', 'title' could be the text.*--text-column"):
        spans(records, tag_column="places")
    assert spans(records, tag_column="places", text_column="message") == SPANS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_cats({"a": 1, "b": 0}, {"a": 0.7, "b": 0.3}), "line 2: 'a' is 0.7"),
        (with_cats({"a": 1, "b": 1}, {"a": 0}), "line 2: the record does not say whether 'b' applies"),
        ([{"text": raw, "source": label, "ents": keyed(each)} for raw, label, each in ROWS], "Use the ner recipe"),
        ([{"text": raw, "label": "x", "cats": cats(label)} for raw, label, _ in ROWS], "'cats', 'label' each hold"),
        ([flat("so", ["submitted"] * 2, intent=["a", "b"])], "disagree on every record"),
        ("nlu:\n- intent: a\n  examples: |\n    - [Oslo]{entity: city}\n", "line 4: '{entity: city}' does not start"),
        ("nlu:\n- intent: a\n  examples:\n    - [Oslo](city)\n", "line 4: this is not valid YAML"),
        (zlib.compress(b"\x87\xa7version"), "spaCy's binary format"),
    ],
)
def test_refusals(write, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        labels(write(content))


@pytest.mark.parametrize(
    "more",
    [
        lambda at: {"annotation": "xy"[at % 3 > 0], "status": ["Validated", "Pending"][at > 5]},
        lambda at: {"answer": ["accept", "reject"][at > 5]},
        lambda at: {"text": "xy"[at % 3 > 0], "answer": ["accept", "reject"][at > 5]},
        lambda at: {"intent": "xy"[at % 3 > 0], "entities": at % 3, "cats": at % 4, "line": at % 5},
    ],
)
def test_a_table_with_a_tools_names_is_read_whole(more):
    rows = [{"age": at % 4, **more(at), "label": "ab"[at % 2]} for at in range(12)]
    dataset = tabular.read(rows, TableOptions())
    assert [each.label for each in dataset.examples] == [row["label"] for row in rows]
    assert {*dataset.columns.numeric, *dataset.columns.categorical} == set(rows[0]) - {"label"}


@pytest.mark.parametrize(
    "more", [{"survey.responses": ["x"]}, {"cats": {"tom": 1}}, {**RASA_EXAMPLES[0], "text": "so it goes"}]
)
def test_a_column_of_labels_is_not_passed_over_for_a_tools_key(more):
    rows = [{**more, "text": raw, "target": label} for raw, label, _ in ROWS]
    with pytest.raises(InputError, match=r"'target' each hold labels.*--label-column"):
        labels(rows)
    assert labels(rows, label_column="target") == LABELS


@pytest.mark.parametrize(
    "more", [{"ents": ["Oslo"]}, {"spans": {"pages": [1, 2]}}, {"fields": {"a": 1}, "responses": 3}]
)
def test_a_tools_key_with_other_values_is_the_users_own(more):
    assert labels([{"text": raw, **more, "sentiment": label} for raw, label, _ in ROWS]) == LABELS


def asked(raw, label, answer):
    return {"text": raw, "label": label, "answer": answer, "_input_hash": len(raw)}


def task(raw, label):
    result = {"from_name": "topic", "to_name": "shown", "type": "choices", "value": {"choices": [label]}}
    return {"data": {"body": raw}, "annotations": [{"result": [result]}]}


@pytest.mark.parametrize("flags", [{}, {"label_column": "mood"}])
@pytest.mark.parametrize("tool", ["Prodigy", "Rasa", "Label Studio"])
def test_a_tools_file_goes_with_a_table_that_names_its_labels_otherwise(write, tool, flags):
    content = {
        "Prodigy": [asked(TEXTS[0], "no", "reject"), *(asked(raw, label, "accept") for raw, label, _ in ROWS)],
        "Rasa": RASA_YAML,
        "Label Studio": [task(raw, label) for raw, label, _ in ROWS],
    }
    own, path = write([{"text": raw, "mood": label} for raw, label, _ in ROWS], "own"), write(content[tool])
    assert labels(path, text.read(own, TextOptions(**flags)).columns, **flags) == LABELS
    if flags:
        with pytest.raises(InputError, match="--label-column"):
            labels(path, **flags)


def test_an_export_joins_a_table_with_the_same_names(write):
    export = write([task(raw, label) for raw, label, _ in ROWS])
    own = write([{"body": raw, "topic": label} for raw, label, _ in ROWS], "own")
    assert labels([export, own]) == labels([own, export]) == LABELS * 2


def test_a_run_without_the_rule_reads_as_before(write):
    skipped = {"skipped_rules": ("tool layouts",)}
    assert labels(write(RECORDS["Doc.to_json"]), **skipped) == ["a", "b", "a"]
    assert spans(write([[raw, {"entities": each}] for raw, _, each in ROWS]), **skipped) == SPANS
    like = text.read(write(RASA_YAML), TextOptions()).columns
    assert len(list(text.stream(write(RASA_YAML), TextOptions(**skipped), like))) == RASA_YAML.count("\n")
