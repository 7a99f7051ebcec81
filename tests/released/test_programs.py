"""What users wrote against an earlier release must run as it is."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest

import recipes
from tests.support import cli, script

HERE = Path(__file__).parent
# Each command's flags, with their choices, or a value that they take, or none for a switch.
FLAGS = {folder: json.loads((HERE / folder / "flags.json").read_bytes()) for folder in ("programs", "format-2")}
COMMANDS = [(release, command) for release in FLAGS for command in FLAGS[release]]


# own_model.py is run by test_supplement.py.
@pytest.mark.parametrize("name", ["recipes_in_python", "trainer", "own_recipe", "drop_in", "commands"])
def test_a_program_runs(name, tmp_path, monkeypatch):
    runs = shutil.ignore_patterns("finished", "interrupted")
    monkeypatch.chdir(shutil.copytree(HERE / "format-1-supplement", tmp_path / "copy", ignore=runs))
    result = script(HERE / "programs" / f"{name}.py")
    assert result.status == 0, result.err


@pytest.mark.parametrize(("release", "command"), COMMANDS)
@pytest.mark.parametrize("joint", ["-", "_"])
def test_a_command_takes_its_flags(release, command, joint):
    flags = {"--" + flag[2:].replace("-", joint): values.split("|") for flag, values in FLAGS[release][command].items()}
    words = [word for flag, values in flags.items() for word in (flag, values[0]) if word]
    assert cli(*command.split(), *words, "--help").status == 0
    # So that was no accident: an unknown flag is refused beside --help too.
    assert cli(*command.split(), *words, "--unknown", "--help").status == 2


@pytest.mark.parametrize(("release", "command"), COMMANDS)
def test_a_flag_offers_its_choices(release, command):
    lines = [line.split() for line in cli(*command.split(), "--help").out.splitlines() if line.startswith("  --")]
    offered = {flag: set(values[0].strip("[{}]").replace(",", "|").split("|")) for flag, *values in lines if values}
    for flag, values in FLAGS[release][command].items():
        assert "|" not in values or set(values.split("|")) <= offered[flag], flag


@pytest.mark.parametrize("recipe", ["iris", "tabular", "text", "ner"])
@pytest.mark.parametrize("release", FLAGS)
def test_a_recipes_flags_are_fields_of_its_config(release, recipe):
    fields = {f"--{field.name.replace('_', '-')}" for field in dataclasses.fields(getattr(recipes, recipe).Config)}
    assert FLAGS[release][recipe].keys() - fields <= {
        "--config",
        "--init-method",
        "--rank",
        "--world-size",
        "--num-gpus",
    }
