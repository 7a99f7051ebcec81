"""What `submit` checks, sends and asks for. The jobs are created and do not run."""

import json
import shutil
import ssl
import subprocess
import threading
import zipfile
from pathlib import Path

import pytest
from safetensors.numpy import load_file, save_file
from transformers import AutoModel
from urllib3.connection import HTTPConnection

import recipes
from recipes.commands.modelarts import inside
from tests.modelarts import stand_in
from tests.modelarts.containers import build_image
from tests.modelarts.stand_in import MINDSPORE, OLD_PYTHON, TORCH
from tests.runs.test_failed_saves import finish_quickly  # noqa: F401
from tests.sentence_encoders import dense, pooling, save_sentence_encoder
from tests.support import NER_SAMPLE, ROOT, TABLE_SAMPLE, TEXT_SAMPLE, cli, dying_after, python, snapshot
from trainers.modelarts.bundle import Bundle
from trainers.modelarts.engines import why_unsuitable
from trainers.modelarts.requirements import job_requirements
from trainers.storage import access
from trainers.utils.addresses import Address

TABULAR = ["--", "tabular", "--train", TABLE_SAMPLE, "--hidden-sizes", "4"]
CODE = ["boot.py", "code.zip", "job.json", "packages.txt"]
WEIGHTS = "model.safetensors"


@pytest.fixture
def run_job(service, storage, monkeypatch):
    """Runs the one job that was submitted in this process, and returns the files of its run."""

    def run():
        (job,) = service.jobs
        Path("job.json").write_bytes(code_of(storage, job)["job.json"])
        monkeypatch.setenv("S3_ENDPOINT", storage.url)
        inside.main(["job.json"])
        return storage.objects(f"team/jobs/{job.body['metadata']['name']}/run/")

    return run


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
        (["--", "command_line"], "The recipes are iris, tabular, text, ner, intents, relations."),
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
        (["--test-restart", "--restarts", 0, *TABULAR], "--restarts must be at least 1"),
        (["--engine", OLD_PYTHON, *TABULAR], "has Python 3.9, and this package needs >=3.10"),
        (["--engine", "engine-3", *TABULAR], "has Python 3.9"),
        (["--engine", "engine-4", *TABULAR], "is not offered here"),
        (["--engine", "engine-2", "--image", "mine", *TABULAR], "either --engine"),
        (["--image", "team/mine:1", *TABULAR], "--backend torch or mindspore"),
        ([*TABULAR, "--backend", "torch"], "has mindspore"),
        (["--flavor", "cpu.8", *TABULAR], "Did you mean cpu.8u?"),
        (["--flavor", "npu.8", "--nodes", 5, *TABULAR], "at most 4"),
        (["--flavor", "npu.8", "--engine", TORCH, *TABULAR], "would train on its CPU"),
        ([*TABULAR, "--device", "ascend"], "has no device for --device ascend"),
        (["--pool", "p", "--flavor", "npu.8", "--engine", TORCH, *TABULAR], "would train on its CPU"),
        (["--flavor", "npu.8", *TABULAR, "--device", "cpu"], "the copies cannot join"),
        (["--flavor", "npu.8", "--engine", TORCH, *TABULAR, "--gpu-ids", -1], "the copies cannot join"),
        (["--engine", TORCH, *TABULAR, "--gpu-ids", "0,1"], "has no device for --gpu-ids 0,1"),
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
        ("pytorch_2.7.1-cann_8.3.rc1-py_3.11-hce_2.0.2509-aarch64-snt9b", None),
        ("verl-0.8.0-pytorch_2.9.0-cann_8.5.1-py_3.11-hce_2.0.2512-aarch64-snt9b", None),
        ("mindspore_2.8.0rc1-cann_8.5.0-py_3.11", None),
        ("a-name-that-tells-nothing", None),
        ("Caffe-1.0.0-python2.7", "Python 2.7"),
        ("pytorch-cp36-1.0.0", "Python 3.6"),
        ("mindspore_2.4.10-cann_8.0.0-py_3.10-hce_2.0", "mindspore 2.4.10"),
        ("mindspore_2.7.0rc1-cann_8.2.rc1-py_3.11-euler_2.10.11-aarch64-snt9b", "mindspore 2.7.0rc1"),  # as pip sees it
        ("pytorch_2.1.0-cann_8.0.0-py_3.10", "torch 2.1.0"),
        ("pytorch_2.6.0-cann_8.2.rc1-py_3.11", "torch 2.6.0"),
    ],
)
def test_an_engine_is_checked_by_its_name(name, fault):
    found = why_unsuitable({"engine_id": name})
    assert fault in found if fault else found is None


