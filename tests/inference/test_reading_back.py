"""What the writers of `predict` and `select` write, the readers read as it was meant."""

import csv
import io
import json
import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainers.config.reading import IntentOptions, NerOptions, TableOptions, TextOptions
from trainers.data import intents, ner, tabular, text
from trainers.data.kept_columns import Keep
from trainers.inference.output.cells import Answered
from trainers.inference.output.options import OutputOptions
from trainers.inference.output.writers import write_answers
from trainers.storage import spreadsheets
from trainers.utils.errors import InputError

FORMATS = ["csv", "jsonl", "label-studio", "doccano"]
LABELS = [
    *("-ve", "+ve", "=sum", "@home", "'=x", "''-y", "'tis", 'say "no"', "two\nlines", "a\tb", "a", "b", "a|b", "a,b"),
    *("c; d", "NA", "none", "?", "007", "1.0", "[a]", "['a', 'b']", "[]", "{", "退款", "＝退", "😀", "x > y", "score"),
]
PIECES = [*"=+-@'\"\t\n\r ,;|[]\\＝退😀", "\r\n", "NA", "007", "1e3", "text", "label"]
hostile = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
texts = st.tuples(hostile, hostile).map(" some words ".join)
classes = st.lists(st.sampled_from(LABELS), min_size=2, max_size=4, unique=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("answers")


def answer(chosen, labels, abstain=None):
    """As a model that has learnt `chosen` gives it."""
    own = [chosen] if isinstance(chosen, str) else list(chosen)
    scores = {label: 0.9 if label in own else 0.01 for label in labels}
    found = {"label": chosen, "score": 0.9} if isinstance(chosen, str) else {"labels": own}
    return {**found, "scores": scores, **({} if abstain is None else {"familiarity": 0.5, "abstain": abstain})}


def written(path, reader, options, records, form, selects=False, keep=(), answers=None, top_k=None):
    """The training set, and the file of a model's answers to its own inputs."""
    train = reader.read(records, options)
    (pool := path.with_name("pool.jsonl")).write_text("\n".join(map(json.dumps, records)))
    examples = list(reader.stream(pool, type(options)(), train.columns, Keep("keep_columns", keep)))
    labels = sorted({label for each in train.examples for label in each.labels})
    answers = answers or [answer(each.label, labels) for each in train.examples]
    answered = [
        Answered(each, own, each.origin.kept, {"line": 1000 - each.origin.line} if selects else {})
        for each, own in zip(examples, answers, strict=True)
    ]
    write_answers(answered, OutputOptions(output=str(path), output_format=form, top_k=top_k), train.columns, labels)
    return train


def meant(examples):
    return [(each.inputs, each.target) for each in examples]


def check_reads_back(path, reader, options, train):
    assert meant(reader.read(path, options).examples) == meant(train.examples)
    assert meant(reader.read(path, options, train.columns, "test").examples) == meant(train.examples)
    assert [each.inputs for each in reader.stream(path, options, train.columns)] == [e.inputs for e in train.examples]


def targets(data, labels, several, count):
    """Each label twice, and then any."""
    if not several:
        return [*labels, *labels, *data.draw(st.lists(st.sampled_from(labels), min_size=count, max_size=count))]
    subsets = st.lists(st.sampled_from(labels), unique=True, max_size=data.draw(st.integers(1, 3)))
    return [*([label] for label in labels * 2), *data.draw(st.lists(subsets, min_size=count, max_size=count))]


def as_lists(label):
    return label if isinstance(label, list) else [label]


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMATS)
@settings(max_examples=40)
@given(st.data(), classes, st.lists(texts, min_size=3, max_size=3), st.booleans(), st.booleans(), st.booleans())
def test_texts(folder, form, data, labels, written_texts, several, pairs, selects):
    names = data.draw(st.sampled_from([("text", "pair", "label"), ("premise", "hypothesis", "mood")]))
    records = [
        {"id": at, names[0]: written_texts[at % 3], names[2]: as_lists(label)}
        | ({names[1]: written_texts[at % 2]} if pairs else {})
        for at, label in enumerate(targets(data, labels, several, 3))
    ]
    options = TextOptions(label_column=names[2], multi_label=several, missing_labels=())
    inputs = names[: 1 + pairs] if data.draw(st.booleans()) or (not selects and form in ("csv", "jsonl")) else ()
    top_k = data.draw(st.sampled_from([None, 4])) if form in ("csv", "jsonl") else None
    train = written(folder / "out", text, options, records, form, selects, ("id", *inputs), top_k=top_k)
    check_reads_back(folder / "out", text, TextOptions(), train)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMATS[:3])
