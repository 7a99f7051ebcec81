"""What the tasks with one label an example share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from trainers.arrays import Array, Arrays
from trainers.data.examples import Columns, TableExample, TextExample
from trainers.tasks.scoring import per_label
from trainers.tasks.task import Answer, Encoded, Item


@dataclass(frozen=True)
class Classification:
    metric: ClassVar[str] = "accuracy"

    labels: Sequence[str]
    columns: Columns

    @cached_property
    def _targets(self) -> dict[str | None, Array]:
        return {label: np.array(index) for index, label in enumerate(self.labels)}

    def target(self, label: str | None) -> Array:
        """Only training reads it, and training knows all its labels. Any other gets -1."""
        return self._targets[label] if label in self._targets else np.array(-1)

    def condense(self, row: Arrays, outputs: Arrays) -> Arrays:
        return outputs

    def answer(self, encoded: Encoded, outputs: Sequence[Arrays]) -> Answer:
        probabilities = sum(output["probabilities"].astype(np.float64) for output in outputs) / len(outputs)
        scores = dict(zip(self.labels, np.asarray(probabilities).tolist(), strict=True))
        label = max(scores, key=scores.__getitem__)
        return {"label": label, "score": scores[label], "scores": scores}

    def gold(self, example: TextExample | TableExample) -> set[Item]:
        return {(example.label,)}

    def found(self, answer: Answer) -> dict[Item, float]:
        return {(answer["label"],): answer["score"]}

    def scores(self, counts: Array) -> dict[str, float]:
        correct, found, gold = counts[counts.any(axis=1)].T
        return {"accuracy": float(correct.sum() / gold.sum()), "macro_f1": float(np.mean(2 * correct / (found + gold)))}

    def details(self, labels: Sequence[str], counts: Array) -> dict[str, Any]:
        return {"per_class": per_label(labels, counts, "examples")}
