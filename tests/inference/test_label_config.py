"""Which controls and keys of a labelling configuration a model takes."""

from types import SimpleNamespace

import pytest

from tests.label_studio import BODY, control
from trainers.data.examples import Columns
from trainers.inference.label_config import LabelConfig
from trainers.tasks.targets.classes import Classes, MultiLabel
from trainers.tasks.targets.tags import Tags
from trainers.tasks.task import Task
from trainers.utils.errors import InputError

TITLE = '<Text name="head" value="$title"/>'
MOODS, TYPES = Classes(["bad", "good"]), Tags(["LOC", "PER"])
TEXTS = Columns(text="text", label="label")
ENTITIES = [
    {"start": 2, "end": 5, "text": "Ann", "label": "PER", "score": 0.8},
    {"start": 6, "end": 8, "text": "北京", "label": "LOC", "score": 0.7},
]
MOOD = control("Choices", "mood", "good", "bad")


def parse(xml, *targets, columns=TEXTS):
    return LabelConfig.parse(f"<View>{xml}</View>", Task("any", SimpleNamespace(columns=columns), targets))


def suggested(config, label=None, **answer):
    if label:
        answer |= {"label": label, "scores": {label: 0.9}}
    return [(each["from_name"], each["to_name"], each["value"]) for each in config.prediction(answer)["result"]]


def trained_on(control_name, text):
    controls = [{"from_name": control_name, "to_name": "shown", "type": "choices", "values": {}}]
    return Columns(text=text, label=control_name, label_studio={"controls": controls, "data": {text: [text]}})


TREE = '<Choice value="Price"><Choice value="x &gt; 5"/><Choice value="Other"/></Choice>'
TREE += '<Choice value="Delivery" alias="d"><Choice value="Late " alias="l"/><Choice value="Other"/></Choice>'


@pytest.mark.parametrize(
    ("xml", "label", "value"),
    [
        (control("Choices", "it", "Credit Card"), "credit_card", {"choices": ["Credit Card"]}),
        (control("Choices", "it", "Good", "good"), "good", {"choices": ["good"]}),
        (control("Choices", "it", '<Choice value="Very good" alias="++"/>'), "Very good", {"choices": ["++"]}),
        (control("Choices", "it", '<Choice value="Very good" alias="++"/>'), "++", {"choices": ["++"]}),
        (control("Choices", "it", '<View><Choice value="好"/></View>'), "好", {"choices": ["好"]}),
        ('<choices name="it" toname="shown"><choice value="a"/></choices>', "a", {"choices": ["a"]}),
        (control("Taxonomy", "it", TREE), "Price > x > 5", {"taxonomy": [["Price", "x > 5"]]}),
        (control("Taxonomy", "it", TREE), "Delivery > Late", {"taxonomy": [["d", "l"]]}),
        (control("Taxonomy", "it", TREE), "d > l", {"taxonomy": [["d", "l"]]}),
        (control("Taxonomy", "it", TREE), "late", {"taxonomy": [["d", "l"]]}),
        (control("Taxonomy", "it", TREE), "Price", {"taxonomy": [["Price"]]}),
        (control("Choices", "it", TREE, more='allowNested="true"'), "Price > Other", {"choices": [["Price", "Other"]]}),
        ('<Rating name="it" toName="shown" maxRating="10"/>', "10.0", {"rating": 10}),
    ],
)
def test_a_label_is_written_as_the_project_stores_it(xml, label, value):
    assert suggested(parse(BODY + xml, Classes([label])), label) == [("it", "shown", value)]


def test_the_control_with_the_most_of_the_labels_is_taken():
    of_regions = control("Choices", "region", "good", "bad", more='perRegion="true"')
    config = parse(BODY + control("Choices", "label", "good", "urgent") + of_regions + MOOD, MOODS)
    assert (suggested(config, "good"), config.warnings) == ([("mood", "shown", {"choices": ["good"]})], [])


def test_a_project_that_was_trained_on_settles_a_tie_and_the_text():
    xml = BODY + TITLE + control("Choices", "sound", "good", "bad") + MOOD
    config = parse(xml, MOODS, columns=trained_on("mood", "title"))
    assert (suggested(config, "bad")[0][0], config.input_of({"body": "a", "title": "b"})) == ("mood", "b")


def test_labels_that_the_project_lacks_are_named_and_not_suggested():
    config = parse(BODY + control("Taxonomy", "it", TREE), MultiLabel(["Other", "Price", "spam"]))
    assert config.warnings == ["The project lacks the labels 'Other', 'spam', so they are never suggested."]
    answer = {"labels": ["Other", "Price", "spam"], "scores": {"Other": 0.6, "Price": 0.9, "spam": 0.7}}
    assert (suggested(config, **answer), config.prediction(answer)["score"]) == (
        [("it", "shown", {"taxonomy": [["Price"]]})],
        0.9,
    )


