import json
import re
import shlex
import shutil

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import recipes
from tests.labelled import blob_rows, topic_rows, write_csv
from tests.support import NER_SAMPLE, cli, manifest, snapshot, succeed
from trainers import InputError, Predictor
from trainers.runs.manifest import verify_checksums, write_checksums

FAR = [{"x": 9.0 + at, "y": 9.0, "z": -7.0} for at in range(20)]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    rows = {"train": blob_rows(300, spread=1), "dev": blob_rows(900, 1, spread=1)}
    return recipes.tabular.run(
        {**rows, "epochs": 8, "export": "int8", "output_dir": tmp_path_factory.mktemp("plain")}
    ).output_dir


@pytest.fixture
def run(plain, tmp_path):
    return shutil.copytree(plain, tmp_path / "run")


@pytest.mark.slow
def test_a_plain_export_keeps_its_outputs_and_still_gives_vectors(plain):
    predictor = Predictor.load(plain, "int8")
    assert list(manifest(plain)["outputs"]) == ["probabilities"]
    assert list(predictor.predict(FAR)[0]) == ["label", "score", "scores", "notices"]
    assert (predictor.embed(FAR).shape, predictor.embed([]).shape) == ((20, 128), (0, 128))
    assert "Coverage against precision" in (plain / "report.html").read_text()
    with pytest.raises(InputError, match=r"--out-of-scope needs a model that abstains"):
        predictor.evaluate(blob_rows(9), out_of_scope=FAR)


@pytest.mark.slow
def test_the_export_command_makes_every_variant_abstain_and_keep_its_precision(run, tmp_path):
    assert "For a precision of 0.95" in succeed("export", run, "--target-precision", 0.95, "--formats", "fp16")
    new = blob_rows(3000, 2, spread=1)
    files = "--data", write_csv(tmp_path / "new.csv", new), "--out-of-scope", write_csv(tmp_path / "far.csv", FAR)
    for variant in ("fp32", "fp16", "int8"):
        answers, strange = (Predictor.load(run, variant).predict(each) for each in (new, FAR))
        right = [
            answer["label"] == row["label"] for answer, row in zip(answers, new, strict=True) if not answer["abstain"]
        ]
        assert np.mean(right) >= 0.95
        assert len(right) > 1000
        assert all(answer["abstain"] and 0 <= answer["familiarity"] < 0.05 for answer in strange)
        scores = json.loads(cli("evaluate", run, *files, "--variant", variant, "--json").out)
        assert scores["abstention"] == pytest.approx({"coverage": len(right) / 3000, "precision": np.mean(right)})
        auroc = roc_auc_score([1] * 3000 + [0] * 20, [answer["familiarity"] for answer in answers + strange])
        assert scores["out_of_scope"] == pytest.approx({"auroc": auroc, "declined": 1})


@pytest.mark.slow
def test_an_export_goes_on_abstaining_when_it_is_added_to_or_repaired(run):
    succeed("export", run, "--target-precision", 0.9)
    rule = manifest(run)["abstention"]
    succeed("export", run, "--formats", "fp16")
    (run / "export" / "model.onnx").write_bytes(b"damaged")
    succeed("export", run)
    assert manifest(run)["abstention"] == rule


@pytest.mark.slow
def test_a_target_that_is_out_of_reach_fails_names_the_highest_and_leaves_the_export(run):
    before, output = snapshot(run / "export"), cli("export", run, "--target-precision", 0.9999)
    assert (output.status, snapshot(run / "export")) == (1, before)
    highest = float(re.search(r"--target-precision (\S+) or less", output.err)[1])
    assert cli("export", run, "--target-precision", highest + 0.001).status == 1
    succeed("export", run, "--target-precision", highest)


@pytest.mark.slow
def test_after_training_for_such_a_target_the_printed_command_or_a_resume_exports(tmp_path):
    run, train = tmp_path / "my run", write_csv(tmp_path / "train.csv", blob_rows(300))
    command = ["tabular", "--train", train, "--epochs", 4, "--export", "paddlejs", "--allow-no-abstention"]
    command += ["--output-dir", run, "--resume"]
    output = cli(*command, "--target-precision", 0.9999)
    assert (output.status, (run / "export").exists()) == (1, False)
    words = shlex.split(output.err.splitlines()[-1])
    succeed(*words[3:])
    assert "has finished" in succeed(*command)
    assert manifest(run)["abstention"]["target_precision"] == float(words[-1])
    assert list(manifest(run)["bundles"]) == ["paddlejs"]
    succeed(*command, "--target-precision", 0.5)
    assert manifest(run)["abstention"]["target_precision"] == 0.5


@pytest.mark.slow
def test_an_export_that_declines_every_answer_opens_but_needs_a_new_target_to_grow(run):
    succeed("export", run, "--target-precision", 0.9)
    described = {key: value for key, value in manifest(run).items() if key not in ("files", "checksum")}
    described["abstention"] |= {"threshold": None, "coverage": 0.0, "precision": None}
    (run / "export" / "manifest.json").unlink()
    write_checksums(run / "export", described)
    before, refused = snapshot(run / "export"), cli("export", run, "--formats", "fp16")
    assert (refused.status, "declines every answer" in refused.err, snapshot(run / "export")) == (1, True, before)
    assert all(answer["abstain"] for answer in Predictor.load(run).predict(blob_rows(30)))
    succeed("export", run, "--formats", "fp16", "--target-precision", 0.9)


