import csv
import io
import json

import pandas as pd
import pytest

from trainers.config.reading import NerOptions, TableOptions, TextOptions
from trainers.data import ner, tabular, text
from trainers.data.examples import Columns
from trainers.data.tools.agreement import OUTVOTED, TIED
from trainers.utils.errors import InputError

FORMS = ["JSON", "JSON-MIN", "CSV", "TSV", "xlsx"]


def choices(*labels, name="mood"):
    return {"from_name": name, "to_name": "text", "type": "choices", "value": {"choices": list(labels)}}


def span(start, end, quote, *labels, name="names"):
    value = {"start": start, "end": end, "text": quote, "labels": list(labels)}
    return {"from_name": name, "to_name": "text", "type": "labels", "value": value}


def task(number, data, *results, by=(), **more):
    """Each of `results` is one annotation's, the oldest first. None stands for a cancelled one."""
    annotations = [
        {"id": 10 * number + index, "result": result or [], "was_cancelled": result is None}
        | {"completed_by": by[index] if by else 1 + number % 2}
        for index, result in enumerate(results)
    ]
    data = {"story": data} if isinstance(data, str) else data
    times = {"created_at": f"2025-03-01T10:00:{number:02}.000000Z", "updated_by": number % 2}
    return {"id": number, "annotations": annotations, "predictions": [], "data": data, **times, **more}


def flat_rows(tasks):
    """As Label Studio's converter lays them out: the newest annotation first, and a single choice bare."""
    for each in tasks:
        for annotation in each["annotations"][::-1] or [{"result": []}]:
            if annotation.get("was_cancelled"):
                continue
            results = {}
            for result in annotation["result"]:
                value = result["value"]
                if "choices" in value:
                    results[result["from_name"]] = value if len(value["choices"]) > 1 else value["choices"][0]
                else:
                    results.setdefault(result["from_name"], []).append(value)
            own = {"annotator": annotation.get("completed_by"), "annotation_id": annotation.get("id")}
            own |= {"created_at": each["created_at"], "updated_at": each["created_at"], "lead_time": 1.5}
            yield {**each["data"], "id": each["id"], **results, **(own if "id" in annotation else dict.fromkeys(own))}


@pytest.fixture(params=FORMS)
def export(request, write):
    def export(tasks, name="data"):
        if request.param.startswith("JSON"):
            return write(json.dumps(tasks if request.param == "JSON" else list(flat_rows(tasks)), indent=1), name)
        rows = [{k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in r.items()} for r in flat_rows(tasks)]
        frame = pd.DataFrame(rows, dtype=object).sort_index(axis=1)
        if request.param == "xlsx":
            frame.to_excel(saved := io.BytesIO(), index=False)
            return write(saved.getvalue(), name)
        gap = "," if request.param == "CSV" else "\t"
        return write(frame.to_csv(index=False, sep=gap, quoting=csv.QUOTE_NONNUMERIC), name)

    return export


def labelled(dataset):
    return [(each.text, each.label) for each in dataset.examples]


def entities(dataset):
    return [(one.text, [(one.text[start:end], label) for start, end, label in one.spans]) for one in dataset.examples]


def notes(dataset):
    return " ".join(note.message for note in dataset.notes)


REVIEWS = [
    task(1, "It works well", [choices("good")]),
    task(2, "It broke at once", [choices("good")], [choices("bad")], None),
    task(3, "Nobody has read this", predictions=[{"result": [choices("good")]}]),
    task(4, "Somebody skipped this", None),
    task(5, "A fine lamp", [choices("good")]),
]


def test_choices(export):
    dataset = text.read(export(REVIEWS), TextOptions())
    assert labelled(dataset) == [("It works well", "good"), ("It broke at once", "bad"), ("A fine lamp", "good")]
    assert (dataset.columns.text, dataset.columns.label) == ("story", "mood")
    assert "never annotated, left out" in notes(dataset)
    assert "disagree" not in notes(dataset)  # one annotator has corrected the second


