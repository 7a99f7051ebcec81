"""What a run takes over from the run that it resumes, and from those that it starts from or learns from."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from trainers.config.data import DataConfig
from trainers.config.run import RunConfig
from trainers.data.dev_set import with_dev, with_dev_by_row
from trainers.data.overlap import Learnt
from trainers.data.splits import Splits
from trainers.engine.experiment import Experiment
from trainers.export.formats import with_encoder_for_hf
from trainers.runs.folder import RunFolder, best_of
from trainers.runs.learnt import load_learnt
from trainers.runs.manifest import MANIFEST, holds_manifest, read_versioned
from trainers.utils.console import say
from trainers.workflows.folders import run_folder

C = TypeVar("C", bound=DataConfig)


def resumed_settings(config: RunConfig) -> dict[str, Any]:
    """Those that the run to resume began with, or none for a new run."""
    return run_folder(config).saved_settings() if config.resumes else {}


def with_earlier_settings(config: C) -> C:
    """Fills in the settings that must not change for a flag that is left out."""
    folder, saved = run_folder(config), resumed_settings(config)
    config = config.with_defaults(**{name: saved.get(name) for name in ("group_column", "dev_fraction")})
    if config.target_precision is not None:
        return config
    if saved and folder.config.is_file() and (config.formats() or config.init_from):
        return config.with_defaults(target_precision=folder.target_precision())
    if config.init_from and (target := earlier_target(config.init_from)):
        say(f"The target precision of --init-from stays: {target:g}. --target-precision 0 turns it off.")
        return config.with_defaults(target_precision=target)
    return config


def earlier_target(init_from: str) -> float | None:
    """A model that takes the place of one that abstains must abstain too."""
    folder = RunFolder(best_of(Path(init_from).expanduser()).parent)
    return folder.target_precision() if folder.holds_run() else None


def with_earlier_formats(experiment: Experiment) -> Experiment:
    """A run that has begun exports what its command meant then."""
    config, saved = experiment.config, resumed_settings(experiment.config)
    if saved.get("allow_no_abstention"):
        config = replace(config, allow_no_abstention=True)
    if saved.get("hf_may_lack_head"):
        config = replace(config, export=with_encoder_for_hf(config.export, experiment.task, experiment.architecture))
    return replace(experiment, config=config) if saved else experiment


def splits_by_row(config: RunConfig) -> bool:
    """Whether the run to resume began with splits that take no account of equal inputs or earlier models."""
    return bool(resumed_settings(config).get("split_by_row"))


def earlier_ids(config: DataConfig) -> list[str]:
    """The columns that marked the groups of the teacher, or of the model of `--init-from`."""
    return [name for model in _records(config) for name in model.group_columns]


def earlier_labels(config: DataConfig) -> list[str]:
    """Those of the teacher, and of the model of `--init-from`. A run that is not there is refused later."""
    runs = (Path(run).expanduser() for run in config.earlier_runs())
    folders = (next(filter(holds_manifest, (best_of(run), RunFolder(run).export, run)), None) for run in runs)
    return [label for folder in folders if folder for label in read_versioned(folder / MANIFEST).get("labels", ())]


def split(splits: Splits[Any], config: DataConfig) -> Splits[Any]:
    """Holds out a dev set or folds, from what no earlier model has learnt from."""
    if splits_by_row(config):
        return with_dev_by_row(splits, config, resumed_settings(config)["has_dev"])
    return with_dev(splits, config, _records(config))


def _records(config: DataConfig) -> list[Learnt]:
    if config.resumes and (folder := run_folder(config)).learnt.exists():  # the models may have moved without theirs
        return list(load_learnt(folder.path).earlier)
    # A run that is not there is refused later, when its model is read.
    return [load_learnt(run) for run in config.earlier_runs() if Path(run).expanduser().exists()]
