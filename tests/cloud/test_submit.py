"""What `submit` checks, sends and asks for. The jobs are created and do not run."""

import json
import shutil
import subprocess
import threading
import zipfile
from pathlib import Path

import pytest

from recipes.commands.modelarts import inside
from tests.cloud import stand_in
from tests.cloud.containers import build_image
from tests.cloud.stand_in import MINDSPORE, OLD_PYTHON, TORCH
from tests.support import NER_SAMPLE, ROOT, TABLE_SAMPLE, cli, python, snapshot
from trainers.cloud import access
from trainers.cloud.modelarts.engines import objection
from trainers.cloud.modelarts.requirements import job_requirements

TABULAR = ["--", "tabular", "--train", TABLE_SAMPLE]
CODE = ["boot.py", "code.zip", "job.json", "packages.txt"]


def code_of(storage, job):
    return storage.objects(f"team/jobs/{job.body['metadata']['name']}/code/")


def sent(storage):
    return sorted(Path(key).name for key in storage.keys_of("PUT") if key.startswith("team/files/"))


def creations(service):
    return sum(path == "training-jobs" for _, path, _ in service.requests)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tabular"], "after two hyphens"),
        (["--", "tabulra"], "Did you mean tabular?"),
        (["--flavour", "x", *TABULAR], "Did you mean --flavor?"),
        ([*TABULAR, "--epoch", 3], "Did you mean --epochs?"),
        ([*TABULAR, "--label-column", "absent"], "absent"),
        (["--", "tabular", "--train", "absent.csv"], "absent.csv"),
        ([*TABULAR, "--output-dir", "run"], "takes no --output-dir"),
        ([*TABULAR, "--overwrite"], "takes no --overwrite"),
        ([*TABULAR, "--dry-run"], "Put it before the --"),
        ([*TABULAR, "--train_url", "run"], "--train_url must look like obs://"),
        ([*TABULAR, "--train_url", "obs://bucket/$(run)"], "only ASCII letters"),
        (["--name", "my job", *TABULAR], "--name must be"),
        (["--engine", OLD_PYTHON, *TABULAR], "has Python 3.9, and this package needs >=3.10"),
        (["--engine", "engine-3", *TABULAR], "has Python 3.9"),
        (["--engine", "engine-4", *TABULAR], "is not offered here"),
        (["--engine", "engine-2", "--image", "mine", *TABULAR], "either --engine"),
        (["--image", "team/mine:1", *TABULAR], "--backend torch or mindspore"),
        ([*TABULAR, "--backend", "torch"], "has mindspore"),
        (["--flavor", "cpu.8", *TABULAR], "Did you mean cpu.8u?"),
        (["--flavor", "npu.8", "--nodes", 5, *TABULAR], "at most 4"),
        (["--flavor", "npu.8", "--engine", TORCH, *TABULAR], "would train on its CPU"),
        ([*TABULAR, "--device", "ascend"], "has no card for --device ascend"),
        (["--", "tabular"], "A job needs --train"),
        ([*TABULAR, "--export", "web"], "A job has no npm"),
    ],
)
def test_a_mistake_is_found_before_anything_is_sent(modelarts, service, storage, arguments, message):
    output = modelarts("submit", *arguments)
    assert (output.status, output.out, output.err.count("error: ")) == (2, "", 1)
    assert message in output.err
    assert (storage.objects(), service.jobs, list(Path().iterdir())) == ({}, [], [])


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        (MINDSPORE, None),
        (TORCH, None),
        ("a-name-that-tells-nothing", None),
        ("Caffe-1.0.0-python2.7", "Python 2.7"),
        ("pytorch-cp36-1.0.0", "Python 3.6"),
        ("mindspore_2.4.10-cann_8.0.0-py_3.10-hce_2.0", "mindspore 2.4.10"),
        ("pytorch_2.1.0-cann_8.0.0-py_3.10", "torch 2.1.0"),
    ],
)
def test_an_engine_is_judged_by_its_name(name, fault):
    found = objection({"engine_id": name})
    assert fault in found if fault else found is None