@pytest.mark.slow
def test_flags_that_suit_the_flavor_are_accepted(modelarts, service):
    service.flavors = [
        *service.flavors,
        {"flavor_id": "gpu.2", "flavor_type": "GPU", "flavor_info": {"gpu": {"unit_num": 2}}},
        {"flavor_id": "npu.1", "flavor_type": "Ascend", "flavor_info": {"npu": {"unit_num": "1"}}},
    ]
    on_gpus, on_one_npu = ["--engine", TORCH, "--flavor", "gpu.2", *TABULAR], ["--flavor", "npu.1", *TABULAR]
    for arguments in (
        [*on_one_npu, "--gpu-ids", -1],
        [*on_gpus, "--gpu-ids", "0,1"],
        ["--pool", "p", "--flavor", "the-pools-own", *TABULAR],
    ):
        output = modelarts("submit", *arguments)
        assert output.status == 0, output.err
    assert "too few for --gpu-ids 0,2" in modelarts("submit", *on_gpus, "--gpu-ids", "0,2").err
    assert "cannot join" in modelarts("submit", "--nodes", 2, *on_one_npu, "--device", "cpu").err


@pytest.mark.slow
def test_the_request_and_the_jobs_settings(modelarts, service, storage):
    job = ["--name", "fruit", "--flavor", "npu.8", "--nodes", 2, "--restarts", 1]
    output = modelarts("submit", *job, *TABULAR, "--device", "ascend", "--label-column", "label", "--seed", 7)
    (created,) = service.jobs
    assert (output.status, output.out) == (0, f"{created.id}\n")
    name, algorithm = created.body["metadata"]["name"], created.body["algorithm"]
    assert name.startswith("fruit-")
    assert created.body["metadata"]["annotations"] == {stand_in.RETRIES: "1", stand_in.UNCONDITIONAL: "true"}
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_hubs_model_that_the_data_chose_goes_up(modelarts, service, storage, tiny_bert, tmp_path, monkeypatch):
    Path("reviews.csv").write_text("text,label\n" + "很好很好,good\n很坏很坏,bad\n" * 25, "utf-8")
    cached, commit = tmp_path / "models--google-bert--bert-base-chinese", "0" * 40
    shutil.copytree(tiny_bert, cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    output = modelarts("submit", "--engine", TORCH, "--", "text", "--train", "reviews.csv")
    assert output.status == 0, output.err
    job = json.loads(code_of(storage, service.jobs[0])["job.json"])
    assert (job["settings"]["model"], job["model_source"]) == (None, f"google-bert/bert-base-chinese@{commit}")
    stored = storage.objects()
    model = {Path(each).name: stored[each.removeprefix(f"{storage.address}/")] for each in job["folders"]["model"]}
    assert model == snapshot(tiny_bert)


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--head", "global-pointer"], "--head global-pointer needs torch"), (["--max-length", 999], "at most 130")],
)
def test_what_the_jobs_backend_or_model_cannot_do_is_found_here(modelarts, storage, tiny_bert, flags, message):
    output = modelarts("submit", "--", "ner", "--train", NER_SAMPLE, "--model", tiny_bert, *flags)
    assert (output.status, message in output.err, storage.objects()) == (2, True, {})


@pytest.mark.slow
def test_the_job_starts_from_the_weights_of_an_earlier_run(modelarts, run_job):
    brief = [*TABULAR[1:], "--backend", "torch", "--max-steps", 1, "--export", "none"]
    assert cli(*brief, "--output-dir", "earlier").status == 0
    assert modelarts("submit", "--engine", TORCH, "--", *brief, "--init-from", "earlier", "--lr", 0).status == 0
    weights = Path("earlier/best/model.safetensors").read_bytes()
    shutil.rmtree("earlier")
    assert run_job()["best/model.safetensors"] == weights


