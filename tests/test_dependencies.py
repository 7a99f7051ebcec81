"""setup.cfg names all that is imported, within bounds that hold the tested versions."""

import ast
import configparser
import re
import subprocess
import sys
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT

OWN = ("recipes", "trainers", "optim", "tests", "benchmarks", "examples")
PRODUCT = OWN[:3]
FOR_DEVELOPERS = ("dev", "benchmarks")
NUMBERED_BY_YEAR = {"certifi", "packaging", "regex"}
WITH_PADDLE = ROOT / "tests/export/paddlejs/write_models.py"  # runs in environments of its own


def declared(leave_out=()):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    extras = [lines for extra, lines in setup["options.extras_require"].items() if extra not in leave_out]
    return [Requirement(line) for line in "\n".join([setup["options"]["install_requires"], *extras]).split()]


def bound(requirement, *operators):
    return next((each.version for each in requirement.specifier if each.operator in operators), None)


def imports(folders):
    for path in {path for folder in folders for path in (ROOT / folder).rglob("*.py")} - {WITH_PADDLE}:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


@pytest.mark.slow
@pytest.mark.parametrize(("folders", "leave_out"), [(PRODUCT, FOR_DEVELOPERS), (OWN, ())], ids=["product", "all"])
def test_all_that_is_imported_is_declared(folders, leave_out):
    names = {canonicalize_name(each.name) for each in declared(leave_out)}
    provided = {
        module for module, owners in packages_distributions().items() if names & {*map(canonicalize_name, owners)}
    }
    provided |= {name.replace("-", "_") for name in names}  # the benchmarks' peers need not be installed
    assert set(imports(folders)) - {*OWN, *sys.stdlib_module_names} - provided == set()


def test_all_have_a_lower_bound_and_what_users_install_has_an_upper_one():
    assert [each.name for each in declared() if not bound(each, ">=", "==")] == []
    assert {each.name for each in declared(FOR_DEVELOPERS) if not bound(each, "<", "==")} == NUMBERED_BY_YEAR


def test_the_tested_versions_lie_within_the_bounds_and_in_the_last_major_version():
    pins = re.findall(r"^([\w.-]+)==([^;\s]+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    tested = {canonicalize_name(name): version for name, version in pins}
    for each in declared():
        version = tested[canonicalize_name(each.name)]
        assert version in each.specifier, each
        assert bound(each, "<") in (None, str(int(version.partition(".")[0]) + 1)), each


def test_the_oldest_environment_takes_every_lower_bound():
    done = subprocess.run(
        ["make", "--no-print-directory", "lower-bounds"], cwd=ROOT, capture_output=True, text=True, check=True
    )
    assert set(done.stdout.split()) == {f"{each.name}=={bound(each, '>=')}" for each in declared() if bound(each, ">=")}
