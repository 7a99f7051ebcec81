"""For each kind of target, how a teacher's answer becomes a student's soft labels.

An answer speaks of labels and of offsets in the text, so the two need share neither a tokenizer nor a head.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import Any, ClassVar

import numpy as np

from trainers.data.examples import NerExample
from trainers.models.heads import bio
from trainers.tasks.featurizers.units import EncodedText
from trainers.tasks.targets.classes import Classes, MultiLabel
from trainers.tasks.targets.entities import entities_as_array
from trainers.tasks.targets.spans import Spans
from trainers.tasks.targets.tags import Tags
from trainers.tasks.targets.target import Answer, Target
from trainers.utils.arrays import Array, Arrays
from trainers.utils.errors import look_up

_GOLD_WEIGHT = 0.5  # against the teacher's answer, where there is a gold label


class Source(Enum):
    """Where an example comes from, which says what is known of the labels that the teacher lacks."""

    GOLD = auto()  # it has its own
    COPY = auto()  # an altered copy of an example that has none of them
    UNLABELLED = auto()  # nothing is known


class SoftLabels(ABC):
    temperature: ClassVar[float] = 1  # flattens the teacher's answers, and so the student's

    def __init__(self, student: Any, teacher: Any) -> None:
        self.student, self.teacher = student, teacher
        self.is_shared = np.isin(student.labels, teacher.labels)  # for each of the student's labels

    def teacher_outputs(self, row: Arrays, outputs: Arrays) -> Arrays:
        """Return what is needed of a row's outputs, beyond what the teacher's answer needs."""
        return {}

    @abstractmethod
    def teacher_answer(self, encoded: Any, outputs: Sequence[Arrays], answer: Answer) -> Arrays:
        """Return the arrays that are saved of the teacher's answer, in the order of the student's labels."""

    def leaves_others_open(self, example: Any) -> bool:
        """Return whether a labelled example says nothing of some label that the teacher lacks."""
        return False

    def with_hard_labels(self, example: Any, source: Source, saved: Arrays) -> Any:
        """Return the example with any labels that it lacks and that the student's loss needs."""
        return example

    def soft_rows(self, rows: list[Arrays], example: Any, encoded: Any, source: Source, saved: Arrays) -> list[Arrays]:
        """Return the example's rows with their soft labels."""
        return rows


class _SoftMultiLabel(SoftLabels):
    def teacher_answer(self, encoded: Any, outputs: Sequence[Arrays], answer: Answer) -> Arrays:
        scores = [answer["scores"].get(label, 0) for label in self.student.labels]
        return {"probabilities": np.array(scores, np.float32)}

    def soft_rows(self, rows: list[Arrays], example: Any, encoded: Any, source: Source, saved: Arrays) -> list[Arrays]:
        labels = {"targets": saved["probabilities"]}
        if source is Source.GOLD:
            gold = self.student.label_array(example.label)
            labels["targets"] = np.where(self.is_shared, _mixed(gold, saved["probabilities"]), gold)
        if not self.is_shared.all():
            labels["label_weights"] = (self.is_shared | (source is not Source.UNLABELLED)).astype(np.float32)
        return [{**row, **labels} for row in rows]


class _SoftClasses(_SoftMultiLabel):
    temperature = 2  # brings out which other classes the teacher finds near

    def soft_rows(self, rows: list[Arrays], example: Any, encoded: Any, source: Source, saved: Arrays) -> list[Arrays]:
        flatter = saved["probabilities"] ** (1 / self.temperature)
        if not flatter.any():  # the teacher is certain of a class that the student lacks
            flatter = self.is_shared.astype(np.float32)
        labels = {"targets": flatter / flatter.sum()}
        if source is Source.GOLD:
            gold = np.arange(len(flatter)) == self.student.label_array(example.label)
            teacher_has_it = self.is_shared[gold].all()
            labels["targets"] = _mixed(gold, labels["targets"]) if teacher_has_it else gold.astype(np.float32)
        if not self.is_shared.all():
            labels["allowed_classes"] = self.is_shared | (source is not Source.UNLABELLED)
        return [{**row, **labels} for row in rows]


