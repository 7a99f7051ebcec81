"""The base class of the targets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from trainers.data.examples import Note
from trainers.tasks.rules.rules import Rules
from trainers.utils.arrays import Array, Arrays
from trainers.utils.errors import InputError

Answer = dict[str, Any]
# Something to be found in an example, with its label last: `(label,)` for a class, `(start, end, type)` for an entity.
Item = tuple[Any, ...]
RowLabels = Callable[[int, int], Arrays]  # from the index of an example, and of one of its rows
BatchTransform = Callable[[Arrays], Arrays]

LOWEST_THRESHOLD = 0.1


class HeldOutAnswers(Protocol):
    def __call__(self, variant: "Target | None" = None) -> Sequence[tuple[Any, Answer]]:
        """Return each held-out example with its answer, or with that which a `variant` of the target would give."""


class Suspect(NamedTuple):
    """A label that a model doubts. Where one is missing or too many, the other side is empty."""

    label: str
    suggested: str
    score: float  # how sure the model is that the data is wrong
    input: str
    suggested_score: float | None = None  # the model's own score for what it suggests


@dataclass(frozen=True)
class Target(ABC):
    """One thing that a model predicts. Its fields are saved with the model.

    The targets of a task share a batch, the model's outputs and an answer, so each must use keys of its own in them.
    """

    kind: ClassVar[str]  # its name in saved files
    metric: ClassVar[str]  # the one of its `scores` that picks the best weights; higher must be better
    item_size: ClassVar[int] = 1  # the length of its items, which tells them from those of the task's other targets
    includes_earlier_items: ClassVar[bool] = False  # whether each item has those of the earlier targets as its parts

    labels: Sequence[str]

    # Training

    @abstractmethod
    def encode(self, examples: Sequence[Any], encoded: Sequence[Any]) -> RowLabels:
        """Return a function that gives the labels of each row as arrays."""

    @abstractmethod
    def collate(self, rows: Sequence[Arrays], inputs: Arrays) -> Arrays:
        """Return the arrays that the head's loss reads, for a batch of rows with these `inputs`."""

    def smoothing_and_weighting(self, rows: Sequence[Arrays], smoothing: float, balanced: bool) -> BatchTransform:
        """Return a function that gives a batch's arrays for label smoothing, and for weights that balance `rows`."""
        raise InputError(f"--label-smoothing and --class-weights do not apply to {self.kind}. Drop them.")

    def notes(self, examples: Sequence[Any], encoded: Sequence[Any]) -> list[Note]:
        """Describe the labels that cannot be learnt."""
        return []

    def tuned(self, held_out: HeldOutAnswers) -> "Target":
        """Return a copy whose thresholds, if it has any, suit the held-out answers."""
        return self

    def best_threshold(self, answers: Sequence[tuple[Any, Answer]]) -> float:
        """Return half of the answers' F1, the best threshold for F1 (Lipton, Elkan and Narayanaswamy, 2014)."""
        counts = np.zeros(3, np.int64)
        for example, answer in answers:
            found, gold = self.found_in(example, answer).keys(), self.gold(example)
            counts += (len(found & gold), len(found), len(gold))
        return max(round(precision_recall_f1(counts)["f1"] / 2, 2), LOWEST_THRESHOLD)

    def tuned_like(self, earlier: Any) -> "Target":
        """Return a copy with the thresholds of an earlier target of the same kind."""
        return self

    # Costs

    def with_costs(self, costs: Mapping[str, float]) -> "Target":
        """Return a copy that gives the answer of the least expected cost. `costs` are those of missing each label."""
        if costs:
            raise InputError("--cost is for classes, and this model has none. Drop it.")
        return self

    def given_costs(self) -> Mapping[str, float]:
        return {}

    def found_without_costs(self, answer: Answer) -> Set[Item] | None:
        """Return the items that the answer would have without costs, or None if the target has no costs."""
        return None

    def cost(self, found: Set[Item], gold: Set[Item]) -> float:
        """Return the cost of the mistakes in one answer. It is called only if the target has costs."""
        raise NotImplementedError

    # Rules

    def with_rules(self, rules: Rules | None) -> "Target":
        """Return a copy that answers with these rules in place of any others, if it finds entities."""
        return self

    def given_rules(self) -> Rules | None:
        return None

    # Answers

    def reduce_outputs(self, row: Arrays, outputs: Arrays) -> Arrays:
        """Return a row's outputs with this target's large ones replaced by the little that `answer` needs."""
        return outputs

    def reduce_held_out(self, row: Arrays, outputs: Arrays) -> Arrays:
        """Do the same for a row that has labels, and keep what `tuned` and `suspects` need too."""
        return self.reduce_outputs(row, outputs)

    def answer(self, encoded: Any, outputs: Sequence[Arrays]) -> Answer:
        """Return this target's part of an answer, from the reduced outputs of each of the example's rows.

        CSV, the annotation tools and the pages show `label`, `score` and `scores`, or else `entities`.
        """
        raise NotImplementedError

    def add_answer(self, answer: Answer, encoded: Any, outputs: Sequence[Arrays]) -> Answer:
        """Return the `answer` of the earlier targets with this one's part. It is for a target that reads theirs."""
        return {**answer, **self.answer(encoded, outputs)}

    def confidence(self, answer: Answer) -> float | None:
        """Return the probability that all of its part is right, or None if each item stands for itself."""
        return None

    def without_unsure_items(self, answer: Answer, keeps: Callable[[float], bool]) -> Answer:
        """Return the answer without the items whose score fails, for a target that has no `confidence`."""
        return answer

    def uncertainty(self, answer: Answer, outputs: Sequence[Arrays]) -> float:
        """Return how near the model came to another answer, from 0 to 1."""
        return 1 - min(self.found(answer).values(), default=1)

    # Scores

    @abstractmethod
    def gold(self, example: Any) -> set[Item]:
        """Return the items that the example is labelled with."""

    @abstractmethod
    def found(self, answer: Answer) -> dict[Item, float]:
        """Return the items of an answer, each with its score."""

    def moved_to(self, found: Mapping[Item, float], earlier: Mapping[Item, float]) -> Mapping[Item, float]:
        """Return its found items, after rules have changed the entities to `earlier`."""
        return found

    def label_scores(self, answer: Answer) -> Array | None:
        """Return the score of each of the labels, or None if an answer has no such scores."""
        return None

    @property
    def is_binary(self) -> bool:
        """Whether it chooses between two classes, so that one score ranks the examples."""
        return False

    def found_in(self, example: Any, answer: Answer) -> dict[Item, float]:
        """Return the items of an answer that the example's labels can judge."""
        return self.found(answer)

    @abstractmethod
    def scores(self, counts: Array) -> dict[str, float]:
        """Return the metrics. `counts` has a row for each label: its correct, found and gold items."""

    def details(self, labels: Sequence[str], counts: Array, examples: int) -> dict[str, Any]:
        """Return what metrics.json has beside the `scores`, such as each label's own."""
        return {}

    def suspects(self, example: Any, encoded: Any, answer: Answer, outputs: Sequence[Arrays]) -> list[Suspect]:
        """Return where a model that has not seen the example disagrees with its labels."""
        return []

    # The saved form

    def to_json(self) -> dict[str, Any]:
        """Return all that is saved beside the labels."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "labels"}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Target":
        return cls(**{each.name: saved[each.name] for each in fields(cls)})


def precision_recall_f1(counts: Array) -> dict[str, float]:
    correct, found, gold = counts.tolist()
    return {
        "precision": correct / max(1, found),
        "recall": correct / max(1, gold),
        "f1": 2 * correct / max(1, found + gold),
    }


def per_label(labels: Sequence[str], counts: Array, gold_name: str) -> dict[str, dict[str, float]]:
    """Return the scores of each label that was found or is in the gold."""
    return {
        label: {**precision_recall_f1(row), gold_name: int(row[2])}
        for label, row in zip(labels, counts, strict=True)
        if row.any()
    }


def balanced_weights(counts: Array) -> Array:
    """Return a weight for each label, such that all that occur have the same total, and the mean over all is 1."""
    return (counts > 0) * counts.sum() / counts.astype(bool).sum() / counts.clip(min=1)
