"""Fitting the temperature and the thresholds on held-out examples, and scoring those without what they have fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trainers.data.groups import or_single
from trainers.engine.evaluation import Evaluation
from trainers.engine.held_out import HeldOut
from trainers.models.heads.head import Head
from trainers.tasks.scoring import all_scores, outcomes_of
from trainers.tasks.task import Answer, Encoded, Task
from trainers.utils import seeds
from trainers.utils.arrays import Array
from trainers.utils.sequences import Mapped

_PARTS = 5


class Calibration(NamedTuple):
    task: Task  # has the thresholds
    head: Head  # has the temperature


@dataclass(frozen=True)
class Predictions:
    """A model's outputs for examples that it has not learnt from: those of dev, or of the folds."""

    examples: Sequence[Any]
    encoded: Sequence[Encoded]
    outputs: HeldOut
    clusters: Array  # a number for each example, the same for those that belong together
    usable: Array  # for each example, whether it says anything of the temperature

    def answers(self, calibration: Calibration) -> Sequence[Answer]:
        return self.outputs.answers(*calibration, self.encoded)

    def calibrate(self, start: Calibration, chosen: Array | None = None) -> Calibration:
        """Fit it on all the examples, or on those that the mask has `chosen`."""
        mask = np.ones(len(self.examples), bool) if chosen is None else chosen
        if not mask.any():
            return start
        head = start.head.calibrated(lambda: (self._logits[mask & self.usable], self._labels[mask & self.usable]))
        answers, places = self.answers(Calibration(start.task, head)), np.flatnonzero(mask).tolist()
        return Calibration(start.task.tuned(lambda: [(self.examples[at], answers[at]) for at in places]), head)

    def evaluation(self, start: Calibration) -> Evaluation:
        """Cross-fitted: each part of the examples is answered with the calibration that the other parts give."""
        part_of = parts(self.clusters)
        by_part = {part: self.answers(self.calibrate(start, part_of != part)) for part in np.unique(part_of).tolist()}
        answers = Mapped(lambda at: by_part[part_of[at]][at], range(len(part_of)))
        outcomes = outcomes_of(start.task, self.examples, answers)
        return Evaluation(all_scores(start.task, outcomes, self.clusters), outcomes, describing(self.examples))

    @cached_property
    def _logits(self) -> Array:
        return self.outputs.mean("logits")

    @cached_property
    def _labels(self) -> Array:
        return np.stack([each.rows[0]["labels"] for each in self.encoded])


def parts(clusters: Array) -> Array:
    """The part that each example is in for cross-fitting. No cluster is split."""
    distinct, places = np.unique(or_single(clusters, len(clusters)), return_inverse=True)
    return np.asarray(seeds.generator(0, "cross-fitting").permutation(len(distinct))[places] % _PARTS)


def describing(examples: Sequence[Any]) -> Callable[[int], tuple[int, str]]:
    return lambda at: (examples[at].line, str(examples[at]))
