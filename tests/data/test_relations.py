"""Every layout of relations gives the same examples, and whatever is repaired or left out is said."""

import json

import pandas as pd
import pytest

from recipes import relations as recipe
from trainers.config.reading import NerOptions, RelationOptions
from trainers.data import ner, relations
from trainers.data.examples import Columns
from trainers.data.spelling import in_one_spelling
from trainers.utils.errors import InputError
from trainers.workflows.settings import hold_out
from trainers.workflows.summary import summarize

TEXT = "Ada Lee joined Acme in Oslo"
ADA, ACME, OSLO = (0, 7, "PER"), (15, 19, "ORG"), (23, 27, "LOC")
SPANS = [OSLO, ADA, ACME]  # not in order, so that an index is wrong if it is taken after sorting
JOBS = {("Ada Lee", "works_for", "Acme"), ("Acme", "based_in", "Oslo")}


def objects(spans=SPANS):
    return [dict(zip(("start", "end", "label"), span, strict=True)) for span in spans]


def plain(*links, spans=SPANS, text=TEXT):
    written = [dict(zip(("head", "tail", "label"), link, strict=True)) for link in links]
    return {"text": text, "entities": objects(spans), "relations": written}


def triple(subject, predicate, value, subject_type="S", object_type="O"):
    types = {"subject_type": subject_type, "object_type": object_type}
    return {"subject": subject, "predicate": predicate, "object": value, **types}


def region(name, start, end, label):
    value = {"start": start, "end": end, "text": TEXT[start:end], "labels": [label]}
    return {"id": name, "from_name": "names", "to_name": "text", "type": "labels", "value": value}


def arrow(head, tail, *labels, direction="right"):
    return {"from_id": head, "to_id": tail, "type": "relation", "direction": direction, "labels": list(labels)}


def task(*annotations):
    """Each annotator marks the same three entities, under ids of their own."""
    results = []
    for at, arrows in enumerate(annotations):
        regions = [region(f"{name}{at}", *span) for name, span in zip(("oslo", "ada", "acme"), SPANS, strict=True)]
        arrows = [each | {end: f"{each[end]}{at}" for end in ("from_id", "to_id")} for each in arrows]
        results.append({"completed_by": at + 1, "result": [*regions, *arrows]})
    return {"data": {"text": TEXT}, "annotations": results}


def decision(*links, **more):
    written = [
        {"head": 1, "child": 3, "head_span": objects([head])[0], "child_span": objects([tail])[0], "label": label}
        for head, tail, label in links
    ]
    own = {"_input_hash": 7, "_view_id": "relations", "answer": "accept"}
    return {"text": TEXT, "spans": objects(), "relations": written, **own, **more}


WORKS, BASED = (ADA, ACME, "works_for"), (ACME, OSLO, "based_in")
PLAIN = plain((1, 2, "works_for"), (2, 0, "based_in"))
TRIPLES = [triple("Ada Lee", "works_for", "Acme", "PER", "ORG"), triple("Acme", "based_in", "Oslo", "ORG", "LOC")]
BY_WORDS = [{"head": head, "tail": tail, "label": label} for head, label, tail in sorted(JOBS)]
LAYOUTS = {
    "indices": PLAIN,
    "lists": {"text": TEXT, "spans": SPANS, "relations": [[1, 2, "works_for"], [2, 0, "based_in"]]},
    "SpERT": {
        "tokens": [*TEXT.split(), ""],  # no span ends the sentence, which would tell that ends are exclusive
        "entities": [{"type": t, "start": a, "end": b} for t, a, b in (("LOC", 5, 6), ("PER", 0, 2), ("ORG", 3, 4))],
        "relations": [{"type": "works_for", "head": 1, "tail": 2}, {"type": "based_in", "head": 2, "tail": 0}],
    },
    "doccano": {
        "id": 1,
        "text": TEXT,
        "entities": [
            {"id": number, "start_offset": start, "end_offset": end, "label": label}
            for number, (start, end, label) in zip((2, 0, 1), SPANS, strict=True)
        ],
        "relations": [
            {"id": 5, "from_id": 0, "to_id": 1, "type": "works_for"},
            {"id": 6, "from_id": 1, "to_id": 2, "type": "based_in"},
        ],
        "Comments": [],
    },
    "Label Studio": task([arrow("ada", "acme", "works_for"), arrow("oslo", "acme", "based_in", direction="left")]),
    "Prodigy": decision(WORKS, BASED),
    "ends alone": {key: value for key, value in decision(WORKS, BASED).items() if key in ("text", "relations")},
    "words of spans": PLAIN | {"relations": BY_WORDS},
    "words alone": PLAIN | {"entities": [{"text": TEXT[start:end], "type": label} for start, end, label in SPANS]},
    "DuIE 1": {"text": TEXT, "spo_list": TRIPLES},
    "DuIE 2": {
        "text": TEXT,
        "spo_list": [each | {key: {"@value": each[key]} for key in ("object", "object_type")} for each in TRIPLES],
    },
}