def test_the_request_and_the_jobs_settings(modelarts, service, storage):
    job = ["--name", "fruit", "--flavor", "npu.8", "--nodes", 2, "--restarts", 1]
    output = modelarts("submit", *job, *TABULAR, "--device", "ascend", "--label-column", "label", "--seed", 7)
    (created,) = service.jobs
    assert (output.status, output.out) == (0, f"{created.id}\n")
    name, algorithm = created.body["metadata"]["name"], created.body["algorithm"]
    assert name.startswith("fruit-")
    assert created.body["metadata"]["annotations"] == {"fault-tolerance/job-retry-num": "1"}
    assert created.body["spec"]["resource"] == {"flavor_id": "npu.8", "node_count": 2}
    assert not {"inputs", "outputs"} & algorithm.keys()

    settings = json.loads(code_of(storage, created)["job.json"])["settings"]
    wanted = {"backend": "mindspore", "seed": 7, "resume": True, "dry_run": False, "output_dir": None}
    assert settings | wanted == settings
    assert settings["train_url"] == f"{storage.address}/team/jobs/{name}/run"
    assert storage.objects()[settings["train"].removeprefix(f"{storage.address}/")] == TABLE_SAMPLE.read_bytes()

    written = [output.err.encode(), *storage.objects().values(), *(body for _, _, body in service.requests)]
    assert not [each for each in written if b"-OF-THE-TESTS" in each]
    assert not list(Path.home().iterdir())


def test_only_what_the_job_reads_is_sent_and_only_once(modelarts, service, storage, tiny_bert, tmp_path):
    shutil.copytree(tiny_bert, tmp_path, dirs_exist_ok=True)
    shutil.copy(NER_SAMPLE, "train.conll")
    for stray in (".env", "credentials.json", "pytorch_model.bin", "notes.txt"):
        Path(stray).write_text("not to be sent")
    submit = ["submit", "--engine", TORCH, "--", "ner", "--data_url", ".", "--train", "train.conll", "--model", "."]
    assert modelarts(*submit).status == 0
    model = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    assert sent(storage) == sorted([*CODE, *model, "train.conll"])

    storage.requests.clear()
    with Path("train.conll").open("a") as file:
        file.write("\nOslo\tB-LOC\n")
    assert modelarts(*submit).status == 0
    assert sent(storage) == ["job.json", "train.conll"]
    assert sorted(code_of(storage, service.jobs[1])) == CODE


