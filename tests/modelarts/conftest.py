"""Every test here talks to loopback alone, with made-up keys and an empty home folder."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.modelarts import stand_in
from tests.modelarts.containers import Containers
from tests.modelarts.storage_server import Storage, served
from tests.support import cli


@pytest.fixture(autouse=True)
def isolated(loopback_only, tmp_path, tmp_path_factory, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("HUAWEICLOUD_", "OBS_", "S3_", "MA_", "VC_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    # Libraries keep the caches that they have: a new one of fonts takes seconds.
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")))
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("HUAWEICLOUD_SDK_AK", stand_in.ACCESS_KEY)
    monkeypatch.setenv("HUAWEICLOUD_SDK_SK", stand_in.SECRET_KEY)
    monkeypatch.setenv("HUAWEICLOUD_SDK_SECURITY_TOKEN", stand_in.TOKEN)
    monkeypatch.setenv("HUAWEICLOUD_SDK_PROJECT_ID", stand_in.PROJECT)
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setattr("trainers.modelarts.service.POLL_SECONDS", 0.3)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    storage = Storage()
    service = stand_in.StandIn(storage, Containers(tmp_path_factory.mktemp("containers"), storage))
    with served(storage) as storage.url, served(service.app) as service.url:
        yield storage, service


@pytest.fixture
def storage(servers, isolated, monkeypatch):
    storage, _ = servers
    storage.start_afresh()
    monkeypatch.setenv("S3_ENDPOINT", storage.url)
    return storage


@pytest.fixture
def service(servers, storage, tmp_path_factory, monkeypatch):
    _, service = servers
    service.start_afresh(tmp_path_factory.mktemp("logs"))
    monkeypatch.delenv("S3_ENDPOINT")  # the commands have a flag for it
    yield service
    for job in service.jobs:
        service.kill(job)


@pytest.fixture
def modelarts(service, storage, tmp_path_factory):
    """Runs `modelarts WORD ...` with a file of job settings that names the two servers."""
    settings = tmp_path_factory.mktemp("settings") / "job.yaml"
    settings.write_text(
        f"endpoint: {service.url}\nobs-endpoint: {storage.url}\nstorage: {storage.address}/team\n"
        f"engine: {stand_in.MINDSPORE}\nflavor: cpu.8u\n"
    )
    return lambda word, *arguments: cli("modelarts", word, "--config", settings, *arguments)
