"""A recipe's run."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from trainers.backends.protocol import Backend
from trainers.config.data import DataConfig
from trainers.config.run import RunConfig
from trainers.config.settings import flag
from trainers.data.splits import Splits, check_shares_labels, with_labels_of
from trainers.engine.cross_validation import CrossValidation
from trainers.engine.evaluation import framework_outputs
from trainers.engine.experiment import MODEL_FINGERPRINT, Experiment
from trainers.engine.preparing import needs_preparing, prepared
from trainers.export.formats import check_abstaining, check_formats
from trainers.inference.annotation_tools import inputs_by_name
from trainers.report.review import command_to_repeat
from trainers.report.suspects import write_suspects
from trainers.runs.examples import load_examples, save_examples
from trainers.runs.folder import RunFolder, identity_of
from trainers.runs.held_out import HeldOutFile
from trainers.runs.learnt import save_learnt
from trainers.runs.saved_model import SavedModel
from trainers.storage import files
from trainers.tasks.running import infer
from trainers.tasks.scoring import headline
from trainers.tasks.task import check_suits
from trainers.utils import seeds
from trainers.utils.console import on_one_line, on_terminal, say, show, showing_log, warn
from trainers.utils.errors import InputError
from trainers.utils.launch import is_trial_run
from trainers.utils.sequences import joined
from trainers.utils.shell import join_command
from trainers.workflows import earlier_runs
from trainers.workflows.callbacks.monitors import ProgressBar
from trainers.workflows.folders import run_folder
from trainers.workflows.result import Result
from trainers.workflows.run import in_place_of_auto, run
from trainers.workflows.summary import summarize

C = TypeVar("C", bound=RunConfig)
_LONGEST_SAMPLE = 300


def run_recipe(
    config: C,
    load: Callable[[C], Splits[Any]],
    build: Callable[[C, Splits[Any]], Experiment],
    samples_shown: int = 0,
    brief: bool = True,
    split: Callable[[Splits[Any], Any], Splits[Any]] = earlier_runs.split,
) -> Result:
    """`config` comes from `with_output_dir`. So many test predictions are shown beside the truth.

    On a terminal, a `brief` run prints no lines of loss, and ends with the command to type next.
    """
    if isinstance(config, DataConfig):
        config = earlier_runs.with_earlier_settings(config)
    folder = run_folder(config)
    folder.check_free(config)  # before the data is read, which takes long
    for start in filter(None, (getattr(config, name, None) for name in ("model", "init_from"))):
        folder.check_outside(start)
    with showing_log():
        known = earlier_runs.earlier_labels(config) if isinstance(config, DataConfig) else []
        splits = split(with_labels_of(load(config), known), config)
        experiment = earlier_runs.with_earlier_formats(build(config, splits))
        result = run(
            experiment,
            check=partial(_check, experiment),
            has_tokenizer=experiment.task.tokenizer is not None,
            prepare=partial(_prepare, experiment),
            export=_export,
            show_samples=partial(_show_samples, experiment, samples_shown) if samples_shown else None,
            command=command_to_repeat(experiment.recipe, experiment.config),
            brief=brief,
        )
    if brief and on_terminal() and result.metrics:
        say(f"next: {_next_command(experiment, folder.at_home())}")
    return result


def _next_command(experiment: Experiment, folder: RunFolder) -> str:
    """It tries the model on the first input that is whole, and short enough to read."""
    if not experiment.config.formats():
        return join_command(["python", "-m", "recipes", "export", str(folder.path)])
    words = ["python", "-m", "recipes", "predict", str(folder.path)]
    examples = experiment.splits.by_name.get("dev", experiment.splits.train).examples
    for inputs in map(inputs_by_name, islice(examples, 100)):
        given = {"text": files.to_json(inputs)} if experiment.task.tokenizer is None else inputs
        command = join_command([*words, *(word for name, text in given.items() for word in (flag(name), text))])
        is_plain = command == on_one_line(command) and not any(text.startswith("-") for text in given.values())
        if is_plain and all(inputs.values()) and sum(map(len, given.values())) <= _LONGEST_SAMPLE:
            return command
    return join_command([*words, "--input", "FILE"])


def _check(experiment: Experiment) -> None:
    config = experiment.config
    if experiment.teacher:
        run_folder(config).check_outside(str(experiment.teacher.export))
    check_formats(config.formats(), experiment.task, experiment.architecture, dry_run=config.dry_run)
    (show if config.dry_run else say)(summarize(experiment.splits, experiment.task, experiment.encoded))
    if not experiment.rows("train"):
        raise InputError(f"{experiment.splits.train.name} has no text that the tokenizer can read.")
    _check_labels(experiment)
    if config.formats() and getattr(config, "target_precision", None):
        check_abstaining(config.formats(), config)
        if not experiment.splits.holds_out:
            raise InputError(
                "A target precision needs examples that the model does not learn from, and there are none. "
                "Give such a --dev, or --target-precision 0."
            )
    if config.formats() and experiment.architecture.encoder.torch_only and not experiment.start.resumes:
        from trainers.onnx.encoders.hugging_face import try_export  # onnxruntime is slow to import

        try_export(experiment.architecture)
    if is_trial_run():  # what a job would find out only once it is paid for
        _check_resumable(experiment, _first_weights_digest(experiment))


def _check_labels(experiment: Experiment) -> None:
    config, splits = experiment.config, experiment.splits
    if config.resume and run_folder(config).holds_run():
        return
    experiment.check_labels_stay()
    for dataset in (each for name, each in splits.by_name.items() if name not in ("train", splits.held_out)):
        check_suits(experiment.task, dataset)
        if not getattr(config, "allow_unseen_labels", False):
            check_shares_labels(dataset, experiment.task.labels)


def _prepare(experiment: Experiment, backend: Backend, folder: RunFolder) -> Experiment:
    is_main = backend.workers.is_main_process
    # A resumed run that began without a record has none of its earlier models in `learnt`.
    if is_main and not folder.learnt.exists() and not experiment.splits.by_row:
        save_learnt(folder.learnt, experiment.splits.learnt)
    if not needs_preparing(experiment):
        return experiment
    backend.workers.barrier()  # the main process has cleared what an earlier run left
    store = HeldOutFile(folder.held_out, folder.publish if is_main else None)
    backend.workers.barrier()
    validation = CrossValidation(backend.options, store, lambda: [ProgressBar()] * is_main)
    return prepared(experiment, validation, backend.workers)


def _export(experiment: Experiment, backend: Backend, folder: RunFolder) -> None:
    from trainers.export.writing import export  # onnxruntime is slow to import
    from trainers.workflows.export import naming_export_command
    from trainers.workflows.student import compare_with_teacher

    config, model = experiment.config, SavedModel.load(folder.best)
    experiment = replace(experiment, task=model.task, architecture=model.architecture)  # as calibrated
    if not folder.examples.exists():
        save_examples(folder.examples, experiment.kept_examples())
    if folder.holds_suspects() and not folder.suspects.exists():
        write_suspects(folder.suspects, experiment.splits.train.name, experiment.suspects())
    if not (formats := config.formats()):
        return
    examples, target = load_examples(folder.examples, model.task), getattr(config, "target_precision", None)
    rows = joined([experiment.rows(split) for split in experiment.encoded])
    with backend.on_cpu(), naming_export_command(folder, formats, config):
        export(folder.export, model, lambda: (backend, rows), formats, examples, config, "complete", target)
    compare_with_teacher(experiment, folder)
    if target and "test" in experiment.encoded:
        _show_abstention(experiment, folder)


def _show_abstention(experiment: Experiment, folder: RunFolder) -> None:
    from trainers.inference.exported import ExportedModel

    model = ExportedModel.open(folder.export)
    scores = model.scores(experiment.splits.by_name["test"], experiment.encoded["test"], experiment.splits.learnt)
    show(f"test, abstaining: {headline(scores['abstention'])}")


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
