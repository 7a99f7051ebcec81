"""A run from start to end, for a recipe or a model of the user's own: check, take the folder, train, export, report."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from trainers.backends.placement import check_devices, check_joined
from trainers.backends.protocol import Backend, ComputeOptions, Workers
from trainers.config.run import RunConfig
from trainers.engine.fit import Trainable, fit
from trainers.engine.loop import Callback, Diverged
from trainers.export.names import check_run_names
from trainers.report.page import write_report
from trainers.report.plots import plot_losses
from trainers.report.review import review
from trainers.runs import saved_folder
from trainers.runs.checkpoints import Checkpoint
from trainers.runs.folder import RunFolder
from trainers.runs.manifest import holds_manifest, read_json
from trainers.runs.saved_model import load_weights
from trainers.storage import files
from trainers.tasks.cautions import cautions
from trainers.tasks.scoring import headline
from trainers.utils.console import on_terminal, say, show, warn
from trainers.utils.errors import InputError, RecipeError
from trainers.utils.extras import require
from trainers.utils.launch import is_trial_run
from trainers.workflows.callbacks.monitors import LossMonitor, ProgressBar, Summary, TimeMonitor
from trainers.workflows.callbacks.saving import History, RemoveResults, SaveBest, SaveCheckpoints, TensorBoard
from trainers.workflows.callbacks.signals import StopOnSignal
from trainers.workflows.folders import run_folder
from trainers.workflows.result import Result

Export = Callable[[Any, Any, RunFolder], None]  # gets the prepared experiment, and a backend with the best weights


def run(
    experiment: Trainable,
    *,
    check: Callable[[], None],
    has_tokenizer: bool = False,
    prepare: Callable[[Backend, RunFolder], Trainable] | None = None,
    export: Export,
    show_samples: Callable[[Backend], None] | None = None,
    command: str | None = None,
    brief: bool = True,
) -> Result:
    """`check` is all that a dry run does. `prepare` does any training that comes first. `command` repeats the run.

    On a terminal, a `brief` run shows its progress bar without the parameter groups and the lines of loss.
    """
    config, folder = experiment.config, run_folder(experiment.config)
    if "tensorboard" in config.log_to and not is_trial_run():
        require("--log-to tensorboard", "tensorboard")
    placement = experiment.placement()
    folder.at_home().check_free(config)
    check_run_names(folder.at_home(), config, has_tokenizer=has_tokenizer)
    if config.dry_run:
        check_devices(placement)
    check()
    if config.dry_run:
        return Result.of(config, {})

    backend, fingerprints = experiment.open_backend(_compute_options(experiment, folder))
    check_joined(backend)
    chosen: dict[str, Any] = {"backend": placement.backend, "device": backend.device}
    config = replace(config, **chosen, **in_place_of_auto(config, backend.options))
    workers, folder = backend.workers, folder.for_run(config)
    workers.barrier()  # every worker has looked at the folder before the main process writes to it
    with ExitStack() as held:
        with folder.keeping_earlier_run(), folder.writing(config):
            if workers.is_main_process:
                held.enter_context(folder.claim(experiment.recipe, config, fingerprints))
            try:
                experiment = prepare(backend, folder) if prepare else experiment
                if workers.all_reduce_number(workers.is_main_process and folder.is_finished()):
                    say(f"The run in {folder} has finished. Only what is missing is written.")
                else:
                    _train_and_score(experiment, backend, folder, command, brief)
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
                if show_samples:
                    show_samples(backend)
                _finish(folder, partial(export, experiment, backend, folder))
            except RecipeError:
                folder.publish()  # an export that fails must not cost the trained weights
                raise
        with folder.writing(config):
            folder = folder.put_in_place()
        _show_places(folder, config)
        return Result.of(config, read_json(folder.metrics))


def in_place_of_auto(config: RunConfig, options: ComputeOptions) -> dict[str, Any]:
    return {name: value for name, value in asdict(options).items() if getattr(config, name, None) == "auto"}


def _compute_options(experiment: Trainable, folder: RunFolder) -> ComputeOptions:
    if not experiment.config.resume:
        return experiment.compute_options()
    with folder.writing(experiment.config):
        folder.restore()
    # What auto chose at the start holds for the whole run, on whatever hardware it resumes.
    return experiment.compute_options().resolved(**folder.saved_settings())


def _finish(folder: RunFolder, export: Callable[[], None]) -> None:
    if not folder.plot.exists():
        plot_losses(folder.plot, {"loss": folder.read_history()})
    metrics = read_json(folder.metrics)
    for split, scores in metrics.items():
        if split != "train" and not (split == "dev" and scores == metrics.get("cv")):
            show(f"{split}: {headline(scores)}")
            for caution in cautions(scores):
                warn(f"{split}: {caution}")
    try:
        export()
    finally:  # a variant that fails its gate is a reason to look at the report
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


def _train_and_score(
    experiment: Trainable, backend: Backend, folder: RunFolder, command: str | None, brief: bool
) -> None:
    """`fit` with what prints and saves, and then the scores."""
    checkpoint = _newest_checkpoint(backend.workers, folder) if experiment.config.resume else None
    brief = brief and on_terminal() and experiment.config.log_steps == RunConfig.log_steps  # who sets it wants lines
    callbacks = _callbacks(experiment, backend.workers, folder, brief)
    fitted = fit(experiment, backend, callbacks, checkpoint, logging.DEBUG if brief else logging.INFO)
    if not backend.workers.is_main_process:
        return
    experiment, calibration = experiment.calibrated(backend)
    evaluations = experiment.evaluations(backend, fitted.progress)
    if not folder.review.exists():  # an export that was made of the unfinished run is not calibrated
        saved_folder.remove(folder.export)
    experiment.save_model(folder.best, fitted.weights)
    files.replace_file(folder.review, files.json_lines([review(evaluations, command, "dev" in experiment.sizes())]))
    # Last, since it marks the run as finished.
    scores = {split: evaluation.scores for split, evaluation in evaluations.items()}
    files.replace_file(folder.metrics, files.json_file({"train": fitted.summary | calibration, **scores}))


def _callbacks(experiment: Trainable, workers: Workers, folder: RunFolder, brief: bool) -> list[Callback]:
    config = experiment.config
    callbacks: list[Callback] = [Summary()] if brief else [LossMonitor(config.log_steps), TimeMonitor(config.log_steps)]
    if workers.is_main_process:
        save_best = SaveBest(partial(experiment.save_model, folder.best))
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
        say(f"{folder.path} has no checkpoint yet, so the run starts from its first step.")
        return None
    if not folder.checkpoints.path(step).is_dir():
        raise InputError(f"Worker {workers.rank} cannot see {folder.checkpoints.path(step)}. Use a shared folder.")
    say(f"Resuming after step {step}, from {folder.checkpoints.path(step)}.")
    return folder.checkpoints.load(step)
