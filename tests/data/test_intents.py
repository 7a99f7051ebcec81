import gzip
import json
from dataclasses import replace
from pathlib import Path

import pytest

from trainers.config.reading import IntentOptions, NerOptions
from trainers.data import intents, ner
from trainers.data.examples import Columns
from trainers.data.kept_columns import Keep
from trainers.utils.errors import InputError

EXPECTED = [
    ("fly to New York", "book", [("city", "New York")]),
    ("play jazz", "play", [("genre", "jazz")]),
    ("hello", "greet", []),
]
SEQ = {
    "seq.in": "fly to New York\nplay jazz \nhello\n",
    "seq.out": "O O B-city I-city\nO B-genre \nO\n",
    "label": "book\nplay\ngreet\n",
}
RASA = """version: "3.1"
nlu:
- intent: book
  examples: |
    - fly to [New York](city)
- intent: play
  examples: |
    - play [jazz]{"entity": "genre"}
- intent: greet
  examples: |
    - hello
"""


def read(source, like=None, **options):
    return intents.read(source, IntentOptions(**options), like)


def summary(dataset):
    return [
        (each.text, each.label, [(label, each.text[start:end]) for start, end, label in each.spans])
        for each in dataset.examples
    ]


def notes(dataset):
    return "\n".join(map(str, dataset.notes))


def folder(path, files=SEQ, encoding="utf-8"):
    path.mkdir(exist_ok=True)
    for name, content in files.items():
        (path / name).write_bytes(content.encode(encoding))
    return path


def records(make):
    """Return the expected requests as `make` writes them from a text, an intent and spans."""
    spans = [[(7, 15, "city")], [(5, 9, "genre")], []]
    return [make(text, intent, own) for (text, intent, _), own in zip(EXPECTED, spans, strict=True)]


def objects(text, spans, name="label", quote="text"):
    return [{"start": start, "end": end, name: label, quote: text[start:end]} for start, end, label in spans]


def values(text, spans):
    return {label: text[start:end] for start, end, label in spans}


def answer(text, intent, spans):
    entities = [each | {"score": 0.8} for each in objects(text, spans)]
    scores = {name: 0.8 if name == intent else 0.1 for name in ("book", "play", "greet")}
    return {"text": text, "label": intent, "score": 0.8, "scores": scores, "entities": entities}


def task(text, intent, spans):
    marked = [{"start": start, "end": end, "text": text[start:end], "labels": [label]} for start, end, label in spans]
    result = [{"from_name": "slot", "to_name": "body", "type": "labels", "value": each} for each in marked]
    result.append({"from_name": "goal", "to_name": "body", "type": "choices", "value": {"choices": [intent]}})
    return {"id": len(text), "data": {"body": text}, "annotations": [{"result": result}]}


def flat_task(text, intent, spans):
    marked = [{"start": start, "end": end, "text": text[start:end], "labels": [label]} for start, end, label in spans]
    slots = {"label": marked} if marked else {}
    return {"text": text, "id": len(text), **slots, "intent": intent, "annotator": 1, "annotation_id": len(text)}


