"""The two ways to object storage, and what guards both SDKs."""

import ipaddress
import os
import sys
from pathlib import Path
from types import ModuleType

import pytest
from cryptography import x509

from tests.modelarts import moxing
from tests.modelarts.network import self_signed
from tests.modelarts.storage_server import served
from tests.support import cli
from trainers import InputError, RunError
from trainers.storage import remote
from trainers.storage.access import endpoint_url
from trainers.storage.remote import MoxingStore, ObsStore, download, open_store
from trainers.utils.addresses import Address


@pytest.fixture(params=["sdk", "moxing"])
def store(request, storage, monkeypatch):
    if request.param == "moxing":
        monkeypatch.setitem(sys.modules, "moxing", moxing)
        monkeypatch.setenv("STAND_IN_STORAGE", storage.url)
    opened = open_store()
    assert isinstance(opened, {"sdk": ObsStore, "moxing": MoxingStore}[request.param])
    return opened


def test_files_go_up_and_down_through_passing_faults(store, storage, tmp_path):
    folder, faults = Address(storage.bucket, "folder"), []
    storage.fault = lambda method, key: faults.pop() if faults and method != "HEAD" else None
    storage.put("folder-beside/other")
    assert store.names(folder) == []
    for name, content in {"a/名 +%&.bin": os.urandom(100), "empty": b""}.items():
        (tmp_path / "file").write_bytes(content)
        faults += [429, 503]
        store.put(tmp_path / "file", folder / name)
        faults += [500]
        copy = download(store, folder / name, tmp_path / "copies", name)
        assert (copy.read_bytes(), copy.stat().st_mode) == (content, (tmp_path / "file").stat().st_mode)
    store.remove(folder / "empty")
    assert store.names(folder) == ["a/名 +%&.bin"]


def test_a_failed_download_leaves_no_file(store, storage, tmp_path):
    with pytest.raises(RunError, match="Could not read") as caught:
        download(store, Address(storage.bucket, "absent"), tmp_path, "absent")
    assert (caught.value.status, list(tmp_path.iterdir())) == (404, [])


@pytest.mark.parametrize("name", ["../out", "a/../../out", "/out", r"..\out", "C:out", "link/out", "."])
def test_a_name_cannot_write_outside_its_folder(storage, tmp_path, name):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "link").symlink_to(tmp_path)
    storage.put("object")
    with pytest.raises(RunError, match="outside"):
        download(open_store(), Address(storage.bucket, "object"), tmp_path / "in", name)
    assert not storage.requests


@pytest.mark.slow
def test_more_than_a_page_of_objects_is_listed(storage):
    names = [f"{number:04}" for number in range(1005)]
    for name in [*names, "a-folder/"]:
        storage.put(f"many/{name}")
    assert open_store().names(Address(storage.bucket, "many")) == names
    assert len(storage.requests) == 2


def test_a_reply_that_is_no_listing_is_not_taken_for_an_empty_folder(storage):
    storage.fault = lambda method, key: 200
    with pytest.raises(RunError, match="not from OBS"):
        open_store().names(Address(storage.bucket, "run"))


def test_a_large_file_goes_in_parts(storage, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_PART_BYTES", 5 << 20)
    (tmp_path / "large").write_bytes(content := os.urandom((5 << 20) + 1))
    open_store().put(tmp_path / "large", Address(storage.bucket, "large"))
    assert (storage.keys_of("PUT"), storage.objects() == {"large": content}) == (["large", "large"], True)


def test_the_unrelated_package_named_moxing_is_passed_over(storage, monkeypatch):
    unrelated = ModuleType("moxing")
    unrelated.__spec__ = moxing.__spec__
    monkeypatch.setitem(sys.modules, "moxing", unrelated)
    assert isinstance(open_store(), ObsStore)


@pytest.mark.parametrize(
    ("made_for", "trusted", "refusal"),
    [("127.0.0.1", True, None), ("127.0.0.1", False, "self-signed"), ("127.0.0.2", True, "mismatch")],
)
def test_both_sdks_verify_the_certificate_and_its_host(
    storage, service, tmp_path, monkeypatch, made_for, trusted, refusal
):
    context, authority = self_signed(tmp_path, x509.IPAddress(ipaddress.ip_address(made_for)))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority) if trusted else "")
    storage.put("run/file")
    with served(storage, context) as obs, served(service.app, context) as api:
        outputs = [
            cli("modelarts", "download", f"{storage.address}/run", "--obs-endpoint", obs),
            cli("modelarts", "flavors", "--endpoint", api.removeprefix("https://")),
        ]
    assert [output.status for output in outputs] == [1 if refusal else 0] * 2
    if refusal:
        assert all("certificate is not trusted" in output.err for output in outputs)
        assert all(refusal in output.err for output in outputs)
        assert (storage.requests, service.requests) == ([], [])


@pytest.mark.parametrize("given", ["http://host", "ftp://host", "https://user@host", "host/path", "host:port", ""])
def test_an_endpoint_is_a_host_behind_tls(given):
    assert endpoint_url("host:8443/", "--endpoint") == "https://host:8443"
    with pytest.raises(InputError, match="--endpoint must be a host"):
        endpoint_url(given, "--endpoint")


@pytest.mark.parametrize("missing", [["AK", "SK"], ["SK"], ["PROJECT_ID"]])
def test_without_keys_no_client_is_built(storage, service, monkeypatch, missing):
    def forbidden(*arguments, **options):
        pytest.fail("It went on without keys.")

    for way_out in ("huaweicloudsdkcore.client.ClientBuilder.build", "obs.ObsClient"):
        monkeypatch.setattr(way_out, forbidden)
    for name in missing:
        monkeypatch.setenv(f"HUAWEICLOUD_SDK_{name}", " ")
    monkeypatch.setenv("S3_ENDPOINT", storage.url)
    site = ["--endpoint", service.url, "--obs-endpoint", storage.url]
    job = ["--storage", "obs://bucket", "--image", "mindspore", "--pool", "pool"]
    commands = [["modelarts", "list", *site], ["modelarts", "submit", *site, *job, "--", "iris"]]
    if "SK" in missing:
        commands += [["modelarts", "download", "obs://bucket/run", *site], ["iris", "--train_url", "obs://bucket/run"]]
    for command in commands:
        output = cli(*command)
        assert (output.status, f"HUAWEICLOUD_SDK_{missing[0]}" in output.err) == (2, True)
    assert (storage.requests, service.requests, list(Path().iterdir())) == ([], [], [])


def test_without_the_extra_the_install_command_is_named(storage, monkeypatch):
    for module in ("obs", "huaweicloudsdkmodelarts"):
        monkeypatch.setitem(sys.modules, module, None)
    for command in (["modelarts", "list", "--endpoint", storage.url], ["iris", "--train_url", storage.address]):
        output = cli(*command)
        assert (output.status, 'pip install "classifier-recipes[modelarts]"' in output.err) == (2, True)