def votes(number, story, *answers):
    """Each of another annotator."""
    return task(number, story, *([choices(*each.split())] if each else [] for each in answers), by=range(1, 9))


def test_the_majority_counts_and_a_tie_is_left_out(export):
    tasks = [votes(1, "so so", "bad", "bad", "good"), votes(2, "hm", "good", "bad"), votes(3, "fine", "good", "", "")]
    tasks.append(task(4, "at last", *([choices(each)] for each in ("bad", "bad", "good", "good")), by=(1, 1, 1, 2)))
    dataset = text.read(export(tasks), TextOptions())
    assert labelled(dataset) == [("so so", "bad"), ("fine", "good"), ("at last", "good")]
    assert [len(note.lines) for note in dataset.notes if note.message in (OUTVOTED, TIED)] == [1, 1]
    earlier = text.read(export(tasks), TextOptions(label_column="mood", skipped_rules=("agreed annotations",)))
    assert labelled(earlier)[:2] == [("so so", "good"), ("hm", "bad")]


def test_annotators_of_a_table_of_numbers(export):
    answers = ["low low high", "high high low", "low high", "low", "high"]
    tasks = [votes(n, {"size": n * 1.5}, *each.split()) for n, each in enumerate(answers, 1)]
    found = tabular.read(export(tasks), TableOptions()).examples
    expected = [(1.5, "low"), (3, "high"), (6, "low"), (7.5, "high")]
    assert [(float(each.cells["size"]), each.label) for each in found] == expected


def test_each_of_several_labels_has_its_own_majority(export):
    tasks = [votes(1, "one", "a", "a b", "a c"), votes(2, "two", "a b", "b"), votes(3, "three", "a", "b", "c")]
    tasks += [votes(4, "four", "", "", "a"), votes(5, "five", "b c", "c b")]
    assert labelled(text.read(export(tasks), TextOptions())) == [("one", ("a",)), ("four", ()), ("five", ("b", "c"))]


@pytest.mark.parametrize(
    ("first", "others", "label"),
    [
        ({"ground_truth": True}, {"last_action": "accepted"}, "bad"),
        ({"last_action": "fixed_and_accepted"}, {}, "bad"),
        ({"reviews": [{"id": 2, "accepted": True}, {"id": 1, "accepted": False}]}, {}, "bad"),
        ({}, {"reviews": [{"accepted": False}]}, "bad"),
        ({}, {"reviews": [{"accepted": False}], "last_action": "updated"}, "good"),
        ({}, {"last_action": "prediction"}, "bad"),
        ({"last_action": "rejected"}, {"last_action": "rejected"}, None),
        ({"completed_by": None}, {"completed_by": None}, "good"),
    ],
)
def test_ground_truth_and_reviews_overrule_the_majority(first, others, label):
    disputed = votes(9, "so so", "bad", "good", "good")
    disputed["annotations"] = [each | (others if at else first) for at, each in enumerate(disputed["annotations"])]
    assert dict(labelled(text.read([*REVIEWS, disputed], TextOptions()))).get("so so") == label


def test_our_own_predictions_are_no_labels_beside_an_annotation_or_in_an_export():
    prediction = {"model_version": "classifier-recipes", "result": [choices("good")]}
    ours = [{"data": {"story": f"unread {at}"}, "predictions": [prediction]} for at in range(1001)]
    assert labelled(text.read([*ours, *REVIEWS], TextOptions())) == labelled(text.read(REVIEWS, TextOptions()))
    with pytest.raises(InputError, match="no task has an annotation"):
        text.read([{"id": at, "annotations": [], **each} for at, each in enumerate(ours)], TextOptions())


def test_several_choices_are_several_labels(export):
    tasks = [task(1, "Late and bent", [choices("late", "bent, or so")]), task(2, "Bent", [choices("bent, or so")])]
    dataset = text.read(export([*tasks, task(3, "Fine", [])]), TextOptions())
    assert labelled(dataset) == [("Late and bent", ("bent, or so", "late")), ("Bent", ("bent, or so",)), ("Fine", ())]


