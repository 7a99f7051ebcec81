"""A recipe's run."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from trainers.backends.protocol import Backend
from trainers.config.run import RunConfig
from trainers.data.splits import Splits, check_shares_labels
from trainers.engine.evaluation import framework_outputs
from trainers.engine.experiment import MODEL_FINGERPRINT, Experiment
from trainers.export.check import Reference
from trainers.export.formats import check_formats
from trainers.report.review import command_to_repeat
from trainers.runs.examples import load_examples, save_examples
from trainers.runs.folder import RunFolder, identity_of
from trainers.runs.saved_model import SavedModel
from trainers.tasks.running import infer
from trainers.utils import seeds
from trainers.utils.console import say, show, showing_log, warn
from trainers.utils.errors import InputError
from trainers.utils.launch import is_trial_run
from trainers.utils.sequences import joined
from trainers.workflows.folders import run_folder
from trainers.workflows.result import Result
from trainers.workflows.run import in_place_of_auto, run
from trainers.workflows.summary import summarize

C = TypeVar("C", bound=RunConfig)


def run_recipe(
    config: C,
    load: Callable[[C], Splits[Any]],
    build: Callable[[C, Splits[Any]], Experiment],
    samples_shown: int = 0,
) -> Result:
    """`config` comes from `with_output_dir`. So many test predictions are shown beside the truth."""
    folder = run_folder(config)
    folder.check_free(config)  # before the data is read, which takes long
    for start in filter(None, (getattr(config, name, None) for name in ("model", "init_from"))):
        folder.check_outside(start)
    with showing_log():
        experiment = build(config, load(config))
        return run(
            experiment,
            check=partial(_check, experiment),
            has_tokenizer=experiment.task.tokenizer is not None,
            export=partial(_export, experiment),
            show_samples=partial(_show_samples, experiment, samples_shown) if samples_shown else None,
            command=command_to_repeat(experiment.recipe, experiment.config),
        )


def _check(experiment: Experiment) -> None:
    config = experiment.config
    check_formats(config.formats(), experiment.task, experiment.architecture, dry_run=config.dry_run)
    (show if config.dry_run else say)(summarize(experiment.splits, experiment.task, experiment.encoded))
    if not experiment.rows("train"):
        raise InputError(f"{experiment.splits.train.name} has no text that the tokenizer can read.")
    _check_labels(experiment)
    if is_trial_run():  # what a job would find out only once it is paid for
        _check_resumable(experiment, _first_weights_digest(experiment))


def _check_labels(experiment: Experiment) -> None:
    config, splits = experiment.config, experiment.splits
    if getattr(config, "allow_unseen_labels", False) or (config.resume and run_folder(config).holds_run()):
        return
    for name, dataset in splits.by_name.items():
        if name not in ("train", splits.held_out):
            check_shares_labels(dataset, experiment.task.labels)


def _export(experiment: Experiment, backend: Backend, folder: RunFolder) -> None:
    from trainers.export.writing import export  # onnxruntime is slow to import

    config = experiment.config
    if not folder.examples.exists():
        save_examples(folder.examples, experiment.splits)
    if formats := config.formats():
        model = SavedModel.load(folder.best)
        examples = load_examples(folder.examples, model.task)
        reference = Reference(backend.logits, joined([experiment.rows(split) for split in experiment.encoded]))
        with backend.on_cpu():
            export(folder.export, model, lambda: reference, formats, examples, config.max_metric_drop, redo=False)


def _show_samples(experiment: Experiment, count: int, backend: Backend) -> None:
    test, encoded = experiment.splits.by_name["test"].examples, experiment.encoded["test"]
    chosen = seeds.generator(experiment.config.seed, "samples").permutation(len(test))[:count]
    answers = infer(
        experiment.task, [encoded[index] for index in chosen], framework_outputs(experiment.architecture, backend)
    )
    show(f"{'truth':<20}{'predicted':<20}score")
    for index, answer in zip(chosen, answers, strict=True):
        show(f"{test[index].label:<20}{answer['label']:<20}{answer['score']:.3f}")


def _first_weights_digest(experiment: Experiment) -> str | None:
    """Refuses weights that do not load or fit. None where only torch could read them, and it is absent."""
    try:
        return experiment.first_weights()[1]
    except (InputError, ModuleNotFoundError) as error:
        cause = error.__cause__ or error
        if not isinstance(cause, ModuleNotFoundError) or cause.name != "torch":
            raise
    warn("Only torch reads the weights of this --model, and it is not installed here. So they are not checked.")
    return None


def _check_resumable(experiment: Experiment, digest: str | None) -> None:
    folder, config = run_folder(experiment.config), experiment.config
    if (then := folder.kept_identity()) is None:
        return
    # As in the job, what auto chose at the start holds.
    options = experiment.compute_options().resolved(**then["settings"])
    config = replace(config, **in_place_of_auto(config, options))
    fingerprints = experiment.data_fingerprints() | ({MODEL_FINGERPRINT: digest} if digest else {})
    folder.check_same(then, identity_of(experiment.recipe, config, fingerprints))
