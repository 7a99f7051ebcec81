"""A task: one featurizer, and the targets that a model predicts from its arrays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from trainers.data.examples import Columns, Note
from trainers.data.provenance import label_weights
from trainers.tasks.featurizers.featurizer import Encoded, Featurizer, OneRowEach
from trainers.tasks.rules.rules import Rules
from trainers.tasks.targets.target import Answer, Item, Suspect, Target
from trainers.utils.arrays import Array, Arrays
from trainers.utils.sequences import Mapped, joined, take

SENTENCE_ACCURACY = "sentence_accuracy"  # the fraction of the examples in which every target is right
WEIGHT = "row-weight"  # of a row in the loss, where the rows do not all count alike


class Sample(NamedTuple):
    """Some examples, and their encoded inputs."""

    examples: Sequence[Any]
    encoded: Sequence[Encoded]

    def take(self, places: Array) -> "Sample":
        indices = places.tolist()
        lazy = OneRowEach if isinstance(self.encoded, OneRowEach) else Mapped
        return Sample(take(self.examples, places), lazy(self.encoded.__getitem__, indices))

    def followed_by(self, other: "Sample") -> "Sample":
        encoded = joined([self.encoded, other.encoded])
        if isinstance(self.encoded, OneRowEach):
            encoded = OneRowEach(encoded.__getitem__, range(len(encoded)))
        return Sample(joined([self.examples, other.examples]), encoded)


@dataclass(frozen=True)
class Task:
    name: str  # says which reader its files need
    featurizer: Featurizer
    targets: Sequence[Target]

    def __post_init__(self) -> None:
        if len({target.item_size for target in self.targets}) < len(self.targets):
            raise ValueError("Two targets of a task have the same item_size, so their items would be mixed in scores.")

    @property
    def columns(self) -> Columns:
        return self.featurizer.columns

    @property
    def labels(self) -> Sequence[str]:
        """The labels of the first target."""
        return self.targets[0].labels

    @property
    def all_labels(self) -> list[str]:
        return [label for target in self.targets for label in target.labels]

    @property
    def metric(self) -> str:
        """The score that picks the best weights."""
        *earlier, last = self.targets
        return last.metric if not earlier or last.includes_earlier_items else SENTENCE_ACCURACY

    def labels_lacking_in(self, other: "Task") -> list[str]:
        """Return the labels that the same target of a like task does not have."""
        pairs = zip(self.targets, other.targets, strict=True)
        return sorted({label for own, theirs in pairs for label in set(own.labels) - set(theirs.labels)})

    def with_targets(self, targets: Sequence[Target]) -> "Task":
        return replace(self, targets=targets)

    @property
    def rules(self) -> Rules | None:
        return next(filter(None, (target.given_rules() for target in self.targets)), None)

    def with_rules(self, rules: Rules | None) -> "Task":
        """Return a task that answers with these rules. Training needs one without any."""
        return self.with_targets([target.with_rules(rules) for target in self.targets])

    # Examples to arrays

    def encode(self, examples: Sequence[Any]) -> Sequence[Encoded]:
        return self.featurizer.encode(examples)

    def sample(self, examples: Sequence[Any]) -> Sample:
        return Sample(examples, self.encode(examples))

    def collate(self, rows: Sequence[Arrays]) -> Arrays:
        """Return the model's inputs for a batch of rows."""
        return self.featurizer.collate(rows)

    def labelled_rows(self, sample: Sample) -> Sequence[Arrays]:
        """Return the rows of all the examples, each with the labels of every target."""
        labels_of_targets = [target.encode(*sample) for target in self.targets]
        if (weights := label_weights(sample.examples)) is not None:
            labels_of_targets.append(lambda example, row: {WEIGHT: weights[example]})

        def labelled_row(example: int, row: int = 0) -> Arrays:
            arrays = dict(sample.encoded[example].rows[row])
            for labels in labels_of_targets:
                arrays.update(labels(example, row))
            return arrays

        if isinstance(sample.encoded, OneRowEach):
            return Mapped(labelled_row, range(len(sample.encoded)))
        return [labelled_row(at, row) for at, each in enumerate(sample.encoded) for row in range(len(each.rows))]

    def collate_labelled(self, rows: Sequence[Arrays]) -> Arrays:
        """Return a batch to train on: the inputs, and what the loss of each target reads."""
        batch = dict(self.collate(rows))
        for target in self.targets:
            batch.update(target.collate(rows, batch))
        if WEIGHT in rows[0]:
            batch[WEIGHT] = np.array([row[WEIGHT] for row in rows])
        return batch

    def notes(self, examples: Sequence[Any], encoded: Sequence[Encoded]) -> list[Note]:
        """Describe what of these examples is cut, is filled in or cannot be learnt."""
        of_targets = [note for target in self.targets for note in target.notes(examples, encoded)]
        return [*self.featurizer.notes(examples, encoded), *of_targets]

    # Outputs to answers

    def reduce_outputs(self, row: Arrays, outputs: Arrays) -> Arrays:
        """Return the little that an answer needs of a row's outputs."""
        for target in self.targets:
            outputs = target.reduce_outputs(row, outputs)
        return outputs

    def reduce_held_out(self, row: Arrays, outputs: Arrays) -> Arrays:
        """Return what calibration and the search for wrong labels need of a labelled row's outputs."""
        for target in self.targets:
            outputs = target.reduce_held_out(row, outputs)
        return outputs

    def answer(self, encoded: Encoded, outputs: Sequence[Arrays]) -> Answer:
        """Return an example's answer, from the reduced outputs of each of its rows."""
        answer = self.featurizer.echo(encoded)
        for target in self.targets:
            answer = target.add_answer(answer, encoded, outputs)
        if outputs and "familiarity" in outputs[0]:
            answer["familiarity"] = float(np.mean([each["familiarity"] for each in outputs]))
        if encoded.notices:
            answer["notices"] = [*encoded.notices.values(), *answer.get("notices", ())]
        return answer

    def confidence(self, answer: Answer) -> float | None:
        """Return how sure the whole answer is, or None if each of its items stands for itself.

        It is the first target's confidence, times the score of each item that the other targets have found.
        """
        confidence = self.targets[0].confidence(answer)
        if confidence is None:
            return None
        other_scores = (score for target in self.targets[1:] for score in target.found(answer).values())
        return confidence * math.prod(other_scores)

    def without_unsure_items(self, answer: Answer, keeps: Callable[[float], bool]) -> Answer:
        for target in reversed(self.targets):  # a later target's items may refer to those of an earlier one
            answer = target.without_unsure_items(answer, keeps)
        return answer

    def uncertainty(self, answer: Answer, outputs: Sequence[Arrays]) -> float:
        return max(target.uncertainty(answer, outputs) for target in self.targets)

    # Answers against labels

    def gold(self, example: Any) -> set[Item]:
        return {item for target in self.targets for item in target.gold(example)}

    def found(self, answer: Answer) -> dict[Item, float]:
        return {item: score for target in self.targets for item, score in target.found(answer).items()}

    def found_in(self, example: Any, answer: Answer) -> dict[Item, float]:
        return {item: score for target in self.targets for item, score in target.found_in(example, answer).items()}

    def suspects(self, example: Any, encoded: Encoded, answer: Answer, outputs: Sequence[Arrays]) -> list[Suspect]:
        return [each for target in self.targets for each in target.suspects(example, encoded, answer, outputs)]
