"""Jobs that really run: submitted through both SDKs, and booted in a container that has only what they asked for."""

import json
import re
import shlex
import shutil

import pytest
from sklearn.datasets import load_iris

from tests.modelarts.stand_in import TORCH
from tests.support import NER_SAMPLE, ROOT, TABLE_SAMPLE, best_bytes, cli, dying_after, losses

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def running_jobs(service):
    service.runs_jobs = True


def run_to_the_end(modelarts, folder, *arguments):
    """The job's log. Its run is downloaded to the folder."""
    submitted = modelarts("submit", "--wait", *arguments)
    assert submitted.status == 0, submitted.out + submitted.err
    id, _, log = submitted.out.partition("\n")
    assert modelarts("download", id, folder).status == 0
    return log


@pytest.mark.mindspore
def test_iris_goes_from_submit_to_predict_in_a_custom_image_without_torch_or_transformers(modelarts, tmp_path):
    iris = load_iris()
    rows = (f"{','.join(map(str, row))},kind-{kind}\n" for row, kind in zip(iris.data, iris.target, strict=True))
    (tmp_path / "iris.data").write_text("".join(rows))
    job = ["--image", "team/mindspore:2.10", "--pool", "pool-1"]
    log = run_to_the_end(modelarts, "run", *job, "--", "iris", "--data_url", ".", "--save-steps", 30)

    assert log.count("60 steps of adam with mindspore") == 1
    assert json.loads(cli("predict", "run", "--text", "5.1,3.5,1.4,0.2").out)["label"] == "kind-0"
    assert not (tmp_path / "run" / "checkpoints").exists()


def test_ner_in_an_image_without_moxing_is_killed_in_an_upload_and_resumes(modelarts, service, tiny_bert, tmp_path):
    data = shutil.copy(NER_SAMPLE, tmp_path / "人名 $(names).conll")
    recipe = ["ner", "--train", data, "--model", tiny_bert, "--max-steps", 9, "--save-steps", 3, "--device", "cpu"]
    service.first_start_variables = {"STAND_IN_DIES_AT": "checkpoint-6/optimizer.safetensors"}
    log = run_to_the_end(modelarts, "restarted", "--image", "team/torch:2", "--", *recipe, "--log-to", "tensorboard")

    assert service.jobs[0].starts == 2
    assert "Resuming after step 3" in log
    assert len(list((tmp_path / "restarted" / "tensorboard").iterdir())) == 1
    assert (tmp_path / "restarted" / "report.html").is_file()
    assert cli(*recipe, "--output-dir", "unbroken").status == 0
    assert best_bytes("restarted") == best_bytes("unbroken")
    assert losses("restarted") == losses("unbroken")
    there, here = (cli("predict", run, "--text", "Ada flew to Oslo") for run in ("restarted", "unbroken"))
    assert (there.status, there.out) == (0, here.out)
    assert json.loads(there.out)["text"] == "Ada flew to Oslo"


def test_two_nodes_with_no_folder_in_common_continue_a_run_together(modelarts, storage, monkeypatch):
    recipe = ["tabular", "--train", TABLE_SAMPLE, "--max-steps", 6, "--save-steps", 3, "--dropout", 0]
    recipe += ["--backend", "torch", "--export", "none"]
    assert cli(*recipe, "--output-dir", "alone").status == 0
    monkeypatch.setenv("S3_ENDPOINT", storage.url)
    recipe += ["--train_url", f"{storage.address}/kept"]
    with dying_after(4):
        cli(*recipe)
    log = run_to_the_end(modelarts, "together", "--engine", TORCH, "--nodes", 2, "--", *recipe)

    assert "2 workers" in log
    assert "Resuming after step 3" in log
    assert losses("together") == pytest.approx(losses("alone"), abs=1e-5)


@pytest.mark.mindspore
def test_the_first_job_of_the_docs_is_restarted_and_prints_what_they_say(modelarts, service, tmp_path, monkeypatch):
    page = (ROOT / "docs" / "modelarts.md").read_text(encoding="utf-8")
    command = re.search(r"submit --config job.yaml --wait (.*--test-restart.*)", page.replace("\\\n", ""))[1]
    monkeypatch.chdir(ROOT)
    log = run_to_the_end(modelarts, tmp_path / "run", *shlex.split(command))

    assert service.jobs[0].starts == 2
    promised = re.findall(r"(?m)^\| `(.*?)` \|", page.partition("| In the log |")[2].partition("\n\n")[0])
    assert promised and [line for line in promised if line not in log] == []
    assert (tmp_path / "run" / "export" / "model.onnx").is_file()


@pytest.mark.parametrize("restarts", [0, 1])
def test_a_job_whose_image_lacks_the_framework_fails_at_once_and_so_does_submit(modelarts, service, restarts):
    job = ["--wait", "--image", "team/torch:2.13", "--restarts", restarts]
    output = modelarts("submit", *job, "--", "iris", "--backend", "mindspore")
    assert (output.status, service.jobs[0].starts) == (1, 1 + restarts)
    assert "This image has no mindspore" in output.out
    assert "ended as Failed. worker-0: exit status 1" in output.err


def test_folders_and_several_files_reach_the_job_with_their_names(modelarts, tiny_bert, tmp_path):
    for label, words in (("好评", "oslo wins"), ("bad ones", "lima bank")):
        (tmp_path / "classes" / label).mkdir(parents=True)
        for count in (1, 2):
            (tmp_path / "classes" / label / f"{count}.txt").write_text(f"{words} " * count)
    (tmp_path / "more.csv").write_text("text,label\nvisit my labs,other\n")
    recipe = ["text", "--train", "classes", "more.csv", "--model", tiny_bert, "--max-steps", 1, "--export", "none"]
    run_to_the_end(modelarts, "run", "--engine", TORCH, "--", *recipe)
    assert json.loads((tmp_path / "run/best/manifest.json").read_bytes())["labels"] == ["bad ones", "other", "好评"]
