"""Decoding of a linear-chain CRF, in double precision. It is what the exported graph is checked against."""

from dataclasses import dataclass

import numpy as np

from trainers.utils.arrays import Array, Arrays, log_sum_exp, softmax

# The score of an illegal step. It is finite so that no gradient or difference is NaN.
FORBIDDEN = -1e9
NO_TAG = -1
CRF_WEIGHTS = ("crf.start_transitions", "crf.transitions", "crf.end_transitions")


@dataclass(frozen=True)
class CRFParameters:
    """The scores of a path's first tag, of each step `[from, to]`, and of its last tag."""

    start: Array
    transitions: Array
    end: Array

    @classmethod
    def of(cls, weights: Arrays) -> "CRFParameters":
        return cls(*(weights[name] for name in CRF_WEIGHTS))

    @classmethod
    def free(cls, tags: int) -> "CRFParameters":
        return cls(*(np.zeros(shape, np.float32) for shape in (tags, (tags, tags), tags)))

    def __add__(self, other: "CRFParameters") -> "CRFParameters":
        return CRFParameters(self.start + other.start, self.transitions + other.transitions, self.end + other.end)

    def score(self, emissions: Array, path: Array) -> float:
        if not len(path):
            return 0.0
        steps = self.transitions[path[:-1], path[1:]].sum(dtype=np.float64)
        emitted = emissions[np.arange(len(path)), path].sum(dtype=np.float64)
        return float(self.start[path[0]] + steps + emitted + self.end[path[-1]])

    def decode(self, emissions: Array, mask: Array) -> tuple[Array, Array]:
        """Return the best tags `[batch, length]` and each tag's probability `[batch, length, tags]`.

        Positions outside `mask` are skipped, wherever they are. They get NO_TAG and a probability of 0.
        """
        emissions, kept = emissions.astype(np.float64), mask.astype(bool)
        batch, length, count = emissions.shape
        first = kept & (kept.cumsum(axis=1) == 1)

        best, forward = np.zeros((2, batch, count))
        forwards, pointers = np.zeros(emissions.shape), np.zeros(emissions.shape, np.int64)
        for at in range(length):
            rows = np.flatnonzero(kept[:, at])
            steps = np.where(first[rows, at, None, None], self.start, self.transitions)
            candidates = best[rows, :, None] + steps
            pointers[rows, at] = candidates.argmax(axis=1)
            best[rows] = candidates.max(axis=1) + emissions[rows, at]
            forward[rows] = log_sum_exp(forward[rows, :, None] + steps, axis=1) + emissions[rows, at]
            forwards[rows, at] = forward[rows]

        tag, backward = (best + self.end).argmax(axis=1), np.zeros((batch, count)) + self.end
        tags, marginals = np.full((batch, length), NO_TAG), np.zeros(emissions.shape)
        for at in reversed(range(length)):
            rows = np.flatnonzero(kept[:, at])
            tags[rows, at] = tag[rows]
            tag[rows] = pointers[rows, at, tag[rows]]
            marginals[rows, at] = softmax(forwards[rows, at] + backward[rows])
            backward[rows] = log_sum_exp(self.transitions + (backward[rows] + emissions[rows, at])[:, None], axis=2)
        return tags, marginals

    def is_best(self, tags: Array, emissions: Array, mask: Array, tolerance: float) -> bool:
        """Tell whether each row of `tags` scores as high as the best path."""
        best, _ = self.decode(emissions, mask)
        return all(
            np.array_equal(ours[~kept], theirs[~kept])
            and self.score(row[kept], ours[kept]) - self.score(row[kept], theirs[kept]) <= tolerance
            for row, kept, ours, theirs in zip(emissions, mask.astype(bool), best, tags, strict=True)
        )
