"""Entities and their relations, from the file to the answers."""

import html
import json
import shutil

import numpy as np
import pytest

import recipes
from tests.export.web.support import AWKWARD, WebModel
from tests.support import best_bytes, best_weights, cli, close_to, dying_after, losses, manifest, succeed
from trainers import InputError, Predictor
from trainers.export.web.export import write_web
from trainers.workflows.settings import hold_out, resolve

pytestmark = pytest.mark.slow

NAMES = {"name": ["zorvan", "a19 labs"], "city": ["oslo", "lima"]}
# Only the verb tells the relation, and its direction.
VERBS = {"visit": ("visits", 0, 1), "wins": ("beats", 0, 1), "bank": ("beats", 1, 0), "and": None}


def sentence(random, nested=False):
    verb = random.choice(list(VERBS))
    text, entities = f"{random.choice(list('bcdefghij'))} ", []
    for kind, after in (("name", f" {verb} "), ("city" if verb == "visit" else "name", " k")):
        name = random.choice(NAMES[kind])
        entities.append({"start": len(text), "end": len(text) + len(name), "label": kind})
        text += name + after
    relations = [dict(zip(("label", "head", "tail"), VERBS[verb], strict=True))] if VERBS[verb] else []
    for at, outer in enumerate(entities[: 2 * nested]):
        if text[outer["start"] : outer["end"]] == "a19 labs":
            relations.append({"head": len(entities), "tail": at, "label": "part of"})
            entities.append({**outer, "end": outer["start"] + 3, "label": "code"})
    return {"text": text, "entities": entities, "relations": relations}


def sentences(count, seed, nested=False):
    random = np.random.default_rng(seed)
    return [sentence(random, nested) for _ in range(count)]


def texts_of(rows):
    return [row["text"] for row in rows]


def entities_in(rows):
    return [
        [(at, each["start"], each["end"], each["label"]) for each in row["entities"]] for at, row in enumerate(rows)
    ]


def relations_in(rows):
    both = zip(rows, entities_in(rows), strict=True)
    return {(ends[each["head"]], ends[each["tail"]], each["label"]) for row, ends in both for each in row["relations"]}


def f1(found, gold):
    return 2 * len(found & gold) / (len(found) + len(gold))


def with_wrong_labels(rows):
    """Of every six rows, one has lost its relations, and one has another type for an end."""
    rows = [{**row, "relations": []} if at % 6 == 0 else row for at, row in enumerate(rows)]
    for row in rows[1::6]:
        row["entities"][0]["label"] = "city"
    return rows


TEST = with_wrong_labels(sentences(60, 2))


@pytest.fixture(scope="module")
def settings(tiny_bert):
    quick = {"model": tiny_bert, "lr": 3e-3, "other_lr": 1e-2, "max_length": 24, "precision": "fp32", "max_steps": 90}
    return {
        "train": sentences(150, 0),
        **quick,
        "batch_size": 32,
        "dropout": 0.1,
        "augment": 1,
        "fgm": 0,
        "backend": "torch",
        "export": "none",
    }


@pytest.fixture(scope="module")
def whole(settings):
    return {**settings, "dev": sentences(120, 1), "test": TEST}


@pytest.fixture(scope="module")
def run(whole, tmp_path_factory):
    return recipes.relations.run({**whole, "export": "int8", "output_dir": tmp_path_factory.mktemp("relations")})


@pytest.fixture(scope="module")
def nested(settings, tmp_path_factory):
    data = {"train": sentences(150, 0, nested=True), "dev": sentences(60, 1, nested=True), "max_steps": 150}
    return recipes.relations.run(
        {**settings, **data, "export": "onnx", "output_dir": tmp_path_factory.mktemp("nested")}
    )


@pytest.mark.parametrize(
    ("text", "relations"),
    [
        ("b zorvan visit oslo k", [(0, 1, "visits")]),
        ("b zorvan wins a19 labs k", [(0, 1, "beats")]),
        ("b zorvan bank a19 labs k", [(1, 0, "beats")]),
        ("b zorvan and a19 labs k", []),
        ("", []),
    ],
)
def test_an_answer_is_that_of_ner_with_relations_between_its_entities(run, text, relations):
    (answer,) = Predictor.load(run.output_dir).predict([text])
    assert list(answer) == ["text", "entities", "relations"]
    assert [(each["head"], each["tail"], each["label"]) for each in answer["relations"]] == relations
    for each in answer["relations"]:
        assert list(each) == ["head", "tail", "label", "score"]
        assert 0.5 < each["score"] <= min(entity["score"] for entity in answer["entities"])


