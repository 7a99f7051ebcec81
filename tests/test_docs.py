"""The README's commands run, the library's first example too, and the docs' links lead somewhere."""

import json
import re
import shlex
import shutil
import subprocess
import zipfile
from pathlib import Path

import pandas
import pytest

import optim
import recipes
import trainers
from tests.support import NER_SAMPLE, ROOT, TABLE_SAMPLE, TEXT_SAMPLE, cli, python, script

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_commands_in_the_readme_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(NER_SAMPLE, "train.conll")
    shutil.copy(TEXT_SAMPLE, "reviews.csv")
    pandas.read_csv(TABLE_SAMPLE).to_excel("penguins.xlsx", index=False)
    commands = [shlex.split(line, comments=True) for block in blocks("README.md", "sh") for line in block.splitlines()]
    for target in [words for words in commands if words[0] == "make"]:
        planned = subprocess.run([*target, "--dry-run"], cwd=ROOT, capture_output=True, text=True, check=True).stdout
        commands += [["python", *shlex.split(line)[1:]] for line in planned.splitlines() if " -m recipes" in line]
    answers = []
    for _, _, module, *flags in [words for words in commands if words[0] != "make"]:
        recipe = module.split(".")[1:]
        output = cli(*recipe, *flags, *["--max-steps", 2, "--max-metric-drop", 1] * len(recipe))
        assert output.status == 0, output.err
        answers += [] if recipe else [json.loads(output.out)]
    assert ["entities" in answer for answer in answers] == [True, False, True]


def test_the_librarys_first_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("example.py").write_text(blocks("docs/library.md", "python")[0])
    assert float(script("example.py").out.split()[-1]) > 0.8
    assert Path("runs/digits/export/model.onnx").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8")) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (file, anchor)


@pytest.mark.parametrize("package", [recipes, trainers, optim])
def test_every_public_name_exists_and_is_in_the_docs(package):
    docs = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    for name in package.__all__:
        assert getattr(package, name) and re.search(rf"\b{name}\b", docs), name


def test_the_wheel_has_every_file_of_the_packages(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "tests", "build")
    )
    wanted = {
        path.relative_to(source).as_posix()
        for name in ("recipes", "trainers", "optim")
        for path in (source / name).rglob("*")
        if path.is_file()
    }
    built = python(
        "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index", "--wheel-dir", tmp_path, source
    )
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == wanted
