"""Hashes of inputs and groups. They tell which examples a model has learnt from, without holding the examples."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from trainers.data.by_column import cells_of, labels_of, lines_of, numbers_of
from trainers.data.cells import fold_name
from trainers.data.column import Column
from trainers.data.examples import Columns, Dataset, TableExample
from trainers.data.groups import can_be_split, connected, group_columns, groups_of, has_groups
from trainers.data.tables import categories
from trainers.data.values import spelling_of
from trainers.utils.arrays import Array
from trainers.utils.console import say
from trainers.utils.errors import InputError

NO_HASHES: Array = np.zeros(0, np.uint64)
_MANY_COPIES = 10  # of each input, on average: more than an accident makes


@dataclass(frozen=True)
class Hashes:
    """The hashes of each example in a set. 0 means that there is none."""

    inputs: Array
    # A training file's rows are told apart even where their inputs are equal: the hash of the input and the label,
    # plus the number of such examples before this one.
    rows: Array
    groups: Mapping[str, Array]  # by column
    inputs_recur: bool = False  # then an equal input is no sign of the same example

    @classmethod
    def of_training_file(cls, dataset: Dataset[Any], named_groups: bool = False) -> "Hashes":
        """Hash a training file. With `named_groups`, the user named the group columns, which then form one group."""
        inputs = input_hashes(dataset.examples, dataset.columns)
        groups = _group_hashes(dataset.examples, group_columns(dataset.examples), named_groups)
        labelled = inputs + _hashed(labels_of(dataset.examples), lambda labels: hash_text("\n".join(labels)))
        groups = groups if named_groups else _splittable(groups)
        return cls(inputs, labelled + _equal_ones_before(labelled), groups, _must_recur(dataset, inputs))

    def __getitem__(self, chosen: Array) -> "Hashes":
        groups = {name: column[chosen] for name, column in self.groups.items()}
        return Hashes(self.inputs[chosen], self.rows[chosen], groups, self.inputs_recur)

    def distinct(self) -> Array:
        """Return the distinct hashes, which a model that learns from these examples records."""
        return distinct_hashes([self.inputs, self.rows, *self.groups.values()])

    def among(self, hashes: Array) -> Array:
        """Return a mask of the examples whose input or one of whose groups is in `hashes`."""
        keys, ordered = self._keys(), np.sort(hashes, kind="stable")
        if not len(ordered):
            return np.zeros(len(keys), bool)
        return np.asarray((ordered.take(ordered.searchsorted(keys), mode="clip") == keys).any(axis=1))

    def linked(self) -> Array:
        """Return a number for each example. Examples with the same number must stay on one side of a split."""
        return self._linked

    def linked_by_group(self) -> Array:
        return connected(self._keys()[:, 1:])

    @cached_property
    def _linked(self) -> Array:
        linked, by_group = connected(self._keys()), self.linked_by_group()
        # A sentence that stands in every document would join them all.
        return linked if not self.groups or can_be_split(linked, by_group) else by_group

    def _keys(self) -> Array:
        if not self.inputs_recur:
            return np.column_stack([self.inputs, *self.groups.values()])
        return np.column_stack([np.zeros_like(self.rows) if self.groups else self.rows, *self.groups.values()])


@dataclass(frozen=True)
class Learnt:
    """What a model has learnt from, itself or through a teacher or an earlier model."""

    hashes: Array = field(default_factory=NO_HASHES.copy)
    dev: Array = field(default_factory=NO_HASHES.copy)  # what is known to have been held out from it
    is_complete: bool = True  # a converted model has no record, and some stored runs have only a sample
    examples: int = 0  # in its own training set
    earlier: Sequence["Learnt"] = ()  # its teacher's and its earlier model's, by which a resume splits as before
    # How the hashes were made, so that those of other files are made alike.
    group_columns: Sequence[str] = ()
    named_groups: bool = False
    inputs_recur: bool = False

    def hashes_of(self, dataset: Dataset[Any]) -> Hashes:
        inputs = input_hashes(dataset.examples, dataset.columns)
        groups = _group_hashes(dataset.examples, self.group_columns, self.named_groups)
        return Hashes(inputs, np.zeros_like(inputs), groups, self.inputs_recur)

    def shares_only_by_chance(self, file: Hashes) -> bool:
        """Return whether the file shares rows with the model only because few different rows are possible.

        A file that has grown from the model's own would have all of its rows.
        """
        return file.inputs_recur and not file.groups and file.among(self.hashes).sum() < self.examples

    def includes(self, dataset: Dataset[Any]) -> Array:
        """Return a mask of the examples that the model is known to have learnt. Read them with `group_columns`."""
        return self.hashes_of(dataset).among(self.hashes)

    def may_include(self, examples: Hashes) -> Array:
        """Return a mask of the examples that the model has learnt from, or may have."""
        known = examples.among(self.hashes)
        # A sample of its training data that shares nothing with these shows that they are other data.
        if self.is_complete or (len(self.hashes) and not known.any()):
            return known
        return known | ~np.isin(examples.rows, self.dev)  # by row, since a copy of a dev example may have been learnt


def new_examples(dataset: Dataset[Any], overlap: Array) -> Array:
    """Return a mask of the examples outside the `overlap`, and raise an error if there are none."""
    if overlap.all():
        hint = " If each file numbers its own groups, train with --group-column none." * has_groups(dataset.examples)
        raise InputError(
            f"A model has learnt from every input or group of {dataset.name}, with or without its label. "
            f"Give new examples, or train again with these as --dev.{hint}"
        )
    if overlap.any():
        say(f"{dataset.name}: {overlap.sum():,} examples are left out, since a model has learnt from them.")
    return ~overlap


def distinct_hashes(parts: Sequence[Array]) -> Array:
    """Return the sorted, distinct hashes. np.unique takes several times the time and the memory."""
    hashes = np.concatenate([np.zeros(1, np.uint64), *parts])
    hashes.sort()
    return np.asarray(hashes[1:][hashes[1:] != hashes[:-1]])


def input_hashes(examples: Sequence[Any], columns: Columns) -> Array:
    """Hash each example's inputs, ignoring the spelling of values, the spacing of texts and the order of columns."""
    if examples and isinstance(examples[0], TableExample):
        return _row_hashes(examples, columns)
    texts = (
        "\0".join(" ".join(text.casefold().split()) for text in each.inputs if text is not None) for each in examples
    )
    return np.fromiter(map(hash_text, texts), np.uint64, len(examples))