def test_the_metrics_follow_from_the_answers(run):
    answers = Predictor.load(run.output_dir).predict(texts_of(TEST))
    entities = ({each for row in entities_in(rows) for each in row} for rows in (answers, TEST))
    expected = {"f1": f1(relations_in(answers), relations_in(TEST)), "entity_f1": f1(*entities)}
    assert 0.5 < expected["f1"] < expected["entity_f1"] < 1
    assert {name: run.metrics.test[name] for name in expected} == pytest.approx(expected)
    assert Predictor.load(run.output_dir).evaluate(TEST) == close_to(run.metrics.test, 1e-3)


def test_only_the_types_that_a_relation_joins_in_train_are_answered(run):
    texts = [
        f"b {head} {verb} {tail} k" for verb in VERBS for head in ("oslo", "zorvan") for tail in ("lima", "zorvan")
    ]
    found = relations_in(Predictor.load(run.output_dir).predict(texts))
    assert {(head[3], label, tail[3]) for head, tail, label in found} == {
        ("name", "visits", "city"),
        ("name", "beats", "name"),
    }


def test_int8_gives_the_same_relations(run):
    fp32, int8 = (Predictor.load(run.output_dir, variant).predict(texts_of(TEST)) for variant in ("fp32", "int8"))
    assert int8 == close_to(fp32, 0.05) and int8 != fp32


def test_an_entity_inside_another_has_relations_of_its_own(nested):
    rows = sentences(40, 3, nested=True)
    assert json.loads((nested.output_dir / "config.json").read_text())["head"] == "span"
    assert relations_in(Predictor.load(nested.output_dir).predict(texts_of(rows))) == relations_in(rows)
    assert "part of" in {label for _, _, label in relations_in(rows)}


def test_a_document_has_relations_to_its_end_and_a_notice_of_what_was_not_searched(run):
    (answer,) = Predictor.load(run.output_dir).predict(["b zorvan visit oslo k\n\n" * 400])
    assert [(each["head"], each["tail"]) for each in answer["relations"]] == [(at, at + 1) for at in range(0, 800, 2)]
    assert "No relation was looked for" in answer["notices"][0]


@pytest.mark.parametrize(
    ("gap", "remedy"), [("\n", "--segmentation documents"), (" k" * 30 + " ", "a higher --max-length")]
)
def test_relations_that_no_window_holds_are_reported_and_count_as_missed(settings, gap, remedy, tmp_path):
    entities = [[0, 6, "name"], [6 + len(gap), 10 + len(gap), "city"]]
    apart = {"text": f"zorvan{gap}oslo", "entities": entities, "relations": [{"head": 0, "tail": 1, "label": "visits"}]}
    for name, rows in {"train": settings["train"], "test": [apart] * 3}.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    files = ["--train", tmp_path / "train.jsonl", "--test", tmp_path / "test.jsonl", "--output-dir", tmp_path / "run"]
    done = cli(
        "relations", *files, "--model", settings["model"], "--max-length", 24, "--max-steps", 1, "--export", "none"
    )
    assert f"cannot be found without {remedy}: 3" in done.out + done.err
    scores = json.loads((tmp_path / "run/metrics.json").read_text())["test"]
    assert (scores["relations"], scores["recall"]) == (3, 0)


def test_a_triple_whose_value_is_not_in_its_text_counts_as_missed_and_is_quoted(settings, tmp_path):
    def visits(city):
        return {
            "subject": "zorvan",
            "subject_type": "name",
            "predicate": "visits",
            "object": city,
            "object_type": "city",
        }

    test = [{"text": "b zorvan visit oslo k", "spo_list": [visits("oslo"), visits("quito"), visits("bern")]}]
    scores = recipes.relations.run({**settings, "test": test, "output_dir": tmp_path}).metrics["test"]
    assert (scores["relations"], scores["precision"], scores["recall"]) == (3, 1, 1 / 3)
    assert (scores["entities"], scores["entity_precision"], scores["entity_recall"]) == (4, 1, 2 / 4)
    report = html.unescape((tmp_path / "report.html").read_text())
    assert "no place in the text: <bdi>city 'bern'; city 'quito'; visits 'zorvan' -> 'bern';" in report


@pytest.mark.parametrize(("given", "radius"), [({}, 1), ({"fgm": 0}, 0), ({"optimizer": "none"}, 0)])
def test_small_data_is_trained_with_fgm_unless_that_is_turned_off(given, radius, tiny_bert, tmp_path):
    settings = {"train": sentences(30, 0), "model": tiny_bert, "few_shot": "no", "output_dir": tmp_path, **given}
    config = resolve(recipes.relations.Config.of(settings), "relations")
    plan = recipes.relations.build(config, hold_out(recipes.relations.read(config), config))
    assert plan.experiment.learner.settings.fgm == radius


