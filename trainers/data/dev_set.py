"""What a run holds out of its training file: a dev set, folds or nothing. The model learns from none of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trainers.config.data import DEV_FRACTION, NO_GROUPS, DataConfig
from trainers.data.examples import Dataset, E
from trainers.data.folds import assign_folds, held_out, sample_of_groups, with_every_label
from trainers.data.groups import connected, group_columns, groups_of
from trainers.data.overlap import NO_HASHES, Hashes, Learnt, distinct_hashes, hash_text, input_hashes
from trainers.data.provenance import TIME, chosen_by_select, has_selection, model_labelled
from trainers.data.report import listed
from trainers.data.splits import FOLDS_AS_DEV, Splits, count_labels, groups_by_label
from trainers.data.time_split import with_forward_folds
from trainers.utils import sequences
from trainers.utils.arrays import Array
from trainers.utils.console import say, warn
from trainers.utils.errors import InputError

LATEST_FRACTION = 0.2  # that is scored where a run splits by time unasked, and then learns from all
FEWEST_LABELS = 100  # in fewer, one answer moves a score by more than a point
_FEWEST_GROUPS = 20  # in a dev set that picks the weights
_FEWEST_NEW = 30
_MOST_SELECTED_FOR_FOLDS = 1000
_MOST_FOR_DEV = 0.5  # of the examples that may be held out, where these are a small part of train
_EARLIER = "the model of --init-from or --teacher"
# Why an example is never held out, and what one that may be held out is.
_LEARNT, _CHOSEN = "they are or may be learnt from another model", "select did not draw them at random"
_MODEL_LABELLED = "a model labelled them"
_OPPOSITES = {_LEARNT: f"new to {_EARLIER}", _CHOSEN: "drawn at random", _MODEL_LABELLED: "labelled by people"}


def with_dev(splits: Splits[E], config: DataConfig, earlier: Sequence[Learnt] = ()) -> Splits[E]:
    """Hold out a dev set or folds. `earlier` has what the teacher and the model of `--init-from` learnt from."""
    splits = replace(splits, time_column=config.kept_columns().get(TIME, splits.time_column))
    splits = _without_train_in_pool(_with_hashes(splits, config.group_column))
    earlier = [model for model in earlier if not model.shares_only_by_chance(splits.hashes["train"])]
    splits = _without_overlap_of_dev(_with_learnt(splits, earlier))
    splits = _with_examples_to_hold_out(splits, earlier)
    if _wants_dev(splits, config):
        split = _with_dev_or_folds(splits, config, earlier)
        if not splits.may_hold_out.any() or (config.dev_fraction is None and holds_out_too_little(split)):
            warn(f"Nothing is held out: too little of {splits.train.name} {_wanted(splits)}. Give --dev for a score.")
        else:
            splits = split
    if config.folds:
        if not splits.has_labels:
            raise InputError("--folds needs labelled examples, and there are only names. Give --train.")
        splits = _with_asked_folds(splits, config.folds, config.seed)
    if config.patience and not splits.has_held_out_dev:
        raise InputError("--patience watches a dev set that the model does not learn from. Give such a --dev.")
    picks_weights = splits.has_held_out_dev and (bool(config.patience) or _can_pick_weights(splits))
    return replace(_with_learnt(splits, earlier), dev_picks_weights=picks_weights)


def with_folds(splits: Splits[E], folds: int, seed: int, most: int | None = None) -> Splits[E]:
    """Assign the training examples, or the `most` of them, to folds. Change nothing if too few may be held out."""
    linked, places = splits.hashes["train"].linked(), np.flatnonzero(splits.may_hold_out)
    if most is not None and len(places) > most:
        examples = sequences.take(splits.train.examples, places)
        places = places[sample_of_groups(examples, linked[places], most, max(folds, _FEWEST_GROUPS), seed)]
    if np.count_nonzero(np.bincount(linked[places])) < folds:
        return splits
    fold_of = np.full(len(linked), -1)
    fold_of[places] = assign_folds(sequences.take(splits.train.examples, places), linked[places], folds, seed)
    return replace(splits, folds=folds, fold_of=fold_of)


def holds_out_too_little(splits: Splits[Any]) -> bool:
    """Return whether the examples that may be held out are too few to calibrate on or to score."""
    held = len(splits.by_name["dev"].examples) if splits.held_out else len(splits.in_folds())
    usual = DEV_FRACTION * len(splits.train.examples)
    return not splits.may_hold_out.all() and held < min(_FEWEST_NEW, usual / 2)


def with_dev_by_row(splits: Splits[E], config: DataConfig, has_dev: bool) -> Splits[E]:
    """Split by row, for a stored run that began that way.

    Only `--group-column` keeps examples together, and any dev set picks the weights.
    """
    splits, folds = _with_hashes(splits, config.group_column), config.folds or 0
    groups = groups_of(splits.train.examples)
    linked = connected(np.array([[hash_text(group) if group else 0] for group in groups], np.uint64))
    if _wants_dev(splits, config):
        if config.dev_fraction is None:
            folds = FOLDS_AS_DEV
        elif has_dev:
            taken = held_out(splits.train.examples, linked, config.dev_fraction, config.seed)
            splits, linked = _split(splits, "dev", ~taken, taken), linked[~taken]
    if folds:
        splits = replace(splits, folds=folds, fold_of=assign_folds(splits.train.examples, linked, folds, config.seed))
    return replace(_with_learnt(splits, ()), dev_picks_weights="dev" in splits.by_name, by_row=True)


def with_test(splits: Splits[E], fraction: float, seed: int, by_row: bool = False) -> Splits[E]:
    """Hold out a test set from data that comes as one file. `by_row` splits as `with_dev_by_row` does."""
    splits = _with_hashes(splits, None)
    hashes = splits.hashes["train"]
    taken = held_out(splits.train.examples, hashes.linked_by_group() if by_row else hashes.linked(), fraction, seed)
    return replace(_with_learnt(_split(splits, "test", ~taken, taken), ()), by_row=by_row)


def _wants_dev(splits: Splits[Any], config: DataConfig) -> bool:
    asked = not config.folds if config.dev_fraction is None else config.dev_fraction > 0
    return asked and splits.has_labels and "dev" not in splits.by_name


def _with_hashes(splits: Splits[E], group_column: str | None) -> Splits[E]:
    named = group_column not in (None, NO_GROUPS)
    train = Hashes.of_training_file(splits.train, named)
    columns = group_columns(splits.train.examples) if named else list(train.groups)
    learnt = Learnt(group_columns=columns, named_groups=named, inputs_recur=train.inputs_recur)
    hashes = {name: train if name == "train" else learnt.hashes_of(each) for name, each in splits.by_name.items()}
    return replace(splits, hashes=hashes, learnt=learnt, may_hold_out=np.zeros(len(train.inputs), bool))


def _without_train_in_pool(splits: Splits[E]) -> Splits[E]:
    """Leave out the unlabelled inputs that train has in another case or spacing, so that those may be held out."""
    is_copy = np.isin(input_hashes(splits.unlabelled, splits.train.columns), splits.hashes["train"].inputs)
    if not is_copy.any():
        return splits
    say(f"{is_copy.sum():,} unlabelled inputs are left out, since train has them in another case or spacing.")
    return replace(splits, unlabelled=sequences.take(splits.unlabelled, np.flatnonzero(~is_copy)))


def _with_learnt(splits: Splits[E], earlier: Sequence[Learnt]) -> Splits[E]:
    own: list[Array] = [splits.hashes["train"].distinct(), input_hashes(splits.unlabelled, splits.train.columns)]
    hashes = distinct_hashes([*own, *(model.hashes for model in earlier)])
    dev = splits.hashes["dev"].distinct() if splits.has_held_out_dev else NO_HASHES
    is_complete = all(model.is_complete for model in earlier)
    count = len(splits.train.examples)
    learnt = replace(splits.learnt, hashes=hashes, dev=dev, is_complete=is_complete, examples=count, earlier=earlier)
    return replace(splits, learnt=learnt)


def _without_overlap_of_dev(splits: Splits[E]) -> Splits[E]:
    if "dev" not in splits.by_name or not (overlap := splits.overlap("dev")).any():
        return splits
    if overlap.all():
        return replace(splits, dev_is_learnt=True)
    dev = splits.by_name["dev"]
    return replace(
        splits,
        by_name={**splits.by_name, "dev": _chosen(dev, ~overlap)},
        hashes={**splits.hashes, "dev": splits.hashes["dev"][~overlap]},
        overlap_of_dev=_chosen(dev, overlap).examples,
    )


def _with_examples_to_hold_out(splits: Splits[E], earlier: Sequence[Learnt]) -> Splits[E]:
    """Mark the training examples on which a score would hold. None is linked to an example on which it would not."""
    hashes, examples = splits.hashes["train"], splits.train.examples
    learnt = np.zeros(len(examples), bool)
    for model in earlier:
        learnt |= model.may_include(hashes)
    masks, by_model = {_LEARNT: learnt, _CHOSEN: chosen_by_select(examples)}, model_labelled(examples)
    if np.count_nonzero(~(learnt | masks[_CHOSEN] | by_model)) >= _FEWEST_NEW:  # or else the score is an agreement
        masks[_MODEL_LABELLED] = by_model
    linked, staying = hashes.linked(), np.any(list(masks.values()), axis=0)
    reasons = [reason for reason, mask in masks.items() if mask.any()]
    return replace(splits, may_hold_out=~np.isin(linked, linked[staying]), why_not_held_out=reasons)


def _wanted(splits: Splits[Any]) -> str:
    """Say what an example must be to be held out, such as "is drawn at random"."""
    return "is " + " and ".join(_OPPOSITES[reason] for reason in splits.why_not_held_out)


def _with_dev_or_folds(splits: Splits[E], config: DataConfig, earlier: Sequence[Learnt]) -> Splits[E]:
    train, hashes = splits.train, splits.hashes["train"]
    if not splits.may_hold_out.any():
        return splits
    may_use_folds = config.dev_fraction is None and not config.patience
    if splits.time_column:
        # Nobody asked this run to do without its latest examples, which are the best ones to learn from.
        if may_use_folds and splits.use_folds != "never" and config.time_column is None:
            count = min(LATEST_FRACTION * len(train.examples), splits.most_in_folds or len(train.examples))
            return with_forward_folds(splits, [1 - count / len(train.examples)])
        return _with_latest_as_dev(splits, config.dev_fraction or DEV_FRACTION)
    # Labels for `select`'s random share are few and costly, and folds score them all.
    has_few_selected = has_selection(train.examples) and splits.may_hold_out.sum() <= _MOST_SELECTED_FOR_FOLDS
    prefers_folds = may_use_folds and (splits.use_folds == "always" or has_few_selected)
    if prefers_folds and (folded := _with_folds_as_dev(splits, config.seed)):
        return folded

    drawn = _drawn_for_dev(splits, config.dev_fraction or DEV_FRACTION, config.seed, earlier)
    taken = with_every_label(train.examples, hashes.linked(), drawn, splits.may_hold_out)
    # Where groups share an input, it is learnt from the one and left out of the other.
    scored = taken & ~hashes.among(hashes[~taken].distinct())
    with_split = _split(splits, "dev", ~taken, scored) if scored.any() else splits

    is_enough = scored.any() and np.array_equal(drawn, taken) and _can_pick_weights(with_split)
    needs_folds = may_use_folds and splits.use_folds == "if needed" and not is_enough
    if needs_folds and (folded := _with_folds_as_dev(splits, config.seed)):
        return folded
    if not scored.any():
        lacking = "groups" if hashes.groups else "different examples of each label"
        warn(f"{train.name} has too few {lacking} to hold any out. There is no dev set.")
    elif copies := np.count_nonzero(taken & ~scored):
        say(f"{copies:,} examples are left out of dev, since other groups in train have the same inputs.")
    return with_split


def _with_latest_as_dev(splits: Splits[E], fraction: float) -> Splits[E]:
    share = max(fraction, min(fraction / splits.may_hold_out.mean(), _MOST_FOR_DEV))
    folded = with_forward_folds(splits, [1 - share])
    split = _split(splits, "dev", folded.period_of < 0, folded.fold_of == 0)
    if lost := sorted(count_labels(splits.train).keys() - count_labels(split.train).keys()):
        warn(f"Only the latest examples have {listed(lost, 5)}, so the model lacks that. With --folds it learns all.")
    return split


def _with_folds_as_dev(splits: Splits[E], seed: int) -> Splits[E] | None:
    """Return None if there are too few groups for folds, though a dev set may still be drawn."""
    train, linked = splits.train, splits.hashes["train"].linked()
    counts = count_labels(train)
    unlearnable = sum(counts[label] for label, groups in groups_by_label(train, linked).items() if groups == 1)
    if not splits.descriptions and 2 * unlearnable > counts.total():
        warn(f"Most classes of {train.name} have one example or group, so nothing is held out or scored.")
        return splits
    for folds in range(splits.folds_as_dev, min(splits.folds_as_dev, FOLDS_AS_DEV) - 1, -1):
        if (folded := with_folds(splits, folds, seed, splits.most_in_folds)).folds:
            return folded
    return None


def _drawn_for_dev(splits: Splits[Any], fraction: float, seed: int, earlier: Sequence[Learnt]) -> Array:
    """Return a mask of the examples drawn for dev.

    An earlier model's dev set stays dev, or a file that has grown would lose most of its new examples to it.
    """
    hashes, free = splits.hashes["train"], splits.may_hold_out
    linked, taken = hashes.linked(), np.zeros(len(free), bool)

    def take(pool: Array, share: float) -> None:
        if len(places := np.flatnonzero(pool)):
            taken[places] = held_out(sequences.take(splits.train.examples, places), linked[places], share, seed)

    in_earlier_dev = hashes.among(np.concatenate([NO_HASHES, *(model.dev for model in earlier)]))
    was_dev, wanted = free & np.isin(linked, linked[in_earlier_dev]), fraction * len(free)
    # Where only a random share or people's labels may be scored, more of them make up for the rest.
    is_restricted = set(splits.why_not_held_out) - {_LEARNT}
    take(free & ~was_dev, max(fraction, min(wanted / free.sum(), _MOST_FOR_DEV)) if is_restricted else fraction)
    if was_dev.sum() > 2 * wanted:  # a large dev file has joined train
        take(was_dev, wanted / was_dev.sum())
    else:
        taken |= was_dev
    return taken


def _with_asked_folds(splits: Splits[E], folds: int, seed: int) -> Splits[E]:
    if splits.time_column and splits.may_hold_out.any():
        return with_forward_folds(splits, [fold / (folds + 1) for fold in range(1, folds + 1)])
    if (folded := with_folds(splits, folds, seed)).folds:
        return folded
    hashes, free = splits.hashes["train"], splits.may_hold_out
    kind = "groups" if hashes.groups else "different examples"
    unseen = "" if free.all() else f", each of which {_wanted(splits)}"
    count = len(np.unique(hashes.linked()[free]))
    message = f"--folds {folds} needs at least as many {kind}{unseen}, and {splits.train.name} has {count}."
    if free.all() or not splits.has_held_out_dev:
        raise InputError(message)
    warn(f"{message} So only dev is scored.")
    return splits


def _can_pick_weights(splits: Splits[Any]) -> bool:
    labels, groups = count_labels(splits.by_name["dev"]), len(np.unique(splits.clusters("dev")))
    has_every_label = count_labels(splits.train).keys() <= labels.keys()
    return has_every_label and labels.total() >= FEWEST_LABELS and groups >= _FEWEST_GROUPS


def _split(splits: Splits[E], name: str, in_train: Array, held: Array) -> Splits[E]:
    train, hashes = splits.train, splits.hashes["train"]
    parts = {"train": _chosen(train, in_train), name: replace(_chosen(train, held), notes=())}
    return replace(
        splits,
        by_name=parts | {other: each for other, each in splits.by_name.items() if other != "train"},
        hashes={**splits.hashes, "train": hashes[in_train], name: hashes[held]},
        held_out=name,
        may_hold_out=splits.may_hold_out[in_train],
    )


def _chosen(dataset: Dataset[E], mask: Array) -> Dataset[E]:
    return replace(dataset, examples=sequences.take(dataset.examples, np.flatnonzero(mask)))
