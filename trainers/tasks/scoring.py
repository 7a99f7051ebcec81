"""Scores from counts. Counts add up over chunks and workers, so each example is scored once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trainers.arrays import Array, Arrays
from trainers.backends.protocol import Workers
from trainers.tasks.task import Encoded, Task, infer

_CHUNK = 4096  # examples whose outputs are held at once


def evaluate(
    task: Task,
    examples: Sequence[Any],
    encoded: Sequence[Encoded],
    model: Callable[[Arrays], Arrays],
    workers: Workers = Workers(),  # noqa: B008  (it is frozen)
) -> dict[str, Any]:
    gold = [task.gold(example) for example in examples]
    # A label that training never saw still counts, as a miss.
    labels = sorted({*task.labels, *(item[-1] for items in gold for item in items)})
    row_of = {label: row for row, label in enumerate(labels)}
    counts = np.zeros((len(labels), 3), np.int64)
    mine = range(workers.rank, len(examples), workers.count)
    for start in range(0, len(mine), _CHUNK):
        chunk = mine[start : start + _CHUNK]
        for index, answer in zip(chunk, infer(task, [encoded[index] for index in chunk], model), strict=True):
            found = task.found(answer)
            for column, items in enumerate((found & gold[index], found, gold[index])):
                for item in items:
                    counts[row_of[item[-1]], column] += 1
    return {"examples": len(examples), **task.scores(labels, workers.total(counts))}


def precision_recall_f1(counts: Array) -> dict[str, float]:
    correct, found, gold = counts.tolist()
    return {
        "precision": correct / max(1, found),
        "recall": correct / max(1, gold),
        "f1": 2 * correct / max(1, found + gold),
    }


def per_label(labels: Sequence[str], counts: Array, gold_name: str) -> dict[str, dict[str, float]]:
    """The scores of each label that was found or is in the gold."""
    return {
        label: {**precision_recall_f1(row), gold_name: int(row[2])}
        for label, row in zip(labels, counts, strict=True)
        if row.any()
    }


def headline(scores: dict[str, Any]) -> str:
    return ", ".join(
        f"{name} {value:.4f}" if isinstance(value, float) else f"{value:,} {name}"
        for name, value in scores.items()
        if not isinstance(value, dict)
    )
