"""What an export stores of its held-out inputs and answers, for `drift` to compare new ones with."""

import base64
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from trainers.models.familiarity import Neighbours, group_means
from trainers.models.heads.head import Head
from trainers.tasks.column_summary import ColumnSummary
from trainers.tasks.targets.target import Item
from trainers.tasks.task import Task
from trainers.utils.arrays import SHORTEST, Array, Arrays

SUMMARY = "summary"  # its key in the manifest
_UNSURE = 0.2  # at most this fraction of the held-out answers count as unsure
_SURE_ENOUGH = 0.9  # above this, small differences of confidence mean nothing


@dataclass(frozen=True)
class AnswerSummary:
    """A confidence is that of a whole answer, or for entities, of each entity."""

    labels: Sequence[float]  # a count for each of the `label_keys`
    unsure_below: float
    unsure: float  # the fraction of the confidences below that
    accuracy: float | None  # None if a model made the labels
    right_above: float  # as many confidences are above this as answers are right
    likely_right: float  # the fraction that is above it, and is familiar

    @classmethod
    def of(
        cls, labels: Sequence[float], confidences: Array, right: Array, is_familiar: Array | bool, is_gold: bool
    ) -> "AnswerSummary":
        accuracy = float(right.mean())
        unsure_below = round(min(float(np.quantile(confidences, _UNSURE)), _SURE_ENOUGH), 3)
        right_above = float(np.quantile(confidences, 1 - accuracy))
        return cls(
            labels=labels,
            unsure_below=unsure_below,
            unsure=float(np.mean(confidences < unsure_below)),
            accuracy=accuracy if is_gold else None,
            right_above=right_above,
            likely_right=float(np.mean((confidences >= right_above) & is_familiar)),
        )

    def count(self, task: Task) -> int:
        """Return the number of held-out examples."""
        return round(sum(self.labels) / len(task.targets))

    def estimated_accuracy(self, confidences: Array, is_familiar: Array | bool) -> float | None:
        """Estimate by average thresholded confidence (Garg et al., 2022). An unfamiliar text counts as wrong."""
        if self.accuracy is None or not len(confidences):
            return None
        change = np.mean((confidences >= self.right_above) & is_familiar) - self.likely_right
        return float(np.clip(self.accuracy + change, 0, 1))


@dataclass(frozen=True)
class Centres:
    """The directions in which the training texts lie. Each is a class's prototype, or the mean of five texts."""

    vectors: str  # in base64, with a byte for each number
    size: int
    far: float  # only a few held-out texts lie further from their nearest centre

    @classmethod
    def of(cls, vectors: Array, far: float) -> "Centres":
        scaled = 127 * vectors / np.abs(vectors).max(axis=1, keepdims=True).clip(min=SHORTEST)
        return cls(base64.b64encode(scaled.round().astype(np.int8).tobytes()).decode(), vectors.shape[1], far)

    def are_familiar(self, vectors: Array) -> Array:
        references = np.frombuffer(base64.b64decode(self.vectors), np.int8).reshape(-1, self.size)
        return Neighbours(references, by_angle=True).distances(vectors) <= self.far


@dataclass(frozen=True)
class Summary:
    examples: int  # that `columns` describes
    columns: Mapping[str, ColumnSummary]
    answers: AnswerSummary | None = None  # None if the run held nothing out
    centres: Centres | None = None  # for a model that classifies texts

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def in_manifest(cls, manifest: Mapping[str, Any]) -> "Summary | None":
        if not (saved := manifest.get(SUMMARY)):
            return None
        return cls(
            saved["examples"],
            {name: ColumnSummary.from_json(each) for name, each in saved["columns"].items()},
            saved["answers"] and AnswerSummary(**saved["answers"]),
            saved["centres"] and Centres(**saved["centres"]),
        )


def as_centres(neighbours: Neighbours, head: Head, head_weights: Arrays) -> Neighbours:
    """Return references that show no single text: the head's prototypes, or else means of the `neighbours`."""
    if head.prototypes(head_weights) is not None:
        return neighbours
    return Neighbours(group_means(neighbours.scaled(neighbours.references)), neighbours.by_angle)


def label_keys(task: Task) -> list[tuple[int, str | None]]:
    """Return each target's `item_size` with each of its labels, and with None for an answer that has none of them."""
    return [(target.item_size, label) for target in task.targets for label in (*target.labels, None)]


def count_labels_found(task: Task, found: Iterable[Collection[Item]]) -> list[float]:
    """Return a count for each of the `label_keys`, from the items of each answer.

    An answer counts once for each target, and its items share that. Or one long text would count as many.
    """
    counts = dict.fromkeys(label_keys(task), 0.0)
    for items in found:
        for target in task.targets:
            labels = [item[-1] for item in items if len(item) == target.item_size] or [None]
            for label in labels:
                counts[target.item_size, label] += 1 / len(labels)
    return [round(count, 1) for count in counts.values()]
