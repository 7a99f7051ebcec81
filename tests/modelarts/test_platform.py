"""The flags and variables that the platform adds, and the boot file's guards."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from recipes.commands.modelarts import inside
from tests.modelarts.containers import MOXING, build_image, site_packages, write_wheel
from tests.support import cli
from trainers.modelarts import boot as boot_file
from trainers.modelarts.bundle import BOOT_FILE
from trainers.modelarts.requirements import framework_requirement

BRIEF = ["tabular", "--max-steps", 1, "--export", "none"]
TWO_NODES = {"MA_NUM_HOSTS": "2", "MA_NUM_GPUS": "8", "VC_TASK_INDEX": "1", "VC_WORKER_HOSTS": "first.job,second.job"}


@pytest.fixture
def launched(monkeypatch):
    """The command that would take this process's place, after the name of Python."""

    def run(variables, *flags):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(os, "execv", lambda program, command: sys.exit(" ".join(command[1:])))
        return cli(*BRIEF, *flags)

    return run


@pytest.mark.slow
def test_the_flags_of_an_old_style_job_are_accepted_even_empty(launched):
    flags = ["--data_url=", "--train_url=run", "--num_gpus=1", "--init_method=", "--rank", 0, "--world_size="]
    assert launched({}, *flags, "--backend", "torch").status == 0
    assert Path("run/metrics.json").exists()


@pytest.mark.parametrize(
    ("variables", "flags", "start"),
    [
        (
            {},
            ["--init_method", "tcp://first:7", "--rank", 1, "--world_size", 3, "--num_gpus", 4],
            "torch.distributed.run --nnodes=3 --nproc_per_node=4 --node_rank=1 --master_addr=first --master_port=7",
        ),
        (
            {"MA_NUM_GPUS": "8"},
            ["--device", "cuda"],
            "torch.distributed.run --nnodes=1 --nproc_per_node=8 --node_rank=0 --master_addr=127.0.0.1 "
            "--master_port=6666",
        ),
        (
            TWO_NODES,
            ["--backend", "mindspore"],
            "mindspore.parallel.cluster.run --worker_num=16 --local_worker_num=8 --node_rank=1 --master_addr=first.job "
            "--master_port=6666 --join=True python",
        ),
    ],
)
def test_a_node_puts_a_worker_on_each_device(launched, variables, flags, start):
    recipe = " ".join(map(str, [*BRIEF[1:], *flags]))
    assert launched(variables, *flags).status == f"-m {start} -m recipes.tabular {recipe}"


@pytest.mark.parametrize(
    ("variables", "flags", "message"),
    [
        (TWO_NODES, [], "Give --backend torch or --backend mindspore"),
        ({}, ["--world_size", 2, "--backend", "torch"], "need --init_method"),
        ({}, ["--world_size", 2, "--rank", 2], "--rank must be below"),
        ({"RANK_ID": "3", "RANK_SIZE": "8", "MA_NUM_GPUS": "8"}, ["--backend", "torch"], "started 8 copies"),
    ],
)
def test_copies_that_could_not_join_do_not_train(launched, variables, flags, message):
    output = launched(variables, *flags)
    assert (output.status, message in output.err, list(Path().iterdir())) == (2, True, [])


def test_only_the_first_npu_speaks(launched):
    assert "120 examples" in launched({"RANK_ID": "0", "RANK_SIZE": "8"}, "--dry-run").out
    assert launched({"RANK_ID": "1"}, "--dry-run").out == ""


@pytest.fixture
def image(tmp_path):
    """The site-packages of an image that has only pip. The folder `tmp_path` is its package index."""
    return site_packages(build_image(tmp_path / "image", []))


@pytest.mark.parametrize("sibling", [{"RANK_ID": "1", "RANK_SIZE": "2"}, {"VC_TASK_INDEX": "1"}])
def test_only_the_first_copy_of_a_job_reports_a_restart(storage, monkeypatch, capsys, sibling):
    job = {"restart_mark": f"{storage.address}/failed-once", "folders": {}, "settings": {}, "recipe": "iris"}
    Path("job.json").write_text(json.dumps(job))
    monkeypatch.setattr("recipes.iris.main", lambda arguments: print("trains"))
    with pytest.raises(SystemExit):
        inside.main(["job.json"])
    assert "fails on purpose" in capsys.readouterr().err

    with mock.patch.dict(os.environ, sibling):
        inside.main(["job.json"])
    assert capsys.readouterr() == ("trains\n", "")
    inside.main(["job.json"])
    assert "has failed once" in capsys.readouterr().err


