"""A run from end to end: check, train, score, export."""

import dataclasses
import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from optim.groups import describe_groups, group_parameters
from optim.schedules import Schedule
from trainers.arrays import Arrays
from trainers.backends.choice import open_backend, place
from trainers.backends.protocol import Arithmetic, Backend
from trainers.batching import Batches
from trainers.callbacks.monitors import LossMonitor, ProgressBar, TimeMonitor
from trainers.callbacks.saving import History, SaveBest, SaveCheckpoints
from trainers.callbacks.stopping import EarlyStopping, StopOnSignal
from trainers.config import DataConfig, EncoderConfig, RunConfig
from trainers.console import say, show
from trainers.errors import InputError, RunError
from trainers.experiment import Experiment, Result
from trainers.finishing import finish, score
from trainers.loop import Callback, Trainer
from trainers.runs import files
from trainers.runs.folder import RunFolder
from trainers.runs.manifest import read_json
from trainers.runs.saved_model import SavedModel
from trainers.summary import summarize

_MOST_STEPS_AHEAD = 10


def train(experiment: Experiment) -> Result:
    config = experiment.config
    assert config.output_dir is not None  # located() sets it
    folder = RunFolder(config.output_dir)
    placement = place(config, experiment.architecture)
    (show if config.dry_run else say)(summarize(experiment.splits, experiment.task, experiment.encoded))
    if not experiment.rows("train"):
        raise InputError(f"{experiment.splits.train.name} has no text that the tokenizer can read.")
    if config.dry_run:
        return Result.of(config, {})

    folder.check_free(config)
    backend = open_backend(placement, experiment.architecture, _arithmetic(config, folder))
    fingerprints = {
        **experiment.splits.fingerprints(),
        "model of --model or --init-from": _load_start(experiment, backend),
    }
    config = dataclasses.replace(config, backend=placement.backend, device=backend.device)  # type: ignore[arg-type]
    if isinstance(config, EncoderConfig):
        config = dataclasses.replace(config, **vars(backend.arithmetic))

    workers = backend.workers
    workers.wait()  # every worker has looked at the folder before the first one writes to it
    try:
        with folder.claim(experiment.recipe, config, fingerprints) if workers.leads else nullcontext():
            if workers.add_up(workers.leads and folder.is_finished()):
                say(f"The run in {folder.path} has finished. Only what is missing is written.")
            else:
                _train_and_score(experiment, backend, folder)
            if not workers.leads:
                return Result.of(config, {})
            finish(experiment, backend, folder)
            return Result.of(config, read_json(folder.metrics))
    except OSError as error:
        raise RunError(
            f"Could not write the run in {folder.path}: {error}. What was saved before is whole. "
            "Make room or mend the disk, then run again with --resume."
        ) from error


def _arithmetic(config: RunConfig, folder: RunFolder) -> Arithmetic:
    if not isinstance(config, EncoderConfig):
        return Arithmetic()
    asked = Arithmetic(config.precision, config.kernels, config.gradient_checkpointing)
    # What auto chose at the start holds for the whole run, on whatever hardware it resumes.
    return asked.settled(**folder.saved_settings()) if config.resume else asked


def _load_start(experiment: Experiment, backend: Backend) -> str:
    weights, fingerprint = experiment.start.weights(experiment.task, experiment.architecture, experiment.config.seed)
    backend.load_weights(weights)
    return fingerprint


def _train_and_score(experiment: Experiment, backend: Backend, folder: RunFolder) -> None:
    def save_best(weights: Arrays) -> None:
        SavedModel(experiment.task, experiment.architecture, weights).save(folder.best)

    trainer = _build_trainer(experiment, backend, folder, save_best)
    if experiment.config.resume:
        _resume(trainer, folder)
    if backend.workers.leads and not trainer.finished:
        for stale in (folder.metrics, folder.export, folder.plot, folder.examples):
            files.remove(stale)
    progress = trainer.fit()

    facts = {"examples": len(experiment.splits.train.examples), "steps": progress.step}
    facts |= {"epochs": trainer.batches.epoch(progress.step), "best_step": progress.best_step or progress.step}
    speed_and_loss = {"samples_per_second": progress.samples_per_second, "loss": progress.losses()[-1]["loss"]}
    metrics: dict[str, Any] = {"train": {**facts, **speed_and_loss}}
    metrics |= {name: score(experiment, backend, name) for name in experiment.encoded if name != "train"}
    if backend.workers.leads:
        save_best(backend.weights())
        files.replace_file(folder.metrics, files.json_file(metrics))  # last: it marks the run as finished


def _build_trainer(
    experiment: Experiment, backend: Backend, folder: RunFolder, save_best: Callable[[Arrays], None]
) -> Trainer:
    config, task = experiment.config, experiment.task
    groups = group_parameters(backend.trainable_shapes(), config.rates(), config.weight_decay)
    backend.prepare(config.optimizer_settings(), groups)
    batches = Batches(
        experiment.rows("train"),
        task.collate,
        batch_size=config.batch_size,
        accumulation=config.gradient_accumulation_steps,
        seed=config.seed,
    )
    steps = config.max_steps or (config.epochs or 1) * batches.steps_per_epoch
    crew = f", {backend.workers.count} workers" if backend.workers.count > 1 else ""
    where = f"{backend.name} on {backend.device} in {backend.arithmetic.precision}"
    say(f"{steps:,} steps of {config.optimizer} with {where}{crew}")
    say(describe_groups(groups))

    checkpoints = SaveCheckpoints(folder.checkpoints, config.save_steps, config.keep_checkpoints)
    # The loss monitor is first, so that nothing is written of a step that went wrong.
    callbacks: list[Callback] = [LossMonitor(config.log_steps), TimeMonitor(config.log_steps)]
    if isinstance(config, DataConfig) and config.patience:
        callbacks.append(EarlyStopping(config.patience))
    if backend.workers.leads:
        callbacks += [ProgressBar(), History(folder.history), SaveBest(save_best)]
    callbacks += [checkpoints, StopOnSignal(checkpoints.save)]

    pause_every = math.gcd(_MOST_STEPS_AHEAD, config.save_steps) if backend.runs_ahead else 1
    evaluate = partial(score, experiment, backend, "dev") if "dev" in experiment.encoded else None
    schedule = Schedule(config.schedule, steps, config.warmup_proportion)
    return Trainer(backend, batches, groups, schedule, config.seed, evaluate, task.metric, callbacks, pause_every)


def _resume(trainer: Trainer, folder: RunFolder) -> None:
    backend, workers = trainer.backend, trainer.backend.workers
    step = round(workers.add_up(folder.checkpoints.newest_sound() if workers.leads else 0))
    if not step and folder.metrics.exists():
        raise InputError(
            f"The run in {folder.path} finished, but has lost files and has no checkpoint to redo them from. "
            "Restore them, or start afresh with --overwrite."
        )
    if not step:
        say(f"{folder.path} has no checkpoint yet, so the run starts from its first step.")
        return
    if not folder.checkpoints.path(step).is_dir():
        raise InputError(f"Worker {workers.rank} cannot see {folder.checkpoints.path(step)}. Use a shared folder.")
    checkpoint = folder.checkpoints.load(step)
    backend.load_weights(checkpoint.weights)
    backend.load_optimizer_state(checkpoint.optimizer_state, step)
    trainer.progress, trainer.best_weights = checkpoint.progress, checkpoint.best_weights
    say(f"Resuming after step {step}, from {folder.checkpoints.path(step)}.")
