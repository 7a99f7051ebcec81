"""A small transformer with random weights, and batches for it."""

import numpy as np

from optim.groups import ParameterGroup
from optim.settings import OptimizerSettings
from tests.support import VOCABULARY, padded_batch
from trainers.backends.protocol import SAMPLE_WEIGHTS
from trainers.models.architecture import Architecture
from trainers.models.encoders.post_norm import PostNormEncoder
from trainers.models.heads.pooled import SoftmaxHead
from trainers.models.heads.tagging import TaggingHead

# One layer, and gradients in one bucket: compiling is what takes the time.
BERT = PostNormEncoder(
    vocabulary=len(VOCABULARY),
    positions=40,
    first_position=0,
    segments=2,
    embedding_size=16,
    hidden_size=16,
    feed_forward_size=24,
    layers=1,
    heads=2,
    activation="gelu",
    norm_epsilon=1e-12,
    dropout=0.0,
    attention_dropout=0.0,
    attention_output_dropout=0.0,
)
LENGTHS = [9, 1, 32, 0, 17, 4] * 3  # more rows than the CPU takes at once
JOINT = Architecture(BERT, [SoftmaxHead(3, "mean"), TaggingHead(2, crf=True, name="head_tags")])


def random_weights(model):
    random, shapes = np.random.default_rng(0), model.shapes()
    return {name: random.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}


def loss_and_gradients(backend, batches, frozen):
    trained = tuple(name for name in backend.trainable_shapes() if not name.startswith(frozen))
    backend.prepare(OptimizerSettings("momentum"), [ParameterGroup("all", trained, 0, 0.0, 0.0)])
    for batch in batches:
        weights = np.linspace(0.01, 0.1, len(batch["input_ids"]), dtype=np.float32)
        loss = float(backend.compute_gradients([{**batch, SAMPLE_WEIGHTS: weights}], np.random.default_rng(0)))
        backend.apply_gradients([0.0])
        yield loss, backend.optimizer_state()  # the velocities, which are sums of the gradients so far


def tagged_batch(lengths):
    """Legal paths of two types, with holes between their units and noise in the holes."""
    batch, random = padded_batch(lengths), np.random.default_rng(1)
    del batch["token_type_ids"]
    shape = batch["input_ids"].shape
    units, labels = batch["attention_mask"] * (random.random(shape) < 0.7), random.integers(5, size=shape)
    for row, kept in zip(labels, units.astype(bool), strict=True):
        row[kept] = np.resize(random.permutation([[1, 2, 2, 0], [3, 4, 1, 0], [0, 3, 3, 1]]), kept.sum())
    return {**batch, "unit_mask": units, "gold_tags": labels, "spelling": random.integers(5, size=shape)}


def joint_batch():
    batch = tagged_batch(LENGTHS)
    return {**batch, "labels": np.arange(len(LENGTHS)) % 3, "token_type_ids": 0 * batch["input_ids"]}
