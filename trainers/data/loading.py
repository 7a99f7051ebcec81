"""Reads the files of a run into `Splits`. Nothing is held out yet."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from trainers.config.data import NO_GROUPS, DataConfig
from trainers.config.reading import FileOptions
from trainers.data.examples import Dataset, E
from trainers.data.groups import group_columns
from trainers.data.kept_columns import Keep
from trainers.data.provenance import (
    PROVENANCE,
    WEIGHT,
    model_labelled,
    without_chosen,
    without_overruled,
    without_zero_weights,
)
from trainers.data.report import listed
from trainers.data.spelling import in_one_spelling
from trainers.data.splits import Splits, count_labels
from trainers.data.times_and_weights import with_times_and_weights
from trainers.utils.console import say, warn
from trainers.utils.errors import InputError


def load_splits(
    config: DataConfig,
    read: Callable[..., Dataset[E]],
    without_train: Path | Dataset[E],
    is_too_small: Callable[[Dataset[E]], bool] = lambda train: False,
    known_ids: Sequence[str] = (),
) -> Splits[E]:
    """Read the files, without splitting them.

    `without_train` stands in for --train: a sample's file, or the classes' names. `is_too_small` says whether train
    cannot spare a dev set.
    """
    keep = keeping_groups(config, known_ids)
    if config.train is not None:
        train = with_times_and_weights(read(config.train, config, keep=keep), config)
    elif keep.by_flag:
        raise InputError(f"{next(iter(keep.by_flag))} names a column of --train. Give that too.")
    elif isinstance(without_train, Dataset):
        train = without_train
    else:
        warn("No --train was given, so this run trains on a small bundled sample. It is only a demonstration.")
        train = read(without_train, config, keep=keep)
    like_train = keeping_groups_like(keep.names or group_columns(train.examples))
    weights = {asking: name for asking, name in keep.by_flag.items() if asking == WEIGHT}  # by which dev calibrates
    keeps = {"dev": replace(like_train, by_flag=weights), "test": like_train}
    others = {
        name: with_times_and_weights(read(source, config, train.columns, name, keeps[name]), config)
        for name, source in config.sources().items()
        if name in keeps
    }
    splits = Splits({"train": train, **others}, has_labels=train is not without_train)
    return replace(splits, use_folds="always") if is_too_small(train) else splits


def with_descriptions(splits: Splits[E], descriptions: Mapping[str, str]) -> Splits[E]:
    """Add the classes of --labels-file. If train has none of them, its label column is most likely the wrong one."""
    labels: Counter[str] = count_labels(in_one_spelling(splits.train, descriptions))
    if labels.keys().isdisjoint(descriptions):
        raise InputError(
            f"{splits.train.name} has none of the classes of --labels-file: it has {listed(labels, 5)}, and that has "
            f"{listed(descriptions, 5)}. Spell them alike, and check --label-column."
        )
    if len({*labels, *descriptions}) < 2:
        raise InputError("--labels-file has a single class. A classifier needs at least two.")
    return replace(splits, descriptions=descriptions)


def by_provenance(splits: Splits[E]) -> Splits[E]:
    """Leave out of train what weighs nothing or a person has overruled, and of the others what biases a score."""
    by_name = {
        name: without_overruled(without_zero_weights(each)) if name == "train" else without_chosen(each)
        for name, each in splits.by_name.items()
    }
    return replace(splits, by_name=by_name)


def keeping_groups(config: DataConfig, known_ids: Sequence[str] = ()) -> Keep:
    """Return which columns to keep of the training file. `known_ids` marked an earlier model's groups."""
    keep = Keep("group_column", if_present=PROVENANCE, by_flag=config.kept_columns())
    if config.group_column is None:
        return replace(keep, finds_ids=True, known_ids=known_ids)
    return keep if config.group_column == NO_GROUPS else replace(keep, names=[config.group_column])


def keeping_groups_like(names: Sequence[str]) -> Keep:
    """Return which columns to keep of a file that is scored, given those that mark train's groups."""
    return Keep("group_column", names, required=False, if_present=PROVENANCE)


def with_unlabelled(
    splits: Splits[E], source: object, stream: Callable[..., Iterable[E]], options: FileOptions
) -> Splits[E]:
    """Add the unlabelled inputs. Their file may have any layout, and its columns are looked for by train's names."""
    if source is None:
        return splits
    return replace(splits, unlabelled=_unseen(stream(source, options, splits.train.columns), splits))


def _unseen(unlabelled: Iterable[E], splits: Splits[E]) -> list[E]:
    """Return the distinct inputs that no labelled file has. One from dev or test would inflate that score."""
    given = [each for each in unlabelled if str(each).strip()]
    known = {each.inputs for dataset in splits.by_name.values() for each in dataset.examples}
    new = list({each.inputs: each for each in given if each.inputs not in known}.values())
    if not given:
        raise InputError("--unlabelled is empty. Give other files, or drop it.")
    if not new and not model_labelled(splits.train.examples).any():  # `annotate` may have labelled the whole pool
        raise InputError("--unlabelled has no input that the labelled files lack. Give other files, or drop it.")
    if len(new) < len(given):
        say(f"{len(given) - len(new):,} unlabelled inputs are left out, since they appear twice or have a label.")
    return new