LAYOUTS = {
    "spans": records(lambda text, intent, spans: {"text": text, "intent": intent, "slots": spans}),
    "doccano": records(lambda text, intent, spans: {"text": text, "label": spans, "intent": intent}),
    "named": records(
        lambda text, intent, spans: {"Query": text, "Label": intent, "slots": objects(text, spans, "slot")}
    ),
    "values": records(
        lambda text, intent, spans: {"utterance": text, "intent": [intent], "slots": values(text, spans)}
    ),
    "listed values": records(
        lambda text, intent, spans: {
            "text": text,
            "intent": intent,
            "entities": [{"entity": name, "value": value} for name, value in values(text, spans).items()],
        }
    ),
    "tokens": [
        {"tokens": text.split(), "slots": tags.split(), "intent": intent}
        for text, tags, intent in zip(*(each.splitlines() for each in SEQ.values()), strict=True)
    ],
    "answers": records(answer),
    "Label Studio": records(task),
    "Label Studio's JSON-MIN": records(flat_task),
    "MASSIVE": [
        {"intent": "book", "utt": "fly to New York", "annot_utt": "fly to [city : New York]"},
        {"intent": "play", "utt": "play jazz", "annot_utt": "play [genre : jazz]"},
        {"intent": "greet", "utt": "hello", "annot_utt": "hello"},
    ],
    "Rasa's YAML": RASA,
    "Rasa's JSON": json.dumps(
        {
            "rasa_nlu_data": {
                "common_examples": records(
                    lambda text, intent, spans: (
                        {"text": text, "intent": intent}
                        | ({"entities": objects(text, spans, "entity", "value")} if spans else {})
                    )
                )
            }
        }
    ),
    "Snips": json.dumps(
        {
            "entities": {"place": {}},
            "intents": {
                "book": {
                    "utterances": [
                        {"data": [{"text": "fly to "}, {"text": "New York", "entity": "place", "slot_name": "city"}]}
                    ]
                },
                "play": {"utterances": [{"data": [{"text": "play "}, {"text": "jazz", "entity": "genre"}]}]},
                "greet": {"utterances": [{"data": [{"text": "hello"}]}]},
            },
            "language": "en",
        }
    ),
    "CSV with values": "text,intent,slots\nfly to New York,book,{'city': 'New York'}\n"
    "play jazz,play,{'genre': 'jazz'}\nhello,greet,\n",
    "TSV with tags": "text\ttags\tintent\nfly to New York\tO O B-city I-city\tbook\n"
    "play jazz\tO B-genre\tplay\nhello\tO\tgreet\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_examples_and_inputs(write, layout):
    path = write(LAYOUTS[layout])
    dataset = read(path)
    assert summary(dataset) == EXPECTED
    assert "Annotations that are not read" not in notes(dataset)
    assert summary(read(path, dataset.columns)) == EXPECTED
    inputs = intents.stream(path, IntentOptions(), dataset.columns)
    assert [each.text for each in inputs] == [text for text, _, _ in EXPECTED]


@pytest.mark.parametrize(
    "names",
    [
        ("seq.in", "seq.out", "label"),
        ("seq.in", "seq.out", "intent_label"),
        ("train.seq.in", "train.seq.out", "train.label"),
        ("seq.in.txt", "seq.out.txt", "label.txt"),
    ],
)
def test_seq_files_are_read_as_a_folder_or_by_name(tmp_path, names):
    folder(tmp_path, dict(zip(names, SEQ.values(), strict=True)))
    for source in (tmp_path, tmp_path / names[0], sorted(tmp_path.iterdir())):
        assert summary(read(source)) == EXPECTED
        inputs = intents.stream(source, IntentOptions(), Columns())
        assert [each.text for each in inputs] == [text for text, _, _ in EXPECTED]


def test_seq_files_as_editors_save_them(tmp_path):
    folder(tmp_path, {name: "\ufeff" + content.replace("\n", "\r\n") + "\r\n" for name, content in SEQ.items()})
    (tmp_path / "label").unlink()
    (tmp_path / "label.gz").write_bytes(gzip.compress(b"flight#fare\nplay\ngreet"))
    (tmp_path / "slot_label.txt").write_text("O\n")
    dataset = read(tmp_path)
    assert summary(dataset) == [("fly to New York", "flight#fare", [("city", "New York")]), *EXPECTED[1:]]
    assert "left out: 1 (slot_label.txt)" in notes(dataset)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"label": "book\nplay\n"}, r"label, line 3: it has 2 lines, but .*seq.in has 3"),
        ({"seq.out": "O O B-city I-city\nO\nO\n"}, r"seq.out, line 2: there are 1 tags, but 'play jazz' has 2"),
        ({"seq.out": "O O B-city I-city\nO 7\nO\n"}, r"seq.out, line 2: the tag '7' is a number"),
        ({"seq.out": None}, "no seq.out beside it"),
        ({"label": None}, "no file 'label' beside it"),
    ],
)
def test_faulty_seq_files_are_named_with_the_line(tmp_path, changed, message):
    with pytest.raises(InputError, match=message):
        read(folder(tmp_path, {name: content for name, content in (SEQ | changed).items() if content}))


