"""Training only the word embeddings that the data uses gives what training all of them does."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.support import succeed
from trainers.engine.learner import GradientLearner

pytestmark = pytest.mark.slow

WORDS = "encoder.embeddings.words.weight"


@pytest.mark.parametrize(
    "flags",
    [
        "--backend torch",
        "--backend mindspore",
        "--optimizer momentum --ema 0.5 --layer-decay 0.5",
        "--fgm",
        "--optimizer adam",
    ],
)
def test_the_weights_are_those_of_training_the_whole_table(tiny_bert, tmp_path, monkeypatch, flags):
    def trained(name):
        common = ["--max-steps", 4, "--lr", 0.01, "--weight-decay", 2, "--precision", "fp32", "--export", "none"]
        if "mindspore" in flags:  # it then compiles one layer for one shape, and no CRF
            common += ["--layers", 1, "--head", "softmax", "--max-length", 32]
        succeed("ner", "--model", tiny_bert, *common, *flags.split(), "--output-dir", tmp_path / name)
        return load_file(tmp_path / name / "best" / "model.safetensors")

    used = trained("used")
    monkeypatch.setattr(GradientLearner, "_used_tokens", lambda learner, rows: None)
    whole = trained("whole")
    np.testing.assert_allclose(used[WORDS], whole[WORDS], atol=1e-5)

    checkpoint = tmp_path / "used" / "checkpoints" / "checkpoint-4"
    state, rows = (
        load_file(checkpoint / "optimizer.safetensors"),
        len(load_file(checkpoint / "model.safetensors")[WORDS]),
    )
    if "adam" in flags:  # its decay is not in proportion to the weight
        assert rows == len(whole[WORDS])
        return
    assert rows == len(state["used_tokens"]) + 1 < len(whole[WORDS])
    assert {len(value) for name, value in state.items() if name.endswith(WORDS)} == {rows}
    first = next(value for name, value in load_file(tiny_bert / "model.safetensors").items() if "word_emb" in name)
    unused = np.setdiff1d(range(len(first)), state["used_tokens"])
    assert np.abs(used[WORDS][unused]).sum() < 0.99 * np.abs(first[unused]).sum()
