"""Scores that hold on new data: what was chosen on held-out examples gains nothing in their score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trainers.data.examples import Origin
from trainers.data.groups import clusters_or_rows
from trainers.engine.calibration import Calibrator, calibrate
from trainers.engine.held_out import HeldOut, ModelSpec
from trainers.engine.model import Model
from trainers.runs.checkpoints import Pick, Progress
from trainers.tasks.scoring import Outcome, Scorer, all_scores, outcomes_by_target, outcomes_of, predict_outcomes
from trainers.tasks.targets.target import Target
from trainers.tasks.task import Sample, Task
from trainers.utils import seeds
from trainers.utils.arrays import Array
from trainers.utils.sequences import Mapped

_PARTS = 5  # for cross-fitting


class Evaluation(NamedTuple):
    scores: dict[str, Any]  # the split's entry in metrics.json
    outcomes: Sequence[Outcome]  # one for each example, or none where the model's answers are not known
    describe: Callable[[int], tuple[Origin, str]]  # gives an example's origin and its input, by its index
    targets: Sequence[Target] = ()  # whose items the outcomes have; a custom model has none
    examples: Sequence[Any] = ()
    clusters: Array | None = None  # as the intervals were resampled
    overlap: Array | None = None  # marks the examples that are also left out of a second score

    @classmethod
    def of(
        cls,
        task: Task,
        scores: dict[str, Any],
        outcomes: Sequence[Outcome],
        examples: Sequence[Any],
        clusters: Array | None = None,
        overlap: Array | None = None,
    ) -> "Evaluation":
        def describe(at: int) -> tuple[Origin, str]:
            return examples[at].origin, str(examples[at])

        return cls(scores, outcomes, describe, task.targets, examples, clusters, overlap)

    def with_scores(self, **scores: Any) -> "Evaluation":
        return self._replace(scores=self.scores | scores)

    def by_target(self) -> list["Evaluation"]:
        """Return a copy for each target, whose outcomes have only that target's items."""
        pairs = zip(self.targets, outcomes_by_target(self.targets, self.outcomes), strict=True)
        return [self._replace(outcomes=own, targets=[target]) for target, own in pairs] or [self]


def cross_fitted(spec: ModelSpec, calibrators: Sequence[Calibrator], held_out: HeldOut) -> Evaluation:
    """Score each part of the examples with the calibration that the other parts give."""
    part_of, examples = _parts(held_out.clusters), held_out.sample.examples
    by_part = {
        part: held_out.answers(calibrate(spec, calibrators, held_out, part_of != part))
        for part in np.unique(part_of).tolist()
    }
    answers = Mapped(lambda at: by_part[part_of[at]][at], range(len(part_of)))
    outcomes = outcomes_of(spec.task, examples, answers)
    scores = all_scores(spec.task, outcomes, held_out.clusters)
    return Evaluation.of(spec.task, scores, outcomes, examples, held_out.clusters)


@dataclass(frozen=True)
class DevSet:
    """Scores the model after each epoch, and measures how much picking the best epoch gains by chance."""

    task: Task
    sample: Sample
    clusters: Array
    picks_weights: bool  # if not, it is only watched

    def score(self, model: Model, progress: Progress) -> dict[str, float]:
        """Each worker answers its share of the examples, and all get the same scores."""
        workers, part_of = model.backend.workers, _parts(self.clusters)
        mine = np.arange(workers.rank, len(part_of), workers.count)
        tally = self._scorer.tally(predict_outcomes(self.task, self.sample.take(mine), model.outputs))
        counts = workers.all_reduce(np.stack([tally.counts(part_of[mine] == part) for part in np.unique(part_of)]))
        if self.picks_weights and len(counts) > 1:
            progress.picks = self._updated_picks(progress.picks, counts)
        return self._scorer.scores(counts.sum(axis=0))

    def without_optimism(self, scores: Mapping[str, Any], picks: Sequence[Pick]) -> dict[str, Any]:
        """Lower each score and its interval by what picking the epoch has gained, and add that as `optimism`."""
        if not picks:
            return dict(scores)
        best, *parts = (np.array(counts) for _, counts in picks)
        picked, honest = self._scorer.scores(best), self._scorer.scores(np.sum(parts, axis=0))
        gains = {name: min(max(picked[name] - honest[name], 0.0), scores[name]) for name in picked}
        lowered = {name: scores[name] - gain for name, gain in gains.items()}
        intervals = {name: [max(end - gains[name], 0.0) for end in ends] for name, ends in scores["intervals"].items()}
        return {**scores, **lowered, "intervals": intervals, "optimism": gains}

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.task, map(self.task.gold, self.sample.examples))

    def _updated_picks(self, picks: Sequence[Pick], counts: Array) -> list[Pick]:
        """Return the best epoch so far for all of dev, and for each part the epoch that the other parts would pick.

        `counts` has those of each part, for the epoch that has just ended.
        """
        total = counts.sum(axis=0)
        # Each pair has the counts that choose the epoch, and those that are then scored at it.
        pairs = [(total, total), *((total - part, part) for part in counts)]
        new = [(self._scorer.score(choosing), scored.tolist()) for choosing, scored in pairs]
        return [now if now[0] >= before[0] else before for before, now in zip(picks or new, new, strict=True)]


def _parts(clusters: Array) -> Array:
    """Return the part that each example is in for cross-fitting. No cluster is split."""
    distinct, places = np.unique(clusters_or_rows(clusters, len(clusters)), return_inverse=True)
    return np.asarray(seeds.generator(0, "cross-fitting").permutation(len(distinct))[places] % _PARTS)
