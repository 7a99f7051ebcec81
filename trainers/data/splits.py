"""A run's data: train, dev, test and the unlabelled inputs."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal

import numpy as np

from trainers.data.by_column import concatenated, in_order, labels_of, lines_of, targets_of
from trainers.data.column import count_items
from trainers.data.examples import Dataset, E, Note
from trainers.data.folds import groups_with_label
from trainers.data.groups import groups_of
from trainers.data.overlap import Hashes, Learnt
from trainers.data.provenance import TIME, WEIGHT, model_labelled
from trainers.data.report import listed
from trainers.data.spelling import in_one_spelling
from trainers.utils.arrays import Array
from trainers.utils.errors import InputError
from trainers.utils.sequences import take

FOLDS_AS_DEV = 3


@dataclass(frozen=True)
class Splits(Generic[E]):
    by_name: Mapping[str, Dataset[E]]
    held_out: str | None = None  # the split that was taken out of the training file
    folds: int = 0  # of train, to cross-validate on
    folds_were_asked: bool = False  # by --folds, and not only in place of a dev set
    unlabelled: Sequence[E] = ()
    descriptions: Mapping[str, str] = field(default_factory=dict)  # of the classes of --labels-file, by name
    has_labels: bool = True  # if not, train has only the classes' names
    use_folds: Literal["always", "if needed", "never"] = "never"  # whether folds replace a dev set
    folds_as_dev: int = FOLDS_AS_DEV  # how many folds do that
    most_in_folds: int | None = None  # examples that these hold out in all; every fold learns from the rest
    time_column: str | None = None  # if the latest examples are held out, and not random ones
    # The rest is known once the data is split.
    hashes: Mapping[str, Hashes] = field(default_factory=dict)  # by split
    learnt: Learnt = field(default_factory=Learnt)  # by the model that is trained on these splits
    may_hold_out: Array = field(default_factory=lambda: np.zeros(0, bool))  # for each training example
    why_not_held_out: Sequence[str] = ()  # the reasons for the others
    fold_of: Array = field(default_factory=lambda: np.zeros(0, int))  # each example's fold, or -1
    # Where the folds look forward: the fold in whose period each example lies, scored or not, or -1 before the first.
    period_of: Array = field(default_factory=lambda: np.zeros(0, int))
    has_weights_to_pick: bool = True  # trees have no epochs to choose among
    dev_picks_weights: bool = False
    overlap_of_dev: Sequence[E] = ()  # examples left out of dev because the model learns from them
    dev_is_learnt: bool = False  # the model learns from all of dev, so dev is scored but chooses nothing
    by_row: bool = False  # split with no regard to equal inputs or earlier models, as some stored runs were

    @property
    def train(self) -> Dataset[E]:
        return self.by_name["train"]

    @property
    def has_held_out_dev(self) -> bool:
        return "dev" in self.by_name and not self.dev_is_learnt

    @property
    def holds_out(self) -> bool:
        """Whether there is a dev set or there are folds to calibrate on."""
        return self.has_held_out_dev or bool(self.folds)

    @property
    def folds_look_forward(self) -> bool:
        """Whether each fold learns only from what is earlier than it holds out, and not from all the rest."""
        return bool(len(self.period_of))

    @property
    def training_file(self) -> Dataset[E]:
        """The training set together with what was held out of it."""
        parts = [dataset.examples for name, dataset in self.by_name.items() if name in ("train", self.held_out)]
        return replace(self.train, examples=concatenated(parts))

    @property
    def typical_inputs(self) -> Dataset[E]:
        """Inputs like those that the model will get. Without labels, they are the pool's."""
        return self.train if self.has_labels or not self.unlabelled else replace(self.train, examples=self.unlabelled)

    @property
    def scores_model_labels(self) -> bool:
        """Whether a model made some of the labels that this one is calibrated on."""
        return bool(model_labelled(self.scored_examples("dev")).any())

    def scored_examples(self, name: str) -> Sequence[E]:
        """Return the examples behind a split's scores. The folds stand in for a split that the run lacks."""
        return self.by_name[name].examples if name in self.by_name else take(self.train.examples, self.in_folds())

    def overlap(self, name: str) -> Array:
        """Return a mask of the split's examples whose input or group the model learns from."""
        return self.hashes[name].among(self.learnt.hashes)

    def clusters(self, name: str) -> Array:
        """Return a number for each example of a split. Examples whose errors are not independent share one."""
        hashes = self.hashes[name]
        return hashes.linked() if name in ("train", self.held_out) else hashes.linked_by_group()

    def in_folds(self) -> Array:
        """Return the indices in train of the examples that some fold holds out."""
        return np.flatnonzero(self.fold_of >= 0)

    def fold(self, number: int) -> tuple[Array, Array]:
        """Return the indices in train of a fold's training examples, and of its held-out examples."""
        hashes, held_out = self.hashes["train"], self.fold_of == number
        if self.folds_look_forward:
            return np.flatnonzero(self.period_of < number), np.flatnonzero(held_out)
        # Other groups may have the same inputs, and the fold does without those.
        left_out = held_out if self.by_row else held_out | hashes.among(hashes[held_out].distinct())
        return np.flatnonzero(~left_out), np.flatnonzero(held_out)

    def with_new_labels(self) -> Array:
        """Return a mask of the examples `in_folds` with a label that first comes in their own fold's period."""
        labels, is_new = labels_of(self.train.examples), np.zeros(len(self.fold_of), bool)
        for earlier, held_out in map(self.fold, range(self.folds if self.folds_look_forward else 0)):
            known = {label for each in labels.take(earlier).values for label in each}
            is_new[held_out] = ~labels.take(held_out).mask(known.issuperset)
        return np.asarray(is_new[self.in_folds()])

    def overlap_of_folds(self) -> int:
        hashes, folds = self.hashes["train"], map(self.fold, range(self.folds))
        return sum(int(hashes[held_out].among(hashes[rest].distinct()).sum()) for rest, held_out in folds)

    def fingerprints(self) -> dict[str, str]:
        """Return a digest of each split. It changes with any example or their order, but not with the file's format."""
        parts = {name: dataset.examples for name, dataset in self.by_name.items()}
        parts |= {"unlabelled": self.unlabelled} if self.unlabelled else {}
        described = {"labels file": _digest(self.descriptions.items())} if self.descriptions else {}
        kept = lines_of(self.train.examples).kept
        return {
            **{f"{name} data": self._digest_of(name, part) for name, part in parts.items()},
            "grouping": _digest(filter(None, groups_of(self.train.examples))),
            **described,
            **{f"column of {name}": _digest([list(kept[name])]) for name in (TIME, WEIGHT) if name in kept},
            "split by time": _digest(filter(None, [self.time_column])),
        }

    def _digest_of(self, name: str, examples: Sequence[E]) -> str:
        """A table's rows are hashed already. To write a million of them out would take as long as training."""
        if self.by_row or not self.train.columns.is_table or name not in self.hashes:
            return _digest([each.inputs, each.target] for each in in_order(examples))
        targets = targets_of(examples)
        arrays = np.stack([self.hashes[name].inputs, targets.codes.astype(np.uint64)]).astype("<u8")
        return _digest([list(targets.values), hashlib.sha256(arrays.data).hexdigest()])