@pytest.mark.slow
def test_the_job_keeps_the_rules_of_an_earlier_run(modelarts, run_job, tiny_bert):
    brief = ["ner", "--train", NER_SAMPLE, "--backend", "torch", "--max-steps", 1]
    rules = ["--rules", NER_SAMPLE.with_name("rules.csv")]
    assert cli(*brief, "--model", tiny_bert, *rules, "--output-dir", "earlier").status == 0
    assert modelarts("submit", "--engine", TORCH, "--", *brief, "--init-from", "earlier").status == 0
    shutil.rmtree("earlier")
    assert json.loads(run_job()["export/manifest.json"])["preprocessing"]["rules"]["added_labels"] == [
        "ORDER",
        "PRODUCT",
    ]


@pytest.mark.slow
def test_a_mindspore_job_gets_sharded_weights_and_a_sentence_encoders_modules(
    modelarts, service, storage, tiny_bert, monkeypatch
):
    model = save_sentence_encoder(tiny_bert, Path("given"), pooling("cls"), dense(32, 8))
    (model / WEIGHTS).unlink()
    AutoModel.from_pretrained(tiny_bert).save_pretrained(model, max_shard_size="40KB")
    assert len(list(model.glob("model-*.safetensors"))) > 1
    submit = ["submit", "--", "text", "--train", TEXT_SAMPLE, "--model", model]
    output = modelarts(*submit)
    assert output.status == 0, output.err
    Path("job.json").write_bytes(code_of(storage, service.jobs[0])["job.json"])
    monkeypatch.setenv("S3_ENDPOINT", storage.url)
    inside.main(["job.json", "--dry-run"])
    settings = json.loads(Path("settings.json").read_bytes())
    assert (settings["backend"], settings["pool"]) == ("mindspore", "modules")
    assert snapshot(settings["model"]) == snapshot(model)


@pytest.mark.slow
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


@pytest.mark.slow
def test_two_jobs_never_write_to_one_run(modelarts, service, storage):
    submit = ["submit", *TABULAR, "--train_url", f"{storage.address}/run/"]
    assert modelarts(*submit).status == 0
    assert f"The job {service.jobs[0].id} is still writing" in modelarts(*submit).err
    service.jobs[0].phase = "Terminated"
    assert modelarts(*submit).status == 0
    storage.put("theirs/metrics.json")
    assert "but no run.json" in modelarts("submit", *TABULAR, "--train_url", f"{storage.address}/theirs").err


@pytest.mark.slow
def test_a_job_that_could_not_resume_its_run_is_not_created(modelarts, service, storage, monkeypatch):
    monkeypatch.setenv("S3_ENDPOINT", storage.url)
    kept = ["--backend", "torch", "--export", "none", "--train_url", f"{storage.address}/run"]
    recipe, submit = [*TABULAR[1:], *kept], ["submit", "--engine", TORCH, "--"]
    assert cli(*recipe, "--max-steps", 2).status == 0
    Path("shorter.csv").write_text("".join(TABLE_SAMPLE.read_text("utf-8").splitlines(True)[:-1]), "utf-8")
    for arguments, message in [
        (recipe, "--max-steps was 2 and is now None"),
        (["tabular", "--train", "shorter.csv", *TABULAR[-2:], *kept, "--max-steps", 2], "data has changed"),
        (["iris", *kept], "holds a run of tabular"),
        ([*recipe, "--max-steps", 2], "has finished"),
    ]:
        output = modelarts(*submit, *arguments)
        assert (output.status, message in output.err, "another --train_url" in output.err) == (2, True, True)
    storage.put("run/run.json", b"{")
    assert f"{storage.address}/run/run.json is damaged" in modelarts(*submit, *recipe).err
    comparison = ["iris", "--optimizer", "all", "--max-steps", 1, *kept[:-1]]
    assert cli(*comparison, f"{storage.address}/compared").status == 0
    assert "has finished" in modelarts(*submit, *comparison, f"{storage.address}/compared").err
    storage.put("theirs/loss.png")
    assert "no record of writing" in modelarts(*submit, *comparison, f"{storage.address}/theirs").err
    assert (service.jobs, sent(storage)) == ([], [])


