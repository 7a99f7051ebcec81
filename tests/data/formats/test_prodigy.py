import pytest

from trainers.config.reading import NerOptions, TextOptions
from trainers.data import ner, text
from trainers.data.tools.agreement import OUTVOTED, TIED
from trainers.utils.errors import InputError

TEXT = "Ann saw Oslo"
ANN, SAW, OSLO = (0, 3, "PER"), (4, 7, "PER"), (8, 12, "LOC")


def decision(answer, *spans, text=TEXT, **more):
    spans = [dict(zip(("start", "end", "label"), span, strict=True)) for span in spans]
    return {"text": text, "_input_hash": len(text), "answer": answer, "spans": spans, **more}


@pytest.mark.parametrize(
    ("records", "spans"),
    [
        ([decision("accept", ANN), decision("accept", OSLO), decision("accept", ANN)], (ANN, OSLO)),
        ([decision("reject", SAW), decision("accept", ANN), decision("ignore", OSLO)], (ANN,)),
        ([decision("accept", ANN, SAW), decision("reject", SAW, _view_id="ner")], (ANN,)),
        ([decision("accept", ANN), decision("reject", ANN, _view_id="ner_manual")], (ANN,)),
        ([decision("accept"), decision("accept", OSLO)], (OSLO,)),
    ],
)
def test_records_of_one_text_are_one_example(write, records, spans):
    other = decision("accept", ANN, text="Ann saw Lima")  # whose hash is the same by chance
    dataset = ner.read(write([records[0], other, *records[1:]]), NerOptions())
    assert [(each.text, each.spans, each.origin.line) for each in dataset.examples] == [
        (TEXT, spans, 1),
        ("Ann saw Lima", (ANN,), 2),
    ]


def test_a_span_may_have_its_own_answer():
    record = decision("accept", ANN, SAW)
    record["spans"][1]["answer"] = "reject"
    assert ner.read([record], NerOptions()).examples[0].spans == (ANN,)


def test_answers_of_yes_or_no():
    records = [decision("accept", ANN, _view_id="ner"), decision("reject", ANN, text="Ask Bo", _view_id="ner")]
    dataset = ner.read(records, NerOptions())
    assert [each.text for each in dataset.examples] == [TEXT]
    assert [(note.message[:21], note.lines) for note in dataset.notes] == [
        ("Texts with answers of", (1,)),
        ("Records that were rej", (2,)),
    ]


def labelled(records, **options):
    return [(each.text, each.label) for each in text.read(records, TextOptions(**options)).examples]


def test_a_rejected_label_is_not_learnt():
    asked = [
        ("reject", "so so", "good"),
        ("accept", "so so", "bad"),
        ("accept", "fine", "good"),
        ("reject", "hm", "bad"),
    ]
    records = [decision(answer, text=words, label=label) for answer, words, label in asked]
    assert labelled(records) == [("so so", "bad"), ("fine", "good")]


def test_chosen_options_are_merged():
    asked = [
        ("accept", "so so", ["late"]),
        ("accept", "so so", ["bent"]),
        ("accept", "fine", []),
        ("ignore", "hm", ["x"]),
    ]
    style = {"choice_style": "multiple"}
    records = [decision(answer, text=words, accept=labels, config=style) for answer, words, labels in asked]
    assert labelled(records) == [("so so", ("bent", "late")), ("fine", ())]


@pytest.mark.parametrize("named", [True, False])
def test_of_single_choices_the_majority_counts(named):
    asked = {"so so": ["bad", "bad", "good"], "hm": ["good", "bad"], "fine": ["good"]}
    records = [
        decision("accept", text=words, accept=[label], _session_id=f"moods-{at}" if named else None)
        for words, labels in asked.items()
        for at, label in enumerate(labels)
    ]
    dataset = text.read(records, TextOptions())
    assert [(each.text, each.label) for each in dataset.examples] == [("so so", "bad"), ("fine", "good")]
    assert {f"{OUTVOTED}: 1 (line 1)", f"{TIED}: 1 (line 4)"} <= set(map(str, dataset.notes))
    assert labelled(records, skipped_rules=("agreed annotations",))[:2] == [("so so", "good"), ("hm", "bad")]


def said(annotator, answer="accept", **more):
    return decision(answer, text="so so", _annotator_id=annotator, **more)


