"""The bundle's place in the export folder."""

import errno
import hashlib
import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.export.web.support import train
from tests.support import NER_SAMPLE, VOCABULARY, cli, manifest, snapshot, succeed
from trainers import Predictor
from trainers.data.examples import TextExample
from trainers.export.web import export as chunks
from trainers.export.web.gate import WebGate
from trainers.inference.exported import ExportedModel
from trainers.onnx import int8
from trainers.runs import manifest as manifests
from trainers.runs.examples import Examples

ROW = "170,7.3,red,smooth"


@pytest.fixture
def run(fruit, tmp_path):
    return shutil.copytree(fruit, tmp_path / "run")


def resume(run):
    return cli("tabular", "--config", run / "config.json", "--output-dir", run, "--resume")


@pytest.mark.slow
def test_the_manifest_records_the_bundle_and_no_file_is_over_4_mb(fruit):
    files, described = snapshot(fruit / "export" / "web"), manifest(fruit)
    sizes = list(map(len, files.values()))
    assert described["bundles"] == {
        "web": {"variant": "fp32", "disagreement": 0, "runtime": "onnxruntime-web@1.31.1", "bytes": sum(sizes)}
    }
    assert {f"web/{name}" for name in files} < set(described["files"])
    assert max(sizes) <= 4_000_000
    assert all(b"MIT" in files[f"vendor/{name}.LICENSE.txt"] for name in ("onnxruntime", "sha256"))
    assert not [name for name in files if ".py" in name]


@pytest.mark.parametrize(("size", "sizes"), [(1, [1]), (7, [7]), (8, [8]), (9, [8, 1]), (16, [8, 8]), (20, [8, 8, 4])])
def test_chunks_are_exact_at_every_boundary(tmp_path, monkeypatch, size, sizes):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 8)
    listed = chunks.write_chunks(tmp_path, "model", bytes(range(size)))["chunks"]
    written = [(tmp_path / chunk["file"]).read_bytes() for chunk in listed]
    assert b"".join(written) == bytes(range(size))
    assert [chunk["bytes"] for chunk in listed] == list(map(len, written)) == sizes
    assert [chunk["sha256"] for chunk in listed] == [hashlib.sha256(each).hexdigest() for each in written]


@pytest.mark.slow
def test_it_survives_other_formats_and_each_file_is_hashed_once(run, monkeypatch):
    hashed, checksum = [], manifests.file_checksum
    monkeypatch.setattr(manifests, "file_checksum", lambda path: hashed.append(path) or checksum(path))
    before, inode = snapshot(run / "export" / "web"), (run / "export" / "model.onnx").stat().st_ino
    output = cli("export", run, "--formats", "fp16", "int8")
    assert f"{run / 'export' / 'web'}: " in output.out
    assert snapshot(run / "export" / "web") == before
    assert (run / "export" / "model.onnx").stat().st_ino == inode
    assert len([path for path in hashed if path.parent.name != "best"]) == len(manifest(run)["files"])
    manifests.verify_checksums(run / "export")


@pytest.mark.slow
def test_python_does_not_need_it_and_a_resume_completes_it(fruit, run):
    assert resume(run).status == 0
    assert (run / "export" / "web" / "index.html").stat().st_mtime == (fruit / "export/web/index.html").stat().st_mtime
    shutil.rmtree(run / "export" / "web" / "chunks")
    assert Predictor.load(run).predict(ROW) == Predictor.load(fruit).predict(ROW)
    assert resume(run).status == 0
    assert snapshot(run / "export") == snapshot(fruit / "export")


