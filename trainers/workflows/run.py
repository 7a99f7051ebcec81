"""A run from start to end, for a recipe or a custom model: check, take the folder, train, export, report."""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from easydict import EasyDict

from trainers.backends.placement import Placement, check_joined
from trainers.backends.protocol import InferenceBackend, Workers
from trainers.config.run import RunConfig
from trainers.config.training import ComputeOptions
from trainers.engine.evaluation import Evaluation
from trainers.engine.loop import Callback, Diverged
from trainers.engine.training import Monitor
from trainers.export.exporter import check_can_hold
from trainers.export.formats import check_run_names, exporters_of
from trainers.report.cautions import cautions
from trainers.report.charts import plot_losses
from trainers.report.page import write_report
from trainers.report.review import review
from trainers.runs import saved_folder
from trainers.runs.checkpoints import Checkpoint
from trainers.runs.folder import RunFolder
from trainers.runs.manifest import holds_manifest, read_json
from trainers.runs.saved_model import load_weights
from trainers.storage import files
from trainers.tasks.headline import headline
from trainers.tasks.rules.rules import Rules
from trainers.utils.arrays import Arrays
from trainers.utils.console import on_terminal, say, show, warn
from trainers.utils.errors import InputError, RecipeError
from trainers.utils.libraries import require
from trainers.utils.machine import is_trial_run
from trainers.workflows.callbacks import (
    History,
    LossMonitor,
    ProgressBar,
    RemoveResults,
    SaveBest,
    SaveCheckpoints,
    StopOnSignal,
    Summary,
    TensorBoard,
    TimeMonitor,
)
from trainers.workflows.rescoring import keep_outcomes, rescore, score_as_deployed
from trainers.workflows.rules import deployed_rules, rules_of_new_run
from trainers.workflows.settings import run_folder


@dataclass(frozen=True)
class Result:
    """What a run returns."""

    config: EasyDict
    metrics: EasyDict  # empty after a dry run, and on workers other than the first
    output_dir: Path

    @classmethod
    def of(cls, config: RunConfig, metrics: Mapping[str, Any]) -> "Result":
        return cls(EasyDict(config.to_json()), _easy(metrics), Path(config.output_dir or ""))


def _easy(metrics: Mapping[str, Any]) -> EasyDict:
    """Scores by label or column stay plain dicts, since one named "items" would hide a method of an EasyDict."""
    easy = EasyDict()
    for name, value in metrics.items():
        if isinstance(value, Mapping) and name not in ("per_class", "per_type", "importance", "likely_leaks"):
            value = _easy(value)
        # EasyDict's own setters would convert them after all.
        dict.__setitem__(easy, name, value)
        object.__setattr__(easy, name, value)
    return easy


class JobResult(NamedTuple):
    summary: dict[str, Any]  # what metrics.json says of training
    score: Callable[[], dict[str, Evaluation]]  # by their names in metrics.json
    save: Callable[[Path], None]  # writes the finished model
    review: Callable[[], dict[str, Any]] = dict  # more entries for review.json


class Job(Protocol):
    """What `run` needs of a recipe, or of a custom model."""

    recipe: str
    command: str | None  # repeats the run
    file_names: tuple[str, ...]  # what the model saves beside its weights
    has_dev: bool

    @property
    def config(self) -> RunConfig: ...

    def placement(self) -> Placement: ...

    def check(self, rules: Rules | None) -> None:
        """Refuse what can be known to fail. A dry run does only this."""

    def open_backend(self, options: ComputeOptions) -> tuple[InferenceBackend, dict[str, str]]:
        """Return a backend with the first weights, and fingerprints of all that a resume must find unchanged."""

    def save_model(self, path: Path, weights: Arrays) -> None:
        """Save the best weights so far."""

    def train(self, backend: Any, folder: RunFolder, monitor: Monitor) -> JobResult: ...

    def reopen(self, backend: Any, folder: RunFolder) -> None:
        """For a run that has finished, do in place of `train` what `export` needs."""

    def show_samples(self, backend: Any) -> None: ...

    def export(self, backend: Any, folder: RunFolder) -> None:
        """Write what the folder lacks. The backend has the best weights."""


def run(job: Job, brief: bool = True) -> Result:
    """On a terminal, a `brief` run shows its progress bar without the parameter groups and the lines of loss."""
    config, folder = job.config, run_folder(job.config)
    if "tensorboard" in config.log_to and not is_trial_run():
        require("--log-to tensorboard", "tensorboard")
    placement = job.placement()
    folder.at_home().check_free(config)
    check_run_names(folder.at_home(), config, job.file_names)
    rules = rules_of_new_run(config)
    check_can_hold(exporters_of(config.formats()), {}, rules)
    job.check(rules)
    if config.dry_run:
        return Result.of(config, {})

    backend, fingerprints = job.open_backend(_compute_options(config, folder))
    fingerprints["rules file"] = rules.digest if rules else ""
    check_joined(backend)
    chosen: dict[str, Any] = {"backend": placement.backend, "device": backend.device}
    config = replace(config, **chosen, **in_place_of_auto(config, backend.options))
    workers, folder = backend.workers, folder.for_run(config)
    workers.barrier()  # every worker has looked at the folder before the main process writes to it
    with ExitStack() as held:
        with folder.keeping_earlier_run(), folder.writing(config):
            if workers.is_main_process:
                held.enter_context(folder.claim(job.recipe, config, fingerprints))
                if rules:
                    rules.save(folder.path)
            try:
                if workers.all_reduce_number(workers.is_main_process and folder.is_finished()):
                    say(f"The run in {folder} has finished. Only what is missing is written.")
                    job.reopen(backend, folder)
                else:
                    _train_and_score(job, backend, folder, brief)
            except Diverged:
                # It can never finish, and has nothing to keep, so --resume must not take it up.
                if workers.is_main_process and folder.is_replacement and not _holds_weights(folder):
                    folder.at_home().discard_replacement()
                raise
            if not workers.is_main_process:
                return Result.of(config, {})
            try:
                # All that follows comes from best/, so a resume can write what a finished run lacks.
                backend.load_weights(load_weights(folder.best))
                job.show_samples(backend)
                rescore(folder, config.costs(), deployed_rules(folder))
                _finish(folder, partial(job.export, backend, folder))
            except RecipeError:
                folder.publish()  # an export that fails must not cost the trained weights
                raise
        with folder.writing(config):
            folder = folder.put_in_place()
        _show_places(folder, config)
        return Result.of(config, read_json(folder.metrics))