@pytest.mark.parametrize(
    ("key", "records", "label"),
    [
        ("accept", [said("a", accept=["bad"]), said("a", accept=["bad"]), said("a", accept=["good"])], "good"),
        ("accept", [said("a", accept=["bad"], _timestamp=9), said("a", accept=["good"], _timestamp=8)], "bad"),
        ("accept", [said("c", accept=["bad"], _view_id="review"), *(said(n, accept=["good"]) for n in "ab")], "bad"),
        ("accept", [said("a", accept=["good", "bad"]), said("b", accept=["bad"]), said("c", accept=["bad"])], "bad"),
        ("accept", [said("a", accept=["good", "bad"]), said("b", accept=["bad"])], None),
        ("label", [said("a", label="bad"), said("b", label="bad"), said("c", "reject", label="bad")], "bad"),
        ("label", [said("a", "reject", label="bad"), said("b", label="bad")], None),
        ("label", [said("a", label="bad"), said("b", label="bad"), said("c", label="good")], "bad"),
        ("label", [{"text": "so so", "_input_hash": 5, "label": "good", "score": 0.9}], None),
    ],
)
def test_corrections_reviews_and_votes(key, records, label):
    others = [
        decision("accept", text=words, _annotator_id="a", **{key: [each] if key == "accept" else each})
        for words, each in [("fine", "good"), ("it broke", "bad")]
    ]
    assert dict(labelled([*records, *others])).get("so so") == label


def marked(annotator, *spans, **more):
    return decision("accept", *spans, **{"_annotator_id": annotator, "_view_id": "ner_manual", **more})


@pytest.mark.parametrize(
    ("records", "spans"),
    [
        ([marked("a", ANN, OSLO), marked("b", ANN, SAW), marked("c", ANN, OSLO)], (ANN, OSLO)),
        ([marked("a", ANN, OSLO), marked("b", ANN)], None),
        ([marked("a", ANN), marked("b", (0, 3, "ORG"))], None),
        ([marked("a", ANN), marked("b"), marked("c")], ()),
        ([marked("a", ANN, SAW), marked("a", ANN)], (ANN,)),
        ([marked("people-a", ANN), marked("places-a", OSLO)], (ANN, OSLO)),  # a session for each type
        ([marked("a", SAW), marked("b", SAW), marked("c", ANN, _view_id="review", view_id="ner_manual")], (ANN,)),
    ],
)
def test_each_span_has_its_own_majority(records, spans):
    found = ner.read([*records, marked("z", ANN, text="Ann saw it")], NerOptions()).examples
    assert {each.text: each.spans for each in found}.get(TEXT) == spans


def test_suggestions_that_nobody_has_answered_are_refused():
    records = [
        {"text": f"it came on day {at}", "_input_hash": at, "label": "ab"[at % 2], "meta": {"score": 0.6}}
        for at in range(4)
    ]
    with pytest.raises(InputError, match="no record has an answer"):
        labelled(records)
    assert len(labelled(records, skipped_rules=("agreed annotations",))) == 4


def test_a_rejected_label_is_not_learnt_from_an_export_without_hashes():
    asked = [("reject", "so so", "good"), ("accept", "awful", "bad"), ("accept", "fine", "good")]
    records = [{"text": words, "label": label, "answer": answer} for answer, words, label in asked]
    assert labelled(records) == [("awful", "bad"), ("fine", "good")]


def test_an_export_for_each_type_is_merged_too(write):
    files = [write([decision("accept", span)], span[2]) for span in (ANN, OSLO)]
    assert [each.spans for each in ner.read(files, NerOptions()).examples] == [(ANN, OSLO)]


def test_the_answers_about_one_label_are_the_classes():
    asked = [("accept", "buy now"), ("reject", "hello"), ("ignore", "hm"), ("accept", "buy now"), ("reject", "buy now")]
    records = [decision(answer, text=words, label="SPAM") for answer, words in asked]
    with pytest.raises(InputError, match="--label-column answer"):
        labelled(records)
    assert labelled(records, label_column="answer") == [("buy now", "accept"), ("hello", "reject")]


def test_an_answer_that_was_retyped_is_understood_or_refused(write):
    dataset = ner.read(write([decision("Accept", ANN), decision(" REJECT", SAW)]), NerOptions())
    assert [each.spans for each in dataset.examples] == [(ANN,)]
    with pytest.raises(InputError, match=r"line 2: the answer must be one of 'accept', 'reject', 'ignore', not 'no'"):
        ner.read(write([decision("accept", ANN), decision("no", SAW)]), NerOptions())