def read(source, like=None, **options):
    return relations.read(source, RelationOptions(**options), like)


def in_words(dataset, at=0):
    example = dataset.examples[at]
    assert all(head in example.spans and tail in example.spans for head, tail, _ in example.relations)
    return {
        (example.text[slice(*head[:2])], label, example.text[slice(*tail[:2])])
        for head, tail, label in example.relations
    }


def said(dataset):
    return [note.message for note in dataset.notes]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_example_with_no_note(layout, write):
    dataset = read(write([LAYOUTS[layout]]))
    assert (dataset.examples[0].target, said(dataset)) == (((ADA, ACME, OSLO), (WORKS, BASED)), [])


@pytest.mark.parametrize("layout", ["indices", "SpERT", "doccano", "DuIE 1", "DuIE 2"])
@pytest.mark.parametrize("writer", ["to_csv", "to_excel", "to_parquet"])
def test_the_lists_may_stand_in_the_cells_of_a_table(layout, writer, tmp_path):
    path = tmp_path / {"to_csv": "a.csv", "to_excel": "a.xlsx", "to_parquet": "a.parquet"}[writer]
    getattr(pd.DataFrame([LAYOUTS[layout]] * 2), writer)(path, index=False)
    assert in_words(read(path), 1) == JOBS


@pytest.mark.parametrize("layout", ["indices", "doccano", "Label Studio", "Prodigy"])
def test_the_ner_reader_keeps_only_the_entities_and_names_the_recipe(layout):
    dataset = ner.read([LAYOUTS[layout]], NerOptions())
    assert dataset.examples[0].target == (ADA, ACME, OSLO)
    assert said(dataset) == ["Texts with relations, which only recipes.relations reads"]
    with pytest.raises(InputError, match=r"use recipes\.relations"):
        ner.read([LAYOUTS["DuIE 1"]], NerOptions())


def test_brat_relations_are_read_and_its_other_lines_are_named(write, tmp_path):
    write("Ada Lee joined Acme in North and South Korea", "a.txt")
    lines = [
        "R1\tworks_for Arg2:T2 Arg1:T1\t",
        "T1\tPER 0 7\tAda Lee",
        "T2\tORG 15 19\tAcme",
        "T3\tLOC 23 28;39 44\tNorth Korea",
        "R2\tbased_in Arg1:T2 Arg2:T3",
        "E1\tHire:T2 Who:T1",
        "R3\tafter Arg1:E1 Arg2:T2",
        "R4\tknows Arg1:T1 Arg2:T9",
        "*\tEquiv T1 T2",
    ]
    write("\r\n".join(lines), "a.ann")
    dataset = read(tmp_path)
    assert in_words(dataset) == {("Ada Lee", "works_for", "Acme"), ("Acme", "based_in", "North")}
    assert dataset.examples[0].unplaced == ((("Ada Lee", "T9"), "knows"),)
    assert list(map(str, dataset.notes)) == [
        "Discontinuous entities, read as one for each part: 1 (a.ann:4)",
        "Events, not read: 1 (a.ann:6)",
        "Relations that do not join two entities, not read: 1 (a.ann:7)",
        "Equivalences, not read: 1 (a.ann:9)",
        "Relations with an end that is not among the entities, which count as gold but cannot be found: 1 (a.ann)",
    ]