def _digest(values: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for value in values:
        digest.update(json.dumps(value).encode())
    return digest.hexdigest()


def count_labels(dataset: Dataset[Any]) -> Counter[str]:
    labels = labels_of(dataset.examples)
    return count_items(labels.values, labels.sizes())


def groups_by_label(dataset: Dataset[Any], linked: Array) -> Counter[str]:
    """Count the groups of each label. Examples with the same number in `linked` are one group."""
    return Counter({label: len(groups) for label, groups in groups_with_label(dataset.examples, linked).items()})


def with_labels_of(splits: Splits[E], known: Sequence[str]) -> Splits[E]:
    """Spell the labels of train like the `known` ones of an earlier model, and those of other files like train's."""
    train: Dataset[E] = in_one_spelling(splits.train, known) if known else splits.train
    spelt = list(dict.fromkeys([*count_labels(train), *splits.descriptions]))
    by_name = {
        name: train if name == "train" else in_one_spelling(each, spelt) for name, each in splits.by_name.items()
    }
    return replace(splits, by_name=by_name)


def check_shares_labels(dataset: Dataset[Any], labels: Sequence[str]) -> None:
    """Refuse a dataset with none of the labels, which most likely has a wrong column or spelling."""
    own = count_labels(dataset)
    if own.keys().isdisjoint(labels):
        raise InputError(
            f"{dataset.name} shares no label with train: it has {listed(own, 5) or 'none'}, and train has "
            f"{listed(labels, 5)}. Spell them alike and check the columns, or give --allow-unseen-labels."
        )


def unknown_labels(dataset: Dataset[Any], labels: Sequence[str]) -> list[Note]:
    known = set(labels)
    lacking = np.flatnonzero(labels_of(dataset.examples).mask(lambda each: not known.issuperset(each)))
    cases = [
        (label, each.origin) for each in take(dataset.examples, lacking) for label in each.labels if label not in known
    ]
    if not cases:
        return []
    names = list(dict.fromkeys(label for label, _ in cases))
    first = ", ".join(map(repr, names[:5])) + (", ..." if len(names) > 5 else "")
    return [Note(f"Labels that train lacks ({first}), which count as misses", [line for _, line in cases])]
