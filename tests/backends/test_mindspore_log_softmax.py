"""MindSpore's LogSoftmax goes wrong by chance on the CPU, so the test is that it never runs."""

import os

import pytest

from tests.support import python

pytestmark = pytest.mark.slow

PROGRAM = """
import numpy as np
from mindspore import Tensor, ops
from optim.groups import ParameterGroup
from optim.settings import OptimizerSettings
from trainers.backends.placement import Placement, open_backend
from trainers.backends.protocol import SAMPLE_WEIGHTS
from trainers.models.architecture import Architecture
from trainers.models.encoders.mlp import MLP
from trainers.models.heads.pooled import SoftmaxHead

logits, labels = Tensor(np.ones((2, 3), "f")), np.arange(2, dtype=np.int32)
backend = open_backend(Placement("mindspore", "cpu"), Architecture(MLP([0.0], [1.0]), [SoftmaxHead(3)]))
backend.prepare(OptimizerSettings("sgd"), [ParameterGroup("all", tuple(backend.trainable_shapes()), 0, 0.0, 0.0)])
batch = {"features": np.ones((2, 1), "f"), "labels": labels, SAMPLE_WEIGHTS: np.ones(2, "f")}
backend.compute_gradients([batch], np.random.default_rng(0))
ops.cross_entropy(logits, Tensor(labels)).asnumpy()  # the default loss of a user's Cell
print("its own", flush=True)
ops.log_softmax(logits).asnumpy()
"""


def test_no_loss_runs_the_kernel_that_can_return_a_stale_buffer():
    finished = python("-c", PROGRAM, env={**os.environ, "DNNL_VERBOSE": "1"})  # oneDNN then names each kernel
    assert finished.returncode == 0, finished.stderr
    ours, its_own = finished.stdout.split("its own")
    assert "softmax" in its_own
    assert "softmax" not in ours