@settings(max_examples=30)
@given(st.data(), classes, st.booleans(), st.booleans())
def test_tables(folder, form, data, labels, several, selects):
    taken = ["score", "input_score", "line", "file", "label", "labels", "scores", "abstain", "label_2", "=age", "text"]
    number, category = data.draw(st.lists(st.sampled_from(taken), min_size=2, max_size=2, unique=True))
    values = data.draw(st.lists(hostile.map("{}v".format), min_size=2, max_size=2))
    records = [
        {number: 10 * (at % 3) - 15, category: values[at % 2], "kind": as_lists(label)}
        for at, label in enumerate(targets(data, labels, several, 3))
    ]
    options = TableOptions(label_column="kind", multi_label=several, missing_labels=())
    keep = (number, category) if not selects and form != "label-studio" else ()
    train = written(folder / "out", tabular, options, records, form, selects, keep)
    check_reads_back(folder / "out", tabular, TableOptions(), train)


def entity_answers(records):
    def entities(record):
        for start, end, label in record["spans"]:
            yield {"start": start, "end": end, "label": label, "text": record["text"][start:end], "score": 0.9}

    return [{"text": record["text"], "entities": list(entities(record))} for record in records]


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMATS)
@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(hostile, st.sampled_from(["Oslo", "-北京", "=A1"]), hostile, st.sampled_from(LABELS)),
        min_size=1,
        max_size=3,
    ),
    st.booleans(),
)
def test_entities(folder, form, marked, selects):
    records = [
        {
            "label": "old",
            "text": f"{before} {name} {after}",
            "spans": [[len(before) + 1, len(before + name) + 1, label]],
        }
        for before, name, after, label in marked
    ]
    records += [] if form == "csv" else [{"label": "old", "text": "nothing here", "spans": []}]
    options = NerOptions(tag_column="spans", offset_unit="code-points", offset_newline="as-written")
    selects, answers = selects and form != "csv", entity_answers(records)
    train = written(folder / "out", ner, options, records, form, selects, ("label", "text"), answers)
    check_reads_back(folder / "out", ner, NerOptions(), train)


def intent_answers(records, abstains=False):
    labels = sorted({record["intent"] for record in records})
    return [
        {"text": record["text"], **answer(record["intent"], labels, at == 0 if abstains else None), **slots}
        for at, (record, slots) in enumerate(zip(records, entity_answers(records), strict=True))
    ]


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMATS)
@settings(max_examples=30)
@given(
    st.lists(st.tuples(hostile, st.sampled_from(["Oslo", "-北京", "=A1"]), hostile), min_size=1, max_size=3),
    st.lists(
        st.sampled_from(["-ve", "=sum", "a|b", "none", "007", "退款", "score"]), min_size=2, max_size=2, unique=True
    ),
    st.booleans(),
    st.booleans(),
)
def test_intents(folder, form, marked, labels, selects, ranks):
    records = [
        {"text": f"{before} {name} {after}", "spans": [[len(before) + 1, len(before + name) + 1, "city"]]}
        for before, name, after in marked
    ]
    records += [{"text": "nothing here", "spans": []}]
    records = [{"id": at, **record, "intent": labels[at % 2]} for at, record in enumerate(records)]
    options = IntentOptions(offset_unit="code-points", offset_newline="as-written")
    top_k = 2 if ranks and form in ("csv", "jsonl") else None
    train = written(folder / "out", intents, options, records, form, selects, ("id",), intent_answers(records), top_k)
    check_reads_back(folder / "out", intents, IntentOptions(), train)


REQUESTS = [
    {"text": f"fly to Oslo on day {at}", "intent": ["book", "ask"][at % 2], "spans": [[7, 11, "city"]]}
    for at in range(4)
]


