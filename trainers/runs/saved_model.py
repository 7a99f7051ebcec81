"""A trained model in a run's `best/`: enough to rebuild it without the data or the hub."""

from dataclasses import dataclass
from pathlib import Path

from safetensors.numpy import load_file

from trainers.arrays import Arrays
from trainers.models import architectures
from trainers.models.architectures import Architecture
from trainers.runs import files
from trainers.runs.manifest import seal, unseal, write_arrays
from trainers.tasks.saving import load_task, save_task
from trainers.tasks.task import Task


@dataclass(frozen=True)
class SavedModel:
    task: Task
    architecture: Architecture
    weights: Arrays

    def save(self, path: Path) -> None:
        with files.replacing_folder(path) as folder:
            write_arrays(folder / "model.safetensors", self.weights)
            seal(folder, {**save_task(self.task, folder), "architecture": architectures.to_json(self.architecture)})

    @classmethod
    def load(cls, path: Path) -> "SavedModel":
        manifest = unseal(path)
        architecture = architectures.from_json(manifest["architecture"])
        return cls(load_task(manifest, path), architecture, load_file(path / "model.safetensors"))
