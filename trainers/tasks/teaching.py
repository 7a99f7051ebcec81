"""A teacher's soft answers, and the rows with `targets` that a student learns from.

A soft answer speaks of labels and of offsets in the text, so the two need share neither a tokenizer nor a head.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from trainers.data.examples import NerExample, Span
from trainers.models.heads import bio
from trainers.tasks.multi_label import MultiLabelTextTask
from trainers.tasks.ner import NerTask
from trainers.tasks.running import Model, by_example, infer
from trainers.tasks.spans import SpanTask
from trainers.tasks.task import Task, rows_of
from trainers.tasks.text import TextTask
from trainers.utils.arrays import Array, Arrays
from trainers.utils.registry import look_up

_LABEL_WEIGHT = 0.5  # against the teacher's answer, where there is a label


@dataclass(frozen=True)
class Teaching:
    temperature: ClassVar[float] = 1  # that flattens the teacher's answers, and so the student's

    task: Any

    def soft_answers(self, examples: Sequence[Any], model: Model, labels: Sequence[str]) -> Iterator[Arrays]:
        """As the teacher. `labels` are its own, in the student's order."""
        raise NotImplementedError

    def rows(self, examples: Sequence[Any], answers: Sequence[Arrays], labelled: bool) -> Iterator[Arrays]:
        """As the student."""
        raise NotImplementedError

    def collate(self, rows: Sequence[Arrays]) -> Arrays:
        return self.task.collate([{name: row[name] for name in row if name != "targets"} for row in rows])


class _Labels(Teaching):
    def soft_answers(self, examples: Sequence[Any], model: Model, labels: Sequence[str]) -> Iterator[Arrays]:
        for answer in infer(self.task, self.task.encode(examples), model):
            yield {"probabilities": np.array([answer["scores"][label] for label in labels], np.float32)}

    def rows(self, examples: Sequence[Any], answers: Sequence[Arrays], labelled: bool) -> Iterator[Arrays]:
        for example, encoded, answer in zip(examples, self.task.encode(examples), answers, strict=True):
            targets = self._softened(answer["probabilities"])
            if labelled:
                targets = _mixed(np.isin(self.task.labels, example.labels), targets)
            yield from ({**row, "targets": targets} for row in encoded.rows)

    def collate(self, rows: Sequence[Arrays]) -> Arrays:
        return {**super().collate(rows), "targets": np.stack([row["targets"] for row in rows])}

    def _softened(self, probabilities: Array) -> Array:
        return probabilities


class _Classes(_Labels):
    temperature = 2  # brings out which other classes the teacher finds near

    def _softened(self, probabilities: Array) -> Array:
        flatter = probabilities ** (1 / self.temperature)
        return flatter / flatter.sum()


class _Entities(Teaching):
    """The span head has no tags, so it gives and takes the entities alone."""

    def soft_answers(self, examples: Sequence[Any], model: Model, labels: Sequence[str]) -> Iterator[Arrays]:
        untagged: Arrays = {
            "units": np.zeros((0, 2), np.int32),
            "marginals": np.zeros((0, 2 * len(labels) + 1), np.float16),
        }
        for answer in infer(self.task, self.task.encode(examples), model):
            yield {"entities": entities_as_array(answer, labels), **untagged}

    def rows(self, examples: Sequence[Any], answers: Sequence[Arrays], labelled: bool) -> Iterator[Arrays]:
        return iter(rows_of(self._encoded(examples, answers, labelled)))

    def _encoded(self, examples: Sequence[Any], answers: Sequence[Arrays], labelled: bool) -> Sequence[Any]:
        """The teacher's entities stand for the labels that are lacking."""
        examples = examples if labelled else [replace(each, spans=(), types=()) for each in examples]
        pairs = zip(examples, answers, strict=True)
        return self.task.encode(
            [completed(each, answer["entities"], self.task.labels, self.task) for each, answer in pairs]
        )


