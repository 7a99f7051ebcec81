"""Encoded examples through a model, to answers."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from trainers.tasks.task import Answer, Encoded, Task, row_length, rows_of
from trainers.utils.arrays import Array, Arrays

# Tokens in a batch at inference: enough to fill the cores, and few enough to stay in their caches.
_BATCH_TOKENS = 2048
_CHUNK = 4096  # examples whose outputs are held at once
_BATCH_ROWS = 256  # a table's row counts as one token, however wide it is


def infer(task: Task, encoded: Sequence[Encoded], model: Callable[[Arrays], Arrays]) -> list[Answer]:
    """Answer in the caller's order."""
    encoded = list(encoded)  # or a table's rows are made anew for each of their uses below
    return list(map(task.answer, encoded, by_example(task, encoded, model, task.condense)))


def answers_of(task: Task, encoded: Sequence[Encoded], model: Callable[[Arrays], Arrays]) -> Iterator[Answer]:
    """As `infer`, in little memory."""
    for start in range(0, len(encoded), _CHUNK):
        yield from infer(task, encoded[start : start + _CHUNK], model)


def by_example(
    task: Task,
    encoded: Sequence[Encoded],
    model: Callable[[Arrays], Arrays],
    condense: Callable[[Arrays, Arrays], Arrays] = lambda row, outputs: outputs,
) -> list[list[Arrays]]:
    """The outputs of each example's rows."""
    rows = rows_of(encoded)
    outputs = {index: condense(rows[index], each) for index, each in run_rows(task, rows, model)}
    in_order = (outputs[index] for index in range(len(rows)))
    return [[next(in_order) for _ in each.rows] for each in encoded]


def mean_outputs(task: Task, encoded: Sequence[Encoded], model: Callable[[Arrays], Array]) -> Array:
    """Of a model with one output: each example's mean over its windows."""
    outputs = by_example(task, encoded, lambda batch: {"values": model(batch)})
    return np.stack([np.mean([row["values"] for row in rows], axis=0) for rows in outputs])


def run_rows(task: Task, rows: Sequence[Arrays], model: Callable[[Arrays], Arrays]) -> Iterator[tuple[int, Arrays]]:
    """Each row's index and outputs. Rows of like length run together."""
    for indices in _batches_by_length([row_length(row) for row in rows]):
        batch = model(task.collate([rows[index] for index in indices]))
        for place, index in enumerate(indices):
            yield index, {name: values[place] for name, values in batch.items()}


def _batches_by_length(lengths: Sequence[int]) -> Iterator[list[int]]:
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if len(batch) == _BATCH_ROWS or (batch and (len(batch) + 1) * lengths[index] > _BATCH_TOKENS):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
