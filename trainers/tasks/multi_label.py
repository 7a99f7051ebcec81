"""A text or a table's row to any number of labels. The inputs are encoded as for one class."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, cast

import numpy as np
from tokenizers import Tokenizer

from trainers.data.examples import TableExample, TextExample
from trainers.tasks.classification import Classification, familiarity_of, notices_of
from trainers.tasks.scoring import precision_recall_f1
from trainers.tasks.tabular import TabularTask
from trainers.tasks.task import Answer, DevAnswers, Encoded, Item, Suspect
from trainers.tasks.text import TextTask
from trainers.tasks.thresholds import choose_thresholds, log_odds
from trainers.utils.arrays import Array, Arrays, sigmoid


@dataclass(frozen=True)
class MultiLabel(Classification):
    head: ClassVar[str | None] = "sigmoid"
    metric: ClassVar[str] = "micro_f1"

    thresholds: Mapping[str, float] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "thresholds", {label: self.thresholds.get(label, 0.5) for label in self.labels})

    def target(self, example: TextExample | TableExample) -> Array:
        given = set(example.labels)
        return np.array([label in given for label in self.labels])

    def collate_labels(self, rows: Sequence[Arrays]) -> Arrays:
        return {"targets": np.array([row["labels"] for row in rows], np.float32)}

    def answer(self, encoded: Encoded, outputs: Sequence[Arrays]) -> Answer:
        windows = [output["probabilities"] for output in outputs]
        probabilities = windows[0] if len(windows) == 1 else sigmoid(log_odds(np.stack(windows)).mean(axis=0))
        scores = dict(zip(self.labels, probabilities.tolist(), strict=True))
        chosen = [label for label, score in scores.items() if score >= self.thresholds[label]]
        chosen.sort(key=scores.__getitem__, reverse=True)
        return {"labels": chosen, "scores": scores, **familiarity_of(outputs), **notices_of(encoded)}

    def tuned(self, dev: DevAnswers) -> Any:
        examples, answers = zip(*dev(), strict=True)
        probabilities = np.array([list(answer["scores"].values()) for answer in answers])
        thresholds = choose_thresholds(probabilities, np.stack(list(map(self.target, examples))))
        return replace(self, thresholds=dict(zip(self.labels, thresholds.tolist(), strict=True)))

    def found(self, answer: Answer) -> dict[Item, float]:
        return {(label,): answer["scores"][label] for label in answer["labels"]}

    def confidence(self, answer: Answer) -> float:
        return math.prod(score if label in answer["labels"] else 1 - score for label, score in answer["scores"].items())

    def uncertainty(self, answer: Answer, outputs: Sequence[Arrays]) -> float:
        return 1 - self.confidence(answer)

    def suspects(self, example: Any, encoded: Encoded, answer: Answer, outputs: Sequence[Arrays]) -> list[Suspect]:
        given, found, scores, text = example.labels, answer["labels"], answer["scores"], str(example)
        return [
            *(Suspect(label, "", 1 - scores[label], text) for label in given if label not in found),
            *(Suspect("", label, scores[label], text) for label in found if label not in given),
        ]

    def scores(self, counts: Array) -> dict[str, float]:
        by_label = [precision_recall_f1(row)["f1"] for row in counts if row.any()]
        return {"micro_f1": precision_recall_f1(counts.sum(axis=0))["f1"], "macro_f1": float(np.mean(by_label or 0))}


@dataclass(frozen=True)
class MultiLabelTextTask(TextTask, MultiLabel):
    def __post_init__(self) -> None:
        TextTask.__post_init__(self)
        MultiLabel.__post_init__(self)

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "thresholds": self.thresholds}

    @classmethod
    def from_json(cls, saved: dict[str, Any], tokenizer: Tokenizer) -> Any:
        return replace(cast(Any, super().from_json(saved, tokenizer)), thresholds=saved["thresholds"])


@dataclass(frozen=True)
class MultiLabelTabularTask(TabularTask, MultiLabel):
    @classmethod
    def from_json(cls, saved: dict[str, Any], tokenizer: None) -> Any:
        return replace(cast(Any, super().from_json(saved, tokenizer)), thresholds=saved["thresholds"])