class _Tags(_Entities):
    def soft_answers(self, examples: Sequence[Any], model: Model, labels: Sequence[str]) -> Iterator[Arrays]:
        if self.task.tags:  # a converted model's may follow another scheme
            yield from super().soft_answers(examples, model, labels)
            return
        task, theirs = self.task, bio.names(self.task.labels)
        in_students_order = [theirs.index(name) for name in bio.names(labels)]

        def condense(row: Arrays, outputs: Arrays) -> Arrays:
            return {**task.condense(row, outputs), "marginals": outputs["marginals"][np.flatnonzero(row["unit_mask"])]}

        encoded = task.encode(examples)
        for each, outputs in zip(encoded, by_example(task, encoded, model, condense), strict=True):
            sums = np.zeros((len(each.units), len(theirs)))
            for window, output in zip(each.windows, outputs, strict=True):
                sums[window.start : window.stop] += output["marginals"]
            marginals = (sums / sums.sum(axis=1, keepdims=True))[:, in_students_order].astype(np.float16)
            entities = entities_as_array(task.answer(each, outputs), labels)
            yield {"entities": entities, "units": each.units, "marginals": marginals}

    def rows(self, examples: Sequence[Any], answers: Sequence[Arrays], labelled: bool) -> Iterator[Arrays]:
        one_hot = np.eye(2 * len(self.task.labels) + 1, dtype=np.float16)
        for encoded, answer in zip(self._encoded(examples, answers, labelled), answers, strict=True):
            for row, window in zip(encoded.rows, encoded.windows, strict=True):
                targets = one_hot[row["labels"][row["unit_mask"]]]
                own, theirs = _shared(encoded.units[window.start : window.stop], answer["units"])
                soft = answer["marginals"][theirs]
                targets[own] = _mixed(targets[own], soft) if labelled else soft
                # A window may start inside an entity, and a path may not.
                targets[0, 1::2], targets[0, 2::2] = targets[0, 1::2] + targets[0, 2::2], 0
                yield {**row, "targets": targets}

    def collate(self, rows: Sequence[Arrays]) -> Arrays:
        batch, of_units = super().collate(rows), np.concatenate([row["targets"] for row in rows])
        targets = np.zeros((*batch["unit_mask"].shape, of_units.shape[1]), np.float32)
        targets[batch["unit_mask"] > 0] = of_units
        return {**batch, "targets": targets}


_TEACHING = {TextTask: _Classes, MultiLabelTextTask: _Labels, NerTask: _Tags, SpanTask: _Entities}


def teaching(task: Task) -> Teaching:
    return look_up(_TEACHING, type(task), "--teacher")(task)


def _mixed(labels: Array, soft: Array) -> Array:
    return (_LABEL_WEIGHT * labels + (1 - _LABEL_WEIGHT) * soft).astype(soft.dtype)


def entities_as_array(answer: dict[str, Any], labels: Sequence[str]) -> Array:
    entities = [(each["start"], each["end"], labels.index(each["label"])) for each in answer["entities"]]
    return np.array(entities, np.int32).reshape(-1, 3)


def completed(example: NerExample, entities: Array, labels: Sequence[str], task: Any) -> NerExample:
    """With a model's entities of the types that it does not mark. Its own win, unless the task lets them overlap."""
    if example.types is None:
        return example
    taken = np.zeros(len(example.text), bool)
    for start, end, _ in () if getattr(task, "overlaps", False) else example.spans:
        taken[start:end] = True
    added = (
        Span(start, end, labels[kind])
        for start, end, kind in entities.tolist()
        if labels[kind] not in example.types and not taken[start:end].any()
    )
    return replace(example, spans=tuple(sorted([*example.spans, *added])), types=sorted({*example.types, *labels}))


def _shared(own: Array, theirs: Array) -> tuple[Array, Array]:
    """Where the units stand that both have. One tokenizer may have no token for a unit, or the rules may differ."""
    own, theirs = (units.astype(np.int64) @ [1 << 32, 1] for units in (own, theirs))
    _, in_own, in_theirs = np.intersect1d(own, theirs, assume_unique=True, return_indices=True)
    return in_own, in_theirs
