"""The server folder, in a new environment that has its requirements and nothing else."""

import json
import shutil
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.kinds import INPUTS
from tests.label_studio import config_for, items_of_answer, items_of_result, predict_body
from tests.support import cli, close_to, manifest, running_server, succeed
from trainers import Predictor
from trainers.inference.exported import ExportedModel


def exported(run, place, *flags):
    succeed("export", shutil.copytree(run, place / "run"), "--formats", "server", *flags)
    return shutil.copytree(place / "run" / "export" / "server", place / "alone")


@pytest.mark.slow
def test_it_installs_in_300_mb_and_gives_predicts_answers_for_each_task(run_of, tmp_path):
    folders = {kind: exported(run_of(kind), tmp_path / kind) for kind in INPUTS}
    python = tmp_path / "env" / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "-r", folders["text"] / "requirements.txt"], check=True)
    assert sum(file.lstat().st_size for file in (tmp_path / "env").rglob("*")) <= 300e6

    def output(*arguments, **options):
        return subprocess.run([python, *arguments], capture_output=True, check=True, **options).stdout

    listed = json.loads(output("-m", "pip", "list", "--format", "json"))
    installed = {f"{each['name'].lower().replace('_', '-')}=={each['version']}" for each in listed}
    pinned = set((folders["text"] / "requirements.txt").read_text().splitlines()[1:])
    assert {each.partition("==")[0] for each in installed ^ pinned} <= {"pip", "setuptools"}
    assert not {each.partition("==")[0] for each in installed} & {"torch", "transformers", "scikit-learn", "matplotlib"}
    assert not {each.partition("==")[0] for each in installed} & {"pyarrow", "openpyxl"}

    imported = (
        "from trainers import Predictor; print(json.dumps(Predictor.load('model').predict(json.load(sys.stdin))))"
    )
    for kind, folder in folders.items():
        expected = close_to(Predictor.load(run_of(kind)).predict(INPUTS[kind]), 1e-5)
        counted = [dict(answer) for answer in expected]
        if kind in ("tabular", "trees"):
            counted[0]["notices"] = [f"{expected[0]['notices'][0]} Inputs with a notice for this column: 1 of 2."]
        with running_server(folder / "serve.py", program=python, cwd=tmp_path) as server:
            body = json.dumps({"inputs": INPUTS[kind]}).encode()
            with build_opener(ProxyHandler({})).open(f"{server.address}/predict", body) as response:
                assert json.load(response) == {"answers": counted}, kind
            if kind == "intents":
                config = config_for(ExportedModel.open(run_of(kind)).task)
                body = json.dumps(predict_body(config, [{"body": INPUTS[kind][0]}])).encode()
                with build_opener(ProxyHandler({})).open(f"{server.address}/label-studio/predict", body) as response:
                    assert items_of_result(json.load(response)["results"][0]["result"]) == items_of_answer(expected[0])
        given = json.dumps(INPUTS[kind]).encode()
        assert json.loads(output("-c", f"import json, sys; {imported}", cwd=folder, input=given)) == expected, kind


@pytest.mark.slow
def test_it_takes_the_variants_and_keeps_its_samples_through_a_new_threshold(run_of, tmp_path):
    (tmp_path / "samples.txt").write_text("a b\n<b>北京\n", encoding="utf-8")
    flags = ["int8", "--max-metric-drop", 1, "--samples", tmp_path / "samples.txt"]
    assert Predictor.load(exported(run_of("text"), tmp_path, *flags) / "model", "int8").predict("a")
    succeed("export", tmp_path / "run", "--target-precision", 0.5)
    folder = tmp_path / "run" / "export" / "server"
    assert "abstain" in Predictor.load(folder / "model", "int8").predict("a")[0]
    assert json.loads((folder / "samples.json").read_bytes()) == [{"text": "a b"}, {"text": "<b>北京"}]
    assert manifest(tmp_path / "run")["bundles"]["server"]["variants"] == ["fp32", "int8"]
    assert "holds the fp32 and the int8 model" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    (user,) = (line for line in (folder / "Dockerfile").read_text().splitlines() if line.startswith("USER"))
    assert user == "USER 10001:10001"


@pytest.mark.parametrize("module", ["fastapi", "httptools"])
def test_without_the_extra_a_run_stops_before_it_trains(module, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    done = cli("tabular", "--backend", "torch", "--export", "server", "--output-dir", tmp_path)
    assert (done.status, "classifier-recipes[server]" in done.err, [*tmp_path.iterdir()]) == (2, True, [])
