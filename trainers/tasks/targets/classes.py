"""The targets that label a whole input: with one class, or with any number of labels."""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from trainers.data.by_column import classes_of
from trainers.tasks.featurizers.featurizer import Encoded
from trainers.tasks.targets.target import (
    Answer,
    BatchTransform,
    HeldOutAnswers,
    Item,
    RowLabels,
    Suspect,
    Target,
    balanced_weights,
    per_label,
    precision_recall_f1,
)
from trainers.tasks.thresholds import choose_thresholds
from trainers.utils.arrays import Array, Arrays, log_odds, sigmoid, softmax

_LEAST = 1e-30  # runtimes differ in the probability that they round to 0


@dataclass(frozen=True)
class Classes(Target):
    """One class for each input. Each window of a long text is trained on it, and their logits are averaged."""

    kind = "classes"
    metric = "accuracy"

    costs: Mapping[str, float] = field(default_factory=dict, kw_only=True)  # of missing a label; the others cost 1

    @classmethod
    def from_examples(cls, examples: Sequence[Any]) -> Any:
        return cls(sorted({name for label in classes_of(examples).values for name in _names(label)}))

    def label_array(self, label: Any) -> Array:
        """Return the index of a class, or -1 for one that training never saw."""
        return np.array(self._indices.get(label, -1))

    def has_label(self, examples: Sequence[Any]) -> Array:
        """Return `[examples, labels]`: whether each example has each label."""
        labels = classes_of(examples)
        has_label = np.zeros((len(labels.values), len(self.labels)), bool)
        for at, label in enumerate(labels.values):
            has_label[at, [self._indices[name] for name in _names(label) if name in self._indices]] = True
        return has_label[labels.codes]

    def encode(self, examples: Sequence[Any], encoded: Sequence[Encoded]) -> RowLabels:
        labels = classes_of(examples)
        arrays = [{"labels": self.label_array(label)} for label in labels.values]
        return lambda example, row: arrays[labels.codes[example]]

    def collate(self, rows: Sequence[Arrays], inputs: Arrays) -> Arrays:
        labels = np.array([row["labels"] for row in rows], np.int64)
        return {"labels": labels, **_stacked(rows, "targets", "allowed_classes")}

    def smoothing_and_weighting(self, rows: Sequence[Arrays], smoothing: float, balanced: bool) -> BatchTransform:
        classes = len(self.labels)
        weights = None
        if balanced and "targets" in rows[0]:
            weights = balanced_weights(_soft_counts(rows, "allowed_classes"))
        elif balanced:
            weights = balanced_weights(np.bincount([row["labels"] for row in rows], minlength=classes))

        def transform(batch: Arrays) -> Arrays:
            targets = batch["targets"] if "targets" in batch else batch["labels"][:, None] == np.arange(classes)
            return {"targets": smoothed_and_weighted(targets, smoothing, weights, batch.get("allowed_classes"))}

        return transform

    def with_costs(self, costs: Mapping[str, float]) -> "Classes":
        return replace(self, costs=costs)

    def given_costs(self) -> Mapping[str, float]:
        return self.costs

    def found_without_costs(self, answer: Answer) -> Set[Item] | None:
        return set(self._plain.found(self._plain.choose(self.label_scores(answer)))) if self.costs else None

    def cost(self, found: Set[Item], gold: Set[Item]) -> float:
        return sum(self.costs.get(label, 1) for (label,) in gold - found)

    def answer(self, encoded: Encoded, outputs: Sequence[Arrays]) -> Answer:
        probabilities = outputs[0]["probabilities"]
        if len(outputs) > 1:
            windows = np.array([output["probabilities"] for output in outputs], np.float64)
            # The mean of the logits, which a temperature can calibrate. That of the probabilities stays too unsure.
            probabilities = softmax(np.log(windows.clip(min=_LEAST)).mean(axis=0))
        return self.choose(probabilities)

    def choose(self, probabilities: Array, plain: Set[Item] | None = None) -> Answer:
        """Return the answer for these probabilities. `plain`, if it is known, is what was found without costs."""
        scores = dict(zip(self.labels, probabilities.tolist(), strict=True))
        label = self.labels[int((probabilities * self._cost_array if self.costs else probabilities).argmax())]
        return {"label": label, "score": scores[label], "scores": scores}

    def label_in(self, answer: Answer) -> Any:
        """Return the answer's label in the form that an example has it."""
        return answer["label"]

    def confidence(self, answer: Answer) -> float:
        return float(answer["score"])

    def uncertainty(self, answer: Answer, outputs: Sequence[Arrays]) -> float:
        """Return 1 less the margin between the two likeliest classes."""
        *_, second, first = sorted([0, *answer["scores"].values()])
        return float(1 - first + second)

    def gold(self, example: Any) -> set[Item]:
        return {(name,) for name in _names(example.label)}

    def found(self, answer: Answer) -> dict[Item, float]:
        return {(answer["label"],): answer["score"]}

    def label_scores(self, answer: Answer) -> Array:
        return np.fromiter(answer["scores"].values(), np.float32)

    @property
    def is_binary(self) -> bool:
        return len(self.labels) == 2

    def scores(self, counts: Array) -> dict[str, float]:
        return {"accuracy": precision_recall_f1(counts.sum(axis=0))["recall"], "macro_f1": _macro_f1(counts)}

    def details(self, labels: Sequence[str], counts: Array, examples: int) -> dict[str, Any]:
        """Return each class's scores, and as `baseline` those of always answering the commonest label."""
        commonest = int(counts[:, 2].argmax())
        guessed = counts * [0, 0, 1]
        guessed[commonest, :2] = counts[commonest, 2], examples
        baseline = {"label": labels[commonest], **self.scores(guessed)}
        return {"per_class": per_label(labels, counts, "examples"), "baseline": baseline}

    def suspects(self, example: Any, encoded: Encoded, answer: Answer, outputs: Sequence[Arrays]) -> list[Suspect]:
        if answer["label"] == example.label:
            return []
        doubt = 1 - answer["scores"][example.label]
        return [Suspect(example.label, answer["label"], doubt, str(example), answer["score"])]

    def to_json(self) -> dict[str, Any]:
        """Leave out the fields that are empty without costs."""
        return {name: value for name, value in super().to_json().items() if value != {}}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Target:
        return super().from_json({"costs": {}, "plain_thresholds": {}, **saved})

    @cached_property
    def _plain(self) -> "Classes":
        return self.with_costs({})

    @cached_property
    def _cost_array(self) -> Array:
        return np.array([self.costs.get(label, 1) for label in self.labels], np.float64)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self.labels)}


