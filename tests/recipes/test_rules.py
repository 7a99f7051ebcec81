"""--rules from end to end: in training, in export, and as the only supervision."""

import json
import shutil
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.export.web.support import WebModel
from tests.kinds import INPUTS
from tests.labelled import write_csv
from tests.support import NER_SAMPLE, best_bytes, cli, close_to, manifest, running_server, snapshot, succeed
from tests.test_docs import blocks, commands, shown_answers
from trainers import Predictor
from trainers.config.reading import NerOptions
from trainers.data import ner
from trainers.engine.distillation import Teacher
from trainers.report.cautions import cautions

pytestmark = pytest.mark.slow

TEXT = "😀 Anna Berg sent ORD-1234 to 北京 on Friday."
MATCHES = [(2, 11, "ORG"), (17, 25, "ORDER"), (29, 31, "LOC"), (35, 41, "DAY")]
SAMPLE = ner.read(NER_SAMPLE, NerOptions()).examples


def rules_file(path, names, **patterns):
    rows = [{"label": label, "text": name, "pattern": ""} for name, label in names.items()]
    write_csv(path, rows + [{"label": label, "text": "", "pattern": each} for label, each in patterns.items()])
    return path


def read(path):
    return json.loads(path.read_bytes())


def spans(answer):
    return {(each["start"], each["end"], each["label"]) for each in answer["entities"]}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    rules_file(
        folder / "rules.csv", {"Anna Berg": "org", "北京": "LOC", "Kenya": "LOC", "Friday": "DAY"}, ORDER=r"ORD-\d+"
    )
    records = [{"text": each.text, "entities": [span._asdict() for span in each.spans]} for each in SAMPLE]
    test = [*records[:30], {"text": "Where is ORD-7?", "entities": [{"start": 9, "end": 14, "label": "ORDER"}]}]
    for name, part in {"test": test, "train": records[30:90], "pool": records[90:]}.items():
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, part)))
    return folder


@pytest.fixture(scope="module")
def command(files, tiny_bert):
    model = ["--model", tiny_bert, "--backend", "torch", "--max-steps", 12, "--lr", 3e-3, "--other-lr", 2e-2]
    return ["ner", *model, "--batch-size", 8, "--test", files / "test.jsonl"]


@pytest.fixture(scope="module")
def with_folds(command, files):
    return [*command, "--train", files / "train.jsonl", "--folds", 2]


@pytest.fixture(scope="module")
def plain(with_folds, files):
    succeed(*with_folds, "--output-dir", files / "plain")
    return files / "plain"


@pytest.fixture(scope="module")
def ruled(with_folds, files):
    formats = ["--export", "web", "server", "--max-disagreement", 1, "--max-metric-drop", 1]
    succeed(*with_folds, "--rules", files / "rules.csv", *formats, "--output-dir", files / "ruled")
    return files / "ruled"


def test_rules_change_nothing_that_is_learnt_and_no_teachers_answer(plain, ruled):
    assert snapshot(ruled / "best") == snapshot(plain / "best")
    assert (ruled / "suspects.csv").read_bytes() == (plain / "suspects.csv").read_bytes()
    teachers = [Teacher.open(run) for run in (plain, ruled)]
    assert teachers[0].task.targets == teachers[1].task.targets


def test_they_hold_alike_in_predict_the_server_folder_and_the_browser(ruled, page):
    texts, predictor = [TEXT, *INPUTS["ner"]], Predictor.load(ruled)
    answers = predictor.predict(texts)
    assert [
        (each["start"], each["end"], each["label"]) for each in answers[0]["entities"] if each["score"] == 1
    ] == MATCHES
    assert predictor.labels == ["LOC", "ORG", "PER", "DAY", "ORDER"]
    assert json.loads(cli("predict", ruled, "--text", TEXT).out) == close_to(answers[0], 1e-5)
    with running_server(ruled / "export" / "server" / "serve.py") as server:
        body = json.dumps({"inputs": texts}).encode()
        with build_opener(ProxyHandler({})).open(f"{server.address}/predict", body) as response:
            assert json.load(response)["answers"] == close_to(answers, 1e-5)
    in_variant = Predictor.load(ruled, manifest(ruled)["bundles"]["web"]["variant"]).predict(TEXT)
    assert WebModel(page, ruled / "export" / "web").predict([TEXT]) == close_to(in_variant, 0.05)
    assert cli("drift", ruled, "--input", NER_SAMPLE).status == 0


def test_the_model_and_the_rules_are_scored_apart_and_together(plain, ruled, files):
    test, without = ner.read(files / "test.jsonl", NerOptions()).examples, read(plain / "metrics.json")
    found = [spans(each) for each in Predictor.load(ruled).predict([each.text for each in test])]
    assert any(label == "DAY" for each in found for *_, label in each)  # which the file does not mark
    found = [{span for span in each if span[2] != "DAY"} for each in found]
    right = sum(len(own & set(each.spans)) for own, each in zip(found, test, strict=True))
    f1 = 2 * right / (sum(map(len, found)) + sum(len(each.spans) for each in test))

    metrics, evaluated = read(ruled / "metrics.json"), Predictor.load(ruled).evaluate(files / "test.jsonl")
    assert metrics["test"]["f1"] == metrics["test"]["rules"]["together"]["f1"] == evaluated["f1"] == pytest.approx(f1)
    assert metrics["test"]["rules"] == evaluated["rules"]
    assert metrics["test"]["rules"]["unmarked"] == ["DAY"]
    assert metrics["test"]["rules"]["rules"]["per_type"]["ORDER"]["f1"] == 1
    for split in ("dev", "test"):
        assert metrics[split]["rules"]["model"]["f1"] == without[split]["f1"] != metrics[split]["f1"]
    assert "The model and the rules" in (ruled / "report.html").read_text(encoding="utf-8")
    assert "of the rules alone" in cli("evaluate", ruled, "--data", files / "test.jsonl").out


