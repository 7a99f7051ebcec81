"""How an example came to be labelled: by a person or by a model, and at random or by choice. And how much it counts.

`select` and `annotate` write two columns that say so. The readers keep them in each example's `origin.kept`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trainers.data.by_column import in_order, lines_of
from trainers.data.examples import Dataset, E, Note
from trainers.data.tables.rows import texts_of
from trainers.utils import seeds
from trainers.utils.arrays import Array
from trainers.utils.errors import InputError
from trainers.utils.sequences import take

DRAWN_AT_RANDOM = "drawn_at_random"  # yes or no
LABELLED_BY_MODEL = "labelled_by_model"  # the model's name, or empty for a person's label
PROVENANCE = (DRAWN_AT_RANDOM, LABELLED_BY_MODEL)
TIME, WEIGHT = "--time-column", "--weight-column"  # the cells of these columns are kept under their flags
NEEDS_PEOPLES_LABELS = "A target precision needs people's labels, and the held-out examples have a model's."
_MODEL_WEIGHT = 0.25  # of a model's label in the loss, where a person's has 1
_FEWEST_DRAWS = 2000  # so that light examples are drawn too


def has_selection(examples: Sequence[Any]) -> bool:
    """Return whether some of the examples come from `select`."""
    return DRAWN_AT_RANDOM in lines_of(examples).kept


def chosen_by_select(examples: Sequence[Any]) -> Array:
    """Return a mask of the examples that were chosen for being informative, and so are no random sample."""
    column = lines_of(examples).kept.get(DRAWN_AT_RANDOM)
    if column is None:
        return np.zeros(len(examples), bool)
    return column.mask(lambda cell: cell.strip().lower() not in ("", "yes", "true", "1"))


def model_labelled(examples: Sequence[Any]) -> Array:
    """Return a mask of the examples whose labels a model made."""
    column = lines_of(examples).kept.get(LABELLED_BY_MODEL)
    return np.zeros(len(examples), bool) if column is None else column.mask(str.strip)


def label_weights(examples: Sequence[Any]) -> Array | None:
    """Return each example's weight in the loss, with a mean of 1. Return None if all count alike."""
    weights = np.where(model_labelled(examples), _MODEL_WEIGHT, 1) * given_weights(examples)
    return None if (weights == weights[:1]).all() else np.asarray(weights / weights.mean(), np.float32)


def given_weights(examples: Sequence[Any]) -> Array:
    """Return the weights of --weight-column, or else ones. An example that the run has added gets their mean."""
    cells = lines_of(examples).kept.get(WEIGHT)
    if cells is None:
        return np.ones(len(examples))
    weights = texts_of(cells).sub("^$", "nan").numbers()[cells.codes]
    return np.where(np.isnan(weights), np.nanmean(weights), weights)


def drawn_by_weight(examples: Sequence[Any], chosen: Array) -> Array:
    """Return the indices of the `chosen` examples, each about as often as its weight says.

    A calibration that counted all alike would undo what the weights did in training.
    """
    places = np.flatnonzero(chosen)
    weights = given_weights(examples)[places]
    if (weights == weights[:1]).all():
        return places
    count = max(len(places), _FEWEST_DRAWS)
    points = (np.arange(count) + seeds.generator(0, "weights").random(count)) / count
    return np.asarray(places[weights.cumsum()[:-1].searchsorted(points * weights.sum(), "right")])


def without_chosen(dataset: Dataset[E]) -> Dataset[E]:
    """Return the examples that may be scored."""
    chosen = chosen_by_select(dataset.examples)
    if chosen.all():
        raise InputError(
            f"{dataset.name} has only examples that select did not draw at random, so a score on it would be biased. "
            f"Give it as --train, and score on examples with `yes` under {DRAWN_AT_RANDOM}."
        )
    return _without(dataset, chosen, "Examples that select did not draw at random, left out since they bias a score")


def without_overruled(dataset: Dataset[E]) -> Dataset[E]:
    """Leave out a model's label for an input that a person has labelled too."""
    by_model = model_labelled(dataset.examples)
    if not by_model.any():
        return dataset
    inputs = [each.inputs for each in in_order(dataset.examples)]
    by_person = {each for each, is_by_model in zip(inputs, by_model, strict=True) if not is_by_model}
    overruled = by_model & np.array([each in by_person for each in inputs])
    return _without(dataset, overruled, "A model's labels for inputs that a person has labelled too, left out")


def without_zero_weights(dataset: Dataset[E]) -> Dataset[E]:
    return _without(dataset, given_weights(dataset.examples) == 0, "Examples with a weight of 0, left out")


def _without(dataset: Dataset[E], mask: Array, message: str) -> Dataset[E]:
    if not mask.any():
        return dataset
    note = Note(message, lines_of(dataset.examples).where(mask))
    return replace(dataset, examples=take(dataset.examples, np.flatnonzero(~mask)), notes=(*dataset.notes, note))
