"""The docs' commands and programs work, and what they name exists."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import ModuleType

import pandas
import pytest

import optim
import recipes
import trainers
from tests import flag_reference
from tests.labelled import blob_rows, topic_rows, write_csv
from tests.support import NER_SAMPLE, ROOT, TABLE_SAMPLE, TEXT_SAMPLE, best_weights, cli, python, script, succeed
from trainers.backends.torch import network
from trainers.models.architecture import ENCODERS
from trainers.onnx import architecture as graphs

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


OTHERS_FLAGS = {
    *("--nproc-per-node", "--worker-num", "--local-worker-num", "--join"),  # torchrun and msrun
    *("--package-lock-only", "--omit-lockfile-registry-resolved", "--directory"),  # npm and http.server
    "--unlabeled",  # a second spelling, which no parser lists
    *("--exports-only", "--checkout", "--models", "--no-NAME"),  # benchmarks, and a recipe of one's own
}


@pytest.fixture(scope="module")
def parsers():
    return flag_reference.parsers()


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
    shown = json.loads(blocks("README.md", "json")[0].replace(", ...", ""))
    assert (shown.keys(), shown["text"]) == (answers[0].keys(), answers[0]["text"])
    assert all(shown["text"][each["start"] : each["end"]] == each["text"] for each in shown["entities"])


def test_the_guide_for_few_labels_runs(tiny_bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(Path("tickets.csv"), topic_rows(8))
    write_csv(Path("check.csv"), topic_rows(5, 1))
    Path("inbox.txt").write_text("\n".join(row["text"] for row in topic_rows(50, 2)))
    Path("chatter.txt").write_text("w x y z\n")
    for _, _, module, *flags in map(shlex.split, "".join(blocks("docs/few-labels.md", "sh")[:4]).splitlines()):
        recipe = module.split(".")[1:]
        succeed(
            *recipe,
            *[10 if each == "100" else each for each in flags],
            *["--model", tiny_bert, "--epochs", 1] * len(recipe),
        )
    assert (
        json.loads(blocks("docs/few-labels.md", "json")[0]).keys()
        == trainers.Predictor.load("runs/second").predict("a")[0].keys()
    )


def test_the_search_over_settings_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(Path("penguins.csv"), blob_rows(150))
    exec(blocks("docs/training.md", "python")[1], {})
    assert trainers.Predictor.load("model", "int8").labels == ["a", "b", "c"]


def test_the_page_of_flags_is_current():
    assert flag_reference.PAGE.read_text(encoding="utf-8") == flag_reference.page(), "python -m tests.flag_reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_takes_the_flags_and_values_that_it_is_shown_with(page, parsers):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    for command in (match[1] for line in lines if (match := re.search(r"-m recipes[. ](.*)", line))):
        words = shlex.split(re.sub(r"\[-.*?\]", "", command), comments=True)
        for part in [words[: words.index("--")], words[words.index("--") + 1 :]] if "--" in words else [words]:
            name = next(name for name in parsers if part[: len(name.split())] == name.split())
            flags = parsers[name].parse(part[len(name.split()) :])
            if name in recipes.__all__:
                getattr(recipes, name).Config.of(flags)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_flags_and_files_that_are_named_exist(page, parsers):
    text = page.read_text(encoding="utf-8")
    known = {flag.replace("_", "-") for parser in parsers.values() for flag in parser._option_string_actions}
    assert {flag.replace("_", "-") for flag in re.findall(r"(?<![\w!-])--[a-z][\w-]*", text)} - known <= OTHERS_FLAGS
    paths = re.findall(r"`((?:trainers|recipes|optim|tests|benchmarks|examples)/[a-z_/.-]*)`", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_architecture_lists_the_layers_that_are_enforced_and_the_tests_mirror_them():
    page, settings = ((ROOT / name).read_text(encoding="utf-8") for name in ("docs/architecture.md", "pyproject.toml"))
    rows = [" | ".join(re.findall(r"\w+", row)) for row in re.findall(r"(?m)^\| (`\w+/`.*?) \|", page)]
    assert rows[::-1] == re.findall(
        r'"(.*)"', re.search(r"exhaustive = true\nlayers = \[(.*?)\]", settings, re.DOTALL)[1]
    )
    folders = {path.relative_to(ROOT / "tests").parts[0] for path in ROOT.glob("tests/*/**/test_*.py")}
    assert folders - {"recipes", "optim", "released"} <= set(" | ".join(rows).split(" | "))


def test_the_python_of_the_guides_runs(tmp_path, monkeypatch, tiny_bert, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("trainers.engine.starting.choose_model", lambda train, few_shot: str(tiny_bert))
    shutil.copy(TEXT_SAMPLE, "reviews.csv")
    exec(blocks("docs/training.md", "python")[0], names := {})
    assert capsys.readouterr().out.split()[-2:] == [str(names["result"].metrics.dev.accuracy), "0.001"]

    succeed("ner", "--train", NER_SAMPLE, "--max-steps", 2, "--output-dir", "runs/names")
    shutil.copy(NER_SAMPLE, "test.conll")
    Path("texts.txt").write_text("Oslo\n")
    exec(blocks("docs/deployment.md", "python")[0], names)
    assert names["predictor"].labels == ["LOC", "ORG", "PER"]


def test_the_librarys_first_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("example.py").write_text(blocks("docs/library.md", "python")[0])
    assert float(script("example.py").out.split()[-1]) > 0.8
    assert Path("runs/digits/export/model.onnx").exists() and Path("runs/digits/report.html").exists()


def test_the_librarys_callback_and_recipe_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, callback, recipe = blocks("docs/library.md", "python")
    with_callback = first.replace("rates={", "callbacks=[StopWhenGood()], rates={").replace(
        '"epochs": 5', '"epochs": 50'
    )
    exec(callback + with_callback, names := {})
    assert names["result"].metrics.train.epochs < 50 and names["result"].metrics.dev.accuracy >= 0.9

    own = "import torch\nmake_model = lambda width: torch.nn.Linear(1, width)\nload_examples = lambda: [([0.0], 1)]\n"
    Path("recipe.py").write_text(own + recipe)
    assert script("recipe.py", "--width", 3, "--export", "none", "--output-dir", "run").status == 0
    assert best_weights("run")["weight"].shape == (3, 1)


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


def test_the_encoder_and_the_recipe_of_the_guide_to_extending_work(tmp_path, monkeypatch):
    modules = []
    for source in blocks("docs/extending.md", "python"):
        name = source.splitlines()[0].removeprefix("# ").removesuffix(".py").replace("/", ".")
        monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
        exec(source, vars(module))
        modules.append(module)
    description, on_torch, graph, recipe = modules
    monkeypatch.setitem(ENCODERS, "quadratic", description.Quadratic)
    monkeypatch.setitem(network.BUILDERS, description.Quadratic, on_torch.QuadraticModule)
    monkeypatch.setitem(graphs.BUILDERS, description.Quadratic, graph)

    ring = [{"x": x / 20 + 0.01, "label": "out" if abs(x) > 20 else "in"} for x in range(-40, 40)]  # no line parts them
    settings = {"train": ring, "lr": 0.1, "export": ["fp16", "int8"], "output_dir": tmp_path}
    assert recipe.run(recipes.tabular.Config.of(settings)).config.backend == "torch"
    answers = trainers.Predictor.load(tmp_path, "int8").predict([[-1.8], [0.1], [1.8]])
    assert [answer["label"] for answer in answers] == ["out", "in", "out"]
