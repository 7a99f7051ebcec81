"""`--teacher`: knowledge distillation (Hinton, Vinyals and Dean, 2015) on given, unlabelled and altered inputs."""

import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from trainers.backends.protocol import Workers
from trainers.data.report import listed
from trainers.engine import log
from trainers.engine.augmentation import altered_inputs, example_with_inputs
from trainers.engine.held_out import Store, pack, unpack
from trainers.engine.soft_labels import SoftLabels, Source, soft_labels_for
from trainers.engine.supervision import Supervision, TrainingSet
from trainers.inference.exports import SHARED, VARIANTS, open_export, part_of
from trainers.tasks.prediction import outputs_by_example, predict
from trainers.tasks.registry import load_task
from trainers.tasks.rules.rules import RULES_FILE
from trainers.tasks.task import Task
from trainers.utils.arrays import Array, Arrays
from trainers.utils.errors import InputError
from trainers.utils.sequences import Mapped, evenly

_ANSWERS = "the teacher"  # in the store
_INPUTS = "augmented inputs"  # as JSON, beside the answers
_QUIET_SECONDS, _TIMED_EXAMPLES = 30, 64
_CHUNK = 2048  # examples that are encoded and sorted by length together


@dataclass(frozen=True)
class Teacher:
    """The export that `--teacher` names."""

    export: Path
    task: Task  # without the export's rules, so that a student learns from the model alone
    variant: str  # the one that answers
    fingerprint: str

    @classmethod
    def open(cls, folder: str) -> "Teacher":
        try:
            export, manifest = open_export(Path(folder), "fp32")
            variant = "int8" if (export / VARIANTS["int8"]).exists() else "fp32"
            open_export(export, variant)
        except InputError as error:
            raise InputError(f"--teacher needs a run with an export. {error}") from None
        checksums = {file: each for file, each in manifest["files"].items() if part_of(file) in (SHARED, "fp32")}
        checksums.pop(RULES_FILE, None)
        fingerprint = hashlib.sha256(json.dumps(checksums, sort_keys=True).encode()).hexdigest()
        return cls(export, load_task(manifest, export).with_rules(None), variant, fingerprint)

    def check_suits(self, student: Task) -> None:
        theirs, own = _in_words(self.task), _in_words(student)
        if theirs != own:
            raise InputError(f"--teacher is a model for {theirs}, and this run is for {own}. Give another teacher.")
        # With other columns, a row that the teacher has learnt from could not be recognised, and might be held out.
        for kind, names in student.columns.features.items():
            if differing := sorted(set(names) ^ set(self.task.columns.features.get(kind, ()))):
                raise InputError(
                    f"Of --teacher and this run, only one reads {listed(differing, 5)} as {kind}. "
                    f"They must read the same columns. Check --{kind}-columns and --drop-columns."
                )
        if set(self.task.labels).isdisjoint(student.labels):
            raise InputError(
                f"--teacher shares no label with train: it has {listed(self.task.labels, 5)}, and train has "
                f"{listed(student.labels, 5)}. Spell them alike, or give another teacher."
            )
        if unknown := self.unknown_labels(student):
            log.info(f"The teacher lacks {listed(unknown, 5)}, which the student learns from train alone.")
        if unused := self.task.labels_lacking_in(student):
            log.info(f"Train lacks the teacher's {listed(unused, 5)}, which the student does not learn.")

    def unknown_labels(self, student: Task) -> list[str]:
        return student.labels_lacking_in(self.task)


