"""A model that is trained, kept and asked in memory, as an estimator needs it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trainers.backends.placement import Placement, open_backend, reference_framework
from trainers.backends.protocol import Backend
from trainers.config.run import GateConfig
from trainers.engine.cross_validation import CrossValidation
from trainers.engine.evaluation import framework_outputs
from trainers.engine.experiment import Experiment
from trainers.engine.fit import fit
from trainers.engine.preparing import prepared
from trainers.export.formats import check_formats
from trainers.runs.examples import Examples
from trainers.runs.manifest import MANIFEST, holds_manifest, read_json
from trainers.runs.saved_model import SavedModel
from trainers.storage.locks import sole_writer
from trainers.storage.paths import check_utf8
from trainers.tasks.running import infer
from trainers.tasks.task import Answer, Encoded, Task, rows_of
from trainers.utils.console import warn
from trainers.utils.errors import InputError


@dataclass
class TrainedModel:
    saved: SavedModel
    examples: Examples
    placement: Placement
    _backend: Backend | None = field(default=None, compare=False, repr=False)

    @classmethod
    def fit(cls, experiment: Experiment) -> "TrainedModel":
        experiment.check_labels_stay()
        _warn_of_notes(experiment.task, experiment.splits.train.examples, experiment.encoded["train"])
        backend, _ = experiment.open_backend(experiment.compute_options())
        experiment = prepared(experiment, CrossValidation(backend.options), backend.workers)
        weights = fit(experiment, backend).weights
        experiment, _ = experiment.calibrated(backend)
        saved = SavedModel(experiment.task, experiment.architecture, weights)
        return cls(
            saved, experiment.kept_examples(), experiment.placement()
        )  # without the backend, and its optimizer's state

    def answers(self, examples: Sequence[Any]) -> list[Answer]:
        task, architecture = self.saved.task, self.saved.architecture
        self._backend = self._backend or self._open(self.placement.device)
        encoded = task.encode(examples)
        _warn_of_notes(task, examples, encoded)
        return infer(task, encoded, framework_outputs(architecture, self._backend))

    def export(self, path: Path, formats: Sequence[str], gate: GateConfig, target_precision: float | None) -> Path:
        """It replaces an export that is there, and nothing else."""
        from trainers.export.writing import export  # onnxruntime is slow to import

        check_utf8(path)
        is_export = holds_manifest(path) and "variants" in read_json(path / MANIFEST)
        if not is_export and path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InputError(f"{path} is neither an empty folder nor an export. Give another.")
        task = self.saved.task
        check_formats(formats, task, self.saved.architecture)
        path.parent.mkdir(parents=True, exist_ok=True)
        framework = self._open("cpu"), rows_of(task.encode(self.examples.examples))
        with sole_writer(path):
            export(path, self.saved, lambda: framework, formats, self.examples, gate, "replace", target_precision)
        return path

    def __getstate__(self) -> dict[str, Any]:
        """A backend and a task's caches cannot be pickled."""
        task = self.saved.task
        saved = SavedModel(
            type(task).from_json(task.to_json(), task.tokenizer), self.saved.architecture, self.saved.weights
        )
        return {**vars(self), "saved": saved, "_backend": None}

    def _open(self, device: str) -> Backend:
        architecture = self.saved.architecture
        backend = open_backend(
            Placement(reference_framework(architecture, self.placement.backend), device), architecture
        )
        backend.load_weights(self.saved.weights)
        return backend


def _warn_of_notes(task: Task, examples: Sequence[Any], encoded: Sequence[Encoded]) -> None:
    for note in task.notes(examples, encoded):
        message = str(replace(note, lines=()))
        warn(f"{message}: {len(note.lines):,}." if note.lines else message)
