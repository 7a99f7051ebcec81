"""A model that is trained and used in memory, without a run's folder, as the estimators need it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trainers.backends.placement import Placement
from trainers.config.run import GateConfig
from trainers.engine.model import Model
from trainers.engine.pipeline import run_pipeline
from trainers.export.exporter import Request, Source
from trainers.export.formats import check_formats
from trainers.runs.examples import Examples
from trainers.runs.manifest import MANIFEST, holds_manifest, read_json
from trainers.runs.saved_model import SavedModel
from trainers.storage.files import check_utf8, sole_writer
from trainers.tasks.costs import with_costs
from trainers.tasks.featurizers.featurizer import Encoded
from trainers.tasks.prediction import predict
from trainers.tasks.targets.target import Answer
from trainers.tasks.task import Task
from trainers.utils.console import warn
from trainers.utils.errors import InputError
from trainers.workflows.plan import Plan


@dataclass
class TrainedModel:
    saved: SavedModel
    examples: Examples
    placement: Placement
    _open_model: Model | None = field(default=None, compare=False, repr=False)

    @classmethod
    def fit(cls, plan: Plan[Any]) -> "TrainedModel":
        """Run the pipeline. The result keeps no backend, and so none of the optimizer's state."""
        experiment = plan.experiment
        plan.check_labels()
        _warn_of_notes(experiment.task, *experiment.samples["train"])
        trained = run_pipeline(experiment)
        spec = trained.spec._replace(task=with_costs(trained.spec.task, plan.config.costs()))
        saved = SavedModel(*spec, trained.training.weights)
        return cls(saved, experiment.kept_examples(spec, trained.on_folds), experiment.learner.placement)

    def answers(self, examples: Sequence[Any]) -> list[Answer]:
        task = self.saved.task
        self._open_model = self._open_model or Model.open(self.saved, self.placement.backend, self.placement.device)
        encoded = task.encode(examples)
        _warn_of_notes(task, examples, encoded)
        return predict(task, encoded, self._open_model.outputs)

    def export(self, path: Path, formats: Sequence[str], gate: GateConfig, target_precision: float | None) -> Path:
        """Write the export. It replaces an export that is there, and nothing else."""
        from trainers.export.folder import write_export  # onnxruntime is slow to import

        check_utf8(path)
        is_export = holds_manifest(path) and "variants" in read_json(path / MANIFEST)
        if not is_export and path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InputError(f"{path} is neither an empty folder nor an export. Give another.")
        check_formats(formats, self.saved)
        path.parent.mkdir(parents=True, exist_ok=True)
        source = Source(self.saved, self.examples, lambda: Model.open(self.saved, self.placement.backend))
        with sole_writer(path):
            write_export(path, source, Request(formats, gate, "replace", target_precision))
        return path

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the open model, since a backend cannot be pickled."""
        return {**vars(self), "_open_model": None}


def _warn_of_notes(task: Task, examples: Sequence[Any], encoded: Sequence[Encoded]) -> None:
    for note in task.notes(examples, encoded):
        message = str(replace(note, lines=()))
        warn(f"{message}: {len(note.lines):,}." if note.lines else message)