@dataclass(frozen=True)
class Distillation(Supervision):
    """Gives every example the teacher's soft labels, and lets the teacher label altered copies too."""

    teacher: Teacher
    student: Task
    copies: int
    seed: int

    @property
    def uses_unlabelled(self) -> bool:
        return True

    @property
    def temperature(self) -> float:
        return self._soft_labels()[0].temperature

    def fingerprints(self) -> dict[str, str]:
        return {"teacher": self.teacher.fingerprint}

    def seconds_per_example(self, examples: Sequence[Any]) -> float:
        model, asked = self._open_teacher(), evenly(examples, _TIMED_EXAMPLES)
        started = time.perf_counter()
        predict(model.task, model.task.encode(asked), model.outputs)
        return (time.perf_counter() - started) / len(asked)

    def apply(self, data: TrainingSet, store: Store, workers: Workers) -> TrainingSet:
        labelled, unlabelled = list(data.labelled.examples), list(data.unlabelled)
        featurizer, originals = self.teacher.task.featurizer, self._originals(data)

        def with_copies(inputs: Sequence[Sequence[Any]]) -> list[Any]:
            return [*labelled, *unlabelled, *(example_with_inputs(labelled[0], each) for each in inputs)]

        if workers.all_reduce_number(_ANSWERS not in store):  # if one worker lacks them, all must take part
            inputs = []
            for group in originals.values():  # each by itself, since a copy takes parts of other examples
                inputs += altered_inputs(featurizer, group, self.copies, self.seed)
            log.info(
                f"The teacher answers {len(labelled):,} labelled, {len(unlabelled):,} unlabelled and {len(inputs):,} "
                f"augmented inputs, in {self.teacher.variant}."
            )
            answers = self._shared_answers(with_copies(inputs), workers)
            store[_ANSWERS] = {**answers, _INPUTS: np.frombuffer(json.dumps(inputs).encode(), np.uint8)}
        examples = with_copies(json.loads(store[_ANSWERS][_INPUTS].tobytes()))
        sources = [Source.GOLD] * len(labelled) + [Source.UNLABELLED] * len(unlabelled)
        for source, group in originals.items():
            sources += [source] * (len(group) * self.copies)
        saved = Mapped(lambda rows: rows[0], unpack(store[_ANSWERS]))
        return replace(data, soft_rows=list(self._soft_rows(examples, sources, saved)))

    def _originals(self, data: TrainingSet) -> dict[Source, list[Any]]:
        """Return the examples to copy, by what is known of the labels that the teacher lacks. None has one of them."""
        if not (unknown := set(self.teacher.unknown_labels(self.student))):
            return {Source.COPY: [*data.gold.examples, *data.unlabelled]}
        of_targets = self._soft_labels()
        originals: dict[Source, list[Any]] = {Source.COPY: [], Source.UNLABELLED: list(data.unlabelled)}
        for example in data.gold.examples:
            if unknown.isdisjoint(example.labels):
                is_open = any(soft_labels.leaves_others_open(example) for soft_labels in of_targets)
                originals[Source.UNLABELLED if is_open else Source.COPY].append(example)
        return originals

    def _soft_labels(self) -> list[SoftLabels]:
        return [soft_labels_for(*pair) for pair in zip(self.student.targets, self.teacher.task.targets, strict=True)]

    def _soft_rows(self, examples: list[Any], sources: Sequence[Source], answers: Sequence[Arrays]) -> Iterator[Arrays]:
        of_targets = self._soft_labels()
        for soft_labels in of_targets:
            examples = list(map(soft_labels.with_hard_labels, examples, sources, answers))
        sample = self.student.sample(examples)
        remaining = iter(self.student.labelled_rows(sample))
        for example, encoded, source, answer in zip(*sample, sources, answers, strict=True):
            rows = list(islice(remaining, len(encoded.rows)))
            for soft_labels in of_targets:
                rows = soft_labels.soft_rows(rows, example, encoded, source, answer)
            yield from rows

    def _shared_answers(self, examples: Sequence[Any], workers: Workers) -> Arrays:
        """Each worker asks the teacher about its share of the examples, and gets all the answers."""
        own = pack([[each] for each in self._answers(examples[workers.rank :: workers.count])])
        content = save({name: np.ascontiguousarray(values) for name, values in own.items()})  # it ignores strides
        shares = [unpack(load(each)) for each in workers.all_gather(content)]
        return pack([shares[at % workers.count][at // workers.count] for at in range(len(examples))])

    def _open_teacher(self) -> Any:
        from trainers.inference.exported import ExportedModel  # onnxruntime is slow to import

        return replace(ExportedModel.open(self.teacher.export, self.teacher.variant), task=self.teacher.task)

    def _answers(self, examples: Sequence[Any]) -> Iterator[Arrays]:
        model, of_targets = self._open_teacher(), self._soft_labels()
        task, said = model.task, time.monotonic()

        def reduce(row: Arrays, outputs: Arrays) -> Arrays:
            kept = dict(task.reduce_outputs(row, outputs))
            for soft_labels in of_targets:
                kept |= soft_labels.teacher_outputs(row, outputs)
            return kept

        for start in range(0, len(examples), _CHUNK):
            if time.monotonic() - said > _QUIET_SECONDS:
                log.info(f"The teacher has answered {start:,} of {len(examples):,}.")
                said = time.monotonic()
            encoded = task.encode(examples[start : start + _CHUNK])
            for each, outputs in zip(encoded, outputs_by_example(task, encoded, model.outputs, reduce), strict=True):
                answer = task.answer(each, outputs)
                arrays: dict[str, Array] = {}
                for soft_labels in of_targets:
                    arrays |= soft_labels.teacher_answer(each, outputs, answer)
                yield arrays


def _in_words(task: Task) -> str:
    """Describe a task so that a teacher and its student have the same words."""
    if task.name not in ("text", "tabular"):
        return {"ner": "entities"}.get(task.name, task.name)
    inputs = "tables" if task.name == "tabular" else "pairs of texts" if task.columns.pair else "texts"
    return f"{inputs} with {'several labels' if task.columns.multi_label else 'one class'}"