def test_each_entity_goes_to_the_control_that_has_its_type():
    xml = BODY + TITLE + control("Labels", "in_title", "PER", to="head") + control("Labels", "people", "PER")
    config = parse(xml + control("Labels", "places", '<Label value="Place" alias="LOC"/>'), TYPES)
    assert config.input_of({"body": "a", "title": "b"}) == "a"
    assert suggested(config, entities=ENTITIES) == [
        ("people", "shown", {"start": 2, "end": 5, "text": "Ann", "labels": ["PER"]}),
        ("places", "shown", {"start": 6, "end": 8, "text": "北京", "labels": ["LOC"]}),
    ]


def test_a_model_of_intents_gives_the_part_that_the_project_has_and_nothing_if_it_declines():
    config = parse(BODY + MOOD, MOODS, TYPES)
    assert config.warnings == ["The project lacks the labels 'LOC', 'PER', so they are never suggested."]
    assert suggested(config, "good", entities=ENTITIES) == [("mood", "shown", {"choices": ["good"]})]
    both = parse(BODY + MOOD + control("Labels", "slots", "PER", "LOC"), MOODS, TYPES)
    assert [len(suggested(both, "good", entities=ENTITIES, abstain=each)) for each in (False, True)] == [3, 0]


PAIRS, ROWS = Columns(text="title", pair="body"), Columns(numeric=["size"])
TABLE = '<Table name="shown" value="$row"/>'


@pytest.mark.parametrize(
    ("xml", "columns", "data", "expected"),
    [
        (TITLE + BODY, TEXTS, {"title": "a", "text": "b", "body": 404}, "404"),
        ('<HyperText name="shown" value="$doc.html"/>', TEXTS, {"doc": {"html": "<b>a</b>"}}, "<b>a</b>"),
        (BODY + '<Text name="c" value="$c"/>' + TITLE, PAIRS, {"body": "b", "title": "a", "c": ""}, ["a", "b"]),
        (BODY + '<Text name="c" value="$c"/>', PAIRS, {"c": "b", "body": "a"}, ["a", "b"]),
        (TABLE, ROWS, {"row": {"size": 3}}, {"row.size": 3, "size": 3}),
        ('<Text name="shown" value="Size: $size"/>', ROWS, {"size": 3}, {"size": 3}),
    ],
)
def test_the_input_is_found_in_the_data(xml, columns, data, expected):
    assert parse(xml + MOOD, MOODS, columns=columns).input_of(data) == expected


@pytest.mark.parametrize(
    ("xml", "target", "message"),
    [
        (BODY + control("Choices", "it", "yes"), MOODS, "no <Choices> or <Taxonomy> .* Add 'bad', 'good'."),
        (BODY + MOOD, TYPES, "no <Labels> for a <Text> .* Add 'LOC', 'PER'."),
        ('<Audio name="shown" value="$a"/>' + control("Labels", "it", "PER"), TYPES, "no <Labels> for a <Text>"),
        (BODY + MOOD + control("Choices", "it", "bad", "good"), MOODS, "'mood', 'it' fit .* right one 'label'."),
        (BODY + MOOD, MultiLabel(MOODS.labels), 'Give it choice="multiple"'),
        ('<Image name="shown" value="$a"/>' + MOOD, MOODS, "Set the toName of 'mood' to a <Text>"),
        ('<Text name="shown" value="$a" valueType="url"/>' + MOOD, MOODS, "the server fetches none"),
        ('<Text name="shown" value="Re: $a"/>' + control("Labels", "it", "PER"), TYPES, "one key of the data"),
        (BODY + control("Taxonomy", "it", '<Choice value="a">' * 2000 + "</Choice>" * 2000), MOODS, "too deep"),
        ("<Text", MOODS, "not XML"),
        ("\ud83d", MOODS, "not XML"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_configuration_that_does_not_fit_gets_one_message(xml, target, message):
    with pytest.raises(InputError, match=message):
        parse(xml, target)


def test_a_pair_needs_two_texts():
    with pytest.raises(InputError, match="Show two <Text> tags, or ones for the keys 'title', 'body'"):
        parse(BODY + MOOD, MOODS, columns=PAIRS)


def test_the_xml_may_define_no_entity():
    xml = f'<!DOCTYPE View [<!ENTITY a "good">]><View>{BODY}{control("Choices", "it", "&a;")}</View>'
    with pytest.raises(InputError, match="has a DOCTYPE"):
        LabelConfig.parse(xml, Task("any", SimpleNamespace(columns=TEXTS), [MOODS]))