def test_an_arrow_may_point_both_ways_and_have_no_label_or_several():
    arrows = [arrow("ada", "acme", "owns", "runs"), arrow("acme", "oslo", direction="bi"), arrow("ada", "gone", "x")]
    dataset = read([task(arrows)])
    assert in_words(dataset) == {
        ("Ada Lee", "owns", "Acme"),
        ("Ada Lee", "runs", "Acme"),
        ("Acme", "RELATED", "Oslo"),
        ("Oslo", "RELATED", "Acme"),
    }
    assert said(dataset) == [
        "Relations that do not join two labelled spans, not read",
        "Relations without a label, read as 'RELATED'",
    ]


def test_annotators_vote_on_each_relation_and_a_tie_costs_the_ner_reader_nothing():
    works, based = arrow("ada", "acme", "works_for"), arrow("acme", "oslo", "based_in")
    tasks = [task([works, based], [arrow("acme", "ada", "works_for", direction="left")], []), task([works], [])]
    tasks[0]["annotations"][2]["result"][2] = region("acme2", 14, 19, "ORG")  # with the space before it
    dataset = read(tasks)
    assert (len(dataset.examples), in_words(dataset)) == (1, {("Ada Lee", "works_for", "Acme")})
    assert any("no majority" in message for message in said(dataset))
    assert len(ner.read(tasks, NerOptions()).examples) == 2


def test_prodigy_takes_relations_from_the_sessions_that_asked_for_them():
    of_entities = {key: value for key, value in decision(_view_id="ner_manual").items() if key != "relations"}
    ann = [decision((ADA, OSLO, "slip"), _annotator_id="ann"), decision(WORKS, BASED, _annotator_id="ann")]
    assert in_words(read([of_entities | {"_annotator_id": "bo"}, *ann])) == JOBS
    assert in_words(read([decision(WORKS), decision(BASED)])) == JOBS
    assert in_words(read([*ann, decision(WORKS, _view_id="review")])) == {("Ada Lee", "works_for", "Acme")}


def test_prodigy_may_relate_a_word_that_is_no_entity():
    dataset = read([decision(((8, 14, None), ACME, "where"))])
    assert in_words(dataset) == {("joined", "where", "Acme")} and (8, 14, "ENTITY") in dataset.examples[0].spans
    assert said(dataset) == ["Relations' ends that have no entity type, read as 'ENTITY'"]


def test_relations_follow_their_entities_through_each_repair():
    spans = [(7, 8, "PER"), (0, 8, "per"), (14, 19, "ORG"), ACME, OSLO]
    links = [(1, 2, "Works For"), (1, 3, "Works For"), (3, 4, "based_in"), (0, 4, "based_in"), (2, 3, "based_in")]
    dataset = read([plain(*links, spans=spans), PLAIN, PLAIN])
    assert dataset.examples[0].target == dataset.examples[1].target
    assert [message for message in said(dataset) if message.startswith("Relations")] == [
        "Relations that appear twice, kept once",
        "Relations of a span that holds no text, left out",
        "Relations of an entity to itself, which count as gold but cannot be found",
    ]


def test_relations_follow_offsets_in_utf16():
    entities = [{"id": at, "start_offset": a, "end_offset": b, "label": "PER"} for at, a, b in ((4, 3, 6), (9, 11, 13))]
    record = {"text": "😀 Ada met Bo", "entities": entities, "relations": [{"from_id": 9, "to_id": 4, "type": "met"}]}
    assert in_words(read([record])) == {("Bo", "met", "Ada")}


def test_a_type_and_a_relation_may_have_one_name_or_nearly():
    dataset = read([plain((1, 2, "ORG"), (2, 0, "loc"))])
    assert dataset.examples[0].target == ((ADA, ACME, OSLO), ((ADA, ACME, "ORG"), (ACME, OSLO, "loc")))
    assert said(dataset) == ["Names of both an entity type and a relation, which are learnt apart: 'ORG'"]