def hash_text(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest(), "little")


def _row_hashes(examples: Sequence[TableExample], columns: Columns) -> Array:
    hashes, numeric, categorical = np.zeros(len(examples), np.uint64), set(columns.numeric), set(columns.categorical)
    for name in sorted(examples[0].cells):
        if name in numeric:
            hashes += (numbers_of(examples, name) + 0.0).view(np.uint64)  # -0 becomes 0
        else:
            key = spelling_of(columns).key if name in categorical else str
            hashes += _hashed(cells_of(examples, name), partial(_cell_hash, key))
        _scramble(hashes)
    return hashes


def _cell_hash(key: Callable[[str], str], cell: str | None) -> int:
    return hash_text(key(cell or ""))


def _scramble(hashes: Array) -> None:
    """Mix the bits in place, as a step of SplitMix64 does, so that each depends on all the others."""
    hashes += np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        hashes ^= hashes >> np.uint64(shift)
        hashes *= np.uint64(factor)


def _hashed(column: Column[Any], hash_of: Callable[[Any], int]) -> Array:
    return np.fromiter(map(hash_of, column.values), np.uint64)[column.codes]


def _group_hashes(examples: Sequence[Any], names: Sequence[str], joined: bool) -> dict[str, Array]:
    def hashed(name: str, column: Column[str]) -> Array:
        prefix = f"{fold_name(name)}\1"
        return _hashed(column, lambda cell: hash_text(prefix + value) if (value := categories.read(str(cell))) else 0)

    if joined and names:
        return {", ".join(names): hashed("".join(names), groups_of(examples))}
    kept = lines_of(examples).kept if names else {}
    return {name: hashed(name, kept.get(name) or Column.repeating("", len(examples))) for name in names}


def _splittable(groups: Mapping[str, Array]) -> dict[str, Array]:
    """Return the group columns that together leave enough groups to split. Customers and products would not."""
    kept: dict[str, Array] = {}
    for name, column in groups.items():
        joined = connected(np.column_stack([*kept.values(), column]))
        if can_be_split(joined, connected(np.column_stack([*kept.values()])) if kept else joined):
            kept[name] = column
    return kept


def _equal_ones_before(values: Array) -> Array:
    order, counts = values.argsort(kind="stable"), np.empty(len(values), np.uint64)
    ordered = values[order]
    counts[order] = np.arange(len(values)) - ordered.searchsorted(ordered)
    return counts


def _must_recur(dataset: Dataset[Any], inputs: Array) -> bool:
    """Return whether a table has so few possible rows that unrelated ones are often equal, and new ones will be too."""
    rows, distinct, chance = len(inputs), len(distinct_hashes([inputs])), 1.0
    if distinct == rows or not isinstance(dataset.examples[0], TableExample):
        return False
    if list(dataset.examples[0].cells) == list(dataset.columns.categorical[:1]):
        return True  # all that a model can learn of one column of categories is what each of them means
    for name in dataset.examples[0].cells:
        counts = cells_of(dataset.examples, name).sizes()
        chance *= float(np.square(counts / rows).sum())  # that two rows agree in the columns so far
        equal_rows_are_unlikely = rows * chance < 1
        column_tells_rows_apart = len(counts) > max(categories.FEWEST_TO_TELL, 0.75 * distinct)
        if equal_rows_are_unlikely or column_tells_rows_apart:
            return False
    has_half_of_the_possible_rows = distinct * chance >= 0.5
    return has_half_of_the_possible_rows or rows >= _MANY_COPIES * distinct
