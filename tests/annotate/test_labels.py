"""What is asked, what is written, and that training reads it back."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.metrics import accuracy_score, f1_score

from tests.annotate.stand_in import completion, topics
from tests.labelled import read_csv
from tests.support import TEXT_SAMPLE
from tests.test_docs import blocks, first_line, run, shown_answers
from trainers.config.reading import NerOptions, TextOptions
from trainers.data import ner, text

FORMATS = pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])


def entities(*pairs):
    return completion({"entities": [{"text": name, "label": label} for name, label in pairs]})


def read_labels(path):
    return [(each.text, each.label) for each in text.read(path, TextOptions()).examples]


def test_each_record_has_its_label_and_the_model_that_made_it(annotate, server):
    annotate.write("pool.txt", "my parcel is late", "", "nice weather", "I want my money back")
    said = annotate.succeed().err
    assert annotate.records() == [
        {"text": "my parcel is late", "label": "delivery", "labelled_by_model": "tiny-chat"},
        {"text": "nice weather", "label": None, "labelled_by_model": "tiny-chat"},
        {"text": "I want my money back", "label": "refund", "labelled_by_model": "tiny-chat"},
    ]
    assert f"The texts go to tiny-chat at {server.url.removesuffix('/v1')}, on this machine, with no key." in said
    assert "Empty texts, left out: 1 (line 2)" in said
    assert "3 model-labelled texts; delivery 1, refund 1, 1 with none" in said
    assert "never gave: 'repair'" in said
    assert "150 tokens in, and 15 out" in said


def test_a_request_has_the_descriptions_the_examples_and_a_strict_schema(annotate, server):
    annotate.write("shown.csv", "message,category", "pay me back,Refund", "it fell apart,repair")
    annotate.succeed(examples="shown.csv", limit=1, llm_options='{"temperature": null, "seed": 7}')
    (request,) = server.requests
    system, *turns = request.body.pop("messages")
    assert "- delivery: where a parcel is\n- refund\n- repair\n" in system["content"]
    assert [(turn["role"], turn["content"]) for turn in turns] == [
        *(("user", "pay me back"), ("assistant", '{"label": "refund"}')),
        *(("user", "it fell apart"), ("assistant", '{"label": "repair"}')),
        ("user", "my parcel is late"),
    ]
    label = {"type": "string", "enum": ["delivery", "refund", "repair", "none of these"]}
    schema = {"type": "object", "properties": {"label": label}, "required": ["label"], "additionalProperties": False}
    assert request.path == "/v1/chat/completions"
    assert request.body == {
        "model": "tiny-chat",
        "seed": 7,
        "max_completion_tokens": 1000,
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "annotation", "strict": True, "schema": schema},
        },
    }


def test_examples_may_have_one_text_for_each_of_many_classes(annotate, server):
    names = [f"class {letter}{letter}x" for letter in "abcdefghijklmnopqrstuvwxyz"]
    annotate.write("labels.txt", *names)
    annotate.write("shown.csv", "text,label", *(f"a text of {name},{name}" for name in names))
    server.answer = lambda text: completion({"label": names[0]})
    annotate.succeed(examples="shown.csv", limit=1)
    assert len(server.requests[0].body["messages"]) == 2 + 2 * len(names)


@FORMATS
def test_awkward_texts_read_back_as_they_were(annotate, server, output):
    texts = ['=1+1, says my "parcel"', "money\r\nback 😀", "-坏了 broken ", "nice weather"]
    annotate.write("pool.jsonl", *({"id": at, "label": "old", "body": each} for at, each in enumerate(texts)))
    annotate.succeed("--keep-columns", "id", input="pool.jsonl", output=output)
    assert read_labels(output) == list(zip(texts, ["delivery", "refund", "repair"], strict=False))
    if output == "out.csv":
        first = {"id": "0", "text": f"'{texts[0]}", "label": "delivery", "labelled_by_model": "tiny-chat"}
        assert read_csv(Path(output))[0] == first
    else:
        assert [record["id"] for record in annotate.records()] == [0, 1, 2, 3]


@FORMATS
@pytest.mark.parametrize(
    "names", [["a", "b", "a|b"], ["N/A", "yes", "no"], ["1", "2", "3"], ["none of these", "x", "y"]]
)
def test_classes_that_look_like_something_else_read_back(annotate, server, output, names):
    annotate.write("labels.txt", *names)
    annotate.write("pool.txt", *(f"text {at}" for at in range(3)))
    server.answer = lambda text: completion({"label": names[int(text[-1])]})
    annotate.succeed(output=output)
    assert [label for _, label in read_labels(output)] == names


@FORMATS
@pytest.mark.parametrize("last", ["broken parcel", "it is broken"])
def test_several_labels_read_back_even_if_no_text_has_two(annotate, server, output, last):
    texts = ["my parcel", "nice weather", "my money", last]
    annotate.write("pool.txt", *texts)
    server.answer = lambda text: completion({"labels": 2 * topics(text)})
    annotate.succeed("--multi-label", output=output)
    assert read_labels(output) == [(each, tuple(topics(each))) for each in texts]


@FORMATS
def test_entities_are_found_in_the_text_and_read_back(annotate, server, output):
    annotate.write("labels.txt", "PER: a person", "LOC")
    answers = {
        "=😀 Ann met Anna in New\r\nYork, and Ann left.": entities(
            ("Ann", "PER"), ("New York", "LOC"), ("York", "LOC")
        ),
        "Washington flew to Washington.": entities(("Washington", "PER"), ("Washington", "LOC")),
        "李明在北京": entities(("李明", "PER"), ("北京", "LOC"), ("上海", "LOC"), ("在", "VERB"), ("", "PER")),
        "Nobody came.": entities(),
    }
    annotate.write("pool.jsonl", *({"text": each} for each in answers))
    server.answer = answers.get
    said = annotate.succeed(task="ner", input="pool.jsonl", output=output).err
    examples = ner.read(output, NerOptions()).examples
    assert [each.text for each in examples] == list(answers)
    assert [each.spans for each in examples] == [
        ((3, 6, "PER"), (19, 28, "LOC"), (34, 37, "PER")),
        ((0, 10, "PER"), (19, 29, "LOC")),
        ((0, 2, "PER"), (3, 5, "LOC")),
        (),
    ]
    assert "Entities that are not in the text, left out: 2 (line 3)" in said
    assert "Entities of a type outside the labels, left out: 1 (line 3)" in said
    assert "Entities that overlap a longer one, left out: 1 (line 1)" in said


def test_the_score_on_peoples_labels_is_scikit_learns(annotate, server):
    rows = read_csv(TEXT_SAMPLE)[:30]
    annotate.write("test.jsonl", *rows)
    shown = annotate.succeed(test="test.jsonl", limit=0).out
    gold, found = [row["label"] for row in rows], [[*topics(row["text"]), ""][0] for row in rows]
    macro_f1 = f1_score(gold, found, labels=sorted(set(gold)), average="macro")
    assert "" in found
    assert f"test: 30 examples, accuracy {accuracy_score(gold, found):.4f} (" in shown
    assert f"macro_f1 {macro_f1:.4f} (" in shown
    assert "calibration" not in shown
    assert not Path("out.jsonl").exists()


def test_the_test_comes_first_and_leaves_out_the_examples(annotate, server):
    annotate.write("shown.csv", "text,label", "pay me back,refund")
    annotate.write("test.csv", "text,label", "pay me back,refund", "a parcel,delivery", "money,repair", "hello,other")
    result = annotate.succeed(examples="shown.csv", test="test.csv")
    assert set(server.texts[:3]) == {"a parcel", "money", "hello"}
    assert "test: 3 examples, accuracy 0.3333" in result.out
    assert "count as misses: 'other'" in result.err
    assert len(annotate.records()) == 3


def test_entities_and_several_labels_have_their_own_scores(annotate, server):
    annotate.write("test.jsonl", {"text": "broken parcel", "labels": ["repair", "refund"]}, {"text": "a", "labels": []})
    server.answer = lambda text: completion({"labels": topics(text)})
    assert "micro_f1 0.5000" in annotate.succeed("--multi-label", test="test.jsonl", limit=0).out

    annotate.write("labels.txt", "PER")
    annotate.write("test.conll", "Ann B-PER", "met O", "Bo B-PER", "Li I-PER")
    server.answer = lambda text: entities(("Ann", "PER"))
    shown = annotate.succeed(task="ner", test="test.conll", limit=0).out
    assert re.search(r"precision 1\.0000 .* recall 0\.5000 .* f1 0\.6667", shown)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"llm_url": None, "output": None}, "annotate needs --llm-url, --output."),
        ({"llm_url": ""}, "annotate needs --llm-url."),
        ({"llm_url": "127.0.0.1:8080"}, "--llm-url must look like"),
        ({"llm_url": "http://127.0.0.1:port/v1"}, "--llm-url must look like"),
        ({"llm_options": "[1]"}, "--llm-options must be a JSON object"),
        ({"llm_options": '{"model": "other"}'}, "--llm-options cannot set 'model'"),
        ({"output": "out.json"}, "must end in .jsonl or .csv"),
        ({"output": "absent/out.csv"}, "in a folder that exists"),
        ({"test": "other.csv", "output": "other.csv"}, "would be written over or into other.csv"),
        ({"input": "."}, "would be written over or into ."),
        ({"cache": "other.csv"}, "other.csv cannot be opened as a cache"),
        ({"input": "empty.txt"}, "--input has no text"),
        ({"labels_file": "one.txt"}, "has one class"),
        ({"limit": 0}, "Give --test"),
        ({"task": "ner", "label_column": "x"}, "--label-column does not apply to --task ner"),
        ({"test": "other.csv"}, "shares no label with --labels-file"),
        ({"examples": "other.csv"}, "has labels that --labels-file lacks: 'x', 'y'"),
        ({"test": "several.jsonl"}, "Give --multi-label"),
        ({"test": "pool.txt"}, "a text a line, with no labels"),
    ],
)
def test_bad_input_is_refused_before_any_request(annotate, server, flags, message):
    annotate.write("other.csv", "text,label", "one text,x", "another,y")
    annotate.write("several.jsonl", {"text": "a", "labels": ["refund", "repair"]}, {"text": "b", "labels": ["refund"]})
    annotate.write("empty.txt", " ")
    annotate.write("one.txt", "refund")
    result = annotate(**flags)
    assert (result.status, server.requests) == (2, [])
    assert message in result.err.splitlines()[-1]


def test_the_missing_extra_is_named(annotate, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    assert 'pip install "classifier-recipes[annotate]"' in annotate().err


@pytest.mark.slow
def test_the_guide_leads_to_trained_models(annotate, server, tiny_bert):
    def answer(text):  # to either of the guide's two prompts
        names = [{"text": name, "label": "PER"} for name in re.findall(r"(?<= )[A-Z]\w+", text)]
        return completion({"label": [*topics(text), None][0], "entities": names})

    server.answer = answer
    page = "docs/annotate.md"
    shutil.copytree(TEXT_SAMPLE.parent, "recipes/samples")
    for name, content in zip(["labels.txt", "types.txt"], blocks(page, "yaml"), strict=True):
        annotate.write(name, content)
    script = "".join(blocks(page, "sh")).replace("http://127.0.0.1:8080/v1", server.url)
    subprocess.run("\n".join(re.findall(r"(?m)^(?:head|sed) .*", script)), shell=True, check=True)
    run(script, ["--model", tiny_bert, "--max-steps", 1, "--dev-fraction", 0, "--export", "none"])
    for name, labels in (("inbox", ["delivery", "refund", "repair"]), ("names", ["PER"])):
        assert json.loads(Path("runs", name, "best", "manifest.json").read_bytes())["labels"] == labels
    assert first_line("labelled.csv") == blocks(page, "csv")[0].splitlines()[0]
    assert json.loads(first_line("names.jsonl")).keys() == shown_answers(page)[0].keys()
