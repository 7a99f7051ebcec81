"""One model for a request's intent and its slots, from the file to the answers."""

import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

import recipes
from tests.labelled import read_csv
from tests.support import best_bytes, best_weights, cli, close_to, dying_after, losses, manifest, succeed
from trainers import InputError, Predictor
from trainers.runs.saved_model import SavedModel

pytestmark = pytest.mark.slow

VERBS = {"go": "visit", "pay": "bank", "play": "wins"}
SLOTS = {"city": ["oslo", "lima"], "name": ["zorvan", "a19 labs"]}
CHINESE = {"上海": "book", "广州": "book", "深圳": "ask"}


def requests(count, seed, verbs=VERBS, slots=SLOTS):
    """A verb tells the intent, and a request has up to two slots."""
    random, rows = np.random.default_rng(seed), []
    for at in range(count):
        intent = list(verbs)[at % len(verbs)]
        text, spans = f"{random.choice(list('bcdefghij'))} {verbs[intent]}", []
        for slot in random.choice(list(slots), random.integers(3)).tolist():
            text += f" {random.choice(['the', 'and', 'in', 'to', 'for'])} "
            value = random.choice(slots[slot])
            spans.append([len(text), len(text) + len(value), slot])
            text += value
        rows.append({"text": f"{text} {random.choice(list('klmnopqrs'))}", "intent": intent, "slots": spans})
    return rows


def texts_of(rows):
    return [{"text": row["text"]} for row in rows]


def slots_in(answer):
    return [[each["start"], each["end"], each["label"]] for each in answer["entities"]]


def with_wrong_labels(rows):
    """Of every ten rows, one has another intent, one has lost its slots, and one has both faults."""
    wrong = {0: {"intent": "pay"}, 1: {"slots": []}, 2: {"intent": "go", "slots": [[0, 1, "name"]]}}
    return [row | wrong.get(at % 10, {}) for at, row in enumerate(rows)]


TEST = with_wrong_labels(requests(60, 2))


@pytest.fixture(scope="module")
def settings(tiny_bert):
    quick = {"model": tiny_bert, "lr": 3e-3, "other_lr": 2e-2, "max_length": 24, "precision": "fp32", "max_steps": 50}
    return {"train": requests(150, 0), **quick, "backend": "torch", "export": "none"}


@pytest.fixture(scope="module")
def whole(settings):
    return {**settings, "dev": requests(120, 1), "test": TEST}


@pytest.fixture(scope="module")
def run(whole, tmp_path_factory):
    return recipes.intents.run({**whole, "export": "int8", "output_dir": tmp_path_factory.mktemp("intents")})


def test_an_answer_is_the_text_recipes_with_the_entities_beside_it(run):
    answer = json.loads(cli("predict", run.output_dir, "--text", "b visit to oslo for a19 labs k").out)
    assert list(answer) == ["text", "label", "score", "scores", "entities"]
    assert (answer["label"], list(answer["scores"]), answer["score"]) == ("go", list(VERBS), answer["scores"]["go"])
    assert [(each["text"], each["label"]) for each in answer["entities"]] == [("oslo", "city"), ("a19 labs", "name")]


def test_the_metrics_follow_from_the_answers(run):
    answers = Predictor.load(run.output_dir).predict([row["text"] for row in TEST])
    gold, found = [row["intent"] for row in TEST], [answer["label"] for answer in answers]
    gold_slots, found_slots = (
        {(at, *slot) for at, slots in enumerate(side) for slot in slots}
        for side in ([row["slots"] for row in TEST], map(slots_in, answers))
    )
    is_right = [
        (row["intent"], row["slots"]) == (each["label"], slots_in(each))
        for row, each in zip(TEST, answers, strict=True)
    ]
    expected = {
        "accuracy": accuracy_score(gold, found),
        "macro_f1": f1_score(gold, found, average="macro"),
        "f1": 2 * len(gold_slots & found_slots) / (len(gold_slots) + len(found_slots)),
        "sentence_accuracy": np.mean(is_right),
    }
    assert len(set(expected.values())) == 4 and max(expected.values()) < 1
    assert {name: run.metrics.test[name] for name in expected} == pytest.approx(expected)
    assert Predictor.load(run.output_dir).evaluate(TEST) == close_to(run.metrics.test, 1e-3)
    assert run.metrics.dev.sentence_accuracy > 0.95


def test_int8_gives_the_same_intents_and_slots(run):
    texts = [row["text"] for row in TEST]
    fp32, int8 = (Predictor.load(run.output_dir, variant).predict(texts) for variant in ("fp32", "int8"))
    assert int8 == close_to(fp32, 0.05) and int8 != fp32
    assert manifest(run.output_dir)["variants"]["int8"]["fp32_score"] > 0.95


