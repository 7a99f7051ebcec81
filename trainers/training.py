"""The loop as a run needs it: put together from the settings, resumed, and scored at its end."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from optim.groups import describe_groups
from optim.schedules import Schedule
from trainers.arrays import Arrays
from trainers.backends.protocol import Backend
from trainers.batching import Batches
from trainers.callbacks.monitors import LossMonitor, ProgressBar, TimeMonitor
from trainers.callbacks.saving import History, SaveBest, SaveCheckpoints
from trainers.callbacks.stopping import EarlyStopping, StopOnSignal
from trainers.callbacks.tensorboard import TensorBoard
from trainers.config import DataConfig, EncoderConfig
from trainers.console import say
from trainers.errors import InputError
from trainers.evaluation import calibrated, dev_scores, final_outcomes
from trainers.experiment import Experiment
from trainers.loop import Callback, Trainer
from trainers.models.architectures import Dense, TextClassifier
from trainers.report.review import review
from trainers.runs import files
from trainers.runs.folder import RunFolder
from trainers.runs.saved_model import SavedModel
from trainers.tasks.scoring import all_scores
from trainers.techniques.averaging import averaged, averages_in_place
from trainers.techniques.layers import parameter_groups
from trainers.techniques.targets import with_targets

_MOST_STEPS_AHEAD = 10


def train_and_score(
    experiment: Experiment, backend: Backend, folder: RunFolder, after_checkpoint: Callable[[int], None] | None = None
) -> None:
    """`after_checkpoint` gets the step of each checkpoint once it is whole, on the worker that wrote it."""

    def save_best(weights: Arrays) -> None:
        SavedModel(experiment.task, experiment.architecture, weights).save(folder.best)

    trainer = _build_trainer(experiment, backend, folder, save_best, after_checkpoint)
    if experiment.config.resume:
        _resume(trainer, folder)
    if backend.workers.leads and not trainer.finished:
        for stale in (folder.metrics, folder.export, folder.plot, folder.examples, folder.report):
            files.remove(stale)
    progress = trainer.fit()

    if backend.workers.leads:
        facts = {"examples": len(experiment.splits.train.examples), "steps": progress.step}
        facts |= {"epochs": trainer.batches.epoch(progress.step), "best_step": progress.best_step or progress.step}
        speed_and_loss = {"samples_per_second": progress.samples_per_second, "loss": progress.losses()[-1]["loss"]}
        _score_and_save(experiment, backend, folder, {**facts, **speed_and_loss})


def _score_and_save(experiment: Experiment, backend: Backend, folder: RunFolder, training: dict[str, Any]) -> None:
    architecture = calibrated(experiment, backend)
    if isinstance(architecture, Dense | TextClassifier):
        training = {**training, "temperature": architecture.temperature}
    outcomes = final_outcomes(experiment, architecture, backend)
    scores = {name: all_scores(experiment.task, each) for name, each in outcomes.items()}
    SavedModel(experiment.task, architecture, backend.weights()).save(folder.best)
    files.replace_file(folder.review, files.json_lines([review(experiment, outcomes)]))
    # Last, since it marks the run as finished.
    files.replace_file(folder.metrics, files.json_file({"train": training, **scores}))


def _build_trainer(
    experiment: Experiment,
    backend: Backend,
    folder: RunFolder,
    save_best: Callable[[Arrays], None],
    after_checkpoint: Callable[[int], None] | None,
) -> Trainer:
    config, task = experiment.config, experiment.task
    groups = parameter_groups(config, backend.trainable_shapes())
    backend.prepare(config.optimizer_settings(), groups)
    rows, collate = experiment.rows("train"), task.collate
    if isinstance(config, DataConfig) and (config.label_smoothing or config.class_weights != "none"):
        collate = with_targets(collate, config, rows, experiment.architecture.classes)
    batches = Batches(
        rows,
        collate,
        batch_size=config.batch_size,
        accumulation=config.gradient_accumulation_steps,
        seed=config.seed,
    )
    steps = config.max_steps or (config.epochs or 1) * batches.steps_per_epoch
    crew = f", {backend.workers.count} workers" if backend.workers.count > 1 else ""
    where = f"{backend.name} on {backend.device} in {backend.arithmetic.precision}"
    say(f"{steps:,} steps of {config.optimizer} with {where}{crew}")
    say(describe_groups(groups))

    checkpoints = SaveCheckpoints(folder.checkpoints, config.save_steps, config.keep_checkpoints, after_checkpoint)
    # The loss monitor is first, so that nothing is written of a step that went wrong.
    callbacks: list[Callback] = [LossMonitor(config.log_steps), TimeMonitor(config.log_steps)]
    if isinstance(config, DataConfig) and config.patience:
        callbacks.append(EarlyStopping(config.patience))
    if isinstance(config, EncoderConfig) and config.fgm:
        from trainers.backends.torch.adversarial import FastGradientMethod

        callbacks.append(FastGradientMethod(config.fgm))
    if backend.workers.leads:
        callbacks += [ProgressBar(), History(folder.history), SaveBest(save_best)]
        callbacks += [TensorBoard(folder.tensorboard)] if "tensorboard" in config.log_to else []
    callbacks += [checkpoints, StopOnSignal(checkpoints.save)]

    pause_every = math.gcd(_MOST_STEPS_AHEAD, config.save_steps) if backend.runs_ahead else 1
    evaluate = partial(dev_scores, experiment, backend) if "dev" in experiment.encoded else None
    schedule = Schedule(config.schedule, steps, config.warmup_proportion)
    trainer = Trainer(backend, batches, groups, schedule, config.seed, evaluate, task.metric, callbacks, pause_every)
    if config.optimizer_settings().average_decay:
        trainer.scored_weights = partial(averages_in_place, backend)
    return trainer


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
    if trainer.progress.best_step == step:
        trainer.best_weights = averaged(checkpoint.weights, checkpoint.optimizer_state)
    say(f"Resuming after step {step}, from {folder.checkpoints.path(step)}.")