@pytest.mark.slow
def test_what_auto_chose_does_not_stop_a_resume_and_other_weights_do(modelarts, storage, tiny_bert, monkeypatch):
    monkeypatch.setenv("S3_ENDPOINT", storage.url)
    model = shutil.copytree(tiny_bert, Path("model"))
    recipe = ["ner", "--train", NER_SAMPLE, "--model", model, "--max-steps", 3, "--train_url", f"{storage.address}/run"]
    with dying_after(1):
        cli(*recipe)
    identity = json.loads(storage.objects()["run/run.json"])
    identity["settings"]["precision"] = "bf16"
    storage.put("run/run.json", json.dumps(identity).encode())
    on_torch = ["submit", "--engine", TORCH, "--", *recipe]
    assert "--precision was bf16" in modelarts("submit", "--", *recipe, "--precision", "fp32").err
    assert "--precision was bf16" in modelarts(*on_torch, "--precision", "fp32").err
    save_file({name: each + 1 for name, each in load_file(model / WEIGHTS).items()}, model / WEIGHTS)
    assert "--model or --init-from has changed" in modelarts(*on_torch).err
    shutil.copy(tiny_bert / WEIGHTS, model)
    assert modelarts(*on_torch).status == 0


@pytest.mark.slow
def test_weights_that_do_not_load_or_fit_are_found_here(modelarts, storage, tiny_bert):
    model = shutil.copytree(tiny_bert, Path("model"))
    (model / WEIGHTS).write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "could not be loaded" in modelarts("submit", "--", "ner", "--train", NER_SAMPLE, "--model", model).err
    assert (
        cli(
            *TABULAR[1:],
            "--backend",
            "torch",
            "--max-steps",
            1,
            "--export",
            "none",
            "--output-dir",
            "run",
        ).status
        == 0
    )
    assert "a run of another model" in modelarts("submit", *TABULAR[:-1], 3, "--init-from", "run").err
    assert storage.objects() == {}


@pytest.mark.slow
def test_weights_that_only_an_absent_torch_reads_go_unchecked(modelarts, tiny_bert, monkeypatch):
    model = shutil.copytree(tiny_bert, Path("model"))
    (model / WEIGHTS).rename(model / "pytorch_model.bin")

    def without_torch(file):
        raise ModuleNotFoundError("No module named 'torch'", name="torch")

    monkeypatch.setattr("trainers.models.pretrained.source._read_pickle", without_torch)
    output = modelarts("submit", "--engine", TORCH, "--", "ner", "--train", NER_SAMPLE, "--model", model)
    assert (output.status, "are not checked" in output.err) == (0, True)


@pytest.mark.parametrize(
    ("tokenizer", "needed"),
    [(["spiece.model"], True), (["spm.model", "tokenizer.json"], False), (["vocab.txt"], False)],
)
def test_sentencepiece_is_installed_for_a_model_that_has_no_other_tokenizer(tmp_path, tokenizer, needed):
    for name in (WEIGHTS, *tokenizer):
        Path(name).touch()
    config = recipes.text.Config(model=".", backend="torch")
    Bundle(Address.parse("obs://bucket"), "job").fill("text", config, tmp_path)
    assert ("sentencepiece" in Path("packages.txt").read_text()) == needed


def test_requirements_follow_the_recipe_and_leave_the_frameworks_alone():
    def names(recipe, **settings):
        found = job_requirements(getattr(recipes, recipe).Config.of({"backend": "mindspore", **settings}))
        return {each.partition(">")[0].partition("<")[0] for each in found}

    iris, table = names("iris"), names("tabular", train="table.xlsx", backend="torch", log_to=["tensorboard"])
    ner = names("ner", model="bert", train="hf://names")
    assert "scikit-learn" in iris & table
    assert table - iris == {"openpyxl", "pyarrow", "tensorboard"}
    assert names("tabular", learner="trees") - names("tabular") == {"lightgbm"}
    assert ner - table == {"transformers", "huggingface-hub", "datasets", "requests"}
    assert not (iris | table | ner) & {"torch", "mindspore", "moxing"}


@pytest.mark.slow
def test_a_submit_that_times_out_finds_its_job_and_creates_no_second(modelarts, service, monkeypatch):
    monkeypatch.setattr(access, "TIMEOUT_SECONDS", 2.0)
    given_up = threading.Event()
    service.fail("training-jobs", lambda reply: given_up.wait() and reply, when="after")
    output = modelarts("submit", *TABULAR)
    given_up.set()
    assert (output.status, output.out, creations(service)) == (0, f"{service.jobs[0].id}\n", 1)
    assert "timed out" in output.err