@pytest.mark.slow
def test_a_failed_write_leaves_the_earlier_bundle_whole(fruit, run, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("trainers.export.web.export.write_chunks", full_disk)
    output = cli("export", run, "--formats", "web")
    assert (output.status, "No space left" in output.err) == (1, True)
    assert snapshot(run / "export") == snapshot(fruit / "export")
    assert snapshot(run).keys() == snapshot(fruit).keys()


@pytest.mark.slow
def test_an_encoder_that_fails_the_int8_gate_goes_in_fp16(tiny_bert, tmp_path, monkeypatch):
    run = train("text", tmp_path, "--model", tiny_bert, "--lr", 1e-2, "--epochs", 6)
    monkeypatch.setattr(int8, "_IN_STORAGE", 0.4)  # every embedding rounds to zero
    output = cli("export", run, "--formats", "web")
    assert (output.status, "The web bundle holds fp16" in output.err) == (0, True)
    assert (list(manifest(run)["variants"]), manifest(run)["bundles"]["web"]["variant"]) == (["fp32", "fp16"], "fp16")

    refused = cli("export", run, "--formats", "paddlejs")
    assert (refused.status, "export to web" in refused.err) == (2, True)


@pytest.mark.slow
def test_a_bundle_takes_the_int8_that_is_there_with_the_gate_that_it_passed(tiny_bert, tmp_path):
    run = train("text", tmp_path, "--model", tiny_bert, "--max-steps", 1, "--export", "int8", "--max-metric-drop", 0.7)
    before = manifest(run)["variants"]["int8"]
    succeed("export", run, "--formats", "web", "--max-disagreement", 1)
    assert (manifest(run)["variants"]["int8"], manifest(run)["bundles"]["web"]["variant"]) == (before, "int8")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["text", "ner"])
def test_a_bundle_is_gated_on_whole_answers_and_its_figure_is_given(run_of, tmp_path, monkeypatch, kind):
    run, random = shutil.copytree(run_of(kind), tmp_path / "run"), np.random.default_rng(0)
    words = (
        [line.split()[0] for line in NER_SAMPLE.read_text().splitlines() if line] if kind == "ner" else VOCABULARY[5:]
    )
    texts = [" ".join(random.choice(words, 4)) for _ in range(1000)]
    label = Predictor.load(run).labels[0]
    gold = {"label": label} if kind == "text" else {"entities": [{"start": 0, "end": 1, "label": label}]}
    (tmp_path / "data.json").write_text(json.dumps([{"text": f"a {text}", **gold} for text in texts]))
    command = ["export", run, "--formats", "web", "--data", tmp_path / "data.json", "--max-metric-drop", 1]
    monkeypatch.setattr(int8, "_IN_STORAGE", 7)  # coarse enough to change answers

    def differing(variant):
        answers = (Predictor.load(run, each).predict_file(tmp_path / "data.json") for each in (variant, "fp32"))
        choices = (
            [each.get("label") or [{**e, "score": 0} for e in each["entities"]] for each in own] for own in answers
        )
        return np.mean([ours != theirs for ours, theirs in zip(*choices, strict=True)])

    said, entry = succeed(*command, "--max-disagreement", 1), manifest(run)["bundles"]["web"]
    assert (entry["variant"], entry["examples"], entry["disagreement"]) == ("int8", 1000, differing("int8"))
    assert entry["disagreement"] > 0.005
    assert all(f"{entry['disagreement']:.2%}" in text for text in (said, (run / "report.html").read_text("utf-8")))
    succeed(*command)
    entry = manifest(run)["bundles"]["web"]
    assert (entry["variant"] != "int8", entry["disagreement"]) == (True, differing(entry["variant"]))
    assert entry["disagreement"] <= 0.005


@pytest.mark.slow
def test_an_answer_that_only_one_variant_declines_differs(run_of, tmp_path):
    run = shutil.copytree(run_of("text"), tmp_path / "run")
    succeed("export", run, "--formats", "int8", "--max-metric-drop", 1)
    task, example = ExportedModel.open(run).task, TextExample("a b c d")
    answers = [Predictor.load(run, variant).predict(example.text)[0] for variant in ("fp32", "int8")]
    assert answers[0]["label"] == answers[1]["label"]
    succeed("export", run, "--target-precision", 0.3)
    between = np.mean([each["score"] for each in answers])
    rule = replace(ExportedModel.open(run).abstention, threshold=between, min_familiarity=0)
    examples = Examples("one text", [example] * 1000, scored=True)
    figures = [WebGate(run / "export", task, each, examples, 1).check("int8") for each in (None, rule)]
    assert [each["disagreement"] for each in figures] == [0, 1]
