"""Runs encoded examples through a model in batches, and makes answers of its outputs."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from itertools import chain, islice, starmap

import numpy as np

from trainers.tasks.featurizers.featurizer import Encoded, row_length, rows_of
from trainers.tasks.targets.target import Answer
from trainers.tasks.task import Sample, Task
from trainers.utils.arrays import Array, Arrays

# Tokens in a batch at inference: enough to fill the cores, and few enough to stay in their caches.
_BATCH_TOKENS = 2048
MOST_PADDING = 32  # tokens in a batch; on a CPU, more would cost more than another call of the model
_CHUNK = 4096  # examples whose outputs are held at once
_BATCH_ROWS = 256  # a table's row counts as one token, however wide it is

Forward = Callable[[Arrays], Arrays]  # a model's outputs for a batch
Reduce = Callable[[Arrays, Arrays], Arrays]  # from a row and its outputs, what is kept of them


def _keep_all(row: Arrays, outputs: Arrays) -> Arrays:
    return outputs


def predict(task: Task, encoded: Sequence[Encoded], forward: Forward) -> list[Answer]:
    """Return the answers, in the order of the examples."""
    return list(start_predicting(task, encoded, forward, None))


def predict_in_chunks(task: Task, encoded: Sequence[Encoded], forward: Forward) -> Iterator[Answer]:
    """Yield the same answers as `predict`, in little memory. Each is made when it is read, since it may be large."""
    return starmap(task.answer, outputs_in_chunks(task, encoded, forward))


def outputs_in_chunks(
    task: Task, encoded: Sequence[Encoded], forward: Forward
) -> Iterator[tuple[Encoded, list[Arrays]]]:
    """Yield each example with the reduced outputs of its rows."""
    for start in range(0, len(encoded), _CHUNK):
        chunk = list(encoded[start : start + _CHUNK])  # or a table's rows are made anew for each use
        yield from zip(chunk, outputs_by_example(task, chunk, forward, task.reduce_outputs), strict=True)


def start_predicting(
    task: Task, encoded: Sequence[Encoded], forward: Forward, pool: Executor | None, most_padding: float = math.inf
) -> Iterator[Answer]:
    """Return an iterator of the answers. With a `pool`, the model is already at work when this returns."""
    encoded = list(encoded)  # or a table's rows are made anew for each of their uses below
    outputs = run_rows(task, rows_of(encoded), forward, task.reduce_outputs, pool, most_padding)
    return map(task.answer, encoded, _grouped(encoded, outputs))


def outputs_by_example(
    task: Task, encoded: Sequence[Encoded], forward: Forward, reduce: Reduce = _keep_all
) -> list[list[Arrays]]:
    """Return the outputs of each row of each example."""
    return list(_grouped(encoded, run_rows(task, rows_of(encoded), forward, reduce)))


def held_out_outputs(task: Task, sample: Sample, forward: Forward) -> list[list[Arrays]]:
    """Return what the targets keep of each row of each labelled example."""
    return list(_grouped(sample.encoded, run_rows(task, task.labelled_rows(sample), forward, task.reduce_held_out)))


def mean_outputs(task: Task, encoded: Sequence[Encoded], forward: Callable[[Arrays], Array]) -> Array:
    """Return each example's mean over its windows, for a function with one output."""
    outputs = outputs_by_example(task, encoded, lambda batch: {"values": forward(batch)})
    return np.stack([np.mean([row["values"] for row in rows], axis=0) for rows in outputs])


def run_rows(
    task: Task,
    rows: Sequence[Arrays],
    forward: Forward,
    reduce: Reduce = _keep_all,
    pool: Executor | None = None,
    most_padding: float = math.inf,
) -> Iterator[tuple[int, Arrays]]:
    """Yield the index and the outputs of each row. Rows of like length run together."""

    def run(indices: list[int]) -> list[tuple[int, Arrays]]:
        own = [rows[index] for index in indices]
        batch = forward(task.collate(own))
        outputs = (dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True))
        return list(zip(indices, map(reduce, own, outputs), strict=True))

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
