"""Small models and helpers that several tests share."""

import contextlib
import io
import json
import re
import runpy
import string
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from safetensors.numpy import load_file

ROOT = Path(__file__).parent.parent
NER_SAMPLE, TEXT_SAMPLE, TABLE_SAMPLE = (
    ROOT / "recipes" / "samples" / name for name in ("ner.conll", "text.csv", "tabular.csv")
)

# A None in sys.modules makes a package look absent, to import and to find_spec alike.
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from recipes.__main__ import main; main()"

_LETTERS = string.ascii_lowercase + string.digits
_WORDS = "zor ##van ##ia wins visit oslo lima and the in to for at of on my a19 bank labs"
VOCABULARY = [
    *("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"),
    *_LETTERS,
    *(f"##{letter}" for letter in _LETTERS),
    *string.punctuation,
    *"我在北京工作星河日上涨海好坏很",
    *_WORDS.split(),
]
# ModernBERT's own lie beyond this vocabulary.
MODERN_TOKENS = {f"{token}_token_id": 0 for token in ("pad", "bos", "eos", "cls", "sep")}


def tiny_tokenizer():
    from transformers import BertTokenizer

    return BertTokenizer(vocab={token: index for index, token in enumerate(VOCABULARY)})


def save_tiny_model(folder, kind="bert", **changes):
    """Saved with a pretraining head, and with every weight random, so that no mix-up of names goes unseen."""
    import torch
    from transformers import AutoConfig, AutoModelForMaskedLM, AutoModelForPreTraining

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"hidden_dim": 48} if kind == "distilbert" else {"intermediate_size": 48}
    config = AutoConfig.for_model(kind, vocab_size=len(VOCABULARY), max_position_embeddings=130, **sizes | changes)
    torch.manual_seed(0)
    model = (AutoModelForPreTraining if kind == "bert" else AutoModelForMaskedLM).from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder


def with_mindspore(names, *needing):
    """Return the names as a test's parameters, with a mark on those that need MindSpore."""
    return [pytest.param(name, marks=[pytest.mark.mindspore] * (name in needing)) for name in names]


def padded_batch(lengths, seed=0):
    """Random tokens with two segments. The padding holds random ids too, which nothing may read."""
    random = np.random.default_rng(seed)
    positions, lengths = np.arange(max(1, *lengths)), np.array(lengths)[:, None]
    mask = (positions < lengths).astype(np.int64)
    return {
        "input_ids": random.integers(5, len(VOCABULARY), mask.shape),
        "attention_mask": mask,
        "token_type_ids": (positions >= lengths // 2) * mask,
    }


def cli(*arguments):
    """Run `python -m recipes ...` in this process."""
    from recipes.__main__ import main

    return _as_program(main, "recipes", *arguments)


def succeed(*arguments):
    result = cli(*arguments)
    assert result.status == 0, result.err
    return result.err


def script(path, *arguments):
    """Run `python PATH ...` in this process."""
    return _as_program(partial(runpy.run_path, str(path), run_name="__main__"), path, *arguments)


def _as_program(main, *words):
    out, err, status = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", list(map(str, words))),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            status = stop.code
    return SimpleNamespace(status=status, out=out.buffer.getvalue().decode(), err=err.getvalue())


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, **options)


@contextlib.contextmanager
def serving(folder):
    """A plain static file server on loopback. Yields its address."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def running_server(*arguments, program=sys.executable, **options):
    """`serve` or `serve.py` in a process, on a free port of loopback. Its `log` is whole once it has stopped."""
    command = [program, *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8", **options) as process:
        server = SimpleNamespace(process=process, log="")
        try:
            while not (address := re.search(r"http://127\.0\.0\.1:\d+", server.log)):
                line = process.stderr.readline()
                assert line, server.log
                server.log += line
            server.address = address[0]
            yield server
        finally:
            process.terminate()
            server.log += process.stderr.read()


def manifest(run):
    return json.loads((run / "export" / "manifest.json").read_bytes())


def close_to(answers, tolerance):
    """Equal in all but the scores, which may differ by `tolerance`."""
    return json.loads(json.dumps(answers), parse_float=lambda text: pytest.approx(float(text), abs=tolerance))


def history(run):
    return [json.loads(line) for line in (Path(run) / "history.jsonl").read_text().splitlines()]


def losses(run):
    return [record["loss"] for record in history(run) if "loss" in record]


def best_bytes(run):
    return (Path(run) / "best" / "model.safetensors").read_bytes()


def best_weights(run):
    return load_file(Path(run) / "best" / "model.safetensors")


def snapshot(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@contextlib.contextmanager
def dying_after(step):
    """End a run in this process without a save, as a kill would, once the given step is done."""
    from trainers.engine.loop import Loop

    class Died(BaseException):
        pass

    original = Loop._step

    def step_or_die(loop):
        if loop.progress.step == step:
            raise Died
        return original(loop)

    with mock.patch.object(Loop, "_step", step_or_die):
        try:
            yield
        except Died:
            return
    raise AssertionError(f"The run ended before step {step + 1}.")
