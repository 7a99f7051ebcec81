"""A script may allow tf32 or bf16 in place of fp32. Training may use them, and the export's reference may not."""

import contextlib

import pytest
import torch
from torch import backends, nn

from tests.support import manifest, save_tiny_model, succeed
from trainers import Trainer

pytestmark = pytest.mark.slow

OPERATIONS = ["cuda.matmul", "cudnn.conv", "cudnn.rnn", "mkldnn.matmul", "mkldnn.conv", "mkldnn.rnn"]
OLDER = [
    "torch.get_float32_matmul_precision()",
    "backends.cuda.matmul.allow_tf32",
    "backends.cudnn.allow_tf32",
]
CHOICES = [
    "pass",
    "backends.cuda.matmul.allow_tf32 = backends.cudnn.allow_tf32 = True",
    "backends.cudnn.allow_tf32 = False",
    "torch.set_float32_matmul_precision('medium')",
]
NEWER = []
if torch.__version__ >= "2.9":
    NEWER = [f"backends{level}.fp32_precision" for level in ["", ".cudnn", *(f".{each}" for each in OPERATIONS)]]
    CHOICES += [
        "backends.fp32_precision = 'tf32'",
        "backends.fp32_precision = 'ieee'",
        "backends.cuda.matmul.fp32_precision = 'tf32'",
        "backends.cudnn.conv.fp32_precision = 'ieee'",
        "backends.mkldnn.matmul.fp32_precision = 'bf16'",
        "backends.cudnn.allow_tf32 = False; backends.fp32_precision = 'tf32'",
    ]
ROWS = [([float(row), 1.0, 0.5], row % 2) for row in range(6)]


def flags():
    """Those that can be read."""
    found = {}
    for flag in OLDER + NEWER:
        with contextlib.suppress(RuntimeError):
            found[flag] = eval(flag)
    return found


@pytest.fixture(autouse=True)
def defaults():
    yield
    torch.set_float32_matmul_precision("highest")
    for flag in NEWER:
        exec(f"{flag} = 'none'")
    backends.cudnn.allow_tf32 = True


@pytest.mark.parametrize("choice", CHOICES)
def test_a_choice_holds_in_training_and_afterwards_but_not_for_the_reference(tmp_path, choice):
    model, seen = nn.Linear(3, 2), {True: [], False: []}
    model.register_forward_hook(lambda layer, *_: seen[layer.training].append(flags()))
    exec(choice)
    chosen = flags()
    Trainer(model, {"epochs": 2, "output_dir": tmp_path}).fit(ROWS, ROWS)

    assert manifest(tmp_path)["check"]["exporter"] == "torch's exporter"
    assert [*seen[True], flags()] == [chosen] * (len(seen[True]) + 1)
    assert {tuple(each[flag] for flag in OLDER) for each in seen[False]} == {("highest", False, False)}
    assert {each[flag] for each in seen[False] for flag in NEWER} <= {"ieee", "none"}


def test_a_recipe_that_a_script_calls_checks_its_exports_in_fp32(tmp_path):
    """bf16 is the one that a CPU may have. With it, a reference is too far off to pass."""
    folder = save_tiny_model(tmp_path / "model", "albert", embedding_size=16, hidden_size=64, num_hidden_layers=1)
    torch.set_float32_matmul_precision("medium")
    if NEWER:
        backends.fp32_precision = "ieee"  # on which torch's exporter fails
    chosen = flags()
    succeed("text", "--model", folder, "--max-steps", 1, "--export", "hf-encoder", "--output-dir", tmp_path / "run")
    assert flags() == chosen