@pytest.mark.parametrize("texts", ["打 开 微 信\n去 北 京\n", "打开微信\n去北京\n"])
def test_chinese_seq_files_give_the_text_of_a_column_file(tmp_path, write, texts):
    files = {"seq.in": texts, "seq.out": "O O B-app I-app\nO B-city I-city\n", "label": "打开\n导航\n"}
    source = folder(tmp_path / "zh", files, "gb18030")
    column_file = write("打 O\n开 O\n微 B-app\n信 I-app\n\n去 O\n北 B-city\n京 I-city\n")
    expected = [(each.text, each.spans) for each in ner.read(column_file, NerOptions()).examples]
    dataset = read(source, encoding="gb18030")
    assert [(each.text, each.spans) for each in dataset.examples] == expected
    assert [each.label for each in dataset.examples] == ["打开", "导航"]
    inputs = intents.stream(source, IntentOptions(encoding="gb18030"), dataset.columns)
    assert [each.text for each in inputs] == ["打开微信", "去北京"]


@pytest.mark.parametrize(
    ("text", "slots", "spans", "note"),
    [
        ("start the art show", {"a": "art"}, [(10, 13, "a")], ""),
        ("may I come in May", {"a": "May"}, [(14, 17, "a")], "more than once"),
        ("to Sa\u0303o Tome\u0301 at 7", {"a": "São Tomé", "b": "７"}, [(3, 13, "a"), (17, 18, "b")], ""),
        ("to OSLO", {"a": "Oslo"}, [(3, 7, "a")], ""),
        ("😀 for 2 at 12", {"a": 2, "b": None}, [(6, 7, "a")], ""),
        ("Oslo or Bern", {"a": ["Oslo", "Bern"]}, [(0, 4, "a"), (8, 12, "a")], ""),
        ("to Oslo", {"a": ["Oslo", "Oslo"]}, [(3, 7, "a")], "listed twice"),
        ("to Oslo", {"a": "Oslo", "b": "none", "c": "N/A", "d": False}, [(3, 7, "a")], "read as no slot: 3"),
        ("Oslo to Oslo", {"from": "Oslo", "to": "Oslo"}, [(0, 4, "from"), (8, 12, "to")], ""),
        ("New York or York", {"a": "York", "b": "New York"}, [(0, 8, "b"), (12, 16, "a")], ""),
        ("to New York", {"a": "York", "b": "New York"}, [(3, 11, "b")], "overlap another slot's, which count as gold"),
        ("to Yorkshire", {"a": "York"}, [], "not in their text, which count as gold but cannot be found: 1 (line 1)"),
        ("看CCTV74月的节目", {"a": "CCTV7", "b": "4月"}, [(1, 6, "a"), (6, 8, "b")], ""),
    ],
)
def test_values_are_found_in_the_text(write, text, slots, spans, note):
    dataset = read(write([{"text": text, "intent": "go", "slots": slots}]), Columns())
    assert list(dataset.examples[0].spans) == spans
    assert dataset.examples[0].unplaced == (((("York",), "a"),) if "count as gold" in note else ())
    assert note in notes(dataset) if note else not dataset.notes


def test_records_without_an_intent_are_counted_and_shift_no_other(write):
    unlabelled = [{"text": "a b", "slots": []}, {"text": "c", "intent": "N/A", "slots": []}]
    dataset = read(write([*unlabelled, *LAYOUTS["spans"], {"text": "d", "intent": "None"}]))
    assert summary(dataset) == [*EXPECTED, ("d", "None", [])]
    assert "without an intent, left out: 1 (line 1)" in notes(dataset)
    assert "'N/A', read as no intent and left out: 1 (line 2)" in notes(dataset)
    assert "read as having none: 1 (line 6)" in notes(dataset)


def test_records_that_share_a_line_keep_their_own_intents(write):
    first, second, third = map(json.dumps, LAYOUTS["spans"])
    assert summary(read(write(f"[{first}, {second},\n{third}]"))) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([{"text": "a", "labels": ["x", "y"]}], r"line 1: the text has several intents, 'x', 'y'.*recipes\.text"),
        ("text,label\nhello,greet\nbye,leave\n", r"no slot to learn from.*recipes\.text"),
        ([{"text": "to Oslo", "label": [[3, 7, "city"]]}], r"--label-column.*recipes\.ner"),
        (LAYOUTS["spans"][:1], r"every text has the intent 'book'.*recipes\.ner"),
        ([{"text": "a", "intent": {"name": "x"}}], "an intent must be a name"),
        ([{"text": "a", "intent": "x", "slots": "city=Oslo"}], "line 1: spans or tags must be a list"),
        ([{"text": "a", "intent": "", "slots": []}], "there are no labels"),
        ([{"intents": {"x": []}, "language": "en"}], "each intent of Snips needs"),
        ([{"said": "a", "intent": "x"}], "line 1: the record has no text among 'said', 'intent'.*--text-column"),
        ("", "empty"),
    ],
)
def test_data_for_another_recipe_or_faulty_data_gets_one_message(write, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content))