def in_place_of_auto(config: RunConfig, options: ComputeOptions) -> dict[str, Any]:
    """Return what the backend chose for each of the settings that is auto."""
    settings = config.to_json()
    return {name: value for name, value in asdict(options).items() if settings.get(name) == "auto"}


def _compute_options(config: RunConfig, folder: RunFolder) -> ComputeOptions:
    if not config.resume:
        return config.compute_options()
    with folder.writing(config):
        folder.restore()
    # What auto chose at the start holds for the whole run, on whatever hardware it resumes.
    return config.compute_options().resolved(**folder.saved_settings())


def _finish(folder: RunFolder, export: Callable[[], None]) -> None:
    if not folder.plot.exists() and (history := folder.read_history()):
        plot_losses(folder.plot, {"loss": history})
    metrics = read_json(folder.metrics)
    for split, scores in metrics.items():
        if split != "train" and not (split == "dev" and scores == metrics.get("cv")):
            show(f"{split}: {headline(scores)}")
            for caution in cautions(scores):
                warn(f"{split}: {caution}")
    try:
        export()
    finally:  # a variant that fails its gate is a reason to look at the report
        score_as_deployed(folder)
        write_report(folder)


def _holds_weights(folder: RunFolder) -> bool:
    return holds_manifest(folder.best) or bool(folder.checkpoints.steps())


def _show_places(folder: RunFolder, config: RunConfig) -> None:
    if folder.holds_suspects():
        show(f"suspects: {folder.suspects}")
    if folder.report.exists():
        show(f"report: {folder.report}")
    show(f"run: {folder.path}")
    if config.train_url:
        show(f"kept at: {config.train_url}")


def _train_and_score(job: Job, backend: InferenceBackend, folder: RunFolder, brief: bool) -> None:
    config, workers = job.config, backend.workers
    checkpoint = _newest_checkpoint(workers, folder) if config.resume else None
    brief = brief and on_terminal() and config.log_steps == RunConfig.log_steps  # a user who sets it wants the lines
    monitor = Monitor(_callbacks(job, workers, folder, brief), checkpoint, logging.DEBUG if brief else logging.INFO)
    trained = job.train(backend, folder, monitor)
    if not workers.is_main_process:
        return
    evaluations = trained.score()
    if not folder.review.exists():  # an export that was made of the unfinished run is not calibrated
        saved_folder.remove(folder.export)
    folder.history.touch()  # trees take no steps
    trained.save(folder.best)
    files.replace_file(
        folder.review, files.json_lines([review(evaluations, job.command, job.has_dev) | trained.review()])
    )
    keep_outcomes(folder, evaluations)
    # Last, since it marks the run as finished.
    scores = {split: evaluation.scores for split, evaluation in evaluations.items()}
    files.replace_file(folder.metrics, files.json_file({"train": trained.summary, **scores}))


def _callbacks(job: Job, workers: Workers, folder: RunFolder, brief: bool) -> list[Callback]:
    config = job.config
    callbacks: list[Callback] = [Summary()] if brief else [LossMonitor(config.log_steps), TimeMonitor(config.log_steps)]
    if workers.is_main_process:
        save_best = SaveBest(partial(job.save_model, folder.best))
        callbacks += [RemoveResults(folder), ProgressBar(), History(folder.history), save_best]
        callbacks += [TensorBoard(folder.tensorboard)] if "tensorboard" in config.log_to else []
    checkpoints = SaveCheckpoints(folder.checkpoints, config.save_steps, config.keep_checkpoints, folder.publish)
    return [*callbacks, checkpoints, StopOnSignal(checkpoints.save)]


def _newest_checkpoint(workers: Workers, folder: RunFolder) -> Checkpoint | None:
    step = round(workers.all_reduce_number(folder.checkpoints.newest_sound() if workers.is_main_process else 0))
    if not step and folder.metrics.exists():
        raise InputError(
            f"The run in {folder.path} finished, but has lost files and has no checkpoint to redo them from. "
            "Restore them, or start afresh with --overwrite."
        )
    if not step:
        say(f"{folder.path} has no checkpoint yet, so the model starts from its first step.")
        return None
    if not folder.checkpoints.path(step).is_dir():
        raise InputError(f"Worker {workers.rank} cannot see {folder.checkpoints.path(step)}. Use a shared folder.")
    say(f"Resuming after step {step}, from {folder.checkpoints.path(step)}.")
    return folder.checkpoints.load(step)
