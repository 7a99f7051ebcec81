"""Fits the temperature and the thresholds on held-out examples, from dev or from folds alike."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from trainers.engine.held_out import Decoder, HeldOut
from trainers.tasks.targets.target import Answer
from trainers.utils.arrays import Array


class Calibrator(Protocol):
    def fit(self, decoder: Decoder, held_out: HeldOut, chosen: Array) -> Decoder:
        """Return the decoder, fitted on the held-out examples that the mask has `chosen`."""


class Temperature:
    """Scales the logits of a head that pools, so that its probabilities come true."""

    def fit(self, decoder: Decoder, held_out: HeldOut, chosen: Array) -> Decoder:
        task, architecture = decoder
        if not architecture.head.pools:
            return decoder
        labels_of = task.targets[0].encode(*held_out.sample)
        labels = np.array([labels_of(example, 0)["labels"] for example in range(len(chosen))])
        used = chosen & held_out.usable
        return Decoder(task, architecture.with_head(architecture.head.calibrated(held_out.logits[used], labels[used])))


class Thresholds:
    """Lets each target choose its thresholds, if it has any."""

    def fit(self, decoder: Decoder, held_out: HeldOut, chosen: Array) -> Decoder:
        def examples_and_answers() -> Sequence[tuple[Any, Answer]]:
            answers = held_out.answers(decoder)
            return [(held_out.sample.examples[at], answers[at]) for at in np.flatnonzero(chosen).tolist()]

        targets = [target.tuned(examples_and_answers) for target in decoder.task.targets]
        return Decoder(decoder.task.with_targets(targets), decoder.architecture)


def calibrate(
    decoder: Decoder, calibrators: Sequence[Calibrator], held_out: HeldOut, chosen: Array | None = None
) -> Decoder:
    """Apply the calibrators in turn, on all the held-out examples or on those that the mask has `chosen`."""
    chosen = np.ones(len(held_out.outputs), bool) if chosen is None else chosen
    for calibrator in calibrators if chosen.any() else ():
        decoder = calibrator.fit(decoder, held_out, chosen)
    return decoder