def test_a_taxonomy_gives_its_paths(export):
    def result(*path):
        return [{"from_name": "kind", "type": "taxonomy", "value": {"taxonomy": [list(path)]}}]

    tasks = [task(1, "It purrs", result("Animal", "Cat")), task(2, "It grows", result("Plant"))]
    assert labelled(text.read(export(tasks), TextOptions())) == [("It purrs", "Animal > Cat"), ("It grows", "Plant")]


def test_flags_name_keys_of_the_data_and_a_control(export):
    tasks = [
        task(
            n,
            {"a": f"one {n}", "b": f"two {n}", "text": "no"},
            [choices(f"x{n % 2}"), choices(f"y{n % 2}", name="fit")],
        )
        for n in range(1, 5)
    ]
    options = TextOptions(text_column="a", pair_column="b", label_column="fit")
    dataset = text.read(export(tasks), options)
    assert [(each.text, each.pair, each.label) for each in dataset.examples[:1]] == [("one 1", "two 1", "y1")]
    assert text.read(export(tasks), TextOptions(), dataset.columns).examples == dataset.examples
    assert [each.inputs for each in text.stream(export(tasks), TextOptions(), dataset.columns)][3] == ("one 4", "two 4")


def test_the_annotation_wins_over_an_imported_label(write):
    tasks = [task(n, {"text": f"a text {n}", "label": f"old{n % 2}"}, [choices(f"new{n % 2}")]) for n in range(4)]
    for path in (write(json.dumps(tasks)), write(json.dumps(list(flat_rows(tasks))), "min")):
        assert text.read(path, TextOptions()).examples[0].label == "new0"
        assert text.read(path, TextOptions(label_column="label")).examples[0].label == "old0"


def test_another_project_may_have_other_names(export):
    tasks = [task(1, "Late and bent", [choices("late", "bent")])]
    like = Columns(("review", "label"), "label", "review", multi_label=True)
    assert labelled(text.read(export(tasks), TextOptions(), like)) == [("Late and bent", ("bent", "late"))]
    assert [each.text for each in text.stream(export(tasks), TextOptions(), like)] == ["Late and bent"]
    assert [each.text for each in ner.stream(export(tasks), NerOptions(), Columns())] == ["Late and bent"]


def test_prediction_reads_tasks_without_an_annotation(export):
    like = text.read(export(REVIEWS), TextOptions()).columns
    found = text.stream(export([REVIEWS[0], REVIEWS[2]]), TextOptions(), like)
    assert [each.text for each in found] == ["It works well", "Nobody has read this"]


def test_joined_exports_may_use_an_id_twice(export):
    tasks = [task(1, "It works well", [choices("good")]), task(1, "It broke at once", [choices("bad")])]
    assert len(text.read(export(tasks), TextOptions()).examples) == 2


def test_its_own_columns_are_no_features(export):
    tasks = [task(n, {"size": n % 3, "colour": "rb"[n % 2]}, [choices("xy"[n % 2], name="kind")]) for n in range(1, 9)]
    dataset = tabular.read(export(tasks), TableOptions(label_column="kind"))
    assert (dataset.examples[0].cells, dataset.examples[0].label) == ({"size": "1", "colour": "b"}, "y")
    assert next(tabular.stream(export(tasks), TableOptions(), dataset.columns)).cells == dataset.examples[0].cells


def test_a_csv_whose_annotation_cannot_be_told_from_its_data_is_refused(write):
    tasks = [task(n, {"story": f"a text {n}", "zone": "ab"[n > 4]}, [choices("xy"[n % 2])]) for n in range(1, 9)]
    path = write(pd.DataFrame(flat_rows(tasks)).sort_index(axis=1).to_csv(index=False))
    with pytest.raises(InputError, match="any of 'mood', 'zone' could be the annotation"):
        text.read(path, TextOptions())