@pytest.mark.parametrize("form", FORMATS)
def test_a_declined_intent_is_no_label_and_neither_are_its_slots(tmp_path, form):
    answers = intent_answers(REQUESTS, abstains=True)
    train = written(path := tmp_path / "out", intents, IntentOptions(), REQUESTS, form, answers=answers)
    assert meant(intents.read(path, IntentOptions()).examples) == meant(train.examples)[1:]


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_true_intents_and_slots_beside_the_answers_are_not_confused_with_them(tmp_path, form):
    wrong = [{**each, "intent": ["ask", "book"][at % 2], "spans": [[0, 3, "city"]]} for at, each in enumerate(REQUESTS)]
    path, kept = tmp_path / "out", ("intent", "spans")
    train = written(path, intents, IntentOptions(), REQUESTS, form, keep=kept, answers=intent_answers(wrong))
    with pytest.raises(InputError, match=r"'spans' may hold the true ones. .* --tag-column"):
        intents.read(path, IntentOptions())
    with pytest.raises(InputError, match=r"'intent' may hold the true labels. .* --label-column"):
        intents.read(path, IntentOptions(tag_column="spans"))
    true = intents.read(path, IntentOptions(label_column="intent", tag_column="spans"))
    assert meant(true.examples) == meant(train.examples)
    ours = intents.read(path, IntentOptions(label_column="label", tag_column="entities"))
    assert meant(ours.examples) == meant(intents.read(wrong, IntentOptions()).examples)


@given(st.lists(st.one_of(hostile, st.sampled_from(["-5", "'-5", "\u3000=1", "\xa0@a"])), min_size=1, max_size=5))
def test_no_cell_is_a_formula_and_the_guard_can_be_undone(cells):
    spreadsheets.write_rows(file := io.StringIO(newline=""), [cells])
    [saved] = csv.reader(io.StringIO(file.getvalue(), newline=""))
    assert not [cell for cell in saved if re.match(r"\s*[-=+@＝]", cell) and not re.fullmatch(r"[-+][\de]+", cell)]
    assert list(map(spreadsheets.unescaped, saved)) == cells
    assert pc.replace_substring_regex(pa.array(saved), spreadsheets.ESCAPED, r"\1").to_pylist() == cells


SIGNED = [{"body": f"{'=-'[at % 2]} it came on day {at}", "mood": ["-ve", "+ve"][at % 2]} for at in range(6)]
ROWS = [{"age": at % 4, "smokes": "yes" if at % 3 else "no", "ill": "yes" if at % 2 else "no"} for at in range(12)]
ILL = TableOptions(label_column="ill")
WRONG = [answer("no" if row["ill"] == "yes" else "yes", ["no", "yes"]) for row in ROWS]


@pytest.mark.parametrize("saved_as", ["semicolons", "xlsx", "without our columns"])
def test_a_selection_that_was_corrected_in_a_spreadsheet(tmp_path, saved_as):
    train = written(path := tmp_path / "out", text, TextOptions(), SIGNED, "csv", selects=True)
    frame = pd.read_csv(path)
    frame.loc[0, "label"] = "+ve"  # a cell that is typed has no apostrophe
    if saved_as == "xlsx":
        frame.to_excel(path := tmp_path / "out.xlsx", index=False)
    elif saved_as == "semicolons":
        frame.to_csv(path, index=False, sep=";", decimal=",")
    else:
        frame[["text", "label"]].to_csv(path, index=False)
    assert meant(text.read(path, TextOptions()).examples) == [
        ((SIGNED[0]["body"], None), "+ve"),
        *meant(train.examples)[1:],
    ]


@pytest.mark.parametrize("selects", [False, True])
def test_a_row_that_a_person_added_to_a_tables_answers(tmp_path, selects):
    train = written(path := tmp_path / "out", tabular, ILL, ROWS, "csv", selects, keep=("age", "smokes"))
    added = pd.DataFrame([{"age": 9, "smokes": "no", "label": "yes", "score": "n/a"}])
    pd.concat([pd.read_csv(path), added]).rename(columns="{} ".format).to_csv(path, index=False)
    options = TableOptions() if selects else TableOptions(label_column="label")  # 'smokes' has the same classes
    assert meant(tabular.read(path, options).examples) == [*meant(train.examples), (("9", "no"), "yes")]


