"""Any table: trees, a network or both, over its numbers, dates, categories and free text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from recipes.commands.running import recipe_main
from trainers.config.data import DataConfig
from trainers.config.reading import TableOptions
from trainers.config.run import parse_gpu_ids
from trainers.config.settings import flag, operational, setting, setting_name, stored
from trainers.data.examples import Dataset, TableExample
from trainers.data.groups import is_id_name
from trainers.data.splits import Splits, count_labels
from trainers.engine import log
from trainers.engine.importance import column_importance
from trainers.models.architecture import Architecture
from trainers.models.encoders.mlp import MLP
from trainers.models.encoders.tabm import TabM
from trainers.models.encoders.trees import Trees
from trainers.runs.saved_model import SavedModel
from trainers.tasks.featurizers.table import TableFeaturizer
from trainers.tasks.featurizers.table_privacy import sources_by_column
from trainers.tasks.registry import READERS
from trainers.tasks.task import Task
from trainers.utils.errors import InputError
from trainers.utils.machine import launcher
from trainers.workflows.experiments import Plan, classifier_parts, plan_experiment
from trainers.workflows.recipe import read_splits, run_recipe
from trainers.workflows.run import Result
from trainers.workflows.settings import earlier_manifest, keeping_classes
from trainers.workflows.start import StartingPoint, load_earlier_model
from trainers.workflows.table_checks import refuse_leak, with_time_if_score_falls
from trainers.workflows.trees import plan_trees, with_folds_for_trees, with_network

__all__ = ["Config", "run"]

SAMPLE = Path(__file__).parent / "samples" / "tabular.csv"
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
class Config(TableOptions, DataConfig):
    """Train trees or a network to classify the rows of a table, and export the model to ONNX."""

    learner: Literal["trees", "network", "both"] | None = setting(
        None, "what is trained (default: trees, unless another flag needs the network)"
    )
    hidden_sizes: tuple[int, ...] | None = setting(
        None, "train a plain MLP with these hidden layers, in place of TabM; 0 for a linear model", at_least=0
    )
    batch_size: int | None = setting(  # type: ignore[assignment]
        None, "examples in a batch, over all devices together (default: by the rows)", at_least=1
    )
    dev_folds: Literal["yes", "no"] | None = setting(
        None, "score on folds in place of a dev set (default: for trees, and for a network if dev would be too small)"
    )
    allow_leaks: bool = operational(False, "train even if one column alone gives the label away")
    exact_bin_edges: bool = stored(False, "take bin edges and medians from the data as they are, however rare")
    lists_suspects: bool = stored(False, "write suspects.csv without --folds")
    dropout: float = 0.1
    # TabM has both, unless they are set to 0.
    ema: float | None = None  # type: ignore[assignment]
    label_smoothing: float | None = None  # type: ignore[assignment]

    @classmethod
    def of(cls, given: Any) -> "Config":
        """To name one of the network's settings is to ask for the network, even with its default value."""
        config, named = super().of(given), set(map(setting_name, given)) if isinstance(given, Mapping) else set()
        asks_for_network = any(getattr(config, name) is not None for name in named.intersection(NETWORK_SETTINGS))
        return replace(config, learner="network") if asks_for_network and "learner" not in named else config

    @property
    def writes_suspects(self) -> bool:
        return self.lists_suspects or super().writes_suspects

    def libraries(self) -> set[str]:
        has_trees = self.learner in ("trees", "both")  # a job names its --backend, and so must ask for trees
        return {*super().libraries(), "scikit-learn", *["lightgbm"] * has_trees}

    def earlier_runs(self) -> list[str]:
        """New trees learn nothing from earlier ones, so any row may be held out."""
        return [] if starts_from_trees(self) else super().earlier_runs()


def read(config: Config) -> Splits[TableExample]:
    config = with_id_features(keeping_classes(config, earlier_manifest(config)))
    splits = read_splits(config, READERS["tabular"], SAMPLE)
    if not config.allow_leaks:
        refuse_leak(splits.train, config)
    return with_dev_folds(with_time_if_score_falls(splits, config), config)


def build(config: Config, splits: Splits[TableExample]) -> Plan[Config]:
    if config.learner is None and (reasons := needs_of(config, splits.train)[1]):
        log.info(f"{reasons[0]} needs the network, so no trees are trained.")
    config = config.with_defaults(
        learner=choose_learner(config, splits.train),
        dev_folds="no" if splits.use_folds == "never" or splits.held_out else "yes",
    )
    start = StartingPoint(earlier=load_earlier_model(config))
    if config.learner == "network":
        return build_network(config, splits, start)
    config = replace(config, lists_suspects=bool(splits.folds))
    trees = build_trees(config, splits, start)
    return trees if config.learner == "trees" else with_network(trees, build_network(config, splits, StartingPoint()))


def build_trees(config: Config, splits: Splits[TableExample], start: StartingPoint) -> Plan[Config]:
    train, sources = splits.train, sources_by_column(splits.train)
    featurizer = TableFeaturizer.fit(train, sources, mark_missing=True)
    target, head_class, _ = classifier_parts(train)
    numbers, by_number, labels = featurizer.numbers(train.examples), featurizer.by_number(sources), len(target.labels)
    trees = Trees.fit(numbers, featurizer.fills, featurizer.width, by_number, labels, train.columns.multi_label)
    task, architecture = Task("tabular", featurizer, [target]), Architecture(trees, [head_class(labels)])
    return plan_trees(config, splits, task, architecture, start)