def test_a_csv_may_have_been_edited_in_a_spreadsheet(write):
    frame = pd.DataFrame(flat_rows(REVIEWS))[["annotation_id", "story", "mood", "id", "created_at", "annotator"]]
    dataset = text.read(write("Reviews\n\n" + frame.to_csv(index=False, sep=";") + "Total;;;15;;\n"), TextOptions())
    assert [each.label for each in dataset.examples] == ["good", "bad", "good"]


def test_its_own_columns_are_no_label(export):
    with pytest.raises(InputError):
        text.read(export([task(n, f"a text of number {n}", []) for n in range(1, 9)]), TextOptions())


STORIES = [
    task(
        1, "Ann saw Oslo", [span(0, 3, "Ann", "PER")], [span(0, 3, "Ann", "PER", "AUTHOR"), span(8, 12, "Oslo", "LOC")]
    ),
    task(2, "Nothing here", []),
    task(3, "Lima is unread", predictions=[{"result": [span(0, 4, "Lima", "LOC")]}]),
    task(4, "Rome was skipped", None),
]


def test_spans(export):
    dataset = ner.read(export(STORIES), NerOptions())
    expected = [("Ann saw Oslo", [("Ann", "AUTHOR"), ("Ann", "PER"), ("Oslo", "LOC")]), ("Nothing here", [])]
    assert entities(dataset) == expected
    assert "never annotated, left out" in notes(dataset)
    assert "Lima is unread" in [each.text for each in ner.stream(export(STORIES), NerOptions(), dataset.columns)]


def test_each_span_has_its_own_majority(export):
    ann, oslo, saw = span(0, 3, "Ann", "PER"), span(8, 12, "Oslo", "LOC"), span(4, 7, "saw", "PER")
    answers = {
        "Ann saw Oslo": [[ann, oslo], [span(0, 4, "Ann ", "PER")], [oslo, saw]],
        "Ann saw Oslo too": [[ann, oslo], [ann]],
        "Ann saw it": [[ann], [span(0, 3, "Ann", "ORG")], [span(0, 7, "Ann saw", "PER")]],  # all see an entity there
        "Ann or not": [[], [], [ann]],
    }
    tasks = [task(at, story, *each, by=(1, 2, 3)) for at, (story, each) in enumerate(answers.items(), 1)]
    dataset = ner.read(export(tasks), NerOptions())
    assert entities(dataset) == [("Ann saw Oslo", [("Ann", "PER"), ("Oslo", "LOC")]), ("Ann or not", [])]
    assert [len(note.lines) for note in dataset.notes if note.message == TIED] == [2]


def test_what_is_not_read_is_listed():
    relation = {"from_id": "a", "to_id": "b", "type": "relation", "labels": ["saw"]}
    tasks = [task(n, f"Ann saw {n}", [span(0, 3, "Ann", "PER"), relation, choices("ab"[n % 2])]) for n in range(4)]
    assert "Annotations that are not read: 'mood'" in notes(ner.read(tasks, NerOptions()))
    assert "Annotations that are not read: 'names', 'relations'" in notes(text.read(tasks, TextOptions()))


def test_the_flag_for_labels_among_the_data_is_named_only_if_there_could_be_some():
    remark = [{"from_name": "why", "type": "textarea", "value": {"text": ["fine"]}}]
    with pytest.raises(InputError, match="Annotate some"):
        text.read([task(n, f"a text {n}", remark) for n in range(4)], TextOptions())
    tasks = [task(n, {"story": f"a text {n}", "mood": "ab"[n % 2]}, remark) for n in range(4)]
    with pytest.raises(InputError, match="name them with --label-column"):
        text.read(tasks, TextOptions())
    assert labelled(text.read(tasks, TextOptions(label_column="mood")))[1] == ("a text 1", "b")


@pytest.mark.parametrize("choice", [None, "story"])
def test_the_text_is_the_one_that_spans_quote(export, choice):
    data = {"text": "A much longer title than the story", "story": "in Oslo"}
    path = export([task(1, data, [span(3, 7, "Oslo", "LOC")])])
    dataset = ner.read(path, NerOptions(text_column=choice))
    assert entities(dataset) == [("in Oslo", [("Oslo", "LOC")])]
    assert [each.text for each in ner.stream(path, NerOptions(), dataset.columns)] == ["in Oslo"]


