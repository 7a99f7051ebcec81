"""A model's outputs for examples that it was not trained on, in a form that can be saved and calibrated later."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trainers.backends.protocol import Backend
from trainers.engine.evaluation import finite_logits, framework_outputs
from trainers.models.architecture import Architecture
from trainers.models.heads.head import Head
from trainers.tasks.running import by_example
from trainers.tasks.task import Answer, Encoded, Task
from trainers.utils.arrays import Array, Arrays
from trainers.utils.sequences import Mapped

_SIZES = ".sizes"


@dataclass(frozen=True)
class HeldOut:
    """For each example, the outputs of each of its rows. A pooled head's are its `logits` and their `distance`."""

    outputs: Sequence[Sequence[Arrays]]
    column_scores: Mapping[str, Any] = field(default_factory=dict)  # a table's

    def mean(self, name: str) -> Array:
        """Over each example's rows."""
        return np.stack([np.mean([row[name] for row in rows], axis=0) for rows in self.outputs])

    def answers(self, task: Task, head: Head, encoded: Sequence[Encoded]) -> Sequence[Answer]:
        def answer(at: int) -> Answer:
            rows = self.outputs[at]
            return task.answer(encoded[at], [head.decode(row["logits"], {}, {}) if head.pools else row for row in rows])

        return Mapped(answer, range(len(encoded)))

    def packed(self) -> Arrays:
        """As a few long arrays."""
        rows = [row for each in self.outputs for row in each]
        packed = {_SIZES: np.array([len(each) for each in self.outputs], np.int64)}
        for name in rows[0] if rows else ():
            packed[name] = np.concatenate([row[name] for row in rows])
            packed[name + _SIZES] = np.array([len(row[name]) for row in rows], np.int64)
        return packed

    @classmethod
    def unpacked(cls, packed: Arrays) -> "HeldOut":
        starts = {name.removesuffix(_SIZES): np.cumsum([0, *packed[name]]) for name in packed if name.endswith(_SIZES)}
        first_rows = starts.pop("")

        def row(at: int) -> Arrays:
            return {name: packed[name][each[at] : each[at + 1]] for name, each in starts.items()}

        return cls(Mapped(lambda at: list(map(row, range(*first_rows[at : at + 2]))), range(len(first_rows) - 1)))


def outputs_of(task: Any, architecture: Architecture, backend: Backend, encoded: Sequence[Encoded]) -> HeldOut:
    """Those of the backend's present weights."""
    if architecture.head.pools:
        return HeldOut(by_example(task, encoded, lambda batch: {"logits": finite_logits(backend, batch)}))
    return HeldOut(by_example(task, encoded, framework_outputs(architecture, backend), task.condense_with_gold))
