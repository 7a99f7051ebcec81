"""A run from end to end: check, train, score, export."""

import dataclasses
from contextlib import nullcontext

from trainers.backends.choice import open_backend, place
from trainers.backends.protocol import Arithmetic, Backend
from trainers.config import EncoderConfig, RunConfig
from trainers.console import say, show
from trainers.errors import InputError, RunError
from trainers.experiment import Experiment, Result
from trainers.export.formats import check_formats
from trainers.finishing import finish
from trainers.runs.folder import RunFolder
from trainers.runs.manifest import read_json
from trainers.summary import summarize
from trainers.training import train_and_score


def train(experiment: Experiment) -> Result:
    config = experiment.config
    assert config.output_dir is not None  # located() sets it
    folder = RunFolder(config.output_dir)
    placement = place(config, experiment.architecture)
    check_formats(config.formats(), experiment.task.name)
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
                train_and_score(experiment, backend, folder)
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
