"""The pages for contributors, docs/architecture.md and docs/extending.md, agree with the code."""

import re
import sys
from types import ModuleType

import pytest

import trainers
from tests.support import ROOT, cli
from trainers.backends.torch import network
from trainers.export.web.export import KINDS_IN_JAVASCRIPT
from trainers.models.architecture import ENCODERS
from trainers.onnx import architecture as graphs
from trainers.tasks.registry import TARGETS


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_architecture_lists_the_layers_that_are_enforced_and_the_tests_mirror_them():
    page, settings = ((ROOT / name).read_text(encoding="utf-8") for name in ("docs/architecture.md", "pyproject.toml"))
    rows = [" | ".join(re.findall(r"\w+", row)) for row in re.findall(r"(?m)^\| (`\w+/`.*?) \|", page)]
    assert rows[::-1] == re.findall(
        r'"(.*)"', re.search(r"exhaustive = true\nlayers = \[(.*?)\]", settings, re.DOTALL)[1]
    )
    folders = {path.relative_to(ROOT / "tests").parts[0] for path in ROOT.glob("tests/*/**/test_*.py")}
    assert folders - {"recipes", "optim", "released"} <= set(" | ".join(rows).split(" | "))


@pytest.mark.slow
def test_the_target_the_recipe_and_the_encoder_of_the_guide_to_extending_work(tmp_path, monkeypatch):
    modules = []
    target, recipe, *encoder = blocks("docs/extending.md", "python")
    for source in (target, *encoder, recipe):
        name = source.splitlines()[0].removeprefix("# ").removesuffix(".py").replace("/", ".")
        monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
        exec(source, vars(module))
        modules.append(module)
    target, description, on_torch, graph, recipe = modules
    monkeypatch.setitem(TARGETS, "rating", target.Rating)
    monkeypatch.setitem(ENCODERS, "quadratic", description.Quadratic)
    monkeypatch.setitem(network.BUILDERS, description.Quadratic, on_torch.QuadraticModule)
    monkeypatch.setitem(graphs.BUILDERS, description.Quadratic, graph)

    rings = [{"x": x / 30 + 0.01, "label": str(1 + abs(x) // 20)} for x in range(-59, 60)]  # no line parts them
    settings = {"train": rings, "lr": 0.1, "folds": 2, "export": ["fp16", "int8"], "output_dir": tmp_path}
    assert recipe.run(settings).config.backend == "torch"
    answers = trainers.Predictor.load(tmp_path, "int8").predict([[-1.9], [0.1], [1.0], [1.9]])
    assert [answer["label"] for answer in answers] == ["3", "1", "2", "3"]
    header, row = cli("predict", tmp_path, "--text", "0.1", "--output-format", "csv").out.splitlines()
    assert header == "label,score,mean" and row.startswith("1,0.")
    with pytest.raises(trainers.InputError, match="no code for a model with 'rating'"):
        recipe.run({**settings, "export": "web", "output_dir": tmp_path / "web"})


def test_the_web_export_knows_which_kinds_the_page_has():
    source = "".join(
        (ROOT / f"trainers/inference/page/lib/{name}.js").read_text("utf-8") for name in ("task", "targets")
    )
    tables = " ".join(re.findall(r"const (?:FEATURIZERS|TARGETS) = \{([^}]*)\}", source))
    assert set(re.findall(r'([\w-]+)"?:', tables)) == set(KINDS_IN_JAVASCRIPT)
