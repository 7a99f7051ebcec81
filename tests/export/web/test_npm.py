"""With the real npm, against a registry of the test's own that the user's configuration names."""

import base64
import hashlib
import io
import json
import os
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import cli, serving
from trainers import RunError
from trainers.export.web import npm

pytestmark = pytest.mark.slow
DRY_RUN = ["tabular", "--backend", "torch", "--export", "web", "--dry-run"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def registry(tmp_path, cache, monkeypatch):
    """Its folder, which starts empty."""
    folder = tmp_path / "registry"
    folder.mkdir()
    with serving(folder) as address:
        settings = {"registry": address, "cache": tmp_path / "npm", "noproxy": "127.0.0.1"}
        settings["fetch_retries"] = 0  # or npm waits 70 s to try a package with a wrong hash twice more
        for name, value in settings.items():
            monkeypatch.delenv(f"npm_config_{name}", raising=False)
            monkeypatch.setenv(f"NPM_CONFIG_{name.upper()}", str(value))
        yield folder


def publish(registry, code):
    """Returns the hash of the package "plain", whose scripts would each leave a file."""
    scripts = dict.fromkeys(("preinstall", "install", "postinstall", "prepare"), f"touch {registry / 'ran'}")
    described = {"name": "plain", "version": "1.0.0", "scripts": scripts}
    with tarfile.open(registry / "plain.tgz", "w:gz") as archive:
        for file, text in {"package.json": json.dumps(described), "index.js": code, "../outside.js": ""}.items():
            member = tarfile.TarInfo(f"package/{file}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    versions = {"1.0.0": {**described, "dist": {"tarball": f"{os.environ['NPM_CONFIG_REGISTRY']}/plain.tgz"}}}
    (registry / "plain").write_text(json.dumps({"name": "plain", "versions": versions}))
    return "sha512-" + base64.b64encode(hashlib.sha512((registry / "plain.tgz").read_bytes()).digest()).decode()


def pin(project, integrity):
    root = {"dependencies": {"plain": "1.0.0"}}
    packages = {"": root, "node_modules/plain": {"version": "1.0.0", "integrity": integrity, "hasInstallScript": True}}
    (project / "package.json").write_text(json.dumps(root))
    (project / "package-lock.json").write_text(json.dumps({"lockfileVersion": 3, "packages": packages}))


@pytest.mark.parametrize("project", ["trainers/export/web", "tests/export/paddlejs"])
def test_a_lock_file_has_a_hash_for_every_package_and_names_no_registry(project):
    """npm takes a package without a hash unchecked."""
    text = (Path(__file__).parents[3] / project / "package-lock.json").read_text()
    assert all(each["integrity"].startswith("sha512-") for path, each in json.loads(text)["packages"].items() if path)
    assert '"resolved"' not in text


def test_packages_are_fetched_once_for_all_callers_and_run_nothing(registry, tmp_path, monkeypatch, capsys):
    pin(tmp_path, publish(registry, "hello"))
    with ThreadPoolExecutor(3) as pool:
        (modules,) = set(pool.map(npm.install, [tmp_path] * 3))
    assert (modules / "plain" / "index.js").read_text() == "hello"
    assert capsys.readouterr().err.count("Fetching") == 1
    assert not [*tmp_path.rglob("outside.js"), *registry.glob("ran")]
    monkeypatch.setenv("PATH", "")
    assert npm.install(tmp_path) == modules


def test_a_package_that_does_not_match_its_hash_is_refused_and_not_kept(registry, cache, tmp_path):
    pin(tmp_path, publish(registry, "hello"))
    publish(registry, "tampered")
    with pytest.raises(RunError, match="integrity checksum failed") as refusal:
        npm.install(tmp_path)
    assert "\n" not in str(refusal.value)
    assert [path.suffix for path in cache.glob("*/npm/*")] in ([], [".lock"])


def test_a_tampered_hash_is_refused_even_with_the_package_in_the_cache(registry, tmp_path):
    pin(tmp_path, publish(registry, "hello"))
    npm.install(tmp_path)
    pin(tmp_path, "sha512-" + base64.b64encode(bytes(64)).decode())
    with pytest.raises(RunError, match="integrity checksum failed"):
        npm.install(tmp_path)


def test_an_npm_that_ends_well_without_installing_is_an_error(registry, tmp_path, monkeypatch):
    pin(tmp_path, publish(registry, "hello"))
    monkeypatch.setenv("NPM_CONFIG_DRY_RUN", "true")
    with pytest.raises(RunError, match="npm could not fetch"):
        npm.install(tmp_path)


def test_a_failed_fetch_stops_a_run_before_training_and_a_dry_run_fetches_nothing(registry, cache, tmp_path):
    assert cli(*DRY_RUN).status == 0
    assert not cache.exists()
    output = cli(*DRY_RUN[:-1], "--output-dir", tmp_path / "run")
    assert (output.status, "npm could not fetch the browser's runtime" in output.err) == (1, True)
    assert not (tmp_path / "run").exists()


def test_a_missing_npm_is_named_by_a_dry_run_and_by_export(fruit, cache, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for output in (cli(*DRY_RUN), cli("export", fruit, "--formats", "web")):
        assert (output.status, "Install Node.js" in output.err) == (2, True)