@dataclass(frozen=True)
class MultiLabel(Classes):
    """Any number of labels for each input. A label applies where its probability reaches its threshold."""

    kind = "multi-label"
    metric = "micro_f1"

    thresholds: Mapping[str, float] = field(default_factory=dict)
    plain_thresholds: Mapping[str, float] = field(default_factory=dict)  # those that costs have replaced

    def __post_init__(self) -> None:
        object.__setattr__(self, "thresholds", {label: self.thresholds.get(label, 0.5) for label in self.labels})

    def label_array(self, label: Any) -> Array:
        """Return for each of the labels whether it applies."""
        given = set(_names(label))
        return np.array([name in given for name in self.labels])

    def collate(self, rows: Sequence[Arrays], inputs: Arrays) -> Arrays:
        targets = np.array([row.get("targets", row["labels"]) for row in rows], np.float32)
        return {"targets": targets, **_stacked(rows, "label_weights")}

    def smoothing_and_weighting(self, rows: Sequence[Arrays], smoothing: float, balanced: bool) -> BatchTransform:
        """Each label is a choice between two classes. Balanced weights act on the examples that have the label."""
        weights = balanced_weights(_soft_counts(rows, "label_weights")) if balanced else 1

        def transform(batch: Arrays) -> Arrays:
            positive, negative = weights * batch["targets"], 1 - batch["targets"]
            label_weights = batch.get("label_weights", 1) * (positive + negative)
            smoothed = (1 - smoothing) * positive / (positive + negative).clip(min=_LEAST) + smoothing / 2
            return {"targets": smoothed.astype(np.float32), "label_weights": label_weights.astype(np.float32)}

        return transform

    def tuned(self, held_out: HeldOutAnswers) -> "MultiLabel":
        pairs = ((example, np.array([*answer["scores"].values()])) for example, answer in held_out())
        examples, probabilities = zip(*pairs, strict=True)
        thresholds = choose_thresholds(np.stack(probabilities), self.has_label(examples))
        return replace(self, thresholds=dict(zip(self.labels, thresholds.tolist(), strict=True)))

    def tuned_like(self, earlier: "MultiLabel") -> "MultiLabel":
        return replace(self, thresholds=earlier.thresholds)

    def with_costs(self, costs: Mapping[str, float]) -> "MultiLabel":
        """Where a miss costs N false alarms, giving the label is cheaper from a probability of 1 / (1 + N)."""
        plain = {**self.thresholds, **self.plain_thresholds}
        thresholds = plain | {label: 1 / (1 + cost) for label, cost in costs.items()}
        return replace(self, costs=costs, thresholds=thresholds, plain_thresholds={name: plain[name] for name in costs})

    def cost(self, found: Set[Item], gold: Set[Item]) -> float:
        return super().cost(found, gold) + len(found - gold)

    def answer(self, encoded: Encoded, outputs: Sequence[Arrays]) -> Answer:
        windows = [output["probabilities"] for output in outputs]
        probabilities = windows[0] if len(windows) == 1 else sigmoid(log_odds(np.stack(windows)).mean(axis=0))
        return self.choose(probabilities)

    def choose(self, probabilities: Array, plain: Set[Item] | None = None) -> Answer:
        """A label without a cost stays as in `plain`, whose thresholds were not fitted on this example."""
        scores = dict(zip(self.labels, probabilities.tolist(), strict=True))
        chosen = [
            label
            for label, score in scores.items()
            if (score >= self.thresholds[label] if plain is None or label in self.costs else (label,) in plain)
        ]
        chosen.sort(key=scores.__getitem__, reverse=True)
        return {"labels": chosen, "scores": scores}

    def label_in(self, answer: Answer) -> Any:
        return tuple(sorted(answer["labels"]))

    def confidence(self, answer: Answer) -> float:
        return math.prod(score if label in answer["labels"] else 1 - score for label, score in answer["scores"].items())

    def uncertainty(self, answer: Answer, outputs: Sequence[Arrays]) -> float:
        return 1 - self.confidence(answer)

    def found(self, answer: Answer) -> dict[Item, float]:
        return {(label,): answer["scores"][label] for label in answer["labels"]}

    @property
    def is_binary(self) -> bool:
        return False

    def scores(self, counts: Array) -> dict[str, float]:
        return {"micro_f1": precision_recall_f1(counts.sum(axis=0))["f1"], "macro_f1": _macro_f1(counts)}

    def suspects(self, example: Any, encoded: Encoded, answer: Answer, outputs: Sequence[Arrays]) -> list[Suspect]:
        given, found, scores, text = example.labels, answer["labels"], answer["scores"], str(example)
        return [
            *(Suspect(label, "", 1 - scores[label], text) for label in given if label not in found),
            *(Suspect("", label, scores[label], text, scores[label]) for label in found if label not in given),
        ]