def test_a_run_of_an_earlier_release_keeps_the_apostrophes_and_the_scores(tmp_path):
    written(path := tmp_path / "out", text, TextOptions(), SIGNED, "csv", selects=True)
    assert text.read(path, TextOptions(skipped_rules=("escaped formulas",))).examples[0].label == "'-ve"
    written(path, tabular, ILL, ROWS, "csv", selects=True)
    assert "score" in tabular.read(path, TableOptions(skipped_rules=("certain label column",))).columns.numeric


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("form", FORMATS)
def test_a_selection_joins_its_training_file_whatever_that_calls_the_columns(tmp_path, form, first):
    cases = [(text, TextOptions(), SIGNED), (tabular, ILL, ROWS)]
    for reader, options, records in cases[: 1 if form == "doccano" else 2]:
        train = written(path := tmp_path / "out", reader, options, records, form, selects=True)
        pd.DataFrame(records).to_csv(own := tmp_path / "train.csv", index=False)
        both = reader.read([path, own] if first else [own, path], options)
        assert (meant(both.examples), both.columns.label) == (meant(train.examples) * 2, train.columns.label)


def test_pre_annotations_join_the_export_that_they_were_made_for(tmp_path):
    def task(row):
        result = {"from_name": "mood", "to_name": "shown", "type": "choices", "value": {"choices": [row["mood"]]}}
        return {"data": {"body": row["body"]}, "annotations": [{"result": [result]}]}

    tasks = list(map(task, SIGNED))
    train = written(path := tmp_path / "out", text, TextOptions(), tasks, "label-studio", selects=True)
    (export := tmp_path / "export.json").write_text(json.dumps(tasks))
    assert meant(text.read([export, path], TextOptions()).examples) == meant(train.examples) * 2


@pytest.mark.parametrize("form", FORMATS[:3])
def test_dates_units_and_decimal_commas_of_a_selection(tmp_path, form):
    rows = (f"{at + 10}/03/2024 1{at}:30;{at},5 kg;1.{at}00,125;{'ab'[at % 2]}\n" for at in range(8))
    (own := tmp_path / "train.csv").write_text("when;weight;size;label\n" + "".join(rows))
    train = tabular.read(own, TableOptions())
    answers = [
        Answered(each, answer(each.label, "ab"), {}, {"line": 1000 - each.origin.line}) for each in train.examples
    ]
    write_answers(answers, OutputOptions(output=str(path := tmp_path / "out"), output_format=form), train.columns, "ab")
    check_reads_back(path, tabular, TableOptions(), train)
    assert meant(tabular.read([own, path], TableOptions()).examples) == meant(train.examples) * 2


@pytest.mark.parametrize("name", ["ill", "label"])
@pytest.mark.parametrize("form", FORMATS[:3])
def test_true_labels_beside_the_answers_are_not_confused_with_them(tmp_path, form, name):
    rows = [{"age": row["age"], name: row["ill"]} for row in ROWS]
    path, kept = tmp_path / "out", "input_label" if name == "label" else name
    train = written(path, tabular, TableOptions(label_column=name), rows, form, keep=("age", name), answers=WRONG)
    assert meant(tabular.read(path, TableOptions(), train.columns, "test").examples) == meant(train.examples)
    with pytest.raises(InputError, match=f"'{kept}' may hold the true labels. .* --label-column.* --drop-columns"):
        tabular.read(path, TableOptions())
    true = tabular.read(path, TableOptions(label_column=kept, drop_columns=("label",)))
    assert meant(true.examples) == meant(train.examples)
    ours = tabular.read(path, TableOptions(label_column="label", drop_columns=(kept,)))
    assert meant(ours.examples) == [
        (each.inputs, own["label"]) for each, own in zip(train.examples, WRONG, strict=True)
    ]


def test_a_selection_with_old_labels_is_scored_once_they_are_deleted(tmp_path):
    train = written(path := tmp_path / "out", tabular, ILL, ROWS, "csv", selects=True, keep=("ill",), answers=WRONG)
    with pytest.raises(InputError, match="Put the right labels in 'label', and delete 'ill'"):
        tabular.read(path, TableOptions(), train.columns, "test")
    frame = pd.read_csv(path)
    frame.assign(label=frame.ill).drop(columns="ill").to_csv(path, index=False)
    assert meant(tabular.read(path, TableOptions(), train.columns, "test").examples) == meant(train.examples)


