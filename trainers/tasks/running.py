"""Encoded examples through a model, to answers."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from itertools import chain, islice

import numpy as np

from trainers.tasks.task import Answer, Encoded, Task, row_length, rows_of
from trainers.utils.arrays import Array, Arrays

# Tokens in a batch at inference: enough to fill the cores, and few enough to stay in their caches.
_BATCH_TOKENS = 2048
MOST_PADDING = 32  # tokens in a batch; on a CPU, more would cost more than another call of the model
_CHUNK = 4096  # examples whose outputs are held at once
_BATCH_ROWS = 256  # a table's row counts as one token, however wide it is

Model = Callable[[Arrays], Arrays]
Condense = Callable[[Arrays, Arrays], Arrays]  # from a row and its outputs


def _whole(row: Arrays, outputs: Arrays) -> Arrays:
    return outputs


def infer(task: Task, encoded: Sequence[Encoded], model: Model) -> list[Answer]:
    """Answer in the caller's order."""
    return list(start_inference(task, encoded, model, None))


def start_inference(
    task: Task, encoded: Sequence[Encoded], model: Model, pool: Executor | None, most_padding: float = math.inf
) -> Iterator[Answer]:
    """With a `pool`, the model is at work by the time that this returns."""
    encoded = list(encoded)  # or a table's rows are made anew for each of their uses below
    outputs = run_rows(task, rows_of(encoded), model, task.condense, pool, most_padding)
    return map(task.answer, encoded, _grouped(encoded, outputs))


def answers_of(task: Task, encoded: Sequence[Encoded], model: Model) -> Iterator[Answer]:
    """As `infer`, in little memory."""
    for start in range(0, len(encoded), _CHUNK):
        yield from infer(task, encoded[start : start + _CHUNK], model)


def by_example(task: Task, encoded: Sequence[Encoded], model: Model, condense: Condense = _whole) -> list[list[Arrays]]:
    """The outputs of each example's rows."""
    return list(_grouped(encoded, run_rows(task, rows_of(encoded), model, condense)))


def mean_outputs(task: Task, encoded: Sequence[Encoded], model: Callable[[Arrays], Array]) -> Array:
    """Of a model with one output: each example's mean over its windows."""
    outputs = by_example(task, encoded, lambda batch: {"values": model(batch)})
    return np.stack([np.mean([row["values"] for row in rows], axis=0) for rows in outputs])


def run_rows(
    task: Task,
    rows: Sequence[Arrays],
    model: Model,
    condense: Condense = _whole,
    pool: Executor | None = None,
    most_padding: float = math.inf,
) -> Iterator[tuple[int, Arrays]]:
    """Each row's index and outputs. Rows of like length run together."""

    def run(indices: list[int]) -> list[tuple[int, Arrays]]:
        own = [rows[index] for index in indices]
        batch = model(task.collate(own))
        outputs = (dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True))
        return list(zip(indices, map(condense, own, outputs), strict=True))

    batches = list(batches_by_length([row_length(row) for row in rows], most_padding))
    if pool and len(batches) > 1:
        with suppress(RuntimeError):  # once the main thread has ended, no pool takes work
            return chain.from_iterable(pool.map(run, batches))
    return chain.from_iterable(map(run, batches))


def batches_by_length(lengths: Sequence[int], most_padding: float) -> Iterator[list[int]]:
    batch: list[int] = []
    tokens = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        padded = len(batch) * lengths[index]
        is_full = len(batch) == _BATCH_ROWS or padded + lengths[index] > _BATCH_TOKENS
        if batch and (is_full or padded - tokens > most_padding):
            yield batch
            batch, tokens = [], 0
        batch.append(index)
        tokens += lengths[index]
    if batch:
        yield batch


def _grouped(encoded: Sequence[Encoded], outputs: Iterator[tuple[int, Arrays]]) -> Iterator[list[Arrays]]:
    by_index = dict(outputs)
    in_order = map(by_index.pop, range(len(by_index)))
    for each in encoded:
        yield list(islice(in_order, len(each.rows)))