def build_network(config: Config, splits: Splits[TableExample], start: StartingPoint) -> Plan[Config]:
    featurizer, encoder = featurizer_and_encoder(config, splits.train, start.earlier)
    if isinstance(encoder, MLP):
        config = config.with_defaults(hidden_sizes=encoder.hidden_sizes)
        encoder = replace(encoder, hidden_sizes=[size for size in config.hidden_sizes or () if size])
    elif config.hidden_sizes is not None:
        raise InputError("--init-from names a run of TabM, and --hidden-sizes a plain MLP. Leave one out.")
    config = config.with_defaults(
        ema=0.0 if config.optimizer == "none" else None,
        label_smoothing=0.0 if splits.train.columns.multi_label else None,
    )
    target, head_class, initializers = classifier_parts(splits.train)
    task = Task("tabular", featurizer, [target])
    architecture = Architecture(replace(encoder, dropout=config.dropout), [head_class(len(target.labels))])
    importance = partial(column_importance, seed=config.seed)
    return plan_experiment(
        config, splits, task, architecture, start, initializers=initializers, diagnostics=[importance]
    )


def featurizer_and_encoder(
    config: Config, train: Dataset[TableExample], earlier: SavedModel | None
) -> tuple[TableFeaturizer, MLP | TabM]:
    sources, exact, is_tabm = sources_by_column(train), config.exact_bin_edges, config.hidden_sizes is None
    featurizer = TableFeaturizer.fit(train, sources, mark_missing=is_tabm, exact_medians=exact)
    if earlier:
        their_featurizer, encoder = earlier.task.featurizer, earlier.architecture.encoder
        if not isinstance(their_featurizer, TableFeaturizer) or not isinstance(encoder, MLP | TabM):
            raise InputError(f"--init-from {config.init_from} is a {earlier.task.name} run, not a run on a table.")
        return featurizer.with_features_of(their_featurizer), encoder
    if not is_tabm:
        return featurizer, MLP.fit(featurizer.filled_numbers(train.examples), featurizer.width)
    widths = {name: place.stop - place.start for name, place in featurizer.places.items()}
    categories, terms = ([widths[name] for name in names] for names in (train.columns.categorical, train.columns.texts))
    numbers, by_number = featurizer.numbers(train.examples), [] if exact else featurizer.by_number(sources)
    return featurizer, TabM.fit(numbers, featurizer.fills, categories, terms, by_number)


def choose_learner(config: Config, train: Dataset[TableExample]) -> str:
    """Return --learner, or without it trees if they can do all that is asked. Refuse one that cannot."""
    for_network, alone = needs_of(config, train)
    learner = config.learner or ("network" if for_network or alone or config.backend != "auto" else "trees")
    if unmet := {"trees": for_network + alone, "both": alone, "network": []}[learner]:
        raise InputError(f"{unmet[0]} needs --learner network, and this run has --learner {learner}.")
    if learner == "network" and starts_from_trees(config):
        raise InputError(
            f"--init-from {config.init_from} is a run of trees, and has no weights for a network. "
            "To learn from its answers, give it as --teacher."
        )
    return learner


def needs_of(config: Config, train: Dataset[TableExample]) -> tuple[list[str], list[str]]:
    """Return what needs a network, and what needs one without any trees."""
    for_network = [flag(name) for name in NETWORK_SETTINGS if getattr(config, name) != getattr(Config, name)]
    for_network += [f"--device {config.device}"] * (config.device not in ("auto", "cpu"))
    for_network += ["--gpu-ids"] * bool(parse_gpu_ids(config.gpu_ids or "-1"))
    alone = [flag(name) for name in _SETTINGS_OF_NETWORK_ALONE if getattr(config, name) != getattr(Config, name)]
    alone += [f"--export {name}" for name in config.export if name in ("fp16", "int8", "paddlejs")]
    alone += ["--init-from of a network"] * bool(config.init_from and not starts_from_trees(config))
    alone += ["A run with several workers"] * bool(launcher())
    alone += [f"A table with over {_MOST_LABELS} labels"] * (len(count_labels(train)) > _MOST_LABELS)
    return for_network, alone


def starts_from_trees(config: Config) -> bool:
    return bool(earlier_manifest(config).get("architecture", {}).get("encoder", {}).get("kind") == Trees.kind)


def with_dev_folds(splits: Splits[TableExample], config: Config) -> Splits[TableExample]:
    """Trees have folds anyway. They triple a network's time, which is known to be short only by default."""
    if choose_learner(config, splits.train) != "network":
        splits = with_folds_for_trees(splits)
    elif len(splits.train.examples) <= _MOST_ROWS_FOR_FOLDS and not (config.epochs or config.max_steps):
        splits = replace(splits, use_folds="if needed")
    if config.dev_folds is None:
        return splits
    return replace(splits, use_folds="always" if config.dev_folds == "yes" else "never")


def with_id_features(config: Config) -> Config:
    """An id that the model of `--init-from` reads stays a feature, or its weights would not fit."""
    columns = earlier_manifest(config).get("preprocessing", {}).get("columns", {})
    numeric, categorical = (filter(is_id_name, columns.get(kind, ())) for kind in ("numeric", "categorical"))
    return replace(
        config,
        numeric_columns=(*config.numeric_columns, *numeric),
        categorical_columns=(*config.categorical_columns, *categorical),
    )


def run(config: Config | Mapping[str, Any] | None = None) -> Result:
    return run_recipe("tabular", Config.of(config), read, build)


def main(arguments: Sequence[str] | None = None) -> None:
    recipe_main("tabular", Config, run, arguments)


if __name__ == "__main__":
    main()
