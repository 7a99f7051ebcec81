"""What the tasks with one label an example share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from trainers.data.examples import Columns, TableExample, TextExample
from trainers.tasks.scoring import per_label
from trainers.tasks.task import Answer, DevAnswers, Encoded, Item, Suspect, counted
from trainers.utils.arrays import Array, Arrays, softmax

_LEAST = 1e-30  # runtimes differ in the probability that they round to 0
_UNKNOWN = np.array(-1)


@dataclass(frozen=True)
class Classification:
    head: ClassVar[str | None] = None
    metric: ClassVar[str] = "accuracy"

    labels: Sequence[str]
    columns: Columns

    @cached_property
    def _targets(self) -> dict[object, Array]:
        return {label: np.array(index) for index, label in enumerate(self.labels)}

    def target(self, example: TextExample | TableExample) -> Array:
        """Only training reads it, and training knows all its labels. Any other gets -1."""
        return self._targets.get(example.label, _UNKNOWN)

    def checked(self, examples: Iterable[Any], source: str, says_notes: bool = False) -> Iterable[Any]:
        return examples

    def collate_labels(self, rows: Sequence[Arrays]) -> Arrays:
        return {"labels": np.array([row["labels"] for row in rows], np.int64)}

    def condense(self, row: Arrays, outputs: Arrays) -> Arrays:
        return outputs

    def answer(self, encoded: Encoded, outputs: Sequence[Arrays]) -> Answer:
        probabilities = outputs[0]["probabilities"]
        if len(outputs) > 1:
            windows = np.array([output["probabilities"] for output in outputs], np.float64)
            # The mean of the logits, which a temperature can calibrate. That of the probabilities stays too unsure.
            probabilities = softmax(np.log(windows.clip(min=_LEAST)).mean(axis=0))
        scores = dict(zip(self.labels, probabilities.tolist(), strict=True))
        label = self.labels[int(probabilities.argmax())]
        return {
            "label": label,
            "score": scores[label],
            "scores": scores,
            **familiarity_of(outputs),
            **notices_of(encoded),
        }

    def tuned(self, dev: DevAnswers) -> Any:
        return self

    def gold(self, example: TextExample | TableExample) -> set[Item]:
        return {(label,) for label in example.labels}

    def found(self, answer: Answer) -> dict[Item, float]:
        return {(answer["label"],): answer["score"]}

    def confidence(self, answer: Answer) -> float | None:
        return float(answer["score"])

    def uncertainty(self, answer: Answer, outputs: Sequence[Arrays]) -> float:
        """By the margin between the two likeliest classes. An input that fits none is less unsure by it."""
        *_, second, first = sorted([0, *answer["scores"].values()])
        return float(1 - first + second)

    def suspects(self, example: Any, encoded: Encoded, answer: Answer, outputs: Sequence[Arrays]) -> list[Suspect]:
        if answer["label"] == example.label:
            return []
        return [Suspect(example.label, answer["label"], 1 - answer["scores"][example.label], str(example))]

    def scores(self, counts: Array) -> dict[str, float]:
        correct, found, gold = counts[counts.any(axis=1)].T
        return {"accuracy": float(correct.sum() / gold.sum()), "macro_f1": float(np.mean(2 * correct / (found + gold)))}

    def details(self, labels: Sequence[str], counts: Array) -> dict[str, Any]:
        return {"per_class": per_label(labels, counts, "examples")}

    def describe_size(self, examples: Sequence[Any]) -> str:
        return counted(len(examples), "example", "examples")


def familiarity_of(outputs: Sequence[Arrays]) -> Answer:
    """The mean over the windows, if the model gives one."""
    return (
        {"familiarity": float(np.mean([each["familiarity"] for each in outputs]))}
        if "familiarity" in outputs[0]
        else {}
    )


def notices_of(encoded: Encoded) -> Answer:
    return {"notices": list(encoded.notices.values())} if encoded.notices else {}
