"""`Trainer`, which gives a custom model the run that a recipe gets."""

from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from trainers.backends.custom import IGNORED, CustomBackend, CustomModel
from trainers.backends.placement import Placement, check_devices
from trainers.config.run import with_output_dir
from trainers.config.trainer import Config
from trainers.config.training import ComputeOptions
from trainers.engine.custom.collator import Collator
from trainers.engine.custom.evaluator import Evaluator, Score, accuracy
from trainers.engine.custom.experiment import CustomExperiment
from trainers.engine.loop import Callback
from trainers.engine.training import Monitor
from trainers.export.custom import export_custom
from trainers.runs.folder import RunFolder
from trainers.runs.manifest import is_sound
from trainers.runs.saved_model import save_weights
from trainers.tasks.registry import CUSTOM_MODEL
from trainers.tasks.rules.rules import Rules
from trainers.utils.arrays import Arrays
from trainers.utils.console import showing_log
from trainers.utils.errors import InputError
from trainers.workflows.run import JobResult, Result, run


class Trainer:
    """Trains a `torch.nn.Module` or a MindSpore `Cell` that returns logits. docs/library.md has the details."""

    def __init__(
        self,
        model: Any,
        config: Config | Mapping[str, Any] | Namespace | None = None,
        *,
        rates: Mapping[str, float] | None = None,
        loss: Callable[[Any, Any], Any] | None = None,
        collate: Callable[[list[Any]], Any] | None = None,
        score: Score = accuracy,
        crf_mask: str | None = None,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self._model, self._config = CustomModel.of(model, loss), Config.of(config)
        self._evaluator = Evaluator(
            Collator(self._model, collate, 0 if crf_mask else IGNORED), score, crf_mask, self._config.batch_size
        )
        self._rates, self._callbacks = dict(rates or {}), list(callbacks)
        if others := [each for each in self._callbacks if not isinstance(each, Callback)]:
            raise InputError(f"`callbacks` must be instances of trainers.Callback, not {others[0]!r}.")

    def fit(self, train: Sequence[Any], dev: Sequence[Any] | None = None, test: Sequence[Any] | None = None) -> Result:
        """Train the model, and leave it in evaluation mode with the weights that were best on `dev`, or the last."""
        config = with_output_dir(self._config, type(self._model.network).__name__.lower())
        splits = {name: each for name, each in {"train": train, "dev": dev, "test": test}.items() if each is not None}
        experiment = CustomExperiment(self._model, config, splits, self._evaluator, self._rates, self._callbacks)
        with showing_log():
            return run(_CustomJob(experiment))


class _CustomJob:
    recipe = CUSTOM_MODEL
    command: str | None = None
    file_names: tuple[str, ...] = ()

    def __init__(self, experiment: CustomExperiment) -> None:
        self._experiment, self.config, self.has_dev = experiment, experiment.config, "dev" in experiment.splits

    def placement(self) -> Placement:
        return self._experiment.placement()

    def check(self, rules: Rules | None) -> None:
        if self.config.dry_run:
            check_devices(self.config.device_settings())
        self._experiment.check()

    def open_backend(self, options: ComputeOptions) -> tuple[CustomBackend, dict[str, str]]:
        return self._experiment.open_backend(options)

    def save_model(self, path: Path, weights: Arrays) -> None:
        save_weights(path, weights, lambda _: {"task": CUSTOM_MODEL})

    def train(self, backend: CustomBackend, folder: RunFolder, monitor: Monitor) -> JobResult:
        result = self._experiment.fit(backend, monitor)
        summary = {"examples": len(self._experiment.splits["train"]), **result.summary}
        return JobResult(
            summary, partial(self._experiment.score, backend), partial(self.save_model, weights=result.weights)
        )

    def reopen(self, backend: CustomBackend, folder: RunFolder) -> None:
        return

    def show_samples(self, backend: CustomBackend) -> None:
        return

    def export(self, backend: CustomBackend, folder: RunFolder) -> None:
        backend.set_eval_mode()
        if self.config.formats() and not is_sound(folder.export):
            with backend.on_cpu():
                export_custom(folder.export, backend, self._experiment.evaluator, self._experiment.splits["train"])