def test_the_hubs_model_that_the_data_chose_goes_up(modelarts, service, storage, tiny_bert, tmp_path, monkeypatch):
    Path("reviews.csv").write_text("text,label\n" + "很好很好,good\n很坏很坏,bad\n" * 5, "utf-8")
    cached, commit = tmp_path / "models--google-bert--bert-base-chinese", "0" * 40
    shutil.copytree(tiny_bert, cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    output = modelarts("submit", "--engine", TORCH, "--", "text", "--train", "reviews.csv")
    assert output.status == 0, output.err
    job = json.loads(code_of(storage, service.jobs[0])["job.json"])
    assert job["settings"]["model"] is None
    stored = storage.objects()
    model = {Path(each).name: stored[each.removeprefix(f"{storage.address}/")] for each in job["folders"]["model"]}
    assert model == snapshot(tiny_bert)


@pytest.mark.parametrize(
    ("flags", "message"), [(["--head", "span"], "--head span needs torch"), (["--max-length", 999], "at most 130")]
)
def test_what_the_jobs_backend_or_model_cannot_do_is_found_here(modelarts, storage, tiny_bert, flags, message):
    output = modelarts("submit", "--", "ner", "--train", NER_SAMPLE, "--model", tiny_bert, *flags)
    assert (output.status, message in output.err, storage.objects()) == (2, True, {})


def test_the_job_starts_from_the_weights_of_an_earlier_run(modelarts, service, storage, tmp_path, monkeypatch):
    brief = [*TABULAR[1:], "--backend", "torch", "--max-steps", 1, "--export", "none"]
    assert cli(*brief, "--output-dir", "earlier").status == 0
    assert modelarts("submit", "--engine", TORCH, "--", *brief, "--init-from", "earlier", "--lr", 0).status == 0
    weights = Path("earlier/best/model.safetensors").read_bytes()
    shutil.rmtree("earlier")
    Path("job.json").write_bytes(code_of(storage, service.jobs[0])["job.json"])
    monkeypatch.setenv("S3_ENDPOINT", storage.url)
    inside.main(["job.json"])
    name = service.jobs[0].body["metadata"]["name"]
    assert storage.objects(f"team/jobs/{name}/run/best/")["model.safetensors"] == weights


def test_data_in_storage_is_checked_and_not_sent_again(modelarts, storage):
    storage.put("data/good.csv", TABLE_SAMPLE.read_bytes())
    storage.put("data/bad.csv", b"%PDF-1.7")
    recipe = ["--", "tabular", "--data_url", f"{storage.address}/data", "--train"]
    assert f"{storage.address}/data/bad.csv: this is a PDF" in modelarts("submit", *recipe, "bad.csv").err
    assert modelarts("submit", *recipe, "good.csv").status == 0
    assert sent(storage) == CODE
    storage.requests.clear()
    assert "is not checked" in modelarts("submit", "--dry-run", *recipe, "bad.csv").err
    assert not storage.requests


def test_two_jobs_never_write_to_one_run(modelarts, service, storage):
    submit = ["submit", *TABULAR, "--train_url", f"{storage.address}/run/"]
    assert modelarts(*submit).status == 0
    assert f"The job {service.jobs[0].id} is still writing" in modelarts(*submit).err
    service.jobs[0].phase = "Terminated"
    assert modelarts(*submit).status == 0
    storage.put("theirs/metrics.json")
    assert "but no run.json" in modelarts("submit", *TABULAR, "--train_url", f"{storage.address}/theirs").err


def test_requirements_follow_the_recipe_and_leave_the_frameworks_alone():
    def names(recipe, **settings):
        found = job_requirements(recipe, {"backend": "mindspore", "log_to": [], **settings})
        return {each.partition(">")[0].partition("<")[0] for each in found}

    iris, table = names("iris"), names("tabular", train="table.xlsx", backend="torch", log_to=["tensorboard"])
    ner = names("ner", model="bert", train="hf://names")
    assert iris - table == {"scikit-learn"}
    assert table - iris == {"openpyxl", "pyarrow", "tensorboard"}
    assert ner - table == {"transformers", "datasets"}
    assert not (iris | table | ner) & {"torch", "mindspore", "moxing"}


def test_a_submit_that_times_out_finds_its_job_and_creates_no_second(modelarts, service, monkeypatch):
    monkeypatch.setattr(access, "TIMEOUT_SECONDS", 2.0)
    given_up = threading.Event()
    service.fail("training-jobs", lambda reply: given_up.wait() and reply, when="after")
    output = modelarts("submit", *TABULAR)
    given_up.set()
    assert (output.status, output.out, creations(service)) == (0, f"{service.jobs[0].id}\n", 1)
    assert "timed out" in output.err


@pytest.mark.parametrize("answer", [("Busy", 503), ("<html>Log in</html>", 200)])
def test_a_submit_of_unknown_outcome_is_not_sent_again(modelarts, service, answer):
    service.add_job("someone-elses")
    service.fail("training-jobs", answer)
    output = modelarts("submit", *TABULAR)
    assert (output.status, output.out, creations(service)) == (1, "", 1)
    assert "It is not known whether the job tabular-" in output.err


def test_a_submit_that_was_turned_away_is_sent_again_only_after_429(modelarts, service):
    service.fail("training-jobs", ("Slow down", 429), ({"error_code": "ModelArts.2767", "error_msg": "No quota"}, 400))
    output = modelarts("submit", *TABULAR)
    assert (output.status, creations(service), service.jobs) == (1, 2, [])
    assert "400 (ModelArts.2767: No quota)" in output.err


def test_a_dry_run_of_an_installed_package_needs_no_account_and_no_framework(tmp_path):
    source = tmp_path / "source"
    for package in ("recipes", "trainers", "optim"):
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    site = tmp_path / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile", "--disable-pip-version-check"]
    assert python("-m", "pip", "install", *offline, "--target", site, source).returncode == 0
    installed = {path.relative_to(site).as_posix() for path in site.glob("*/**/*") if path.is_file()}

    image = build_image(tmp_path / "image", job_requirements("tabular", {"backend": "torch", "log_to": []}))
    run = "import sys, pathlib, recipes.__main__, trainers.cloud.modelarts.payload as payload; "
    run += "payload.pack_code(pathlib.Path('code.zip')); recipes.__main__.main()"
    job = ["--storage", "obs://bucket", "--engine", MINDSPORE, "--flavor", "any", "--dry-run"]
    command = [image / "bin" / "python", "-c", run, "modelarts", "submit", *job, *TABULAR]
    done = subprocess.run(command, capture_output=True, text=True, env={"PYTHONPATH": str(site), "HOME": str(tmp_path)})
    assert done.returncode == 0, done.stderr

    printed = json.loads(done.stdout)
    stand_in.check_shape(printed["request"], "Job")
    assert printed["job"]["settings"]["train_url"] == printed["request"]["algorithm"]["parameters"][0]["value"]
    assert sorted(Path(each["to"]).name for each in printed["files"]) == sorted([*CODE, "tabular.csv"])
    packed = set(zipfile.ZipFile("code.zip").namelist())
    assert packed == {name for name in installed if name.startswith(("recipes/", "trainers/", "optim/"))}
