"""Both SDKs as users meet the cloud: by host names, under a wildcard certificate, and behind a proxy."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography import x509

from tests.modelarts.network import proxying, self_signed
from tests.modelarts.storage_server import DOMAIN, by_virtual_host, served
from tests.support import TABLE_SAMPLE
from trainers import InputError, RunError
from trainers.storage import remote
from trainers.storage.access import proxy_for
from trainers.storage.remote import ObsStore, open_store
from trainers.utils.addresses import Address

API = "modelarts.cloud.test"
TABULAR = ["--", "tabular", "--train", TABLE_SAMPLE]


@pytest.fixture
def cloud(storage, service, tmp_path_factory, monkeypatch):
    context, authority = self_signed(tmp_path_factory.mktemp("tls"), *map(x509.DNSName, [API, DOMAIN, f"*.{DOMAIN}"]))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority))
    with (
        served(by_virtual_host(storage), context) as obs,
        served(service.app, context) as api,
        proxying("me:p@ssword") as proxy,
    ):
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:p%40ssword@127.0.0.1:{proxy.server_port}")
        obs, api = obs.replace("127.0.0.1", DOMAIN), api.replace("127.0.0.1", API)
        yield SimpleNamespace(obs=obs, flags=["--obs-endpoint", obs, "--endpoint", api], hosts=proxy.hosts)


@pytest.mark.slow
def test_a_job_goes_up_and_its_run_comes_down_through_the_proxy(cloud, modelarts, service, storage):
    submitted = modelarts("submit", *cloud.flags, *TABULAR)
    assert submitted.status == 0, submitted.err
    (job,) = service.jobs
    storage.put(f"team/jobs/{job.body['metadata']['name']}/run/人名 +.json", b"{}")
    assert modelarts("download", *cloud.flags, job.id, "run").status == 0
    assert Path("run/人名 +.json").read_bytes() == b"{}"
    assert cloud.hosts == {API, f"{storage.bucket}.{DOMAIN}"}


@pytest.mark.slow
def test_a_large_file_goes_through_the_proxy_in_parts(cloud, storage, monkeypatch):
    monkeypatch.setattr(remote, "_PART_BYTES", 5 << 20)
    Path("large").write_bytes(content := os.urandom((5 << 20) + 1))
    ObsStore(cloud.obs).put(Path("large"), Address(storage.bucket, "large"))
    assert (storage.keys_of("PUT"), storage.objects() == {"large": content}) == (["large", "large"], True)


def test_a_bucket_with_a_dot_gets_one_message_before_anything_is_sent(cloud, modelarts, service, storage):
    storage.start_afresh("my.bucket")
    output = modelarts("submit", *cloud.flags, "--storage", storage.address, *TABULAR)
    assert (output.status, output.err.count("error: ")) == (2, 1)
    assert f"The bucket {storage.bucket} has a dot in its name" in output.err
    assert (storage.requests, service.jobs) == ([], [])


def test_a_proxy_that_refuses_is_named_without_the_password(cloud, storage, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", os.environ["HTTPS_PROXY"].replace("p%40ssword", "secret"))
    with pytest.raises(RunError, match=r"through the proxy 127\.0\.0\.1: .*407") as caught:
        ObsStore(cloud.obs).names(Address(storage.bucket, "run"))
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("variables", "port"),
    [
        ({"https_proxy": "127.0.0.1:3128"}, 3128),
        ({"ALL_PROXY": "http://127.0.0.1:3128"}, 3128),
        ({"HTTPS_PROXY": "http://127.0.0.1:3128", "ALL_PROXY": "socks5://127.0.0.1:1080"}, 3128),
        ({"HTTP_PROXY": "http://127.0.0.1:3128"}, None),
        ({"HTTPS_PROXY": "socks5://127.0.0.1:1080", "NO_PROXY": f"other.test,{DOMAIN}"}, None),
    ],
)
def test_the_usual_variables_choose_the_proxy(monkeypatch, variables, port):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    proxy = proxy_for(f"https://{DOMAIN}")
    assert (proxy and proxy.port) == port


@pytest.mark.parametrize("given", ["socks5://me:secret@127.0.0.1:1080", "https://127.0.0.1", "127.0.0.1:port"])
def test_a_proxy_that_the_sdk_cannot_use_is_not_passed_over(monkeypatch, given):
    monkeypatch.setenv("HTTPS_PROXY", given)
    with pytest.raises(InputError, match=f"add {DOMAIN} to NO_PROXY") as caught:
        ObsStore(f"https://{DOMAIN}")
    assert "secret" not in str(caught.value)


def test_plain_http_to_loopback_takes_no_proxy(storage, monkeypatch):
    storage.put("run/file")
    with proxying("me:password") as proxy:
        monkeypatch.setenv("ALL_PROXY", f"http://127.0.0.1:{proxy.server_port}")
        assert open_store().names(Address(storage.bucket, "run")) == ["file"]
