"""Any table: trees, a network or both, over its numbers, dates, categories and free text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from recipes.commands.running import recipe_main
from trainers.config.settings import operational, setting, stored
from trainers.data.examples import Dataset, TableExample
from trainers.data.splits import Splits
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
from trainers.workflows.experiments import classifier_parts, plan_experiment
from trainers.workflows.plan import Plan
from trainers.workflows.recipe import read_splits, run_recipe
from trainers.workflows.run import Result
from trainers.workflows.settings import earlier_manifest, keeping_classes, with_id_features
from trainers.workflows.start import StartingPoint, load_earlier_model
from trainers.workflows.table_checks import refuse_leak, with_time_if_score_falls
from trainers.workflows.table_learner import LearnerConfig, with_dev_folds, with_learner
from trainers.workflows.trees import plan_trees, with_network

__all__ = ["Config", "run"]

SAMPLE = Path(__file__).parent / "samples" / "tabular.csv"


@dataclass(frozen=True, kw_only=True)
class Config(LearnerConfig):
    """Train trees or a network to classify the rows of a table, and export the model to ONNX."""

    hidden_sizes: tuple[int, ...] | None = setting(
        None, "train a plain MLP with these hidden layers, in place of TabM; 0 for a linear model", at_least=0
    )
    batch_size: int | None = setting(  # type: ignore[assignment]
        None, "examples in a batch, over all devices together (default: by the rows)", at_least=1
    )
    allow_leaks: bool = operational(False, "train even if one column alone gives the label away")
    exact_bin_edges: bool = stored(False, "take bin edges and medians from the data as they are, however rare")
    lists_suspects: bool = stored(False, "write suspects.csv without --folds")
    dropout: float = setting(0.1, "the rate of every dropout in the network", at_least=0, below=1)
    # TabM has both, unless they are set to 0.
    ema: float | None = None  # type: ignore[assignment]
    label_smoothing: float | None = None  # type: ignore[assignment]

    @property
    def writes_suspects(self) -> bool:
        return self.lists_suspects or super().writes_suspects


def read(config: Config) -> Splits[TableExample]:
    earlier = earlier_manifest(config)
    config = with_id_features(keeping_classes(config, earlier), earlier)
    splits = read_splits(config, READERS["tabular"], SAMPLE)
    if not config.allow_leaks:
        refuse_leak(splits.train, config)
    return with_dev_folds(with_time_if_score_falls(splits, config), config)


def build(config: Config, splits: Splits[TableExample]) -> Plan[Config]:
    config = with_learner(config, splits)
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


def run(config: Config | Mapping[str, Any] | None = None) -> Result:
    return run_recipe("tabular", Config.of(config), read, build)


def main(arguments: Sequence[str] | None = None) -> None:
    recipe_main("tabular", Config, run, arguments)


if __name__ == "__main__":
    main()
