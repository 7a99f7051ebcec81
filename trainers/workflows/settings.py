"""Resolves the settings before the data is read: from the run that is resumed, and from the runs that it builds on."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from trainers.config.data import DataConfig
from trainers.config.reading import LabelOptions, TableOptions
from trainers.config.run import RunConfig, with_output_dir
from trainers.data.dev_set import with_dev, with_dev_by_row
from trainers.data.groups import is_id_name
from trainers.data.loading import by_provenance
from trainers.data.overlap import Learnt
from trainers.data.splits import Splits, with_labels_of
from trainers.data.tables import joined_labels
from trainers.data.values import normalise
from trainers.runs.folder import RunFolder, best_of
from trainers.runs.learnt import load_learnt
from trainers.runs.manifest import MANIFEST, holds_manifest, read_versioned
from trainers.utils.addresses import Address
from trainers.utils.console import say

C = TypeVar("C", bound=RunConfig)
D = TypeVar("D", bound=DataConfig)
L = TypeVar("L", bound=LabelOptions)
T = TypeVar("T", bound=TableOptions)

_RULES_FOR_FEATURES = ("shown cells", "escaped formulas", "normalised values")


def resolve(config: C, recipe: str) -> C:
    """Return the settings with their folder and absolute paths, and on a resume with all that the run chose."""
    config = with_output_dir(config, recipe)
    saved = saved_settings(config)
    config = config.resuming(saved)
    if not saved.get("time_limit") or config.max_steps == saved["max_steps"]:
        return config
    say(f"The run keeps the plan that it made for --time-limit {saved['time_limit']}.")
    return replace(config, max_steps=saved["max_steps"])


def run_folder(config: RunConfig) -> RunFolder:
    """Return the folder that resolved settings name. A resume takes up an overwriting run that has not finished."""
    assert config.output_dir is not None
    if config.train_url is None:
        folder = RunFolder(config.output_dir).at_home()
    else:
        # A local run needs none of the cloud's code.
        from trainers.runs.mirror import MirroredFolder
        from trainers.storage.remote import open_store

        folder = MirroredFolder(config.output_dir, Address.parse(config.train_url), open_store()).at_home()
    return folder.replacement() if config.resumes and folder.replacement().holds_run() else folder


def saved_settings(config: RunConfig) -> dict[str, Any]:
    """Return the settings that the run to resume began with. A new run has none."""
    return run_folder(config).saved_settings() if config.resumes else {}


def with_earlier_runs(config: D) -> D:
    """Keep the target precision of the run to resume or of `--init-from`, and read files as that model needs."""
    is_resumed = bool(saved_settings(config))
    if not is_resumed and (rules := _rules_that_model_skips(earlier_manifest(config))):
        config = replace(config, skipped_rules=rules)
    if config.target_precision is not None:
        return config
    folder = run_folder(config)
    if is_resumed and folder.config.is_file() and (config.formats() or config.init_from):
        return config.with_defaults(target_precision=folder.target_precision())
    if config.init_from and (target := earlier_target(config.init_from)):
        say(f"The target precision of --init-from stays: {target:g}. --target-precision 0 turns it off.")
        return config.with_defaults(target_precision=target)
    return config


def earlier_target(init_from: str) -> float | None:
    """Return the target precision of a run. A model that takes its place must abstain too."""
    folder = RunFolder(best_of(Path(init_from).expanduser()).parent)
    return folder.target_precision() if folder.holds_run() else None


def earlier_manifest(config: DataConfig) -> dict[str, Any]:
    """Return the manifest of the model of `--init-from`. It is empty for a run that is missing, and refused later."""
    if config.init_from and (path := best_of(config.init_from) / MANIFEST).is_file():
        return read_versioned(path)
    return {}


def keeping_classes(options: L, manifest: dict[str, Any]) -> L:
    """If an earlier model has classes that look like joined labels, such as `a#b`, they stay whole."""
    is_multi_label = manifest.get("preprocessing", {}).get("columns", {}).get("multi_label")
    if not is_multi_label and not options.multi_label and joined_labels.find(manifest.get("labels", ())):
        return replace(options, single_label=True)
    return options


def with_id_features(options: T, manifest: dict[str, Any]) -> T:
    """An id that an earlier model reads stays a feature, or its weights would not fit."""
    columns = manifest.get("preprocessing", {}).get("columns", {})
    numeric, categorical = (filter(is_id_name, columns.get(kind, ())) for kind in ("numeric", "categorical"))
    return replace(
        options,
        numeric_columns=(*options.numeric_columns, *numeric),
        categorical_columns=(*options.categorical_columns, *categorical),
    )


def _rules_that_model_skips(manifest: dict[str, Any]) -> tuple[Any, ...]:
    """A model's classes, and a table's features, must stay as they were, or the weights would lose their meaning."""
    skipped = manifest.get("preprocessing", {}).get("columns", {}).get("skipped_rules", ())
    if manifest.get("task") == "tabular":
        return tuple(rule for rule in skipped if rule in _RULES_FOR_FEATURES or "feature kinds" in skipped)
    labels = manifest.get("labels", ())
    has_spellings_apart = len(set(map(normalise, labels))) < len(labels)
    return tuple(rule for rule in skipped if rule == "normalised values" and has_spellings_apart)


def earlier_ids(config: DataConfig) -> list[str]:
    """Return the columns that marked the groups of the teacher, or of the model of `--init-from`."""
    return [name for model in _records(config) for name in model.group_columns]


def hold_out(splits: Splits[Any], config: DataConfig) -> Splits[Any]:
    """Hold out a dev set or folds, from what no earlier model has learnt from."""
    splits = replace(by_provenance(splits), folds_were_asked=bool(config.folds))
    if config.split_by_row:
        return with_dev_by_row(splits, config, config.holds_out_dev)
    return with_dev(splits, config, _records(config))


def with_earlier_spelling(splits: Splits[Any], config: DataConfig) -> Splits[Any]:
    """Spell the labels as the labels file, the teacher and the model of `--init-from` do, or else as train does."""
    labels = list(splits.descriptions)
    for run in (Path(each).expanduser() for each in config.earlier_runs()):
        if folder := next(filter(holds_manifest, (best_of(run), RunFolder(run).export, run)), None):
            targets = read_versioned(folder / MANIFEST).get("preprocessing", {}).get("targets", ())
            labels += [label for target in targets for label in target["labels"]]
    return with_labels_of(splits, labels)


def _records(config: DataConfig) -> list[Learnt]:
    if config.resumes and (folder := run_folder(config)).learnt.exists():  # the models may have moved without theirs
        return list(load_learnt(folder.path).earlier)
    # A run that is not there is refused later, when its model is read.
    return [load_learnt(run) for run in config.earlier_runs() if Path(run).expanduser().exists()]
