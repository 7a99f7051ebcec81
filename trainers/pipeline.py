"""A run from end to end: check, train, score, export."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from trainers.backends.choice import Placement, open_backend, place
from trainers.backends.protocol import Arithmetic, Backend
from trainers.cloud.mirror import run_folder
from trainers.config import EncoderConfig, RunConfig
from trainers.console import say, show
from trainers.errors import InputError, RecipeError, RunError
from trainers.experiment import Experiment, Result
from trainers.export.formats import check_formats
from trainers.finishing import finish
from trainers.launch import cards_present, is_rehearsal, workers_started
from trainers.runs.folder import RunFolder
from trainers.runs.manifest import read_json
from trainers.summary import summarize
from trainers.training import train_and_score


def train(experiment: Experiment) -> Result:
    config = experiment.config
    placement = place(config, experiment.architecture)
    check_formats(config.formats(), experiment.task, dry_run=config.dry_run)
    folder = run_folder(config)
    folder.check_free(config)
    if config.dry_run:
        _check_cards(placement)
    (show if config.dry_run else say)(summarize(experiment.splits, experiment.task, experiment.encoded))
    if not experiment.rows("train"):
        raise InputError(f"{experiment.splits.train.name} has no text that the tokenizer can read.")
    if config.dry_run:
        return Result.of(config, {})

    if config.resume:
        with _writing(folder):
            folder.restore()
    backend = open_backend(placement, experiment.architecture, _arithmetic(config, folder))
    _check_joined(backend)
    fingerprints = {
        **experiment.splits.fingerprints(),
        "model of --model or --init-from": _load_start(experiment, backend),
    }
    config = dataclasses.replace(config, backend=placement.backend, device=backend.device)  # type: ignore[arg-type]
    if isinstance(config, EncoderConfig):
        config = dataclasses.replace(config, **vars(backend.arithmetic))

    workers = backend.workers
    workers.wait()  # every worker has looked at the folder before the first one writes to it
    with _writing(folder), folder.claim(experiment.recipe, config, fingerprints) if workers.leads else nullcontext():
        if workers.add_up(workers.leads and folder.is_finished()):
            say(f"The run in {folder} has finished. Only what is missing is written.")
        else:
            train_and_score(experiment, backend, folder, after_checkpoint=lambda step: folder.publish())
        if not workers.leads:
            return Result.of(config, {})
        try:
            finish(experiment, backend, folder)
        except RecipeError:
            folder.publish()  # an export that fails must not cost the trained weights
            raise
        folder.publish()
        if config.train_url:
            show(f"kept at: {config.train_url}")
        return Result.of(config, read_json(folder.metrics))


@contextmanager
def _writing(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Could not write the run in {folder.path}: {error}. What was saved before is whole. "
            "Make room or mend the disk, then run again with --resume."
        ) from error


def _check_cards(placement: Placement) -> None:
    """A real run asks its framework, which a dry run does not wait for."""
    if placement.device in ("auto", "cpu") or is_rehearsal():
        return
    wanted, present = max(placement.cards, default=0), cards_present(placement.device)
    if present is not None and wanted >= present:
        kind = "CUDA" if placement.device == "cuda" else "Ascend"
        raise InputError(
            f"{kind} card {wanted} was asked for, but this machine shows {present or 'none'}. "
            "To train on the CPU, give --device cpu and no --gpu-ids."
        )


def _check_joined(backend: Backend) -> None:
    """Copies that did not join would each train alone, and all write to one run."""
    if backend.workers.count < (started := workers_started()):
        raise InputError(
            f"The platform started {started} copies of this command, but {backend.name} on {backend.device} joins "
            f"{backend.workers.count}. On Ascend cards give --backend mindspore, or else ask for one node and card."
        )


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