class _SoftEntities(SoftLabels):
    """A span head has no tags, so it gives and takes the entities alone."""

    def __init__(self, student: Any, teacher: Any) -> None:
        super().__init__(student, teacher)
        self.shared_types = [label for label in student.labels if label in teacher.labels]
        self.other_types = [label for label in student.labels if label not in teacher.labels]

    def teacher_answer(self, encoded: EncodedText, outputs: Sequence[Arrays], answer: Answer) -> Arrays:
        return {"entities": entities_as_array(answer, self.shared_types)}

    def leaves_others_open(self, example: NerExample) -> bool:
        return example.types is not None and not set(self.other_types).issubset(example.types)

    def with_hard_labels(self, example: NerExample, source: Source, saved: Arrays) -> NerExample:
        if source is not Source.GOLD:
            example = replace(example, spans=(), types=self.other_types if source is Source.COPY else ())
        return self.student.with_more_types(example, saved["entities"], self.shared_types)


class _SoftTags(_SoftEntities):
    def __init__(self, student: Tags, teacher: Any) -> None:
        super().__init__(student, teacher)
        # A converted model's tags may follow another scheme.
        self._teacher_has_bio = isinstance(teacher, Tags) and not teacher.converted_tags
        self._one_hot = np.eye(student.num_tags, dtype=np.float16)
        names = bio.names(student.labels)
        places = [names.index(name) if name in names else bio.OUTSIDE for name in bio.names(teacher.labels)]
        self._to_students_tags = np.eye(student.num_tags)[places]

    def teacher_outputs(self, row: Arrays, outputs: Arrays) -> Arrays:
        return {"marginals": outputs["marginals"][np.flatnonzero(row["unit_mask"])]} if self._teacher_has_bio else {}

    def teacher_answer(self, encoded: EncodedText, outputs: Sequence[Arrays], answer: Answer) -> Arrays:
        units = encoded.units if self._teacher_has_bio else encoded.units[:0]
        sums = np.zeros((len(units), len(self._to_students_tags)))
        if self._teacher_has_bio:
            for window, output in zip(encoded.windows, outputs, strict=True):
                sums[window.start : window.stop] += output["marginals"]
        marginals = (sums / sums.sum(axis=1, keepdims=True) @ self._to_students_tags).astype(np.float16)
        return {**super().teacher_answer(encoded, outputs, answer), "units": units, "marginals": marginals}

    def soft_rows(
        self, rows: list[Arrays], example: NerExample, encoded: EncodedText, source: Source, saved: Arrays
    ) -> list[Arrays]:
        soft_rows: list[Arrays] = []
        for row, window in zip(rows, encoded.windows, strict=True):
            gold_tags = row["gold_tags"][row["unit_mask"]]
            targets = self._one_hot[gold_tags]
            own, theirs = _shared_units(encoded.units[window.start : window.stop], saved["units"])
            teacher_has_it = np.append(self.is_shared, True)[bio.kinds(gold_tags[own])]  # the last is for O
            own, soft = own[teacher_has_it], saved["marginals"][theirs[teacher_has_it]]
            targets[own] = _mixed(targets[own], soft) if source is Source.GOLD else soft
            # A window may start inside an entity, and a path may not.
            targets[:1, 1::2] += targets[:1, 2::2]
            targets[:1, 2::2] = 0
            soft_rows.append({**row, "tag_targets": targets})
        return soft_rows


_SOFT_LABELS: dict[type, Any] = {
    Classes: _SoftClasses,
    MultiLabel: _SoftMultiLabel,
    Tags: _SoftTags,
    Spans: _SoftEntities,
}


def soft_labels_for(student: Target, teacher: Target) -> SoftLabels:
    return look_up(_SOFT_LABELS, type(student), "--teacher")(student, teacher)


def _mixed(gold: Array, soft: Array) -> Array:
    return (_GOLD_WEIGHT * gold + (1 - _GOLD_WEIGHT) * soft).astype(soft.dtype)


def _shared_units(own: Array, theirs: Array) -> tuple[Array, Array]:
    """Return the indices in each of the units that both have. A tokenizer may have no token for a unit."""
    own, theirs = (units.astype(np.int64) @ [1 << 32, 1] for units in (own, theirs))
    _, in_own, in_theirs = np.intersect1d(own, theirs, assume_unique=True, return_indices=True)
    return in_own, in_theirs
