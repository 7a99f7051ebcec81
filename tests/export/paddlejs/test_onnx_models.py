"""ONNX models in the real runtime, against onnxruntime."""

import numpy as np
import onnx
import pytest

from tests.export.paddlejs.onnx_cases import CASES
from tests.export.paddlejs.support import assert_close, assert_outputs_close, convert, save_onnx
from trainers.export.paddlejs.readers.onnx_rules import RULES
from trainers.inference.session import Session


def saved(name, folder):
    shape, text, opset = CASES[name]
    lines = [line.strip() for line in text.strip().splitlines()]
    return save_onnx(folder / "model.onnx", lines, shape, opset), lines


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_operators_answer_as_onnxruntimes_do(paddlejs, tmp_path, name):
    source, lines = saved(name, tmp_path)
    convert(tmp_path, "--modelPath", source, "--useGPUOpt")
    x = np.random.default_rng(1).normal(0, 3, CASES[name].shape).astype(np.float32)
    (answer,) = paddlejs(tmp_path, x)
    assert_outputs_close(answer, dict(zip(lines, Session(source)({"x": x}).values(), strict=True)))


def test_these_models_hold_every_operator_that_is_accepted(tmp_path):
    assert {node.op_type for name in CASES for node in onnx.load(saved(name, tmp_path)[0]).graph.node} == set(RULES)


@pytest.mark.slow
def test_fused_activations_keep_their_order_and_are_never_defined_twice(paddlejs, tmp_path):
    lines = [
        "a = Add(x, w4); b = Sigmoid(a); c = Sub(b, 0.6); d = LeakyRelu<alpha=0.2>(c); e = Exp(d); y = HardSwish(e)",
        "a = Mul(x, 2.0); b = Add(a, 1.0); c = Relu(b); d = Sub(c, 1.0); y = Relu(d)",
        "a = Exp(x); b = Exp(a); y = Mul(b, 3.0)",
    ]
    source, x = save_onnx(tmp_path / "model.onnx", lines), np.linspace(-2, 1, 8, dtype=np.float32).reshape(2, 4)
    ops = convert(tmp_path, "--modelPath", source, "--useGPUOpt")["ops"]
    assert ["sigmoid", "scale", "leakyRelu", "exp", "hard_swish"] in [
        list(op["attrs"].get("fuse_opt", ())) for op in ops
    ]
    (answer,) = paddlejs(tmp_path, x)
    assert_outputs_close(answer, Session(source)({"x": x}))


@pytest.mark.slow
def test_a_cell_that_outgrows_the_runtimes_tanh_stays_finite(paddlejs, tmp_path):
    """With every gate open, the cell grows by 1 a step."""
    ones = np.ones((1, 4, 1), np.float32)
    source = save_onnx(tmp_path / "model.onnx", ["a, y = LSTM<hidden_size=1>(x, ones, ones)"], (46, 1, 1), ones=ones)
    convert(tmp_path, "--modelPath", source, "--useGPUOpt")
    x = np.full((46, 1, 1), 60, np.float32)
    assert_close(paddlejs(tmp_path, x), Session(source)({"x": x})["y0"])
