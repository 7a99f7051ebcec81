"""A manifest's own checksum."""

import json
import shutil

import pytest

from tests.support import ROOT, cli, succeed
from trainers import Predictor
from trainers.runs.manifest import DamagedError, verify_checksums

ROW = ",7.3,red,smooth"
EDITS = {
    "labels": lambda manifest: manifest["labels"].reverse(),
    "median": lambda manifest: manifest["preprocessing"]["medians"].update(weight_g=1.5),
    "no checksum": lambda manifest: manifest.pop("checksum"),
    "version": lambda manifest: manifest.update(format_version=1),
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run = tmp_path_factory.mktemp("finished")
    succeed("tabular", "--backend", "torch", "--max-steps", 2, "--output-dir", run)
    return run


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def edit(folder, change):
    manifest = json.loads((folder / "manifest.json").read_bytes())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.slow
@pytest.mark.parametrize("change", EDITS.values(), ids=EDITS)
def test_an_edited_export_gives_no_answer_until_it_is_written_anew(finished, run, change):
    edit(run / "export", change)
    edited, output = (run / "export/manifest.json").read_bytes(), cli("predict", run, "--text", ROW)
    assert (output.status, output.out, "manifest.json is damaged" in output.err) == (2, "", True)
    succeed("export", run)
    assert Predictor.load(run).predict(ROW) == Predictor.load(finished).predict(ROW)
    assert (run / "export/manifest.json.bak").read_bytes() == edited


@pytest.mark.slow
def test_the_manifests_of_best_and_of_checkpoints_are_covered_too(run):
    edit(run / "best", EDITS["labels"])
    assert "manifest.json is damaged" in cli("export", run).err
    edit(run / "checkpoints/checkpoint-2", lambda manifest: manifest["files"].pop("progress.json"))
    with pytest.raises(DamagedError, match="does not match its checksum"):
        verify_checksums(run / "checkpoints/checkpoint-2")


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_another_layout_is_no_damage(finished, run, encoding):
    file = run / "export/manifest.json"
    whole = json.loads(file.read_bytes(), parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n)
    file.write_text(json.dumps(whole, indent="\t", sort_keys=True), encoding, newline="\r\n")
    assert Predictor.load(run).predict(ROW) == Predictor.load(finished).predict(ROW)


def test_a_released_export_gets_a_checksum_with_its_next_format(tmp_path):
    run = shutil.copytree(ROOT / "tests/released/format-1/tabular", tmp_path / "run")
    succeed("export", run, "--formats", "paddlejs")
    verify_checksums(run / "export")
    edit(run / "export", EDITS["labels"])
    with pytest.raises(DamagedError):
        Predictor.load(run)
