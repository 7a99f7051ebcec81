"""A trained model in a run's `best/`: enough to rebuild it without the data or the hub."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file

from trainers.models.architecture import Architecture
from trainers.runs import saved_folder
from trainers.runs.manifest import verify_checksums, write_arrays, write_checksums
from trainers.tasks.registry import load_task, save_task
from trainers.tasks.task import Task
from trainers.utils.arrays import Arrays

WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class SavedModel:
    task: Task
    architecture: Architecture
    weights: Arrays

    def save(self, path: Path) -> None:
        architecture = self.architecture.to_json()
        save_weights(path, self.weights, lambda folder: {**save_task(self.task, folder), "architecture": architecture})

    @classmethod
    def load(cls, path: Path) -> "SavedModel":
        manifest = verify_checksums(path)
        return cls(load_task(manifest, path), Architecture.from_json(manifest["architecture"]), load_weights(path))


def save_weights(path: Path, weights: Arrays, describe: Callable[[Path], dict[str, Any]]) -> None:
    """Save the weights with a manifest. `describe` returns the manifest's entries, and may write more files."""
    with saved_folder.replacing(path) as folder:
        write_arrays(folder / WEIGHTS, weights)
        write_checksums(folder, describe(folder))


def load_weights(path: Path) -> Arrays:
    return load_file(path / WEIGHTS)
