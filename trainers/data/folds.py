"""Which examples are held out together. Each label is split in proportion, and no group is split."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from trainers.data.examples import kept_of
from trainers.utils import seeds
from trainers.utils.arrays import Array


def groups_of(examples: Sequence[Any]) -> list[str]:
    """Empty for an example that has none, and is then a group by itself."""
    return ["".join(kept_of(example.line).values()).strip() for example in examples]


def assign_folds(examples: Sequence[Any], folds: int, seed: int) -> Array:
    """Each example's fold. With fewer groups than folds, the last folds stay empty."""
    return _assign(examples, np.full(folds, 1 / folds), seeds.generator(seed, "folds"))


def held_out(examples: Sequence[Any], fraction: float, seed: int) -> set[int]:
    """At least one example of each label stays, unless a group is in the way."""
    random = seeds.generator(seed, "split")
    if any(groups_of(examples)):
        return set(np.flatnonzero(_assign(examples, np.array([1 - fraction, fraction]), random)).tolist())
    stratum_of, strata = _strata(examples), defaultdict(list)
    for index in random.permutation(len(examples)).tolist():
        strata[stratum_of[index]].append(index)
    # An example's turn comes when the fraction taken of its label would reach it.
    turns = [((rank + 0.5) / len(each), index) for each in strata.values() for rank, index in enumerate(each[:-1])]
    return {index for _, index in sorted(turns)[: max(1, round(fraction * len(examples)))]}


def _strata(examples: Sequence[Any]) -> list[str]:
    """An example counts under its rarest label or entity type."""
    counts = Counter(label for example in examples for label in example.labels)
    return [min(example.labels, key=counts.__getitem__, default="") for example in examples]


def _assign(examples: Sequence[Any], fractions: Array, random: np.random.Generator) -> Array:
    """From the largest group down, each goes to the part that is furthest from its fraction of the group's labels."""
    members = defaultdict(list)
    for index, name in enumerate(groups_of(examples)):
        members[name or index].append(index)
    groups = list(members.values())
    groups = sorted((groups[at] for at in random.permutation(len(groups))), key=len, reverse=True)
    _, strata, totals = np.unique(_strata(examples), return_inverse=True, return_counts=True)

    parts, sizes = np.zeros(len(examples), np.int64), np.zeros(len(fractions))
    filled = np.zeros((len(totals), len(fractions)))
    for left, group in zip(range(len(groups), 0, -1), groups, strict=True):
        labels, counts = np.unique(strata[group], return_counts=True)
        excess = (counts / totals[labels]) @ (filled[labels] + counts[:, None] / 2) / fractions
        if left <= np.count_nonzero(sizes == 0):  # no part may stay empty
            excess[sizes > 0] = np.inf
        parts[group] = part = np.lexsort([sizes / fractions, excess.round(9)])[0]
        filled[labels, part] += counts
        sizes[part] += len(group)
    return parts
