"""Encoded examples through a model, to answers."""

from collections.abc import Callable, Iterator, Sequence

from trainers.tasks.task import Answer, Encoded, Task, row_length, rows_of
from trainers.utils.arrays import Arrays

# Tokens in a batch at inference: enough to fill the cores, and few enough to stay in their caches.
_BATCH_TOKENS = 2048
_BATCH_ROWS = 256  # a table's row counts as one token, however wide it is


def infer(task: Task, encoded: Sequence[Encoded], model: Callable[[Arrays], Arrays]) -> list[Answer]:
    """Answer in the caller's order."""
    encoded = list(encoded)  # or a table's rows are made anew for each of their uses below
    rows = rows_of(encoded)
    outputs = {index: task.condense(rows[index], each) for index, each in run_rows(task, rows, model)}
    in_order = (outputs[index] for index in range(len(rows)))
    return [task.answer(each, [next(in_order) for _ in each.rows]) for each in encoded]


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