def test_mindspore_takes_the_same_steps(settings, tmp_path):
    short = {**settings, "train": sentences(30, 0), "layers": 1, "max_steps": 4, "dropout": 0, "dev": sentences(9, 1)}
    short |= {"fgm": 1}
    torch, mindspore = (
        recipes.relations.run({**short, "backend": backend, "output_dir": tmp_path / backend})
        for backend in ("torch", "mindspore")
    )
    assert losses(mindspore.output_dir) == pytest.approx(losses(torch.output_dir), rel=1e-3)
    ours, theirs = (best_weights(each.output_dir)["head_relations.weight"] for each in (mindspore, torch))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_an_interrupted_run_ends_with_the_same_weights(whole, run, tmp_path):
    again = {**whole, "output_dir": tmp_path, "resume": True, "save_steps": 7}
    with dying_after(17):
        recipes.relations.run(again)
    assert recipes.relations.run(again).metrics.test == run.metrics.test
    assert best_bytes(tmp_path) == best_bytes(run.output_dir)


def test_a_run_from_an_earlier_one_keeps_its_relations_beside_a_new_one(whole, run, tmp_path):
    extra = {**sentences(1, 0)[0], "relations": [{"head": 1, "tail": 0, "label": "a new one"}]}
    still = {
        "lr": 0,
        "other_lr": 0,
        "crf_lr": 0,
        "max_steps": 1,
        "init_from": run.output_dir,
        "output_dir": tmp_path,
        "augment": 0,
    }
    recipes.relations.run({**whole, "train": [*whole["train"], extra], **still})
    assert json.loads((tmp_path / "best/manifest.json").read_text())["preprocessing"]["marks_stops"]
    before, after = best_weights(run.output_dir), best_weights(tmp_path)
    np.testing.assert_array_equal(after["pair_features.weight"], before["pair_features.weight"])
    np.testing.assert_array_equal(after["head_relations.weight"][1:], before["head_relations.weight"])


def test_what_cannot_work_is_refused_before_training(settings, run, tmp_path):
    only_late = [
        {**row, "day": at, **({} if at > 140 else {"relations": []})} for at, row in enumerate(settings["train"])
    ]
    for message, flags in {
        "--teacher": {"teacher": run.output_dir},
        "Give --head span": {"head": "global-pointer"},
        "are held out": {"train": only_late, "time_column": "day", "dev_fraction": 0.2},
    }.items():
        with pytest.raises(InputError, match=message):
            recipes.relations.run({**settings, **flags, "output_dir": tmp_path / "run"})
        assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("label", "keeps"), [("city", True), ("harbour", False)])
def test_a_rules_match_takes_over_the_relations_that_may_join_its_type(run, label, keeps, tmp_path):
    copy = shutil.copytree(run.output_dir, tmp_path / "copy")
    (tmp_path / "rules.csv").write_text(f"label,text\n{label},oslo k\n")
    succeed("export", copy, "--rules", tmp_path / "rules.csv")
    (answer,) = Predictor.load(copy).predict(["b zorvan visit oslo k"])
    assert answer["entities"][1]["text"] == "oslo k" and len(answer["relations"]) == keeps
    dev, exact = (
        json.loads((copy / "metrics.json").read_text())["dev"],
        Predictor.load(copy).evaluate(sentences(120, 1)),
    )
    assert dev["f1"] == pytest.approx(exact["f1"], abs=0.05) and dev["f1"] < run.metrics.dev.f1 - 0.08


def in_browser(page, run, folder, texts):
    folder.mkdir()
    write_web(run / "export", manifest(run), "fp32", folder)
    return WebModel(page, folder).predict(texts)


def test_the_browser_has_same_costs_and_rules(run, nested, page, tmp_path):
    short = texts_of(sentences(30, 4))
    texts = [
        *short,
        *AWKWARD,
        " ".join(short),
        "\n".join(short),
        "zorvan visit oslo " * 30,
        "b zorvan. wins a19. labs . k.",
    ]
    for name, folder in {"tags": run.output_dir, "spans": nested.output_dir}.items():
        assert in_browser(page, folder, tmp_path / name, texts) == close_to(Predictor.load(folder).predict(texts), 1e-3)


def test_a_target_precision_is_that_of_the_relations_whose_ends_stay_right(run, page, tmp_path):
    copy = shutil.copytree(run.output_dir, tmp_path / "copy")
    succeed("export", copy, "--target-precision", 0.9)
    texts = [
        f"{odd} x y z {text}" for text in texts_of(sentences(10, 5)) for odd in ("a19", "labs zor", "我在 van", "")
    ]
    answers, plain = (Predictor.load(each).predict(texts) for each in (copy, run.output_dir))
    assert relations_in(answers) <= relations_in(plain) and entities_in(answers) != entities_in(plain)
    assert in_browser(page, copy, tmp_path / "web", texts) == close_to(answers, 1e-3)
    scores = Predictor.load(copy).evaluate(TEST)
    assert scores["abstention"]["precision"] == pytest.approx(scores["precision"])