def test_an_empty_text_has_an_intent_and_a_long_one_has_slots_to_its_end(run):
    text = "b visit to oslo k " * 40
    empty, blank, long = Predictor.load(run.output_dir).predict(["", " \n", text])
    for answer in (empty, blank):
        assert answer["entities"] == [] and sum(answer["scores"].values()) == pytest.approx(1)
    assert long["label"] == "go"
    cities = [each["start"] for each in long["entities"] if each["text"] == "oslo"]
    assert set(cities) <= set(range(11, len(text), 18)) and len(cities) > 30 and cities[-1] > 0.9 * len(text)


def test_empty_and_long_texts_are_trained_on(settings, tmp_path):
    odd = [{"text": "b visit to oslo k " * 9, "intent": "go", "slots": [[155, 159, "city"]]}]
    odd += [{"text": "\u200b", "intent": "go", "slots": []}]
    rows = {"train": [*requests(9, 0), *odd], "dev_fraction": 0, "max_steps": 2, "export": "int8"}
    assert recipes.intents.run({**settings, **rows, "output_dir": tmp_path}).metrics.train.examples == 11
    assert np.isfinite(losses(tmp_path)).all()


def test_mindspore_takes_the_same_steps(settings, tmp_path):
    short = {**settings, "train": requests(30, 0), "layers": 1, "max_steps": 4, "dropout": 0}
    torch, mindspore = (
        recipes.intents.run({**short, "backend": backend, "output_dir": tmp_path / backend})
        for backend in ("torch", "mindspore")
    )
    assert losses(mindspore.output_dir) == pytest.approx(losses(torch.output_dir), rel=1e-3)
    assert mindspore.metrics.dev == close_to(torch.metrics.dev, 1e-2)


def test_an_interrupted_run_ends_with_the_same_weights(whole, run, tmp_path):
    again = {**whole, "output_dir": tmp_path, "resume": True, "save_steps": 7}
    with dying_after(17):
        recipes.intents.run(again)
    assert recipes.intents.run(again).metrics.test == run.metrics.test
    assert best_bytes(tmp_path) == best_bytes(run.output_dir)


def test_it_abstains_from_whole_answers(run, tmp_path):
    copy = shutil.copytree(run.output_dir, tmp_path / "copy")
    succeed("export", copy, "--target-precision", 0.9)
    texts = [*(row["text"] for row in requests(30, 5)), "visit bank wins", "x y z a19 zor 我在"]
    answers, plain = (Predictor.load(each).predict(texts) for each in (copy, run.output_dir))
    assert np.mean([answer["abstain"] for answer in answers[:-2]]) < 0.3
    assert [answer["abstain"] for answer in answers[-2:]] == [True, True]
    assert list(map(slots_in, answers)) == list(map(slots_in, plain))


def test_folds_doubt_a_wrong_intent_and_a_wrong_slot(settings, tmp_path):
    rows = requests(120, 0)
    rows[4] = {"text": "b visit to oslo k", "intent": "pay", "slots": [[11, 15, "city"]]}
    rows[9] = {"text": "c wins in lima m", "intent": "play", "slots": [[10, 14, "name"]]}
    result = recipes.intents.run({**settings, "train": rows, "folds": 2, "output_dir": tmp_path})
    assert (result.metrics.cv.examples, result.metrics.cv.overlap) == (120, 0)
    first = {(each["line"], each["label"], each["suggested"]) for each in read_csv(tmp_path / "suspects.csv")[:2]}
    assert first == {("5", "pay", "go"), ("10", "name", "city")}


UNMOVED = {"optimizer": "none", "max_steps": 1, "model": None, "max_length": None}


def test_a_new_intent_and_a_new_slot_join_those_of_an_earlier_run(settings, run, tmp_path):
    grown = {"verbs": {"ask": "my", **VERBS}, "slots": {"amount": ["7"], **SLOTS}}
    start = {**settings, "train": requests(120, 3, **grown), "init_from": run.output_dir}
    recipes.intents.run({**start, **UNMOVED, "output_dir": tmp_path / "unmoved"})
    old, new = best_weights(run.output_dir), best_weights(tmp_path / "unmoved")
    tags = [0, 3, 4, 5, 6]  # O, and then B and I of each slot after the new one
    np.testing.assert_array_equal(new["head.weight"][1:], old["head.weight"])
    np.testing.assert_array_equal(new["head_slots.weight"][tags], old["head_slots.weight"])
    np.testing.assert_array_equal(new["crf.transitions"][np.ix_(tags, tags)], old["crf.transitions"])

    trained = recipes.intents.run({**start, "test": requests(60, 4, **grown), "output_dir": tmp_path / "trained"})
    assert trained.metrics.test.sentence_accuracy > 0.9


def test_an_earlier_runs_slot_is_not_lost_in_silence(settings, run, tmp_path):
    fewer = {**settings, "train": requests(30, 3, slots={"city": SLOTS["city"]}), "init_from": run.output_dir}
    with pytest.raises(InputError, match="would lose them: 'name'"):
        recipes.intents.run({**fewer, "output_dir": tmp_path})