def test_a_type_that_only_they_have_is_no_reason_for_a_warning(with_folds, ruled, files):
    assert "train lacks ('ORDER')" in cli(*with_folds, "--dry-run").out
    assert "train lacks" not in cli(*with_folds, "--rules", files / "rules.csv", "--dry-run").out
    assert not [each for each in cautions(read(ruled / "metrics.json")["test"]) if "DAY" in each]


def test_export_adds_keeps_replaces_and_removes_them(plain, ruled, files, tmp_path):
    run = shutil.copytree(plain, tmp_path / "run")
    succeed("export", run, "--rules", files / "rules.csv")
    succeed("export", run)
    assert Predictor.load(run).predict(TEXT) == Predictor.load(ruled).predict(TEXT)
    assert read(run / "metrics.json")["dev"] == read(ruled / "metrics.json")["dev"]

    succeed("export", run, "--rules", rules_file(tmp_path / "new.csv", {"sent": "VERB"}))
    assert Predictor.load(run).labels == ["LOC", "ORG", "PER", "VERB"]
    (run / "export" / "rules.safetensors").unlink()
    assert "--rules again" in cli("export", run).err

    succeed("export", run, "--rules", "none")
    assert Predictor.load(run).predict(TEXT) == Predictor.load(plain).predict(TEXT)
    assert read(run / "metrics.json") == read(plain / "metrics.json")
    assert read(run / "review.json") == read(plain / "review.json")


@pytest.mark.parametrize("kind", ["span", "intents", "relations"])
def test_every_model_that_finds_entities_takes_them(kind, run_of, files, tmp_path):
    run = shutil.copytree(run_of(kind), tmp_path / "run")
    succeed("export", run, "--rules", files / "rules.csv")
    (answer,) = Predictor.load(run).predict(TEXT)
    assert (17, 25, "ORDER") in spans(answer)
    assert answer.keys() == Predictor.load(run_of(kind)).predict(TEXT)[0].keys()
    assert "ORDER" in read(run / "metrics.json")["dev"]["rules"]["unmarked"]


def test_the_guide_gives_the_matches_that_it_shows(tiny_bert, tmp_path, monkeypatch):
    samples = shutil.copytree(NER_SAMPLE.parent, tmp_path / "recipes" / "samples")
    monkeypatch.chdir(tmp_path)
    assert blocks("docs/rules.md", "csv") == [(samples / "rules.csv").read_text()]
    train, predict = commands(blocks("docs/rules.md", "sh")[0])
    succeed(*train, "--model", tiny_bert, "--max-steps", 2, "--dev-fraction", 0)
    answers = (json.loads(cli(*predict).out), *shown_answers("docs/rules.md"))
    given, shown = ([each for each in answer["entities"] if each["score"] == 1] for answer in answers)
    assert given == shown


def test_what_cannot_hold_them_says_so(command, run_of, files, tmp_path):
    rules = ["--rules", files / "rules.csv"]
    assert "this model finds none" in cli("export", run_of("tabular"), *rules).err
    done = cli(*command, "--train", NER_SAMPLE, *rules, "--head", "softmax", "--export", "hf", "--output-dir", tmp_path)
    assert (done.status, "hf cannot hold --rules" in done.err, [*tmp_path.iterdir()]) == (2, True, [])


def test_a_resume_notices_other_rules_and_init_from_keeps_them(command, with_folds, ruled, files, tmp_path):
    other = rules_file(tmp_path / "new.csv", {"sent": "VERB"})
    assert "the rules file has changed" in cli(*with_folds, "--rules", other, "--resume", "--output-dir", ruled).err
    flags = [
        "--train",
        files / "pool.jsonl",
        "--init-from",
        ruled,
        "--export",
        "none",
        "--output-dir",
        tmp_path / "run",
    ]
    succeed("ner", *command[3:], *flags)
    succeed("export", tmp_path / "run")
    assert spans(Predictor.load(tmp_path / "run").predict(TEXT)[0]) >= set(MATCHES)


def test_a_model_learns_from_them_in_unlabelled_texts_alone_or_beside_train(command, files, tmp_path):
    names = {each.text[start:end]: label for each in SAMPLE[30:50] for start, end, label in each.spans}
    rules = ["--rules", rules_file(tmp_path / "names.csv", names), "--unlabelled", files / "pool.jsonl"]
    succeed(*command, *rules, "--max-steps", 60, "--output-dir", tmp_path / "alone")
    scores = read(tmp_path / "alone" / "metrics.json")["test"]["rules"]
    assert scores["together"]["recall"] > scores["rules"]["recall"]

    beside = [*command, "--train", files / "train.jsonl", "--dev-fraction", 0, "--export", "none"]
    succeed(*beside, *rules[:2], "--output-dir", tmp_path / "without")
    succeed(*beside, *rules, "--output-dir", tmp_path / "beside")
    assert best_bytes(tmp_path / "beside") != best_bytes(tmp_path / "without")

    never = rules_file(tmp_path / "never.csv", {"Atlantis": "LOC"})
    assert "nothing to learn" in cli(*command, "--rules", never, *rules[2:], "--output-dir", tmp_path / "no").err
