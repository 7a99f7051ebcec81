"""The export that `--teacher` names."""

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainers.data.report import listed
from trainers.engine import log
from trainers.inference.exports import SHARED, VARIANTS, open_export, part_of
from trainers.tasks.registry import load_task
from trainers.tasks.task import Task
from trainers.tasks.teaching import teaching
from trainers.utils.arrays import Arrays
from trainers.utils.errors import InputError

_QUIET_SECONDS = 30
_CHUNK = 2048  # examples that are encoded and sorted by length together


@dataclass(frozen=True)
class Teacher:
    export: Path
    task: Task
    variant: str  # that answers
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
        fingerprint = hashlib.sha256(json.dumps(checksums, sort_keys=True).encode()).hexdigest()
        return cls(export, load_task(manifest, export), variant, fingerprint)

    def check_suits(self, student: Task) -> None:
        theirs, own = map(_described, (self.task, student))
        if theirs != own:
            raise InputError(f"--teacher is a model for {theirs}, and this run is for {own}. Give another teacher.")
        if differing := sorted(set(self.task.labels) ^ set(student.labels)):
            raise InputError(
                f"--teacher must have the same labels as train, but only one of them has {listed(differing, 5)}. "
                "Train both on data with the same labels."
            )

    def soft_answers(self, examples: Sequence[Any], labels: Sequence[str]) -> list[Arrays]:
        from trainers.inference.exported import ExportedModel  # onnxruntime is slow to import

        model, side = ExportedModel.open(self.export, self.variant), teaching(self.task)
        answers: list[Arrays] = []
        said = time.monotonic()
        for start in range(0, len(examples), _CHUNK):
            if time.monotonic() - said > _QUIET_SECONDS:
                log.info(f"The teacher has answered {start:,} of {len(examples):,}.")
                said = time.monotonic()
            answers += side.soft_answers(examples[start : start + _CHUNK], model.outputs, labels)
        return answers


def _described(task: Task) -> str:
    if task.name != "text":
        return {"ner": "entities"}.get(task.name, "tables")
    inputs = "pairs of texts" if task.columns.pair else "texts"
    return f"{inputs} with {'several labels' if task.columns.multi_label else 'one class'}"