@pytest.mark.parametrize(
    ("text", "values", "spans", "ends", "note"),
    [
        ("Bo left. Al met Bo", ("Al", "Bo"), [0, 9, 16], (9, 16), "more than once"),
        ("Al met Bo and Alice", ("Al", "Bo"), [0, 7], (0, 7), None),
        ("AL met Bo", ("Al", "Bo"), [0, 7], (0, 7), "another case"),
        ("北京大学在北京", ("北京大学", "北京"), [0, 5], (0, 5), None),
        ("北京大学很美", ("北京大学", "北京"), [0, 0], (0, 0), "nested"),
        ("《后来》收录于《后来》", ("后来", "后来"), [1, 8], (1, 8), "more than once"),
        ("Alice met Bo", ("Al", "Bo"), [10], None, "only part of a word"),
        ("She met Bo", ("Al", "Bo"), [8], None, "not in the text"),
        ("She met Bo", ("", "Bo"), [8], None, "left out"),
        ("She met Bo", ("N/A", "Bo"), [8], None, "left out"),
    ],
)
def test_the_values_of_a_triple_are_found_in_the_text(text, values, spans, ends, note):
    dataset = read([{"text": text, "spo_list": [triple(values[0], "r", values[1])]}], Columns())
    (example,) = dataset.examples
    assert [span.start for span in example.spans] == spans
    assert [(head.start, tail.start) for head, tail, _ in example.relations] == ([ends] if ends else [])
    is_missed = not ends and note != "left out"
    assert set(example.unplaced) == ({(values, "r"), ((values[0],), "S")} if is_missed else set())
    assert [note in message for message in said(dataset)] == ([True] if note else [])


@pytest.mark.parametrize(("value", "unplaced"), [("Al", ((("Al",), "PER"),)), ("N/A", ())])
@pytest.mark.parametrize("bo", [{"value": "Bo"}, {"start": 8, "end": 10}])
def test_a_listed_entity_without_a_place_counts_as_gold_unless_it_is_a_placeholder(bo, value, unplaced):
    entities = [bo | {"type": "PER"}, {"value": value, "type": "PER"}]
    dataset = read([{"text": "She met Bo", "entities": entities, "relations": []}], Columns())
    assert (dataset.examples[0].spans, dataset.examples[0].unplaced) == (((8, 10, "PER"),), unplaced)
    assert any("count as gold" in message for message in said(dataset)) == bool(unplaced)


def test_a_relation_to_an_entity_without_offsets_counts_as_gold_with_that_entity():
    record = plain((1, 0, "met"), spans=[(8, 10, "PER")], text="She met Bo")
    record["entities"].append({"value": "Al", "label": "PER"})
    assert read([record], Columns()).examples[0].unplaced_types == ["PER"]
    assert read([record], Columns()).examples[0].unplaced_relation_labels == ["met"]


def test_entities_without_offsets_are_found_in_a_record_that_says_nothing_of_relations():
    dataset = read([{"text": "Al met Bo", "entities": [{"value": "Bo", "type": "PER"}]}], Columns())
    assert dataset.examples[0].spans == ((7, 9, "PER"),)
    assert said(dataset) == ["Records that say nothing of relations, read as having none"]


def test_the_parts_of_an_object_are_relations_of_their_own_and_bare_triples_have_one_type():
    parts = triple("张三", "饰演", {"@value": "李四", "inWork": "大河"}, "人物", {"@value": "角色", "inWork": "作品"})
    dataset = read(
        [{"text": "张三在大河里演李四", "spo_list": [parts]}, {"text": "没有", "label": "x", "spo_list": []}]
    )
    assert in_words(dataset) == {("张三", "饰演", "李四"), ("张三", "饰演_inWork", "大河")}
    assert [[span.label for span in each.spans] for each in dataset.examples] == [["人物", "作品", "角色"], []]
    dataset = read([{"text": TEXT, "triple_list": sorted(JOBS)}])
    assert in_words(dataset) == JOBS and "read as 'ENTITY'" in said(dataset)[0]


