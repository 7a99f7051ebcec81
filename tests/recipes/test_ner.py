import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import recipes
from benchmarks.common import TINY_BERT
from tests.support import NER_SAMPLE, cli, losses, save_tiny_model, succeed
from trainers import InputError, Predictor

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """As `make demo` trains it, on a real pretrained model."""
    settings = {"model": TINY_BERT, "lr": 5e-4, "epochs": 12, "max_length": 32}
    folder = tmp_path_factory.mktemp("ner")
    return recipes.ner.run({**settings, "train": NER_SAMPLE, "test": NER_SAMPLE, "output_dir": folder})


def found(answer):
    return [(entity["text"], entity["label"]) for entity in answer["entities"]]


def test_the_export_alone_finds_entities_at_the_callers_offsets(run, tmp_path):
    alone = shutil.copytree(run.output_dir / "export", tmp_path / "anywhere")
    text = "  Mei Chen\u200b flew to Oslo on Monday. 😀"
    answer = json.loads(cli("predict", alone, "--text", text).out)
    assert answer["text"] == text
    assert [{**entity, "score": 0.5 < entity["score"] <= 1} for entity in answer["entities"]] == [
        {"start": 2, "end": 10, "label": "PER", "text": "Mei Chen", "score": True},
        {"start": 20, "end": 24, "label": "LOC", "text": "Oslo", "score": True},
    ]


def test_evaluate_gives_the_runs_test_figures(run):
    assert (run.metrics.test.entities, run.metrics.test.f1 > 0.95) == (344, True)
    assert json.loads(cli("evaluate", run.output_dir, "--data", NER_SAMPLE, "--json").out) == run.metrics.test
    assert cli("evaluate", run.output_dir, "--data", NER_SAMPLE).out.split()[-2:] == ["120", "PER"]


def test_a_file_gets_one_line_for_each_of_its_own_in_order(run, tmp_path):
    texts = ["We spent a quiet week in Lima.", "", "Oslo, Lima", "Have you seen Maria today?"] * 300
    (tmp_path / "texts.txt").write_text("\n".join(texts) + "\n")
    answers = list(map(json.loads, cli("predict", run.output_dir, "--input", tmp_path / "texts.txt").out.splitlines()))
    assert [answer["text"] for answer in answers] == texts
    assert list(map(found, answers[-4::3])) == [[("Lima", "LOC")], [("Maria", "PER")]]


def test_a_document_of_100_000_characters_is_tagged_to_its_end(run):
    sentence = "Maria flew to Oslo on Monday.\n"
    text = sentence * (100_000 // len(sentence) + 1)
    (answer,) = Predictor.load(run.output_dir).predict(text)
    assert all(text[entity["start"] : entity["end"]] == entity["text"] for entity in answer["entities"])
    assert found(answer).count(("Oslo", "LOC")) == text.count("Oslo")


def test_threads_share_a_predictor(run):
    predictor, texts = Predictor.load(run.output_dir), [f"{'so ' * n}Wei lives in Rome" for n in range(24)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(predictor.predict, texts)) == list(map(predictor.predict, texts))


def test_a_damaged_or_newer_export_is_refused(run, tmp_path):
    export = shutil.copytree(run.output_dir / "export", tmp_path / "export")
    with (export / "tokenizer.json").open("a") as file:
        file.write(" ")
    with pytest.raises(InputError, match=r"tokenizer\.json does not match"):
        Predictor.load(export)
    (export / "manifest.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="format_version 99"):
        Predictor.load(export)


@pytest.mark.parametrize(
    ("kind", "head", "precision"), [("bert", "softmax", "fp32"), ("bert", "crf", "bf16"), ("mpnet", "crf", "fp32")]
)
def test_chinese_spans_are_learnt_from_a_list_in_python(tmp_path, kind, head, precision):
    train = [
        {"text": "我在\u3000北京 工作", "label": [[3, 5, "地点"]]},
        {"text": "星河A19日上涨", "label": [[0, 3, "公司"]]},
    ] * 4
    settings = {"model": save_tiny_model(tmp_path / "model", kind), "head": head, "precision": precision}
    settings |= {"lr": 3e-3, "other_lr": 2e-2, "max_steps": 40, "dev_fraction": 0, "output_dir": tmp_path / "run"}
    result = recipes.ner.run({"train": train, **settings})
    assert result.config.units == "characters"
    assert losses(result.output_dir)[-1] < 0.5
    answers = Predictor.load(result.output_dir).predict(train[:2])
    assert list(map(found, answers)) == [[("北京", "地点")], [("星河A", "公司")]]


def test_evaluate_reads_the_tag_column_that_was_trained_on(tmp_path, tiny_bert):
    (tmp_path / "two.conll").write_text("Oslo\tB-CITY\tB-LOC\nwins\tO\tO\n\nLima\tB-CITY\tO\n\n" * 3)
    files = ["--train", tmp_path / "two.conll", "--tag-column", 2, "--output-dir", tmp_path / "run"]
    assert cli("ner", "--model", tiny_bert, "--max-steps", 1, *files).status == 0
    assert Predictor.load(tmp_path / "run").evaluate(tmp_path / "two.conll")["per_type"]["CITY"]["entities"] == 6


def test_a_doccano_export_trains_with_every_span_accounted_for(real_data, tiny_bert, tmp_path):
    file = real_data / "doccano_ner" / "admin.jsonl"
    output = cli(
        "ner", "--model", tiny_bert, "--train", file, "--test", file, "--max-steps", 1, "--train_url", tmp_path
    )
    assert output.status == 0
    assert "454 examples, 444 entities" in output.err
    assert "cannot be found exactly: 6 (lines" in output.err
    assert json.loads((tmp_path / "metrics.json").read_text())["test"]["entities"] == 444


def test_nested_entities_choose_the_span_head_unless_another_is_named_or_resumed(tiny_bert, tmp_path):
    def labelled(before):
        spans = [(0, 12, "ORG"), (8, 12, "LOC")]
        entities = [{"start": len(before) + a, "end": len(before) + b, "label": label} for a, b, label in spans]
        return {"text": f"{before}bank of oslo wins", "entities": entities}

    (tmp_path / "train.json").write_text(json.dumps([labelled(each) for each in ("", "visit ", "in the ", "to my ")]))
    command = ["ner", "--train", tmp_path / "train.json", "--model", tiny_bert, "--dev-fraction", 0, "--dropout", 0]
    command += ["--lr", 5e-3, "--other-lr", 0.02, "--resume"]
    flat = [*command, "--max-steps", 1, "--export", "none", "--output-dir", tmp_path / "flat"]
    assert "only NER's --head span can learn: 4" in succeed(*flat, "--head", "crf")
    assert "has finished" in succeed(*flat)
    succeed(*command, "--max-steps", 40, "--init-from", tmp_path / "flat", "--output-dir", tmp_path / "nested")
    (answer,) = Predictor.load(tmp_path / "nested").predict("visit bank of oslo wins")
    assert found(answer) == [("bank of oslo", "ORG"), ("oslo", "LOC")]