def test_true_spans_beside_the_answers_are_not_confused_with_them(tmp_path):
    records = [{"text": "Ann saw Oslo", "spans": [[0, 3, "PER"], [8, 12, "LOC"]]}]
    answers = entity_answers([{"text": "Ann saw Oslo", "spans": [[4, 7, "PER"]]}])
    train = written(path := tmp_path / "out", ner, NerOptions(), records, "jsonl", keep=("spans",), answers=answers)
    with pytest.raises(InputError, match=r"'spans' may hold the true ones. .* --tag-column"):
        ner.read(path, NerOptions())
    assert meant(ner.read(path, NerOptions(tag_column="spans")).examples) == meant(train.examples)
    assert ner.read(path, NerOptions(tag_column="entities")).examples[0].spans == ((4, 7, "PER"),)


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize("form", FORMATS)
def test_what_the_model_declined_is_no_label(tmp_path, form, several):
    chosen = [("-ve",), (), ("+ve",), ("-ve",), ("+ve", "-ve"), ()] if several else ["-ve", "+ve"] * 3
    answers = [answer(each, ["+ve", "-ve"], abstain=at in (0, 1)) for at, each in enumerate(chosen)]
    options = TextOptions(multi_label=several)
    written(path := tmp_path / "out", text, options, SIGNED, form, keep=("body",), answers=answers)
    assert [each.label for each in text.read(path, TextOptions()).examples] == chosen[2:]
    # In a selection, the label stands to be corrected, and a person leaves `abstain` as it is.
    written(path, text, options, SIGNED, form, selects=True, answers=answers)
    found = [each.label for each in text.read(path, TextOptions()).examples]
    assert found == (
        chosen if form == "csv" else [chosen[0], *chosen[2 if several else 1 :]] if form == "jsonl" else chosen[2:]
    )


def test_answers_without_their_inputs_are_refused(tmp_path):
    train = written(path := tmp_path / "out", text, TextOptions(), SIGNED, "csv")
    for like in (None, train.columns):
        with pytest.raises(InputError, match=r"without their inputs.* label-studio.* --keep-columns"):
            text.read(path, TextOptions(), like)
    records = [{"text": "Ann saw Oslo", "spans": [[0, 3, "PER"]]}]
    written(path, ner, NerOptions(), records, "csv", answers=entity_answers(records))
    with pytest.raises(InputError, match=r"a row for each entity.* --output-format jsonl"):
        ner.read(path, NerOptions())


def as_csv(path, rows):
    pd.DataFrame(rows).to_csv(path, index=False)
    return path


OWN = [{"age": at % 4, "label": "ab"[at % 2], "score": at % 5 / 8} for at in range(12)]


@pytest.mark.parametrize(
    "rows",
    [
        [{**row, "score": row["score"] * 200} for row in OWN],
        [{**row, "height": at % 3} for at, row in enumerate(OWN)],
        [{"line": at % 3, "score": row["score"], **row} for at, row in enumerate(OWN)],
        [{**row, "scores": {"maths": 0.5}} for row in OWN[:1]] + [{**row, "score": 3} for row in OWN[1:]],
    ],
)
def test_a_table_of_the_users_own_keeps_its_features(rows):
    assert set(tabular.read(rows, TableOptions()).columns.numeric) == set(rows[-1]) - {"label"}


@pytest.mark.parametrize("line", [None, "repeats", "counts"])
def test_a_table_that_could_be_answers_is_refused_with_a_flag_for_each_reading(tmp_path, line):
    rows = [({"line": at % 3 if line == "repeats" else at} if line else {}) | row for at, row in enumerate(OWN)]
    path, features = as_csv(tmp_path / "own.csv", rows), {"age", "line"} if line == "repeats" else {"age"}
    with pytest.raises(InputError, match="--numeric-columns score") as refusal:
        tabular.read(path, TableOptions())
    dropped = tuple(re.search("--drop-columns (.*) for answers", str(refusal.value))[1].split())
    assert set(tabular.read(path, TableOptions(drop_columns=dropped)).columns.numeric) == features
    own = tabular.read(path, TableOptions(numeric_columns=("score",)))
    assert set(own.columns.numeric) >= {*features, "score"}
    assert meant(tabular.read(path, TableOptions(), own.columns, "test").examples) == meant(own.examples)
    first = as_csv(tmp_path / "first.csv", [{"score": 0, **row} for row in OWN])
    assert tabular.read([first, as_csv(path, OWN)], TableOptions()).columns.numeric == ("score", "age")


def test_a_score_changes_nothing_in_texts_of_the_users_own(tmp_path):
    joined = ["late", "broken", "lost", "late|broken", "lost|late"]
    rows = [{"text": f"text {at}", "label": each, "score": 0.5, "abstain": True} for at, each in enumerate(joined)]
    found = text.read(as_csv(tmp_path / "own.csv", rows), TextOptions()).examples
    assert [each.label for each in found] == [tuple(sorted(each.split("|"))) for each in joined]
