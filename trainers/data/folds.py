"""Which examples are held out together. Each label is split in proportion, and no group is split."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from trainers.data.by_column import labels_of
from trainers.data.column import Column, count_items, first_places, paired, renumbered
from trainers.data.groups import has_groups
from trainers.utils import seeds
from trainers.utils.arrays import Array

_MOST_GROWTH = 1.5  # of a dev set, for the sake of its rare labels


def assign_folds(examples: Sequence[Any], linked: Array, folds: int, seed: int) -> Array:
    """Return each example's fold. Examples with the same number in `linked` get the same fold."""
    return _assign(examples, linked, np.full(folds, 1 / folds), seeds.generator(seed, "folds"))


def held_out(examples: Sequence[Any], linked: Array, fraction: float, seed: int) -> Array:
    """Return a mask of the held-out examples. Those with the same number in `linked` stay together."""
    random = seeds.generator(seed, "split")
    if has_groups(examples):
        return np.asarray(_assign(examples, linked, np.array([1 - fraction, fraction]), random) == 1)
    sizes = np.bincount(linked)
    taken, wanted = np.zeros(len(sizes), bool), max(1, round(fraction * len(examples)))
    for group in _groups_in_turn(examples, linked, random):
        if sizes[group] <= 2 * wanted:
            taken[group], wanted = True, wanted - sizes[group]
        if wanted <= 0:
            break
    return np.asarray(taken[linked])


def sample_of_groups(examples: Sequence[Any], linked: Array, most: int, fewest_groups: int, seed: int) -> Array:
    """Return a mask of whole groups that have at most `most` examples, or more if `fewest_groups` need that."""
    groups, sizes = _groups_in_turn(examples, linked, seeds.generator(seed, "sample")), np.bincount(linked)
    count = int(sizes[groups].cumsum().searchsorted(most, "right"))
    return np.isin(linked, groups[: max(count, fewest_groups)])


def with_every_label(examples: Sequence[Any], linked: Array, taken: Array, free: Array) -> Array:
    """Adjust the mask `taken`, so that train has every label, and dev too if a few more `free` groups do it."""
    sizes, labels, groups_with = np.bincount(linked), labels_of(examples), groups_with_label(examples, linked)
    is_held, is_free = np.zeros((2, len(sizes)), bool)
    is_held[linked], is_free[linked] = taken, free

    def is_spare(group: int) -> bool:
        own = {label for code in np.unique(labels.codes[linked == group]) for label in labels.values[code]}
        return all(np.count_nonzero(~is_held[groups_with[label]]) > 1 for label in own)

    for groups in groups_with.values():
        if is_held[groups].all():
            is_held[groups[-1]] = False
    room = (_MOST_GROWTH - 1) * sizes[is_held].sum()
    for groups in sorted(groups_with.values(), key=len, reverse=True):
        if len(groups) > 1 and sizes[groups[0]] <= room and not is_held[groups].any():
            found = next(filter(is_spare, groups[is_free[groups]]), None)
            if found is not None and sizes[found] <= room:
                is_held[found], room = True, room - sizes[found]
    return np.asarray(is_held[linked])


def groups_with_label(examples: Sequence[Any], linked: Array) -> dict[str, Array]:
    """Return, for each label, the numbers in `linked` of its examples, with the smallest group first."""
    labels, sizes, parts = labels_of(examples), np.bincount(linked), defaultdict(list)
    by_value = np.split(linked[labels.codes.argsort(kind="stable")], labels.sizes().cumsum())
    for value, groups in zip(labels.values, by_value, strict=False):
        for label in value:
            parts[label].append(groups)
    distinct = {label: np.sort(np.concatenate(each)) for label, each in parts.items()}
    distinct = {label: each[np.diff(each, prepend=-1) > 0] for label, each in distinct.items()}
    return {label: each[sizes[each].argsort(kind="stable")] for label, each in distinct.items()}


def _strata(examples: Sequence[Any]) -> Column[str]:
    """Return each example's stratum, which is its rarest label or entity type."""
    labels = labels_of(examples)
    counts = count_items(labels.values, labels.sizes())
    return labels.map(lambda each: min(each, key=counts.__getitem__, default=""))


def _groups_in_turn(examples: Sequence[Any], linked: Array, random: np.random.Generator) -> Array:
    """Return the groups in the order of `_turns`. Only a group's first example counts, or large ones would lead."""
    order = _turns(_strata(examples), random)
    is_first = first_places(linked, int(linked.max()) + 1)[linked[order]] == order
    return np.asarray(linked[order[is_first]])


def _turns(strata: Column[str], random: np.random.Generator) -> Array:
    """Return a random order in which every prefix is stratified. The last example of each stratum is left out."""
    shuffled, sizes = random.permutation(len(strata)), strata.sizes()
    turns = np.empty(len(strata))
    for rows in np.split(shuffled[strata.codes[shuffled].argsort(kind="stable")], sizes.cumsum()[:-1]):
        turns[rows] = (np.arange(len(rows)) + 0.5) / len(rows)
        turns[rows[-1]] = np.inf
    return turns.argsort(kind="stable")[: -len(sizes)]


def _assign(examples: Sequence[Any], linked: Array, fractions: Array, random: np.random.Generator) -> Array:
    """Return each example's part.

    From the largest group down, each goes to the part that lacks most of its share of the group's labels.
    """
    groups, strata = renumbered(linked, int(linked.max()) + 1)[1], _strata(examples)
    sizes, totals, shares = np.bincount(groups), strata.sizes().tolist(), fractions.tolist()
    order = random.permutation(len(sizes))
    order = order[(-sizes[order]).argsort(kind="stable")]
    _, first, counts = np.unique(paired(groups, strata.codes), return_index=True, return_counts=True)
    label_counts = list(zip(strata.codes[first].tolist(), counts.tolist(), strict=True))
    starts = groups[first].searchsorted(np.arange(len(sizes) + 1)).tolist()

    part_of, part_sizes = np.zeros(len(sizes), np.int64), [0] * len(shares)
    filled = [[0] * len(shares) for _ in totals]  # for each label, its examples in each part
    parts, are_equal = range(len(shares)), len(set(shares)) == 1

    def excess(part: int, own: Sequence[tuple[int, int]]) -> tuple[int, float]:
        weighted = sum(count / totals[label] * (filled[label][part] + count / 2) for label, count in own)
        return round(weighted / shares[part] * 1e9), part_sizes[part] / shares[part]

    for left, group in zip(range(len(order), 0, -1), order.tolist(), strict=True):
        own = label_counts[starts[group] : starts[group + 1]]
        must_fill = left <= part_sizes.count(0)  # no part may stay empty
        if are_equal and len(own) == 1 and not must_fill:  # the same choice as below, but much faster
            part = min(zip(filled[own[0][0]], part_sizes, parts, strict=True))[2]
        else:
            part = min((excess(at, own), at) for at in parts if not (must_fill and part_sizes[at]))[1]
        part_of[group] = part
        for label, count in own:
            filled[label][part] += count
            part_sizes[part] += count
    return np.asarray(part_of[groups])
