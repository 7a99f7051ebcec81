"""A recipe's run: read, split, build, the pipeline, and the export."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from trainers.backends.placement import Placement, check_devices
from trainers.backends.protocol import InferenceBackend
from trainers.config.data import DataConfig, RecipeConfig
from trainers.config.reading import skipped_for_new_files
from trainers.config.settings import flag
from trainers.config.training import ComputeOptions
from trainers.data.examples import Dataset
from trainers.data.loading import load_splits, with_unlabelled
from trainers.data.provenance import NEEDS_PEOPLES_LABELS
from trainers.data.splits import Splits
from trainers.engine.held_out import HeldOut, ModelSpec
from trainers.engine.loop import Callback
from trainers.engine.model import Model
from trainers.engine.pipeline import Context, Experiment, run_pipeline, score
from trainers.engine.training import Monitor
from trainers.export.exporter import Request, Source
from trainers.export.formats import check_abstaining, check_formats, with_encoder_for_hf
from trainers.report.review import command_to_repeat
from trainers.report.suspects import write_suspects
from trainers.runs.checkpoints import HeldOutFile
from trainers.runs.examples import load_examples, save_examples
from trainers.runs.folder import RunFolder, identity_of
from trainers.runs.learnt import save_learnt
from trainers.runs.saved_model import SavedModel
from trainers.tasks.featurizers.featurizer import rows_of
from trainers.tasks.headline import headline
from trainers.tasks.registry import Reader
from trainers.tasks.rules.rules import Rules
from trainers.utils.arrays import Arrays
from trainers.utils.console import join_command, on_one_line, on_terminal, say, show, showing_log, warn
from trainers.utils.errors import InputError
from trainers.utils.machine import is_trial_run, launcher
from trainers.utils.sequences import joined
from trainers.workflows.callbacks import ProgressBar
from trainers.workflows.plan import Plan
from trainers.workflows.rescoring import source_as_deployed
from trainers.workflows.rules import deployed_rules
from trainers.workflows.run import JobResult, Result, in_place_of_auto, run
from trainers.workflows.settings import (
    earlier_ids,
    hold_out,
    resolve,
    run_folder,
    saved_settings,
    with_earlier_runs,
    with_earlier_spelling,
)
from trainers.workflows.summary import notes_of_task, summarize

C = TypeVar("C", bound=RecipeConfig)
D = TypeVar("D", bound=DataConfig)

_MODEL_FINGERPRINT = "model of --model or --init-from"
_LONGEST_SAMPLE = 300


def read_splits(
    config: DataConfig,
    reader: Reader,
    without_train: Path | Dataset[Any],
    is_too_small: Callable[[Dataset[Any]], bool] = lambda train: False,
) -> Splits[Any]:
    """Read the files that the settings name. `without_train` stands in for --train. Nothing is held out yet."""
    splits = load_splits(config, reader.read, without_train, is_too_small, earlier_ids(config))
    # The unlabelled file's layout is its own.
    options = reader.options(encoding=config.encoding, skipped_rules=skipped_for_new_files(config.skipped_rules))
    return with_unlabelled(splits, config.unlabelled, reader.stream, options)


def run_recipe(
    name: str, config: D, read: Callable[[D], Splits[Any]], build: Callable[[D, Splits[Any]], Plan[D]]
) -> Result:
    """Run a recipe that trains on the user's data."""

    def read_and_hold_out(config: D) -> Splits[Any]:
        return hold_out(with_earlier_spelling(read(config), config), config)

    return run_resolved(name, with_earlier_runs(resolve(config, name)), read_and_hold_out, build)


def run_resolved(
    name: str,
    config: C,
    read: Callable[[C], Splits[Any]],
    build: Callable[[C, Splits[Any]], Plan[C]],
    show_samples: Callable[[Experiment, Model], None] | None = None,
) -> Result:
    """Run a recipe whose settings are resolved, and whose `read` has held out what it scores on.

    On a terminal it prints no lines of loss, and ends with the command to type next, unless it shows samples.
    """
    started, folder = time.monotonic(), run_folder(config)
    folder.check_free(config)  # before the data is read, which takes long
    for model_folder in config.model_folders():
        folder.check_outside(model_folder)
    if config.dry_run:
        check_devices(config.device_settings())
    with showing_log():
        splits = read(config)
        (show if config.dry_run else say)(summarize(splits))
        job = RecipeJob(name, lambda config: build(config, splits), config, started, show_samples)
        result = run(job, brief=show_samples is None)
    if show_samples is None and on_terminal() and result.metrics:
        say(f"next: {_next_command(job, folder.at_home())}")
    return result