def test_tag_column_chooses_a_control(export):
    path = export([task(1, "Ann saw Oslo", [span(0, 3, "Ann", "PER"), span(8, 12, "Oslo", "LOC", name="places")])])
    assert entities(ner.read(path, NerOptions()))[0][1] == [("Ann", "PER"), ("Oslo", "LOC")]
    assert entities(ner.read(path, NerOptions(tag_column="places")))[0][1] == [("Oslo", "LOC")]


def test_a_task_with_predictions_alone_is_left_out():
    guessed = {"data": {"story": "Lima"}, "predictions": [{"result": [span(0, 4, "Lima", "LOC")]}]}
    assert [each.text for each in ner.read([guessed, STORIES[0]], NerOptions()).examples] == ["Ann saw Oslo"]


@pytest.mark.parametrize(
    ("reader", "options", "tasks", "message"),
    [
        (text, TextOptions(), REVIEWS[2:3], "no task has an annotation"),
        (ner, NerOptions(), STORIES[2:3], "no task has an annotation"),
        (text, TextOptions(), STORIES, "Use the ner recipe"),
        (text, TextOptions(label_column="mod"), REVIEWS, "--label-column 'mod' is not a column"),
        (ner, NerOptions(text_column="body"), STORIES, "--text-column must be one of"),
        (ner, NerOptions(tag_column="tags"), STORIES, "not among the annotations 'names'"),
        (text, TextOptions(), [task(1, "x", [choices("a", "b"), choices("c", "d", name="fit")])], "--label-column"),
    ],
)
def test_refusals(export, reader, options, tasks, message):
    with pytest.raises(InputError, match=message):
        reader.read(export(tasks), options)


@pytest.mark.parametrize("kept", [slice(-9), slice(9, None)])
def test_a_cell_that_was_cut_short_is_refused(write, kept):
    whole = json.dumps([span(0, 3, "Ann", "PER")["value"]])
    frame = pd.DataFrame({"annotation_id": [1, 2], "annotator": 1, "label": [whole, whole[kept]], "text": "Ann wins"})
    with pytest.raises(InputError, match=r"line 3: the annotation .* is not as Label Studio"):
        ner.read(write(frame.to_csv(index=False)), NerOptions())


def moods(data):
    return [task(number, data(number), [choices("ab"[number % 2])]) for number in range(4)]


def test_projects_that_name_their_texts_differently_are_one_set(write):
    files = [write(json.dumps(moods(lambda n, key=key: {key: f"{key} {n}"})), key) for key in ("story", "review")]
    assert [each.text for each in text.read(files, TextOptions()).examples][3:5] == ["story 3", "review 0"]


def test_a_text_within_a_key_is_found():
    tasks = moods(lambda n: {"doc": {"body": f"it came on day {n}"}, "source": f"site {n}"})
    for options in (TextOptions(), TextOptions(text_column="doc.body")):
        assert text.read(tasks, options).examples[1].text == "it came on day 1"


def test_the_address_of_an_uploaded_text_is_no_text():
    with pytest.raises(InputError, match="holds the addresses of files"):
        text.read(moods(lambda n: {"text": f"/data/upload/3/{n}.txt"}), TextOptions())


def test_an_imported_label_in_a_csv_is_not_taken_for_the_annotation(write):
    rows = "".join(f"{n},1,{n},{'xy'[n % 2]},{'ab'[n // 4]},it came on day {n}\n" for n in range(8))
    path = write("annotation_id,annotator,id,label,mood,text\n" + rows)
    with pytest.raises(InputError, match="any of 'label', 'mood' could be the annotation"):
        text.read(path, TextOptions())
    assert text.read(path, TextOptions(label_column="mood")).examples[0].label == "a"
