"""Fits the temperature and the thresholds on held-out examples, from dev or from folds alike."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from trainers.data.provenance import drawn_by_weight
from trainers.engine.held_out import HeldOut, ModelSpec
from trainers.tasks.targets.target import Answer, Target
from trainers.utils.arrays import Array
from trainers.utils.sequences import Mapped, evenly

# One number is fitted, so with thousands of classes a sample of the examples is enough.
_MOST_LOGITS, _FEWEST_EXAMPLES = 4_000_000, 1000


class Calibrator(Protocol):
    def fit(self, spec: ModelSpec, held_out: HeldOut, chosen: Array) -> ModelSpec:
        """Return the spec, fitted on the held-out examples that the mask has `chosen`."""


class Temperature:
    """Scales the logits of a head that pools, so that its probabilities come true."""

    def fit(self, spec: ModelSpec, held_out: HeldOut, chosen: Array) -> ModelSpec:
        task, architecture = spec
        if not architecture.head.pools:
            return spec
        labels_of = task.targets[0].encode(*held_out.sample)
        labels = np.array([labels_of(example, 0)["labels"] for example in range(len(chosen))])
        most = max(_FEWEST_EXAMPLES, _MOST_LOGITS // architecture.head.num_logits)
        drawn = drawn_by_weight(held_out.sample.examples, chosen & held_out.usable)
        used = np.array(evenly(drawn.tolist(), most), np.int64)
        head = architecture.head.calibrated(held_out.logits[used], labels[used])
        return ModelSpec(task, architecture.with_head(head))


class Thresholds:
    """Lets each target in turn choose its thresholds and scale its scores, if it has any such settings."""

    def fit(self, spec: ModelSpec, held_out: HeldOut, chosen: Array) -> ModelSpec:
        examples, targets = held_out.sample.examples, list(spec.task.targets)

        def examples_and_answers(variant: Target | None = None) -> Sequence[tuple[Any, Answer]]:
            task = spec.task.with_targets(
                [variant if variant and variant.kind == each.kind else each for each in targets]
            )
            answers = held_out.answers(spec._replace(task=task))
            return Mapped(lambda at: (examples[at], answers[at]), drawn_by_weight(examples, chosen).tolist())

        for at, target in enumerate(targets):
            targets[at] = target.tuned(examples_and_answers)
        return spec._replace(task=spec.task.with_targets(targets))


def calibrate(
    spec: ModelSpec, calibrators: Sequence[Calibrator], held_out: HeldOut, chosen: Array | None = None
) -> ModelSpec:
    """Apply the calibrators in turn, on all the held-out examples or on those that the mask has `chosen`."""
    chosen = np.ones(len(held_out.outputs), bool) if chosen is None else chosen
    for calibrator in calibrators if chosen.any() else ():
        spec = calibrator.fit(spec, held_out, chosen)
    return spec
