"""What an export stores of its held-out inputs and answers, for `drift` to compare new ones with."""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from trainers.models.familiarity import Familiarity, Neighbours
from trainers.tasks.column_summary import ColumnSummary
from trainers.tasks.targets.target import Item
from trainers.tasks.task import Task
from trainers.utils.arrays import SHORTEST

SUMMARY = "summary"  # its key in the manifest


@dataclass(frozen=True)
class AnswerSummary:
    examples: int


@dataclass(frozen=True)
class Summary:
    data: str  # the name of the examples
    examples: int  # that `columns` describes
    columns: Mapping[str, ColumnSummary]
    answers: AnswerSummary | None = None  # None if the run held nothing out
    familiarity: Familiarity | None = None  # for texts, if the graph has no such output

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "familiarity": self.familiarity and _familiarity_to_json(self.familiarity)}

    @classmethod
    def in_manifest(cls, manifest: Mapping[str, Any]) -> "Summary | None":
        if not (saved := manifest.get(SUMMARY)):
            return None
        columns = {name: ColumnSummary(**each) for name, each in saved["columns"].items()}
        answers = saved["answers"] and AnswerSummary(**saved["answers"])
        familiarity = saved["familiarity"] and _familiarity_from_json(**saved["familiarity"])
        return cls(saved["data"], saved["examples"], columns, answers, familiarity)


def label_keys(task: Task) -> list[tuple[int, str | None]]:
    """Return each target's `item_size` with each of its labels, and with None for an answer that has none of them."""
    return [(target.item_size, label) for target in task.targets for label in (*target.labels, None)]


def count_labels_found(task: Task, found: Iterable[Iterable[Item]]) -> list[float]:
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


def _familiarity_to_json(familiarity: Familiarity) -> dict[str, Any]:
    """Only the directions of the references count, and a byte for each number keeps those."""
    references = familiarity.neighbours.references
    scaled = 127 * references / np.abs(references).max(axis=1, keepdims=True).clip(min=SHORTEST)
    return {
        "median": familiarity.median,
        "steepness": familiarity.steepness,
        "size": references.shape[1],
        "references": base64.b64encode(scaled.round().astype(np.int8).tobytes()).decode(),
    }


def _familiarity_from_json(median: float, steepness: float, size: int, references: str) -> Familiarity:
    vectors = np.frombuffer(base64.b64decode(references), np.int8).reshape(-1, size)
    return Familiarity(Neighbours(vectors.astype(np.float32), by_angle=True), median, steepness)
