"""Which examples are held out together. Each label is split in proportion, and no group is split."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from trainers.data.groups import groups_of
from trainers.utils import seeds
from trainers.utils.arrays import Array

_MOST_GROWTH = 1.5  # of a dev set, for the sake of its rare labels


def assign_folds(examples: Sequence[Any], linked: Array, folds: int, seed: int) -> Array:
    """Each example's fold. Those with the same number in `linked` get the same."""
    return _assign(examples, linked, np.full(folds, 1 / folds), seeds.generator(seed, "folds"))


def held_out(examples: Sequence[Any], linked: Array, fraction: float, seed: int) -> Array:
    """For each example, whether it is held out. Those with the same number in `linked` are so together."""
    random = seeds.generator(seed, "split")
    if any(groups_of(examples)):
        return np.asarray(_assign(examples, linked, np.array([1 - fraction, fraction]), random) == 1)
    stratum_of, strata = _strata(examples), defaultdict(list)
    for index in random.permutation(len(examples)).tolist():
        strata[stratum_of[index]].append(index)
    # An example's turn comes when the fraction taken of its label would reach it. The last of each label has none.
    turns = [((rank + 0.5) / len(each), index) for each in strata.values() for rank, index in enumerate(each[:-1])]
    members, taken = _members(linked), np.zeros(len(examples), bool)
    wanted = max(1, round(fraction * len(examples)))
    for _, index in sorted(turns):
        group = members[linked[index]]
        if index == group[0] and len(group) <= 2 * wanted:  # one turn a group, or the large ones would come first
            taken[group], wanted = True, wanted - len(group)
    return taken


def with_every_label(examples: Sequence[Any], linked: Array, taken: Array, free: Array) -> Array:
    """`taken`, changed so that every label is learnt and, as far as a few more `free` groups allow, scored."""
    taken, members = taken.copy(), _members(linked)
    labels_of = {group: {label for at in own for label in examples[at].labels} for group, own in members.items()}
    groups_with = defaultdict(list)
    for group in sorted(members, key=lambda group: len(members[group])):
        for label in sorted(labels_of[group]):
            groups_with[label].append(group)

    def in_train(label: str) -> list[int]:
        return [group for group in groups_with[label] if not taken[members[group][0]]]

    for label, groups in groups_with.items():
        if not in_train(label):
            taken[members[groups[-1]]] = False
    largest = _MOST_GROWTH * taken.sum()
    for label, groups in sorted(groups_with.items(), key=lambda each: -len(each[1])):
        if len(in_train(label)) < len(groups):
            continue
        spare = (each for each in groups if free[members[each][0]] and all(in_train(x)[1:] for x in labels_of[each]))
        if (found := next(spare, None)) is not None and taken.sum() + len(members[found]) <= largest:
            taken[members[found]] = True
    return taken


def _members(linked: Array) -> dict[int, list[int]]:
    members = defaultdict(list)
    for index, group in enumerate(linked.tolist()):
        members[group].append(index)
    return members


def _strata(examples: Sequence[Any]) -> list[str]:
    """An example counts under its rarest label or entity type."""
    counts = Counter(label for example in examples for label in example.labels)
    return [min(example.labels, key=counts.__getitem__, default="") for example in examples]


def _assign(examples: Sequence[Any], linked: Array, fractions: Array, random: np.random.Generator) -> Array:
    """From the largest group down, each goes to the part that is furthest from its fraction of the group's labels."""
    groups = list(_members(linked).values())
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
