"""What every task does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from tokenizers import Tokenizer

from trainers.arrays import Array, Arrays
from trainers.data.examples import Columns, Note

Answer = dict[str, Any]
# Something to be found in an example, with its label last: a class, or an entity's offsets and type.
Item = tuple[Any, ...]

# Tokens in a batch at inference: enough to fill the cores, and few enough to stay in their caches.
_BATCH_TOKENS = 2048


@dataclass(frozen=True, slots=True)
class Encoded:
    """One example as the model's rows: one, or one for each window of a long text."""

    rows: Sequence[Arrays]


class Task(Protocol):
    name: ClassVar[str]
    metric: ClassVar[str]  # picks the best weights

    @property
    def labels(self) -> Sequence[str]: ...

    @property
    def columns(self) -> Columns: ...

    @property
    def tokenizer(self) -> Tokenizer | None: ...

    def encode(self, examples: Sequence[Any]) -> Sequence[Encoded]: ...

    def notes(self, examples: Sequence[Any], encoded: Sequence[Any]) -> list[Note]:
        """What of these examples is cut, filled in or cannot be learnt."""

    def collate(self, rows: Sequence[Arrays]) -> Arrays: ...

    def answer(self, encoded: Any, outputs: Sequence[Arrays]) -> Answer:
        """From the model's outputs for each of an example's rows."""

    def gold(self, example: Any) -> set[Item]: ...

    def found(self, answer: Answer) -> set[Item]: ...

    def scores(self, labels: Sequence[str], counts: Array) -> dict[str, Any]:
        """From each label's correct, found and gold counts."""

    def to_json(self) -> dict[str, Any]:
        """All that was fitted, but for the tokenizer."""


def pad_and_stack(rows: Sequence[Arrays]) -> Arrays:
    """A batch of rows of tokens, with zeros to their right."""
    length = max(1, *map(row_length, rows))
    batch = {}
    for name, first in rows[0].items():
        if not first.ndim:
            batch[name] = np.array([row[name] for row in rows], np.int64)
            continue
        batch[name] = np.zeros((len(rows), length), np.int64)
        for padded, row in zip(batch[name], rows, strict=True):
            padded[: len(row[name])] = row[name]
    return batch


def row_length(row: Arrays) -> int:
    return len(row["input_ids"]) if "input_ids" in row else 1


def infer(task: Task, encoded: Sequence[Encoded], model: Callable[[Arrays], Arrays]) -> list[Answer]:
    """Run rows of like length together, and answer in the caller's order."""
    rows = [row for each in encoded for row in each.rows]
    outputs: dict[int, Arrays] = {}
    for indices in _batches_by_length([row_length(row) for row in rows]):
        batch = model(task.collate([rows[index] for index in indices]))
        for place, index in enumerate(indices):
            outputs[index] = {name: values[place] for name, values in batch.items()}
    in_order = (outputs[index] for index in range(len(rows)))
    return [task.answer(each, [next(in_order) for _ in each.rows]) for each in encoded]


def _batches_by_length(lengths: Sequence[int]) -> Iterator[list[int]]:
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[index] > _BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