def test_a_record_that_says_nothing_of_relations_has_none_and_a_test_set_needs_none():
    silent = {"text": TEXT, "entities": objects()}
    assert list(map(str, read([PLAIN, silent]).notes)) == [
        "Records that say nothing of relations, read as having none: 1 (line 2)"
    ]
    assert not read([plain()], Columns()).examples[0].relations


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (plain((1, 3, "r")), "line 1: a relation points at entity 3, but the record has 3 entities. Count them from 0"),
        (plain((-1, 0, "r")), "points at entity -1"),
        (plain((0.5, 1, "r")), "points at entity 0.5"),
        (plain((0, 1, "r"), spans=[]), "the record lists no entities"),
        (LAYOUTS["words alone"] | {"relations": [[0, 3, "r"]]}, "points at entity 3"),
        (LAYOUTS["doccano"] | {"relations": [{"from_id": 0, "to_id": 7, "type": "r"}]}, "the id 7, but the entities"),
        (PLAIN | {"relations": [{"head": 0, "label": "r"}]}, 'needs a "head", a "tail" and a "label"'),
        (PLAIN | {"relations": "works_for"}, "relations must be a list"),
        (PLAIN | {"relations": 3}, "relations must be a list"),
        (PLAIN | {"spo_list": TRIPLES}, "could hold the relations"),
        (PLAIN | {"entities": [{"start": 0, "label": "PER"}]}, "a span needs a start, an end and one label"),
        ({"tokens": ["Al", "Bo"], "tags": ["B-P", "B-P"], "relations": [[0, 1, "r"]]}, "this record has tags"),
        (plain(), r"no relation to learn from\. List them .* use recipes\.ner"),
        (plain((1, 1, "r")), "no relation to learn from. Relations of an entity to itself"),
        (task([]), "only the full JSON has them"),
    ],
)
def test_a_faulty_file_gets_one_message(record, message, write):
    with pytest.raises(InputError, match=message):
        read(write([record]))


def test_triples_without_a_text_are_refused_by_the_keys_that_they_have():
    with pytest.raises(InputError, match=r"2: a record needs a .* its keys are 'spolist'\."):
        read([LAYOUTS["DuIE 1"], {"spo_list": TRIPLES}])


def test_kept_gold_beside_a_models_answer_is_read_with_its_own_relations():
    guess = {"entities": [each | {"score": 0.5} for each in objects([ADA, OSLO])], "relations": [[0, 1, "lives_in"]]}
    record = {"input_entities": PLAIN["entities"], "input_relations": PLAIN["relations"], "text": TEXT, **guess}
    with pytest.raises(InputError, match="--tag-column"):
        read([record])
    assert in_words(read([record], tag_column="input_entities")) == JOBS
    assert in_words(read([record], tag_column="entities")) == {("Ada Lee", "lives_in", "Oslo")}


def test_every_layout_can_be_predicted_on(write):
    for record in LAYOUTS.values():
        (example,) = relations.stream(write(json.dumps([record])), RelationOptions(), Columns())
        assert (example.text, example.relations) == (TEXT, ())


def test_the_summary_counts_entities_and_relations_apart():
    config = recipe.Config(train=[PLAIN, plain((1, 2, "works_for"), text=TEXT + ".")], dev_fraction=0)
    lines = summarize(hold_out(recipe.read(config), config)).splitlines()
    assert lines[0].endswith("2 examples, 6 entities, 3 relations")
    assert lines[1:3] == ["  3 entity types: PER 2, ORG 2, LOC 2", "  2 relation types: works_for 2, based_in 1"]


@pytest.mark.parametrize("value", ["2", 2])
@pytest.mark.parametrize("entities", [None, [[0, 3, "PER"], [8, 9, "NUM"], [18, 22, "LOC"]]])
def test_a_number_beside_words_is_a_value_and_no_index(value, entities):
    record = {"text": "Ada has 2 cats in Oslo", "relations": [["Ada", "count", value]]}
    (example,) = relations.read([record | ({"entities": entities} if entities else {})], RelationOptions()).examples
    assert [(head[:2], tail[:2]) for head, tail, _ in example.relations] == [((0, 3), (8, 9))]


def test_a_relation_keeps_its_name_beside_an_earlier_models_type_of_that_name():
    dataset = relations.read([plain((1, 2, "org"))], RelationOptions())
    (example,) = in_one_spelling(dataset, ["ORG", "per"]).examples
    assert example.labels == ["per", "ORG", "LOC", "org"]
