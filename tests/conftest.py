import functools
import os
import re
import shutil
import socket
import sys
from importlib.util import find_spec
from pathlib import Path

# Before the libraries that read them are imported. The test processes share the cores, so each takes one.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("GLOG_v", "3")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of some hundred subprocesses compiles the package anew

import pytest
from hypothesis import settings

import trainers  # noqa: F401  (before a test imports onnx, as an old MindSpore needs)
from tests import support

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

LACKS_MINDSPORE = sys.version_info >= (3, 13) and find_spec("mindspore") is None  # it has no wheel there
collect_ignore_glob = ["*mindspore*"] if LACKS_MINDSPORE else []
if os.name == "nt":  # these import modules that only POSIX has
    collect_ignore_glob += ["workflows/test_terminal.py", "modelarts/test_platform.py", "released/*"]
if not os.environ.get("RECIPES_LABEL_STUDIO"):  # `make test-label-studio` sets it to that program's path
    collect_ignore_glob += ["inference/test_real_label_studio.py"]
if not os.environ.get("RECIPES_GGUF"):  # these need llama.cpp and a model for it
    collect_ignore_glob += ["annotate/test_llama_server.py"]


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("RECIPES_DATA"):
        pytest.skip("missing data: RECIPES_DATA is not set")
    return Path(os.environ["RECIPES_DATA"])


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """The folder of a random BERT, as transformers saves it."""
    return support.save_tiny_model(tmp_path_factory.mktemp("tiny_bert"))


@pytest.fixture(scope="session")
def tokenizer():
    return support.tiny_tokenizer().backend_tokenizer


@pytest.fixture(scope="session")
def run_of(tiny_bert, tmp_path_factory):
    """The folder of a small run of each kind in `kinds.INPUTS`, which is trained when it is first asked for."""
    from tests import kinds

    return functools.cache(lambda kind: kinds.train(kind, tiny_bert, tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="session")
def browser():
    """Headless Chromium with software WebGL. It resolves no name, so a page can reach loopback alone."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH. On Debian: apt-get install chromium")
    flags = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-quic", "--disable-component-update"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture
def loopback_only(monkeypatch):
    """Python's sockets look every host up, even one given by its number, and only loopback is ever found."""
    look_up, refused = socket.getaddrinfo, []

    def guarded(host, *arguments, **options):
        if host != "127.0.0.1":
            refused.append(host)
            raise socket.gaierror(f"{host} is not loopback")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert not refused


def pytest_collection_modifyitems(config, items):
    """Without MindSpore, leave out each test that says in its name, its parameters or a mark that it needs it."""
    if LACKS_MINDSPORE:
        left_out = [item for item in items if _needs_mindspore(item)]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


def _needs_mindspore(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return item.get_closest_marker("mindspore") or re.search(
        "mindspore|msrun|both_backends", f"{item.name} {parameters}"
    )


def pytest_terminal_summary(terminalreporter):
    if LACKS_MINDSPORE:
        terminalreporter.write_line("The tests of MindSpore were left out, since it has no release for this Python.")


def pytest_runtest_setup(item):
    if marker := item.get_closest_marker("cuda"):
        import torch

        if torch.cuda.device_count() < (gpus := marker.kwargs.get("gpus", 1)):
            pytest.skip(f"missing hardware: {gpus} GPU(s)")
    if item.get_closest_marker("ascend"):
        import mindspore

        if not mindspore.device_context.ascend.is_available():
            pytest.skip("missing hardware: an Ascend NPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_unexplained_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_unexplained_skip((yield))


def _fail_unexplained_skip(report):
    reason = str(report.longrepr)
    excused = "missing hardware:" in reason or "missing data:" in reason
    if report.skipped and os.environ.get("RECIPES_STRICT_SKIPS") and not excused:
        report.outcome, report.longrepr = "failed", f"Skipped, but not for missing hardware or data: {reason}"
    return report