@pytest.mark.parametrize(("recipe", "head"), [("ner", "head_slots"), ("text", "head")])
def test_it_starts_from_a_run_that_knows_only_its_slots_or_its_intents(settings, tmp_path, recipe, head):
    key, own = {"ner": ("spans", "slots"), "text": ("label", "intent")}[recipe]
    rows = [{"text": row["text"], key: row[own]} for row in requests(90, 6)]
    getattr(recipes, recipe).run({**settings, "train": rows, "max_steps": 3, "output_dir": tmp_path / "earlier"})
    recipes.intents.run({**settings, **UNMOVED, "init_from": tmp_path / "earlier", "output_dir": tmp_path / "new"})
    old, new = best_weights(tmp_path / "earlier"), best_weights(tmp_path / "new")
    np.testing.assert_equal({name: new[name.replace("head.", f"{head}.")] for name in old}, old)


def test_a_slot_is_not_lost_because_an_intent_has_its_name(settings, run, tmp_path):
    rows = requests(30, 3, verbs={**VERBS, "name": "my"}, slots={"city": SLOTS["city"]})
    with pytest.raises(InputError, match="would lose them: 'name'"):
        recipes.intents.run({**settings, "train": rows, "init_from": run.output_dir, "output_dir": tmp_path})


def test_ner_with_partial_labels_keeps_the_slots_of_a_run_of_intents(settings, run, tmp_path):
    rows = [{"text": row["text"], "spans": row["slots"]} for row in requests(90, 3, slots={"amount": ["7"]})]
    start = {"init_from": run.output_dir, "partial": True, "export": "onnx", "max_steps": 5}
    recipes.ner.run({**settings, **start, "train": rows, "output_dir": tmp_path})
    assert slots_in(Predictor.load(tmp_path).predict(["b visit to oslo k"])[0]) == [[11, 15, "city"]]


def test_the_intents_head_pools_as_that_of_an_earlier_text_run(settings, tmp_path):
    rows = [{"text": row["text"], "label": row["intent"]} for row in requests(90, 6)]
    recipes.text.run({**settings, "train": rows, "pool": "max", "max_steps": 1, "output_dir": tmp_path / "text"})
    recipes.intents.run({**settings, **UNMOVED, "init_from": tmp_path / "text", "output_dir": tmp_path / "new"})
    assert SavedModel.load(tmp_path / "new" / "best").architecture.head.pool == "max"


def test_the_summary_counts_intents_and_slots_apart_and_warns_of_a_model_for_another_language(tiny_bert, tmp_path):
    rows = [{"text": f"订{city}的票", "intent": kind, "slots": {"city": city}} for city, kind in CHINESE.items()]
    (path := tmp_path / "train.json").write_text(json.dumps(rows))
    said = cli("intents", "--train", path, "--model", tiny_bert, "--dry-run")
    assert "2 labels: book 2, ask 1\n  1 entity type: city 3\n" in said.out
    assert "Give a --model for this language" in said.err


def test_a_student_learns_both_from_unlabelled_requests(settings, run, tmp_path):
    few = [
        {"text": "b to oslo k", "intent": "go", "slots": [[5, 9, "city"]]},
        {"text": "c in zorvan l", "intent": "pay", "slots": [[5, 11, "name"]]},
        {"text": "d m", "intent": "play", "slots": []},
    ]
    small = {**settings, "train": few, "test": requests(60, 8), "dev_fraction": 0, "layers": 1}
    taught = {"teacher": run.output_dir, "unlabelled": texts_of(requests(120, 7)), "augment": 0, "max_steps": 80}
    alone = recipes.intents.run({**small, "output_dir": tmp_path / "alone"})
    student = recipes.intents.run({**small, **taught, "export": "onnx", "output_dir": tmp_path / "student"})
    assert alone.metrics.test.sentence_accuracy < 0.5 and student.metrics.test.sentence_accuracy > 0.9
    assert json.loads((tmp_path / "student" / "review.json").read_bytes())["teacher"]["agreement"] > 0.9


def test_a_student_learns_the_intent_and_the_slot_that_its_teacher_lacks(settings, run, tmp_path):
    grown = {"verbs": {"ask": "my", **VERBS}, "slots": {"amount": ["7"], **SLOTS}}
    data = {"train": requests(60, 3, **grown), "test": requests(60, 4, **grown), "dev_fraction": 0, "max_steps": 80}
    taught = {"teacher": run.output_dir, "unlabelled": texts_of(requests(90, 7, grown["verbs"])), "augment": 1}
    test = recipes.intents.run({**settings, **data, **taught, "output_dir": tmp_path}).metrics.test
    assert min(test.per_class["ask"]["f1"], test.per_type["amount"]["f1"], test.sentence_accuracy) > 0.85
