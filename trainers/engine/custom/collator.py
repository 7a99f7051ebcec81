"""The user's examples as batches of arrays, named after their model's arguments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from trainers.backends.custom import LABELS, CustomModel
from trainers.utils.arrays import Array, Arrays
from trainers.utils.errors import InputError


class Collator:
    def __init__(self, model: CustomModel, collate: Callable[[list[Any]], Any] | None, label_padding: int) -> None:
        self._model, self._collate, self._padding = model, collate, {LABELS: label_padding}

    def batch(self, examples: Sequence[Any]) -> Arrays:
        if self._collate:
            batch = {name: _array(name, value) for name, value in self._named(self._collate(list(examples))).items()}
        else:
            rows = list(map(self._named, examples))
            if other := next((row for row in rows if row.keys() != rows[0].keys()), None):
                raise InputError(f"One example has {', '.join(rows[0])} and another {', '.join(other)}.")
            columns = {name: [_array(name, row[name]) for row in rows] for name in rows[0]}
            batch = {name: _stacked(name, arrays, self._padding.get(name, 0)) for name, arrays in columns.items()}
        if uneven := [name for name, value in batch.items() if value.shape[:1] != (len(examples),)]:
            raise InputError(f"{uneven[0]} of a batch of {len(examples)} has the shape {batch[uneven[0]].shape}.")
        return batch

    def _named(self, values: Any) -> Mapping[str, Any]:
        if isinstance(values, tuple | list) and not self._model.inputs:
            raise InputError("The model's arguments have no names. Wrap it in one whose arguments have.")
        if isinstance(values, tuple | list) and 2 <= len(values) <= len(self._model.inputs) + 1:
            return dict(zip([*self._model.inputs[: len(values) - 1], LABELS], values, strict=True))
        if not isinstance(values, Mapping) or LABELS not in values:
            raise InputError(
                f'An example must be a mapping of the inputs ({", ".join(self._model.inputs)}) and "{LABELS}", '
                f"or a tuple of them in that order, not {values!r:.100}. For anything else, give `collate`."
            )
        return values


def _array(name: str, value: Any) -> Array:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} cannot be made an array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold numbers, not {value!r:.100}. Encode it first, or give `collate`.")
    if array.dtype.kind == "f":
        return array.astype(np.float32)
    untyped = array.dtype == np.int_ and not hasattr(value, "dtype")  # which NumPy 1 makes int32 on Windows
    return array.astype(np.int64 if name == LABELS or untyped else array.dtype)


def _stacked(name: str, arrays: Sequence[Array], padding: int) -> Array:
    if len({each.ndim for each in arrays}) > 1:
        raise InputError(f"{name} has {arrays[0].ndim} dimension(s) in one example, and another number in others.")
    shape = tuple(map(max, zip(*(each.shape for each in arrays), strict=True)))
    kind = np.result_type(*{each.dtype for each in arrays})
    batch = np.full((len(arrays), *shape), padding, np.float32 if kind.kind == "f" else kind)
    for index, each in enumerate(arrays):
        batch[index, ...][tuple(map(slice, each.shape))] = each
    return batch