def smoothed_and_weighted(targets: Array, smoothing: float, weights: Array | None, allowed: Array | None) -> Array:
    """Spread a fraction of each target over the `allowed` classes, and scale it by the weight of its own class.

    In torch each class's term has that class's weight instead, and with smoothing the rare classes then win.
    A soft target counts as a mix of hard ones.
    """
    targets = targets.astype(np.float64)
    spread = smoothing / targets.shape[-1] if allowed is None else smoothing * allowed / allowed.sum(-1, keepdims=True)
    if weights is not None:
        targets, spread = targets * weights, spread * (targets @ weights)[..., None]
    return ((1 - smoothing) * targets + spread).astype(np.float32)


def _soft_counts(rows: Sequence[Arrays], known: str) -> Array:
    """Sum the targets of each label, over the rows that say something of every label. `known` names their mask."""
    complete = (row for row in rows if np.all(row.get(known, True)))
    return np.asarray(sum(row.get("targets", row["labels"]).astype(np.float64) for row in complete))


def _macro_f1(counts: Array) -> float:
    """Return the mean F1 of the labels that were found or are in the gold."""
    correct, found, gold = counts[counts.any(axis=1)].T
    return float((2 * correct / (found + gold)).sum() / max(1, len(gold)))


def _names(label: str | Sequence[str] | None) -> Sequence[str]:
    return [label] if isinstance(label, str) else label or []


def _stacked(rows: Sequence[Arrays], *names: str) -> Arrays:
    """Stack those of the named arrays that the rows have."""
    return {name: np.stack([row[name] for row in rows]) for name in names if name in rows[0]}
