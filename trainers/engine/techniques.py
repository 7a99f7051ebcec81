"""What competitions add to plain training."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from optim.groups import ParameterGroup, count_layers, decay_by_depth, group_parameters, without_lowest
from trainers.backends.protocol import Backend
from trainers.config.data import EncoderConfig
from trainers.config.run import RunConfig
from trainers.config.techniques import Techniques
from trainers.engine.batching import Collate
from trainers.engine.loop import Callback, Loop
from trainers.models.weights import averaged
from trainers.utils.arrays import Array, Arrays, Shapes
from trainers.utils.errors import InputError


def parameter_groups(config: RunConfig, shapes: Shapes) -> list[ParameterGroup]:
    """With `--layer-decay` and `--freeze-layers`."""
    if not isinstance(config, EncoderConfig) or (config.layer_decay == 1 and not config.freeze_layers):
        return group_parameters(shapes, config.rates(), config.weight_decay)
    check_layers(config, count_layers(shapes))
    groups = group_parameters(without_lowest(shapes, config.freeze_layers), config.rates(), config.weight_decay)
    return groups if config.layer_decay == 1 else decay_by_depth(groups, shapes, config.layer_decay)


def check_layers(config: EncoderConfig, layers: int) -> None:
    if not layers:
        raise InputError("--layer-decay and --freeze-layers need an encoder whose layers have weights of their own.")
    if config.freeze_layers > layers:
        raise InputError(f"--freeze-layers must be at most {layers}, the model's layers, not {config.freeze_layers}.")
    if config.freeze_layers == layers and config.layer_decay < 1:
        raise InputError(f"--freeze-layers {layers} leaves no layer for --layer-decay to slow. Drop one.")


def with_targets(collate: Collate, config: Techniques, rows: Sequence[Arrays], classes: int) -> Collate:
    """For `--label-smoothing` and `--class-weights`: batches whose `targets` stand for their labels in the loss."""
    smoothed = (1 - config.label_smoothing) * np.eye(classes) + config.label_smoothing / classes
    # An example has its own label's weight. In torch each class's term has that class's, and the rare ones then win.
    weights = _balanced_weights(rows, classes)[:, None] if config.class_weights == "balanced" else 1
    target_of_label = (smoothed * weights).astype(np.float32)

    def collate_with_targets(chosen: Sequence[Arrays]) -> Arrays:
        batch = collate(chosen)
        return {**batch, "targets": target_of_label[batch["labels"]]}

    return collate_with_targets


def _balanced_weights(rows: Sequence[Arrays], classes: int) -> Array:
    """Every class that occurs gets the same total, and the mean over all labels is 1."""
    labels = [row["labels"][row["unit_mask"]] if "unit_mask" in row else [row["labels"]] for row in rows]
    counts = np.bincount(np.concatenate(labels), minlength=classes)
    return (counts > 0) * counts.sum() / np.count_nonzero(counts) / counts.clip(min=1)


@contextmanager
def averages_in_place(backend: Backend) -> Iterator[None]:
    """`--ema`. The average is a slot of the optimizer, so it stays on the device and is in every checkpoint."""
    own = backend.weights()
    backend.load_weights(averaged(own, backend.optimizer_state()))
    try:
        yield
    finally:
        backend.load_weights(own)


class FastGradientMethod(Callback):
    """`--fgm`, of Miyato, Dai and Goodfellow (2017), on the table of word embeddings.

    Adds to a step's gradients those at embeddings that were moved by `radius` along their own.
    """

    def __init__(self, radius: float) -> None:
        self._radius = radius

    def on_gradients(self, loop: Loop, batches: Sequence[Arrays], random: np.random.Generator) -> None:
        backend: Any = loop.backend  # torch's, since placement sends --fgm there
        with backend.adversarial_embeddings(self._radius):
            backend.compute_gradients(batches, random)
