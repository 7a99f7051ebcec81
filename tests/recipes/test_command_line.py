import json
import os
import shutil

import pytest

import recipes
from recipes.commands.flags import read_settings
from tests.support import NER_SAMPLE, TABLE_SAMPLE, best_bytes, cli, losses, python, snapshot
from trainers import InputError

QUICK = ["tabular", "--backend", "torch", "--max-steps", 3]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["irsi"], "Did you mean iris?"),
        (["iris", "--optimiser", "adam"], "Did you mean --optimizer?"),
        (["iris", "--epoch", "3"], "Did you mean --epochs?"),
        (["iris", "adam"], "Unrecognized arguments: adam"),
        (["iris", "--lr"], "--lr"),
        (["iris", "--optimizer", "adagrad"], "one of none, sgd, momentum, adam, adamw, all, not 'adagrad'"),
        (["iris", "--lr", "nan"], "--lr must be a finite number"),
        (["iris", "--epochs", "0"], "--epochs must be at least 1"),
        (["iris", "--batch_size", "2.5"], "--batch-size must be a whole number"),
        (["iris", "--resume"], "--resume needs --output-dir"),
        (["iris", "--train_url", "gs://bucket/run"], "must be a local folder, or an obs:// or s3:// address"),
        (["iris", "--data_url", "obs://Bucket/../data"], "--data-url must look like obs://bucket/folder"),
        (["iris", "--train_url", "obs://bucket/a", "--output-dir", "obs://bucket/b"], "differ"),
        (["iris", "--num_gpu", "1"], "Did you mean --num-gpus?"),
        (["modelarts", "sumbit"], "Did you mean submit?"),
        (["iris", "--config", "absent.yaml"], "absent.yaml cannot be read"),
        (["iris", "--gpu-ids", "99"], "GPU 99"),
        (["iris", "--gpu-ids", "99", "--dry-run"], "GPU 99"),
        (["iris", "--output-dir", TABLE_SAMPLE / "run"], "is not a folder"),
        (["iris", "--output-dir", TABLE_SAMPLE / "run", "--dry-run"], "is not a folder"),
        (["tabular", "--data_url", "."], "--data-url needs --train"),
        (["tabular", "--test", TABLE_SAMPLE], "--test needs --train"),
        (["tabular", "--patience", "2", "--dev-fraction", "0"], "--patience"),
        (["tabular", "--init-from", "."], "no best/"),
        (["ner", "--train", "absent.conll"], "absent.conll"),
        (["ner", "--train", NER_SAMPLE, "--model", "./absent"], "--model ./absent"),
        (["predict", "absent", "--text", "a"], "is not a folder"),
        (["predict", ".", "--text", "a"], "no export/model.onnx"),
        (["predict", "."], "either --text"),
        (["evaluate", "."], "--data"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(tmp_path, arguments, message):
    output = cli(*arguments)
    assert (output.status, output.out, output.err.count("error: ")) == (2, "", 1)
    assert message in output.err
    assert not list(tmp_path.iterdir())


def test_a_malformed_line_is_named(tmp_path):
    (tmp_path / "bad.conll").write_text("Oslo\tB-LOC\nwins\tO\n\nLima\tB-LOC\nloses\n")
    output = cli("ner", "--train", "bad.conll")
    assert (output.status, "bad.conll" in output.err, "line 5" in output.err) == (2, True, True)


def test_a_length_that_the_model_cannot_read_is_refused(tiny_bert):
    output = cli("ner", "--model", tiny_bert, "--max-length", 131)
    assert (output.status, "at most 130" in output.err) == (2, True)


@pytest.mark.slow
def test_a_run_is_replaced_only_on_request_and_other_files_stay(tmp_path):
    assert cli(*QUICK, "--output-dir", "run").status == 0
    (tmp_path / "run" / "notes.txt").write_text("mine")
    before = snapshot("run")
    assert "already holds a run" in cli(*QUICK, "--output-dir", "run").err
    assert cli(*QUICK, "--output-dir", "run", "--overwrite", "--train", "absent.csv").status == 2
    assert snapshot("run") == before

    assert cli(*QUICK, "--output-dir", "run", "--overwrite", "--max-steps", 1, "--export", "none").status == 0
    after = snapshot("run")
    assert after["notes.txt"] == b"mine"
    assert not [name for name in after if "checkpoint-3" in name or name.startswith("export")]


def test_a_users_own_config_json_is_never_taken_for_a_run(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    assert cli(*QUICK, "--output-dir", ".", "--overwrite").status == 2
    assert snapshot(".") == {"config.json": b"{}"}


@pytest.mark.slow
def test_flags_override_a_file_and_a_runs_own_config_repeats_it(tmp_path):
    (tmp_path / "settings.yaml").write_text("lr: 1e-3\nbatch-size: 8\nseed: 5\nhidden_sizes: [4, 4]\n")
    assert cli(*QUICK, "--config", "settings.yaml", "--seed", 6, "--output_dir", "first", "--overwrite").status == 0
    config = json.loads((tmp_path / "first" / "config.json").read_text())
    assert [config[name] for name in ("lr", "batch_size", "seed", "hidden_sizes")] == [1e-3, 8, 6, [4, 4]]
    assert config.keys() == {
        name for name in recipes.tabular.Config.names() if recipes.tabular.Config.rule(name).has_flag
    }

    assert cli("tabular", "--config", "first/config.json").status == 0
    (repeated,) = (tmp_path / "runs").iterdir()
    assert best_bytes(repeated) == best_bytes("first")


@pytest.mark.slow
def test_a_copied_runs_config_touches_only_the_copy_and_epochs_override_its_steps(tmp_path):
    assert cli(*QUICK, "--output-dir", "first").status == 0
    before = snapshot(shutil.copytree("first", "copy"))
    assert cli("tabular", "--config", "copy/config.json", "--overwrite", "--epochs", 2, "--gpu-ids", -1).status == 0
    assert snapshot("first") == before
    assert len(losses("copy")) == 8


def test_a_runs_config_reads_its_files_from_a_new_data_url(tmp_path):
    for folder in ("old", "new"):
        (tmp_path / folder).mkdir()
        shutil.copy(TABLE_SAMPLE, tmp_path / folder / "fruit.csv")
    assert cli(*QUICK, "--data_url", "old", "--train", "fruit.csv", "--output-dir", "run").status == 0
    assert "new/fruit.csv" in cli("tabular", "--config", "run/config.json", "--data_url", "new", "--dry-run").out


@pytest.mark.slow
def test_a_runs_config_serves_on_mindspore_whatever_kernels_torch_chose(tiny_bert):
    flags = ["--model", tiny_bert, "--max-steps", 1, "--precision", "fp32", "--kernels", "onednn", "--export", "none"]
    assert cli("text", *flags, "--output-dir", "run").status == 0
    assert cli("text", "--config", "run/config.json", "--backend", "mindspore", "--dry-run").status == 0


def test_a_config_file_runs_no_code(tmp_path):
    (tmp_path / "settings.yaml").write_text("lr: !!python/object/apply:os.mkdir [made]")
    assert cli("iris", "--config", "settings.yaml").status == 2
    assert not (tmp_path / "made").exists()


def test_yes_and_no_need_no_quotes_in_yaml(tmp_path):
    (tmp_path / "settings.yaml").write_text("header: yes\nspelling: no\n")
    config = recipes.ner.Config.of(read_settings(tmp_path / "settings.yaml"))
    assert (config.header, config.spelling) == ("yes", "no")


def test_python_callers_get_the_same_checks():
    with pytest.raises(InputError, match="Did you mean epochs"):
        recipes.iris.run({"epoch": 3})
    with pytest.raises(InputError, match="--resume must be true or false"):
        recipes.iris.Config(resume="no")


@pytest.mark.slow
def test_labels_that_the_terminal_cannot_show_are_spelt_out(tmp_path):
    (tmp_path / "table.csv").write_text("size,label\n" + "1.5,好\n2.5,坏\x1b\n" * 3, encoding="utf-8")
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = python("-m", "recipes.tabular", "--train", "table.csv", "--dry-run", env=ascii_only)
    assert (done.returncode, r"\u597d 3, \u574f\x1b 3" in done.stdout) == (0, True)


@pytest.mark.mindspore
def test_a_dry_run_counts_the_npus_that_the_driver_shows(tmp_path, monkeypatch):
    monkeypatch.setattr("trainers.utils.machine._DEVICE_FILES", tmp_path)
    (tmp_path / "davinci_manager").touch()
    assert "Ascend NPU 0 was asked for" in cli("tabular", "--device", "ascend", "--dry-run").err
    (tmp_path / "davinci4").touch()
    assert "MindSpore finds no Ascend NPU" in cli("tabular", "--device", "ascend", "--dry-run").err  # once it is timed


def test_no_word_lists_them_all():
    assert {"iris", "tabular", "text", "ner", "predict", "evaluate", "modelarts"} <= set(cli().out.split())


def imported_by(*arguments):
    done = python("-X", "importtime", "-m", *arguments)
    assert done.returncode == 0, done.stderr
    return {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe",
    ["iris", "tabular", "text", "ner", "predict", "evaluate", "export", "bench", "convert", "modelarts submit"],
)
def test_help_imports_no_framework(recipe):
    imported = imported_by("recipes", *recipe.split(), "--help")
    assert "trainers" in imported
    assert not imported & {"torch", "mindspore", "transformers", "onnxruntime", "matplotlib"}


@pytest.mark.slow
def test_prediction_imports_no_framework(tiny_bert):
    assert cli("ner", "--model", tiny_bert, "--max-steps", 1, "--output-dir", "run").status == 0
    imported = imported_by("recipes", "predict", "run", "--text", "Oslo")
    assert "onnxruntime" in imported
    assert not imported & {"torch", "mindspore", "transformers"}
