"""Text and NER bundles against `Predictor`."""

import csv
import json

import pytest

from benchmarks.common import TINY_BERT
from tests.export.web.support import AWKWARD, WebModel, train
from tests.support import cli, close_to, manifest
from trainers import Predictor
from trainers.config.reading import NerOptions
from trainers.data import ner
from trainers.export.web.export import write_web

pytestmark = pytest.mark.slow
# Short windows, so that real sentences have seams. The gate has its own tests.
QUICKLY = ["--model", TINY_BERT, "--lr", 1e-3, "--other-lr", 1e-2, "--batch-size", 16, "--max-length", 32]
QUICKLY += ["--dev-fraction", 0.02, "--max-metric-drop", 1, "--max-disagreement", 1, "--export", "web"]
# A last bit of a float can tip an activation into the next of int8's 256 steps, and that can tip a near tie.
TOLERANCE = {"fp32": 1e-4, "int8": 0.02}
TIPPED_FRACTION = {"fp32": 0, "int8": 0.01}


def sentences(path):
    return ner.read(path, NerOptions()).examples


def choice(answer):
    return answer.get("label") or [{**entity, "score": None} for entity in answer["entities"]]


def disputed_scores(*answers):
    """Of two answers that exclude each other and nearly tie, neither can be much likelier than a half."""
    if "label" in answers[0]:
        return [answer["score"] for answer in answers]
    entities = (entity for answer in answers for entity in answer["entities"])
    return [each["score"] for each in entities if any({**each, "score": None} not in choice(one) for one in answers)]


def assert_pythons_answers(page, run, inputs):
    """In int8 as it was exported, and in fp32 as where int8 fails its gate. Returns the answers."""
    (run / "fp32").mkdir()
    write_web(run / "export", manifest(run), "fp32", run / "fp32")
    for variant, folder in (("int8", run / "export" / "web"), ("fp32", run / "fp32")):
        model, expected = WebModel(page, folder), Predictor.load(run, variant).predict(inputs)
        assert page.evaluate("model.variant") == variant
        tipped = []
        for value, ours, theirs in zip(inputs, model.predict(inputs), expected, strict=True):
            if choice(ours) == choice(theirs):
                assert ours == close_to(theirs, TOLERANCE[variant]), (variant, value)
            else:
                assert all(score < 0.5 + TOLERANCE[variant] for score in disputed_scores(ours, theirs)), (ours, theirs)
                tipped.append((ours, theirs))
        assert len(tipped) <= TIPPED_FRACTION[variant] * len(inputs), (variant, tipped)
    return expected


@pytest.mark.parametrize(
    ("source", "unseen", "units"),
    [
        ("broad_twitter/btc.train", "broad_twitter/btc.test", "words"),
        ("resume_zh/dev.char.bmes", "resume_zh/test.char.bmes", "characters"),
    ],
    ids=["English", "Chinese"],
)
def test_it_finds_pythons_entities_in_200_real_sentences(page, real_data, tmp_path, source, unseen, units):
    run = train("ner", tmp_path, "--train", real_data / source, *QUICKLY, "--max-steps", 50)
    assert manifest(run)["preprocessing"]["units"] == units
    texts = [each.text for each in sentences(real_data / unseen)[:200]]
    decorated = [f"😀 Zoë 𝒜 {text} é\u0301" for text in texts[:20]]
    answers = assert_pythons_answers(page, run, [*texts, *decorated, *AWKWARD, " ".join(texts[:30])])
    entities = [entity for answer in answers[:200] for entity in answer["entities"]]
    assert len(entities) > 100
    assert len({entity["label"] for entity in entities}) > 1
    assert sum(len(answer["entities"]) for answer in answers[200:220]) > 10


def test_it_gives_pythons_labels_to_200_real_sentences_in_each_language(page, real_data, tmp_path):
    with (real_data / "banking77" / "test.csv").open(encoding="utf-8", newline="") as file:
        english = [{"text": row["text"], "label": row["category"]} for row in csv.DictReader(file)][:400]
    resumes = (each for each in sentences(real_data / "resume_zh" / "test.char.bmes") if each.spans)
    chinese = [{"text": each.text, "label": each.spans[0].label} for each in resumes][:400]
    (tmp_path / "train.json").write_text(json.dumps(english[::2] + chinese[::2]))
    run = train("text", tmp_path / "run", "--train", tmp_path / "train.json", *QUICKLY, "--max-steps", 40)
    answers = assert_pythons_answers(page, run, [*(row["text"] for row in english[1::2] + chinese[1::2]), *AWKWARD])
    assert len({answer["label"] for answer in answers[:200]}) > 4
    assert len({answer["label"] for answer in answers[200:400]}) > 1


def test_pairs_are_taken_in_every_form_and_other_inputs_are_refused(page, tiny_bert, tmp_path):
    words = ["oslo", "lima", "bank", "visit the labs"]
    rows = [{"First Part": a, "second": b, "label": a} for a in words for b in words]
    (tmp_path / "train.json").write_text(json.dumps(rows))
    flags = ["--train", tmp_path / "train.json", "--text-column", "First Part", "--pair-column", "second"]
    flags += ["--model", tiny_bert, "--lr", 1e-2, "--max-steps", 15, "--max-length", 16, "--dev-fraction", 0]
    run = train("text", tmp_path / "run", *flags)
    assert cli("export", run, "--formats", "web", "--max-disagreement", 1).status == 0
    model, predictor = WebModel(page, run / "export" / "web"), Predictor.load(run, "int8")

    inputs = [["oslo", "lima"], {"first_part": "lima", "SECOND": "oslo"}, {"text": "bank", "pair": ""}, AWKWARD[2:4]]
    expected = [predictor.predict([each])[0] for each in inputs]
    assert model.each(inputs) == close_to(expected, TOLERANCE["int8"])
    assert len({answer["label"] for answer in expected}) > 2
    assert model.predict(inputs[1]) == close_to(expected[1:2], TOLERANCE["int8"])
    assert model.predict([]) == []
    alone, *malformed = model.each(["oslo", 3, None, ["a", "b", "c"], ["a", 1], {"other": "a"}])
    assert "has no second text" in alone
    assert all("must be a string" in message for message in malformed)
