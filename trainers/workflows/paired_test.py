"""A permutation test of two models' answers to the same examples, for their score and for each label's F1."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from trainers.tasks.scoring import Outcome, Scorer
from trainers.tasks.task import Task
from trainers.utils import seeds
from trainers.utils.arrays import Array

_PERMUTATIONS, _BATCH = 5000, 100
_ROUNDING = 1e-9


class PairedTest:
    """Asks how often the scores differ as much when the two answers to each example may change sides.

    The examples that have the same number in `clusters` change sides together.
    """

    def __init__(
        self, task: Task, first: Sequence[Outcome], second: Sequence[Outcome], clusters: Array | None = None
    ) -> None:
        self.scorer = Scorer(task, ({*each.gold, *each.found} for each in (*first, *second)))
        self.first, self.second = (self.scorer.tally(each).counts() for each in (first, second))
        self._differing: dict[int, list[tuple[Outcome, Outcome]]] = defaultdict(list)
        for at, (one, other) in enumerate(zip(first, second, strict=True)):
            if one.found.keys() != other.found.keys():
                self._differing[at if clusters is None else int(clusters[at])].append((one, other))

    def p_value(self) -> float:
        """Return the two-sided p-value of the task's score."""
        score = self.scorer.score
        by_chance = [abs(score(self.second - each) - score(self.first + each)) for each in self._moved_counts()]
        return float(np.mean(np.array(by_chance) >= by_chance[0] - _ROUNDING))

    def label_p_values(self) -> Array:
        """Return a p-value for each row of the counts but the last. They allow for the number of labels.

        Each label's change is compared with the largest that chance gives to any label (Westfall and Young's max-T).
        """
        changes = np.array([f1_of(self.second - each) - f1_of(self.first + each) for each in self._moved_counts()])
        sizes = np.abs(changes[:, :-1]) / changes[:, :-1].std(axis=0).clip(min=_ROUNDING)
        return np.asarray(np.mean(sizes.max(axis=1, keepdims=True) >= sizes[0] - _ROUNDING, axis=0))

    def _moved_counts(self) -> Iterator[Array]:
        """Yield what each permutation moves from the second model's counts to the first's. The first moves nothing."""
        for swaps in _swaps(len(self._differing)):
            yield from np.asarray(swaps @ self._differences).reshape(len(swaps), *self.first.shape)

    @cached_property
    def _differences(self) -> Any:
        """A sparse `[clusters, counts]`: how much more the second model's answers add than the first's."""
        from scipy.sparse import csr_array  # slow to import

        entries = []
        for row, pairs in enumerate(self._differing.values()):
            first, second = (self.scorer.tally(each).counts().ravel() for each in zip(*pairs, strict=True))
            entries += [(second[cell] - first[cell], row, cell) for cell in np.flatnonzero(second - first)]
        values, rows, cells = np.array(entries, np.int64).reshape(-1, 3).T
        return csr_array((values, (rows, cells)), shape=(len(self._differing), self.first.size))


def f1_of(counts: Array) -> Array:
    correct, found, gold = counts.T
    return np.asarray(2 * correct / (found + gold).clip(min=1))


def _swaps(clusters: int) -> Iterator[Array]:
    """Yield batches of `[permutations, clusters]`, with 1 for a change of sides. If few are possible, all come."""
    if 2**clusters <= _PERMUTATIONS:
        yield np.arange(2**clusters)[:, None] >> np.arange(clusters) & 1
        return
    yield np.zeros((1, clusters), np.int64)
    random = seeds.generator(0, "permutations")
    for _ in range(_PERMUTATIONS // _BATCH):
        yield random.integers(2, size=(_BATCH, clusters))