def preinstall(image, *wheel, **options):
    zipfile.ZipFile(write_wheel(Path(), *wheel, **options)).extractall(image)


def installed(image, name):
    return [path.name for path in image.glob(f"{name}*")]


def boot(tmp_path, packages="", variables=None, **job):
    """The recipe's place is taken by a module that prints what moxing offers."""
    shutil.copy(BOOT_FILE, tmp_path)
    (tmp_path / "packages.txt").write_text(packages)
    (tmp_path / "job.json").write_text(json.dumps({"python": "3.10", "framework": "mindspore>=2.7"} | job))
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as code:
        code.writestr("recipes/commands/modelarts/inside.py", "print('started'); import moxing; print(moxing.file)")
    pip = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path), "PIP_CONFIG_FILE": os.devnull}
    environment = pip | {"HOME": str(tmp_path), "MA_MOUNT_PATH": str(tmp_path / "mount")} | (variables or {})
    command = [tmp_path / "image" / "bin" / "python", "boot.py"]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


@pytest.mark.slow
def test_the_boot_file_fails_before_it_would_replace_the_images_framework(tmp_path, image):
    preinstall(image, "moxing_framework", "2.3.13", module=MOXING)
    preinstall(image, "mindspore", "2.7.2")
    write_wheel(tmp_path, "mindspore", "2.9")
    write_wheel(tmp_path, "greedy", "1", requires="mindspore>=2.9")

    done = boot(tmp_path, "greedy")
    assert (done.returncode, "keep the image's mindspore==2.7.2" in done.stderr) == (1, True)
    assert installed(image, "mindspore") == ["mindspore-2.7.2.dist-info"]
    assert "ResolutionImpossible" in done.stderr  # and not some other failure of pip's

    shutil.rmtree(tmp_path / "work")
    old = boot(tmp_path, python="3.99")
    assert (old.returncode, "the job needs 3.99 or newer" in old.stderr) == (1, True)
    assert not (tmp_path / "work").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "version"), [("torch", "2.7.1+cu128"), ("torch", "2.9.0"), ("mindspore", "2.7.2")])
def test_a_presets_framework_is_accepted_and_stays(tmp_path, image, name, version):
    preinstall(image, "moxing_framework", "2.3.13", module=MOXING)
    preinstall(image, name, version)
    write_wheel(tmp_path, name, "2.13.0")
    write_wheel(tmp_path, "helper", "1", requires=name)
    write_wheel(tmp_path, "helper", "2", requires=f"{name}>=2.13")
    done = boot(tmp_path, "helper", framework=f"{name}{framework_requirement(name).specifier}")
    assert done.returncode == 0, done.stderr
    assert installed(image, name) + installed(image, "helper") == [f"{name}-{version}.dist-info", "helper-1.dist-info"]


@pytest.mark.slow
def test_the_platforms_moxing_takes_the_place_of_the_unrelated_one(tmp_path, image):
    preinstall(image, "mindspore", "2.7.2")
    preinstall(image, "moxing", "0.0.1")
    (image / "moxing.py").touch()
    write_wheel(tmp_path / "mount" / "package", "moxing_framework", "2.3.13", module=MOXING)
    assert "list_directory" in boot(tmp_path).stdout


@pytest.mark.slow
def test_an_image_with_no_way_to_obs_is_told_so_and_one_with_keys_goes_on(tmp_path, image):
    preinstall(image, "mindspore", "2.7.2")
    done = boot(tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert f"no moxing, and {tmp_path}/mount/package has no wheel" in done.stderr
    assert boot(tmp_path, variables={"HUAWEICLOUD_SDK_AK": "its-own"}).stdout == "started\n"


def test_the_boot_file_pins_every_framework_of_the_image(tmp_path, monkeypatch):
    versions = {"torch": "2.13.0+npu", "torch-npu": "2.13.0", "mindspore": "2.7.2", "numpy": "1.26.4"}
    present = [SimpleNamespace(metadata={"Name": name.replace("-", "_")}) for name in versions]
    commands = []
    monkeypatch.setattr("importlib.metadata.distributions", lambda: present)
    monkeypatch.setattr("importlib.metadata.version", versions.get)
    monkeypatch.setattr(subprocess, "call", commands.append)
    monkeypatch.setattr(boot_file, "WORK", tmp_path)
    boot_file.install("mindspore>=2.7")
    (command,) = commands
    pins = Path(command[command.index("--constraint") + 1]).read_text().split()
    assert pins == ["torch==2.13.0+npu", "torch-npu==2.13.0", "mindspore==2.7.2"]