@pytest.mark.slow
def test_a_format_that_cannot_abstain_needs_the_users_word_whichever_comes_first(run):
    def refused(*flags):
        before, output = snapshot(run / "export"), cli("export", run, *flags)
        return (output.status, "--allow-no-abstention" in output.err, snapshot(run / "export")) == (2, True, before)

    succeed("export", run, "--formats", "paddlejs")
    bundle = snapshot(run / "export" / "paddlejs")
    assert refused("--target-precision", 0.9)
    succeed("export", run, "--target-precision", 0.9, "--allow-no-abstention")
    assert refused("--formats", "paddlejs")
    succeed("export", run, "--target-precision", 0.8)
    assert snapshot(run / "export" / "paddlejs") == bundle
    assert "paddlejs/model.json" in verify_checksums(run / "export")["files"]


def test_a_run_that_kept_no_training_examples_can_abstain_too(run):
    kept = json.loads((run / "examples.json").read_text())
    (run / "examples.json").write_text(json.dumps({"format_version": 1, "split": "dev", "examples": kept["examples"]}))
    assert "half of the dev set stands in" in succeed("export", run, "--target-precision", 0.9)
    assert [answer["abstain"] for answer in Predictor.load(run).predict([FAR[0], {"x": 2.5, "y": 0, "z": 0}])] == [
        True,
        False,
    ]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["torch", "mindspore"])
def test_few_examples_get_their_threshold_from_the_folds(backend, tiny_bert, tmp_path):
    files = {"train": topic_rows(15), "test": topic_rows(10, 1)}
    recipes.text.run(
        {**files, "model": tiny_bert, "epochs": 2, "target_precision": 0.7, "backend": backend, "output_dir": tmp_path}
    )
    shutil.rmtree(tmp_path / "export")
    recipes.text.run(
        {**files, "model": tiny_bert, "epochs": 2, "backend": backend, "output_dir": tmp_path, "resume": True}
    )
    assert manifest(tmp_path)["abstention"]["data"] == "the out-of-fold answers"
    known, strange = Predictor.load(tmp_path).predict(["a b c d e f a b", "我在北京工作"])
    assert (known["abstain"], strange["abstain"]) == (False, True)
    assert known["familiarity"] > strange["familiarity"]


@pytest.mark.slow
def test_an_answer_with_several_labels_is_kept_or_declined_whole(tmp_path):
    def rows(count, seed):
        noisy, clean = blob_rows(count, seed, spread=0.8), blob_rows(count, seed, spread=0.2)
        return [
            {**row, "label": ["x"] * (true["x"] > 1) + ["y"] * (true["y"] < 1)}
            for row, true in zip(noisy, clean, strict=True)
        ]

    recipes.tabular.run(
        {"train": rows(300, 0), "dev": rows(900, 1), "epochs": 8, "target_precision": 0.98, "output_dir": tmp_path}
    )
    new = rows(2000, 2)
    answers = Predictor.load(tmp_path).predict(new)
    right = np.array([sorted(answer["labels"]) == row["label"] for answer, row in zip(answers, new, strict=True)])
    assert right.mean() < 0.98 <= right[[not answer["abstain"] for answer in answers]].mean()


@pytest.mark.slow
def test_entities_below_the_threshold_are_left_out(tiny_bert, tmp_path):
    settings = {"model": tiny_bert, "dev_fraction": 0.3, "epochs": 10, "batch_size": 8, "lr": 3e-3, "other_lr": 1e-2}
    recipes.ner.run({"train": NER_SAMPLE, **settings, "output_dir": tmp_path})
    before = list(Predictor.load(tmp_path).predict_file(NER_SAMPLE))
    precision = json.loads((tmp_path / "metrics.json").read_text())["dev"]["precision"]
    succeed("export", tmp_path, "--target-precision", precision)
    threshold, predictor = manifest(tmp_path)["abstention"]["threshold"], Predictor.load(tmp_path)
    after = list(predictor.predict_file(NER_SAMPLE))
    assert (
        after
        == [{**each, "entities": [e for e in each["entities"] if e["score"] >= threshold]} for each in before]
        != before
    )
    counts = [sum(len(each["entities"]) for each in answers) for answers in (after, before)]
    scores = predictor.evaluate(NER_SAMPLE)
    assert scores["abstention"] == pytest.approx({"coverage": counts[0] / counts[1], "precision": scores["precision"]})
    assert predictor.embed(["Oslo wins", ""]).shape == (2, 32)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--dev-fraction", 0], "needs held-out examples"),
        (["--export", "none"], "writes none"),
        (["--export", "paddlejs"], "cannot abstain"),
    ],
)
def test_what_cannot_abstain_is_refused_before_training(flags, message, tmp_path):
    refused = cli("tabular", "--target-precision", 0.9, *flags, "--output-dir", tmp_path / "run")
    assert (refused.status, message in refused.err, (tmp_path / "run").exists()) == (2, True, False)
