"""Every test here works in an empty folder, and talks to loopback alone."""

import json
import os
from pathlib import Path

import pytest

from tests.annotate import stand_in
from tests.support import cli


@pytest.fixture(autouse=True)
def isolated(loopback_only, tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "LLM_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setattr("trainers.annotate.chat._FIRST_WAIT", 0.001)
    # No test uses TLS, and reading the certificates would be a third of their time.
    monkeypatch.setattr("ssl.SSLContext.load_verify_locations", lambda *arguments, **options: None)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server():
    with stand_in.running() as server:
        yield server


class Command:
    """Runs `annotate` against the stand-in, on a pool with a text a line."""

    def __init__(self, server):
        self.flags = {"input": "pool.txt", "labels_file": "labels.txt", "output": "out.jsonl"}
        self.flags |= {"llm_url": server.url, "llm_model": "tiny-chat"}
        self.write("labels.txt", "delivery: where a parcel is", "refund", "repair")
        self.write("pool.txt", "my parcel is late", "I want my money back", "the lamp is broken")

    def __call__(self, *more, **flags):
        return cli(*self.words(*more, **flags))

    def succeed(self, *more, **flags):
        result = self(*more, **flags)
        assert result.status == 0, result.err
        return result

    def words(self, *more, **flags):
        given = {name: value for name, value in (self.flags | flags).items() if value is not None}
        return ["annotate", *(f"--{name.replace('_', '-')}={value}" for name, value in given.items()), *more]

    def write(self, name, *lines):
        lines = (line if isinstance(line, str) else json.dumps(line) for line in lines)
        Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

    def records(self):
        return [json.loads(line) for line in Path("out.jsonl").read_bytes().splitlines()]

    def labels(self):
        return [record["label"] for record in self.records()]


@pytest.fixture
def annotate(server, isolated):
    return Command(server)
