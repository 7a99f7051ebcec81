"""The docs' commands and programs work, and what they name exists."""

import json
import os
import re
import shlex
import shutil
import subprocess
import urllib.request
import zipfile
from pathlib import Path

import pytest

import optim
import recipes
import trainers
from tests import flag_reference
from tests.labelled import read_csv, write_csv
from tests.support import ROOT, best_weights, cli, close_to, python, running_server, script, succeed

PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/*.md"))]
CHANGELOG = ROOT / "CHANGELOG.md"
DOCUMENTED_MODEL = "google/bert_uncased_L-2_H-128_A-2"
OTHER_PROGRAMS_FLAGS = {
    *("--nproc-per-node", "--worker-num", "--local-worker-num", "--join"),  # torchrun and msrun
    *("--package-lock-only", "--omit-lockfile-registry-resolved"),  # npm
    *("--bind", "--directory"),  # http.server
    "--internal-host",  # label-studio
    "--no-NAME",  # a recipe of one's own
    "--unlabeled",  # a second spelling, which no parser lists
}


@pytest.fixture(scope="module")
def parsers():
    return flag_reference.parsers()


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """Work in an empty folder that has the samples where a clone has them."""
    shutil.copytree(ROOT / "recipes" / "samples", tmp_path / "recipes" / "samples")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def briefly(tiny_bert):
    """Return the flags that make a documented training command quick."""
    return ["--model", tiny_bert, "--max-steps", 2]


def blocks(page, language, heading=""):
    """Return the page's code blocks in this language, from the heading on."""
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text[text.index(heading) :], re.DOTALL)


def commands(block):
    """Return the arguments of each `python -m recipes` command in a shell block."""
    lines = re.findall(r"-m recipes[. ](.*)", block.replace("\\\n", ""))
    return [shlex.split(line, comments=True) for line in lines]


def run(block, training_flags=()):
    """Run a block's commands, with more flags for those that train, and return the answers of `predict`."""
    answers = []
    for words in commands(block):
        output = cli(*words, *(training_flags if words[0] in recipes.__all__ else ()))
        assert output.status == 0, output.err
        if words[0] == "predict":
            answers += map(json.loads, output.out.splitlines())
    return answers


def shown_answers(page):
    return [json.loads(block) for block in blocks(page, "json")]


def first_line(path):
    return Path(path).read_text(encoding="utf-8-sig").splitlines()[0]


@pytest.mark.slow
def test_the_readme_gives_the_answer_that_it_shows(clone):
    assert run(blocks("README.md", "sh")[1]) == close_to(shown_answers("README.md"), 0.1)
    assert Path("runs/support/report.html").exists()


def test_the_chinese_readme_starts_with_the_same_commands():
    assert blocks("README.zh.md", "sh")[:2] == blocks("README.md", "sh")[:2]
    assert shown_answers("README.zh.md") == shown_answers("README.md")


@pytest.mark.slow
def test_the_tutorial_leads_from_a_file_to_a_served_model(clone):
    *steps, serve, curl = blocks("docs/tutorial.md", "sh")
    *predicted, served = shown_answers("docs/tutorial.md")
    answers = run("".join(steps))
    assert [answer.keys() for answer in answers] == [answer.keys() for answer in predicted]
    assert (answers[0]["label"], answers[1]["abstain"]) == ("repair", True)
    assert first_line("runs/answers.csv") == blocks("docs/tutorial.md", "csv")[1].splitlines()[0]

    _, url, _, header, _, body = shlex.split(curl)
    with running_server("-m", "recipes", *commands(serve)[0], env=os.environ | {"PYTHONPATH": str(ROOT)}) as server:
        url = url.replace("http://127.0.0.1:8000", server.address)
        request = urllib.request.Request(url, body.encode(), dict([header.split(": ")]))
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(request, timeout=60) as reply:
            (answer,) = json.load(reply)["answers"]
    assert (answer.keys(), answer["label"]) == (served["answers"][0].keys(), "delivery")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "keys"),
    [
        ("text", {"label", "score", "scores"}),
        ("ner", {"text", "entities"}),
        ("relations", {"text", "entities", "relations"}),
        ("intents", {"text", "label", "score", "scores", "entities"}),
    ],
)
def test_the_first_commands_of_a_recipe_for_texts_work(page, keys, clone, briefly):
    (answer,) = run(blocks(f"docs/{page}.md", "sh")[0], briefly)
    assert answer.keys() == keys


@pytest.mark.slow
def test_the_guide_to_tables_works(clone):
    fruit, flower = run("".join(blocks("docs/tabular.md", "sh")), ["--epochs", 15, "--backend", "torch"])
    assert (fruit["label"], flower["label"]) == (shown_answers("docs/tabular.md")[0]["label"], "setosa")


@pytest.mark.slow
def test_the_guide_to_no_labels_leads_to_a_measured_precision(clone):
    copy, *steps, serve = blocks("docs/no-labels.md", "sh")
    subprocess.run(copy, shell=True, check=True)
    truth = {row["text"]: row["label"] for row in read_csv(Path("recipes/samples/text.csv"))}
    for step in steps:
        run(step, ["--epochs", 0])
        for selection in Path().glob("round*.csv"):
            assert first_line(selection) == blocks("docs/no-labels.md", "csv")[0].splitlines()[0]
            write_csv(selection, [{**row, "label": truth[row["text"]]} for row in read_csv(selection)])
    answers = trainers.Predictor.load(commands(serve)[0][1]).predict(
        ["My parcel has not arrived.", "Who won the match?"]
    )
    assert (answers[0]["label"], answers[1]["abstain"]) == ("delivery", True)


@pytest.mark.slow
def test_the_guide_to_few_labels_works(clone, briefly):
    page = "docs/few-labels.md"
    subprocess.run(blocks(page, "sh")[0].splitlines()[0], shell=True, check=True)
    run("".join(blocks(page, "sh")), briefly)
    shown_headers = [block.splitlines()[0] for block in blocks(page, "csv")]
    assert [first_line("runs/first/suspects.csv"), first_line("next.csv")] == shown_headers
    assert "teacher" in json.loads(Path("runs/student/review.json").read_bytes())


@pytest.mark.slow
def test_the_guide_to_few_labels_works_for_a_table(clone):
    table = "recipes/samples/tabular.csv"
    Path("labelled.csv").write_text("".join(Path(table).read_text().splitlines(keepends=True)[:61]))
    train = ["tabular", "--backend", "torch", "--max-steps", 5]
    succeed(*train, "--train", "labelled.csv", "--augment", 1, "--unlabelled", table, "--output-dir", "teacher")
    succeed(*train, "--train", table, "--teacher", "teacher", "--folds", 2, "--output-dir", "student")
    assert json.loads(Path("student/metrics.json").read_bytes())["cv"]["overlap"] == 0


@pytest.mark.slow
def test_the_techniques_of_the_guide_to_training_work_together(clone, briefly):
    rows = [{"text": f"{a} {b}", "labels": [a, b]} for a in "abc" for b in "defg"]
    Path("labels.jsonl").write_text("\n".join(map(json.dumps, rows)))
    techniques = "--layer-decay 0.8 --freeze-layers 1 --fgm --ema --label-smoothing 0.1 --class-weights balanced"
    succeed("text", "--train", "labels.jsonl", *techniques.split(), *briefly, "--output-dir", "run")
    assert trainers.Predictor.load("run").labels == list("abcdefg")


@pytest.mark.slow
def test_the_first_command_of_the_guide_to_training_can_be_given_again(clone, briefly):
    (command,) = commands(blocks("docs/training.md", "sh")[0])
    assert "starts from its first step" in succeed(*command, *briefly)
    assert "has finished" in succeed(*command, *briefly)


@pytest.mark.slow
def test_the_guide_to_scores_holds_out_what_it_shows(clone):
    output = cli(*commands(blocks("docs/scores.md", "sh")[0])[0])
    held_out, scores = blocks("docs/scores.md", "text")[0].splitlines()
    assert held_out in output.err and scores.partition(",")[0] in output.out


@pytest.mark.slow
def test_the_guide_to_explaining_works(clone, briefly):
    text, table = blocks("docs/explaining.md", "sh")
    for ours, shown in zip([*run(text, briefly), *run(table)], shown_answers("docs/explaining.md"), strict=True):
        assert ours.keys() == shown.keys() and ours["explanation"][0].keys() == shown["explanation"][0].keys()
    assert (ours["label"], ours["explanation"][-1]["column"]) == (shown["label"], shown["explanation"][-1]["column"])


@pytest.mark.slow
def test_the_guide_to_deployment_works(clone, briefly):
    page = "docs/deployment.md"
    succeed(*commands(blocks("README.md", "sh")[1])[0], *briefly, "--max-steps", 40, "--lr", 0.01)
    (fp32,) = run(blocks(page, "sh")[0])
    (int8,) = run(blocks(page, "sh", "## FP16 and INT8")[0])
    assert fp32.keys() == int8.keys() == shown_answers(page)[0].keys()


@pytest.mark.slow
def test_the_examples_of_the_python_api_work(clone, tiny_bert):
    program = "".join(blocks("docs/python.md", "python")).replace(DOCUMENTED_MODEL, tiny_bert.as_posix())
    exec(program, names := {})
    assert names["result"].config.epochs == 2
    assert names["answers"][0]["scores"].keys() == {"delivery", "refund", "repair"}
    assert (names["vectors"].shape, len(names["streamed"]), names["scores"]["examples"]) == ((1, 32), 126, 126)
    assert trainers.Predictor.load("model", "int8").labels == ["apple", "lemon", "plum"]


@pytest.mark.slow
def test_a_model_of_ones_own_trains_until_its_callback_stops_it(clone, capsys):
    program, callback, _ = blocks("docs/library.md", "python")
    program = program.replace("rates={", "callbacks=[StopWhenGood()], rates={").replace('"epochs": 5', '"epochs": 50')
    exec(callback + program, names := {})
    metrics = names["result"].metrics
    assert metrics.train.epochs < 50 and metrics.dev.accuracy >= 0.9
    assert f"Stopped after step {metrics.train.steps}." in capsys.readouterr().out
    assert Path("runs/digits/export/model.onnx").exists() and Path("runs/digits/report.html").exists()


@pytest.mark.slow
def test_a_recipe_of_ones_own_checks_its_settings_and_resumes(clone):
    own = "import torch\nmake_model = lambda width: torch.nn.Linear(1, width)\nload_examples = lambda: [([0.0], 1)]\n"
    Path("recipe.py").write_text(own + blocks("docs/library.md", "python")[2])
    Path("settings.yaml").write_text("width: 3\nexport: none\noutput-dir: run\n")
    command = ["recipe.py", "--config", "settings.yaml", "--resume"]
    assert script(*command).status == 0
    assert best_weights("run")["weight"].shape == (3, 1)
    assert script(*command, "--note", "again").status == 0
    for width in (0, 4):  # out of bounds, and changed on a resume
        output = script(*command, "--width", width)
        assert (output.status, "width" in output.err) == (2, True)


def test_the_page_of_flags_is_current():
    assert flag_reference.PAGE.read_text(encoding="utf-8") == flag_reference.page(), "python -m tests.flag_reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_takes_the_flags_and_values_that_it_is_shown_with(page, parsers):
    for words in commands("".join(blocks(page, "sh"))):
        # `modelarts submit` has a recipe's command after "--".
        parts = [words[: words.index("--")], words[words.index("--") + 1 :]] if "--" in words else [words]
        for part in parts:
            name = next(name for name in parsers if part[: len(name.split())] == name.split())
            flags = parsers[name].parse(part[len(name.split()) :])
            if name in recipes.__all__:
                getattr(recipes, name).Config.of(flags)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_flags_files_and_make_targets_that_are_named_exist(page, parsers):
    text = page.read_text(encoding="utf-8")
    known = {flag.replace("_", "-") for parser in parsers.values() for flag in parser._option_string_actions}
    named = {flag.replace("_", "-") for flag in re.findall(r"(?<![\w!-])--[a-z][\w-]*", text)}
    assert named - known <= OTHER_PROGRAMS_FLAGS
    paths = re.findall(r"`((?:trainers|recipes|optim|tests|benchmarks|examples)/[a-z_/.-]*)`", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    assert set(re.findall(r"(?m)^make ([\w-]+)", "".join(blocks(page, "sh")))) <= set(targets)


@pytest.mark.parametrize("page", [*PAGES, CHANGELOG], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"`[^`\n]+`", "", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8")) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (file, anchor)


@pytest.mark.parametrize("package", [recipes, trainers, optim])
def test_every_public_name_exists_and_is_in_the_docs(package):
    docs = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    for name in package.__all__:
        assert getattr(package, name) and re.search(rf"\b{name}\b", docs), name


@pytest.mark.slow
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