@pytest.mark.slow
@pytest.mark.parametrize("lookup", ["works", "is not trusted"])
def test_a_tls_fault_in_the_reply_to_a_submit_creates_no_second_job(modelarts, service, monkeypatch, lookup):
    read, port = HTTPConnection.getresponse, int(service.url.rpartition(":")[2])
    faults = [ssl.SSLError("[SSL: DECRYPTION_FAILED_OR_BAD_RECORD_MAC]")] * 2  # for the submit, and then for a read
    if lookup != "works":
        faults[1] = ssl.SSLCertVerificationError("[SSL: CERTIFICATE_VERIFY_FAILED]")

    def broken(connection):
        reply = read(connection)
        if connection.port == port and service.jobs and faults:
            reply.close()
            raise faults.pop(0)
        return reply

    monkeypatch.setattr(HTTPConnection, "getresponse", broken)
    output = modelarts("submit", *TABULAR)
    assert (creations(service), faults) == (1, [])
    if lookup == "works":
        assert (output.status, output.out) == (0, f"{service.jobs[0].id}\n")
    else:
        assert (output.status, "It is not known whether the job" in output.err) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize("answer", [("Busy", 503), ("<html>Log in</html>", 200)])
def test_a_submit_of_unknown_outcome_is_not_sent_again(modelarts, service, answer):
    service.add_job("someone-elses")
    service.fail("training-jobs", answer)
    output = modelarts("submit", *TABULAR)
    assert (output.status, output.out, creations(service)) == (1, "", 1)
    assert "It is not known whether the job tabular-" in output.err


@pytest.mark.slow
def test_a_submit_that_was_turned_away_is_sent_again_only_after_429(modelarts, service):
    service.fail("training-jobs", ("Slow down", 429), ({"error_code": "ModelArts.2767", "error_msg": "No quota"}, 400))
    output = modelarts("submit", *TABULAR)
    assert (output.status, creations(service), service.jobs) == (1, 2, [])
    assert "400 (ModelArts.2767: No quota)" in output.err


@pytest.mark.slow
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

    image = build_image(tmp_path / "image", job_requirements(recipes.tabular.Config(backend="torch")))
    run = "import sys, pathlib, recipes.__main__, trainers.modelarts.bundle as bundle; "
    run += "bundle.pack_code(pathlib.Path('code.zip')); recipes.__main__.main()"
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


@pytest.mark.slow
def test_a_job_gets_its_teachers_export(modelarts, run_job, run_of, tiny_bert):
    shutil.copytree(run_of("ner"), "large")
    student = ["ner", "--train", NER_SAMPLE, "--model", tiny_bert, "--teacher", "large", "--augment", 1]
    assert modelarts("submit", "--engine", TORCH, "--", *student, "--max-steps", 1).status == 0
    shutil.rmtree("large")
    assert b"Student and teacher" in run_job()["report.html"]


@pytest.mark.slow
def test_a_tables_job_gets_its_teacher_and_its_unlabelled_rows(modelarts, run_job, run_of):
    shutil.copytree(run_of("tabular"), "large")
    Path("pool.csv").write_text(
        "weight_g,width_cm,colour,skin\n" + "".join(f"{n},5,red,rough\n" for n in range(60, 90))
    )
    student = [*TABULAR, "--teacher", "large", "--unlabelled", "pool.csv", "--max-steps", 1]
    output = modelarts("submit", "--engine", TORCH, *student)
    assert output.status == 0, output.err
    shutil.rmtree("large")
    Path("pool.csv").unlink()
    run = run_job()
    assert b"Student and teacher" in run["report.html"]
    assert json.loads(run["run.json"])["fingerprints"]["unlabelled data"]


@pytest.mark.slow
@pytest.mark.parametrize("train", ["requests", "requests/seq.in"])
def test_a_job_for_intents_gets_all_three_files_of_a_seq_in_folder(modelarts, run_job, tiny_bert, train):
    Path("requests").mkdir()
    Path("requests/seq.in").write_text("".join(f"visit oslo {n}\nlima wins {n}\n" for n in range(10)))
    Path("requests/seq.out").write_text("O B-city O\nB-city O O\n" * 10)
    Path("requests/label").write_text("travel\nsport\n" * 10)
    recipe = ["intents", "--train", train, "--model", tiny_bert, "--max-steps", 1, "--dev-fraction", 0]
    output = modelarts("submit", "--engine", TORCH, "--", *recipe)
    assert output.status == 0, output.err
    shutil.rmtree("requests")
    run = run_job()
    targets = json.loads(run["export/manifest.json"])["preprocessing"]["targets"]
    assert [target["labels"] for target in targets] == [["sport", "travel"], ["city"]]
    assert json.loads(run["metrics.json"])["train"]["examples"] == 20