class RecipeJob:
    """An experiment, as `run` needs it."""

    def __init__(
        self,
        name: str,
        build: Callable[[Any], Plan[Any]],
        config: RecipeConfig,
        started: float,
        show_samples: Callable[[Experiment, Model], None] | None,
    ) -> None:
        """`started` is when the run began, on the monotonic clock."""
        plan = build(config)
        self._timer = plan.timer(config, started)
        self._plan = self._timer.within_limit(plan, build)
        self.recipe, self.experiment = name, self._plan.experiment
        self.config: RecipeConfig = self._plan.config
        task = self.experiment.task
        if self.config.hf_may_lack_head:
            self.config = replace(self.config, export=with_encoder_for_hf(self.config.export, self.experiment.spec))
        self.command: str | None = command_to_repeat(name, self.config)
        self.file_names, self.has_dev = task.featurizer.file_names, "dev" in self.experiment.samples
        self._show_samples = show_samples
        self._deadline: list[Callback] = []
        self._on_folds: HeldOut | None = None

    def placement(self) -> Placement:
        return self.experiment.learner.placement

    def check(self, rules: Rules | None) -> None:
        config, splits, (task, architecture) = self.config, self.experiment.splits, self.experiment.spec
        check_formats(config.formats(), self.experiment.spec, dry_run=config.dry_run)
        for note in notes_of_task(splits, task, self.experiment.samples, rules):
            (show if config.dry_run else say)(note)
        if not rows_of(self.experiment.samples["train"].encoded):
            raise InputError(f"{splits.train.name} has no text that the tokenizer can read.")
        self._plan.check_labels()
        if config.formats() and config.wanted_precision():
            check_abstaining(config.formats(), config)
            if not splits.holds_out:
                raise InputError(
                    "A target precision needs examples that the model does not learn from, and there are none. "
                    "Give such a --dev, or --target-precision 0."
                )
            if splits.scores_model_labels:
                raise InputError(f"{NEEDS_PEOPLES_LABELS} Give those as --dev, or give --target-precision 0.")
        if config.formats() and architecture.encoder.torch_only and not saved_settings(config):
            from trainers.onnx.encoders.hugging_face import try_export  # onnxruntime is slow to import

            try_export(architecture)
        if is_trial_run():  # what a job on ModelArts would find out only once it is paid for
            self._check_resumable()
        elif launcher() or not (config.resume and run_folder(config).is_finished()):  # workers are timed together
            self._estimate_time()

    def open_backend(self, options: ComputeOptions) -> tuple[InferenceBackend, dict[str, str]]:
        learner = self.experiment.learner
        backend, fingerprint = learner.with_options(options).open_backend(self.experiment.task)
        # The folds compute as the model itself does.
        self.experiment = replace(self.experiment, learner=learner.with_options(backend.options))
        return backend, self.experiment.fingerprints() | {_MODEL_FINGERPRINT: fingerprint}

    def save_model(self, path: Path, weights: Arrays) -> None:
        SavedModel(*self.experiment.spec, weights).save(path)

    def train(self, backend: InferenceBackend, folder: RunFolder, monitor: Monitor) -> JobResult:
        monitor = replace(monitor, callbacks=[*self._deadline, *monitor.callbacks])
        trained = run_pipeline(self.experiment, replace(self._context(backend, folder), monitor=monitor))
        self._on_folds, training = trained.on_folds, trained.training
        examples, calibration = (
            len(self.experiment.splits.train.examples),
            trained.model.architecture.head.calibration(),
        )
        summary = {"examples": examples, **training.summary, **calibration}
        save = SavedModel(*trained.spec, training.weights).save
        return JobResult(summary, lambda: score(trained), save, self.experiment.review)

    def reopen(self, backend: InferenceBackend, folder: RunFolder) -> None:
        context = self._context(backend, folder)
        if self.experiment.splits.folds:
            _, self._on_folds = self.experiment.validation(self.experiment, context)

    def show_samples(self, backend: InferenceBackend) -> None:
        if self._show_samples:
            self._show_samples(self.experiment, Model(*self.experiment.spec, backend))

    def export(self, backend: InferenceBackend, folder: RunFolder) -> None:
        from trainers.export.folder import write_export  # onnxruntime is slow to import
        from trainers.workflows.export import naming_export_command
        from trainers.workflows.student import compare_with_teacher

        config, experiment, model = self.config, self.experiment, SavedModel.load(folder.best)
        spec = ModelSpec(model.task, model.architecture)  # as calibrated
        if not folder.examples.exists():
            save_examples(folder.examples, experiment.kept_examples(spec, self._on_folds))
        if folder.holds_suspects() and not folder.suspects.exists():
            suspects = self._on_folds.suspects(spec) if self._on_folds else ()
            write_suspects(folder, experiment.splits.train.name, suspects)
        if not (formats := config.formats()):
            return
        examples, target = load_examples(folder.examples, model.task), config.wanted_precision()
        rows = joined([rows_of(sample.encoded) for sample in experiment.samples.values()])
        if not experiment.splits.has_labels:  # the names alone are too short to check a graph on
            rows = joined([rows, rows_of(model.task.encode(examples.references))])
        source = Source(model, examples, lambda: Model(*spec, backend), rows)
        source = source_as_deployed(source, config.costs(), deployed_rules(folder), folder)
        with naming_export_command(folder, formats, config):
            write_export(folder.export, source, Request(formats, config, "complete", target))
        compare_with_teacher(experiment, folder)
        if target and "test" in experiment.samples:
            _show_abstention(experiment, folder)

    def _estimate_time(self) -> None:
        estimate, elapsed = self._timer.estimate(self._plan)
        (show if self.config.dry_run else say)(estimate.describe(elapsed))
        self._deadline = self._timer.callbacks(self._plan, estimate)

    def _context(self, backend: InferenceBackend, folder: RunFolder) -> Context:
        workers, splits = backend.workers, self.experiment.splits
        is_main = workers.is_main_process
        # A run that splits by row has none of its earlier models in `learnt`.
        if is_main and not folder.learnt.exists() and not splits.by_row:
            save_learnt(folder.learnt, splits.learnt)
        workers.barrier()  # the main process has cleared what an earlier run left
        store = HeldOutFile(folder.held_out, folder.publish if is_main else None)
        workers.barrier()
        return Context(store, workers, backend=backend, fold_callbacks=lambda: [ProgressBar()] if is_main else [])

    def _check_resumable(self) -> None:
        folder, fingerprints = run_folder(self.config), self.experiment.fingerprints() | self._weights_fingerprint()
        if (then := folder.kept_identity()) is None:
            return
        # As in the job, what auto chose at the start holds.
        options = self.config.compute_options().resolved(**then["settings"])
        config = replace(self.config, **in_place_of_auto(self.config, options))
        folder.check_same(then, identity_of(self.recipe, config, fingerprints))

    def _weights_fingerprint(self) -> dict[str, str]:
        """Refuse weights that do not load or fit. Where only torch reads them and is absent, nothing is checked."""
        try:
            return {_MODEL_FINGERPRINT: self.experiment.learner.first_weights(self.experiment.task)[1]}
        except (InputError, ModuleNotFoundError) as error:
            cause = error.__cause__ or error
            if not isinstance(cause, ModuleNotFoundError) or cause.name != "torch":
                raise
        warn("Only torch reads the weights of this --model, and it is not installed here. So they are not checked.")
        return {}


def _show_abstention(experiment: Experiment, folder: RunFolder) -> None:
    from trainers.inference.exported import ExportedModel

    splits, model = experiment.splits, ExportedModel.open(folder.export)
    scores = model.scores(splits.by_name["test"], experiment.samples["test"].encoded, splits.learnt)
    show(f"test, abstaining: {headline(scores['abstention'])}")


def _next_command(job: RecipeJob, folder: RunFolder) -> str:
    """Return a command that tries the model on the first input that is whole, and short enough to read."""
    if not job.config.formats():
        return join_command(["python", "-m", "recipes", "export", str(folder.path)])
    words, splits = ["python", "-m", "recipes", "predict", str(folder.path)], job.experiment.splits
    for example in islice(splits.by_name.get("dev", splits.typical_inputs).examples, 100):
        inputs = example.named_inputs()
        given = job.experiment.task.featurizer.as_flags(inputs)
        command = join_command([*words, *(word for name, text in given.items() for word in (flag(name), text))])
        is_plain = command == on_one_line(command) and not any(text.startswith("-") for text in given.values())
        if is_plain and all(inputs.values()) and sum(map(len, given.values())) <= _LONGEST_SAMPLE:
            return command
    return join_command([*words, "--input", "FILE"])
