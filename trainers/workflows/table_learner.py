"""`--learner`: whether a table gets trees, a network or both, and whether folds then stand in for its dev set."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from trainers.config.data import DataConfig
from trainers.config.reading import TableOptions
from trainers.config.run import parse_gpu_ids
from trainers.config.settings import flag, setting, setting_name
from trainers.data.examples import Dataset, TableExample
from trainers.data.splits import Splits, count_labels
from trainers.engine import log
from trainers.models.encoders.trees import Trees
from trainers.utils.errors import InputError
from trainers.utils.machine import launcher
from trainers.workflows.settings import earlier_manifest
from trainers.workflows.trees import with_folds_for_trees

C = TypeVar("C", bound="LearnerConfig")

_MOST_ROWS_FOR_FOLDS = 50_000  # up to here, a network's fold trains in well under a minute
_MOST_LABELS = 100  # for trees, since each round of boosting grows one for every label
# The settings that mean nothing to trees. A network beside trees has no use for the second group either.
NETWORK_SETTINGS = (
    *("hidden_sizes", "optimizer", "lr", "epochs", "max_steps", "batch_size", "gradient_accumulation_steps"),
    *("max_grad_norm", "schedule", "warmup_proportion", "weight_decay", "adam_epsilon", "dropout", "ema"),
    "label_smoothing",
)
_SETTINGS_OF_NETWORK_ALONE = (
    *("patience", "teacher", "augment", "unlabelled", "save_steps", "keep_checkpoints", "log_steps", "log_to"),
)


@dataclass(frozen=True, kw_only=True)
class LearnerConfig(TableOptions, DataConfig):
    learner: Literal["trees", "network", "both"] | None = setting(
        None, "what is trained (default: trees, unless another flag needs the network)"
    )
    dev_folds: Literal["yes", "no"] | None = setting(
        None, "score on folds in place of a dev set (default: for trees, and for a network if dev would be too small)"
    )

    @classmethod
    def of(cls: type[C], given: Any) -> C:
        """To name one of the network's settings is to ask for the network, even with its default value."""
        config = super().of(given)
        if not isinstance(given, Mapping):
            return config
        named = {setting_name(name): value for name, value in given.items()}
        asks_for_network = any(named.get(name) is not None for name in NETWORK_SETTINGS)
        return replace(config, learner="network") if asks_for_network and "learner" not in named else config

    def libraries(self) -> set[str]:
        has_trees = self.learner in ("trees", "both")  # a job names its --backend, and so must ask for trees
        return {*super().libraries(), "scikit-learn", *["lightgbm"] * has_trees}

    def earlier_runs(self) -> list[str]:
        """New trees learn nothing from earlier ones, so any row may be held out."""
        return [] if _starts_from_trees(self) else super().earlier_runs()


def with_dev_folds(splits: Splits[TableExample], config: LearnerConfig) -> Splits[TableExample]:
    """Trees have folds anyway. They triple a network's time, which is known to be short only by default."""
    if choose_learner(config, splits.train) != "network":
        splits = with_folds_for_trees(splits)
    elif len(splits.train.examples) <= _MOST_ROWS_FOR_FOLDS and not (config.epochs or config.max_steps):
        splits = replace(splits, use_folds="if needed")
    if config.dev_folds is None:
        return splits
    return replace(splits, use_folds="always" if config.dev_folds == "yes" else "never")


def with_learner(config: C, splits: Splits[TableExample]) -> C:
    """Return the settings with the choices that `with_dev_folds` made, so that the run stores them."""
    if config.learner is None and (reasons := _reasons_against_trees(config, splits.train)):
        log.info(f"{reasons[0]} needs the network, so no trees are trained.")
    dev_folds = "no" if splits.use_folds == "never" or splits.held_out else "yes"
    return config.with_defaults(learner=choose_learner(config, splits.train), dev_folds=dev_folds)


def choose_learner(config: LearnerConfig, train: Dataset[TableExample]) -> str:
    """Return --learner, or without it trees if they can do all that is asked. Refuse one that cannot."""
    for_network, against_trees = _reasons_for_network(config), _reasons_against_trees(config, train)
    learner = config.learner or ("network" if for_network or against_trees or config.backend != "auto" else "trees")
    if unmet := {"trees": for_network + against_trees, "both": against_trees, "network": []}[learner]:
        raise InputError(f"{unmet[0]} needs --learner network, and this run has --learner {learner}.")
    if learner == "network" and _starts_from_trees(config):
        raise InputError(
            f"--init-from {config.init_from} is a run of trees, and has no weights for a network. "
            "To learn from its answers, give it as --teacher."
        )
    return learner


def _reasons_for_network(config: LearnerConfig) -> list[str]:
    """Return what needs a network, alone or beside trees."""
    is_given = {
        **dict.fromkeys(map(flag, config.changed(NETWORK_SETTINGS)), True),
        f"--device {config.device}": config.device not in ("auto", "cpu"),
        "--gpu-ids": parse_gpu_ids(config.gpu_ids or "-1"),
    }
    return [reason for reason, holds in is_given.items() if holds]


def _reasons_against_trees(config: LearnerConfig, train: Dataset[TableExample]) -> list[str]:
    """Return what needs a network without any trees."""
    is_given = {
        **dict.fromkeys(map(flag, config.changed(_SETTINGS_OF_NETWORK_ALONE)), True),
        **{f"--export {name}": name in ("fp16", "int8", "paddlejs") for name in config.export},
        "--init-from of a network": config.init_from and not _starts_from_trees(config),
        "A run with several workers": launcher(),
        f"A table with over {_MOST_LABELS} labels": len(count_labels(train)) > _MOST_LABELS,
    }
    return [reason for reason, holds in is_given.items() if holds]


def _starts_from_trees(config: LearnerConfig) -> bool:
    return bool(earlier_manifest(config).get("architecture", {}).get("encoder", {}).get("kind") == Trees.kind)
