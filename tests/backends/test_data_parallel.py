"""DataParallel cuts a batch by rows, runs a replica on each piece in a thread, and joins the results."""

import copy
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import torch
from torch.nn.parallel import scatter_gather

from optim.groups import Rates, group_parameters
from optim.settings import OptimizerSettings
from tests.support import padded_batch
from trainers.backends.placement import Placement, open_backend
from trainers.backends.protocol import SAMPLE_WEIGHTS
from trainers.config.training import ComputeOptions
from trainers.models.architecture import Architecture
from trainers.models.heads.pooled import SoftmaxHead
from trainers.models.heads.tagging import TaggingHead
from trainers.models.pretrained.loader import load_pretrained
from trainers.models.weights import initial_weights

TAGGER = [TaggingHead(2, crf=True)]
JOINT = [SoftmaxHead(3, "mean"), TaggingHead(2, crf=True, name="head_tags")]


def tagger_on(placement, folder, precision="fp32", heads=TAGGER):
    pretrained = load_pretrained(str(folder))
    model = Architecture(pretrained.encoder.with_dropout(0.0), heads)
    backend = open_backend(placement, model, ComputeOptions(precision))
    backend.load_weights({**pretrained.read_weights(), **initial_weights(model.new_shapes(), 0)}, strict=False)
    backend.prepare(OptimizerSettings("sgd"), group_parameters(backend.trainable_shapes(), Rates(0.1, 0.1, 0.1), 0))
    return model, backend


def ragged_batch():
    """2, 5 and 3 words, between two special tokens."""
    batch = padded_batch([4, 7, 5])
    units = np.pad(batch["attention_mask"][:, 2:], [(0, 0), (1, 1)])
    return {
        **batch,
        "unit_mask": units,
        "gold_tags": units,
        "labels": np.arange(3),
        SAMPLE_WEIGHTS: np.full(3, 1 / 3, np.float32),
    }


def on_two_replicas(network, batch):
    replicas = [copy.deepcopy(network) for _ in range(2)]
    pieces = [{name: torch.tensor(value).chunk(2)[part] for name, value in batch.items()} for part in range(2)]
    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(lambda replica, piece: replica(piece), replicas, pieces))
    # torch's own `gather` walks the outputs. Only its last step, which joins tensors, needs GPUs.
    with mock.patch.object(scatter_gather.Gather, "apply", lambda device, dim, *parts: torch.cat(parts, dim)):
        return scatter_gather.gather(outputs, "cpu"), replicas


@pytest.mark.parametrize("heads", [TAGGER, JOINT], ids=["one head", "two heads"])
def test_ragged_rows_over_two_replicas_decode_as_on_one_device(tiny_bert, heads):
    (model, backend), batch = tagger_on(Placement("torch", "cpu"), tiny_bert, heads=heads), ragged_batch()
    whole = model.decode(backend.logits(batch), batch, backend.weights("crf."))
    gathered, _ = on_two_replicas(backend.network.eval(), batch)
    parts = model.decode([each.detach().numpy() for each in gathered], batch, backend.weights("crf."))
    assert (whole["tags"] >= 0).sum(axis=1).tolist() == [2, 5, 3]
    np.testing.assert_array_equal(parts["tags"], whole["tags"])
    assert parts.keys() == whole.keys()
    for name in whole:
        np.testing.assert_allclose(parts[name], whole[name], atol=1e-6)


@pytest.mark.parametrize("heads", [TAGGER, JOINT], ids=["one head", "two heads"])
def test_losses_and_gradients_over_two_replicas_are_those_of_one_device(tiny_bert, heads):
    (_, backend), batch = tagger_on(Placement("torch", "cpu"), tiny_bert, heads=heads), ragged_batch()
    gathered, replicas = on_two_replicas(backend.network.train(), batch)
    gathered.mean().backward()
    assert float(backend.compute_gradients([batch], np.random.default_rng(0))) == pytest.approx(gathered.mean().item())
    for whole, *parts in zip(*(each.parameters() for each in (backend.network, *replicas)), strict=True):
        torch.testing.assert_close(sum(part.grad.to_dense() for part in parts), whole.grad.to_dense())


@pytest.mark.parametrize(
    "gpu_ids", [pytest.param((0,), marks=pytest.mark.cuda), pytest.param((0, 1), marks=pytest.mark.cuda(gpus=2))]
)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 5e-2), ("fp16", 1e-2)])
def test_gpus_give_the_result_of_the_cpu(tiny_bert, gpu_ids, precision, tolerance):
    _, on_cpu = tagger_on(Placement("torch", "cpu"), tiny_bert)
    _, on_gpus = tagger_on(Placement("torch", "cuda", gpu_ids), tiny_bert, precision)
    batch, results = ragged_batch(), []
    for backend in (on_cpu, on_gpus):
        backend.compute_gradients([batch], np.random.default_rng(0))
        backend.apply_gradients([0.01] * 6)
        results.append(backend.logits(batch)[0])
    assert on_gpus.weights().keys() == on_cpu.weights().keys()
    np.testing.assert_allclose(*results, atol=tolerance)