def test_flags_name_the_keys_and_later_files_need_none(write, tmp_path):
    path = write(records(lambda text, intent, spans: {"said": text, "goal": intent, "found": values(text, spans)}))
    flags = {"text_column": "said", "label_column": "2", "tag_column": "found"}
    train = read([path, folder(tmp_path / "more")], **flags)
    assert summary(train) == EXPECTED * 2
    for later in (path, tmp_path / "more", write(LAYOUTS["answers"], "answers")):
        assert summary(read(later, train.columns)) == EXPECTED
    with pytest.raises(InputError, match="--label-column must be one of 'said', 'goal', 'found', not 'aim'"):
        read(path, label_column="aim")


def test_notes_name_the_file_among_several(tmp_path):
    sources = [folder(tmp_path / "a"), folder(tmp_path / "b", SEQ | {"label": "book\n\ngreet\n"})]
    dataset = read(sources)
    assert summary(dataset) == [*EXPECTED, EXPECTED[0], EXPECTED[2]]
    assert "without an intent, left out: 1 (b/seq.in:2)" in notes(dataset)


def test_intents_and_slots_are_respelt_apart(write):
    rows = [("Weather", "weather"), ("Weather", "weather"), ("WEATHER", "Weather"), ("play", "weather")]
    path = write([{"text": "rain", "intent": intent, "slots": {slot: "rain"}} for intent, slot in rows])
    dataset = read(path)
    assert [each.labels for each in dataset.examples] == [["Weather", "weather"]] * 3 + [["play", "weather"]]
    assert read(path, replace(dataset.columns, labels=["Play"])).examples[3].label == "Play"
    assert read(path, replace(dataset.columns, labels=["weather"])).examples[0].labels == ["weather", "weather"]


def test_a_group_column_is_kept(write, tmp_path):
    path, keep = write([each | {"user": "ada"} for each in LAYOUTS["values"]]), Keep("group_column", ["user"])
    dataset = intents.read(path, IntentOptions(), keep=keep)
    assert [each.origin.kept for each in dataset.examples] == [{"user": "ada"}] * 3
    assert not dataset.notes
    with pytest.raises(InputError, match="--group-column 'user' is not among"):
        intents.read(folder(tmp_path / "seq"), IntentOptions(), keep=keep)


def test_answers_that_the_model_declined_are_left_out(write):
    answers = [each | {"abstain": each["label"] == "greet", "familiarity": 0.5} for each in LAYOUTS["answers"]]
    dataset = read(write(answers))
    assert summary(dataset) == EXPECTED[:2]
    assert "The labels are a model's" in notes(dataset)


def test_the_sample_is_read_without_a_note():
    dataset = read(Path(__file__).parents[2] / "recipes/samples/intents.jsonl")
    assert (len(dataset.examples), len({each.label for each in dataset.examples}), dataset.notes) == (200, 5, ())


@pytest.mark.slow
def test_each_value_of_smp2019_is_a_span_or_in_a_note(real_data):
    path = real_data / "smp2019/train.json"
    written, dataset = json.loads(path.read_text(encoding="utf-8")), read(path)
    missing = 0
    for record, (text, intent, slots) in zip(written, summary(dataset), strict=True):
        assert (text, intent) == (record["text"], record["intent"])
        assert set(slots) <= record["slots"].items()
        missing += len(record["slots"]) - len(slots)
    assert missing == sum(len(note.lines) for note in dataset.notes if "count as gold" in note.message) == 2
    assert missing == sum(len(each.unplaced) for each in dataset.examples)


def test_a_slot_that_is_only_implied_counts_as_gold_beside_slots_with_offsets(write):
    slots = [{"slot": "city", "start": 3, "end": 7}, {"slot": "class", "value": "economy"}]
    (example,) = read(write([{"text": "to Oslo", "intent": "go", "slots": slots}]), Columns()).examples
    assert (example.spans, example.unplaced) == (((3, 7, "city"),), ((("economy",), "class"),))
