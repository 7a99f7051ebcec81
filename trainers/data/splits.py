"""Train, dev and test, with dev held out of train where it was not given."""

import dataclasses
import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, Generic

from trainers.config.data import DEV_FRACTION, DataConfig
from trainers.config.reading import FileOptions
from trainers.data.examples import Dataset, E, Note
from trainers.data.folds import groups_of, held_out
from trainers.data.keeping import Keep
from trainers.data.report import listed
from trainers.utils.console import say, warn
from trainers.utils.errors import InputError

_FOLDS_AS_DEV = 3


@dataclass(frozen=True)
class Splits(Generic[E]):
    by_name: Mapping[str, Dataset[E]]
    held_out: str | None = None  # the split that was taken out of the training file
    folds: int = 0  # of train, to cross-validate on
    unlabelled: Sequence[E] = ()

    @property
    def train(self) -> Dataset[E]:
        return self.by_name["train"]

    @property
    def training_file(self) -> Dataset[E]:
        """Train, with what was held out of it."""
        parts = (dataset.examples for name, dataset in self.by_name.items() if name in ("train", self.held_out))
        return dataclasses.replace(self.train, examples=[example for part in parts for example in part])

    def fingerprints(self) -> dict[str, str]:
        """They change with any example or with their order, but not with a file's name or format."""
        parts = {name: dataset.examples for name, dataset in self.by_name.items()}
        parts |= {"unlabelled": self.unlabelled} if self.unlabelled else {}
        return {
            **{f"{name} data": _digest([each.inputs, each.target] for each in part) for name, part in parts.items()},
            "grouping": _digest(filter(None, groups_of(self.train.examples))),
        }


def _digest(values: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for value in values:
        digest.update(json.dumps(value).encode())
    return digest.hexdigest()


def count_labels(dataset: Dataset[Any]) -> Counter[str]:
    return Counter(label for example in dataset.examples for label in example.labels)


def load_splits(
    config: DataConfig,
    read: Callable[..., Dataset[E]],
    sample: Path,
    is_too_small: Callable[[Dataset[E]], bool] = lambda train: False,
) -> Splits[E]:
    """`is_too_small` is as in `with_dev`."""
    if config.train is None:
        warn("No --train was given, so this run trains on a small bundled sample. It is only a demonstration.")
    group = Keep("group_column", [config.group_column] if config.group_column else [])
    train = read(sample if config.train is None else config.train, config, keep=group)
    others = {
        name: read(source, config, train.columns, name, dataclasses.replace(group, required=False))
        for name, source in config.sources().items()
        if name in ("dev", "test")
    }
    return with_dev(Splits({"train": train, **others}), config, is_too_small(train))


def with_dev(splits: Splits[E], config: DataConfig, is_too_small: bool = False) -> Splits[E]:
    """Folds stand in for dev under `--folds`, and by default where train is too small to spare any examples."""
    train, fraction = splits.train, config.dev_fraction
    if config.folds and (count := _count_groups(train)) < config.folds:
        kind = "groups" if config.group_column else "examples"
        raise InputError(f"--folds {config.folds} needs at least as many {kind}, and {train.name} has {count}.")
    splits = dataclasses.replace(splits, folds=config.folds or 0)
    if "dev" in splits.by_name or fraction == 0 or (config.folds and fraction is None):
        return splits
    if fraction is None and is_too_small and not config.patience and _count_groups(train) >= _FOLDS_AS_DEV:
        if median(count_labels(train).values()) > 1:
            return dataclasses.replace(splits, folds=_FOLDS_AS_DEV)
        warn(
            f"Most classes of {train.name} have one example, so none is held out, and nothing is scored or calibrated."
        )
        return splits
    rest, dev = hold_out(train, fraction or DEV_FRACTION, config.seed)
    if not dev.examples:
        lacking = "groups" if config.group_column else "examples of each label"
        warn(f"{train.name} has too few {lacking} to hold any out. There is no dev set.")
        return splits
    by_name = {"train": rest, "dev": dev} | {name: each for name, each in splits.by_name.items() if name != "train"}
    return dataclasses.replace(splits, by_name=by_name, held_out="dev")


def hold_out(dataset: Dataset[E], fraction: float, seed: int) -> tuple[Dataset[E], Dataset[E]]:
    taken = held_out(dataset.examples, fraction, seed)
    rest = [example for index, example in enumerate(dataset.examples) if index not in taken]
    held = [dataset.examples[index] for index in sorted(taken)]
    return dataclasses.replace(dataset, examples=rest), dataclasses.replace(dataset, examples=held, notes=())


def with_unlabelled(
    splits: Splits[E], source: object, stream: Callable[..., Iterable[E]], options: FileOptions
) -> Splits[E]:
    """Its layout is its own, but the names of its columns are likely to be train's."""
    if source is None:
        return splits
    return dataclasses.replace(splits, unlabelled=_unseen(stream(source, options, splits.train.columns), splits))


def _unseen(unlabelled: Iterable[E], splits: Splits[E]) -> list[E]:
    """Each once, and none that has a label: one of dev or test would inflate its score."""
    given = [each for each in unlabelled if str(each).strip()]
    known = {each.inputs for dataset in splits.by_name.values() for each in dataset.examples}
    new = list({each.inputs: each for each in given if each.inputs not in known}.values())
    if not new:
        raise InputError("--unlabelled has no text that the labelled files lack. Give other files, or drop it.")
    if len(new) < len(given):
        say(f"{len(given) - len(new):,} unlabelled texts are left out, since they appear twice or have a label.")
    return new


def _count_groups(dataset: Dataset[Any]) -> int:
    return len({group or index for index, group in enumerate(groups_of(dataset.examples))})


def check_shares_labels(dataset: Dataset[Any], labels: Sequence[str]) -> None:
    """Any model would score 0 on it, which is more likely a wrong column or spelling."""
    own = count_labels(dataset)
    if own.keys().isdisjoint(labels):
        raise InputError(
            f"{dataset.name} shares no label with train: it has {listed(own, 5) or 'none'}, and train has "
            f"{listed(labels, 5)}. Spell them alike and check the columns, or give --allow-unseen-labels."
        )


def unknown_labels(dataset: Dataset[Any], labels: Sequence[str]) -> list[Note]:
    known = set(labels)
    cases = [(label, each.line) for each in dataset.examples for label in each.labels if label not in known]
    if not cases:
        return []
    names = list(dict.fromkeys(label for label, _ in cases))
    first = ", ".join(map(repr, names[:5])) + (", ..." if len(names) > 5 else "")
    return [Note(f"Labels that train lacks ({first}), which count as misses", [line for _, line in cases])]
