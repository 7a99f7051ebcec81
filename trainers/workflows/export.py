"""Exports a run that has finished."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trainers.config.run import GateConfig, RunConfig, cost_words
from trainers.config.settings import flag
from trainers.data.overlap import Learnt
from trainers.data.provenance import model_labelled
from trainers.data.report import listed
from trainers.data.splits import count_labels
from trainers.engine.model import Model
from trainers.export.exporter import Request, Source, has_same_costs_and_rules
from trainers.export.folder import write_export
from trainers.export.formats import check_formats, exported_names, with_added_variants
from trainers.export.fp32 import check_can_abstain
from trainers.export.summary import update_summary
from trainers.inference.exports import SHARED, verify_parts
from trainers.inference.reading import InputReader, read_samples
from trainers.report.page import write_report
from trainers.runs.examples import Examples, load_examples, made_up_examples
from trainers.runs.folder import RunFolder
from trainers.runs.learnt import held_out_part, load_learnt
from trainers.runs.manifest import DamagedError, holds_manifest, read_json
from trainers.runs.saved_model import SavedModel
from trainers.storage.files import check_utf8
from trainers.tasks.abstention import OutOfReachError
from trainers.tasks.costs import costs_of, with_costs
from trainers.tasks.headline import headline
from trainers.tasks.rules.rules import Rules
from trainers.tasks.task import Task
from trainers.utils.console import join_command, say, show, warn
from trainers.utils.errors import InputError, RunError
from trainers.workflows.costs import deployed_costs
from trainers.workflows.rescoring import describes, score_as_deployed, source_as_deployed
from trainers.workflows.rules import deployed_rules, given_rules


def open_run(run: Path) -> tuple[RunFolder, SavedModel]:
    folder = RunFolder(run.parent if run.name == "export" and not RunFolder(run).best.exists() else run)
    check_utf8(folder.path)
    if folder.holds_run():
        with _writing(folder):
            folder.recover()
    if not holds_manifest(folder.best):
        raise InputError(f"{run} is not a run with weights: it has no best/manifest.json.")
    if warning := folder.unfinished_warning():
        warn(warning)
    return folder, SavedModel.load(folder.best)


def export_run(
    run: Path,
    formats: Sequence[str],
    gate: GateConfig,
    data: Any,
    options: Mapping[str, Any],
    target_precision: float | None = None,
    samples: Any = None,
    costs: Mapping[str, float] | None = None,
    rules_file: Any = None,
) -> Path:
    """Export the run, and return the export's folder.

    Variants are scored on `data`, or else on the examples that the run kept, or else on generated ones.
    Without `costs` or a `rules_file`, the export keeps those that it has.
    """
    folder, model = open_run(run)
    folder.check_export_names(exported_names(formats, model.task.featurizer.file_names))
    check_formats(formats, model)
    if samples is not None and not {"web", "server"} & set(formats):
        raise InputError("--samples is for a demo page. Add web or server to --formats.")
    offered = None if samples is None else read_samples(samples, model.task, options if data is None else {})
    kept = load_examples(folder.examples, model.task) if folder.examples.exists() else None
    is_changed = costs is not None or rules_file is not None
    rules = deployed_rules(folder) if rules_file is None else given_rules(rules_file, options.get("encoding"))
    task = with_costs(model.task, deployed_costs(folder) if costs is None else costs).with_rules(rules)
    if rules and not task.rules:
        raise InputError("--rules is for entities, and this model finds none. Drop it.")
    costs = costs_of(task)
    if target_precision is None and folder.target_precision() and not _graph_can_stay(folder, model, task):
        target_precision = folder.target_precision()  # the new graph must abstain as the earlier one did
    learnt = load_learnt(folder.path) if target_precision else Learnt()  # no threshold is chosen on these inputs
    if data is not None:
        dataset = InputReader(task).labelled(data, options, learnt.group_columns)
        if count_labels(dataset).keys().isdisjoint(task.all_labels):
            raise InputError(f"{dataset.name} has none of the model's labels, so it can test nothing. Give another.")
        references, by_model = kept.references if kept else (), bool(model_labelled(dataset.examples).any())
        examples = Examples(Path(dataset.name).name, dataset.examples, True, references, model_labelled=by_model)
    elif kept:
        examples = kept
    else:
        check_without_examples(model, formats)
        examples = made_up_examples(model)
        if {"fp16", "int8"} & with_added_variants(formats, model.task.featurizer.file_names):
            warn("This run has no examples, so variants are tried on generated inputs. --data FILE is a surer test.")
    if target_precision:
        examples = held_out_part(examples, model.task, learnt)
    source = source_as_deployed(Source(model, examples, lambda: Model.open(model)), costs, rules, folder)
    if target_precision:
        check_can_abstain(source.examples)

    with _writing(folder):
        try:
            write_export(folder.export, source, Request(formats, gate, "redo", target_precision, offered))
            update_summary(folder.export, source, replaces=data is not None)
        except OutOfReachError as error:
            lower = f"--target-precision {error.highest:g} or less, or " if error.highest else ""
            raise RunError(f"{error} The export is as it was. Give {lower}more examples with --data.") from None
        finally:
            score_as_deployed(folder)
            if folder.report.exists() and not folder.report.is_symlink():
                write_report(folder)
        if folder.is_replacement and folder.is_finished():  # only its export was missing
            folder = folder.put_in_place()
            say(f"The new run has taken the place of the earlier one in {folder}.")
    if costs:
        say(f"The export answers by --cost {' '.join(cost_words(costs))}.")
    if task.rules:
        say(f"The export answers with rules for {listed(sorted(set(task.rules.labels)))}.")
    if is_changed and folder.metrics.exists():
        _show_scores(read_json(folder.metrics), costs, rules)
    return folder.export


@contextmanager
def naming_export_command(folder: RunFolder, formats: Sequence[str], config: RunConfig) -> Iterator[None]:
    """If the block cannot reach the target precision, name the command that exports without training again."""
    try:
        yield
    except OutOfReachError as error:
        run, first_step = str(folder.path), ""
        if config.train_url:  # the machine of a job is gone when its log is read
            run = str(Path("RUN", folder.path.relative_to(folder.home)))
            first_step = ", fetch the job's run with `python -m recipes modelarts download JOB RUN`, and then run"
        words = ["python", "-m", "recipes", "export", run, "--formats", *formats]
        for name in GateConfig.names():
            if (value := getattr(config, name)) != getattr(GateConfig, name):
                words += [flag(name)] if value is True else [flag(name), str(value)]
        target = [f"{error.highest:g}"] if error.highest else ["P", "--data", "FILE"]
        raise RunError(
            f"{error} Nothing was exported, and the weights are kept. To export them{first_step}:\n"
            + join_command([*words, "--target-precision", *target])
        ) from None


def _show_scores(metrics: Mapping[str, Any], costs: Mapping[str, float], rules: Rules | None) -> None:
    for split in ("dev", "test"):
        if split in metrics and describes(metrics[split], costs, rules):  # or else they could not be scored again
            show(f"{split}: {headline(metrics[split])}")


def _graph_can_stay(folder: RunFolder, model: SavedModel, task: Task) -> bool:
    """Return whether the fp32 graph is whole, has the task's costs and rules, and shows no training rows."""
    try:
        manifest = verify_parts(folder.export, SHARED, "fp32")
    except DamagedError:
        return False
    shows_rows = manifest["variants"]["fp32"].get("references_are_rows") and model.architecture.encoder.reveals_input
    return has_same_costs_and_rules(manifest, task) and not shows_rows


@contextmanager
def _writing(folder: RunFolder) -> Iterator[None]:
    try:
        with folder.lock():
            yield
    except OSError as error:
        raise RunError(f"Could not write {folder.export}: {error}. What was there before is whole.") from error


def check_without_examples(model: SavedModel, formats: Sequence[str]) -> None:
    """Refuse fp16 and int8 if no realistic rows can be generated to check them on.

    Rounding that is harmless on numbers near 1 can ruin a model whose real inputs are in the thousands.
    """
    unscaled = not model.architecture.encoder.knows_input_scale
    if unscaled and model.task.columns.numeric and (rounded := sorted({"fp16", "int8"} & set(formats))):
        raise InputError(
            f"{rounded[0]} cannot be checked without real rows, since this model does not say how large its inputs "
            f"are. Make it by `python -m recipes export RUN --formats {rounded[0]} --data FILE`."
        )
